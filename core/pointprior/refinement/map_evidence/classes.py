"""The classes that the standard map layers are evidence for."""

from pointprior.data.class_scheme import ClassScheme
from pointprior.knowledge.map_layers import BUILDINGS_LAYER, DTM_LAYER, WATER_LAYER
from pointprior.knowledge.schema import Knowledge
from pointprior.runtime.errors import InputError

_ROLE_BY_LAYER = {BUILDINGS_LAYER: "building", WATER_LAYER: "water", DTM_LAYER: "ground"}


def get_role_codes(scheme: ClassScheme, *roles: str) -> list[int]:
    """Return the codes of classes or groups such as `ground`. Codes that no scheme names have their ASPRS meaning."""
    if not scheme.classes:
        scheme = ClassScheme.load("asprs")
    return [code for role in roles for code in scheme.get_role_codes(role)]


def find_layer_codes(knowledge: Knowledge) -> dict[str, list[int]]:
    """Return the class codes of each standard layer that has a file and a weight.

    Raises:
        InputError: The scheme has no class for one of them.
    """
    codes_by_layer = {}
    for name, role in _ROLE_BY_LAYER.items():
        layer = knowledge.map_layers.get(name)
        if layer is None or not layer.path or not layer.weight:
            continue
        codes = [code for class_name in layer.classes for code in knowledge.scheme.get_codes(class_name)]
        codes_by_layer[name] = codes or get_role_codes(knowledge.scheme, role)
        if not codes_by_layer[name]:
            raise InputError(
                f"the map layer `{name}` is evidence for the class {role}, which the class scheme lacks; "
                f"list its `classes` under [map_layers.{name}] in a knowledge file"
            )
    return codes_by_layer
