"""A text editor for rules, which checks them as they are typed."""

import re

import numpy as np
from PySide6 import QtWidgets
from PySide6.QtCore import Signal
from PySide6.QtGui import QColor, QFontDatabase, QTextCharFormat, QTextCursor

from pointprior.data.cloud import Cloud
from pointprior.knowledge.loader import check_clause_features
from pointprior.knowledge.rule_parser import RuleError, parse_rule
from pointprior.knowledge.schema import MAX_RULES, Knowledge, Rule
from pointprior.runtime.errors import InputError
from pointprior_cloudcompare.child.dialogs.widgets import ERROR_COLOUR, create_label, format_tooltip

_WEIGHT_PATTERN = re.compile(r"\s*(?P<weight>[0-9]+\.?[0-9]*(?:e[-+]?[0-9]+)?|\.[0-9]+)\s*:")
_EXAMPLE_RULES = "2: height(x) > 1.5 -> !class_4(x)\n1: class_6(x) & near(x, y, 0.5) -> !class_5(y)"


class RuleEditor(QtWidgets.QWidget):
    """Each line is a rule, optionally after a weight and a colon, or a comment that starts with #."""

    edited = Signal(tuple)

    def __init__(self, cloud: Cloud) -> None:
        """Rules may refer to the dimensions of `cloud`."""
        super().__init__()
        self.error_message = ""
        self._cloud = cloud
        self._knowledge = Knowledge()
        self._rules_by_line: dict[str, Rule] = {}
        self.status_label = create_label()
        self.text_edit = QtWidgets.QPlainTextEdit()
        self.text_edit.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        self.text_edit.setTabChangesFocus(True)
        self.text_edit.setPlaceholderText(_EXAMPLE_RULES)
        self.text_edit.setToolTip(format_tooltip("One rule per line, after its weight: 0.5 is weak, and 3 is strong."))
        self.text_edit.textChanged.connect(self._parse_text)
        layout = QtWidgets.QVBoxLayout(self)
        layout.addWidget(self.text_edit)
        layout.addWidget(self.status_label)

    def show_rules(self, knowledge: Knowledge) -> None:
        """An unedited line keeps what the text omits: the weight of each layer, and the softness."""
        self._knowledge = knowledge
        self._rules_by_line = {_format_rule(rule): rule for rule in knowledge.rules}
        self.blockSignals(True)
        self.text_edit.setPlainText("\n".join(self._rules_by_line))
        self._parse_text()
        self.blockSignals(False)

    def _parse_text(self) -> None:
        rules: list[Rule] = []
        for line_index, line in enumerate(self.text_edit.toPlainText().split("\n")):
            if not line.strip() or line.lstrip().startswith("#"):
                continue
            try:
                if len(rules) == MAX_RULES:
                    raise InputError(f"there are more than {MAX_RULES} rules; remove some")
                rules.append(self._parse_line(line))
            except InputError as error:
                self._show_error(error, line_index, line)
                return
        self.error_message = ""
        self.text_edit.setExtraSelections([])
        self.status_label.setText(f"{len(rules)} valid rule(s).")
        self.status_label.setStyleSheet("")
        self.edited.emit(tuple(rules))

    def _parse_line(self, line: str) -> Rule:
        weight_match = _WEIGHT_PATTERN.match(line)
        rule_offset = weight_match.end() if weight_match else 0
        try:
            check_clause_features(parse_rule(line[rule_offset:], self._knowledge.scheme), self._cloud)
        except RuleError as error:
            raise RuleError(str(error), rule_offset + error.offset) from None
        if line in self._rules_by_line:
            return self._rules_by_line[line]
        values = {"rule": line[rule_offset:].strip()}
        if weight_match:
            values["weight"] = weight_match["weight"]
        return Rule.from_mapping(values)

    def _show_error(self, error: InputError, line_index: int, line: str) -> None:
        offset = error.offset if isinstance(error, RuleError) else 0
        self.error_message = f"Line {line_index + 1}, column {offset + 1}: {error}"
        self.status_label.setText(self.error_message)
        self.status_label.setStyleSheet(f"color: {ERROR_COLOUR}")

        block = self.text_edit.document().findBlockByNumber(line_index)
        cursor = QTextCursor(block)
        cursor.setPosition(block.position() + min(offset, len(line) - 1))
        cursor.movePosition(QTextCursor.MoveOperation.EndOfWord, QTextCursor.MoveMode.KeepAnchor)
        underline = QTextCharFormat()
        underline.setUnderlineStyle(QTextCharFormat.UnderlineStyle.WaveUnderline)
        underline.setUnderlineColor(QColor(ERROR_COLOUR))
        selection = QtWidgets.QTextEdit.ExtraSelection()
        selection.cursor = cursor
        selection.format = underline
        self.text_edit.setExtraSelections([selection])


def _format_rule(rule: Rule) -> str:
    return f"{np.mean(rule.weight):.3g}: {' '.join(rule.rule.split())}"
