"""Installs the plugins for the current user, and makes this Python their engine."""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pointprior.hosts.packaging import CLOUDCOMPARE_PACKAGE, QGIS_PACKAGE, write_plugin_package
from pointprior.runtime.atomic_file import open_atomic_output
from pointprior.runtime.errors import InputError, OutputError, format_unknown_name
from pointprior_bridge.discovery import get_settings_directory, record_engine

HOSTS = ("cloudcompare", "qgis")

_QGIS_MAJOR_VERSIONS = (3, 4)
_QGIS_PLUGINS_SECTION = b"[PythonPlugins]"


def install_plugin(host: str, profile: Path | None = None) -> list[Path]:
    """Install the plugin for `host`, and return the directories written. `profile` is a QGIS profile directory."""
    with _translate_errors(host):
        if host.lower() == "cloudcompare":
            directories = [_install_cloudcompare_plugin()]
        else:
            directories = [_install_qgis_plugin(directory) for directory in _list_qgis_profiles(profile)]
        record_engine(sys.executable)
    return directories


def uninstall_plugin(host: str, profile: Path | None = None) -> list[Path]:
    """Remove the plugin from `host`, and return the directories removed."""
    with _translate_errors(host):
        if host.lower() == "cloudcompare":
            return [_uninstall_cloudcompare_plugin()]
        return [_uninstall_qgis_plugin(directory) for directory in _list_qgis_profiles(profile)]


@contextmanager
def _translate_errors(host: str) -> Iterator[None]:
    if host.lower() not in HOSTS:
        raise InputError(format_unknown_name("host", host, HOSTS))
    try:
        yield
    except OSError as error:
        raise OutputError(f"{error.filename}: {error.strerror}; close {host}, and check the permissions") from None


def _remove_directory(directory: Path) -> None:
    if directory.exists():
        shutil.rmtree(directory)


def _install_cloudcompare_plugin() -> Path:
    """CloudCompare's Python runtime imports every module of the directories in its plugin paths."""
    directory = get_settings_directory() / "cloudcompare"
    _update_cloudcompare_plugin_paths(directory, is_listed=True)
    _remove_directory(directory)
    write_plugin_package(CLOUDCOMPARE_PACKAGE, directory)
    (directory / "pointprior_menu.py").write_text(f"import {CLOUDCOMPARE_PACKAGE}.menu\n", encoding="utf-8")
    return directory


def _uninstall_cloudcompare_plugin() -> Path:
    directory = get_settings_directory() / "cloudcompare"
    _update_cloudcompare_plugin_paths(directory, is_listed=False)
    _remove_directory(directory)
    return directory


def _update_cloudcompare_plugin_paths(directory: Path, *, is_listed: bool) -> None:
    if not find_spec("PySide6"):
        raise InputError("the CloudCompare plugin needs PySide6; run pip install PySide6-Essentials")
    from PySide6.QtCore import QSettings

    settings = QSettings("CCCorp", "CloudCompare:PythonRuntime.Settings")
    stored_value: Any = settings.value("PluginPaths") or []
    stored_paths = [stored_value] if isinstance(stored_value, str) else stored_value
    paths = [path for path in stored_paths if Path(path) != directory]
    if is_listed:
        paths.append(directory.as_posix())
    if paths:
        settings.setValue("PluginPaths", paths)
    else:
        settings.remove("PluginPaths")
    settings.sync()
    if settings.status() != QSettings.Status.NoError:
        raise OutputError(f"{settings.fileName()}: cannot be written; check the permissions")


def _list_qgis_profiles(profile: Path | None) -> list[Path]:
    """Return `profile`, else the default profile of each major version that has run, else that of QGIS 3."""
    if profile is not None:
        return [profile]
    if sys.platform == "win32":
        data_directory = Path(os.environ.get("APPDATA", ""))
    elif sys.platform == "darwin":
        data_directory = Path.home() / "Library" / "Application Support"
    else:
        data_directory = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share")
    profiles = [data_directory / "QGIS" / f"QGIS{version}" / "profiles" / "default" for version in _QGIS_MAJOR_VERSIONS]
    return [directory for directory in profiles if directory.exists()] or profiles[:1]


def _install_qgis_plugin(profile: Path) -> Path:
    plugins_directory = profile / "python" / "plugins"
    _remove_directory(plugins_directory / QGIS_PACKAGE)
    directory = write_plugin_package(QGIS_PACKAGE, plugins_directory)
    _update_qgis_settings(profile, is_enabled=True)
    return directory


def _uninstall_qgis_plugin(profile: Path) -> Path:
    directory = profile / "python" / "plugins" / QGIS_PACKAGE
    _remove_directory(directory)
    _update_qgis_settings(profile, is_enabled=False)
    return directory


def _update_qgis_settings(profile: Path, *, is_enabled: bool) -> None:
    """Edit only the plugin's line, because configparser would not preserve Qt's escapes in the others."""
    organisation = "qgis.org" if sys.platform == "darwin" else "QGIS"
    path = profile / organisation / ("QGIS4.ini" if "QGIS4" in profile.parts else "QGIS3.ini")
    if not is_enabled and not path.exists():
        return
    key = QGIS_PACKAGE.encode()
    text = path.read_bytes() if path.exists() else b""
    text = re.sub(rb"(?m)^%b=.*\n?" % key, b"", text)
    if is_enabled:
        if _QGIS_PLUGINS_SECTION not in text:
            text += b"\n%b\n" % _QGIS_PLUGINS_SECTION
        section_start = b"%b\n%b=true\n" % (_QGIS_PLUGINS_SECTION, key)
        text = re.sub(re.escape(_QGIS_PLUGINS_SECTION) + rb"\r?\n?", section_start, text, count=1)
    path.parent.mkdir(parents=True, exist_ok=True)
    with open_atomic_output(path, overwrite=True) as stream:
        stream.write(text)
