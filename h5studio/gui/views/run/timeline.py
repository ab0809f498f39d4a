"""A run by layer: what went wrong first, and how each layer's weights have moved."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QIcon, QPainter, QPen
from PySide6.QtWidgets import QStyleOptionViewItem, QWidget

from h5studio.analysis.runs.records import Event, Numbers, Timeline, Track
from h5studio.core import paths
from h5studio.core.text import counted, listed
from h5studio.gui import icons, theme
from h5studio.gui.plots.colours import series_colour
from h5studio.gui.runs.open_runs import OpenRun
from h5studio.gui.subject import Subject
from h5studio.gui.views.base import View
from h5studio.gui.views.run.courses import Courses, figure, needs_log
from h5studio.gui.widgets.boxes import fill, hbox, holding, one_above_another, vbox
from h5studio.gui.widgets.buttons import filter_field, flat_button, push_button
from h5studio.gui.widgets.keys import on_enter_key
from h5studio.gui.widgets.labels import Banner, ElidedLabel, Label, Pages
from h5studio.gui.widgets.number_fitting import Index
from h5studio.gui.widgets.records_table import Column, RecordDelegate, RecordTable
from h5studio.gui.widgets.timers import delayed
from h5studio.gui.workspace import Workspace

_REDRAW_MS, _WHILE_SCANNING_MS = 120, 400
_NORM, _CHANGE = 1, 2
_SPARK_WIDTH = 46


@dataclass(eq=False)
class Row:
    """A layer, or one weight of the selected layer."""

    title: str
    layer: str
    tracks: list[int]
    path: str = ""  # of a weight
    events: list[Event] = field(default_factory=list)


class TimelineView(View):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.state: OpenRun | None = None
        self._listed: object = None
        self._place: object = None
        self._is_picked = False  # the person chose a row, so the first finding does not
        self._rows: list[Row] = []
        self.courses = Courses()

    def build(self) -> Iterator[None]:
        self.verdict = Banner()
        self.go_button = push_button("Go There", self._go_to_first, "Show that checkpoint")
        self.verdict.row.addWidget(self.go_button, 0, Qt.AlignmentFlag.AlignVCenter)
        self.summary, self.heading = ElidedLabel(role="muted"), ElidedLabel(role="heading")
        self.search = filter_field("Filter layers", self._filter)
        self.search.setMaximumWidth(170)
        wide = "0" * 15
        columns: list[Column[Row]] = [
            Column("Layer", lambda row: row.title, color=_colour, icon=_icon),
            Column("Norm", lambda row: figure(self._now(row, _NORM)), self._sorter(_NORM), wide),
            Column(
                "Change",
                lambda row: figure(self._now(row, _CHANGE), as_share=True),
                self._sorter(_CHANGE),
                wide,
                tip="From the checkpoint before, as a share of the norm",
            ),
        ]
        self.table = RecordTable("Layers through the run", columns)
        self.table.records.explain = lambda row: "\n".join([row.layer, *self._findings(row)])
        self.table.setTextElideMode(Qt.TextElideMode.ElideLeft)
        self.table.dispensable = (_NORM, _CHANGE)
        for column in (_NORM, _CHANGE):
            self.table.setItemDelegateForColumn(column, _Spark(self))
        self.table.moved.connect(self._row_moved)
        self.table.doubleClicked.connect(self._open_row)
        on_enter_key(self.table, self._open_row)
        yield
        self.courses.picked.connect(self._scrub)
        self.courses.plots[0].restyled.connect(self._soon)
        opener = flat_button("Show Weights", self._open_row, "Select this in the tree (Enter)")
        above = hbox((self.heading, 1), opener, margins=(12, 2, 6, 0))
        lower = QWidget()
        self.findings = Label(wrap=True)
        self.findings.setContentsMargins(12, 0, 6, 2)
        fill(lower, above, self.findings, (self.courses, 1))
        halves = one_above_another(self.table, lower)
        halves.setSizes([240, 270])
        self._pages = Pages(halves)
        tools = hbox((self.summary, 1), self.search, gap=12)
        head = holding(vbox(self.verdict, tools, margins=(10, 8, 10, 6), gap=6))
        fill(self, head, (self._pages, 1))
        self.setFocusProxy(self.table)
        self._redrawing = delayed(self, _REDRAW_MS, self._draw)
        for signal in (self.workspace.runs.scanned, self.workspace.runs.moved):
            signal.connect(self._soon)

    def present(self, subject: Subject) -> None:
        self.subject = subject
        if subject.place == self._place:
            self._soon()
        else:
            self._place, self._is_picked = subject.place, False
            self._draw()
        self.drawn.emit()

    def leave(self) -> None:
        self.subject = self.state = self._place = self._listed = None
        self.table.show_records([])

    def course(self, row: Row, column: int) -> Numbers:
        assert self.state is not None
        timeline = self.state.timeline
        if max(row.tracks) >= len(timeline.tracks):  # the scan has started again
            return np.full(timeline.length, np.nan)
        return (timeline.norms if column == _NORM else timeline.changes)(row.tracks)

    def _now(self, row: Row, column: int) -> float:
        return float(self.course(row, column)[self.state.wanted]) if self.state else np.nan

    def _sorter(self, column: int) -> Callable[[Row], float | None]:
        return lambda row: None if np.isnan(value := self._now(row, column)) else value

    def _soon(self) -> None:
        if self.subject and not self._redrawing.isActive():
            is_scanning = self.state and self.state.scanning.is_busy
            self._redrawing.start(_WHILE_SCANNING_MS if is_scanning else _REDRAW_MS)

    def _draw(self) -> None:
        subject = self.subject
        self.state = state = self.workspace.runs.of(subject.file if subject else None)
        if subject is None or state is None:
            return
        timeline = state.timeline
        self._judge(state)
        outline = self.workspace.outlines.of(subject.file)
        renamed = timeline.renamed_in(state.shown)
        listing = id(timeline), len(timeline.tracks), subject.place, bool(outline), renamed
        if listing != self._listed:
            self._listed, self._rows = listing, self._rows_of(timeline, subject, renamed)
            self._filter()
        by_layer: dict[str, list[Event]] = {}
        for event in timeline.events:
            by_layer.setdefault(event.layer, []).append(event)
        for row in self._rows:
            row.events = [] if row.path else by_layer.get(row.layer, [])
        if not self._is_picked:
            self._pick(timeline, subject)
        self.table.refresh()
        self._plot()
        if self._rows:
            self._pages.setCurrentIndex(1)
        elif state.scanning.is_busy:
            self._pages.say("Reading the first checkpoint…", icon="layers")
        else:
            self._pages.say("No weights were read here", icon="layers")

    def _judge(self, state: OpenRun) -> None:
        timeline, run = state.timeline, state.run
        self.go_button.setVisible(bool(timeline.events))
        if timeline.events:
            first = timeline.events[0]
            text = f"First at {state.label(first.checkpoint)}: {_told(first, timeline)}"
            faults = [event for event in timeline.events if event.is_fault] or [first]
            fault = next((event for event in faults if event.kind == "not-finite"), faults[0])
            if fault is not first:
                text += f"\nThen at {state.label(fault.checkpoint)}: {_told(fault, timeline)}"
            self.verdict.set_text(text, "error" if fault.is_fault else "warning")
        elif state.scan_problem:
            self.verdict.set_text(f"The scan failed: {state.scan_problem}", "error")
        elif timeline.is_complete:
            text = "No NaN, blow-up, dying units or stopped layers in any checkpoint."
            self.verdict.set_text(text, "good")
        else:
            done = f"{len(timeline.readings):,} of {timeline.length:,} checkpoints"
            self.verdict.set_text(f"Nothing found in the first {done}.", "note")
        numbered = [each.name for each in run.checkpoints if each.is_numbered]
        text = f"{counted(timeline.length, 'checkpoint')} from {numbered[0]} on"
        left_out = f". Left out: {listed(run.left_out, most=3)}" if run.left_out else ""
        self.summary.setText(text + left_out)

    def _rows_of(
        self, timeline: Timeline, subject: Subject, renamed: Mapping[int, Track]
    ) -> list[Row]:
        """Under the names that the checkpoint on screen has for them."""
        tracks = [renamed.get(at, track) for at, track in enumerate(timeline.tracks)]
        rows = [
            Row(tracks[own[0]].layer, name, timeline.learned(own))
            for name, own in timeline.layers.items()
        ]
        if row := next((row for row in rows if row.title == subject.layer), None):
            weights = ((at, tracks[at]) for at in timeline.layers[row.layer])
            return [row, *(Row(f"    {x.role}", row.layer, [at], x.path) for at, x in weights)]
        if subject.path == paths.ROOT:
            return rows
        held = {*subject.holds, subject.path}
        return [
            row
            for row in rows
            if any(held.intersection(paths.lineage(tracks[at].path)) for at in row.tracks)
        ]

    def _filter(self) -> None:
        wanted, current = self.search.text().strip().casefold(), self.table.current
        rows = [row for row in self._rows if wanted in f"{row.layer} {row.title}".casefold()]
        self.table.show_records(rows)
        kept = (x for x in rows if current and (x.layer, x.path) == (current.layer, current.path))
        self._select(next(kept, rows[0] if rows else None))

    def _select(self, row: Row | None) -> None:
        was_picked = self._is_picked
        if row is not self.table.current:
            self.table.select(row)
            self.table.scrollTo(self.table.currentIndex(), self.table.ScrollHint.PositionAtCenter)
        self._is_picked = was_picked

    def _pick(self, timeline: Timeline, subject: Subject) -> None:
        first = next((event.layer for event in timeline.events if event.layer), None)
        rows = self.table.records.rows
        own = (row for row in rows if row.path == subject.path)
        if row := next(own, None) or next((row for row in rows if row.layer == first), None):
            self._select(row)

    def _row_moved(self) -> None:
        self._is_picked = True
        self._soon()

    def _plot(self) -> None:
        row, state = self.table.current, self.state
        self.courses.setVisible(row is not None)
        self.heading.setText(self._heading(row) if row else "")
        self.findings.setText(" ".join(self._findings(row)) if row else "")
        self.findings.setVisible(bool(self.findings.text()))
        if row and state:
            events = [event for event in state.timeline.events if event.layer in ("", row.layer)]
            self.courses.draw(state, row.tracks, events)

    def _heading(self, row: Row) -> str:
        return f"{self._rows[0].title} {row.title.strip()}" if row.path else row.title

    def _findings(self, row: Row) -> list[str]:
        if (state := self.state) is None:
            return []
        changes = self.course(row, _CHANGE)
        known = changes[np.isfinite(changes)]
        if state.timeline.is_complete and known.size and not (known.any() or row.events):
            return ["It never changes."]
        return [f"At {state.label(x.checkpoint)}, {x.reason}." for x in row.events]

    def _scrub(self, at: int) -> None:
        if self.state:
            self.workspace.runs.scrub(self.state, at)

    def _go_to_first(self) -> None:
        if self.state and self.state.timeline.events:
            self._is_picked = False
            self._scrub(self.state.timeline.events[0].checkpoint)

    def _open_row(self) -> None:
        if (row := self.table.current) and self.subject:
            if row.path:
                self.go_to_path(row.path)
            else:
                self.workspace.go_to_layer(self.subject.file, row.title)


def _told(event: Event, timeline: Timeline) -> str:
    layers = {other.layer for other in timeline.readings[event.checkpoint].events} - {
        event.layer,
        "",
    }
    where = f"in {event.layer}, " if event.layer else ""
    also = f" {counted(len(layers), 'other layer has', 'other layers have')} findings there too."
    return f"{where}{event.reason.rstrip('.')}.{also * bool(layers)}"


def _icon(row: Row) -> QIcon:
    return icons.icon(_colour(row), _colour(row)) if row.events else icons.icon("layers", "faint")


def _colour(row: Row) -> str:
    if not row.events:
        return "text"
    return "error" if row.events[0].is_fault else "warning"


class _Spark(RecordDelegate[Row]):
    """The whole course, beside the figure for the checkpoint shown."""

    def __init__(self, view: TimelineView) -> None:
        super().__init__(view.table)
        self._owner = view

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        super().paint(painter, option, index)
        if (state := self._owner.state) is None:
            return
        values = self._owner.course(self.record(index), index.column())
        values = np.log(values) if needs_log(values) else values
        known = np.flatnonzero(np.isfinite(values))
        if not known.size:
            return
        box = QRectF(option.rect).adjusted(10, 5, 0, -5)
        low, high = values[known].min(), values[known].max()
        # A wobble of a thousandth must not look like a swing.
        heights = 0.5 + (values - (low + high) / 2) / (max(high - low, abs(high) / 50) or 1)

        def point(at: int) -> QPointF:
            x = box.left() + _SPARK_WIDTH * at / (len(values) - 1)
            return QPointF(x, box.bottom() - box.height() * heights[at])

        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QPen(series_colour(index.column() - _NORM), 1))
        for stretch in np.split(known, np.flatnonzero(np.diff(known) > 1) + 1):
            painter.drawPolyline([point(at) for at in _outline(stretch, values)])
        if state.wanted in known:
            painter.setPen(QPen(QColor(theme.colors().text), 4, c=Qt.PenCapStyle.RoundCap))
            painter.drawPoint(point(state.wanted))
        painter.restore()


def _outline(stretch: NDArray[np.intp], values: Numbers) -> list[int]:
    """About one place to a pixel, and the extremes."""
    extremes = stretch[[int(values[stretch].argmin()), int(values[stretch].argmax()), -1]]
    return sorted({*stretch[:: len(values) // _SPARK_WIDTH + 1].tolist(), *extremes.tolist()})
