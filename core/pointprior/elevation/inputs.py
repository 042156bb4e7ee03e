"""Opens the inputs of `terrain`, and finds the meaning of their class codes."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from pointprior.data.class_scheme import ClassScheme
from pointprior.data.cloud import Cloud
from pointprior.elevation.options import TerrainOptions
from pointprior.io.directory import list_directory
from pointprior.io.reading import Source, open_source, read_projection_origin
from pointprior.runtime.errors import InputError
from pointprior.stages.provenance import get_recorded_scheme

type TerrainSource = Cloud | str | Path | Iterable[str | Path]

_DEFAULT_SCHEME_NAME = "asprs"
_ASPRS_GROUND_CODE = 2
_ASPRS_KEY_POINT_CODE = 8


class TerrainClasses(NamedTuple):
    ground_codes: list[int]
    """The classes that form the terrain."""
    noise_codes: list[int]


def list_inputs(source: TerrainSource) -> tuple[list[Cloud | Path], list[str]]:
    """Return the cloud or the distinct files of `source`, and notes on what a directory holds besides."""
    if isinstance(source, Cloud):
        return [source], []
    paths = []
    notes = []
    for path in map(Path, [source] if isinstance(source, str | Path) else source):
        if path.is_dir():
            listing = list_directory(path)
            paths += [path / file for file in listing.files]
            notes += [f"{path}: {note}" for note in listing.notes]
        else:
            paths.append(path)
    if not paths:
        raise InputError("`source` is an empty list; give a point cloud or a directory")
    return list(dict.fromkeys(paths)), notes


def open_inputs(inputs: list[Cloud | Path], options: TerrainOptions) -> list[Source]:
    """Open the inputs that have points.

    Raises:
        InputError: One cannot be read, none has points, or two have different CRSs.
    """
    sources = [source for source in (open_source(item, options) for item in inputs) if source.point_count]
    if not sources:
        name = inputs[0].name if isinstance(inputs[0], Cloud) else inputs[0]
        raise InputError(f"{name}: there are no points to make a terrain from; check the input")
    for source in sources[1:]:
        if source.crs.identity != sources[0].crs.identity:
            raise InputError(
                f"{source.name}: its CRS or units differ from those of {sources[0].name}, and a raster has only one; "
                "reproject it, or run terrain on the files of each CRS"
            )
    if len(sources) == 1 or sources[0].crs.units.kind == "linear":
        return sources
    paths = [Path(source.name) for source in sources]
    projection_origin = read_projection_origin(paths, options)
    return [open_source(path, options, projection_origin) for path in paths]


def resolve_terrain_classes(source: Source, options: TerrainOptions) -> TerrainClasses:
    """Raise `InputError` if `options` name an unknown class."""
    scheme = ClassScheme.load(options.scheme or get_recorded_scheme(source.provenance) or _DEFAULT_SCHEME_NAME)
    ground_codes = scheme.get_codes(*options.ground_classes) or _list_default_ground_codes(scheme)
    noise_codes = [code for code in scheme.get_role_codes("noise") if code not in ground_codes]
    return TerrainClasses([] if options.ground == "estimate" else ground_codes, noise_codes)


def _list_default_ground_codes(scheme: ClassScheme) -> list[int]:
    codes = scheme.get_role_codes("ground")
    is_key_point_code_free = all(point_class.code != _ASPRS_KEY_POINT_CODE for point_class in scheme.classes)
    if codes == [_ASPRS_GROUND_CODE] and is_key_point_code_free:
        codes.append(_ASPRS_KEY_POINT_CODE)
    return codes + scheme.get_role_codes("water")
