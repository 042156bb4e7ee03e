"""The algorithms that write a point cloud: every stage, and Spread."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

from qgis import core

from ..layers import ParameterValues, get_point_cloud_path, is_virtual_point_cloud, list_tiles
from ..styling import set_style_on_load, style_point_cloud, style_review_layer
from .command import CommandAlgorithm


class _PointCloudAlgorithm(CommandAlgorithm):
    def add_outputs(self) -> None:
        self.addParameter(core.QgsProcessingParameterPointCloudDestination("OUTPUT", f"{self.displayName()} result"))
        self.addOutput(core.QgsProcessingOutputNumber("POINT_COUNT", "Points"))

    def register_outputs(self, result: dict[str, Any], requested_path: str, context: Any, feedback: Any) -> Any:
        """Have QGIS load and style what the engine wrote, and return the algorithm's outputs."""
        written_path = result["output"]
        if Path(written_path) != Path(requested_path):
            feedback.pushInfo(f"Wrote {written_path}, because QGIS would not display {Path(requested_path).name}.")
        if written_path != requested_path and context.willLoadLayerOnCompletion(requested_path):
            layers = context.layersToLoadOnCompletion()
            layers[written_path] = layers.pop(requested_path)
            context.setLayersToLoadOnCompletion(layers)
        if result["style"]:
            set_style_on_load(context, written_path, partial(style_point_cloud, result["style"]))
        if "review" in self.option_values:
            set_style_on_load(context, self.option_values["review"], style_review_layer)
            if context.willLoadLayerOnCompletion(self.option_values["review"]):  # It is drawn above the points.
                context.layerToLoadOnCompletionDetails(self.option_values["review"]).layerSortKey = 1
        return {"OUTPUT": written_path, "POINT_COUNT": result["point_count"], **self.get_option_outputs()}


class StageAlgorithm(_PointCloudAlgorithm):
    """The tiles of a virtual point cloud are processed as a batch, and the result is a virtual point cloud too."""

    def add_inputs(self) -> None:
        self.addParameter(core.QgsProcessingParameterPointCloudLayer("INPUT", "Point cloud"))

    def compute_outputs(self, values: ParameterValues, context: Any, feedback: Any) -> ParameterValues:
        requested_path = self.parameterAsOutputLayer(values, "OUTPUT", context)
        source = get_point_cloud_path(self, values, "INPUT", context)
        assert source is not None
        virtual_source = source if is_virtual_point_cloud(source) else None
        result = self.run_command(
            values, context, feedback, sources=list_tiles(source), virtual_source=virtual_source, output=requested_path
        )
        if virtual_source:
            _build_virtual_point_cloud(result["tiles"], result["output"], context, feedback)
        return self.register_outputs(result, requested_path, context, feedback)


class SpreadAlgorithm(_PointCloudAlgorithm):
    def add_inputs(self) -> None:
        self.addParameter(core.QgsProcessingParameterPointCloudLayer("INPUT", "Point cloud with your corrections"))
        self.addParameter(core.QgsProcessingParameterPointCloudLayer("PREVIOUS", "The same points, before them"))

    def compute_outputs(self, values: ParameterValues, context: Any, feedback: Any) -> ParameterValues:
        requested_path = self.parameterAsOutputLayer(values, "OUTPUT", context)
        result = self.run_command(
            values,
            context,
            feedback,
            sources=[get_point_cloud_path(self, values, "INPUT", context)],
            reference=get_point_cloud_path(self, values, "PREVIOUS", context),
            output=requested_path,
        )
        return self.register_outputs(result, requested_path, context, feedback)


def _build_virtual_point_cloud(tile_paths: list[str], path: str, context: Any, feedback: Any) -> None:
    algorithm = core.QgsApplication.processingRegistry().createAlgorithmById("pdal:virtualpointcloud")
    if algorithm is None:
        raise core.QgsProcessingException(
            f"The tiles are in {Path(tile_paths[0]).parent}, but {path} needs the PDAL provider. Enable it."
        )
    algorithm.run({"LAYERS": tile_paths, "OUTPUT": path}, context, feedback, catchExceptions=False)
