"""The engine's server, with a simulated user who answers each dialog as the JSON file in $ANSWERS_PATH says.

The file holds the values to enter before Enter, or "escape", "crash" or "cancel the work". Its entry "review keys"
is typed into the Review dialog. The text of a dialog that refuses its values is written to $REFUSAL_PATH,
and the address of an opened report to $OPENED_PATH.
"""

import json
import os
import runpy
import webbrowser
from pathlib import Path

from PySide6.QtCore import Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QDialog

from pointprior_cloudcompare.child.dialogs.options_dialog import OptionsDialog
from pointprior_cloudcompare.child.dialogs.progress_window import ProgressWindow
from pointprior_cloudcompare.child.dialogs.review_dialog import ReviewDialog


def read_answers():
    return json.loads(Path(os.environ["ANSWERS_PATH"]).read_text(encoding="utf-8"))


def answer_options_dialog(dialog):
    answers = read_answers()
    if answers == "crash":
        os.abort()
    if isinstance(answers, dict):
        answers.pop("review keys", None)
        for name, value in answers.items():
            dialog.editors[name].set_value(value)
    QTest.keyClick(dialog, Qt.Key.Key_Escape if answers == "escape" else Qt.Key.Key_Return)
    if dialog.isVisible():
        Path(os.environ["REFUSAL_PATH"]).write_text(dialog.error_label.text(), encoding="utf-8")
        dialog.reject()


def answer_progress_window(window):
    if not window.windowFlags() & Qt.WindowType.WindowStaysOnTopHint:
        os.abort()
    if read_answers() == "cancel the work":
        QTest.keyClick(window, Qt.Key.Key_Escape)


def answer_review_dialog(dialog):
    dialog.activateWindow()
    QTest.qWaitForWindowActive(dialog)
    QTest.keyClicks(dialog, read_answers()["review keys"].lower())
    if dialog.isVisible():
        os.abort()


def answer_on_exec(dialog_class, answer):
    def execute_dialog(dialog):
        QTimer.singleShot(0, lambda: answer(dialog))
        return QDialog.exec(dialog)

    dialog_class.exec = execute_dialog


def run_server():
    answer_on_exec(OptionsDialog, answer_options_dialog)
    answer_on_exec(ProgressWindow, answer_progress_window)
    answer_on_exec(ReviewDialog, answer_review_dialog)
    webbrowser.open = Path(os.environ["OPENED_PATH"]).write_text
    runpy.run_module("pointprior.hosts.server", run_name="__main__")
