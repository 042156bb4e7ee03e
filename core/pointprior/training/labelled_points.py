"""Points whose labels are sets of classes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

UNLABELLED = np.uint64(0)


def build_class_mask(model_codes: Sequence[int], codes: Iterable[int]) -> np.uint64:
    """Return the mask with bit i set for each `model_codes[i]` that is in `codes`."""
    return np.uint64(sum(1 << model_codes.index(code) for code in set(codes) if code in model_codes))


def compute_class_indices(class_masks: np.ndarray) -> np.ndarray:
    """Return the class index of each mask that has exactly one bit set, and -1 for the others."""
    lower_bit_count = np.bitwise_count(class_masks - np.uint64(1)).astype(np.int16)
    return np.where(np.bitwise_count(class_masks) == 1, lower_bit_count, np.int16(-1))


def expand_class_masks(class_masks: np.ndarray, class_count: int) -> np.ndarray:
    """Return a boolean array (points, `class_count`) of the classes that each mask allows."""
    mask_bytes = class_masks.astype("<u8").view(np.uint8).reshape(-1, 8)
    return np.unpackbits(mask_bytes, axis=1, count=class_count, bitorder="little").view(bool)


@dataclass(frozen=True, eq=False)
class LabelledPoints:
    xyz: np.ndarray
    dimensions: dict[str, np.ndarray]
    class_masks: np.ndarray
    """uint64. Bit i is set if the point may belong to the model's class i. 0 marks a point that is not trained on."""

    def __len__(self) -> int:
        return len(self.xyz)

    def select(self, selection: np.ndarray) -> Self:
        """Return the points at `selection`, which is a boolean mask or an index array."""
        indices = np.flatnonzero(selection) if selection.dtype == bool else selection
        dimensions = {name: values[indices] for name, values in self.dimensions.items()}
        return type(self)(np.take(self.xyz, indices, 0), dimensions, self.class_masks[indices])

    def with_xyz(self, xyz: np.ndarray) -> Self:
        return replace(self, xyz=xyz)

    def with_height_offsets(self, offsets: np.ndarray) -> Self:
        xyz = self.xyz.copy()
        xyz[:, 2] += offsets
        return self.with_xyz(xyz)

    def append(self, xyz: np.ndarray, class_masks: np.ndarray | np.uint64, random: np.random.Generator) -> Self:
        """Add the points `xyz`. Their other dimensions are copied from random existing points."""
        donors = random.integers(len(self), size=len(xyz))
        dimensions = {name: np.concatenate([values, values[donors]]) for name, values in self.dimensions.items()}
        masks = np.concatenate([self.class_masks, np.broadcast_to(class_masks, len(xyz))])
        return type(self)(np.concatenate([self.xyz, xyz]), dimensions, masks)

    def is_only(self, class_mask: np.uint64) -> np.ndarray:
        """Return a mask of the labelled points whose whole label set lies within `class_mask`."""
        return (self.class_masks != UNLABELLED) & (self.class_masks & ~class_mask == 0)

    def save(self, directory: Path) -> None:
        np.save(directory / "xyz.npy", self.xyz)
        self.save_class_masks(directory, self.class_masks)
        for index, values in enumerate(self.dimensions.values()):
            np.save(directory / f"dimension_{index}.npy", values)

    @staticmethod
    def save_class_masks(directory: Path, class_masks: np.ndarray) -> None:
        np.save(directory / "class_masks.npy", class_masks)

    @classmethod
    def load(cls, directory: Path, dimension_names: Sequence[str]) -> Self:
        """Return the points that `save` wrote. The coordinates and dimensions are read-only memory maps."""

        def load_array(stem: str) -> np.ndarray:
            return np.asarray(np.load(directory / f"{stem}.npy", mmap_mode="r"))

        dimensions = {name: load_array(f"dimension_{index}") for index, name in enumerate(dimension_names)}
        return cls(load_array("xyz"), dimensions, np.load(directory / "class_masks.npy"))
