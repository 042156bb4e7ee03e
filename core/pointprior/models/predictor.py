"""Class probabilities for a whole cloud, from a network that runs on buffered crops."""

import dataclasses
import itertools
import threading
from collections.abc import Iterable
from contextlib import nullcontext
from typing import Self

import numpy as np
import torch

from pointprior.data.class_index import ClassIndex
from pointprior.knowledge.loader import parse_knowledge
from pointprior.knowledge.schema import Knowledge
from pointprior.models.batch import build_batch
from pointprior.models.config import ModelConfig
from pointprior.models.devices import select_device
from pointprior.models.inputs import NETWORK_HEIGHT_FEATURE, InputArrays, compute_point_inputs
from pointprior.models.model_file import Model
from pointprior.models.network import Network, load_network
from pointprior.point_features.feature_cloud import FeatureCloud
from pointprior.refinement.log_probabilities import log_softmax
from pointprior.refinement.rules import apply_network_rules
from pointprior.runtime.errors import PointpriorError
from pointprior.runtime.progress import Progress
from pointprior.runtime.thread_pool import THREAD_COUNT, parallel_map
from pointprior.runtime.torch_threads import use_single_torch_thread
from pointprior.spatial.tile_splitting import PointTile, split_points

CROP_POINTS = 300_000
"""Maximum number of core points in a crop."""
CROP_BUFFER_VOXELS = 25
"""Width of a crop's buffer, in voxel sizes."""

_MAX_CROP_WIDTH = 4000  # metres; float32 coordinates within a crop keep sub-millimetre precision
_MAX_CONCURRENT_CROPS = 2  # bounds the memory of activations
_OUT_OF_MEMORY_SPLIT_FACTOR = 2.5
# Limits the crops on the GPU across all tiles that this process works on.
_GPU_SEMAPHORE = threading.Semaphore(_MAX_CONCURRENT_CROPS)


