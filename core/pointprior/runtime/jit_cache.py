"""A numba disk cache whose key covers everything that is compiled into a kernel.

Numba invalidates a cached kernel only when the kernel's own file changes. The machine code also contains the helpers
that it calls, the values of the constants that it reads and the field order of its named tuples, and these may be
defined in other files. This cache adds a digest of those dependencies to numba's key, so a kernel is recompiled when
one of them changes, and stays cached when other code in their files changes.
"""

import hashlib
import inspect
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numba.extending import _Intrinsic

# Numba implements the functions of these packages itself, and its version is already part of the key.
_LIBRARY_PACKAGES = {"math", "numba", "numpy"}


class DependencyAwareCache(FunctionCache):
    """The disk cache of the kernel `dispatcher`."""

    def __init__(self, dispatcher: Any) -> None:
        super().__init__(dispatcher.py_func)
        self._dispatcher = dispatcher

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        # Computed at the first call, because a helper may be defined after the kernel.
        tokens = list(_describe_value(self._dispatcher, visited=set()))
        for argument_type in getattr(signature, "args", signature):
            tokens.extend(_list_field_names(argument_type))
        digest = hashlib.sha256("\n".join(tokens).encode()).hexdigest()
        return *super()._index_key(signature, codegen), digest


def _list_field_names(numba_type: Any) -> Iterator[str]:
    """Yield the field names of a named tuple type, and of those nested in it."""
    yield from getattr(numba_type, "fields", ())
    for member_type in getattr(numba_type, "types", ()):
        yield from _list_field_names(member_type)


def _describe_value(value: Any, visited: set[int]) -> Iterator[str]:
    """Yield strings that identify what numba compiles for `value`. They are equal in every process."""
    if value is None or isinstance(value, int | float | str | bytes | np.generic | np.dtype):
        yield repr(value)
    elif isinstance(value, tuple):
        yield f"tuple of {len(value)}"
        for item in value:
            yield from _describe_value(item, visited)
    elif isinstance(value, frozenset):
        yield from sorted(repr(item) for item in value)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
    elif isinstance(value, type):
        yield f"{value.__qualname__} {getattr(value, '_fields', ())}"
    elif isinstance(value, CodeType):
        yield value.co_code.hex()
        yield from value.co_names
        yield from _describe_value(value.co_consts, visited)
    elif id(value) not in visited:
        visited.add(id(value))
        yield from _describe_callable(value, visited)


def _describe_callable(value: Any, visited: set[int]) -> Iterator[str]:
    if isinstance(value, Dispatcher):
        yield repr(sorted(value.targetoptions.items()))
        yield from _describe_function(value.py_func, visited)
    elif isinstance(value, _Intrinsic):
        # An intrinsic depends on the types and operator overloads that its module registers.
        yield hashlib.sha256(Path(inspect.getfile(value._defn)).read_bytes()).hexdigest()


def _describe_function(function: FunctionType, visited: set[int]) -> Iterator[str]:
    yield from _describe_value(function.__code__, visited)
    yield from _describe_value(function.__defaults__, visited)
    for cell in function.__closure__ or ():
        yield from _describe_value(cell.cell_contents, visited)
    names = list(dict.fromkeys(_list_referenced_names(function.__code__)))
    for value in _look_up_names(names, function.__globals__):
        if not isinstance(value, ModuleType):
            yield from _describe_value(value, visited)
        elif value.__name__.partition(".")[0] not in _LIBRARY_PACKAGES:
            for member in _look_up_names(names, vars(value)):
                yield from _describe_value(member, visited)


def _list_referenced_names(code: CodeType) -> Iterator[str]:
    """Yield the global and attribute names in `code` and in its nested functions."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _list_referenced_names(constant)


def _look_up_names(names: list[str], namespace: dict[str, Any]) -> list[Any]:
    return [namespace[name] for name in names if name in namespace]
