import time
import xml.etree.ElementTree as ElementTree

import numpy as np
import pytest
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QImage
from PySide6.QtWidgets import QFileDialog, QLineEdit, QProgressDialog, QPushButton

from h5studio.core.errors import Error
from h5studio.gui import theme
from h5studio.gui.plots import ticks
from h5studio.gui.plots.colours import SHADES, Colouring, colour_table, to_image
from h5studio.gui.plots.export import Exportable
from h5studio.gui.plots.gallery import Gallery
from h5studio.gui.plots.heatmap import Heatmap
from h5studio.gui.plots.histogram import Histogram
from h5studio.gui.plots.plot import Plot
from tests.gui.driving import shown, turn
from tests.gui.views.pointing import point_at


@pytest.fixture
def show(qtbot):
    theme.apply("light")

    def show(widget):
        qtbot.addWidget(widget)
        widget.resize(400, 300)
        widget.show()
        turn()
        return widget

    return show


def test_signed_values_are_centred_on_zero_and_the_non_finite_marked():
    values = np.array([[-1, 0, 4, np.nan, np.inf, -np.inf]], "f4")
    shades = Colouring().fit(values).shades(values)
    assert shades.tolist() == [[95, SHADES // 2, SHADES - 1, SHADES, SHADES + 1, SHADES + 2]]


def test_one_outlier_does_not_flatten_the_colours():
    scale = Colouring().fit(np.array([*np.linspace(0, 1, 999), 1e9]))
    assert (scale.high <= 1, scale.clips_high) == (True, True)


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize(
    "values",
    [
        [-1.7e308, 0, 1.7e308],
        [1e-310, 2e-310, 3e-310],
        [2**40, 2**40 + 1, 2**40 + 2],
        np.float32([-3e38, 0, 3e38]),
        np.int8([-128, 0, 127]),
    ],
)
def test_extreme_values_keep_their_order(show, values, log):
    heatmap = show(Heatmap())
    heatmap.set_colouring(Colouring(log=log))
    heatmap.show_values(np.array([values]))
    turn()
    low, middle, high = heatmap.scale.shades(np.array([values]))[0]
    assert low < middle < high


def test_linked_heatmaps_zoom_together(show):
    one, other = show(Heatmap()), show(Heatmap())
    one.link(other)
    for heatmap in (one, other):
        heatmap.show_values(np.zeros((50, 50)))
    other.box.setRange(QRectF(9.6, 19.6, 4.8, 4.8), padding=0)
    assert one.visible_cells() == (range(20, 25), range(10, 15))
    one.box.scaleBy((100, 100))
    assert other.visible_cells() == (range(50), range(50))


def test_a_png_holds_what_is_drawn(show, tmp_path):
    heatmap = show(Heatmap())
    heatmap.show_values(np.arange(400.0).reshape(20, 20))
    turn()
    heatmap.save_picture(tmp_path / "plot.PNG")
    place = point_at(heatmap, 19, 19)
    colour = QImage(str(tmp_path / "plot.PNG")).pixelColor(place * 2)
    assert colour == QColor(colour_table("Viridis")[SHADES - 1])


def test_an_svg_holds_labels_as_text(show, tmp_path):
    plot, gallery = show(Plot(x_label="<b>time</b> & tide")), show(Gallery())
    plot.add_line([0, 1], [3, 4], name="<i>loss")
    gallery.show_images([to_image(np.zeros((8, 8), "u1"))] * 2, ["<cat>", "dog"])
    turn()
    for widget, words in ((plot, {"<b>time</b> & tide", "<i>loss"}), (gallery, {"<cat>", "dog"})):
        widget.save_picture(tmp_path / "plot.svg")
        assert words <= {
            text.strip() for text in ElementTree.parse(tmp_path / "plot.svg").getroot().itertext()
        }


def test_the_dialog_saves_in_the_chosen_format(show, tmp_path):
    plot = show(Plot())
    plot.ask_to_save()
    dialog = shown(plot, QFileDialog)
    dialog.filterSelected.emit("SVG drawing (*.svg)")
    dialog.findChild(QLineEdit).setText(str(tmp_path / "loss"))
    dialog.accept()
    assert "<svg" in (tmp_path / "loss.svg").read_text()


def test_a_picture_that_cannot_be_saved_leaves_nothing(show, tmp_path):
    (tmp_path / "taken.png").mkdir()
    for name in ("plot.gif", "taken.png"):
        with pytest.raises(Error, match=name):
            show(Plot()).save_picture(tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == ["taken.png"]


def test_a_histogram_reads_out_its_bins(show, qtbot):
    histogram = show(Histogram())
    histogram.set_log(True)
    histogram.show_counts([0, 0.5, 1], [1200, 0])
    turn()
    with qtbot.waitSignal(histogram.readout, check_params_cb=bool) as said:
        point_at(histogram, 0.2, 1)
    assert said.args == ["0 to 0.5: 1,200"]


def test_plots_follow_the_theme(show):
    plot = show(Plot())
    theme.apply("dark")
    turn()
    corner = plot.grab().toImage().pixelColor(1, 1)
    theme.apply("light")
    assert corner == QColor(theme.DARK.base)


def test_ticks_are_round_and_distinct():
    assert [text for _, text in ticks.linear(-0.01, 0.31, 4)] == ["0", "0.1", "0.2", "0.3"]
    narrow = [text for _, text in ticks.linear(1000.00001, 1000.00005, 4)]
    assert len(set(narrow)) == len(narrow) > 1
    assert ticks.indices(10**8)(0, 2e8, 4) == [(0, "0"), (5 * 10**7, "50M")]
    assert ticks.measured(range(3), np.array([30.0, 20, 10]))(0, 2, 2) == [
        *((2, "10"), (1, "20"), (0, "30"))
    ]


def test_a_heatmap_with_square_cells_shrinks_with_its_widget(show):
    heatmap = show(Heatmap())
    heatmap.show_values(np.ones((13, 32)))
    for size in ((300, 900), (600, 220)):
        heatmap.resize(*size)
        for _ in range(5):
            turn()
    assert heatmap.item.height() <= 221 and heatmap.box.height() > 150


def test_a_slow_picture_leaves_the_window_its_turns_and_can_be_cancelled(qtbot, tmp_path):
    class Slow(Exportable):
        def draw_in_steps(self, painter):
            for _ in range(40):
                painter.fillRect(self.rect(), Qt.GlobalColor.red)
                yield time.sleep(0.003)

    qtbot.addWidget(slow := Slow())
    slow.show()
    slow._save_or_explain(str(tmp_path / "no.png"))
    slow.findChild(QProgressDialog).findChild(QPushButton).click()
    slow._save_or_explain(str(file := tmp_path / "yes.png"))
    assert not file.exists()
    qtbot.waitUntil(file.exists, timeout=30_000)
    assert QImage(str(file)).pixelColor(5, 5).name() == "#ff0000"
    assert not (tmp_path / "no.png").exists()
