"""Finds a classifier's scores in a cloud: probabilities, logits, or labels with an optional confidence."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from pointprior.data.class_scheme import MAX_CLASSES, ClassScheme
from pointprior.data.cloud import Cloud
from pointprior.refinement.options import ClassScoreOptions
from pointprior.refinement.reserved_codes import find_reserved_codes
from pointprior.runtime.errors import InputError

type ScoreKind = Literal["probabilities", "logits", "labels"]

_DIMENSION_PREFIXES: dict[ScoreKind, tuple[str, ...]] = {
    "probabilities": ("prob", "probability", "proba"),
    "logits": ("logit",),
}
_ARRAY_COLUMN_PREFIX = "external score "  # cannot collide with a dimension of a file
_MIN_CLASSES = 2
_MAX_CONFIDENCE = 0.999
# A label stays its classifier's first choice: its confidence is at least this multiple of the uniform probability.
_MIN_CONFIDENCE_RATIO = 1.05
_UNCLASSIFIED_CODES = (0, 1)


@dataclass(frozen=True)
class ClassScores:
    """Describes where a cloud holds its class scores, and reads them as probabilities."""

    kind: ScoreKind
    codes: list[int]
    dimensions: list[str]
    """One per code. For labels, the confidence dimension, if there is one."""
    notes: tuple[str, ...] = ()
    default_confidence: float = 0.8
    reserved_codes: tuple[int, ...] = ()
    """Labels that are not the output of a classifier, and so are never among `codes`."""

    def read_probabilities(self, cloud: Cloud) -> np.ndarray:
        """Return unnormalised float32 probabilities of shape (points, classes). An unscored point has all zeros."""
        if self.kind == "labels":
            return self._convert_labels(cloud)
        scores = np.empty((len(cloud), len(self.codes)), np.float32)
        for class_index, dimension in enumerate(self.dimensions):
            scores[:, class_index] = cloud[dimension]
        self._check_finite(scores, cloud.name)
        if self.kind == "logits":
            # A row of -inf stays unscored, instead of becoming NaN.
            row_maxima = np.maximum(scores.max(1, keepdims=True), np.finfo(np.float32).min)
            return np.exp(scores - row_maxima)
        min_score = scores.min(initial=0)
        if min_score < 0:
            raise InputError(
                f"{cloud.name}: some probabilities are negative, down to {min_score:g}; "
                "if they are logits, set `evidence` to logits"
            )
        return scores

    def with_label_classes(self, label_counts: np.ndarray, source_name: str) -> "ClassScores":
        """Return a copy whose `codes` are the labels in `label_counts`, the histogram of the whole dataset.

        Probabilities and logits name their own classes, and are returned unchanged.
        """
        if self.kind != "labels":
            return self
        present_codes = np.flatnonzero(label_counts).tolist()
        if len(present_codes) == 1 and present_codes[0] in _UNCLASSIFIED_CODES and label_counts.sum() > 1:
            raise InputError(
                f"{source_name}: has no probabilities, and no labels to refine (all are {present_codes[0]}); "
                "classify it first, or add prob_<code> dimensions"
            )
        codes = [code for code in present_codes if code not in self.reserved_codes]
        if len(codes) >= _MIN_CLASSES:
            _check_codes(codes, source_name)
            return replace(self, codes=codes)
        # The pipeline needs two classes. With every present label reserved, all points are unscored and kept.
        note = "fewer than two classes can be refined, so no label was changed"
        return replace(self, codes=[1, 2], reserved_codes=tuple(present_codes), notes=(*self.notes, note))

    def _check_finite(self, scores: np.ndarray, cloud_name: str) -> None:
        """Refuse NaN and +inf. A logit of -inf is a probability of zero."""
        if scores.max(initial=0) < np.inf:
            return
        invalid_mask = ~(scores < np.inf)
        point_index, class_index = np.argwhere(invalid_mask)[0]
        raise InputError(
            f"{cloud_name}: '{self.dimensions[class_index]}' is {scores[point_index, class_index]}, and "
            f"{np.count_nonzero(invalid_mask.any(1))} point(s) have such values; fill them in or remove them"
        )

    def _convert_labels(self, cloud: Cloud) -> np.ndarray:
        codes = np.array(self.codes)
        one_hot = (cloud.labels[:, None] == codes) & ~np.isin(codes, self.reserved_codes)
        confidence = self._read_confidence(cloud)
        other_probability = (1 - confidence) / (len(codes) - 1) * one_hot.any(1, keepdims=True)
        return np.where(one_hot, confidence, other_probability).astype(np.float32)

    def _read_confidence(self, cloud: Cloud) -> np.ndarray:
        if not self.dimensions:
            return np.full((len(cloud), 1), self.default_confidence)
        dimension = self.dimensions[0]
        confidence = cloud[dimension][:, None].astype(np.float64)
        invalid_values = confidence[~((confidence >= 0) & (confidence <= 1))]
        if len(invalid_values):
            raise InputError(
                f"{cloud.name}: '{dimension}' must be between 0 and 1, got {invalid_values[0]:g}; rescale it"
            )
        return np.clip(confidence, _MIN_CONFIDENCE_RATIO / len(self.codes), _MAX_CONFIDENCE)


def find_class_scores(cloud: Cloud, options: ClassScoreOptions, scheme: ClassScheme) -> ClassScores:
    """Locate the scores that `options` select. Labels have no `codes` until `with_label_classes` is called."""
    if options.scores is not None:
        return _describe_score_array(options, scheme)
    if options.evidence == "labels":
        return _describe_labels(cloud, options, scheme)

    if options.evidence == "logits":
        # An explicit `logits` also applies to dimensions that are named like probabilities.
        logits = _find_prefixed_scores(cloud, "logits", scheme) or _find_probabilities(cloud, scheme)
        if logits is None:
            raise InputError(f"{cloud.name}: has no logits; add a dimension for each class, such as logit_2")
        return replace(logits, kind="logits")

    probabilities = _find_probabilities(cloud, scheme)
    if probabilities is not None:
        return probabilities
    if options.evidence == "probabilities":
        raise InputError(f"{cloud.name}: has no probabilities; add a dimension for each class, such as prob_2")

    logits = _find_prefixed_scores(cloud, "logits", scheme)
    if logits is not None:
        return logits
    labels = _describe_labels(cloud, options, scheme)
    return replace(labels, notes=("there are no probabilities, so the labels were refined",))


def list_score_dimensions(cloud: Cloud, scheme: ClassScheme) -> list[str]:
    """Return every dimension that `find_class_scores` could read as probabilities or logits. Never raises."""
    dimensions = [*_match_prefixes(cloud, "probabilities"), *_match_prefixes(cloud, "logits")]
    # A later run may read the file with this scheme or with none.
    for candidate_scheme in (scheme, ClassScheme()):
        dimensions += _match_class_names(cloud, candidate_scheme)
    return list(dict.fromkeys(dimensions))


def load_score_array(scores: str | np.ndarray) -> np.ndarray:
    """Return the `scores` option as a 2-D array. A file is memory-mapped."""
    try:
        array = np.lib.format.open_memmap(Path(scores), "r") if isinstance(scores, str) else scores
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"{scores}: cannot be read as a .npy array ({error}); save it with numpy.save") from None
    if array.ndim != 2 or array.dtype.kind not in "fiu":
        raise InputError(
            f"the scores have shape {array.shape} and type {array.dtype}; "
            "give numbers, with one row per point and one column per class"
        )
    return array


def attach_scores(cloud: Cloud, rows: np.ndarray) -> Cloud:
    """Return `cloud` with its `rows` of the `scores` array as dimensions."""
    dimensions = {f"{_ARRAY_COLUMN_PREFIX}{index}": np.asarray(column) for index, column in enumerate(rows.T)}
    return cloud.with_attributes(dimensions)


def _describe_score_array(options: ClassScoreOptions, scheme: ClassScheme) -> ClassScores:
    array = load_score_array(options.scores)
    codes = [scheme.get_code(name) for name in options.codes]
    if array.shape[1] != len(codes):
        raise InputError(
            f"the scores have {array.shape[1]} columns, but `codes` lists {len(codes)}; "
            "name the class of each column, as in 1,2,6"
        )
    kind: ScoreKind = "probabilities"
    if options.evidence == "logits" or (options.evidence != "probabilities" and (array < 0).any()):
        kind = "logits"
    codes_by_dimension = {f"{_ARRAY_COLUMN_PREFIX}{index}": code for index, code in enumerate(codes)}
    return _describe_dimensions(kind, codes_by_dimension, "the scores")


def _describe_labels(cloud: Cloud, options: ClassScoreOptions, scheme: ClassScheme) -> ClassScores:
    dimensions = []
    if options.confidence or "confidence" in cloud:
        dimensions.append(cloud.require_dimension(options.confidence or "confidence"))
    return ClassScores(
        "labels", [], dimensions, default_confidence=options.trust, reserved_codes=find_reserved_codes(scheme)
    )


def _describe_dimensions(kind: ScoreKind, codes_by_dimension: dict[str, int], source_name: str) -> ClassScores:
    dimensions = sorted(codes_by_dimension, key=codes_by_dimension.__getitem__)
    codes = [codes_by_dimension[dimension] for dimension in dimensions]
    _check_codes(codes, source_name)
    return ClassScores(kind, codes, dimensions)


def _check_codes(codes: list[int], source_name: str) -> None:
    if len(set(codes)) < len(codes):
        raise InputError(f"{source_name}: class {max(codes, key=codes.count)} has two columns; keep one")
    if not _MIN_CLASSES <= len(codes) <= MAX_CLASSES:
        raise InputError(
            f"{source_name}: has scores for {len(codes)} class(es); give them for {_MIN_CLASSES} to {MAX_CLASSES}"
        )


def _find_probabilities(cloud: Cloud, scheme: ClassScheme) -> ClassScores | None:
    prefixed_scores = _find_prefixed_scores(cloud, "probabilities", scheme)
    if prefixed_scores is not None:
        return prefixed_scores
    codes_by_dimension = _match_class_names(cloud, scheme)
    if not codes_by_dimension:
        return None
    scores = _describe_dimensions("probabilities", codes_by_dimension, cloud.name)
    if scheme.classes:
        return scores
    return replace(scores, notes=("the dimensions named after classes were given Myria3D's codes",))


def _find_prefixed_scores(cloud: Cloud, kind: ScoreKind, scheme: ClassScheme) -> ClassScores | None:
    class_names = _match_prefixes(cloud, kind)
    if not class_names:
        return None
    try:
        codes_by_dimension = {dimension: scheme.get_code(name) for dimension, name in class_names.items()}
    except InputError as error:
        raise InputError(f"{cloud.name}: a dimension of {kind} has an {error}") from None
    return _describe_dimensions(kind, codes_by_dimension, cloud.name)


def _match_prefixes(cloud: Cloud, kind: ScoreKind) -> dict[str, str]:
    """Map each dimension such as `prob_2` or `Logit ground` to the class name after its prefix."""
    pattern = re.compile(f"(?:{'|'.join(_DIMENSION_PREFIXES[kind])})[_ ](.+)", re.IGNORECASE)
    matches = {dimension: pattern.fullmatch(dimension) for dimension in cloud.dimensions}
    return {dimension: match[1] for dimension, match in matches.items() if match}


def _match_class_names(cloud: Cloud, scheme: ClassScheme) -> dict[str, int]:
    """Map the float dimensions that are named after classes, as Myria3D writes them, to codes; IGN's by default."""
    codes_by_name = (scheme if scheme.classes else ClassScheme.load("ign")).codes_by_name
    codes_by_dimension = {
        dimension: codes_by_name[dimension.lower()]
        for dimension in cloud.dimensions
        if dimension.lower() in codes_by_name and cloud[dimension].dtype.kind == "f"
    }
    return codes_by_dimension if len(codes_by_dimension) >= _MIN_CLASSES else {}
