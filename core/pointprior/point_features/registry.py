"""The registry of point features. Importing it loads neither numba nor torch.

To add features, write a `FeatureFunction` in a module of this package and add an entry to `FEATURES`. They are then
available to the `features` command, to rules and as network inputs.
"""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from pointprior.point_features.feature_cloud import FeatureCloud

type FeatureFunction = Callable[[FeatureCloud, Sequence[str], float], Mapping[str, np.ndarray]]
"""Takes a cloud, the requested feature names and a radius in metres, and returns arrays in tree order by name.

It may return more of its features than were requested; all are cached.
"""


@dataclass(frozen=True)
class FeatureComputation:
    """One computation, which yields one or more features."""

    feature_names: tuple[str, ...]
    function: str
    """The `FeatureFunction` as `module:name`. It is imported on first use."""
    takes_radius: bool = False
    """Whether the feature names accept a radius suffix, as in `planarity_50cm`."""
    uses_terrain: bool = False
    """Whether a tile needs terrain context points from beyond its buffer."""

    def load_function(self) -> FeatureFunction:
        return pkgutil.resolve_name(self.function)


# The covariance kernel fills its output in this order.
COVARIANCE_FEATURES = (
    "neighbour_count",
    "height_variation",
    "linearity",
    "planarity",
    "sphericity",
    "anisotropy",
    "omnivariance",
    "eigenentropy",
    "eigenvalue_sum",
    "surface_variation",
    "verticality",
    "roughness",
    "normal_x",
    "normal_y",
    "normal_z",
)

TERRAIN_CONTEXT_FEATURES = {
    f"context_{group}": group for group in ("ground", "water", "building", "bridge", "noise", "vegetation")
}
"""The terrain network's probability of a class, by feature name."""

FEATURES: dict[str, FeatureComputation] = {
    "terrain": FeatureComputation(
        ("relative_elevation", "height_above_cell", "terrain_confidence", *TERRAIN_CONTEXT_FEATURES),
        "pointprior.point_features.terrain.estimation:compute_cloud_terrain_features",
        uses_terrain=True,
    ),
    "normalised_z": FeatureComputation(("normalised_z",), "pointprior.point_features.height:compute_normalised_z"),
    "covariance": FeatureComputation(
        COVARIANCE_FEATURES, "pointprior.point_features.covariance:compute_cloud_covariance_features", takes_radius=True
    ),
    "cylinder": FeatureComputation(
        ("height_above_lowest", "height_range"),
        "pointprior.point_features.height:compute_cylinder_heights",
        takes_radius=True,
    ),
}


def find_computation(feature: str) -> FeatureComputation | None:
    """Return the entry of `FEATURES` that yields `feature`, a name without a radius suffix."""
    for computation in FEATURES.values():
        if feature in computation.feature_names:
            return computation
    return None
