"""Runs the layer readers in a child process, for a host that has loaded its own GDAL, PROJ or GEOS.

The wheels of pyogrio, rasterio, pyproj and shapely contain other builds of those libraries. In PDAL's process the
dynamic linker mixes the symbols of both builds, and the process crashes.
"""

import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pointprior.runtime.errors import InputError, PointpriorError

_MAX_QUOTED_ERROR_LENGTH = 300


def call_in_child_process[ResultT](interpreter: str, function: Callable[..., ResultT], *arguments: Any) -> ResultT:
    """Return `function(*arguments)` from a new process of `interpreter`. An `InputError` is raised again here."""
    with tempfile.TemporaryDirectory(prefix="pointprior-") as directory:
        exchange_path = Path(directory) / "call.pickle"
        exchange_path.write_bytes(pickle.dumps((function, arguments)))
        # -P keeps the working directory out of the module search path.
        command = [interpreter, "-P", "-m", __name__, str(exchange_path)]
        process = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
        if process.returncode:
            raise PointpriorError(
                f"the process that runs the GIS libraries ended with code {process.returncode} "
                f"({process.stderr.strip()[-_MAX_QUOTED_ERROR_LENGTH:]}); run `pointprior doctor` in this environment"
            )
        outcome = pickle.loads(exchange_path.read_bytes())
    if isinstance(outcome, InputError):
        raise outcome
    return outcome


def _serve_call(exchange_path: Path) -> None:
    function, arguments = pickle.loads(exchange_path.read_bytes())
    try:
        outcome = function(*arguments)
    except InputError as error:
        outcome = error
    exchange_path.write_bytes(pickle.dumps(outcome))


if __name__ == "__main__":
    _serve_call(Path(sys.argv[1]))
