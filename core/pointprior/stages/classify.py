"""The `classify` stage: labels points with a network, then refines the labels."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import Field, model_validator

from pointprior.data.class_scheme import ClassScheme
from pointprior.data.cloud import Cloud
from pointprior.knowledge.loader import parse_knowledge
from pointprior.knowledge.map_layers import STANDARD_LAYERS
from pointprior.knowledge.overrides import SMOOTHING_OPTIONS
from pointprior.knowledge.schema import Knowledge
from pointprior.models.inputs import check_required_inputs, find_missing_inputs
from pointprior.models.model_file import load_model
from pointprior.point_features.names import requires_terrain
from pointprior.point_features.statistics import CloudStatistics
from pointprior.point_features.terrain.constants import FINE_DENSITY
from pointprior.runtime.allocator import release_free_memory
from pointprior.runtime.options import create_option_metadata
from pointprior.runtime.progress import Progress
from pointprior.stages.base import CloudSchema, Stage, Tile, TileRequirements, TileResult
from pointprior.stages.feature_inputs import list_sources, resolve_input_dimensions
from pointprior.stages.label_output import declare_output_dimensions, find_stale_dimensions, name_probability_dimensions
from pointprior.stages.labelling import (
    LabelSettings,
    PreparedLabelStage,
    compute_refinement_buffer,
    estimate_refinement_bytes,
    warn_of_unused_rules,
)
from pointprior.stages.map_inputs import add_layer_requirements, list_layer_paths, open_map_layers
from pointprior.stages.options import ADVANCED_OPTION, DeliveryOptions, LabelOptions, ModelSource
from pointprior.stages.predictor_cache import PredictorSpec
from pointprior.stages.provenance import ModelProvenance
from pointprior.stages.resolvers import list_setting_paths, load_model_knowledge

if TYPE_CHECKING:
    from pointprior.point_features.feature_cloud import FeatureCloud
    from pointprior.stages.summary import DatasetSummary

_NETWORK_BUFFER_VOXELS = 35
"""The radius of the network's receptive field."""
_MAX_FULL_BUFFER_POINTS_PER_VOXEL = 12
"""Above this, a network buffer at full density would have more points than its tile, so it is thinned."""
_NETWORK_INPUT_BYTES_PER_POINT = 100
_MIN_POINTS_FOR_WARNINGS = 100
_DENSITY_TOLERANCE_FACTOR = 2
_SUPPRESSION_OFFSET = -50.0
"""Added to the log-probability of a class that must not win any point."""


class ClassifyOptions(DeliveryOptions, LabelOptions):
    model: ModelSource = Field("default", title="Model", description="A shipped model or a model file.")
    refine: bool = Field(True, title="Refine the labels", description="Correct the network's labels with knowledge.")
    detailed_classes: bool = Field(
        False,
        title="Detailed classes",
        description="Write the classes that the model otherwise merges into broader ones.",
    )
    colour_bits: int | None = Field(
        None,
        ge=1,
        le=16,
        title="Colour depth",
        description="The bit depth of the colours. Default: 8 or 16, by the largest value.",
        json_schema_extra=create_option_metadata(unit="bits", advanced=True),
    )
    noise: bool = Field(True, title="Detect noise", description="Assign the scheme's noise classes to outliers.")
    device: str = Field(
        "auto",
        pattern=r"^(auto|cpu|cuda(:\d+)?)$",
        title="Device",
        description="The device that runs the network: auto, cpu, cuda or cuda:N.",
        json_schema_extra=ADVANCED_OPTION,
    )

    @model_validator(mode="after")
    def _reject_unused_refinement_options(self) -> Self:
        if not self.refine:
            for name, value in self:
                if name in ("knowledge", *STANDARD_LAYERS, *SMOOTHING_OPTIONS) and value is not None:
                    raise ValueError(f"`{name}` ({value!s:.60}) has no effect when `refine` is off; remove one of them")
        return self


