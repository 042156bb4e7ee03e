"""The commands, options, models and presets that a plugin offers.

A host builds its menus and dialogs before any engine is installed, so `pointprior.hosts.catalog` writes this
description into each plugin as JSON. The engine lists the user's own files in the settings directory.
"""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path
from typing import TypedDict

from .discovery import get_settings_directory

CATALOG_PATH = Path(__file__).with_name("catalog.json")
ICON_PATH = Path(__file__).with_name("icon.svg")


class Option(TypedDict):
    """The fields of `pointprior.runtime.options.OptionDescription`, and what only a dialog needs."""

    name: str
    kind: str
    default: str
    range: str
    help: str
    choices: list[str]
    title: str
    unit: str
    advanced: bool
    minimum: float | None
    maximum: float | None
    resource_kind: str | None
    layer_kind: str | None
    suggestions: list[str]
    """Common values of an option that has no fixed `choices`."""
    is_class_list: bool
    output_suffix: str
    """The extension of the file that the option names for writing; empty for any other option."""


class Command(TypedDict):
    name: str
    title: str
    description: str
    is_stage: bool
    options: list[Option]


class Resource(TypedDict):
    """A model, a knowledge preset, a class scheme or another named file."""

    kind: str
    name: str
    """The option value that selects it: the name of a shipped resource, or the absolute path of the user's file."""
    description: str
    classes: list[tuple[int, str]]
    """The code and the name of each class of its scheme."""
    compatible_names: list[str]
    """For a model, the knowledge for its class scheme; for knowledge, the models."""


class Catalog(TypedDict):
    version: str
    python_version: str
    """The version of Python that the installer creates the engine with."""
    commands: list[Command]
    resources: list[Resource]


@cache
def load_catalog() -> Catalog:
    """Return the catalog of a built plugin."""
    return json.loads(CATALOG_PATH.read_text(encoding="utf-8"))


def get_user_resources_path() -> Path:
    return get_settings_directory() / "resources.json"


def load_user_resources() -> list[Resource]:
    """Return the user's models and knowledge files that a plugin has used or written, and that still exist."""
    try:
        resources = json.loads(get_user_resources_path().read_text(encoding="utf-8"))
        return [resource for resource in resources if Path(resource["name"]).is_file()]
    except (OSError, ValueError, TypeError, KeyError):  # The file is a cache, which the engine rewrites.
        return []


def select_resources(resources: list[Resource], kind: str, model_name: str | None = None) -> list[Resource]:
    """Return the resources of `kind`. If `model_name` is a listed model, omit knowledge for other class schemes."""
    candidates = [resource for resource in resources if resource["kind"] == kind]
    model = find_resource(resources, "model", model_name)
    if kind != "knowledge" or model is None:
        return candidates
    return [
        knowledge
        for knowledge in candidates
        if knowledge["name"] in model["compatible_names"] or model["name"] in knowledge["compatible_names"]
    ]


def find_resource(resources: list[Resource], kind: str, name: str | None) -> Resource | None:
    return next((resource for resource in resources if resource["kind"] == kind and resource["name"] == name), None)


def format_option_label(option: Option) -> str:
    """Return the title of `option` with its unit. A size is typed with its own unit."""
    if option["unit"] and option["kind"] != "size":
        return f"{option['title']} ({option['unit']})"
    return option["title"]


def format_default_hint(option: Option) -> str:
    """Return what an empty editor of `option` stands for."""
    return option["default"] or option["help"].partition("Default: ")[2].rstrip(".")
