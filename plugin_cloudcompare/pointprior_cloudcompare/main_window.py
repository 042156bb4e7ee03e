"""CloudCompare's progress bar, console and 3D view, while a menu action runs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pycc

_MAX_PERCENT = 99  # Qt closes a progress dialog at 100.


class MainWindow:
    def __init__(self, title: str) -> None:
        self._title = f"pointprior: {title}"
        self._stage = ""
        self._progress_dialog: Any = None
        self._is_progress_hidden = False

    def report_progress(self, stage: str, fraction: float) -> bool:
        """A `ProgressCallback` that also keeps CloudCompare responsive."""
        if stage != self._stage and not self._is_progress_hidden:
            self._open_progress_dialog(stage)
        self._stage = stage
        if self._progress_dialog is not None:
            self._progress_dialog.update(min(100 * fraction, _MAX_PERCENT))
        pycc.ProcessEvents()
        return self._progress_dialog is None or not self._progress_dialog.isCancelRequested()

    def handle_request(self, request: dict[str, Any]) -> None:
        """See `protocol` for the requests."""
        if request["name"] == "hide_progress":
            self._is_progress_hidden = True
            self.close_progress_dialog()
        elif request["name"] == "zoom":
            _zoom_to_box(request["minimum"], request["maximum"])

    def close_progress_dialog(self) -> None:
        if self._progress_dialog is not None:
            self._progress_dialog.stop()
            self._progress_dialog = None

    def _open_progress_dialog(self, stage: str) -> None:
        """pycc can neither raise this dialog nor give it a parent, so each stage opens a new one, which is on top."""
        self.close_progress_dialog()
        self._progress_dialog = pycc.ccProgressDialog(True)
        self._progress_dialog.setMethodTitle(self._title)
        self._progress_dialog.setInfo(stage[:1].upper() + stage[1:])
        self._progress_dialog.start()


@contextmanager
def freeze_main_window(title: str) -> Iterator[MainWindow]:
    """Disable the menus and the DB Tree in the block, so that no selected cloud can be deleted."""
    application = pycc.GetInstance()
    window = MainWindow(title)
    application.freezeUI(True)
    try:
        yield window
    finally:
        window.close_progress_dialog()
        application.freezeUI(False)
        application.updateUI()
        application.redrawAll()


def print_line(text: str) -> None:
    pycc.ccLog.Print(f"[pointprior] {text}")


def print_warning(text: str) -> None:
    pycc.ccLog.Warning(f"[pointprior] {text}")


def show_error(text: str) -> None:
    pycc.ccLog.Error(f"pointprior: {text}".replace("<", "‹"))  # The message box would interpret a tag as HTML.


def _zoom_to_box(minimum: list[float], maximum: list[float]) -> None:
    from cccorelib import CCVector3

    view = pycc.GetInstance().getActiveGLWindow()
    if view is not None:
        view.updateConstellationCenterAndZoom(pycc.ccBBox(CCVector3(*minimum), CCVector3(*maximum), True))
