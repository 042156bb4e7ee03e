"""The names of the object properties that a rule can test, such as `object_area(x, building)`."""

import re
from typing import NamedTuple

AREA = "object_area"
HEIGHT = "object_height"
LENGTH = "object_length"
SURFACE_AREA = "surface_area"
TOUCHES = "touches"
OBJECT_PREDICATES = (AREA, HEIGHT, LENGTH, SURFACE_AREA, TOUCHES)

MIN_OBJECT_RADIUS = 10.0  # metres
MAX_OBJECT_RADIUS = 100.0  # metres

_MIN_OBJECT_WIDTH = 4.0  # metres; a narrower object may be longer than the radius that its area implies
_OBJECT_FEATURE_NAME = re.compile(
    rf"(?P<quantity>{'|'.join(OBJECT_PREDICATES)})\((?P<codes>[0-9,]*);(?P<other_codes>[0-9,]*)\)"
)


class ObjectFeature(NamedTuple):
    """A property of the object that a point of the classes `codes` belongs to. It is NaN for all other points."""

    quantity: str
    codes: tuple[int, ...]
    other_codes: tuple[int, ...] = ()
    """For `touches`: the classes that are touched."""

    @property
    def name(self) -> str:
        return f"{self.quantity}({_format_codes(self.codes)};{_format_codes(self.other_codes)})"

    def get_radius(self, threshold: float) -> float:
        """Return how much of an object, in metres around a point, a tile needs to compare it with `threshold`.

        An object that extends beyond that distance exceeds the threshold, whether or not the tile has all of it.
        """
        radius = 0.0
        if self.quantity == LENGTH:
            radius = threshold
        elif self.quantity in (AREA, SURFACE_AREA):
            radius = threshold / _MIN_OBJECT_WIDTH
        return min(max(radius, MIN_OBJECT_RADIUS), MAX_OBJECT_RADIUS)


def parse_object_feature(name: str) -> ObjectFeature | None:
    """Parse `ObjectFeature.name`; return `None` for any other feature or dimension."""
    match = _OBJECT_FEATURE_NAME.fullmatch(name)
    if match is None:
        return None
    return ObjectFeature(match["quantity"], _parse_codes(match["codes"]), _parse_codes(match["other_codes"]))


def _format_codes(codes: tuple[int, ...]) -> str:
    return ",".join(map(str, codes))


def _parse_codes(text: str) -> tuple[int, ...]:
    return tuple(int(code) for code in text.split(",") if code)
