"""The client with the real server."""

import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from pointprior_bridge import client
from pointprior_bridge.errors import Cancelled, EngineError
from support.environment import REPOSITORY_ROOT
from support.hosts import requires_posix, write_python_script

pytestmark = requires_posix

TIMEOUT_SECONDS = 60
ENGINE_SOURCE = f"""\
import runpy, sys
sys.path.append({str(REPOSITORY_ROOT / "tests")!r})
runpy.run_module(sys.argv[-1], run_name="__main__")
"""
HOST_SOURCE = """\
import os, sys
from pointprior_bridge.client import create_job_directory, run_job

def exit_abruptly(pid):
    print(pid, flush=True)
    os._exit(0)

def on_progress(stage, fraction):
    if stage.startswith("waiting"):
        exit_abruptly(stage.split()[-1])

with create_job_directory() as directory:
    result = run_job("support.probe_job", {"behaviour": sys.argv[1]}, directory, on_progress=on_progress)
exit_abruptly(result["pid"])
"""


@pytest.fixture(autouse=True)
def probe_engine(isolated_settings, tmp_path, monkeypatch):
    monkeypatch.setenv("POINTPRIOR_ENGINE", str(write_python_script(tmp_path / "engine", ENGINE_SOURCE)))


def run_probe(behaviour="succeed", on_progress=None):
    with client.create_job_directory() as directory:
        return client.run_job("support.probe_job", {"behaviour": behaviour}, directory, on_progress=on_progress)


def cancel_when_waiting(stage, fraction):
    return not stage.startswith("waiting")


def test_server_survives_results_errors_and_cancellations(tmp_path, monkeypatch):
    server_pid = run_probe()["pid"]
    with pytest.raises(EngineError, match="`strength` must be >= 0"):
        run_probe("fail")
    with pytest.raises(Cancelled):
        run_probe("wait for cancellation", cancel_when_waiting)
    assert run_probe("warn")["notes"] == ["a file was skipped"]
    monkeypatch.chdir(tmp_path)
    assert run_probe() == {"pid": server_pid, "working_directory": str(tmp_path), "notes": []}
    client.stop_engine()
    assert not psutil.pid_exists(server_pid)


def test_server_is_replaced_after_crash_or_change_of_environment(monkeypatch):
    with pytest.raises(EngineError, match="exited with code 1: KeyError: 'an unforeseen key'"):
        run_probe("crash")
    first_pid = run_probe()["pid"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7")
    assert run_probe()["pid"] != first_pid
    assert not psutil.pid_exists(first_pid)


def test_server_that_ignores_cancellation_is_killed(monkeypatch):
    monkeypatch.setattr(client, "_CANCEL_TIMEOUT_SECONDS", 0.1)
    server_pid = run_probe()["pid"]
    with pytest.raises(Cancelled):
        run_probe("hang", cancel_when_waiting)
    assert not psutil.pid_exists(server_pid)


def test_other_protocol_version_is_refused(monkeypatch):
    monkeypatch.setattr(client, "PROTOCOL_VERSION", 99)
    with pytest.raises(EngineError, match="the plugin uses protocol 99"):
        run_probe()


@pytest.mark.parametrize("behaviour", ["succeed", "wait for cancellation"])
def test_server_exits_with_its_host(behaviour, tmp_path):
    temporary_directory = tmp_path / "temporary"
    temporary_directory.mkdir()
    environment = os.environ | {"TMPDIR": str(temporary_directory)}
    output = subprocess.check_output([sys.executable, "-c", HOST_SOURCE, behaviour], env=environment)
    wait_for_exit(int(output))
    assert list(temporary_directory.iterdir()) == []


def wait_for_exit(pid):
    """An orphan stays a zombie until the init process reaps it, which some containers never do."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    with suppress(psutil.NoSuchProcess):
        while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline, f"process {pid} is still running"
            time.sleep(0.05)
