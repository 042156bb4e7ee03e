"""The location of the repository, and the handling of optional test dependencies."""

import os
from pathlib import Path

import pytest

REPOSITORY_ROOT = Path(__file__).parents[2]


def skip_or_fail(reason):
    """Skip a test whose dependency is missing. With POINTPRIOR_TEST_ALL=1, as in CI, fail it instead."""
    if os.environ.get("POINTPRIOR_TEST_ALL") == "1":
        pytest.fail(reason)
    pytest.skip(reason)
