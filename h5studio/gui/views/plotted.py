"""What the line, the heatmap and the image share."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from PySide6.QtWidgets import QWidget

from h5studio.analysis.previews.rulers import Ruler
from h5studio.core import cells
from h5studio.core.records import Family
from h5studio.gui.plots import ticks
from h5studio.gui.plots.plot import Plot
from h5studio.gui.subject import Subject
from h5studio.gui.views.refinement import Refinement
from h5studio.gui.views.sliced import FieldChoice, SlicedView
from h5studio.gui.widgets.boxes import extend
from h5studio.gui.widgets.buttons import Act, IconButton, check_box, flat_button
from h5studio.gui.widgets.controls import NumberField
from h5studio.gui.widgets.labels import Label
from h5studio.gui.workspace import Workspace


def scale_ticker(ruler: Ruler | None, size: int) -> ticks.Ticker:
    if ruler is None:
        return ticks.indices(size)
    if ruler.is_time:
        return ticks.dated(ruler.positions, ruler.texts)
    if ruler.numbers is None:
        return ticks.named(ruler.positions, ruler.texts)
    return ticks.measured(ruler.positions, ruler.numbers.astype(np.float64))


class PlottedView(SlicedView):
    def __init__(self, workspace: Workspace, plot: Plot) -> None:
        super().__init__(workspace, plot)
        self.plot = plot
        self.field = FieldChoice()
        self.field.activated.connect(self.refresh)
        # One improves the picture of the whole slice, the other that of what was zoomed in on.
        self.whole, self.part = Refinement(self), Refinement(self)
        for refinement in (self.whole, self.part):
            refinement.changed.connect(self.explain)
        self.stop_button = flat_button("Stop", self._stop)
        self.stop_button.setVisible(False)
        self.footer.insertWidget(1, self.stop_button)
        self.stop_button.setFixedHeight(self.note.sizeHint().height())
        plot.readout.connect(self.readout.setText)
        plot.settled.connect(self.follow_zoom)

    def follow_zoom(self) -> None:
        raise NotImplementedError

    def explain(self) -> None:
        """Bring the axes and the note up to date with what is drawn."""
        raise NotImplementedError

    def add_tools(self, left: Iterable[QWidget], right: Iterable[QWidget] = ()) -> None:
        fit = IconButton("fit", "Show All (Home)", self.plot.reset_zoom)
        extend(self.tools, self.field, *left, (None, 0), *right, fit, self.plot.save_button())

    def range_tools(self, redraw: Act, log_tip: str) -> list[QWidget]:
        """Makes `low`, `high` and `log`, for a view whose range of values can be chosen."""
        self.low, self.high = NumberField("Lowest value"), NumberField("Highest value")
        for field in (self.low, self.high):
            field.editingFinished.connect(redraw)
        self.log = check_box("Log", redraw, log_tip)
        return [self.low, Label("to", "muted"), self.high, self.log]

    def show_range(self, low: float, high: float) -> None:
        """What an empty field stands for."""
        self.low.setPlaceholderText(ticks.number_text(low, 3))
        self.high.setPlaceholderText(ticks.number_text(high, 3))

    def prepare(self, subject: Subject) -> None:
        self.field.offer_fields(subject)

    def set_note(self, words: Iterable[str]) -> None:
        status = self.part.status or self.whole.status
        self.note.setText(" ".join(filter(None, [*words, status])))
        self.stop_button.setVisible(bool(status) and self.is_refining)

    @property
    def is_refining(self) -> bool:
        return self.whole.is_busy or self.part.is_busy

    def stop_refining(self) -> None:
        self.whole.cancel()
        self.part.cancel()
        self.stop_button.hide()

    def value_text(self, value: Any) -> str:
        """A plotted value, or the channels of a pixel, as the table spells them."""
        if np.ndim(value):
            return f"({', '.join(map(self.value_text, value))})"
        element = self.subject.description.element if self.subject else None
        if element and self.field.column:
            element = next(c.type for c in cells.columns(element) if c.name == self.field.column)
        if element and element.family in (Family.ENUM, Family.BOOL):
            return cells.cell_text(value, element)
        if element and element.name == "float16":
            value = np.float16(value)
        return cells.float_text(value) if isinstance(value, np.floating) else str(value)

    def _stop(self) -> None:
        self.stop_refining()
        self.explain()
