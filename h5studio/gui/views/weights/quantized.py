"""A quantized kernel as stored, beside the real values that it stands for."""

import functools

from PySide6.QtWidgets import QBoxLayout, QWidget

from h5studio.analysis import matrices
from h5studio.analysis.matrices import StoredAndReal
from h5studio.gui.plots.heatmap import Heatmap
from h5studio.gui.plots.ticks import number_text
from h5studio.gui.subject import Subject
from h5studio.gui.views.framed import FramedView
from h5studio.gui.widgets.boxes import hbox, vbox
from h5studio.gui.widgets.labels import ElidedLabel
from h5studio.gui.workspace import Workspace
from h5studio.workers.calls import call


class QuantizedView(FramedView):
    def __init__(self, workspace: Workspace) -> None:
        content = QWidget()
        super().__init__(workspace, content)
        self.pictures: StoredAndReal | None = None
        self.stored, self.real = Heatmap("As stored"), Heatmap("Real values")
        self._titles = ElidedLabel(), ElidedLabel("Real values")
        self._details = self.lane(), self.lane()
        self._halves = hbox(on=content, margins=(10, 0, 10, 0))
        for column, heatmap in enumerate((self.stored, self.real)):
            heatmap.spell = lambda row, at, value: f"[{row:,}, {at:,}] = {number_text(value, 6)}"
            heatmap.readout.connect(self.readout.setText)
            heatmap.settled.connect(functools.partial(self._refine, column))
            self._halves.addLayout(vbox(self._titles[column], (heatmap, 1)), 1)
        self.stored.link(self.real)
        content.setFocusProxy(self.real)

    def request(self, subject: Subject) -> None:
        self._forget()
        self._titles[0].setText(f"As stored ({subject.node.dtype})")
        question = call(matrices.stored_and_real, subject.source, subject.description)
        self.reading.ask(question, self._show, self.fail)

    def leave(self) -> None:
        super().leave()
        self._forget()
        self.stored.clear()
        self.real.clear()

    def _forget(self) -> None:
        self.pictures = None
        for lane in self._details:
            lane.cancel()

    def _show(self, pictures: StoredAndReal) -> None:
        self.pictures = pictures
        ways, (rows, columns) = QBoxLayout.Direction, pictures.real.values.shape
        self._halves.setDirection(ways.TopToBottom if columns > rows else ways.LeftToRight)
        for heatmap, picture in ((self.stored, pictures.stored), (self.real, pictures.real)):
            heatmap.show_values(picture.values, picture.rows, picture.columns)
        reduced = " Only some values are drawn; zoom in for the rest." * self._is_reduced
        self.done(f"Real = {pictures.rule}.{reduced}")

    @property
    def _is_reduced(self) -> bool:
        real = self.pictures.real if self.pictures else None
        return real is not None and real.rows.step * real.columns.step > 1

    def _refine(self, column: int) -> None:
        heatmap = (self.stored, self.real)[column]
        seen = heatmap.visible_cells()
        if not (self.subject and self._is_reduced and all(seen)):
            return

        def show(pictures: StoredAndReal) -> None:
            picture = (pictures.stored, pictures.real)[column]
            heatmap.show_detail(picture.values, picture.rows, picture.columns)

        question = call(
            matrices.stored_and_real, self.subject.source, self.subject.description, seen
        )
        self._details[column].ask(question, show, self.fail)
