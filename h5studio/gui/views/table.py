"""Exact values in rows and columns, read a screenful at a time."""

from dataclasses import replace
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QGridLayout, QMenu, QWidget

from h5studio.analysis.previews.cells import Rectangle, Sheet, fields_of, read_sheet
from h5studio.analysis.previews.orders import Order, place_of
from h5studio.core.cells import Column
from h5studio.core.conditions import spelled
from h5studio.core.errors import Error
from h5studio.core.records import Family, Shape
from h5studio.core.slicing import Slicing, cell_name, last_axes, long_axes
from h5studio.core.text import counted, printable
from h5studio.edits.forms import Cells
from h5studio.gui import theme
from h5studio.gui.subject import Subject
from h5studio.gui.views.cell_commands import CellCommands, Selected
from h5studio.gui.views.row_filter import RowFilter
from h5studio.gui.views.sliced import SlicedView
from h5studio.gui.widgets.boxes import extend
from h5studio.gui.widgets.buttons import IconButton, named
from h5studio.gui.widgets.controls import LongScrollBar
from h5studio.gui.widgets.cursor import Cursor, typed_index
from h5studio.gui.widgets.grid import PADDING, Grid, Look
from h5studio.gui.widgets.labels import Banner, ElidedLabel, menu_text
from h5studio.gui.widgets.number_fitting import FittingLine, shortened
from h5studio.gui.workspace import Workspace
from h5studio.workers.calls import call

_NUMBERS = (Family.FLOAT, Family.INTEGER, Family.COMPLEX)
_SPARE_COLUMNS = 6
_WIDEST = 48  # characters, unless the column has the table to itself


