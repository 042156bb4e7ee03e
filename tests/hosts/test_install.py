import subprocess
import sys

import pytest

from pointprior_bridge.discovery import find_engine


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere Qt's settings cannot be moved to a temporary directory")
def test_cloudcompare_installation_leaves_other_plugins_alone(tmp_path, monkeypatch):
    settings_path = tmp_path / "CCCorp" / "CloudCompare:PythonRuntime.Settings.conf"
    settings_path.parent.mkdir()
    initial_text = "[General]\nEnvType=System\nPluginPaths=/other\n"
    settings_path.write_text(initial_text)
    plugin_directory = tmp_path / "pointprior" / "cloudcompare"
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.delenv("POINTPRIOR_ENGINE", raising=False)

    for _ in range(2):
        subprocess.run([sys.executable, "-m", "pointprior", "install", "cloudcompare"], check=True)
    assert f"PluginPaths=/other, {plugin_directory}\n" in settings_path.read_text()
    assert str(find_engine()) == sys.executable
    subprocess.run([sys.executable, "-m", "pointprior", "uninstall", "cloudcompare"], check=True)
    assert settings_path.read_text() == initial_text
    assert not plugin_directory.exists()
