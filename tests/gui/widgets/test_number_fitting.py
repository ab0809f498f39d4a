"""No number is cut so that it reads as another, and no histogram hides a value."""

import re

import h5py
import numpy as np
import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QFont, QFontMetrics
from PySide6.QtWidgets import QLineEdit, QStyleOptionViewItem

from h5studio.core.plans import Table
from h5studio.gui import theme
from h5studio.gui.compare.window import CompareWindow
from h5studio.gui.panels.statistics import StatisticsPanel
from h5studio.gui.plots import ticks
from h5studio.gui.plots.histogram import Histogram
from h5studio.gui.views.model.distributions import DistributionsView
from h5studio.gui.views.model.layer_table import LayerTable, Row
from h5studio.gui.views.training.batches import BatchesView
from h5studio.gui.widgets.controls import NumberField
from h5studio.gui.widgets.labels import Label
from h5studio.gui.widgets.number_fitting import fitted
from h5studio.gui.widgets.report_view import table_view
from tests.gui.driving import select, settle, text_of, turn, wait_for
from tests.models.model_files import dense, write_legacy, write_plain

RARE = np.r_[np.arange(10_000) % 10, [255] * 3].astype("u1")


def numbers_in(text):
    return set(re.findall(r"-?[0-9][0-9,.e-]*[0-9]|[0-9]", text))


@pytest.mark.parametrize("mode", ["ElideLeft", "ElideMiddle", "ElideRight"])
@pytest.mark.parametrize(
    "text", ["30522×384", "From -1.25e-17 to 11,720,448", "layer 10 of 120", "[1.5, -22.25, 333]"]
)
def test_a_shortened_text_has_only_numbers_that_the_whole_has(qapp, text, mode):
    metrics = QFontMetrics(qapp.font())
    for width in range(20, metrics.horizontalAdvance(text) + 1):
        shown = fitted(text, metrics, width, Qt.TextElideMode[mode])
        assert numbers_in(shown) <= numbers_in(text)
        assert metrics.horizontalAdvance(shown) <= width + 1
        assert shown == text or "…" in shown
    assert shown == text


@pytest.mark.parametrize("text", ["11,720,448", "-1.2345678e-17", "18446744073709551615"])
def test_a_number_alone_is_rounded_and_marked(qapp, text):
    metrics = QFontMetrics(qapp.font())
    shown = {fitted(text, metrics, width) for width in range(metrics.horizontalAdvance(text))}
    assert len(shown) > 2
    for each in shown - {"…"}:
        assert each[0] == "≈"
        assert float(each[1:]) == pytest.approx(float(text.replace(",", "")), rel=0.2, abs=0)


@pytest.mark.parametrize("points", [9, 18])
def test_the_count_column_fits_its_largest_bold_number(qtbot, points):
    table = LayerTable()
    qtbot.addWidget(table)
    table.setFont(font := QFont(table.font().family(), points))
    table.show_records([Row("a", 5), Row("embeddings", 11_720_448), *[Row("b", 7)] * 500])
    font.setWeight(QFont.Weight.DemiBold)
    assert table.columnWidth(3) - 14 >= QFontMetrics(font).horizontalAdvance("11,720,448")


@pytest.mark.parametrize(("column", "window"), [(70, 400), (300, 70)])
def test_a_cell_cut_by_its_column_or_the_window_is_rounded(qtbot, column, window):
    view = table_view(Table("Counts", ("Count", "More"), (("11,720,448,000", ""),)))
    qtbot.addWidget(view)
    view.setColumnWidth(0, column)
    view.setFixedWidth(window)
    view.show()
    option, index = QStyleOptionViewItem(), view.model().index(0, 0)
    view.initViewItemOption(option)
    option.rect = view.visualRect(index)
    view.itemDelegate().initStyleOption(option, index)
    assert re.fullmatch(r"≈1(\.2|\.17|\.172)?e10", option.text)


