"""What the stages that write class labels share: from a classifier's probabilities to the output dimensions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from pointprior.data.class_scheme import ClassScheme
from pointprior.data.cloud import Cloud
from pointprior.delivery.profile import load_profile
from pointprior.delivery.relabelling import Relabelling
from pointprior.knowledge.compatibility import check_scheme_compatibility
from pointprior.knowledge.loader import check_rule_features, serialize_knowledge
from pointprior.knowledge.overrides import SMOOTHING_OPTIONS, override_smoothing
from pointprior.knowledge.schema import Knowledge
from pointprior.map_layers.layer_set import MapLayerSet, list_layer_requests
from pointprior.refinement.locks import Locks
from pointprior.runtime.progress import Progress
from pointprior.stages.base import CloudSchema, PreparedStage, Tile, TileResult
from pointprior.stages.feature_inputs import get_max_radius
from pointprior.stages.label_output import compute_uncertainty, name_probability_dimensions
from pointprior.stages.map_inputs import add_option_layers, find_added_codes
from pointprior.stages.options import DeliveryOptions, LabelOptions
from pointprior.stages.provenance import Provenance, create_provenance
from pointprior.stages.resolvers import resolve_knowledge

if TYPE_CHECKING:
    from pointprior.refinement.result import RefinementResult

_MRF_BUFFER_SPACINGS = 30
"""The distance, in mean point spacings, over which the border of a tile affects the MRF's solution."""
_MIN_BUFFER_DENSITY = 0.1

# The measured peak memory of refinement, in bytes per point.
_BASE_BYTES = 170
_BYTES_PER_CLASS = 20
_BYTES_PER_EDGE = 20
_BYTES_PER_EDGE_AND_CLASS = 2
_BYTES_PER_CLAUSE = 8
_BYTES_PER_RELATION = 200


