"""The encoding of a network's inputs as feature channels. Model weights depend on the channel order."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from pointprior.models.config import ModelConfig
from pointprior.models.geometry_backends.base import SpatialIndex
from pointprior.models.inputs import get_input_width, is_covariance_feature
from pointprior.point_features.names import parse_feature_name

_CYLINDER_HEIGHT_PREFIXES = ("height_above_lowest", "height_range")
# Heights are encoded at three scales. The ranges are in metres.
_FULL_HEIGHT_RANGE = (-2, 40)
_NOISE_HEIGHT_RANGE = (-10, 400)
_KERB_HEIGHT_RANGE = (-0.3, 0.6)
_SHRUB_HEIGHT_RANGE = (0, 3)
_DECIMETRES_PER_METRE = 10

_BASE_CHANNEL_NEIGHBOUR_COUNT = 16


class ChannelNames(NamedTuple):
    """A unique name for each column of `Batch.voxel_features` and of `Batch.point_features`."""

    voxel: list[str]
    point: list[str]


def list_channels(config: ModelConfig) -> ChannelNames:
    input_channels = []
    for name in config.inputs:
        if not is_covariance_feature(name):
            encoded = _encode_inputs({name: torch.empty(0, get_input_width(name))}, torch.empty(0, dtype=torch.int32))
            input_channels += [f"{name} {index}" for index in range(sum(part.shape[1] for part in encoded))]
    covariance_channels = [
        f"{feature} {radius}"
        for radius, features in _group_covariance_features(config.inputs).items()
        for feature in features
    ]
    return ChannelNames(
        voxel=[*input_channels, "base", *covariance_channels],
        point=[*input_channels, "x offset", "y offset", "z offset"],
    )


def encode_voxel_features(
    inputs: Mapping[str, Tensor], sample_indices: Tensor, spatial_index: SpatialIndex, config: ModelConfig
) -> Tensor:
    """Return the features of the voxel sample. `sample_indices` gives the row of `inputs` for each indexed point."""
    channels = [
        *_encode_inputs(inputs, sample_indices),
        _compute_base_channel(spatial_index, config),
        *_compute_covariance_channels(spatial_index, config.inputs),
    ]
    return torch.cat(channels, 1)


def encode_point_features(inputs: Mapping[str, Tensor], query_indices: Tensor, offsets: Tensor) -> Tensor:
    """Return the features of the query points. `offsets` are from each voxel's sampled point, in voxel sizes."""
    return torch.cat([*_encode_inputs(inputs, query_indices), offsets], 1)


def _encode_inputs(inputs: Mapping[str, Tensor], indices: Tensor) -> list[Tensor]:
    channels = []
    for name, all_values in inputs.items():
        values = all_values.index_select(0, indices)
        if name == "relative_elevation" or name.startswith(_CYLINDER_HEIGHT_PREFIXES):
            channels += _encode_height(values)
        elif name == "height_above_cell":
            channels += [_compress_height(values.clamp(*_NOISE_HEIGHT_RANGE)), values.clamp(*_KERB_HEIGHT_RANGE)]
        else:
            presence_flags = values[:, :1].isfinite().float()
            channels += [values.nan_to_num(0, 0, 0), presence_flags]
    return channels


def _compress_height(heights: Tensor) -> Tensor:
    decimetres = _DECIMETRES_PER_METRE * heights
    return (decimetres + (decimetres * decimetres + 1).sqrt()).log()  # `torch.asinh` is 10 times slower on a CPU


def _encode_height(heights: Tensor) -> list[Tensor]:
    compressed_heights = _compress_height(heights.clamp(*_FULL_HEIGHT_RANGE))
    return [compressed_heights, heights.clamp(*_KERB_HEIGHT_RANGE), heights.clamp(*_SHRUB_HEIGHT_RANGE)]


def _compute_base_channel(spatial_index: SpatialIndex, config: ModelConfig) -> Tensor:
    """Return ones or, for a model without inputs, z above the neighbours' mean: batch norm diverges on constants."""
    z = spatial_index.points[:, 2:]
    if config.inputs:
        return torch.ones_like(z)
    neighbour_indices, _ = spatial_index.find_nearest(_BASE_CHANNEL_NEIGHBOUR_COUNT, spatial_index)
    return z - z[neighbour_indices].mean(1)


def _group_covariance_features(input_names: Sequence[str]) -> dict[float, list[str]]:
    features_by_radius: dict[float, list[str]] = {}
    for name in input_names:
        parsed = parse_feature_name(name)
        if parsed is not None and is_covariance_feature(name):
            features_by_radius.setdefault(parsed.radius, []).append(parsed.feature)
    return features_by_radius


def _compute_covariance_channels(spatial_index: SpatialIndex, input_names: Sequence[str]) -> list[Tensor]:
    channels = []
    for radius, features in _group_covariance_features(input_names).items():
        values = spatial_index.compute_covariance_features(features, radius)
        if "neighbour_count" in features:
            values[features.index("neighbour_count")].log_()
        channels.append(values.T)
    return channels
