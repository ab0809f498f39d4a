"""Messages that stay above the views until they are dismissed."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QWidget

from h5studio.gui.widgets.boxes import vbox

if TYPE_CHECKING:
    from h5studio.gui.widgets.labels import Banner

_MOST = 3


class Alerts(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._banners: dict[str, Banner] = {}
        self._column = vbox(on=self, margins=(8, 6, 8, 6), gap=4)
        self.hide()

    def warn(self, text: str) -> None:
        self._add(text, "warning")

    def offer(self, text: str, title: str, accept: Callable[[], object]) -> None:
        from h5studio.gui.widgets.buttons import push_button

        button = push_button(title, lambda: self.dismiss(text))
        button.clicked.connect(lambda: accept())
        self._add(text, "note").row.insertWidget(2, button)

    def dismiss(self, text: str) -> None:
        if banner := self._banners.pop(text, None):
            banner.hide()
            banner.deleteLater()
        self.setVisible(bool(self._banners))

    def _add(self, text: str, kind: str) -> Banner:
        # The first tree does not wait for these.
        from h5studio.gui.widgets.buttons import IconButton
        from h5studio.gui.widgets.labels import Banner

        self.dismiss(text)
        if len(self._banners) == _MOST:
            self.dismiss(next(iter(self._banners)))
        banner = self._banners[text] = Banner(kind, text)
        banner.row.addWidget(IconButton("close", "Dismiss", lambda: self.dismiss(text)))
        self._column.addWidget(banner)
        self.show()
        return banner
