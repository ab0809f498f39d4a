"""An embedding: its words, the norms of its rows, those nearest to one, and a map."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtWidgets import QLineEdit, QWidget

from h5studio.analysis.embeddings import Embedding, Row, nearest_rows, survey_embedding
from h5studio.core.errors import Error
from h5studio.core.text import counted, printable
from h5studio.gui.plots import ticks
from h5studio.gui.plots.colours import series_colour
from h5studio.gui.plots.plot import Plot, ink, small_font
from h5studio.gui.subject import Subject, is_same_place
from h5studio.gui.views.layer.reading import LayerView
from h5studio.gui.widgets.boxes import NO_MARGINS, extend, fill, hbox, vbox
from h5studio.gui.widgets.buttons import named
from h5studio.gui.widgets.labels import ElidedLabel
from h5studio.gui.widgets.records_table import Column, RecordTable
from h5studio.gui.workspace import Workspace
from h5studio.workers.calls import call

_MOST_LABELS = 60
_LABEL_ROOM = (60, 16)  # pixels


def _figure(number: float | None) -> str:
    return "" if number is None else ticks.number_text(number, 3)


class EmbeddingView(LayerView):
    def __init__(self, workspace: Workspace) -> None:
        content = QWidget()
        super().__init__(workspace, content)
        self.found: Embedding | None = None
        self.nearest: list[Row] = []
        self._labels: list[object] = []
        self._searching = self.lane()
        self.search = named(QLineEdit(clearButtonEnabled=True), "Find the nearest rows")
        self.search.returnPressed.connect(lambda: self.look_up(self.search.text()))
        self.search.textChanged.connect(lambda text: None if text else self.look_up(""))
        columns: list[Column[Row]] = [
            Column("Word", lambda row: row.word if self.found and self.found.words else "–"),
            Column("Row", lambda row: f"{row.number:,}", lambda row: row.number),
            Column("Norm", lambda row: _figure(row.norm), lambda row: row.norm),
            Column("Cosine", lambda row: _figure(row.cosine), lambda row: row.cosine),
        ]
        self.table = RecordTable("Rows", columns)
        self.table.chosen.connect(lambda row: self.look_up(row.number))
        self.map, self.norms = Plot("Projection"), Plot("Norm of each row", x_label="row")
        self.listing, self._map_title, self._norms_title = (
            ElidedLabel(),
            ElidedLabel(),
            ElidedLabel(),
        )
        extend(self.tools, (self.search, 1), self.map.save_button())
        left = vbox(self.listing, (self.table, 1), margins=NO_MARGINS, gap=4)
        right = vbox(self._norms_title, (self.norms, 1), margins=NO_MARGINS, gap=4)
        lower = hbox((left, 4), (right, 3), margins=(10, 6, 10, 0), gap=10)
        fill(content, hbox(self._map_title, margins=(10, 2, 10, 4)), (self.map, 5), (lower, 4))
        content.setFocusProxy(self.search)
        self.map.restyled.connect(self._draw_map)
        self.map.settled.connect(self._label_points)
        self.map.pointed.connect(self._read_out)
        self.map.clicked.connect(self._choose)
        self.map.readout.connect(self.readout.setText)

    def present(self, subject: Subject) -> None:
        if not is_same_place(subject, self.subject):
            self.leave()
        super().present(subject)

    def request(self, subject: Subject) -> None:
        self._searching.cancel()
        question = call(survey_embedding, subject.source, self.places)
        self.fetch(self.reading, question, self._show, self.fail)

    def leave(self) -> None:
        super().leave()
        self._searching.cancel()
        self.found, self.nearest = None, []
        self.search.clear()
        self.search.setEnabled(False)
        self.table.show_records([])

    def _show(self, found: Embedding) -> None:
        self.found, norms = found, found.norms
        hint = "a word, or # and a row number" if found.words else "a row number"
        self.search.setPlaceholderText(f"Nearest rows: type {hint}, then Enter")
        self.search.setEnabled(True)
        self.norms.clear()
        self.norms.x_axis.set_ticker(ticks.indices(norms.count))
        unit = ticks.drawing_unit(0, float(np.nan_to_num(norms.norms, posinf=0).max()))
        self.norms.y_axis.set_ticker(ticks.scaled(unit))
        self.norms.add_line(norms.indices, norms.norms / unit, points=norms.count <= 128)
        self.norms.reset_zoom()
        self.norms.set_labels("row" + " (extremes only)" * (len(norms.indices) < norms.count))
        self._norms_title.setText(norms.summary("row"))
        shares = (f"component {n}, {x:.1%}" for n, x in enumerate(found.projection.shares, 1))
        self.map.set_labels(*shares)
        self._map_title.setText(f"Principal components of {self._listed(found)}")
        before = self.nearest
        self._show_rows([])
        if before:  # the same embedding again, edited or from another checkpoint
            self.look_up(before[0].number)

    @staticmethod
    def _listed(found: Embedding) -> str:
        if len(found.rows) == found.shape[0]:
            return f"all {counted(found.shape[0], 'row')}"
        return f"a sample of {len(found.rows):,} rows"

    def look_up(self, wanted: str | int) -> None:
        self._searching.cancel()
        if not (self.subject and self.found):
            return
        if isinstance(wanted, str) and not wanted.strip():
            self._show_rows([])
            return
        found = self.found
        question = call(nearest_rows, self.subject.source, found.path, wanted, found.projection)
        self.fetch(self._searching, question, self._show_rows, self._refused)

    def _refused(self, error: Error) -> None:
        self.note.setText(error.explanation[:1].upper() + error.explanation[1:])

    def _show_rows(self, nearest: list[Row]) -> None:
        assert self.found is not None
        found, self.nearest = self.found, nearest
        self.table.show_records(nearest or found.rows)
        self.table.scrollToTop()
        title = self._listed(found).capitalize()
        self.listing.setText(f"Nearest to {_name(nearest[0])}, of all rows" if nearest else title)
        self._draw_map()
        words = f"{found.words:,} with words" if found.words else "no vocabulary for them"
        size = f"{counted(found.shape[0], 'row')} of {found.shape[1]:,}"
        self.done(f"{size}; {words}. {found.note}")

    def _draw_map(self) -> None:
        self.map.clear()
        self._labels = []
        if self.found is None:
            return
        crowd = ink(self.palette(), 0.3) if self.nearest else series_colour(0)
        crowd.setAlpha(255 if len(self.found.rows) < 300 else 110)
        for rows, colour, size in (
            (self.found.rows, crowd, 6 if len(self.found.rows) < 300 else 4),
            (self.nearest[1:], series_colour(0), 7),
            (self.nearest[:1], series_colour(1), 10),
        ):
            if places := [row.place for row in rows if _is_placed(row)]:
                self.map.item.add(pg.ScatterPlotItem(pos=places, size=size, brush=colour, pen=None))
        self.map.reset_zoom()
        self._label_points()

    def _label_points(self) -> None:
        """As many as do not cover each other, the nearest first."""
        while self._labels:
            self.map.item.remove(self._labels.pop())
        rows = self.nearest or (self.found.rows if self.found else [])
        view, taken = self.map.box.viewRect(), np.empty((0, 2))
        seen = [row for row in rows if view.contains(*row.place)]
        room = np.multiply(self.map.box.viewPixelSize(), _LABEL_ROOM)
        for row in seen if len(seen) <= 5 * _MOST_LABELS else ():
            if len(taken) < _MOST_LABELS and (np.abs(taken - row.place) >= room).any(axis=1).all():
                taken = np.vstack([taken, row.place])
                text = printable(row.word or str(row.number), limit=20)
                label = pg.TextItem(text, ink(self.palette(), 1), anchor=(0, 0.5))
                label.setFont(small_font(self))
                label.setPos(*row.place)
                self._labels.append(label)
                self.map.item.add(label, widens=False)

    def _row_near(self, x: float, y: float) -> Row | None:
        rows = [*filter(_is_placed, [*self.nearest, *(self.found.rows if self.found else ())])]
        if not rows:
            return None
        offsets = (np.array([row.place for row in rows]) - (x, y)) / self.map.box.viewPixelSize()
        distances = np.hypot(*offsets.T)
        return rows[int(distances.argmin())] if distances.min() < 10 else None

    def _read_out(self, x: float, y: float) -> None:
        row = self._row_near(x, y)
        self.readout.setText(f"{_name(row)}: norm {_figure(row.norm)}" if row else "")

    def _choose(self, x: float, y: float) -> None:
        if row := self._row_near(x, y):
            self.look_up(row.number)


def _name(row: Row) -> str:
    return f"“{row.word}”" if row.word else f"row {row.number:,}"


def _is_placed(row: Row) -> bool:
    return all(abs(at) < 1e150 for at in row.place)
