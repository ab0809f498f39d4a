import numpy as np
import pytest
from PySide6.QtGui import QColor
from safetensors.numpy import save_file

from tests.formats.model_samples import KEPT
from tests.gui.driving import select, settle, text_of


@pytest.fixture
def model(tmp_path):
    colour = np.zeros((70, 3, 4, 5), "f4")
    colour[0, 0], colour[65, 2], colour[3, 0, 0, 0] = 1, -1, np.nan
    tensors = {
        "conv1.weight": colour,
        "conv2.weight": np.ones((4, 1, 9), "f4"),
        "fc.weight": np.diag([3.0, 3, 0]),
    }
    save_file(tensors, tmp_path / "m.safetensors")
    return tmp_path / "m.safetensors"


def test_filters_in_colour_and_by_page(workspace, pane, model):
    select(workspace, model, "/conv1.weight")
    view = pane.view
    assert pane.title == "Filters" and "70 filters of 4 × 5 over 3 inputs" in view.note.text()
    assert view.gallery.images[0].pixelColor(4, 3) == QColor(255, 128, 128)
    assert view.gallery.captions[:4] == ["", "zero", "zero", "not finite"]
    view.next.click()
    settle(workspace)
    assert view.gallery.images[1].pixelColor(0, 0) == QColor(128, 128, 0)
    view.way.setCurrentText("One input")
    view.way.activated.emit(1)
    view.channel.stepBy(2)
    settle(workspace)
    blue = view.gallery.images[1].pixelColor(0, 0)
    assert blue.blue() > 2 * blue.red()
    select(workspace, model, "/conv2.weight")
    assert pane.title == "Filters" and len(view.gallery.images) == 4


def test_norms_then_the_spectrum_on_request(workspace, pane, model):
    select(workspace, model, "/fc.weight")
    pane.choose("Norms")
    settle(workspace)
    assert "Row norms: median 3, 1 zero" in text_of(pane)
    assert pane.view.spectrum is None
    pane.view.button.click()
    settle(workspace)
    assert "Effective rank 2.0 of 3" in text_of(pane)


def test_a_quantized_kernel_shows_both_ways(workspace, pane):
    select(workspace, KEPT / "variants/mlp_int8.keras", "/layers/dense/vars/0")
    assert pane.title == "Quantized" and "stored ÷ kernel_scale" in text_of(pane)
    assert np.abs(pane.view.pictures.stored.values).max() == 127
    assert np.abs(pane.view.pictures.real.values).max() < 3


def test_nodes_are_searched_and_lead_to_their_constants(workspace, pane):
    select(workspace, KEPT / "graphdef/frozen.pb")
    pane.choose("Nodes")
    settle(workspace)
    pane.view.search.setText("const KERNEL")
    settle(workspace)
    rows = pane.view.table.records.rows
    assert [row[0] for row in rows] == ["hidden/kernel", "out/kernel"]
    assert "2 of 14 nodes" in text_of(pane)
    pane.view.table.chosen.emit(rows[1])
    settle(workspace)
    assert workspace.subject.path == "/out/kernel"
