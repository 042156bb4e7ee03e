"""Conversion of model format 1 to format 2, which has other configuration keys and weight names."""

from collections.abc import Mapping
from typing import Any

import numpy as np

_CONFIG_KEYS = {
    "architecture": "backbone",
    "optional": "optional_inputs",
    "voxel": "voxel_size",
    "density": "density_range",
    "doubted": "low_support_codes",
}
_BACKBONE_KEYS = {
    "kind": "name",
    "neighbours": "neighbour_counts",
    "ratios": "downsampling_ratios",
    "blocks": "block_counts",
    "stem": "stem_width",
}
# Components of the dotted weight names.
_ATTRIBUTE_NAMES = {
    "classes": "classifier",
    "spread": "std",
    "middle": "bottleneck",
    # RandLA-Net
    "narrow": "input_projection",
    "widen": "output_projection",
    "first": "first_pooling",
    "second": "second_pooling",
    "position": "position_encoder",
    "mix": "output_projection",
    # Point Transformer
    "enter": "input_projection",
    "leave": "output_projection",
    "delta": "position_encoder",
    "gamma": "attention_mlp",
    "features": "feature_projection",
    "offset": "offset_projection",
    "scene": "context_mlp",
    "down": "transitions_down",
    "up": "upsample_projections",
    "skip": "skip_projections",
}


def migrate_format_1_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the format 2 form of a format 1 header's `design` object."""
    migrated = _rename_keys(config, _CONFIG_KEYS)
    migrated["backbone"] = _rename_keys(migrated["backbone"], _BACKBONE_KEYS)
    return migrated


def migrate_format_1_weights(weights: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the same arrays under their format 2 names."""
    migrated = {}
    for name, values in weights.items():
        attributes = [_ATTRIBUTE_NAMES.get(attribute, attribute) for attribute in name.split(".")]
        migrated[".".join(attributes)] = values
    return migrated


def _rename_keys(values: Mapping[str, Any], new_keys: Mapping[str, str]) -> dict[str, Any]:
    return {new_keys.get(key, key): value for key, value in values.items()}
