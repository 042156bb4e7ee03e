"""Scores a classification against the truth, and writes the report."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from pointprior.data.class_index import CODE_COUNT
from pointprior.data.cloud import Cloud
from pointprior.data.metrics import Scores
from pointprior.evaluation.file_pairs import CloudOrPath, InputPair, pair_inputs
from pointprior.evaluation.label_mapping import LabelMapping
from pointprior.evaluation.matching import check_point_counts, has_same_positions, match_labels_by_tile
from pointprior.evaluation.options import EvaluateOptions
from pointprior.io.reading import CHUNK_POINTS, open_source, read_all, read_projection_origin, read_provenance
from pointprior.knowledge.loader import parse_knowledge
from pointprior.knowledge.schema import Knowledge
from pointprior.runtime.atomic_file import check_output_path, write_text_atomically
from pointprior.runtime.errors import InputError
from pointprior.runtime.progress import Progress, ProgressCallback
from pointprior.stages.labelling import LabelSettings
from pointprior.stages.options import LabelOptions
from pointprior.stages.provenance import get_recorded_scheme
from pointprior.stages.resolvers import list_setting_paths


class StageResult(Protocol):
    @property
    def cloud(self) -> Cloud: ...


def evaluate(
    result: CloudOrPath | StageResult,
    truth: CloudOrPath | None,
    options: EvaluateOptions,
    *,
    report: str | Path | None = None,
    before: CloudOrPath | None = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> Scores:
    """Return the scores of one confusion matrix, pooled over all files. See `pointprior.evaluate`."""
    if not isinstance(result, Cloud | str | Path):
        result = result.cloud
    if truth is None and report is None:
        raise InputError("`truth` and `report` are both missing; give the truth, or ask for a report")
    if before is not None and report is None:
        raise InputError("`before` is the baseline of a report, but `report` is missing; add it, or omit `before`")

    pairs = pair_inputs(result, truth)
    if report is not None:
        if len(pairs) > 1:
            raise InputError(f"{result}: has {len(pairs)} clouds, but a report shows one; give a file")
        setting_paths = list_setting_paths(knowledge=options.knowledge, scheme=options.scheme)
        check_output_path(Path(report), overwrite, [*pairs[0], before, *setting_paths])

    provenance = read_provenance(pairs[0].result, options)
    label_options = LabelOptions(knowledge=options.knowledge, scheme=options.scheme)
    settings = LabelSettings.from_options(label_options, get_recorded_scheme(provenance))
    mapping = LabelMapping(options, settings.scheme)

    tracker = Progress(progress)
    counts = _create_confusion_matrix()
    with tracker.track_stage("comparing"):
        for finished_count, pair in enumerate(pairs, start=1):
            if pair.truth is not None:
                counts += _compare_labels(pair.result, pair.truth, mapping, options)
            tracker.report(finished_count / len(pairs))

    if report is not None:
        knowledge = settings.knowledge or _parse_recorded_knowledge(provenance)
        with tracker.track_stage("drawing"):
            page = _create_report(pairs[0], before, mapping, knowledge, options)
        write_text_atomically(Path(report), page, overwrite)
    return Scores(counts, settings.scheme)


def _create_confusion_matrix() -> np.ndarray:
    return np.zeros((CODE_COUNT, CODE_COUNT), np.int64)


def _parse_recorded_knowledge(provenance: Mapping[str, Any]) -> Knowledge | None:
    text = provenance.get("knowledge")
    return parse_knowledge(text, "the result's provenance record") if isinstance(text, str) else None


def _read_shared_origin(sources: list[CloudOrPath | None], options: EvaluateOptions) -> np.ndarray | None:
    """Files in degrees have equal positions in metres only if they are projected about one origin."""
    paths = [Path(source) for source in sources if isinstance(source, str | Path)]
    return read_projection_origin(paths, options)


def _compare_labels(
    result: CloudOrPath, truth: CloudOrPath, mapping: LabelMapping, options: EvaluateOptions
) -> np.ndarray:
    """Return the confusion matrix. The clouds are streamed side by side, or matched by tile if their orders differ."""
    projection_origin = _read_shared_origin([truth, result], options)
    result_source = open_source(result, options, projection_origin)
    truth_source = open_source(truth, options, projection_origin)
    check_point_counts(result_source.name, result_source.point_count, truth_source.name, truth_source.point_count)

    counts = _create_confusion_matrix()
    chunk_pairs = zip(result_source.read_chunks(CHUNK_POINTS), truth_source.read_chunks(CHUNK_POINTS), strict=True)
    for result_chunk, truth_chunk in chunk_pairs:
        if not has_same_positions(result_chunk.xyz, truth_chunk.xyz):
            break
        counts += mapping.compute_confusion_matrix(truth_chunk.labels, result_chunk.labels)
    else:
        return counts

    counts = _create_confusion_matrix()
    for result_labels, true_labels in match_labels_by_tile(result_source, truth_source, options):
        counts += mapping.compute_confusion_matrix(true_labels, result_labels)
    return counts


def _create_report(
    pair: InputPair,
    before: CloudOrPath | None,
    mapping: LabelMapping,
    knowledge: Knowledge | None,
    options: EvaluateOptions,
) -> str:
    # Scoring alone needs neither matplotlib nor the solver.
    from pointprior.evaluation.comparison import create_comparison
    from pointprior.evaluation.report import render_report

    projection_origin = _read_shared_origin([pair.truth, pair.result, before], options)

    def read_source(source: CloudOrPath) -> Cloud:
        return read_all(open_source(source, options, projection_origin))

    result_cloud = read_source(pair.result)
    truth_cloud = None if pair.truth is None else read_source(pair.truth)
    before_cloud = None if before is None else read_source(before)
    comparison = create_comparison(result_cloud, truth_cloud, before_cloud, mapping, knowledge)
    return render_report(comparison)
