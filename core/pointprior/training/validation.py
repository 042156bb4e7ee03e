"""The validation set: blocks or whole files that training does not see, and the scores of a network on them."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pointprior.data.metrics import Scores, compute_confusion_matrix
from pointprior.fitting.dataset import LabelledCloud
from pointprior.models.predictor import Predictor
from pointprior.point_features.feature_cloud import FeatureCloud
from pointprior.runtime.progress import Progress
from pointprior.spatial.tile_splitting import split_points
from pointprior.training.labelled_points import UNLABELLED, expand_class_masks

_MAX_POINT_COUNT = 600_000
_MIN_BLOCK_POINT_COUNT = 2000
_BLOCKS_PER_FILE = 12
_BUFFER_VOXELS = 20


class ValidationCloud(NamedTuple):
    cloud: FeatureCloud
    truth: np.ndarray
    """Codes in tree order; -1 where a point is unscored or its label is a set of several classes."""
    class_masks: np.ndarray


class ValidationResult(NamedTuple):
    scores: Scores
    clouds: list[LabelledCloud]
    probabilities: list[np.ndarray]


@dataclass
class ValidationSet:
    model_codes: tuple[int, ...]
    merged_classes: dict[int, int]
    voxel_size: float
    file_count: int
    """The number of files that share the point budget."""
    random: np.random.Generator
    clouds: list[ValidationCloud] = field(default_factory=list)

    def hold_out(self, labelled: ValidationCloud, fraction: float) -> np.ndarray:
        """Add about `fraction` of the blocks of `labelled`. Return a mask of the points that must not be trained on."""
        cloud, truth, class_masks = labelled
        budget = _MAX_POINT_COUNT / self.file_count
        if fraction == 1 and len(cloud) <= budget:
            self.clouds.append(labelled)
            return np.ones(len(cloud), bool)
        block_point_count = max(min(len(cloud) / _BLOCKS_PER_FILE, budget / 3), _MIN_BLOCK_POINT_COUNT)
        buffer = min(_BUFFER_VOXELS * self.voxel_size, np.ptp(cloud.xyz[:, :2], axis=0).max() / 16)
        blocks = list(split_points(cloud.xyz, block_point_count, buffer))
        remaining_count = min(fraction * len(cloud), budget)
        is_held_out = np.zeros(len(cloud), bool)
        for block_index in self.random.permutation(len(blocks)):
            indices, core_mask = blocks[block_index]
            if fraction < 1 and core_mask.all() and self.file_count == 1:
                break
            # The last block is taken with a probability, so that many small files together give the right fraction.
            if self.clouds and self.random.random() > remaining_count / core_mask.sum():
                break
            remaining_count -= core_mask.sum()
            block_truth = np.where(core_mask, truth[indices], -1)
            block_masks = np.where(core_mask, class_masks[indices], UNLABELLED)
            if block_masks.any() or (block_truth >= 0).any():
                block = cloud.select(indices)
                self.clouds.append(ValidationCloud(block, block.sort(block_truth), block.sort(block_masks)))
                is_held_out[indices[core_mask]] = True
        return is_held_out

    def find_scored_codes(self) -> set[int]:
        """Return the delivered codes that some validation label stands for, alone or in a set."""
        codes = set()
        for _, truth, class_masks in self.clouds:
            codes |= set(np.unique(truth[truth >= 0]).tolist())
            is_allowed = expand_class_masks(np.unique(class_masks), len(self.model_codes)).any(0)
            codes |= {self.merged_classes.get(code, code) for code in np.array(self.model_codes)[is_allowed].tolist()}
        return codes

    def evaluate(self, predictor: Predictor) -> ValidationResult:
        """Score `predictor`. Where a label is a set, the truth is the predictor's most probable class within it."""
        output_codes = np.array(predictor.codes)
        delivered_codes = np.array([self.merged_classes.get(code, code) for code in self.model_codes])
        counts = np.zeros((256, 256), np.int64)
        labelled_clouds = []
        all_probabilities = []
        for cloud, truth, class_masks in self.clouds:
            probabilities = predictor.predict_probabilities(cloud, predictor.compute_inputs(cloud), 0, Progress())
            allowed = expand_class_masks(class_masks, len(self.model_codes)) @ (
                delivered_codes[:, None] == output_codes
            )
            best_allowed = output_codes[np.where(allowed, probabilities, -1).argmax(1)]
            resolved_truth = np.where((truth < 0) & allowed.any(1), best_allowed, truth).astype(np.int16)
            counts += compute_confusion_matrix(resolved_truth, output_codes[probabilities.argmax(1)])
            labelled_clouds.append(LabelledCloud(cloud, resolved_truth))
            all_probabilities.append(probabilities)
        return ValidationResult(Scores(counts, predictor.config.scheme), labelled_clouds, all_probabilities)
