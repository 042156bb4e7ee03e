"""The point counts that the checks of a profile read. They pass through the executor as summed report entries."""

from typing import Any, NamedTuple, Self

import numpy as np

from pointprior.data.class_index import CODE_COUNT

_KEY_PREFIX = "profile_tally"
_HISTOGRAM_FIELDS = ("class_counts", "kept_class_counts")


class PointTally(NamedTuple):
    class_counts: np.ndarray
    """For each output code, the points that are not withheld."""
    kept_class_counts: np.ndarray
    """Of those, the points that kept their input label."""
    withheld_count: int
    newly_withheld_count: int
    input_overlap_count: int
    """The input's points with the overlap flag or the overlap class."""

    def to_counts(self) -> dict[str, int]:
        """Return entries for `TileResult.counts`."""
        counts: dict[str, int] = {}
        for name, value in self._asdict().items():
            if name in _HISTOGRAM_FIELDS:
                counts |= {f"{_KEY_PREFIX}.{name}.{code}": int(value[code]) for code in np.flatnonzero(value)}
            else:
                counts[f"{_KEY_PREFIX}.{name}"] = value
        return counts

    @classmethod
    def pop_from_report(cls, report: dict[str, Any]) -> Self:
        """Remove the entries of `to_counts`, summed over the tiles, from `report`."""
        fields: dict[str, Any] = {}
        for name in cls._fields:
            if name in _HISTOGRAM_FIELDS:
                fields[name] = np.array([report.pop(f"{_KEY_PREFIX}.{name}.{code}", 0) for code in range(CODE_COUNT)])
            else:
                fields[name] = report.pop(f"{_KEY_PREFIX}.{name}", 0)
        return cls(**fields)
