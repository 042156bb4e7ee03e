"""The ablation of Grilli et al., with the MRF of Mei et al. on top: what features, rules and smoothing each add."""

import json
from pathlib import Path

from pointprior.data.metrics import Scores
from pointprior.models.inputs import SENSOR_INPUT_WIDTHS
from pointprior.runtime.atomic_file import write_text_atomically
from pointprior.runtime.errors import InputError
from pointprior.runtime.progress import ProgressCallback
from pointprior.training.recipe import Recipe
from pointprior.training.run import train

ROWS = ("network", "+ features", "+ rules", "+ MRF")
_MRF_INGREDIENTS = ("calibration", "smoothing", "pairs")

type Figures = dict[str, float]


def _summarise_scores(scores: Scores) -> Figures:
    return {"oa": scores.overall_accuracy, "mean_f1": scores.mean_f1, "mean_iou": scores.mean_iou}


def _run_variant(recipe: Recipe, row: str, progress: ProgressCallback | None) -> dict[str, Figures]:
    """Return the figures of `row`, and of the MRF if it is fitted. A finished run of the same recipe is reused."""
    record_path = Path(recipe.output).with_suffix(".json")
    recipe_values = recipe.model_dump(mode="json")
    if record_path.exists():
        record = json.loads(record_path.read_text())
        if record["recipe"] == recipe_values:
            return dict(record["rows"])
    result = train(recipe, overwrite=True, progress=progress)
    rows = {row: _summarise_scores(result.scores) | {"seconds_a_step": result.history.seconds / result.history.step}}
    if result.fit:
        rows["+ MRF"] = _summarise_scores(result.fit.expected)
    write_text_atomically(record_path, json.dumps({"recipe": recipe_values, "rows": rows}), overwrite=True)
    return rows


def run_ablation(
    recipe: Recipe, output_directory: Path, seed_count: int, progress: ProgressCallback | None
) -> dict[str, list[Figures]]:
    """Return the figures of each row, seed by seed. The models are kept in `output_directory`."""
    network = recipe.network
    if network.inputs is None or not network.rules or recipe.start_from:
        raise InputError("an ablation needs `inputs` and `rules` in [network], and no `start_from`; change the recipe")
    sensor_inputs = [name for name in network.inputs if name in SENSOR_INPUT_WIDTHS]
    variants = {"network": {"inputs": sensor_inputs, "rules": None}, "+ features": {"rules": None}, "+ rules": {}}
    table: dict[str, list[Figures]] = {row: [] for row in ROWS}
    output_directory.mkdir(parents=True, exist_ok=True)
    for seed in range(recipe.seed, recipe.seed + seed_count):
        for row, network_overrides in variants.items():
            output = output_directory / f"{network.backbone_name}-{row.strip('+ ')}-{seed}.safetensors"
            # Equal step budgets: no time limit and no early stopping.
            training = {"minutes": None, "patience": 0, "knowledge": _MRF_INGREDIENTS if row == "+ rules" else ()}
            variant = recipe.with_overrides(output=str(output), seed=seed, network=network_overrides, training=training)
            for name, figures in _run_variant(variant, row, progress).items():
                table[name].append(figures)
    return table
