"""Two implementations of the geometry of a batch: numba kernels for a CPU, and torch operations for a GPU."""
