import h5py
import numpy as np
import pytest
from PySide6.QtWidgets import QTableView

from h5studio.gui.panels.figures import share
from h5studio.gui.panels.statistics import SLICE, WHOLE, StatisticsPanel
from tests.gui.driving import select, settle, shown, text_of, wait_for
from tests.gui.views.zoo import make_zoo


@pytest.fixture(scope="module")
def zoo(tmp_path_factory):
    return make_zoo(tmp_path_factory.mktemp("zoo") / "zoo.h5")


@pytest.fixture
def panel(qtbot, workspace):
    panel = StatisticsPanel(workspace)
    qtbot.addWidget(panel)
    panel.resize(300, 360)
    panel.show()
    return panel


def figures(panel):
    return {name: label.text() for name, label in panel.values.items()}


def pick(choice, text):
    choice.setCurrentText(text)
    choice.activated.emit(choice.currentIndex())


def test_float16_is_an_ordinary_type_and_the_slice_can_be_chosen(panel, workspace, zoo):
    select(workspace, zoo, "/cube")
    assert figures(panel) == {
        "Min": "0",
        "Max": "209",
        "Mean": "104.5",
        "Std": f"{np.arange(210).std():.5g}",
        "Count": "210",
        "Zeros": "1",
        "NaN": "0",
        "Inf": "0",
    }
    assert panel.status.text() == "Exact"
    workspace.set_slice((range(1), range(6), range(7)))
    pick(panel.scope, SLICE)
    wait_for(lambda: figures(panel)["Max"] == "41")
    workspace.set_slice((range(1, 2), range(6), range(7)))
    wait_for(lambda: figures(panel)["Min"] == "42")


def test_an_estimate_is_labelled_and_the_exact_result_can_be_cancelled(panel, workspace, tmp_path):
    values = np.ones(30_000_000, "u1")
    values[12_345_678] = 200
    with h5py.File(tmp_path / "long.h5", "w") as file:
        file["x"] = values
    workspace.go_to(tmp_path / "long.h5", "/x")
    wait_for(lambda: panel.stats)
    assert panel.status.text().startswith("Estimate from")
    assert (figures(panel)["Max"], figures(panel)["NaN"]) == ("≈ 1", "none seen")
    wait_for(panel.progress.isVisible)
    panel.button.click()
    settle(workspace)
    assert (panel.stats.exact, panel.button.text()) == (False, "Get exact")
    panel.button.click()
    wait_for(lambda: panel.stats.exact)
    assert (figures(panel)["Max"], panel.status.text()) == ("200", "Exact")
    assert not panel.progress.isVisible()


def test_outliers_are_left_out_of_the_histogram_alone(panel, workspace, tmp_path):
    with h5py.File(tmp_path / "spiked.h5", "w") as file:
        file["x"] = [*np.linspace(0, 1, 999), 1e9]
    select(workspace, tmp_path / "spiked.h5", "/x")
    assert panel.stats.histogram.edges[-1] < 2
    assert "1 outlier beyond the histogram" in text_of(panel)
    assert figures(panel)["Max"] == "1e9"
    panel.robust.trigger()
    panel.bins.actions()[1].trigger()
    settle(workspace)
    assert panel.stats.histogram.edges[-1] >= 1e9
    assert len(panel.stats.histogram.counts) <= 16


def test_fill_and_spare_rows_are_told(panel, workspace, zoo):
    select(workspace, zoo, "/spare")
    assert (figures(panel)["Mean"], figures(panel)["Count"]) == ("5", "16")
    assert "Leaves out 6 spare rows" in text_of(panel)
    pick(panel.scope, WHOLE)
    settle(workspace)
    assert "60% is fill" in text_of(panel)
    assert "includes spare rows past last_index" in text_of(panel)


def test_counts_per_value_are_named(panel, workspace, zoo):
    select(workspace, zoo, "/moods")
    panel.counts_action.trigger()
    rows = shown(panel, QTableView).model().rows
    assert [row[:2] for row in rows] == [("SAD", "1"), ("CALM", "2"), ("GLAD", "3")]


def test_fields_text_and_damage(panel, workspace, zoo):
    select(workspace, zoo, "/records")
    assert "18446744073709551615" in panel.values["Max"].toolTip()
    pick(panel.field, "at.y")
    settle(workspace)
    assert (figures(panel)["NaN"], figures(panel)["Max"]) == ("1", "4")
    select(workspace, zoo, "/words")
    assert "no numbers" in text_of(panel)
    select(workspace, zoo, "/torn")
    assert panel.stats is None
    assert "No statistics: its values cannot be read" in text_of(panel)


def test_a_share_never_rounds_to_all_or_nothing():
    shares = [share(part, 10**9) for part in (0, 1, 10**9 - 1, 10**9)]
    assert shares == ["0%", "< 0.01%", "> 99.9%", "100%"]
