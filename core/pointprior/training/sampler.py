"""Draws training batches of augmented crops, balanced by group, site and class."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from pointprior.models.batch import Batch, build_batch, concatenate_batches
from pointprior.models.config import ModelConfig
from pointprior.refinement.groundings import Groundings
from pointprior.refinement.kenn import Kenn
from pointprior.training.augmentation.crop import augment_crop
from pointprior.training.augmentation.roles import ClassRoles
from pointprior.training.augmented_scenes import compute_site_balanced_weights
from pointprior.training.labelled_points import expand_class_masks
from pointprior.training.recipe import Recipe
from pointprior.training.tile_cache import RULE_INPUT_PREFIX, CachedTile, Crop

_THINNING_PROBABILITY = 0.4
_MIN_THINNED_POINT_COUNT = 200
_WINDOW_OVERSIZE = 1.3  # the window is read wider than needed, because it may extend past the tile
_CORRECTION_QUERY_FRACTION = 0.3  # of crop_voxels
_CENTRE_JITTER = 0.2  # standard deviation, as a fraction of the half width


class TrainingBatch(NamedTuple):
    batch: Batch
    allowed: torch.Tensor
    """(points, classes): the classes that each point's label permits."""
    groundings: Groundings | None


def _compute_sampling_probabilities(tiles: Sequence[CachedTile], recipe: Recipe) -> np.ndarray:
    """Return the probability (tile, category) that a crop is centred on a point of that category in that tile."""
    data = recipe.data
    augmented_share = data.augmented_share if data.augmented_scenes else 0
    group_shares = {
        "simulated": data.simulated_share,
        "augmented": (1 - data.simulated_share) * augmented_share,
        "real": (1 - data.simulated_share) * (1 - augmented_share),
    }
    group_shares["corrections"] = group_shares["real"]
    counts = np.array([tile.category_counts for tile in tiles], float)
    probabilities = np.zeros_like(counts)
    for group, share in group_shares.items():
        indices = [index for index, tile in enumerate(tiles) if tile.group == group]
        if not indices:
            continue
        totals = counts[indices].sum(0)
        category_weights = np.where(totals > 0, totals ** (1 - recipe.training.rare_sampling), 0)
        tile_weights = compute_site_balanced_weights([tiles[index].site for index in indices], counts[indices])
        tile_fractions = tile_weights / np.maximum(tile_weights.sum(0), 1e-9)
        probabilities[indices] = max(share, 1e-9) * category_weights / category_weights.sum() * tile_fractions
    return probabilities / probabilities.sum()


class CropSampler:
    def __init__(self, tiles: Sequence[CachedTile], config: ModelConfig, recipe: Recipe, kenn: Kenn | None) -> None:
        self._tiles = tiles
        self._config = config
        self._recipe = recipe
        self._kenn = kenn
        self._roles = ClassRoles.from_scheme(config.scheme, config.codes)
        self._cumulative_probabilities = _compute_sampling_probabilities(tiles, recipe).cumsum()

    def get_class_counts(self) -> np.ndarray:
        return np.sum([tile.category_counts[:-1] for tile in self._tiles], 0)

    def draw_batch(self, step: int, stream: int = 0) -> TrainingBatch:
        """Return the batch of `step`. It depends on the seed, `step` and `stream` alone, so a run can be resumed."""
        random = np.random.default_rng([self._recipe.seed, step, stream])
        batches = []
        class_masks = []
        groundings = []
        for _ in range(self._recipe.training.batch):
            tile, category = self._draw_tile(random)
            crop = self._draw_crop(tile, category, random)
            augment_crop(crop, self._config, self._recipe.training, self._roles, random)
            inputs = {name: values for name, values in crop.inputs.items() if name in self._config.inputs}
            queries = self._draw_corrected_points(crop, random) if tile.group == "corrections" else None
            batch, query_indices = build_batch(crop.xyz, inputs, self._config, int(random.integers(2**31)), queries)
            batches.append(batch)
            class_masks.append(crop.class_masks[query_indices])
            if self._kenn is not None:
                features = {
                    name: crop.inputs[RULE_INPUT_PREFIX + name][query_indices, 0] for name in self._kenn.features
                }
                groundings.append(self._kenn.build_groundings(crop.xyz[query_indices], features))
        allowed = torch.from_numpy(expand_class_masks(np.concatenate(class_masks), len(self._config.codes)))
        return TrainingBatch(
            concatenate_batches(batches), allowed, Groundings.concatenate(groundings) if groundings else None
        )

    def _draw_corrected_points(self, crop: Crop, random: np.random.Generator) -> np.ndarray | None:
        """Repeat the few corrected points of `crop`, so that they have a fixed share of the loss."""
        indices = np.flatnonzero(crop.class_masks)
        query_count = int(_CORRECTION_QUERY_FRACTION * self._recipe.training.crop_voxels)
        return random.choice(indices, query_count) if len(indices) else None

    def _draw_tile(self, random: np.random.Generator) -> tuple[CachedTile, int]:
        """Return a tile, and the category of the point to centre a crop on."""
        quantile = random.random() * self._cumulative_probabilities[-1]
        flat_index = int(np.searchsorted(self._cumulative_probabilities, quantile, "right"))
        tile_index, category = divmod(flat_index, len(self._config.codes) + 1)
        return self._tiles[tile_index], category

    def _draw_crop(self, tile: CachedTile, category: int, random: np.random.Generator) -> Crop:
        training = self._recipe.training
        kept_fraction = training.thinnest ** random.random() if random.random() < _THINNING_PROBABILITY else 1.0
        points_per_voxel = 1 + (tile.density / tile.voxel_density - 1) * kept_fraction
        point_count = int(training.crop_voxels * points_per_voxel)
        half_width = _WINDOW_OVERSIZE / 2 * np.sqrt(point_count / kept_fraction / tile.density)
        centre = tile.draw_centre(category, random) + random.normal(0, _CENTRE_JITTER * half_width, 2)
        crop = tile.read_crop(centre, half_width)
        while len(crop.xyz) < 2:
            half_width = 2 * half_width + self._config.voxel_size
            crop = tile.read_crop(centre, half_width)

        indices = np.arange(len(crop.xyz))
        if kept_fraction < 1 and len(indices) * kept_fraction >= _MIN_THINNED_POINT_COUNT:
            indices = np.flatnonzero(random.random(len(indices), np.float32) < kept_fraction)
        if len(indices) > point_count:
            distances = np.maximum(np.abs(crop.xyz[indices, 0]), np.abs(crop.xyz[indices, 1]))
            indices = indices[distances <= np.partition(distances, point_count - 1)[point_count - 1]]
        return crop.select(indices)
