"""The dialogs in this process, driven by mouse and keyboard."""

import os
import sys
import types

import numpy as np
import pytest
from PySide6 import QtWidgets
from PySide6.QtCore import Qt

import pointprior
from pointprior.hosts.resources import remember_user_resources
from pointprior.knowledge.loader import load_knowledge
from pointprior.runtime.resources import locate_resource
from pointprior.stages.registry import STAGES
from pointprior_bridge.discovery import find_engine, record_engine
from pointprior_cloudcompare.child.dialogs.session import DIALOGS, create_dialog
from pointprior_cloudcompare.child.remote_cloud import RemoteCloud
from pointprior_cloudcompare.exchange import save_requested_array
from pointprior_cloudcompare.host_cloud import wrap_entity
from support.clouds import label_by_argmax
from support.fake_cloudcompare import FakePyccCloud, Field213
from support.hosts import isolate_settings

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
TIMEOUT_MILLISECONDS = 120_000


@pytest.fixture
def open_dialog(qtbot, simulated_truth, tmp_path, monkeypatch):
    isolate_settings(monkeypatch, tmp_path)
    record_engine(sys.executable)
    entity = FakePyccCloud(label_by_argmax(simulated_truth), Field213, name="<b>tile</b>")
    entity.addScalarField("pointprior_labels", simulated_truth.labels)
    entity.metadata["pointprior.units"] = "m"
    cloud = wrap_entity(entity)
    job = types.SimpleNamespace(
        directory=tmp_path,
        parameters={"clouds": [cloud.describe()]},
        send_request=lambda name, **request: save_requested_array(cloud, request, tmp_path),
    )

    def show_dialog(action):
        dialog = create_dialog(action, [RemoteCloud(job, 0)])
        qtbot.addWidget(dialog)
        dialog.show()
        return dialog

    return show_dialog


def list_item_values(editor):
    return [editor.combo_box.itemData(index) for index in range(editor.combo_box.count())]


@pytest.mark.parametrize("action", sorted({*STAGES, *DIALOGS} - {"settings"}))
def test_every_editor_has_help_and_keyboard_focus(action, open_dialog, qtbot):
    dialog = open_dialog(action)
    dialog.button_box.button(QtWidgets.QDialogButtonBox.StandardButton.Help).click()
    help_text = dialog.findChild(QtWidgets.QTextBrowser).toPlainText()
    for name, editor in dialog.editors.items():
        assert len(editor.widget.toolTip()) > 15
        assert dialog.options[name]["title"] in help_text
        assert (editor.widget.focusProxy() or editor.widget).focusPolicy().value & Qt.FocusPolicy.TabFocus.value
    assert dialog.header_label.textFormat() == Qt.TextFormat.PlainText
    qtbot.keyClick(dialog, Qt.Key.Key_Escape)
    assert not dialog.isVisible()


def test_invalid_value_keeps_dialog_open_and_valid_ones_are_remembered(open_dialog, qtbot):
    dialog = open_dialog("classify")
    assert not dialog.advanced_toggle.isChecked()
    qtbot.keyClicks(dialog.editors["device"].widget, "gpu")
    qtbot.keyClick(dialog, Qt.Key.Key_Return)
    assert dialog.isVisible()
    assert "device" in dialog.error_label.text()

    dialog.editors["device"].set_value("cpu")
    class_list = dialog.editors["lock"].widget
    class_list.setCurrentRow(1)
    assert class_list.currentItem().text() == "2  ground"
    qtbot.keyClick(class_list, Qt.Key.Key_Space)
    qtbot.keyClick(dialog, Qt.Key.Key_Return)
    assert not dialog.isVisible()
    next_dialog = open_dialog("classify")
    assert next_dialog.get_values() == {"model": "default", "device": "cpu", "lock": [2]}
    assert next_dialog.advanced_toggle.isChecked()


def test_presets_and_class_names_follow_model(open_dialog, tmp_path):
    user_model_path = tmp_path / "mine.safetensors"
    user_model_path.write_bytes(locate_resource("model", "hessigheim").read_bytes())
    remember_user_resources({"model": user_model_path})
    dialog = open_dialog("classify")
    knowledge_editor = dialog.editors["knowledge"]
    assert "asprs" in list_item_values(knowledge_editor)
    assert "hessigheim" not in list_item_values(knowledge_editor)
    knowledge_editor.set_value("asprs")
    assert load_knowledge("asprs").description[:20] in knowledge_editor.combo_box.currentText()

    assert str(user_model_path) in list_item_values(dialog.editors["model"])
    dialog.editors["model"].set_value(str(user_model_path))
    assert "asprs" not in list_item_values(knowledge_editor)
    assert "hessigheim" in list_item_values(knowledge_editor)
    assert "knowledge" not in dialog.get_values()
    assert dialog.editors["lock"].widget.item(1).text() == "2  vehicle"


