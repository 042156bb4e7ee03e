"""The demonstration: a simulated scene that is classified, and then refined step by step."""

from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

import pointprior
from pointprior.data.class_index import CODE_COUNT
from pointprior.data.class_scheme import ClassScheme
from pointprior.data.cloud import Cloud
from pointprior.evaluation.figures import draw_class_maps
from pointprior.evaluation.plan_view import PlanView
from pointprior.knowledge.schema import Knowledge
from pointprior.refinement.adjacency import count_adjacencies
from pointprior.runtime.atomic_file import check_output_paths, open_atomic_output, translate_write_errors
from pointprior.runtime.errors import InputError, format_unknown_name
from pointprior.runtime.progress import ProgressCallback
from pointprior.spatial.indexed_cloud import IndexedCloud
from pointprior.stages.resolvers import resolve_knowledge

type StepMetrics = dict[str, float | int]

NETWORK_STEP = "Network"

_NEIGHBOUR_COUNT = 10
_FIGURE_DPI = 110
_SCORING_CLASS_MAP = "14=1"
"""The default model labels wires as class 1."""


class SceneSettings(NamedTuple):
    scheme: Literal["asprs", "hessigheim"]
    model: str
    point_count: int
    density: float
    seed: int


class _SupportedClass(NamedTuple):
    """A small class whose points should have neighbours of only itself and of the class that it stands on."""

    name: str
    support_name: str
    support_title: str


SCENES = {
    "asprs": SceneSettings(scheme="asprs", model="default", point_count=150_000, density=15, seed=3),
    "hessigheim": SceneSettings(scheme="hessigheim", model="hessigheim", point_count=250_000, density=60, seed=2),
}
_SUPPORTED_CLASSES = {
    "hessigheim": (
        _SupportedClass("chimney", "roof", "roof"),
        _SupportedClass("vehicle", "impervious_surface", "road"),
    ),
}


def write_demonstration(
    output_directory: Path, scheme_name: str, overwrite: bool, progress: ProgressCallback
) -> tuple[dict[str, StepMetrics], list[Path]]:
    """Return the metrics of each step, and the paths of the scene, the result and the figure."""
    if scheme_name not in SCENES:
        raise InputError(format_unknown_name("scheme", scheme_name, SCENES))
    with translate_write_errors(output_directory):
        output_directory.mkdir(parents=True, exist_ok=True)
    scene_path = output_directory / "simulated.laz"
    result_path = output_directory / "classified.laz"
    figure_path = output_directory / "before_after.png"
    paths = [scene_path, result_path, figure_path]
    check_output_paths(paths, overwrite)

    scene = SCENES[scheme_name]
    truth = pointprior.simulate(scene.point_count, scene.density, scene.seed, scene.scheme)
    pointprior.write(truth, scene_path, overwrite=overwrite)
    truth = pointprior.read(scene_path)
    clouds_by_step = run_steps(truth, scheme_name, progress)
    metrics_by_step = measure_steps(clouds_by_step, truth, scheme_name)

    last_step = list(clouds_by_step)[-1]
    refined = clouds_by_step[last_step]
    # QGIS refuses a LAS 1.4 file with extra dimensions, so the probabilities are left out.
    result = replace(truth.with_attributes({"classification": refined.labels}), provenance=refined.provenance)
    pointprior.write(result, result_path, overwrite=overwrite)

    labels_by_title = {
        f"Network: OA {metrics_by_step[NETWORK_STEP]['OA']:.1f} %": clouds_by_step[NETWORK_STEP].labels,
        f"Refined: OA {metrics_by_step[last_step]['OA']:.1f} %": refined.labels,
        "Simulated truth": truth.labels,
    }
    figure = draw_class_maps(PlanView.from_points(truth.xyz), labels_by_title, ClassScheme.load(scheme_name))
    with open_atomic_output(figure_path, overwrite) as stream:
        figure.savefig(stream, format="png", dpi=_FIGURE_DPI)
    return metrics_by_step, paths


def run_steps(truth: Cloud, scheme_name: str, progress: ProgressCallback | None = None) -> dict[str, Cloud]:
    """Classify the points of `truth` without their labels, and refine that output with each step's knowledge."""
    unlabelled = truth.with_attributes({"classification": np.zeros(len(truth), np.uint8)})
    model = SCENES[scheme_name].model
    classified = pointprior.classify(unlabelled, model=model, refine=False, probabilities=True, progress=progress).cloud
    clouds_by_step = {NETWORK_STEP: classified}
    for step, knowledge in _create_step_knowledge(scheme_name).items():
        clouds_by_step[step] = pointprior.refine(classified, knowledge=knowledge, progress=progress).cloud
    return clouds_by_step


def measure_steps(clouds_by_step: dict[str, Cloud], truth: Cloud, scheme_name: str) -> dict[str, StepMetrics]:
    """Return each step's metrics, by column header."""
    scheme = ClassScheme.load(scheme_name)
    indexed_cloud = IndexedCloud(truth)
    neighbour_indices = indexed_cloud.get_neighbours(_NEIGHBOUR_COUNT).indices
    metrics_by_step = {}
    for step, cloud in clouds_by_step.items():
        scores = pointprior.evaluate(cloud, truth, class_map=_SCORING_CLASS_MAP)
        metrics: StepMetrics = {"OA": scores.overall_accuracy, "Mean F1": scores.mean_f1}
        labels = indexed_cloud.sort(cloud.labels).astype(np.int64)
        adjacency_counts = count_adjacencies(neighbour_indices, labels, CODE_COUNT)
        for supported_class in _SUPPORTED_CLASSES.get(scheme_name, ()):
            code = scheme.get_code(supported_class.name)
            allowed_codes = [code, scheme.get_code(supported_class.support_name)]
            unreliable_edge_count = int(np.delete(adjacency_counts[code], allowed_codes).sum())
            metrics[f"F1, {supported_class.name}"] = float(scores.f1[code])
            metrics[f"Edges off {supported_class.support_title}"] = unreliable_edge_count
        metrics_by_step[step] = metrics
    return metrics_by_step


def _create_step_knowledge(scheme_name: str) -> dict[str, Knowledge]:
    if scheme_name == "asprs":
        return {"Refined": resolve_knowledge("default")}
    knowledge = resolve_knowledge("hessigheim-simulated")
    smoothing_only = knowledge.with_overrides(rules=(), boosts=())
    return {
        "MRF, R = 1": smoothing_only.with_overrides(penalty=1.0),
        f"MRF, R = {knowledge.smoothing.penalty:g}": smoothing_only,
        "+ boost": knowledge.with_overrides(rules=()),
        "+ rules": knowledge,
    }
