"""The header fields that summarize the points."""

import numpy as np

from pointprior.io.las.header import FIRST_EXTENDED_FORMAT, RawLasHeader
from pointprior.io.las.points import RAW_AXES, PointLayout

_MAX_RETURN_NUMBER = 15
_LEGACY_RETURN_COUNT = 5
_MAX_LEGACY_POINT_COUNT = 2**32 - 1


class PointTotals:
    """The point count, the counts by return, the bounds and the GPS time range of the records written so far."""

    def __init__(self) -> None:
        self.point_count = 0
        self._return_counts = np.zeros(_MAX_RETURN_NUMBER + 1, np.int64)
        self._raw_corners: list[list[int]] = []
        self._gps_times: list[float] = []

    def add_records(self, layout: PointLayout, records: np.ndarray) -> None:
        if not len(records):
            return
        self.point_count += len(records)
        return_numbers = layout.read_dimension(records, "return_number")
        self._return_counts += np.bincount(return_numbers, minlength=len(self._return_counts))
        self._raw_corners.append([records[name].min() for name in RAW_AXES])
        self._raw_corners.append([records[name].max() for name in RAW_AXES])
        if "gps_time" in layout.standard_names:
            self._gps_times += [np.fmin.reduce(records["gps_time"]), np.fmax.reduce(records["gps_time"])]

    def get_bounds(self, header: RawLasHeader) -> np.ndarray:
        """Return the minimum and the maximum in file coordinates, with shape (2, 3); zeros if there are no points."""
        if not self.point_count:
            return np.zeros((2, 3))
        corners = np.array(self._raw_corners) * header.get_array("scales") + header.get_array("offsets")
        return np.array([corners.min(axis=0), corners.max(axis=0)])

    def get_gps_time_range(self) -> tuple[float, float]:
        times = [time for time in self._gps_times if not np.isnan(time)]
        return min(times, default=0.0), max(times, default=0.0)

    def update_header(self, header: RawLasHeader) -> None:
        return_counts = self._return_counts[1:]
        is_legacy = header.point_format_id < FIRST_EXTENDED_FORMAT and self.point_count <= _MAX_LEGACY_POINT_COUNT
        header["legacy_point_count"] = self.point_count if is_legacy else 0
        header["legacy_return_counts"] = (
            return_counts[:_LEGACY_RETURN_COUNT] if is_legacy else [0] * _LEGACY_RETURN_COUNT
        )
        if header["minor_version"] >= 4:
            header["point_count"] = self.point_count
            header["return_counts"] = return_counts
        if header["minor_version"] >= 5:
            header["gps_time_bounds"] = self.get_gps_time_range()[::-1]
        if self.point_count:
            header["bounds"] = self.get_bounds(header)[::-1].T.ravel()
