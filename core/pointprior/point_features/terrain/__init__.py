"""Terrain surfaces, and the height of points above them."""
