"""The base of the algorithms that run a command of the catalog."""

from __future__ import annotations

import html
from abc import abstractmethod
from pathlib import Path
from typing import Any

from qgis import core

from pointprior_bridge.catalog import Command
from pointprior_bridge.client import create_job_directory, run_job
from pointprior_bridge.discovery import is_engine_available

from ..layers import ParameterValues, is_file_path
from ..parameters import create_parameters, read_options
from .base import Algorithm, FeedbackProgress
from .engine import open_install_dialog

_HELP_DIRECTORY = Path(__file__).parents[1] / "help"
_POINT_CLOUD_PARAMETER_TYPES = ("pointcloud", "multilayer")


class CommandAlgorithm(Algorithm):
    def __init__(self, command: Command) -> None:
        super().__init__()
        self.command = command
        self.option_values: dict[str, Any] = {}
        self._input_options = [option for option in command["options"] if not option["output_suffix"]]
        self._output_options = [option for option in command["options"] if option["output_suffix"]]

    def createInstance(self) -> CommandAlgorithm:
        return type(self)(self.command)

    def name(self) -> str:
        return self.command["name"]

    def displayName(self) -> str:
        return self.command["title"]

    def shortDescription(self) -> str:
        return self.command["description"]

    def shortHelpString(self) -> str:
        return html.escape(self.command["description"], quote=False)

    def helpUrl(self) -> str:
        return (_HELP_DIRECTORY / f"{self.name()}.html").absolute().as_uri()

    def createCustomParametersWidget(self, parent: Any = None) -> None:
        """Offer to install a missing engine. Returning None then opens the standard dialog."""
        if not is_engine_available():
            open_install_dialog()

    def initAlgorithm(self, configuration: Any = None) -> None:
        self.add_inputs()
        for option in self.command["options"]:
            for parameter in create_parameters(option):
                self.addParameter(parameter)
        self.addParameter(core.QgsProcessingParameterBoolean("OVERWRITE", "Replace the output if it exists", False))
        self.add_outputs()

    @abstractmethod
    def add_inputs(self) -> None:
        """Add the parameters that come before the options."""

    @abstractmethod
    def add_outputs(self) -> None:
        """Add the destination parameters and the other outputs."""

    def checkParameterValues(self, values: ParameterValues, context: Any) -> tuple[bool, str]:
        """Check as QGIS does, but accept a point cloud file that QGIS cannot load."""
        for parameter in self.parameterDefinitions():
            value = values.get(parameter.name())
            items = value if isinstance(value, list) and value else [value]
            if parameter.type() in _POINT_CLOUD_PARAMETER_TYPES and all(map(is_file_path, items)):
                continue
            if not parameter.checkValueIsAcceptable(value, context):
                return False, f"{parameter.description()} ({parameter.name()}) cannot be {value!r}."
        return True, ""

    def prepareAlgorithm(self, values: ParameterValues, context: Any, feedback: Any) -> bool:
        """Read the input options on the main thread, which owns the project's layers."""
        self.option_values = read_options(self, self._input_options, values, context)
        return True

    def get_option_outputs(self) -> ParameterValues:
        """Return the outputs for the options that name a file to write."""
        names = [option["name"] for option in self._output_options]
        return {name.upper(): self.option_values[name] for name in names if name in self.option_values}

    def run_command(self, values: ParameterValues, context: Any, feedback: Any, **files: Any) -> dict[str, Any]:
        """Run the command on `files`, log its summary, and return its result. See `pointprior.hosts.qgis_jobs`."""
        # Reading a destination schedules its layer for loading. A background task has its own context for that.
        self.option_values |= read_options(self, self._output_options, values, context)
        parameters = {
            "command": self.name(),
            "options": self.option_values,
            "overwrite": self.parameterAsBoolean(values, "OVERWRITE", context),
            **files,
        }
        with create_job_directory() as directory:
            result = run_job(
                "pointprior.hosts.qgis_jobs", parameters, directory, on_progress=FeedbackProgress(feedback)
            )
        for line in result["summary"]:
            feedback.pushInfo(line)
        for note in result["notes"]:
            feedback.pushWarning(note)
        return result
