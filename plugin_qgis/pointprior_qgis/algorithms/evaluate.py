"""The Evaluate algorithm."""

from __future__ import annotations

from typing import Any

from qgis import core

from ..layers import ParameterValues, get_point_cloud_path
from .command import CommandAlgorithm

_SCORE_TITLES = {"overall_accuracy": "Overall accuracy (%)", "mean_f1": "Mean F1 (%)", "mean_iou": "Mean IoU (%)"}


class EvaluateAlgorithm(CommandAlgorithm):
    def add_inputs(self) -> None:
        self.addParameter(core.QgsProcessingParameterPointCloudLayer("INPUT", "Classified point cloud"))
        self.addParameter(
            core.QgsProcessingParameterPointCloudLayer("TRUTH", "The same points, with true labels", optional=True)
        )

    def add_outputs(self) -> None:
        self.addParameter(
            core.QgsProcessingParameterFileDestination("OUTPUT", "Report", "HTML files (*.html)", optional=True)
        )
        for name, title in _SCORE_TITLES.items():
            self.addOutput(core.QgsProcessingOutputNumber(name.upper(), title))

    def compute_outputs(self, values: ParameterValues, context: Any, feedback: Any) -> ParameterValues:
        report_path = self.parameterAsFileOutput(values, "OUTPUT", context) or None
        result = self.run_command(
            values,
            context,
            feedback,
            sources=[get_point_cloud_path(self, values, "INPUT", context)],
            reference=get_point_cloud_path(self, values, "TRUTH", context),
            output=report_path,
        )
        outputs = {"OUTPUT": report_path}
        if "scores" in result:
            outputs |= {name.upper(): result["scores"][name] for name in _SCORE_TITLES}
        return outputs