def test_existing_output_is_replaced_only_after_confirmation(open_dialog, tmp_path, monkeypatch):
    dialog = open_dialog("fit")
    (tmp_path / "mine.toml").touch()
    dialog.editors["output"].set_value(tmp_path / "mine")
    for answer in (QtWidgets.QMessageBox.StandardButton.No, QtWidgets.QMessageBox.StandardButton.Yes):
        assert dialog.isVisible()
        assert "overwrite" not in dialog.get_values()
        monkeypatch.setattr(QtWidgets.QMessageBox, "question", lambda *_, answer=answer: answer)
        dialog.accept()
    assert not dialog.isVisible()
    assert dialog.get_values()["overwrite"]


def test_table_slider_and_rules_edit_knowledge(open_dialog, qtbot, tmp_path, monkeypatch):
    dialog = open_dialog("refine")
    table = dialog.cost_table
    assert "knowledge" not in dialog.get_values()
    assert "probabilities for" in dialog.header_label.text()
    while table.item(0, 5).text() != "20":
        cell_centre = table.visualItemRect(table.item(5, 0)).center()
        qtbot.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, pos=cell_centre)
    table.setCurrentCell(1, 2)
    qtbot.keyClick(table, "3")
    qtbot.keyClick(table.indexWidget(table.currentIndex()), Qt.Key.Key_Return)
    qtbot.waitUntil(lambda: table.item(2, 1).text() == "3")
    qtbot.keyClick(dialog.strength_editor.slider, Qt.Key.Key_End)

    qtbot.keyClicks(dialog.rule_editor.text_edit, "2: heigth(x) > 1.5 -> !class_4(x)")
    expected_status = "column 4: unknown feature or dimension 'heigth'; did you mean 'height'?"
    assert expected_status in dialog.rule_editor.status_label.text()
    dialog.accept()
    assert dialog.isVisible()
    dialog.rule_editor.text_edit.setPlainText("2: height(x) > 1.5 -> !class_4(x)")
    qtbot.waitUntil(lambda: "points change" in dialog.preview.caption_label.text(), timeout=TIMEOUT_MILLISECONDS)
    before_image, after_image = (label.pixmap().toImage() for label in dialog.preview.view.image_labels)
    assert before_image != after_image

    knowledge = dialog.get_values()["knowledge"]
    costs = knowledge.smoothing.build_pair_costs(knowledge.scheme, dialog.codes)
    np.testing.assert_array_equal([costs[0, 5], costs[5, 0], costs[1, 2]], [20, 20, 3])
    assert knowledge.smoothing.strength == 1000
    assert knowledge.rules[0].weight == 2
    monkeypatch.setattr(QtWidgets.QFileDialog, "exec", lambda _: True)
    monkeypatch.setattr(QtWidgets.QFileDialog, "selectedFiles", lambda _: [str(tmp_path / "saved.toml")])
    dialog.save_button.click()
    dialog.accept()
    assert load_knowledge(tmp_path / "saved.toml") == knowledge
    assert open_dialog("refine").cost_table.item(1, 2).text() == "3"


def test_preset_is_loaded_and_invalid_file_is_refused(open_dialog, tmp_path, monkeypatch):
    dialog = open_dialog("refine")
    dialog.knowledge_editor.set_value("asprs")
    assert dialog.cost_table.verticalHeaderItem(1).text() == "2  ground"
    assert dialog.get_values()["knowledge"] == "asprs"
    assert "height(x)" in dialog.rule_editor.text_edit.toPlainText()
    (tmp_path / "bad.toml").write_text("[smoothing]\nstrenght = 1")
    monkeypatch.setattr(QtWidgets.QFileDialog, "getOpenFileName", lambda *_: (str(tmp_path / "bad.toml"), ""))
    dialog.knowledge_editor.browse_button.click()
    dialog.accept()
    assert dialog.isVisible()
    assert "did you mean 'strength'" in dialog.error_label.text()


def test_settings_show_self_test_and_refuse_broken_engine(open_dialog, qtbot, tmp_path):
    dialog = open_dialog("settings")
    qtbot.waitUntil(lambda: "self-test: passed" in dialog.status_view.toPlainText(), timeout=TIMEOUT_MILLISECONDS)
    assert pointprior.__version__ in dialog.status_view.toPlainText()
    dialog.editors["engine"].set_value(tmp_path / "python")
    dialog.accept()
    assert dialog.isVisible()
    assert "does not start" in dialog.status_view.toPlainText()
    assert str(find_engine()) == sys.executable
