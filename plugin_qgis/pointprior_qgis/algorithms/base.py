"""What every algorithm shares: its icon, its search tags, and the reporting of progress and errors."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

from qgis import core
from qgis.PyQt.QtGui import QIcon

from pointprior_bridge.catalog import ICON_PATH
from pointprior_bridge.errors import Cancelled, EngineError, EngineNotFoundError

from ..layers import ParameterValues

_TAGS = ["lidar", "point cloud", "las", "laz", "copc", "classification", "deep learning"]
_MISSING_ENGINE_REMEDY = (
    "In the Processing Toolbox, run pointprior > Engine > Install or repair the engine (pointprior:install_engine), "
    "or Locate or check the engine (pointprior:locate_engine)."
)


class FeedbackProgress:
    """A `ProgressCallback` that shows the engine's progress in an algorithm's dialog."""

    def __init__(self, feedback: Any) -> None:
        self._feedback = feedback
        self._shown_stages: set[str] = set()

    def __call__(self, stage: str, fraction: float) -> bool:
        if stage not in self._shown_stages:  # Each text is also a line of the log.
            self._shown_stages.add(stage)
            self._feedback.setProgressText(stage[:1].upper() + stage[1:])
        self._feedback.setProgress(100 * fraction)
        return not self._feedback.isCanceled()


class Algorithm(core.QgsProcessingAlgorithm):
    def icon(self) -> QIcon:
        return QIcon(str(ICON_PATH))

    def svgIconPath(self) -> str:
        return str(ICON_PATH)

    def tags(self) -> list[str]:
        return _TAGS

    def processAlgorithm(self, values: ParameterValues, context: Any, feedback: Any) -> ParameterValues:
        try:
            return self.compute_outputs(values, context, feedback)
        except Cancelled as error:
            feedback.pushWarning(str(error))
            context.setLayersToLoadOnCompletion({})
            return {}
        except EngineNotFoundError as error:
            raise core.QgsProcessingException(f"{error} {_MISSING_ENGINE_REMEDY}") from None
        except EngineError as error:
            raise core.QgsProcessingException(str(error)) from None

    @abstractmethod
    def compute_outputs(self, values: ParameterValues, context: Any, feedback: Any) -> ParameterValues:
        """Do the work of `processAlgorithm`. It may raise `EngineError`."""
