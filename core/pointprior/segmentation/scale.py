"""The distances that a segmentation uses at a given point density. Importing this module does not load numba."""

from typing import NamedTuple, Self

_MIN_DENSITY = 0.01  # points/m²
_MIN_VOXEL_SIZE = 0.3  # metres
_VOXEL_SPACINGS = 0.5
_MIN_GAP = 0.75  # metres
_GAP_SPACINGS = 2.5
# Nine in ten cells of this width contain a point if the points are randomly distributed.
_CELL_SPACINGS = 1.5


class SegmentScale(NamedTuple):
    """All values are in metres."""

    voxel_size: float
    """The points of one voxel always belong to the same segment."""
    max_gap: float
    """The longest edge that connects two points."""
    cell_width: float
    """The resolution of an area."""

    @classmethod
    def from_density(cls, density: float) -> Self:
        """`density` is in points/m². Pass that of the whole dataset, so that all its tiles use the same scale."""
        spacing = max(density, _MIN_DENSITY) ** -0.5
        return cls(
            voxel_size=max(_MIN_VOXEL_SIZE, _VOXEL_SPACINGS * spacing),
            max_gap=max(_MIN_GAP, _GAP_SPACINGS * spacing),
            cell_width=max(_MIN_VOXEL_SIZE, _CELL_SPACINGS * spacing),
        )
