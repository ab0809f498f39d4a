import h5py
import numpy as np
import pytest
from PySide6.QtCore import Qt

from h5studio.gui.views.model.health import Card
from h5studio.gui.wizards.merge import MergeWizard
from tests.formats.model_samples import KEPT
from tests.gui.driving import finish, select, settle, shown, text_of, wait_for
from tests.models.model_files import bury, dense, sequential, write_legacy, write_plain

KERNEL = "/model_weights/wide/wide/kernel:0"


@pytest.fixture
def model(tmp_path):
    layers = {"<b>z": dense("<b>z", 3, 4), "dropout": {}, "wide": dense("wide", 4, 50, seed=1)}
    dropout = {"class_name": "Dropout", "config": {"name": "dropout", "rate": 0.125}}
    config = sequential(["<b>z", dropout, "wide"])
    return write_legacy(
        tmp_path / "m.h5", layers, config=config, optimizer={"Adam/m:0": np.ones(7, "f4")}
    )


def tab(pane, workspace, title):
    pane.choose(title)
    settle(workspace)
    pane.grab()
    return pane.view


def column(table, place):
    return [table.model().index(row, place).data() for row in range(table.model().rowCount())]


def click(qtbot, table, row):
    middle = table.visualRect(table.model().index(row, 0)).center()
    qtbot.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, pos=middle)


def test_a_model_opens_on_its_layers(pane, workspace, model, qtbot, qtmodeltester):
    select(workspace, model)
    assert pane.titles[:2] == ["Graph", "Overview"]
    view = tab(pane, workspace, "Overview")
    qtmodeltester.check(view.table.model())
    assert column(view.table, 0) == [
        *("<b>z", "kernel", "bias", "dropout", "wide", "kernel", "bias"),
        *("Optimizer state", "Adam/m:0"),
    ]
    assert "266\nparameters" in text_of(view)
    with h5py.File(model) as original:
        assert float(column(view.table, 5)[5]) == pytest.approx(original[KERNEL][()].std(), 0.01)
    given = column(view.table, 0)
    view.table.sort_by(3)
    assert column(view.table, 3) == ["200", "50", "12", "7", "4"]
    view.table.sort_by(3)
    assert column(view.table, 0)[0] == "<b>z › bias"
    view.table.sort_by(3)
    assert column(view.table, 0) == given
    view.search.setText("WIDE")
    click(qtbot, view.table, 1)
    assert workspace.place == (model, KERNEL)


def test_a_group_shows_its_own_layers_without_a_new_scan(pane, workspace, model):
    select(workspace, model)
    scan = tab(pane, workspace, "Overview").scan
    select(workspace, model, "/model_weights/wide")
    pane.choose("Overview")
    assert (column(pane.view.table, 0), pane.view.scan) == (["wide", "kernel", "bias"], scan)
    with h5py.File(model, "r+") as out:
        out[KERNEL][1, 1] = np.nan
    workspace.reload(model)
    settle(workspace)
    assert column(pane.view.table, 7)[1] == "1 NaN"
    assert "NaN or Inf in 1 tensor" in text_of(pane.view)


def test_distributions_run_top_to_bottom(pane, workspace, model):
    select(workspace, model)
    view = tab(pane, workspace, "Distributions")
    assert [ridge.weight.layer for ridge in view.ridges] == ["<b>z", "wide"]
    view.standardize.setChecked(True)
    pane.grab()
    view.plot.clicked.emit(0.0, 0.6)
    assert workspace.place == (model, KERNEL)


def test_the_configuration_can_be_searched(pane, workspace, model):
    select(workspace, model)
    view = tab(pane, workspace, "Configuration")
    view.search.setText(".125")
    wait_for(lambda: "1 match" in text_of(view))
    trail, item = [], view.tree.topLevelItem(0)
    while item:
        trail.append(item.text(0))
        item = item.child(0)
    assert trail == ["model_config", "config", "layers", "dropout", "config", "rate"]


def test_a_finding_leads_to_its_cell(pane, workspace, tmp_path, qtbot):
    values = np.zeros((3, 500, 40))
    values[2, 321, 17] = np.inf
    select(workspace, write_plain(tmp_path / "d.h5", {"x": values}))
    assert "Overview" not in pane.titles
    view = tab(pane, workspace, "Health")
    assert "1 fault and 3 cautions in 1 dataset" in text_of(view)
    click(qtbot, view.findChild(Card).table, 0)
    settle(workspace)
    assert pane.title == "Table"
    assert workspace.cells.region == (range(2, 3), range(321, 322), range(17, 18))


def test_a_repairable_finding_opens_the_repair(pane, workspace, model, tmp_path):
    select(workspace, model)
    assert "No faults" in text_of(tab(pane, workspace, "Health"))
    select(workspace, bury(model, tmp_path / "buried.h5"))
    cards = tab(pane, workspace, "Health").findChildren(Card)
    next(card for card in cards if "Doubled group" in text_of(card)).repair.click()
    outcome = finish(shown(workspace.window, MergeWizard))
    with h5py.File(outcome.outputs[0]) as repaired:
        assert KERNEL in repaired


def test_the_total_counts_a_shared_layer_once(pane, workspace, tmp_path):
    shared = dense("shared", 4, 4)
    layers = {"a": shared | dense("head", 4, 4, seed=1), "b": shared | dense("other", 4, 4, seed=2)}
    select(workspace, write_legacy(tmp_path / "shared.h5", layers))
    assert "60\nparameters" in text_of(tab(pane, workspace, "Overview"))


def test_a_nan_among_a_graphs_constants_raises_no_alarm(pane, workspace):
    select(workspace, KEPT / "graphdef/plain.pb")
    view = tab(pane, workspace, "Overview")
    assert any("NaN" in text for text in column(view.table, 7))
    assert "NaN or Inf" not in text_of(view)


def test_a_type_that_all_share_gives_way_in_a_narrow_table(pane, workspace, model):
    select(workspace, model)
    table = tab(pane, workspace, "Overview").table
    for width, is_hidden in ((400, True), (1100, False)):
        table.setFixedWidth(width)
        settle(workspace)
        assert table.isColumnHidden(2) == is_hidden
    assert "of float32" in text_of(pane.view)
