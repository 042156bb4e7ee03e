"""Whatever goes wrong, the user's data stays intact and the message says what happened."""

import signal
import subprocess
import sys

import laspy
import numpy as np
import pyproj
import pytest

import pointprior
from pointprior.execution import memory_budget
from pointprior.knowledge.loader import serialize_knowledge
from pointprior.runtime.atomic_file import create_temporary_path, open_atomic_output
from support.surveys import TIMEOUT_SECONDS, read_directory, wait_until

requires_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX limits and signals")

PAUSE_WHILE_WRITING = """
import sys, time
from pathlib import Path
from pointprior import cli
from pointprior.execution.stage_run import StageOutput

def pause(*arguments):
    Path(sys.argv[1]).touch()
    time.sleep(600)

generate_chunks = StageOutput._generate_chunks

def generate_chunks_then_pause(*arguments):
    yield from generate_chunks(*arguments)
    pause()

StageOutput._generate_chunks = generate_chunks_then_pause
cli.main(sys.argv[2:])
"""


@pytest.mark.parametrize("option", ["model", "knowledge", "scheme", "scores"])
def test_output_never_replaces_a_settings_file(option, unlabelled_cloud, tmp_path):
    path = tmp_path / "settings.txt"
    options = {option: path}
    if option == "model":
        path.write_bytes(pointprior.load_model("default").to_bytes())
    elif option == "knowledge":
        path.write_text(serialize_knowledge(pointprior.load_knowledge("asprs")))
    elif option == "scheme":
        path.write_text('classes = [{code = 2, name = "ground"}]')
    else:
        with path.open("wb") as stream:
            np.save(stream, np.ones((len(unlabelled_cloud), 2)))
        options["codes"] = [2, 6]
    content = path.read_bytes()
    run_command = pointprior.classify if option == "model" else pointprior.refine
    with pytest.raises(pointprior.OutputError, match="is the input"):
        run_command(unlabelled_cloud, path, overwrite=True, **options)
    assert path.read_bytes() == content


@pytest.mark.parametrize("output_name", ["out.csv", "out.xyz", "out.laz", "out.ply"])
@pytest.mark.parametrize("units", [None, "ft"])
def test_result_cloud_is_the_output_as_written(output_name, units, unlabelled_cloud, tmp_path):
    xyz = unlabelled_cloud.xyz[:2000] / (0.3048 if units else 1)
    np.savetxt(tmp_path / "in.xyz", np.column_stack([np.arange(len(xyz)), xyz]), fmt="%.3f")
    options = {"columns": "_,x,y,z", "units": units}
    expected = pointprior.classify(tmp_path / "in.xyz", **options).cloud
    cloud = pointprior.classify(tmp_path / "in.xyz", tmp_path / output_name, **options).cloud
    assert np.allclose(cloud.xyz, expected.xyz, rtol=0, atol=0.002)
    assert np.array_equal(cloud.labels, expected.labels)


def test_copc_output_keeps_the_crs_of_a_legacy_file(simulated_truth, tmp_path):
    las = laspy.create(point_format=1, file_version="1.2")
    las.header.add_crs(pyproj.CRS(2154))
    las.header.offsets = simulated_truth.xyz[0].round()
    las.x, las.y, las.z = simulated_truth.xyz[:500].T
    las.write(tmp_path / "legacy.las")
    pointprior.classify(tmp_path / "legacy.las", tmp_path / "out.copc.laz")
    assert laspy.read(tmp_path / "out.copc.laz").header.parse_crs().to_epsg() == 2154


def test_output_that_appears_during_the_run_is_not_replaced(tile_path, tmp_path):
    def create_output(step, fraction):
        if step == "writing" and fraction == 1:
            (tmp_path / "out.laz").write_text("the other run's")

    with pytest.raises(pointprior.OutputError, match="already exists"):
        pointprior.refine(tile_path, tmp_path / "out.laz", progress=create_output)
    assert read_directory(tmp_path) == {"out.laz": b"the other run's"}


@requires_posix
@pytest.mark.parametrize("name", ["out.las", "out.laz", "out.copc.laz", "out.ply", "out.txt", "disk_store.laz"])
def test_full_disk_keeps_the_existing_output(name, tile_path, tmp_path, monkeypatch):
    import resource

    pointprior.refine(tile_path, tmp_path / name, tile_points=9000)  # fills numba's cache before the limit is set
    (tmp_path / name).write_text("old")
    monkeypatch.setattr(memory_budget, "RESIDENT_BYTES_PER_POINT", 10**9 if name == "disk_store.laz" else 1)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(pointprior.OutputError, match="free") as error_info:
            pointprior.refine(tile_path, tmp_path / name, overwrite=True, tile_points=9000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert error_info.value.exit_code == 1
    assert read_directory(tmp_path) == {name: b"old"}


def test_unwritable_directory_is_refused_before_the_work(tile_path, tmp_path, monkeypatch):
    def deny_access(path, *arguments, **keywords):
        raise PermissionError(13, "Permission denied", str(path))

    monkeypatch.setattr(type(tmp_path), "touch", deny_access)  # permission bits do not restrict root
    steps = []
    with pytest.raises(pointprior.OutputError, match="permissions"):
        pointprior.classify(tile_path, tmp_path / "out.laz", progress=lambda step, fraction: steps.append(step))
    assert steps == []


def test_only_abandoned_temporary_files_of_this_output_are_removed(tile_path, tmp_path):
    abandoned = create_temporary_path(tmp_path / "out.laz")
    unrelated = create_temporary_path(tmp_path / "other.laz")
    abandoned.touch()
    unrelated.touch()
    with open_atomic_output(tmp_path / "out.laz", overwrite=True) as concurrent_stream:
        concurrent_stream.write(b"concurrent")
        pointprior.refine(tile_path, tmp_path / "out.laz")
    assert read_directory(tmp_path) == {"out.laz": b"concurrent", unrelated.name: b""}


@requires_posix
def test_sigterm_removes_the_temporary_file_and_keeps_the_existing_output(tile_path, tmp_path):
    marker_path = tmp_path / "paused"
    output_path = tmp_path / "output" / "out.laz"
    output_path.parent.mkdir()
    output_path.write_text("old")
    command = [sys.executable, "-c", PAUSE_WHILE_WRITING, marker_path, "refine", tile_path, output_path, "--overwrite"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_until(marker_path.exists, process)
            assert list(output_path.parent.glob(".*.partial"))
            process.send_signal(signal.SIGTERM)
            _, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
        finally:
            process.kill()
    assert process.returncode > 0
    assert "Traceback" not in stderr
    assert read_directory(output_path.parent) == {"out.laz": b"old"}
