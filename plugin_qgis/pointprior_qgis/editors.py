"""The editors of text parameters in an algorithm's dialog: lists of models, presets and classes.

The parameters themselves are plain strings, so that a script can pass any name, path or class list.
"""

from __future__ import annotations

import html
from pathlib import Path
from typing import Any

from qgis.gui import QgsAbstractProcessingParameterWidgetWrapper, QgsGui, QgsProcessingGui
from qgis.PyQt.QtCore import Qt, pyqtSignal
from qgis.PyQt.QtWidgets import QComboBox, QHBoxLayout, QLineEdit, QMenu, QToolButton, QWidget

from pointprior_bridge.catalog import (
    Option,
    Resource,
    find_resource,
    format_default_hint,
    load_catalog,
    load_user_resources,
    select_resources,
)

from .layers import is_unset
from .parameters import OPTION_METADATA_KEY

_FALLBACK_MODEL = "default"
_MAX_ITEM_LENGTH = 90
_MIN_COMBO_BOX_CHARACTERS = 20


class ResourceEditor(QComboBox):
    """Selects a model, a preset or a scheme. Each item shows its description."""

    changed = pyqtSignal()

    def __init__(self, option: Option) -> None:
        super().__init__()
        self._option = option
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(_MIN_COMBO_BOX_CHARACTERS)
        self.currentIndexChanged.connect(lambda _: self.changed.emit())

    def set_resources(self, resources: list[Resource]) -> None:
        """Replace the items. A listed selection that `resources` lack returns to the default."""
        value = self.get_value()
        was_listed = self.currentData(Qt.ItemDataRole.ToolTipRole) is not None
        self.blockSignals(True)
        self.clear()
        if not self._option["default"]:
            self.addItem(f"Default: {format_default_hint(self._option) or 'none'}", "")
        for resource in resources:
            self._add_resource(resource)
        if value and (not was_listed or self.findData(value) >= 0):
            self.set_value(value)
        self.blockSignals(False)
        if self.get_value() != value:
            self.changed.emit()

    def get_value(self) -> str:
        return self.currentData() or ""

    def set_value(self, value: str) -> None:
        value = value or self._option["default"]
        if self.findData(value) < 0:
            self.addItem(value, value)
        self.setCurrentIndex(self.findData(value))

    def _add_resource(self, resource: Resource) -> None:
        text = Path(resource["name"]).name
        if resource["description"]:
            text += f": {resource['description']}"
        if len(text) > _MAX_ITEM_LENGTH:
            text = text[:_MAX_ITEM_LENGTH] + "…"
        self.addItem(text, resource["name"])
        tooltip = f"<p><b>{html.escape(resource['name'])}</b></p><p>{html.escape(resource['description'])}</p>"
        self.setItemData(self.count() - 1, tooltip, Qt.ItemDataRole.ToolTipRole)


class TextEditor(QWidget):
    """A line of text, with a menu of values. For a list option, each menu item adds or removes its value."""

    changed = pyqtSignal()

    def __init__(self, option: Option) -> None:
        super().__init__()
        self._is_list = option["kind"] == "list"
        self._line_edit = QLineEdit()
        self._line_edit.setPlaceholderText(format_default_hint(option))
        self._line_edit.textChanged.connect(lambda _: self.changed.emit())
        self.menu = QMenu(self)
        self.menu.aboutToShow.connect(self._update_check_marks)
        self.menu.triggered.connect(lambda action: self._select_value(action.data()))
        self._button = QToolButton()
        self._button.setText("Choose")
        self._button.setMenu(self.menu)
        self._button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._line_edit)
        layout.addWidget(self._button)
        self.set_choices({value: value for value in option["suggestions"]})

    def set_choices(self, labels_by_value: dict[str, str]) -> None:
        self.menu.clear()
        for value, label in labels_by_value.items():
            action = self.menu.addAction(label.replace("&", "&&"))
            action.setData(value)
            action.setCheckable(True)
        self._button.setVisible(bool(labels_by_value))

    def get_value(self) -> str:
        return self._line_edit.text()

    def set_value(self, value: str) -> None:
        self._line_edit.setText(value)

    def _list_values(self) -> list[str]:
        items = self.get_value().split(",") if self._is_list else [self.get_value()]
        return [item.strip() for item in items if item.strip()]

    def _update_check_marks(self) -> None:
        for action in self.menu.actions():
            action.setChecked(action.data() in self._list_values())

    def _select_value(self, value: str) -> None:
        values = self._list_values() if self._is_list else []
        if value in values:
            values.remove(value)
        else:
            values.append(value)
        self.set_value(",".join(values))


