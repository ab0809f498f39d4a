"""Every action by name."""

from PySide6.QtCore import QEvent, QObject, QSize, Qt
from PySide6.QtGui import QAction, QKeyEvent
from PySide6.QtWidgets import (
    QApplication,
    QHeaderView,
    QLineEdit,
    QTreeWidget,
    QTreeWidgetItem,
    QWidget,
)

from h5studio.gui.actions.bars import Bars, keys_text
from h5studio.gui.widgets.boxes import vbox
from h5studio.gui.widgets.buttons import named
from h5studio.gui.widgets.dialogs import Dialog

_LIST_KEYS = (Qt.Key.Key_Up, Qt.Key.Key_Down, Qt.Key.Key_PageUp, Qt.Key.Key_PageDown)


def _rank(name: str, words: list[str]) -> tuple[bool, ...]:
    """Names that begin with what was typed come first; a match in the description comes last."""
    name = name.casefold()
    return (
        not name.startswith(" ".join(words)),
        not all(f" {word}" in f" {name}" for word in words),
        not all(word in name for word in words),
    )


class CommandPalette(Dialog):
    def __init__(self, parent: QWidget, bars: Bars) -> None:
        super().__init__(parent, "Commands", (760, 400))
        self._bars = bars
        self._offered: list[QAction] = []
        self.query = named(QLineEdit(placeholderText="Type a command"), "Command")
        self.matches = named(QTreeWidget(columnCount=3), "Matching commands")
        self.matches.setHeaderHidden(True)
        self.matches.setRootIsDecorated(False)
        self.matches.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        header = self.matches.header()
        header.setStretchLastSection(False)
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        header.setSectionResizeMode(1, QHeaderView.ResizeMode.Stretch)
        vbox(self.query, self.matches, on=self)
        self.query.installEventFilter(self)
        self.query.textChanged.connect(self._filter)
        self.query.returnPressed.connect(self._run)
        self.matches.clicked.connect(self._run)
        self._filter("")

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if isinstance(event, QKeyEvent) and event.key() in _LIST_KEYS:
            return QApplication.sendEvent(self.matches, event)
        return False

    def _filter(self, text: str) -> None:
        words = text.casefold().split()
        rows = [
            row
            for row in self._bars.table.values()
            if row.enabled() and all(word in f"{row.name} {row.tip}".casefold() for word in words)
        ]
        rows.sort(key=lambda row: _rank(row.name, words))
        self._offered = [self._bars.actions[row.id] for row in rows]
        self.matches.clear()
        for row, action in zip(rows, self._offered, strict=True):
            item = QTreeWidgetItem(self.matches, [f"{row.name}  ", row.tip, keys_text(action)])
            item.setSizeHint(2, QSize(190, self.fontMetrics().height() + 8))
            item.setTextAlignment(2, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
            item.setForeground(1, self.palette().placeholderText())
        self.matches.setCurrentIndex(self.matches.model().index(0, 0))

    def _run(self) -> None:
        if self._offered:
            action = self._offered[max(0, self.matches.currentIndex().row())]
            self.accept()
            action.trigger()
