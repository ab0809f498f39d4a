"""Drawing a cell of the tree."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QFontMetrics, QPalette
from PySide6.QtWidgets import QStyleOptionViewItem, QTreeView

from h5studio.gui.tree import appearance
from h5studio.gui.tree.model import TreeModel
from h5studio.gui.widgets.number_fitting import FittingDelegate, Index

_TEXT = QStyleOptionViewItem.ViewItemFeature.HasDisplay
_TEXT_AND_ICON = _TEXT | QStyleOptionViewItem.ViewItemFeature.HasDecoration


class CellDelegate(FittingDelegate):
    """Asks the model once. Qt's own asks seven times, and calls into Python are most of a paint."""

    def __init__(self, view: QTreeView, rows: TreeModel) -> None:
        super().__init__(view)
        self._rows = rows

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
