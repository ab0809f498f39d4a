"""Histogram and statistics of the subject: an estimate at once, and then the exact result."""

import math
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QActionGroup, QGuiApplication, QHideEvent, QResizeEvent, QShowEvent
from PySide6.QtWidgets import (
    QGridLayout,
    QMenu,
    QProgressBar,
    QToolButton,
    QWidget,
)

from h5studio.analysis.stats import estimate, summarize
from h5studio.analysis.summing.numbers import can_summarize, numeric_columns
from h5studio.analysis.summing.records import Stats
from h5studio.core import cells, regions
from h5studio.core.errors import Error
from h5studio.core.plans import Table
from h5studio.core.progress import Status
from h5studio.core.records import DataType, Family
from h5studio.core.regions import Region
from h5studio.core.rows import Filled
from h5studio.core.text import counted
from h5studio.gui.backend import JOB_DELAY_MS
from h5studio.gui.panels import figures
from h5studio.gui.subject import Subject, is_same_place
from h5studio.gui.widgets.boxes import NO_MARGINS, SPRING, hbox, holding, vbox
from h5studio.gui.widgets.buttons import IconButton, flat_button, named
from h5studio.gui.widgets.controls import Choice
from h5studio.gui.widgets.dialogs import Dialog
from h5studio.gui.widgets.labels import ElidedLabel, Label, sentence, tooltip
from h5studio.gui.widgets.report_view import table_view
from h5studio.gui.widgets.timers import delayed
from h5studio.gui.workspace import Workspace

if TYPE_CHECKING:
    from h5studio.gui.plots.histogram import Histogram

WHOLE, SLICE, FILLED = "Whole dataset", "Current slice", "Filled rows"
_BINS = (0, 16, 32, 64, 128, 256, 1024)
_READER_BYTES = 24 << 20  # anything larger is a job, so that it never delays a click
_FIGURE_GAPS = 42  # the margins, and the spaces between four columns
_STEPS = 1000
_ANY_HEIGHT = (1 << 24) - 1


