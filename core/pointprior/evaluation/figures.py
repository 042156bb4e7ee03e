"""Figures of labelled points. Class names are user text, so no title or legend parses them as mathtext."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from pointprior.data.class_scheme import ClassScheme
from pointprior.evaluation.plan_view import PlanView, build_palette

_FIGURE_WIDTH_INCHES = 13
_MAX_PANEL_WIDTH_INCHES = 7
_MAX_PANEL_HEIGHT_INCHES = 8
_TITLE_HEIGHT_INCHES = 0.5
_LEGEND_HEIGHT_INCHES = 0.4
_LEGEND_COLUMN_COUNT = 8

_SECTION_CANDIDATE_COUNT = 40
_SECTION_HALF_WIDTH_FRACTION = 1 / 70
_MAX_SECTION_POINTS = 40_000
_SECTION_AXES_WIDTH_INCHES = 12
_SECTION_HEIGHT_RANGE_INCHES = (0.9, 2.6)

_HEAT_GAMMA = 0.6
_COLD_COLOUR = np.array([0.93, 0.93, 0.93])
_HOT_COLOUR = np.array([0.85, 0.05, 0.1])

_HISTOGRAM_SIZE_INCHES = (7, 2.6)
_HISTOGRAM_BIN_COUNT = 81
_HISTOGRAM_RANGE_PERCENTILE = 99.5
_MIN_HISTOGRAM_HALF_RANGE = 0.02


def draw_class_maps(
    view: PlanView, labels_by_title: Mapping[str, np.ndarray], scheme: ClassScheme, section_y: float | None = None
) -> Figure:
    """Draw a top view of each labelling, with a dashed line at `section_y`."""
    figure, panels = _create_map_panels(view, len(labels_by_title), _TITLE_HEIGHT_INCHES + _LEGEND_HEIGHT_INCHES)
    palette = build_palette(scheme)
    for axes, (title, labels) in zip(panels, labels_by_title.items(), strict=True):
        _draw_raster(axes, view, palette[labels[view.top_point_indices]], title)
        if section_y is not None:
            axes.axhline(section_y - view.origin[1], color="black", linewidth=0.7, linestyle="--")
    panels[0].set_ylabel("Metres")
    _add_class_legend(figure, labels_by_title, scheme)
    return figure


def select_section_y(view: PlanView, xyz: np.ndarray, weights: np.ndarray) -> float:
    """Return the y of the west-to-east strip with the largest sum of `weights`."""
    y_range = (view.origin[1], view.origin[1] + view.size[1])
    sums, edges = np.histogram(xyz[:, 1], _SECTION_CANDIDATE_COUNT, y_range, weights=weights.astype(np.float64))
    strip_index = sums.argmax()
    return float(edges[strip_index : strip_index + 2].mean())


def draw_sections(
    view: PlanView, xyz: np.ndarray, labels_by_title: Mapping[str, np.ndarray], scheme: ClassScheme, section_y: float
) -> Figure:
    """Draw a west-to-east cross-section of each labelling."""
    is_in_strip = np.abs(xyz[:, 1] - section_y) <= view.size[1] * _SECTION_HALF_WIDTH_FRACTION
    indices = np.flatnonzero(is_in_strip & view.visible_mask)
    stride = len(indices) // _MAX_SECTION_POINTS + 1
    indices = indices[::stride]
    x = xyz[indices, 0] - view.origin[0]
    z = xyz[indices, 2]

    z_range = np.ptp(z) if len(z) else 0
    true_scale_height = _SECTION_AXES_WIDTH_INCHES * z_range / view.size[0]
    panel_height = float(np.clip(true_scale_height, *_SECTION_HEIGHT_RANGE_INCHES)) + _TITLE_HEIGHT_INCHES
    figure = Figure((_FIGURE_WIDTH_INCHES, panel_height * len(labels_by_title)), layout="constrained")
    panels = figure.subplots(len(labels_by_title), squeeze=False, sharex=True)[:, 0]
    palette = build_palette(scheme)
    for axes, (title, labels) in zip(panels, labels_by_title.items(), strict=True):
        axes.scatter(x, z, s=4, c=palette[labels[indices]], linewidths=0)
        axes.set_title(title, loc="left", parse_math=False)
    panels[-1].set_xlabel("Metres from the west edge")
    return figure


def draw_heat_maps(
    view: PlanView, values_by_title: Mapping[str, np.ndarray], marker_xy: np.ndarray | None = None
) -> Figure:
    """Draw each pixel's mean of values from 0 to 1 in red. The last panel numbers the positions in `marker_xy`."""
    figure, panels = _create_map_panels(view, len(values_by_title), _TITLE_HEIGHT_INCHES)
    for axes, (title, values) in zip(panels, values_by_title.items(), strict=True):
        heat = view.compute_pixel_means(values)[..., None] ** _HEAT_GAMMA
        _draw_raster(axes, view, (1 - heat) * _COLD_COLOUR + heat * _HOT_COLOUR, title)
    if marker_xy is not None:
        marker_style = {"boxstyle": "circle", "facecolor": "white"}
        for rank, position in enumerate(marker_xy - view.origin, start=1):
            panels[-1].annotate(str(rank), position, ha="center", va="center", bbox=marker_style)
    return figure


def draw_histograms(values_by_name: Mapping[str, np.ndarray], x_label: str) -> Figure:
    """Draw signed errors on an axis that is symmetric about 0."""
    half_ranges = [np.percentile(np.abs(values), _HISTOGRAM_RANGE_PERCENTILE) for values in values_by_name.values()]
    half_range = max(_MIN_HISTOGRAM_HALF_RANGE, *half_ranges)
    figure = Figure(_HISTOGRAM_SIZE_INCHES, layout="constrained")
    axes = figure.subplots()
    for name, values in values_by_name.items():
        axes.hist(values, _HISTOGRAM_BIN_COUNT, range=(-half_range, half_range), histtype="step", label=name, log=True)
    axes.set(xlabel=x_label, ylabel="Points")
    axes.legend(frameon=False)
    return figure


def _create_map_panels(view: PlanView, panel_count: int, extra_height: float) -> tuple[Figure, list[Axes]]:
    panel_width = min(_FIGURE_WIDTH_INCHES / panel_count, _MAX_PANEL_WIDTH_INCHES)
    panel_height = min(panel_width * view.size[1] / view.size[0], _MAX_PANEL_HEIGHT_INCHES)
    figure = Figure((panel_width * panel_count, panel_height + extra_height), layout="constrained")
    panels = figure.subplots(1, panel_count, squeeze=False, sharey=True)[0]
    return figure, panels.tolist()


def _draw_raster(axes: Axes, view: PlanView, colours: np.ndarray, title: str) -> None:
    extent = (0, view.size[0], 0, view.size[1])
    axes.imshow(view.render_image(colours), origin="lower", extent=extent, interpolation="nearest")
    axes.set_title(title, parse_math=False)


def _add_class_legend(figure: Figure, labels_by_title: Mapping[str, np.ndarray], scheme: ClassScheme) -> None:
    present_codes: set[int] = set()
    for labels in labels_by_title.values():
        class_counts = np.bincount(labels[labels >= 0])
        present_codes.update(np.flatnonzero(class_counts).tolist())
    codes = sorted(present_codes)
    handles = [Patch(color=scheme.get_colour(code)) for code in codes]
    names = [scheme.get_name(code) for code in codes]
    legend = figure.legend(handles, names, loc="outside lower center", ncols=_LEGEND_COLUMN_COUNT, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
