"""The terrain network's optimisation loop. All rasters stay on the device, so it needs no data workers."""

import logging
import tempfile
import time
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from pointprior.point_features.terrain.candidates import CANDIDATE_COUNT, SURFACE_GROUPS, Plane
from pointprior.point_features.terrain.network import TerrainNetwork, encode_planes
from pointprior.runtime.atomic_file import open_atomic_output
from pointprior.training import optimisation
from pointprior.training.distributed import join_process_group
from pointprior.training.losses import compute_set_cross_entropy
from pointprior.training.recipe import Recipe
from pointprior.training.terrain.dataset import RASTER_SIZES, LabelledRaster, build_raster_dataset

logger = logging.getLogger(__name__)

_GROUP_WEIGHTS = {"ground": 1.2, "water": 1.2, "building": 1.2, "bridge": 2.5, "noise": 4.0, "vegetation": 0.8}
_CANDIDATE_WEIGHTS = (1.0, 0.7, 0.4)  # the highest candidate only gives context
_UNSUPPORTED_DEPTH = 2.0  # metres
_UNSUPPORTED_GROUND_WEIGHT = 10.0
_WINDOW_SIZE = 96  # cells; many small windows teach more per cell than two large rasters, which teach wide context
_WINDOW_PROBABILITY = 0.7
_LOG_INTERVAL_STEPS = 250
_HEIGHT_SCALES = (0.8, 1.25)
_SIZE_SAMPLING_POWER = 0.7  # between 2, for equal use of every cell, and 0, for equal use of every scene


def _cut_windows(stack: LabelledRaster, size: int, count: int, random: np.random.Generator) -> LabelledRaster:
    """Return `count` square windows of `size` cells, from random rasters of `stack`."""
    indices = random.integers(len(stack.planes), size=count)
    # Triangular, because the corners of a raster are often empty.
    corners = ((stack.planes.shape[-1] - size) * random.triangular(0, 0.4, 1, (count, 2))).astype(int)
    windows = [np.s_[index, :, x : x + size, y : y + size] for index, (x, y) in zip(indices, corners, strict=True)]
    planes = torch.stack([stack.planes[window] for window in windows])
    group_masks = torch.stack([stack.group_masks[window] for window in windows])
    return LabelledRaster(planes, group_masks, stack.cell_size[indices])


def _draw_batch(stack: LabelledRaster, cell_count: int, random: np.random.Generator) -> LabelledRaster:
    """Return about `cell_count` cells of rasters, in one of the square's eight orientations, with scaled heights."""
    size = stack.planes.shape[-1]
    if random.random() < _WINDOW_PROBABILITY:
        size = min(size, _WINDOW_SIZE)
    planes, group_masks, cell_size = _cut_windows(stack, size, max(cell_count // size**2, 2), random)
    flipped_axes = [axis for axis in (2, 3) if random.integers(2)]
    axis_order = [0, 1, *random.permutation([2, 3]).tolist()]
    planes = planes.flip(flipped_axes).permute(axis_order).contiguous()
    group_masks = group_masks.flip(flipped_axes).permute(axis_order)
    planes[:, :CANDIDATE_COUNT] *= planes.new_empty(len(planes), 1, 1, 1).uniform_(*_HEIGHT_SCALES)
    return LabelledRaster(planes, group_masks, cell_size)


def _compute_loss(logits: Tensor, batch: LabelledRaster, group_weights: Tensor) -> Tensor:
    bits = 1 << torch.arange(len(SURFACE_GROUPS), dtype=torch.uint8, device=logits.device)
    allowed = batch.group_masks.permute(0, 2, 3, 1)[..., None] & bits != 0
    weights = (group_weights * group_weights.new_tensor(_CANDIDATE_WEIGHTS)[:, None]).expand_as(allowed).clone()
    # Unsupported ground is rare, but under a closed canopy the whole terrain depends on it.
    is_unsupported = batch.planes[:, Plane.SUPPORTED] - batch.planes[:, Plane.LOWEST] > _UNSUPPORTED_DEPTH
    weights[..., Plane.LOWEST, SURFACE_GROUPS.index("ground")] += _UNSUPPORTED_GROUND_WEIGHT * is_unsupported
    return compute_set_cross_entropy(logits.float().flatten(0, 3), allowed.flatten(0, 3), weights.flatten(0, 3))


def _create_network(initial_path: str | None, device: torch.device) -> TerrainNetwork:
    network = TerrainNetwork()
    if initial_path:
        network.load_state_dict(safetensors.torch.load_file(initial_path))
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def train_terrain_network(recipe: Recipe) -> None:
    """Train on the recipe's augmented scenes, and write the weights to its output in half precision.

    `batch` is the number of rasters of the largest size in a step. The recipe's [network] table is not used.
    """
    training = recipe.training
    output = Path(recipe.output)
    random = np.random.default_rng(recipe.seed)
    torch.manual_seed(recipe.seed)
    with join_process_group(training) as processes, tempfile.TemporaryDirectory(dir=output.parent) as directory:
        device = processes.device
        stacks = build_raster_dataset(recipe, Path(directory), processes.worker_count, device)
    logger.info("rasters: %s", [tuple(stack.planes.shape) for stack in stacks])
    size_weights = np.array([len(stack.planes) * stack.planes.shape[-1] ** _SIZE_SAMPLING_POWER for stack in stacks])
    group_weights = torch.tensor([_GROUP_WEIGHTS.get(group, 1.0) for group in SURFACE_GROUPS], device=device)
    network = _create_network(recipe.start_from, device)
    optimiser = optimisation.build_optimiser(network)
    losses = []
    start_time = time.perf_counter()
    for step in range(training.steps):
        schedule_fraction = optimisation.compute_schedule_fraction(training, step, time.perf_counter() - start_time)
        if schedule_fraction == 1:
            break
        optimisation.set_learning_rate(optimiser, recipe.learning_rate, schedule_fraction)
        optimisation.set_training_mode(network, schedule_fraction, step)
        stack = stacks[random.choice(len(stacks), p=size_weights / size_weights.sum())]
        batch = _draw_batch(stack, training.batch * RASTER_SIZES[-1] ** 2, random)
        inputs = encode_planes(batch.planes, batch.cell_size)
        with torch.autocast(device.type, torch.bfloat16, enabled=processes.mixed_precision):
            logits = network(inputs)
        loss = _compute_loss(logits, batch, group_weights)
        optimisation.compute_gradients(network, loss)
        optimiser.step()
        losses.append(loss.detach())
        if len(losses) == _LOG_INTERVAL_STEPS:
            logger.info("step %d: loss %.4f", step + 1, torch.stack(losses).mean())
            losses.clear()
    weights = {name: values.cpu().half().contiguous() for name, values in network.state_dict().items()}
    with open_atomic_output(output, overwrite=True) as stream:
        stream.write(safetensors.torch.save(weights, {"credit": recipe.data.credit}))
