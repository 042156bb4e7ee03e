"""Converts between the catalog's options and Processing parameters. A parameter's name is the option's in capitals."""

from __future__ import annotations

import html
from typing import Any

from qgis import core

from pointprior_bridge.catalog import Option, format_option_label

from .layers import ParameterValues, get_raster_path, get_vector_source, is_unset

OPTION_METADATA_KEY = "pointprior_option"

_WRAPPER_CLASS = f"{__package__}.editors.WrapperFactory"  # by name, so that only a dialog imports qgis.gui
_FILE_SUFFIX = "_FILE"
_LAYER_SUFFIXES = (".gpkg", ".tif")
_MAX_INTEGER = 2**31 - 1  # of Qt's spin box


def create_parameters(option: Option) -> list[Any]:
    """Return the parameter of `option` and, if it names a resource, a second one that selects a file instead."""
    parameter = _create_value_parameter(option)
    parameter.setHelp(html.escape(option["help"]))
    if option["advanced"]:
        mark_advanced(parameter)
    if not option["resource_kind"]:
        return [parameter]
    file_filter = "Models (*.safetensors)" if option["resource_kind"] == "model" else "TOML files (*.toml)"
    file_parameter = core.QgsProcessingParameterFile(
        parameter.name() + _FILE_SUFFIX, f"{option['title']}, from a file", optional=True, fileFilter=file_filter
    )
    file_parameter.setHelp("It overrides the choice in the list. After one run, the list offers this file too.")
    return [parameter, mark_advanced(file_parameter)]


def mark_advanced(parameter: Any) -> Any:
    parameter.setFlags(parameter.flags() | core.Qgis.ProcessingParameterFlag.Advanced)
    return parameter


def _create_value_parameter(option: Option) -> Any:
    name = option["name"].upper()
    label = format_option_label(option)
    default = option["default"] or None
    if option["output_suffix"]:
        return _create_destination_parameter(name, label, option["output_suffix"])
    if option["layer_kind"] == "vector":
        return core.QgsProcessingParameterVectorLayer(name, label, optional=True)
    if option["layer_kind"] == "raster":
        return core.QgsProcessingParameterRasterLayer(name, label, optional=True)
    if option["kind"] == "flag":
        return core.QgsProcessingParameterBoolean(name, label, default == "true")
    if option["kind"] in ("integer", "number"):
        return _create_number_parameter(name, label, option)
    if option["choices"]:
        is_list = option["kind"] == "list"
        default_choice = default.split(",") if default and is_list else default
        return core.QgsProcessingParameterEnum(
            name, label, option["choices"], is_list, default_choice, optional=True, usesStaticStrings=True
        )
    parameter = core.QgsProcessingParameterString(name, label, default, optional=True)
    parameter.setMetadata({"widget_wrapper": {"class": _WRAPPER_CLASS}, OPTION_METADATA_KEY: option})
    return parameter


def _create_destination_parameter(name: str, label: str, suffix: str) -> Any:
    if suffix == ".gpkg":
        return core.QgsProcessingParameterVectorDestination(name, label, optional=True, createByDefault=True)
    if suffix == ".tif":
        return core.QgsProcessingParameterRasterDestination(name, label, optional=True, createByDefault=False)
    file_filter = f"{suffix[1:].upper()} files (*{suffix})"
    return core.QgsProcessingParameterFileDestination(name, label, file_filter, optional=True, createByDefault=True)


def _create_number_parameter(name: str, label: str, option: Option) -> Any:
    number_types = core.Qgis.ProcessingNumberParameterType
    number_type = number_types.Integer if option["kind"] == "integer" else number_types.Double
    default = float(option["default"]) if option["default"] else None
    parameter = core.QgsProcessingParameterNumber(name, label, number_type, default, optional=True)
    if option["minimum"] is not None:
        parameter.setMinimum(option["minimum"])
    if option["maximum"] is not None:
        parameter.setMaximum(min(option["maximum"], _MAX_INTEGER))
    return parameter


def read_options(algorithm: Any, options: list[Option], values: ParameterValues, context: Any) -> dict[str, Any]:
    """Return the value of each option that differs from its default. The engine parses and validates them."""
    option_values = {}
    for option in options:
        value = _read_option(algorithm, option, values, context)
        if value is not None:
            option_values[option["name"]] = value
    return option_values


def _read_option(algorithm: Any, option: Option, values: ParameterValues, context: Any) -> Any:
    name = option["name"].upper()
    if not is_unset(values.get(name + _FILE_SUFFIX)):
        return algorithm.parameterAsFile(values, name + _FILE_SUFFIX, context)
    if is_unset(values.get(name)):
        return None
    if option["output_suffix"] in _LAYER_SUFFIXES:
        return algorithm.parameterAsOutputLayer(values, name, context) or None
    if option["output_suffix"]:
        return algorithm.parameterAsFileOutput(values, name, context) or None
    if option["layer_kind"] == "vector":
        return get_vector_source(algorithm, values, name, context)
    if option["layer_kind"] == "raster":
        return get_raster_path(algorithm, values, name, context)
    if option["kind"] == "flag":
        is_set = algorithm.parameterAsBoolean(values, name, context)
        return None if is_set == (option["default"] == "true") else is_set
    if isinstance(values[name], list):
        return values[name]
    text = algorithm.parameterAsString(values, name, context)
    return None if text in ("", option["default"]) else text
