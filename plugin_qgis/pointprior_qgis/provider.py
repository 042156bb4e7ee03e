"""The Processing provider. It has an algorithm for each command of the catalog."""

from __future__ import annotations

from qgis.core import QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from pointprior_bridge.catalog import ICON_PATH, load_catalog

from .algorithms.command import CommandAlgorithm
from .algorithms.engine import InstallEngineAlgorithm, LocateEngineAlgorithm
from .algorithms.evaluate import EvaluateAlgorithm
from .algorithms.learning import FitAlgorithm, TrainAlgorithm
from .algorithms.stage import SpreadAlgorithm, StageAlgorithm
from .algorithms.terrain import TerrainAlgorithm

_ALGORITHM_CLASSES: dict[str, type[CommandAlgorithm]] = {
    "spread": SpreadAlgorithm,
    "terrain": TerrainAlgorithm,
    "evaluate": EvaluateAlgorithm,
    "fit": FitAlgorithm,
    "train": TrainAlgorithm,
}


class Provider(QgsProcessingProvider):
    def id(self) -> str:
        return "pointprior"

    def name(self) -> str:
        return "pointprior"

    def icon(self) -> QIcon:
        return QIcon(str(ICON_PATH))

    def svgIconPath(self) -> str:
        return str(ICON_PATH)

    def loadAlgorithms(self) -> None:
        for command in load_catalog()["commands"]:
            algorithm_class = StageAlgorithm if command["is_stage"] else _ALGORITHM_CLASSES[command["name"]]
            self.addAlgorithm(algorithm_class(command))
        self.addAlgorithm(InstallEngineAlgorithm())
        self.addAlgorithm(LocateEngineAlgorithm())

    def supportedOutputPointCloudLayerExtensions(self) -> list[str]:
        return ["copc.laz", "laz", "las", "vpc"]

    def supportedOutputVectorLayerExtensions(self) -> list[str]:
        return ["gpkg"]

    def supportedOutputRasterLayerExtensions(self) -> list[str]:
        return ["tif"]

    def supportsNonFileBasedOutput(self) -> bool:
        return False

    def defaultPointCloudFileExtension(self) -> str:
        """COPC is the only format that QGIS can edit, and that it loads without building an index."""
        return "copc.laz"
