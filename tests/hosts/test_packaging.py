import ast
import os
import subprocess
import sys
import zipfile

import pytest

import pointprior
from pointprior.hosts.catalog import ENGINE_PYTHON_VERSION, build_catalog
from pointprior.hosts.packaging import build_plugins
from pointprior.stages.features import FeaturesStage
from pointprior.stages.registry import STAGES
from support.environment import REPOSITORY_ROOT

ENGINE_WHEEL_NAME = f"pointprior-{pointprior.__version__}-py3-none-any.whl"
LIST_MENU_SOURCE = """\
import importlib.metadata, sys
from support.fake_cloudcompare import FakePycc
sys.modules["pycc"] = FakePycc()
initial_modules = set(sys.modules)
plugin = importlib.metadata.entry_points(group="cloudcompare.plugins")["pointprior"].load()()
print(*(action.name for action in plugin.getActions()), sep="|")
print(*{name.partition(".")[0] for name in set(sys.modules) - initial_modules} - sys.stdlib_module_names)
"""


class SmoothnessStage(FeaturesStage):
    name = "measure_smoothness"


@pytest.fixture(scope="module")
def archive_paths(tmp_path_factory):
    """The plugins, built while the registry has one more stage."""
    directory = tmp_path_factory.mktemp("dist")
    (directory / ENGINE_WHEEL_NAME).write_bytes(b"the engine")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setitem(STAGES, SmoothnessStage.name, SmoothnessStage)
        return build_plugins(directory)


def test_cloudcompare_wheel_lists_every_stage_and_imports_only_numpy(archive_paths, tmp_path):
    with zipfile.ZipFile(archive_paths[0]) as wheel:
        wheel.extractall(tmp_path)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(REPOSITORY_ROOT / "tests")])}
    output = subprocess.check_output([sys.executable, "-c", LIST_MENU_SOURCE], text=True, env=environment)
    menu_titles, imported_packages = output.splitlines()
    assert {"Classify...", "Audit...", "Measure smoothness...", "Settings..."} <= set(menu_titles.split("|"))
    assert imported_packages == "pointprior_cloudcompare"


def test_plugins_carry_engine_and_parse_as_python_310(archive_paths):
    for path in archive_paths:
        with zipfile.ZipFile(path) as archive:
            (package,) = {name.partition("/")[0] for name in archive.namelist() if ".dist-info/" not in name}
            assert archive.read(f"{package}/bridge/wheels/{ENGINE_WHEEL_NAME}") == b"the engine"
            assert b"measure_smoothness" in archive.read(f"{package}/bridge/catalog.json")
            for name in archive.namelist():
                if name.endswith(".py"):
                    assert b"from pointprior_bridge" not in archive.read(name)
                    ast.parse(archive.read(name), name, feature_version=(3, 10))


def test_catalog_explains_every_option_and_resource():
    catalog = build_catalog()
    for command in catalog["commands"]:
        assert all(option["help"] and option["title"] for option in command["options"]), command["name"]
    assert [resource["name"] for resource in catalog["resources"] if not resource["description"]] == []
    assert (REPOSITORY_ROOT / ".python-version").read_text().strip() == ENGINE_PYTHON_VERSION
