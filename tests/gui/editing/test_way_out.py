"""Unsaved edits outlive whatever happens to their file, and Delete keeps to the focus."""

import json
import shutil
import sys
import time

import h5py
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QFileDialog, QLineEdit, QWidget

from h5studio.gui.editing import original
from h5studio.gui.panels.attributes import AttributesPanel
from h5studio.gui.wizards.fields import FileList
from h5studio.workers.calls import call
from tests.gui.driving import select, settle, shown, wait_for, wait_until_let_go
from tests.gui.editing.test_editing import answer, choose_file, do, labels, submit


def write(file, values):
    with h5py.File(file, "w", locking=False) as h5:
        h5["x"] = values
        h5["x"].attrs["unit"] = "m"
        h5["y"] = values


def read(file):
    with h5py.File(file) as h5:
        return h5["x"][:].tolist(), h5["y"][:].tolist()


@pytest.fixture
def window(bare_window):
    """Views take long to build and to fill, and saving has no need of them."""
    return bare_window


@pytest.fixture
def edited(window, tmp_path):
    def edit():
        write(file := tmp_path / "a.h5", [1.0, 2.0])
        select(window.workspace, file, "/x")
        do(window, "scale")
        submit(window, Factor="10")
        assert labels(window, file)
        wait_for(lambda: "h5studio-original" not in str(original.threading.enumerate()))
        wait_until_let_go(window.workspace)
        return file

    return edit


def overwrite(file):
    write(other := file.with_name("other.h5"), [5.0, 6.0, 7.0])
    shutil.copyfile(other, file)


def replace(file):
    write(other := file.with_name("other.h5"), [5.0, 6.0])
    other.replace(file)


def remove(file):
    file.unlink()


@pytest.mark.parametrize(
    ("fate", "most", "name"),
    [
        (overwrite, 1 << 20, "b.h5"),
        (remove, 1 << 20, "a.h5"),
        (replace, 0, "b.h5"),
        (remove, 0, "b.h5"),
    ],
)
def test_quitting_saves_the_file_as_it_was_edited(window, edited, monkeypatch, fate, most, name):
    if not most and sys.platform != "linux":
        pytest.skip("holds a large file by its descriptor")
    monkeypatch.setattr(original, "MOST_COPIED_BYTES", most)
    fate(file := edited())
    if fate is remove:
        do(window, "reload")
        assert "moved or deleted" in answer(window, "OK")
    window.close()
    answer(window, "Save")
    assert ("moved or deleted" in answer(window, "Save As…")) == (fate is remove)
    dialog = shown(window, QFileDialog)
    dialog.findChild(QLineEdit, "fileNameEdit").setText(str(file.with_name(name)))
    dialog.accept()
    wait_for(lambda: not window.isVisible())
    assert read(file.with_name(name)) == ([10, 20], [1, 2])


def test_new_contents_are_used_only_when_asked_for(window, edited, monkeypatch):
    monkeypatch.setattr(original, "MOST_COPIED_BYTES", 0)
    overwrite(file := edited())
    do(window, "delete")
    assert "changed or gone" in answer(window, "OK")
    do(window, "save-as")
    answer(window, "Save a List of the Edits…")
    choose_file(window, listed := file.with_name("edits.json"))
    (change,) = json.loads(listed.read_text())[0]["changes"]
    assert (change["path"], change["factor"]) == ("/x", "10")
    do(window, "save-as")
    answer(window, "Make Them in the New Contents…")
    choose_file(window, file.with_name("b.h5"))
    assert read(file.with_name("b.h5")) == ([50, 60, 7], [5, 6, 7])


def test_reloading_takes_edits_over_only_once_that_is_agreed(window, edited):
    overwrite(file := edited())
    window.workspace.reload(file)  # as a wizard does for its output
    do(window, "reload")
    answer(window, "Cancel")
    do(window, "save")
    assert "was not saved" in answer(window, "Cancel")
    assert read(file) == ([5, 6, 7], [5, 6, 7])
    wait_for(window.central_area.alerts.isVisible)
    do(window, "reload")
    answer(window, "Take Them Over")
    assert not window.central_area.alerts.isVisible()
    do(window, "save")
    wait_for(lambda: not labels(window, file))
    assert read(file) == ([50, 60, 7], [5, 6, 7])


def test_redo_brings_no_edit_into_other_contents(window, edited):
    file = edited()
    do(window, "undo")
    assert window.editor.history(file).redo_label
    overwrite(file)
    wait_for(lambda: window.workspace.files[file].stamps[0].is_current())
    window.editor.redo()
    assert not labels(window, file)


def test_a_change_during_a_job_is_told_after_it(window, edited):
    file = edited()
    window.workspace.backend.start(call(time.sleep, 2), "Other work")
    overwrite(file)
    wait_for(window.central_area.alerts.isVisible)


def press_delete(window):
    QTest.keyClick(window.windowHandle(), Qt.Key.Key_Delete)
    settle(window.workspace)


def test_delete_acts_on_the_focus_alone(window, tmp_path):
    list(window.add_views())
    write(file := tmp_path / "a.h5", [1.0, 2.0])
    select(window.workspace, file, "/x")
    window.activateWindow()
    wait_for(window.isActiveWindow)
    for widget in window.findChildren(QWidget):
        if widget.isVisible() and widget.focusPolicy() != Qt.FocusPolicy.NoFocus:
            widget.setFocus()
            if QApplication.focusWidget() is not window.tree:
                press_delete(window)
                assert not labels(window, file), widget
    for widget in (
        window.details.statistics.histogram,
        window.details.statistics.status,
        window.pane,
    ):
        window.tree.setFocus()
        at = widget.mapTo(window, widget.rect().center())
        QTest.mouseClick(window.windowHandle(), Qt.MouseButton.LeftButton, pos=at)
        assert not window.tree.hasFocus(), widget

    panel = shown(window, AttributesPanel)
    panel.choose("unit")
    panel.table.setFocus()
    for _ in range(3):  # the list vanishes with its last row, and the focus moves on
        press_delete(window)
    assert len(labels(window, file)) == 1
    window.tree.setFocus()
    press_delete(window)
    assert labels(window, file)[1:] == ["Delete /x"]
    window.editor.panel.list.setFocus()
    press_delete(window)
    assert len(labels(window, file)) == 1


def test_delete_takes_a_file_off_a_wizards_list(qtbot, tmp_path):
    qtbot.addWidget(files := FileList("Files"))
    files.add([tmp_path / "a", tmp_path / "b"])
    files.show()
    files.activateWindow()
    files.view.setFocus()
    wait_for(files.view.hasFocus)
    files.view.setCurrentItem(files.view.topLevelItem(0))
    QTest.keyClick(files.windowHandle(), Qt.Key.Key_Delete)
    assert files.files() == [tmp_path / "b"]
