"""`train`: from a recipe to a model file, with its knowledge, its card and its curves."""

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pointprior.data.class_scheme import ClassScheme
from pointprior.data.metrics import Scores
from pointprior.fitting.cross_validation import MIN_LABELLED_POINTS, Fit, fit_knowledge
from pointprior.fitting.options import FitOptions
from pointprior.knowledge.compatibility import check_scheme_compatibility
from pointprior.knowledge.schema import Knowledge
from pointprior.models.model_file import Model, load_model
from pointprior.models.predictor import Predictor
from pointprior.refinement.kenn import Kenn
from pointprior.runtime.atomic_file import check_output_path, open_atomic_output, write_text_atomically
from pointprior.runtime.errors import InputError, PointpriorError
from pointprior.runtime.progress import Progress, ProgressCallback
from pointprior.stages.resolvers import list_setting_paths, load_model_knowledge, resolve_knowledge
from pointprior.training.checkpoint import History, get_checkpoint_path
from pointprior.training.datasets.sources import DataSource, list_sources
from pointprior.training.distributed import ProcessGroup, join_process_group
from pointprior.training.model_card import build_model_card, draw_curves
from pointprior.training.model_design import check_inherited_settings
from pointprior.training.preparation import TrainingData, prepare_training_data
from pointprior.training.recipe import Recipe
from pointprior.training.sampler import CropSampler
from pointprior.training.trainer import Trainer
from pointprior.training.training_model import TrainingModel
from pointprior.training.validation import ValidationResult
from pointprior.training.weight_transfer import transfer_weights

MIN_STEPS_IN_TIME_BUDGET = 50


@dataclass(frozen=True, eq=False)
class TrainingResult:
    path: Path
    """The model file."""
    model: Model
    scores: Scores
    """Of the network alone, on the validation data."""
    fit: Fit | None
    """The knowledge fitted on the validation data, if any."""
    history: History
    notes: list[str]


def _list_input_paths(recipe: Recipe, sources: list[DataSource]) -> list[Path]:
    paths = [Path(source.name) for source in sources if source.role != "simulated"]
    paths += list_setting_paths(recipe.start_from, recipe.network.rules, recipe.data.scheme)
    paths += list_setting_paths(recipe.data.teacher, recipe.training.knowledge_from)
    if recipe.data.manifest:
        paths.append(Path(recipe.data.manifest))
    return paths


def _optimise_model(
    recipe: Recipe,
    data: TrainingData,
    rules: Knowledge | None,
    initial_model: Model | None,
    processes: ProcessGroup,
    checkpoint_path: Path,
    progress: Progress,
) -> tuple[TrainingModel, History]:
    if rules and not rules.get_usable_clauses(data.config.codes):
        raise InputError(f"{recipe.network.rules}: has no rule about the data's classes; check `rules` in the recipe")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(recipe.seed)
        model = TrainingModel(data.config, rules)
    sampler = CropSampler(data.tiles, data.config, recipe, Kenn(rules, data.config.codes) if rules else None)
    if initial_model is None or initial_model.config.inputs != data.config.inputs:
        model.fit_input_scaling(sampler, recipe.training.batch)
    if initial_model:
        transfer_weights(initial_model, model.network, data.config)
    trainer = Trainer(model.to(processes.device), sampler, data.validation, recipe, processes, checkpoint_path)
    with progress.track_stage("training"):
        trainer.run(progress)
    model.subtract_log_odds(recipe.network.doubted)
    return model, trainer.history


def _check_result(recipe: Recipe, history: History, scores: Scores, initial_scores: Scores | None) -> None:
    """Refuse to deliver a model that has barely trained, or that is worse than the one it started from."""
    training = recipe.training
    ran_out_of_time = training.minutes is not None and history.seconds >= 60 * training.minutes
    if ran_out_of_time and history.step < min(MIN_STEPS_IN_TIME_BUDGET, training.steps):
        raise PointpriorError(
            f"`minutes` = {training.minutes:g} allowed only {history.step} step(s), and a model needs at least "
            f"{MIN_STEPS_IN_TIME_BUDGET}; no model was written. Allow more time, or stop the machine's other work"
        )
    if initial_scores is not None and scores.mean_f1 < initial_scores.mean_f1:
        raise PointpriorError(
            f"fine-tuning lowered the validation mean F1 from {initial_scores.mean_f1:.1f} to {scores.mean_f1:.1f}; "
            f"no model was written. Keep using {recipe.start_from}, or train for longer or on more tiles"
        )


def _fit_knowledge(
    recipe: Recipe, initial_knowledge: Knowledge, codes: list[int], validation: ValidationResult, progress: Progress
) -> Fit | None:
    labelled_count = sum(np.isin(labelled.truth, codes).sum() for labelled in validation.clouds)
    if not recipe.training.knowledge or labelled_count < MIN_LABELLED_POINTS:
        return None
    options = FitOptions(ingredients=recipe.training.knowledge)
    with progress.track_stage("fitting"):
        return fit_knowledge(
            validation.clouds, validation.probabilities, codes, initial_knowledge, options, progress, portable=True
        )


