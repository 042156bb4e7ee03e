import dataclasses

import laspy
import numpy as np
import pytest

import pointprior
from pointprior.data.cloud import Cloud
from pointprior.io.las.header import PROVENANCE
from pointprior.io.reading import open_source, read_cloud
from pointprior.io.writing import write_chunks, write_cloud
from pointprior.runtime.errors import OutputError
from support.las_files import (
    POINT_COUNT,
    create_plain_las,
    create_random_las,
    list_copied_records,
    patch_bytes,
    read_raw_header,
    serialize_las,
)

UNCHANGED_HEADER_SIZE = 94


def assert_only_labels_changed(source, output):
    before = laspy.read(source)
    after = laspy.read(output)
    before.classification = np.asarray(after.classification)
    assert before.points.array.tobytes() == after.points.array.tobytes()
    assert list_copied_records(source) == list_copied_records(output)
    assert (
        read_raw_header(source).block[:UNCHANGED_HEADER_SIZE] == read_raw_header(output).block[:UNCHANGED_HEADER_SIZE]
    )
    assert len(read_raw_header(output).get_payloads(PROVENANCE)) == 1


@pytest.mark.parametrize("extension", [".las", ".LAZ"])
@pytest.mark.parametrize(
    ("point_format", "version"),
    [(0, "1.1"), (3, "1.2"), (5, "1.3"), *((format_id, "1.4") for format_id in range(11)), (6, "1.5")],
)
def test_only_the_labels_change(point_format, version, extension, tmp_path):
    las = create_random_las(point_format, version)
    las.classification = np.arange(POINT_COUNT) % 3 + 2
    if point_format >= 9 and extension == ".LAZ":
        las.write(tmp_path / "channels.las")
        with pytest.raises(OutputError, match="waveform"):
            pointprior.refine(tmp_path / "channels.las", tmp_path / "out.laz")
        las.scanner_channel = np.zeros(POINT_COUNT, np.uint8)
    las.write(tmp_path / "in.las")
    output = tmp_path / f"out{extension}"
    pointprior.refine(tmp_path / "in.las", output, class_map="3=9")
    assert_only_labels_changed(tmp_path / "in.las", output)
    assert 9 in laspy.read(output).classification


@pytest.mark.parametrize(
    ("source_format", "version", "expected_format"), [(0, "1.2", 6), (1, "1.1", 6), (3, "1.2", 7), (5, "1.3", 10)]
)
def test_code_above_31_upgrades_the_format(source_format, version, expected_format, tmp_path):
    before = create_random_las(source_format, version)
    before.write(tmp_path / "in.las")
    codes = np.arange(POINT_COUNT) % 256
    write_cloud(read_cloud(tmp_path / "in.las").with_attributes({"classification": codes}), tmp_path / "out.las")
    after = laspy.read(tmp_path / "out.las")
    assert after.point_format.id == expected_format
    assert str(after.header.version) == "1.4"
    assert after.header.global_encoding.wkt
    assert after.classification.tolist() == codes.tolist()
    assert after.header.parse_crs().to_epsg() == 2154
    assert np.array_equal(np.rint(after.scan_angle * 0.006), before.scan_angle_rank)
    assert np.array_equal(after.overlap, np.asarray(before.classification) == 12)
    assert np.array_equal(after.key_point, np.asarray(before.key_point) | (np.asarray(before.classification) == 8))
    for name in set(before.point_format.dimension_names) - {"classification", "scan_angle_rank", "key_point"}:
        assert np.array_equal(after[name], before[name], equal_nan=True), name


def test_predicted_code_8_sets_no_key_point_flag(tmp_path):
    las = create_plain_las()
    las.classification = np.full(POINT_COUNT, 8, np.uint8)
    las.write(tmp_path / "in.las")
    cloud = dataclasses.replace(read_cloud(tmp_path / "in.las"), provenance={"codes": [1, 8]})
    write_cloud(cloud, tmp_path / "out.copc.laz")
    assert not read_cloud(tmp_path / "out.copc.laz")["key_point"].any()


def test_extended_format_under_a_legacy_header_becomes_las_1_4(tmp_path):
    content = serialize_las(create_plain_las(6, "1.4"))
    header = patch_bytes(patch_bytes(content[:227], 25, "B", 2), 94, "HI", 227, 227)
    (tmp_path / "in.las").write_bytes(patch_bytes(header, 107, "I", POINT_COUNT) + content[375:])
    write_cloud(read_cloud(tmp_path / "in.las"), tmp_path / "out.las")
    output = laspy.read(tmp_path / "out.las")
    assert str(output.header.version) == "1.4"
    assert len(output.points) == POINT_COUNT


