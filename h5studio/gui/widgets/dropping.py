"""Files dragged in from outside."""

from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt

if TYPE_CHECKING:
    from PySide6.QtGui import QDropEvent


def dropped_files(event: "QDropEvent") -> list[Path]:
    return [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]


def may_be_data(file: Path) -> bool:
    """Whether it may be an array, a table or a folder of pictures."""
    from h5studio.formats.table import is_named_as_data  # the first tree does not wait for it

    return is_named_as_data(file) or file.is_dir()


def take_as_copy(event: "QDropEvent") -> None:
    """Never as a move, after which the file manager would delete its files."""
    event.setDropAction(Qt.DropAction.CopyAction)
    event.accept()
