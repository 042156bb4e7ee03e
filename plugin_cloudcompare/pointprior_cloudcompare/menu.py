"""The plugin's menu in CloudCompare. It has an item for each stage of the catalog."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import pycc

from pointprior_bridge.catalog import ICON_PATH, load_catalog
from pointprior_bridge.discovery import get_settings_directory
from pointprior_bridge.errors import Cancelled, EngineError, EngineNotFoundError
from pointprior_bridge.installer import ENGINE_BUILDS, EngineBuild, install_engine

from .changes import CloudChange, list_added_fields
from .exchange import run_in_engine
from .history import UndoHistory
from .host_cloud import HostCloud, wrap_entity
from .main_window import MainWindow, freeze_main_window, print_line, print_warning, show_error

_OTHER_COMMANDS = ("spread", "fit", "train", "evaluate")
_INSTALL_TITLE = "Install or repair the engine"
_MISSING_ENGINE_REMEDY = (
    f"Choose '{_INSTALL_TITLE}' in this plugin's menu. "
    "To use an existing engine instead, run its command 'pointprior install cloudcompare'."
)

_history = UndoHistory()

MenuHandler = Callable[[MainWindow], None]


class pointprior(pycc.PythonPluginInterface):  # CloudCompare names the menu after this class.
    def __init__(self) -> None:
        pycc.PythonPluginInterface.__init__(self)

    def getIcon(self) -> str:
        return str(ICON_PATH)

    def getActions(self) -> list[Any]:
        return [
            pycc.Action(name=title, target=partial(_run_menu_item, title.rstrip("."), handler))
            for title, handler in _list_menu_items().items()
        ]


def _list_menu_items() -> dict[str, MenuHandler]:
    commands = load_catalog()["commands"]
    titles = {command["name"]: command["title"] for command in commands if command["is_stage"]}
    titles |= {"review": "Review", "relabel": "Relabel"}
    titles |= {command["name"]: command["title"] for command in commands if command["name"] in _OTHER_COMMANDS}
    items: dict[str, MenuHandler] = {}
    for action, title in titles.items():
        items[f"{title}..."] = partial(_run_cloud_action, action, title)
    items["Undo the last action"] = _undo_last_action
    items["Remove working fields"] = _remove_working_fields
    items["Settings..."] = _open_settings
    for build in ENGINE_BUILDS.values():
        items[f"{_INSTALL_TITLE} ({build.label})"] = partial(_install_engine, build)
    return items


def _run_menu_item(title: str, handler: MenuHandler) -> None:
    try:
        with freeze_main_window(title) as window:
            handler(window)
    except Cancelled:
        print_line("Cancelled. Nothing was changed.")
    except EngineNotFoundError as error:
        show_error(f"{error} {_MISSING_ENGINE_REMEDY}")
    except (EngineError, OSError) as error:
        show_error(str(error))


def _get_selected_clouds() -> list[HostCloud]:
    entities = [wrap_entity(entity) for entity in pycc.GetInstance().getSelectedEntities()]
    clouds = [cloud for cloud in entities if cloud is not None and cloud.point_count]
    if not clouds or len(clouds) < len(entities):
        raise EngineError("Select point clouds in the DB Tree, and nothing else: no group, mesh or empty cloud.")
    return clouds


def _run_cloud_action(action: str, title: str, window: MainWindow) -> None:
    apply = partial(_history.apply_changes, title)
    result = run_in_engine(action, _get_selected_clouds(), None, window.report_progress, window.handle_request, apply)
    for line in result["summary"]:
        print_line(line)
    for note in result["notes"]:
        print_warning(note)


def _undo_last_action(window: MainWindow) -> None:
    clouds = _get_selected_clouds()
    for cloud, title in zip(clouds, _history.undo_last_action(clouds), strict=True):
        print_line(f"{cloud.name}: undid '{title}'.")


def _remove_working_fields(window: MainWindow) -> None:
    """CloudCompare saves such fields to LAS as extra dimensions, and QGIS refuses a LAS 1.4 file that has any."""
    changes = [CloudChange(cloud, deleted_fields=list_added_fields(cloud)) for cloud in _get_selected_clouds()]
    _history.apply_changes("Remove working fields", [change for change in changes if change.deleted_fields])
    for change in changes:
        print_line(f"{change.cloud.name}: removed {', '.join(change.deleted_fields) or 'no field'}.")


def _open_settings(window: MainWindow) -> None:
    run_in_engine("settings", [], None, window.report_progress, window.handle_request)


def _install_engine(build: EngineBuild, window: MainWindow) -> None:
    """No dialog is possible without an engine, so the wheels for an offline installation have a fixed directory."""
    wheel_directory = get_settings_directory() / "wheels"
    is_offline = wheel_directory.is_dir()
    print_line(f"Installing the engine from {wheel_directory if is_offline else 'the package index'}.")
    components = install_engine(build, wheel_directory if is_offline else None, window.report_progress)
    for name, status in components.items():
        print_line(f"{name}: {status}")
