"""Asking for the URL of a file."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtWidgets import QDialogButtonBox, QLineEdit, QWidget

from h5studio.core.errors import Error
from h5studio.files.urls import is_url, locate
from h5studio.gui.widgets.boxes import SPRING, vbox
from h5studio.gui.widgets.buttons import named
from h5studio.gui.widgets.dialogs import Dialog, make_primary
from h5studio.gui.widgets.labels import Banner, Label, sentence

_ABOUT = (
    "The file opens read-only, and only what you look at is fetched. "
    "A password or token in the URL is neither shown nor remembered."
)


class UrlDialog(Dialog):
    def __init__(self, parent: QWidget, chosen: Callable[[list[Path]], object]) -> None:
        super().__init__(parent, "Open URL")
        self._chosen = chosen
        self.setMinimumWidth(560)
        self.field = named(QLineEdit(placeholderText="https://, s3:// or gs://"), "URL")
        self.problem = Banner("error")
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        make_primary(buttons.addButton("Open", QDialogButtonBox.ButtonRole.AcceptRole))
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        about = Label(_ABOUT, "muted", wrap=True)
        vbox(self.field, about, self.problem, SPRING, buttons, on=self, gap=10)

    def accept(self) -> None:
        text = self.field.text().strip().strip("\"'<>")
        try:
            if not is_url(text):
                raise Error("this is not a URL", advice="Start it with https://, s3:// or gs://")
            url = locate(text)
        except Error as error:
            self.problem.set_text(sentence(error.explanation))
            self.resize(self.width(), max(self.height(), self.heightForWidth(self.width())))
            return
        self._chosen([url])
        super().accept()
