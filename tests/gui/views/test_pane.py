import gc

import h5py
import numpy as np
import pytest
from pyqtgraph import Point
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QPushButton, QWidget

from h5studio.formats.detect import open_source
from h5studio.gui.panels.attributes import AttributesPanel
from h5studio.gui.panels.statistics import StatisticsPanel
from tests.gui.driving import select, settle, text_of, turn, wait_for, wait_until_let_go
from tests.samples import needs_shared, public_files

FIRST_VIEWS = {
    "/": "Contents",
    "/nothing": "Contents",
    "/matrix": "Heatmap",
    "/cube": "Heatmap",
    "/loss": "Line",
    "/link": "Line",
    "/set/images": "Gallery",
    "/rgb_stack": "Gallery",
    "/files": "Gallery",
    "/set/labels": "Table",
    "/rgb": "Image",
    "/planes_image": "Image",
    "/png": "Image",
    "/records": "Table",
    "/moods": "Table",
    "/words": "Table",
    "/json": "Value",
    "/scalar": "Value",
    "/null": "About",
    "/empty": "About",
    "/named": "About",
    "/broken": "",
}
DATA_VIEWS = {"Gallery", "Image", "Heatmap", "Line", "Value", "Table", "Contents", "About"}


@pytest.fixture
def panels(qtbot, workspace):
    panels = StatisticsPanel(workspace), AttributesPanel(workspace)
    for panel in panels:
        qtbot.addWidget(panel)
        panel.show()
    return panels


def sweep(look, pane, workspace, panels, file, *, titles=None):
    """Show every object in every view, and give the messages about values that cannot be read."""
    with open_source(file) as source:
        nodes = list(source.walk())
    # Siblings of one shape and type tell nothing new, and some files have thousands.
    sorts = {(node.kind, node.shape, node.type, node.problem): node.path for node in nodes}
    messages = {}
    for path in ["/", *(sorts.values() if len(nodes) > 300 else (n.path for n in nodes))]:
        look(path, file=file)
        # Some views of weights read every value. The first view is left as the remembered one.
        wanted = DATA_VIEWS if workspace.subject.node.count > 10**7 else titles or pane.titles
        for title in [title for title in pane.titles if title in wanted][::-1]:
            if title != pane.title:
                look(path, title, file=file)
            wait_for(lambda: "Reading…" not in text_of(panels[0]))
            said = "\n".join(map(text_of, (pane, *panels)))
            assert "H5 Studio" not in said, (file, path, title, said)  # an unexpected error
            if "values cannot be read" in said or "Nothing can be shown" in said:
                messages[path] = said
    workspace.close(file)
    return messages


def test_the_most_telling_view_comes_first(look, pane):
    first = {}
    for path in FIRST_VIEWS:
        look(path)
        first[path] = pane.title
    assert first == FIRST_VIEWS


def test_every_generated_object_in_every_view(look, pane, workspace, panels, zoo):
    assert set(sweep(look, pane, workspace, panels, zoo, titles=DATA_VIEWS)) == {"/torn"}


@pytest.mark.optin
@pytest.mark.timeout(1800)
def test_every_awkward_object_in_every_view(look, pane, workspace, panels, awkward):
    said = {file.name: sweep(look, pane, workspace, panels, file) for file in awkward.glob("*.h5")}
    assert "absent.h5 is missing" in said["virtual.h5"].pop("/stacked")
    assert not any(said.values()), said


@pytest.mark.optin
@pytest.mark.timeout(1800)
@needs_shared
@pytest.mark.parametrize("file", public_files(), ids=lambda file: file.name)
def test_every_public_object_in_every_view(look, pane, workspace, panels, file):
    select(workspace, file)
    if not workspace.files[file].is_readable:
        assert "cannot be opened" in text_of(pane)
        return
    for path, message in sweep(look, pane, workspace, panels, file).items():
        with h5py.File(file) as direct, pytest.raises((OSError, TypeError, ValueError)):
            direct[path][()]
            pytest.fail(f"h5py reads {path}, but: {message}")


def test_view_and_slice_persist_between_like_datasets(look, pane, workspace):
    view = look("/cube", "Table")
    view.selector.rows[0].slider.setValue(3)
    settle(workspace)
    assert workspace.slice == (range(3, 4), range(6), range(7))
    for path in ("/cube_too", "/other_cube"):
        view = look(path)
        assert pane.title == "Table"
        assert view.sheet.text(0, 0) == "126.0"
    assert look("/other_cube", "Heatmap").overview.values[0, 0] == 126
    look("/matrix")
    assert (pane.title, workspace.slice) == ("Heatmap", None)


