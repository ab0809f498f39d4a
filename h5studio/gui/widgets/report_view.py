"""Showing an operation's plan or outcome."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFormLayout, QFrame, QTableView, QTabWidget, QWidget

from h5studio.core.plans import Report, Table
from h5studio.core.text import printable
from h5studio.gui.widgets.boxes import NO_MARGINS, vbox
from h5studio.gui.widgets.labels import Banner, Label, menu_text
from h5studio.gui.widgets.records_table import Column, RowTable

_MOST_ROWS_SHOWN = 8
_MOST_MESSAGES = 30


def table_view(table: Table) -> RowTable[Sequence[str]]:
    """A read-only table of text, as tall as its first few rows."""
    columns = [Column(title, partial(_cell, place)) for place, title in enumerate(table.columns)]
    view = RowTable(table.title, columns, padding=6)
    view.records.set_rows(table.rows)
    view.setFrameShape(QFrame.Shape.StyledPanel)
    view.setSelectionMode(QTableView.SelectionMode.ExtendedSelection)
    view.horizontalHeader().setTextElideMode(Qt.TextElideMode.ElideRight)
    view.horizontalHeader().setStretchLastSection(True)
    measure = view.fontMetrics().horizontalAdvance
    for column, title in enumerate(table.columns):
        cells = [title, *(_cell(column, row) for row in table.rows[:60])]
        view.setColumnWidth(column, min(380, max(measure(printable(c)) for c in cells) + 22))
    row_height = view.verticalHeader().defaultSectionSize()
    view.setMinimumHeight(row_height * (min(len(table.rows), _MOST_ROWS_SHOWN) + 2))
    return view


def _cell(place: int, row: Sequence[str]) -> str:
    return row[place] if place < len(row) else ""


class ReportView(QWidget):
    def __init__(self, report: Report, *, is_outcome: bool = False) -> None:
        super().__init__()
        self.report = report
        column = vbox(on=self, margins=NO_MARGINS, gap=8)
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
