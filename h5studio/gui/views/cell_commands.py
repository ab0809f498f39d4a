"""What can be done with the table's selection: copy, paste, edit, and follow a reference."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from PySide6.QtCore import QEvent, QObject, QPoint, Qt
from PySide6.QtGui import QFocusEvent, QGuiApplication, QKeyEvent, QKeySequence
from PySide6.QtWidgets import QLineEdit, QMenu

from h5studio.analysis.previews.cells import Rectangle, copy_text, read_cell
from h5studio.core.text import counted
from h5studio.edits.forms import Cells
from h5studio.gui.intents import ExplainReadOnly, PasteCells, TypeInCell
from h5studio.gui.subject import Subject
from h5studio.gui.widgets.dialogs import passing_menu
from h5studio.gui.widgets.grid import Grid
from h5studio.gui.widgets.labels import menu_text
from h5studio.gui.workspace import Workspace

MOST_COPIED = 1_000_000
_QUICKLY_COPIED = 30_000
_LONGEST_TYPED = 1 << 20


@dataclass(frozen=True)
class Selected:
    subject: Subject
    area: Rectangle
    cells: Cells | None  # None where they are no rectangle of the file
    target: str  # where the current cell's reference leads


class CellCommands(QObject):
    def __init__(
        self,
        workspace: Workspace,
        grid: Grid,
        selected: Callable[[], Selected | None],
        ask_where: Callable[[], None],
        offer_sorting: Callable[[QMenu, int], None],
    ) -> None:
        super().__init__(grid)
        self._workspace, self._grid = workspace, grid
        self._selected, self._ask_where = selected, ask_where
        self._offer_sorting = offer_sorting
        self._copying, self._loading = (workspace.backend.lane(self) for _ in range(2))
        self._editing: Selected | None = None
        self._original: str | None = None
        self.editor = QLineEdit(grid, maxLength=_LONGEST_TYPED)
        self.editor.setVisible(False)
        self.editor.setAccessibleName("New value")
        self.editor.installEventFilter(self)
        grid.installEventFilter(self)
        grid.activated.connect(self._activate)
        grid.scrolled.connect(self._follow_cell)
        grid.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        grid.customContextMenuRequested.connect(self._show_menu)

    def copy(self, *, headers: bool = False) -> None:
        if (selected := self._selected()) is None:
            return
        count = len(selected.area.rows) * len(selected.area.columns)
        if count > MOST_COPIED:
            self._workspace.alert.emit(
                f"Nothing was copied: {count:,} cells are more than the {MOST_COPIED:,} that can "
                "be. Select fewer, or use Tools › Export Dataset."
            )
        elif count:

            def copied(text: str) -> None:
                self._workspace.copy(text, f"Copied {counted(count, 'cell')}")

            question = selected.subject.call(copy_text, selected.area, headers=headers)
            self._workspace.message.emit("Copying…")
            send = self._copying.ask if count <= _QUICKLY_COPIED else self._copying.scan
            send(question, copied, self._workspace.warn_of)

    def paste(self) -> None:
        selected, text = self._editable(), QGuiApplication.clipboard().text()
        if not (selected and text):
            return
        if selected.cells is None or (selected.area.order and len(text.splitlines()) > 1):
            self._workspace.alert.emit(
                "Nothing was pasted: a sorted or filtered table takes one row at a time. "
                "Press Reset above it to paste more."
            )
        else:
            intent = PasteCells(*selected.subject.place, selected.cells, text)
            self._workspace.edit_requested.emit(intent)

    def edit(self, typed: str = "") -> None:
        """Open the editor on the current cell, with its whole text or with what was typed."""
        if not self._editable():
            return
        self._grid.select(self._grid.selection.at(*self._grid.selection.anchor))
        if (selected := self._selected()) is None or selected.cells is None:
            return
        if typed:
            self._open(selected, typed, None)
        else:
            question, failed = (
                selected.subject.call(read_cell, selected.area),
                self._workspace.warn_of,
            )
            self._loading.ask(question, lambda text: self._open(selected, text, text), failed)

    def cancel(self) -> None:
        self._loading.cancel()
        self._editing = None
        if self.editor.hasFocus():
            self._grid.setFocus()
        self.editor.hide()

    def _open(self, selected: Selected, text: str, original: str | None) -> None:
        now = self._selected()
        if now is None or replace(now, target=selected.target) != selected:
            return
        self.editor.setText(text)
        if self.editor.text() != text:
            self._workspace.message.emit("This value is too long or too unusual to edit in a cell")
            return
        self._editing, self._original = selected, original
        self._follow_cell()
        self.editor.show()
        self.editor.setFocus()
        if original is not None:
            self.editor.selectAll()

    def _reopen(self, selected: Selected, text: str) -> None:
        now, area = self._selected(), selected.area
        is_here = now and (now.subject, now.area.slicing) == (selected.subject, area.slicing)
        is_here = is_here and now and now.area.order == area.order
        if is_here and not self._editing:
            self._grid.select(self._grid.selection.at(area.rows[0], area.columns[0]))
            self._open(selected, text, text)

    def _follow_cell(self) -> None:
        if self._editing:
            area = self._grid.area_of(self._editing.area.rows[0], self._editing.area.columns[0])
            if area.isEmpty():
                self._commit()
            else:
                area.setWidth(max(area.width(), min(140, self._grid.width() - area.left())))
                self.editor.setGeometry(area)

    def _commit(self, down: int = 0, across: int = 0) -> None:
        selected, text = self._editing, self.editor.text()
        self.cancel()
        if selected and selected.cells and text != self._original:
            retry = partial(self._reopen, selected, text)
            intent = TypeInCell(*selected.subject.place, selected.cells, text, retry)
            self._workspace.edit_requested.emit(intent)
        if down or across:
            self._grid.select(self._grid.selection.moved(down, across))

    def _editable(self) -> Selected | None:
        selected = self._selected()
        if selected and selected.subject.owner.read_only:
            self._workspace.edit_requested.emit(ExplainReadOnly(selected.subject.file))
            return None
        return selected

    def _activate(self) -> None:
        selected = self._selected()
        if selected and selected.target:
            self._workspace.go_to(selected.subject.file, selected.target)
        else:
            self.edit()

    def _show_menu(self, point: QPoint) -> None:
        if (selected := self._selected()) is None:
            return
        menu = passing_menu(self._grid.window())
        if selected.target:
            menu.addAction(f"Go to {menu_text(selected.target)}\tEnter", self._activate)
            menu.addSeparator()
        menu.addAction("Copy\tCtrl+C", lambda: self.copy())
        menu.addAction("Copy with Headers", lambda: self.copy(headers=True))
        can_edit = not selected.subject.owner.read_only
        menu.addAction("Paste\tCtrl+V", self.paste).setEnabled(can_edit)
        menu.addAction("Edit\tF2", lambda: self.edit()).setEnabled(can_edit)
        menu.addSeparator()
        column = self._grid.column_at(point)
        self._offer_sorting(menu, self._grid.selection.anchor[1] if column is None else column)
        menu.addSeparator()
        menu.addAction("Select All\tCtrl+A", self._grid.select_all)
        menu.addAction("Go to Index…\tCtrl+J", self._ask_where)
        menu.popup(self._grid.mapToGlobal(point))

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress:
            act = self._editor_key(event) if watched is self.editor else self._grid_key(event)
            if act:
                act()
            return act is not None
        if isinstance(event, QFocusEvent) and event.lostFocus() and watched is self.editor:
            elsewhere = (Qt.FocusReason.PopupFocusReason, Qt.FocusReason.ActiveWindowFocusReason)
            if self._editing and event.reason() not in elsewhere:
                self._commit()
        return False

    def _editor_key(self, event: QKeyEvent) -> Callable[[], None] | None:
        moves: dict[int, tuple[int, int]] = {
            Qt.Key.Key_Return: (1, 0),
            Qt.Key.Key_Enter: (1, 0),
            Qt.Key.Key_Down: (1, 0),
            Qt.Key.Key_Up: (-1, 0),
            Qt.Key.Key_Tab: (0, 1),
            Qt.Key.Key_Backtab: (0, -1),
        }
        if move := moves.get(event.key()):
            return lambda: self._commit(*move)
        return self.cancel if event.key() == Qt.Key.Key_Escape else None

    def _grid_key(self, event: QKeyEvent) -> Callable[[], None] | None:
        if event.matches(QKeySequence.StandardKey.Copy):
            return self.copy
        if event.matches(QKeySequence.StandardKey.Paste):
            return self.paste
        if event.key() == Qt.Key.Key_F2:
            return self.edit
        text = event.text()
        commanding = Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.AltModifier
        is_typed = text.strip() and text.isprintable() and not event.modifiers() & commanding
        return (lambda: self.edit(text)) if is_typed else None
