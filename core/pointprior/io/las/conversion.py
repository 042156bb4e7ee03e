"""Conversion of clouds from arrays or from other formats to LAS 1.4, in which every dimension counts as modified."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import laspy
import numpy as np

from pointprior.data.cloud import Cloud, normalize_dimension_name
from pointprior.io.colour import convert_to_16_bit, find_colour_scales
from pointprior.io.columns import Columns, ColumnTable, convert_to_numbers, flatten_dimensions, open_column_table
from pointprior.io.dimension_names import AXES, create_unique_name
from pointprior.io.las.crs_records import convert_crs_records_to_wkt
from pointprior.io.las.encoder import can_hold
from pointprior.io.las.extra_bytes import create_extra_dimension
from pointprior.io.las.header import RawLasHeader
from pointprior.io.las.header_parser import parse_header
from pointprior.io.las.points import RAW_AXES, LasPoints, PointLayout
from pointprior.io.source import get_file_metadata, get_file_xyz, get_provenance
from pointprior.runtime.errors import OutputError

_MAX_RAW_COORDINATE = 2**31 - 1
_SCALES = 10.0 ** -np.arange(3, 10)
_MAX_ROUNDING_ERROR = 1e-4  # in units of the scale
_BASE_FORMAT = 6
_COLOUR_FORMAT = 7
_INFRARED_FORMAT = 8


def check_las_conversion(chunk: Cloud) -> None:
    """Raise `OutputError` if LAS cannot hold a dimension of `chunk`."""
    for name, values in _get_numeric_dimensions(chunk).items():
        create_extra_dimension(name, values)


@contextmanager
def convert_to_las_chunks(chunks: Iterable[Cloud], directory: Path) -> Iterator[Iterator[Cloud]]:
    """Provide chunks with `LasPoints` as source records. `directory` holds the temporary data of a conversion."""
    remaining_chunks = iter(chunks)
    first_chunk = next(remaining_chunks)
    if isinstance(first_chunk.source_records, LasPoints):
        yield chain([first_chunk], remaining_chunks)
        return
    with open_column_table(directory) as table:
        for chunk in chain([first_chunk], remaining_chunks):
            coordinates = dict(zip(AXES, get_file_xyz(chunk).T, strict=True))
            table.append(coordinates | _get_numeric_dimensions(chunk))
        yield _convert_table(table, first_chunk)


def _get_numeric_dimensions(chunk: Cloud) -> Columns:
    return convert_to_numbers(flatten_dimensions(chunk, chunk.dimensions, AXES), "LAS")


def _convert_table(table: ColumnTable, first_chunk: Cloud) -> Iterator[Cloud]:
    layout = PointLayout(_select_point_format(first_chunk))
    metadata = get_file_metadata(first_chunk)
    header = _create_header(table, layout.format_id)
    convert_crs_records_to_wkt(header, metadata.crs)
    colour_scales = find_colour_scales(table, trust_uint16=True)
    las_names = _map_dimension_names(table, layout, colour_scales)
    dtypes = {name: table.get_dtype(name) for name in las_names}
    provenance = get_provenance(first_chunk) or first_chunk.provenance

    for columns in table.iterate_chunks():
        xyz = np.column_stack([columns[axis] for axis in AXES])
        records = np.zeros(len(xyz), layout.dtype)
        raw_xyz = np.rint((xyz - header.get_array("offsets")) / header.get_array("scales"))
        for axis, name in enumerate(RAW_AXES):
            records[name] = raw_xyz[:, axis]
        # Return 0 of 0 is invalid, so a point without return information is the only return of its pulse.
        dimensions = dict.fromkeys(("return_number", "number_of_returns"), np.ones(len(xyz), np.uint8))
        for name, las_name in las_names.items():
            if name in colour_scales:
                dimensions[las_name] = convert_to_16_bit(columns[name], colour_scales[name])
            else:
                dimensions[las_name] = columns[name].astype(dtypes[name], copy=False)
        if "number_of_returns" not in las_names.values():
            dimensions["number_of_returns"] = np.maximum(dimensions["return_number"], 1)
        points = LasPoints(header, layout, records, metadata=metadata)
        yield Cloud(
            xyz, {}, first_chunk.name, source_records=points, modified_dimensions=dimensions, provenance=provenance
        )


def _select_point_format(chunk: Cloud) -> int:
    if "nir" in chunk:
        return _INFRARED_FORMAT
    return _COLOUR_FORMAT if "red" in chunk else _BASE_FORMAT


def _create_header(table: ColumnTable, format_id: int) -> RawLasHeader:
    template = laspy.LasHeader(version="1.4", point_format=format_id)
    template.generating_software = "pointprior"
    if table.row_count:
        template.offsets = np.array([np.round(sum(table.get_range(axis)) / 2) for axis in AXES])
        template.scales = np.array(
            [_select_scale(table, axis, template.offsets[index]) for index, axis in enumerate(AXES)]
        )
    buffer = io.BytesIO()
    template.write_to(buffer)
    return parse_header(buffer).header


def _select_scale(table: ColumnTable, axis: str, offset: float) -> float:
    """Return the coarsest decimal scale that holds the coordinates exactly, or else the finest that has the range."""
    max_distance = np.abs(np.subtract(table.get_range(axis), offset)).max()
    scales = [float(scale) for scale in _SCALES if max_distance / scale < _MAX_RAW_COORDINATE]
    if not scales:
        raise OutputError(
            f"{axis} spans {2 * max_distance:g} units, too many for LAS at a precision of {_SCALES[0]:g}; "
            "split the points into tiles"
        )
    for scale in scales[:-1]:
        steps = ((values - offset) / scale for values in table.iterate_column(axis))
        if all(np.abs(step - np.rint(step)).max(initial=0) < _MAX_ROUNDING_ERROR for step in steps):
            return scale
    return scales[-1]


def _map_dimension_names(table: ColumnTable, layout: PointLayout, colour_scales: dict[str, int]) -> dict[str, str]:
    """Values that a standard dimension would round, such as an intensity of 0.37, go to `source_<name>`."""
    standard = {normalize_dimension_name(dimension.name): dimension for dimension in layout.point_format.dimensions}
    las_names = {}
    for name in table.names[len(AXES) :]:
        dimension = standard.get(normalize_dimension_name(name))
        if dimension is None and name not in layout.reserved_names:
            las_names[name] = name
            continue
        is_standard = dimension is not None and (
            dimension.name == "classification"
            or name in colour_scales
            or all(can_hold(dimension, values) for values in table.iterate_column(name))
        )
        standard_name = dimension.name if dimension else name
        las_names[name] = standard_name if is_standard else create_unique_name(f"source_{standard_name}", table.names)
    return las_names
