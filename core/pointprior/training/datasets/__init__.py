"""Finds and reads training data: plain files, a manifest, or a benchmark data set as it is distributed."""
