"""A top view of a cloud as a hillshaded raster. Its cost is linear in the point count, and it needs no matplotlib."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from pointprior.data.class_index import CODE_COUNT
from pointprior.data.class_scheme import ClassScheme
from pointprior.spatial.voxel_grid import compute_argmin_per_cell, estimate_density

MAX_PIXELS_PER_SIDE = 700
IGNORED_COLOUR = "#e4e4e4"

_BOUNDS_PERCENTILES = (0.5, 99.5)
_BOUNDS_PADDING_FRACTION = 0.1
_MIN_PIXEL_SIZE_IN_SPACINGS = 1.1
_MAX_FILL_DISTANCE_PIXELS = 1.5
_FLAT_BRIGHTNESS = 0.9
_BRIGHTNESS_PER_RADIAN = 0.13


@dataclass(frozen=True, eq=False)
class PlanView:
    """Rasters are indexed by (row, column), and row 0 is the southern edge."""

    origin: np.ndarray
    """The x and y of the south-west corner."""
    size: np.ndarray
    """The width and height in metres."""
    pixel_indices: np.ndarray
    """Each point's flat pixel index. It equals the pixel count for a point outside the view."""
    top_point_indices: np.ndarray
    """A raster of the index of each pixel's highest point; -1 for an empty pixel."""
    hillshade: np.ndarray
    """A raster of brightness factors."""

    @classmethod
    def from_points(cls, xyz: np.ndarray) -> Self:
        """Rasterise a non-empty cloud. Outliers far from the other points fall outside the view."""
        origin, extent = _compute_robust_bounds(xyz[:, :2])
        min_pixel_size = _MIN_PIXEL_SIZE_IN_SPACINGS / estimate_density(xyz) ** 0.5
        pixel_size = max(extent.max() / MAX_PIXELS_PER_SIDE, min_pixel_size)
        column_count, row_count = (extent // pixel_size + 1).astype(int)
        pixel_count = row_count * column_count

        columns, rows = ((xyz[:, :2] - origin) // pixel_size).astype(np.int64).T
        is_inside = (columns >= 0) & (columns < column_count) & (rows >= 0) & (rows < row_count)
        pixel_indices = np.where(is_inside, rows * column_count + columns, pixel_count)

        top_indices = compute_argmin_per_cell(pixel_indices, pixel_count + 1, -xyz[:, 2])
        top_indices = top_indices[:pixel_count].reshape(row_count, column_count)
        fill_distances, nearest_pixels = ndimage.distance_transform_edt(top_indices < 0, return_indices=True)
        filled_indices = top_indices[tuple(nearest_pixels)]
        return cls(
            origin=origin,
            size=np.array([column_count, row_count]) * pixel_size,
            pixel_indices=pixel_indices,
            top_point_indices=np.where(fill_distances < _MAX_FILL_DISTANCE_PIXELS, filled_indices, -1),
            hillshade=_compute_hillshade(xyz[filled_indices, 2], pixel_size),
        )

    @property
    def visible_mask(self) -> np.ndarray:
        """Whether each point is inside the view."""
        return self.pixel_indices < self.top_point_indices.size

    def render_image(self, colours: np.ndarray) -> np.ndarray:
        """Apply the hillshade to a raster of RGB colours from 0 to 1. Empty pixels are white."""
        shaded_colours = np.clip(colours * self.hillshade[..., None], 0, 1)
        is_occupied = self.top_point_indices >= 0
        return np.where(is_occupied[..., None], shaded_colours, 1)

    def compute_pixel_means(self, values: np.ndarray) -> np.ndarray:
        """Return a raster of the mean of `values` over each pixel's points, at any height."""
        pixel_count = self.top_point_indices.size
        sums = np.bincount(self.pixel_indices, values, pixel_count + 1)
        point_counts = np.bincount(self.pixel_indices, minlength=pixel_count + 1)
        means = sums / np.maximum(point_counts, 1)
        return means[:pixel_count].reshape(self.top_point_indices.shape)


def build_palette(scheme: ClassScheme) -> np.ndarray:
    """Return RGB colours from 0 to 1, indexed by class code. Index -1 is the colour of ignored points."""
    hex_colours = [scheme.get_colour(code) for code in range(CODE_COUNT)]
    hex_colours.append(IGNORED_COLOUR)
    channels = [list(bytes.fromhex(colour.removeprefix("#"))) for colour in hex_colours]
    return np.array(channels) / 255


def _compute_robust_bounds(xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the origin and the extent of a box that excludes distant outliers."""
    lower, upper = np.percentile(xy, _BOUNDS_PERCENTILES, axis=0)
    padding = _BOUNDS_PADDING_FRACTION * (upper - lower).max()
    lower = np.maximum(lower - padding, xy.min(0))
    upper = np.minimum(upper + padding, xy.max(0))
    return lower, upper - lower


def _compute_hillshade(elevations: np.ndarray, pixel_size: float) -> np.ndarray:
    """The light comes from the north-west."""
    padded = np.pad(elevations, 1, mode="edge")
    rise_to_south_east = padded[:-2, 2:] - padded[2:, :-2]
    slope_angles = np.arctan(rise_to_south_east / (2 * pixel_size))
    return _FLAT_BRIGHTNESS + _BRIGHTNESS_PER_RADIAN * slope_angles
