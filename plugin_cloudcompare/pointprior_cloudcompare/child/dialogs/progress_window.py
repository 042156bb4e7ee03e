"""The progress of an action. CloudCompare's own progress dialog cannot be kept above its main window."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from PySide6 import QtWidgets
from PySide6.QtCore import QTimer

from pointprior.hosts.job import Job
from pointprior.runtime.errors import Cancelled
from pointprior_cloudcompare.child.dialogs.widgets import configure_window, create_label

_UPDATE_INTERVAL_MILLISECONDS = 20
_MIN_WIDTH = 420


class ProgressWindow(QtWidgets.QDialog):
    """Cancel, Escape and the close button cancel the job. The window stays open until the work has stopped."""

    def __init__(self, job: Job, title: str, future: Future[Any]) -> None:
        super().__init__()
        self._job = job
        self._future = future
        configure_window(self, title)
        self.setMinimumWidth(_MIN_WIDTH)
        self.stage_label = create_label()
        self._progress_bar = QtWidgets.QProgressBar()
        button_box = QtWidgets.QDialogButtonBox(QtWidgets.QDialogButtonBox.StandardButton.Cancel)
        button_box.rejected.connect(self.reject)
        layout = QtWidgets.QVBoxLayout(self)
        for widget in (self.stage_label, self._progress_bar, button_box):
            layout.addWidget(widget)
        timer = QTimer(self, interval=_UPDATE_INTERVAL_MILLISECONDS)
        timer.timeout.connect(self._show_progress)
        timer.start()

    def reject(self) -> None:
        self._job.cancel()

    def _show_progress(self) -> None:
        stage = "cancelling" if self._job.is_cancelled else self._job.stage
        self.stage_label.setText(stage[:1].upper() + stage[1:])
        self._progress_bar.setValue(round(100 * self._job.fraction))
        if self._future.done():
            self.accept()


def run_with_progress[ResultT](job: Job, title: str, function: Callable[[], ResultT]) -> ResultT:
    """Call `function` on a worker thread while a `ProgressWindow` is open, and return its result."""
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(function)
        ProgressWindow(job, title, future).exec()
    result = future.result()
    if job.is_cancelled:
        raise Cancelled
    return result
