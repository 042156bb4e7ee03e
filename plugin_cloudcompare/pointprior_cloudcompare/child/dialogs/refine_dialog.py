"""The Refine dialog: an editor for a knowledge file, with a preview of the first selected cloud."""

import math
from pathlib import Path
from typing import Any

from PySide6 import QtWidgets
from PySide6.QtCore import Qt, QTimer

from pointprior.data.class_scheme import ClassScheme
from pointprior.data.cloud import Cloud
from pointprior.execution.executor import summarize_cloud
from pointprior.knowledge.loader import serialize_knowledge
from pointprior.knowledge.schema import Knowledge
from pointprior.runtime.atomic_file import write_text_atomically
from pointprior.runtime.errors import InputError, PointpriorError
from pointprior.stages.refine import PreparedRefineStage, RefineOptions, RefineStage
from pointprior_cloudcompare.child.corrections import lock_manual_work
from pointprior_cloudcompare.child.dialogs.action_dialogs import CommandDialog
from pointprior_cloudcompare.child.dialogs.cloud_dialog import format_selection
from pointprior_cloudcompare.child.dialogs.editors import FILE_FILTERS, Editor, ResourceEditor
from pointprior_cloudcompare.child.dialogs.pair_cost_table import PairCostTable
from pointprior_cloudcompare.child.dialogs.preview import Preview
from pointprior_cloudcompare.child.dialogs.rule_editor import RuleEditor
from pointprior_cloudcompare.child.dialogs.widgets import create_button, create_row, format_tooltip
from pointprior_cloudcompare.child.remote_cloud import RemoteCloud

_LAST_RUN = "<last run>"
_SLIDER_STEP_COUNT = 100
_MAX_STRENGTH = 1000
_STRENGTH_LABEL_WIDTH = 40
_MIN_TABS_WIDTH = 600
_RELOAD_DELAY_MILLISECONDS = 500
_RELOADING_OPTIONS = ("scheme", "evidence", "units")
"""The options that change the classes or the estimated knowledge."""
_LOCK_OPTIONS = ("lock", "freeze", "keep_unknown")


class StrengthEditor(Editor):
    """A logarithmic slider. It edits the knowledge, so it has no option value of its own."""

    def __init__(self) -> None:
        self.slider = QtWidgets.QSlider(Qt.Orientation.Horizontal)
        self.slider.setRange(0, _SLIDER_STEP_COUNT)
        self.label = QtWidgets.QLabel()
        self.label.setMinimumWidth(_STRENGTH_LABEL_WIDTH)
        self.widget = create_row(self.slider, self.label)
        self.changed = self.slider.valueChanged

    def get_value(self) -> None:
        return None

    def set_value(self, value: Any) -> None:
        """Show the strength `value`, without emitting `changed`."""
        self.slider.blockSignals(True)
        self.slider.setValue(round(_SLIDER_STEP_COUNT * math.log1p(value) / math.log1p(_MAX_STRENGTH)))
        self.slider.blockSignals(False)
        self.label.setText(f"{value:g}")

    def get_strength(self) -> float:
        """Return the slider's strength, to two significant digits."""
        strength = math.expm1(self.slider.value() / _SLIDER_STEP_COUNT * math.log1p(_MAX_STRENGTH))
        return float(f"{strength:.2g}")


