"""Messages that stay above the views until they are dismissed."""

from collections.abc import Callable

from PySide6.QtWidgets import QPushButton, QToolButton, QVBoxLayout, QWidget

from h5studio.gui import icons
from h5studio.gui.widgets.labels import Banner

_MOST = 3


class Alerts(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._banners: dict[str, Banner] = {}
        self._column = QVBoxLayout(self)
        self._column.setContentsMargins(8, 6, 8, 6)
        self._column.setSpacing(4)
        self.hide()

    def warn(self, text: str) -> None:
        self._add(text, "warning")

    def offer(self, text: str, title: str, accept: Callable[[], object]) -> None:
        button = QPushButton(title)
        button.clicked.connect(lambda: self.dismiss(text))
        button.clicked.connect(lambda: accept())
        self._add(text, "note").row.insertWidget(2, button)

    def dismiss(self, text: str) -> None:
        if banner := self._banners.pop(text, None):
            banner.hide()
            banner.deleteLater()
        self.setVisible(bool(self._banners))

    def _add(self, text: str, kind: str) -> Banner:
        self.dismiss(text)
        if len(self._banners) == _MOST:
            self.dismiss(next(iter(self._banners)))
        banner = self._banners[text] = Banner(kind, text)
        close = QToolButton(autoRaise=True)
        close.setIcon(icons.icon("close"))
        close.setToolTip("Dismiss")
        close.setAccessibleName("Dismiss")
        close.clicked.connect(lambda: self.dismiss(text))
        banner.row.addWidget(close)
        self._column.addWidget(banner)
        self.show()
        return banner