@dataclass(frozen=True, eq=False, kw_only=True)
class PreparedClassifyStage(PreparedLabelStage):
    predictor_spec: PredictorSpec
    outlier_codes: tuple[int, ...]
    """The codes that the outlier heuristic assigns; empty if it is not used."""

    def process_tile(self, tile: Tile, progress: Progress) -> TileResult:
        from pointprior.refinement.noise import mark_noise

        probabilities = self.predict_tile(tile, progress)
        release_free_memory()
        result = self.refine_tile(tile, probabilities, progress)
        if self.outlier_codes:
            result = mark_noise(result, self.outlier_codes)
        return self.build_tile_result(tile, result, normalize=False)

    def predict_tile(self, tile: Tile, progress: Progress) -> np.ndarray:
        """Return the network's probabilities for all points of `tile`, in tree order."""
        predictor = self.predictor_spec.load_predictor()
        release_free_memory()
        with progress.track_stage("features"):
            inputs = predictor.compute_inputs(tile.cloud)
        release_free_memory()
        with progress.track_stage("network"):
            return predictor.predict_probabilities(tile.cloud, inputs, self.settings.options.seed, progress)

    def list_assigned_codes(self) -> list[int]:
        return [*super().list_assigned_codes(), *self.outlier_codes]

    def thin_buffer(self, xyz: np.ndarray) -> np.ndarray:
        """Return the index of the point that the network samples from each voxel."""
        from pointprior.spatial.voxel_grid import sample_voxels

        voxel_size = self.predictor_spec.model.config.voxel_size
        return sample_voxels(np.round(xyz, 3), voxel_size, self.settings.options.seed).point_indices

    def assign_device(self, select_device: Callable[[], str]) -> Self:
        if self.predictor_spec.device != "auto":
            return self
        return replace(self, predictor_spec=replace(self.predictor_spec, device=select_device()))


