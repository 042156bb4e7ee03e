"""Exit codes and error messages."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import pointprior
from pointprior.runtime.resources import list_resources

TIMEOUT_SECONDS = 300


@pytest.fixture
def working_directory(tile_path, unlabelled_cloud, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(tile_path, "tile.laz")
    (tmp_path / "cut.laz").write_bytes(tile_path.read_bytes()[:5000])
    (tmp_path / "foreign.laz").write_text("not a point cloud")
    (tmp_path / "bad.safetensors").write_bytes(list_resources("model")["default"].read_bytes()[:-4] + b"oops")
    (tmp_path / "new.toml").write_text("format = 99")
    (tmp_path / "knowledge.toml").write_text("format = 1")
    shutil.copy(list_resources("class scheme")["asprs"], "scheme.toml")
    small_cloud = unlabelled_cloud.select(slice(50))
    pointprior.write(small_cloud.with_attributes({"prob_2": np.full(50, np.nan, np.float32)}), "nan.laz")
    pointprior.write(pointprior.Cloud(small_cloud.xyz), "bare.laz")
    return tmp_path


def read_files(directory):
    return {path: path.read_bytes() for path in directory.iterdir()}


def list_error_lines(stderr):
    return [line for line in stderr.splitlines() if not line.startswith("Compiling")]


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("refine missing.laz out.laz", "missing.laz: No such file"),
        ("classify cut.laz out.laz", "cut.laz: truncated"),
        ("classify foreign.laz out.laz", "not a LAS or LAZ file"),
        ("refine nan.laz out.laz", "'prob_2' is nan"),
        ("refine bare.laz out.laz", "has no probabilities"),
        ("refine bare.laz out.laz --evidence probabilities", "such as prob_2"),
        ("refine tile.laz out.laz --strenght 4", "--strength"),
        ("refine tile.laz out.laz --strength -1", "`strength` must be >= 0.0, got '-1'"),
        ("refine tile.laz out.laz --neighbours 1000", "`neighbours` must be <= 64, got '1000'"),
        ("refine tile.laz out.laz --lock building", "name a class scheme"),
        ("classify tile.laz out.laz --lock biulding", "did you mean 'building'"),
        ("refine tile.laz out.laz --knowledge hesigheim", "did you mean 'hessigheim'"),
        ("refine tile.laz out.laz --knowledge new.toml", "upgrade pointprior"),
        ("refine tile.laz out.laz --class-map 3", "3=5,4=5"),
        ("refine tile.laz out.laz --memory lots", "2GB"),
        ("refine tile.laz out.laz --memory 1MB --tile-points 5000", "tile_points"),
        ("refine tile.laz out.laz --scheduler local", "give its directory"),
        ("classify tile.laz out.laz --model bad.safetensors", "damaged"),
        ("classify tile.laz out.laz --model tile.laz", "not a pointprior model"),
        ("classify tile.laz out.laz --device cuda:9", "cuda:9"),
        ("classify tile.laz out.laz --no-refine --strength 400", "strength"),
        ("classify tile.laz nowhere/out.laz", "does not exist"),
        ("classify tile.laz out.dwg", "unknown format"),
        ("classify tile.laz cut.laz", "--overwrite"),
        ("features tile.laz out.laz --features planarty", "did you mean 'planarity'"),
        ("evaluate tile.laz --truth bare.laz", "compare the same points"),
        ("evaluate tile.laz", "give the truth"),
        ("evaluate tile.laz --truth tile.laz --before tile.laz", "`report` is missing"),
        ("sweep tile.laz --output sweep.gif", "unknown figure format"),
        ("spread tile.laz out.laz --previous bare.laz", "compare the same points"),
        ("spread tile.laz out.laz", "--previous"),
        ("fit bare.laz --output k.toml", "no probabilities"),
        ("train missing.toml", "No such file"),
        ("train bare.laz --output m.safetensors", "no labels"),
        ("pipeline refine probabilities", "name=value"),
        ("demo --scheme aspr", "did you mean 'asprs'"),
        ("refine tile.laz", "Missing argument"),
        ("clasify tile.laz out.laz", "classify"),
        # No output replaces an input.
        ("classify tile.laz ./tile.laz --overwrite", "is the input"),
        ("evaluate tile.laz --report tile.laz --overwrite", "is the input"),
        ("evaluate nan.laz --truth bare.laz --report bare.laz --overwrite", "is the input"),
        ("evaluate nan.laz --before bare.laz --report bare.laz --overwrite", "is the input"),
        ("evaluate tile.laz --knowledge knowledge.toml --report knowledge.toml --overwrite", "is the input"),
        ("evaluate tile.laz --scheme scheme.toml --report scheme.toml --overwrite", "is the input"),
        ("sweep tile.laz --output tile.laz --overwrite", "is the input"),
        ("fit tile.laz --output tile.laz --overwrite", "is the input"),
        ("spread nan.laz nan.laz --previous bare.laz --overwrite", "is the input"),
        ("spread nan.laz bare.laz --previous bare.laz --overwrite", "is the input"),
        ("pipeline refine knowledge=knowledge.toml --output knowledge.toml --overwrite", "is the input"),
    ],
)
def test_bad_input_prints_one_line_and_changes_no_file(command, expected_message, working_directory, run_cli):
    files_before = read_files(working_directory)
    exit_code, _, stderr = run_cli(*command.split())
    assert (exit_code, len(list_error_lines(stderr))) == (2, 1), stderr
    assert expected_message in stderr
    assert read_files(working_directory) == files_before


@pytest.mark.parametrize(
    "command",
    [
        "refine tile.laz out.laz --strength 0",
        "simulate out.laz --points 1000",
        "evaluate bare.laz --report report.html",
        "spread bare.laz out.laz --previous nan.laz",
        "pipeline refine --output pipeline.json",
    ],
)
def test_full_disk_exits_with_1_and_leaves_no_file(command, working_directory, run_cli, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    files_before = read_files(working_directory)
    exit_code, _, stderr = run_cli(*command.split())
    assert (exit_code, len(list_error_lines(stderr))) == (1, 1), stderr
    assert "free space" in stderr
    assert read_files(working_directory) == files_before


def wait_for_temporary_file(process, directory):
    """Wait until one file exists at two polls in a row, which the probe for write permission does not."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    previous_paths = set()
    while process.poll() is None and time.monotonic() < deadline:
        paths = set(directory.iterdir())
        if paths & previous_paths:
            return
        previous_paths = paths
        time.sleep(0.5)
    pytest.fail("the command created no temporary file")


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
def test_signal_exits_with_130_and_leaves_no_file(signal_number, tmp_path):
    # A process that a shell started in the background inherits an ignored SIGINT.
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "from pointprior.cli import main; main()"
    )
    command = [sys.executable, "-c", script, "simulate", tmp_path / "out.laz", "--points", "500000000"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_for_temporary_file(process, tmp_path)
            process.send_signal(signal_number)
            _, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
        finally:
            process.kill()
    assert process.returncode == 130, stderr
    assert list(tmp_path.iterdir()) == []
    assert "Traceback" not in stderr
