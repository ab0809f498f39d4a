"""The rows of the attribute panel: one for each attribute, and one for each of its references."""

from dataclasses import dataclass
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QObject, Qt
from PySide6.QtGui import QColor

from h5studio.analysis.previews.texts import AttributeLine
from h5studio.core.text import printable
from h5studio.gui import theme
from h5studio.gui.widgets.labels import tooltip
from h5studio.gui.widgets.report_view import Index

_ROOT = QModelIndex()
_Role = Qt.ItemDataRole


@dataclass(frozen=True, slots=True)
class Row:
    line: AttributeLine
    target: str = ""
    is_extra: bool = False  # it only lists a reference of the attribute above


class AttributeModel(QAbstractTableModel):
    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.rows: list[Row] = []

    def set_lines(self, lines: list[AttributeLine], wanted: str = "") -> None:
        """Show those whose name or value holds `wanted`."""
        self.beginResetModel()
        self.rows, wanted = [], wanted.casefold()
        for line in lines:
            if wanted and wanted not in f"{line.name}\n{line.summary}".casefold():
                continue
            if len(line.targets) == 1:
                self.rows.append(Row(line, line.targets[0]))
            else:
                self.rows += [Row(line), *(Row(line, target, True) for target in line.targets)]
        self.endResetModel()

    def rowCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.rows)

    def columnCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else 2

    def data(self, index: Index, role: int = _Role.DisplayRole) -> Any:
        if role not in (_Role.DisplayRole, _Role.ToolTipRole, _Role.ForegroundRole):
            return None
        if not index.isValid():
            return None
        row, is_value = self.rows[index.row()], index.column() == 1
        line = row.line
        if role == _Role.ForegroundRole:
            colors = theme.colors()
            value = colors.error if line.is_unreadable else colors.accent if row.target else None
            return QColor((value or colors.text) if is_value else colors.muted)
        if role == _Role.ToolTipRole:
            follow = f"\nDouble-click to go to {row.target}" if row.target else ""
            return tooltip(f"{line.name}  ({line.kind})\n{line.summary}{follow}")
        if row.is_extra:
            return printable(f"→ {row.target}", limit=300) if is_value else ""
        return printable(line.summary if is_value else line.name, limit=300)
