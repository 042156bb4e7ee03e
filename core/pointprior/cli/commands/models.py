"""`pointprior models`."""

from pathlib import Path
from typing import Annotated

import typer

from pointprior.cli import console
from pointprior.knowledge.loader import load_knowledge
from pointprior.models.model_file import load_model
from pointprior.runtime.resources import list_resources


def register_command(application: typer.Typer) -> None:
    application.command("models")(run_models)


def run_models(
    name: Annotated[str | None, typer.Argument(help="A model, knowledge preset or class scheme to print.")] = None,
    show_knowledge: Annotated[
        bool, typer.Option("--knowledge", help="Print the model's or preset's knowledge file.")
    ] = False,
) -> None:
    """List the installed models, knowledge presets and class schemes, or describe one."""
    if name is None:
        _print_resource_table()
    else:
        _print_resource(name, show_knowledge)


def _print_resource(name: str, show_knowledge: bool) -> None:
    """If kinds share `name`, a class scheme comes before a preset, and a preset before a model."""
    scheme_paths = list_resources("class scheme")
    preset_paths = list_resources("knowledge")
    if name in scheme_paths and not show_knowledge:
        console.print_toml(scheme_paths[name].read_text(encoding="utf-8"))
    elif name in preset_paths:
        console.print_toml(preset_paths[name].read_text(encoding="utf-8"))
    elif show_knowledge:
        console.print_toml(load_model(name).config.knowledge)
    else:
        console.print_text(load_model(name).config.card)


def _print_resource_table() -> None:
    rows = [("model", name, _describe_model(name)) for name in list_resources("model")]
    for name in list_resources("knowledge"):
        rows.append(("knowledge", name, _get_first_sentence(load_knowledge(name).description)))
    for name, path in list_resources("class scheme").items():
        rows.append(("class scheme", name, _describe_scheme(path)))
    console.print_table(("Kind", "Name", "Description"), rows, text_column_count=3)


def _describe_model(name: str) -> str:
    config = load_model(name).config
    class_names = ", ".join(config.scheme.get_name(code) for code in config.get_output_codes())
    return f"SIMULATED scenes only. {class_names}" if config.simulated else class_names


def _describe_scheme(path: Path) -> str:
    """A shipped scheme starts with a comment that describes it."""
    first_line = path.read_text(encoding="utf-8").splitlines()[0]
    return _get_first_sentence(first_line.removeprefix("# "))


def _get_first_sentence(text: str) -> str:
    return text.split(". ")[0]
