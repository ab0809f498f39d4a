"""The command that does what a wizard is about to do."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QLineEdit

from h5studio.files import session
from h5studio.gui import icons, theme


def command_text(words: Sequence[str | Path]) -> str:
    return session.shell_line(["h5studio", *map(str, words)])


class CommandLine(QLineEdit):
    def __init__(self) -> None:
        super().__init__(readOnly=True, maxLength=1 << 24, placeholderText="The same as a command")
        self.setFont(theme.fixed_font())
        self.setAccessibleName("Equivalent command")
        self.setToolTip("The same job on the command line")
        self.addAction(icons.icon("terminal"), QLineEdit.ActionPosition.LeadingPosition)
        copy = self.addAction(icons.icon("copy"), QLineEdit.ActionPosition.TrailingPosition)
        copy.setToolTip("Copy the command")
        copy.triggered.connect(lambda: QGuiApplication.clipboard().setText(self.text()))

    def set_words(self, words: Sequence[str | Path]) -> None:
        self.setText(command_text(words) if words else "")
        self.setCursorPosition(0)
