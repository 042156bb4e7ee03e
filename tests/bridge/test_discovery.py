import pytest

from pointprior_bridge.discovery import build_child_environment, find_engine, record_engine
from pointprior_bridge.errors import EngineNotFoundError
from support.hosts import requires_posix, write_python_script


def test_child_inherits_none_of_hosts_python_or_qt(monkeypatch, tmp_path):
    host_variables = {"PYTHONHOME", "PYTHONPATH", "QT_PLUGIN_PATH", "LD_LIBRARY_PATH", "PROJ_DATA", "VIRTUAL_ENV"}
    for name in (*host_variables, "CUDA_VISIBLE_DEVICES"):
        monkeypatch.setenv(name, "1")
    environment = build_child_environment(tmp_path / "python")
    assert not host_variables & environment.keys()
    assert "CUDA_VISIBLE_DEVICES" in environment


@requires_posix
def test_engine_is_found_by_variable_then_record_then_path(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(EngineNotFoundError, match="not installed"):
        find_engine()
    record_engine(tmp_path / "recorded")
    with pytest.raises(EngineNotFoundError, match="no longer at"):
        find_engine()
    write_python_script(tmp_path / "pointprior", "")
    for name in ("python", "recorded"):
        write_python_script(tmp_path / name, "")
        assert find_engine() == tmp_path / name
    monkeypatch.setenv("POINTPRIOR_ENGINE", str(tmp_path / "python"))
    assert find_engine() == tmp_path / "python"
