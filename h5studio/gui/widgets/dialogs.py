"""Small dialogs. None of them blocks: each calls back with its answer."""

from collections.abc import Callable, Sequence
from pathlib import Path

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import (
    QDialog,
    QDialogButtonBox,
    QFileDialog,
    QMenu,
    QMessageBox,
    QPushButton,
    QWidget,
)

from h5studio.core.text import printable
from h5studio.files.urls import is_url
from h5studio.formats.table import NAME_PATTERNS
from h5studio.gui import icons
from h5studio.gui.widgets.boxes import Part, vbox
from h5studio.gui.widgets.labels import menu_text, sentence

DATA_FILES = f"HDF5 files and model weights ({' '.join(NAME_PATTERNS)});;All files (*)"
ANY_FILE = "All files (*)"


def choose_files(
    parent: QWidget,
    title: str,
    chosen: Callable[[list[Path]], object],
    *,
    start: Path | None = None,
    kinds: str = DATA_FILES,
    mode: QFileDialog.FileMode = QFileDialog.FileMode.ExistingFiles,
) -> QFileDialog:
    dialog = _file_dialog(parent, title, start, kinds, chosen)
    dialog.setFileMode(mode)
    dialog.open()
    return dialog


def choose_destination(
    parent: QWidget,
    title: str,
    chosen: Callable[[Path], object],
    *,
    start: Path | None = None,
    kinds: str = ANY_FILE,
    confirm_replace: bool = True,
) -> QFileDialog:
    dialog = _file_dialog(parent, title, start, kinds, lambda files: chosen(files[0]))
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setOption(QFileDialog.Option.DontConfirmOverwrite, not confirm_replace)
    dialog.open()
    return dialog


def _file_dialog(
    parent: QWidget,
    title: str,
    start: Path | None,
    kinds: str,
    chosen: Callable[[list[Path]], object],
) -> QFileDialog:
    dialog = QFileDialog(parent, title, "" if is_url(start) else str(start or ""), kinds)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.accepted.connect(lambda: chosen([Path(name) for name in dialog.selectedFiles()]))
    return dialog


class Dialog(QDialog):
    """It is deleted when it closes."""

    def __init__(self, parent: QWidget, title: str, size: tuple[int, int] | None = None) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle(title)
        if size:
            self.resize(*size)

    def close_button(self) -> QDialogButtonBox:
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
        buttons.rejected.connect(self.reject)
        return buttons

    def present(self, *parts: Part) -> None:
        vbox(*parts, on=self)
        self.show()


def passing_menu(parent: QWidget) -> QMenu:
    """It is deleted when it closes."""
    menu = QMenu(parent)
    menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    return menu


def make_primary(button: QPushButton) -> None:
    button.setProperty("role", "primary")
    button.style().unpolish(button)
    button.style().polish(button)


def ask(
    parent: QWidget,
    question: str,
    explanation: str,
    answers: Sequence[tuple[str, Callable[[], object]]],
    *,
    cancel: str = "Cancel",
) -> QMessageBox:
    """Offer some answers, the first being the default, and a way out that does nothing."""
    box = QMessageBox(parent)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    box.setWindowTitle("H5 Studio")
    sign = icons.icon("note", "accent", 32) if answers else icons.icon("warning", "warning", 32)
    box.setIconPixmap(sign.pixmap(QSize(32, 32), parent.devicePixelRatioF()))
    # One text, because only the main one can be told that it is not markup.
    box.setTextFormat(Qt.TextFormat.PlainText)
    text = f"{question}\n\n{sentence(explanation)}".strip()
    box.setText(printable(text, keep_lines=True, limit=2000))
    choices = {
        box.addButton(menu_text(title), QMessageBox.ButtonRole.AcceptRole): then
        for title, then in answers
    }
    way_out = box.addButton(cancel, QMessageBox.ButtonRole.RejectRole)
    box.setEscapeButton(way_out)
    box.setDefaultButton(next(iter(choices), way_out))
    make_primary(box.defaultButton())
    for button, then in choices.items():
        button.clicked.connect(lambda _=False, then=then: then())
    box.open()
    return box
