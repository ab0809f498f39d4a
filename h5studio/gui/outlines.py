"""The author's names for each open model, and whether the tree shows them."""

from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from h5studio.core.outline import Outline
from h5studio.core.records import Document
from h5studio.gui.backend import Backend, Lane
from h5studio.workers.calls import call, opened
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.models import outline
else:
    outline = remote("h5studio.models.outline")

_FEW_OBJECTS = 5000  # more would keep the reader from the rows in view
_NONE = Outline()


class Outlines(QObject):
    changed = Signal(object)  # Path: its names were read, or its layout was switched
    held_back = Signal(object)  # Path: its names came when the stored rows were already in use

    def __init__(self, backend: Backend) -> None:
        super().__init__(backend)
        self._backend = backend
        self._read: dict[Path, Outline] = {}
        self._asked: dict[Path, tuple[Document, Lane]] = {}
        self._as_stored: set[Path] = set()
        self.browsed: set[Path] = set()

    def of(self, file: Path) -> Outline:
        """Empty until it is read, and for a file that is no model."""
        return self._read.get(file, _NONE)

    def shown(self, file: Path) -> Outline:
        """Empty while the tree has the stored layout."""
        return _NONE if file in self._as_stored else self.of(file)

    def is_reading(self, file: Path) -> bool:
        return file in self._asked and self._asked[file][1].is_busy

    def show_stored(self, file: Path, is_wanted: bool) -> None:
        (self._as_stored.add if is_wanted else self._as_stored.discard)(file)
        self.changed.emit(file)

    def read(self, document: Document) -> None:
        file = document.file
        known, lane = self._asked.get(file) or (None, self._backend.lane(self))
        if known is document:
            return
        self._asked[file] = document, lane

        def take(found: Outline | None) -> None:
            if found and not self.of(file) and (found.is_as_stored or file in self.browsed):
                self._as_stored.add(file)
                if not found.is_as_stored:
                    self.held_back.emit(file)
            if found or self.of(file):
                self._read[file] = found or _NONE
                self.changed.emit(file)

        def answered(found: Outline | None) -> None:
            if found is None:
                lane.scan(call(outline.read_outline, opened(document)), take, lambda _: take(None))
            else:
                take(found)

        # What cannot be read as a model stays as it is stored, and its Overview says why.
        question = call(outline.read_outline, opened(document), _FEW_OBJECTS)
        lane.ask(question, answered, lambda _: take(None))

    def refresh(self, document: Document) -> None:
        if document.file in self._asked:
            self.read(document)

    def forget(self, file: Path) -> None:
        if asked := self._asked.pop(file, None):
            asked[1].cancel()
            asked[1].deleteLater()
        self._read.pop(file, None)
        self._as_stored.discard(file)
        self.browsed.discard(file)
