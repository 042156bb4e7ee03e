"""Finds an action by name. Every stage is an action."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pointprior.hosts.job import Job
from pointprior.runtime.errors import InputError, format_unknown_name
from pointprior.stages.registry import STAGES
from pointprior_cloudcompare.child.actions.editing import relabel_clouds, spread_corrections
from pointprior_cloudcompare.child.actions.evaluate import evaluate_fields
from pointprior_cloudcompare.child.actions.learning import fit_knowledge, train_model
from pointprior_cloudcompare.child.actions.stage import run_stage
from pointprior_cloudcompare.child.remote_cloud import RemoteCloud

type Action = Callable[[Job, list[RemoteCloud], dict[str, Any]], dict[str, Any]]

_OTHER_ACTIONS: dict[str, Action] = {
    "relabel": relabel_clouds,
    "spread": spread_corrections,
    "fit": fit_knowledge,
    "train": train_model,
    "evaluate": evaluate_fields,
}


def find_action(name: str) -> Action:
    if name in STAGES:
        return partial(run_stage, name)
    if name not in _OTHER_ACTIONS:
        raise InputError(format_unknown_name("action", name, [*STAGES, *_OTHER_ACTIONS]))
    return _OTHER_ACTIONS[name]
