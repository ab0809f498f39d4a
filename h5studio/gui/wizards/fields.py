"""Fields that several wizards share. Each has a `changed` signal."""

import contextlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from PySide6.QtCore import QModelIndex, Qt, Signal
from PySide6.QtWidgets import (
    QFileDialog,
    QGridLayout,
    QHeaderView,
    QLineEdit,
    QTreeWidget,
    QTreeWidgetItem,
    QWidget,
)

from h5studio.core.errors import Error
from h5studio.core.options import Kind
from h5studio.core.text import printable
from h5studio.files.urls import is_url, locate
from h5studio.gui.widgets import dialogs
from h5studio.gui.widgets.boxes import NO_MARGINS, hbox
from h5studio.gui.widgets.buttons import IconButton, named, push_button
from h5studio.gui.widgets.keys import on_delete_key
from h5studio.gui.widgets.labels import tooltip
from h5studio.gui.widgets.number_fitting import keep_numbers_whole

_NAME, _FOLDER, _EXTRA = range(3)
Near = Callable[[], Path | None]  # the folder that an empty field starts in


class PathField(QWidget):
    changed = Signal()

    def __init__(self, name: str, kind: Kind, *, placeholder: str = "") -> None:
        super().__init__()
        self._name, self.kind = name, kind
        self._given: Path | None = None
        self._is_suggestion = True
        self.near: Near = lambda: None
        self.edit = named(QLineEdit(placeholderText=placeholder), name)
        browse = named(push_button("Browse…", self._browse), f"Browse for {name}")
        hbox((self.edit, 1), browse, on=self, margins=NO_MARGINS)
        self.setFocusProxy(self.edit)
        self.edit.textChanged.connect(self._text_changed)

    def path(self) -> Path | None:
        """What it holds, allowing for `~` and the quotes that "Copy as path" adds."""
        text = self.edit.text()
        if self._given and text == printable(self._given):
            return self._given
        text = text.strip()
        if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":
            text = text[1:-1]
        if not text:
            return None
        if is_url(text):
            with contextlib.suppress(Error):
                return locate(text)
            return None
        # A bare name means the folder last shown here, not wherever the program was started.
        base = self._given.parent if self._given else self.near() or Path.cwd()
        return base / os.path.expanduser(text)

    def set_path(self, path: Path | None) -> None:
        self._given = path
        self.edit.setText(printable(path or ""))
        self._is_suggestion = False

    def suggest(self, path: Path) -> None:
        """Fill the field in, unless the user has."""
        if is_url(path):  # nothing can be written beside a remote file
            path = Path.home() / path.name
        if self._is_suggestion:
            self.set_path(path)
            self._is_suggestion = True

    def _text_changed(self) -> None:
        self._is_suggestion = False
        self.changed.emit()

    def _browse(self) -> None:
        title, start = self._name, self.path() or self.near()
        if self.kind == "output":
            dialogs.choose_destination(
                self, title, self.set_path, start=start, confirm_replace=False
            )
            return
        if self.kind == "folder" and start and not start.is_dir():
            start = start.parent  # the dialog would refuse a folder that is yet to be made
        modes = QFileDialog.FileMode
        mode = modes.Directory if self.kind == "folder" else modes.ExistingFile
        dialogs.choose_files(
            self, title, lambda files: self.set_path(files[0]), start=start, mode=mode
        )


class FileList(QWidget):
    """Files in an order that the user can change, each perhaps with one editable value."""

    changed = Signal()

    def __init__(self, name: str) -> None:
        super().__init__()
        self._name, self._default = name, ""
        self._pick: Callable[[int], None] | None = None
        self.near: Near = lambda: None
        self._files: list[Path] = []
        self._items: list[QTreeWidgetItem] = []
        self.view = QTreeWidget()
        self.view.setRootIsDecorated(False)
        self.view.setUniformRowHeights(True)
        self.view.setHeaderLabels(["File", "Folder"])
        self.view.setAccessibleName(name)
        self.view.setSelectionMode(QTreeWidget.SelectionMode.ExtendedSelection)
        self.view.setEditTriggers(QTreeWidget.EditTrigger.NoEditTriggers)
        self.view.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        keep_numbers_whole(self.view)
        self.view.setFixedHeight(self.fontMetrics().height() * 7 + 8)
        header = self.view.header()
        header.setStretchLastSection(False)
        header.setSectionResizeMode(_FOLDER, QHeaderView.ResizeMode.Stretch)
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(2)
        grid.addWidget(self.view, 0, 0, 4, 1)
        buttons = (
            ("add", "Add files", self._browse),
            ("remove", "Remove the selected files", self._remove),
            ("up", "Move up", lambda: self._move(-1)),
            ("down", "Move down", lambda: self._move(1)),
        )
        for row, (icon, title, slot) in enumerate(buttons):
            grid.addWidget(IconButton(icon, title, slot), row, 1)
        self.setFocusProxy(self.view)
        on_delete_key(self.view, self._remove)
        self.view.itemChanged.connect(self.changed)

    def add_column(
        self, title: str, default: str = "", pick: Callable[[int], None] | None = None
    ) -> None:
        """Its values are typed, unless `pick` lets the user choose that of a row."""
        self._default, self._pick = default, pick
        self.view.setHeaderLabels(["File", "Folder", title])
        self.view.activated.connect(self._edit_extra)
        self.view.clicked.connect(
            lambda at: self._edit_extra(at) if at.column() == _EXTRA else None
        )

    def files(self) -> list[Path]:
        return list(self._files)

    def extras(self) -> list[str]:
        return [item.text(_EXTRA) for item in self._items]

    def set_extra(self, row: int, text: str) -> None:
        self._items[row].setText(_EXTRA, text)

    def set_files(self, files: Iterable[Path]) -> None:
        extras = dict(zip(self._files, self.extras(), strict=True))
        self._files = list(dict.fromkeys(files))
        self._items = []
        self.view.clear()
        for file in self._files:
            texts = [printable(file.name), printable(file.parent), extras.get(file, self._default)]
            item = QTreeWidgetItem(texts)
            item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable)
            item.setToolTip(_NAME, tooltip(str(file)))
            self.view.addTopLevelItem(item)
            self._items.append(item)
        self.view.setColumnWidth(_NAME, max(200, min(340, self.view.sizeHintForColumn(_NAME) + 16)))
        self.changed.emit()

    def add(self, files: Iterable[Path]) -> None:
        self.set_files([*self._files, *files])

    def _browse(self) -> None:
        start = self._files[-1].parent if self._files else self.near()
        kinds = f"{dialogs.ANY_FILE};;{dialogs.DATA_FILES.partition(';;')[0]}"
        dialogs.choose_files(self, self._name, self.add, start=start, kinds=kinds)

    def _remove(self) -> None:
        gone = {index.row() for index in self.view.selectionModel().selectedRows()}
        self.set_files(file for row, file in enumerate(self._files) if row not in gone)

    def _move(self, step: int) -> None:
        row, files = self.view.currentIndex().row(), self.files()
        if row >= 0 and 0 <= row + step < len(files):
            files[row], files[row + step] = files[row + step], files[row]
            self.set_files(files)
            self.view.setCurrentItem(self._items[row + step])

    def _edit_extra(self, index: QModelIndex) -> None:
        if self._pick:
            self._pick(index.row())
        else:
            self.view.editItem(self.view.itemFromIndex(index), _EXTRA)
