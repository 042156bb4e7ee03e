"""Construction of LAS files, valid and defective, and inspection of outputs with PDAL."""

import io
import json
import struct
import subprocess

import laspy
import numpy as np
import pyproj

from pointprior.io.las.header import LASZIP, PROVENANCE
from pointprior.io.reading import open_source

PDAL_TIMEOUT_SECONDS = 120
US_FOOT = 1200 / 3937
POINT_COUNT = 300


def create_random_las(point_format, version):
    """Return a LAS file with a CRS, an extra dimension and private records, in which every point byte is random."""
    las = laspy.create(point_format=point_format, file_version=version)
    las.add_extra_dim(
        laspy.ExtraBytesParams("depth", "i2", scales=np.array([0.1]), offsets=np.array([5.0]), no_data=[-1])
    )
    las.header.add_crs(pyproj.CRS.from_epsg(2154))
    las.vlrs.append(laspy.VLR("surveyor", 7, "kept", b"\x00\xff private"))
    raw_bytes = np.random.default_rng(point_format).integers(0, 256, POINT_COUNT * las.point_format.size, np.uint8)
    las.points = laspy.PackedPointRecord(raw_bytes.view(las.point_format.dtype()), las.point_format)
    las.X = las.X % 3000
    las.Y = las.Y % 3000
    las.Z = las.Z % 500
    if version >= "1.4":
        las.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("surveyor", 8, "long", b"x" * 70_000)])
    return las


def create_plain_las(point_format=1, version="1.2", vlrs=()):
    """Return a LAS file of single returns in a box of 30 x 30 x 5 units, with no records except `vlrs`."""
    las = laspy.create(point_format=point_format, file_version=version)
    raw_xyz = np.random.default_rng(0).integers(0, [3000, 3000, 500], (POINT_COUNT, 3))
    las.X, las.Y, las.Z = raw_xyz.T
    las.return_number = np.ones(POINT_COUNT, np.uint8)
    las.number_of_returns = np.ones(POINT_COUNT, np.uint8)
    las.vlrs.extend(vlrs)
    return las


def serialize_las(las, compress=False):
    buffer = io.BytesIO()
    las.write(buffer, do_compress=compress)
    return bytearray(buffer.getvalue())


def patch_bytes(content, offset, field_format, *values):
    struct.pack_into("<" + field_format, content, offset, *values)
    return content


def create_geokey_records(keys):
    """Return the GeoTIFF records of `keys`. A float value goes to the record of doubles."""
    entries = []
    doubles = []
    for key, value in sorted(keys.items()):
        if isinstance(value, float):
            entries.append((key, 34736, 1, len(doubles)))
            doubles.append(value)
        else:
            entries.append((key, 0, 1, value))
    directory = np.array([(1, 1, 0, len(entries)), *entries], "<u2").tobytes()
    records = [laspy.VLR("LASF_Projection", 34735, "", directory)]
    if doubles:
        records.append(laspy.VLR("LASF_Projection", 34736, "", np.array(doubles, "<f8").tobytes()))
    return records


def create_wkt_record(wkt, record_id=2112):
    return laspy.VLR("LASF_Projection", record_id, "", wkt.encode() + b"\0")


def get_wkt(code, version="WKT1_GDAL"):
    return pyproj.CRS(code).to_wkt(version)


def read_raw_header(path):
    return open_source(path).raw_header


def list_copied_records(path):
    """Return the VLRs and EVLRs that a run must copy."""
    records = read_raw_header(path).records
    return [record for record in records if record.key not in (LASZIP, PROVENANCE) and record.key[0] != b"copc"]


def run_pdal_info(pdal_program, path, *options):
    command = [pdal_program, "info", *options, str(path)]
    process = subprocess.run(command, capture_output=True, check=True, timeout=PDAL_TIMEOUT_SECONDS)
    return json.loads(process.stdout.decode(errors="replace"))


def read_pdal_statistics(pdal_program, path):
    """Return the statistics of every dimension that PDAL reads, by name."""
    statistics = run_pdal_info(pdal_program, path, "--stats")["stats"]["statistic"]
    return {entry["name"]: entry for entry in statistics}
