"""The time that KENN layers add to a training step, including crop sampling. Steps with and without them alternate."""

import os
import tempfile
from pathlib import Path

import numpy as np
import torch

from data_paths import DATA_DIRECTORY
from pointprior.data.class_scheme import ClassScheme
from pointprior.knowledge.loader import load_knowledge
from pointprior.runtime.progress import Progress
from pointprior.training.datasets.sources import list_sources
from pointprior.training.losses import compute_set_cross_entropy
from pointprior.training.preparation import prepare_training_data
from pointprior.training.recipe import Recipe
from pointprior.training.sampler import CropSampler
from pointprior.training.training_model import TrainingModel
from tables import print_header, print_row
from timing import measure_seconds

RECIPE_DIRECTORY = Path(__file__).parent / "recipes"
STEP_COUNT = 12


def run_step(model, sampler, step):
    training_batch = sampler.draw_batch(step)
    class_weights = torch.ones(len(model.config.codes))
    compute_set_cross_entropy(model(training_batch), training_batch.allowed, class_weights).backward()


def measure_overhead(recipe, directory):
    """Return the rule count, the median seconds of a step without rules, and the median relative overhead."""
    scheme = ClassScheme.load(recipe.data.scheme)
    rules = load_knowledge(recipe.network.rules, scheme)
    data = prepare_training_data(
        recipe,
        list_sources(recipe.data, scheme, recipe.seed),
        scheme,
        initial_model=None,
        rule_features=rules.rule_features,
        directory=directory,
        worker_count=0,
        progress=Progress(),
    )
    models = [TrainingModel(data.config, None), TrainingModel(data.config, rules)]
    samplers = [CropSampler(data.tiles, data.config, recipe, model.kenn) for model in models]
    durations = np.empty((len(models), STEP_COUNT))
    for step in range(STEP_COUNT):
        for index, model in enumerate(models):
            durations[index, step] = measure_seconds(run_step, model, samplers[index], step)
    seconds_without_rules, seconds_with_rules = durations
    overhead = np.median(seconds_with_rules / seconds_without_rules) - 1
    return len(rules.rules), float(np.median(seconds_without_rules)), overhead


def main():
    os.environ["POINTPRIOR_DATA"] = str(DATA_DIRECTORY)  # The recipes' paths refer to it.
    print_header("Data", "Network", "Rules", "Seconds per step", "Overhead")
    for dataset_name in ("ign", "oakland"):
        recipe = Recipe.load(RECIPE_DIRECTORY / f"{dataset_name}.toml")
        for backbone_name in ("randlanet", "pointtransformer"):
            with tempfile.TemporaryDirectory() as directory:
                backbone_recipe = recipe.with_overrides(network={"kind": backbone_name})
                rule_count, seconds, overhead = measure_overhead(backbone_recipe, Path(directory))
            print_row(dataset_name, backbone_name, rule_count, seconds, f"{overhead:.0%}")


if __name__ == "__main__":
    main()
