"""The `audit` stage: corrects the errors in existing labels. The method is in `pointprior.auditing`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self, cast

import numpy as np
from pydantic import Field, ValidationInfo, field_validator

from pointprior.auditing.findings import AuditFinding, merge_partial_findings, rank_findings
from pointprior.data.class_scheme import MAX_CLASSES, ClassScheme
from pointprior.knowledge.overrides import SMOOTHING_OPTIONS, override_smoothing
from pointprior.knowledge.schema import Knowledge
from pointprior.refinement.locks import Locks
from pointprior.refinement.reserved_codes import find_reserved_codes
from pointprior.runtime.atomic_file import write_text_atomically
from pointprior.runtime.errors import InputError
from pointprior.runtime.options import CommaSeparated, FileName
from pointprior.runtime.progress import Progress
from pointprior.stages.base import CloudSchema, Finding, FinishedInput, PreparedStage, Stage, Tile, TileResult
from pointprior.stages.classify import ClassifyOptions, ClassifyStage, PreparedClassifyStage
from pointprior.stages.label_output import declare_output_dimensions, name_probability_dimensions
from pointprior.stages.labelling import estimate_refinement_bytes
from pointprior.stages.options import ADVANCED_OPTION, LabelOptions, ModelSource
from pointprior.stages.provenance import create_provenance

if TYPE_CHECKING:
    from pointprior.auditing.outlines import FindingFactory
    from pointprior.auditing.pipeline import AuditSettings
    from pointprior.stages.summary import DatasetSummary

_UNCLASSIFIED_CODES = [0, 1]
_MIN_SURVEY_CODES = 2
_MIN_POINTS_FOR_ERROR = 100
"""A smaller input may have no classified point by chance."""
_SUFFIX_BY_OPTION = {"review": ".gpkg", "report": ".html"}
_GIS_MODULES = ("pyogrio", "shapely")
_AUDIT_ONLY_OPTIONS = ("review", "report", "min_confidence")
_CLASSIFIER_OVERRIDES = {
    **dict.fromkeys(SMOOTHING_OPTIONS),
    "strength": 0.0,
    "keep_unknown": False,
}
"""The audit needs the network's unsmoothed opinion of every point, and applies these options itself."""


class AuditOptions(LabelOptions):
    keep_unknown: bool = Field(
        False,
        title="Keep classes that the model lacks",
        description="Keep labels that the model has no class for, instead of estimating what their codes mean.",
        json_schema_extra=ADVANCED_OPTION,
    )
    extras: Annotated[tuple[Literal["confidence", "previous_class", "changed"], ...], CommaSeparated] = Field(
        (), title="Extra dimensions", description="Dimensions to add: confidence, previous_class, changed."
    )
    review: FileName | None = Field(
        None,
        title="Review layer",
        description="A GeoPackage (.gpkg) to write, with a ranked polygon for each changed or suspect object.",
    )
    report: FileName | None = Field(
        None, title="Report", description="An HTML file to write, with the worst objects in plan and section."
    )
    min_confidence: float = Field(
        0.5,
        gt=0,
        le=1,
        title="Minimum confidence",
        description="An object with less confidence keeps its label, and is listed as suspect. 1 changes nothing.",
    )
    model: ModelSource = ClassifyOptions.model_fields["model"]  # type: ignore[assignment]
    colour_bits: int | None = ClassifyOptions.model_fields["colour_bits"]  # type: ignore[assignment]
    device: str = ClassifyOptions.model_fields["device"]  # type: ignore[assignment]

    @field_validator(*_SUFFIX_BY_OPTION)
    @classmethod
    def _check_suffix(cls, path: str | None, field: ValidationInfo) -> str | None:
        suffix = _SUFFIX_BY_OPTION[str(field.field_name)]
        if path is not None and Path(path).suffix.lower() != suffix:
            raise ValueError(f"expected the name of a {suffix} file, got '{path}'")
        return path


