"""Gives a command an option for each field of a pydantic model.

Typer parses only the syntax. The values stay text, so that the model validates them as it does for every other host.
"""

from dataclasses import field, make_dataclass
from typing import Annotated, Any

import typer
from typer.core import TyperCommand
from typer.models import OptionInfo

from pointprior.runtime.options import OptionDescription, describe_options
from pointprior.runtime.validation import StrictModel

_VALUES_KEY = "pointprior.option_values"


def create_command_class(options_model: type[StrictModel]) -> type[TyperCommand]:
    """Return the `cls` for `Typer.command`. The command's function reads the values with `get_option_values`."""

    class ModelCommand(TyperCommand):
        def __init__(self, name: str | None, **settings: Any) -> None:
            super().__init__(name, **settings)
            self.options_model = options_model
            self.params.extend(_declare_options(options_model).params)

    return ModelCommand


def get_option_values(context: typer.Context) -> dict[str, Any]:
    """Return the model's options that the user gave, by field name."""
    return dict(context.meta.get(_VALUES_KEY, {}))


def _declare_options(options_model: type[StrictModel]) -> Any:
    """Return a command with the model's options. Typer reads them from the constructor of a dataclass."""
    fields = []
    for option in describe_options(options_model):
        value_type = bool | None if option.kind == "flag" else str | None
        annotation = Annotated[value_type, _create_option_info(option)]  # type: ignore[valid-type]
        fields.append((option.name, annotation, field(default=None)))
    application = typer.Typer(add_completion=False)
    application.command()(make_dataclass(options_model.__name__, fields))
    return typer.main.get_command(application)


def _create_option_info(option: OptionDescription) -> OptionInfo:
    flag_name = option.name.replace("_", "-")
    is_flag = option.kind == "flag"
    help_text = option.help
    if option.default and "Default" not in help_text:
        help_text += f" Default: {option.default}."
    option_info: OptionInfo = typer.Option(
        f"--{flag_name}/--no-{flag_name}" if is_flag else f"--{flag_name}",
        help=help_text,
        metavar=None if is_flag else option.kind.upper(),
        show_default=False,
        expose_value=False,
        callback=_store_value,
    )
    return option_info


def _store_value(context: typer.Context, parameter: typer.CallbackParam, value: Any) -> Any:
    if value is not None:
        context.meta.setdefault(_VALUES_KEY, {})[parameter.name] = value
    return value
