"""macOS delivers double-clicked files as events, one for each."""

from pathlib import Path

from PySide6.QtCore import QEvent, QObject, Signal
from PySide6.QtGui import QFileOpenEvent

from h5studio.gui.widgets.timers import delayed


class FileOpenFilter(QObject):
    files_received = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._files: list[Path] = []
        self._gather = delayed(self, 100, self._pass_on)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if not isinstance(event, QFileOpenEvent):
            return False
        self._files.append(Path(event.file()))
        self._gather.start()
        return True

    def _pass_on(self) -> None:
        files, self._files = self._files, []
        self.files_received.emit(files)
