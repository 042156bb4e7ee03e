"""The editor of each kind of option."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from PySide6 import QtWidgets
from PySide6.QtCore import Qt
from PySide6.QtGui import QIcon

from pointprior.data.class_scheme import ClassScheme
from pointprior_bridge.catalog import Option, Resource, format_default_hint
from pointprior_cloudcompare.child.dialogs.widgets import create_button, create_row, create_swatch, format_tooltip

FILE_FILTERS = {
    ".toml": "TOML files (*.toml)",
    ".safetensors": "Models (*.safetensors)",
    ".html": "Web pages (*.html)",
    ".gpkg": "GeoPackages (*.gpkg)",
}
ANY_FILE_FILTER = "All files (*)"

_MAX_VISIBLE_ROWS = 6
_MIN_COMBO_BOX_CHARACTERS = 20


class Editor(ABC):
    widget: QtWidgets.QWidget
    changed: Any
    """The signal that is emitted when the value changes."""

    @abstractmethod
    def get_value(self) -> Any:
        """Return a JSON-serialisable value. An empty one selects the option's default."""

    @abstractmethod
    def set_value(self, value: Any) -> None: ...


class FlagEditor(Editor):
    def __init__(self, is_checked: bool) -> None:
        self._check_box = QtWidgets.QCheckBox()
        self._check_box.setChecked(is_checked)
        self.widget = self._check_box
        self.changed = self._check_box.toggled

    def get_value(self) -> bool:
        return self._check_box.isChecked()

    def set_value(self, value: Any) -> None:
        self._check_box.setChecked(bool(value))


class TextEditor(Editor):
    """A line of text. With `choices` it has a drop-down list, and with a `file_filter` a Browse button."""

    def __init__(
        self, hint: str = "", choices: Iterable[str] | None = None, file_filter: str = "", is_output: bool = False
    ) -> None:
        self._file_filter = file_filter
        self._is_output = is_output
        self._line_edit = QtWidgets.QLineEdit()
        self.widget = self._line_edit
        self.changed = self._line_edit.textChanged
        if choices is not None:
            self.combo_box = QtWidgets.QComboBox()
            self.combo_box.setLineEdit(self._line_edit)
            self.combo_box.setInsertPolicy(QtWidgets.QComboBox.InsertPolicy.NoInsert)
            self.combo_box.addItems(list(choices))
            self.combo_box.setCurrentIndex(-1)
            self.widget = self.combo_box
        self._line_edit.setPlaceholderText(hint)
        if file_filter:
            self.widget = create_row(self.widget, create_button("Browse...", "Choose a file.", self._choose_file))

    def get_value(self) -> str:
        return self._line_edit.text().strip().strip('"')  # Windows copies a path with quotes.

    def set_value(self, value: Any) -> None:
        self._line_edit.setText(str(value))

    def _choose_file(self) -> None:
        file_dialog = QtWidgets.QFileDialog
        choose_file = file_dialog.getSaveFileName if self._is_output else file_dialog.getOpenFileName
        # The options dialog asks before it replaces a file, whether the name was typed or chosen.
        options = file_dialog.Option.DontConfirmOverwrite
        path, _ = choose_file(self.widget, "", self.get_value(), self._file_filter, options=options)
        if path:
            self.set_value(path)