@dataclasses.dataclass(frozen=True)
class Predictor:
    network: Network
    """In evaluation mode."""
    config: ModelConfig
    rules: Knowledge | None = None
    """The rules whose KENN layers were trained with the network."""
    detailed_classes: bool = False
    """Whether the sources of `config.merged_classes` are output as classes of their own."""
    excluded_codes: tuple[int, ...] = ()
    """Classes that are not output. The probabilities of the other classes are renormalised."""

    @classmethod
    def from_model(cls, model: Model, device: str) -> Self:
        """Load `model` on the device that `select_device(device)` returns."""
        rules = parse_knowledge(model.config.rules, model.name) if model.config.rules else None
        return cls(load_network(model).to(select_device(device)), model.config, rules)

    def with_classes(self, detailed_classes: bool = False, excluded_codes: Iterable[int] = ()) -> Self:
        """Return a predictor with the same network and another selection of output classes."""
        return dataclasses.replace(self, detailed_classes=detailed_classes, excluded_codes=tuple(excluded_codes))

    @property
    def codes(self) -> list[int]:
        """The class code of each column of the probabilities."""
        return self.config.get_output_codes(self.detailed_classes, self.excluded_codes)

    @property
    def uses_gpu(self) -> bool:
        """Whether the torch backend computes the geometry and the network runs in half precision."""
        return self.network.device.type == "cuda"

    def compute_inputs(self, cloud: FeatureCloud) -> InputArrays:
        return compute_point_inputs(cloud, self.config.inputs)

    def predict_probabilities(
        self, cloud: FeatureCloud, inputs: InputArrays, seed: int, progress: Progress
    ) -> np.ndarray:
        """Return the (points, `codes`) float32 probabilities in tree order. `inputs` is `compute_inputs(cloud)`."""
        logits = self._predict_logits(cloud.xyz, inputs, seed, progress)
        if self.rules is not None:
            logits = apply_network_rules(logits, cloud, list(self.config.codes), self.rules, NETWORK_HEIGHT_FEATURE)
        return self._compute_output_probabilities(logits)

    @property
    def _crop_buffer(self) -> float:
        return CROP_BUFFER_VOXELS * self.config.voxel_size

    def _predict_logits(self, xyz: np.ndarray, inputs: InputArrays, seed: int, progress: Progress) -> np.ndarray:
        logits = np.empty((len(xyz), len(self.config.codes)), np.float32)
        crops = list(split_points(xyz, CROP_POINTS, self._crop_buffer, _MAX_CROP_WIDTH))
        completed_counter = itertools.count(1)

        def process_crop(crop: PointTile) -> None:
            self._fill_crop_logits(logits, xyz, inputs, crop, seed)
            progress.report(next(completed_counter) / len(crops))

        with use_single_torch_thread():
            parallel_map(process_crop, crops, self._count_concurrent_crops())
        return logits

    def _count_concurrent_crops(self) -> int:
        if self.uses_gpu or THREAD_COUNT <= _MAX_CONCURRENT_CROPS:
            return min(THREAD_COUNT, _MAX_CONCURRENT_CROPS)
        return 1  # the kernels of one crop use all cores

    def _fill_crop_logits(
        self, logits: np.ndarray, xyz: np.ndarray, inputs: InputArrays, crop: PointTile, seed: int
    ) -> None:
        """Write the rows of `logits` for the core points of `crop`, splitting the crop if memory is insufficient."""
        try:
            logits[crop.indices[crop.core_mask]] = self._run_network(xyz, inputs, crop, seed)
            return
        except torch.OutOfMemoryError:
            # Retry outside the handler, where the traceback no longer references the failed attempt's tensors.
            max_points = len(crop.indices) / _OUT_OF_MEMORY_SPLIT_FACTOR
            parts = list(split_points(xyz[crop.indices], max_points, self._crop_buffer))
        if len(parts) == 1:
            raise PointpriorError(
                f"device {self.network.device} has too little free memory for a crop of {len(crop.indices):,} points; "
                "free some memory, or set `device` to cpu"
            )
        for part in parts:
            core_mask = part.core_mask & crop.core_mask[part.indices]
            if core_mask.any():
                self._fill_crop_logits(logits, xyz, inputs, PointTile(crop.indices[part.indices], core_mask), seed)

    def _run_network(self, xyz: np.ndarray, inputs: InputArrays, crop: PointTile, seed: int) -> np.ndarray:
        """Return the logits of the core points of `crop`."""
        crop_xyz = np.take(xyz, crop.indices, 0)
        crop_inputs = {name: np.take(values, crop.indices, 0) for name, values in inputs.items()}
        query_indices = np.flatnonzero(crop.core_mask)
        device = self.network.device
        geometry_device = device if self.uses_gpu else None
        concurrency_limit = _GPU_SEMAPHORE if self.uses_gpu else nullcontext()
        with concurrency_limit, torch.inference_mode():
            batch, _ = build_batch(crop_xyz, crop_inputs, self.config, seed, query_indices, geometry_device)
            with torch.autocast(device.type, torch.float16, enabled=self.uses_gpu):
                logits = self.network(batch)
            if self.uses_gpu and not logits.isfinite().all():  # float16 overflowed, so repeat in float32
                logits = self.network(batch)
            return logits.cpu().numpy()

    def _compute_output_probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Apply a softmax over the classes that are not excluded, then sum the merged classes."""
        code_map = self.config.get_output_code_map(self.detailed_classes, self.excluded_codes)
        if len(code_map) < len(self.config.codes):
            logits = np.take(logits, ClassIndex(self.config.codes).to_indices(np.array(list(code_map))), axis=1)
        probabilities = np.exp(log_softmax(logits))
        output_classes = ClassIndex(self.codes)
        if len(output_classes) == len(code_map):
            return probabilities
        merged_probabilities = np.zeros((len(probabilities), len(output_classes)), np.float32)
        for class_index, output_code in enumerate(code_map.values()):
            merged_probabilities[:, output_classes.get_index(output_code)] += probabilities[:, class_index]
        # A rounded sum can exceed 1.
        return np.minimum(merged_probabilities, 1, out=merged_probabilities)
