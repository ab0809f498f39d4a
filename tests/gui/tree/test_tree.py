import h5py
import numpy as np
import pytest
from PySide6.QtCore import QMimeData, QPointF, Qt
from PySide6.QtGui import QDropEvent, QPainter, QPixmap
from PySide6.QtTest import QAbstractItemModelTester
from PySide6.QtWidgets import QStyleOptionViewItem

from h5studio.analysis import listing
from h5studio.gui import theme
from h5studio.gui.intents import MoveObjects
from h5studio.gui.tree import items
from h5studio.gui.tree.view import TreeView
from tests.gui.driving import select, settle, wait_for


@pytest.fixture
def tree(workspace, qtbot):
    tree = TreeView(workspace)
    qtbot.addWidget(tree)
    tree.resize(500, 700)
    tree.show()
    return tree


@pytest.fixture
def file(tmp_path):
    with h5py.File(tmp_path / "other.h5", "w") as other:
        other["data"] = [1, 2]
    with h5py.File(tmp_path / "model.h5", "w") as h5:
        h5["dense_10/dense_10/kernel"] = np.zeros((30, 20), "f2")
        h5["dense_9/bias"] = np.zeros(5, "i8")
        h5["dense_9/up"] = h5["/"]
        ordered = h5.create_group("ordered", track_order=True)
        for name in "zam":
            ordered[name] = 1
        h5["soft"] = h5py.SoftLink("/dense_9")
        h5["soft_broken"] = h5py.SoftLink("/nowhere")
        h5["x_external"] = h5py.ExternalLink("other.h5", "/data")
        h5["x_lost"] = h5py.ExternalLink("absent.h5", "/data")
    return tmp_path / "model.h5"


def rows(tree, item):
    def read():
        return [
            [tree.rows.data(tree.rows.index_of(row, column)) for column in range(4)]
            for row in item.children
        ]

    read()
    settle(tree._workspace)
    return read()


def names(tree, item):
    return [row[0] for row in rows(tree, item)]


def test_rows_mirror_the_file_in_natural_order_with_links_as_links(tree, workspace, file):
    select(workspace, file)
    assert rows(tree, tree.rows.roots[0]) == [
        ["dense_9", "2 items", "", ""],
        ["dense_10", "1 item", "", ""],
        ["ordered", "3 items", "", ""],
        ["soft → /dense_9", "2 items", "link", ""],
        ["soft_broken → /nowhere", "", "broken", ""],
        ["x_external → other.h5:/data", "2", "link", "16 B"],
        ["x_lost → absent.h5:/data", "", "broken", ""],
    ]
    assert all(row.children is None for row in tree.rows.roots[0].children)
    select(workspace, file, "/ordered/a")
    assert names(tree, tree.current_item().parent) == ["z", "a", "m"]
    select(workspace, file, "/dense_10/dense_10/kernel")
    assert rows(tree, tree.current_item().parent) == [["kernel", "30×20", "float16", "1.2 kB"]]


def test_the_keyboard_walks_it_and_a_lone_group_opens_by_itself(tree, workspace, file, qtbot):
    select(workspace, file)
    for key in (Qt.Key.Key_Down, Qt.Key.Key_Down, Qt.Key.Key_Right, *[Qt.Key.Key_Down] * 2):
        qtbot.keyClick(tree, key)
        settle(workspace)
    assert workspace.subject.path == "/dense_10/dense_10/kernel"
    assert workspace.selection == [(file, workspace.subject.path)]


def test_a_cycle_can_be_followed(tree, workspace, file):
    path = "/dense_9/up" * 3 + "/soft/bias"
    assert select(workspace, file, path).node.shape == (5,)
    assert tree.current_item().path == path


def test_it_meets_the_model_tester_through_changes(tree, workspace, tmp_path):
    file = tmp_path / "changing.h5"
    with h5py.File(file, "w") as h5:
        h5.update({"a/x": 1, "a/y": 2, "b": 3, "d": 4})
    tester = QAbstractItemModelTester(
        tree.rows, QAbstractItemModelTester.FailureReportingMode.Warning
    )
    select(workspace, file, "/a/y")
    with h5py.File(file, "r+") as h5:
        del h5["b"], h5["a/x"]
        h5["c"] = 5
    workspace.reload(file)
    settle(workspace)
    assert names(tree, tree.rows.roots[0]) == ["a", "c", "d"]
    assert tree.current_item().path == workspace.subject.path == "/a/y"
    with h5py.File(file, "r+") as h5:
        del h5["a/y"]
    workspace.reload(file)
    settle(workspace)
    assert tree.current_item().path == workspace.subject.path == "/a"
    workspace.close(file)
    assert tester.model().rowCount() == 0 and workspace.subject is None


