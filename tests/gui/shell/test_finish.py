"""What makes the window one product: keys, menus, wording."""

import h5py
import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QMenu

from h5studio.gui.actions.command_palette import CommandPalette
from h5studio.gui.compare.window import CompareWindow
from h5studio.gui.editing.attribute_form import AttributeDialog
from h5studio.gui.intents import EditAttribute
from h5studio.gui.tree import appearance
from h5studio.gui.wizards.split import SplitWizard
from tests.gui.driving import drop, select, settle, shown, wait_for


@pytest.fixture
def file(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as h5:
        h5["images"] = np.zeros((2000, 28, 28), "u1")
        h5["w"] = np.eye(4)
        h5["w"].attrs["rate"] = 0.1
    return tmp_path / "a.h5"


def test_dropped_files_are_never_taken_as_moved(window, file):
    either = Qt.DropAction.MoveAction | Qt.DropAction.CopyAction
    for target in (CompareWindow(window.workspace, []), SplitWizard(window.workspace, []), window):
        target.show()
        assert drop(target, [file], actions=either) == Qt.DropAction.CopyAction


def test_back_is_offered_after_the_first_step(window, file):
    select(window.workspace, file)
    select(window.workspace, file, "/w")
    assert window.bars.actions["back"].isEnabled()


def test_a_click_leads_back_from_a_path_that_is_not_there(window, file):
    select(window.workspace, file, "/nowhere")
    at = window.tree.visualRect(window.tree.currentIndex()).center()
    QTest.mouseClick(window.tree.viewport(), Qt.MouseButton.LeftButton, pos=at)
    settle(window.workspace)
    assert window.workspace.subject.path == "/" and window.workspace.selection == [(file, "/")]


def test_the_palette_puts_names_that_begin_so_first(window, file):
    select(window.workspace, file)
    palette = CommandPalette(window, window.bars)
    palette.query.setText("av")
    assert palette.matches.topLevelItem(0).text(0).strip() == "Average Models"


def test_a_context_menu_offers_what_suits_its_row(window, file):
    def offered(path):
        select(window.workspace, file, path)
        window.tree.customContextMenuRequested.emit(QPoint())
        menu = shown(window, QMenu)
        names = {action.objectName() for action in menu.actions()}
        menu.close()
        return names & {"average", "close", "new-group", "export", "fill"}

    assert offered("/") == {"average", "close", "new-group"}
    assert offered("/w") == {"export", "fill"}


def test_tab_crosses_the_tree_the_view_and_the_details_in_turn(window, file):
    select(window.workspace, file, "/w")
    panes, visited = window.central_area.panes, []
    window.tree.setFocus()
    for _ in range(40):
        widget = window.focusWidget()
        at = [i for i in range(3) if panes.widget(i).isAncestorOf(widget)]
        if not at or (visited and widget is window.tree):
            break
        visited += at
        QTest.keyClick(widget, Qt.Key.Key_Tab)
    assert visited == sorted(visited) and set(visited) == {0, 1, 2} and visited.count(1) > 3


def test_enter_confirms_a_short_attribute_but_not_an_open_array(window, file):
    workspace = window.workspace
    select(workspace, file, "/w")
    workspace.edit_requested.emit(EditAttribute(file, "/w", "rate"))
    form = shown(window, AttributeDialog)
    QTest.keyClicks(form.value, "[1,")
    QTest.keyClick(form.value, Qt.Key.Key_Return)
    assert form.value.toPlainText() == "[1,\n"
    form.value.setPlainText("0.5")
    QTest.keyClick(form.value, Qt.Key.Key_Return)
    settle(workspace)
    window.bars.actions["save"].trigger()
    wait_for(lambda: not workspace.files[file].document.changes)
    with h5py.File(file) as h5:
        assert h5["w"].attrs["rate"] == 0.5


def test_the_shape_of_a_stack_of_images_fits_its_column(window, file):
    select(window.workspace, file)
    window.resize(1280, 690)
    settle(window.workspace)
    window.central_area.panes.setSizes([355, 625, 300])
    select(window.workspace, file, "/images")
    tree = window.tree
    needed = tree.fontMetrics().horizontalAdvance("2000×28×28") + 8
    assert tree.columnWidth(appearance.SHAPE) >= needed


def test_closing_a_file_goes_to_its_neighbour(workspace, tmp_path):
    files = [tmp_path / f"{name}.npy" for name in "abc"]
    for file in files:
        np.save(file, [1])
        select(workspace, file)
    select(workspace, files[0])
    workspace.close(files[0])
    assert workspace.place == (files[1], "/")
