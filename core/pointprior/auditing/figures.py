"""Draws one finding in plan and in section, as delivered and as proposed."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.path import Path

from pointprior.auditing.excerpts import Excerpt
from pointprior.auditing.findings import AuditFinding
from pointprior.data.class_scheme import ClassScheme

_FIGURE_SIZE_INCHES = (12, 3.9)
_PANEL_LAYOUT = "PD;PC"  # plan, delivered section, corrected section
_PANEL_WIDTH_RATIOS = (1, 2.1)
_PLAN_AREA_POINTS = 230**2  # typographic points
_PLAN_MARKER_AREA_RANGE = (2, 60)
_PLAN_MARKER_COVERAGE = 2.5
_SECTION_MARKER_AREA_RANGE = (3, 18)
_SECTION_INK_AREA = 12_000
_SECTION_HALF_WIDTH_FRACTION = 0.06
_MIN_SECTION_HALF_WIDTH = 1.0  # metres
_Z_TOLERANCE = 0.01  # metres; `min_z` and `max_z` are rounded
_PLAN_HEADROOM = 0.5
"""Metres. Points this far above the object are drawn first in the plan, so that a canopy does not hide it."""
_MIN_SECTION_Z_MARGIN = 10.0  # metres


def draw_finding(finding: AuditFinding, excerpt: Excerpt, scheme: ClassScheme) -> Figure:
    """The object is taken to be the points with its old class inside its outline and its range of z."""
    xyz = excerpt.xyz
    min_z, max_z = excerpt.z_range
    inside_mask = np.logical_or.reduce([Path(ring).contains_points(xyz[:, :2]) for ring in excerpt.rings])
    in_range_mask = (xyz[:, 2] >= min_z - _Z_TOLERANCE) & (xyz[:, 2] <= max_z + _Z_TOLERANCE)
    object_mask = inside_mask & in_range_mask & (excerpt.labels == finding["old_code"])
    proposed_labels = np.where(object_mask, finding["proposed_code"], excerpt.labels)
    section_y = float(np.median(xyz[object_mask, 1])) if object_mask.any() else 0.0
    section_half_width = max(_MIN_SECTION_HALF_WIDTH, _SECTION_HALF_WIDTH_FRACTION * excerpt.half_width)
    # The limit on z keeps a noise point or a tower from flattening the section.
    z_margin = max(_MIN_SECTION_Z_MARGIN, 2 * excerpt.half_width)
    section_mask = np.abs(xyz[:, 1] - section_y) <= section_half_width
    section_mask &= (xyz[:, 2] >= min_z - z_margin) & (xyz[:, 2] <= max_z + z_margin)

    figure = Figure(_FIGURE_SIZE_INCHES, layout="constrained")
    panels = figure.subplot_mosaic(_PANEL_LAYOUT, width_ratios=_PANEL_WIDTH_RATIOS)
    _draw_plan(panels["P"], excerpt, scheme)
    for offset in (-section_half_width, section_half_width):
        panels["P"].axhline(section_y + offset, color="black", linewidth=0.6, linestyle="--")
    proposal_title = "Section, corrected" if finding["status"] == "changed" else "Section, as proposed"
    for name, title, labels in (("D", "Section, as delivered", excerpt.labels), ("C", proposal_title, proposed_labels)):
        _draw_section(panels[name], xyz[section_mask], _get_colours(labels[section_mask], scheme))
        panels[name].set_xlim(-excerpt.half_width, excerpt.half_width)
        panels[name].set_title(title, loc="left", fontsize="medium")
    panels["D"].tick_params(labelbottom=False)
    return figure


def _draw_plan(axes: Axes, excerpt: Excerpt, scheme: ClassScheme) -> None:
    z = excerpt.xyz[:, 2]
    indices = np.lexsort((z, z <= excerpt.z_range[1] + _PLAN_HEADROOM))
    marker_area = np.clip(_PLAN_MARKER_COVERAGE * _PLAN_AREA_POINTS / max(len(indices), 1), *_PLAN_MARKER_AREA_RANGE)
    x, y, _ = excerpt.xyz[indices].T
    axes.scatter(x, y, s=marker_area, c=_get_colours(excerpt.labels[indices], scheme), linewidths=0)
    for ring in excerpt.rings:
        axes.plot(ring[:, 0], ring[:, 1], color="black", linewidth=1.2)
    limits = (-excerpt.half_width, excerpt.half_width)
    axes.set(xlim=limits, ylim=limits, aspect="equal")
    axes.set_title("Plan, as delivered", loc="left", fontsize="medium")


def _draw_section(axes: Axes, xyz: np.ndarray, colours: np.ndarray) -> None:
    marker_area = np.clip(_SECTION_INK_AREA / max(len(xyz), 1), *_SECTION_MARKER_AREA_RANGE)
    axes.scatter(xyz[:, 0], xyz[:, 2], s=marker_area, c=colours, linewidths=0)


def _get_colours(labels: np.ndarray, scheme: ClassScheme) -> np.ndarray:
    codes, code_indices = np.unique(labels, return_inverse=True)
    return to_rgba_array([scheme.get_colour(code) for code in codes.tolist()])[code_indices]
