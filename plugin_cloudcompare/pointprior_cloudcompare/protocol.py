"""What the host and the `child` package agree on: field names, metadata keys, and the shape of their messages.

The child makes these requests of the host:

- `read_array`: save the `array` ("points", "colours" or "field", with `field_name`) of cloud `cloud_index` as `file`.
- `hide_progress`: the child shows its own windows from here on.
- `zoom`: fit the 3D view to the box from `minimum` to `maximum`, in the cloud's local coordinates.
"""

from __future__ import annotations

from typing import TypedDict

CHILD_MODULE = "pointprior_cloudcompare.child.handler"

LABEL_FIELD = "Classification"
"""The only spelling that CloudCompare's LAS writer saves as the class."""
ORIGINAL_LABEL_FIELD = "original_class"
"""The labels before pointprior first changed them."""
PREVIOUS_LABEL_FIELD = "previous_class"
"""The labels before the last run."""
RUN_LABEL_FIELD = "pointprior_labels"
"""The labels of the last run. A label that differs is a manual correction."""
LOCK_FIELD = "locked"
STANDARD_FIELDS = {"classification": LABEL_FIELD, "withheld": "Withheld Flag", "overlap": "Overlap Flag"}
"""CloudCompare's name for each standard LAS dimension that a stage may write."""

RECORD_KEY = "pointprior"
"""Metadata: the provenance of the labels, as JSON."""
UNITS_KEY = "pointprior.units"
"""Metadata: the `units` option that the user last gave."""
ADDED_FIELDS_KEY = "pointprior.fields"
"""Metadata: the fields that the plugin has added, as a JSON list."""


class CloudDescription(TypedDict):
    """All that the child knows of a cloud before it requests an array."""

    name: str
    point_count: int
    field_names: list[str]
    has_colours: bool
    shift: list[float]
    scale: float
    projection: str | None
    """CloudCompare's text for the file's first projection record."""
    point_format: int | None
    has_las_metadata: bool
    """Whether the host would tell the `point_format` of a cloud from a LAS file."""
    source_path: str | None
    """The file that the cloud was presumably loaded from."""
    record: str | None
    units: str | None


class SavedChange(TypedDict):
    """A `changes.CloudChange` whose arrays are files in the job directory."""

    field_files: dict[str, str]
    deleted_fields: list[str]
    metadata: dict[str, str]
    displayed_field: str
    colour_scale: str | None