class EditorWrapper(QgsAbstractProcessingParameterWidgetWrapper):
    """Adapts an editor to Processing. Lists of knowledge and of classes follow the selected model and scheme."""

    def __init__(self, parameter: Any, dialog_type: Any) -> None:
        super().__init__(parameter, dialog_type)
        self._option: Option = parameter.metadata()[OPTION_METADATA_KEY]
        self._resources = [*load_catalog()["resources"], *load_user_resources()]
        self._selected_names: dict[str, str] = {}
        self._editor: Any = None

    def createWidget(self) -> QWidget:
        self._editor = ResourceEditor(self._option) if self._option["resource_kind"] else TextEditor(self._option)
        self._editor.setToolTip(self.parameterDefinition().toolTip())
        self._update_choices()
        self._editor.changed.connect(self._emit_value_changed)
        return self._editor

    def createWrappedWidget(self, context: Any) -> QWidget:
        """Replace the C++ method, on whose return sip frees the Python half of a widget that is still in use."""
        widget = self.createWidget()
        self.setWidgetValue(self.parameterDefinition().defaultValueForGui(), context)
        return widget

    def wrappedWidget(self) -> QWidget:
        return self._editor

    def setWidgetValue(self, value: Any, context: Any) -> None:
        if is_unset(value):
            self._editor.set_value("")
        else:
            self._editor.set_value(",".join(map(str, value)) if isinstance(value, list) else str(value))

    def widgetValue(self) -> str | None:
        return self._editor.get_value() or None

    def postInitialize(self, wrappers: list[Any]) -> None:
        super().postInitialize(wrappers)
        if self._option["resource_kind"] != "knowledge" and not self._option["is_class_list"]:
            return
        for wrapper in wrappers:
            if _get_resource_kind(wrapper) in ("model", "class scheme"):
                wrapper.widgetValueHasChanged.connect(self._follow_selection)
                self._follow_selection(wrapper)

    def _emit_value_changed(self) -> None:
        self.widgetValueHasChanged.emit(self)

    def _follow_selection(self, wrapper: Any) -> None:
        self._selected_names[_get_resource_kind(wrapper)] = wrapper.parameterValue()
        self._update_choices()

    def _update_choices(self) -> None:
        model_name = self._selected_names.get("model")
        kind = self._option["resource_kind"]
        if kind:
            self._editor.set_resources(select_resources(self._resources, kind, model_name))
        elif self._option["is_class_list"]:
            scheme = find_resource(self._resources, "class scheme", self._selected_names.get("class scheme"))
            model = find_resource(self._resources, "model", model_name or _FALLBACK_MODEL)
            source = scheme or model
            classes = source["classes"] if source else []
            self._editor.set_choices({str(code): f"{code}  {name}" for code, name in classes})


def _get_resource_kind(wrapper: Any) -> str:
    option = wrapper.parameterDefinition().metadata().get(OPTION_METADATA_KEY, {})
    return option.get("resource_kind") or ""


class WrapperFactory:
    """What a parameter's metadata names as its wrapper class. Processing calls it with the dialog and a table cell.

    A factory in QGIS's own registry cannot be written in Python: sip invalidates the wrappers that it returns.
    """

    def __new__(cls, parameter: Any, dialog: Any, row: int = 0, column: int = 0) -> Any:
        dialog_class_name = type(dialog).__name__
        if dialog_class_name == "ModelerParametersDialog":  # Its widget also offers the model's inputs as values.
            registry = QgsGui.processingGuiRegistry()
            wrapper = registry.createModelerParameterWidget(dialog.model, dialog.childId, parameter, dialog.context)
        elif dialog_class_name == "BatchAlgorithmDialog":
            wrapper = EditorWrapper(parameter, QgsProcessingGui.WidgetType.Batch)
        else:
            wrapper = EditorWrapper(parameter, QgsProcessingGui.WidgetType.Standard)
        wrapper.setDialog(dialog)
        return wrapper