@dataclass(frozen=True, eq=False, kw_only=True)
class PreparedAuditStage(PreparedStage):
    options: AuditOptions
    classifier: PreparedClassifyStage
    audit_settings: AuditSettings
    finding_factory: FindingFactory

    def process_tile(self, tile: Tile, progress: Progress) -> TileResult:
        from pointprior.auditing.pipeline import audit_labels

        network_probabilities = self.classifier.predict_tile(tile, progress)
        # This applies the calibration, the rules and the map layers, which all refer to the network's classes.
        log_probabilities = self.classifier.refine_tile(tile, network_probabilities, progress).log_probabilities
        result = audit_labels(tile.cloud, log_probabilities, self.audit_settings, progress)

        core_indices = tile.core_indices
        with progress.track_stage("auditing"):
            core_mask = np.zeros(len(tile.cloud), bool)
            core_mask[core_indices] = True
            findings = self.finding_factory.create_findings(tile.cloud.xyz, core_mask, result)
            labels, confidence = result.select_labels(self.options.min_confidence)

        input_labels = result.input_labels[core_indices]
        output_labels = self.classifier.settings.output_code_table[labels[core_indices]]
        output_labels = self.audit_settings.locks.restore_frozen_labels(output_labels, input_labels)
        changed_mask = output_labels != input_labels
        arrays = {
            "classification": output_labels,
            "previous_class": input_labels,
            "changed": changed_mask,
            "confidence": confidence[core_indices],
        }
        core_probabilities = None
        if self.options.probabilities or tile.needs_probabilities:
            core_probabilities = network_probabilities[core_indices]
            arrays.update(zip(name_probability_dimensions(self.codes), core_probabilities.T, strict=True))
        return TileResult(
            dimensions={name: arrays[name].astype(dtype, copy=False) for name, dtype in self.output_dimensions.items()},
            counts={"kept": int(result.kept_mask[core_indices].sum()), "relabelled": int(changed_mask.sum())},
            probabilities=core_probabilities if tile.needs_probabilities else None,
            findings=tuple(map(dict, findings)),
        )

    def merge_findings(self, findings: list[Finding]) -> list[Finding]:
        return list(map(dict, rank_findings(merge_partial_findings(cast("list[AuditFinding]", findings)))))

    def thin_buffer(self, xyz: np.ndarray) -> np.ndarray:
        return self.classifier.thin_buffer(xyz)

    def assign_device(self, select_device: Callable[[], str]) -> Self:
        return replace(self, classifier=self.classifier.assign_device(select_device))


