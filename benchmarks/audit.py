"""How many injected errors `audit` corrects on the validation sites, what else it changes, and how long it takes.

python benchmarks/audit.py              the table of docs/audit.md
python benchmarks/audit.py --pictures   its pictures, from an IGN tile
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from PIL import Image

import pointprior
from data_paths import DATA_DIRECTORY, REFERENCE_DIRECTORY, REPOSITORY_ROOT
from pointprior.auditing.excerpts import read_excerpts
from pointprior.auditing.figures import draw_finding
from pointprior.io.source import CloudSource
from tables import print_header, print_row

sys.path.insert(0, str(REFERENCE_DIRECTORY))
from inject_errors import find_class_labels, inject_errors
from score_corpus import build_accepted_table, read_manifest

CORPUS_DIRECTORY = DATA_DIRECTORY / "corpus"
PICTURE_TILE = DATA_DIRECTORY / "ign" / "val" / "town_77055_627760.laz"
PICTURE_DIRECTORY = REPOSITORY_ROOT / "docs" / "pictures"
PICTURE_DPI = 70
PICTURE_COLOUR_COUNT = 48
WARM_UP_POINTS = 20_000


def replace_labels(cloud, labels):
    return cloud.with_attributes({"classification": labels})


def run_timed(function, cloud, model):
    """Return the labels, and the wall-clock and processor seconds from a LAZ file to a LAZ file."""
    with tempfile.TemporaryDirectory() as directory:
        input_path = Path(directory) / "input.laz"
        pointprior.write(cloud, input_path)
        start_times = np.array([time.perf_counter(), time.process_time()])
        result = function(input_path, Path(directory) / "output.laz", model=model)
        seconds = np.array([time.perf_counter(), time.process_time()]) - start_times
        return result.labels, seconds


def measure_file(cloud, label_meaning, seed, model):
    """Return the three percentages and the two time ratios. None if the file labels too few classes."""
    labels = cloud.labels
    class_labels = find_class_labels(labels, label_meaning)
    if len(class_labels) < 2:
        return None
    accepted_table = build_accepted_table(label_meaning)
    corrupted = inject_errors(cloud.xyz, labels, class_labels, seed)
    is_injected = corrupted != labels
    audited, audit_seconds = run_timed(pointprior.audit, replace_labels(cloud, corrupted), model)
    _, classify_seconds = run_timed(pointprior.classify, replace_labels(cloud, corrupted), model)
    is_fixed = (accepted_table[audited] & accepted_table[labels]).any(axis=1) & (audited != corrupted)
    fractions = [
        is_fixed[is_injected].mean(),
        np.mean(audited[~is_injected] != labels[~is_injected]),
        np.mean(pointprior.audit(cloud, model=model).labels != labels),
    ]
    return [*(100 * np.array(fractions)), *(audit_seconds / classify_seconds)]


def print_table(split, seed, model):
    warm_up_cloud = pointprior.read(PICTURE_TILE).select(slice(WARM_UP_POINTS))
    run_timed(pointprior.audit, warm_up_cloud, model)
    run_timed(pointprior.classify, warm_up_cloud, model)
    print_header("File", "Fixed, %", "Others changed, %", "Untouched file, %", "Time ÷ classify", "CPU ÷ classify")
    rows = []
    for entry in read_manifest(CORPUS_DIRECTORY, split):
        row = measure_file(pointprior.read(CORPUS_DIRECTORY / entry["file"]), entry["label_meaning"], seed, model)
        if row is not None:
            rows.append(row)
            print_row(Path(entry["file"]).stem, *(f"{value:.2f}" for value in row))
    print_row("Mean", *(f"{value:.2f}" for value in np.mean(rows, axis=0)))


def save_picture(figure, name):
    path = PICTURE_DIRECTORY / name
    figure.savefig(path, dpi=PICTURE_DPI)
    Image.open(path).convert("RGB").quantize(PICTURE_COLOUR_COUNT, Image.Quantize.FASTOCTREE).save(path, optimize=True)


def draw_pictures(seed):
    cloud = pointprior.read(PICTURE_TILE)
    delivered = replace_labels(cloud, inject_errors(cloud.xyz, cloud.labels, [2, 5, 6], seed))
    result = pointprior.audit(delivered)
    origin = cloud.xyz[:, :2].min(axis=0)
    order = np.argsort(cloud.xyz[:, 2])
    palette = to_rgba_array([result.scheme.get_colour(code) for code in range(256)])

    figure = Figure((12, 5.4), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    labels_by_title = {"With injected errors, and the review layer": delivered.labels, "Audited": result.labels}
    for axes, (title, labels) in zip(panels, labels_by_title.items(), strict=True):
        axes.scatter(*(cloud.xyz[order, :2] - origin).T, s=6, c=palette[labels[order]], linewidths=0)
        axes.set(title=title, aspect="equal")
    for finding in result.findings:
        line_style = "-" if finding["status"] == "changed" else ":"
        for ring in finding["outline"]:
            panels[0].plot(*(ring - origin).T, color="black", linewidth=1.2, linestyle=line_style)
    save_picture(figure, "audit_overview.png")

    finding = next(finding for finding in result.findings if finding["proposed_class"] == "building")
    (excerpt,) = read_excerpts(CloudSource(delivered), [finding])
    save_picture(draw_finding(finding, excerpt, result.scheme), "audit_object.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--split", default="validation")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--model", default="default")
    parser.add_argument("--pictures", action="store_true")
    arguments = parser.parse_args()
    if arguments.pictures:
        draw_pictures(arguments.seed)
    else:
        print_table(arguments.split, arguments.seed, arguments.model)
