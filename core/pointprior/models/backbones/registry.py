"""The registry of backbones. Importing it does not load torch."""

from __future__ import annotations

import pkgutil
from typing import TYPE_CHECKING

from pointprior.runtime.errors import InputError, format_unknown_name

if TYPE_CHECKING:
    from pointprior.models.backbones.base import Backbone
    from pointprior.models.config import BackboneConfig, BackboneSize

BACKBONES: dict[str, str] = {
    "randlanet": "pointprior.models.backbones.randlanet:RandLANet",
    "pointtransformer": "pointprior.models.backbones.point_transformer:PointTransformer",
}
"""The `Backbone` subclass of each name, as `module:class`. Recipes and model files contain only the names."""


def check_backbone_name(name: str) -> str:
    """Return `name`, or raise `InputError` if it is not in `BACKBONES`."""
    if name not in BACKBONES:
        raise InputError(format_unknown_name("backbone", name, BACKBONES))
    return name


def load_backbone_class(name: str) -> type[Backbone]:
    return pkgutil.resolve_name(BACKBONES[check_backbone_name(name)])


def create_backbone_config(name: str, size: BackboneSize) -> BackboneConfig:
    """Return the preset hyperparameters of backbone `name`."""
    return load_backbone_class(name).presets[size]
