"""Drawing a cell of the tree."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QFontMetrics, QPainter, QPalette
from PySide6.QtWidgets import QStyleOptionViewItem, QTreeView

from h5studio.gui import theme
from h5studio.gui.tree import appearance
from h5studio.gui.tree.model import TreeModel
from h5studio.gui.widgets.number_fitting import FittingDelegate, Index, in_sight

_TEXT = QStyleOptionViewItem.ViewItemFeature.HasDisplay
_TEXT_AND_ICON = _TEXT | QStyleOptionViewItem.ViewItemFeature.HasDecoration
_ICON_AND_GAPS, _MARGIN = 42, 4


class CellDelegate(FittingDelegate):
    """Asks the model once. Qt's own asks seven times, and calls into Python are most of a paint."""

    def __init__(self, view: QTreeView, rows: TreeModel) -> None:
        super().__init__(view)
        self._rows = rows

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        super().paint(painter, option, index)
        if index.column() or not (asides := self._rows.asides(index)):
            return
        area = in_sight(option.rect, self._view.viewport().width()).adjusted(0, 0, -_MARGIN, 0)
        measure = option.fontMetrics.horizontalAdvance
        look = self._rows.look(index)
        name = QFontMetrics(look.font or option.font).horizontalAdvance(look.text or "")
        room = area.width() - _ICON_AND_GAPS - name
        if text := next((text for text in asides if measure(text) <= room), ""):
            painter.setPen(QColor(theme.colors().muted))
            painter.drawText(
                area, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter, text
            )

    def initStyleOption(self, option: QStyleOptionViewItem, index: Index) -> None:
        text, icon, color, font, alignment = self._rows.look(index)
        if not text:
            return
        option.text = text
        option.features |= _TEXT_AND_ICON if icon else _TEXT
        if icon:
            option.icon = icon
        if color:
            option.palette.setColor(QPalette.ColorRole.Text, color)
        if font:
            option.font, option.fontMetrics = font, QFontMetrics(font)
        if alignment:
            option.displayAlignment = alignment
        # Names differ at both ends, but a shape, a type or a link without its middle misleads.
        if not icon or appearance.ARROW in text:
            option.textElideMode = Qt.TextElideMode.ElideRight
        self.fit(option, text)
