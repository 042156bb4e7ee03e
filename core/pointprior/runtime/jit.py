"""Decorators that compile kernels with numba.

Kernels release the GIL and run on the threads of `thread_pool`. Numba's `parallel=True` is not used, because it would
load a second OpenMP runtime beside torch's. Compiled code is cached on disk: see `jit_cache`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, cast

import numba
from numba.core import event

from pointprior.runtime.jit_cache import DependencyAwareCache


def _compile_kernel[Function: Callable[..., Any]](function: Function, **options: bool) -> Function:
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    # Numba raises RuntimeError if neither the source directory nor the user's cache directory is writable.
    # Each process then compiles the kernel.
    with suppress(RuntimeError):
        dispatcher._cache = DependencyAwareCache(dispatcher)
    return cast(Function, dispatcher)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on its first call."""
    return _compile_kernel(function)


def fastmath_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a kernel whose floating-point operations may be reordered for SIMD. Its inputs must be finite."""
    return _compile_kernel(function, fastmath=True)


def allocation_free_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a kernel that allocates no arrays, without atomic reference counting on its arguments."""
    return _compile_kernel(function, _nrt=False)


def inline_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a helper that is inlined into the kernels that call it. It must allocate no arrays."""
    return cast(Function, numba.njit(forceinline=True, error_model="numpy", _nrt=False)(function))


class _FirstCompileListener(event.Listener):
    def __init__(self, callback: Callable[[], None]) -> None:
        self._callback = callback
        self._has_notified = False

    def on_start(self, compile_event: object) -> None:
        if not self._has_notified:
            self._has_notified = True
            self._callback()

    def on_end(self, compile_event: object) -> None:
        """Ignore the end of a compilation. Numba requires this method."""


@contextmanager
def notify_on_compile(callback: Callable[[], None]) -> Iterator[None]:
    """Call `callback` once, when the first kernel in the block misses the cache and has to be compiled."""
    with event.install_listener("numba:compile", _FirstCompileListener(callback)):
        yield
