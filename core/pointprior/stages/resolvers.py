"""Resolves the options `knowledge`, `model` and `scheme`, each of which takes a name, a path or an object."""

from pathlib import Path

from pointprior.data.class_scheme import ClassScheme
from pointprior.knowledge.loader import load_knowledge, parse_knowledge
from pointprior.knowledge.schema import Knowledge
from pointprior.models.model_file import Model, load_model
from pointprior.runtime.resources import list_resources, locate_resource

_MODEL_EXTENSION = ".safetensors"


def resolve_knowledge(source: str | Path | Knowledge, scheme: ClassScheme | None = None) -> Knowledge:
    """Return the knowledge in a preset, a knowledge file or a model.

    `scheme` defines the class names of a knowledge file that declares no scheme.
    """
    if isinstance(source, Knowledge):
        return source
    if _names_model(source):
        return load_model_knowledge(load_model(source)) or Knowledge()
    return load_knowledge(source, scheme)


def load_model_knowledge(model: Model) -> Knowledge | None:
    """Return the knowledge that was fitted to `model`, if its file has any."""
    if not model.config.knowledge:
        return None
    return parse_knowledge(model.config.knowledge, model.name, model.config.scheme)


def list_setting_paths(
    model: str | Path | Model | None = None,
    knowledge: str | Path | Knowledge | None = None,
    scheme: str | Path | ClassScheme | None = None,
    profile: str | Path | None = None,
) -> list[Path]:
    """Return the files that these option values refer to. No output may replace one of them."""
    paths = []
    if isinstance(model, str | Path):
        paths.append(locate_resource("model", model))
    if isinstance(knowledge, str | Path):
        paths.append(locate_resource("model" if _names_model(knowledge) else "knowledge", knowledge))
    if isinstance(scheme, str | Path):
        paths.append(locate_resource("class scheme", scheme))
    if profile:
        paths.append(locate_resource("profile", profile))
    return paths


def _names_model(source: str | Path) -> bool:
    """A name that both a preset and a model have refers to the preset."""
    if Path(source).suffix.lower() == _MODEL_EXTENSION:
        return True
    name = str(source).lower()
    return name in list_resources("model") and name not in list_resources("knowledge")
