"""Protection of calls into lazrs from signals and from Rust panics."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import lazrs


@contextmanager
def guard_lazrs_call() -> Iterator[None]:
    """Defer SIGINT and SIGTERM until the block ends, and raise `LazrsError` for a panic.

    lazrs would report an exception that a signal handler raises inside its read or write callback as a damaged file.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    signal_numbers = (signal.SIGINT, signal.SIGTERM) if is_main_thread else ()
    pending: list[int] = []
    handlers = {
        number: signal.signal(number, lambda received, _frame: pending.append(received))
        for number in signal_numbers
        if callable(signal.getsignal(number))
    }
    try:
        yield
    except BaseException as error:
        if type(error).__name__ == "PanicException":  # not an Exception, and its class cannot be imported
            raise lazrs.LazrsError(str(error)) from None
        raise
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for received in pending:
            signal.raise_signal(received)
