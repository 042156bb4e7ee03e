"""A training recipe: the data, the network and the schedule."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field

from pointprior.fitting.options import Ingredient
from pointprior.models.config import BackboneName, BackboneSize
from pointprior.runtime.resources import ResourceKind, list_resources
from pointprior.runtime.validation import StrictModel, parse_toml, read_settings_text

DEFAULT_BACKBONE = "randlanet"
DEFAULT_BACKBONE_SIZE: BackboneSize = "compact"

_DEFAULT_LEARNING_RATE = 0.005
_CORRECTION_LEARNING_RATE = 0.001

ClassName = str | int


class Attachment(StrictModel):
    """Corrects labels that a survey assigns inconsistently, such as facades left unclassified."""

    source: ClassName = Field(description="The class to correct.")
    target: ClassName = Field(description="The class that its points get when they are within the distance of it.")
    within: float = Field(gt=0, le=50, description="Horizontal distance to the target class, in metres.")
    above: float = Field(description="Minimum height above the terrain, in metres. Lower points are not trained on.")


class DataConfig(StrictModel):
    train: tuple[str, ...] = Field((), description="Labelled files, or directories of them.")
    manifest: str | None = Field(
        None,
        description="A table of further files with the columns file, site and label_meaning, and optionally split. "
        "Only rows whose split is train are used.",
    )
    validation: tuple[str, ...] = Field(
        (), description="Files or directories to score on. Default: blocks held out of the training files."
    )
    validation_share: float = Field(0.15, ge=0.01, le=0.5, description="Fraction of the blocks to hold out.")
    layout: Literal["files", "hessigheim", "vaihingen", "s3dis_rooms", "s3dis_areas"] = Field(
        "files", description="The data set's layout on disk."
    )
    units: str | None = Field(None, description="Units of files whose CRS is absent or wrong.")
    scheme: str | None = Field(None, description="Class scheme that names the codes. Default: that of start_from.")
    classes: tuple[ClassName, ...] = Field(
        (), description="Classes to learn. Default: those of the data, and those of start_from."
    )
    label_sets: dict[str, tuple[ClassName, ...]] = Field(
        default_factory=dict,
        description='Labels that stand for one of several classes, such as 1 = ["building", "vegetation"].',
    )
    remap: dict[str, ClassName] = Field(default_factory=dict, description="Classes to relabel, as from = to.")
    ignore: tuple[ClassName, ...] | None = Field(
        None,
        description="Classes that stay in the input but not in the loss. Default: 0, unless the scheme names it.",
    )
    drop: tuple[ClassName, ...] = Field((), description="Classes whose points are removed from the input.")
    attached: tuple[Attachment, ...] = Field(
        (), description="Relabels one class where it adjoins another, in the files under train only."
    )
    corrections_only: bool = Field(
        False,
        description="Learn from the points with a nonzero locked alone, and hold the rest to start_from's predictions.",
    )
    teacher: str | None = Field(
        None, description="A model that narrows each label set to one class where it is confident (self-training)."
    )
    augmented_scenes: int = Field(
        0,
        ge=0,
        le=100_000,
        description="Windows of the training files to add with other relief, density, noise and strip alignment.",
    )
    augmented_share: float = Field(0.6, ge=0, le=1, description="Fraction of the real crops drawn from those windows.")
    simulated_scenes: int = Field(0, ge=0, le=10_000, description="Simulated scenes to add, of 150,000 points each.")
    simulated_share: float = Field(0.3, ge=0, le=1, description="Fraction of the crops drawn from simulated scenes.")
    simulated_density: tuple[Annotated[float, Field(gt=0)], Annotated[float, Field(gt=0)]] = Field(
        (6, 35), description="The simulated scenes' range of points/m²."
    )
    simulated_landscapes: Literal["town", "all"] = Field(
        "town", description="Towns only, or every landscape. The latter has the classes of the scheme detailed."
    )
    simulated_variants: int = Field(
        0, ge=0, le=100, description="Augmented windows to use in place of each simulated scene. 0 uses it as it is."
    )
    credit: str = Field("", description="The origin of the data, for the model card.")


class NetworkConfig(StrictModel):
    kind: BackboneName | None = Field(None, description="The backbone. Default: that of start_from, or randlanet.")
    size: BackboneSize | None = Field(None, description="The backbone's widths. Default: start_from's, or compact.")
    voxel: float | None = Field(None, ge=0.002, le=20, description="Voxel size in metres. Default: from the density.")
    inputs: tuple[str, ...] | None = Field(
        None,
        max_length=64,
        description="Features, dimensions, intensity, returns, colour, terrain_context. "
        "Default: the features of Mei et al., and the sensor inputs that the data has.",
    )
    optional: tuple[str, ...] = Field(
        ("intensity", "returns", "colour"), description="Inputs that are hidden in some crops, so clouds may lack them."
    )
    merged: dict[str, ClassName] = Field(
        default_factory=dict,
        description="Classes that are delivered as another unless detailed classes are requested, as from = to.",
    )
    doubted: dict[str, Annotated[float, Field(ge=0, le=20)]] = Field(
        default_factory=dict,
        description="Classes with low training support, each with the log-odds to subtract from it after training.",
    )
    rules: str | None = Field(None, description="Knowledge preset or file whose rules become KENN layers.")

    @property
    def backbone_name(self) -> str:
        return self.kind or DEFAULT_BACKBONE


class TrainingConfig(StrictModel):
    steps: int = Field(3000, ge=1, description="Maximum number of optimisation steps.")
    minutes: float | None = Field(None, gt=0, description="Time budget for the steps. The schedule is scaled to it.")
    batch: int = Field(4, ge=1, le=256, description="Crops per step and process.")
    crop_voxels: int = Field(5000, ge=256, le=200_000, description="Voxels per crop.")
    learning_rate: float | None = Field(
        None, gt=0, description="Peak learning rate of AdamW. Default: 0.005, or 0.001 with corrections_only."
    )
    class_weighting: float = Field(
        0.5, ge=0, le=1, description="A class's loss weight is (its frequency + 0.02) to minus this power."
    )
    overlap_weight: float = Field(0.0, ge=0, le=10, description="Weight of the Dice loss, 1 - soft mean F1.")
    rare_sampling: float = Field(
        0.5, ge=0, le=1, description="Crops are centred on a class in proportion to its frequency to 1 - this power."
    )
    thinnest: float = Field(0.2, gt=0, le=1, description="Smallest fraction of its points that a thinned crop keeps.")
    tilt: float = Field(0.1, ge=0, le=1, description="Typical slope added to a crop. Use 0 indoors.")
    roughness: float = Field(
        0.0,
        ge=0,
        le=1,
        description="Maximum noise in metres added to the ground of some crops. Requires relative_elevation.",
    )
    validations: int = Field(10, ge=1, le=1000, description="Number of validations, each with a checkpoint.")
    patience: int = Field(
        5,
        ge=0,
        description="Stop after this many validations with no better mean F1, and keep the best. 0 keeps the last.",
    )
    precision: Literal["auto", "float32", "bfloat16"] = Field(
        "auto", description="Mixed precision. auto uses bfloat16 on CUDA."
    )
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$", description="auto, cpu, cuda or cuda:N.")
    workers: int | None = Field(
        None,
        ge=0,
        le=256,
        description="Processes that prepare scenes and batches. Default: the spare cores with CUDA on Linux, else 0.",
    )
    knowledge_from: str | None = Field(None, description="A preset or knowledge file that the final fit starts from.")
    knowledge: tuple[Ingredient, ...] = Field(
        get_args(Ingredient), description="What to fit on the validation data at the end. Default: all; [] for nothing."
    )


class Recipe(StrictModel):
    output: str = Field(description="The model file to write. Its card and curves are written beside it.")
    start_from: str | None = Field(None, description="A shipped model or model file to fine-tune.")
    seed: int = Field(0, ge=0, lt=2**31, description="Seed of every random choice.")
    data: DataConfig
    network: NetworkConfig = Field(default_factory=NetworkConfig)
    training: TrainingConfig = Field(default_factory=TrainingConfig)

    @property
    def learning_rate(self) -> float:
        default_rate = _CORRECTION_LEARNING_RATE if self.data.corrections_only else _DEFAULT_LEARNING_RATE
        return self.training.learning_rate or default_rate

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a TOML recipe. Its paths may contain $VARIABLES and are relative to its directory."""
        recipe = cls.from_mapping(parse_toml(read_settings_text(path), path), path)

        def resolve_path(name: str | None, kind: ResourceKind | None = None) -> str | None:
            if name is None or (kind and name.lower() in list_resources(kind)):
                return name
            return str(path.parent / Path(os.path.expandvars(name)).expanduser())

        return recipe.with_overrides(
            output=resolve_path(recipe.output),
            start_from=resolve_path(recipe.start_from, "model"),
            data={
                "train": [resolve_path(name) for name in recipe.data.train],
                "validation": [resolve_path(name) for name in recipe.data.validation],
                "manifest": resolve_path(recipe.data.manifest),
                "scheme": resolve_path(recipe.data.scheme, "class scheme"),
                "teacher": resolve_path(recipe.data.teacher, "model"),
            },
            network={"rules": resolve_path(recipe.network.rules, "knowledge")},
            training={"knowledge_from": resolve_path(recipe.training.knowledge_from, "knowledge")},
        )

    def with_overrides(self, **overrides: Any) -> Self:
        """Return a validated copy. The overrides of a table (data, network, training) are given as a dict."""
        values = self.model_dump()
        for key, value in overrides.items():
            values[key] = values[key] | value if isinstance(value, dict) else value
        return self.from_mapping(values)
