import csv
import io

import h5py
import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QScrollBar

from h5studio.core.errors import RefusedError
from h5studio.core.slicing import Slicing
from h5studio.edits.forms import Cells
from h5studio.gui.intents import ExplainReadOnly, PasteCells, TypeInCell
from h5studio.gui.widgets.cursor import typed_index
from tests.gui.driving import settle, text_of, wait_for

Key, CONTROL, SHIFT = Qt.Key, Qt.KeyboardModifier.ControlModifier, Qt.KeyboardModifier.ShiftModifier
LAST = 2_999_999_999


def copy_all(view, workspace, **options):
    QTest.keyClick(view.grid, Key.Key_A, CONTROL)
    view.commands.copy(**options)
    settle(workspace)
    return list(csv.reader(io.StringIO(QApplication.clipboard().text()), delimiter="\t"))


def go(view, text):
    view.go_to.setText(text)
    QTest.keyClick(view.go_to, Key.Key_Return)


def test_billions_of_rows_and_columns(look, workspace):
    view = look("/vast", "Table")
    QTest.keyClick(view.grid, Key.Key_End, CONTROL)
    wait_for(lambda: view.value.text() == "42")
    assert view.go_to.text() == f"[{LAST}, {LAST}]"
    assert view.grid.rect().contains(view.grid.area_of(LAST, LAST))
    top = view.grid.top
    view.down.triggerAction(QScrollBar.SliderAction.SliderSingleStepSub)
    assert view.grid.top == top - 1
    view.down.setSliderPosition(view.down.maximum() // 2)
    assert abs(view.grid.top - LAST // 2) < 100
    go(view, "2.5e9, 7")
    wait_for(lambda: view.value.text() == "1")
    assert workspace.cells.region == (range(2_500_000_000, 2_500_000_001), range(7, 8))
    assert len(view.sheet.area.rows) * len(view.sheet.area.columns) < 5000


def test_a_whole_vast_column_is_selected_at_once_but_not_copied(look, workspace, qtbot):
    view = look("/vast", "Table")
    header = view.grid.area_of(0, 2).center()
    header.setY(5)
    QTest.mouseClick(view.grid, Qt.MouseButton.LeftButton, pos=header)
    assert workspace.cells == Cells((range(LAST + 1), range(2, 3)), 0, 1)
    with qtbot.waitSignal(workspace.alert) as refusal:
        QTest.keyClick(view.grid, Key.Key_C, CONTROL)
    assert "Export" in refusal.args[0]


def test_values_are_exact_and_named(look, workspace):
    assert look("/wide").sheet.texts == [["18446744073709551615", "9223372036854775809", "0"]]
    assert look("/moods").sheet.texts[0][:3] == ["GLAD", "SAD", "CALM"]
    assert look("/matrix", "Table").sheet.odd == {(3, 4), (5, 6), (7, 8)}
    assert look("/grid/heat", "Table").sheet.rulers[0].texts[1] == "Rome"
    arrays = look("/arrays", "Table")
    go(arrays, "3, 1, 2")
    wait_for(lambda: arrays.value.text() == "23.0")
    assert workspace.cells == Cells((range(3, 4), range(1, 2), range(2, 3)), 1, 2)


def test_copy_pastes_into_a_spreadsheet_without_formulas(look, workspace):
    assert copy_all(look("/records"), workspace, headers=True) == [
        ["id", "at.x", "at.y", "name"],
        ["18446744073709551615", "1.5", "NaN", "'=SUM(A1)"],
        ["2", "3.0", "4.0", "b"],
    ]
    words = [row[0] for row in copy_all(look("/words"), workspace)]
    assert words == ["plain", "two\nlines", "a\tb", "'-1", 'say "hi"', "<b>é</b>"]


def test_copy_reads_what_is_not_on_screen(look, workspace, tmp_path):
    values = np.random.default_rng(1).normal(size=(400, 100))
    with h5py.File(tmp_path / "big.h5", "w") as file:
        file["x"] = values
    view = look("/x", "Table", file=tmp_path / "big.h5")
    assert np.array_equal(np.array(copy_all(view, workspace), float), values)


def test_transposing_keeps_the_current_element(look, workspace):
    view = look("/cube", "Table")
    go(view, "[2, 1, 5]")
    view.set_slicing(view.slicing.with_shown(0, 2))
    settle(workspace)
    assert (view.grid.selection.anchor, view.value.text()) == ((5, 1), "96.0")
    view.set_slicing(view.slicing.with_shown(1, 0))
    settle(workspace)
    assert (view.go_to.text(), view.value.text()) == ("[2, 1, 5]", "96.0")


def test_a_reference_is_followed(look, workspace):
    view = look("/references")
    assert view.sheet.texts == [["/loss", "(null)"]]
    QTest.keyClick(view.grid, Key.Key_Return)
    wait_for(lambda: workspace.subject.path == "/loss")


def test_typing_and_pasting_ask_for_edits(look, workspace, zoo):
    intents = []
    workspace.edit_requested.connect(intents.append)
    view = look("/records")
    editor = view.commands.editor
    QTest.keyClick(view.grid, Key.Key_Right)
    for finish in (Key.Key_Escape, Key.Key_Tab):
        QTest.keyClick(view.grid, Key.Key_7)
        QTest.keyClicks(editor, ".5")
        QTest.keyClick(editor, finish)
    QTest.keyClick(view.grid, Key.Key_F2)
    wait_for(editor.isVisible)
    assert editor.text() == "NaN"
    QTest.keyClick(editor, Key.Key_Return)  # unchanged, so no edit
    QTest.keyClick(view.grid, Key.Key_Up, SHIFT)
    QApplication.clipboard().setText("1\n2\n")
    QTest.keyClick(view.grid, Key.Key_V, CONTROL)
    assert intents == [
        TypeInCell(zoo, "/records", Cells((range(1),), 0, None, ("at.x",)), "7.5"),
        PasteCells(zoo, "/records", Cells((range(2),), 0, None, ("at.y",)), "1\n2\n"),
    ]


def test_other_formats_say_why_they_are_read_only(look, workspace, tmp_path, qtbot):
    np.save(tmp_path / "x.npy", np.arange(3))
    view = look("/array", file=tmp_path / "x.npy")
    with qtbot.waitSignal(workspace.edit_requested) as said:
        QTest.keyClick(view.grid, Key.Key_7)
    assert said.args == [ExplainReadOnly(tmp_path / "x.npy")]
    assert not view.commands.editor.isVisible()


def test_the_rest_of_a_damaged_dataset_can_be_reached(look, pane):
    view = look("/torn", "Table")
    assert "cannot be read" in text_of(pane)
    go(view, "-1")
    wait_for(lambda: view.value.text() == "3")
    assert "cannot be read" not in text_of(pane)


@pytest.mark.parametrize(
    ("text", "shape", "index"),
    [
        ("1,200", (5000,), (1200,)),
        ("1,200", (5000, 300), (1, 200)),
        ("1,200,000", (10**7, 300), (1_200_000, 0)),
        ("1,200, 5", (5000, 300), (1200, 5)),
        ("[−1 2]", (5, 3), (4, 2)),
        ("(1e3,)", (5000,), (1000,)),
        ("2, 3", (9, 5, 5), (0, 2, 3)),
        ("9007199254740993", (2**60,), (2**53 + 1,)),
    ],
)
def test_indices_as_people_type_them(text, shape, index):
    assert typed_index(text, Slicing.of(shape, range(len(shape))[-2:])) == index


@pytest.mark.parametrize("text", ["", "x", "1.5", "1, 2, 3", "5", "-6", "1e99", "1:3"])
def test_a_wrong_index_is_explained(text):
    with pytest.raises(RefusedError):
        typed_index(text, Slicing.of((5, 5), (0, 1)))
