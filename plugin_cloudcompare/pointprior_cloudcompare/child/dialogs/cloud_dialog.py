"""An options dialog for an action on the selected clouds."""

from contextlib import suppress
from typing import Any, Self

from pointprior.data.class_scheme import ClassScheme
from pointprior.models.model_file import load_model
from pointprior.runtime.errors import InputError
from pointprior.runtime.validation import StrictModel
from pointprior_bridge.catalog import select_resources
from pointprior_cloudcompare.child.actions.editing import select_scheme
from pointprior_cloudcompare.child.dialogs.editors import ChecklistEditor, ResourceEditor, TextEditor
from pointprior_cloudcompare.child.dialogs.options_dialog import OptionsDialog
from pointprior_cloudcompare.child.remote_cloud import RemoteCloud

_FILE_ONLY_OPTIONS = ("columns", "scores", "codes", "overwrite")
_MODEL_OPTIONS = ("model", "start_from")


def format_selection(remotes: list[RemoteCloud]) -> str:
    name = remotes[0].name if len(remotes) == 1 else f"{len(remotes)} clouds"
    point_count = sum(remote.description["point_count"] for remote in remotes)
    return f"{name}: {point_count:,} points."


class CloudDialog(OptionsDialog):
    """It asks for the units of a cloud that states none. Its lists follow the selected model and scheme."""

    def __init__(
        self, title: str, description: str, options_model: type[StrictModel], remotes: list[RemoteCloud]
    ) -> None:
        super().__init__(title, description, options_model)
        self.remotes = remotes
        self.class_codes = sorted({code for remote in remotes for code in remote.list_class_codes()})
        self.header_label.setText(f"{format_selection(remotes)}\n{description}")
        self._unitless_names = [remote.name for remote in remotes if not remote.has_known_units]
        if self._unitless_names and "units" in self.options:
            self.add_option("units", TextEditor("required: the cloud has no CRS", self.options["units"]["suggestions"]))

    def list_remaining_options(self) -> list[str]:
        """Return the options that apply to these clouds and have no editor yet, those that select a model first."""
        names = [name for name in self.options if name not in self.editors and name not in _FILE_ONLY_OPTIONS]
        if not self.class_codes:
            names = [name for name in names if not self.options[name]["is_class_list"]]
        return sorted(names, key=lambda name: name not in _MODEL_OPTIONS)

    def add_remaining_options(self) -> Self:
        names = self.list_remaining_options()
        for name in names:
            if not self.options[name]["advanced"]:
                self.add_option(name)
        self.add_advanced_section([name for name in names if self.options[name]["advanced"]])
        return self

    def finish_layout(self) -> Self:
        self.update_lists()
        for name in (*_MODEL_OPTIONS, "scheme"):
            if name in self.editors:
                self.editors[name].changed.connect(lambda *_: self.update_lists())
        return super().finish_layout()

    def get_scheme(self) -> ClassScheme:
        """Return the scheme that names the classes in the lists."""
        scheme_name = self._get_editor_value("scheme")
        model_name = self._get_model_name()
        with suppress(InputError):  # OK reports an invalid name.
            if model_name and not scheme_name:
                return load_model(model_name).config.scheme
            return select_scheme(self.remotes[0], scheme_name or None)
        return ClassScheme()

    def update_lists(self) -> None:
        scheme = self.get_scheme()
        for name, editor in self.editors.items():
            if isinstance(editor, ChecklistEditor) and self.options[name]["is_class_list"]:
                editor.set_classes(scheme, self.class_codes)
            elif isinstance(editor, ResourceEditor) and name == "knowledge" and self._get_model_name():
                was_blocked = editor.combo_box.blockSignals(True)
                editor.set_resources(select_resources(self.resources, "knowledge", self._get_model_name()))
                editor.combo_box.blockSignals(was_blocked)

    def check_values(self) -> None:
        if self._unitless_names and "units" in self.options and not self._get_editor_value("units"):
            raise InputError(f"{self._unitless_names[0]}: has no CRS that states its units; choose them under Units")
        super().check_values()

    def _get_model_name(self) -> str | None:
        return next(filter(None, map(self._get_editor_value, _MODEL_OPTIONS)), None)

    def _get_editor_value(self, name: str) -> Any:
        return self.editors[name].get_value() if name in self.editors else None
