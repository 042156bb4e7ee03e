import pytest

from pointprior_bridge.client import stop_engine
from support.hosts import isolate_settings


@pytest.fixture(autouse=True)
def isolated_settings(tmp_path, monkeypatch):
    isolate_settings(monkeypatch, tmp_path)
    yield
    stop_engine()
