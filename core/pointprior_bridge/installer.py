"""Installs the engine into a private virtual environment, with uv.

Every installation, repair or update creates a new environment. It becomes the engine only after its self-test has
passed, so a failure or a cancellation leaves the previous engine in use.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from .catalog import load_catalog
from .client import NO_WINDOW_FLAG, create_job_directory, run_job, stop_engine
from .discovery import ENGINE_VARIABLE, build_child_environment, read_recorded_engine, record_engine
from .errors import Cancelled, EngineError
from .protocol import ProgressCallback
from .uv_wheel import get_index_url, obtain_uv

BUNDLED_WHEEL_DIRECTORY = Path(__file__).with_name("wheels")

_BYTES_PER_GIGABYTE = 10**9
_ENGINE_EXTRAS = "dialogs,e57,gis"
_ENVIRONMENT_PREFIX = "engine-"
_ABANDONED_ENVIRONMENT_SECONDS = 24 * 3600
_POLL_INTERVAL_SECONDS = 0.05
_ERROR_LINE_COUNT = 12
# The completed fraction at the start of each step.
_ENVIRONMENT_FRACTION = 0.05
_PACKAGES_FRACTION = 0.1
_SELF_TEST_FRACTION = 0.8


class EngineBuild(NamedTuple):
    """A variant of the engine. They differ in the build of torch."""

    title: str
    gigabytes: int
    """The disk space that it needs, rounded up."""
    torch_backends: dict[str, str]
    """uv's `--torch-backend` on each platform whose default torch wheel is the other variant."""

    @property
    def label(self) -> str:
        return f"{self.title}, up to {self.gigabytes} GB"


ENGINE_BUILDS = {
    "cpu": EngineBuild("CPU", 3, {"linux": "cpu"}),
    "cuda": EngineBuild("NVIDIA GPU", 8, {"win32": "auto"}),
}


def get_engines_directory() -> Path:
    """Return the directory of the private environments. On Windows it is outside the roaming profile."""
    base_directory = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_DATA_HOME")
    return Path(base_directory or Path.home() / ".local" / "share") / "pointprior-engines"


def check_engine(python: Path, on_progress: ProgressCallback | None = None) -> dict[str, str]:
    """Run the self-test of the engine `python`, and return the status of each component.

    Raises:
        EngineError: `python` is not a working engine.
    """
    with create_job_directory() as directory:
        result = run_job("pointprior.hosts.doctor", {}, directory, on_progress=on_progress, python=python)
    return result["components"]


def select_engine(python: Path, on_progress: ProgressCallback | None = None) -> dict[str, str]:
    """Make `python` the engine if `check_engine` passes, and return that function's result."""
    _check_engine_not_overridden()
    components = check_engine(python, on_progress)
    record_engine(python.absolute())
    return components


def install_engine(build: EngineBuild, wheel_directory: Path | None, on_progress: ProgressCallback) -> dict[str, str]:
    """Install, test and select a new engine, then remove the private one that it replaces.

    Args:
        build: One of `ENGINE_BUILDS`.
        wheel_directory: The wheels of uv and of all dependencies, for an installation without network access.
        on_progress: Called many times a second. It cancels by returning False.

    Returns:
        The status of each component of the new engine.
    """
    _check_engine_not_overridden()
    if wheel_directory is not None and not wheel_directory.is_dir():
        raise EngineError(f"The wheel directory {wheel_directory} does not exist. Check the path.")
    engine_wheel = _find_engine_wheel(wheel_directory)
    previous_python = read_recorded_engine()
    with _create_environment_directory(build) as directory:
        python = _create_environment(directory, engine_wheel, build, wheel_directory, on_progress)
        # The self-test also compiles the kernels, which the user's first job would otherwise wait for.
        components = select_engine(python, lambda *_: on_progress("compiling and testing", _SELF_TEST_FRACTION))
    _remove_unused_environments(directory, previous_python)
    return components


def _check_engine_not_overridden() -> None:
    if os.environ.get(ENGINE_VARIABLE):
        raise EngineError(
            f"{ENGINE_VARIABLE} is {os.environ[ENGINE_VARIABLE]}, which overrides any other engine. "
            "Unset it, and restart the application."
        )


def _find_engine_wheel(wheel_directory: Path | None) -> Path:
    """The engine is installed by path, so that no package of the same name on an index can take its place."""
    pattern = f"pointprior-{load_catalog()['version']}-*.whl"
    wheels = sorted(BUNDLED_WHEEL_DIRECTORY.glob(pattern))
    if wheel_directory is not None:
        wheels += sorted(wheel_directory.glob(pattern))
    if not wheels:
        raise EngineError(
            f"This copy of the plugin does not contain {pattern}. "
            "Install the plugin's release package, or select a wheel directory that contains that file."
        )
    return wheels[0].absolute()