class TableView(SlicedView):
    roles = ("Rows", "Columns")

    def __init__(self, workspace: Workspace) -> None:
        content = QWidget()
        super().__init__(workspace, content)
        self.sheet: Sheet | None = None
        self._fields: list[Column] = []
        self._asked: Rectangle | None = None
        self._laid_out: tuple[object, ...] = ()
        self._current = (-1, 0)  # the current row's place in the order, and its number
        self._locating = self.lane()
        self.filter = RowFilter(workspace)
        self.column.insertWidget(1, self.filter)
        self.grid = Grid(self._look, self._title)
        self.down = LongScrollBar(Qt.Orientation.Vertical)
        self.across = LongScrollBar(Qt.Orientation.Horizontal)
        self.problem = Banner("error")
        layout = QGridLayout(content)
        layout.setSpacing(0)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.problem, 0, 0, 1, 2)
        layout.addWidget(self.grid, 1, 0)
        layout.addWidget(self.down, 1, 1)
        layout.addWidget(self.across, 2, 0)
        layout.setRowStretch(1, 1)
        layout.setColumnStretch(0, 1)
        content.setFocusProxy(self.grid)

        tip = "The current cell. Type an index and press Enter to go there (Ctrl+J)."
        self.go_to = named(FittingLine(), "Go to index", tip)
        QShortcut(QKeySequence("Ctrl+J"), self, self._ask_where)  # from the tabs and the tree too
        self.value = named(ElidedLabel(), "Value of the current cell")
        self.value.setFont(theme.fixed_font())
        self.commands = CellCommands(
            workspace, self.grid, self._selected, self._ask_where, self._offer_sorting
        )
        self._transpose = IconButton("transpose", "Transpose", self.swap_axes)
        copy = IconButton("copy", "Copy the selected cells", self.commands.copy)
        self._sort = IconButton("sort", "Sort by the current column", self._sort_by_current)
        extend(self.tools, self.go_to, 6, (self.value, 1), self._sort, self._transpose, copy)
        self.filter.changed.connect(self._rearranged)
        self.grid.header_activated.connect(self.sort_by)

        self.go_to.returnPressed.connect(self._go)
        self.grid.scrolled.connect(self._scrolled)
        self.grid.selected.connect(self._selection_changed)
        self.down.moved.connect(lambda top: self.grid.scroll_to(top, self.grid.left))
        self.across.moved.connect(lambda left: self.grid.scroll_to(self.grid.top, left))

    def default_axes(self, subject: Subject, shape: Shape) -> tuple[int, ...]:
        element = subject.description.element
        if element and element.family is Family.COMPOUND:
            return last_axes(shape, 1)
        return last_axes(shape, 2 if len(long_axes(shape)) > 1 or len(shape) == 2 else 1)

    def prepare(self, subject: Subject) -> None:
        element = subject.description.element
        self._fields = fields_of(element) if element else []
        self._asked = None
        self._transpose.setVisible(len(self.slicing.shown) == 2)
        longest = cell_name(self.slicing.shape)
        self.go_to.setFixedWidth(min(260, self.fontMetrics().horizontalAdvance(longest) + 48))
        self.go_to.setVisible(bool(self.slicing.shape))
        for widget in (self.filter, self._sort):
            widget.setVisible(bool(long_axes(self.slicing.shape)))
        if self._size() != self.grid.selection.size:
            self._laid_out = ()
        if self.is_new:
            self.sheet, self._laid_out = None, ()
            self.problem.set_text("")
            if not self.is_like_last:
                self.grid.selection, self.grid.top, self.grid.left = Cursor(), 0, 0
                self.grid.dragged_widths.clear()

    def set_slicing(self, slicing: Slicing) -> None:
        subject, self.subject = self.subject, None  # the grid's signals must not ask for cells yet
        before, self.slicing = self.slicing, slicing
        cell = self._cell(before) or before.indices
        if subject:
            self.filter.follow(subject, slicing, self._filter_hint(subject))
        self.workspace.set_order(self.filter.order)
        if (slicing.shown, slicing.shape, self.filter.order) != self._laid_out:
            if self._laid_out and before.shown != slicing.shown:
                self.grid.selection = Cursor(self._size()).at(*self._position(cell))
            self._laid_out, self.sheet = (slicing.shown, slicing.shape, self.filter.order), None
            self._current = (-1, 0)
            self.reading.cancel()
            self._locating.cancel()
            self.commands.cancel()
            self.grid.widths, self.grid.column_width = {}, self._width(6)
            self.grid.header_width = self._width(len(f"{self._size()[0] - 1:,}"))
            self.grid.set_size(self._size())
        if before.shown != slicing.shown:
            self.grid.select(self.grid.selection)
        self.subject = subject
        if self.is_new or slicing != before:
            self.commands.cancel()
        super().set_slicing(slicing)
        self._show_position()
        self._selection_changed()

    def land(self, cell: tuple[int, ...]) -> None:
        super().land(cell)
        self.lay_out()
        row, column = self._position(self.slicing.indices)
        if self._fields:
            column = self.grid.selection.anchor[1]

        def located(place: int | None) -> None:
            if place is None:
                self.filter.clear()
                self.workspace.message.emit(f"The filter hid row {row:,}, and was reset")
            self._select(row if place is None else place, column)

        if order := self.filter.order:
            self._locating.ask(call(place_of, order, row), located, self.fail)
        else:
            located(row)

    def sort_by(self, column: int) -> None:
        """Ascending, then descending, then as in the file."""
        now = self.filter.applied
        if now.column == column and now.is_descending:
            self.filter.sort(None)
        elif self.slicing.shown:
            self.filter.sort(column, is_descending=now.column == column)

    def _sort_by_current(self) -> None:
        self.sort_by(self.grid.selection.anchor[1])

    def _offer_sorting(self, menu: QMenu, column: int) -> None:
        if self.filter.isVisibleTo(self):
            name = menu_text(self._column_name(column))
            for way, is_descending in (("Ascending", False), ("Descending", True)):
                sort = partial(self.filter.sort, column, is_descending=is_descending)
                menu.addAction(f"Sort {way} by {name}", sort)
            menu.addAction(f"Filter by {name}…", lambda: self._start_condition(column))

    def _start_condition(self, column: int) -> None:
        field = self.filter.field
        field.setText(" and ".join(filter(None, [field.text().strip(), self._term(column)])) + " ")
        field.setFocus()

    def _column_name(self, column: int) -> str:
        if self._fields:
            return shortened(self._fields[column].name, 30)
        return f"column {column:,}" if len(self.slicing.shown) > 1 else "value"

    def _term(self, column: int) -> str:
        """How a condition names a column."""
        slicing, name = self.slicing, "value"
        index = [at for axis, at in enumerate(slicing.cell(0, column)) if axis != slicing.shown[0]]
        if self._fields:
            steps = self._fields[column].steps
            name = spelled(".".join(step for step in steps if isinstance(step, str)))
            index += [at for step in steps if isinstance(step, tuple) for at in step]
        return name + (str(index) if index else "")

    def _filter_hint(self, subject: Subject) -> str:
        numeric = (at for at, field in enumerate(self._fields) if field.type.is_real)
        term = self._term(next(numeric, 0)) if self.slicing.shown else ""
        is_text = subject.description.element and subject.description.element.family is Family.TEXT
        example = f'{term} == "cat"' if is_text else f"{term} > 0"
        return f"Filter, such as {printable(example, limit=60)}"

    def _rearranged(self) -> None:
        if self.subject:
            self.grid.selection = self.grid.selection.at(0, self.grid.selection.anchor[1])
            self.grid.top = 0
            self.set_slicing(self.slicing)

    def _select(self, row: int, column: int) -> None:
        if self.grid.area_of(row, column).isEmpty():
            self.grid.scroll_to(row - self.grid.page[0] // 3, column - 1)
        self.grid.select(self.grid.selection.at(row, column))

    def request(self, subject: Subject) -> None:
        height, width = self._size()
        page = self.grid.page[0]
        top, left = self.grid.top, self.grid.left
        right = left + self.grid.width() // self._width(2) if self.sheet is None else 0
        right = max(min(right, left + 40), self.grid.visible()[1].stop + _SPARE_COLUMNS)
        rows = range(max(0, top - page // 2), min(height, top + page + page // 2 + 2))
        columns = range(max(0, left - _SPARE_COLUMNS), min(width, right))
        self._asked = Rectangle(self.slicing, rows, columns, self.filter.order)
        if height:
            self.fetch(subject.call(read_sheet, self._asked), self._show)
        else:
            self.say("No row passes", "Change the filter, or press Reset.", "find")

    def release(self) -> None:
        self.sheet = self._asked = None
        self.filter.leave()
        self._locating.cancel()
        self.commands.cancel()
        self.workspace.set_cells(None)

    def fail(self, error: Error) -> None:
        """The grid stays, so that the rest of the dataset can be reached."""
        self.sheet = None
        self.show_content()
        self.problem.set_text(error.explanation)
        self.grid.update()
        self._selection_changed()

    def _size(self) -> tuple[int, int]:
        rows, columns, *_ = (*self.slicing.sizes, 1, 1)
        return self.filter.order.count if self.filter.order else rows, len(self._fields) or columns

    def _position(self, cell: tuple[int, ...]) -> tuple[int, int]:
        row, column, *_ = (*(cell[axis] for axis in self.slicing.shown), 0, 0)
        return row, column

    def _number(self, place: int) -> int | None:
        """That a row of the table has in the file, if it is known yet."""
        if self.filter.order is None:
            return place
        if self.sheet and place in self.sheet.area.rows:
            return self.sheet.numbers[place - self.sheet.area.rows.start]
        return self._current[1] if place == self._current[0] else None

    def _cell(self, slicing: Slicing) -> tuple[int, ...] | None:
        place, column = self.grid.selection.anchor
        return None if (row := self._number(place)) is None else slicing.cell(row, column)

    def _width(self, characters: int) -> int:
        return self.grid.fontMetrics().horizontalAdvance("0" * characters) + 2 * PADDING + 2

    def _show(self, sheet: Sheet) -> None:
        self.sheet = sheet
        self.problem.set_text("")
        grid, column_in_use = self.grid, self.grid.selection.reach[1]
        was_showing = grid.left <= column_in_use < grid.left + grid.page[1]
        room = grid.width() - grid.header_width - 1
        limit = room if self._size()[1] == 1 else min(room, self._width(_WIDEST))
        for column, texts in zip(sheet.area.columns, sheet.texts, strict=True):
            longest = printable(max([self._title(1, column), *texts], key=len))
            needed = min(limit, grid.fontMetrics().horizontalAdvance(longest) + self._width(0))
            if self._fields:
                grid.widths[column] = max(needed, grid.widths.get(column, 0))
            else:
                grid.column_width = max(needed, grid.column_width)
        titles = (self._title(0, row) for row in sheet.area.rows)
        grid.header_width = max(grid.header_width, self._width(max(map(len, titles))))
        # Wider columns must not push the cell that was just landed on out of sight.
        is_pushed = was_showing and column_in_use >= grid.left + grid.page[1]
        grid.scroll_to(grid.top, column_in_use - grid.page[1] + 1 if is_pushed else grid.left)
        self._selection_changed()

    def _look(self, row: int, column: int) -> Look:
        sheet, found = self.sheet, self.subject.description if self.subject else None
        if found is None or found.element is None:
            return Look()
        is_number = (
            self._fields[column].type if self._fields else found.element
        ).family in _NUMBERS
        text = sheet.text(row, column) if sheet else None
        if sheet is None or text is None:
            return Look("", is_number=is_number)
        role = "text"
        cell = self.slicing.cell(self._number(row) or 0, column)
        if found.filled and cell[found.filled.axis] >= found.filled.count:
            role = "faint"
        elif (row, column) in sheet.odd:
            role = "muted" if found.expects_gaps and text == "NaN" else "error"
        elif (row, column) in sheet.targets:
            role = "accent"
        return Look(printable(text), role, is_number)

    def _title(self, side: int, at: int) -> str:
        sort = self.filter.applied
        mark = ("▼ " if sort.is_descending else "▲ ") * (side == 1 and at == sort.column)
        return mark + self._plain_title(side, at)

    def _plain_title(self, side: int, at: int) -> str:
        if side and self._fields:
            return shortened(self._fields[at].name, 80)
        if side >= len(self.slicing.shown):
            return "value" if side else ""
        rulers = self.sheet.rulers if self.sheet else ()
        ruler = rulers[side] if side < len(rulers) else None
        scale = shortened(ruler.text_at(at), 20) if ruler else ""
        if (number := at if side else self._number(at)) is None:
            return ""
        return f"{number:,}: {scale}" if scale else f"{number:,}"

    def _scrolled(self) -> None:
        self._show_position()
        asked, visible = self._asked, self.grid.visible()
        covers = asked and all(
            not span or (span[0] in held and span[-1] in held)
            for span, held in zip(visible, (asked.rows, asked.columns), strict=True)
        )
        if not covers:
            self.refresh()

    def _show_position(self) -> None:
        grid = self.grid
        bars = ((self.down, grid.top), (self.across, grid.left))
        for (bar, position), last, page in zip(bars, grid.last_position, grid.page, strict=True):
            bar.show_position(position, last, page)
            bar.setVisible(last > 0)

    def _selected(self) -> Selected | None:
        if self.subject is None:
            return None
        cursor, shown = self.grid.selection, self.slicing.shown
        area = Rectangle(self.slicing, cursor.rows, cursor.columns, self.filter.order)
        names = tuple(field.name for field in self._fields[area.columns.start : area.columns.stop])
        axes = (*shown, None, None)
        first, cells = self._number(area.rows.start), None
        if first is not None and (len(area.rows) == 1 or not area.order):
            rows = range(first, first + len(area.rows))
            cells = Cells(self.slicing.region(rows, area.columns), axes[0], axes[1], names)
        target = self.sheet.targets.get(cursor.anchor, "") if self.sheet else ""
        return Selected(self.subject, area, cells, target)

    def _selection_changed(self) -> None:
        if (selected := self._selected()) is None:
            return
        cursor = self.grid.selection
        if (row := self._number(cursor.anchor[0])) is not None:
            self._current = cursor.anchor[0], row
        name = "" if (cell := self._cell(self.slicing)) is None else cell_name(cell)
        text = (self.sheet.text(*cursor.anchor) if self.sheet else None) or ""
        if not self.go_to.hasFocus():
            self.go_to.setText(name)
        self.value.setText(text)
        self.grid.setAccessibleDescription(f"{name} {printable(text)}")
        size = f"{counted(cursor.size[0], 'row')} × {counted(cursor.size[1], 'column')}"
        if order := self.filter.order:
            size = self._arranged_size(order)
        self.note.setText(f"{self.slicing}: {size}" if self.slicing.held else size)
        is_many = len(cursor.rows) * len(cursor.columns) > 1
        self.readout.setText(f"{len(cursor.rows):,} × {len(cursor.columns):,} selected" * is_many)
        self.workspace.set_cells(selected.cells)

    def _arranged_size(self, order: Order) -> str:
        sort, rows = self.filter.applied, counted(order.among, "row")
        text = f"{order.count:,} of {rows} pass" if order.condition else rows
        if sort.column is not None:
            text += f", sorted by {self._column_name(sort.column)}"
        return text + " before the last edit" * self.filter.is_outdated

    def _ask_where(self) -> None:
        self.go_to.setFocus()
        self.go_to.selectAll()

    def _go(self) -> None:
        here = replace(self.slicing, indices=self._cell(self.slicing) or self.slicing.indices)
        try:
            index = typed_index(self.go_to.text(), here)
        except Error as error:
            self.value.setText(error.explanation)
            self.go_to.selectAll()
        else:
            self.grid.setFocus()
            self.land(index)
