import pytest
from PySide6.QtCore import Qt

from tests.gui.driving import select, settle, text_of, wait_for
from tests.models.anatomy.test_anatomy import SAMPLES


@pytest.fixture
def layer(workspace, pane):
    def show(file, name):
        select(workspace, SAMPLES / file)
        wait_for(lambda: workspace.outlines.of(SAMPLES / file))
        workspace.go_to(SAMPLES / file, workspace.outlines.of(SAMPLES / file).key_named(name))
        settle(workspace)
        pane.choose(pane.titles[0])  # the graph, once shown, stays and follows the selection
        settle(workspace)
        wait_for(lambda: pane.view.note.text())
        return pane.view

    return show


def first_column(view):
    return [row[0] for row in view.table.records.rows]


def test_gates_together_and_one_by_one(workspace, pane, layer):
    view = layer("layers.keras", "gru")
    titles = [column.title for column in view.table.records.columns]
    assert pane.title == "Layer" and titles == ["Weight", "update", "reset", "candidate"]
    assert [panel.title.text() for panel in view.panels] == ["kernel", "recurrent_kernel", "bias"]
    whole = view.panels[0].drawn.values
    view.part.setCurrentText("Reset")
    view.part.activated.emit(2)
    settle(workspace)
    assert (view.panels[0].drawn.values == whole[:, 2:4]).all()
    view.panels[0].plot.double_clicked.emit(0, 0)
    settle(workspace)
    assert workspace.subject.path == "/layers/gru/cell/vars/0" and "Gates" in pane.titles


def test_heads_are_asked_for_only_where_the_file_lacks_them(workspace, pane, layer):
    view = layer("torch.safetensors", "heads")
    assert "does not give the number of heads" in text_of(pane) and view.table is None
    view.heads.setValue(3)
    settle(workspace)
    assert first_column(view) == ["head 0", "head 1", "head 2"]
    view = layer("llama", "layers.0.self_attn")
    assert len(first_column(view)) == 6 and not view.heads.isVisible()


def test_normalisation_by_channel(layer):
    assert len(first_column(layer("bert", "embeddings.LayerNorm"))) == 12


def test_an_embedding_is_searched_by_word(qtbot, workspace, pane, layer):
    view = layer("words.keras", "adapted")
    assert pane.title == "Embedding" and "6 rows of 2; 5 with words" in text_of(pane)
    qtbot.keyClicks(view.search, "cat")
    qtbot.keyClick(view.search, Qt.Key.Key_Return)
    settle(workspace)
    assert "Nearest to “cat”" in text_of(pane) and len(view.table.records.rows) == 6
    view.look_up("cow")
    settle(workspace)
    assert "no row for “cow”" in text_of(pane)
