"""Runs a stage over a cloud, a file or a directory of any size.

`executor.execute_stage` serves one input, and `batch.execute_batch` serves many. `tiling` explains how an input is
split, and `mosaic` how the files of a directory are related to each other.
"""
