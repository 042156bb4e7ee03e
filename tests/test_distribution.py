"""The wheel, unpacked outside the checkout, and the version requirements of the build scripts."""

import os
import subprocess
import sys
import tomllib
import zipfile

from support.environment import REPOSITORY_ROOT


def test_wheel_contains_resources_and_builds_plugins(tmp_path):
    build_command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, REPOSITORY_ROOT]
    subprocess.run(build_command, check=True)
    site_directory = tmp_path / "site"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site_directory)
    assert all(path.name.startswith("pointprior") for path in site_directory.iterdir())
    assert (site_directory / "pointprior" / "evaluation" / "report.html").is_file()

    def run_python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site_directory), "PYTHONUTF8": "1"}
        return subprocess.check_output([sys.executable, *arguments], cwd=tmp_path, env=environment, encoding="utf-8")

    resource_directory = run_python("-c", "from pointprior.runtime import resources as r; print(r.RESOURCE_DIRECTORY)")
    assert resource_directory.strip() == str(site_directory / "pointprior" / "shipped")
    assert "Etalab" in run_python("-m", "pointprior", "models", "default")
    run_python("-m", "pointprior.hosts.packaging", tmp_path)
    with zipfile.ZipFile(next(tmp_path.glob("*.zip"))) as plugin:
        assert "pointprior_qgis/metadata.txt" in plugin.namelist()


def test_build_scripts_require_same_versions_as_pyproject():
    def read_file(name):
        return (REPOSITORY_ROOT / name).read_text(encoding="utf-8")

    project = tomllib.loads(read_file("pyproject.toml"))["project"]
    python_version = project["requires-python"].removeprefix(">=")
    torch_requirement = next(requirement for requirement in project["dependencies"] if requirement.startswith("torch"))
    assert read_file(".python-version").strip() == python_version
    assert f"MIN_PYTHON_VERSION={python_version}\n" in read_file("build.sh")
    assert f"$MinPythonVersion = [version] '{python_version}'" in read_file("install.ps1")
    assert f"$TorchRequirement = '{torch_requirement}'" in read_file("install.ps1")
