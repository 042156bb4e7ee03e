"""Gap filling in a raster by multigrid Laplace interpolation."""

import numpy as np

from pointprior.runtime.jit import kernel

_HALF_SWEEP_COUNT = 16
_OVER_RELAXATION_FACTOR = 1.4


def fill_gaps(values: np.ndarray, known_mask: np.ndarray) -> np.ndarray:
    """Return `values` with the cells outside `known_mask` replaced by an approximately harmonic interpolation.

    The gaps are filled recursively at half the resolution, and that solution is then relaxed at full resolution.
    If all cells or no cells are known, `values` itself is returned.
    """
    if known_mask.all() or not known_mask.any():
        return values
    sums, counts = _downsample_known_cells(values, known_mask)
    coarse_surface = fill_gaps(sums / np.maximum(counts, 1), counts > 0)
    return _relax_gaps(values, known_mask, coarse_surface)


@kernel
def _downsample_known_cells(values: np.ndarray, known_mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sum and the count of the known cells in each 2×2 block."""
    sums = np.zeros(((values.shape[0] + 1) // 2, (values.shape[1] + 1) // 2))
    counts = np.zeros_like(sums)
    for i, j in np.ndindex(values.shape):
        if known_mask[i, j]:
            sums[i // 2, j // 2] += values[i, j]
            counts[i // 2, j // 2] += 1
    return sums, counts


@kernel
def _relax_gaps(values: np.ndarray, known_mask: np.ndarray, coarse_surface: np.ndarray) -> np.ndarray:
    """Initialise the gaps from `coarse_surface`, then apply red-black successive over-relaxation."""
    row_count, column_count = values.shape
    surface = np.empty((row_count, column_count))
    for i, j in np.ndindex(values.shape):
        surface[i, j] = values[i, j] if known_mask[i, j] else coarse_surface[i // 2, j // 2]
    for half_sweep in range(_HALF_SWEEP_COUNT):
        for i in range(row_count):
            for j in range((i + half_sweep) % 2, column_count, 2):
                if not known_mask[i, j]:
                    x_neighbour_sum = surface[max(i - 1, 0), j] + surface[min(i + 1, row_count - 1), j]
                    y_neighbour_sum = surface[i, max(j - 1, 0)] + surface[i, min(j + 1, column_count - 1)]
                    neighbour_mean = (x_neighbour_sum + y_neighbour_sum) / 4
                    surface[i, j] += _OVER_RELAXATION_FACTOR * (neighbour_mean - surface[i, j])
    return surface
