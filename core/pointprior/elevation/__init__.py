"""Elevation rasters: the terrain (DTM), the surface (DSM) and the canopy height (CHM).

    points -> ground selection -> cell statistics -> surfaces, block by block -> wide gaps -> cloud-optimised GeoTIFF

1. `collection` reads each input once. Ground comes from its labels, or from the estimated terrain (`ground`).
2. `cells` reduces the points to the centroid of the ground and the highest point of each cell. The sums are integers,
   and the grid is aligned to the CRS's origin (`grid`), so nothing after this step depends on the points' order or on
   how they were split into files.
3. `surfaces` computes each block of cells with a narrow buffer: planes where the ground is continuous, and a Delaunay
   triangulation of the centroids across narrow gaps (`triangulation`).
4. `gaps` triangulates the wide gaps, such as those under buildings, from the few vertices on their boundaries.
5. `geotiff` writes the blocks.

A triangle is used only if its circumcircle lies inside the buffer. It is then a triangle of the whole dataset's
Delaunay triangulation, so adjacent blocks agree. Memory is bounded by a chunk of points and a block per thread.
"""
