import configparser
import shutil
import subprocess
import sys
import zipfile

import pointprior


def test_cli_installs_and_uninstalls_plugin(create_qgis):
    qgis = create_qgis()
    for command in ("install", "uninstall"):
        subprocess.run([sys.executable, "-m", "pointprior", command, "qgis"], env={"HOME": str(qgis.home)}, check=True)
        is_listed = "pointprior:refine" in qgis.run_program("qgis_process", "list").stdout
        assert is_listed == (command == "install")


def test_zip_alone_offers_installation_and_locates_engine(create_qgis, plugin_zip_path, tile_path):
    qgis = create_qgis()
    qgis.install_zip(plugin_zip_path)
    error = qgis.run_algorithm("refine", INPUT=tile_path, OUTPUT=qgis.home / "out.laz")
    assert "pointprior:install_engine" in error
    qgis_python = shutil.which("python", path=qgis.environment["PATH"])
    assert "No module named 'pointprior'" in qgis.run_algorithm("locate_engine", PYTHON=qgis_python)
    assert qgis.run_algorithm("locate_engine", PYTHON=sys.executable) == {"ENGINE": sys.executable}
    assert (qgis.home / ".config" / "pointprior" / "engine.txt").read_text() == sys.executable


def test_metadata_has_keys_that_plugin_repository_requires(plugin_zip_path):
    parser = configparser.ConfigParser(interpolation=None)
    with zipfile.ZipFile(plugin_zip_path) as archive:
        parser.read_string(archive.read("pointprior_qgis/metadata.txt").decode())
        names = archive.namelist()
    metadata = parser["general"]
    required_keys = ["name", "description", "about", "author", "email", "homepage", "repository", "tracker"]
    assert all(metadata[key] for key in [*required_keys, "qgisMinimumVersion"])
    assert metadata["version"] == pointprior.__version__
    assert "supportsQt6" not in metadata
    assert {f"pointprior_qgis/{name}" for name in (metadata["icon"], "LICENSE", "__init__.py")} <= set(names)
    assert not [name for name in names if "__pycache__" in name]
