"""Tables with one record to a row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Generic, TypeVar

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QObject, Qt, Signal
from PySide6.QtGui import QColor, QFontMetrics, QIcon, QKeyEvent, QResizeEvent
from PySide6.QtWidgets import QFrame, QTableView

from h5studio.core.text import natural_key, printable
from h5studio.gui import theme
from h5studio.gui.widgets.labels import tooltip
from h5studio.gui.widgets.number_fitting import (
    FittingDelegate,
    FittingHeader,
    Index,
    keep_numbers_whole,
)
from h5studio.gui.widgets.repaints import IgnoreActivation

Record = TypeVar("Record")
_ROOT = QModelIndex()
_Role = Qt.ItemDataRole
_DISPLAY, _TIP, _ICON = int(_Role.DisplayRole), int(_Role.ToolTipRole), int(_Role.DecorationRole)
_ALIGNMENT, _COLOR = int(_Role.TextAlignmentRole), int(_Role.ForegroundRole)
_MEASURED_ROWS = 80
_NARROWEST, _WIDEST = 130, 420


@dataclass(frozen=True)
class Column(Generic[Record]):
    title: str
    text: Callable[[Record], str]
    number: Callable[[Record], float | None] | None = None  # sorts it, and aligns it to the right
    widest: str = ""  # sets the width; without it the texts do
    tip: str = ""
    color: Callable[[Record], str] | None = None  # gives a field of `theme.Colors`
    icon: Callable[[Record], QIcon] | None = None

    @cached_property
    def alignment(self) -> Qt.AlignmentFlag:
        side = Qt.AlignmentFlag.AlignRight if self.number else Qt.AlignmentFlag.AlignLeft
        return side | Qt.AlignmentFlag.AlignVCenter


class RecordModel(QAbstractTableModel, Generic[Record]):
    def __init__(self, columns: Sequence[Column[Record]], parent: QObject) -> None:
        super().__init__(parent)
        self.columns = columns
        self.rows: Sequence[Record] = []
        self.marks: dict[int, str] = {}  # Qt's own sort arrow would cover a title at the right
        self.explain: Callable[[Record], str] | None = None

    def set_rows(self, rows: Sequence[Record]) -> None:
        self.beginResetModel()
        self.rows = rows
        self.endResetModel()

    def rowCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.rows)

    def columnCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.columns)

    def text(self, index: Index) -> str:
        return printable(self.columns[index.column()].text(self.rows[index.row()]), limit=400)

    def data(self, index: Index, role: int = _DISPLAY) -> Any:
        if role not in (_DISPLAY, _TIP, _ICON, _ALIGNMENT, _COLOR) or not index.isValid():
            return None
        row, column = self.rows[index.row()], self.columns[index.column()]
        if role == _DISPLAY:
            return self.text(index)
        if role == _TIP:
            return tooltip((self.explain or column.text)(row))
        if role == _COLOR:
            return column.color and QColor(getattr(theme.colors(), column.color(row)))
        return column.alignment if role == _ALIGNMENT else column.icon and column.icon(row)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _DISPLAY) -> Any:
        if orientation != Qt.Orientation.Horizontal or not 0 <= section < len(self.columns):
            return None
        column = self.columns[section]
        if role == _DISPLAY:
            return printable(column.title) + self.marks.get(section, "")
        return {_TIP: column.tip or None, _ALIGNMENT: column.alignment}.get(role)


class RowTable(QTableView, Generic[Record]):
    """A list with columns, in which one row is chosen at a time."""

    def __init__(self, name: str, columns: Sequence[Column[Record]], *, padding: int = 8) -> None:
        super().__init__(showGrid=False, wordWrap=False)
        self.setAccessibleName(name)
        self.setHorizontalHeader(FittingHeader(self))
        self.records = RecordModel(columns, self)
        self.setModel(self.records)
        keep_numbers_whole(self)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setAlternatingRowColors(True)
        self.setTabKeyNavigation(False)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + padding)

    @property
    def current(self) -> Record | None:
        index = self.currentIndex()
        return self.records.rows[index.row()] if index.isValid() else None


class RecordDelegate(FittingDelegate, Generic[Record]):
    """For cells that are drawn from their record, and not from their text alone."""

    def __init__(self, table: RowTable[Record]) -> None:
        super().__init__(table)
        self._records = table.records

    def record(self, index: Index) -> Record:
        return self._records.rows[index.row()]


def padded_table(name: str, columns: Sequence[Column[Record]]) -> RowTable[Record]:
    """For rows that read like sentences, which lose their end when there is no room."""
    table = RowTable(name, columns, padding=7)
    table.setStyleSheet("QTableView::item { padding: 0 4px; }")
    table.setTextElideMode(Qt.TextElideMode.ElideRight)
    return table


class RecordTable(RowTable[Record]):
    """A click on a heading sorts, a second reverses, and a third restores the given order."""

    chosen = Signal(object)  # a record was clicked, or Enter was pressed on it
    moved = Signal(object)  # another record has become the current one

    def __init__(self, name: str, columns: Sequence[Column[Record]], *, stretch: int = 0) -> None:
        super().__init__(name, columns)
        self.sortable: Callable[[Record], bool] = lambda record: True  # others vanish when sorted
        self.sorted_by: tuple[int, bool] | None = None  # the column, and whether descending
        self.dispensable: Sequence[int] = ()  # columns that give way where room is short
        self.wanted_width = _NARROWEST  # of the column that stretches
        self._given: Sequence[Record] = ()
        self._stretch = stretch
        IgnoreActivation(self)
        self.horizontalHeader().sectionClicked.connect(self.sort_by)
        self.clicked.connect(lambda index: self.chosen.emit(self.records.rows[index.row()]))

    def show_records(self, records: Sequence[Record]) -> None:
        self._given = records
        self._arrange()
        measure = self.widest_metrics().horizontalAdvance
        sample = records[:: max(1, len(records) // _MEASURED_ROWS)]
        for place, column in enumerate(self.records.columns):
            if place != self._stretch:
                texts = [column.widest] if column.widest else [*map(column.text, sample)]
                if column.number and not column.widest and records:
                    texts.append(column.text(max(records, key=partial(_magnitude, column))))
                width = max(
                    measure(printable(text, limit=60)) for text in (f"{column.title}↓", *texts)
                )
                self.setColumnWidth(place, min(width, _WIDEST) + 15)
        self._fill_width()

    def widest_metrics(self) -> QFontMetrics:
        return self.fontMetrics()

    def _fill_width(self) -> None:
        """One column takes the spare room, but in a narrow table it keeps enough to be read."""
        for place in range(len(self.records.columns)):
            self.showColumn(place)
        for place in self.dispensable:
            self.setColumnHidden(place, self._room() < self.wanted_width)
        self.setColumnWidth(self._stretch, max(_NARROWEST, self._room()))

    def _room(self) -> int:
        others = self.horizontalHeader().length() - self.columnWidth(self._stretch)
        return self.viewport().width() - others

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fill_width()
        super().resizeEvent(event)

    def select(self, record: Record | None) -> None:
        for place, row in enumerate(self.records.rows):
            if row is record:
                self.setCurrentIndex(self.records.index(place, 0))

    def refresh(self) -> None:
        """The records' texts have changed."""
        if self.sorted_by:
            place = self.verticalScrollBar().value()
            self._arrange()
            self.verticalScrollBar().setValue(place)
        self.viewport().update()

    def sort_by(self, column: int) -> None:
        first = column, self.records.columns[column].number is not None
        second = column, not first[1]
        following: dict[object, tuple[int, bool] | None] = {first: second, second: None}
        self.sorted_by = following.get(self.sorted_by, first)
        self._arrange()

    def _arrange(self) -> None:
        current, rows = self.current, list(self._given)
        self.records.marks = {}
        if self.sorted_by:
            place, descending = self.sorted_by
            self.records.marks = {place: "↓" if descending else "↑"}
            rows = _sorted([*filter(self.sortable, rows)], self.records.columns[place], descending)
        self.records.set_rows(rows)
        if current is not None:
            self.select(current)

    def currentChanged(self, current: Index, previous: Index) -> None:
        super().currentChanged(current, previous)
        if current.isValid() and current.row() != previous.row():
            self.moved.emit(self.records.rows[current.row()])

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and self.current is not None:
            self.chosen.emit(self.current)
        else:
            super().keyPressEvent(event)


def _magnitude(column: Column[Record], record: Record) -> float:
    return abs((column.number and column.number(record)) or 0)


def _sorted(rows: list[Record], column: Column[Record], descending: bool) -> list[Record]:
    """Rows without a number come last, either way."""
    number = column.number
    if number is None:
        return sorted(rows, key=lambda row: natural_key(column.text(row)), reverse=descending)
    rows = sorted(rows, key=lambda row: number(row) or 0, reverse=descending)
    return sorted(rows, key=lambda row: number(row) is None)
