"""A kernel's disk cache must follow its dependencies in other files."""

import importlib
import sys

import pytest

from pointprior.runtime.jit import notify_on_compile

HELPER_SOURCE = """
from typing import NamedTuple
from pointprior.runtime.jit import inline_kernel

OFFSET = 100
FACTOR = 2

class Pair(NamedTuple):
    first: int
    second: int

@inline_kernel
def scale_value(value):
    return FACTOR * value

@inline_kernel
def transform_value(value):
    return scale_value(value) + 1

@inline_kernel
def compute_unused_value():
    return 7
"""
KERNEL_SOURCE = """
import cached_helpers
from cached_helpers import transform_value
from pointprior.runtime.jit import kernel

@kernel
def compute_result(pair):
    return transform_value(pair.first) + cached_helpers.OFFSET
"""


@pytest.fixture
def run_kernel(tmp_path, monkeypatch):
    """A function that imports the two modules anew, and returns the kernel's result and whether it was compiled."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "cached_kernel.py").write_text(KERNEL_SOURCE)

    def unload_modules():
        sys.modules.pop("cached_helpers", None)
        sys.modules.pop("cached_kernel", None)

    def run_with_helpers(helper_source):
        (tmp_path / "cached_helpers.py").write_text(helper_source)
        unload_modules()
        importlib.invalidate_caches()
        module = importlib.import_module("cached_kernel")
        compilations = []
        with notify_on_compile(lambda: compilations.append(True)):
            result = module.compute_result(module.cached_helpers.Pair(first=3, second=4))
        return result, compilations == [True]

    yield run_with_helpers
    unload_modules()


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_result"),
    [
        ("scale_value(value) + 1", "scale_value(value) + 2", 108),
        ("FACTOR * value", "FACTOR + value", 106),
        ("FACTOR = 2", "FACTOR = 3", 110),
        ("OFFSET = 100", "OFFSET = 200", 207),
        ("first: int\n    second: int", "second: int\n    first: int", 107),
    ],
    ids=["helper", "nested helper", "helper constant", "module attribute", "field order"],
)
def test_changed_dependency_recompiles_kernel(run_kernel, old_text, new_text, expected_result):
    assert run_kernel(HELPER_SOURCE) == (107, True)
    assert run_kernel(HELPER_SOURCE.replace(old_text, new_text)) == (expected_result, True)


def test_unrelated_change_keeps_cached_kernel(run_kernel):
    assert run_kernel(HELPER_SOURCE) == (107, True)
    assert run_kernel(HELPER_SOURCE) == (107, False)
    assert run_kernel("# A comment.\n" + HELPER_SOURCE.replace("return 7", "return 8")) == (107, False)
