"""The actions for scripts. Each takes a CloudComPy or pycc cloud, changes its fields, and returns the run's report."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from pointprior_bridge.errors import EngineError
from pointprior_bridge.protocol import ProgressCallback

from .exchange import run_in_engine
from .host_cloud import wrap_entity


def run_action(
    action: str,
    cloud: Any,
    *,
    source: str | Path | None = None,
    progress: ProgressCallback | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Run any stage, `spread` or `relabel` on `cloud`, and return the report.

    Args:
        action: The name of the action, such as "classify".
        cloud: A CloudComPy or pycc ccPointCloud.
        source: The file that `cloud` was loaded from. Its header gives the CRS, the units and the LAS point format,
            none of which CloudComPy exposes.
        progress: Called with a stage's name and its completed fraction. It cancels by returning False.
        **options: The options of the command line.

    Raises:
        Cancelled: `progress` returned False.
        EngineError: The action failed. The cloud is unchanged.
    """
    if source is not None and not Path(source).is_file():
        raise EngineError(f"`source` is {source}, which does not exist. Give the file that the cloud was loaded from.")
    host_cloud = wrap_entity(cloud, None if source is None else str(source))
    if host_cloud is None:
        raise EngineError(f"`cloud` must be a CloudComPy or pycc ccPointCloud, got a {type(cloud).__name__}.")
    json_options = json.loads(json.dumps(options, default=_convert_to_json))
    return run_in_engine(action, [host_cloud], json_options, progress)["reports"][0]


def _convert_to_json(value: Any) -> Any:
    """Convert a numpy value or a path."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def classify(cloud: Any, **options: Any) -> dict[str, Any]:
    """Label the points with a network. See `run_action`."""
    return run_action("classify", cloud, **options)


def refine(cloud: Any, **options: Any) -> dict[str, Any]:
    """Correct the cloud's class probabilities or labels. See `run_action`."""
    return run_action("refine", cloud, **options)


def spread(cloud: Any, **options: Any) -> dict[str, Any]:
    """Lock the labels that have changed since the last run, and propagate them. See `run_action`."""
    return run_action("spread", cloud, **options)


def features(cloud: Any, **options: Any) -> dict[str, Any]:
    """Add geometric features as fields. See `run_action`."""
    return run_action("features", cloud, **options)
