"""Reads vector layers and DTMs, and samples them at the points of a cloud. Start reading at `layer_set.py`."""
