"""The optimiser and its schedule, for the point networks and the terrain network alike."""

import math

import torch
from torch import Tensor, nn

from pointprior.training.recipe import TrainingConfig

_WEIGHT_DECAY = 0.03
_WARM_UP_FRACTION = 0.03
_DECAY_RATE = 1.4  # the learning rate falls linearly over the last 1 / 1.4 of the schedule
_FINAL_RATE_FACTOR = 0.005
_FROZEN_NORM_FRACTION = 0.85
_MIN_STEPS_FOR_FROZEN_NORM = 100
_MAX_GRADIENT_NORM = 2.0


def build_optimiser(module: nn.Module) -> torch.optim.AdamW:
    parameters = list(module.parameters())
    groups = [
        {"params": [parameter for parameter in parameters if parameter.ndim > 1], "weight_decay": _WEIGHT_DECAY},
        {"params": [parameter for parameter in parameters if parameter.ndim <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)


def compute_schedule_fraction(config: TrainingConfig, step: int, seconds: float) -> float:
    """Return the part of the schedule that is spent, by steps or by time."""
    budget_seconds = 60 * (config.minutes or math.inf)
    return min(max(step / config.steps, seconds / budget_seconds), 1.0)


def set_learning_rate(optimiser: torch.optim.Optimizer, peak_rate: float, schedule_fraction: float) -> None:
    warm_up = min((schedule_fraction + 1e-3) / _WARM_UP_FRACTION, 1)
    decay = min(_DECAY_RATE * (1 - schedule_fraction) + _FINAL_RATE_FACTOR, 1)
    for group in optimiser.param_groups:
        group["lr"] = peak_rate * warm_up * decay


def set_training_mode(module: nn.Module, schedule_fraction: float, step: int) -> None:
    """A few crops give noisy batch statistics, so the last steps use the running ones, as prediction does."""
    module.train()
    if schedule_fraction > _FROZEN_NORM_FRACTION and step > _MIN_STEPS_FOR_FROZEN_NORM:
        for submodule in module.modules():
            if isinstance(submodule, nn.BatchNorm1d | nn.BatchNorm2d):
                submodule.eval()


def compute_gradients(module: nn.Module, loss: Tensor) -> Tensor:
    """Replace the gradients by the clipped ones of `loss`. Return their norm before clipping."""
    module.zero_grad()
    loss.backward()
    return nn.utils.clip_grad_norm_(module.parameters(), _MAX_GRADIENT_NORM)
