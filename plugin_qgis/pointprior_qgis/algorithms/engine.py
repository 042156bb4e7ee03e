"""The algorithms that install, locate and check the engine. They need no engine themselves."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis import core

from pointprior_bridge.discovery import find_engine
from pointprior_bridge.installer import (
    ENGINE_BUILDS,
    check_engine,
    install_engine,
    select_engine,
)

from ..layers import ParameterValues
from .base import Algorithm, FeedbackProgress


def open_install_dialog() -> None:
    from qgis import processing

    processing.execAlgorithmDialog("pointprior:install_engine")


class _EngineAlgorithm(Algorithm):
    def createInstance(self) -> _EngineAlgorithm:
        return type(self)()

    def group(self) -> str:
        return "Engine"

    def groupId(self) -> str:
        return "engine"

    def report_engine(self, components: dict[str, str], feedback: Any) -> ParameterValues:
        for name, status in components.items():
            feedback.pushInfo(f"{name}: {status}")
        return {"ENGINE": str(find_engine())}


class InstallEngineAlgorithm(_EngineAlgorithm):
    def name(self) -> str:
        return "install_engine"

    def displayName(self) -> str:
        return "Install or repair the engine"

    def shortHelpString(self) -> str:
        return (
            "pointprior runs in its own Python environment, the engine. This downloads Python, PyTorch and the other "
            "libraries into your user directory, and tests them. It takes a few minutes.\n"
            "Run it again to repair or update the engine. The current engine stays in use until the new one has "
            "passed its test, and a cancelled or failed installation is removed.\n"
            "If pointprior is already installed on this machine, run 'Locate or check the engine' instead."
        )

    def initAlgorithm(self, configuration: Any = None) -> None:
        labels = [build.label for build in ENGINE_BUILDS.values()]
        self.addParameter(core.QgsProcessingParameterEnum("BUILD", "Run the network on", labels, defaultValue=0))
        wheels = core.QgsProcessingParameterFile(
            "WHEELS",
            "Directory of wheels, for a machine without network access",
            core.Qgis.ProcessingFileParameterBehavior.Folder,
            optional=True,
        )
        wheels.setHelp("It must hold the wheels of uv and of every dependency. Nothing is downloaded.")
        self.addParameter(wheels)
        self.addOutput(core.QgsProcessingOutputString("ENGINE", "The engine's Python"))

    def compute_outputs(self, values: ParameterValues, context: Any, feedback: Any) -> ParameterValues:
        build = list(ENGINE_BUILDS.values())[self.parameterAsEnum(values, "BUILD", context)]
        wheel_directory = self.parameterAsFile(values, "WHEELS", context)
        components = install_engine(
            build, Path(wheel_directory) if wheel_directory else None, FeedbackProgress(feedback)
        )
        return self.report_engine(components, feedback)


class LocateEngineAlgorithm(_EngineAlgorithm):
    def name(self) -> str:
        return "locate_engine"

    def displayName(self) -> str:
        return "Locate or check the engine"

    def shortHelpString(self) -> str:
        return (
            "Select the Python executable of an environment in which pointprior is installed. It becomes the engine "
            "if it passes a self-test.\nWith no selection, this tests the current engine and lists its components."
        )

    def initAlgorithm(self, configuration: Any = None) -> None:
        file_filter = "Python (python*)"  # With the default filter, QGIS refuses a file that has no extension.
        python = core.QgsProcessingParameterFile("PYTHON", "Python executable", optional=True, fileFilter=file_filter)
        self.addParameter(python)
        self.addOutput(core.QgsProcessingOutputString("ENGINE", "The engine's Python"))

    def compute_outputs(self, values: ParameterValues, context: Any, feedback: Any) -> ParameterValues:
        python = self.parameterAsFile(values, "PYTHON", context)
        progress = FeedbackProgress(feedback)
        components = select_engine(Path(python), progress) if python else check_engine(find_engine(), progress)
        return self.report_engine(components, feedback)
