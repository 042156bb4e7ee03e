"""Turns building footprints, water bodies and a DTM into evidence for classes. Start reading at `evidence.py`."""
