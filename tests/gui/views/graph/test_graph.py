import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QImage

from benchmarks.residual import write_residual
from tests.gui.driving import select, settle, text_of
from tests.models.model_files import dense, write_legacy

LEFT = Qt.MouseButton.LeftButton


@pytest.fixture
def model(tmp_path):
    return write_residual(tmp_path / "m.h5", 12, width=2)


def graph_of(pane, workspace, file):
    select(workspace, file)
    pane.choose("Graph")
    settle(workspace)
    pane.grab()
    return pane.view


def number_of(view, label):
    return [part.label for part in view.canvas.scene.parts].index(label)


def picked(view):
    return [view.canvas.scene.parts[number].label for number in view.canvas.scene.picked]


def test_selection_follows_the_tree_both_ways(pane, workspace, model, qtbot):
    view = graph_of(pane, workspace, model)
    canvas = view.canvas
    assert pane.titles[0] == "Graph"
    assert canvas.zoom >= 0.8
    middle = canvas.on_screen(number_of(view, "block1_conv_a")).center().toPoint()
    qtbot.mouseClick(canvas, LEFT, pos=middle)
    settle(workspace)
    assert (workspace.subject.layer, pane.title) == ("block1_conv_a", "Graph")
    qtbot.keyClick(canvas, Qt.Key.Key_Down)
    settle(workspace)
    assert workspace.subject.layer == "block1_norm_a"

    workspace.go_to_layer(model, "block9_conv_b")  # in a folded block
    settle(workspace)
    assert (picked(view), pane.title) == (["block9_conv_b"], "Graph")
    assert canvas.stage.contains(canvas.on_screen(canvas.current))
    qtbot.keyClick(canvas, Qt.Key.Key_Space)
    settle(workspace)
    assert picked(view) == ["block9"]
    qtbot.keyClick(canvas, Qt.Key.Key_End)
    settle(workspace)
    qtbot.keyClick(canvas, Qt.Key.Key_Return)
    assert workspace.subject.layer == "logits"
    assert pane.title != "Graph"


def test_search_colours_panning_and_export(pane, workspace, model, qtbot, tmp_path):
    view = graph_of(pane, workspace, model)
    canvas, top = view.canvas, view.canvas.origin.y()
    qtbot.mousePress(canvas, LEFT, pos=QPoint(20, 300))
    qtbot.mouseMove(canvas, QPoint(20, 100))
    qtbot.mouseRelease(canvas, LEFT, pos=QPoint(20, 100))
    assert (canvas.origin.y(), workspace.subject.path) == (top - 200, "/")
    workspace.reload(model)
    settle(workspace)
    assert canvas.origin.y() == top - 200
    view.search.setText("BLOCK7_conv")
    settle(workspace)
    qtbot.keyClick(view.search, Qt.Key.Key_Return)
    settle(workspace)
    assert (picked(view), view.readout.text()) == (["block7_conv_b"], "2 of 2 matches")

    view.colouring.choose(write_residual(tmp_path / "same.h5", 12, width=2))
    settle(workspace)
    assert {mark.text for mark in canvas.scene.shading.marks.values()} == {"0%"}
    view.colouring.choose(tmp_path / "absent.h5")
    settle(workspace)
    assert "absent.h5" in view.colouring.remark
    assert not canvas.scene.shading.marks
    view.colouring.choose("Health")
    settle(workspace)
    canvas.save_picture(tmp_path / "g.svg")
    drawing = (tmp_path / "g.svg").read_text()
    assert all(f">{word}<" in drawing for word in ("image", "logits", "sound", "caution"))
    canvas.save_picture(tmp_path / "g.png")
    assert QImage(str(tmp_path / "g.png")).height() > 2 * canvas.scene.area.height()
    canvas.fit()
    assert all(canvas.stage.contains(canvas.on_screen(number)) for number in canvas.scene.boxes)


def test_a_file_without_wiring_is_a_map(pane, workspace, tmp_path, qtbot):
    layers = {"<b>a": dense("<b>a", 30, 40), "b": dense("b", 40, 10)}
    view = graph_of(pane, workspace, write_legacy(tmp_path / "w.h5", layers))
    assert pane.titles[0] == "Overview"
    assert "no wiring" in text_of(view)
    number = number_of(view, "<b>a")
    assert np.max(view.canvas.scene.face(number).bars) == 1
    qtbot.mouseClick(view.canvas, LEFT, pos=view.canvas.on_screen(number).center().toPoint())
    settle(workspace)
    assert (workspace.subject.layer, pane.title) == ("<b>a", "Graph")
