"""What every registered format guarantees."""

import dataclasses

import numpy as np
import pytest

import pointprior
from pointprior.data.cloud import Cloud
from pointprior.io import reading
from pointprior.io.directory import get_output_name
from pointprior.io.options import ReadOptions
from pointprior.io.reading import get_output_read_options, open_source, read_cloud
from pointprior.io.registry import FORMATS, find_format, get_input_extensions, get_output_extensions
from pointprior.io.source import get_file_xyz
from pointprior.io.writing import check_conversion, write_chunks, write_cloud
from pointprior.runtime.errors import InputError, OutputError
from support.las_files import read_pdal_statistics

POINT_COUNT = 500
# PTS is written only from PTS; see text/test_writer.py.
EXTENSIONS = [extension for extension in get_output_extensions() if extension != ".pts"]
FUZZ_CASE_COUNT = 150


@pytest.fixture(scope="module")
def cloud():
    generator = np.random.default_rng(0)
    xyz = np.round(generator.uniform([650_000, 6_860_000, 30], [650_040, 6_860_040, 45], (POINT_COUNT, 3)), 2)
    dimensions = {
        "point_index": np.arange(POINT_COUNT, dtype=np.uint32),
        "intensity": generator.integers(0, 4000, POINT_COUNT, np.uint16),
        "classification": generator.choice(np.array([2, 6, 64], np.uint8), POINT_COUNT),
        "prob_2": generator.random(POINT_COUNT, np.float32),
        "prob_6": generator.random(POINT_COUNT, np.float32),
    }
    return Cloud(xyz, dimensions)


def assert_same_points(actual, expected, path):
    order = np.argsort(actual["point_index"])
    if find_format(path).preserves_order:
        assert np.array_equal(order, np.arange(len(expected)))
    assert np.allclose(actual.xyz[order], expected.xyz, atol=1e-6, rtol=0)
    for name in expected.dimensions:
        assert np.array_equal(actual[name][order].astype(expected[name].dtype), expected[name]), name


def test_each_extension_has_one_format():
    extensions = get_input_extensions()
    assert len(set(extensions)) == len(extensions)
    assert all(extension == extension.lower() and extension.startswith(".") for extension in extensions)


@pytest.mark.parametrize("extension", get_input_extensions())
def test_missing_empty_and_foreign_files_raise_input_error(extension, tmp_path):
    path = tmp_path / f"input{extension}"
    with pytest.raises(InputError, match=path.name):
        read_cloud(path)
    for content in (b"", bytes(range(256))):
        path.write_bytes(content)
        with pytest.raises(InputError, match=path.name):
            read_cloud(path)


