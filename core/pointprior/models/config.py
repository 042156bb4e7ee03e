"""Everything that defines a model except its weights. Importing this module loads neither numba nor torch."""

from collections.abc import Collection
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from pointprior.data.class_scheme import MAX_CLASSES, ClassCode, ClassScheme
from pointprior.models.backbones.registry import check_backbone_name
from pointprior.runtime.errors import InputError
from pointprior.runtime.validation import StrictModel

BackboneName = Annotated[str, AfterValidator(check_backbone_name)]
BackboneSize = Literal["compact", "standard", "paper"]


class BackboneConfig(StrictModel):
    """The hyperparameters of a backbone. Each tuple has one value per pyramid level, finest first."""

    name: BackboneName
    widths: tuple[Annotated[int, Field(ge=8, le=1024, multiple_of=8)], ...] = Field(min_length=1, max_length=6)
    neighbour_counts: tuple[Annotated[int, Field(ge=1, le=64)], ...]
    downsampling_ratios: tuple[Annotated[int, Field(ge=1, le=16)], ...]
    """The point count of the previous level divided by that of this level."""
    block_counts: tuple[Annotated[int, Field(ge=0, le=8)], ...]
    stem_width: int = Field(ge=8, le=256)

    @model_validator(mode="after")
    def _check_level_counts(self) -> Self:
        for field_name in ("neighbour_counts", "downsampling_ratios", "block_counts"):
            value_count = len(getattr(self, field_name))
            if value_count != len(self.widths):
                raise ValueError(
                    f"`{field_name}` has {value_count} values and `widths` has {len(self.widths)}; "
                    "give one value per level"
                )
        return self


class ModelConfig(StrictModel):
    """The field names are the JSON keys of a model file, so renaming one requires a new format version."""

    backbone: BackboneConfig
    scheme: ClassScheme
    codes: tuple[ClassCode, ...] = Field(min_length=2, max_length=MAX_CLASSES)
    """The class code of each network output."""
    inputs: tuple[str, ...] = Field(max_length=64)
    optional_inputs: tuple[str, ...] = ()
    """Inputs that were randomly masked in training, and that a cloud may therefore lack."""
    voxel_size: float = Field(ge=0.002, le=20)
    """In metres."""
    density_range: tuple[float, float]
    """The minimum and maximum density of the training data, in points/m²."""
    low_support_codes: tuple[ClassCode, ...] = ()
    """Class codes with low training support. They are suppressed below `FINE_DENSITY`."""
    merged_classes: dict[ClassCode, ClassCode] = Field(default_factory=dict)
    """Source code to target code. A source's probability is added to its target's, unless detail is requested."""
    simulated: bool = False
    """Whether all training data was simulated."""
    rules: str = ""
    """The text of a knowledge file with the rules that were trained as layers of the network."""
    knowledge: str = ""
    """The text of the knowledge file that refines this model's output."""
    card: str = ""
    """The model card, in Markdown."""

    @model_validator(mode="after")
    def _check_merged_classes(self) -> Self:
        for source, target in self.merged_classes.items():
            if source not in self.codes or target not in self.codes:
                raise ValueError(
                    f"`merged_classes` maps {source} to {target}, but both must be in `codes` {list(self.codes)}"
                )
            if target in self.merged_classes:
                raise ValueError(
                    f"`merged_classes` maps {source} to {target}, which is itself merged; "
                    "choose a target that is not merged"
                )
        return self

    def get_output_code_map(
        self, detailed_classes: bool = False, excluded_codes: Collection[int] = ()
    ) -> dict[int, int]:
        """Return the output code of each network code that contributes to a prediction.

        A code is omitted if it is in `excluded_codes`, or if it is merged into a code that is.

        Raises:
            InputError: If no code remains.
        """
        merged_classes = {} if detailed_classes else self.merged_classes
        code_map = {}
        for code in self.codes:
            output_code = merged_classes.get(code, code)
            if code not in excluded_codes and output_code not in excluded_codes:
                code_map[code] = output_code
        if not code_map:
            raise InputError(
                f"`excluded_codes` {sorted(excluded_codes)} removes all of the model's classes {list(self.codes)}; "
                "exclude fewer classes"
            )
        return code_map

    def get_output_codes(self, detailed_classes: bool = False, excluded_codes: Collection[int] = ()) -> list[int]:
        """Return the class code of each column of the predicted probabilities, in the order of `codes`."""
        output_codes = set(self.get_output_code_map(detailed_classes, excluded_codes).values())
        return [code for code in self.codes if code in output_codes]
