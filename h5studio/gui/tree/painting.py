"""Drawing a row of the tree. A delegate would spend most of its time on calls to Python."""

from PySide6.QtCore import QRect, Qt
from PySide6.QtGui import QColor, QFont, QPainter
from PySide6.QtWidgets import QTreeView

from h5studio.gui import icons, theme
from h5studio.gui.subject import OpenFile
from h5studio.gui.tree import appearance
from h5studio.gui.tree.items import Item

_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_MARGIN, _ICON, _BEFORE_ASIDE = 3, 16, 14


def bold(font: QFont) -> QFont:
    font.setWeight(QFont.Weight.DemiBold)
    return font


class RowPainter:
    def __init__(self, view: QTreeView, painter: QPainter, row: QRect, is_selected: bool) -> None:
        self._view, self._painter, self._row = view, painter, row
        self._is_selected = is_selected
        self._colors = theme.colors()

    def draw_ground(self, has_focus: bool) -> None:
        # Not `fillRect`, for which PySide would build the gradients at launch.
        painter = self._painter
        if self._is_selected:
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(self._colors.selection))
            painter.drawRect(self._row)
        if has_focus:
            edge = QColor(self._colors.accent)
            edge.setAlpha(110)
            painter.setPen(edge)
            painter.drawRect(self._row.adjusted(0, 0, -1, -1))

    def draw_texts(self, item: Item, owner: OpenFile, name: str, left: int) -> None:
        """`left` is where its branches end."""
        painter, view, colors = self._painter, self._view, self._colors
        top = self._row.top() + (self._row.height() - _ICON) // 2
        icon, role = appearance.icon(item, owner)
        picture = icons.picture(icon, getattr(colors, role), round(_ICON * view.devicePixelRatio()))
        painter.drawPixmap(left + _MARGIN, top, _ICON, _ICON, picture)
        is_wide = item.parent is None or item.is_outlined or not item.is_object
        area = self._row if is_wide else self._cell(appearance.NAME)
        area = area.adjusted(left + _ICON + 2 * _MARGIN - area.left(), 0, 0, 0)
        color = colors.warning if item.path in owner.marks else colors.text
        painter.setFont(view.font() if item.parent else bold(view.font()))
        self._set_ink(color if item.is_object else colors.muted)
        # Names differ at both ends, but a shape, a type or a link without its middle misleads.
        self._write(area, name, _LEFT, keeps_end=appearance.ARROW not in name)
        self._set_ink(colors.muted)
        if is_wide:
            area.setLeft(area.left() + painter.fontMetrics().horizontalAdvance(name))
            self._write_aside(area, appearance.asides(item, owner))
            return
        for column in (appearance.SHAPE, appearance.TYPE, appearance.SIZE):
            if not view.isColumnHidden(column) and (text := appearance.text(item, column, owner)):
                self._write(self._cell(column), text, RIGHT if column == appearance.SIZE else _LEFT)

    def _set_ink(self, color: str) -> None:
        self._painter.setPen(QColor(self._colors.text if self._is_selected else color))

    def _cell(self, column: int) -> QRect:
        left, width = self._view.columnViewportPosition(column), self._view.columnWidth(column)
        return QRect(left, self._row.top(), width, self._row.height())

    def _inside(self, area: QRect) -> QRect:
        seen = area.intersected(QRect(0, area.top(), self._view.viewport().width(), area.height()))
        return seen.adjusted(_MARGIN, 0, -_MARGIN, 0)

    def _write(
        self, area: QRect, text: str, alignment: Qt.AlignmentFlag, *, keeps_end: bool = False
    ) -> None:
        if (area := self._inside(area)).isEmpty():
            return
        metrics = self._painter.fontMetrics()
        if metrics.horizontalAdvance(text) > area.width():
            from h5studio.gui.widgets.number_fitting import fitted  # most launches can do without

            mode = Qt.TextElideMode.ElideMiddle if keeps_end else Qt.TextElideMode.ElideRight
            text = fitted(text, metrics, area.width(), mode)
        self._painter.drawText(area, alignment, text)

    def _write_aside(self, area: QRect, texts: list[str]) -> None:
        self._painter.setFont(self._view.font())
        area, measure = self._inside(area), self._painter.fontMetrics().horizontalAdvance
        if text := next((x for x in texts if measure(x) + _BEFORE_ASIDE <= area.width()), ""):
            self._painter.drawText(area, RIGHT, text)
