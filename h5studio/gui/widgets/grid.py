"""A grid that paints only what is visible. Its position is a Python integer, so any size will do.

QTableView counts in 32 bits and keeps state for every row, and hangs past some 70 million.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from PySide6.QtCore import QPoint, QRect, Qt, QTimer, Signal
from PySide6.QtGui import (
    QColor,
    QKeyEvent,
    QKeySequence,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QResizeEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import QWidget

from h5studio.gui import theme
from h5studio.gui.widgets.cursor import Cell, Cursor
from h5studio.gui.widgets.number_fitting import fitted, in_sight

PADDING = 8
_GRIP = 4
_FAR = 1 << 70
_Key = Qt.Key
_Align = Qt.AlignmentFlag


@dataclass(frozen=True, slots=True)
class Look:
    text: str = ""
    role: str = "text"  # a field of `theme.Colors`; `error` is tinted and `accent` underlined
    is_number: bool = False
    is_title: bool = False  # an index that was rounded would name another row or column


class Grid(QWidget):
    scrolled = Signal()
    selected = Signal()
    activated = Signal()  # by a double click, or by Enter
    header_activated = Signal(object)  # the column whose title was double-clicked

    def __init__(self, look: Callable[[int, int], Look], title: Callable[[int, int], str]) -> None:
        """`title` is given 0 and a row, or 1 and a column."""
        super().__init__()
        self.setAccessibleName("Table")
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMouseTracking(True)
        self.setMinimumSize(120, 60)
        self.setFont(theme.fixed_font())
        self._look, self._title = look, title
        self.selection = Cursor()
        self.top = self.left = 0
        self.row_height = self.fontMetrics().height() + 7
        self.header_width = 40
        self.column_width = 80
        self.widths: dict[int, int] = {}  # of the columns that have their own
        self.dragged_widths: dict[int, int] = {}
        self._wheel = QPoint()
        self._resizing: tuple[int, int] | None = None  # the column, and where it begins
        self._drag_start: tuple[bool, bool] | None = None  # in the top header, in the side header
        self._pointer = QPoint()
        self._edge_scroll = QTimer(self, interval=40)
        self._edge_scroll.timeout.connect(self._drag)

    @property
    def page(self) -> Cell:
        """How many rows and columns are wholly visible."""
        across = sum(area.right() < self.width() for _, area in self._columns())
        return max(1, self.height() // self.row_height - 1), max(1, across)

    @property
    def last_position(self) -> Cell:
        rows, columns = self.selection.size
        return max(0, rows - self.page[0]), self._leftmost_showing(columns - 1)

    def visible(self) -> tuple[range, range]:
        rows = range(self.selection.size[0])[self.top : self.top + self.page[0] + 1]
        return rows, range(self.left, self.left + len(list(self._columns())))

    def set_size(self, size: Cell) -> None:
        self.selection = self.selection.resized(size)
        self.scroll_to(self.top, self.left)

    def scroll_to(self, top: int, left: int) -> None:
        lowest, rightmost = self.last_position
        self.top, self.left = max(0, min(top, lowest)), max(0, min(left, rightmost))
        self.update()
        self.scrolled.emit()

    def select(self, selection: Cursor, *, reveal: bool = True) -> None:
        self.selection = selection
        if reveal:
            row, column = selection.reach
            top = max(min(self.top, row), row - self.page[0] + 1)
            self.scroll_to(top, max(min(self.left, column), self._leftmost_showing(column)))
        self.update()
        self.selected.emit()

    def area_of(self, row: int, column: int) -> QRect:
        """Where a cell is, or an empty rectangle if it is not visible."""
        area = next((area for at, area in self._columns() if at == column), None)
        if area is None or row not in self.visible()[0]:
            return QRect()
        return area.translated(0, (row - self.top + 1) * self.row_height)

    def cell_at(self, point: QPoint) -> Cell:
        """Beyond an edge, the cell just beyond it."""
        column = self.left - 1
        for at, area in self._columns():
            if point.x() >= area.left():
                column = at + (point.x() >= self.width())
        return self.top + point.y() // self.row_height - 1, column

    def column_at(self, point: QPoint) -> int | None:
        spans = ((at, range(area.left(), area.right() + 1)) for at, area in self._columns())
        return next((at for at, span in spans if point.x() in span), None)

    def width_of(self, column: int) -> int:
        return self.dragged_widths.get(column) or self.widths.get(column, self.column_width)

    def _columns(self) -> Iterator[tuple[int, QRect]]:
        """Each visible column, with the area of its header."""
        x, column = self.header_width, self.left
        while x < self.width() and column < self.selection.size[1]:
            yield column, QRect(x, 0, self.width_of(column), self.row_height)
            x, column = x + self.width_of(column), column + 1

    def _leftmost_showing(self, column: int) -> int:
        room = self.width() - self.header_width - self.width_of(column)
        while column > 0 and (room := room - self.width_of(column - 1)) >= 0:
            column -= 1
        return max(0, column)

    def paintEvent(self, event: QPaintEvent) -> None:
        colors, height = theme.colors(), self.row_height
        rows, columns = self.visible()[0], list(self._columns())
        chosen_rows, chosen_columns = self.selection.rows, self.selection.columns
        right = columns[-1][1].right() + 1 if columns else 0
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(colors.base))
            painter.fillRect(0, 0, self.width(), height, QColor(colors.window))
            painter.fillRect(0, 0, self.header_width, self.height(), QColor(colors.window))
            for y, row in zip(range(height, _FAR, height), rows, strict=False):
                if row % 2:
                    stripe = QRect(self.header_width, y, right - self.header_width, height)
                    painter.fillRect(stripe, QColor(colors.stripe))
                role = "text" if row in chosen_rows else "muted"
                header = Look(self._title(0, row), role, is_number=True, is_title=True)
                self._paint_cell(painter, colors, QRect(0, y, self.header_width, height), header)
                for column, area in columns:
                    is_chosen = row in chosen_rows and column in chosen_columns
                    look = self._look(row, column)
                    if is_chosen or look.role == "error":
                        tint = colors.selection if is_chosen else colors.error_tint
                        painter.fillRect(area.translated(0, y), QColor(tint))
                    self._paint_cell(painter, colors, area.translated(0, y), look)
            for column, area in columns:
                role = "text" if column in chosen_columns else "muted"
                is_number = self._look(self.top, column).is_number
                header = Look(self._title(1, column), role, is_number, is_title=True)
                self._paint_cell(painter, colors, area, header)
                painter.setPen(QColor(colors.hover))
                painter.drawLine(area.right(), 0, area.right(), (len(rows) + 1) * height - 1)
            painter.setPen(QColor(colors.border))
            for y in (0, height - 1):
                painter.drawLine(0, y, self.width(), y)
            painter.drawLine(self.header_width - 1, 0, self.header_width - 1, self.height())
            if not (current := self.area_of(*self.selection.anchor)).isEmpty():
                pen = QPen(QColor(colors.accent if self.hasFocus() else colors.faint), 2)
                pen.setJoinStyle(Qt.PenJoinStyle.MiterJoin)
                painter.setPen(pen)
                painter.drawRect(current.adjusted(1, 1, -1, -1))

    def _paint_cell(self, painter: QPainter, colors: theme.Colors, area: QRect, look: Look) -> None:
        inner = in_sight(area, self.width() + PADDING).adjusted(PADDING, 0, -PADDING, 0)
        cut, metrics = Qt.TextElideMode.ElideRight, self.fontMetrics()
        text = fitted(look.text, metrics, inner.width(), cut, may_round=not look.is_title)
        painter.setPen(QColor(getattr(colors, look.role)))
        side = _Align.AlignRight if look.is_number else _Align.AlignLeft
        drawn = painter.drawText(inner, side | _Align.AlignVCenter, text)
        if look.role == "accent":
            painter.drawLine(drawn.bottomLeft(), drawn.bottomRight())

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.scroll_to(self.top, self.left)

    def wheelEvent(self, event: QWheelEvent) -> None:
        delta = event.angleDelta()
        is_sideways = event.modifiers() & Qt.KeyboardModifier.ShiftModifier and not delta.x()
        self._wheel += delta.transposed() if is_sideways else delta
        down, across = int(self._wheel.y() / 40), int(self._wheel.x() / 120)
        self._wheel -= QPoint(across * 120, down * 40)
        self.scroll_to(self.top - down, self.left - across)

    def _grip_at(self, point: QPoint) -> tuple[int, int] | None:
        grips = (
            (column, area.left())
            for column, area in self._columns()
            if abs(point.x() - area.right()) <= _GRIP and point.y() < self.row_height
        )
        return next(grips, None)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pointer = point = event.position().toPoint()
        row, column = self.cell_at(point)
        if event.button() != Qt.MouseButton.LeftButton:
            is_header = point.y() < self.row_height or point.x() < self.header_width
            is_chosen = row in self.selection.rows and column in self.selection.columns
            if not (is_header or is_chosen):
                self.select(self.selection.at(row, column), reveal=False)
            return
        self._resizing = self._grip_at(point)
        if self._resizing is None:
            in_top, in_side = point.y() < self.row_height, point.x() < self.header_width
            self._drag_start = in_top, in_side
            if not event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
                self.selection = self.selection.at(0 if in_top else row, 0 if in_side else column)
            self._drag()
            self._edge_scroll.start()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._pointer = point = event.position().toPoint()
        if self._resizing:
            column, start = self._resizing
            self.dragged_widths[column] = max(3 * PADDING, point.x() - start)
            self.scroll_to(self.top, self.left)
        elif self._drag_start:
            self._drag(scroll=False)
        else:
            is_grip = self._grip_at(point)
            self.setCursor(Qt.CursorShape.SplitHCursor if is_grip else Qt.CursorShape.ArrowCursor)

    def _drag(self, *, scroll: bool = True) -> None:
        if self._drag_start is None:
            return
        in_top, in_side = self._drag_start
        row, column = self.cell_at(self._pointer)
        wider = self.selection.at(_FAR if in_top else row, _FAR if in_side else column, extend=True)
        if scroll:
            x, y = self._pointer.x(), self._pointer.y()
            down = 0 if in_top else (y >= self.height()) - (y < self.row_height)
            across = 0 if in_side else (x >= self.width()) - (x < self.header_width)
            self.scroll_to(self.top + down, self.left + across)
        self.select(wider, reveal=False)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._resizing = self._drag_start = None
        self._edge_scroll.stop()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        column = self.column_at(point := event.position().toPoint())
        if self.area_of(*self.selection.anchor).contains(point):
            self.activated.emit()
        elif point.y() < self.row_height and column is not None and not self._grip_at(point):
            self.header_activated.emit(column)
        else:
            self.mousePressEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        modifiers, key = event.modifiers(), event.key()
        is_far = bool(modifiers & Qt.KeyboardModifier.ControlModifier)
        extend = bool(modifiers & Qt.KeyboardModifier.ShiftModifier)
        step = _FAR if is_far else 1
        moves: dict[int, Cell] = {
            _Key.Key_Up: (-step, 0),
            _Key.Key_Down: (step, 0),
            _Key.Key_Left: (0, -step),
            _Key.Key_Right: (0, step),
            _Key.Key_PageUp: (-self.page[0], 0),
            _Key.Key_PageDown: (self.page[0], 0),
            _Key.Key_Home: (-_FAR * (is_far or self.selection.size[1] == 1), -_FAR),
            _Key.Key_End: (_FAR * (is_far or self.selection.size[1] == 1), _FAR),
        }
        if key in moves and not modifiers & Qt.KeyboardModifier.AltModifier:
            if key in (_Key.Key_PageUp, _Key.Key_PageDown):
                self.scroll_to(self.top + moves[key][0], self.left)
            self.select(self.selection.moved(*moves[key], extend=extend))
        elif event.matches(QKeySequence.StandardKey.SelectAll):
            self.select_all()
        elif key in (_Key.Key_Return, _Key.Key_Enter):
            self.activated.emit()
        else:
            super().keyPressEvent(event)

    def select_all(self) -> None:
        self.select(self.selection.at(0, 0).at(_FAR, _FAR, extend=True), reveal=False)
