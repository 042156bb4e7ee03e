"""Small widgets. Text that may come from a user's file is never interpreted as HTML."""

import html
from collections.abc import Callable

from PySide6 import QtWidgets
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QIcon, QPixmap

from pointprior_bridge.catalog import ICON_PATH

ERROR_COLOUR = "#c62828"

_SWATCH_PIXELS = 14


def configure_window(window: QtWidgets.QWidget, title: str) -> None:
    """A window of another process cannot be a parent, so the window stays on top of CloudCompare by a flag."""
    window.setWindowTitle(f"pointprior: {title}")
    window.setWindowIcon(QIcon(str(ICON_PATH)))
    window.setWindowFlag(Qt.WindowType.WindowStaysOnTopHint)


def create_swatch(colour: str) -> QIcon:
    pixmap = QPixmap(_SWATCH_PIXELS, _SWATCH_PIXELS)
    pixmap.fill(QColor(colour))
    return QIcon(pixmap)


def format_tooltip(text: str) -> str:
    """Return escaped HTML, which Qt wraps."""
    return f"<p>{html.escape(text)}</p>"


def create_label(text: str = "") -> QtWidgets.QLabel:
    label = QtWidgets.QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    return label


def create_button(text: str, tooltip: str, on_click: Callable[[], object]) -> QtWidgets.QPushButton:
    button = QtWidgets.QPushButton(text)
    button.setAutoDefault(False)
    button.setToolTip(format_tooltip(tooltip))
    button.clicked.connect(lambda: on_click())
    return button


def create_row(main_widget: QtWidgets.QWidget, *other_widgets: QtWidgets.QWidget) -> QtWidgets.QWidget:
    """Return a horizontal layout in which `main_widget` takes the spare width and the focus."""
    row = QtWidgets.QWidget()
    layout = QtWidgets.QHBoxLayout(row)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.addWidget(main_widget, stretch=1)
    for widget in other_widgets:
        layout.addWidget(widget)
    row.setFocusProxy(main_widget)
    return row
