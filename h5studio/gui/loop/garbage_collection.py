"""Garbage collection, kept in the window's thread.

Python collects in whichever thread happens to allocate. A Qt object destroyed in a worker thread
can crash the program, so the application turns that off and runs this instead.
"""

import gc

from PySide6.QtCore import QObject, QTimer

_PERIOD_MS = 1000
_TICKS_PER_FULL_COLLECTION = 20


class Collector(QTimer):
    def __init__(self, parent: QObject) -> None:
        super().__init__(parent, interval=_PERIOD_MS)
        self._ticks = 0
        self.timeout.connect(self._collect)

    def _collect(self) -> None:
        if gc.get_count()[0] > gc.get_threshold()[0]:
            self._ticks += 1
            gc.collect(1 if self._ticks % _TICKS_PER_FULL_COLLECTION else 2)
