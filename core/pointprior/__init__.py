"""Classify LiDAR with a neural network, then correct the labels with knowledge of the world."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from pointprior.runtime.errors import Cancelled, InputError, OutputError, PointpriorError

if TYPE_CHECKING:
    from pointprior import mrf
    from pointprior.api import (
        audit,
        batch,
        classify,
        evaluate,
        features,
        fit,
        read,
        refine,
        simulate,
        spread,
        sweep,
        terrain,
        train,
        write,
    )
    from pointprior.data.class_scheme import ClassScheme
    from pointprior.data.cloud import Cloud
    from pointprior.data.metrics import Scores
    from pointprior.execution.result import Batch, Result
    from pointprior.knowledge.loader import load_knowledge
    from pointprior.knowledge.schema import Knowledge
    from pointprior.models.model_file import Model, load_model

__version__ = "0.2.0"
__all__ = [
    "Batch",
    "Cancelled",
    "ClassScheme",
    "Cloud",
    "InputError",
    "Knowledge",
    "Model",
    "OutputError",
    "PointpriorError",
    "Result",
    "Scores",
    "audit",
    "batch",
    "classify",
    "evaluate",
    "features",
    "fit",
    "load_knowledge",
    "load_model",
    "mrf",
    "read",
    "refine",
    "simulate",
    "spread",
    "sweep",
    "terrain",
    "train",
    "write",
]

_MODULE_BY_NAME = {
    "Batch": "execution.result",
    "ClassScheme": "data.class_scheme",
    "Cloud": "data.cloud",
    "Knowledge": "knowledge.schema",
    "Model": "models.model_file",
    "Result": "execution.result",
    "Scores": "data.metrics",
    "load_knowledge": "knowledge.loader",
    "load_model": "models.model_file",
}
"""The other names of `__all__` are in `api`."""


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that `import pointprior` loads neither numba nor torch."""
    if name == "mrf":
        return import_module("pointprior.mrf")
    if name in __all__:
        return getattr(import_module(f"pointprior.{_MODULE_BY_NAME.get(name, 'api')}"), name)
    # `from pointprior import subpackage` asks here first, possibly while the registry is being imported.
    if (
        name.isidentifier()
        and not name.startswith("_")
        and not find_spec(f"pointprior.{name}")
        and name in _list_stage_names()
    ):
        return import_module("pointprior.api").create_stage_function(name)
    raise AttributeError(f"module 'pointprior' has no attribute '{name}'")


def __dir__() -> list[str]:
    return sorted({*__all__, *_list_stage_names()})


def _list_stage_names() -> list[str]:
    return list(import_module("pointprior.stages.registry").STAGES)
