"""Decides which classes a model learns, and which of them each label in a file stands for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pointprior.data.class_scheme import MAX_CLASSES, ClassScheme
from pointprior.models.config import ModelConfig
from pointprior.runtime.errors import InputError
from pointprior.training.labelled_points import build_class_mask
from pointprior.training.recipe import DataConfig, Recipe
from pointprior.training.source_tiles import SourceTile

_UNUSED_ZERO_NAMES = ("class_0", "never_classified")


def _find_ignored_codes(data: DataConfig, scheme: ClassScheme) -> set[int]:
    if data.corrections_only:  # 0 stands for the points that are not locked
        return {0, *scheme.get_codes(*data.ignore or ())}
    if data.ignore is not None:
        return set(scheme.get_codes(*data.ignore))
    return {0} if scheme.get_name(0) in _UNUSED_ZERO_NAMES and not data.classes else set()


def get_label_sets(tile: SourceTile, data: DataConfig, scheme: ClassScheme) -> dict[int, set[int]]:
    """Return, for each label in `tile`, the codes that it stands for after `remap`, `ignore` and `classes`."""
    remap = scheme.build_lookup_table(data.remap.items())
    usable_codes = set(scheme.get_codes(*data.classes) or range(256)) - _find_ignored_codes(data, scheme)
    return {
        label: {remap[code] for code in tile.source.label_sets.get(label, (label,))} & usable_codes
        for label in np.flatnonzero(tile.label_counts).tolist()
    }


def _get_inherited_codes(recipe: Recipe, scheme: ClassScheme, initial: ModelConfig | None) -> set[int]:
    """Return the classes of `start_from` that keep their meaning, unless the recipe lists its classes."""
    if initial is None or recipe.data.classes:
        return set()
    remap = scheme.build_lookup_table(recipe.data.remap.items())
    codes = {code for code in initial.codes if is_same_class(code, initial.scheme, scheme)}
    return {code for code in codes if remap[code] == code} - _find_ignored_codes(recipe.data, scheme)


def is_same_class(code: int, initial_scheme: ClassScheme, scheme: ClassScheme) -> bool:
    return scheme.get_name(code) in (initial_scheme.get_name(code), f"class_{code}")


@dataclass(frozen=True)
class ClassSelection:
    scheme: ClassScheme
    codes: tuple[int, ...]
    merged_classes: dict[int, int]
    absent_codes: tuple[int, ...]
    """Classes inherited from `start_from` of which the training data has no label."""
    data: DataConfig

    @classmethod
    def from_tiles(
        cls, tiles: Sequence[SourceTile], recipe: Recipe, scheme: ClassScheme, initial: ModelConfig | None
    ) -> Self:
        data = recipe.data
        training_tiles = [tile for tile in tiles if tile.source.role != "validation"]
        present_codes: set[int] = set()
        for tile in training_tiles:
            tile_codes = set().union(*get_label_sets(tile, data, scheme).values())
            if not tile_codes and tile.source.role != "simulated" and not data.corrections_only:
                raise InputError(f"{tile.source.name}: has no labels to learn from; check `classes` and `ignore`")
            present_codes |= tile_codes
        if not present_codes:
            raise InputError("`corrections_only` found no labelled point with a nonzero `locked`; lock the corrections")
        inherited_codes = _get_inherited_codes(recipe, scheme, initial)
        codes = present_codes | inherited_codes
        if data.augmented_scenes or data.simulated_variants:  # the augmentations create noise
            codes |= set(scheme.get_role_codes("noise")) & set(scheme.get_codes(*data.classes))

        missing_names = [scheme.get_name(code) for code in scheme.get_codes(*data.classes) if code not in codes]
        if missing_names:
            raise InputError(f"the training data has no {', '.join(missing_names)}; add some, or change `classes`")
        if not 2 <= len(codes) <= MAX_CLASSES:
            raise InputError(f"the training data has {len(codes)} class(es); a model needs 2 to {MAX_CLASSES}")

        # A class that the user's own files label apart is no longer merged.
        inherited_merges = initial.merged_classes if initial else {}
        merges = {code: target for code, target in inherited_merges.items() if code not in present_codes}
        merges |= {scheme.get_code(name): scheme.get_code(target) for name, target in recipe.network.merged.items()}
        merges = {code: target for code, target in merges.items() if code in codes and target in codes}
        return cls(scheme, tuple(sorted(codes)), merges, tuple(sorted(inherited_codes - present_codes)), data)

    def build_mask_table(self, tile: SourceTile) -> np.ndarray:
        """Return the class mask of each of the 256 labels in `tile`."""
        table = np.zeros(256, np.uint64)
        for label, codes in get_label_sets(tile, self.data, self.scheme).items():
            if tile.source.role != "simulated":  # a survey's `other` includes the classes that are merged into it
                codes |= {code for code, target in self.merged_classes.items() if target in codes}
            table[label] = build_class_mask(self.codes, codes)
        return table

    def build_truth_table(self, tile: SourceTile) -> np.ndarray:
        """Return the delivered code of each label in `tile`, or -1 where it is ignored or stands for several."""
        table = np.full(256, -1, np.int16)
        for label, codes in get_label_sets(tile, self.data, self.scheme).items():
            delivered_codes = {self.merged_classes.get(code, code) for code in codes}
            if len(delivered_codes) == 1:
                table[label] = delivered_codes.pop()
        return table
