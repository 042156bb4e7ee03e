"""The terrain network: a U-Net that classifies three candidate points in each raster cell.

Its inputs are height differences at scales from one cell to 64, so its output does not depend on the absolute height.
"""

import threading
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import cast

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from pointprior.point_features.terrain.candidates import CANDIDATE_COUNT, SURFACE_GROUPS, Plane
from pointprior.runtime.resources import RESOURCE_DIRECTORY
from pointprior.runtime.torch_threads import use_single_torch_thread

WEIGHTS_PATH = RESOURCE_DIRECTORY / "terrain" / "terrain.safetensors"

_LEVEL_WIDTHS = (32, 48, 64, 64, 96, 96)
_LEVEL_DEPTHS = (1, 1, 2, 2, 2, 2)
_INPUT_CHANNEL_COUNT = 36
_MAX_TRAINED_CELL_SIZE = 4.0  # metres; heights in larger cells are scaled down to this size
_COARSE_SCALE = 0.3  # metres; height differences are linear below this scale and logarithmic above it
_FINE_SCALE = 0.03  # metres; the same for roughness, which separates water, paving and grass
_STEP_CUE_GAIN = 3  # brings the cues to the range of the other channels
_LOAD_LOCK = threading.Lock()


def _compress_difference(difference: Tensor, scale: float = _COARSE_SCALE) -> Tensor:
    return torch.copysign((difference.abs() / scale + 1).log(), difference) / 2


def _get_shifted_pair(raster: Tensor, offset: int, axis: int) -> tuple[Tensor, Tensor]:
    """Return `raster` shifted by -`offset` and +`offset` cells along `axis` (2 or 3), repeating the edge values."""
    padding = (0, 0, offset, offset) if axis == 2 else (offset, offset, 0, 0)
    padded = functional.pad(raster, padding, mode="replicate")
    size = raster.shape[axis]
    return padded.narrow(axis, 0, size), padded.narrow(axis, 2 * offset, size)


def _compute_erosions(raster: Tensor, max_radius: int) -> dict[int, Tensor]:
    """Return the minimum filter of `raster` for each power-of-two radius up to `max_radius`, by doubling."""
    erosions = {}
    radius = 0
    while radius < max_radius:
        offset = max(radius, 1)
        for axis in (2, 3):
            before, after = _get_shifted_pair(raster, offset, axis)
            raster = torch.minimum(torch.minimum(before, after), raster)
        radius += offset
        erosions[radius] = raster
    return erosions


def _compute_blurs(raster: Tensor, max_offset: int) -> dict[int, Tensor]:
    """Return the à trous binomial blurs of `raster` for each power-of-two offset up to `max_offset`."""
    blurs = {}
    offset = 1
    while offset <= max_offset:
        for axis in (2, 3):
            before, after = _get_shifted_pair(raster, offset, axis)
            raster = (before + after + 2 * raster) / 4
        blurs[offset] = raster
        offset *= 2
    return blurs


def encode_planes(planes: Tensor, cell_size: Tensor) -> Tensor:
    """Convert `planes` (batch, Plane, x, y) of rasters with the given `cell_size` (batch,) to input channels."""
    cell_size = cell_size.view(-1, 1, 1, 1)
    height_scale = (_MAX_TRAINED_CELL_SIZE / cell_size).clamp(max=1)
    lowest = planes[:, Plane.LOWEST, None] * height_scale
    supported = planes[:, Plane.SUPPORTED, None] * height_scale
    highest = planes[:, Plane.HIGHEST, None] * height_scale
    layer_count = planes[:, Plane.LAYER_COUNT, None]

    erosions = _compute_erosions(supported, 64)
    negated_dilations = _compute_erosions(-supported, 8)
    blurs = _compute_blurs(supported, 8)
    differences = [supported - erosions[radius] for radius in (1, 4, 16, 64)]
    differences += [supported + negated_dilations[radius] for radius in (2, 8)]
    # The white top-hat is zero on a plane of any slope, and the object's height on an object narrower than the window.
    differences += [supported + _compute_erosions(-erosions[radius], radius)[radius] for radius in (2, 8, 32)]
    roughness = [supported - blurs[offset] for offset in (1, 2, 8)]
    for axis in (2, 3):
        before, after = _get_shifted_pair(supported, 1, axis)
        differences += [after - supported, before - supported]
        roughness.append(before + after - 2 * supported)

    # Sparse ground under a canopy has no support, but its lower envelope is smooth. That of low noise is not.
    lower_envelopes = _compute_erosions(lowest, 8)
    smooth_envelope = _compute_blurs(lower_envelopes[4], 4)[4]
    differences += [supported - lowest, lowest - lower_envelopes[2], lowest - lower_envelopes[8]]
    differences += [lowest - smooth_envelope, lower_envelopes[4] - smooth_envelope]
    differences += [highest - supported, highest - _compute_blurs(highest, 1)[1]]
    differences.append(planes[:, Plane.SECOND_LAYER_GAP, None] * height_scale)

    channels = [_compress_difference(difference) for difference in differences]
    channels += [_compress_difference(difference, _FINE_SCALE) for difference in roughness]
    channels += [planes[:, plane, None] / 4 for plane in (Plane.LOWEST_SUPPORT, Plane.SUPPORTED_SUPPORT)]
    channels += [layer_count / 2, layer_count.clamp(max=1), torch.ones_like(lowest)]
    channels.append((cell_size * height_scale).log().expand_as(lowest))
    channels.append(planes[:, Plane.FIRST_STEP_CUE :] * _STEP_CUE_GAIN)
    return torch.cat(channels, 1).contiguous(memory_format=torch.channels_last)


