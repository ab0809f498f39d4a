"""One weight of a layer, with its gates or heads marked off."""

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PySide6.QtCore import QEvent, QObject, Signal
from PySide6.QtWidgets import QWidget

from h5studio.analysis.layer_sheets import Drawn
from h5studio.core.text import shape_text
from h5studio.gui.plots import ticks
from h5studio.gui.plots.colours import Colouring
from h5studio.gui.plots.heatmap import Heatmap
from h5studio.gui.plots.plot import Plot, ink
from h5studio.gui.widgets.boxes import fill, hbox
from h5studio.gui.widgets.labels import ElidedLabel, Label, Pages


def _colouring(values: NDArray[np.float64]) -> Colouring:
    """Trained weights have long tails, which would leave all the rest pale."""
    sample = values.ravel()[:: values.size // 20_000 | 1]
    sample = sample[np.isfinite(sample)]
    if sample.size < 2000 or not sample.min() < 0 < sample.max():
        return Colouring()
    reach = float(np.quantile(np.abs(sample), 0.995))
    return Colouring(low=-reach, high=reach) if reach else Colouring()


class SheetPanel(QWidget):
    """A heatmap, or curves for a vector. The wheel is left to the column that holds it."""

    readout = Signal(str)
    opened = Signal(str)  # the weight's path

    def __init__(self, *, is_curves: bool) -> None:
        super().__init__()
        self.drawn: Drawn | None = None
        self.is_curves = is_curves
        self.plot = Plot("Weight", grid=False) if is_curves else Heatmap("Weight")
        self.title, self._facts = Label(), ElidedLabel(role="muted")
        self._pages = Pages(self.plot)
        fill(
            self,
            hbox(self.title, (self._facts, 1), margins=(10, 6, 10, 2), gap=8),
            (self._pages, 1),
        )
        self.plot.canvas.viewport().installEventFilter(self)
        self.plot.readout.connect(self.readout)
        self.plot.restyled.connect(self._draw)
        self.plot.double_clicked.connect(self._open)
        if isinstance(self.plot, Heatmap):
            self.plot.spell = self._spell
            self.plot.set_square(False)
        else:
            self.plot.y_axis.setWidth(self.fontMetrics().horizontalAdvance("−0.00005"))
            self.plot.pointed.connect(self._read_out_curve)

    def show_sheet(self, drawn: Drawn | None) -> None:
        is_again = drawn and self.drawn and drawn.sheet == self.drawn.sheet
        if not is_again:
            self.plot.clear()
            if drawn and isinstance(self.plot, Heatmap):
                self.plot.set_colouring(_colouring(drawn.values))
        self.drawn = drawn
        self.setVisible(drawn is not None)
        self._draw()

    def _draw(self) -> None:
        plot, drawn = self.plot, self.drawn
        plot.item.clear()
        if drawn is None:
            return
        sheet = drawn.sheet
        self.title.setText(sheet.title)
        is_tall = len(sheet.parts) > 4 and not sheet.side
        self.setMinimumHeight(135 if self.is_curves else 260 if is_tall else 175)
        facts = [shape_text(sheet.weight.shape)]
        sides = tuple(span.stop for span in drawn.spans)
        if sheet.parts and 0 < sides[0] * sides[1] < sheet.weight.count:
            facts[0] = f"{shape_text(sides[sides[0] == 1 :])} of {facts[0]}"
        if whole := drawn.figures.get(""):
            facts += [
                f"RMS {ticks.number_text(whole.rms, 3)}",
                *["sampled picture"] * drawn.is_sampled,
            ]
        if self.is_curves and len(drawn.values) == 2:
            facts.append("blue is of the input, orange recurrent")
        self._facts.setText(" · ".join([*facts, *filter(None, [drawn.rule])]))
        if drawn.problem:
            self._pages.say("", drawn.problem, "error")
            return
        self._pages.setCurrentWidget(plot)
        rows, columns = drawn.spans
        down, across = sheet.labels
        if isinstance(plot, Heatmap):
            plot.show_values(drawn.values, rows, columns)
            plot.set_labels(across or "columns", down or "rows")
            plot.y_axis.set_ticker(ticks.indices(rows.stop))
        else:
            plot.set_labels(across or "index")
            finite = np.nan_to_num(drawn.values, posinf=0, neginf=0)
            unit = ticks.drawing_unit(float(finite.min()), float(finite.max()))
            plot.y_axis.set_ticker(ticks.scaled(unit), room=12)
            for row, values in enumerate(drawn.values):
                plot.add_line(columns, values / unit, series=row, points=len(values) <= 128)
        plot.x_axis.set_ticker(ticks.indices(columns.stop))
        self._mark_parts(drawn)
        if self.is_curves:
            plot.reset_zoom()

    def _mark_parts(self, drawn: Drawn) -> None:
        parts, side = drawn.sheet.parts, drawn.sheet.side
        if len(parts) < 2:
            return
        middles = [part.span[len(part.span) // 2] for part in parts]
        names = [part.name.split(" ")[-1] for part in parts]
        axis = self.plot.x_axis if side else self.plot.y_axis
        axis.set_ticker(ticks.named(middles, names), room=20 if side else 12)
        colour = ink(self.palette(), 0.45) if drawn.sheet.is_curves else "#000000"
        for part in parts[1:]:
            line = pg.InfiniteLine(part.span.start - 0.5, 90 * side, pg.mkPen(colour, width=1))
            self.plot.item.add(line)

    def _spell(self, row: int, column: int, value: float) -> str:
        assert self.drawn is not None
        sheet, at = self.drawn.sheet, [row, column]
        name = ""
        for part in sheet.parts:
            if (row, column)[sheet.side] in part.span:
                name, at[sheet.side] = f"{part.name} ", at[sheet.side] - part.span.start
        return f"{name}{at[1:] if sheet.is_curves else at} = {ticks.number_text(value, 6)}"

    def _read_out_curve(self, x: float, y: float) -> None:
        if self.drawn and self.drawn.values.size:
            columns, values = self.drawn.spans[1], self.drawn.values
            at = min(max(0, round(x / columns.step)), len(columns) - 1)
            row = int(np.abs(values[:, at] - y).argmin())
            self.readout.emit(self._spell(row, columns[at], values[row, at]))

    def _open(self) -> None:
        if self.drawn:
            self.opened.emit(self.drawn.sheet.weight.path)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() != QEvent.Type.Wheel:
            return False
        event.ignore()
        return True
