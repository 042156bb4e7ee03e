"""The `refine` stage: corrects the probabilities or labels of any classifier with knowledge."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pointprior.data.class_scheme import ClassScheme
from pointprior.data.cloud import Cloud
from pointprior.knowledge.schema import Knowledge
from pointprior.point_features.names import requires_terrain
from pointprior.point_features.statistics import CloudStatistics
from pointprior.refinement.class_scores import ClassScores, attach_scores, find_class_scores, load_score_array
from pointprior.refinement.options import ClassScoreOptions
from pointprior.runtime.errors import InputError
from pointprior.runtime.progress import Progress
from pointprior.stages.base import CloudSchema, Stage, Tile, TileRequirements, TileResult
from pointprior.stages.feature_inputs import resolve_input_dimensions
from pointprior.stages.label_output import declare_output_dimensions, find_stale_dimensions, name_probability_dimensions
from pointprior.stages.labelling import (
    LabelSettings,
    PreparedLabelStage,
    compute_refinement_buffer,
    estimate_refinement_bytes,
    warn_of_unused_rules,
)
from pointprior.stages.map_inputs import add_layer_requirements, list_layer_paths, open_map_layers
from pointprior.stages.options import DeliveryOptions, LabelOptions
from pointprior.stages.provenance import get_recorded_scheme
from pointprior.stages.resolvers import list_setting_paths

if TYPE_CHECKING:
    from pointprior.stages.summary import DatasetSummary


class RefineOptions(ClassScoreOptions, DeliveryOptions, LabelOptions):
    pass


@dataclass(frozen=True, eq=False, kw_only=True)
class PreparedRefineStage(PreparedLabelStage):
    class_scores: ClassScores

    def process_tile(self, tile: Tile, progress: Progress) -> TileResult:
        probabilities = tile.cloud.sort(self.class_scores.read_probabilities(tile.cloud.cloud))
        result = self.refine_tile(tile, probabilities, progress)
        return self.build_tile_result(tile, result, normalize=True)


class RefineStage(Stage[RefineOptions]):
    name = "refine"
    description = "Correct any classifier's probabilities or labels."
    options_model = RefineOptions

    def __init__(self, options: RefineOptions) -> None:
        super().__init__(options)
        self._input_paths = list_setting_paths(
            knowledge=options.knowledge, scheme=options.scheme, profile=options.profile
        )
        self._input_paths += list_layer_paths(options)
        if isinstance(options.scores, str):
            self._input_paths.append(Path(options.scores))

    @property
    def input_paths(self) -> list[Path]:
        return list(self._input_paths)

    def check_batch_support(self) -> None:
        if self.options.scores is not None:
            raise InputError("`scores` is one array, and cannot serve a directory; refine the files one by one")

    def check_output(self, first_chunk: Cloud, output_path: Path) -> None:
        self._resolve_settings(CloudSchema.from_cloud(first_chunk)).check_output(first_chunk, output_path)

    def attach_inputs(self, chunk: Cloud, offset: int, point_count: int) -> Cloud:
        if self.options.scores is None:
            return chunk
        scores = load_score_array(self.options.scores)
        if len(scores) != point_count:
            raise InputError(
                f"`scores` has {len(scores):,} rows but {chunk.name} has {point_count:,} points; give one row per point"
            )
        return attach_scores(chunk, scores[offset : offset + len(chunk)])

    def get_scheme(self, schema: CloudSchema) -> ClassScheme:
        return self._resolve_settings(schema).scheme

    def get_input_dimensions(self, schema: CloudSchema) -> list[str]:
        settings = self._resolve_settings(schema)
        class_scores = find_class_scores(schema.cloud, self.options, settings.scheme)
        settings.check_knowledge_features(schema)
        features = settings.knowledge.features if settings.knowledge else []
        features = [*features, *settings.list_flag_dimensions(schema)]
        return list(dict.fromkeys([*resolve_input_dimensions(schema.cloud, features), *class_scores.dimensions]))

    def get_output_dimensions(self, schema: CloudSchema) -> dict[str, np.dtype]:
        settings = self._resolve_settings(schema)
        codes = self._predict_codes(schema, settings.scheme)
        if self.options.probabilities and not codes:
            raise InputError("`probabilities` needs the classes before the run; add codes=1,2,6 or scheme=NAME")
        return declare_output_dimensions(self.options, codes, settings.relabelling.flag_names)

    def get_output_codes(self, schema: CloudSchema) -> list[int]:
        settings = self._resolve_settings(schema)
        assigned_codes = settings.knowledge.assigned_codes if settings.knowledge else []
        return settings.map_output_codes([*self._predict_codes(schema, settings.scheme), *assigned_codes])

    def get_stale_dimensions(self, schema: CloudSchema) -> list[str]:
        scheme = self.get_scheme(schema)
        class_scores = find_class_scores(schema.cloud, self.options, scheme)
        # A class must not end up with two probability dimensions, such as prob_ground and prob_2.
        is_superseded = self.options.probabilities and class_scores.kind == "probabilities"
        is_valid = class_scores.kind != "labels" and not is_superseded
        return find_stale_dimensions(schema, scheme, class_scores.dimensions if is_valid else ())

    def prepare(self, summary: DatasetSummary) -> PreparedRefineStage:
        settings = self._resolve_settings(summary.schema)
        statistics = summary.compute_statistics()
        class_scores = find_class_scores(summary.schema.cloud, self.options, settings.scheme)
        class_scores = class_scores.with_label_classes(summary.label_counts, summary.name)
        codes = tuple(class_scores.codes)
        knowledge = settings.knowledge or _estimate_knowledge(summary, statistics, class_scores, settings)
        knowledge = settings.apply_overrides(knowledge)
        map_layers = open_map_layers(knowledge, summary)
        buffer = compute_refinement_buffer(knowledge.features, knowledge.rule_radius, statistics.density)
        buffer = max(buffer, knowledge.object_radius)
        requirements = TileRequirements(
            buffer=buffer,
            full_density_buffer=buffer,
            needs_terrain_context=requires_terrain(knowledge.features),
            bytes_per_point=estimate_refinement_bytes(knowledge, codes),
        )
        return PreparedRefineStage(
            requirements=add_layer_requirements(requirements, map_layers, len(codes)),
            provenance=settings.create_provenance(self.name, knowledge, codes, map_layers),
            statistics=statistics,
            scheme=settings.scheme,
            output_dimensions=declare_output_dimensions(self.options, codes, settings.relabelling.flag_names),
            warnings=(*class_scores.notes, *map_layers.notes, *warn_of_unused_rules(knowledge, codes)),
            codes=codes,
            probability_dimensions=self._name_probability_dimensions(class_scores),
            settings=settings,
            knowledge=knowledge,
            map_layers=map_layers,
            class_scores=class_scores,
        )

    def _resolve_settings(self, schema: CloudSchema) -> LabelSettings:
        return LabelSettings.from_options(self.options, get_recorded_scheme(schema.provenance))

    def _predict_codes(self, schema: CloudSchema, scheme: ClassScheme) -> list[int]:
        """Return the classifier's codes. Without scores, those of the scheme stand in for the unread labels."""
        if self.options.codes:
            return sorted(map(scheme.get_code, self.options.codes))
        score_codes = find_class_scores(schema.cloud, self.options, scheme).codes if schema.cloud.dimensions else []
        return list(score_codes) or [point_class.code for point_class in scheme.classes]

    def _name_probability_dimensions(self, class_scores: ClassScores) -> tuple[str, ...]:
        if self.options.probabilities:
            return name_probability_dimensions(class_scores.codes)
        if class_scores.kind == "probabilities" and self.options.scores is None:
            return tuple(class_scores.dimensions)
        return ()


def _estimate_knowledge(
    summary: DatasetSummary, statistics: CloudStatistics, class_scores: ClassScores, settings: LabelSettings
) -> Knowledge:
    from pointprior.point_features.feature_cloud import FeatureCloud
    from pointprior.refinement.estimation import estimate_knowledge
    from pointprior.refinement.prediction import create_prediction

    sample = FeatureCloud(summary.get_sample_cloud(), statistics)
    probabilities = sample.sort(class_scores.read_probabilities(sample.cloud))
    prediction = create_prediction(sample, probabilities, class_scores.codes, settings.locks)
    return estimate_knowledge(prediction, settings.scheme, labels_only=class_scores.kind == "labels")
