"""Resolves layer parameters to the local files that the engine reads."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from qgis import core

ParameterValues = dict[str, Any]

_POINT_CLOUD_PROVIDERS = ("pdal", "copc", "vpc")
_VIRTUAL_SUFFIX = ".vpc"


def is_unset(value: object) -> bool:
    return value in (None, "", [], core.NULL)


def is_file_path(value: object) -> bool:
    """Such a value is not loaded as a layer, because QGIS refuses LAS 1.4 files that have extra dimensions."""
    return isinstance(value, str) and Path(value).is_file()


def is_virtual_point_cloud(path: str) -> bool:
    return path.lower().endswith(_VIRTUAL_SUFFIX)


def get_point_cloud_path(algorithm: Any, values: ParameterValues, name: str, context: Any) -> str | None:
    """Return the file of the point cloud parameter `name`; None if it is unset."""
    value = values.get(name)
    if is_unset(value):
        return None
    if is_file_path(value):
        return value
    flags = core.QgsProcessing.LayerOptionsFlag.SkipIndexGeneration
    return _get_point_cloud_source(algorithm.parameterAsPointCloudLayer(values, name, context, flags), name)


def list_point_cloud_paths(algorithm: Any, values: ParameterValues, name: str, context: Any) -> list[str]:
    """Return the files of a parameter with one or more point clouds. A virtual point cloud gives its tiles."""
    items = values[name] if isinstance(values[name], list) else [values[name]]
    flags = core.QgsProcessing.LayerOptionsFlag.SkipIndexGeneration
    paths = []
    for item in items:
        if is_file_path(item):
            paths.append(item)
        else:
            layers = algorithm.parameterAsLayerList({name: item}, name, context, flags) or [None]
            paths += [_get_point_cloud_source(layer, name) for layer in layers]
    return [tile_path for path in paths for tile_path in list_tiles(path)]


def list_tiles(path: str) -> list[str]:
    """Return the files of a virtual point cloud, which is a STAC item collection, or else `path` alone."""
    if not is_virtual_point_cloud(path):
        return [path]
    try:
        items = json.loads(Path(path).read_text(encoding="utf-8"))["features"]
        references = [item["assets"]["data"]["href"] for item in items]
        tile_paths = [str(Path(path).parent / reference) for reference in references]
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise core.QgsProcessingException(f"{path} is not a valid virtual point cloud ({error!r}).") from None
    for reference, tile_path in zip(references, tile_paths, strict=True):
        if not is_file_path(tile_path):
            raise core.QgsProcessingException(f"{path} lists {reference}, which is not a file on this machine.")
    if not tile_paths:
        raise core.QgsProcessingException(f"{path} lists no file. Build the virtual point cloud again.")
    return tile_paths


def get_vector_source(algorithm: Any, values: ParameterValues, name: str, context: Any) -> str:
    """Return the layer's own source if that file holds what QGIS shows, and otherwise export it to a GeoPackage."""
    if is_file_path(values[name]):
        return values[name]
    layer = algorithm.parameterAsVectorLayer(values, name, context)
    if layer is None:
        raise core.QgsProcessingException(f"{name} is {values[name]!r}, which is not a vector layer.")
    source_parts = core.QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
    is_local_file = layer.providerType() == "ogr" and is_file_path(source_parts.get("path"))
    is_unchanged = not layer.subsetString() and not layer.isModified() and layer.crs() == layer.dataProvider().crs()
    if is_local_file and is_unchanged and not any(map(source_parts.get, ("layerId", "geometryType", "vsiPrefix"))):
        layer_name = source_parts.get("layerName")
        return f"{source_parts['path']}|layername={layer_name}" if layer_name else source_parts["path"]
    return _export_vector_layer(layer, name, context)


def get_raster_path(algorithm: Any, values: ParameterValues, name: str, context: Any) -> str:
    if is_file_path(values[name]):
        return values[name]
    layer = algorithm.parameterAsRasterLayer(values, name, context)
    if layer is None or layer.providerType() != "gdal" or not is_file_path(layer.source()):
        raise core.QgsProcessingException(f"{name} is not a raster file on this machine. Export it as a GeoTIFF.")
    if layer.crs() != layer.dataProvider().crs():
        raise core.QgsProcessingException(
            f"The layer {layer.name()} has another CRS in the project than in its file. Export it as a GeoTIFF."
        )
    return layer.source()


def _export_vector_layer(layer: Any, parameter_name: str, context: Any) -> str:
    path = core.QgsProcessingUtils.generateTempFilename(f"{parameter_name.lower()}.gpkg", context)
    options = core.QgsVectorFileWriter.SaveVectorOptions()
    options.skipAttributeCreation = True
    error_code, message, *_ = core.QgsVectorFileWriter.writeAsVectorFormatV3(
        layer, path, context.transformContext(), options
    )
    if error_code != core.QgsVectorFileWriter.WriterError.NoError:
        raise core.QgsProcessingException(f"The layer {layer.name()} cannot be exported to {path}: {message}")
    return path


def _get_point_cloud_source(layer: Any, parameter_name: str) -> str:
    if layer is None or layer.providerType() not in _POINT_CLOUD_PROVIDERS or not is_file_path(layer.source()):
        raise core.QgsProcessingException(
            f"{parameter_name} is not a LAS, LAZ, COPC or VPC file on this machine. Export the layer to one."
        )
    if layer.subsetString():
        raise core.QgsProcessingException(
            f"The layer {layer.name()} has a filter, but the engine would read all its points. Export the layer first."
        )
    if layer.isModified():
        raise core.QgsProcessingException(f"The layer {layer.name()} has unsaved edits. Save them first.")
    return layer.source()
