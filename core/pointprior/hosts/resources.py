"""Describes the shipped models and presets, and the user's own, for the lists in the plugins' dialogs."""

import json
import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, get_args

from pointprior.data.class_scheme import ClassScheme
from pointprior.knowledge.compatibility import check_scheme_compatibility
from pointprior.knowledge.schema import Knowledge
from pointprior.models.model_file import load_model
from pointprior.runtime.atomic_file import translate_write_errors, write_text_atomically
from pointprior.runtime.errors import InputError, OutputError
from pointprior.runtime.options import RESOURCE_KIND_BY_OPTION
from pointprior.runtime.resources import ResourceKind, list_resources, locate_resource
from pointprior.runtime.validation import read_toml
from pointprior.stages.resolvers import resolve_knowledge
from pointprior_bridge.catalog import Resource, get_user_resources_path, load_user_resources

logger = logging.getLogger(__name__)

MAX_USER_RESOURCES = 20


class _LoadedResource(NamedTuple):
    kind: str
    name: str
    description: str
    scheme: ClassScheme


def describe_shipped_resources() -> list[Resource]:
    resources = _load_resources(_list_shipped_names())
    return [_describe_resource(resource, resources) for resource in resources]


def remember_user_resources(options: Mapping[str, Any]) -> None:
    """Add the files that `options` name, such as its `model`, to the user's list. Later dialogs offer them."""
    names = []
    for option, kind in RESOURCE_KIND_BY_OPTION.items():
        value = options.get(option)
        if isinstance(value, str | Path) and str(value).lower() not in list_resources(kind) and Path(value).is_file():
            names.append((kind, str(Path(value).absolute())))
    if not names:
        return
    earlier_names = [(resource["kind"], resource["name"]) for resource in load_user_resources()]
    user_resources = _load_resources(list(dict.fromkeys([*names, *earlier_names]))[:MAX_USER_RESOURCES])
    all_resources = [*_load_resources(_list_shipped_names()), *user_resources]
    text = json.dumps([_describe_resource(resource, all_resources) for resource in user_resources], indent=1)
    path = get_user_resources_path()
    try:
        with translate_write_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        write_text_atomically(path, text, overwrite=True)
    except OutputError as error:
        logger.warning("the list of your models and presets was not updated: %s", error)


def _list_shipped_names() -> list[tuple[str, str]]:
    """Return (kind, name) pairs. A model's name also selects the knowledge in it."""
    names = [(kind, name) for kind in get_args(ResourceKind) for name in list_resources(kind)]
    names += [("knowledge", name) for name in list_resources("model")]
    return list(dict.fromkeys(names))


def _load_resources(names: Iterable[tuple[Any, str]]) -> list[_LoadedResource]:
    """Omit the files that have become invalid, or that are valid only with another option."""
    resources = []
    for kind, name in names:
        with suppress(InputError):
            resources.append(_load_resource(kind, name))
    return resources


def _load_resource(kind: ResourceKind, name: str) -> _LoadedResource:
    if kind == "model":
        config = load_model(name).config
        scheme = config.scheme
        origin = "Trained on simulated scenes only. " if config.simulated else ""
        description = f"{origin}Predicts {_format_classes(config.get_output_codes(), scheme)}."
    elif kind == "knowledge":
        knowledge = resolve_knowledge(name)
        scheme = knowledge.scheme
        description = knowledge.description
    elif kind == "class scheme":
        scheme = ClassScheme.load(name)
        description = f"{_format_classes([point_class.code for point_class in scheme.classes], scheme)}."
    else:
        scheme = ClassScheme()
        description = str(read_toml(locate_resource(kind, name)).get("description", ""))
    return _LoadedResource(kind, name, " ".join(description.split()), scheme)


def _format_classes(codes: Iterable[int], scheme: ClassScheme) -> str:
    return ", ".join(map(scheme.get_name, codes))


def _describe_resource(resource: _LoadedResource, others: list[_LoadedResource]) -> Resource:
    compatible_names = [other.name for other in others if _is_compatible(resource, other)]
    return Resource(
        kind=resource.kind,
        name=resource.name,
        description=resource.description,
        classes=[(point_class.code, point_class.name) for point_class in resource.scheme.classes],
        compatible_names=compatible_names,
    )


def _is_compatible(first: _LoadedResource, second: _LoadedResource) -> bool:
    """Whether one is a model, and the other is knowledge that `classify` accepts with it."""
    schemes = {first.kind: first.scheme, second.kind: second.scheme}
    if schemes.keys() != {"model", "knowledge"}:
        return False
    try:
        check_scheme_compatibility(Knowledge(scheme=schemes["knowledge"]), schemes["model"], "knowledge")
    except InputError:
        return False
    return True
