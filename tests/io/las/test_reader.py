import laspy
import numpy as np
import pytest

from pointprior.io.las.header import EXTRA_BYTES
from pointprior.io.reading import open_source, read_cloud
from pointprior.io.writing import write_cloud
from pointprior.runtime.errors import InputError
from support.las_files import (
    POINT_COUNT,
    create_plain_las,
    create_random_las,
    patch_bytes,
    read_pdal_statistics,
    read_raw_header,
    serialize_las,
)

VERSION_FORMATS = {"1.1": (0, 1), "1.2": (0, 1, 2, 3), "1.3": (0, 1, 2, 3), "1.4": (0, 1, 2, 3, 6, 7, 8)}
RANDOM_HEADER_COUNT = 10


def serialize_plain(point_format=1, version="1.2", compress=False):
    return serialize_las(create_plain_las(point_format, version), compress)


def create_short_1_3_header(compress):
    return patch_bytes(serialize_plain(compress=compress), 25, "B", 3)


def create_legacy_count_only(compress):
    return patch_bytes(patch_bytes(serialize_plain(1, "1.4", compress), 247, "Q", 0), 107, "I", POINT_COUNT)


def create_stale_waveform_offset(compress, offset):
    return patch_bytes(patch_bytes(serialize_plain(1, "1.3", compress), 6, "H", 2), 227, "Q", offset)


def create_excess_vlr_count(compress):
    content = serialize_plain(compress=compress)
    return patch_bytes(content, 100, "I", content[100] + 1)


# For each harmless defect, a function that returns the file, compressed or not.
DEFECTS = {
    "excess return counts": lambda compress: patch_bytes(serialize_plain(compress=compress), 111, "2I", 300, 40),
    "zero padding": lambda compress: serialize_plain(compress=compress) + bytes(512),
    "0xFF padding": lambda compress: serialize_plain(compress=compress) + b"\xff" * 512,
    "trailing text": lambda compress: serialize_plain(compress=compress) + b"exported by a survey program " * 9,
    "waveform offset beyond the end": lambda compress: create_stale_waveform_offset(compress, 10**9),
    "waveform offset in the points": lambda compress: create_stale_waveform_offset(compress, 700),
    "EVLR offset beyond the end": lambda compress: patch_bytes(
        serialize_plain(6, "1.4", compress), 235, "QI", 10**9, 1
    ),
    "EVLR offset in the points": lambda compress: patch_bytes(serialize_plain(6, "1.4", compress), 235, "QI", 700, 2),
    "EVLR offset of zero": lambda compress: patch_bytes(serialize_plain(6, "1.4", compress), 235, "QI", 0, 1),
    "excess VLR count": create_excess_vlr_count,
    "short 1.3 header": create_short_1_3_header,
    "legacy count only": create_legacy_count_only,
    "wrong legacy count": lambda compress: patch_bytes(serialize_plain(1, "1.4", compress), 107, "I", 7),
    "unknown version": lambda compress: patch_bytes(serialize_plain(compress=compress), 24, "2B", 0, 9),
    "invalid date": lambda compress: patch_bytes(serialize_plain(compress=compress), 90, "2H", 999, 9999),
    "unset bounds": lambda compress: patch_bytes(serialize_plain(compress=compress), 179, "6d", *[0] * 6),
}


def create_descriptor(name, data_type, options=0):
    return (bytes([0, 0, data_type, options]) + name).ljust(192, b"\0")


