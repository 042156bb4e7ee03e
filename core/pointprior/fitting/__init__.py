"""Fits knowledge to labelled tiles.

`dataset` merges the tiles into one prediction with spatial blocks. `greedy_search` runs each of `components` in turn;
they propose changes to the knowledge, and `gain_estimator` decides which to accept. `cross_validation` repeats the
search on spatial folds, to select the components and to estimate the gain on new tiles.
"""
