"""The installer, with a fake uv in a local package index. It installs no package, so the self-test is faked too."""

import hashlib
import json
import sys
import threading
import zipfile
from contextlib import contextmanager
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

import pointprior
from pointprior_bridge import installer
from pointprior_bridge.discovery import read_recorded_engine
from pointprior_bridge.errors import Cancelled, EngineError
from support.hosts import install_catalog, requires_posix

pytestmark = requires_posix

UV_WHEEL_NAME = "uv-0.14.1-py3-none-manylinux_2_17_x86_64.manylinux_2_17_aarch64.macosx_11_0_arm64.macosx_10_x86_64.whl"
FAKE_UV_SOURCE = f"""#!{sys.executable}
import json, os, pathlib, sys, time
if "venv" in sys.argv:
    python = pathlib.Path(sys.argv[sys.argv.index("--python") + 2], "bin", "python")
    python.parent.mkdir(parents=True)
    python.touch()
    sys.exit()
pathlib.Path(os.environ["FAKE_UV_ARGUMENTS_PATH"]).write_text(json.dumps(sys.argv))
if os.environ.get("FAKE_UV_BEHAVIOUR") == "fail":
    sys.exit("No solution found")
if os.environ.get("FAKE_UV_BEHAVIOUR") == "hang":
    time.sleep(600)
"""
CPU_BUILD = installer.ENGINE_BUILDS["cpu"]._replace(gigabytes=0)


@pytest.fixture
def wheel_directory(tmp_path, monkeypatch):
    """A directory with the wheel of uv, which is also that project's page in the configured package index."""
    directory = tmp_path / "index" / "uv"
    directory.mkdir(parents=True)
    with zipfile.ZipFile(directory / UV_WHEEL_NAME, "w") as wheel:
        wheel.writestr("uv-0.14.1.data/scripts/uv", FAKE_UV_SOURCE)
    digest = hashlib.sha256((directory / UV_WHEEL_NAME).read_bytes()).hexdigest()
    links = [
        f'<a href="{UV_WHEEL_NAME.replace("0.14.1", "0.9.0")}">older</a>',
        f'<a href="{UV_WHEEL_NAME}#sha256={digest}">latest</a>',
        f'<a href="{UV_WHEEL_NAME.replace("0.14.1", "0.15.0")}" data-yanked="">yanked</a>',
    ]
    (directory / "index.html").write_text("\n".join(links))
    (tmp_path / f"pointprior-{pointprior.__version__}-py3-none-any.whl").touch()
    install_catalog(monkeypatch, tmp_path)
    monkeypatch.setattr(installer, "BUNDLED_WHEEL_DIRECTORY", tmp_path)
    monkeypatch.setattr(installer, "check_engine", lambda python, on_progress: {"self-test": "passed"})
    monkeypatch.setenv("FAKE_UV_ARGUMENTS_PATH", str(tmp_path / "arguments.json"))
    with serve_directory(directory.parent) as url:
        monkeypatch.setenv("UV_DEFAULT_INDEX", url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield directory


@contextmanager
def serve_directory(directory):
    handler = partial(SimpleHTTPRequestHandler, directory=directory)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def install(wheel_directory=None, on_progress=lambda *_: True):
    installer.install_engine(CPU_BUILD, wheel_directory, on_progress)
    return read_recorded_engine()


def list_environments():
    return list(installer.get_engines_directory().glob("*"))


def test_reinstallation_replaces_previous_engine(wheel_directory, tmp_path):
    first_python = install()
    arguments = json.loads((tmp_path / "arguments.json").read_text())
    assert any(argument.startswith("pointprior[") and " @ file:" in argument for argument in arguments)
    assert "--offline" not in arguments

    second_python = install(wheel_directory)
    assert {"--offline", "--no-index"} <= set(json.loads((tmp_path / "arguments.json").read_text()))
    assert second_python.is_file()
    assert not first_python.exists()
    (environment,) = list_environments()
    assert [path.name for path in environment.iterdir()] == ["venv"]


@pytest.mark.parametrize(
    ("failure", "expected_message"),
    [
        ("fail", "No solution found"),
        ("hang", "Cancelled"),
        ("self-test", "the self-test FAILED"),
        ("damaged download", "SHA-256"),
        ("no index page", "install from a directory of wheels"),
        ("no engine wheel", "does not contain pointprior-"),
        ("overridden", "POINTPRIOR_ENGINE"),
    ],
)
def test_failed_installation_keeps_previous_engine(failure, expected_message, wheel_directory, tmp_path, monkeypatch):
    def fail_self_test(python, on_progress):
        raise EngineError("the self-test FAILED")

    previous_python = install()
    previous_environments = list_environments()
    monkeypatch.setenv("FAKE_UV_BEHAVIOUR", failure)
    if failure == "self-test":
        monkeypatch.setattr(installer, "check_engine", fail_self_test)
    elif failure == "damaged download":
        (wheel_directory / UV_WHEEL_NAME).write_bytes(b"truncated")
    elif failure == "no index page":
        wheel_directory.rename(wheel_directory.with_name("other"))
    elif failure == "no engine wheel":
        next(tmp_path.glob("pointprior-*.whl")).unlink()
    elif failure == "overridden":
        monkeypatch.setenv("POINTPRIOR_ENGINE", sys.executable)

    with pytest.raises(Cancelled if failure == "hang" else EngineError, match=expected_message):
        install(on_progress=lambda stage, _: failure != "hang" or stage != "installing packages")
    assert read_recorded_engine() == previous_python
    assert previous_python.is_file()
    assert list_environments() == previous_environments


def test_download_fraction_follows_log():
    log_lines = ["Resolved 9 packages", "Downloading torch (180MiB)", "Downloading scipy (30MiB)", " Downloaded scipy"]
    assert installer.compute_download_fraction(log_lines) == 0.5
    assert installer.compute_download_fraction([]) == 0


def test_bundled_uv_is_used_if_no_index_is_configured(wheel_directory, tmp_path, monkeypatch):
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    monkeypatch.delenv("PIP_INDEX_URL", raising=False)
    with pytest.raises(installer.EngineError, match="no wheel of uv"):
        install()
    (wheel_directory / UV_WHEEL_NAME).rename(tmp_path / UV_WHEEL_NAME)
    assert install().exists()
