"""LAS and LAZ, versions 1.0 to 1.5.

The header, the VLRs and the point records are kept as the file's own bytes. laspy rewrites the records that it knows
and refuses many harmless defects, so it supplies only the layouts of the point formats; lazrs does the compression.
"""

from pointprior.io.format import Format, Writer
from pointprior.io.las.reader import LasSource
from pointprior.io.las.writer import check_las_output, write_las

FORMAT = Format((".las", ".laz"), LasSource, Writer(check_las_output, write_las))
