"""Renders the report: one HTML page that needs no other file and runs no script."""

from pathlib import PurePath

import numpy as np
from matplotlib.figure import Figure

import pointprior
from pointprior.data.class_index import CODE_COUNT
from pointprior.evaluation import figures
from pointprior.evaluation.comparison import Comparison
from pointprior.evaluation.knowledge_checks import UNRELIABLE_NEIGHBOUR_COUNT, check_knowledge
from pointprior.evaluation.plan_view import PlanView
from pointprior.evaluation.uncertainty import ReviewLocation, compute_label_uncertainty, find_review_locations
from pointprior.runtime.html_page import encode_figure, load_template

_GROUND_ERROR_PERCENTILE = 95
_UNCERTAINTY_EXPONENT = 3
"""It keeps the many slightly uncertain points from colouring the whole map."""


def render_report(comparison: Comparison) -> str:
    ground_errors = comparison.compute_ground_errors()
    locations = []
    images = {}
    if len(comparison.cloud):
        uncertainty = compute_label_uncertainty(comparison)
        locations = find_review_locations(comparison, uncertainty)
        figures_by_name = _draw_figures(comparison, uncertainty, locations, ground_errors)
        images = {name: encode_figure(figure) for name, figure in figures_by_name.items()}

    knowledge = comparison.knowledge
    class_counts = {
        name: np.bincount(labels[labels >= 0], minlength=CODE_COUNT)
        for name, labels in comparison.mapped_labels.items()
    }
    return load_template("pointprior.evaluation", "report.html").render(
        name=PurePath(comparison.cloud.cloud.name).name,
        version=pointprior.__version__,
        point_count=len(comparison.cloud),
        scheme=comparison.scheme,
        labellings=list(comparison.labels),
        baseline=comparison.baseline_description,
        scores=comparison.scores,
        scored_codes=sorted({code for scores in comparison.scores.values() for code in scores.codes}),
        class_counts=class_counts,
        changes=comparison.count_changes(),
        images=images,
        locations=locations,
        ground_statistics={name: _summarize_errors(errors) for name, errors in ground_errors.items()},
        knowledge=knowledge,
        checks=check_knowledge(comparison, knowledge) if knowledge else None,
        unreliable_neighbour_count=UNRELIABLE_NEIGHBOUR_COUNT,
    )


def _summarize_errors(errors: np.ndarray) -> list[float]:
    """Return the mean, the RMS, and a percentile and the maximum of the absolute values."""
    absolute_errors = np.abs(errors)
    root_mean_square = np.sqrt(np.square(errors).mean())
    percentile = np.percentile(absolute_errors, _GROUND_ERROR_PERCENTILE)
    return [errors.mean(), root_mean_square, percentile, absolute_errors.max()]


def _draw_figures(
    comparison: Comparison,
    uncertainty: np.ndarray,
    locations: list[ReviewLocation],
    ground_errors: dict[str, np.ndarray],
) -> dict[str, Figure]:
    xyz = comparison.cloud.xyz
    labels = comparison.mapped_labels
    view = PlanView.from_points(xyz)

    change_masks = {"Changed": labels["before"] != labels["after"]} if "before" in labels else {}
    error_masks = {
        f"Errors {name}": (labels[name] != labels["truth"]) & (labels["truth"] >= 0) for name in comparison.scores
    }
    # The section passes through the most changes, or else errors, or else uncertainty.
    section_weights = [*change_masks.values(), *error_masks.values(), uncertainty][0]
    section_y = figures.select_section_y(view, xyz, section_weights)

    labels_by_title = {name.title(): codes for name, codes in labels.items()}
    review_values = {**change_masks, "Uncertainty": uncertainty**_UNCERTAINTY_EXPONENT}
    marker_xy = np.array([location.xy for location in locations]).reshape(-1, 2)
    figures_by_name = {
        "classes": figures.draw_class_maps(view, labels_by_title, comparison.scheme, section_y),
        "sections": figures.draw_sections(view, xyz, labels_by_title, comparison.scheme, section_y),
        "review": figures.draw_heat_maps(view, review_values, marker_xy),
    }
    if error_masks:
        figures_by_name["errors"] = figures.draw_heat_maps(view, error_masks)
    if ground_errors:
        x_label = "Height of the ground surface above the true one, in metres"
        figures_by_name["ground"] = figures.draw_histograms(ground_errors, x_label)
    return figures_by_name
