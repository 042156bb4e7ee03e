"""Builds CloudCompare's colour scale for class codes. Its legend is a ramp that is linear in the code."""

import uuid
from xml.etree import ElementTree

from pointprior.data.class_scheme import ClassScheme

MAX_LEGEND_LABELS = 20
"""CloudCompare omits a label that would overlap another. About this many fit in a 3D view 600 pixels high."""

_UNUSED_CODE_COLOUR = "#c8c8c8"
_BAND_GAP = 0.01  # Two steps cannot have the same position.


def build_colour_scale(present_codes: list[int], scheme: ClassScheme) -> str:
    """Return XML with a band for each code, and a label for each of `present_codes`.

    The scheme's other classes have their colours too, because the user may assign them later.
    """
    coloured_codes = {*present_codes, *(point_class.code for point_class in scheme.classes)}
    code_count = max(coloured_codes, default=0) + 1
    root = ElementTree.Element("CloudCompare")
    scale = ElementTree.SubElement(root, "ColorScale", version="1")

    properties = ElementTree.SubElement(scale, "Properties")
    property_values = {
        "name": "pointprior classes",
        "uuid": f"{{{uuid.uuid4()}}}",
        "absolute": 1,
        "minValue": -0.5,
        "range": code_count,
    }
    for name, value in property_values.items():
        ElementTree.SubElement(properties, name).text = str(value)

    data = ElementTree.SubElement(scale, "Data")
    for code in range(code_count):
        colour = scheme.get_colour(code) if code in coloured_codes else _UNUSED_CODE_COLOUR
        red, green, blue = map(str, bytes.fromhex(colour.removeprefix("#")))
        band_start = code + _BAND_GAP if code > 0 else 0
        band_end = code + 1 - _BAND_GAP if code < code_count - 1 else code_count
        for position in (band_start, band_end):
            ElementTree.SubElement(data, "step", r=red, g=green, b=blue, pos=str(position / code_count))
    for group in _group_close_codes(present_codes):
        text = ", ".join(f"{code} {scheme.get_name(code)}" for code in group)
        ElementTree.SubElement(data, "label", val=str(group[0]), text=text)
    return ElementTree.tostring(root, encoding="unicode")


def _group_close_codes(codes: list[int]) -> list[list[int]]:
    """Group the sorted `codes` whose labels would overlap, as those of 2 and 3 do when 64 is present."""
    if not codes:
        return []
    min_distance = (codes[-1] - codes[0]) / MAX_LEGEND_LABELS
    groups = [[codes[0]]]
    for code in codes[1:]:
        if code - groups[-1][0] < min_distance:
            groups[-1].append(code)
        else:
            groups.append([code])
    return groups
