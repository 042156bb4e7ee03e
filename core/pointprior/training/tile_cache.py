"""Training tiles with their network inputs, on disk in a layout from which a crop is a few sequential reads."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from pointprior.models.inputs import NETWORK_HEIGHT_FEATURE, InputArrays, compute_point_inputs
from pointprior.point_features.feature_cloud import FeatureCloud
from pointprior.point_features.names import HEIGHT_FEATURE
from pointprior.spatial.voxel_grid import compute_voxel_indices
from pointprior.training.labelled_points import UNLABELLED, compute_class_indices

type TileGroup = Literal["real", "augmented", "simulated", "corrections"]

RULE_INPUT_PREFIX = "rule input "  # marks the arrays that the rules read and the network does not
_STRIP_WIDTH_VOXELS = 16
_STRIP_KEY_STRIDE = 1e8  # metres; more than the length of any tile
_CENTRES_PER_CATEGORY = 512


class Crop(NamedTuple):
    xyz: np.ndarray
    inputs: InputArrays
    class_masks: np.ndarray

    def select(self, indices: np.ndarray) -> "Crop":
        inputs = {name: np.take(values, indices, 0) for name, values in self.inputs.items()}
        return Crop(np.take(self.xyz, indices, 0), inputs, self.class_masks[indices])


class CachedTile(NamedTuple):
    """Points are sorted into strips along x, and by y within a strip."""

    directory: Path
    group: TileGroup
    site: str
    category_counts: np.ndarray
    """Labelled points by class index. The last entry counts those whose label is a set of several classes."""
    density: float
    voxel_density: float
    strip_width: float

    def draw_centre(self, category: int, random: np.random.Generator) -> np.ndarray:
        centres = np.load(self.directory / "centres.npy")
        return random.choice(centres[centres[:, 2] == category])[:2]

    def read_crop(self, centre: np.ndarray, half_width: float) -> Crop:
        """Return at least the points within `half_width` of `centre` on both axes, relative to `centre`."""
        keys = np.load(self.directory / "keys.npy", mmap_mode="r")
        records = np.load(self.directory / "records.npy", mmap_mode="r")
        first_strip, last_strip = (centre[0] + np.array([-half_width, half_width])) // self.strip_width
        strips = np.arange(first_strip, last_strip + 1)
        spans = np.searchsorted(keys, strips[:, None] * _STRIP_KEY_STRIDE + centre[1] + [-half_width, half_width])
        record_bytes = np.asarray(records).view(np.uint8).reshape(len(records), -1)
        selected = np.concatenate([record_bytes[start:stop] for start, stop in spans]).reshape(-1).view(records.dtype)
        inputs = {name: np.ascontiguousarray(selected["inputs"][name]) for name in records.dtype["inputs"].names}
        return Crop(selected["xyz"] - np.array([*centre, 0.0]), inputs, selected["class_mask"].copy())


@dataclass(frozen=True)
class TileCache:
    directory: Path
    input_names: tuple[str, ...]
    rule_features: Sequence[str]
    voxel_size: float
    class_count: int

    def add_tile(self, cloud: FeatureCloud, class_masks: np.ndarray, group: TileGroup, site: str) -> CachedTile | None:
        """Write `cloud` with its `class_masks` in tree order. Return None if no point is labelled."""
        categories = compute_class_indices(class_masks)
        categories[(categories < 0) & (class_masks != UNLABELLED)] = self.class_count
        category_counts = np.bincount(categories[categories >= 0], minlength=self.class_count + 1)
        if not category_counts.any():
            return None
        centre_indices = np.concatenate(
            [
                np.flatnonzero(categories == category)[:: category_counts[category] // _CENTRES_PER_CATEGORY + 1]
                for category in np.flatnonzero(category_counts)
            ]
        )
        xyz = cloud.xyz - np.round(cloud.xyz[0])
        strip_width = _STRIP_WIDTH_VOXELS * self.voxel_size
        keys = xyz[:, 0] // strip_width * _STRIP_KEY_STRIDE + xyz[:, 1]
        order = np.argsort(keys)
        records = self._build_records(cloud, xyz, class_masks)

        directory = Path(tempfile.mkdtemp(dir=self.directory))
        np.save(directory / "records.npy", records.view(f"V{records.itemsize}")[order].view(records.dtype))
        np.save(directory / "keys.npy", keys[order])
        np.save(directory / "centres.npy", np.column_stack([xyz[centre_indices, :2], categories[centre_indices]]))
        density = cloud.statistics.density
        voxel_count = compute_voxel_indices(xyz, self.voxel_size, self.voxel_size)[1]
        voxel_density = density * voxel_count / len(xyz)
        return CachedTile(directory, group, site, category_counts, density, voxel_density, strip_width)

    def _build_records(self, cloud: FeatureCloud, xyz: np.ndarray, class_masks: np.ndarray) -> np.ndarray:
        inputs = compute_point_inputs(cloud, self.input_names)
        for name in self.rule_features:
            values = cloud.get_feature(NETWORK_HEIGHT_FEATURE if name == HEIGHT_FEATURE else name)
            inputs[RULE_INPUT_PREFIX + name] = values[:, None]
        input_dtype = np.dtype([(name, "f4", values.shape[1:]) for name, values in inputs.items()])
        records = np.empty(len(cloud), [("class_mask", "u8"), ("xyz", "f4", (3,)), ("inputs", input_dtype)])
        records["class_mask"] = class_masks
        records["xyz"] = xyz
        for name, values in inputs.items():
            records["inputs"][name] = values
        return records
