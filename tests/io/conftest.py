import os
from pathlib import Path

import pytest

from support.environment import REPOSITORY_ROOT, skip_or_fail


@pytest.fixture(scope="session")
def pdal_program():
    """The path of the real `pdal` program."""
    prefix = Path(os.environ.get("POINTPRIOR_PDAL", REPOSITORY_ROOT / ".hosts" / "pdal"))
    program = prefix / "bin" / "pdal"
    if not program.exists():
        skip_or_fail(f"{program} does not exist; set POINTPRIOR_PDAL to the prefix of a PDAL environment")
    return program
