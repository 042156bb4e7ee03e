"""Terrain parameters that the stages and the executor read. This module imports nothing."""

FINE_DENSITY = 2.5
"""Minimum density, in points/m², for a terrain raster with 1 m cells."""

TERRAIN_CONTEXT_WIDTH = 120.0
"""Distance beyond a tile's buffer, in metres, from which the terrain receives context points."""
