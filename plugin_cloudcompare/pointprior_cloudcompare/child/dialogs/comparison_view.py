"""Two top views of the same points, coloured by two labellings."""

from collections.abc import Sequence

import numpy as np
from PySide6 import QtWidgets
from PySide6.QtCore import Qt
from PySide6.QtGui import QImage, QPixmap

from pointprior.data.class_scheme import ClassScheme
from pointprior.evaluation.plan_view import PlanView, build_palette

IMAGE_PIXELS = 270


def render_top_views(xyz: np.ndarray, labellings: Sequence[np.ndarray], scheme: ClassScheme) -> list[np.ndarray]:
    """Return an RGB image for each array of labels. It may be called on any thread."""
    view = PlanView.from_points(xyz)
    palette = build_palette(scheme)
    return [view.render_image(palette[labels[view.top_point_indices]]) for labels in labellings]


class ComparisonView(QtWidgets.QWidget):
    def __init__(self, titles: tuple[str, str], direction: QtWidgets.QBoxLayout.Direction) -> None:
        super().__init__()
        self.image_labels = [QtWidgets.QLabel() for _ in titles]
        layout = QtWidgets.QBoxLayout(direction, self)
        layout.setContentsMargins(0, 0, 0, 0)
        for title, image_label in zip(titles, self.image_labels, strict=True):
            image_label.setFixedSize(IMAGE_PIXELS, IMAGE_PIXELS)
            column = QtWidgets.QVBoxLayout()
            column.addWidget(QtWidgets.QLabel(title))
            column.addWidget(image_label)
            layout.addLayout(column)

    def show_images(self, images: Sequence[np.ndarray]) -> None:
        for image_label, image in zip(self.image_labels, images, strict=True):
            pixels = np.ascontiguousarray(255 * image[::-1], np.uint8)  # Row 0 of a view is its southern edge.
            height, width, _ = pixels.shape
            qt_image = QImage(pixels.data, width, height, pixels.strides[0], QImage.Format.Format_RGB888)
            pixmap = QPixmap.fromImage(qt_image)
            image_label.setPixmap(pixmap.scaled(image_label.size(), Qt.AspectRatioMode.KeepAspectRatio))