def _load_knowledge(name: str | None, scheme: ClassScheme) -> Knowledge | None:
    if name is None:
        return None
    knowledge = resolve_knowledge(name, scheme)
    check_scheme_compatibility(knowledge, scheme, name)
    return knowledge


def _adapt_to_corrections(recipe: Recipe) -> Recipe:
    """Without independent validation data, neither early stopping nor a fit of the knowledge is meaningful."""
    if not recipe.start_from:
        raise InputError("`corrections_only` needs the model whose output was corrected; name it in `start_from`")
    if recipe.data.validation or recipe.data.simulated_scenes:
        raise InputError("`corrections_only` uses neither `validation` nor `simulated_scenes`; remove them")
    return recipe.with_overrides(training={"patience": 0, "knowledge": ()})


def _resolve_recipe(recipe: Recipe | Mapping[str, Any] | str | Path) -> Recipe:
    if isinstance(recipe, Recipe):
        return recipe
    return Recipe.from_mapping(recipe, "the recipe") if isinstance(recipe, Mapping) else Recipe.load(Path(recipe))


def train(
    recipe: Recipe | Mapping[str, Any] | str | Path,
    *,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    on_note: Callable[[str], None] | None = None,
) -> TrainingResult:
    """Train or fine-tune a model; see `pointprior.train`."""
    recipe = _resolve_recipe(recipe)
    if recipe.data.corrections_only:
        recipe = _adapt_to_corrections(recipe)
    reporter = Progress(progress)
    output = Path(recipe.output)
    if output.suffix != ".safetensors":
        raise InputError(f"`output` is {output}; the name of a model file must end with .safetensors")
    initial_model = load_model(recipe.start_from) if recipe.start_from else None
    scheme = ClassScheme.load(recipe.data.scheme or (initial_model.config.scheme if initial_model else None))
    scheme.get_codes(*recipe.network.doubted)  # a misspelt class must not surface only after the training
    if initial_model:
        check_inherited_settings(recipe.network, initial_model.config)
    rules = _load_knowledge(recipe.network.rules, scheme)
    initial_knowledge = _load_knowledge(recipe.training.knowledge_from, scheme)
    if initial_model and recipe.data.corrections_only:
        initial_knowledge = initial_knowledge or load_model_knowledge(initial_model)
    sources = list_sources(recipe.data, scheme, recipe.seed)
    input_paths = _list_input_paths(recipe, sources)
    card_path = output.with_suffix(".card.md")
    curves_path = output.with_suffix(".curves.png")
    for path in (output, card_path, curves_path):
        check_output_path(path, overwrite, input_paths)
    checkpoint_path = get_checkpoint_path(recipe, input_paths)

    scratch = tempfile.TemporaryDirectory(prefix=".pointprior-", dir=output.parent, ignore_cleanup_errors=True)
    with scratch as directory, join_process_group(recipe.training) as processes:
        rule_features = rules.rule_features if rules else []
        data = prepare_training_data(
            recipe, sources, scheme, initial_model, rule_features, Path(directory), processes.worker_count, reporter
        )
        if on_note and processes.is_main_process:
            for note in data.notes:
                on_note(note)
        model, history = _optimise_model(recipe, data, rules, initial_model, processes, checkpoint_path, reporter)

    predictor = model.create_predictor()
    validation = data.validation.evaluate(predictor)
    initial_scores = None
    if initial_model:
        initial_scores = data.validation.evaluate(Predictor.from_model(initial_model, str(processes.device))).scores
    try:
        _check_result(recipe, history, validation.scores, initial_scores)
    except PointpriorError:
        checkpoint_path.unlink(missing_ok=True)  # the run is complete, so resuming it would only fail again
        raise
    fit = None
    if processes.is_main_process:
        fit = _fit_knowledge(
            recipe, initial_knowledge or Knowledge(scheme=scheme), predictor.codes, validation, reporter
        )
    knowledge = fit.knowledge if fit else initial_knowledge
    card = build_model_card(recipe, model, sources, validation.scores, fit, history, data.notes)
    trained_model = model.export_model(output.stem, card, knowledge)
    if processes.is_main_process:
        with open_atomic_output(output, overwrite) as stream:
            stream.write(trained_model.to_bytes())
        write_text_atomically(card_path, card, overwrite)
        with open_atomic_output(curves_path, overwrite) as stream:
            draw_curves(history, stream)
        checkpoint_path.unlink(missing_ok=True)
    return TrainingResult(output, trained_model, validation.scores, fit, history, data.notes)
