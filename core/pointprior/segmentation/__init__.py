"""Splits points into connected objects and smooth surfaces, and measures them.

    points -> voxel sample -> neighbour graph -> connected components             (objects)
                                              -> local planes -> smooth edges     (surfaces)

The sample bounds the cost and makes a neighbourhood the same size at any density. It depends only on the coordinates,
so a segmentation depends neither on the order of the points nor on points that are not connected to the segment.
"""