def write_with_descriptors(path, byte_count, payloads):
    """Write a file with `byte_count` random extra bytes per point and one extra bytes VLR for each of `payloads`."""
    las = create_plain_las(6, "1.4", [laspy.VLR("placeholder", 4, "", payload) for payload in payloads])
    content = serialize_las(las).replace(b"placeholder", b"LASF_Spec\0\0")
    point_data_size = POINT_COUNT * las.point_format.size
    records = np.frombuffer(content[-point_data_size:], np.uint8).reshape(POINT_COUNT, -1)
    extra_bytes = np.random.default_rng(1).integers(0, 256, (POINT_COUNT, byte_count), np.uint8)
    header = patch_bytes(content[:-point_data_size], 105, "H", las.point_format.size + byte_count)
    path.write_bytes(header + np.hstack([records, extra_bytes]).tobytes())
    return extra_bytes


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("defect", DEFECTS)
def test_harmless_defect_is_read_and_repaired(defect, compress, tmp_path):
    expected_xyz = create_plain_las().xyz
    (tmp_path / "in.las").write_bytes(DEFECTS[defect](compress))
    cloud = read_cloud(tmp_path / "in.las")
    assert np.array_equal(cloud.xyz, expected_xyz)
    assert np.allclose(open_source(tmp_path / "in.las").get_bounds(), [expected_xyz.min(0), expected_xyz.max(0)])
    write_cloud(cloud, tmp_path / "out.laz")
    assert open_source(tmp_path / "out.laz").notes == []
    if defect != "invalid date":  # it is copied, and laspy refuses it
        assert np.array_equal(laspy.read(tmp_path / "out.laz").xyz, expected_xyz)


@pytest.mark.parametrize(("point_format", "version"), [(1, "1.2"), (6, "1.4")])
def test_chunk_table_offset_at_the_end_of_the_file_is_found(point_format, version, tmp_path):
    content = serialize_plain(point_format, version, compress=True)
    data_offset = int.from_bytes(content[96:100], "little")
    content += content[data_offset : data_offset + 8]
    (tmp_path / "in.laz").write_bytes(patch_bytes(content, data_offset, "q", -1))
    assert np.array_equal(read_cloud(tmp_path / "in.laz").xyz, create_plain_las().xyz)
    (tmp_path / "in.laz").write_bytes(content[:-30])
    with pytest.raises(InputError, match="chunk table"):
        open_source(tmp_path / "in.laz")


def test_repair_is_noted(tmp_path):
    (tmp_path / "in.las").write_bytes(create_excess_vlr_count(compress=False))
    assert "the header counts 1 VLRs, but the file has 0" in read_cloud(tmp_path / "in.las").notes