@contextmanager
def _create_environment_directory(build: EngineBuild) -> Iterator[Path]:
    """Yield a new directory, which is removed if the block fails."""
    parent = get_engines_directory()
    try:
        parent.mkdir(parents=True, exist_ok=True)
        free_gigabytes = shutil.disk_usage(parent).free / _BYTES_PER_GIGABYTE
        if free_gigabytes < build.gigabytes:
            raise EngineError(
                f"{parent} has {free_gigabytes:.1f} GB free, and the engine needs {build.gigabytes} GB. Free space."
            )
        directory = Path(tempfile.mkdtemp(prefix=_ENVIRONMENT_PREFIX, dir=parent))
        try:
            yield directory
        except BaseException:
            stop_engine()  # Windows cannot delete a running program.
            shutil.rmtree(directory, ignore_errors=True)
            raise
    except OSError as error:
        raise EngineError(f"Cannot install the engine in {parent} ({error}). Check the permissions.") from None


def _create_environment(
    directory: Path, engine_wheel: Path, build: EngineBuild, wheel_directory: Path | None, on_progress: ProgressCallback
) -> Path:
    """Return the Python of a new environment in `directory`."""
    environment_directory = directory / "venv"
    python = environment_directory / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    venv_arguments = ["venv", "--no-project", "--python", load_catalog()["python_version"], str(environment_directory)]
    install_arguments = ["pip", "install", "--compile-bytecode", "--python", str(python)]
    install_arguments += ["--find-links", str(engine_wheel.parent)]
    install_arguments.append(f"pointprior[{_ENGINE_EXTRAS}] @ {engine_wheel.as_uri()}")
    if wheel_directory is not None:
        venv_arguments.append("--offline")
        install_arguments += ["--offline", "--no-index", "--find-links", str(wheel_directory.absolute())]
    elif sys.platform in build.torch_backends:
        install_arguments += ["--torch-backend", build.torch_backends[sys.platform]]

    with tempfile.TemporaryDirectory(dir=directory, ignore_cleanup_errors=True) as scratch_name:
        scratch_directory = Path(scratch_name)
        uv = _Uv(
            obtain_uv(scratch_directory, wheel_directory, engine_wheel.parent, on_progress), directory, on_progress
        )
        uv.run_command(venv_arguments, "creating the Python environment", _ENVIRONMENT_FRACTION)
        uv.run_command(install_arguments, "installing packages", _PACKAGES_FRACTION)
    return python


class _Uv:
    """Runs the `uv` in a scratch directory, which also receives its cache and its logs."""

    def __init__(self, program: Path, engine_directory: Path, on_progress: ProgressCallback) -> None:
        self._program = program
        self._on_progress = on_progress
        defaults = {
            "UV_CACHE_DIR": str(program.parent / "cache"),
            "UV_PYTHON_INSTALL_DIR": str(engine_directory / "python"),
            "UV_SYSTEM_CERTS": "true",
        }
        index_url = get_index_url()
        if index_url:
            defaults["UV_DEFAULT_INDEX"] = index_url
        self._environment = defaults | build_child_environment(program)

    def run_command(self, arguments: list[str], stage: str, start_fraction: float) -> None:
        log_path = self._program.with_name(f"{arguments[0]}.log")
        with log_path.open("wb") as log:
            process = subprocess.Popen(
                [str(self._program), "--color", "never", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self._program.parent,
                env=self._environment,
                creationflags=NO_WINDOW_FLAG,
            )
        try:
            while process.poll() is None:
                download_fraction = compute_download_fraction(_read_lines(log_path))
                fraction = start_fraction + download_fraction * (_SELF_TEST_FRACTION - start_fraction)
                if self._on_progress(stage, fraction) is False:
                    raise Cancelled
                time.sleep(_POLL_INTERVAL_SECONDS)
        finally:
            process.kill()
            process.wait()
        if process.returncode:
            details = "\n".join(_read_lines(log_path)[-_ERROR_LINE_COUNT:])
            raise EngineError(f"The installation failed while {stage}, and changed nothing. uv reported:\n{details}")


def _read_lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8", errors="replace").strip().splitlines()


def compute_download_fraction(log_lines: list[str]) -> float:
    """Return the fraction of the downloads in uv's log that have finished."""
    first_words = [line.strip().partition(" ")[0] for line in log_lines]
    return min(first_words.count("Downloaded") / max(first_words.count("Downloading"), 1), 1.0)


def _remove_unused_environments(current_directory: Path, previous_python: Path | None) -> None:
    """Remove the previous private engine, and what a killed installation left. A recent one may be in progress."""
    for directory in get_engines_directory().glob(f"{_ENVIRONMENT_PREFIX}*"):
        is_previous = previous_python is not None and directory in previous_python.parents
        is_abandoned = time.time() - directory.stat().st_mtime > _ABANDONED_ENVIRONMENT_SECONDS
        if directory != current_directory and (is_previous or is_abandoned):
            shutil.rmtree(directory, ignore_errors=True)
