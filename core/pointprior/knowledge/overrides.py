"""Applies the smoothing options of a command to its knowledge."""

from collections.abc import Mapping

from pointprior.knowledge.schema import Knowledge
from pointprior.runtime.errors import InputError

SMOOTHING_OPTIONS = ("strength", "neighbours", "falloff", "penalty", "sweeps", "tolerance")


def override_smoothing(knowledge: Knowledge, overrides: Mapping[str, float | None]) -> Knowledge:
    """Return a copy with the `overrides` that are not None. Raises `InputError` for a `penalty` that has no effect."""
    values = {name: value for name, value in overrides.items() if value is not None}
    smoothing = knowledge.smoothing
    if "penalty" in values and not (smoothing.unreliable or smoothing.touches_only):
        raise InputError(
            f"`penalty` = {values['penalty']:g} would have no effect, because the knowledge marks no pair of classes "
            "as unreliable; use a knowledge file with `unreliable` or `touches_only`, or set `strength` instead"
        )
    return knowledge.with_overrides(**values)
