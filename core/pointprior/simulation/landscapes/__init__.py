"""Randomised landscapes, each built around one subject: a power line, a cliff, a viaduct, a lake and so on.

A `World` consists of a raster `Terrain`, convex solids (buildings, crowns, vehicles) and thin segments (wires, lattice
members, trunks). A function of `catalogue` composes it in this order: landforms, water, roads, buildings, power lines,
land cover. Each step marks the terrain that it occupies, and later steps avoid that. `scanner` then casts the pulses
of several flight strips through the world.

All lengths are metres, angles are radians and slopes are rise over run. The numbers passed to the `draw_` methods are
the ranges of the named quantity.
"""
