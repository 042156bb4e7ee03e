"""Recovery of information from the defective WKT that LAS writers are known to produce, without pyproj."""

import re

from pointprior.io.crs.units import correct_unit_factor, is_length_unit

_TOKEN = re.compile(r'"[^"]*"|[\[\]]|[^\[\]"]+')
_UNIT = re.compile(r'(?<![A-Z])(?:LENGTH)?UNIT\[\s*"([^"]*)"\s*,\s*([0-9]+\.?[0-9]*)')
_VERTICAL_CRS = re.compile(r"VERT_?CS\[|VERTCRS\[")


def balance_brackets(wkt: str) -> str:
    """Remove the brackets that close a compound CRS before its last component, and add missing ones at the end."""
    min_depth = 1 if wkt.lstrip().upper().startswith(("COMPD_CS", "COMPOUNDCRS")) else 0
    tokens = []
    depth = 0
    for token in _TOKEN.findall(wkt):
        if token == "]" and depth <= min_depth:
            continue
        depth += (token == "[") - (token == "]")
        tokens.append(token)
    return "".join(tokens) + "]" * depth


def find_projected_factor(wkt: str) -> float | None:
    """Return the metres per unit of a PROJCS: its last UNIT, since the first belongs to its GEOGCS."""
    horizontal_text = _VERTICAL_CRS.split(wkt)[0]
    units = _UNIT.findall(horizontal_text)
    return _get_factor(*units[-1]) if "PROJCS[" in horizontal_text and len(units) > 1 else None


def find_vertical_factor(wkt: str) -> float | None:
    """Return the metres per unit of a vertical CRS, even one that is nested in PROJCS, where PROJ ignores it."""
    _, *vertical_texts = _VERTICAL_CRS.split(wkt)
    unit = _UNIT.search(vertical_texts[0]) if vertical_texts else None
    return _get_factor(unit[1], unit[2]) if unit else None


def _get_factor(unit_name: str, factor_text: str) -> float | None:
    factor = correct_unit_factor(unit_name, float(factor_text))
    return factor if is_length_unit(factor) else None
