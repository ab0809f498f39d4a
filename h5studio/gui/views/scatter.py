"""One column or vector against another."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtWidgets import QComboBox

from h5studio.analysis.rows.pairs import Points, plottable_names, read_points
from h5studio.core.progress import Status
from h5studio.core.text import counted
from h5studio.gui.plots.colours import series_colour
from h5studio.gui.plots.plot import Plot
from h5studio.gui.subject import Subject
from h5studio.gui.views import catalog
from h5studio.gui.views.framed import FramedView
from h5studio.gui.widgets.boxes import extend
from h5studio.gui.widgets.buttons import IconButton
from h5studio.gui.widgets.controls import typed_choice
from h5studio.gui.widgets.labels import Label
from h5studio.gui.workspace import Workspace

ROW_NUMBER = "(row number)"
_TIP = "Choose, or type any column of the file with as many rows: /other/weight, table[3]"
_REACH = 8  # pixels


class ScatterView(FramedView):
    def __init__(self, workspace: Workspace) -> None:
        self.plot = Plot("Scatter plot")
        super().__init__(workspace, self.plot)
        self.points: Points | None = None
        self._listed: object = None
        self.across, self.up = (typed_choice(name, _TIP, self._ask) for name in ("Across", "Up"))
        swap = IconButton("transpose", "Swap x and y", self._swap)
        fit = IconButton("fit", "Show all (Home)", self.plot.reset_zoom)
        choices = Label("x", "muted"), (self.across, 1), 4, Label("y", "muted"), (self.up, 1)
        extend(self.tools, *choices, swap, fit, self.plot.save_button())
        self.plot.pointed.connect(self._point_at)
        self.plot.double_clicked.connect(self._open_row)
        self.plot.readout.connect(self.readout.setText)
        self.plot.restyled.connect(self._draw)

    def request(self, subject: Subject) -> None:
        def listed(names: tuple[list[str], list[str]]) -> None:
            own, others = names
            data = own[1:] if own[:1] == ["index"] and len(own) > 2 else own
            pair = data[:2] if len(data) > 1 else [*others[:1], ROW_NUMBER][:1] + data
            if self._listed == (subject.place, names):
                pair = [box.currentText() for box in (self.across, self.up)]
            self._listed = subject.place, names
            for box, name in zip((self.across, self.up), [*pair, ROW_NUMBER], strict=False):
                box.clear()
                box.addItems([*own, *others, ROW_NUMBER])
                box.setCurrentIndex(box.findText(name))
                box.setEditText(name)
            self._ask()

        self.say("Reading…", icon="reload")
        self.reading.ask(subject.call(plottable_names), listed, self.fail)

    def leave(self) -> None:
        super().leave()
        self.points = None
        self.plot.clear()

    def _swap(self) -> None:
        across, up = self.across.currentText(), self.up.currentText()
        self.across.setEditText(up)
        self.up.setEditText(across)
        self._ask()

    def _ask(self) -> None:
        titles = _text(self.across), _text(self.up)

        def show(points: Points) -> None:
            self.points = points
            self.plot.set_labels(*titles)
            self._draw()
            self.plot.reset_zoom()
            self.done(_note(points))

        def advanced(status: Status) -> None:
            self.note.setText(f"Reading… {status.pace}")

        if self.subject:
            self.note.setText("Reading…")
            x, y = ("" if title == ROW_NUMBER else title for title in titles)
            question = self.subject.call(read_points, x, y)
            self.reading.scan(question, show, self.fail, on_status=advanced)

    def _draw(self) -> None:
        self.plot.clear()
        if points := self.points:
            colour, is_crowded = series_colour(0), len(points.x) > 2000
            colour.setAlpha(90 if is_crowded else 190)
            size = 3 if is_crowded else 6
            self.plot.item.add(
                pg.ScatterPlotItem(points.x, points.y, size=size, brush=colour, pen=None)
            )

    def _nearest(self, x: float, y: float) -> int | None:
        if self.points is None or not len(self.points.x):
            return None
        wide, high = self.plot.box.viewPixelSize()
        with np.errstate(all="ignore"):
            distances = np.hypot((self.points.x - x) / wide, (self.points.y - y) / high)
        return int(distances.argmin()) if distances.min() <= _REACH else None

    def _point_at(self, x: float, y: float) -> None:
        at, points = self._nearest(x, y), self.points
        if points is None or at is None:
            self.readout.setText("")
        else:
            across, up = (texts[at] for texts in points.texts)
            self.readout.setText(f"Row {points.rows[at]:,}: {across}, {up}")

    def _open_row(self, x: float, y: float) -> None:
        if self.points and (at := self._nearest(x, y)) is not None:
            self.handed_over.emit(catalog.TABLE, (int(self.points.rows[at]),))


def _text(box: QComboBox) -> str:
    return box.currentText().strip() or ROW_NUMBER


def _note(points: Points) -> str:
    read, total = points.read, counted(points.read.stop, "row")
    note = f"A sample: 1 row in {read.step:,}, of {total}." if read.step > 1 else f"All {total}."
    left_out = len(read) - len(points.rows)
    return note + f" {left_out:,} with NaN or Inf left out." * bool(left_out)
