"""A matrix or a picture, with a colour bar and the value under the pointer."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QRectF, Signal

from h5studio.analysis.previews.pixels import finite_range, plottable
from h5studio.gui.plots import ticks
from h5studio.gui.plots.colour_bar import ColourBar
from h5studio.gui.plots.colours import Colouring, ColourScale, not_finite
from h5studio.gui.plots.plot import Plot, ink, small_font
from h5studio.gui.plots.tile import TileItem
from h5studio.gui.widgets.timers import delayed

_SQUARE_UP_TO = 3  # a matrix longer than this many times its width is stretched to fit

_MARGINS = (6, 10, 6, 4)
_SMALLEST_FRAME = 110
_FEWEST_CELLS = 8


def _plain_readout(row: int, column: int, value: Any) -> str:
    return f"[{row}, {column}] = {value!s}"


class Heatmap(Plot):
    """It holds an overview of the whole and, if its owner supplies one, a detail on top."""

    cell_activated = Signal(object, object)  # row and column of a double click
    recoloured = Signal()

    def __init__(self, name: str = "Heatmap") -> None:
        super().__init__(name, grid=False)
        self.spell: Callable[[int, int, Any], str] = _plain_readout
        self.scale: ColourScale | None = None
        self.has_gaps = False
        self._colouring = Colouring()
        self._held: ColourScale | None = None
        self._extent = (0, 0)
        self._square: bool | None = None
        self._linked: list[Heatmap] = []
        self._is_following = False
        self._overview, self._detail = TileItem(small_font(self)), TileItem(small_font(self))
        self._tiles = self._overview, self._detail
        self._bar = ColourBar(small_font(self))
        self._restyle()
        self.restyled.connect(self._restyle)
        self.item.add_beside(self._bar)
        self._slack = (0, 0)
        self.item.grid.setContentsMargins(*_MARGINS)
        self.box.invertY()
        self.box.disableAutoRange()
        for tile in self._tiles:
            self.box.addItem(tile, ignoreBounds=True)
        self._is_whole = True
        self._fitting = delayed(self, 0, self._fit_frame)
        self.box.sigRangeChanged.connect(self._range_changed)
        self.box.sigResized.connect(self._resized)
        self.canvas.sigDeviceRangeChanged.connect(lambda *_: self._fitting.start())
        self.pointed.connect(self._read_out)
        self.double_clicked.connect(self._activate)
        self.clear()

    def show_values(
        self, values: NDArray[Any], rows: range | None = None, columns: range | None = None
    ) -> None:
        """Show a matrix, or (y, x, channel) bytes. The zoom stays while the size does.

        For a reduced matrix, `rows` and `columns` say which were taken: `range(0, size, step)`.
        """
        rows, columns = rows or range(values.shape[0]), columns or range(values.shape[1])
        self._overview.set_cells(plottable(values), rows, columns)
        self._detail.set_cells(None, range(0), range(0))
        self._recolour()
        self._set_extent(rows.stop, columns.stop)

    def show_detail(self, values: NDArray[Any], rows: range, columns: range) -> None:
        """Lay a finer part over the overview. The colours widen for values that it missed."""
        self._detail.set_cells(plottable(values), rows, columns)
        ends, scale = finite_range(values), self.scale
        if scale and ends and (ends[0] < scale.low or ends[1] > scale.high):
            self._recolour()
        else:
            self._detail.colour(scale)
            self._show_key()

    def clear(self) -> None:
        self._held = None
        for tile in self._tiles:
            tile.set_cells(None, range(0), range(0))
        self._recolour()
        self._set_extent(0, 0)

    def set_colouring(self, colouring: Colouring) -> None:
        if colouring != self._colouring:
            self._colouring, self._held = colouring, None
        self._recolour()

    def hold_scale(self, is_held: bool) -> bool:
        """Keep the colours for whatever values come next. False if there are none to keep."""
        values = self._overview.values
        if not is_held and self._held:
            self._held = None
            self._recolour()
        elif is_held and values is not None and len(set(finite_range(values) or ())) > 1:
            self._held = self._held or self.scale
        return self._held is not None

    def set_square(self, square: bool | None) -> None:
        """Whether cells are square. None leaves it to the shape."""
        self._square = square
        self.reset_zoom()

    @property
    def is_square(self) -> bool:
        if self._square is not None:
            return self._square
        return max(self._extent) <= _SQUARE_UP_TO * min(self._extent)

    def link(self, other: "Heatmap") -> None:
        """Zoom and pan together with another heatmap. Link every pair that should."""
        self._linked.append(other)
        other._linked.append(self)

    def visible_cells(self) -> tuple[range, range]:
        (left, right), (top, bottom) = self.box.viewRange()
        rows, columns = (
            range(max(0, math.floor(low + 0.5)), min(size, math.ceil(high + 0.5)))
            for low, high, size in ((top, bottom, self._extent[0]), (left, right, self._extent[1]))
        )
        return rows, columns

    def cell_at(self, x: float, y: float) -> tuple[int, int, Any] | None:
        """The row, column and value of what is drawn at a point."""
        for tile in (self._detail, self._overview):
            place = tile.place_of(math.floor(y + 0.5), math.floor(x + 0.5))
            if place and tile.values is not None:
                return tile.rows[place[0]], tile.columns[place[1]], tile.values[place]
        return None

    def reset_zoom(self) -> None:
        height, width = (max(1, size) for size in self._extent)
        self._fitting.start()
        self.box.setAspectLocked(self.is_square)
        # The short side of a stretched matrix stops at a few cells while the long one zooms on.
        limits = {
            "xMin": -0.5,
            "xMax": width - 0.5,
            "minXRange": min(width, _FEWEST_CELLS),
            "yMin": -0.5,
            "yMax": height - 0.5,
            "minYRange": min(height, _FEWEST_CELLS),
        }
        self.box.setLimits(**(dict.fromkeys(limits) if self.is_square else limits))
        self.box.setRange(QRectF(-0.5, -0.5, width, height), padding=0)
        self._is_whole = True

    def _set_extent(self, height: int, width: int) -> None:
        if (height, width) != self._extent:
            self._extent = height, width
            self.y_axis.set_ticker(ticks.indices(height))
            self.x_axis.set_ticker(ticks.indices(width))
            self.reset_zoom()
        for axis in (self.x_axis, self.y_axis):
            axis.setVisible(bool(height and width))
        self._fit_frame()

    def _recolour(self) -> None:
        held = [
            t.values.ravel() for t in self._tiles if t.values is not None and t.values.ndim == 2
        ]
        self.scale = self._colouring.fit(np.concatenate(held)) if held else None
        if held and (kept := self._held):
            least, most = finite_range(np.concatenate(held)) or (kept.low, kept.high)
            self.scale = replace(kept, clips_low=least < kept.low, clips_high=most > kept.high)
        self.scale = self.scale and replace(self.scale, has_gaps=self.has_gaps)
        for tile in self._tiles:
            tile.colour(self.scale)
        self._show_key()
        self.recoloured.emit()

    def _show_key(self) -> None:
        drawn = [tile.values for tile in self._tiles if tile.values is not None]
        odd = [values[~np.isfinite(values)] for values in drawn if values.dtype.kind == "f"]
        marks = {mark for each in odd for mark, mask in enumerate(not_finite(each)) if mask.any()}
        self._bar.show_scale(self.scale, sorted(marks))

    def _range_changed(self, *_: object) -> None:
        rows, columns = self.visible_cells()
        view = self.box.viewRect()
        height, width = self._extent
        self._is_whole = view.adjusted(
            -1e-6 * width, -1e-6 * height, 1e-6 * width, 1e-6 * height
        ).contains(QRectF(-0.5, -0.5, width, height))
        if self._is_following:
            return
        self._is_following = True
        # Zooming out stops at the whole, and zooming in at one cell.
        if (self._is_whole and view.width() > width * 1.001 and view.height() > height * 1.001) or (
            min(self._extent) and not (rows and columns)
        ):
            self.reset_zoom()
        elif max(view.width(), view.height()) < 0.9:
            self.box.scaleBy([1 / max(view.width(), view.height())] * 2)
        for other in self._linked:
            if not other._is_following and other._extent == self._extent:
                other._follow(self)
        self._is_following = False

    def _follow(self, leader: "Heatmap") -> None:
        self._is_following = True
        if leader._is_whole:
            self.reset_zoom()
        else:
            self.box.setRange(leader.box.viewRect(), padding=0)
        self._is_following = False

    def _fit_frame(self) -> None:
        """Give the frame the picture's shape, so that the axes and colour bar lie against it."""
        self.item.grid.activate()
        room = self.canvas.range
        if self.item.width() > room.width() + 1 or self.item.height() > room.height() + 1:
            # The margins of a larger size keep the item from shrinking with its widget.
            self._slack = (0, 0)
            self.item.grid.setContentsMargins(*_MARGINS)
            self.item.setGeometry(room)
            self.item.grid.activate()
        width, height = self.box.width() + self._slack[0], self.box.height() + self._slack[1]
        slack = (0, 0)
        if self.is_square and min(self._extent):
            cell = min(height / self._extent[0], width / self._extent[1])
            across, down = (max(_SMALLEST_FRAME, cell * size) for size in self._extent[::-1])
            slack = max(0, int(width - across)), max(0, int(height - down))
        if max(abs(new - old) for new, old in zip(slack, self._slack, strict=True)) > 1:
            self._slack = slack
            halves = (slack[0] / 2, slack[1] / 2) * 2
            self.item.grid.setContentsMargins(*map(sum, zip(_MARGINS, halves, strict=True)))
            self.item.grid.activate()

    def _resized(self, *_: object) -> None:
        self._fitting.start()
        if self._is_whole:
            self.reset_zoom()

    def _read_out(self, x: float, y: float) -> None:
        cell = self.cell_at(x, y)
        self.readout.emit(self.spell(*cell) if cell else "")

    def _activate(self, x: float, y: float) -> None:
        if cell := self.cell_at(x, y):
            self.cell_activated.emit(*cell[:2])

    def _restyle(self) -> None:
        self._bar.text_colour = ink(self.palette(), 0.7)