def test_a_requested_cell_is_landed_on_without_changing_the_habit(look, pane, workspace, zoo):
    workspace.go_to(zoo, "/cube", (4, 5, 6))
    wait_for(lambda: pane.title == "Table" and pane.view.value.text() == "209.0")
    assert workspace.cells.region == (range(4, 5), range(5, 6), range(6, 7))
    look("/cube_too")
    assert pane.title == "Heatmap"


def test_problems_and_empty_objects_are_explained_in_place(look, pane, tmp_path):
    for path, words in {
        "/broken": "This link is broken",
        "/null": "no shape at all",
        "/empty": "0 × 3",
        "/spare": "6 of 10 rows along axis 0 lie past last_index",
        "/torn": "Its values cannot be read",
    }.items():
        look(path)
        assert words in text_of(pane)
    assert "    x: float32" in look("/named").pane.toPlainText()
    (tmp_path / "page.h5").write_text("<!DOCTYPE html><html></html>")
    look("/", file=tmp_path / "page.h5")
    assert "This file cannot be opened" in text_of(pane)


def test_a_soft_link_leads_to_its_target(look, pane, workspace):
    look("/link")
    assert "Soft link to /loss" in text_of(pane)
    next(b for b in pane.findChildren(QPushButton) if b.text() == "Go to target").click()
    wait_for(lambda: workspace.subject.path == "/loss")


def test_values_are_large_or_indented_and_copy_as_stored(look, workspace):
    assert look("/scalar").large.text() == "0.1"
    view = look("/json")
    assert '\n      "units": 32,\n' in view.pane.toPlainText()
    view.copy()
    settle(workspace)
    assert QApplication.clipboard().text().startswith('{"name": "model", "layers": [{')


def test_a_group_lists_sizes_and_leads_to_its_members(look, workspace, qtmodeltester):
    view = look("/set")
    sizes = {member.path: member.size for member in view.table.records.rows}
    assert sizes == {"/set/class_names": 9, "/set/images": 300 * 144, "/set/labels": 300 * 8}
    qtmodeltester.check(view.table.records)
    view.table.sortByColumn(2, Qt.SortOrder.AscendingOrder)
    view.table.activated.emit(view.table.records.index(0, 0))
    wait_for(lambda: workspace.subject.path == "/set/images")


def test_a_large_group_is_measured_in_the_background(look, tmp_path):
    with h5py.File(tmp_path / "many.h5", "w") as file:
        for number in range(200):
            file[f"d{number}"] = np.zeros(number, "u1")
    view = look("/", file=tmp_path / "many.h5")
    assert len(view.table.records.rows) == 100
    wait_for(lambda: "200 datasets" in view.summary.text())
    assert (view.table.records.rows[0].path, view.table.records.rows[0].size) == ("/d199", 199)


def test_a_reload_keeps_the_slice_and_shows_the_new_values(look, workspace, tmp_path):
    def write(rows):
        with h5py.File(tmp_path / "next.h5", "w") as file:
            file["x"] = np.full((rows, 4, 4), rows, "f4")
        (tmp_path / "next.h5").replace(tmp_path / "live.h5")

    write(6)
    view = look("/x", file=tmp_path / "live.h5")
    view.selector.rows[0].slider.setValue(5)
    for rows, index in ((8, 5), (3, 2)):
        wait_until_let_go(workspace)
        write(rows)
        workspace.reload(tmp_path / "live.h5")
        settle(workspace)
        assert (view.slicing.indices[0], view.overview.values[0, 0]) == (index, rows)


def test_browsing_leaves_no_objects_behind(look, workspace, panels, zoo):
    def browse():
        for path in ("/matrix", "/loss", "/records", "/set/images", "/png", "/json", "/"):
            look(path)
        workspace.close(zoo)
        settle(workspace)
        gc.collect()
        turn()
        tops = QApplication.topLevelWidgets()
        # pyqtgraph keeps the Points of its last 100 transforms, and timing decides how many occur.
        modules = (type(each).__module__ for each in gc.get_objects() if type(each) is not Point)
        objects = sum(
            str(name).startswith(("h5studio", "pyqtgraph", "PySide6")) for name in modules
        )
        return objects, sum(len(top.findChildren(QWidget)) for top in tops)

    browse()
    objects, widgets = browse()
    for _ in range(4):
        objects_now, widgets_now = browse()
    assert widgets_now <= widgets
    assert objects_now - objects < 4


def test_a_view_that_is_left_half_built_is_finished_when_it_is_wanted(pane, look, workspace):
    first = look("/set/images")
    pane.choose("Batches")
    assert pane.view is None
    turn()
    pane.choose("Gallery")
    settle(workspace)
    assert pane.view is first and first.isVisible()
    pane.choose("Batches")
    settle(workspace)
    assert pane.view.batch_size.isVisible() and not first.isVisible()
    assert len(pane.findChildren(type(pane.view))) == 1