class LabelSettings(NamedTuple):
    """`LabelOptions`, with names resolved to objects and class codes."""

    options: LabelOptions
    scheme: ClassScheme
    knowledge: Knowledge | None
    """None unless the `knowledge` option is set."""
    locks: Locks
    relabelling: Relabelling

    @classmethod
    def from_options(cls, options: LabelOptions, default_scheme: ClassScheme | None) -> Self:
        """`default_scheme` is the classifier's: the model's, or the one in the input's provenance record."""
        scheme = ClassScheme.load(options.scheme or default_scheme)
        delivery = options if isinstance(options, DeliveryOptions) else DeliveryOptions()
        profile = load_profile(delivery.profile) if delivery.profile else None
        if profile and not scheme.classes:
            scheme = profile.scheme
        knowledge = None
        if options.knowledge:
            knowledge = resolve_knowledge(options.knowledge, scheme)
            check_scheme_compatibility(knowledge, scheme, _get_knowledge_name(options))
            if knowledge.scheme.classes and not options.scheme:
                scheme = knowledge.scheme
        relabelling = Relabelling.from_settings(
            scheme, options.class_map, profile, delivery.profile or "", delivery.min_confidence
        )
        locked_codes = tuple(scheme.get_codes(*options.lock))
        frozen_codes = tuple(scheme.get_codes(*options.freeze))
        locks = Locks(
            locked_codes, options.keep_unknown, released_codes=relabelling.released_codes, frozen_codes=frozen_codes
        )
        return cls(options, scheme, knowledge, locks, relabelling)

    @property
    def output_code_table(self) -> np.ndarray:
        """For each class code, the code that `class_map` replaces it with."""
        return self.relabelling.kept_code_table

    def list_flag_dimensions(self, schema: CloudSchema) -> list[str]:
        """Return the flags that the profile rewrites and the input has, as it spells them."""
        return [name for name in map(schema.cloud.resolve_dimension_name, self.relabelling.flag_names) if name]

    def check_output(self, first_chunk: Cloud, output_path: Path) -> None:
        """Raise OutputError if the output cannot have the LAS version and point format of the profile."""
        from pointprior.delivery.file_checks import check_las_extension
        from pointprior.io.writing import check_conversion

        profile = self.relabelling.profile
        if profile and profile.las:
            check_las_extension(output_path, self.relabelling.profile_name)
            provenance = {"las_layout": profile.las.create_layout_request()}
            check_conversion(replace(first_chunk, provenance=provenance), output_path, 0)

    def check_knowledge_features(self, schema: CloudSchema) -> None:
        """Raise InputError, with a line number, if a rule of the user's names an unknown feature or layer."""
        list_layer_requests(add_option_layers(self.knowledge or Knowledge(), self.options))
        if self.knowledge:
            check_rule_features(self.knowledge, _get_knowledge_name(self.options), schema.cloud)

    def apply_overrides(self, knowledge: Knowledge) -> Knowledge:
        """Return `knowledge` with the options and the profile applied, and with class names if it has none."""
        knowledge = override_smoothing(knowledge, self.options.model_dump(include=set(SMOOTHING_OPTIONS)))
        if not knowledge.scheme.classes:
            scheme = knowledge.scheme.model_copy(update={"classes": self.scheme.classes})
            knowledge = knowledge.with_overrides(scheme=scheme)
        if self.relabelling.profile:
            knowledge = self.relabelling.profile.add_height_bands(knowledge)
        return add_option_layers(knowledge, self.options)

    def map_output_codes(self, codes: Sequence[int]) -> list[int]:
        """Return the codes that the output may have if the stage assigns `codes`."""
        class_map_targets = map(self.scheme.get_code, self.options.class_map.values())
        knowledge = add_option_layers(self.knowledge or Knowledge(scheme=self.scheme), self.options)
        codes = [*codes, *find_added_codes(knowledge, codes)]
        return sorted({*self.relabelling.list_output_codes(codes), *class_map_targets})

    def create_provenance(
        self, stage_name: str, knowledge: Knowledge, codes: Sequence[int], map_layers: MapLayerSet
    ) -> Provenance:
        provenance = create_provenance(stage_name, self.options, self.scheme)
        provenance["codes"] = list(codes)
        provenance["knowledge"] = serialize_knowledge(knowledge)
        profile = self.relabelling.profile
        if profile:
            provenance["delivery_profile"] = profile.model_dump(mode="json", exclude={"scheme"}, exclude_defaults=True)
        if profile and profile.las:
            provenance["las_layout"] = profile.las.create_layout_request()
        if map_layers.layers:
            provenance["map_layers"] = map_layers.compute_fingerprints()
        return provenance