def test_upgrade_renames_an_extra_dimension_that_becomes_standard(tmp_path):
    las = create_plain_las()
    las.add_extra_dim(laspy.ExtraBytesParams("overlap", "u2"))
    las["overlap"] = np.arange(POINT_COUNT)
    las.write(tmp_path / "in.las")
    write_cloud(read_cloud(tmp_path / "in.las"), tmp_path / "out.copc.laz")
    assert laspy.read(tmp_path / "out.copc.laz").source_overlap.tolist() == list(range(POINT_COUNT))


def test_real_files_change_only_in_their_labels(data_directory, tmp_path):
    sources = sorted((data_directory / "formats").glob("*.la[sz]"))
    assert sources
    for source in sources:
        output = tmp_path / f"{source.name.replace('.', '_')}.laz"
        pointprior.classify(source, output)
        assert_only_labels_changed(source, output)
        assert not any(record.user_id == "copc" for record in laspy.read(output).vlrs)
        before = laspy.read(source)
        after = laspy.read(pointprior.features(source, output, overwrite=True).report["output"])
        assert np.isfinite(after.planarity).all()
        for name in before.points.array.dtype.names:
            assert before.points.array[name].tobytes() == after.points.array[name].tobytes(), (source, name)


@pytest.mark.parametrize(
    ("name", "points", "expected_user_ids"),
    [
        ("out.laz", None, {b"LAStools", b"vendor"}),
        ("out.laz", slice(9), {b"vendor"}),
        ("out.copc.laz", None, {b"vendor"}),
    ],
)
def test_records_that_become_false_are_dropped(name, points, expected_user_ids, tmp_path):
    las = create_plain_las(6, "1.4")
    keys = [("qgis", 1), ("LAStools", 30), ("vendor", 1)]
    las.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR(*key, "", b"data") for key in keys])
    las.write(tmp_path / "in.las")
    cloud = read_cloud(tmp_path / "in.las")
    write_cloud(cloud if points is None else cloud.select(points), tmp_path / name)
    assert {record.key[0] for record in list_copied_records(tmp_path / name)} == expected_user_ids


def test_external_waveforms_are_copied(tmp_path):
    las = create_plain_las(4, "1.3")
    las.header.global_encoding.waveform_data_packets_external = True
    las.write(tmp_path / "in.las")
    (tmp_path / "in.wdp").write_bytes(b"waveforms")
    (tmp_path / "taken.wdp").write_bytes(b"other")
    cloud = read_cloud(tmp_path / "in.las")
    write_cloud(cloud, tmp_path / "out.las")
    write_cloud(cloud, tmp_path / "in.laz")
    with pytest.raises(OutputError, match=r"taken\.wdp: already exists"):
        write_cloud(cloud, tmp_path / "taken.las")
    assert (tmp_path / "out.wdp").read_bytes() == b"waveforms"
    assert not (tmp_path / "taken.las").exists()


def test_conversion_has_valid_returns_and_considers_every_chunk(tmp_path):
    xyz = np.array([[0, 0, 0], [0.5, 0, 0], [900_000.25, 0, 0.0001]])
    cloud = Cloud(xyz, {"intensity": np.array([1, 2, 0.37])})
    write_chunks(open_source(cloud).read_chunks(1), tmp_path / "out.las", False, 0)
    output = laspy.read(tmp_path / "out.las")
    assert np.allclose(output.xyz, xyz, atol=1e-9, rtol=0)
    assert output.source_intensity.tolist() == [1, 2, 0.37]
    assert list(output.return_number) == list(output.number_of_returns) == [1, 1, 1]


def test_failed_write_leaves_the_old_file_and_nothing_else(unlabelled_cloud, tmp_path):
    path = tmp_path / "out.laz"
    write_cloud(unlabelled_cloud, path)
    content = path.read_bytes()
    with pytest.raises(OutputError, match="already exists"):
        write_cloud(unlabelled_cloud, path)
    invalid = read_cloud(path).with_attributes({"intensity": np.full(len(unlabelled_cloud), -1)})
    with pytest.raises(OutputError, match="intensity"):
        write_cloud(invalid, path, overwrite=True)
    assert path.read_bytes() == content
    assert list(tmp_path.iterdir()) == [path]


def test_selection_keeps_its_crs_and_gets_true_totals(tmp_path):
    create_random_las(6, "1.4").write(tmp_path / "in.laz")
    cloud = read_cloud(tmp_path / "in.laz")
    selection = cloud.select(cloud.xyz[:, 0] < 10)
    write_cloud(selection, tmp_path / "out.laz")
    header = laspy.read(tmp_path / "out.laz").header
    assert header.point_count == len(selection)
    assert header.parse_crs().to_epsg() == 2154
    assert np.allclose([header.mins, header.maxs], [selection.xyz.min(axis=0), selection.xyz.max(axis=0)])
    assert header.number_of_points_by_return.tolist() == np.bincount(selection["return_number"])[1:].tolist()
