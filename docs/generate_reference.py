"""Updates the generated sections of the manual: python docs/generate_reference.py

A section lies between `<!-- generated: KIND ARGUMENT -->` and `<!-- end generated -->`. `RENDERERS` has the kinds.
"""

import pkgutil
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import typer

import pointprior
from pointprior.cli.application import create_application
from pointprior.runtime.options import OptionDescription, describe_options

DOCS_DIRECTORY = Path(__file__).parent
_SECTION = re.compile(
    r"(?P<marker><!-- generated: (?P<kind>\w+) ?(?P<argument>\S*) -->\n).*?(?=<!-- end generated -->)", re.DOTALL
)


@cache
def get_commands() -> dict[str, Any]:
    """Return typer's commands by name, in the order of `--help`."""
    return typer.main.get_command(create_application()).commands


def format_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(headers)} |", "|---" * len(headers) + "|"]
    for row in rows:
        cells = [cell.replace("<", "&lt;").replace("|", "\\|") for cell in row]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def describe_values(option: OptionDescription) -> list[str]:
    """Return the cells for the default, the range and the description."""
    default = option.default.replace(",", ", ")
    return ["all" if default and default == option.range else default, option.range, option.help]


def format_usage(name: str, parameters: Sequence[Any]) -> str:
    words = ["pointprior", name]
    for parameter in parameters:
        if parameter.param_type_name == "argument":
            words.append(format_parameter_name(parameter))
        elif parameter.required:
            words += [parameter.opts[0], parameter.metavar or parameter.name.split("_")[0].upper()]
    return f"```text\n{' '.join(words)} [OPTIONS]\n```"


def format_parameter_name(parameter: Any) -> str:
    if parameter.param_type_name == "option":
        return ", ".join([*parameter.opts, *parameter.secondary_opts])
    if parameter.metavar:
        return parameter.metavar
    name = parameter.name.upper() if parameter.nargs == 1 else f"{parameter.name.upper()}..."
    return name if parameter.required else f"[{name}]"


def render_command(name: str) -> str:
    """Return the usage line of a command, and a table of its arguments and options."""
    command = get_commands()[name]
    options_model = getattr(command, "options_model", None)
    options = {option.name: option for option in describe_options(options_model)} if options_model else {}
    rows = []
    for parameter in command.params:
        if parameter.name in options:
            cells = describe_values(options[parameter.name])
        else:
            default = str(parameter.default) if parameter.default else ""
            cells = ["required" if parameter.required else default, "", parameter.help or ""]
        rows.append([f"`{format_parameter_name(parameter)}`", *cells])
    table = format_table(["Name", "Default", "Range", "Description"], rows)
    return f"{format_usage(name, command.params)}\n\n{table}"


def render_command_list(_: str) -> str:
    rows = [[f"[`{name}`](commands/{name}.md)", command.help] for name, command in get_commands().items()]
    return format_table(["Command", "Description"], rows)


def render_keys(model_name: str) -> str:
    """Return a table of the described fields of the pydantic model `module:class`."""
    options = describe_options(pkgutil.resolve_name(f"pointprior.{model_name}"))
    rows = [[f"`{option.name}`", *describe_values(option)] for option in options if option.help]
    return format_table(["Key", "Default", "Range", "Description"], rows)


def render_api(_: str) -> str:
    """Return a mkdocstrings directive for each public name: functions first, then classes."""
    names = sorted(pointprior.__all__, key=lambda name: (name[0].isupper(), name))
    names.remove("mrf")
    return "\n\n".join(f"::: pointprior.{name}" for name in names)


def render_example(file_name: str) -> str:
    source = (DOCS_DIRECTORY / "examples" / file_name).read_text(encoding="utf-8")
    return f'```python title="{file_name}"\n{source}```'


RENDERERS: dict[str, Callable[[str], str]] = {
    "command": render_command,
    "commands": render_command_list,
    "keys": render_keys,
    "api": render_api,
    "example": render_example,
}


def render_page(text: str) -> str:
    """Return `text` with the current content in each generated section."""

    def render_section(match: re.Match[str]) -> str:
        content = RENDERERS[match["kind"]](match["argument"])
        return f"{match['marker']}\n{content}\n\n"

    return _SECTION.sub(render_section, text)


def update_pages() -> None:
    for path in sorted(DOCS_DIRECTORY.rglob("*.md")):
        text = path.read_text(encoding="utf-8")
        updated_text = render_page(text)
        if updated_text != text:
            path.write_text(updated_text, encoding="utf-8", newline="\n")
            print(f"Updated {path}")


if __name__ == "__main__":
    update_pages()
