"""A stack of pictures, a page at a time, captioned from its labels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from PySide6.QtCore import QEvent, QObject
from PySide6.QtGui import QImage

from h5studio.analysis.previews.folds import Fold, folds_of, typed_fold
from h5studio.analysis.previews.pictures import Page, read_files, read_page
from h5studio.core import paths
from h5studio.core.conditions import spelled
from h5studio.core.errors import Error
from h5studio.core.records import Shape
from h5studio.core.regions import Region
from h5studio.core.slicing import Slicing
from h5studio.core.text import printable
from h5studio.gui.plots.colours import to_image
from h5studio.gui.plots.gallery import Gallery
from h5studio.gui.subject import Subject
from h5studio.gui.views import catalog
from h5studio.gui.views.decoding import Decoded
from h5studio.gui.views.layouts import stack_axes
from h5studio.gui.views.row_filter import RowFilter
from h5studio.gui.views.sliced import SlicedView
from h5studio.gui.widgets.boxes import extend
from h5studio.gui.widgets.buttons import IconButton
from h5studio.gui.widgets.controls import Choice, typed_choice
from h5studio.gui.widgets.labels import ElidedLabel, sentence
from h5studio.gui.widgets.timers import delayed
from h5studio.gui.workspace import Workspace

_SIZES = [("Small", 56), ("Medium", 104), ("Large", 200)]
_MOST_ON_A_PAGE = 400


class GalleryView(SlicedView):
    def __init__(self, workspace: Workspace) -> None:
        self.gallery = Gallery()
        super().__init__(workspace, self.gallery)
        self.items: Sequence[int] = range(0)
        self.fold: Fold | None = None  # of flat pictures, once it is chosen or guessed
        tip = "The shape of the picture in each row. Choose one, or type it: 3 x 32 x 32"
        self.shapes = typed_choice("Shape of the pictures", tip, self._take_shape)
        self.shapes.setMinimumContentsLength(20)
        self.filter = RowFilter(workspace)
        self.filter.changed.connect(self._filtered)
        self.column.insertWidget(1, self.filter)
        self._capacity = 1
        self._folded = 0  # the length of the rows that `fold` is for
        self._is_chosen = False  # `fold` was, and so holds for the next such rows too
        self._resizing = delayed(self, 80, self._refit)
        self.picture_size = Choice("Size of the pictures")
        self.picture_size.offer(_SIZES)
        self.picture_size.activated.connect(self._refit)
        self._captioned = ElidedLabel(role="muted")
        back = IconButton("back", "Previous page (Page Up)", lambda: self.turn(-1))
        forward = IconButton("forward", "Next page (Page Down)", lambda: self.turn(1))
        buttons = back, forward, self.gallery.save_button()
        extend(self.tools, self.picture_size, self.shapes, 6, (self._captioned, 1), *buttons)
        self.gallery.paged.connect(self.turn)
        self.gallery.activated.connect(self._open)
        self.gallery.readout.connect(self.readout.setText)
        self.gallery.installEventFilter(self)

    def default_axes(self, subject: Subject, shape: Shape) -> tuple[int, ...]:
        return (0,) if subject.description.encoded else stack_axes(shape) or (0, 1)

    def prepare(self, subject: Subject) -> None:
        labels = subject.description.labels if self.slicing.shown[0] == 0 else ""
        self._captioned.setText(f"Captions from {labels}" if labels else "")
        self.shapes.setVisible(self._is_flat)
        length = self.slicing.sizes[1] if self._is_flat else 0
        if length != self._folded or (self.is_new and not self._is_chosen):
            self._folded, self.fold, self._is_chosen = length, None, False
            self.shapes.clear()
            self.shapes.addItems([str(fold) for fold in folds_of(length)])
        if self.is_new and not self.is_like_last:
            side = max(self._sides(), default=256)
            self.picture_size.setCurrentIndex(0 if side <= 48 else 1)
        # How many fit depends on the room that the axis selector leaves.
        self.selector.show_slicing(self.slicing, subject.description.axes, (), self.strides())
        self.lay_out()
        self._capacity = self._fitting()

    @property
    def _is_flat(self) -> bool:
        return len(self.slicing.shown) == 2

    def _sides(self) -> Shape:
        if self._is_flat:
            return (self.fold or folds_of(self.slicing.sizes[1])[0])[:2]
        return self.slicing.sizes[1:3]

    def set_slicing(self, slicing: Slicing) -> None:
        """With a filter, the pictures that pass are counted along the first shown axis."""
        if subject := self.subject:
            whole = replace(slicing, shape=subject.description.shape or ())
            labels = spelled(paths.name(subject.description.labels))
            example = f"a label, or {labels} in (1, 7)" if subject.description.labels else ""
            hint = f"Filter by {example or 'any dataset with a value for each picture'}"
            self.filter.follow(subject, whole, printable(hint, limit=80))
            shape, order = list(whole.shape), self.filter.order
            if order:
                shape[slicing.shown[0]] = order.count
            slicing = replace(slicing, shape=tuple(shape)).with_indices(slicing.indices)
            self.workspace.set_order(order)
        super().set_slicing(slicing)

    def land(self, cell: tuple[int, ...]) -> None:
        self.filter.clear()
        super().land(cell)

    def _filtered(self) -> None:
        if self.subject:
            self.reading.cancel()
            self.decoder.cancel()
            self._capacity = self._fitting()
            self.set_slicing(self.slicing.with_index(self.slicing.shown[0], 0))

    def _take_shape(self) -> None:
        try:
            self.fold = typed_fold(self.shapes.currentText(), self._folded)
        except Error as error:
            self.shapes.removeItem(self.shapes.currentIndex())
            self.shapes.setEditText(str(self.fold or ""))
            self.filter.problem.set_text(sentence(error.explanation))
        else:
            self._is_chosen = True
            self.filter.problem.set_text("")
            self.reading.cancel()
            self._capacity = self._fitting()
            self.set_slicing(self.slicing)

    def strides(self) -> Mapping[int, int]:
        return {self.slicing.shown[0]: self._capacity}

    def shown_region(self) -> Region:
        if self.filter.order and self.subject:
            return replace(self.slicing, shape=self.subject.description.shape or ()).region()
        return self.slicing.region(self._wanted())

    def request(self, subject: Subject) -> None:
        page = self._wanted(), subject.description.labels, self.filter.order
        if not page[0]:
            self.say("No picture passes", "Change the filter, or press Reset.", "find")
        elif subject.description.encoded:
            self.fetch(subject.call(read_files, *page), self._show)
        else:
            self.fetch(subject.call(read_page, self.slicing, *page, self.fold), self._show)

    def release(self) -> None:
        self._resizing.stop()
        self.filter.leave()
        self.gallery.show_images([])

    def turn(self, pages: int) -> None:
        if self.subject:
            axis = self.slicing.shown[0]
            start = self.slicing.indices[axis] + pages * self._capacity
            if start < self.slicing.shape[axis]:
                self.set_slicing(self.slicing.with_index(axis, start))

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._resizing.start()
        return False

    def _wanted(self) -> range:
        axis = self.slicing.shown[0]
        return range(self.slicing.indices[axis], self.slicing.shape[axis])[: self._capacity]

    def _fitting(self) -> int:
        height, width = self._sides() or (1, 1)
        side = self.picture_size.value
        assert isinstance(side, int)
        aspect = min(6, max(1 / 6, width / height))
        return min(_MOST_ON_A_PAGE, self.gallery.capacity(side, aspect))

    def _refit(self) -> None:
        if self.subject and self._capacity != self._fitting():
            self._capacity = self._fitting()
            self.set_slicing(self.slicing)

    def _show(self, page: Page) -> None:
        def decoded(results: list[Decoded]) -> None:
            failed = any(result.image.isNull() for result in results)
            trouble = "Open a crossed-out picture to see what is wrong with it." if failed else ""
            self._put(page, [result.image for result in results], trouble)
            self.drawn.emit()

        if isinstance(page.pictures, list):
            side = int((4e6 / len(page.items)) ** 0.5)
            self.decoder.start(page.pictures, side, decoded)
        else:
            self._put(page, [to_image(pixels) for pixels in page.pictures], "")

    def _put(self, page: Page, images: list[QImage], trouble: str) -> None:
        total = self.slicing.sizes[0]
        if page.is_cut_short:
            self._capacity = len(page.items)  # so that turning the page skips none
        self.items = page.items
        if page.fold and not self.fold:
            self.fold = page.fold
            self.shapes.setCurrentIndex(self.shapes.findText(str(page.fold)))
        self.gallery.show_images(
            images, page.captions, page.items, slots=min(total, self._capacity)
        )
        span = f"{page.items[0]:,} to {page.items[-1]:,} of {total:,}."
        if order := self.filter.order:
            edited = " before the last edit" * self.filter.is_outdated
            span = f"{order.count:,} of {order.among:,} pass{edited}."
        self.note.setText(" ".join(filter(None, [span, page.note, trouble])))

    def _open(self, place: int) -> None:
        if self.subject and place < len(self.items):
            is_colour = self.subject.description.encoded or len(self.slicing.shown) == 4
            title = catalog.IMAGE if is_colour else catalog.HEATMAP
            title = catalog.TABLE if self._is_flat else title
            self.handed_over.emit(title, self.slicing.cell(self.items[place]))
