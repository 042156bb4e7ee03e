"""Turns a recipe's augmented scenes into labelled rasters for the terrain network."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from pointprior.data.class_scheme import ClassScheme
from pointprior.point_features.terrain.candidates import SURFACE_GROUPS, create_network_raster, find_candidates
from pointprior.point_features.terrain.columns import EMPTY
from pointprior.point_features.terrain.estimation import select_network_cell_size
from pointprior.point_features.terrain.raster import Raster
from pointprior.runtime.progress import Progress
from pointprior.spatial.voxel_grid import estimate_density
from pointprior.training.augmentation.roles import ClassRoles
from pointprior.training.augmented_scenes import AugmentedScene, plan_augmented_scenes
from pointprior.training.class_selection import ClassSelection
from pointprior.training.datasets.sources import list_sources
from pointprior.training.label_narrowing import narrow_by_height
from pointprior.training.labelled_points import build_class_mask
from pointprior.training.recipe import Recipe
from pointprior.training.source_tiles import SourceCache, SourceTile
from pointprior.training.workers import map_in_workers

RASTER_SIZES = (64, 96, 128, 192, 256)
"""Scenes are padded or clipped to a square of one of these sizes in cells, so that they can be batched."""
_DENSITY_JITTER = 1.6  # so that the network sees both cell sizes near the density at which they switch


class LabelledRaster(NamedTuple):
    """One raster, or several stacked along a new first axis."""

    planes: torch.Tensor
    group_masks: torch.Tensor
    """uint8 (candidate, x, y). Bit i is set if the candidate may belong to `SURFACE_GROUPS[i]`."""
    cell_size: torch.Tensor


@dataclass(frozen=True)
class _RasterBuilder:
    classes: ClassSelection
    roles: ClassRoles

    def label_tile(self, tile: SourceTile) -> None:
        points = tile.load_points()
        class_masks = self.classes.build_mask_table(tile)[points.dimensions["classification"]]
        tile.save_class_masks(narrow_by_height(points.xyz, class_masks, self.roles))

    def build_raster(self, scene: AugmentedScene) -> tuple[np.ndarray, np.ndarray, float]:
        points = scene.create_points(self.roles)
        jitter = _DENSITY_JITTER ** np.random.default_rng([*scene.seed, 1]).uniform(-1, 1)
        cell_size = select_network_cell_size(estimate_density(points.xyz) * jitter)
        cover = create_network_raster(points.xyz, cell_size)
        size = next((size for size in RASTER_SIZES if size >= max(cover.shape)), RASTER_SIZES[-1])
        clipped_cells = np.maximum(np.array(cover.shape) - size, 0) // 2
        origin = np.array([cover.min_x, cover.min_y]) + clipped_cells * cell_size
        offsets = points.xyz[:, :2] - origin
        points = points.select(((offsets >= 0) & (offsets < size * cell_size)).all(1))
        candidates = find_candidates(Raster(origin[0], origin[1], cell_size, (size, size)), points.xyz)
        point_indices = candidates.point_indices.T.reshape(-1, size, size)
        group_masks = self._convert_to_group_masks(points.class_masks[point_indices]) * (point_indices != EMPTY)
        return candidates.planes, group_masks, cell_size

    def _convert_to_group_masks(self, class_masks: np.ndarray) -> np.ndarray:
        group_masks = np.zeros(class_masks.shape, np.uint8)
        remaining_codes = set(self.classes.codes)
        for bit, group in enumerate(SURFACE_GROUPS):
            is_last = group == SURFACE_GROUPS[-1]
            codes = set(remaining_codes if is_last else self.classes.scheme.get_role_codes(group))
            remaining_codes -= codes
            is_member = class_masks & build_class_mask(self.classes.codes, codes) != 0
            group_masks |= is_member.astype(np.uint8) << bit
        return group_masks


def build_raster_dataset(
    recipe: Recipe, directory: Path, worker_count: int, device: torch.device
) -> list[LabelledRaster]:
    """Return a stack of rasters on `device` for each size that occurs."""
    scheme = ClassScheme.load(recipe.data.scheme)
    sources = [source for source in list_sources(recipe.data, scheme, recipe.seed) if source.role != "validation"]
    source_cache = SourceCache(directory, scheme.get_codes(*recipe.data.drop), ())
    tiles = source_cache.add_sources(sources, worker_count, Progress())
    classes = ClassSelection.from_tiles(tiles, recipe, scheme, None)
    builder = _RasterBuilder(classes, ClassRoles.from_scheme(scheme, classes.codes))
    list(map_in_workers(builder.label_tile, tiles, worker_count))

    rasters_by_size: dict[int, list[LabelledRaster]] = {}
    for arrays in map_in_workers(builder.build_raster, plan_augmented_scenes(tiles, recipe), worker_count):
        raster = LabelledRaster(*(torch.as_tensor(values, device=device) for values in arrays))
        rasters_by_size.setdefault(raster.planes.shape[-1], []).append(raster)
    return [LabelledRaster(*map(torch.stack, zip(*rasters, strict=True))) for rasters in rasters_by_size.values()]
