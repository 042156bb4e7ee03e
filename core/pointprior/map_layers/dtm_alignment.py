"""Estimates the height unit and the vertical datum offset of a DTM from the cloud's lowest points.

Few DTMs state either, and a geoid model is rarely at hand. One offset serves the whole dataset.
"""

from typing import NamedTuple

import numpy as np

from pointprior.io.crs import METRES_PER_UNIT
from pointprior.map_layers.source import LayerSource

_UNIT_NAMES = {1.0: "metres", METRES_PER_UNIT["ft"]: "feet", 0.01: "centimetres"}
_CELL_SIZE = 3.0  # metres
_MIN_CELL_COUNT = 10
_MIN_TOLERANCE = 0.3  # metres
_MIN_AGREEMENT = 0.15
_MIN_CORRELATION = 0.3
# On level terrain every unit fits. These margins of agreement then select the stated unit, or one without an offset.
_DECLARED_UNIT_MARGIN = 0.1
_NO_OFFSET_MARGIN = 0.05
_MAX_NEGLIGIBLE_OFFSET = 1.0  # metres
_MIN_REPORTED_OFFSET = 0.1  # metres
# A large flat roof is a second mode of the residuals. The ground is the lowest mode with this share of the largest.
_MIN_MODE_FRACTION = 0.4
_MEDIAN_ITERATIONS = 3

# A surface model follows the top of tall objects. These values are in metres, or fractions of the cells.
_MIN_OBJECT_HEIGHT = 5.0
_MIN_SURFACE_CLEARANCE = 2.5
_MIN_OBJECT_CELL_FRACTION = 0.05
_MAX_SURFACE_CELL_FRACTION = 0.3


class DtmAlignment(NamedTuple):
    metres_per_unit: float
    offset: float = 0.0
    """Added to the DTM's heights in metres, it gives the cloud's."""
    notes: tuple[str, ...] = ()

    def to_metres(self, elevations: np.ndarray) -> np.ndarray:
        """Convert the DTM's values to the cloud's heights."""
        return elevations * self.metres_per_unit + self.offset


class _Candidate(NamedTuple):
    alignment: DtmAlignment
    agreement: float
    """The fraction of the lowest points that lie on the aligned DTM."""


def align_dtm(
    source: LayerSource, xyz: np.ndarray, elevations: np.ndarray, declared_unit: float | None, accuracy: float
) -> DtmAlignment:
    """Return the alignment that puts the most of the lowest points on the DTM.

    Args:
        source: Names the DTM in messages.
        xyz: A sample of the cloud, in metres.
        elevations: The DTM's value at each point; NaN where it has none.
        declared_unit: The metres per unit that the file states, if it does.
        accuracy: The largest error of the DTM, in metres.

    Raises:
        InputError: The DTM has no value at any point, fits in no unit, or is a surface model.
    """
    valid_mask = ~np.isnan(elevations)
    if len(xyz) and not valid_mask.any():
        raise source.create_error("has only no-data values in the area of the cloud", "give a DTM of that area")
    heights = xyz[valid_mask, 2]
    elevations = elevations[valid_mask]
    lowest_indices, highest_indices = _find_cell_extremes(xyz[valid_mask])
    if len(lowest_indices) < _MIN_CELL_COUNT:
        note = "too few points lie on the DTM to check its height unit and datum"
        return DtmAlignment(declared_unit or 1.0, notes=(note,))

    tolerance = max(accuracy, _MIN_TOLERANCE)
    units = [declared_unit or 1.0]
    # A small unit flattens any raster, and would make it fit level terrain.
    if _is_correlated(heights[lowest_indices], elevations[lowest_indices]):
        units += _UNIT_NAMES
    candidates = [_fit_offset(heights[lowest_indices], elevations[lowest_indices], unit, tolerance) for unit in units]
    alignment, agreement = max(candidates, key=lambda candidate: _score_candidate(candidate, declared_unit))
    _check_not_surface_model(
        source, heights - alignment.to_metres(elevations), heights, lowest_indices, highest_indices
    )
    if agreement < _MIN_AGREEMENT:
        raise source.create_error(
            f"does not match the cloud: at best {agreement:.0%} of the lowest points are within {tolerance:g} m of it",
            "check its area and its CRS; for a coarse DTM, raise `accuracy` under [map_layers.dtm] in a knowledge file",
        )

    # The lowest point of a cell is biased by the sensor's noise; the median of all points on the DTM is not.
    residuals = heights - elevations * alignment.metres_per_unit
    alignment = alignment._replace(offset=_find_local_median(residuals, alignment.offset, accuracy))
    return alignment._replace(notes=_describe_alignment(alignment, declared_unit))


