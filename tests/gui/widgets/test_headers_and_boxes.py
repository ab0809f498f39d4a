"""Numbers in headers, boxes and drop-downs are whole, marked as rounded, or left out."""

import h5py
import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QStyleOptionHeader

from h5studio.gui.compare.window import CompareWindow
from h5studio.gui.views.table import TableView
from h5studio.gui.widgets import grid
from h5studio.gui.widgets.controls import Choice
from h5studio.gui.widgets.records_table import Column, RowTable
from tests.gui.driving import select, settle, turn
from tests.gui.widgets.test_number_fitting import numbers_in

BILLION = 10**9


def test_the_grid_shows_an_index_whole_or_not_at_all(qtbot, workspace, tmp_path, monkeypatch):
    with h5py.File(tmp_path / "vast.h5", "w") as file:
        file.create_dataset("x", (BILLION, BILLION), "u1", chunks=(16, 16))
    qtbot.addWidget(view := TableView(workspace))
    view.show()
    view.present(select(workspace, tmp_path / "vast.h5", "/x"))
    view.land((BILLION - 1, BILLION - 9))
    settle(workspace)
    drawn = set()

    class Watched(QPainter):
        def drawText(self, area, flags, text):
            assert text == "…" or self.fontMetrics().horizontalAdvance(text) <= area.width()
            drawn.add(text)
            return area

    monkeypatch.setattr(grid, "QPainter", Watched)
    for width in range(330, 480, 6):
        view.grid.resize(width, 200)
        view.grid.grab()
    indexes = {f"{index:,}" for index in range(BILLION - 60, BILLION)}
    assert drawn - indexes <= {"0", "", "…"}
    assert "…" in drawn
    assert len(drawn & indexes) > 6


@pytest.mark.parametrize("is_scrolled", [False, True])
def test_a_column_title_keeps_its_number_whole(qtbot, is_scrolled):
    qtbot.addWidget(table := RowTable("Sums", [Column("up to 1,234,567", str)]))
    table.setFixedWidth(200)
    table.show()
    shown = set()
    for step in range(20, 200, 5):
        table.setColumnWidth(0, 400 if is_scrolled else step)
        table.setFixedWidth(step if is_scrolled else 200)
        table.horizontalHeader().initStyleOptionForIndex(option := QStyleOptionHeader(), 0)
        assert table.fontMetrics().horizontalAdvance(option.text) <= step
        shown |= numbers_in(option.text) or {""}
    assert shown == {"1,234,567", ""}


def test_compare_cuts_through_no_file_name_or_tolerance(qtbot, workspace, tmp_path):
    files = [tmp_path / f"checkpoint_after_{step}_steps_of_12345678.h5" for step in (1000, 25000)]
    window = CompareWindow(workspace, files)
    window.show()
    window.absolute.setText("0." + "0" * 40 + "15")
    window.absolute.clearFocus()
    assert window.absolute.shown_text() == "≈1.5e-41"
    for width in range(60, 300, 7):
        window.second.setFixedWidth(width)
        shown = window.second.shown_option().currentText
        assert numbers_in(shown) <= numbers_in(files[1].name)
        assert window.fontMetrics().horizontalAdvance(shown) < width - 15


def test_a_drop_down_opens_wide_enough_for_its_numbers(qtbot):
    title = "a" * 55 + " 1,234,567,890 rows"
    qtbot.addWidget(choice := Choice("Rows"))
    choice.offer([(title, 1)])
    choice.show()
    choice.showPopup()
    turn()
    assert numbers_in(choice.itemText(0)) == {"1,234,567,890"}
    assert choice.view().width() >= choice.fontMetrics().horizontalAdvance(choice.itemText(0))
    qtbot.keyClick(choice.view(), Qt.Key.Key_Escape)
