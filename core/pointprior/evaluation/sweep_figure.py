"""Draws the results of a sweep, after figures 2 to 5 of Mei et al."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

type SweepRows = Sequence[Mapping[str, float]]

_FIGURE_SIZE_INCHES = (15, 7)
_GRID_SHAPE = (2, 4)


class _Panel(NamedTuple):
    title: str
    metric: str
    """The key of the rows that is plotted."""
    series: Mapping[str, SweepRows]
    """The rows of each line, by legend label."""


def draw_sweep(rows: SweepRows, unrefined_metrics: Mapping[str, float], class_names: Mapping[int, str]) -> Figure:
    """Plot each metric against λ. `class_names` has the one or two class codes whose F1 gets a panel."""
    neighbourhood_series, penalty_series = _group_rows(rows)
    panels = [
        _Panel(f"Overall accuracy at R = {rows[0]['penalty']:g}", "overall_accuracy", neighbourhood_series),
        _Panel("Overall accuracy", "overall_accuracy", penalty_series),
        _Panel("Mean F1", "mean_f1", penalty_series),
        *(_Panel(f"F1 of {name}", f"f1_{code}", penalty_series) for code, name in class_names.items()),
        _Panel("Energy before / after", "before_over_after", penalty_series),
        _Panel("Energy of the truth / after", "truth_over_after", penalty_series),
    ]
    figure = Figure(_FIGURE_SIZE_INCHES, layout="constrained")
    for position, panel in enumerate(panels, start=1):
        axes = figure.add_subplot(*_GRID_SHAPE, position)
        _draw_panel(axes, panel, unrefined_metrics.get(panel.metric))
    return figure


def _group_rows(rows: SweepRows) -> tuple[Mapping[str, SweepRows], Mapping[str, SweepRows]]:
    """Return the series that vary N and ω at the first R, and those that vary R at the first N and ω."""
    first_row = rows[0]
    neighbourhood_series = defaultdict(list)
    penalty_series = defaultdict(list)
    for row in rows:
        if row["penalty"] == first_row["penalty"]:
            neighbourhood_series[f"N = {row['neighbours']}, ω = {row['falloff']:g}"].append(row)
        if row["neighbours"] == first_row["neighbours"] and row["falloff"] == first_row["falloff"]:
            penalty_series[f"R = {row['penalty']:g}"].append(row)
    return neighbourhood_series, penalty_series


def _draw_panel(axes: Axes, panel: _Panel, unrefined_value: float | None) -> None:
    """A metric with no `unrefined_value` is an energy ratio, which gets a logarithmic axis."""
    axes.set_xscale("symlog", linthresh=1)
    for label, rows in panel.series.items():
        strengths = [row["strength"] for row in rows]
        values = [row[panel.metric] for row in rows]
        axes.plot(strengths, values, ".-", label=label)
    if unrefined_value is None:
        axes.set_yscale("log")
    else:
        axes.axhline(unrefined_value, color="black", linestyle="--", linewidth=0.8, label="unrefined")
    axes.set_xlabel("λ")
    axes.set_title(panel.title, parse_math=False)
    axes.legend(fontsize=8, frameon=False)
