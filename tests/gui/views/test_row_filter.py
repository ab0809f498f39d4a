import h5py
import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QMessageBox

from h5studio.gui.views.table import TableView
from h5studio.gui.wizards.select import SelectWizard
from tests.gui.driving import finish, planned, select, settle, shown, wait_for

LABELS = np.arange(40) % 10


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with h5py.File(tmp_path / "a.h5", "w") as h5:
        h5["t"] = np.rec.fromarrays([[3, np.nan, 1, 2, 1], [10, 11, 12, 13, 14]], names="w,n")
        h5["train/images"] = np.repeat(np.arange(100, 140, dtype="u1"), 784).reshape(40, 784)
        h5["train/labels"], h5["test/labels"] = LABELS, LABELS[:7]
    return tmp_path / "a.h5"


def apply(view, text):
    view.filter.field.setText(text)
    QTest.keyClick(view.filter.field, Qt.Key.Key_Return)
    settle(view.workspace)


def test_a_sorted_table_copies_and_edits_the_files_rows(look, workspace, file, qtbot, tmp_path):
    view = look("/t", "Table", file)
    header = QPoint(view.grid.area_of(0, 0).center().x(), 5)
    QTest.mouseDClick(view.grid, Qt.MouseButton.LeftButton, pos=header)
    settle(workspace)
    apply(view, "n != 13")
    assert [view._title(0, place) for place in range(4)] == ["2", "4", "0", "1"]
    view.grid.select_all()
    QTest.mousePress(view.grid, Qt.MouseButton.RightButton, pos=header)
    view.commands.copy()
    settle(workspace)
    assert QApplication.clipboard().text() == "1.0\t12\n1.0\t14\n3.0\t10\nNaN\t11\n"
    view.land((4,))
    settle(workspace)
    assert (view.grid.selection.anchor, view.go_to.text()) == ((1, 0), "[4]")
    with qtbot.assertNotEmitted(workspace.edit_requested), qtbot.waitSignal(workspace.alert):
        view.commands.paste()
    view.commands.edit("9")
    with qtbot.waitSignal(workspace.edit_requested) as asked:
        QTest.keyClick(view.commands.editor, Qt.Key.Key_Return)
    assert asked.args[0].cells.region == (range(4, 5),)
    view.filter.sort(1)
    view.filter.cancel()
    settle(workspace)
    assert view.filter.applied.column == 0
    view.land((3,))
    settle(workspace)
    assert (view.filter.order, view.grid.selection.anchor[0]) == (None, 3)
    assert not [*(tmp_path / "cache").rglob("*.partial")]


def test_the_gallery_shows_the_sevens_of_flat_images_and_writes_them(look, workspace, file):
    view = look("/train/images", file=file)
    assert view.shapes.currentText() == "28 × 28"
    apply(view, "labels == 77")
    assert "No picture passes" in view.placeholder.text()
    apply(view, "7")
    assert (view.items, view.gallery.captions) == ([7, 17, 27, 37], ["7"] * 4)
    assert [image.pixelColor(0, 0).red() for image in view.gallery.images] == [107, 117, 127, 137]
    view.shapes.setEditText("8 x 98")
    QTest.keyClick(view.shapes.lineEdit(), Qt.Key.Key_Return)
    wait_for(lambda: view.gallery.images[0].width() == 98)
    view.filter.write.click()
    wizard = workspace.window.findChild(SelectWizard)
    planned(wizard)
    finish(wizard)
    with h5py.File(wizard.outcome.outputs[0]) as h5:
        assert h5["train/images"][:, 0].tolist() == [107, 117, 127, 137]


def test_two_columns_plot_against_each_other(look, file):
    view = look("/t", "Scatter", file)
    assert (view.points.x.tolist(), view.points.y.tolist()) == ([3, 1, 2, 1], [10, 12, 13, 14])
    assert view.note.text() == "All 5 rows. 1 with NaN or Inf left out."


def test_the_menu_sorts_and_filling_is_then_refused(window, file):
    select(workspace := window.workspace, file, "/t")
    view = shown(window, TableView)
    settle(workspace)
    view.grid.customContextMenuRequested.emit(QPoint(view.grid.area_of(0, 1).center().x(), 5))
    menu = QApplication.activePopupWidget()
    next(item for item in menu.actions() if item.text() == "Sort Descending by n").trigger()
    menu.close()
    settle(workspace)
    assert view.sheet.numbers == [4, 3, 2, 1, 0]
    window.bars.actions["fill"].trigger()
    assert "not available" in shown(window, QMessageBox).text()


def test_sorted_text_keeps_its_rows_scale(look, workspace, file):
    with h5py.File(file, "a") as h5:
        h5["words"], h5["years"] = ["b", "", "c", "a"], [2001, 2002, 2003, 2004]
        h5["words"].dims[0].attach_scale(h5["years"])
    view = look("/words", "Table", file)
    view.sort_by(0)
    settle(workspace)
    assert view.sheet.texts == [["a", "b", "c", ""]]
    assert [view._title(0, place) for place in range(2)] == ["3: 2004", "0: 2001"]
