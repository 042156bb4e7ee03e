"""Class schemes: the names, colours and groups of class codes. A code has no meaning without a scheme."""

import colorsys
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from pointprior.data.class_index import CODE_COUNT, MAX_CODE
from pointprior.runtime.errors import InputError, format_unknown_name
from pointprior.runtime.resources import locate_resource
from pointprior.runtime.text import replace_control_characters
from pointprior.runtime.validation import StrictModel, read_toml

ClassCode = Annotated[int, Field(ge=0, le=MAX_CODE)]
MAX_CLASSES = 64

_RULE_KEYWORDS = ("near", "above", "and", "or", "not")
_NUMERIC_CLASS_NAME = re.compile(r"(?:class_)?([0-9]{1,3})")
# Hue steps of the golden ratio give consecutive codes distinct default colours.
_DEFAULT_HUE_STEP = 0.618
_DEFAULT_SATURATION = 0.65
_DEFAULT_BRIGHTNESS = 0.85

# Names come from users' files and are printed to terminals.
_Printable = AfterValidator(replace_control_characters)


def normalize_class_name(name: str) -> str:
    """Return a key that is equal for variants such as "Low vegetation", "low-vegetation" and "LOW_VEGETATION"."""
    return re.sub(r"\W+", "_", name.strip().lower())


class PointClass(StrictModel):
    """One class of a scheme."""

    code: ClassCode
    name: Annotated[str, Field(min_length=1, max_length=80), _Printable]
    colour: str | None = Field(None, pattern="^#[0-9a-fA-F]{6}$")
    aliases: tuple[Annotated[str, _Printable], ...] = ()


class ClassScheme(StrictModel):
    """Names for class codes and for groups of them.

    The terrain model uses the points of the group `ground`, and excludes those of the group `noise`.
    """

    classes: tuple[PointClass, ...] = ()
    groups: dict[Annotated[str, _Printable], tuple[str | ClassCode, ...]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_unambiguous(self) -> Self:
        _check_unique("code", [point_class.code for point_class in self.classes])
        _check_unique("name", [name for name, _ in self._list_names_and_codes()])
        for members in self.groups.values():
            for member in members:
                self.get_code(member)
        return self

    @classmethod
    def load(cls, name: "str | Path | ClassScheme | None") -> "ClassScheme":
        """Return the installed scheme or the scheme file `name`. `None` gives the empty scheme."""
        if name is None:
            return cls()
        if isinstance(name, ClassScheme):
            return name
        path = locate_resource("class scheme", name)
        return cls.from_mapping(read_toml(path), path)

    @property
    def codes_by_name(self) -> dict[str, int]:
        """The code of each normalised class name and alias."""
        return dict(self._list_names_and_codes())

    def find_code(self, name: str | int) -> int | None:
        """Return the code for a class name, an alias, `class_6` or 6; `None` if `name` is none of these."""
        key = normalize_class_name(str(name))
        codes_by_name = self.codes_by_name
        if key in codes_by_name:
            return codes_by_name[key]
        match = _NUMERIC_CLASS_NAME.fullmatch(key)
        if match and int(match[1]) <= MAX_CODE:
            return int(match[1])
        return None

    def get_code(self, name: str | int) -> int:
        """Return `find_code(name)`. Raise `InputError` if there is no such class."""
        code = self.find_code(name)
        if code is not None:
            return code
        is_number = str(name).lstrip("-").isdigit()
        if self.classes and not is_number:
            raise InputError(format_unknown_name("class", str(name), [*self.codes_by_name, *self.groups]))
        raise InputError(
            f"unknown class '{name}'; give a code from 0 to {MAX_CODE}, or name a class scheme to use class names"
        )

    def get_codes(self, *names: str | int) -> list[int]:
        """Return the sorted, distinct codes of the classes and groups `names`."""
        groups = {normalize_class_name(group): members for group, members in self.groups.items()}
        codes: set[int] = set()
        for name in names:
            members = groups.get(normalize_class_name(str(name)), (name,))
            codes.update(self.get_code(member) for member in members)
        return sorted(codes)

    def get_role_codes(self, name: str) -> list[int]:
        """Return the codes of an optional group or class, such as `ground`; empty if the scheme lacks it."""
        if name in self.groups or name in self.codes_by_name:
            return self.get_codes(name)
        return []

    def get_name(self, code: int) -> str:
        """Return the display name of `code`, or `class_<code>` if the scheme lacks it."""
        point_class = self._find_class(code)
        return f"class_{code}" if point_class is None else point_class.name

    def get_identifier(self, code: int) -> str:
        """Return the name that denotes exactly `code` in a rule or a knowledge file."""
        name = normalize_class_name(self.get_name(code))
        if name.isidentifier() and name not in _RULE_KEYWORDS and self.get_codes(name) == [code]:
            return name
        return f"class_{code}"

    def get_colour(self, code: int) -> str:
        """Return the colour of `code` as `#rrggbb`. A class without one gets a colour derived from its code."""
        point_class = self._find_class(code)
        if point_class is not None and point_class.colour:
            return point_class.colour
        hue = code * _DEFAULT_HUE_STEP % 1
        channels = colorsys.hsv_to_rgb(hue, _DEFAULT_SATURATION, _DEFAULT_BRIGHTNESS)
        return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)

    def build_lookup_table(self, pairs: Iterable[tuple[str | int, str | int]]) -> list[int]:
        """Return the target of each of the 256 codes under the (source, target) `pairs`. Other codes are unchanged."""
        table = list(range(CODE_COUNT))
        for source, target in pairs:
            for code in self.get_codes(source):
                table[code] = self.get_code(target)
        return table

    def _find_class(self, code: int) -> PointClass | None:
        return next((point_class for point_class in self.classes if point_class.code == code), None)

    def _list_names_and_codes(self) -> list[tuple[str, int]]:
        return [
            (normalize_class_name(name), point_class.code)
            for point_class in self.classes
            for name in (point_class.name, *point_class.aliases)
        ]


def _check_unique(kind: str, values: Iterable[int | str]) -> None:
    for value, count in Counter(values).items():
        if count > 1:
            raise ValueError(f"the class {kind} {value} appears twice; remove one")
