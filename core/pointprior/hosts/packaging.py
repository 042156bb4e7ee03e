"""Builds the plugins. `python -m pointprior.hosts.packaging DIRECTORY` writes their archives there.

Each plugin gets its own copy of `pointprior_bridge`, because a host shares one interpreter among all its plugins. It
also carries the wheels of pointprior, thinqpbo and uv that DIRECTORY holds, from which it installs the engine.
"""

import json
import re
import shutil
import sys
import tempfile
from collections.abc import Sequence
from importlib import metadata, resources
from pathlib import Path

import tomlkit

import pointprior
from pointprior.hosts.catalog import build_catalog
from pointprior.hosts.help_page import render_help_page
from pointprior.runtime.resources import RESOURCE_DIRECTORY
from pointprior_bridge.catalog import CATALOG_PATH
from pointprior_bridge.installer import BUNDLED_WHEEL_DIRECTORY

CLOUDCOMPARE_PACKAGE = "pointprior_cloudcompare"
QGIS_PACKAGE = "pointprior_qgis"

_BRIDGE_IMPORT_PATTERN = re.compile(r"^from pointprior_bridge\b", re.MULTILINE)
# The `child` package runs in the engine, which has its own copy.
_EXCLUDED_NAMES = shutil.ignore_patterns("__pycache__", "child")


def build_plugins(output_directory: Path) -> list[Path]:
    """Build the CloudCompare wheel and the QGIS zip, and return their paths."""
    output_directory.mkdir(parents=True, exist_ok=True)
    return [build_cloudcompare_wheel(output_directory), build_qgis_zip(output_directory)]


def build_cloudcompare_wheel(output_directory: Path) -> Path:
    from build import ProjectBuilder

    project = {
        "name": "pointprior-cloudcompare",
        "version": pointprior.__version__,
        "description": metadata.metadata("pointprior")["Summary"],
        "license": "GPL-3.0-or-later",
        "requires-python": ">=3.10",
        "entry-points": {"cloudcompare.plugins": {"pointprior": f"{CLOUDCOMPARE_PACKAGE}.menu:pointprior"}},
    }
    build_system = {"requires": ["hatchling"], "build-backend": "hatchling.build"}
    with tempfile.TemporaryDirectory() as source_directory:
        write_plugin_package(CLOUDCOMPARE_PACKAGE, Path(source_directory), _list_engine_wheels(output_directory))
        pyproject_text = tomlkit.dumps({"build-system": build_system, "project": project})
        Path(source_directory, "pyproject.toml").write_text(pyproject_text, encoding="utf-8")
        return Path(ProjectBuilder(source_directory).build("wheel", output_directory))


def build_qgis_zip(output_directory: Path) -> Path:
    archive_stem = output_directory.absolute() / f"{QGIS_PACKAGE}-{pointprior.__version__}"
    with tempfile.TemporaryDirectory() as source_directory:
        write_plugin_package(QGIS_PACKAGE, Path(source_directory), _list_engine_wheels(output_directory))
        return Path(shutil.make_archive(str(archive_stem), "zip", source_directory))


def write_plugin_package(package: str, parent_directory: Path, wheels: Sequence[Path] = ()) -> Path:
    """Write the self-contained import package of a plugin into `parent_directory`, and return its path."""
    directory = parent_directory / package
    _copy_package(package, directory)
    for path in directory.rglob("*.py"):
        source = path.read_text(encoding="utf-8")
        path.write_text(_BRIDGE_IMPORT_PATTERN.sub(f"from {package}.bridge", source), encoding="utf-8")
    shutil.copyfile(_locate_project_file("LICENSE"), directory / "LICENSE")

    catalog = build_catalog()
    bridge_directory = directory / "bridge"
    _copy_package("pointprior_bridge", bridge_directory)
    (bridge_directory / CATALOG_PATH.name).write_text(json.dumps(catalog, indent=1), encoding="utf-8")
    wheel_directory = bridge_directory / BUNDLED_WHEEL_DIRECTORY.name
    for wheel in wheels:
        wheel_directory.mkdir(exist_ok=True)
        shutil.copyfile(wheel, wheel_directory / wheel.name)

    if package == QGIS_PACKAGE:
        shutil.copyfile(_locate_project_file("metadata.txt"), directory / "metadata.txt")
        (directory / "help").mkdir()
        for command in catalog["commands"]:
            page = render_help_page(command, catalog["resources"])
            (directory / "help" / f"{command['name']}.html").write_text(page, encoding="utf-8")
    return directory


def _copy_package(package: str, directory: Path) -> None:
    shutil.copytree(str(resources.files(package)), directory, ignore=_EXCLUDED_NAMES, copy_function=shutil.copyfile)


def _list_engine_wheels(directory: Path) -> list[Path]:
    patterns = (f"pointprior-{pointprior.__version__}-*.whl", "thinqpbo-*.whl", "uv-*.whl")
    return [path for pattern in patterns for path in directory.glob(pattern)]


def _locate_project_file(name: str) -> Path:
    """A wheel has the file among its resources, and a checkout in its root."""
    installed_path = RESOURCE_DIRECTORY / name
    return installed_path if installed_path.is_file() else RESOURCE_DIRECTORY.parent / name


if __name__ == "__main__":
    sys.stdout.writelines(f"Built {path}\n" for path in build_plugins(Path(sys.argv[1])))
