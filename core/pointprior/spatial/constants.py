"""Tolerances that all grids and radius searches share. This module imports nothing."""

GRID_SHIFT = 0.00045
"""Offset of every grid, in metres. Coordinates are whole millimetres, so no point lies on a cell boundary."""

RADIUS_TOLERANCE = 2e-5
"""Added to a search radius, in metres, so that a point at exactly the radius is included despite float32 rounding."""