class RefineDialog(CommandDialog):
    """Until the knowledge is edited, the action runs as the command line would."""

    def __init__(self, remotes: list[RemoteCloud]) -> None:
        super().__init__("refine", RefineOptions, remotes)
        self.knowledge = Knowledge()
        self.codes: list[int] = []
        self._remote = remotes[0]
        self._cloud: Cloud = self._remote.load_cloud("m")
        self._is_edited = False
        self._load_error = ""

        fixed_items = {"": "Estimated from the cloud"}
        if self._remote.knowledge:
            fixed_items[_LAST_RUN] = "As in the last run"
        self.knowledge_editor = ResourceEditor(self.options["knowledge"], fixed_items)
        self.strength_editor = StrengthEditor()
        self.cost_table = PairCostTable()
        self.rule_editor = RuleEditor(self._cloud)
        self.preview = Preview()
        self._build_layout()
        if self._remote.knowledge:
            self.knowledge_editor.set_value(_LAST_RUN)
        elif self.knowledge_editor.get_value() == _LAST_RUN:  # It was remembered from another cloud.
            self.knowledge_editor.combo_box.removeItem(self.knowledge_editor.combo_box.currentIndex())
            self.knowledge_editor.set_value("")
        self._load_knowledge()
        self._connect_signals()

    def get_values(self) -> dict[str, Any]:
        values = super().get_values()
        if self._is_edited:
            values["knowledge"] = self.knowledge
        elif values.get("knowledge") == _LAST_RUN:
            values["knowledge"] = self._remote.knowledge
        return values

    def get_scheme(self) -> ClassScheme:
        return self.knowledge.scheme

    def check_values(self) -> None:
        if self._load_error:
            raise InputError(self._load_error)
        if self.rule_editor.error_message:
            raise InputError(f"Rules: {self.rule_editor.error_message}")
        super().check_values()

    def _build_layout(self) -> None:
        self.add_option("knowledge", self.knowledge_editor)
        self.add_option("strength", self.strength_editor)
        self.add_option("scheme")
        self.save_button = create_button(
            self.add_mnemonic("Save knowledge..."),
            "Save these costs and rules as a knowledge file.",
            self._save_knowledge,
        )
        self.button_box.addButton(self.save_button, QtWidgets.QDialogButtonBox.ButtonRole.ActionRole)
        self.preview.move_button.setText(self.add_mnemonic(self.preview.move_button.text()))

        lock_page = self.create_page([name for name in self.list_remaining_options() if name in _LOCK_OPTIONS])
        pages = {
            "Pair costs": (self.cost_table, "Which classes may be adjacent."),
            "Rules": (self.rule_editor, "Knowledge of the world, as logic."),
            "Locks": (lock_page, "The labels to keep. Points with a nonzero locked field always keep theirs."),
            "Advanced": (self.create_page(self.list_remaining_options()), "The options that few runs need."),
        }
        self.tabs = QtWidgets.QTabWidget()
        self.tabs.setMinimumWidth(_MIN_TABS_WIDTH)
        for title, (page, tooltip) in pages.items():
            tab_index = self.tabs.addTab(page, self.add_mnemonic(title))
            self.tabs.setTabToolTip(tab_index, format_tooltip(tooltip))
        self.body.addWidget(create_row(self.tabs, self.preview))
        self.finish_layout()

    def _connect_signals(self) -> None:
        reload_timer = QTimer(self, singleShot=True, interval=_RELOAD_DELAY_MILLISECONDS)
        reload_timer.timeout.connect(self._load_knowledge)
        for name, editor in self.editors.items():
            if name in _RELOADING_OPTIONS:
                editor.changed.connect(lambda *_: reload_timer.start())
            elif name not in ("knowledge", "strength"):
                editor.changed.connect(lambda *_: self._update_preview())
        self.knowledge_editor.changed.connect(lambda *_: self._discard_edits())
        self.strength_editor.changed.connect(
            lambda *_: self._edit_knowledge(strength=self.strength_editor.get_strength())
        )
        self.cost_table.edited.connect(
            lambda edited: self._edit_knowledge(costs=edited.smoothing.costs, above=edited.smoothing.above)
        )
        self.rule_editor.edited.connect(lambda rules: self._edit_knowledge(rules=tuple(rules)))
        self.finished.connect(reload_timer.stop)
        self.finished.connect(self.preview.stop_worker)

    def _discard_edits(self) -> None:
        self._is_edited = False
        self._load_knowledge()

    def _prepare_stage(self) -> PreparedRefineStage:
        stage = RefineStage(RefineOptions.from_mapping(self.get_values()))
        self._cloud = lock_manual_work(self._remote.load_cloud(stage.options.units))
        return stage.prepare(summarize_cloud(stage, self._cloud))

    def _load_knowledge(self) -> None:
        """Show the knowledge that the stage would use with the current values."""
        try:
            prepared = self._prepare_stage()
        except InputError as error:
            self._set_load_error(str(error))
            return
        self._set_load_error("")
        self.knowledge = prepared.knowledge
        self.codes = list(prepared.codes)
        score_kind = prepared.class_scores.kind
        source = "the labels" if score_kind == "labels" else f"{score_kind} for {len(self.codes)} classes"
        self.header_label.setText(f"{format_selection(self.remotes)} Refining {source}.")
        self.cost_table.show_costs(self.knowledge, self.codes)
        self.rule_editor.show_rules(self.knowledge)
        self.strength_editor.set_value(self.knowledge.smoothing.strength)
        self.update_lists()
        self._update_preview()

    def _set_load_error(self, message: str) -> None:
        self._load_error = message
        self.error_label.setText(message)
        self.cost_table.setEnabled(not message)

    def _edit_knowledge(self, **overrides: Any) -> None:
        self.knowledge = self.knowledge.with_overrides(**overrides)
        self._is_edited = True
        self.strength_editor.label.setText(f"{self.knowledge.smoothing.strength:g}")
        self._update_preview()

    def _update_preview(self) -> None:
        if not self._load_error:
            self.preview.request_update(self._cloud, self.get_values() | {"knowledge": self.knowledge})

    def _save_knowledge(self) -> None:
        file_dialog = QtWidgets.QFileDialog(self, filter=FILE_FILTERS[".toml"], defaultSuffix="toml")
        file_dialog.setAcceptMode(QtWidgets.QFileDialog.AcceptMode.AcceptSave)
        try:
            self.check_values()
            if file_dialog.exec():
                path = file_dialog.selectedFiles()[0]
                write_text_atomically(Path(path), serialize_knowledge(self.knowledge), overwrite=True)
                self.knowledge_editor.set_value(path)
        except PointpriorError as error:
            self.error_label.setText(str(error))
