"""Returns freed memory to the operating system."""

import ctypes
import platform
from functools import cache


@cache
def _load_glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL("libc.so.6") if platform.libc_ver()[0] == "glibc" else None


def release_free_memory() -> None:
    """glibc keeps freed blocks in each thread's arena, so the peaks of successive steps would otherwise add up."""
    glibc = _load_glibc()
    if glibc is not None:
        glibc.malloc_trim(0)
