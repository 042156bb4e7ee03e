"""Chooses the inputs, the voxel size and the backbone of the model that a recipe trains."""

from pointprior.models.backbones.registry import create_backbone_config
from pointprior.models.config import BackboneConfig, ModelConfig
from pointprior.models.inputs import SENSOR_INPUT_WIDTHS, find_missing_inputs
from pointprior.point_features.feature_cloud import FeatureCloud
from pointprior.point_features.names import MAX_RADIUS, format_feature_name
from pointprior.runtime.errors import InputError
from pointprior.training.recipe import DEFAULT_BACKBONE_SIZE, NetworkConfig

_PAPER_COVARIANCE_FEATURES = ("neighbour_count", "height_variation", "planarity", "normal_x", "normal_y", "normal_z")
_POINTS_PER_VOXEL_COLUMN = 2.5
_FEATURE_RADIUS_VOXELS = 2.5


def check_inherited_settings(network: NetworkConfig, initial: ModelConfig) -> None:
    """Refuse settings that the weights of `start_from` cannot follow. Inputs may be added, but not removed."""
    name = initial.backbone.name
    conflicts = {
        "kind": network.kind not in (None, name),
        "size": network.size is not None and create_backbone_config(name, network.size) != initial.backbone,
        "inputs": network.inputs is not None and not set(network.inputs) >= set(initial.inputs),
    }
    for key, is_conflict in conflicts.items():
        if is_conflict:
            raise InputError(
                f"the network's `{key}` is {getattr(network, key)!r}, but fine-tuning keeps that of `start_from` "
                f"(a {name}); remove one of the two"
            )


def select_backbone(network: NetworkConfig, initial: ModelConfig | None) -> BackboneConfig:
    if initial:
        return initial.backbone
    return create_backbone_config(network.backbone_name, network.size or DEFAULT_BACKBONE_SIZE)


def select_voxel_size(network: NetworkConfig, initial: ModelConfig | None, density: float) -> float:
    if network.voxel:
        return network.voxel
    return initial.voxel_size if initial else round((_POINTS_PER_VOXEL_COLUMN / density) ** 0.5, 3)


def select_inputs(
    network: NetworkConfig, initial: ModelConfig | None, first_cloud: FeatureCloud, voxel_size: float
) -> tuple[str, ...]:
    if initial:
        return tuple(dict.fromkeys([*initial.inputs, *(network.inputs or ())]))
    if network.inputs is not None:
        return tuple(dict.fromkeys(network.inputs))
    radius = min(round(_FEATURE_RADIUS_VOXELS * voxel_size, 2), MAX_RADIUS)
    covariance_features = [format_feature_name(name, radius) for name in _PAPER_COVARIANCE_FEATURES]
    missing_inputs = find_missing_inputs(first_cloud, list(SENSOR_INPUT_WIDTHS))
    return (
        "relative_elevation",
        *covariance_features,
        *(name for name in SENSOR_INPUT_WIDTHS if name not in missing_inputs),
    )


def select_optional_inputs(
    network: NetworkConfig, initial: ModelConfig | None, inputs: tuple[str, ...]
) -> tuple[str, ...]:
    optional_inputs = network.optional
    if initial:
        optional_inputs = (*initial.optional_inputs, *(name for name in network.optional if name not in initial.inputs))
    return tuple(name for name in optional_inputs if name in inputs)
