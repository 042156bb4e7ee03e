"""The input of the refinement: a classifier's probabilities for a cloud, with the labels that must not change."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from pointprior.data.class_index import MISSING_INDEX, ClassIndex
from pointprior.data.class_scheme import ClassScheme
from pointprior.knowledge.map_layers import parse_layer_feature
from pointprior.knowledge.object_features import parse_object_feature
from pointprior.point_features.feature_cloud import FeatureCloud
from pointprior.point_features.names import HEIGHT_FEATURE
from pointprior.refinement.height import compute_predicted_height
from pointprior.refinement.locks import DEFAULT_LOCKS, Locks
from pointprior.refinement.object_features import compute_object_features
from pointprior.runtime.errors import InputError

NOT_LOCKED = MISSING_INDEX


@dataclass(frozen=True, eq=False)
class Prediction:
    """Build it with `create_prediction`. All arrays are in the tree order of `cloud`."""

    cloud: FeatureCloud
    codes: list[int]
    """The class code of each class index."""
    probabilities: np.ndarray
    """Shape (points, classes). Rows need not sum to 1. An unscored point has equal values."""
    initial_labels: np.ndarray
    """The most probable class index."""
    input_labels: np.ndarray
    """The class codes that the cloud came with."""
    locked_labels: np.ndarray
    """The class index of a point that keeps its label and attracts its neighbours to it, else `NOT_LOCKED`."""
    excluded_mask: np.ndarray
    """Points that keep their label and have no edges in the MRF."""
    kept_mask: np.ndarray
    """All points that keep their input label: the locked and the excluded ones."""
    unscored_mask: np.ndarray
    """Points for which the classifier gave no scores."""
    frozen_codes: tuple[int, ...] = ()
    """Classes that no point may gain. Their points are locked."""
    fixed_height: np.ndarray | None = None
    """Replaces the height above both the predicted and the final ground, where `cloud` lacks the context for them."""
    map_features: Mapping[str, np.ndarray] = field(default_factory=dict)
    """What the map layers provide, such as `distance(buildings)`; NaN where a layer has no value."""
    _height_cache: dict[tuple[int, ...], np.ndarray] = field(default_factory=dict, init=False, repr=False)

    @property
    def initial_codes(self) -> np.ndarray:
        """The most probable class code."""
        return self.get_codes(self.initial_labels)

    def get_codes(self, class_indices: np.ndarray) -> np.ndarray:
        """Convert class indices to class codes."""
        return ClassIndex(self.codes).to_codes(class_indices)

    def get_class_mask(self, scheme: ClassScheme, *names: str | int) -> np.ndarray:
        """Return, for each class index, whether it belongs to one of the named classes or groups."""
        return np.isin(self.codes, scheme.get_codes(*names))

    def get_features(self, names: Iterable[str], scheme: ClassScheme) -> dict[str, np.ndarray]:
        """Return features and dimensions by name. `height` is measured from the predicted ground of `scheme`."""
        names = list(names)
        features = self._compute_object_features(names)
        names = [name for name in names if name not in features]
        cloud_names = [name for name in names if name != HEIGHT_FEATURE and not parse_layer_feature(name)]
        features.update(zip(cloud_names, self.cloud.get_features(cloud_names), strict=True))
        if HEIGHT_FEATURE in names:
            features[HEIGHT_FEATURE] = self.get_height(scheme)
        for name in filter(parse_layer_feature, names):
            if name not in self.map_features:
                raise InputError(
                    f"the knowledge uses {name}, but this command reads no map layer; "
                    "remove that rule here, and use it with classify, refine or audit"
                )
            features[name] = self.map_features[name]
        return features

    def get_height(self, scheme: ClassScheme) -> np.ndarray:
        """Return the height above the predicted ground, computed once for each set of ground classes."""
        if self.fixed_height is not None:
            return self.fixed_height
        ground_codes = tuple(scheme.get_role_codes("ground"))
        if ground_codes not in self._height_cache:
            probabilities = self.replace_locked_rows(self.probabilities, label_value=1, other_value=0)
            open_codes = [code for code in ground_codes if code not in self.frozen_codes]
            ground_probability = probabilities @ np.isin(self.codes, open_codes).astype(np.float32)
            ground_probability[self.unscored_mask & self.excluded_mask] = 0
            for code in set(ground_codes) - set(open_codes):
                ground_probability[self.input_labels == code] = 1
            self._height_cache[ground_codes] = compute_predicted_height(self.cloud, ground_probability)
        return self._height_cache[ground_codes]

    def replace_locked_rows(self, scores: np.ndarray, label_value: float, other_value: float) -> np.ndarray:
        """Return `scores` in which each locked point has `label_value` for its label, and `other_value` elsewhere."""
        locked_indices = np.flatnonzero(self.locked_labels != NOT_LOCKED)
        if not len(locked_indices):
            return scores
        scores = scores.copy()
        scores[locked_indices] = other_value
        scores[locked_indices, self.locked_labels[locked_indices]] = label_value
        return scores

    def _compute_object_features(self, names: list[str]) -> dict[str, np.ndarray]:
        """The objects are those of the most probable classes, and of the labels that are kept."""
        object_features = [feature for feature in map(parse_object_feature, names) if feature]
        if not object_features:
            return {}
        labels = np.where(self.kept_mask, self.input_labels, self.get_codes(self.probabilities.argmax(1)))
        return compute_object_features(self.cloud, labels, object_features)


def create_prediction(
    cloud: FeatureCloud, probabilities: np.ndarray, codes: Sequence[int], locks: Locks = DEFAULT_LOCKS
) -> Prediction:
    """Combine `probabilities`, in tree order and with one column per code, with the locks on the cloud's labels.

    A locked, withheld or unscored (all-zero) point keeps its label. A locked point also attracts its neighbours,
    unless it is withheld or the run cannot produce its class.
    """
    input_labels = cloud.sort(cloud.cloud.labels)
    locked_mask = cloud.sort(locks.compute_mask(cloud.cloud, codes))
    withheld_mask = cloud.sort(cloud.cloud.get_flag_mask("withheld"))
    # A matrix product sums short rows several times faster than `sum`.
    unscored_mask = probabilities @ np.ones(len(codes), np.float32) == 0
    if unscored_mask.any():
        probabilities = np.where(unscored_mask[:, None], np.float32(1), probabilities)

    class_indices_by_code = ClassIndex(codes).build_lookup_table(np.int8)
    class_indices_by_code[list(locks.suppressed_codes)] = NOT_LOCKED
    locked_labels = np.where(locked_mask & ~withheld_mask, class_indices_by_code[input_labels], np.int8(NOT_LOCKED))
    kept_mask = locked_mask | withheld_mask | unscored_mask
    return Prediction(
        cloud=cloud,
        codes=list(codes),
        probabilities=probabilities,
        initial_labels=probabilities.argmax(1).astype(np.uint8),
        input_labels=input_labels,
        locked_labels=locked_labels,
        excluded_mask=kept_mask & (locked_labels == NOT_LOCKED),
        kept_mask=kept_mask,
        unscored_mask=unscored_mask,
        frozen_codes=tuple(locks.frozen_codes),
    )