class ClassifyStage(Stage[ClassifyOptions]):
    name = "classify"
    description = "Label points with a network, then refine the labels."
    options_model = ClassifyOptions

    def __init__(self, options: ClassifyOptions) -> None:
        super().__init__(options)
        self._layer_paths = list_layer_paths(options)
        model = load_model(options.model)
        self._config = model.config
        self._settings = LabelSettings.from_options(options, model.config.scheme)
        scheme = self._settings.scheme
        self._knowledge = Knowledge(scheme=scheme) if not options.refine else self._settings.knowledge
        self._knowledge = self._knowledge or load_model_knowledge(model)
        self._network_rules = parse_knowledge(model.config.rules, model.name) if model.config.rules else Knowledge()

        noise_codes = tuple(scheme.get_code(name) for name in scheme.groups.get("noise", ()))
        predicted_noise_codes = tuple(code for code in noise_codes if code in model.config.codes)
        self._outlier_codes = noise_codes if options.noise else ()
        profile = self._settings.relabelling.profile
        self._predictor_spec = PredictorSpec(
            model=model,
            checksum=model.checksum,
            device=options.device,
            detailed_classes=options.detailed_classes or bool(profile and profile.detailed_classes),
            excluded_codes=() if options.noise else predicted_noise_codes,
        )

    @property
    def input_paths(self) -> list[Path]:
        return (
            list_setting_paths(self.options.model, self.options.knowledge, self.options.scheme, self.options.profile)
            + self._layer_paths
        )

    def check_output(self, first_chunk: Cloud, output_path: Path) -> None:
        self._settings.check_output(first_chunk, output_path)

    def get_scheme(self, schema: CloudSchema) -> ClassScheme:
        return self._settings.scheme

    def get_input_dimensions(self, schema: CloudSchema) -> list[str]:
        self._settings.check_knowledge_features(schema)
        flag_dimensions = self._settings.list_flag_dimensions(schema)
        return resolve_input_dimensions(schema.cloud, [*self._list_features(self._knowledge), *flag_dimensions])

    def get_output_dimensions(self, schema: CloudSchema) -> dict[str, np.dtype]:
        return declare_output_dimensions(
            self.options, self._predictor_spec.codes, self._settings.relabelling.flag_names
        )

    def get_output_codes(self, schema: CloudSchema) -> list[int]:
        assigned_codes = self._knowledge.assigned_codes if self._knowledge else []
        return self._settings.map_output_codes([*self._predictor_spec.codes, *self._outlier_codes, *assigned_codes])

    def get_stale_dimensions(self, schema: CloudSchema) -> list[str]:
        # Score dimensions may be named after the classes of the earlier run's scheme, or of this one's.
        schemes = (super().get_scheme(schema), self._settings.scheme)
        return list(dict.fromkeys(name for scheme in schemes for name in find_stale_dimensions(schema, scheme, ())))

    def prepare(self, summary: DatasetSummary) -> PreparedClassifyStage:
        from pointprior.point_features.feature_cloud import FeatureCloud

        statistics = summary.compute_statistics()
        if self.options.colour_bits and statistics.colour_range:
            statistics = statistics._replace(colour_range=2.0**self.options.colour_bits - 1)
        sample = FeatureCloud(summary.get_sample_cloud(), statistics)
        check_required_inputs(sample, self._config.inputs, self._config.optional_inputs)
        warnings = self._warn_of_domain_shift(sample, summary.point_count)

        codes = self._predictor_spec.codes
        settings = self._settings
        knowledge = self._knowledge or self._estimate_knowledge(sample)
        if self._needs_sparse_adaptation(statistics.density):
            suppressed_codes = tuple(code for code in self._config.low_support_codes if code in codes)
            warnings += _warn_of_sparse_adaptation(knowledge, suppressed_codes, settings.scheme, statistics.density)
            knowledge = _adapt_to_sparse_cloud(knowledge, suppressed_codes)
            settings = settings._replace(locks=settings.locks._replace(suppressed_codes=suppressed_codes))
        knowledge = settings.apply_overrides(knowledge)
        map_layers = open_map_layers(knowledge, summary)

        provenance = settings.create_provenance(self.name, knowledge, codes, map_layers)
        provenance["model"] = ModelProvenance(
            name=self._predictor_spec.model.name,
            checksum=self._predictor_spec.checksum,
            simulated=self._config.simulated,
        )
        return PreparedClassifyStage(
            requirements=add_layer_requirements(
                self._compute_requirements(knowledge, statistics), map_layers, len(codes)
            ),
            provenance=provenance,
            statistics=statistics,
            scheme=settings.scheme,
            output_dimensions=self.get_output_dimensions(summary.schema),
            warnings=(*warnings, *map_layers.notes, *warn_of_unused_rules(knowledge, codes)),
            codes=codes,
            probability_dimensions=name_probability_dimensions(codes) if self.options.probabilities else (),
            settings=settings,
            knowledge=knowledge,
            map_layers=map_layers,
            predictor_spec=self._predictor_spec,
            outlier_codes=self._outlier_codes,
        )

    def _list_features(self, knowledge: Knowledge | None) -> list[str]:
        features = [*self._config.inputs, *self._network_rules.features]
        if self._outlier_codes:
            features.append("relative_elevation")
        if knowledge:
            features.extend(knowledge.features)
        return features

    def _compute_requirements(self, knowledge: Knowledge, statistics: CloudStatistics) -> TileRequirements:
        features = list_sources(self._list_features(knowledge))
        rule_radius = self._network_rules.rule_radius + knowledge.rule_radius
        refinement_buffer = compute_refinement_buffer(features, rule_radius, statistics.density)
        network_buffer = _NETWORK_BUFFER_VOXELS * self._config.voxel_size + self._network_rules.rule_radius
        buffer = max(refinement_buffer, network_buffer, knowledge.object_radius)
        is_dense = statistics.density * self._config.voxel_size**2 > _MAX_FULL_BUFFER_POINTS_PER_VOXEL
        refinement_bytes = estimate_refinement_bytes(knowledge, self._predictor_spec.codes)
        return TileRequirements(
            buffer=buffer,
            full_density_buffer=refinement_buffer if is_dense else buffer,
            needs_terrain_context=requires_terrain(features),
            bytes_per_point=refinement_bytes + _NETWORK_INPUT_BYTES_PER_POINT,
        )

    def _needs_sparse_adaptation(self, density: float) -> bool:
        """Whether a model with low-support classes, trained on dense clouds, meets a sparse one."""
        uses_model_knowledge = self._knowledge is not None and not self.options.knowledge
        is_sparse = density < FINE_DENSITY <= self._config.density_range[1]
        return uses_model_knowledge and is_sparse and bool(self._config.low_support_codes)

    def _estimate_knowledge(self, sample: FeatureCloud) -> Knowledge:
        from pointprior.refinement.estimation import estimate_knowledge
        from pointprior.refinement.prediction import create_prediction

        predictor = self._predictor_spec.load_predictor()
        inputs = predictor.compute_inputs(sample)
        probabilities = predictor.predict_probabilities(sample, inputs, self.options.seed, Progress())
        prediction = create_prediction(sample, probabilities, predictor.codes, self._settings.locks)
        return estimate_knowledge(prediction, self._settings.scheme)

    def _warn_of_domain_shift(self, sample: FeatureCloud, point_count: int) -> list[str]:
        """Return a warning for each way in which the cloud differs from the training data."""
        warnings = []
        if self._config.simulated:
            model_name = self._predictor_spec.model.name
            warnings.append(f"the model {model_name} has seen only simulated scenes; fine-tune it for real ones")
        if point_count <= _MIN_POINTS_FOR_WARNINGS:
            return warnings
        missing_inputs = find_missing_inputs(sample, self._config.inputs)
        if missing_inputs:
            warnings.append(f"there is no {' and no '.join(missing_inputs)}; the model was trained to do without")
        density = sample.statistics.density
        min_density, max_density = self._config.density_range
        if not min_density / _DENSITY_TOLERANCE_FACTOR <= density <= max_density * _DENSITY_TOLERANCE_FACTOR:
            warnings.append(
                f"{density:.3g} points/m² is far outside the model's {min_density:.3g} to {max_density:.3g}; "
                "check the units and the result, or fine-tune the model"
            )
        return warnings


