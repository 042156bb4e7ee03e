"""Point cloud input and output.

`reading` and `writing` are the entry points. Each dispatches on the file extension through `registry.FORMATS`.
A reader is a `source.FileSource`. It yields clouds in metres that carry their source records, from which a writer of
the same format copies everything that was not edited. `crs` holds all the logic for CRSs and units.
"""
