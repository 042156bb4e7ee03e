"""Plans the augmented scenes of a recipe, and creates each from its source tile."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pointprior.training.augmentation.roles import ClassRoles
from pointprior.training.augmentation.scene import augment_scene
from pointprior.training.labelled_points import LabelledPoints
from pointprior.training.recipe import Recipe
from pointprior.training.source_tiles import SourceTile

_SEED_STREAM = 1  # keeps these draws apart from those of the crops


class AugmentedScene(NamedTuple):
    tile: SourceTile
    seed: tuple[int, ...]

    def create_points(self, roles: ClassRoles) -> LabelledPoints:
        return augment_scene(self.tile.load_points(), self.tile.density, roles, np.random.default_rng(self.seed))


def compute_site_balanced_weights(sites: Sequence[str], counts: np.ndarray) -> np.ndarray:
    """Weigh each site by the square root of its total count, and share that among its rows by their `counts`.

    A large site teaches little more than a small one, because its points resemble each other.
    """
    site_indices = np.unique(sites, return_inverse=True)[1]
    site_totals = np.zeros((len(set(sites)), *counts.shape[1:]))
    np.add.at(site_totals, site_indices, counts)
    return counts / np.sqrt(np.maximum(site_totals[site_indices], 1))


def plan_augmented_scenes(tiles: Sequence[SourceTile], recipe: Recipe) -> list[AugmentedScene]:
    data = recipe.data
    real_tiles = [tile for tile in tiles if tile.source.role in ("train", "manifest")]
    chosen_tiles = [tile for tile in tiles if tile.source.role == "simulated"] * data.simulated_variants
    if real_tiles and data.augmented_scenes:
        point_counts = np.array([tile.point_count for tile in real_tiles])
        weights = compute_site_balanced_weights([tile.source.site for tile in real_tiles], point_counts)
        quantiles = (np.arange(data.augmented_scenes) + 0.5) / data.augmented_scenes
        chosen_tiles += [real_tiles[index] for index in np.searchsorted(np.cumsum(weights) / weights.sum(), quantiles)]
    return [AugmentedScene(tile, (recipe.seed, index, 0, _SEED_STREAM)) for index, tile in enumerate(chosen_tiles)]
