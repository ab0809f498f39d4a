"""Editing through the real widgets, with plain h5py to say what was saved."""

import os
import shutil

import h5py
import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QApplication,
    QComboBox,
    QFileDialog,
    QLineEdit,
    QMessageBox,
    QPushButton,
)

from h5studio.gui.editing.attribute_form import likely_type
from h5studio.gui.editing.form import Form
from h5studio.gui.intents import MoveObjects
from h5studio.gui.panels.attributes import AttributesPanel
from h5studio.gui.views.table import TableView
from h5studio.gui.wizards.convert import ConvertWizard
from tests.gui.driving import select, settle, shown, text_of, wait_for, wait_until_let_go
from tests.samples import DEMO


@pytest.fixture
def path(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["g/x"] = np.arange(6, dtype="u1").reshape(2, 3)
        file["g/w"] = [1.0, np.nan, np.inf]
        file["g"].attrs["config"] = '{"units": 4}'
        file.create_group("h")
    return tmp_path / "a.h5"


def do(window, action):
    window.bars.refresh()
    assert window.bars.actions[action].isEnabled()
    window.bars.actions[action].trigger()
    settle(window.workspace)


def submit(window, **fields):
    form = shown(window, Form)
    for name, text in fields.items():
        field = form.findChild(QLineEdit, name.replace("_", " "))
        if field:
            field.setText(text)
        else:
            box = form.findChild(QComboBox, name.replace("_", " "))
            box.setCurrentIndex(box.findText(text, Qt.MatchFlag.MatchStartsWith))
    form.button.click()
    settle(window.workspace)
    return form


def answer(window, title):
    box = shown(window, QMessageBox)
    text = box.text()
    next(button for button in box.buttons() if button.text() == title).click()
    settle(window.workspace)
    return text


def choose_file(window, file):
    dialog = shown(window, QFileDialog)
    dialog.findChild(QLineEdit, "fileNameEdit").setText(str(file))
    dialog.accept()
    settle(window.workspace)


def labels(window, file):
    return [step.label for step in window.workspace.files[file].document.changes]


def table_of(window, file, path):
    select(window.workspace, file, path)
    window.pane.choose("Table")
    settle(window.workspace)
    return shown(window, TableView)


def type_in(window, table, cell, text):
    table.land(cell)
    settle(window.workspace)
    QTest.keyClick(table.grid, text[0])
    field = shown(table.grid, QLineEdit)
    QTest.keyClicks(field, text[1:])
    QTest.keyClick(field, Qt.Key.Key_Return)


def test_type_paste_undo_redo_and_save(window, path, qtmodeltester):
    old = path.read_bytes()
    table = table_of(window, path, "/g/x")
    type_in(window, table, (0, 0), "-1")
    assert "-1 does not fit uint8" in answer(window, "OK")
    refused = shown(table.grid, QLineEdit)
    assert (refused.selectedText(), table.grid.selection.anchor) == ("-1", (0, 0))
    QTest.keyClicks(refused, "200")
    QTest.keyClick(refused, Qt.Key.Key_Return)
    settle(window.workspace)
    assert "200" in text_of(window.details)
    table.land((1, 1))
    QGuiApplication.clipboard().setText("7\t8\n")
    QTest.keyClick(table.grid, Qt.Key.Key_V, Qt.KeyboardModifier.ControlModifier)
    settle(window.workspace)
    assert labels(window, path) == ["Set /g/x[0, 0] to 200", "Paste 2 values into /g/x"]
    assert window.workspace.files[path].marks == {"/g/x"}
    assert window.isWindowModified()
    assert "2 unsaved edits" in text_of(window.editor.panel)
    qtmodeltester.check(window.editor.panel.steps)
    do(window, "undo")
    do(window, "undo")
    assert window.editor.panel.isHidden()
    do(window, "redo")
    do(window, "redo")
    assert path.read_bytes() == old
    type_in(window, table, (0, 2), "9")
    do(window, "save")  # before that last edit has been checked
    with h5py.File(path) as file:
        assert file["g/x"][:].tolist() == [[200, 1, 9], [3, 7, 8]]
    assert not window.isWindowModified()
    assert not window.bars.actions["undo"].isEnabled()


def test_attributes_and_recipes(window, path):
    select(window.workspace, path, "/g")
    panel = window.findChild(AttributesPanel)
    panel.choose("config")
    panel.edit.click()
    form = shown(window, Form)
    form.value.setPlainText('{"units": }')
    assert "not valid JSON" in submit(window).problem.text()
    form.value.setPlainText('{\n "units": 8\n}')
    submit(window, Name="settings")
    panel.add.click()
    QTest.keyClicks(shown(window, Form).value, "0.25")
    submit(window, Name="rate")
    select(window.workspace, path, "/g/w")
    do(window, "replace-nan")
    submit(window, NaN_with="-1")
    do(window, "scale")
    assert "not a number" in submit(window, Factor="twice").problem.text()
    submit(window, Factor="2")
    select(window.workspace, path, "/g/x")
    do(window, "fill")
    submit(window, Value="5", Apply_to="The whole")
    do(window, "fill")
    submit(window, Value="6", Apply_to="The whole")
    pending = window.editor.panel
    pending.list.setCurrentIndex(pending.steps.index(pending.steps.rowCount() - 1, 0))
    pending.discard.click()
    do(window, "save")
    with h5py.File(path) as file:
        assert dict(file["g"].attrs) == {"settings": '{"units": 8}', "rate": 0.25}
        assert file["g/w"][:].tolist() == [2, -2, 0]
        assert (file["g/x"][:] == 5).all()


def test_objects(window, path):
    workspace = window.workspace
    select(workspace, path, "/h")
    do(window, "new-group")
    assert "is taken" in submit(window, Name="/g").problem.text()
    submit(window, Name="inner")
    assert workspace.subject.path == "/h/inner"
    do(window, "new-dataset")
    submit(window, Name="d", Shape="2 x 2", Type="int8")
    do(window, "new-link")
    submit(window, Name="/link", Target="/g/w")
    select(workspace, path, "/g/x")
    do(window, "duplicate")
    do(window, "rename")
    submit(window, Name_or_path="y")
    assert workspace.subject.path == "/g/y"
    workspace.edit_requested.emit(MoveObjects(((path, "/g/y"),), path, "/h"))
    settle(workspace)
    select(workspace, path, "/g")
    do(window, "delete")
    assert "The link /link will be broken" in answer(window, "Cancel")
    assert workspace.subject.path == "/g"
    do(window, "delete")
    answer(window, "Do it anyway")
    np.save(data := path.with_name("data.npy"), [[4.5, 6]])
    select(workspace, path, "/")
    do(window, "import")
    choose_file(window, data)
    assert "1 × 2, float64" in text_of(shown(window, Form))
    submit(window)
    do(window, "save")
    with h5py.File(path) as file:
        assert set(file) == {"h", "link", "data"}
        assert (file["h/inner/d"].dtype, file["h/y"][1, 2], file["data"][0, 0]) == ("i1", 5, 4.5)


def test_an_ambiguous_table_is_settled_in_the_dialog(window, path):
    (data := path.with_name("t.csv")).write_text("a;b\n1,234;2,500\n")
    select(window.workspace, path)
    do(window, "import")
    choose_file(window, data)
    form = submit(window)
    assert "Decimal mark" in form.problem.text()
    form.csv.decimal.setCurrentText("Comma")
    submit(window)
    do(window, "save")
    with h5py.File(path) as file:
        assert file["t"][:].tolist() == [[1.234, 2.5]]


def test_moving_between_files_cannot_lose_the_data(window, path):
    other = shutil.copyfile(path, path.with_name("b.h5"))
    select(window.workspace, path, "/g")
    do(window, "copy")
    select(window.workspace, other, "/h")
    do(window, "paste")
    select(window.workspace, path, "/g")
    do(window, "delete")
    do(window, "save")
    answer(window, "Save both")
    with h5py.File(path) as first, h5py.File(other) as second:
        assert ("g" in first, second["h/g/x"][1, 2]) == (False, 5)


def test_renaming_a_keras_layer_offers_to_follow(window, tmp_path):
    path = shutil.copyfile(DEMO / "shared_fold0.h5", tmp_path / "fold.h5")
    with h5py.File(path) as file:
        first, *others = file.attrs["layer_names"]
    select(window.workspace, path, f"/{first}")
    do(window, "rename")
    submit(window, Name_or_path="start")
    answer(window, "Update them")
    do(window, "save")
    with h5py.File(path) as file:
        assert list(file.attrs["layer_names"]) == ["start", *others]


@pytest.mark.parametrize(
    ("obstacle", "message"),
    [(lambda p: os.utime(p, (1, 1)), "has changed"), (lambda p: p.chmod(0o444), "read-only")],
)
def test_a_failed_save_keeps_the_edits_and_offers_another_name(window, path, obstacle, message):
    select(window.workspace, path, "/h")
    do(window, "delete")
    obstacle(path)
    do(window, "save")
    assert labels(window, path) == ["Delete /h"]
    assert message in answer(window, "Save As…")
    choose_file(window, copy := path.with_name("b.h5"))
    assert list(window.workspace.files) == [copy]
    with h5py.File(path) as old, h5py.File(copy) as new:
        assert (set(old), set(new)) == ({"g", "h"}, {"g"})


def test_closing_and_reverting_ask_first(window, path):
    select(window.workspace, path, "/h")
    do(window, "delete")
    do(window, "revert")
    answer(window, "Revert")
    assert labels(window, path) == []
    select(window.workspace, path, "/g")
    do(window, "delete")
    window.close()
    assert "before quitting" in answer(window, "Cancel")
    assert window.isVisible()
    do(window, "close")
    answer(window, "Save")
    assert not window.workspace.files
    with h5py.File(path) as file:
        assert set(file) == {"h"}


def test_cancelling_a_save_and_compacting(window, path):
    with h5py.File(path, "r+") as file:
        file["big"] = np.ones(300_000)
        file["last"] = np.ones(1000)
        file.create_dataset("vast", (10**11,), "u1", chunks=(10**6,), compression=1)
    os.link(path, twin := path.with_name("twin.h5"))  # so that it is saved in place
    old = path.read_bytes()
    select(window.workspace, path, "/vast")
    do(window, "fill")
    submit(window, Value="1", Apply_to="The whole")
    window.bars.actions["save"].trigger()
    wait_for(lambda: path.stat().st_size > len(old) + 10_000)
    window.workspace.backend.jobs[0].cancel()
    settle(window.workspace)
    assert path.read_bytes() == old
    do(window, "undo")
    wait_until_let_go(window.workspace)
    twin.unlink()
    select(window.workspace, path, "/big")
    do(window, "delete")
    do(window, "save")
    next(b for b in window.alerts.findChildren(QPushButton) if b.text() == "Compact It").click()
    settle(window.workspace)
    assert path.stat().st_size < 100_000


def test_other_formats_say_why_not(window, tmp_path):
    np.save(tmp_path / "a.npy", [1])
    table = table_of(window, tmp_path / "a.npy", "/array")
    do(window, "delete")
    assert "Convert it to HDF5" in answer(window, "OK")
    QTest.keyClick(table.grid, "7")
    assert "read-only" in answer(window, "Convert…")
    wait_for(lambda: any(isinstance(w, ConvertWizard) for w in QApplication.topLevelWidgets()))


def test_cells_of_an_array_type(window, tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", (3,), ("i2", (4,)))
    table = table_of(window, path, "/x")
    type_in(window, table, (1, 2), "7")
    table.land((2, 1))
    QGuiApplication.clipboard().setText("8\t9\n")
    QTest.keyClick(table.grid, Qt.Key.Key_V, Qt.KeyboardModifier.ControlModifier)
    do(window, "save")
    with h5py.File(path) as file:
        assert file["x"][()].tolist() == [[0, 0, 0, 0], [0, 0, 7, 0], [0, 8, 9, 0]]


def test_a_dotted_block_is_renamed_with_all_its_tensors(window, tmp_path):
    names = [f"{block}.{n}.{role}" for block in "ab" for n in "01" for role in ("weight", "bias")]
    np.savez(path := tmp_path / "a.npz", **{n: np.ones((2, 2) if "w" in n else 2) for n in names})
    type_in(window, table_of(window, path, "/a.0.weight"), (0, 1), "5")
    wait_for(lambda: "//a" in window.workspace.outlines.of(path).entries)
    window.workspace.go_to(path, "//a")
    settle(window.workspace)
    do(window, "rename")
    submit(window, Name="trunk")
    wait_for(lambda: window.workspace.place == (path, "//trunk"))
    select(window.workspace, path, "/")
    do(window, "new-group")
    assert "nothing can be added" in answer(window, "OK")
    do(window, "save")
    with np.load(path) as saved:
        assert saved.files == [name.replace("a.", "trunk.") for name in names]
        assert saved["trunk.0.weight"].tolist() == [[1, 5], [1, 1]]


def test_the_type_follows_what_is_typed():
    texts = "12", "[1, 2.5]", "1e-3", "true", "007", "1.2.3", ""
    assert " ".join(map(likely_type, texts)) == "int64 float64 float64 bool text text text"
