"""Delivery profiles: what a client requires of a classified file.

`profile` defines the TOML file. `relabelling` turns a tile's labels into the delivered classes and flags, and counts
them in a `tally`. After the run, `checks` compares that tally and the written header with the profile.
"""