@pytest.mark.parametrize("extension", [".las", ".laz"])
@pytest.mark.parametrize("point_format", [3, 6])
def test_missing_and_uncounted_points_are_refused(extension, point_format, tmp_path):
    las = create_random_las(point_format, "1.2" if point_format == 3 else "1.4")
    las.return_number = np.ones(POINT_COUNT, np.uint8)
    content = serialize_las(las, extension == ".laz")
    count_field = (107, "I") if point_format == 3 else (247, "Q")
    damaged = [content[:length] for length in (0, 3, 100, 300, len(content) // 2, len(content) - 40)]
    damaged += [patch_bytes(content.copy(), *count_field, count) for count in (0, 200, 330, 10**9)]
    path = tmp_path / f"in{extension}"
    for damaged_content in damaged:
        path.write_bytes(damaged_content)
        with pytest.raises(InputError, match=r"not a LAS|truncated|header counts"):
            read_cloud(path)


@pytest.mark.parametrize(
    ("byte_count", "payloads", "expected_names"),
    [
        (4, [create_descriptor(b"a", 3), create_descriptor(b"b", 3)], ["a", "b"]),
        (4, [create_descriptor(b"a", 3), create_descriptor(b"a", 3) + create_descriptor(b"b", 3)], ["a", "b"]),
        (4, [create_descriptor(b"a", 3) * 2], ["a", "a_2"]),
        (2, [create_descriptor(b"intensity", 3)], ["intensity_2"]),
        (2, [create_descriptor(b"r\xe9flectance", 3)], ["réflectance"]),
        (8, [create_descriptor(b"vendor", 0, 8)], ["vendor"]),
        (2, [create_descriptor(b"a", 3) + create_descriptor(b"absent", 10)], ["a"]),
        (3, [create_descriptor(b"a", 3) + create_descriptor(b"unknown type", 77)], ["a", "ExtraBytes"]),
        (300, [], ["ExtraBytes"]),
    ],
)
def test_irregular_extra_bytes_survive_a_new_dimension(byte_count, payloads, expected_names, tmp_path):
    extra_bytes = write_with_descriptors(tmp_path / "in.las", byte_count, payloads)
    cloud = read_cloud(tmp_path / "in.las")
    assert cloud.dimensions[-len(expected_names) :] == expected_names
    write_cloud(cloud.with_attributes({"confidence": np.full(POINT_COUNT, 0.5, np.float32)}), tmp_path / "out.laz")
    output = read_cloud(tmp_path / "out.laz")
    record_bytes = output.source_records.records.view(np.uint8).reshape(POINT_COUNT, -1)
    assert np.array_equal(record_bytes[:, 30:-4], extra_bytes)
    assert (output["confidence"] == 0.5).all()
    assert len(read_raw_header(tmp_path / "out.laz").get_payloads(EXTRA_BYTES)) == 1


@pytest.mark.parametrize(("dtype", "no_data"), [("u1", 255), ("i2", -9999), ("f4", -3.4e38), ("u8", 2**63)])
def test_no_data_is_read_as_nan_and_written_back(dtype, no_data, tmp_path):
    las = create_plain_las(6, "1.4")
    las.add_extra_dim(laspy.ExtraBytesParams("locked", dtype, no_data=[no_data]))
    las.locked = np.resize(np.array([no_data, 1, 0], dtype), POINT_COUNT)
    las.write(tmp_path / "in.las")
    cloud = read_cloud(tmp_path / "in.las")
    assert np.array_equal(cloud["locked"][:3], [np.nan, 1, 0], equal_nan=True)
    assert cloud.get_flag_mask("locked").sum() == POINT_COUNT // 3
    write_cloud(cloud.with_attributes({"locked": cloud["locked"]}), tmp_path / "out.las")
    assert np.array_equal(laspy.read(tmp_path / "out.las").locked, las.locked)


@pytest.mark.parametrize("seed", range(RANDOM_HEADER_COUNT))
def test_random_header_is_read_as_pdal_reads_it(seed, tmp_path, pdal_program):
    generator = np.random.default_rng(seed)
    version = str(generator.choice(list(VERSION_FORMATS)))
    las = create_random_las(int(generator.choice(VERSION_FORMATS[version])), version)
    for record_id in range(generator.integers(4)):
        las.vlrs.append(laspy.VLR("vendor", record_id, "", generator.bytes(generator.integers(200))))
    las.header.extra_header_bytes = generator.bytes(generator.choice([0, 9]))
    las.header.extra_vlr_bytes = generator.bytes(generator.choice([0, 2, 100]))
    extension = str(generator.choice([".las", ".laz"]))
    content = serialize_las(las, extension == ".laz")
    patch_bytes(content, 131, "6d", *10.0 ** -generator.integers(1, 4, 3), *generator.uniform(0, 1e6, 3))
    path = tmp_path / f"in{extension}"
    path.write_bytes(content)

    cloud = read_cloud(path)
    write_cloud(cloud.with_attributes({"score": np.ones(POINT_COUNT)}), tmp_path / "out.copc.laz")
    columns = dict(zip("XYZ", cloud.xyz.T, strict=True))
    columns |= {"Intensity": cloud["intensity"], "ReturnNumber": cloud["return_number"], "depth": cloud["depth"]}
    for pdal_input in (path, tmp_path / "out.copc.laz"):
        statistics = read_pdal_statistics(pdal_program, pdal_input)
        for name, values in columns.items():
            if name != "depth" or version == "1.4":  # PDAL reads extra dimensions only in LAS 1.4
                assert statistics[name]["count"] == POINT_COUNT
                assert statistics[name]["average"] == pytest.approx(values.mean(), rel=1e-8), name
