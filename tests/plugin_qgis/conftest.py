"""The built plugin, in the real QGIS of .hosts/qgis."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pointprior.hosts.packaging import build_qgis_zip
from support.environment import REPOSITORY_ROOT, skip_or_fail

QGIS_PREFIX = REPOSITORY_ROOT / ".hosts" / "qgis"
TIMEOUT_SECONDS = 600


class Qgis:
    """Runs QGIS's programs with their own home directory."""

    def __init__(self, home):
        self.home = home
        python_directory = QGIS_PREFIX / "share" / "qgis" / "python"
        self.environment = {
            "HOME": str(home),
            "TMPDIR": str(home),
            "LANG": "C.UTF-8",
            "PATH": os.pathsep.join([str(QGIS_PREFIX / "bin"), os.defpath]),
            "PROJ_DATA": str(QGIS_PREFIX / "share" / "proj"),
            "PYTHONPATH": os.pathsep.join([str(python_directory), str(python_directory / "plugins")]),
            "QGIS_PREFIX_PATH": str(QGIS_PREFIX),
            "QT_QPA_PLATFORM": "offscreen",
        }

    def install_zip(self, zip_path):
        plugins_directory = self.home / "plugins"
        shutil.unpack_archive(zip_path, plugins_directory)
        self.environment["QGIS_PLUGINPATH"] = str(plugins_directory)
        self.environment["PYTHONPATH"] += os.pathsep + str(plugins_directory)
        assert self.run_program("qgis_process", "plugins", "enable", "pointprior_qgis").returncode == 0

    def run_program(self, program, *arguments):
        command = [QGIS_PREFIX / "bin" / program, *arguments]
        return subprocess.run(command, env=self.environment, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)

    def run_algorithm(self, name, **values):
        """Return the results of qgis_process, or its error output if it fails."""
        assignments = [f"{parameter}={value}" for parameter, value in values.items()]
        process = self.run_program("qgis_process", "--json", "run", f"pointprior:{name}", "--", *assignments)
        return json.loads(process.stdout)["results"] if process.returncode == 0 else process.stderr

    def run_scenario(self, name, *arguments):
        """Return the result of a function of qgis_scenarios.py, which runs in QGIS's Python."""
        process = self.run_program("python", Path(__file__).with_name("qgis_scenarios.py"), name, *arguments)
        assert process.returncode == 0, process.stderr
        return json.loads(process.stdout.splitlines()[-1])


@pytest.fixture(scope="session")
def create_qgis(tmp_path_factory):
    if not (QGIS_PREFIX / "bin" / "qgis_process").exists():
        skip_or_fail("there is no QGIS environment; ./build.sh test creates one with micromamba, mamba or conda")
    return lambda: Qgis(tmp_path_factory.mktemp("home é"))


@pytest.fixture(scope="session")
def plugin_zip_path(tmp_path_factory):
    return build_qgis_zip(tmp_path_factory.mktemp("dist"))


@pytest.fixture(scope="session")
def qgis(create_qgis, plugin_zip_path):
    """QGIS with the plugin, and this Python as its engine."""
    application = create_qgis()
    application.install_zip(plugin_zip_path)
    application.environment["POINTPRIOR_ENGINE"] = sys.executable
    return application
