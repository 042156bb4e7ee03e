"""pointprior in CloudCompare and CloudComPy.

The modules of this directory run in the host, and need only its Python and numpy. The package `child` runs in the
engine's process, which does the work and shows the dialogs: any Qt binding but its own would crash CloudCompare.
"""

from pointprior_bridge.errors import Cancelled, EngineError

from .scripting import classify, features, refine, run_action, spread

__all__ = ["Cancelled", "EngineError", "classify", "features", "refine", "run_action", "spread"]
