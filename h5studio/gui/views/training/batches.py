"""Stepping through the batches that a loader would give."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from PySide6.QtGui import QImage
from PySide6.QtWidgets import (
    QGridLayout,
    QMenu,
    QPushButton,
    QSpinBox,
    QWidget,
)

from h5studio.core.errors import Error
from h5studio.core.progress import Status
from h5studio.core.rows import SPARE_ROOM
from h5studio.core.text import counted, natural_key
from h5studio.gui import icons
from h5studio.gui.panels import figures
from h5studio.gui.plots.colours import to_image
from h5studio.gui.plots.gallery import Gallery
from h5studio.gui.plots.heatmap import Heatmap
from h5studio.gui.plots.histogram import Histogram
from h5studio.gui.subject import Subject, is_same_place
from h5studio.gui.views.base import View
from h5studio.gui.views.decoding import Decoder
from h5studio.gui.widgets.boxes import extend, hbox, vbox
from h5studio.gui.widgets.buttons import IconButton, named
from h5studio.gui.widgets.controls import DropDown
from h5studio.gui.widgets.labels import Banner, ElidedLabel, Label, Pages
from h5studio.gui.widgets.number_fitting import shortened, widen_with_text
from h5studio.gui.workspace import Workspace
from h5studio.training.loader import Loader
from h5studio.workers.calls import call
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.training import preview
else:
    preview = remote("h5studio.training.preview")

_LARGEST = 2**31 - 1
_BALANCE_HEIGHT = 130
_SIDE = 160


def _spin(name: str, least: int, most: int, value: int) -> QSpinBox:
    box = QSpinBox(minimum=least, maximum=most, value=value)
    box.setKeyboardTracking(False)
    widen_with_text(box, "0" * 5)
    return named(box, name)


class BatchesView(View):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._pages: preview.Pages | None = None
        self._totals: dict[str, int] = {}
        self._reading, self._counting, self._listing = self.lane(), self.lane(), self.lane()
        self._decoder = Decoder(self)

    def build(self) -> Iterator[None]:
        self.batch_size = _spin("Batch size", 1, 65536, 32)
        self.seed = _spin("Seed", 0, _LARGEST, 0)
        self.epoch = _spin("Epoch", 0, _LARGEST, 0)
        self.number = _spin("Batch", 0, 0, 0)
        self.shuffle, self.split = DropDown("Order"), DropDown("Split")
        for title, value in (("Shuffled", True), ("In order", False), ("Exact shuffle", "exact")):
            self.shuffle.addItem(title, value)
        self.previous = IconButton("back", "Previous batch", self.number.stepDown)
        self.next = IconButton("forward", "Next batch", self.number.stepUp)
        self._count = ElidedLabel(role="muted")
        self.copy_button = QPushButton(icons.icon("copy"), "Copy loader")
        self.copy_button.setToolTip("Copy code that gives these batches")
        self.copy_menu = QMenu(self.copy_button)
        self.copy_menu.addAction("For NumPy or Keras", lambda: self._copy(for_torch=False))
        self.copy_menu.addAction("For PyTorch", lambda: self._copy(for_torch=True))
        self.copy_button.setMenu(self.copy_menu)
        yield
        self.gallery, self.heatmap = Gallery(), Heatmap()
        self.heatmap.set_square(False)
        self._stack = Pages(self.gallery, self.heatmap)
        self.placeholder = self._stack.placeholder
        self.batch_balance = Histogram("Classes in this batch")
        self.total_balance = Histogram("Classes in all rows")
        yield
        self._total_title = ElidedLabel(role="muted")
        self._balance = QWidget()
        self._remark = Banner()
        self._note, self._readout = Label(role="muted", wrap=True), ElidedLabel(role="muted")
        self._lay_out()

        for box in (self.batch_size, self.seed, self.epoch):
            box.valueChanged.connect(self._start_over)
        self.shuffle.activated.connect(self._start_over)
        self.split.activated.connect(self._change_rows)
        self.number.valueChanged.connect(self._show_batch)
        self.gallery.paged.connect(self.number.stepBy)
        for picture in (self.gallery, self.heatmap, self.batch_balance, self.total_balance):
            picture.readout.connect(self._readout.setText)

    def _lay_out(self) -> None:
        settings = hbox(self.split, self.shuffle)
        for title, box in (("Size", self.batch_size), ("Seed", self.seed), ("Epoch", self.epoch)):
            extend(settings, Label(title, "muted"), box)
        settings.addStretch()
        steps = self.previous, self.number, self.next
        stepping = hbox(Label("Batch", "muted"), *steps, (self._count, 1), self.copy_button)
        grid = QGridLayout(self._balance)
        grid.setVerticalSpacing(0)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.addWidget(ElidedLabel("Classes in this batch", "muted"), 0, 0)
        grid.addWidget(self._total_title, 0, 1)
        for place, bars in enumerate((self.batch_balance, self.total_balance)):
            bars.setFixedHeight(_BALANCE_HEIGHT)
            grid.addWidget(bars, 1, place)
            grid.setColumnStretch(place, 1)
        foot = hbox((self._note, 3), (self._readout, 1))
        parts = settings, stepping, self._remark, (self._stack, 1), self._balance, foot
        vbox(*parts, on=self, margins=(10, 6, 10, 4))

    def present(self, subject: Subject) -> None:
        is_same = is_same_place(subject, self.subject)
        self.leave()
        self.subject = subject
        if not is_same:
            self._limit_number(1)
        self._balance.hide()
        self._wait()
        question = call(preview.split_names, subject.source, self.loader().datasets)
        self._listing.ask(question, self._offer_splits, self._fail)

    def leave(self) -> None:
        for request in (self._reading, self._counting, self._listing, self._decoder):
            request.cancel()
        self._pages = None
        self.gallery.show_images([])

    def loader(self) -> Loader:
        assert self.subject is not None
        found = self.subject.description
        # Labels are matched by the length of axis 0, so they do not go with rows on another axis.
        labels = "" if found.filled and found.filled.axis else found.labels
        return Loader(
            self.subject.file,
            self.subject.path,
            labels,
            self.batch_size.value(),
            self.shuffle.currentData(),
            self.seed.value(),
            self.split.currentData(),
        )

    def _offer_splits(self, names: list[str]) -> None:
        chosen = self.split.currentData()
        self.split.clear()
        self.split.addItem("All rows", None)
        for name in names:
            self.split.addItem(shortened(name, 20), name)
        self.split.setCurrentIndex(names.index(chosen) + 1 if chosen in names else 0)
        self.split.setVisible(bool(names))
        self._change_rows()

    def _change_rows(self) -> None:
        self._totals = {}
        self.total_balance.clear()
        self._start_over()
        if self.loader().labels:
            self._total_title.setText("Counting all rows…")
            self._counting.scan(
                call(preview.balance, self.loader()),
                self._show_totals,
                lambda error: self._total_title.setText(error.explanation),
                on_status=self._show_counting,
            )

    def _start_over(self) -> None:
        self._pages = None
        self.seed.setEnabled(bool(self.shuffle.currentData()))
        self.epoch.setEnabled(bool(self.shuffle.currentData()))
        self._show_batch()

    def _limit_number(self, count: int) -> None:
        self.number.blockSignals(True)
        self.number.setMaximum(min(count - 1, _LARGEST))
        self.number.blockSignals(False)

    def _wait(self) -> None:
        self._stack.say("Reading batches…", icon="layers")
        self._note.setText("")
        self.batch_balance.clear()

    def _fail(self, error: Error) -> None:
        self._stack.say("No batches", str(error), "warning")
        self.drawn.emit()

    def _take(self, pages: "preview.Pages") -> None:
        assert self.subject is not None
        self._pages = pages
        self._limit_number(pages.count)
        notes = [note for note in pages.notes if SPARE_ROOM not in note]
        if self.subject.owner.document.changes:
            notes.append("Batches come from the saved file, without your unsaved edits.")
        self._remark.set_text(" ".join(notes))
        self._show_batch()

    def _show_batch(self) -> None:
        number = self.number.value()
        self.previous.setEnabled(number > 0)
        self.next.setEnabled(number < self.number.maximum())
        if self._pages is None or number not in self._pages.pages:
            if self._stack.currentWidget() is self.placeholder:
                self._wait()
            # The last batch stays up meanwhile, so that the gallery keeps the keyboard.
            self._note.setText("Reading batches…")
            question = call(preview.pages, self.loader(), self.epoch.value(), number)
            self._reading.scan(question, self._take, self._fail)
            return
        self._reading.cancel()
        page = self._pages.pages[number]
        self._count.setText(f"of {self._pages.count:,}, with {counted(page.size, 'row')}")
        # The pane above already says how many rows those are.
        is_cut = any(SPARE_ROOM in note for note in self._pages.notes)
        self._note.setText("Spare rows are left out. " * is_cut + page.note)
        self._show_classes(page.classes)

        def show(images: list[QImage]) -> None:
            self.gallery.show_images(images, page.captions, page.rows)
            self._stack.setCurrentWidget(self.gallery)
            self.drawn.emit()

        if isinstance(page.values, list):
            self._decoder.start(
                page.values, _SIDE, lambda results: show([one.image for one in results])
            )
        elif page.values.ndim > 2:
            show([to_image(pixels) for pixels in page.values])
        else:
            self.heatmap.show_values(page.values)
            self._stack.setCurrentWidget(self.heatmap)
            self.drawn.emit()

    def _show_classes(self, classes: dict[str, int]) -> None:
        names = sorted({*self._totals, *classes}, key=natural_key)
        self._balance.setVisible(bool(classes))
        self.batch_balance.show_values(names, [classes.get(name, 0) for name in names])

    def _show_counting(self, status: Status) -> None:
        if status.fraction:
            self._total_title.setText(f"Counting all rows… {status.fraction:.0%}")

    def _show_totals(self, totals: dict[str, int]) -> None:
        self._totals = totals
        title = f"In all {counted(sum(totals.values()), 'row')}"
        if rare := figures.rare(list(totals.items())):
            title += f". {rare}"
        self._total_title.setText(
            title if totals else "The labels are not classes, or are too many to count"
        )
        self.total_balance.show_values(list(totals), list(totals.values()))
        if self._pages and (page := self._pages.pages.get(self.number.value())):
            self._show_classes(page.classes)

    def _copy(self, *, for_torch: bool) -> None:
        self.workspace.copy(self.loader().snippet(for_torch=for_torch), "Copied the loader's code")
