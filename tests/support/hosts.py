"""Helpers for the tests of the bridge and the plugins."""

import json
import sys

import numpy as np
import pytest

from pointprior.hosts.catalog import build_catalog
from pointprior_bridge import catalog, discovery

requires_posix = pytest.mark.skipif(sys.platform == "win32", reason="the fake engine is a script with a shebang line")


def isolate_settings(monkeypatch, directory):
    for name in ("XDG_CONFIG_HOME", "APPDATA"):
        monkeypatch.setenv(name, str(directory / "settings"))
    for name in ("XDG_DATA_HOME", "LOCALAPPDATA"):
        monkeypatch.setenv(name, str(directory / "data"))
    monkeypatch.delenv(discovery.ENGINE_VARIABLE, raising=False)
    # This variable changes with every test, and a changed environment restarts the engine.
    monkeypatch.setattr(discovery, "_HOST_VARIABLES", (*discovery._HOST_VARIABLES, "PYTEST_CURRENT_TEST"))


def install_catalog(monkeypatch, directory):
    """Give the checkout's bridge the catalog that a built plugin has."""
    path = directory / "catalog.json"
    path.write_text(json.dumps(build_catalog()), encoding="utf-8")
    monkeypatch.setattr(catalog, "CATALOG_PATH", path)
    catalog.load_catalog.cache_clear()


def mislabel_buildings(cloud):
    """Return the labels of a simulated cloud, with the buildings of its western third labelled as trees."""
    is_western = cloud.xyz[:, 0] < np.quantile(cloud.xyz[:, 0], 1 / 3)
    return np.where(is_western & (cloud.labels == 6), np.uint8(5), cloud.labels)


def write_python_script(path, source):
    """Write an executable that this Python runs."""
    path.write_text(f"#!{sys.executable}\n{source}", encoding="utf-8")
    path.chmod(0o755)
    return path