def test_a_file_named_at_launch_stays_selected(workspace, qtbot, file):
    workspace.open([file])
    qtbot.addWidget(TreeView(workspace))
    assert workspace.selected_files == [file]


def test_a_file_that_becomes_readable_shows_its_rows(tree, workspace, tmp_path):
    (file := tmp_path / "arriving.h5").touch()
    workspace.open([file])
    settle(workspace)
    with h5py.File(file, "w") as h5:
        h5["x"] = 1
    workspace.reload(file)
    settle(workspace)
    assert names(tree, tree.rows.roots[0]) == ["x"]


def test_a_large_group_shows_some_rows_at_once_and_then_ranges(tree, workspace, tmp_path):
    file = tmp_path / "wide.h5"
    with h5py.File(file, "w") as h5:
        h5["item_0"] = 1
        for number in range(1, 6500):
            h5.id.links.create_hard(b"item_%d" % number, h5.id, b"item_0")
    workspace.open([file])
    root = wait_for(lambda: tree.rows.root_of(file))
    wait_for(lambda: root.children)
    assert "6,500" in root.children[-1].remark
    select(workspace, file, "/item_6123")
    assert names(tree, root)[::64] == ["item_0 … item_99", "item_6400 … item_6499"]
    assert (tree.current_item().path, tree.current_item().row) == ("/item_6123", 23)


def test_ranges_nest_so_that_no_row_has_too_many(monkeypatch, tmp_path):
    monkeypatch.setattr(items, "PAGE", 3)
    monkeypatch.setattr(items, "_RANGE", 3)
    all_names = [f"é{number}" for number in range(29)]
    for name in all_names:
        row = items.Item(tmp_path, "/", names=listing.Names(all_names))
        while row.names:
            row.children = items.members(row)
            assert len(row.children) <= 3
            row = items.child_toward(row, name)
        assert row.path == f"/{name}"


def test_nesting_beyond_the_recursion_limit(tree, workspace, tmp_path):
    with h5py.File(tmp_path / "deep.h5", "w") as h5:
        h5["d/" * 1050 + "leaf"] = 7
    path = "/d" * 1050 + "/leaf"
    assert select(workspace, tmp_path / "deep.h5", path).node.is_dataset
    assert tree.current_item().path == path


def test_names_are_shown_as_text(tree, workspace, tmp_path):
    with h5py.File(tmp_path / "odd.h5", "w") as h5:
        h5.update({"<b>x<b>": 1, b"latin_\xe9": 2, "two\nlines": 3})
    select(workspace, tmp_path / "odd.h5")
    root = tree.rows.roots[0]
    assert names(tree, root) == ["<b>x<b>", "latin_\\xe9", "two\\nlines"]
    tip = tree.rows.data(tree.rows.index_of(root.children[0]), Qt.ItemDataRole.ToolTipRole)
    assert "&lt;b&gt;x" in tip


def test_dropping_rows_on_a_group_asks_to_move_them(tree, workspace, file, qtbot):
    select(workspace, file, "/dense_9/bias")
    data = QMimeData()
    data.setData("application/x-h5studio-objects", b"")
    at = QPointF(tree.visualRect(tree.rows.index_of(tree.rows.roots[0].children[2])).center())
    button, keys = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
    with qtbot.waitSignal(workspace.edit_requested) as asked:
        tree.dropEvent(QDropEvent(at, Qt.DropAction.MoveAction, data, button, keys))
    assert asked.args == [MoveObjects(((file, "/dense_9/bias"),), file, "/ordered")]


def painted(tree, item):
    class Noting(QPainter):
        def drawText(self, area, alignment, text):
            texts.append(text)

    texts, option, index = [], QStyleOptionViewItem(), tree.rows.index_of(item)
    option.rect = tree.visualRect(index)
    with Noting(canvas := QPixmap(tree.size())) as painter:
        tree.drawRow(painter, option, index)
    return texts, canvas.toImage().pixelColor(1, option.rect.top() + 2).name()


def test_a_row_is_painted_with_whole_numbers_or_none(tree, workspace, tmp_path):
    with h5py.File(file := tmp_path / "wide.h5", "w") as h5:
        h5.create_dataset("table", (30522, 384), "u1")
    select(workspace, file, "/table")
    texts, ground = painted(tree, tree.current_item())
    assert texts == ["table", "30522×384", "uint8", "11.7 MB"]
    assert ground == theme.colors().selection
    shapes = set()
    for width in range(25, 90, 5):
        tree.setColumnWidth(1, width)
        shapes.add(painted(tree, tree.current_item())[0][1])
    assert {"…", "30522×384"} < shapes <= {"…", "30522…", "30522×…", "30522×384"}
