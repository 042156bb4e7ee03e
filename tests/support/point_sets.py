"""Small seeded point sets, most of them degenerate."""

import numpy as np

_generator = np.random.default_rng(0)

POINT_SETS = {
    "one": np.zeros((1, 3)),
    "three": _generator.random((3, 3)),
    "random": _generator.normal(0, 3, (1500, 3)),
    "duplicates": np.repeat(_generator.random((7, 3)) * 3, 150, axis=0),
    "line": np.arange(300)[:, None] * [0.01, 0.02, 0.03],
    "lattice": np.mgrid[:20, :20, :2].reshape(3, -1).T * 0.5,
    "outlier": np.vstack([_generator.random((500, 3)) * 5, [[9000, -20000, 3]]]),
}