@pytest.mark.parametrize("extension", EXTENSIONS)
class TestWritableFormat:
    def test_round_trip_keeps_every_value(self, extension, cloud, tmp_path):
        path = tmp_path / f"output{extension.upper()}"
        write_cloud(cloud, path)
        assert_same_points(read_cloud(path), cloud, path)
        assert list(tmp_path.iterdir()) == [path]

    def test_chunk_size_changes_nothing(self, extension, cloud, tmp_path):
        path = tmp_path / f"output{extension}"
        write_chunks(open_source(cloud).read_chunks(70), path, False, 64)
        source = open_source(path)
        assert source.point_count == POINT_COUNT
        assert [len(chunk) for chunk in source.read_chunks(200)] == [200, 200, 100]
        assert np.allclose(source.get_bounds(), [cloud.xyz.min(axis=0), cloud.xyz.max(axis=0)], atol=1e-6, rtol=0)
        copy_path = tmp_path / f"copy{extension}"
        write_chunks(source.read_chunks(130), copy_path, False, 64)
        assert_same_points(read_cloud(copy_path), cloud, copy_path)

    def test_empty_cloud_round_trips(self, extension, cloud, tmp_path):
        path = tmp_path / f"output{extension}"
        write_cloud(cloud.select(slice(0)), path)
        assert [len(chunk) for chunk in open_source(path).read_chunks(10)] == [0]
        write_cloud(read_cloud(path).with_attributes({"score": np.zeros(0)}), path, overwrite=True)
        assert "score" in read_cloud(path)

    def test_dimensions_are_modified_added_and_dropped(self, extension, cloud, tmp_path):
        path = tmp_path / f"output{extension}"
        write_cloud(cloud, path)
        source = read_cloud(path)
        edits = {"classification": np.full(POINT_COUNT, 9, np.uint8), "changed": source["point_index"] % 2 == 0}
        write_cloud(source.without_dimensions(["prob_2"]).with_attributes(edits), path, overwrite=True)
        expected_edits = edits | {"changed": cloud["point_index"] % 2 == 0}
        output = read_cloud(path)
        assert "prob_2" not in output
        assert_same_points(output, cloud.without_dimensions(["prob_2"]).with_attributes(expected_edits), path)

    def test_dropped_dimension_can_be_set_again(self, extension, cloud, tmp_path):
        path = tmp_path / f"output{extension}"
        write_cloud(cloud, path)
        edits = {"prob_2": np.full(POINT_COUNT, 0.5, np.float32)}
        write_cloud(read_cloud(path).without_dimensions(["prob_2"]).with_attributes(edits), path, overwrite=True)
        assert_same_points(read_cloud(path), cloud.with_attributes(edits), path)

    @pytest.mark.parametrize("units", ["us-ft", "ft,m", "0.3047972654", "degrees,ft", "web-mercator"])
    def test_conversion_keeps_the_units(self, extension, units, cloud, tmp_path):
        xyz = cloud.xyz / [1e5, 1e5, 1] if units.startswith("degrees") else cloud.xyz
        source_path = tmp_path / ("input.ply" if extension != ".ply" else "input.csv")
        write_cloud(Cloud(xyz, cloud.attributes), source_path)
        source = read_cloud(source_path, ReadOptions(units=units))
        path = tmp_path / f"output{extension}"
        write_cloud(source, path)
        output = read_cloud(path)
        assert np.allclose(np.ptp(output.xyz, axis=0), np.ptp(source.xyz, axis=0), atol=1e-3, rtol=0)
        assert np.allclose(np.ptp(get_file_xyz(output), axis=0), np.ptp(xyz, axis=0))
        assert output.notes == ()

    def test_output_read_options_give_the_output_as_written(self, extension, cloud, tmp_path):
        source_path = tmp_path / "input.xyz"
        np.savetxt(source_path, np.column_stack([cloud["point_index"], cloud.xyz]), "%.2f")
        options = ReadOptions(columns=("point_index", "x", "y", "z"), units="ft")
        labelled = read_cloud(source_path, options).with_attributes({"classification": cloud.labels})
        path = tmp_path / f"output{extension}"
        write_cloud(labelled, path)
        assert_same_points(read_cloud(path, get_output_read_options(source_path, path, options)), labelled, path)

    def test_no_data_coordinate_is_refused(self, extension, cloud, tmp_path):
        xyz = cloud.xyz.copy()
        xyz[7, 2] = np.finfo(np.float32).min
        path = tmp_path / f"output{extension}"
        if extension in (".las", ".laz", ".copc.laz"):
            with pytest.raises(OutputError, match="z spans"):
                write_cloud(Cloud(xyz), path)
            return
        write_cloud(Cloud(xyz), path)
        with pytest.raises(InputError, match=r"point 8 has z = -3\.40282e\+38"):
            read_cloud(path)

    def test_pdal_reads_the_output(self, extension, cloud, tmp_path, pdal_program):
        write_cloud(cloud, tmp_path / "input.ply")
        path = tmp_path / f"output{extension}"
        write_cloud(read_cloud(tmp_path / "input.ply", ReadOptions(units="ft")), path)
        if extension in (".xyz", ".tsv", ".asc"):  # PDAL infers no reader for these
            path = path.rename(path.with_suffix(".txt"))
        statistics = read_pdal_statistics(pdal_program, path)["X"]
        assert statistics["count"] == POINT_COUNT
        assert statistics["maximum"] == pytest.approx(cloud.xyz[:, 0].max(), abs=1e-3)


