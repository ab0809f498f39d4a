"""The three panes: tree, view and details."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QApplication, QSplitter, QWidget

from h5studio.gui.settings import Settings
from h5studio.gui.widgets.boxes import extend, fill, one_above_another
from h5studio.gui.widgets.tab_order import tab_stops

_SIZES_AT_1280 = (355, 625, 300)


class Pane(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._layout = fill(self)

    def fill(self, *widgets: QWidget) -> None:
        """Add widgets from the top down. The last takes the room that is left."""
        extend(self._layout, *widgets[:-1], (widgets[-1], 1))

    def add_below(self, widget: QWidget) -> None:
        self._layout.addWidget(widget)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        """After a click on anything here, the Delete key must not reach the tree."""
        focused = QApplication.focusWidget()
        if not (focused and self.isAncestorOf(focused)):
            self.setFocus()


class Panes(QSplitter):
    details_toggled = Signal()

    def __init__(self, tree: QWidget) -> None:
        super().__init__(handleWidth=1, childrenCollapsible=False)
        self.left = one_above_another(tree)
        self.left.setStretchFactor(0, 1)
        self.middle, self.right = Pane(), Pane()
        for pane in (self.left, self.middle, self.right):
            self.addWidget(pane)
        self.setStretchFactor(1, 1)
        # Whether the details are wanted where they have much to say, and where they have little.
        self._wants_details = {True: True, False: False}
        self._is_telling = True
        self._details_width = _SIZES_AT_1280[-1]

    def fit_details(self, is_telling: bool) -> None:
        self._is_telling = is_telling
        is_wanted = self._wants_details[is_telling]
        if is_wanted != self.right.isHidden():
            return
        sizes = self._open_sizes()
        self.right.setVisible(is_wanted)
        left, middle, self._details_width = sizes
        if self.isVisible():
            self.setSizes(sizes if is_wanted else [left, middle + self._details_width + 1, 0])
        self.details_toggled.emit()

    def toggle_details(self) -> None:
        self._wants_details[self._is_telling] = self.right.isHidden()
        self.fit_details(self._is_telling)

    def _open_sizes(self) -> list[int]:
        left, middle, right = self.sizes()
        lent = 0 if right else self._details_width
        return [left, max(1, middle - lent - bool(lent)), right or lent]

    def focusNextPrevChild(self, forward: bool) -> bool:
        """Qt would pass the focus of a widget that vanishes, and the next Delete, to any other."""
        focused = QApplication.focusWidget()
        if focused and not focused.isVisible():
            self.setFocus()
            return True
        return super().focusNextPrevChild(forward)

    def focus_next(self) -> None:
        panes = [pane for pane in (self.left, self.middle, self.right) if pane.isVisible()]
        focused = QApplication.focusWidget()
        at = next((i for i, pane in enumerate(panes) if focused and pane.isAncestorOf(focused)), -1)
        for pane in [*panes[at + 1 :], *panes[: at + 1]]:
            if widget := next(tab_stops(pane), None):
                widget.setFocus(Qt.FocusReason.ShortcutFocusReason)
                return

    def restore(self, settings: Settings, width: int) -> None:
        stored: list[object] = settings.get("panes", [])
        sizes = [size for size in stored if isinstance(size, int) and 0 < size < 100_000]
        if len(sizes) != len(_SIZES_AT_1280):
            left, _, right = (int(size * min(1.1, width / 1280)) for size in _SIZES_AT_1280)
            sizes = [left, width - left - right, right]
        self.resize(width, self.height())
        self.setSizes(sizes)
        self._details_width, self._wants_details[True] = sizes[-1], settings.get("details", True)
        self.fit_details(True)

    def store(self, settings: Settings) -> None:
        sizes = {"panes": self._open_sizes()} if self.isVisible() else {}
        settings.update(details=self._wants_details[True], **sizes)
