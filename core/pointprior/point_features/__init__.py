"""Per-point features: their registry, names, computation and cache."""
