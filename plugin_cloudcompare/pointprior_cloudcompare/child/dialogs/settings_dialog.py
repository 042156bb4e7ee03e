"""The Settings dialog: shows the self-test of an engine, and selects another engine."""

from pathlib import Path

from PySide6 import QtWidgets
from PySide6.QtCore import QTimer

from pointprior.runtime.errors import InputError
from pointprior_bridge.client import stop_engine
from pointprior_bridge.discovery import find_engine
from pointprior_bridge.errors import EngineError
from pointprior_bridge.installer import check_engine, select_engine
from pointprior_cloudcompare.child.dialogs.editors import ANY_FILE_FILTER, TextEditor
from pointprior_cloudcompare.child.dialogs.options_dialog import OptionsDialog
from pointprior_cloudcompare.child.dialogs.widgets import create_button, format_tooltip
from pointprior_cloudcompare.child.options import EngineOptions

_STATUS_SIZE = (620, 330)


class SettingsDialog(OptionsDialog):
    def __init__(self) -> None:
        super().__init__("Settings", "The engine runs in its own Python, outside CloudCompare.", EngineOptions)
        self._is_testing = False
        self.status_view = QtWidgets.QPlainTextEdit(readOnly=True)
        self.status_view.setToolTip(format_tooltip("The result of the self-test, and the engine's components."))
        self.status_view.setTabChangesFocus(True)
        self.status_view.setMinimumSize(*_STATUS_SIZE)
        self.add_option("engine", TextEditor(file_filter=ANY_FILE_FILTER)).set_value(find_engine())
        self.body.addWidget(self.status_view)
        check_button = create_button(self.add_mnemonic("Check"), "Run this engine's self-test.", self._test_engine)
        self.button_box.addButton(check_button, QtWidgets.QDialogButtonBox.ButtonRole.ActionRole)
        self.finish_layout()
        QTimer.singleShot(0, self, self._test_engine)

    def check_values(self) -> None:
        """Select the engine only if it passes, because a broken one could not show this dialog again."""
        super().check_values()
        if self._get_python() != find_engine() and not self._test_engine(should_select=True):
            raise InputError(f"{self._get_python()}: has not passed the self-test; choose another engine, or cancel")

    def _get_python(self) -> Path:
        return Path(self.editors["engine"].get_value())

    def _test_engine(self, should_select: bool = False) -> bool:
        """Return whether the self-test passed. It is not started while another is running."""
        if self._is_testing:
            return False
        self._is_testing = True
        self.status_view.setPlainText("Running the self-test...")
        run_test = select_engine if should_select else check_engine
        try:
            components = run_test(self._get_python(), self._process_events)
        except EngineError as error:
            self.status_view.setPlainText(str(error))
            return False
        finally:
            self._is_testing = False
            stop_engine()  # The tested engine is a second process.
        self.status_view.setPlainText("\n".join(f"{name}: {status}" for name, status in components.items()))
        return True

    def _process_events(self, stage: str, fraction: float) -> bool:
        QtWidgets.QApplication.processEvents()
        return self.isVisible()
