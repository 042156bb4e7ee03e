"""The dialogs that are generated from an action's options."""

from pathlib import Path

from pointprior.hosts.catalog import describe_command
from pointprior.hosts.learning import list_model_outputs
from pointprior.hosts.spread_file import SpreadFileOptions
from pointprior.runtime.errors import InputError
from pointprior.runtime.validation import StrictModel
from pointprior.stages.audit import AuditOptions
from pointprior.stages.base import CloudSchema
from pointprior.stages.registry import STAGES, create_stage
from pointprior_cloudcompare.child.actions.editing import check_earlier_run
from pointprior_cloudcompare.child.actions.review import UNUSED_AUDIT_OPTIONS
from pointprior_cloudcompare.child.corrections import load_truth_cloud
from pointprior_cloudcompare.child.dialogs.cloud_dialog import CloudDialog
from pointprior_cloudcompare.child.dialogs.editors import ChoiceEditor
from pointprior_cloudcompare.child.options import (
    EvaluateActionOptions,
    FitActionOptions,
    RelabelOptions,
    TrainActionOptions,
)
from pointprior_cloudcompare.child.remote_cloud import RemoteCloud
from pointprior_cloudcompare.protocol import LABEL_FIELD, ORIGINAL_LABEL_FIELD, RUN_LABEL_FIELD

_REVIEW_DESCRIPTION = "Find the objects whose label is probably wrong, then accept or reject a new class for each."
_RELABEL_DESCRIPTION = (
    "Assign a class to the selected clouds, and lock those points. To relabel a part, first cut it out with Segment."
)


class CommandDialog(CloudDialog):
    """Its title and description are those of a command of the catalog."""

    def __init__(self, command_name: str, options_model: type[StrictModel], remotes: list[RemoteCloud]) -> None:
        command = describe_command(command_name)
        super().__init__(command["title"], command["description"], options_model, remotes)
        self.command_name = command_name

    def add_field_option(self, name: str, preferred_field: str | None, empty_text: str = "") -> None:
        """Add a list of the fields that all clouds have. With `empty_text`, the first item selects no field."""
        editor = ChoiceEditor()
        if empty_text:
            editor.combo_box.addItem(empty_text, "")
        for field_name in self.remotes[0].field_names:
            if all(field_name in remote.field_names for remote in self.remotes):
                editor.combo_box.addItem(field_name, field_name)
        editor.combo_box.setCurrentIndex(editor.combo_box.findData(preferred_field or ""))
        self.add_option(name, editor)

    def find_original_field(self) -> str | None:
        has_original = all(ORIGINAL_LABEL_FIELD in remote.field_names for remote in self.remotes)
        return ORIGINAL_LABEL_FIELD if has_original else None


class StageDialog(CommandDialog):
    def __init__(self, stage_name: str, remotes: list[RemoteCloud]) -> None:
        super().__init__(stage_name, STAGES[stage_name].options_model, remotes)
        self.add_remaining_options().finish_layout()

    def check_values(self) -> None:
        super().check_values()
        stage = create_stage(self.command_name, self.get_values())
        stage.get_input_dimensions(CloudSchema.from_cloud(self.remotes[0].load_cloud(stage.options.units)))


class ReviewOptionsDialog(CloudDialog):
    def __init__(self, remotes: list[RemoteCloud]) -> None:
        if len(remotes) > 1:
            raise InputError(f"Review takes one cloud, but {len(remotes)} are selected; select one, or merge them")
        super().__init__("Review", _REVIEW_DESCRIPTION, AuditOptions, remotes)
        for name in UNUSED_AUDIT_OPTIONS:
            del self.options[name]
        self.add_remaining_options().finish_layout()


class SpreadDialog(CommandDialog):
    def __init__(self, remotes: list[RemoteCloud]) -> None:
        check_earlier_run(remotes)
        super().__init__("spread", SpreadFileOptions, remotes)
        self.add_remaining_options().finish_layout()


class _LearningDialog(CommandDialog):
    def __init__(
        self,
        command_name: str,
        options_model: type[FitActionOptions | TrainActionOptions],
        output_name: str,
        remotes: list[RemoteCloud],
    ) -> None:
        super().__init__(command_name, options_model, remotes)
        self._learning_options_model = options_model
        self.add_field_option("truth", self.find_original_field() or LABEL_FIELD)
        if any(remote.provenance or RUN_LABEL_FIELD in remote.field_names for remote in remotes):
            self.add_option("reviewed")
        else:
            del self.options["reviewed"]
        self.add_output(output_name)
        self.add_remaining_options()

    def check_values(self) -> None:
        super().check_values()
        options = self._learning_options_model.from_mapping(self.get_values())
        for remote in self.remotes:
            load_truth_cloud(remote, options.truth_field, options.units, options)


class FitDialog(_LearningDialog):
    def __init__(self, remotes: list[RemoteCloud]) -> None:
        super().__init__("fit", FitActionOptions, "knowledge.toml", remotes)
        self.finish_layout()


class TrainDialog(_LearningDialog):
    def __init__(self, remotes: list[RemoteCloud]) -> None:
        super().__init__("train", TrainActionOptions, "model.safetensors", remotes)
        self.editors["start_from"].set_value("default")
        self.finish_layout()

    def list_output_paths(self) -> list[Path]:
        return [path for output in super().list_output_paths() for path in list_model_outputs(output)]


class EvaluateDialog(CommandDialog):
    def __init__(self, remotes: list[RemoteCloud]) -> None:
        super().__init__("evaluate", EvaluateActionOptions, remotes)
        self.add_field_option("field", LABEL_FIELD)
        self.add_field_option("truth", self.find_original_field(), "None: show only what changed")
        self.add_output("report.html")
        self.add_remaining_options().finish_layout()


class RelabelDialog(CloudDialog):
    def __init__(self, remotes: list[RemoteCloud]) -> None:
        super().__init__("Relabel", _RELABEL_DESCRIPTION, RelabelOptions, remotes)
        self._class_editor = ChoiceEditor()
        self.add_option("new_class", self._class_editor)
        self.add_remaining_options().finish_layout()

    def update_lists(self) -> None:
        super().update_lists()
        scheme = self.get_scheme()
        scheme_codes = [point_class.code for point_class in scheme.classes]
        self._class_editor.set_classes(scheme, sorted({*scheme_codes, *self.class_codes}))
