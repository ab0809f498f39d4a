"""Files dragged in from outside."""

from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt

if TYPE_CHECKING:
    from PySide6.QtGui import QDropEvent


def dropped_files(event: "QDropEvent") -> list[Path]:
    return [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]


def take_as_copy(event: "QDropEvent") -> None:
    """Never as a move, after which the file manager would delete its files."""
    event.setDropAction(Qt.DropAction.CopyAction)
    event.accept()
