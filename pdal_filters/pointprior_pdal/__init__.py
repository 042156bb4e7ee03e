"""pointprior's stages as PDAL `filters.python` stages."""

import importlib
import sys
from pathlib import Path

# laspy imports pyproj if it can. The copy of PROJ in pyproj's wheel then crashes PDAL, which has loaded another.
if "pyproj" not in sys.modules:
    sys.modules["pyproj"] = None  # type: ignore[assignment]  # makes `import pyproj` raise ImportError
    try:
        importlib.import_module("laspy")
    finally:
        del sys.modules["pyproj"]

from pointprior.map_layers.layer_set import MapLayerSet
from pointprior_pdal.stage import bind

# The same holds for GDAL and GEOS. `sys.executable` may be PDAL itself, so the interpreter is taken from the prefix.
_INTERPRETER_NAMES = ("python.exe", "Scripts/python.exe") if sys.platform == "win32" else ("bin/python3", "bin/python")
_INTERPRETER_PATHS = [Path(sys.prefix, name) for name in _INTERPRETER_NAMES]
MapLayerSet.child_interpreter = str(next(filter(Path.exists, _INTERPRETER_PATHS), sys.executable))

__all__ = ["bind"]
