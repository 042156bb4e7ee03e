import importlib
import json
import sys
import tempfile

import pytest

from pointprior_bridge.client import stop_engine
from support.environment import REPOSITORY_ROOT
from support.fake_cloudcompare import FakePycc
from support.hosts import install_catalog, isolate_settings, write_python_script


@pytest.fixture(scope="module")
def engine_directory(tmp_path_factory):
    """The directory of a scripted engine, which the tests of a module share."""
    directory = tmp_path_factory.mktemp("engine")
    tests_directory = str(REPOSITORY_ROOT / "tests")
    source = (
        f"import sys; sys.path.append({tests_directory!r})\n"
        "from support.scripted_engine import run_server; run_server()\n"
    )
    variables = {
        "POINTPRIOR_ENGINE": write_python_script(directory / "the engine", source),
        "ANSWERS_PATH": directory / "answers.json",
        "REFUSAL_PATH": directory / "refusal.txt",
        "OPENED_PATH": directory / "opened.txt",
        "QT_QPA_PLATFORM": "offscreen",
        "PYTHONHOME": "/the/host's",
    }
    with pytest.MonkeyPatch.context() as monkeypatch:
        isolate_settings(monkeypatch, directory)
        install_catalog(monkeypatch, directory)
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        yield directory
        stop_engine()


@pytest.fixture
def pycc(engine_directory, tmp_path, monkeypatch):
    """A fake CloudCompare. No temporary file may outlive the test."""
    fake_module = FakePycc()
    monkeypatch.setitem(sys.modules, "pycc", fake_module)
    monkeypatch.setitem(sys.modules, "cccorelib", fake_module)
    for name in ("menu", "main_window"):
        monkeypatch.delitem(sys.modules, f"pointprior_cloudcompare.{name}", raising=False)
    (engine_directory / "settings" / "pointprior" / "dialogs.ini").unlink(missing_ok=True)
    temporary_directory = tmp_path / "données temporaires"
    temporary_directory.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary_directory))
    yield fake_module
    assert list(temporary_directory.iterdir()) == []


@pytest.fixture
def run_menu_item(pycc, engine_directory):
    """A function that runs a menu item, and returns the error that CloudCompare or the dialog shows."""
    actions = importlib.import_module("pointprior_cloudcompare.menu").pointprior().getActions()
    refusal_path = engine_directory / "refusal.txt"

    def run_item(title, entities, answers=None):
        (engine_directory / "answers.json").write_text(json.dumps(answers or {}))
        refusal_path.write_text("")
        pycc.selected_entities = entities
        pycc.errors.clear()
        next(action for action in actions if action.name.startswith(title)).target()
        assert not pycc.is_frozen
        assert pycc.open_progress_dialog_count == 0
        return "".join(pycc.errors) + refusal_path.read_text(encoding="utf-8")

    return run_item
