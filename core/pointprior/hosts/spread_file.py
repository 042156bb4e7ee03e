"""`spread` from file to file, for the command line and QGIS."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pointprior
from pointprior.data.cloud import Cloud
from pointprior.io.options import ReadOptions
from pointprior.refinement.options import SpreadOptions
from pointprior.runtime.atomic_file import check_output_path
from pointprior.runtime.progress import ProgressCallback

_INHERITED_PROVENANCE_KEYS = ("scheme", "codes", "knowledge", "model")


class SpreadFileOptions(SpreadOptions, ReadOptions):
    """`units` and `columns` apply to both input files."""


def spread_file(
    source: Path, output: Path, previous: Path, options: SpreadFileOptions, overwrite: bool, progress: ProgressCallback
) -> dict[str, Any]:
    """Spread the labels of `source` that differ from those of `previous`, write `output`, and return the report."""
    from pointprior.evaluation.matching import match_points
    from pointprior.io.reading import open_source, read_all, read_projection_origin
    from pointprior.io.writing import check_cloud_output, write_cloud
    from pointprior.refinement.spread import spread_corrections

    check_output_path(output, overwrite, [source, previous])
    check_cloud_output(output, overwrite)
    projection_origin = read_projection_origin([source], options)
    cloud = read_all(open_source(source, options, projection_origin))
    previous_cloud = read_all(open_source(previous, options, projection_origin))
    # An editor may save the points in another order.
    previous_labels = previous_cloud.labels[match_points(cloud, previous_cloud)]

    result = spread_corrections(cloud, previous_labels, options, progress=progress)
    write_cloud(replace(result, provenance=_create_provenance(cloud, options)), output, overwrite=overwrite)
    return {
        "command": "spread",
        "input": str(source),
        "output": str(output),
        "points": len(cloud),
        "corrected": int((cloud.labels != previous_labels).sum()),
        "relabelled": int((result.labels != cloud.labels).sum()),
        "notes": list(cloud.notes),
    }


def _create_provenance(cloud: Cloud, options: SpreadFileOptions) -> dict[str, Any]:
    """The record keeps the scheme, the model and the knowledge of the run whose labels were corrected."""
    from pointprior.io.reading import read_provenance

    earlier_provenance = read_provenance(cloud)
    return {
        **{key: earlier_provenance[key] for key in _INHERITED_PROVENANCE_KEYS if key in earlier_provenance},
        "pointprior": pointprior.__version__,
        "command": "spread",
        "options": options.model_dump(exclude_defaults=True),
    }
