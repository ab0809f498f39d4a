"""One pair of tensors: A, B and A - B as linked heatmaps, and their histograms."""

import itertools
from functools import partial
from typing import Any

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QGridLayout,
    QWidget,
)

from h5studio.analysis.diff import pictures as drawing
from h5studio.analysis.diff.pictures import Pictures
from h5studio.analysis.diff.records import Change
from h5studio.analysis.summing.records import Stats
from h5studio.core.errors import Error
from h5studio.core.records import Document
from h5studio.core.slicing import cell_name
from h5studio.core.text import listed, shape_text
from h5studio.gui.plots.colours import DIVERGING, Colouring
from h5studio.gui.plots.heatmap import Heatmap
from h5studio.gui.plots.histogram import Histogram
from h5studio.gui.widgets.boxes import hbox, holding, vbox
from h5studio.gui.widgets.buttons import push_button
from h5studio.gui.widgets.labels import ElidedLabel, Pages
from h5studio.gui.workspace import Workspace
from h5studio.workers.calls import call, opened

_HISTOGRAMS = "Histograms"
_QUICK = 1 << 21  # values; a larger tensor is read in a process of its own


class Detail(Pages):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._documents: tuple[Document, ...] = ()
        self.change: Change | None = None
        self._whole: Pictures | None = None
        self._pointed: tuple[float, float] | None = None
        self._drawing, self._counting = workspace.backend.lane(self), workspace.backend.lane(self)
        self._title, self._facts = ElidedLabel(role="title"), ElidedLabel(role="muted")
        self.readout = ElidedLabel(role="muted")
        tip = "Zoom to the value that differs most"
        self.largest = push_button("Zoom to largest", self._zoom_to_largest, tip)
        self.maps = [Heatmap(name) for name in ("A", "B", "A minus B")]
        self.histogram, self.histogram_caption = Histogram(), ElidedLabel(_HISTOGRAMS)
        self._captions = [ElidedLabel() for _ in self.maps]
        self.addWidget(self._page())
        for one, other in itertools.combinations(self.maps, 2):
            one.link(other)
        for side, heatmap in enumerate(self.maps):
            heatmap.set_square(False)
            heatmap.pointed.connect(self._read_out)
            heatmap.left.connect(self._hint)
            heatmap.cell_activated.connect(partial(self._go_to, side % 2))
        self.maps[0].settled.connect(self._refine)
        self.histogram.readout.connect(
            lambda text: self.readout.setText(text) if text else self._hint()
        )

    def _page(self) -> QWidget:
        head = hbox((vbox(self._title, self._facts, gap=0), 1), self.largest)
        grid = QGridLayout()
        grid.setSpacing(6)
        captions = [*self._captions, self.histogram_caption]
        for place, plot in enumerate([*self.maps, self.histogram]):
            row, column = divmod(place, 2)
            plot.setMinimumSize(120, 90)
            grid.addWidget(captions[place], 2 * row, column, Qt.AlignmentFlag.AlignBottom)
            grid.addWidget(plot, 2 * row + 1, column)
            grid.setRowStretch(2 * row + 1, 1)
            grid.setColumnStretch(column, 1)
        return holding(vbox(head, (grid, 1), self.readout, margins=(12, 8, 12, 6), gap=6))

    def say(self, title: str, text: str = "", icon: str = "note") -> None:
        self._drawing.cancel()
        self._counting.cancel()
        self.change = self._whole = None
        super().say(title, text, icon)

    def present(self, change: Change, first: Document, second: Document) -> None:
        if change is self.change:
            return
        where = f", the first at {cell_name(change.first)}" if change.first else ""
        verdict = f"{change.cells()[3]} values differ" if change.differing else "no value differs"
        if not change.is_real or not change.count:
            self.say(change.label, f"{verdict}{where}. These values cannot be drawn.", "text")
            return
        self.change, self._documents, self._whole = change, (first, second), None
        self._title.setText(change.label)
        self._facts.setText(f"Shape {shape_text(change.shape)}   ·   {verdict}")
        captions = (f"A   {first.file.name}", f"B   {second.file.name}", "A − B")
        for label, heatmap, caption in zip(self._captions, self.maps, captions, strict=True):
            label.setText(caption)
            heatmap.clear()
        self.histogram.clear()
        self.histogram_caption.setText(_HISTOGRAMS)
        self.largest.setEnabled(False)
        self.readout.setText("Reading…")
        self.setCurrentIndex(1)
        rows, columns = drawing.matrix_size(change.shape)
        self._fetch(change, range(rows), range(columns), self._show_whole)
        count = self._counting.ask if change.count <= _QUICK else self._counting.scan
        job = call(drawing.histograms, opened(first), opened(second), change)
        count(job, self._show_histograms, self._fail)

    def _fetch(self, change: Change, rows: range, columns: range, then: Any) -> None:
        first, second = map(opened, self._documents)
        read = self._drawing.ask if change.count <= _QUICK else self._drawing.scan
        read(call(drawing.pictures, first, second, change, rows, columns), then, self._fail)

    def _fail(self, error: Error) -> None:
        self.say("This tensor could not be read", error.explanation, "error")

    def _show_whole(self, pictures: Pictures) -> None:
        self._whole = pictures
        scale = Colouring().fit(np.stack([pictures.a, pictures.b]))
        shared = Colouring(scale.map, scale.low, scale.high)
        signed = Colouring(DIVERGING) if pictures.difference.any() else Colouring(DIVERGING, -1, 1)
        colourings = shared, shared, signed
        matrices = pictures.a, pictures.b, pictures.difference
        for heatmap, colouring, values in zip(self.maps, colourings, matrices, strict=True):
            heatmap.set_colouring(colouring)
            heatmap.show_values(values, pictures.rows, pictures.columns)
        self.largest.setEnabled(bool(self.change and self.change.largest_at))
        self._hint()

    def _show_histograms(self, both: tuple[Stats, Stats]) -> None:
        series = [
            (name, stats.histogram.edges, stats.histogram.counts)
            for name, stats in zip("AB", both, strict=True)
        ]
        self.histogram.show_overlaid(series)
        missing = [
            f"{n:,} of {name}"
            for name, stats in zip("AB", both, strict=True)
            if (n := stats.nan + stats.inf)
        ]
        if missing:
            self.histogram_caption.setText(f"Not drawn (NaN or Inf): {listed(missing)}")

    def _refine(self) -> None:
        whole = self._whole
        rows, columns = self.maps[0].visible_cells()
        if not (self.change and whole and whole.is_thinned and rows and columns):
            return
        if (len(rows), len(columns)) != drawing.matrix_size(self.change.shape):
            self._fetch(self.change, rows, columns, self._show_part)

    def _show_part(self, part: Pictures) -> None:
        if self._whole and not self._whole.difference.any() and part.difference.any():
            # The thinned picture missed every difference, so its colours say nothing.
            peak = float(np.abs(np.nan_to_num(part.difference, posinf=0, neginf=0)).max()) or 1.0
            self.maps[2].set_colouring(Colouring(DIVERGING, -peak, peak))
        for heatmap, values in zip(self.maps, (part.a, part.b, part.difference), strict=True):
            heatmap.show_detail(values, part.rows, part.columns)
        if self._pointed:
            self._read_out(*self._pointed)

    def _zoom_to_largest(self) -> None:
        if self.change and self.change.largest_at:
            row, column = drawing.place_of(self.change.shape, self.change.largest_at)
            height, width = drawing.matrix_size(self.change.shape)
            self.maps[2].box.setRange(
                xRange=_around(column, width), yRange=_around(row, height), padding=0
            )
            self._read_out(column, row)

    def _hint(self) -> None:
        self._pointed = None
        if self.change is None or self._whole is None:
            return
        hints = ["Scroll to zoom; double-click a cell to open it."]
        if self._whole.is_thinned:
            hints = ["Only some rows and columns are drawn; zoom in to see all."]
        if len(self.change.shape) > 2:
            hints.append("Columns are the last axis, rows all the others.")
        self.readout.setText(" ".join(hints))

    def _read_out(self, x: float, y: float) -> None:
        self._pointed = x, y
        cells = [cell for heatmap in self.maps if (cell := heatmap.cell_at(x, y))]
        if self.change and len(cells) == len(self.maps):
            name = cell_name(drawing.cell_of(self.change.shape, *cells[0][:2]))
            a, b, difference = (value for _, _, value in cells)
            self.readout.setText(f"{name}     A = {a!s}     B = {b!s}     A − B = {difference:.6g}")

    def _go_to(self, side: int, row: int, column: int) -> None:
        if self.change:
            path = (self.change.path, self.change.other_path)[side]
            cell = drawing.cell_of(self.change.shape, row, column)
            self._workspace.go_to(self._documents[side].file, path, cell)
            self._workspace.window.activateWindow()


def _around(index: int, size: int) -> tuple[float, float]:
    start = max(0, min(index - 4, size - 9))
    return start - 0.5, min(size, start + 9) - 0.5
