"""Rows dragged from the tree."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import QMimeData

OBJECTS = "application/x-h5studio-objects"


class DraggedObjects(QMimeData):
    """Another program sees only its type."""

    def __init__(self, places: Sequence[tuple[Path, str]]) -> None:
        super().__init__()
        self.places = [*places]
        self.setData(OBJECTS, b"")