def _find_cell_extremes(xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the lowest and of the highest point of each occupied cell."""
    if not len(xyz):
        return np.empty(0, int), np.empty(0, int)
    cells = xyz[:, :2] // _CELL_SIZE
    order = np.lexsort((xyz[:, 2], cells[:, 1], cells[:, 0]))
    cell_starts = np.flatnonzero(np.diff(cells[order], axis=0).any(axis=1)) + 1
    return order[np.append(0, cell_starts)], order[np.append(cell_starts, len(xyz)) - 1]


def _is_correlated(first: np.ndarray, second: np.ndarray) -> bool:
    covariances = np.cov(first, second)
    return bool(covariances[0, 1] > _MIN_CORRELATION * np.sqrt(covariances[0, 0] * covariances[1, 1]))


def _fit_offset(heights: np.ndarray, elevations: np.ndarray, metres_per_unit: float, tolerance: float) -> _Candidate:
    residuals = np.sort(heights - elevations * metres_per_unit)
    counts = np.searchsorted(residuals, residuals + tolerance) - np.searchsorted(residuals, residuals - tolerance)
    lowest_mode = residuals[np.argmax(counts >= _MIN_MODE_FRACTION * counts.max())]
    offset = _find_local_median(residuals, lowest_mode, 2 * tolerance)
    offset = _find_local_median(residuals, offset, tolerance)
    agreement = float(np.mean(np.abs(residuals - offset) <= tolerance))
    return _Candidate(DtmAlignment(metres_per_unit, offset), agreement)


def _find_local_median(values: np.ndarray, start: float, radius: float) -> float:
    """Move from `start` to the median of the `values` within `radius`, repeatedly."""
    median = float(start)
    for _ in range(_MEDIAN_ITERATIONS):
        nearby_values = values[np.abs(values - median) <= radius]
        if len(nearby_values):
            median = float(np.median(nearby_values))
    return median


def _score_candidate(candidate: _Candidate, declared_unit: float | None) -> float:
    score = candidate.agreement
    if candidate.alignment.metres_per_unit == declared_unit:
        score += _DECLARED_UNIT_MARGIN
    if abs(candidate.alignment.offset) < _MAX_NEGLIGIBLE_OFFSET:
        score += _NO_OFFSET_MARGIN
    return score


def _check_not_surface_model(
    source: LayerSource,
    residuals: np.ndarray,
    heights: np.ndarray,
    lowest_indices: np.ndarray,
    highest_indices: np.ndarray,
) -> None:
    """Refuse a DSM, on which roofs would count as ground."""
    object_mask = heights[highest_indices] - heights[lowest_indices] > _MIN_OBJECT_HEIGHT
    if object_mask.sum() < max(_MIN_CELL_COUNT, _MIN_OBJECT_CELL_FRACTION * len(object_mask)):
        return
    is_above_lowest = residuals[lowest_indices[object_mask]] < -_MIN_SURFACE_CLEARANCE
    is_below_highest = residuals[highest_indices[object_mask]] > -_MIN_SURFACE_CLEARANCE
    surface_fraction = np.mean(is_above_lowest & is_below_highest)
    if surface_fraction > _MAX_SURFACE_CELL_FRACTION:
        raise source.create_error(
            f"follows the top of {surface_fraction:.0%} of the tall objects, so it is a surface model (DSM)",
            "give a model of the bare terrain",
        )


def _describe_alignment(alignment: DtmAlignment, declared_unit: float | None) -> tuple[str, ...]:
    notes = []
    if alignment.metres_per_unit != (declared_unit or 1.0):
        notes.append(f"the DTM's heights match the cloud's as {_UNIT_NAMES[alignment.metres_per_unit]}")
    if abs(alignment.offset) >= _MIN_REPORTED_OFFSET:
        direction = "raised" if alignment.offset > 0 else "lowered"
        notes.append(f"the DTM was {direction} by {abs(alignment.offset):.2f} m to the cloud's vertical datum")
    return tuple(notes)