@dataclass(frozen=True, eq=False, kw_only=True)
class PreparedLabelStage(PreparedStage):
    """The base of a prepared stage that refines class probabilities."""

    settings: LabelSettings
    knowledge: Knowledge
    map_layers: MapLayerSet = field(default_factory=MapLayerSet)

    @property
    def refinement_codes(self) -> tuple[int, ...]:
        """The classifier's codes, followed by those that only a map layer can assign."""
        return (*self.codes, *find_added_codes(self.knowledge, self.codes))

    def refine_tile(self, tile: Tile, probabilities: np.ndarray, progress: Progress) -> RefinementResult:
        """Apply the map layers, the locks, the rules and the MRF to `probabilities`, which are in tree order."""
        from pointprior.refinement.pipeline import refine_prediction
        from pointprior.refinement.prediction import create_prediction

        codes = self.refinement_codes
        locks = self.settings.locks
        added_codes = codes[len(self.codes) :]
        if added_codes:
            probabilities = np.pad(probabilities, ((0, 0), (0, len(added_codes))))
            locks = locks._replace(suppressed_codes=(*locks.suppressed_codes, *added_codes))
        prediction = create_prediction(tile.cloud, probabilities, codes, locks)
        if self.map_layers.layers:
            with progress.track_stage("map layers"):
                prediction = replace(prediction, map_features=self.map_layers.sample(tile.cloud.xyz))
        has_buffer = len(tile.core_indices) < len(tile.cloud)
        return refine_prediction(
            prediction,
            self.knowledge,
            seed=self.settings.options.seed,
            progress=progress,
            core_indices=tile.core_indices if has_buffer else None,
        )

    def build_tile_result(self, tile: Tile, result: RefinementResult, *, normalize: bool) -> TileResult:
        """Select the core points' results. `normalize` scales the classifier's probabilities to a sum of 1."""
        options = self.settings.options
        core_indices = tile.core_indices
        labels = result.labels[core_indices]
        kept_mask = result.kept_mask[core_indices]
        input_labels = result.prediction.input_labels[core_indices]
        delivered = self.settings.relabelling.deliver_points(result, core_indices, self.settings.locks)
        changed_mask = delivered.dimensions["classification"] != input_labels
        corrected_mask = ~kept_mask & (labels != result.prediction.initial_codes[core_indices])

        arrays = {**delivered.dimensions, "previous_class": input_labels, "changed": changed_mask}
        if "confidence" in options.extras or "entropy" in options.extras:
            arrays |= compute_uncertainty(result, core_indices)
        probabilities = None
        if options.probabilities or tile.needs_probabilities:
            probabilities = result.prediction.probabilities[core_indices, : len(self.codes)]
            if normalize:
                probabilities = probabilities / probabilities.sum(axis=1, keepdims=True)
            arrays.update(zip(name_probability_dimensions(self.codes), probabilities.T, strict=True))

        counts: dict[str, float] = {
            "kept": int(kept_mask.sum()),
            "relabelled": int(changed_mask.sum()),
            "corrected": int(corrected_mask.sum()),
            **result.solver_report,
            **delivered.counts,
        }
        maxima = {"sweeps": counts.pop("sweeps")} if "sweeps" in counts else {}
        dimensions = {name: arrays[name].astype(dtype, copy=False) for name, dtype in self.output_dimensions.items()}
        return TileResult(dimensions, counts, maxima, probabilities if tile.needs_probabilities else None)

    def finalize_report(self, report: dict[str, Any], output_path: Path | None) -> None:
        if self.settings.relabelling.profile:
            from pointprior.delivery.checks import add_profile_report

            output_codes = self.settings.map_output_codes(self.list_assigned_codes())
            add_profile_report(report, self.settings.relabelling, output_codes, output_path)

    def list_assigned_codes(self) -> list[int]:
        """Return the classes that the run can assign, before any class map."""
        return [*self.settings.locks.get_producible_codes(self.codes), *self.knowledge.assigned_codes]


def compute_refinement_buffer(features: Sequence[str], rule_radius: float, density: float) -> float:
    """Return the distance, in metres, over which the features, the rules and the MRF propagate one after another."""
    mrf_radius = _MRF_BUFFER_SPACINGS / max(density, _MIN_BUFFER_DENSITY) ** 0.5
    return get_max_radius(features) + rule_radius + mrf_radius


def estimate_refinement_bytes(knowledge: Knowledge, codes: Sequence[int]) -> int:
    """Return the peak memory of refinement per point."""
    clauses = [clause for _, clause in knowledge.get_usable_clauses(codes)]
    relations = {clause.relations for clause in clauses if clause.relations}
    # Costs that depend on the vertical order need a second, directed set of edges.
    edge_count = knowledge.smoothing.neighbours * (2 if knowledge.smoothing.above else 1)
    edge_bytes = edge_count * (_BYTES_PER_EDGE + _BYTES_PER_EDGE_AND_CLASS * len(codes))
    rule_bytes = _BYTES_PER_CLAUSE * len(clauses) + _BYTES_PER_RELATION * len(relations)
    return _BASE_BYTES + _BYTES_PER_CLASS * len(codes) + edge_bytes + rule_bytes


def warn_of_unused_rules(knowledge: Knowledge, codes: Sequence[int]) -> list[str]:
    """Return a warning if any rule refers to a class outside `codes`."""
    rule_numbers = ", ".join(str(index + 1) for index in knowledge.find_unused_rules(codes))
    if not rule_numbers:
        return []
    return [
        f"rule(s) {rule_numbers} refer to classes that the classifier lacks, and were left out; "
        "to add a class, use `assignments`"
    ]


def _get_knowledge_name(options: LabelOptions) -> str:
    return options.knowledge if isinstance(options.knowledge, str) else "`knowledge`"