def _adapt_to_sparse_cloud(knowledge: Knowledge, suppressed_codes: tuple[int, ...]) -> Knowledge:
    """Drop the rules and boosts, and suppress the classes with low training support.

    A sparse cloud's terrain is too coarse for thresholds of a few centimetres, and its flat ground resembles water.
    """
    scheme = knowledge.scheme
    protected_codes = [code for code in scheme.get_codes(*knowledge.protect) if code not in suppressed_codes]
    suppression_offsets = dict.fromkeys(map(scheme.get_identifier, suppressed_codes), _SUPPRESSION_OFFSET)
    return knowledge.with_overrides(
        rules=(),
        boosts=(),
        protect=tuple(map(scheme.get_identifier, protected_codes)),
        offsets=knowledge.calibration.offsets | suppression_offsets,
    )


def _warn_of_sparse_adaptation(
    knowledge: Knowledge, suppressed_codes: tuple[int, ...], scheme: ClassScheme, density: float
) -> list[str]:
    effects = []
    if suppressed_codes:
        effects.append(f"does not predict {' or '.join(map(scheme.get_name, suppressed_codes))}")
    if knowledge.rules or knowledge.boosts:
        effects.append("does not apply its rules")
    if not effects:
        return []
    return [f"{density:.3g} points/m² is below {FINE_DENSITY:g}, so the model {' and '.join(effects)}"]