class StatisticsPanel(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.setAccessibleName("Statistics")
        self._workspace = workspace
        self._subject: Subject | None = None
        self.stats: Stats | None = None
        self.histogram: Histogram | None = None
        self._lane = workspace.backend.lane(self)
        self._asked: tuple[Region | None, dict[str, Any]] | None = None
        self._wanted_scope = FILLED
        self._remarks: list[str] = []
        self._job_delay = delayed(self, JOB_DELAY_MS, self._start_job)
        self._following = delayed(self, 60, self._compute)

        self.scope, self.field = Choice("What to summarise"), Choice("Field")
        self.scope.activated.connect(self._scope_chosen)
        self.field.activated.connect(self._compute)
        self.log = flat_button("Log", lambda: None, "Log counts")
        self.log.setCheckable(True)
        self.log.toggled.connect(self._draw)
        options = IconButton("options", "Histogram options")
        options.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        options.setStyleSheet("QToolButton::menu-indicator { image: none; }")
        options.setMenu(self._options_menu())
        self._tools = [self.scope, self.log, options]
        header = hbox(Label("Statistics", "heading"), SPRING, *self._tools, gap=2)

        self._grid = grid = QGridLayout()
        grid.setHorizontalSpacing(8)
        grid.setVerticalSpacing(2)
        self.values = {name: named(Label(), name) for name in figures.NAMES}
        self._titles = [Label(name, "muted") for name in figures.NAMES]
        self._across = 0
        for value in self.values.values():
            value.setMinimumWidth(1)
            value.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self._arrange_figures()

        self.status, self._status_text = ElidedLabel(role="muted"), ""
        self.button = flat_button("", self._cancel_or_resume)
        self.button.setVisible(False)
        self.progress = QProgressBar(textVisible=False, maximum=_STEPS)
        self.progress.setVisible(False)
        self.progress.setAccessibleName("Progress of the exact statistics")
        self.remarks = Label(role="muted", wrap=True)
        self.status.setMinimumHeight(self.button.sizeHint().height())
        footer = hbox((self.status, 1), self.button)
        self._plot_slot = vbox(grid, footer, self.progress, margins=NO_MARGINS, gap=6)
        self._body = holding(self._plot_slot)
        parts = header, self.field, (self._body, 1), self.remarks, (None, 0)
        vbox(*parts, on=self, margins=(10, 6, 8, 4), gap=4)

        workspace.subject_changed.connect(self._show)
        workspace.slice_changed.connect(self._slice_changed)
        workspace.filter_changed.connect(self._remark_again)
        self._show(workspace.subject)

    def _options_menu(self) -> QMenu:
        menu = QMenu(self)
        self.bins = QActionGroup(self)
        for count in _BINS:
            action = menu.addAction(f"Up to {count:,} Bins" if count else "Automatic Bins")
            action.setCheckable(True)
            action.setChecked(count == 0)
            action.setData(count)
            self.bins.addAction(action)
        self.bins.triggered.connect(self._compute)
        menu.addSeparator()
        self.robust = menu.addAction("Leave Outliers Out of the Histogram")
        self.robust.setCheckable(True)
        self.robust.setChecked(True)
        self.robust.toggled.connect(self._compute)
        menu.addSeparator()
        self.counts_action = menu.addAction("Counts per Value…", self._show_counts)
        self.copy_action = menu.addAction("Copy Statistics", self._copy)
        return menu

    def _arrange_figures(self) -> None:
        """Two to a row, or one where two would leave no room for their digits."""
        labels = self._titles, list(self.values.values())
        title = max(label.sizeHint().width() for label in self._titles)
        value = self.fontMetrics().horizontalAdvance("-0.0088")
        across = 2 if 2 * (title + value) + _FIGURE_GAPS <= self.width() else 1
        if across == self._across:
            return
        self._across = across
        for place, pair in enumerate(zip(*labels, strict=True)):
            row, column = divmod(place, across)
            for side, label in enumerate(pair):
                self._grid.addWidget(label, row, 2 * column + side)
        self._grid.setColumnStretch(1, 1)
        self._grid.setColumnStretch(3, across - 1)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange_figures()

    def showEvent(self, event: QShowEvent) -> None:
        self._compute()

    def hideEvent(self, event: QHideEvent) -> None:
        if not event.spontaneous() and not (self.stats and self.stats.exact):
            self._stop()
            self._asked = None

    def _show(self, subject: Subject | None) -> None:
        self._stop()
        self._asked = None
        is_same = is_same_place(subject, self._subject)
        element = subject.description.element if subject else None
        is_summable = bool(subject and element and subject.node.count and can_summarize(element))
        self._subject = subject if is_summable else None
        is_compound = element is not None and element.family is Family.COMPOUND
        names = numeric_columns(element) if element and is_summable and is_compound else []
        self.field.offer([(name, name) for name in names], self.field.value)
        self.field.setVisible(bool(names))
        for widget in self._tools:
            widget.setVisible(is_summable)
        self.setMaximumHeight(_ANY_HEIGHT if is_summable else 3 * self.fontMetrics().height() + 4)
        if not (is_same and is_summable):
            self._take(None)
        if not is_summable:
            self._remark(["There are no numbers here to summarise."])
        self._offer_scopes()
        self._compute()

    def _offer_scopes(self) -> None:
        scopes = [WHOLE]
        if (filled := self._filled()) and filled.note:
            scopes.insert(0, FILLED)
        if self._workspace.slice is not None:
            scopes.append(SLICE)
        self.scope.offer([(scope, scope) for scope in scopes], self._wanted_scope)
        self.scope.setVisible(len(scopes) > 1 and self._subject is not None)

    def _scope_chosen(self) -> None:
        # The first is the usual one: choosing it is no request for the spare rows of other data.
        self._wanted_scope = str(self.scope.value) if self.scope.currentIndex() else FILLED
        self._compute()

    def _slice_changed(self) -> None:
        # A view publishes its slice before this panel has heard of a new subject.
        if self._subject is not None and self._subject is self._workspace.subject:
            self._offer_scopes()
            if not self._following.isActive():
                self._following.start()

    def _filled(self) -> Filled | None:
        found = self._subject.description if self._subject else None
        return found.filled if found else None

    def _region(self) -> Region | None:
        if self.scope.value == FILLED and (filled := self._filled()):
            return filled.region
        return self._workspace.slice if self.scope.value == SLICE else None

    def _compute(self) -> None:
        subject = self._subject
        if subject is None or not self.isVisible():
            return
        region = self._region()
        count = subject.node.count if region is None else regions.count_of(region)
        options = {
            "bins": self.bins.checkedAction().data() or min(64, max(12, 2 * math.isqrt(count))),
            "robust": self.robust.isChecked(),
            "column": self.field.value,
        }
        if self._asked == (asked := (region, options)):
            return
        self._stop()
        self._asked, self.stats = asked, None  # the old figures stay up, so that nothing flickers
        self._say("Reading…")
        self._lane.ask(self._call(estimate), self._estimated, self._failed)

    def _call(self, function: Any) -> Any:
        assert self._subject and self._asked
        region, options = self._asked
        return self._subject.call(function, region, **options)

    def _estimated(self, stats: Stats) -> None:
        self._take(stats)
        if stats.exact or self._subject is None or self._asked is None:
            return
        node, chunks = self._subject.node, self._subject.description.chunks
        region = self._asked[0] or regions.whole(node.shape or ())
        decoded = math.prod(
            (span[-1] // edge - span[0] // edge + 1) * edge
            for span, edge in zip(region, chunks or (1,) * len(region), strict=True)
        )
        if decoded * (node.type.itemsize if node.type else 1) <= _READER_BYTES:
            self._lane.ask(self._call(summarize), self._take, self._failed)
        else:
            self._job_delay.start()
            self._say(self._status_text, "Cancel")

    def _start_job(self) -> None:
        self.progress.setValue(0)
        self.progress.show()
        self._say(self._status_text, "Cancel")
        self._lane.scan(self._call(summarize), self._take, self._failed, on_status=self._advanced)

    def _advanced(self, status: Status) -> None:
        self.progress.setValue(int((status.fraction or 0) * _STEPS))
        self._say(f"Estimate.  Exact: {status.pace.replace('   ', ', ')}", "Cancel")

    def _cancel_or_resume(self) -> None:
        if self._lane.is_busy or self._job_delay.isActive():
            self._stop()
            self._say(self._estimate_text(), "Get exact")
        else:
            self._start_job()

    def _stop(self) -> None:
        self._lane.cancel()
        self._job_delay.stop()
        self.progress.hide()

    def _failed(self, error: Error) -> None:
        self._stop()
        has_estimate = self.stats is not None and not self.stats.exact
        if not has_estimate:
            self._take(None)
            self._body.hide()
        self._say(self._estimate_text() if has_estimate else "")
        missing = "exact result" if has_estimate else "statistics"
        self._remark([f"No {missing}: {error.explanation}"])

    def _take(self, stats: Stats | None) -> None:
        self.stats = stats
        self._body.setVisible(self._subject is not None)
        self.progress.hide()
        texts = figures.figures(stats) if stats else {}
        for name, label in self.values.items():
            short, full = texts.get(name, ("", ""))
            label.setText(short)
            label.setToolTip(tooltip(full))
            is_alarm = stats and ((name == "NaN" and stats.nan) or (name == "Inf" and stats.inf))
            if label.property("role") != (role := "error" if is_alarm else ""):
                label.setProperty("role", role)
                label.style().polish(label)
        self.copy_action.setEnabled(stats is not None)
        self.counts_action.setEnabled(bool(stats and stats.exact and stats.value_counts))
        self._say("" if stats is None else "Exact" if stats.exact else self._estimate_text())
        remarks = figures.remarks(stats, self._element()) if stats and self._subject else []
        if stats and self._subject and self._subject.description.encoded:
            remarks.append("Of the encoded bytes, not of the pixels.")
        if stats and (filled := self._filled()) and filled.spare:
            if self.scope.value == FILLED:
                spare = counted(filled.spare, "spare row")
                remarks.append(f"Leaves out {spare} past {filled.attribute}.")
            elif filled.is_exceeded_by(self._region() or regions.whole(filled.shape)):
                remarks.append(f"This includes spare rows past {filled.attribute}.")
        self._remark(remarks)
        self._draw()

    def _estimate_text(self) -> str:
        return f"Estimate from {counted(self.stats.sampled, 'value')}" if self.stats else ""

    def _say(self, text: str, button: str = "") -> None:
        self._status_text = text
        self.status.setText(text)
        self.button.setText(button)
        self.button.setVisible(bool(button))

    def _remark_again(self) -> None:
        self._remark(self._remarks)

    def _remark(self, remarks: list[str]) -> None:
        self._remarks = remarks
        if self._workspace.is_filtered and self._subject:
            remarks = ["Includes the rows that the filter hides.", *remarks]
        self.remarks.setText(sentence(" ".join(remarks)))
        self.remarks.setVisible(bool(remarks))

    def _element(self) -> DataType:
        assert self._subject and self._subject.description.element
        columns = cells.columns(self._subject.description.element)
        return next((each for each in columns if each.name == self.field.value), columns[0]).type

    def _draw(self) -> None:
        stats = self.stats
        if stats is None:
            if self.histogram:
                self.histogram.clear()
            return
        histogram = self.histogram or self.build_histogram()
        histogram.set_log(self.log.isChecked())
        if figures.has_bar_per_value(stats):
            counts = [count for _, count in stats.value_counts]
            names = figures.value_names(stats, self._element())
            histogram.show_values(names, counts, faint=not stats.exact)
        else:
            found = stats.histogram
            histogram.show_counts(found.edges, found.counts, faint=not stats.exact)

    def build_histogram(self) -> "Histogram":
        from h5studio.gui.plots.histogram import Histogram

        self.histogram = Histogram()
        self.histogram.setMinimumHeight(90)
        self.histogram.readout.connect(self._read_out)
        self._plot_slot.insertWidget(0, self.histogram, 1)
        return self.histogram

    def _read_out(self, text: str) -> None:
        sampled = " in the sample" if self.stats and not self.stats.exact else ""
        self.status.setText(text + sampled if text else self._status_text)

    def _copy(self) -> None:
        if self.stats:
            lines = [f"{name}\t{full}" for name, (_, full) in figures.figures(self.stats).items()]
            QGuiApplication.clipboard().setText("\n".join(lines) + "\n")

    def _show_counts(self) -> None:
        if (stats := self.stats) is None:
            return
        names = figures.value_names(stats, self._element())
        rows = tuple(
            (name, f"{count:,}", figures.share(count, stats.count))
            for name, (_, count) in zip(names, stats.value_counts, strict=True)
        )
        table = Table("Counts per Value", ("Value", "Count", "Share"), rows)
        Dialog(self, table.title, (340, 380)).present(table_view(table))
