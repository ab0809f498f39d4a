"""Picking datasets from a tree that drops down."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QEvent, QObject, QPoint, Qt, Signal
from PySide6.QtGui import QKeyEvent, QResizeEvent
from PySide6.QtWidgets import (
    QApplication,
    QFrame,
    QHeaderView,
    QLineEdit,
    QPushButton,
    QSizePolicy,
    QTreeWidget,
    QTreeWidgetItem,
    QWidget,
)

from h5studio.core import paths
from h5studio.core.options import Option
from h5studio.core.text import listed, printable
from h5studio.gui import icons
from h5studio.gui.backend import Backend
from h5studio.gui.widgets.boxes import NO_MARGINS, hbox, vbox
from h5studio.gui.widgets.buttons import filter_field, named, push_button
from h5studio.gui.widgets.labels import Label, menu_text, sentence, tooltip
from h5studio.gui.widgets.number_fitting import fitted, keep_numbers_whole
from h5studio.workers.calls import call, opened
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.analysis import data_choices
else:
    data_choices = remote("h5studio.analysis.data_choices")

Entries = Sequence[tuple[str, str]]  # each a value, and a few words to show beside it

_MOST_ROWS = 200  # more are reached by typing, so that the tree opens at once
_LIST_KEYS = (Qt.Key.Key_Up, Qt.Key.Key_Down, Qt.Key.Key_PageUp, Qt.Key.Key_PageDown)
_PICKING_KEYS = (Qt.Key.Key_Return, Qt.Key.Key_Enter)


class PathTree(QFrame):
    """Typing narrows it, the arrows move in it, and a click or Enter picks."""

    picked = Signal(object)  # str

    def __init__(
        self,
        under: QWidget,
        ticked: Callable[[], Sequence[str]] | None = None,
        steps: Callable[[str], Sequence[str]] = paths.parts,
    ) -> None:
        """With `ticked` it has check boxes, and stays open. `steps` cuts a value into levels."""
        super().__init__(under, Qt.WindowType.Popup, frameShape=QFrame.Shape.StyledPanel)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setAttribute(Qt.WidgetAttribute.WA_NoMouseReplay)
        self.setObjectName("paths")
        self._ticked, self._steps, self._note = ticked, steps, "Reading…"
        self._entries: Entries = ()
        self.values: dict[QTreeWidgetItem, str] = {}
        self.filter = filter_field("Filter by name", self._fill)
        self.filter.installEventFilter(self)
        self.view = named(QTreeWidget(columnCount=2), "Datasets")
        self.view.setHeaderHidden(True)
        self.view.setUniformRowHeights(True)
        self.view.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.view.header().setStretchLastSection(False)
        self.view.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.view.setColumnWidth(1, 34 * self.fontMetrics().averageCharWidth())
        keep_numbers_whole(self.view)
        self.view.itemClicked.connect(self.pick)
        self.note = Label(self._note, "muted", wrap=True)
        vbox(self.filter, (self.view, 1), self.note, on=self, margins=(4, 4, 4, 4), gap=4)
        self.resize(max(500, under.width()), 300)
        corner, screen = under.mapToGlobal(QPoint(0, under.height())), under.screen().geometry()
        if corner.y() + self.height() > screen.bottom():
            corner -= QPoint(0, self.height() + under.height())
        self.move(min(corner.x(), screen.right() - self.width()), corner.y())
        self.show()
        self.filter.setFocus()

    def offer(self, entries: Entries, note: str = "") -> None:
        self._entries, self._note = entries, note
        self._fill()

    def browse(self, backend: Backend, file: Path, *, for_layers: bool = False) -> None:
        """Offer the datasets of a file, or its layers that have weights."""
        listing = data_choices.weighted_layers if for_layers else data_choices.every_dataset
        backend.lane(self).scan(
            call(listing, opened(file)),
            lambda found: self.offer(*found),
            lambda error: self.offer((), sentence(error.explanation)),
        )

    def pick(self, item: QTreeWidgetItem) -> None:
        if item not in self.values:
            item.setExpanded(not item.isExpanded())
        elif self._ticked:
            self.picked.emit(self.values[item])
            self._tick()
        else:
            self.close()
            self.picked.emit(self.values[item])

    def _fill(self) -> None:
        wanted = self.filter.text().strip().casefold()
        fitting = [entry for entry in self._entries if wanted in entry[0].casefold()]
        self.values = {}
        self.view.clear()
        groups: dict[tuple[str, ...], QTreeWidgetItem] = {(): self.view.invisibleRootItem()}
        for value, remark in fitting[:_MOST_ROWS]:
            path, *pairing = value.partition("=")  # Merge offers one dataset as set by another
            *above, name = self._steps(path) or [path]
            for depth in range(1, len(above) + 1):
                if (key := tuple(above[:depth])) not in groups:
                    groups[key] = QTreeWidgetItem(groups[key[:-1]], [printable(key[-1])])
                    groups[key].setIcon(0, icons.icon("group"))
            texts = [printable(name + "".join(pairing), limit=200), printable(remark)]
            item = QTreeWidgetItem(groups[tuple(above)], texts)
            item.setForeground(1, self.palette().placeholderText())
            item.setFlags(item.flags() & ~Qt.ItemFlag.ItemIsUserCheckable)
            self.values[item] = value
        self.view.setRootIsDecorated(len(groups) > 1)
        self.view.expandAll()
        self._tick()
        if self.values:
            self.view.setCurrentItem(next(iter(self.values)))
        rest = len(fitting) - _MOST_ROWS
        more = f"{rest:,} more are found by typing. " * (rest > 0) + self._note
        self.note.setText(more or "Nothing to choose from." * (not fitting))
        self.note.setVisible(bool(self.note.text()))

    def _tick(self) -> None:
        if self._ticked:
            for item, value in self.values.items():
                is_on = value in self._ticked()
                item.setCheckState(0, Qt.CheckState.Checked if is_on else Qt.CheckState.Unchecked)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if not isinstance(event, QKeyEvent) or event.type() != QEvent.Type.KeyPress:
            return False
        if event.key() in _PICKING_KEYS:
            if item := self.view.currentItem():
                self.pick(item)
            return True
        return event.key() in _LIST_KEYS and QApplication.sendEvent(self.view, event)


class PathPicker(QPushButton):
    """For one or several of the datasets that are offered."""

    changed = Signal()

    def __init__(self, option: Option) -> None:
        super().__init__(autoDefault=False)
        self.option = option
        self.chosen: list[str] = []
        self.entries: Entries = ()
        self.clicked.connect(self._drop_down)
        self.setStyleSheet("QPushButton { text-align: left; padding: 3px 6px; }")
        self.setIcon(icons.icon("down"))
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setMinimumWidth(24 * self.fontMetrics().averageCharWidth())
        named(self, option.label, option.help)
        self._show()

    @property
    def value(self) -> list[str] | str | None:
        """As a command would pass it on."""
        return [*self.chosen] if self.option.many else next(iter(self.chosen), None)

    def offer(self, entries: Entries) -> None:
        self.entries = entries
        self._show()

    def choose(self, values: Sequence[str]) -> None:
        if self.chosen != [*values]:
            self.chosen = [*values]
            self._show()
            self.changed.emit()

    def take(self, dropped: Sequence[str]) -> bool:
        """Choose those of these paths that are offered. False if none is."""
        offered = {paths.normalize(value): value for value, _ in self.entries}
        if found := [offered[path] for path in dropped if path in offered]:
            self.choose([*dict.fromkeys(self.chosen + found)] if self.option.many else found[:1])
        return bool(found)

    def _drop_down(self) -> None:
        tree = PathTree(self, (lambda: self.chosen) if self.option.many else None)
        can_clear = self.chosen and not self.option.many
        tree.offer(self.entries, "Pick the same again to leave it out." if can_clear else "")
        tree.picked.connect(self._toggle)

    def _toggle(self, value: str) -> None:
        others = [each for each in self.chosen if each != value and self.option.many]
        self.choose([*others, *[value] * (value not in self.chosen)])

    def _show(self) -> None:
        names = printable(listed(self.chosen, most=2), limit=60)
        room = self.width() - self.iconSize().width() - 22
        self.setText(menu_text(fitted(names or self.option.hint, self.fontMetrics(), room)))
        self.setToolTip(
            tooltip("\n".join([*(self.chosen or [self.option.hint]), self.option.help]))
        )

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._show()


class PathLine(QWidget):
    """For any dataset of a file. Its path can be typed too, since it may be a new one."""

    changed = Signal()

    def __init__(self, backend: Backend, name: str, file: Path | None, hint: str = "") -> None:
        super().__init__()
        self._backend, self.file, self._given = backend, file, ""
        self.setAccessibleName(name)
        self.edit = named(QLineEdit(placeholderText=hint), name)
        self.edit.textChanged.connect(self.changed)
        self.button = named(push_button("Pick…", self._drop_down), f"Pick: {name}")
        hbox((self.edit, 1), self.button, on=self, margins=NO_MARGINS)
        self.setFocusProxy(self.edit)

    def path(self) -> str | None:
        text = self.edit.text()
        path = self._given if text == printable(self._given) else paths.normalize(text.strip())
        return None if path in ("", paths.ROOT) else path

    def set_path(self, path: str) -> None:
        self._given = path
        self.edit.setText(printable(path))

    def _drop_down(self) -> None:
        if self.file:
            tree = PathTree(self)
            tree.browse(self._backend, self.file)
            tree.picked.connect(self.set_path)
