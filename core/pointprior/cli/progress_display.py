"""Shows progress on standard error: a bar on a terminal, and a periodic line in a log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import rich.progress

from pointprior.cli.console import create_console
from pointprior.runtime.progress import ProgressCallback
from pointprior.runtime.text import escape_control_characters

LOG_INTERVAL_SECONDS = 10


class _ProgressDisplay:
    def __init__(self) -> None:
        self._console = create_console(stderr=True)
        self.bar = rich.progress.Progress(
            rich.progress.SpinnerColumn("line"),  # ASCII, so that it suits every encoding
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.TaskProgressColumn(),
            rich.progress.TimeRemainingColumn(),
            console=self._console,
            transient=True,
            disable=not self._console.is_terminal,
        )
        self._task_id = self.bar.add_task("starting", total=1)
        self._stage_name = ""
        self._last_log_time = time.monotonic()

    def update_progress(self, stage_name: str, fraction: float) -> None:
        if stage_name != self._stage_name:
            self._stage_name = stage_name
            self.bar.reset(self._task_id, description=escape_control_characters(stage_name))
        self.bar.update(self._task_id, completed=fraction)
        is_log_due = time.monotonic() > self._last_log_time + LOG_INTERVAL_SECONDS
        if is_log_due and not self._console.is_terminal:
            self._log_progress()

    def announce_compilation(self) -> None:
        self._console.print("Compiling for this machine. This happens once, and takes up to a minute.")

    def _log_progress(self) -> None:
        task = self.bar.tasks[0]
        line = f"{task.description}: {task.completed:.0%}"
        if task.time_remaining:
            line += f", about {task.time_remaining:.0f} s left"
        self._console.print(line)
        self._last_log_time = time.monotonic()


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Yield the callback to pass to the library."""
    from pointprior.runtime.jit import notify_on_compile

    display = _ProgressDisplay()
    with display.bar, notify_on_compile(display.announce_compilation):
        yield display.update_progress
