"""The default model on the corpus's validation sites, and beside PDAL's ground filters on the ISPRS samples.

python benchmarks/corpus.py [MODEL]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import laspy
import numpy as np

from data_paths import DATA_DIRECTORY, REFERENCE_DIRECTORY, REPOSITORY_ROOT
from tables import print_header, print_row

sys.path.insert(0, str(REFERENCE_DIRECTORY))
import score_corpus

CORPUS_DIRECTORY = DATA_DIRECTORY / "corpus"
PDAL_PATH = REPOSITORY_ROOT / ".hosts" / "pdal" / "bin" / "pdal"
GROUND_CODE = 2


def compute_pdal_error(path, filter_name):
    """Return the total error in per cent of a PDAL ground filter with its default settings."""
    las = laspy.read(path)
    is_ground = np.array(las.classification) == GROUND_CODE
    las.classification[:] = 0
    with tempfile.TemporaryDirectory() as directory:
        input_path = Path(directory) / "input.las"
        output_path = Path(directory) / "output.las"
        las.write(input_path)
        pipeline = json.dumps([str(input_path), {"type": f"filters.{filter_name}"}, str(output_path)])
        subprocess.run([PDAL_PATH, "pipeline", "--stdin"], input=pipeline, text=True, check=True, capture_output=True)
        is_predicted_ground = np.array(laspy.read(output_path).classification) == GROUND_CODE
    return 100 * np.mean(is_ground != is_predicted_ground)


def main():
    model = sys.argv[1] if len(sys.argv) > 1 else "default"
    scores = score_corpus.score_split(CORPUS_DIRECTORY, "validation", model=model)
    print_header("Site", "Error")
    for site, error in scores.site_errors.items():
        print_row(site, error)
    print(f"\n{score_corpus.format_scores(scores)}\n")

    rows = score_corpus.read_manifest(CORPUS_DIRECTORY, "validation")
    isprs_paths = [CORPUS_DIRECTORY / row["file"] for row in rows if row["file"].startswith("isprs/")]
    print_header("Ground filter", "ISPRS total error")
    print_row("pointprior", scores.isprs_error)
    for filter_name in ("smrf", "csf"):
        print_row(
            f"PDAL's `filters.{filter_name}`", np.mean([compute_pdal_error(path, filter_name) for path in isprs_paths])
        )


if __name__ == "__main__":
    main()