class ConvolutionBlock(nn.Module):
    """Convolution, batch normalisation and ReLU. An even `kernel_size` is also the stride."""

    def __init__(self, input_width: int, output_width: int, kernel_size: int) -> None:
        super().__init__()
        stride = 1 if kernel_size % 2 else kernel_size
        padding = (kernel_size - 1) // 2
        self.convolution = nn.Conv2d(input_width, output_width, kernel_size, stride, padding, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(output_width, momentum=0.03)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.convolution(x)).relu_()

    def fold_norm(self) -> None:
        self.convolution = fuse_conv_bn_eval(self.convolution, cast(nn.BatchNorm2d, self.norm))
        self.norm = nn.Identity()


def _build_level(width: int, depth: int) -> nn.Sequential:
    return nn.Sequential(*(ConvolutionBlock(width, width, 3) for _ in range(depth)))


class TerrainNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        width_pairs = list(pairwise(_LEVEL_WIDTHS))
        stem = ConvolutionBlock(_INPUT_CHANNEL_COUNT, _LEVEL_WIDTHS[0], 1)
        self.downsample = nn.ModuleList([stem, *(ConvolutionBlock(fine, coarse, 2) for fine, coarse in width_pairs)])
        self.upsample = nn.ModuleList(ConvolutionBlock(coarse, fine, 1) for fine, coarse in width_pairs)
        self.encoder = nn.ModuleList(map(_build_level, _LEVEL_WIDTHS, _LEVEL_DEPTHS))
        self.decoder = nn.ModuleList(map(_build_level, _LEVEL_WIDTHS, _LEVEL_DEPTHS))
        self.head = nn.Conv2d(_LEVEL_WIDTHS[0], CANDIDATE_COUNT * len(SURFACE_GROUPS), 1)

    def forward(self, x: Tensor) -> Tensor:
        """Return logits (batch, x, y, candidate, group) for the output of `encode_planes`."""
        skips = []
        for downsample, encoder in zip(self.downsample, self.encoder, strict=True):
            x = downsample(x)
            x = x + encoder(x)
            skips.append(x)
        for level in reversed(range(len(skips))):
            skip = skips.pop()
            if level < len(self.upsample):
                x = skip + functional.interpolate(self.upsample[level](x), scale_factor=2.0)
            x = x + self.decoder[level](x)
        return self.head(x).permute(0, 2, 3, 1).unflatten(3, (CANDIDATE_COUNT, len(SURFACE_GROUPS)))


@cache
def _load_network(path: Path) -> TerrainNetwork:
    with torch.device("meta"):
        network = TerrainNetwork()
    weights = {name: values.float() for name, values in safetensors.torch.load_file(path).items()}
    network.load_state_dict(weights, assign=True)
    network.eval().requires_grad_(False)
    for module in list(network.modules()):
        if isinstance(module, ConvolutionBlock):
            module.fold_norm()
    return network.to(memory_format=torch.channels_last)


def predict_probabilities(planes: np.ndarray, cell_size: float) -> np.ndarray:
    """Run the shipped network on `planes` (Plane, x, y). Return float32 probabilities (cell, candidate, group)."""
    with _LOAD_LOCK:
        network = _load_network(WEIGHTS_PATH)
    with use_single_torch_thread(), torch.inference_mode():
        logits = network(encode_planes(torch.from_numpy(planes)[None], torch.tensor([cell_size])))
        return logits.flatten(0, 2).permute(2, 0, 1).contiguous().softmax(0).permute(1, 2, 0).numpy()
