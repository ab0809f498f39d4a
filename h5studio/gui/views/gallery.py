"""A stack of pictures, a page at a time, captioned from its labels."""

from collections.abc import Mapping

from PySide6.QtCore import QEvent, QObject
from PySide6.QtGui import QImage

from h5studio.analysis.previews.pictures import Page, read_files, read_page
from h5studio.core.records import Shape
from h5studio.core.regions import Region
from h5studio.gui.plots.colours import to_image
from h5studio.gui.plots.gallery import Gallery
from h5studio.gui.subject import Subject
from h5studio.gui.views import catalog
from h5studio.gui.views.decoding import Decoded
from h5studio.gui.views.layouts import stack_axes
from h5studio.gui.views.sliced import SlicedView
from h5studio.gui.widgets.boxes import extend
from h5studio.gui.widgets.buttons import IconButton
from h5studio.gui.widgets.controls import Choice
from h5studio.gui.widgets.labels import ElidedLabel
from h5studio.gui.widgets.timers import delayed
from h5studio.gui.workspace import Workspace

_SIZES = [("Small", 56), ("Medium", 104), ("Large", 200)]
_MOST_ON_A_PAGE = 400


class GalleryView(SlicedView):
    def __init__(self, workspace: Workspace) -> None:
        self.gallery = Gallery()
        super().__init__(workspace, self.gallery)
        self.items = range(0)
        self._capacity = 1
        self._resizing = delayed(self, 80, self._refit)
        self.picture_size = Choice("Size of the pictures")
        self.picture_size.offer(_SIZES)
        self.picture_size.activated.connect(self._refit)
        self._captioned = ElidedLabel(role="muted")
        back = IconButton("back", "Previous page (Page Up)", lambda: self.turn(-1))
        forward = IconButton("forward", "Next page (Page Down)", lambda: self.turn(1))
        buttons = back, forward, self.gallery.save_button()
        extend(self.tools, self.picture_size, 6, (self._captioned, 1), *buttons)
        self.gallery.paged.connect(self.turn)
        self.gallery.activated.connect(self._open)
        self.gallery.readout.connect(self.readout.setText)
        self.gallery.installEventFilter(self)

    def default_axes(self, subject: Subject, shape: Shape) -> tuple[int, ...]:
        return (0,) if subject.description.encoded else stack_axes(shape) or ()

    def prepare(self, subject: Subject) -> None:
        labels = subject.description.labels if self.slicing.shown[0] == 0 else ""
        self._captioned.setText(f"Captions from {labels}" if labels else "")
        if self.is_new and not self.is_like_last:
            side = max(self.slicing.sizes[1:3], default=256)
            self.picture_size.setCurrentIndex(0 if side <= 48 else 1)
        # How many fit depends on the room that the axis selector leaves.
        self.selector.show_slicing(self.slicing, subject.description.axes, (), self.strides())
        self.lay_out()
        self._capacity = self._fitting()

    def strides(self) -> Mapping[int, int]:
        return {self.slicing.shown[0]: self._capacity}

    def shown_region(self) -> Region:
        return self.slicing.region(self._wanted())

    def request(self, subject: Subject) -> None:
        labels = subject.description.labels
        if subject.description.encoded:
            self.fetch(subject.call(read_files, self._wanted(), labels), self._show)
        else:
            self.fetch(subject.call(read_page, self.slicing, self._wanted(), labels), self._show)

    def release(self) -> None:
        self._resizing.stop()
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
        height, width = self.slicing.sizes[1:3] or (1, 1)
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
        self.gallery.show_images(
            images, page.captions, page.items, slots=min(total, self._capacity)
        )
        span = f"{page.items[0]:,} to {page.items[-1]:,} of {total:,}."
        self.note.setText(" ".join(filter(None, [span, page.note, trouble])))

    def _open(self, place: int) -> None:
        if self.subject and place < len(self.items):
            is_colour = self.subject.description.encoded or len(self.slicing.shown) == 4
            title = catalog.IMAGE if is_colour else catalog.HEATMAP
            self.handed_over.emit(title, self.slicing.cell(self.items[place]))
