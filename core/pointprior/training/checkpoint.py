"""The state that lets an interrupted training run resume."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
from torch import Tensor

from pointprior.runtime.atomic_file import open_atomic_output
from pointprior.training.recipe import Recipe


@dataclass
class History:
    step: int = 0
    seconds: float = 0.0
    curve: list[dict[str, float]] = field(default_factory=list)
    """One row for each validation."""

    @property
    def validations_since_best(self) -> int:
        scores = [row["mean_f1"] for row in self.curve]
        return len(scores) - 1 - scores.index(max(scores)) if scores else 0


class Checkpoint(NamedTuple):
    history: History
    weights: dict[str, Tensor]
    best_weights: dict[str, Tensor]
    optimiser_state: dict[int, Any]


def get_checkpoint_path(recipe: Recipe, input_paths: Iterable[Path]) -> Path:
    """Return a name that depends on the recipe and on every input file, so that a change to either starts afresh."""
    digest = hashlib.sha256(recipe.model_dump_json().encode())
    for input_path in input_paths:
        for path in sorted(input_path.rglob("*")) if input_path.is_dir() else [input_path]:
            status = path.stat()
            digest.update(json.dumps([str(path), status.st_size, status.st_mtime_ns]).encode())
    output = Path(recipe.output)
    return output.with_name(f".{output.stem}.{digest.hexdigest()[:10]}.checkpoint")


def save_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    groups: dict[Any, dict[str, Tensor]] = {"weights": checkpoint.weights, "best": checkpoint.best_weights}
    groups |= checkpoint.optimiser_state
    tensors = {f"{group}/{name}": values.cpu() for group, members in groups.items() for name, values in members.items()}
    with open_atomic_output(path, overwrite=True) as stream:
        stream.write(safetensors.torch.save(tensors, {"history": json.dumps(asdict(checkpoint.history))}))


def load_checkpoint(path: Path) -> Checkpoint:
    groups: dict[str, dict[str, Tensor]] = {}
    for key, values in safetensors.torch.load_file(path).items():
        group, name = key.split("/")
        groups.setdefault(group, {})[name] = values.clone()  # a view would keep the file open
    with safetensors.safe_open(path, "pt") as file:
        history = History(**json.loads(file.metadata()["history"]))
    weights = groups.pop("weights")
    best_weights = groups.pop("best", {})
    return Checkpoint(history, weights, best_weights, {int(index): state for index, state in groups.items()})
