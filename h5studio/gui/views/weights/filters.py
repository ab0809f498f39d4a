"""A convolution's kernel as a grid of filters."""

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QEvent, QPointF, Qt
from PySide6.QtGui import QImage, QPainter, QPen

from h5studio.analysis import kernels
from h5studio.analysis.kernels import PAGE, Filters, Inputs, Kernel
from h5studio.core.text import counted, shape_text
from h5studio.gui.plots.colours import DIVERGING, ColourScale, series_colour, to_image
from h5studio.gui.plots.gallery import Gallery
from h5studio.gui.plots.plot import ink
from h5studio.gui.plots.ticks import number_text
from h5studio.gui.subject import Subject, is_same_place
from h5studio.gui.views.framed import FramedView
from h5studio.gui.widgets.boxes import NO_MARGINS, extend, hbox, holding
from h5studio.gui.widgets.buttons import IconButton, check_box, named
from h5studio.gui.widgets.controls import Choice, IndexBox
from h5studio.gui.widgets.labels import Label
from h5studio.gui.workspace import Workspace
from h5studio.models.axes import Order

_WAVE_WIDTH, _WAVE_HEIGHT = 240, 160
_UNIT_SCALE = ColourScale(DIVERGING, -1, 1)


class FiltersView(FramedView):
    def __init__(self, workspace: Workspace) -> None:
        self.gallery = Gallery()
        super().__init__(workspace, self.gallery)
        self.filters: Filters | None = None
        self._kernel = Kernel((1, 1, 1), Order.KERAS)
        self._page = self._channel = 0
        self.way, self.order = Choice("What each filter shows"), Choice("Order of the axes")
        self.channel = named(IndexBox(), "Input channel")
        tip = "Stretch each filter over all the colours, instead of sharing one scale"
        self.each = check_box("Scale each", self._draw, tip)
        self.previous = IconButton("back", "Previous filters (Page Up)", lambda: self._turn(-1))
        self.next = IconButton("forward", "Next filters (Page Down)", lambda: self._turn(1))
        self._range = Label(role="muted")
        pager = hbox(self.previous, self._range, self.next, margins=NO_MARGINS, gap=0)
        self._pager = holding(pager)
        extend(self.tools, self.way, self.channel, self.each, (None, 0), self._pager)
        extend(self.tools, Label("Axes", "muted"), self.order, self.gallery.save_button())
        self.way.activated.connect(self.refresh)
        self.order.activated.connect(self._reorder)
        self.channel.moved.connect(self._choose_channel)
        self.gallery.paged.connect(self._turn)
        self.gallery.readout.connect(self._read_out)
        self.gallery.activated.connect(self._open_in_table)

    def present(self, subject: Subject) -> None:
        before, self.subject = self.subject, subject
        if before and is_same_place(before, subject) and before.node.shape == subject.node.shape:
            self.refresh()
        else:
            orders = [(str(order), order) for order in Order]
            self.order.offer(orders, kernels.order_of(subject.description))
            self._reorder()

    def leave(self) -> None:
        super().leave()
        self.filters = None
        self.gallery.show_images([])

    def _reorder(self) -> None:
        assert self.subject is not None
        self._kernel = Kernel(self.subject.node.shape or (), Order(str(self.order.value)))
        self._page = self._channel = 0
        self.way.offer([(str(way), way) for way in self._kernel.ways])
        self.refresh()

    def _choose_channel(self, channel: int) -> None:
        self._channel = channel
        self.refresh()

    def _turn(self, step: int) -> None:
        if 0 <= self._page + step < self._kernel.pages:
            self._page += step
            self.refresh()

    def request(self, subject: Subject) -> None:
        kernel, way = self._kernel, Inputs(str(self.way.value))
        self.way.setVisible(kernel.inputs > 1)
        self.channel.setVisible(kernel.inputs > 1 and way is Inputs.ONE)
        self.channel.show_index(self._channel, kernel.inputs)
        self._pager.setVisible(kernel.pages > 1)
        self._range.setText(f"{self._page + 1:,} / {kernel.pages:,}")
        self.previous.setEnabled(self._page > 0)
        self.next.setEnabled(self._page + 1 < kernel.pages)
        choices = (kernel.order, way, self._page, self._channel)
        self.reading.ask(subject.call(kernels.read_filters, *choices), self._show, self.fail)

    def _show(self, filters: Filters) -> None:
        self.filters = filters
        self._draw()

    def _draw(self) -> None:
        if (filters := self.filters) is None:
            return
        tiles, gaps = kernels.tiles(filters)
        sizes = kernels.largest_magnitudes(filters.values)
        limits = sizes if self.each.isChecked() else np.full_like(sizes, sizes.max())
        is_wave = filters.values.ndim == 3 and filters.values.shape[1] == 1
        scaled = [tile / (limit or 1) for tile, limit in zip(tiles, limits, strict=True)]
        images = [self._wave(tile[0]) if is_wave else self._image(tile, gaps) for tile in scaled]
        is_sound = [np.isfinite(each).all() for each in filters.values]
        captions = [
            "not finite" if not sound else "zero" if size == 0 else ""
            for sound, size in zip(is_sound, sizes, strict=True)
        ]
        self.gallery.show_images(
            images, captions, filters.numbers, slots=min(PAGE, self._kernel.filters)
        )
        kernel = self._kernel
        reach = "each filter's largest" if self.each.isChecked() else number_text(sizes.max(), 3)
        key = "Grey is zero" if filters.way is Inputs.COLOUR else "Blue is negative"
        scale = f"Up to ±{reach}." if is_wave else f"{key}, up to ±{reach}."
        sizes_text = f"{shape_text(kernel.taps)} over {counted(kernel.inputs, 'input')}"
        self.done(f"{counted(kernel.filters, 'filter')} of {sizes_text}. {scale}")

    def _image(self, tile: NDArray[np.float64], gaps: NDArray[np.bool_]) -> QImage:
        if tile.ndim == 3:
            colours = np.rint(np.nan_to_num(tile, posinf=1, neginf=-1) * 127.5 + 127.5).astype(
                np.uint8
            )
        else:
            bits = _UNIT_SCALE.image(tile).convertToFormat(QImage.Format.Format_RGBA8888)
            colours = np.array(bits.constBits(), np.uint8).reshape(*tile.shape, 4)[..., :3]
        return to_image(np.dstack([colours, np.where(gaps, 0, 255).astype(np.uint8)]))

    def _wave(self, taps: NDArray[np.float64]) -> QImage:
        image = QImage(_WAVE_WIDTH, _WAVE_HEIGHT, QImage.Format.Format_ARGB32_Premultiplied)
        image.fill(Qt.GlobalColor.transparent)
        middle = _WAVE_HEIGHT // 2
        across = (np.arange(len(taps)) + 0.5) * _WAVE_WIDTH / len(taps)
        down = middle - np.nan_to_num(taps, posinf=1, neginf=-1) * (middle - 10)
        points = [QPointF(x, y) for x, y in zip(across.tolist(), down.tolist(), strict=True)]
        with QPainter(image) as painter:
            painter.setPen(QPen(ink(self.palette(), 0.25), 2))
            painter.drawLine(0, middle, _WAVE_WIDTH, middle)
            is_sparse = len(points) <= 64  # a wide, smooth pen is slow on a jagged line
            painter.setRenderHint(QPainter.RenderHint.Antialiasing, is_sparse)
            painter.setPen(QPen(series_colour(0), 4 if is_sparse else 1))
            painter.drawPolyline(points)
            for point in points if len(points) <= 16 else ():
                painter.drawEllipse(point, 2, 2)
        return image

    def _read_out(self, text: str) -> None:
        number = text.partition(":")[0]
        if not (self.filters and number and int(number) in self.filters.numbers):
            self.readout.setText("")
            return
        values = self.filters.values[int(number) - self.filters.numbers.start]
        low, high = number_text(values.min(), 3), number_text(values.max(), 3)
        self.readout.setText(f"Filter {number}: {low} to {high}")

    def _open_in_table(self, place: int) -> None:
        if self.filters:
            self.handed_over.emit(
                "Table", self._kernel.first_cell(self.filters.numbers[place], self._channel)
            )

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange and hasattr(self, "filters"):
            self._draw()
        super().changeEvent(event)
