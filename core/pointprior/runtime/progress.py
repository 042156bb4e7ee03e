"""Progress reporting, cancellation and per-stage timing."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pointprior.runtime.errors import Cancelled

ProgressCallback = Callable[[str, float], bool | None]
"""Receives the stage name and the completed fraction, from 0 to 1. Returning `False` cancels the run."""


class Progress:
    """Forwards progress to a callback, and accumulates the wall-clock time of each stage in `seconds`."""

    def __init__(self, callback: ProgressCallback | None = None) -> None:
        self.callback = callback
        self.seconds: dict[str, float] = {}
        self._stage_name = ""
        self._is_cancelled = False

    @contextmanager
    def track_stage(self, name: str) -> Iterator[None]:
        """Report the start of stage `name`, and add the duration of the block to `seconds[name]`."""
        self._stage_name = name
        start_time = time.perf_counter()
        self.report(0.0)
        yield
        self._add_seconds(name, time.perf_counter() - start_time)

    def add_timings(self, other: "Progress") -> None:
        """Add the stage durations of `other` to those of this object."""
        for name, seconds in other.seconds.items():
            self._add_seconds(name, seconds)

    def cancel(self) -> None:
        """Make every later call of `report`, from any thread, raise `Cancelled`."""
        self._is_cancelled = True

    def report(self, fraction: float) -> None:
        """Pass the completed `fraction` of the current stage to the callback. Raise `Cancelled` on cancellation."""
        if self._is_cancelled or self._call_back(fraction) is False:
            raise Cancelled(f"cancelled at stage '{self._stage_name}'; nothing was written")

    def _call_back(self, fraction: float) -> bool | None:
        if self.callback is None:
            return None
        return self.callback(self._stage_name, fraction)

    def _add_seconds(self, name: str, seconds: float) -> None:
        self.seconds[name] = round(self.seconds.get(name, 0.0) + seconds, 3)
