"""A top view of a crop of the cloud, before and after refinement. It is computed on a worker thread."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from PySide6 import QtWidgets
from PySide6.QtCore import QTimer, Signal

from pointprior.data.cloud import Cloud
from pointprior.execution.executor import execute_stage
from pointprior.runtime.errors import PointpriorError
from pointprior.stages.registry import create_stage
from pointprior_cloudcompare.child.dialogs.comparison_view import IMAGE_PIXELS, ComparisonView, render_top_views
from pointprior_cloudcompare.child.dialogs.widgets import create_button, create_label, create_row

_CROP_POINT_COUNT = 40_000
_SAMPLE_POINT_COUNT = 20_000
_DEBOUNCE_MILLISECONDS = 250
_MAX_UNCLASSIFIED_CODE = 1


class Preview(QtWidgets.QWidget):
    _computed = Signal(int, object, str)

    def __init__(self) -> None:
        super().__init__()
        self.caption_label = create_label()
        self.view = ComparisonView(("Before", "After"), QtWidgets.QBoxLayout.Direction.TopToBottom)
        self._executor = ThreadPoolExecutor(1)
        self._request: tuple[Cloud, dict[str, Any]] | None = None
        self._request_id = 0
        """A computation whose ID is no longer this one is cancelled."""
        self._crop_seed = 0
        self._debounce_timer = QTimer(self, singleShot=True, interval=_DEBOUNCE_MILLISECONDS)
        self._debounce_timer.timeout.connect(self._submit_request)
        self._computed.connect(self._show_images)

        layout = QtWidgets.QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.view)
        self.move_button = create_button("Elsewhere", "Preview another part of the cloud.", self._move_crop)
        layout.addWidget(create_row(self.caption_label, self.move_button))
        self.setFixedWidth(IMAGE_PIXELS)

    def request_update(self, cloud: Cloud, options: dict[str, Any]) -> None:
        self._request = (cloud, options)
        self._request_id += 1
        self.caption_label.setText("Computing...")
        self._debounce_timer.start()

    def stop_worker(self) -> None:
        self._request_id += 1
        self._debounce_timer.stop()
        self._executor.shutdown(cancel_futures=True)

    def _move_crop(self) -> None:
        self._crop_seed += 1
        if self._request is not None:
            self.request_update(*self._request)

    def _submit_request(self) -> None:
        assert self._request is not None
        self._executor.submit(self._compute_images, self._request_id, *self._request)

    def _compute_images(self, request_id: int, cloud: Cloud, options: dict[str, Any]) -> None:
        try:
            crop = _crop_cloud(cloud, self._crop_seed)
            stage = create_stage("refine", options)
            result = execute_stage(
                stage, crop, progress=lambda *_: request_id == self._request_id, return_probabilities=True
            )
        except PointpriorError as error:
            self._computed.emit(request_id, [], str(error))
            return
        initial_labels = crop.labels
        if initial_labels.max() <= _MAX_UNCLASSIFIED_CODE:
            initial_labels = np.array(result.codes)[result.probabilities.argmax(axis=1)]
        images = render_top_views(crop.xyz, (initial_labels, result.labels), result.scheme)
        changed_count = np.count_nonzero(initial_labels != result.labels)
        self._computed.emit(request_id, images, f"{changed_count:,} of {len(crop):,} points change.")

    def _show_images(self, request_id: int, images: list[np.ndarray], caption: str) -> None:
        if request_id != self._request_id:
            return
        self.caption_label.setText(caption)
        if images:
            self.view.show_images(images)


def _crop_cloud(cloud: Cloud, seed: int) -> Cloud:
    """Return a square of about `_CROP_POINT_COUNT` points: at the centre for seed 0, otherwise at a random point."""
    sample_xy = cloud.xyz[:: len(cloud) // _SAMPLE_POINT_COUNT + 1, :2]
    centre = np.random.default_rng(seed).choice(sample_xy) if seed else np.median(sample_xy, axis=0)
    half_width = np.quantile(np.abs(sample_xy - centre).max(axis=1), min(_CROP_POINT_COUNT / len(cloud), 1))
    inside_mask = np.abs(cloud.xyz[:, 0] - centre[0]) <= half_width
    inside_mask &= np.abs(cloud.xyz[:, 1] - centre[1]) <= half_width
    return cloud.select(np.flatnonzero(inside_mask))
