"""Locates the engine's Python executable, and builds the environment that it runs in."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path

from .errors import EngineNotFoundError

ENGINE_VARIABLE = "POINTPRIOR_ENGINE"

_ENGINE_RECORD_FILE = "engine.txt"
_HOST_VARIABLE_PREFIXES = ("PYTHON", "QT_", "QML", "PROJ_", "GDAL_", "PDAL_", "DYLD_", "__PYVENV")
_HOST_VARIABLES = ("VIRTUAL_ENV", "LD_LIBRARY_PATH", "LD_PRELOAD")
_USER_VARIABLES = ("QT_QPA_PLATFORM", "QT_SCALE_FACTOR")


def get_settings_directory() -> Path:
    """Return the user's directory of pointprior settings, which may not exist yet."""
    base_directory = os.environ.get("APPDATA" if sys.platform == "win32" else "XDG_CONFIG_HOME")
    return Path(base_directory or Path.home() / ".config") / "pointprior"


def record_engine(python: str | Path) -> None:
    """Make `python` the engine of every host."""
    directory = get_settings_directory()
    directory.mkdir(parents=True, exist_ok=True)
    temporary_path = directory / f"{_ENGINE_RECORD_FILE}.{os.getpid()}"
    temporary_path.write_text(str(python), encoding="utf-8")
    temporary_path.replace(directory / _ENGINE_RECORD_FILE)


def read_recorded_engine() -> Path | None:
    """Return the path that `record_engine` stored, whether or not it still exists."""
    record_path = get_settings_directory() / _ENGINE_RECORD_FILE
    if not record_path.is_file():
        return None
    text = record_path.read_text(encoding="utf-8-sig", errors="replace").strip()
    return Path(text) if text else None


def find_engine() -> Path:
    """Return the Python in POINTPRIOR_ENGINE, else the recorded one, else the one beside `pointprior` on the PATH."""
    configured_python = os.environ.get(ENGINE_VARIABLE)
    if configured_python:
        if not Path(configured_python).is_file():
            raise EngineNotFoundError(f"{ENGINE_VARIABLE} is {configured_python}, which does not exist; unset it.")
        return Path(configured_python)
    recorded_python = read_recorded_engine()
    if recorded_python and recorded_python.is_file():
        return recorded_python
    python = _find_python_on_path()
    if python:
        return python
    if recorded_python:
        raise EngineNotFoundError(f"The pointprior engine is no longer at {recorded_python}.")
    raise EngineNotFoundError("The pointprior engine is not installed.")


def is_engine_available() -> bool:
    try:
        find_engine()
    except EngineNotFoundError:
        return False
    return True


def _find_python_on_path() -> Path | None:
    command = shutil.which("pointprior")
    if command is None:
        return None
    python = shutil.which("python", path=Path(command).resolve().parent)
    return Path(python) if python else None


def build_child_environment(program: Path) -> dict[str, str]:
    """Return this process's environment without the variables that select the host's Python, Qt, GDAL or PROJ."""
    environment = {name: value for name, value in os.environ.items() if not _is_host_variable(name)}
    environment["PATH"] = os.pathsep.join([str(program.parent), environment.get("PATH", "")])
    environment["PYTHONUTF8"] = "1"
    return environment


def _is_host_variable(name: str) -> bool:
    if name in _USER_VARIABLES:
        return False
    return name in _HOST_VARIABLES or name.upper().startswith(_HOST_VARIABLE_PREFIXES)