def test_labels_fields_and_ticks_keep_their_digits(qtbot):
    label, field = Label("11,720,448,000"), NumberField("Low")
    for widget in (label, field):
        qtbot.addWidget(widget)
    label.resize(70, 20)
    assert label.shown_text().startswith("≈1")
    field.setText("-0.000000012345678")
    assert field.width() > field.fontMetrics().horizontalAdvance(field.text())
    assert ticks.named([0], [str(2**64 - 1)])(0, 1, 5) == [(0, str(2**64 - 1))]


@pytest.mark.parametrize("faint", [False, True])
@pytest.mark.parametrize("bins", [11, 1024])
def test_one_value_beside_millions_makes_a_bar(qtbot, faint, bins):
    theme.apply("light")
    plot = Histogram()
    qtbot.addWidget(plot)
    plot.show_counts(np.arange(bins + 1), [10**7, *[0] * (bins - 2), 1], faint=faint)
    plot.resize(300, 120)
    plot.show()
    turn()
    picture = plot.grab().toImage()

    def is_marked(x):
        foot = plot.canvas.mapFromScene(plot.box.mapViewToScene(QPointF(x, 0)))
        colours = [picture.pixelColor(foot.x() + step, foot.y() - 2) for step in (-1, 0, 1)]
        return any(colour.blue() > colour.red() + 40 for colour in colours)

    assert is_marked(bins - 0.5)
    assert not is_marked(bins / 2)


@pytest.mark.parametrize(
    ("labels", "said"),
    [
        (RARE, "Rare: 255 (3 times)."),
        (np.r_[np.arange(10_000) % 100, [9999] * 3, -9999], "1 below -0.5 and 3 above 99.5."),
    ],
)
def test_the_panel_counts_rare_and_outlying_labels(qtbot, workspace, tmp_path, cli, labels, said):
    panel = StatisticsPanel(workspace)
    qtbot.addWidget(panel)
    panel.show()
    select(workspace, file := write_plain(tmp_path / "labels.h5", {"label": labels}), "/label")
    assert said in text_of(panel)
    assert cli("stats", file, "/label", "--robust").stdout.split()[-2:] == ["3", "#"]


def test_the_class_balance_names_a_rare_label(qtbot, workspace, tmp_path):
    with h5py.File(tmp_path / "set.h5", "w") as out:
        out["images"], out["label"] = np.zeros((len(RARE), 4, 4), "u1"), RARE
    view = BatchesView(workspace)
    list(view.build())
    qtbot.addWidget(view)
    view.show()
    view.present(select(workspace, tmp_path / "set.h5", "/images"))
    settle(workspace)
    assert "In all 10,003 rows. Rare: 255 (3 times)" in text_of(view)
    view.seed.setValue(2**31 - 1)
    settle(workspace)
    line = view.seed.findChild(QLineEdit)
    assert line.width() > line.fontMetrics().horizontalAdvance("2147483647")


def test_distributions_and_compare_count_what_they_do_not_draw(qtbot, workspace, tmp_path):
    layers = {"wide": dense("wide", 40, 50)}
    clean = write_legacy(tmp_path / "a.h5", layers)
    kernel = layers["wide"]["wide/kernel:0"]
    kernel[0, :3], kernel[1, :2] = 1000, np.nan
    spiked = write_legacy(tmp_path / "b.h5", layers)
    view = DistributionsView(workspace)
    qtbot.addWidget(view)
    view.resize(600, 400)
    view.show()
    view.present(select(workspace, spiked))
    settle(workspace)
    wait_for(lambda: "about 3 values in 1 tensor. Not drawn: 2 NaN or Inf." in view.unseen.text())
    view.plot.box.setXRange(-2000, 2000)
    wait_for(lambda: view.unseen.text() == "Not drawn: 2 NaN or Inf.")
    window = CompareWindow(workspace, [clean, spiked])
    window.show()
    settle(workspace)
    assert "Not drawn (NaN or Inf): 2 of B" in text_of(window)
