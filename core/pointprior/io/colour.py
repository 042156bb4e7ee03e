"""Conversion of colour depth. LAS specifies 16 bits per band, and PLY readers expect 8."""

import numpy as np

from pointprior.data.cloud import normalize_dimension_name
from pointprior.io.columns import ColumnTable
from pointprior.io.dimension_names import COLOUR_BANDS

MAX_8_BIT = 255
MAX_16_BIT = 65535
_INFRARED_BAND = "nir"


def find_colour_scales(table: ColumnTable, *, trust_uint16: bool) -> dict[str, int]:
    """Return the full-scale value (1, 255 or 65535) of each colour column of `table`.

    The bands share the smallest scale that holds them all. With `trust_uint16`, uint16 columns have 16 bits however
    dark they are. Columns with values outside every scale are not colours, and are left out.
    """
    names = {normalize_dimension_name(name): name for name in reversed(table.names)}
    if not set(COLOUR_BANDS) <= set(names):
        return {}
    bands = [names[band] for band in COLOUR_BANDS]
    limits = np.array([table.get_range(band) for band in bands])
    if not 0 <= limits.min() <= limits.max() <= MAX_16_BIT:
        return {}
    dtype = table.get_dtype(bands[0])
    if limits.max() > MAX_8_BIT or (trust_uint16 and dtype == np.uint16):
        full_scale = MAX_16_BIT
    elif dtype.kind == "f" and limits.max() <= 1:
        full_scale = 1
    else:
        full_scale = MAX_8_BIT
    if _INFRARED_BAND in names:
        minimum, maximum = table.get_range(names[_INFRARED_BAND])
        if 0 <= minimum <= maximum <= full_scale:
            bands.append(names[_INFRARED_BAND])
    return dict.fromkeys(bands, full_scale)


def convert_to_16_bit(values: np.ndarray, full_scale: float) -> np.ndarray:
    scaled = np.nan_to_num(values.astype(np.float64)) * (MAX_16_BIT / full_scale)
    return np.rint(scaled).astype(np.uint16)


def convert_to_8_bit(values: np.ndarray, full_scale: int) -> np.ndarray:
    """Return the high byte, which inverts a multiplication by either 256 or 257."""
    return (convert_to_16_bit(values, full_scale) >> 8).astype(np.uint8)
