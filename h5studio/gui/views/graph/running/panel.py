"""Choosing the data, the row and the output, and asking for the runs."""

from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QTabBar, QWidget

from h5studio.analysis.activations.records import Activation, Census, Feed, Offer, RowRun
from h5studio.core.errors import Error
from h5studio.core.records import Document
from h5studio.core.text import counted
from h5studio.gui.views.graph.running.pages import MistakesPage, RowPage, SilencePage
from h5studio.gui.widgets.boxes import SPRING, fill, hbox, stack
from h5studio.gui.widgets.buttons import IconButton, named, push_button
from h5studio.gui.widgets.controls import Choice, IndexBox
from h5studio.gui.widgets.labels import ElidedLabel, Label, tooltip
from h5studio.gui.workspace import Workspace
from h5studio.workers.calls import call, opened
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.analysis.activations import all_rows, feeding, one_row
    from h5studio.core.source import Source
else:
    all_rows = remote("h5studio.analysis.activations.all_rows")
    feeding = remote("h5studio.analysis.activations.feeding")
    one_row = remote("h5studio.analysis.activations.one_row")

ROW, MISTAKES, SILENCE = range(3)


class RunPanel(QWidget):
    changed = Signal()  # `run` or `census`
    turned = Signal(int)  # to another page, or to other data
    pointed = Signal(str)
    layer_chosen = Signal(object)  # a `Use`

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._choosing, self._running, self._counting = map(workspace.backend.lane, [self] * 3)
        self._model: Document | None = None
        self.data: Path | None = None
        self.run: RowRun | None = None
        self.census: Census | None = None
        self._row = 0
        self._is_due = False  # `run` is not of the model and the row as they are now
        self._has_new_data = False  # edited or reloaded since the last start
        workspace.file_changed.connect(self._note_change)
        self.inputs: list[Choice] = []
        self._input_row = hbox(gap=6)
        self.labels, self.output = self._choice("Labels"), self._choice("Output")
        self.labels.activated.connect(self._start_over)
        self.output.activated.connect(self._start_over)
        self.row = named(IndexBox(), "Row")
        self.row.moved.connect(self.go_to_row)
        self.tabs = named(QTabBar(expanding=False, drawBase=False), "Results")
        for title in ("This row", "Mistakes", "Silent units"):
            self.tabs.addTab(title)
        self.row_page, self.mistakes, self.silence = RowPage(), MistakesPage(), SilencePage()
        self._pages = stack(self.row_page, self.mistakes, self.silence)
        self.tabs.currentChanged.connect(self._turn)
        self.count = push_button("Run all rows", self._count_or_stop)
        self.verdict, self._name = ElidedLabel(), ElidedLabel(role="heading")
        self._name.setMinimumWidth(70)
        close = IconButton("close", "Put the Data Away", self.put_away)
        choices = self._input_row, Label("Labels", "muted"), self.labels, self.output
        above = (self._name, 1), Label("Inputs", "muted"), *choices, close
        beside = self.tabs, SPRING, Label("Row", "muted"), self.row, self.count
        fill(
            self,
            hbox(*above, margins=(10, 4, 6, 2), gap=6),
            hbox(*beside, margins=(0, 0, 10, 0), gap=6),
            (self._pages, 1),
            hbox(self.verdict, margins=(10, 2, 10, 0)),
        )
        self.row_page.tiles.pointed.connect(self.pointed)
        self.mistakes.matrix.pointed.connect(self.pointed)
        self.mistakes.table.chosen.connect(lambda mistake: self._visit(mistake.row))
        self.silence.table.chosen.connect(lambda found: self.layer_chosen.emit(found[0]))

    @staticmethod
    def _choice(name: str) -> Choice:
        choice = Choice(name)
        choice.setMinimumWidth(60)
        return choice

    def follow(self, model: Document | None) -> None:
        """The model as it is now, or None while the graph is out of sight."""
        if model is None:
            self._choosing.cancel()
            self.pointed.emit("")
            self._running.cancel()
            self._stop_counting()
            return
        before, self._model = self._model, model
        if before and before.file != model.file:
            self.put_away()
        elif self.data and (before is not model or self._has_new_data):
            self._start_over()
        elif self.data and self._is_due and not self._running.is_busy:
            self.go_to_row(self._row)

    def take(self, file: Path, inputs: tuple[str, ...] = (), *, is_dropped: bool = False) -> None:
        """Run the model on this file. A dropped one that is no data, such as a model, is opened."""

        def failed(error: Error | None) -> None:
            self.pointed.emit("")
            if error and not is_dropped:
                self._workspace.warn_of(error)
            else:
                self._workspace.open([file])

        def offered(offer: Offer | None) -> None:
            if offer is None:
                failed(None)
                return
            self.pointed.emit("")
            self.data, self._row = file, 0
            self.row.show_index(0, 1)
            self._name.setText(file.name)
            self._show_offer(offer)
            self.show()
            self.tabs.setCurrentIndex(ROW)
            self._start_over()
            self.turned.emit(ROW)

        if self._model:
            self.pointed.emit(f"Opening {file.name}…")
            files = opened(self._model), self._opened(file)
            asking = call(feeding.offer_for, *files, inputs, is_meant=not is_dropped)
            self._choosing.scan(asking, offered, failed)

    def put_away(self) -> None:
        self.follow(None)
        self.data = self.run = self.census = None
        self.hide()
        self.changed.emit()

    def show_activation(self, name: str, found: Activation | None) -> None:
        if self.run:
            self.row_page.show_run(self.run, name, found)
        if self._is_due:
            self.row_page.label.setText(f"Running row {self._row:,}…")

    def go_to_row(self, row: int) -> None:
        if not (self._model and self.data):
            return
        self._row, self._is_due = row, True
        work = call(one_row.run_row, opened(self._model), self._opened(self.data), self._feed, row)
        send = self._running.ask if self.run and self.run.is_quick else self._running.scan
        send(work, self._show_run, self._fail_row)
        self.row_page.label.setText(f"Running row {row:,}…")

    def _note_change(self, file: Path) -> None:
        self._has_new_data |= file == self.data
        if self._has_new_data and self.isVisible():
            self._start_over()

    def _opened(self, file: Path) -> "Source":
        """With its unsaved edits, if it is open."""
        entry = self._workspace.files.get(file)
        return opened(entry.document if entry else file)

    @property
    def _feed(self) -> Feed:
        inputs = tuple(str(choice.value) for choice in self.inputs)
        return Feed(inputs, str(self.labels.value or ""), max(0, self.output.currentIndex()))

    def _show_offer(self, offer: Offer) -> None:
        while len(self.inputs) > len(offer.inputs):
            self.inputs.pop().deleteLater()
        while len(self.inputs) < len(offer.inputs):
            self.inputs.append(choice := self._choice("Input"))
            choice.activated.connect(self._take_inputs)
            self._input_row.addWidget(choice)
        for choice, (name, entries), path in zip(
            self.inputs, offer.inputs, offer.feed.inputs, strict=True
        ):
            brief = [(own, own) for _, own in entries]  # several have no room for shapes
            choice.offer(brief if len(self.inputs) > 1 else entries, path)
            named(choice, f"Input {name}", tooltip(f"Input {name}"))
        self.labels.offer([("None", ""), *offer.labels], offer.feed.labels)
        self.output.offer([])
        self.output.hide()

    def _take_inputs(self) -> None:
        if self.data:
            self.take(self.data, self._feed.inputs)

    def _start_over(self) -> None:
        self._stop_counting()
        self.run = self.census = None
        self._has_new_data = False
        self.verdict.setText("")
        self.row_page.say("Running the model…", icon="layers")
        for page in (self.mistakes, self.silence):
            page.say("Not run yet", "Press Run all rows.", "layers")
        self.go_to_row(self._row)
        self.changed.emit()

    def _show_run(self, run: RowRun) -> None:
        self.run, self._row, self._is_due = run, run.row, False
        self.row.show_index(run.row, run.rows)
        self.output.offer([(name, at) for at, name in enumerate(run.outputs)], self.output.value)
        self.output.setVisible(len(run.outputs) > 1)
        if not (self.census or self._counting.is_busy):
            self.verdict.setText(" ".join([f"{counted(run.rows, 'row')}.", *run.notes]))
        self.changed.emit()

    def _fail_row(self, error: Error) -> None:
        self.run, self._is_due = None, False
        self.row_page.say("This cannot be run", _explained(error), "error")
        self.changed.emit()

    def _visit(self, row: int) -> None:
        self.tabs.setCurrentIndex(ROW)
        self.go_to_row(row)

    def _turn(self, page: int) -> None:
        self._pages.setCurrentIndex(page)
        if page != ROW and not (self.census or self._counting.is_busy):
            self._count_or_stop()
        self.turned.emit(page)

    def _count_or_stop(self) -> None:
        if self._counting.is_busy:
            self._stop_counting()
        elif self._model and self.data:
            work = call(all_rows.run_all, opened(self._model), self._opened(self.data), self._feed)
            self._counting.scan(work, self._count, self._fail_count, on_partial=self._count)
            self.count.setText("Stop")
            self.verdict.setText("Running…")
            for page in (self.mistakes, self.silence):
                page.say("Running the model…", icon="layers")
            self.tabs.setCurrentIndex(self.tabs.currentIndex() or MISTAKES)

    def _stop_counting(self) -> None:
        if self._counting.is_busy:
            self._counting.cancel()
            self._count(self.census)

    def _count(self, census: Census | None) -> None:
        self.census, is_running = census, self._counting.is_busy
        self.count.setText("Stop" if is_running else "Run all rows")
        state = "Running… " if is_running else "Stopped. "
        is_whole = census and census.seen == census.rows
        self.verdict.setText(state * (not is_whole) + (census.verdict if census else ""))
        for page in (self.mistakes, self.silence):
            if census:
                page.show_census(census)
            else:
                page.say("Not run yet", "Press Run all rows.", "layers")
        self.changed.emit()

    def _fail_count(self, error: Error) -> None:
        self._count(None)
        self.verdict.setText("")
        for page in (self.mistakes, self.silence):
            page.say("This cannot be run", _explained(error), "error")


def _explained(error: Error) -> str:
    return f"{error.path}: {error.explanation}" if error.path else error.explanation
