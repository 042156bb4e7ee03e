"""The content of a delivery profile."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from pointprior.data.class_scheme import ClassScheme
from pointprior.knowledge.loader import load_named_scheme
from pointprior.knowledge.schema import ClassName, HeightBands, Knowledge
from pointprior.runtime.resources import locate_resource
from pointprior.runtime.validation import StrictModel, read_toml

OVERLAP_CODE = 12
"""The class that marks overlap points in LAS point formats 0 to 5."""

_DEFAULT_SCHEME_NAME = "detailed"
_FIRST_FORMAT_WITH_OVERLAP_FLAG = 6
_MAX_POINT_FORMAT = 10
# The provenance record, which holds the profile, is limited to 64 kB.
_MAX_TEXT_LENGTH = 400
_MAX_MANUAL_CHECKS = 30

_Text = Annotated[str, Field(max_length=_MAX_TEXT_LENGTH)]


class LasRequirements(StrictModel):
    """The writer upgrades to `version` and `point_formats`. The other keys are only checked."""

    version: Literal["1.0", "1.1", "1.2", "1.3", "1.4", "1.5"] | None = None
    point_formats: tuple[Annotated[int, Field(ge=0, le=_MAX_POINT_FORMAT)], ...] = ()
    compressed: bool | None = None
    crs: Literal["any", "wkt", "compound_wkt"] | None = None
    adjusted_gps_time: bool | None = None
    scale: float | None = Field(None, gt=0, description="The coordinates' precision, in the file's units.")
    file_source_id: int | None = Field(None, ge=0, le=65535)

    @model_validator(mode="after")
    def _check_version_has_formats(self) -> Self:
        max_format = max(self.point_formats, default=0)
        if self.version and self.version < "1.4" and max_format >= _FIRST_FORMAT_WITH_OVERLAP_FLAG:
            raise ValueError(f'point format {max_format} does not exist in LAS {self.version}; set version = "1.4"')
        return self

    def create_layout_request(self) -> dict[str, Any]:
        """Return the entry of the provenance record that makes the writer upgrade the file."""
        from pointprior.io.las.layout_request import LayoutRequest  # its package loads laspy

        return LayoutRequest(self.version == "1.4", self.point_formats).to_provenance()


class Profile(StrictModel):
    """The content of a profile file."""

    description: _Text = ""
    scheme: ClassScheme = Field(default_factory=ClassScheme, description="Defines the class names in this file.")
    detailed_classes: bool = Field(False, description="Turns on the option of `classify` with this name.")
    height_bands: tuple[HeightBands, ...] = Field((), description="As in a knowledge file, whose bands they replace.")
    class_map: dict[ClassName, ClassName] = Field(default_factory=dict, description="Replaces the assigned classes.")
    classes: tuple[ClassName, ...] = Field((), description="After `class_map`, any other class becomes unclassified.")
    allow_other_classes: bool = Field(False, description="Whether the client may accept a class outside `classes`.")
    withheld: tuple[ClassName, ...] = Field((), description="Output classes whose points get the withheld flag.")
    overlap: Literal["keep", "flag", "remove"] = Field("keep", description="What becomes of the overlap markers.")
    las: LasRequirements | None = None
    manual_checks: dict[_Text, _Text] = Field(
        default_factory=dict, max_length=_MAX_MANUAL_CHECKS, description="Requirements that no run can judge, by name."
    )

    @model_validator(mode="after")
    def _check_class_names(self) -> Self:
        """Resolution raises for an invalid name, and `Knowledge` for bands that repeat a class or split the ground."""
        self.scheme.get_codes(*self.classes, *self.withheld)
        Knowledge.from_mapping({"scheme": self.scheme, "height_bands": self.height_bands})
        self.scheme.build_lookup_table(self.class_map.items())
        for source, target in self.class_map.items():
            if self.classes and self.scheme.get_code(target) not in self.class_codes:
                raise ValueError(f"`class_map` maps {source} to {target}, which `classes` lacks; add it there")
        return self

    @model_validator(mode="after")
    def _check_overlap_flag_exists(self) -> Self:
        point_formats = self.las.point_formats if self.las else ()
        if self.overlap != "keep" and min(point_formats, default=0) < _FIRST_FORMAT_WITH_OVERLAP_FLAG:
            raise ValueError(
                f'overlap = "{self.overlap}" needs the overlap flag of point formats 6 to 10, but `las.point_formats` '
                f"is {list(point_formats)}; set it to [6, 7, 8, 9, 10]"
            )
        return self

    @property
    def class_codes(self) -> list[int]:
        """The codes of `classes`; empty if the profile accepts any."""
        return self.scheme.get_codes(*self.classes)

    @property
    def withheld_codes(self) -> list[int]:
        return self.scheme.get_codes(*self.withheld)

    @property
    def height_band_codes(self) -> list[int]:
        return [code for bands in self.height_bands for code in bands.get_codes(self.scheme)]

    def add_height_bands(self, knowledge: Knowledge) -> Knowledge:
        """Return `knowledge` with this profile's bands, and without its own bands for the same classes."""
        profile_codes = set(self.height_band_codes)
        all_bands = [
            bands for bands in knowledge.height_bands if profile_codes.isdisjoint(bands.get_codes(knowledge.scheme))
        ]
        for bands in self.height_bands:
            class_names = tuple(map(knowledge.scheme.get_identifier, bands.get_codes(self.scheme)))
            all_bands.append(HeightBands(classes=class_names, limits=bands.limits))
        return knowledge.with_overrides(height_bands=tuple(all_bands))


def load_profile(name: str | Path) -> Profile:
    """Load a shipped profile by name, or a TOML file.

    Raises:
        InputError: There is no such profile, or it is invalid.
    """
    path = locate_resource("profile", name)
    tables = read_toml(path)
    tables["scheme"] = load_named_scheme(tables.get("scheme", _DEFAULT_SCHEME_NAME), path)
    return Profile.from_mapping(tables, path)
