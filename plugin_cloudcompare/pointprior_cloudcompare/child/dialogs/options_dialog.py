"""A dialog for the fields of an options model."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from PySide6 import QtWidgets
from PySide6.QtCore import QSettings

from pointprior.hosts.catalog import describe_dialog_options
from pointprior.hosts.help_page import render_help_page
from pointprior.hosts.resources import describe_shipped_resources
from pointprior.runtime.atomic_file import check_output_path
from pointprior.runtime.errors import PointpriorError
from pointprior.runtime.validation import StrictModel
from pointprior_bridge.catalog import Command, format_option_label, load_user_resources, select_resources
from pointprior_bridge.discovery import get_settings_directory
from pointprior_cloudcompare.child.dialogs.editors import (
    FILE_FILTERS,
    Editor,
    ResourceEditor,
    TextEditor,
    create_editor,
)
from pointprior_cloudcompare.child.dialogs.widgets import ERROR_COLOUR, configure_window, create_label, format_tooltip

_MIN_WIDTH = 560
_ADVANCED_SECTION_HEIGHT = 240
_HELP_SIZE = (640, 560)
_EMPTY_VALUES: tuple[Any, ...] = ("", [], None)
_UNREMEMBERED_OPTIONS = ("units", "reviewed", "truth", "field", "classes", "engine", "buildings", "water", "dtm")
"""Statements about one cloud, which would be wrong for the next."""


class OptionsDialog(QtWidgets.QDialog):
    """An empty editor selects the default. OK closes the dialog only if `check_values` accepts the values."""

    def __init__(self, title: str, description: str, options_model: type[StrictModel]) -> None:
        super().__init__()
        self.title = title
        self.options_model = options_model
        self.options = {option["name"]: option for option in describe_dialog_options(options_model)}
        self.editors: dict[str, Editor] = {}
        self.resources = [*describe_shipped_resources(), *load_user_resources()]
        self._description = description
        self._mnemonics: set[str] = set()
        self._output_suffix = ""
        self._may_overwrite = False

        configure_window(self, title)
        self.header_label = create_label(description)
        self.header_label.setMinimumWidth(_MIN_WIDTH)  # The dialog's own minimum would override that of its layout.
        self.error_label = create_label()
        self.error_label.setStyleSheet(f"color: {ERROR_COLOUR}")
        self.form = QtWidgets.QFormLayout()
        buttons = QtWidgets.QDialogButtonBox.StandardButton
        self.button_box = QtWidgets.QDialogButtonBox(buttons.Ok | buttons.Cancel | buttons.Help)
        self.button_box.accepted.connect(self.accept)
        self.button_box.rejected.connect(self.reject)
        self.button_box.helpRequested.connect(self._show_help)
        self.body = QtWidgets.QVBoxLayout(self)
        self.body.addWidget(self.header_label)
        self.body.addLayout(self.form)

    def add_option(self, name: str, editor: Editor | None = None, form: QtWidgets.QFormLayout | None = None) -> Editor:
        """Add a row for the option `name` to `form`, by default the main one."""
        option = self.options[name]
        editor = editor or create_editor(option)
        self.editors[name] = editor
        if isinstance(editor, ResourceEditor) and option["resource_kind"]:
            editor.set_resources(select_resources(self.resources, option["resource_kind"]))
        label = QtWidgets.QLabel(self.add_mnemonic(format_option_label(option)))
        label.setBuddy(editor.widget)
        help_text = f"{option['help']} ({option['range']})" if option["range"] else option["help"]
        label.setToolTip(format_tooltip(help_text))
        editor.widget.setToolTip(format_tooltip(help_text))
        (self.form if form is None else form).addRow(label, editor.widget)
        return editor

    def add_output(self, default_name: str) -> None:
        self._output_suffix = Path(default_name).suffix
        editor = TextEditor(file_filter=FILE_FILTERS[self._output_suffix], is_output=True)
        self.add_option("output", editor).set_value(Path.home() / default_name)

    def create_page(self, names: Iterable[str]) -> QtWidgets.QScrollArea:
        """Return a scrolling form of the options `names`."""
        content = QtWidgets.QWidget()
        form = QtWidgets.QFormLayout(content)
        for name in names:
            self.add_option(name, form=form)
        page = QtWidgets.QScrollArea()
        page.setWidgetResizable(True)
        page.setWidget(content)
        return page

    def add_advanced_section(self, names: list[str]) -> None:
        """Add a collapsed page. It opens when a value in it changes, so that no remembered value acts unseen."""
        if not names:
            return
        self.advanced_toggle = QtWidgets.QCheckBox(self.add_mnemonic("Advanced options"))
        self.advanced_toggle.setToolTip(format_tooltip("Show the options that few runs need."))
        page = self.create_page(names)
        page.setMinimumHeight(min(_ADVANCED_SECTION_HEIGHT, page.sizeHint().height()))
        page.hide()
        self.body.addWidget(self.advanced_toggle)
        self.body.addWidget(page)
        self.advanced_toggle.toggled.connect(page.setVisible)
        self.advanced_toggle.toggled.connect(lambda: self.adjustSize())
        for name in names:
            self.editors[name].changed.connect(lambda *_: self.advanced_toggle.setChecked(True))

    def add_mnemonic(self, text: str) -> str:
        """Mark the first letter of `text` that no other control of the dialog uses as its Alt shortcut."""
        for index, character in enumerate(text.lower()):
            if character.isalpha() and character not in self._mnemonics:
                self._mnemonics.add(character)
                return f"{text[:index]}&{text[index:]}"
        return text

    def finish_layout(self) -> Self:
        """Add the buttons, and restore the values that this dialog last accepted."""
        self.body.addWidget(self.error_label)
        self.body.addWidget(self.button_box)
        with suppress(TypeError, ValueError, AttributeError):  # Nothing is stored, or it is malformed.
            for name, value in json.loads(str(_open_settings().value(self.title))).items():
                if name in self.editors and value != self.editors[name].get_value():
                    self.editors[name].set_value(value)
        return self

    def get_values(self) -> dict[str, Any]:
        """Return the options that differ from their defaults."""
        values = {}
        for name, editor in self.editors.items():
            value = editor.get_value()
            if value not in _EMPTY_VALUES and not self._is_default_flag(name, value):
                values[name] = value
        if "output" in values and not values["output"].lower().endswith(self._output_suffix):
            values["output"] += self._output_suffix
        if self._may_overwrite:
            values["overwrite"] = True
        return values

    def check_values(self) -> None:
        """Raise a `PointpriorError` if the action cannot run with the current values."""
        self.options_model.from_mapping(self.get_values())

    def list_output_paths(self) -> list[Path]:
        values = self.get_values()
        names = [name for name in self.editors if name == "output" or self.options[name]["output_suffix"]]
        return [Path(values[name]) for name in names if name in values]

    def accept(self) -> None:
        self._may_overwrite = False
        try:
            self.check_values()
            for path in self.list_output_paths():
                check_output_path(path, overwrite=True)
        except PointpriorError as error:
            self.error_label.setText(str(error))
            return
        if any(path.exists() for path in self.list_output_paths()):
            if not self._confirm_overwrite():
                return
            self._may_overwrite = True
        self._remember_values()
        super().accept()

    def _is_default_flag(self, name: str, value: Any) -> bool:
        option = self.options[name]
        return option["kind"] == "flag" and value == (option["default"] == "true")

    def _confirm_overwrite(self) -> bool:
        answer = QtWidgets.QMessageBox.question(self, self.windowTitle(), "An output file exists. Replace it?")
        return answer == QtWidgets.QMessageBox.StandardButton.Yes

    def _remember_values(self) -> None:
        names = [name for name in self.editors if name not in _UNREMEMBERED_OPTIONS]
        _open_settings().setValue(self.title, json.dumps({name: self.editors[name].get_value() for name in names}))

    def _show_help(self) -> None:
        options = [self.options[name] for name in self.editors]
        command = Command(name="", title=self.title, description=self._description, is_stage=False, options=options)
        browser = QtWidgets.QTextBrowser()
        browser.setHtml(render_help_page(command, self.resources))
        window = QtWidgets.QDialog(self)
        configure_window(window, f"{self.title}, help")
        QtWidgets.QVBoxLayout(window).addWidget(browser)
        window.resize(*_HELP_SIZE)
        window.show()


def _open_settings() -> QSettings:
    return QSettings(str(get_settings_directory() / "dialogs.ini"), QSettings.Format.IniFormat)
