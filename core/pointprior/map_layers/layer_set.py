"""The map layers of one run: checked once against the dataset, then sampled for each tile.

Importing this module loads none of the GIS libraries.
"""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from pointprior.knowledge.map_layers import (
    DEFAULT_OUTLINE_ACCURACY,
    DTM_LAYER,
    MAX_LAYER_DISTANCE,
    STANDARD_LAYERS,
    get_layer_feature,
    parse_layer_feature,
)
from pointprior.knowledge.rule_parser import list_threshold_predicates
from pointprior.knowledge.schema import Knowledge
from pointprior.map_layers.isolation import call_in_child_process
from pointprior.map_layers.reader import CloudSample, LayerRequest, OpenedLayer, open_layers, sample_layers
from pointprior.map_layers.source import LayerSource
from pointprior.runtime.errors import InputError

_VECTOR_LIBRARIES = ("pyogrio", "shapely")
_DISTANCE_MARGIN = 6.0  # metres beyond a layer's accuracy or a rule's threshold
_SATURATION_SOFTNESSES = 8  # a comparison is decided this many times its softness past its threshold
_RELATIVE_DISTANCE_MARGIN = 0.1  # the same for the default softness, which is relative to the threshold
_DIGEST_LENGTH = 16


@dataclass(frozen=True, eq=False)
class MapLayerSet:
    """Immutable and picklable. The default is the empty set."""

    child_interpreter: ClassVar[str | None] = None
    """A host sets this Python executable to keep the GIS libraries out of its process. See `isolation`."""

    layers: Mapping[str, OpenedLayer] = field(default_factory=dict)

    @classmethod
    def open(cls, knowledge: Knowledge, cloud: CloudSample) -> Self:
        """Open the layers that `knowledge` uses. Raises `InputError` if one cannot be used with `cloud`."""
        requests = list_layer_requests(knowledge)
        return cls(cls.call_gis_function(open_layers, requests, cloud)) if requests else cls()

    @property
    def notes(self) -> tuple[str, ...]:
        """The assumptions and the corrections that were made, for the report."""
        return tuple(note for layer in self.layers.values() for note in layer.notes)

    def compute_fingerprints(self) -> dict[str, str]:
        """Return, for each layer, a hash of the names, sizes and modification times of its files."""
        return {name: _hash_file_status(layer.files) for name, layer in self.layers.items()}

    def sample(self, xyz: np.ndarray) -> dict[str, np.ndarray]:
        """Return `Prediction.map_features` for points in metres. Only their window of each layer is read."""
        return self.call_gis_function(sample_layers, self.layers, xyz) if self.layers else {}

    @classmethod
    def call_gis_function[ResultT](cls, function: Callable[..., ResultT], *arguments: Any) -> ResultT:
        """Call a function that loads GDAL, PROJ or GEOS; in a child process if the host requires one."""
        if cls.child_interpreter is None:
            return function(*arguments)
        return call_in_child_process(cls.child_interpreter, function, *arguments)


def list_layer_requests(knowledge: Knowledge) -> list[LayerRequest]:
    """Return the standard layers that have a path, and the layers that a rule, a boost or a contrast uses.

    Raises:
        InputError: One of them has no path or does not exist, or the `gis` extra is not installed.
    """
    names = [name for name, layer in knowledge.map_layers.items() if name in STANDARD_LAYERS and layer.path]
    names += [feature.layer_name for feature in map(parse_layer_feature, knowledge.features) if feature]
    requests = []
    for name in dict.fromkeys(names):
        settings = knowledge.map_layers.get(name)
        if settings is None or settings.path is None:
            remedy = f"set `{name}`" if name in STANDARD_LAYERS else f"add its `path` under [map_layers.{name}]"
            raise InputError(f"the knowledge uses the map layer `{name}`, which has no file; {remedy}")
        source = LayerSource.parse(name, settings.path)
        missing_libraries = [library for library in _VECTOR_LIBRARIES if name != DTM_LAYER and not find_spec(library)]
        if missing_libraries:
            raise source.create_error(
                f"needs {' and '.join(missing_libraries)}", 'install the `gis` extra: pip install "pointprior[gis]"'
            )
        requests.append(LayerRequest(source, settings, _compute_max_distance(knowledge, name)))
    return requests


def _compute_max_distance(knowledge: Knowledge, layer_name: str) -> float:
    """Return the distance beyond which neither the layer's evidence nor any rule or boost changes."""
    feature_name = get_layer_feature(layer_name).name
    distances = [knowledge.map_layers[layer_name].accuracy or DEFAULT_OUTLINE_ACCURACY]
    for rule, clauses in zip(knowledge.rules, knowledge.clauses, strict=True):
        for atom in list_threshold_predicates(clauses):
            if atom.feature == feature_name:
                distances.append(abs(atom.threshold) + _SATURATION_SOFTNESSES * (rule.softness or 0))
    for atom in list_threshold_predicates(knowledge.assignment_clauses):
        if atom.feature == feature_name:
            distances.append(abs(atom.threshold))
    for boost in knowledge.boosts:
        if boost.feature == feature_name:
            distances += [abs(boost.below or 0), abs(boost.above or 0)]
    return min(max(distances), 2 * MAX_LAYER_DISTANCE) * (1 + _RELATIVE_DISTANCE_MARGIN) + _DISTANCE_MARGIN


def _hash_file_status(paths: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        status = path.stat()
        digest.update(repr((path.name, status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()[:_DIGEST_LENGTH]