class AuditStage(Stage[AuditOptions]):
    name = "audit"
    description = "Find and correct the errors in a classification that is mostly right."
    options_model = AuditOptions

    def __init__(self, options: AuditOptions) -> None:
        super().__init__(options)
        if options.review and not all(map(find_spec, _GIS_MODULES)):
            raise InputError(f"`review` ({options.review}) needs the gis extra; run pip install 'pointprior[gis]'")
        shared_options = {name: value for name, value in options if name not in _AUDIT_ONLY_OPTIONS}
        self._classify_stage = ClassifyStage(ClassifyOptions.from_mapping(shared_options | _CLASSIFIER_OVERRIDES))

    @property
    def input_paths(self) -> list[Path]:
        return self._classify_stage.input_paths

    @property
    def side_output_paths(self) -> list[Path]:
        return [Path(path) for path in (self.options.review, self.options.report) if path]

    def get_scheme(self, schema: CloudSchema) -> ClassScheme:
        return self._classify_stage.get_scheme(schema)

    def get_input_dimensions(self, schema: CloudSchema) -> list[str]:
        return self._classify_stage.get_input_dimensions(schema)

    def get_output_dimensions(self, schema: CloudSchema) -> dict[str, np.dtype]:
        return self._classify_stage.get_output_dimensions(schema)

    def get_output_codes(self, schema: CloudSchema) -> list[int]:
        """Only `class_map` can introduce a code that the input lacks."""
        return self.get_scheme(schema).get_codes(*self.options.class_map.values())

    def get_stale_dimensions(self, schema: CloudSchema) -> list[str]:
        return self._classify_stage.get_stale_dimensions(schema)

    def prepare(self, summary: DatasetSummary) -> PreparedAuditStage:
        from pointprior.auditing.outlines import FindingFactory

        _check_is_classified(summary)
        classifier = self._classify_stage.prepare(summary)
        scheme = classifier.scheme
        survey_codes = _select_survey_codes(summary.label_counts, scheme)
        warnings = classifier.warnings
        if len(survey_codes) < _MIN_SURVEY_CODES:
            warnings += ("the input has fewer than two classes to choose between, so no label was changed",)
        audit_settings = self._create_audit_settings(classifier, survey_codes)

        audit_bytes = estimate_refinement_bytes(Knowledge(smoothing=audit_settings.smoothing), survey_codes)
        requirements = classifier.requirements._replace(
            needs_terrain_context=True, bytes_per_point=classifier.requirements.bytes_per_point + audit_bytes
        )
        provenance = classifier.provenance | create_provenance(self.name, self.options, scheme)
        provenance["survey_codes"] = survey_codes
        return PreparedAuditStage(
            requirements=requirements,
            provenance=provenance,
            statistics=classifier.statistics,
            scheme=scheme,
            output_dimensions=declare_output_dimensions(self.options, classifier.codes),
            warnings=warnings,
            codes=classifier.codes,
            probability_dimensions=classifier.probability_dimensions,
            options=self.options,
            classifier=classifier,
            audit_settings=audit_settings,
            finding_factory=FindingFactory(
                scheme=scheme,
                units=summary.schema.crs.units,
                projection_origin=summary.schema.projection_origin,
                density=classifier.statistics.density,
                min_confidence=self.options.min_confidence,
            ),
        )

    def finish_run(self, inputs: Sequence[FinishedInput], overwrite: bool) -> dict[str, int | str]:
        from pointprior.auditing.review import AuditedInput, Review

        review = Review.from_inputs(
            [
                AuditedInput(source, cast("list[AuditFinding]", findings), report["relabelled"])
                for source, report, findings in inputs
            ]
        )
        entries: dict[str, int | str] = {
            "changed_objects": review.count_findings("changed"),
            "suspect_objects": review.count_findings("suspect"),
        }
        if self.options.review:
            from pointprior.auditing.review_layer import write_review_layer

            write_review_layer(review, Path(self.options.review), overwrite)
            entries["review"] = self.options.review
        if self.options.report:
            from pointprior.auditing.report import render_report

            page = render_report(review, self.get_scheme(CloudSchema.create_empty()))
            write_text_atomically(Path(self.options.report), page, overwrite)
            entries["report"] = self.options.report
        return entries

    def _create_audit_settings(self, classifier: PreparedClassifyStage, survey_codes: list[int]) -> AuditSettings:
        from pointprior.auditing.pipeline import AuditSettings
        from pointprior.auditing.proposals import create_smoothing

        scheme = classifier.scheme
        # A noise point is often isolated by evidence that the network lacks, such as the waveform.
        locked_codes = [*classifier.settings.locks.codes, *scheme.get_role_codes("noise")]
        if self.options.keep_unknown:
            locked_codes += set(survey_codes) - {*classifier.codes, *_UNCLASSIFIED_CODES}
        knowledge = Knowledge(smoothing=create_smoothing(classifier.statistics.density))
        knowledge = override_smoothing(knowledge, self.options.model_dump(include=set(SMOOTHING_OPTIONS)))
        return AuditSettings(
            network_codes=classifier.refinement_codes,
            scheme=scheme,
            survey_codes=survey_codes,
            locks=Locks(locked_codes, keep_unknown=False, frozen_codes=classifier.settings.locks.frozen_codes),
            smoothing=knowledge.smoothing,
            seed=self.options.seed,
        )


def _check_is_classified(summary: DatasetSummary) -> None:
    unclassified_count = summary.label_counts[_UNCLASSIFIED_CODES].sum()
    if unclassified_count == summary.point_count >= _MIN_POINTS_FOR_ERROR:
        raise InputError(f"{summary.name}: has no labels to audit (all are 0 or 1); use classify instead")


def _select_survey_codes(label_counts: np.ndarray, scheme: ClassScheme) -> list[int]:
    """Return the most frequent codes in use, except those of a processing status such as overlap."""
    status_codes = set(find_reserved_codes(scheme)) - set(scheme.get_role_codes("noise"))
    codes = [code for code in np.flatnonzero(label_counts).tolist() if code not in status_codes]
    codes.sort(key=lambda code: label_counts[code], reverse=True)
    return sorted(codes[:MAX_CLASSES])
