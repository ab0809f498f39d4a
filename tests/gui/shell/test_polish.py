"""The details column, the keyboard's ring, the manual, and closing many files."""

import re
import shutil

import h5py
import numpy as np
import pytest
from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QColor, QDrag
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QApplication,
    QCheckBox,
    QFileDialog,
    QLineEdit,
    QMenu,
    QPushButton,
    QSlider,
    QSpinBox,
)
from safetensors.numpy import save_file

from h5studio.core.sizes import format_size
from h5studio.gui import theme
from h5studio.gui.manual import pages
from h5studio.gui.manual.window import Manual
from h5studio.gui.views import catalog
from h5studio.gui.views.run.timeline import TimelineView
from h5studio.gui.widgets.focus_ring import FocusRing
from h5studio.gui.widgets.path_picker import PathTree
from h5studio.gui.wizards.append import AppendWizard
from h5studio.gui.wizards.export import ExportWizard
from h5studio.gui.wizards.split import SplitWizard
from h5studio.ops.table import OPERATIONS
from tests.gui.driving import planned, select, settle, shown, text_of, turn, wait_for
from tests.samples import DEMO, PROJECT
from tests.training_runs import states, write_run


@pytest.fixture
def file(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as out:
        out["bare/x"] = np.eye(5)
        out.create_group("noted").attrs["who"] = "me"
    return tmp_path / "a.h5"


def test_the_details_take_room_only_where_they_say_something(window, file):
    panes = window.central_area.panes
    select(window.workspace, file, "/bare/x")
    sizes = panes.sizes()
    select(window.workspace, file, "/bare")
    assert panes.sizes() == [sizes[0], sizes[1] + sizes[2] + 1, 0]
    select(window.workspace, file, "/noted")
    assert panes.sizes() == sizes and window.details_button.isHidden()
    select(window.workspace, file, "/bare")
    window.details_button.click()
    select(window.workspace, file, "/")
    assert panes.sizes() == sizes


def test_a_decoded_group_has_storage_and_no_error(window, tmp_path):
    with h5py.File(tmp_path / "m.h5ad", "w") as out:
        out.attrs["encoding-type"] = "anndata"
        matrix = out.create_group("X")
        matrix.attrs.update({"encoding-type": "csr_matrix", "shape": [2, 2]})
        matrix.update(data=[1.0, 2.0], indices=[0, 1], indptr=[0, 1, 2])
    assert select(window.workspace, tmp_path / "m.h5ad", "/X").node.shape == (2, 2)
    window.details.tabs.setCurrentWidget(window.details.storage)
    settle(window.workspace)
    assert "Holds\n3 objects" in text_of(window.details.storage)


def test_every_tab_stop_is_ringed(window, file):
    select(window.workspace, file, "/bare/x")
    window.activateWindow()
    wait_for(QApplication.focusWidget)
    seen = set()
    for _ in range(14):
        QTest.keyClick(QApplication.focusWidget(), Qt.Key.Key_Tab)
        turn()
        (ring,) = [each for each in window.findChildren(FocusRing) if each.isVisible()]
        seen.add(widget := QApplication.focusWidget())
        assert ring.parent() is widget
        assert widget.grab().toImage().pixelColor(widget.width() // 2, 1) == theme.colors().accent
    assert len(seen) > 5


def test_a_models_group_that_holds_only_attributes_shows_them(window, tmp_path):
    with h5py.File(shutil.copy(DEMO / "shared_fold0.h5", tmp_path / "m.h5"), "a") as out:
        out.create_group("settings").attrs["lr"] = 0.1
    assert select(window.workspace, tmp_path / "m.h5").description.is_model
    assert not window.details.isVisible()
    select(window.workspace, tmp_path / "m.h5", "/settings")
    assert window.details.attributes.isVisible()


def test_f6_goes_from_the_tree_to_the_tabs(window, file):
    select(window.workspace, file)
    window.tree.setFocus()
    wait_for(window.tree.hasFocus)
    window.bars.actions["next-pane"].trigger()
    assert window.details_button.isVisible() and window.pane.tabs.hasFocus()


def test_ctrl_j_reaches_the_table_from_the_tabs(window, file):
    select(window.workspace, file, "/bare/x")
    window.pane.choose("Table")
    settle(window.workspace)
    window.pane.tabs.setFocus()
    wait_for(window.pane.tabs.hasFocus)
    QTest.keyClick(window.windowHandle(), Qt.Key.Key_J, Qt.KeyboardModifier.ControlModifier)
    assert window.pane.view.go_to.hasFocus()


@pytest.mark.parametrize("is_marked", [True, False])
def test_missing_values_are_quiet_and_other_nan_is_loud(window, tmp_path, is_marked):
    with h5py.File(tmp_path / "a.nc", "w") as out:
        out.attrs["Conventions"] = "CF-1.8"
        out["x"] = np.where(np.eye(30), -9 if is_marked else np.nan, 1)
        if is_marked:
            out["x"].attrs["_FillValue"] = -9.0
    select(window.workspace, tmp_path / "a.nc", "/x")
    colour = window.pane.view.heatmap.scale.image(np.array([[np.nan]])).pixelColor(0, 0)
    window.pane.choose("Table")
    settle(window.workspace)
    look = window.pane.view._look(0, 0)
    assert (look.text, look.role) == ("NaN", "muted" if is_marked else "error")
    assert (colour.saturation() < 40) == is_marked


def test_a_folder_that_is_yet_to_be_made_can_be_browsed_from(workspace, file):
    (wizard := SplitWizard(workspace, [file])).show()
    wizard.folder.findChild(QPushButton).click()
    dialog = shown(wizard, QFileDialog)
    assert dialog.findChild(QLineEdit).text() != wizard.folder.path().name
    assert file.parent.samefile(dialog.selectedFiles()[0])
    dialog.reject()


def test_a_ring_leaves_a_check_box_whole(qtbot):
    theme.apply("light")
    qtbot.addWidget(box := QCheckBox("Stored values"))
    box.resize(box.sizeHint())
    image, background = box.grab().toImage(), QColor(theme.LIGHT.window)
    edges = [0, 1, 2, *range(image.width() - 3, image.width())]
    assert all(image.pixelColor(x, y) == background for x in edges for y in range(image.height()))


def test_a_slider_stands_out_in_the_dark(qtbot):
    theme.apply("dark")
    qtbot.addWidget(slider := QSlider(Qt.Orientation.Horizontal))
    slider.resize(200, 20)
    image = slider.grab().toImage()
    theme.apply("light")
    assert image.pixelColor(7, 10) == QColor(theme.DARK.accent)
    assert image.pixelColor(150, 10).lightness() > QColor(theme.DARK.window).lightness() + 60


def test_an_empty_tick_box_in_a_tree_shows_in_the_dark(qtbot):
    theme.apply("dark")
    qtbot.addWidget(owner := QSpinBox())
    tree = PathTree(owner, list)
    tree.offer([("/a", ""), ("/b", "")])
    turn()
    row = tree.view.visualItemRect(tree.view.topLevelItem(1))
    image = tree.view.viewport().grab().toImage()
    tree.close()
    theme.apply("light")
    assert max(image.pixelColor(x, row.center().y()).lightness() for x in range(12)) > 120


def test_a_menu_has_an_edge_in_the_dark(qtbot):
    theme.apply("dark")
    qtbot.addWidget(menu := QMenu())
    menu.addAction("Open")
    image = menu.grab().toImage()
    theme.apply("light")
    assert image.pixelColor(10, 0).lightness() > QColor(theme.DARK.base).lightness() + 60


def test_the_keyboard_returns_to_the_window_from_a_wizard(window, file, qtbot):
    select(window.workspace, file, "/bare/x")
    window.tree.setFocus()
    qtbot.addWidget(other := QSpinBox())
    other.show()
    (wizard := AppendWizard(window.workspace, file, "/bare/x", [])).show()
    wizard.activateWindow()
    wait_for(wizard.isActiveWindow)
    QTest.keyClick(wizard, Qt.Key.Key_Escape)
    wait_for(window.tree.hasFocus)


def test_attribute_names_leave_room_for_values_in_a_panel_that_narrows(window, file):
    with h5py.File(file, "a") as out:
        out.attrs["a_name_that_is_very_long_indeed_and_more"] = "value"
    window.resize(1280, 770)
    window.central_area.panes.setSizes([300, 380, 600])
    select(window.workspace, file)
    window.central_area.panes.setSizes([355, 625, 300])
    turn()
    table = window.details.attributes.table
    assert 100 < table.columnWidth(0) <= table.width() // 2


def test_a_decoded_file_is_headed_by_its_kind_and_measured_as_stored(window):
    file = PROJECT / "tests/conventions/files/pandas_frames/table_a.h5"
    with h5py.File(file) as stored:
        names = []
        stored.visit(names.append)
        datasets = [stored[x] for x in names if isinstance(stored[x], h5py.Dataset)]
        size = sum(each.id.get_storage_size() for each in datasets)
    select(window.workspace, file)
    select(window.workspace, file)  # it may have opened on its frame
    text = text_of(window.pane.view)
    assert "pandas (HDF5)" in text and f"Values take {format_size(size)} on disk" in text


def test_a_gallery_steps_through_pictures_unless_the_file_has_a_name(window, file):
    with h5py.File(file, "a") as out:
        out["a"], out["b"] = np.zeros((2, 500, 16, 16, 3), "u1")
        out["b"].attrs["axes"] = "tyxc"
    for path, name in (("/a", "picture"), ("/b", "t")):
        select(window.workspace, file, path)
        assert window.pane.view.selector.rows[0].name.text() == name


def test_statistics_and_export_say_that_they_ignore_the_filter(window, file):
    select(window.workspace, file, "/bare/x")
    window.pane.choose("Table")
    settle(window.workspace)
    rows, remark = window.pane.view.filter, "rows that the filter hides"
    rows.sort(0, is_descending=True)
    settle(window.workspace)
    assert remark not in text_of(window.details.statistics)
    rows.field.setText("x[0] > 0")
    rows.apply()
    settle(window.workspace)
    assert remark in text_of(window.details.statistics)
    window.bars.actions["export"].trigger()
    assert "filter do not apply" in text_of(shown(window, ExportWizard))
    rows.clear()
    assert remark not in text_of(window.details.statistics)


def test_a_spin_box_stands_out_in_the_dark(qtbot):
    theme.apply("dark")
    qtbot.addWidget(box := QSpinBox(value=5))
    image = box.grab().toImage()
    theme.apply("light")
    columns = range(image.width() - 15, image.width() - 2)
    arrows = max(image.pixelColor(x, y).lightness() for x in columns for y in range(2, 18))
    assert arrows > 150
    assert image.pixelColor(10, 0).lightness() > QColor(theme.DARK.window).lightness() + 60


def test_every_view_and_wizard_has_its_place_in_the_manual_and_no_link_is_dead():
    texts = pages.read_pages()
    known = {x.address for name, text in texts.items() for x in pages.sections(name, text)}
    assert {x.title for x in catalog.VIEWS} | {*OPERATIONS} <= {*pages.TOPICS}
    links = {
        name * link.startswith("#") + link
        for name, text in texts.items()
        for link in re.findall(r"\]\(([a-z-]+\.md[^)]*|#[^)]+)\)", text)
    }
    assert links and (links | {*pages.TOPICS.values()}) - known - {*texts} == set()


def test_f1_opens_the_page_for_what_is_on_screen(window, file):
    select(window.workspace, file, "/bare/x")
    window.activateWindow()
    wait_for(window.isActiveWindow)
    QTest.keyClick(window, Qt.Key.Key_F1)
    manual = shown(window, Manual)
    assert manual.page.textCursor().block().text() == "Heatmap, image and line"
    assert manual.page.verticalScrollBar().value() > 0
    (wizard := AppendWizard(window.workspace, file, "/bare/x", [])).show()
    wizard.activateWindow()
    wait_for(wizard.isActiveWindow)
    QTest.keyClick(wizard, Qt.Key.Key_F1)
    assert manual.page.textCursor().block().text() == "Appending"
    manual.query.setText("after CRASH")
    assert manual.address == "saving.md#after-a-crash" and manual.page.extraSelections()
    manual.page.anchorClicked.emit(QUrl("graph.md"))
    manual.back.click()
    assert manual.address == "saving.md#after-a-crash"
    manual.query.setText("xyzzy")
    assert "No page" in manual.contents.item(0).text()


def test_no_table_of_the_manual_has_a_spoilt_first_cell(window):
    manual, count = Manual(window), 0
    for name in pages.read_pages():
        manual.go_to(name)
        for table in manual.page.document().rootFrame().childFrames():
            cell, count = table.cellAt(0, 0), count + 1
            assert cell.firstCursorPosition().block() == cell.lastCursorPosition().block(), name
    assert count > 20


def test_append_sends_a_fixed_dataset_to_a_menu_and_not_to_a_shell(workspace, file):
    np.save(file.with_name("more.npy"), np.eye(5))
    (wizard := AppendWizard(workspace, file, "/bare/x", [file.with_name("more.npy")])).show()
    assert not planned(wizard) and '"Growth" set to Growable' in text_of(wizard)


def test_a_layer_without_a_finding_has_an_icon_so_that_names_line_up(window, tmp_path):
    select(window.workspace, write_run(tmp_path / "run", states(3)))
    records = shown(window, TimelineView).table.records
    wait_for(lambda: records.rows)
    assert not records.index(0, 0).data(Qt.ItemDataRole.DecorationRole).isNull()


def test_close_all_shows_none_of_the_files_on_its_way(window, file):
    files = [file.with_stem(str(number)) for number in range(20)]
    for each in files:
        each.write_bytes(file.read_bytes())
    window.open_files(files)
    wait_for(lambda: len(window.workspace.files) == 20 and window.workspace.subject)
    visited = []
    window.workspace.navigated.connect(lambda *place: visited.append(place))
    window.bars.actions["close-all"].trigger()
    wait_for(lambda: not window.workspace.files)
    assert visited == [] and window.tree.rows.roots == []


@pytest.fixture
def model(tmp_path):
    names = (f"encoder.layer.{n}.attention.output.dense" for n in range(2))
    tensors = {
        f"{x}.{role}": np.ones((1000, 30), "f4") for x in names for role in ("weight", "bias")
    }
    save_file(tensors, tmp_path / "m.safetensors")
    return tmp_path / "m.safetensors"


def test_the_overview_keeps_its_names_and_histograms_beside_the_details(window, model):
    window.resize(1280, 770)
    select(window.workspace, model)
    window.pane.choose("Overview")
    window.details_button.click()
    window.central_area.panes.setSizes([355, 625, 300])
    settle(window.workspace)
    table = window.pane.view.table
    assert table.horizontalHeader().length() <= table.viewport().width()
    assert not table.isColumnHidden(7)
    name = table.widest_metrics().horizontalAdvance("encoder.layer.0.attention.output.dense")
    assert sum(map(table.columnWidth, range(3))) > name + 17


def test_a_block_dragged_from_the_tree_of_names_carries_its_tensors(window, model, monkeypatch):
    select(window.workspace, model)
    outline = wait_for(lambda: window.workspace.outlines.of(model))
    name = "encoder.layer.1.attention.output.dense"
    select(window.workspace, model, outline.layers[name])
    carried = []
    monkeypatch.setattr(QDrag, "exec", lambda drag, *_: carried.extend(drag.mimeData().places))
    window.tree.startDrag(Qt.DropAction.MoveAction)
    assert sorted(carried) == [(model, f"/{name}.bias"), (model, f"/{name}.weight")]
