"""The norms of a matrix's rows and columns and, on request, its singular values."""

import functools

import numpy as np
from PySide6.QtWidgets import QGridLayout, QWidget

from h5studio.analysis import matrices
from h5studio.analysis.matrices import Lengths, Norms, Spectrum
from h5studio.core.errors import Error
from h5studio.core.progress import Status
from h5studio.core.text import shape_text
from h5studio.gui.plots import ticks
from h5studio.gui.plots.plot import Plot
from h5studio.gui.subject import Subject
from h5studio.gui.views.framed import FramedView
from h5studio.gui.widgets.buttons import push_button
from h5studio.gui.widgets.labels import ElidedLabel, Pages
from h5studio.gui.widgets.progress_row import ProgressRow
from h5studio.gui.workspace import Workspace
from h5studio.workers.calls import call

_QUICK_VALUES = 1 << 21  # more than this is for a job
_ASK = "Find singular values"
_RANKS = (
    "Effective rank: the exponential of the entropy of the singular values.\n"
    "Stable rank: the sum of their squares, over the square of the largest.\n"
    "Energy: the sum of their squares."
)


class NormsView(FramedView):
    def __init__(self, workspace: Workspace) -> None:
        content = QWidget()
        super().__init__(workspace, content)
        self.norms: Norms | None = None
        self.spectrum: Spectrum | None = None
        self._solving = self.lane()
        self._plots = {
            side: Plot(f"Norm of each {side}", x_label=side) for side in ("row", "column")
        }
        self._titles = {side: ElidedLabel() for side in self._plots}
        self._curve = Plot("Singular values", x_label="singular value, largest first")
        self._curve.y_axis.set_ticker(ticks.logarithmic)
        self._curve.pointed.connect(self._read_out_value)
        self.ranks = ElidedLabel()
        self.button = push_button(_ASK, self._solve_or_stop)
        self._lower = Pages(self._curve)
        self._progress = ProgressRow()
        self.tools.addWidget(self._progress)
        grid = QGridLayout(content)
        grid.setContentsMargins(10, 0, 10, 0)
        for column, (side, plot) in enumerate(self._plots.items()):
            plot.pointed.connect(functools.partial(self._read_out_norm, side))
            grid.addWidget(self._titles[side], 0, column)
            grid.addWidget(plot, 1, column)
            grid.setColumnStretch(column, 1)
        for plot in (*self._plots.values(), self._curve):
            plot.readout.connect(self.readout.setText)
        grid.addWidget(self.ranks, 2, 0, 1, 2)
        grid.addWidget(self._lower, 3, 0, 1, 2)
        grid.setRowStretch(1, 1)
        grid.setRowStretch(3, 1)
        self._lower.placeholder.add_button(self.button)
        content.setFocusProxy(self._plots["row"])

    def request(self, subject: Subject) -> None:
        self._reset()
        question = call(matrices.norms, subject.source, subject.description)
        if subject.node.count <= _QUICK_VALUES:
            self.reading.ask(question, self._show, self.fail)
        else:
            self.say("", "Reading every value…", "chart")
            self.reading.scan(question, self._show, self.fail, on_status=self._show_status)

    def leave(self) -> None:
        super().leave()
        self._reset()

    def fail(self, error: Error) -> None:
        self._progress.hide()
        super().fail(error)

    def _reset(self) -> None:
        self._solving.cancel()
        self._progress.hide()
        self.spectrum = None
        self.ranks.setText("")
        self.button.setText(_ASK)
        self._lower.say(
            "", "Singular values show how many directions the matrix really uses.", "chart"
        )

    def _show_status(self, status: Status) -> None:
        self._progress.show_status(status)
        self._progress.show()

    def _sides(self) -> dict[str, Lengths]:
        return {"row": self.norms.rows, "column": self.norms.columns} if self.norms else {}

    def _show(self, norms: Norms) -> None:
        self.norms = norms
        self._progress.hide()
        for series, (side, lengths) in enumerate(self._sides().items()):
            plot = self._plots[side]
            plot.clear()
            plot.set_labels(norms.labels[series] or side)
            plot.x_axis.set_ticker(ticks.indices(lengths.count))
            unit = ticks.drawing_unit(0, float(np.nan_to_num(lengths.norms, posinf=0).max()))
            plot.y_axis.set_ticker(ticks.scaled(unit))
            plot.add_line(
                lengths.indices,
                lengths.norms / unit,
                series=series,
                points=lengths.count <= 128,
                fill=lengths.count <= 400,
            )
            plot.reset_zoom()
            self._titles[side].setText(lengths.summary(side))
        shape = (norms.rows.count, norms.columns.count)
        words = [f"Euclidean norms of a {shape_text(shape)} matrix."]
        words += [f"Real values: {norms.rule}."] * bool(norms.rule)
        if any(len(lengths.indices) < lengths.count for lengths in self._sides().values()):
            words.append("Only the least and largest of each stretch are drawn.")
        self.done(" ".join(words))

    def _solve_or_stop(self) -> None:
        if self._solving.is_busy or self.subject is None:
            self._reset()
            return
        self.button.setText("Cancel")
        self._show_status(Status("Starting"))
        question = call(matrices.spectrum, self.subject.source, self.subject.description)
        self._solving.scan(
            question, self._show_spectrum, self._refused, on_status=self._show_status
        )

    def _refused(self, error: Error) -> None:
        self._reset()
        self._lower.say("", error.explanation, "error")

    def _show_spectrum(self, spectrum: Spectrum) -> None:
        self._reset()
        self.spectrum, values = spectrum, spectrum.values
        positive = values[values > 0]
        self._curve.clear()
        self._curve.x_axis.set_ticker(ticks.indices(len(values)))
        self._curve.add_line(
            np.arange(len(positive)), np.log10(positive), series=2, points=len(values) <= 128
        )
        self._curve.reset_zoom()
        self.ranks.setText(
            f"Effective rank {spectrum.effective_rank:,.1f} of {len(values):,}; stable rank "
            f"{spectrum.stable_rank:,.1f}; {spectrum.rank_holding(0.99):,} hold 99% of the energy"
        )
        self.ranks.setToolTip(_RANKS)
        self._lower.setCurrentWidget(self._curve)

    def _read_out_norm(self, side: str, x: float, y: float) -> None:
        if lengths := self._sides().get(side):
            at = int(np.abs(lengths.indices - x).argmin())
            norm = ticks.number_text(lengths.norms[at])
            self.readout.setText(f"{side} {lengths.indices[at]:,}: {norm}")

    def _read_out_value(self, x: float, y: float) -> None:
        if self.spectrum and 0 <= round(x) < len(self.spectrum.values):
            self.readout.setText(
                f"σ {round(x):,}: {ticks.number_text(self.spectrum.values[round(x)])}"
            )
