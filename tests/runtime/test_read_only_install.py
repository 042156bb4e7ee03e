import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pointprior

COMPILE_ONE_KERNEL = """
import numpy
from pointprior.runtime.jit import notify_on_compile
from pointprior.spatial.hashing import hash_points

with notify_on_compile(lambda: print("compiling")):
    hash_points(numpy.zeros((1, 3)), 0)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="moves the user's cache with XDG_CACHE_HOME")
def test_read_only_install_compiles_once_without_a_compiler(tmp_path):
    package_directory = Path(pointprior.__file__).parent
    shutil.copytree(package_directory, tmp_path / "pointprior", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "pointprior" / "spatial" / "__pycache__").touch()  # a file, so that even root cannot write into it
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache"), "PATH": ""}
    command = [sys.executable, "-c", COMPILE_ONE_KERNEL]
    assert [subprocess.check_output(command, env=environment, text=True) for _ in range(2)] == ["compiling\n", ""]
