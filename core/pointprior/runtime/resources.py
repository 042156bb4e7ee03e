"""Locates the models, class schemes, knowledge presets and delivery profiles that are installed with pointprior."""

from pathlib import Path
from typing import Literal

from pointprior.runtime.errors import InputError, format_unknown_name

ResourceKind = Literal["model", "class scheme", "knowledge", "profile"]

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_WHEEL_DIRECTORY = _PACKAGE_DIRECTORY / "shipped"
_CHECKOUT_DIRECTORY = _PACKAGE_DIRECTORY.parents[1] / "models"
RESOURCE_DIRECTORY = _WHEEL_DIRECTORY if _WHEEL_DIRECTORY.is_dir() else _CHECKOUT_DIRECTORY

_GLOB_PATTERNS = {
    "model": "*.safetensors",
    "class scheme": "schemes/*.toml",
    "knowledge": "knowledge/*.toml",
    "profile": "profiles/*.toml",
}


def list_resources(kind: ResourceKind) -> dict[str, Path]:
    """Return the path of each installed resource of `kind`, by name."""
    return {path.stem: path for path in sorted(RESOURCE_DIRECTORY.glob(_GLOB_PATTERNS[kind]))}


def locate_resource(kind: ResourceKind, name: str | Path) -> Path:
    """Return the installed resource called `name`, or else the file at path `name`."""
    resources = list_resources(kind)
    resource_name = str(name).lower()
    if resource_name in resources:
        return resources[resource_name]
    path = Path(name)
    if path.is_file():
        return path
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"{path}: no such {kind} file; check the path, or name one of {', '.join(resources)}")
    raise InputError(format_unknown_name(kind, str(name), resources))
