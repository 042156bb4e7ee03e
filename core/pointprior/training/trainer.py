"""The optimisation loop: schedule, validation, early stopping and checkpoints."""

import logging
import math
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

from pointprior.runtime.errors import PointpriorError
from pointprior.runtime.progress import Progress
from pointprior.training import optimisation
from pointprior.training.checkpoint import Checkpoint, History, load_checkpoint, save_checkpoint
from pointprior.training.distributed import ProcessGroup
from pointprior.training.losses import compute_dice_loss, compute_set_cross_entropy
from pointprior.training.recipe import Recipe
from pointprior.training.sampler import CropSampler, TrainingBatch
from pointprior.training.training_model import TrainingModel
from pointprior.training.validation import ValidationSet
from pointprior.training.workers import map_in_workers

logger = logging.getLogger(__name__)

_CHECKPOINT_INTERVAL_SECONDS = 120
_FREQUENCY_OFFSET = 0.02  # bounds the loss weight of the rarest classes
_MAX_LOSS = 1e4
_MAX_CONSECUTIVE_INVALID_STEPS = 3


class Trainer:
    def __init__(
        self,
        model: TrainingModel,
        sampler: CropSampler,
        validation: ValidationSet,
        recipe: Recipe,
        processes: ProcessGroup,
        checkpoint_path: Path,
    ) -> None:
        self.history = History()
        self._model = model
        self._sampler = sampler
        self._validation = validation
        self._config = recipe.training
        self._learning_rate = recipe.learning_rate
        self._processes = processes
        self._checkpoint_path = checkpoint_path
        self._best_weights: dict[str, Tensor] = {}
        self._invalid_step_count = 0
        self._optimiser = optimisation.build_optimiser(model)
        class_counts = sampler.get_class_counts()
        class_weights = (
            class_counts / max(class_counts.sum(), 1) + _FREQUENCY_OFFSET
        ) ** -recipe.training.class_weighting
        self._class_weights = torch.from_numpy(class_weights).float().to(processes.device)
        if checkpoint_path.exists():
            self._load_checkpoint()

    @property
    def schedule_fraction(self) -> float:
        return optimisation.compute_schedule_fraction(self._config, self.history.step, self.history.seconds)

    @property
    def is_finished(self) -> bool:
        return self.schedule_fraction >= 1 or 0 < self._config.patience <= self.history.validations_since_best

    def run(self, progress: Progress) -> None:
        """Train until the schedule ends, and leave the model with the weights to keep."""
        history = self.history
        processes = self._processes
        module = processes.wrap_module(self._model)
        draw_batch = partial(self._sampler.draw_batch, stream=processes.rank)
        steps = range(history.step, self._config.steps)
        batches = map_in_workers(draw_batch, steps, processes.worker_count, processes.device.type == "cuda")
        checkpoint_seconds = history.seconds
        losses = []
        with closing(batches):
            while not self.is_finished:
                start_time = time.perf_counter()
                losses.append(self._run_step(module, next(batches)))
                history.step += 1
                history.seconds = processes.all_reduce_mean(history.seconds + time.perf_counter() - start_time)
                is_validation_due = self.schedule_fraction >= min(
                    (len(history.curve) + 1) / self._config.validations, 1
                )
                is_checkpoint_due = history.seconds > checkpoint_seconds + _CHECKPOINT_INTERVAL_SECONDS
                if is_validation_due:
                    self._run_validation(losses)
                    losses.clear()
                if processes.is_main_process and (is_validation_due or is_checkpoint_due):
                    self._save_checkpoint()
                    checkpoint_seconds = history.seconds
                progress.report(self.schedule_fraction)
        if self._config.patience:
            self._model.load_state_dict(self._best_weights)

    def _compute_loss(self, module: nn.Module, batch: TrainingBatch) -> Tensor:
        device = self._processes.device
        with torch.autocast(device.type, torch.bfloat16, enabled=self._processes.mixed_precision):
            logits = module(batch)
        allowed = batch.allowed.to(device, non_blocking=True)
        loss = compute_set_cross_entropy(logits, allowed, self._class_weights)
        if self._config.overlap_weight:
            loss = loss + self._config.overlap_weight * compute_dice_loss(logits, allowed)
        return loss

    def _run_step(self, module: nn.Module, batch: TrainingBatch) -> float:
        """Return the loss. A step with an invalid loss or gradient changes no weight, and returns NaN."""
        optimisation.set_learning_rate(self._optimiser, self._learning_rate, self.schedule_fraction)
        optimisation.set_training_mode(module, self.schedule_fraction, self.history.step)
        loss = self._compute_loss(module, batch)
        gradient_norm = optimisation.compute_gradients(module, loss)
        loss_value = self._processes.all_reduce_mean(
            float(torch.where(gradient_norm.isfinite(), loss.detach(), math.nan))
        )
        if not loss_value < _MAX_LOSS:
            self._handle_invalid_step(loss_value)
            return math.nan
        self._invalid_step_count = 0
        self._optimiser.step()
        if self._model.kenn is not None:
            self._model.kenn.clip_weights()
        return loss_value

    def _handle_invalid_step(self, loss_value: float) -> None:
        self._invalid_step_count += 1
        step = self.history.step + 1
        if self._invalid_step_count < _MAX_CONSECUTIVE_INVALID_STEPS:
            logger.warning("skipped step %d, whose loss is %g", step, loss_value)
            # The forward pass has already updated the running statistics.
            for module in self._model.modules():
                if isinstance(module, nn.BatchNorm1d) and not all(each.isfinite().all() for each in module.buffers()):
                    module.reset_running_stats()
            return
        kept = f" The last checkpoint is {self._checkpoint_path}." if self._checkpoint_path.exists() else ""
        raise PointpriorError(
            f"the loss diverged at step {step}; lower `learning_rate` from {self._learning_rate:g}.{kept}"
        )

    def _run_validation(self, losses: list[float]) -> None:
        history = self.history
        self._model.eval()
        scores = self._validation.evaluate(self._model.create_predictor()).scores
        row = {
            "step": history.step,
            "minutes": history.seconds / 60,
            "loss": float(torch.tensor(losses).nanmean()),
            "overall_accuracy": scores.overall_accuracy,
            "mean_f1": self._processes.all_reduce_mean(scores.mean_f1),
        }
        logger.info("step %(step)d: loss %(loss).4f, OA %(overall_accuracy).2f, mean F1 %(mean_f1).2f", row)
        history.curve.append(row)
        if history.validations_since_best == 0:
            self._best_weights = {name: values.clone() for name, values in self._model.state_dict().items()}

    def _save_checkpoint(self) -> None:
        optimiser_state = self._optimiser.state_dict()["state"]
        checkpoint = Checkpoint(self.history, self._model.state_dict(), self._best_weights, optimiser_state)
        save_checkpoint(self._checkpoint_path, checkpoint)

    def _load_checkpoint(self) -> None:
        checkpoint = load_checkpoint(self._checkpoint_path)
        self.history = checkpoint.history
        self._best_weights = checkpoint.best_weights
        self._model.load_state_dict(checkpoint.weights)
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": checkpoint.optimiser_state})
