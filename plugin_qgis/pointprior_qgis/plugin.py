"""Registers the provider. In the desktop application, it offers to install a missing engine."""

from __future__ import annotations

from typing import Any

from qgis.core import Qgis, QgsApplication

from pointprior_bridge.client import stop_engine
from pointprior_bridge.discovery import is_engine_available

from .algorithms.engine import open_install_dialog
from .provider import Provider


class Plugin:
    def __init__(self, interface: Any) -> None:
        self._interface = interface
        self._provider: Provider | None = None

    def initProcessing(self) -> None:
        if self._provider is None:
            self._provider = Provider()
            QgsApplication.processingRegistry().addProvider(self._provider)

    def initGui(self) -> None:
        self.initProcessing()
        if self._interface is not None and not is_engine_available():
            self._offer_installation()

    def unload(self) -> None:
        QgsApplication.processingRegistry().removeProvider(self._provider)
        self._provider = None
        stop_engine()

    def _offer_installation(self) -> None:
        from qgis.PyQt.QtWidgets import QPushButton

        message_bar = self._interface.messageBar()
        message = message_bar.createMessage("pointprior", "The engine is not installed.")
        button = QPushButton("Install…", message)
        button.clicked.connect(lambda: open_install_dialog())
        message.layout().addWidget(button)
        message_bar.pushWidget(message, Qgis.MessageLevel.Info, 0)