class ChoiceEditor(Editor):
    """A drop-down list whose items have a value apart from their text. Setting another value adds it to the list."""

    def __init__(self) -> None:
        self.combo_box = QtWidgets.QComboBox()
        self.combo_box.setSizeAdjustPolicy(QtWidgets.QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.combo_box.setMinimumContentsLength(_MIN_COMBO_BOX_CHARACTERS)
        self.widget = self.combo_box
        self.changed = self.combo_box.currentIndexChanged

    def get_value(self) -> Any:
        return self.combo_box.currentData()

    def set_value(self, value: Any) -> None:
        if value is not None and self.combo_box.findData(value) < 0:
            self.combo_box.addItem(str(value), value)
        self.combo_box.setCurrentIndex(self.combo_box.findData(value))

    def set_classes(self, scheme: ClassScheme, codes: Iterable[int]) -> None:
        value = self.get_value()
        self.combo_box.clear()
        for code in codes:
            self.combo_box.addItem(create_swatch(scheme.get_colour(code)), f"{code}  {scheme.get_name(code)}", code)
        self.combo_box.setCurrentIndex(self.combo_box.findData(value))


class ResourceEditor(ChoiceEditor):
    """Selects a model, a preset or a scheme from a list with descriptions, or from a file."""

    def __init__(self, option: Option, fixed_items: Mapping[str, str] | None = None) -> None:
        """`fixed_items` are the texts, by value, of the items that precede the resources."""
        super().__init__()
        default_items = {} if option["default"] else {"": f"Default: {format_default_hint(option) or 'none'}"}
        self._fixed_items = fixed_items or default_items
        self._default = option["default"]
        self._listed_names: list[str] = []
        self._file_filter = FILE_FILTERS[".safetensors" if option["resource_kind"] == "model" else ".toml"]
        self.browse_button = create_button("Browse...", "Choose a file.", self._choose_file)
        self.widget = create_row(self.combo_box, self.browse_button)

    def set_resources(self, resources: list[Resource]) -> None:
        """Replace the list. A selection that is no longer listed returns to the default, unless it was browsed for."""
        value = self.get_value()
        names = [resource["name"] for resource in resources]
        is_withdrawn = value in self._listed_names and value not in names
        self._listed_names = names
        self.combo_box.clear()
        for item_value, text in self._fixed_items.items():
            self.combo_box.addItem(text, item_value)
        for resource in resources:
            text = f"{resource['name']}: {resource['description']}".removesuffix(": ")
            self.combo_box.addItem(text, resource["name"])
            self.combo_box.setItemData(self.combo_box.count() - 1, format_tooltip(text), Qt.ItemDataRole.ToolTipRole)
        self.set_value(self._default if value is None or is_withdrawn else value)

    def _choose_file(self) -> None:
        path, _ = QtWidgets.QFileDialog.getOpenFileName(self.widget, "", "", self._file_filter)
        if path:
            self.set_value(path)


class ChecklistEditor(Editor):
    """A list of check boxes. Space toggles the current one."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self.list_widget = QtWidgets.QListWidget()
        self.widget = self.list_widget
        self.changed = self.list_widget.itemChanged
        self._set_items({value: value for value in values}, lambda _: QIcon())

    def set_classes(self, scheme: ClassScheme, codes: Iterable[int]) -> None:
        texts = {code: f"{code}  {scheme.get_name(code)}" for code in codes}
        self._set_items(texts, lambda code: create_swatch(scheme.get_colour(code)))

    def get_value(self) -> list[Any]:
        checked_items = [item for item in self._list_items() if item.checkState() == Qt.CheckState.Checked]
        return [item.data(Qt.ItemDataRole.UserRole) for item in checked_items]

    def set_value(self, value: Any) -> None:
        for item in self._list_items():
            is_checked = item.data(Qt.ItemDataRole.UserRole) in value
            item.setCheckState(Qt.CheckState.Checked if is_checked else Qt.CheckState.Unchecked)

    def _list_items(self) -> list[QtWidgets.QListWidgetItem]:
        return [self.list_widget.item(row) for row in range(self.list_widget.count())]

    def _set_items(self, texts_by_value: Mapping[Any, str], create_icon: Callable[[Any], QIcon]) -> None:
        checked_values = self.get_value()
        was_blocked = self.list_widget.blockSignals(True)
        self.list_widget.clear()
        for value, text in texts_by_value.items():
            item = QtWidgets.QListWidgetItem(create_icon(value), text, self.list_widget)
            item.setData(Qt.ItemDataRole.UserRole, value)
        self.set_value(checked_values)
        self.list_widget.blockSignals(was_blocked)
        row_count = min(len(texts_by_value), _MAX_VISIBLE_ROWS)
        rows_height = row_count * self.list_widget.sizeHintForRow(0)
        self.list_widget.setFixedHeight(rows_height + 2 * self.list_widget.frameWidth())


def create_editor(option: Option) -> Editor:
    """The dialog fills the editors of resources and of class lists, which depend on other options."""
    choices = option["choices"] or option["suggestions"]
    if option["kind"] == "flag":
        return FlagEditor(option["default"] == "true")
    if option["resource_kind"]:
        return ResourceEditor(option)
    if option["output_suffix"]:
        return TextEditor("not written", file_filter=FILE_FILTERS[option["output_suffix"]], is_output=True)
    if option["layer_kind"]:
        return TextEditor(f"a {option['layer_kind']} file", file_filter=ANY_FILE_FILTER)
    if option["is_class_list"]:
        return ChecklistEditor()
    if option["kind"] == "list" and choices:
        editor = ChecklistEditor(choices)
        editor.set_value(option["default"].split(","))
        return editor
    return TextEditor(format_default_hint(option), choices or None)
