"""Fitting text into too little room. A number is shown whole, rounded with `≈`, or not at all."""

import re
from collections.abc import Callable
from decimal import Decimal

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QRect, Qt
from PySide6.QtGui import QFontMetrics, QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QAbstractItemView,
    QHeaderView,
    QLineEdit,
    QSpinBox,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionHeader,
    QStyleOptionViewItem,
)

from h5studio.core.text import printable

_PLAIN = r"[-+]?(?:[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,4})?"
_UNIT = r"(?:%| [kKMGTP]?i?B\b)?"
# A type counts too: the end of uint8 is int8.
_NUMBER = re.compile(rf"(?:u?int|b?float|complex)[0-9]+|(?:[<>≤≥≈] ?|−)?{_PLAIN}{_UNIT}")
_ALONE = re.compile(rf"(?:≈ ?)?({_PLAIN})({_UNIT})")
_DIGIT = re.compile("[0-9]")
Index = QModelIndex | QPersistentModelIndex

_CELL_MARGINS = 6  # that Qt leaves beside the text of a cell
_HEADER_MARGINS = 13  # the theme's padding and border
_WIDEST_TRIMMINGS = 64  # icon, padding and margins
_LONGEST_TYPED = 26


def fitted(
    text: str,
    metrics: QFontMetrics,
    width: int,
    mode: Qt.TextElideMode = Qt.TextElideMode.ElideMiddle,
    *,
    may_round: bool = True,
) -> str:
    if metrics.horizontalAdvance(text) <= width:
        return text
    if may_round and (alone := _ALONE.fullmatch(text)):
        shorter = (each + alone[2] for each in _roundings(Decimal(alone[1].replace(",", ""))))
        return next((each for each in shorter if metrics.horizontalAdvance(each) <= width), "…")
    shown = metrics.elidedText(text, mode, width)
    if shown == text:
        return text
    head = next((at for at, char in enumerate(shown) if char != text[at : at + 1]), len(shown))
    tail = len(text) - max(0, len(shown) - head - 1)
    for number in _NUMBER.finditer(text):
        if number.start() < head < number.end():
            head = number.start()
        if number.start() < tail < number.end():
            tail = number.end()
    return f"{text[:head]}…{text[tail:]}"


def shortened(text: str, limit: int) -> str:
    """Printable, and cut to about `limit`. A number that the limit falls in is kept to its end."""
    rest = re.match(r"[-+.,0-9e]{0,24}[0-9]", text[limit - 2 :])
    end = limit - 2 + rest.end() if rest else limit - 1
    return printable(text, limit=end + 1)


def _roundings(number: Decimal) -> list[str]:
    """From the most digits to the fewest."""
    most = min(17, len(number.as_tuple().digits))
    forms = (
        (f"≈{number:.{digits}g}", f"≈{number:.{digits - 1}e}") for digits in range(most, 0, -1)
    )
    return [form.replace("e+", "e") for pair in forms for form in pair]


def in_sight(cell: QRect, width: int) -> QRect:
    """The part of a cell that is not scrolled past the sides of a view of this width."""
    return cell.intersected(QRect(0, cell.y(), width, cell.height()))


class FittingDelegate(QStyledItemDelegate):
    """For every list, table and tree: Qt's own would cut through a number."""

    def __init__(self, view: QAbstractItemView) -> None:
        super().__init__(view)
        self._view = view
        # Scrolling moves what was painted, but a cell at the edge now has other room.
        view.horizontalScrollBar().valueChanged.connect(self._repaint)

    def _repaint(self) -> None:
        self._view.viewport().update()

    def initStyleOption(self, option: QStyleOptionViewItem, index: Index) -> None:
        super().initStyleOption(option, index)
        self.fit(option, option.text)

    def fit(self, option: QStyleOptionViewItem, text: str) -> None:
        # Without a cell, the view is asking how much room the text wants.
        if not _DIGIT.search(text) or (cell := option.rect).isEmpty():
            return
        view, metrics = self._view, option.fontMetrics
        if (seen := in_sight(cell, view.viewport().width())).isEmpty():
            return
        option.rect = seen
        if metrics.horizontalAdvance(text) > seen.width() - _WIDEST_TRIMMINGS:
            area = view.style().subElementRect(QStyle.SubElement.SE_ItemViewItemText, option, view)
            option.text = fitted(text, metrics, area.width() - _CELL_MARGINS, option.textElideMode)


class FittingHeader(QHeaderView):
    """Column titles, whose numbers are whole or left out."""

    def __init__(self, view: QAbstractItemView) -> None:
        super().__init__(Qt.Orientation.Horizontal, view)
        self.setSectionsClickable(True)
        view.horizontalScrollBar().valueChanged.connect(self._repaint)

    def _repaint(self) -> None:
        self.viewport().update()

    def paintSection(self, painter: QPainter, rect: QRect, section: int) -> None:
        super().paintSection(painter, in_sight(rect, self.viewport().width()), section)

    def initStyleOptionForIndex(self, option: QStyleOptionHeader, section: int) -> None:
        super().initStyleOptionForIndex(option, section)
        if _DIGIT.search(option.text):
            cell = QRect(self.sectionViewportPosition(section), 0, self.sectionSize(section), 1)
            room = in_sight(cell, self.viewport().width()).width() - _HEADER_MARGINS
            right = Qt.TextElideMode.ElideRight
            option.text = fitted(option.text, self.fontMetrics(), room, right, may_round=False)


class FittingLine(QLineEdit):
    """Unless it is being edited, a text that is too long is shortened and not scrolled."""

    def shown_text(self) -> str:
        room = self.width() - _CELL_MARGINS - 2
        return self.text() if self.hasFocus() else fitted(self.text(), self.fontMetrics(), room)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if (shown := self.shown_text()) != self.text():
            with QPainter(self) as painter:
                painter.fillRect(inner := self.rect().adjusted(2, 2, -2, -2), self.palette().base())
                painter.drawText(inner.adjusted(2, 0, 0, 0), Qt.AlignmentFlag.AlignVCenter, shown)


def keep_numbers_whole(view: QAbstractItemView) -> None:
    view.setItemDelegate(FittingDelegate(view))


def widen_with_text(field: QLineEdit | QSpinBox, least: str) -> Callable[[], None]:
    """Make a field as wide as `least`, or its number: it would scroll digits out of sight."""
    line = field if isinstance(field, QLineEdit) else field.findChild(QLineEdit)
    assert line is not None

    def widen() -> None:
        texts = least, line.text()[:_LONGEST_TYPED], line.placeholderText()
        width = max(map(field.fontMetrics().horizontalAdvance, texts))
        field.setFixedWidth(width + (14 if field is line else 30))

    line.textChanged.connect(widen)
    if field is not line:
        field.textChanged.connect(widen)  # a spin box silences its line when it sets the text
    widen()
    return widen
