"""What `terrain` returns, and its text."""

from typing import TypedDict


class TerrainReport(TypedDict):
    """The JSON-serialisable report of `terrain`."""

    command: str
    inputs: list[str]
    estimated_inputs: list[str]
    """The inputs whose ground was estimated, and not taken from their labels."""
    outputs: dict[str, str]
    """The path of each raster: `dtm`, and `dsm` and `chm` if they were requested."""
    points: int
    ground_points: int
    width: int
    """In cells, as is `height`."""
    height: int
    resolution: float
    """In metres."""
    no_data_fraction: float
    """Of the DTM's cells."""
    seconds: dict[str, float]
    notes: list[str]
    """Assumptions and warnings."""


def format_terrain_report(report: TerrainReport) -> list[str]:
    """Return lines for a terminal or a host's log, without the notes."""
    return [
        f"{report['ground_points']:,} of {report['points']:,} points are ground.",
        f"{report['width']:,} × {report['height']:,} cells of {report['resolution']:g} m; "
        f"{100 * report['no_data_fraction']:.1f} % of the DTM is no-data.",
        *(f"Wrote the {name.upper()} to {path}" for name, path in report["outputs"].items()),
    ]
