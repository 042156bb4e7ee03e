"""The LAS version and point formats that a run requests for its output.

The request is an entry of the provenance record, so that it also applies when a result in memory is written later.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

PROVENANCE_KEY = "las_layout"

# For each point format, the formats from 6 that have all its dimensions, from the smallest.
_LOSSLESS_UPGRADES = {
    0: (6, 7, 8, 9, 10),
    1: (6, 7, 8, 9, 10),
    2: (7, 8, 10),
    3: (7, 8, 10),
    4: (9, 10),
    5: (10,),
    6: (7, 8, 9, 10),
    7: (8, 10),
    8: (10,),
    9: (10,),
}


class LayoutRequest(NamedTuple):
    """A writer fulfils the request as far as it can without losing data."""

    is_las_1_4: bool = False
    point_formats: tuple[int, ...] = ()
    """The acceptable formats; empty if any is."""

    @classmethod
    def from_provenance(cls, provenance: Mapping[str, Any] | None) -> Self:
        """The record may come from a file, so a malformed entry is no request."""
        entry = (provenance or {}).get(PROVENANCE_KEY)
        if not isinstance(entry, Mapping) or not isinstance(entry.get("point_formats"), list | tuple):
            return cls()
        return cls(entry.get("is_las_1_4") is True, tuple(entry["point_formats"]))

    def to_provenance(self) -> dict[str, Any]:
        """Return the value of the entry `PROVENANCE_KEY`."""
        return {"is_las_1_4": self.is_las_1_4, "point_formats": list(self.point_formats)}

    def select_point_format(self, format_id: int) -> int:
        """Return `format_id` if it is acceptable or cannot be upgraded, and otherwise its smallest upgrade."""
        for candidate in (format_id, *_LOSSLESS_UPGRADES.get(format_id, ())):
            if candidate in self.point_formats:
                return candidate
        return format_id
