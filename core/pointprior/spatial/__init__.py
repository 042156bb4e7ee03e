"""Spatial indexes and sampling: the k-d tree, neighbour searches, voxel grids and tile splitting."""
