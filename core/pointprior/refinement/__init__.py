"""Corrects a classifier's probabilities with knowledge. Start reading at `pipeline.py`."""
