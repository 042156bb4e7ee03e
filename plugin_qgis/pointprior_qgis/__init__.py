"""pointprior as a QGIS Processing provider. It needs only QGIS's Python; the engine does the work."""

from typing import Any


def classFactory(interface: Any) -> Any:
    """The entry point that QGIS calls. `interface` is None in qgis_process."""
    from .plugin import Plugin

    return Plugin(interface)
