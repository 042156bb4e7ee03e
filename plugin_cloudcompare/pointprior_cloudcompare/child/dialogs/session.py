"""Runs an action of the menu: first its dialog, then the work."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from PySide6 import QtWidgets
from PySide6.QtCore import QTimer

from pointprior.hosts.job import Job
from pointprior.runtime.errors import Cancelled
from pointprior_cloudcompare.child.actions.registry import find_action
from pointprior_cloudcompare.child.actions.review import apply_decisions, find_suspect_objects
from pointprior_cloudcompare.child.dialogs.action_dialogs import (
    EvaluateDialog,
    FitDialog,
    RelabelDialog,
    ReviewOptionsDialog,
    SpreadDialog,
    StageDialog,
    TrainDialog,
)
from pointprior_cloudcompare.child.dialogs.options_dialog import OptionsDialog
from pointprior_cloudcompare.child.dialogs.progress_window import run_with_progress
from pointprior_cloudcompare.child.dialogs.refine_dialog import RefineDialog
from pointprior_cloudcompare.child.dialogs.review_dialog import ReviewDialog
from pointprior_cloudcompare.child.dialogs.settings_dialog import SettingsDialog
from pointprior_cloudcompare.child.remote_cloud import RemoteCloud

_CANCEL_POLL_MILLISECONDS = 200

DIALOGS: dict[str, Callable[[list[RemoteCloud]], OptionsDialog]] = {
    "refine": RefineDialog,
    "review": ReviewOptionsDialog,
    "relabel": RelabelDialog,
    "spread": SpreadDialog,
    "fit": FitDialog,
    "train": TrainDialog,
    "evaluate": EvaluateDialog,
    "settings": lambda _: SettingsDialog(),
}
"""A stage that is not listed gets a `StageDialog`."""


def create_dialog(action_name: str, remotes: list[RemoteCloud]) -> OptionsDialog:
    return DIALOGS[action_name](remotes) if action_name in DIALOGS else StageDialog(action_name, remotes)


def run_interactively(job: Job, action_name: str, remotes: list[RemoteCloud]) -> dict[str, Any]:
    with _open_application():
        dialog = create_dialog(action_name, remotes)
        _execute_dialog(job, dialog)
        if action_name == "settings":
            return {}
        options = dialog.get_values()
        if action_name == "review":
            return _run_review(job, remotes[0], options)
        action = find_action(action_name)
        return run_with_progress(job, dialog.title, lambda: action(job, remotes, options))


def _run_review(job: Job, remote: RemoteCloud, options: dict[str, Any]) -> dict[str, Any]:
    review = run_with_progress(job, "Review", lambda: find_suspect_objects(remote, options))
    if not review.objects:
        return {"summary": [f"{remote.name}: has no suspect object."], "notes": review.notes}
    dialog = ReviewDialog(review)
    _execute_dialog(job, dialog)
    return apply_decisions(review, dialog.decisions)


@contextmanager
def _open_application() -> Iterator[None]:
    """Qt runs for one job only, because an idle server would not answer the window system."""
    application = QtWidgets.QApplication([])
    try:
        yield
    finally:
        application.shutdown()


def _execute_dialog(job: Job, dialog: QtWidgets.QDialog) -> None:
    """Raise `Cancelled` if the user rejects the dialog, or if the host cancels or exits."""
    timer = QTimer(dialog, interval=_CANCEL_POLL_MILLISECONDS)
    timer.timeout.connect(lambda: dialog.reject() if job.is_cancelled else None)
    timer.start()
    job.send_request("hide_progress")
    is_accepted = dialog.exec()
    timer.stop()
    if not is_accepted or job.is_cancelled:
        raise Cancelled
