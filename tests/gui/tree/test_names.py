import h5py
import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QAbstractItemModelTester

from h5studio.gui.tree import appearance
from tests.gui.driving import select, settle, wait_for
from tests.samples import DEMO

QUERY = "/encoder.layer.2.attention.self.query.weight"


@pytest.fixture
def dotted(tmp_path):
    with h5py.File(tmp_path / "dotted.h5", "w") as h5:
        for block in (10, 2):
            for part in ("query", "key"):
                h5[f"encoder.layer.{block}.attention.self.{part}.weight"] = np.ones((4, 4), "f4")
                h5[f"encoder.layer.{block}.attention.self.{part}.bias"] = np.ones(4, "f4")
        h5["a.weight"] = np.ones((2, 2), "f4")
        h5["notes/text"] = "kept"
    return tmp_path / "dotted.h5"


def labels(item):
    return [row.label for row in item.children]


def test_a_block_without_a_group_is_a_subject_and_selects_its_tensors(window, dotted):
    workspace, tree = window.workspace, window.tree
    QAbstractItemModelTester(tree.rows, tree)
    workspace.go_to_layer(dotted, "encoder.layer.2.attention.self.query")
    settle(workspace)
    subject, row = workspace.subject, tree.current_item()
    assert subject.is_layer and subject.entry.parameters == 20
    assert workspace.selection == [(dotted, QUERY), (dotted, QUERY.replace("weight", "bias"))]
    assert (row.label, row.parent.parent.label) == ("query", "encoder.layer")
    assert labels(row.parent.parent) == ["2.attention.self", "10.attention.self"]
    assert not window.bars.actions["add-attribute"].isEnabled()
    window.bars.actions["up"].trigger()
    assert tree.current_item() is row.parent
    window.bars.actions["back"].trigger()
    assert tree.current_item() is row
    window.pane.choose("Overview")
    settle(workspace)
    assert [row.title for row in window.pane.view.table.records.rows][1:] == ["weight", "bias"]


def test_the_switch_keeps_the_selection(bare_window, dotted):
    tree, switch = bare_window.tree, bare_window.bars.actions["stored-layout"]
    select(bare_window.workspace, dotted, QUERY)
    for label in ("weight", QUERY[1:], "weight"):
        assert (tree.current_item().path, tree.current_item().label) == (QUERY, label)
        assert bare_window.workspace.selection == [(dotted, QUERY)]
        assert switch.isChecked() == (label != "weight")
        switch.trigger()
        settle(bare_window.workspace)


def test_a_group_that_only_wraps_layers_is_shown_as_stored(bare_window):
    workspace, tree = bare_window.workspace, bare_window.tree
    layer = "/batch_normalization_3"
    for _ in range(2):
        select(workspace, DEMO / "shared_fold0.h5", layer * 2)
        assert tree.current_item().path == workspace.subject.path == layer * 2
        bare_window.bars.actions["stored-layout"].trigger()
        settle(workspace)
        assert tree.current_item().is_outlined and workspace.subject.path == layer


def test_rows_in_use_are_not_replaced(bare_window, dotted, qtbot):
    workspace, tree = bare_window.workspace, bare_window.tree
    read, workspace.outlines.read = workspace.outlines.read, lambda document: None
    select(workspace, dotted)
    before = labels(tree.rows.roots[0])
    qtbot.keyClick(tree, Qt.Key.Key_Down)
    read(workspace.files[dotted].document)
    settle(workspace)
    assert workspace.outlines.of(dotted) and labels(tree.rows.roots[0]) == before
    assert bare_window.bars.actions["stored-layout"].isChecked()


def test_deleting_a_layer_deletes_its_tensors_and_undo_brings_its_row_back(bare_window, dotted):
    workspace, tree = bare_window.workspace, bare_window.tree
    workspace.go_to_layer(dotted, "encoder.layer.2.attention.self.query")
    settle(workspace)
    bare_window.bars.actions["delete"].trigger()
    wait_for(lambda: QUERY not in workspace.outlines.of(dotted).entries)
    settle(workspace)
    assert not workspace.subject.node.problem
    bare_window.bars.actions["undo"].trigger()
    wait_for(lambda: QUERY in workspace.outlines.of(dotted).entries)
    select(workspace, dotted, QUERY)
    assert labels(tree.current_item().parent.parent) == ["key", "query"]


def test_long_names_take_the_room_of_the_type(bare_window, tmp_path):
    name = "sea_surface_temperature_anomaly"
    np.savez(tmp_path / "data.npz", **{name: np.zeros(3)})
    bare_window.central_area.panes.setSizes([355, 625, 300])
    select(bare_window.workspace, tmp_path / "data.npz")
    tree = bare_window.tree
    needed = tree.fontMetrics().horizontalAdvance(name) + 2 * tree.indentation() + 20
    assert tree.columnWidth(appearance.NAME) >= needed


def test_find_leads_to_a_block(bare_window, dotted):
    select(bare_window.workspace, dotted)
    bare_window.find_field.setText("10.attention.self")
    wait_for(lambda: not bare_window.found.is_searching)
    bare_window.found.hits.setCurrentRow(0)
    assert bare_window.found.hits.item(0).text() == "encoder.layer.10.attention.self"
    assert bare_window.tree.current_item().label == "10.attention.self"


def test_a_model_of_many_objects_is_named_by_a_job(bare_window, tmp_path):
    with h5py.File(tmp_path / "many.h5", "w") as h5:
        for number in range(5001):
            h5[f"expert.{number}.weight"] = np.ones((1, 2), "f4")
    select(bare_window.workspace, tmp_path / "many.h5", "/expert.4321.weight")
    row = bare_window.tree.current_item()
    assert [x.label for x in row.ancestors()[1:]] == ["expert", "4300 … 4399", "4321"]
