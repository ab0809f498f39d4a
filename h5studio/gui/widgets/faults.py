"""A fault in H5 Studio itself: a report to copy, while the window and its edits live on."""

import platform
import sys
import traceback

import PySide6
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QDialogButtonBox, QPlainTextEdit, QWidget

from h5studio import __version__
from h5studio.core.errors import Error, UnexpectedError
from h5studio.core.text import printable
from h5studio.gui import theme
from h5studio.gui.widgets.dialogs import Dialog
from h5studio.gui.widgets.labels import Banner


class FaultDialog(Dialog):
    def __init__(self, parent: QWidget, details: str) -> None:
        super().__init__(parent, "Unexpected error", (720, 420))
        versions = (
            f"H5 Studio {__version__}, Python {platform.python_version()}, "
            f"PySide6 {PySide6.__version__}, {platform.platform()}"
        )
        self.report = printable(f"{versions}\n\n{details}", keep_lines=True)
        text = QPlainTextEdit(readOnly=True, plainText=self.report)
        text.setFont(theme.fixed_font())
        text.setAccessibleName("Error report")
        buttons = self.close_button()
        copy = buttons.addButton("Copy report", QDialogButtonBox.ButtonRole.ActionRole)
        copy.clicked.connect(lambda: QGuiApplication.clipboard().setText(self.report))
        summary = (
            "Something went wrong in H5 Studio. Your files and unsaved edits are as they were, "
            "and you can go on working. Please pass this report to the maintainers."
        )
        self.present(Banner("error", summary), (text, 1), buttons)


def report(parent: QWidget, details: str) -> None:
    # A fault in painting would otherwise raise a dialog on every frame.
    if not any(dialog.isVisible() for dialog in parent.findChildren(FaultDialog)):
        FaultDialog(parent, details)


def report_if_unexpected(parent: QWidget, error: Error) -> None:
    if isinstance(error, UnexpectedError):
        report(parent, f"{error}\n\n{error.details}")


def report_exception(window: QWidget, error: BaseException) -> None:
    """For one that escaped from a slot or an event handler."""
    details = "".join(traceback.format_exception(error))
    if sys.stderr:
        print(printable(details, keep_lines=True), file=sys.stderr)
    report(window, details)
