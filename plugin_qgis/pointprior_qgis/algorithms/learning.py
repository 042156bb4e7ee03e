"""The algorithms that learn from labelled point clouds."""

from __future__ import annotations

from typing import Any, ClassVar

from qgis import core

from ..layers import ParameterValues, list_point_cloud_paths
from .command import CommandAlgorithm


class _LearningAlgorithm(CommandAlgorithm):
    output_title: ClassVar[str]
    output_filter: ClassVar[str]

    def add_inputs(self) -> None:
        source_type = core.Qgis.ProcessingSourceType.PointCloud
        self.addParameter(
            core.QgsProcessingParameterMultipleLayers("INPUT", "Point clouds with true labels", source_type)
        )

    def add_outputs(self) -> None:
        self.addParameter(core.QgsProcessingParameterFileDestination("OUTPUT", self.output_title, self.output_filter))

    def compute_outputs(self, values: ParameterValues, context: Any, feedback: Any) -> ParameterValues:
        output_path = self.parameterAsFileOutput(values, "OUTPUT", context)
        sources = list_point_cloud_paths(self, values, "INPUT", context)
        self.run_command(values, context, feedback, sources=sources, output=output_path)
        return {"OUTPUT": output_path}


class FitAlgorithm(_LearningAlgorithm):
    output_title = "Knowledge file"
    output_filter = "TOML files (*.toml)"


class TrainAlgorithm(_LearningAlgorithm):
    output_title = "Model file"
    output_filter = "Models (*.safetensors)"
