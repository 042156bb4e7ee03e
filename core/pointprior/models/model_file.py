"""The model file: a safetensors file whose metadata has a JSON header with the configuration and a checksum."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from pointprior.models.config import ModelConfig
from pointprior.models.migration import migrate_format_1_config, migrate_format_1_weights
from pointprior.runtime.errors import InputError
from pointprior.runtime.resources import locate_resource

FORMAT_VERSION = 2

_METADATA_KEY = "pointprior"
_CHECKSUM_LENGTH = 16
# What safetensors, json and the header lookups raise for a file of another kind.
_PARSE_ERRORS = (safetensors.SafetensorError, OSError, AttributeError, KeyError, TypeError, ValueError, RecursionError)


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    config: ModelConfig
    weights: dict[str, np.ndarray]
    """The network's state dictionary."""

    @property
    def checksum(self) -> str:
        """A short hash of the configuration and the weights, which identifies the model in provenance records."""
        digest = hashlib.sha256(self.config.model_dump_json().encode())
        digest.update(_compute_weights_checksum(self.weights).encode())
        return digest.hexdigest()[:_CHECKSUM_LENGTH]

    def to_bytes(self) -> bytes:
        """Return the contents of a model file in the current format."""
        header = {
            "format": FORMAT_VERSION,
            "weights": _compute_weights_checksum(self.weights),
            "config": self.config.model_dump(mode="json"),
        }
        return safetensors.numpy.save(self.weights, {_METADATA_KEY: json.dumps(header)})


def load_model(source: str | Path | Model) -> Model:
    """Load a shipped model by name, or a model file of any released format. A `Model` is returned unchanged.

    Raises:
        InputError: If the file is missing, damaged, not a model, or of a newer format.
    """
    if isinstance(source, Model):
        return source
    path = locate_resource("model", source)
    try:
        return _read_model(path)
    except InputError:
        raise
    except _PARSE_ERRORS:
        raise InputError(f"{path}: damaged, or not a pointprior model; copy the file again, or train a model") from None


def _read_model(path: Path) -> Model:
    with safetensors.safe_open(path, "numpy") as file:
        header = json.loads(file.metadata()[_METADATA_KEY])
        if header["format"] > FORMAT_VERSION:
            raise InputError(
                f"{path}: model format {header['format']} is newer than this release, which reads up to format "
                f"{FORMAT_VERSION}; upgrade pointprior"
            )
        weight_names = file.keys()
        weights = {name: file.get_tensor(name) for name in weight_names}
    if header["weights"] != _compute_weights_checksum(weights):
        raise InputError(f"{path}: the weights are damaged: they do not match their checksum; copy the file again")
    if header["format"] == 1:
        config = migrate_format_1_config(header["design"])
        weights = migrate_format_1_weights(weights)
    else:
        config = header["config"]
    return Model(path.stem, ModelConfig.from_mapping(config, path), weights)


def _compute_weights_checksum(weights: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for name in sorted(weights):
        digest.update(name.encode() + weights[name].tobytes())
    return digest.hexdigest()
