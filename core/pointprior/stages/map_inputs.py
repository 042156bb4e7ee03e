"""Connects the options `buildings`, `water` and `dtm`, and a knowledge file's `map_layers`, to a stage."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from pointprior.knowledge.loader import read_map_layers
from pointprior.knowledge.map_layers import BUILDINGS_LAYER, STANDARD_LAYERS, WATER_LAYER, MapLayer
from pointprior.knowledge.schema import Knowledge
from pointprior.map_layers.layer_set import MapLayerSet
from pointprior.map_layers.reader import CloudSample
from pointprior.map_layers.source import LayerSource
from pointprior.refinement.map_evidence.classes import find_layer_codes
from pointprior.runtime.errors import InputError
from pointprior.stages.base import TileRequirements
from pointprior.stages.options import LabelOptions
from pointprior.stages.resolvers import list_setting_paths

if TYPE_CHECKING:
    from pointprior.stages.summary import DatasetSummary

_OUTLINE_BUFFER = 20.0
"""Metres. Roofs and water levels are judged on whole surfaces, so a tile needs this much around it."""
_BYTES_PER_POINT = 120
_BYTES_PER_POINT_AND_CLASS = 12


def list_layer_paths(options: LabelOptions) -> list[Path]:
    """Return the files of the map layers that the options and the `knowledge` name. No output may replace one.

    Raises:
        InputError: The layer of an option does not exist.
    """
    option_sources = _get_option_sources(options)
    sources = [LayerSource.parse(name, text) for name, text in option_sources.items()]
    for name, layer in _read_declared_layers(options).items():
        with suppress(InputError):  # reported later, if the layer is used
            sources.append(LayerSource.parse(name, layer.path or ""))
    return [path for source in sources for path in source.list_files()]


def add_option_layers(knowledge: Knowledge, options: LabelOptions) -> Knowledge:
    """Return `knowledge` with the layers of the options. They replace its paths, and keep its other settings."""
    option_sources = _get_option_sources(options)
    if not option_sources:
        return knowledge
    map_layers = dict(knowledge.map_layers)
    for name, text in option_sources.items():
        layer = map_layers.get(name, MapLayer())
        # A `crs` beside a `path` describes that other file.
        crs = None if layer.path else layer.crs
        map_layers[name] = layer.model_copy(update={"path": text, "crs": crs}).with_base_directory(Path())
    knowledge = knowledge.with_overrides(map_layers=map_layers)
    if options.knowledge:
        return knowledge
    # A model protects a class that it has seen too little of to refine. A layer supplies what it lacks.
    layer_codes = {code for codes in find_layer_codes(knowledge).values() for code in codes}
    if options.buildings:
        layer_codes.update(knowledge.scheme.get_role_codes("bridge"))  # a flat roof resembles a deck
    protected_codes = [code for code in knowledge.scheme.get_codes(*knowledge.protect) if code not in layer_codes]
    return knowledge.with_overrides(protect=tuple(map(knowledge.scheme.get_identifier, protected_codes)))


def open_map_layers(knowledge: Knowledge, summary: DatasetSummary) -> MapLayerSet:
    """Check the layers of `knowledge` against the dataset. Raises `InputError` for one that cannot be used."""
    find_layer_codes(knowledge)
    (min_x, min_y, _), (max_x, max_y, _) = summary.bounds.tolist()
    cloud = CloudSample(
        name=summary.name,
        crs=summary.schema.crs,
        projection_origin=summary.schema.projection_origin,
        bounds=(min_x, min_y, max_x, max_y) if summary.point_count else None,
        xyz=summary.sample_points["xyz"],
    )
    return MapLayerSet.open(knowledge, cloud)


def find_added_codes(knowledge: Knowledge, classifier_codes: Sequence[int]) -> list[int]:
    """Return the classes that only a layer can assign, such as water for a classifier without it."""
    layer_codes = find_layer_codes(knowledge).values()
    return list(dict.fromkeys(codes[0] for codes in layer_codes if not set(codes) & set(classifier_codes)))


def add_layer_requirements(requirements: TileRequirements, layers: MapLayerSet, class_count: int) -> TileRequirements:
    """Return `requirements` with the buffer and the memory that the evidence of `layers` needs."""
    if not layers.layers:
        return requirements
    buffer = _OUTLINE_BUFFER if {BUILDINGS_LAYER, WATER_LAYER} & set(layers.layers) else 0.0
    is_thinned = requirements.full_density_buffer < requirements.buffer
    return requirements._replace(
        buffer=max(requirements.buffer, buffer),
        full_density_buffer=requirements.full_density_buffer if is_thinned else max(requirements.buffer, buffer),
        bytes_per_point=requirements.bytes_per_point + _BYTES_PER_POINT + _BYTES_PER_POINT_AND_CLASS * class_count,
    )


def _get_option_sources(options: LabelOptions) -> dict[str, str]:
    return {name: value for name, value in options if name in STANDARD_LAYERS and value is not None}


def _read_declared_layers(options: LabelOptions) -> Mapping[str, MapLayer]:
    if isinstance(options.knowledge, Knowledge):
        return options.knowledge.map_layers
    paths = [path for path in list_setting_paths(knowledge=options.knowledge) if path.suffix != ".safetensors"]
    return read_map_layers(paths[0]) if paths else {}
