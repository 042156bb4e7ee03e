"""Writes a review as the polygons of a GeoPackage. It needs the `gis` extra.

Only the functions import the GIS libraries, because a host may require that they run in a child process.
"""

import shutil
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pointprior.auditing.findings import AuditFinding
from pointprior.auditing.review import Review
from pointprior.map_layers.layer_set import MapLayerSet
from pointprior.runtime.atomic_file import open_atomic_output

LAYER_NAME = "review"
FIELD_TYPES: dict[str, type] = {
    "rank": np.int32,
    "status": object,
    "old_code": np.int32,
    "old_class": object,
    "proposed_code": np.int32,
    "proposed_class": object,
    "point_count": np.int64,
    "confidence": np.float64,
    "area": np.float64,
    "min_z": np.float64,
    "max_z": np.float64,
    "file": object,
}
_GEOPACKAGE_VERSION = "1.2"
"""GDAL before 3.7 warns about later versions."""


def write_review_layer(review: Review, path: Path, overwrite: bool) -> None:
    """Write the layer `review`. A layer has one CRS, so inputs in other ones get `review_2`, `review_3` and so on."""
    with open_atomic_output(path, overwrite) as stream, tempfile.TemporaryDirectory() as directory:
        temporary_path = Path(directory) / "review.gpkg"
        for layer_number, (crs, findings) in enumerate(review.group_findings_by_crs(), start=1):
            layer_name = LAYER_NAME if layer_number == 1 else f"{LAYER_NAME}_{layer_number}"
            MapLayerSet.call_gis_function(_write_layer, temporary_path, layer_name, crs.wkt, findings)
        with temporary_path.open("rb") as temporary_stream:
            shutil.copyfileobj(temporary_stream, stream)


def _write_layer(path: Path, layer_name: str, wkt: str, findings: Sequence[AuditFinding]) -> None:
    import pyogrio.raw

    rows: Sequence[Mapping[str, Any]] = findings
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        pyogrio.raw.write(
            path,
            geometry=np.array([_encode_outline(finding) for finding in findings], object),
            field_data=[np.array([row[name] for row in rows], dtype) for name, dtype in FIELD_TYPES.items()],
            fields=list(FIELD_TYPES),
            layer=layer_name,
            driver="GPKG",
            geometry_type="MultiPolygon",
            promote_to_multi=True,
            crs=wkt or None,
            dataset_options={"VERSION": _GEOPACKAGE_VERSION},
        )


def _encode_outline(finding: AuditFinding) -> bytes:
    """Return the union of the outline's rings as WKB. A ring may touch itself, which is not a valid polygon."""
    import shapely

    polygons = [shapely.Polygon(ring) for ring in finding["outline"]]
    valid_polygons = shapely.make_valid(polygons, method="structure", keep_collapsed=False)
    return shapely.to_wkb(shapely.union_all(valid_polygons))
