"""Showing an operation's plan or outcome."""

from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QObject, QPersistentModelIndex, Qt
from PySide6.QtWidgets import QFormLayout, QTableView, QTabWidget, QVBoxLayout, QWidget

from h5studio.core.plans import Report, Table
from h5studio.core.text import printable
from h5studio.gui.widgets.labels import Banner, Label, menu_text, tooltip
from h5studio.gui.widgets.number_fitting import keep_numbers_whole

Index = QModelIndex | QPersistentModelIndex
_ROOT = QModelIndex()
_MOST_ROWS_SHOWN = 8
_MOST_MESSAGES = 30


class TableModel(QAbstractTableModel):
    def __init__(self, table: Table, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.table = table

    def rowCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.table.rows)

    def columnCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.table.columns)

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role not in (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.ToolTipRole):
            return None
        row = self.table.rows[index.row()] if index.isValid() else ()
        text = row[index.column()] if 0 <= index.column() < len(row) else ""
        return printable(text, limit=300) if role == Qt.ItemDataRole.DisplayRole else tooltip(text)

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole
    ) -> Any:
        if orientation == Qt.Orientation.Horizontal and role == Qt.ItemDataRole.DisplayRole:
            return printable(self.table.columns[section])
        return None


def table_view(table: Table) -> QTableView:
    """A read-only table of text, as tall as its first few rows."""
    view = QTableView(showGrid=False, wordWrap=False)
    view.setAlternatingRowColors(True)
    keep_numbers_whole(view)
    view.setModel(TableModel(table, view))
    view.setAccessibleName(table.title)
    view.setTabKeyNavigation(False)
    view.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
    view.setTextElideMode(Qt.TextElideMode.ElideMiddle)
    view.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
    row_height = view.fontMetrics().height() + 6
    view.verticalHeader().setDefaultSectionSize(row_height)
    view.verticalHeader().hide()
    header = view.horizontalHeader()
    header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)
    header.setHighlightSections(False)
    header.setTextElideMode(Qt.TextElideMode.ElideRight)
    header.setStretchLastSection(True)
    measure = view.fontMetrics().horizontalAdvance
    for column, title in enumerate(table.columns):
        cells = [title, *(row[column] for row in table.rows[:60] if column < len(row))]
        view.setColumnWidth(column, min(380, max(measure(printable(c)) for c in cells) + 22))
    view.setMinimumHeight(row_height * (min(len(table.rows), _MOST_ROWS_SHOWN) + 2))
    return view


class ReportView(QWidget):
    def __init__(self, report: Report, *, is_outcome: bool = False) -> None:
        super().__init__()
        self.report = report
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(8)
        headline = report.headline
        column.addWidget(
            Banner("good", headline) if is_outcome else Label(headline, "heading", wrap=True)
        )
        for warning in _bounded(report.warnings):
            column.addWidget(Banner("warning", warning))
        facts = QFormLayout(horizontalSpacing=16, verticalSpacing=3)
        for label, text in report.facts:
            facts.addRow(Label(label, "muted"), Label(text, wrap=True))
        column.addLayout(facts)
        for note in _bounded(report.notes):
            column.addWidget(Label(note, "muted", wrap=True))
        self.tabs = QTabWidget()
        for table in report.tables:
            self.tabs.addTab(table_view(table), menu_text(table.title))
        column.addWidget(self.tabs, 100)
        column.addStretch(1)
        self.tabs.setVisible(bool(report.tables))

    def add_tab(self, widget: QWidget, title: str, *, first: bool = False) -> None:
        """Put a picture or a control beside the tables."""
        self.tabs.insertTab(0 if first else -1, widget, title)
        self.tabs.setCurrentIndex(0)
        self.tabs.show()


def _bounded(messages: tuple[str, ...]) -> tuple[str, ...]:
    """Past a point, the rest share one widget, so that thousands cost no pause."""
    rest = messages[_MOST_MESSAGES:]
    if len(rest) < 2:
        return messages
    return (*messages[:_MOST_MESSAGES], f"{len(rest):,} more:\n" + "\n".join(rest))
