"""The subject's attributes: a list, and below it the whole of the chosen one."""

from PySide6.QtCore import QEvent, QObject, QPoint, Qt
from PySide6.QtGui import QGuiApplication, QKeyEvent, QKeySequence, QResizeEvent
from PySide6.QtWidgets import (
    QWidget,
)

from h5studio.analysis.previews.texts import AttributeLine, Text, list_attributes, read_attribute
from h5studio.core.errors import Error
from h5studio.core.text import counted, printable
from h5studio.gui.intents import DeleteAttribute, EditAttribute
from h5studio.gui.panels.attribute_rows import COLUMNS, Row, rows_of
from h5studio.gui.subject import Subject, is_same_place
from h5studio.gui.widgets.boxes import fill, hbox, one_above_another
from h5studio.gui.widgets.buttons import IconButton, filter_field
from h5studio.gui.widgets.dialogs import Dialog, passing_menu
from h5studio.gui.widgets.labels import ElidedLabel, Label, menu_text, sentence
from h5studio.gui.widgets.records_table import padded_table
from h5studio.gui.widgets.text_pane import TextPane
from h5studio.gui.workspace import Workspace

_FILTER_FROM = 12


class AttributesPanel(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.setAccessibleName("Attributes")
        self._workspace = workspace
        self._subject: Subject | None = None
        self._lines: list[AttributeLine] = []
        self._longest = ""
        self._value: Text | None = None
        self._listing, self._reading, self._copying = (
            workspace.backend.lane(self) for _ in range(3)
        )
        self.table = table = padded_table("Attribute list", COLUMNS)
        self.model = table.records
        self.model.explain = Row.explain
        table.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        table.horizontalHeader().hide()
        table.horizontalHeader().setStretchLastSection(True)
        table.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        table.customContextMenuRequested.connect(self._show_menu)
        table.selectionModel().currentRowChanged.connect(self._chosen)
        table.activated.connect(self._activate)
        table.installEventFilter(self)
        table.setMinimumHeight(24)
        self.detail = TextPane("Value of the attribute")
        self.detail.setMinimumHeight(40)
        self._split = one_above_another(table, self.detail)
        self.message = Label(role="muted", wrap=True)
        self.message.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.message.setMargin(12)

        self.filter = filter_field("Filter attributes", self._fill)
        self.kind = ElidedLabel(role="muted")
        self.enlarge = IconButton("fit", "Show the value in a window", self._enlarge)
        self.add = IconButton("add", "Add an attribute", self._add)
        self.edit = IconButton("edit", "Edit the attribute (F2)", self._edit)
        self.delete = IconButton("delete", "Delete the attribute (Del)", self._delete)
        buttons = self.enlarge, self.add, self.edit, self.delete
        footer = hbox((self.kind, 1), *buttons, margins=(10, 2, 4, 2), gap=0)
        fill(self, self.filter, (self._split, 1), (self.message, 1), footer)

        workspace.subject_changed.connect(self._show)
        self._show(workspace.subject)

    def choose(self, name: str) -> None:
        rows = (place for place, row in enumerate(self.model.rows) if row.line.name == name)
        if (place := next(rows, None)) is not None:
            self.table.setCurrentIndex(self.model.index(place, 1))

    def _show(self, subject: Subject | None) -> None:
        is_same = is_same_place(subject, self._subject)
        self._subject = subject
        self._listing.cancel()
        if not is_same:
            self._listed([], "")
            self.filter.clear()
        if subject and not subject.is_stored:
            self._listed([])
        elif subject and subject.owner.is_readable:
            self._listing.ask(subject.call(list_attributes), self._listed, self._failed)

    def _failed(self, error: Error) -> None:
        is_told = self._subject is not None and self._subject.node.problem
        self._listed([], "" if is_told else sentence(error.explanation))

    def _listed(self, lines: list[AttributeLine], if_none: str = "No attributes") -> None:
        self._lines = lines
        self.message.setText(if_none)
        self.message.setVisible(not lines)
        self._split.setVisible(bool(lines))
        self.filter.setVisible(len(lines) >= _FILTER_FROM or bool(self.filter.text()))
        self._longest = printable(max((line.name for line in lines), key=len, default=""), limit=40)
        self._fit_names()
        self._fill()

    def _fit_names(self) -> None:
        width = self.fontMetrics().horizontalAdvance(self._longest) + 22
        self.table.setColumnWidth(0, min(width, max(130, self.width() // 2)))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit_names()

    def _fill(self) -> None:
        before = self.table.current
        self.model.set_rows(list(rows_of(self._lines, self.filter.text())))
        if before:
            self.choose(before.line.name)
        if self.table.current is None:
            self._chosen()
            if json := next((row for row in self.model.rows if row.line.is_json), None):
                self.choose(json.line.name)

    def _chosen(self) -> None:
        row, subject = self.table.current, self._subject
        self._reading.cancel()
        can_edit = subject is not None and not subject.owner.read_only and not subject.node.problem
        has_room = (
            subject and subject.is_stored and subject.owner.info.takes_attributes(subject.path)
        )
        for button in (self.add, self.edit, self.delete):
            button.setVisible(can_edit and bool(has_room))
        for button in (self.edit, self.delete):
            button.setEnabled(row is not None)
        self.kind.setText(row.line.kind if row else counted(len(self._lines), "attribute"))
        if not self._lines:
            self.kind.setText("")
        if row and subject and self._needs_room(row.line):
            question = subject.call(read_attribute, row.line.name)
            self._reading.ask(question, self._read, lambda error: self._read(Text(str(error))))
        else:
            self._read(None)

    def _needs_room(self, line: AttributeLine) -> bool:
        room = self.width() - self.table.columnWidth(0) - 24
        is_clipped = self.fontMetrics().horizontalAdvance(printable(line.summary)) > room
        return line.is_json or is_clipped or "\n" in line.summary

    def _read(self, value: Text | None) -> None:
        self._value = value
        _put(self.detail, value or Text(""))
        self.enlarge.setVisible(value is not None)
        if value and self.detail.isHidden():
            rows = self.table.verticalHeader().length() + 2
            top = min(rows, self._split.height() // 2)
            self.detail.show()
            self._split.setSizes([top, self._split.height() - top])
            self.table.scrollTo(self.table.currentIndex())
        self.detail.setVisible(value is not None)

    def _enlarge(self) -> None:
        if self._value and (row := self.table.current):
            _put(pane := TextPane("Value of the attribute"), self._value)
            title = printable(row.line.name, limit=100).replace("[*]", "*")
            Dialog(self, title, (760, 560)).present(pane)

    def _activate(self) -> None:
        row = self.table.current
        if row and row.target:
            self._follow()
        elif self.edit.isVisibleTo(self):
            self._edit()
        else:
            self._enlarge()

    def _follow(self) -> None:
        if self._subject and (row := self.table.current):
            self._workspace.go_to(self._subject.file, row.target)

    def _add(self) -> None:
        if subject := self._editable():
            self._workspace.edit_requested.emit(EditAttribute(*subject.place, None))

    def _edit(self) -> None:
        if (row := self.table.current) and (subject := self._editable()):
            self._workspace.edit_requested.emit(EditAttribute(*subject.place, row.line.name))

    def _delete(self) -> None:
        if (row := self.table.current) and (subject := self._editable()):
            self._workspace.edit_requested.emit(DeleteAttribute(*subject.place, row.line.name))

    def _editable(self) -> Subject | None:
        if self._subject and self._subject.owner.read_only:
            self._workspace.message.emit(self._subject.owner.read_only)
            return None
        return self._subject if self._subject and self._subject.is_stored else None

    def _copy(self) -> None:
        def copied(value: Text) -> None:
            self._workspace.copy(value.text, "Copied the value")

        if (subject := self._subject) and (row := self.table.current):
            question = subject.call(read_attribute, row.line.name, pretty=False)
            self._copying.ask(question, copied, self._workspace.warn_of)

    def _show_menu(self, point: QPoint) -> None:
        menu = passing_menu(self)
        can_edit = self.add.isVisibleTo(self)
        if row := self.table.current:
            if row.target:
                menu.addAction(f"Go to {menu_text(row.target)}\tEnter", self._follow)
            menu.addAction("Copy Value\tCtrl+C", self._copy)
            name = row.line.name
            menu.addAction("Copy Name", lambda: QGuiApplication.clipboard().setText(name))
            menu.addSeparator()
            menu.addAction("Edit…\tF2", self._edit).setEnabled(can_edit)
            menu.addAction("Delete\tDel", self._delete).setEnabled(can_edit)
        menu.addAction("Add Attribute…", self._add).setEnabled(can_edit)
        menu.popup(self.table.viewport().mapToGlobal(point))

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if not (isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress):
            return False
        if event.matches(QKeySequence.StandardKey.Copy):
            self._copy()
        elif event.matches(QKeySequence.StandardKey.Delete):
            # Taking the focus makes the first row current without showing it as chosen.
            if self.table.selectionModel().hasSelection() and not event.isAutoRepeat():
                self._delete()
        elif event.key() == Qt.Key.Key_F2:
            self._edit()
        else:
            return False
        return True


def _put(pane: TextPane, value: Text) -> None:
    pane.show_text(
        f"{value.text}\n\n{value.note}" if value.is_cut else value.text, is_json=value.is_json
    )
