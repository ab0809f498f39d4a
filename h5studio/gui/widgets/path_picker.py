"""A button that opens a list of datasets, of which one or several can be ticked."""

from collections.abc import Sequence

from PySide6.QtCore import Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu, QPushButton, QSizePolicy

from h5studio.core.options import Option
from h5studio.core.text import listed, printable
from h5studio.gui.widgets.buttons import named
from h5studio.gui.widgets.labels import menu_text


class PathPicker(QPushButton):
    changed = Signal()

    def __init__(self, option: Option) -> None:
        super().__init__(option.hint, autoDefault=False)
        self._option = option
        self.chosen: list[str] = []
        self.entries = QMenu(self)
        self.entries.setStyleSheet("QMenu { menu-scrollable: 1; }")
        self.entries.triggered.connect(self._toggle)
        self.setMenu(self.entries)
        self.setStyleSheet("QPushButton { text-align: left; padding: 3px 6px; }")
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setMinimumWidth(12 * self.fontMetrics().averageCharWidth())
        named(self, option.label, option.help)

    @property
    def value(self) -> list[str] | str | None:
        """As a command would pass it on."""
        return [*self.chosen] if self._option.many else next(iter(self.chosen), None)

    def offer(self, entries: Sequence[tuple[str, str]]) -> None:
        """Each is a value, and a few words to show beside it."""
        self.entries.clear()
        for value, remark in entries:
            action = self.entries.addAction(f"{menu_text(value)}\t{menu_text(remark)}")
            action.setData(value)
            action.setCheckable(True)
        self._show()

    def choose(self, values: Sequence[str]) -> None:
        if self.chosen != [*values]:
            self.chosen = [*values]
            self._show()
            self.changed.emit()

    def _toggle(self, action: QAction) -> None:
        others = [each for each in self.chosen if each != action.data() and self._option.many]
        self.choose([*others, *[action.data()] * action.isChecked()])

    def _show(self) -> None:
        names = printable(listed(self.chosen, most=2), limit=60)
        self.setText(menu_text(names) or self._option.hint)
        for action in self.entries.actions():
            action.setChecked(action.data() in self.chosen)
