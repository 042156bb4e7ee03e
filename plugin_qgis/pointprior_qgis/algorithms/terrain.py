"""The algorithm that writes elevation rasters."""

from __future__ import annotations

from typing import Any

from qgis import core

from ..layers import ParameterValues, get_point_cloud_path, list_tiles
from ..styling import set_style_on_load, style_hillshade
from .command import CommandAlgorithm


class TerrainAlgorithm(CommandAlgorithm):
    def tags(self) -> list[str]:
        return [*super().tags(), "dem", "dtm", "dsm", "chm", "ground", "canopy"]

    def add_inputs(self) -> None:
        self.addParameter(core.QgsProcessingParameterPointCloudLayer("INPUT", "Point cloud"))

    def add_outputs(self) -> None:
        self.addParameter(core.QgsProcessingParameterRasterDestination("OUTPUT", "Terrain model (DTM)"))

    def compute_outputs(self, values: ParameterValues, context: Any, feedback: Any) -> ParameterValues:
        output_path = self.parameterAsOutputLayer(values, "OUTPUT", context)
        source = get_point_cloud_path(self, values, "INPUT", context)
        assert source is not None
        self.run_command(values, context, feedback, sources=list_tiles(source), output=output_path)
        set_style_on_load(context, output_path, style_hillshade)
        if "dsm" in self.option_values:
            set_style_on_load(context, self.option_values["dsm"], style_hillshade)
        return {"OUTPUT": output_path, **self.get_option_outputs()}
