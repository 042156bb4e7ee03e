"""The knowledge file: its schema, its rule language, and reading and writing it. Imports neither numba nor torch."""
