"""The bar that filters a view's rows, and keeps the order in which they are shown."""

from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLineEdit, QWidget

from h5studio.analysis.previews.orders import Order
from h5studio.analysis.rows.arranging import Arrangement, arrange
from h5studio.core.errors import Error
from h5studio.core.progress import Status
from h5studio.core.records import Trait
from h5studio.core.slicing import Slicing
from h5studio.files.scratch import discard, new_scratch
from h5studio.gui.subject import Subject
from h5studio.gui.widgets.boxes import hbox, vbox
from h5studio.gui.widgets.buttons import flat_button, named, push_button
from h5studio.gui.widgets.labels import Banner, sentence
from h5studio.gui.widgets.progress_row import ProgressRow
from h5studio.gui.workspace import Workspace

_TIP = (
    "Type a condition and press Enter: label in (1, 7) and weight > 0.5.\n"
    "It may name a column, or any dataset with as many rows."
)


class RowFilter(QWidget):
    """`order` is None while every row is in its place. `applied` is what gave it."""

    changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace, self._lane = workspace, workspace.backend.lane(self)
        self.order: Order | None = None
        self.applied = self._wanted = Arrangement(Slicing.of((), ()))
        self._subject: Subject | None = None
        self._ordered: Subject | None = None  # as it was when the order was worked out
        self._unfinished: Path | None = None
        self.field = named(QLineEdit(clearButtonEnabled=True), "Filter", _TIP)
        self.field.returnPressed.connect(self.apply)
        self.field.textChanged.connect(self._typed)
        self.again = flat_button("Apply Again", self.apply, "Values were edited since")
        self.reset = flat_button("Reset", self.clear, "Show every row, in the file's order")
        tip = "Write the rows that pass to a new file, in the file's order"
        self.write = flat_button("Write Rows…", self._write, tip)
        self.progress = ProgressRow(push_button("Cancel", self.cancel))
        self.problem = Banner("error")
        row = hbox((self.field, 1), self.again, self.reset, self.write, gap=4)
        vbox(row, self.progress, self.problem, on=self, margins=(10, 0, 6, 4), gap=4)
        workspace.file_closed.connect(self._forget)
        self.cancel()

    @property
    def is_busy(self) -> bool:
        return self._lane.is_busy

    @property
    def is_outdated(self) -> bool:
        """Edited rows stay where they are, as in a spreadsheet."""
        now, then = self._subject, self._ordered
        return bool(self.order and now and then and now.owner.document != then.owner.document)

    def follow(self, subject: Subject, slicing: Slicing, hint: str) -> None:
        """Take what the view is about to show. This may drop the order, without a signal."""
        before, last = self._subject, self._wanted
        self._subject = subject
        self.field.setPlaceholderText(hint)
        self._wanted = replace(last, slicing=slicing, labels=subject.description.labels)
        if not before or (before.place, last.slicing.shown) != (subject.place, slicing.shown):
            self._drop()
        elif _contents(before) != _contents(subject) or (
            last.column is not None and last.slicing.region() != slicing.region()
        ):
            self._hold(None)
            if _columns(before) != _columns(subject):
                self._wanted = replace(self._wanted, column=None)
            if self._wanted.condition or self._wanted.column is not None:
                self._start()
        self._show_state()

    def leave(self) -> None:
        self.cancel()
        self._workspace.set_order(None)

    def apply(self) -> None:
        self._wanted = replace(self._wanted, condition=self.field.text().strip())
        self._start()

    def sort(self, column: int | None, *, is_descending: bool = False) -> None:
        self._wanted = replace(self._wanted, column=column, is_descending=is_descending)
        self._start()

    def clear(self) -> None:
        self._drop()
        self.changed.emit()

    def cancel(self) -> None:
        """Go back to what is shown."""
        self._stop()
        self._wanted = replace(
            self.applied, slicing=self._wanted.slicing, labels=self._wanted.labels
        )
        self._show_state()

    def _typed(self, text: str) -> None:
        self.problem.set_text("")
        if not text and self._wanted.condition:
            self.apply()

    def _forget(self, file: Path) -> None:
        if self._subject and self._subject.file == file:
            self._subject = None
            self._drop()

    def _drop(self) -> None:
        self._hold(None)
        self.cancel()
        self.field.clear()
        self.problem.set_text("")

    def _stop(self) -> None:
        self._lane.cancel()
        if self._unfinished:
            discard(self._unfinished)
        self._unfinished = None

    def _hold(self, order: Order | None) -> None:
        if self.order:
            discard(self.order.file)
        self.order = order
        self.applied = self._wanted if order else Arrangement(self._wanted.slicing)

    def _start(self) -> None:
        subject, wanted = self._subject, self._wanted
        self._stop()
        self.problem.set_text("")

        def arranged(order: Order | None) -> None:
            self._unfinished, self._ordered = None, subject
            self._hold(order)
            self._show_state()
            self.changed.emit()

        if subject is None or not (wanted.condition or wanted.column is not None):
            arranged(None)
            return
        try:
            self._unfinished = new_scratch()
        except Error as error:
            self._failed(error)
            return
        question = subject.call(arrange, wanted, self._unfinished)
        self._lane.scan(question, arranged, self._failed, on_status=self.progress.show_status)
        self.progress.show_status(Status("Starting"))
        self._show_state()

    def _failed(self, error: Error) -> None:
        self.cancel()
        self.problem.set_text(sentence(error.explanation))

    def _show_state(self) -> None:
        subject, order = self._subject, self.order
        is_hdf5 = subject is not None and Trait.NATIVE in subject.owner.info.traits
        # Select reads decoded values, and takes rows along the first axis.
        is_as_select = subject is not None and subject.description.in_decoded_view
        is_as_select |= not self._workspace.shows_stored
        is_as_select &= self.applied.slicing.shown[:1] == (0,)
        self.progress.setVisible(self.is_busy)
        self.again.setVisible(self.is_outdated)
        self.reset.setVisible(order is not None)
        self.write.setVisible(bool(order and order.condition and is_hdf5 and is_as_select))

    def _write(self) -> None:
        from h5studio.gui.wizards.select import SelectWizard

        if self._subject and self.order:
            file = self._subject.owner.document.on_disk
            SelectWizard(self._workspace, file, self.order.condition).show()


def _columns(subject: Subject) -> object:
    return subject.description.element, (subject.description.shape or ())[1:]


def _contents(subject: Subject) -> object:
    """Differs where more has changed than some edited values."""
    found, document = subject.description, subject.owner.document
    state = document.on_disk, document.generation, subject.owner.stamps
    return *state, found.shape, found.element, found.in_decoded_view