@pytest.mark.parametrize("extension", [".las", ".laz", ".copc.laz", ".ply", ".csv"])
def test_corrupted_file_is_read_or_raises_input_error(extension, cloud, tmp_path):
    path = tmp_path / f"fuzzed{extension}"
    write_cloud(cloud.select(slice(60)), tmp_path / "input.ply")
    write_cloud(read_cloud(tmp_path / "input.ply", ReadOptions(units="ft,m")), path)
    original = path.read_bytes()
    generator = np.random.default_rng(0)
    messages = []
    for _ in range(FUZZ_CASE_COUNT):
        content = bytearray(original)
        limit = generator.choice([400, len(content)])
        for offset in generator.integers(0, limit, generator.integers(1, 4)):
            content[offset] = generator.choice([0, 255, generator.integers(256)])
        path.write_bytes(content)
        try:
            fuzzed = read_cloud(path)
        except InputError as error:
            messages.append(str(error))
        else:
            assert all(len(fuzzed[name]) == len(fuzzed) for name in fuzzed.dimensions)
    assert 0 < len(messages) < FUZZ_CASE_COUNT
    assert all(message.startswith(str(path)) for message in messages)


@pytest.mark.parametrize("extension", [".laz", ".ply"])
def test_provenance_round_trips(extension, cloud, tmp_path):
    provenance = {"command": "classify", "scheme": {"name": "Łódź  classes " * 200}}
    path = tmp_path / f"output{extension}"
    for record in ({"command": "refine"}, provenance):
        source = read_cloud(path) if path.exists() else cloud
        write_cloud(dataclasses.replace(source, provenance=record), path, overwrite=True)
        assert reading.read_provenance(path) == record
        assert reading.read_provenance(read_cloud(path)) == record


@pytest.mark.parametrize("extension", [".laz", ".copc.laz", ".ply"])
def test_text_dimension_is_refused_before_writing(extension, cloud, tmp_path):
    annotated = cloud.with_attributes({"note": np.full(POINT_COUNT, "oak", object)})
    with pytest.raises(OutputError, match=rf"output{extension}: .* text in 'note'"):
        check_conversion(annotated, tmp_path / f"output{extension}", 0)


def test_read_only_format_is_refused_as_output(cloud, tmp_path):
    assert FORMATS["e57"].writer is None
    with pytest.raises(OutputError, match="unknown format"):
        write_cloud(cloud, tmp_path / "output.e57")


@pytest.mark.parametrize("extension", [".ply", ".csv", ".txt", ".copc.laz"])
def test_every_format_gives_the_same_labels(extension, tile_path, tmp_path, monkeypatch):
    expected = pointprior.refine(tile_path)
    source = tmp_path / f"input{extension}"
    pointprior.write(pointprior.read(tile_path), source)
    monkeypatch.setattr(reading, "CHUNK_POINTS", 7000)
    for output in (tmp_path / f"output{extension}", tmp_path / "output.las"):
        pointprior.refine(source, output)
        assert pointprior.evaluate(output, expected.cloud).overall_accuracy >= 99.9
        probabilities = pointprior.read(output)["prob_2"].astype(np.float32)
        assert np.array_equal(np.sort(probabilities), np.sort(expected.cloud["prob_2"]))


def test_real_files_of_other_formats_keep_their_values(data_directory, tmp_path):
    pytest.importorskip("pye57")
    sources = [path for path in sorted((data_directory / "formats").iterdir()) if path.suffix not in (".las", ".laz")]
    assert sources
    for source in sources:
        before = pointprior.read(source)
        after = pointprior.classify(source, tmp_path / get_output_name(source)).cloud
        assert np.allclose(before.xyz, after.xyz, atol=1e-6, rtol=0), source
        assert all(np.array_equal(before[name], after[name]) for name in before.dimensions), source
        assert after.labels.all()
