"""The editor of the MRF's cost for each pair of classes."""

from contextlib import suppress

import numpy as np
from PySide6 import QtWidgets
from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent

from pointprior.knowledge.schema import Knowledge
from pointprior_cloudcompare.child.dialogs.widgets import create_swatch, format_tooltip

_MAX_COST = 1000
_COST_STEPS = (0.5, 1.0)
"""A click moves to the next of these or the knowledge's penalty, and from the largest to 0."""
_MIN_COLUMN_WIDTH = 44
_LOW_COST_HUE = 0.07  # orange, for costs up to 1; higher ones are red
_MAX_SATURATION = 0.75
_HALF_SATURATION_COST = 0.8


class PairCostTable(QtWidgets.QTableWidget):
    edited = Signal(Knowledge)

    def __init__(self) -> None:
        super().__init__()
        self._knowledge = Knowledge()
        self._codes: list[int] = []
        self._costs = np.zeros((0, 0))
        self.setTabKeyNavigation(False)
        self.setSelectionMode(self.SelectionMode.SingleSelection)
        self.setEditTriggers(self.EditTrigger.AnyKeyPressed | self.EditTrigger.EditKeyPressed)
        self.setToolTip(format_tooltip("The cost of two adjacent classes. Click or press Space to step, or type it."))
        self.horizontalHeader().setSectionResizeMode(QtWidgets.QHeaderView.ResizeMode.Stretch)
        self.verticalHeader().setSectionResizeMode(QtWidgets.QHeaderView.ResizeMode.Stretch)
        self.horizontalHeader().setMinimumSectionSize(_MIN_COLUMN_WIDTH)
        self.cellClicked.connect(self._step_cost)
        self.cellChanged.connect(self._parse_typed_cost)

    def show_costs(self, knowledge: Knowledge, codes: list[int]) -> None:
        """Show the symmetric costs; those that depend on the vertical order are left out."""
        scheme = knowledge.scheme
        self._knowledge = knowledge
        self._codes = codes
        self._costs = knowledge.smoothing.model_copy(update={"above": {}}).build_pair_costs(scheme, codes)
        self.blockSignals(True)
        self.setRowCount(len(codes))
        self.setColumnCount(len(codes))
        for class_index, code in enumerate(codes):
            icon = create_swatch(scheme.get_colour(code))
            self.setVerticalHeaderItem(
                class_index, QtWidgets.QTableWidgetItem(icon, f"{code}  {scheme.get_name(code)}")
            )
            self.setHorizontalHeaderItem(class_index, QtWidgets.QTableWidgetItem(icon, str(code)))
        for row, column in np.ndindex(self._costs.shape):
            self._update_cell(row, column)
        self.blockSignals(False)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Space and self.currentItem():
            self._step_cost(self.currentRow(), self.currentColumn())
        else:
            super().keyPressEvent(event)

    def _update_cell(self, row: int, column: int) -> None:
        scheme = self._knowledge.scheme
        item = self.item(row, column)
        if item is None:
            item = QtWidgets.QTableWidgetItem()
            self.setItem(row, column, item)
        if row == column:
            item.setFlags(Qt.ItemFlag.ItemIsEnabled)
            item.setBackground(QColor(scheme.get_colour(self._codes[row])))
            return
        cost = self._costs[row, column]
        hue = _LOW_COST_HUE if cost <= 1 else 0
        saturation = _MAX_SATURATION * cost / (cost + _HALF_SATURATION_COST)
        item.setText(f"{cost:.2g}" if cost < 100 else f"{cost:.0f}")
        item.setTextAlignment(Qt.AlignmentFlag.AlignCenter)
        item.setForeground(QColor("black"))
        item.setBackground(QColor.fromHsvF(hue, saturation, 1))
        pair_name = f"{scheme.get_name(self._codes[row])} beside {scheme.get_name(self._codes[column])}"
        item.setToolTip(format_tooltip(f"{pair_name}. Click to step."))

    def _step_cost(self, row: int, column: int) -> None:
        steps = (*_COST_STEPS, self._knowledge.smoothing.penalty)
        higher_steps = [step for step in steps if step > self._costs[row, column]]
        self._set_cost(row, column, min(higher_steps, default=0.0))

    def _parse_typed_cost(self, row: int, column: int) -> None:
        """An invalid entry is replaced by the previous cost."""
        item = self.item(row, column)
        assert item is not None
        with suppress(ValueError):
            cost = float(item.text().replace(",", "."))
            if 0 <= cost <= _MAX_COST:
                self._set_cost(row, column, cost)
        self.show_costs(self._knowledge, self._codes)

    def _set_cost(self, row: int, column: int, cost: float) -> None:
        if row != column:
            self.show_costs(self._knowledge.with_pair_cost(self._codes[row], self._codes[column], cost), self._codes)
            self.edited.emit(self._knowledge)
