"""Spreading the window's work over turns of the event loop, so that no two parts make one pause."""

import time
from collections import deque
from collections.abc import Callable

from PySide6.QtCore import QCoreApplication, QEvent, QObject, QTimer

_TURN_SECONDS = 0.004
_LONGEST_UNPAINTED_SECONDS = 0.1


class Turns(QObject):
    """Tasks run in order. A paint waits for them, so that what they build appears all at once."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._tasks: deque[Callable[[], object]] = deque()
        self._unpainted: dict[QObject, float] = {}  # windows, and since when
        self._painting: QObject | None = None
        self._due = 0.0
        self._has_given_way = False
        self._timer = QTimer(self, singleShot=True, interval=0)
        self._timer.timeout.connect(self._turn)

    @property
    def is_idle(self) -> bool:
        return not (self._tasks or self._unpainted)

    def soon(self, task: Callable[[], object]) -> None:
        self._tasks.append(task)
        self._wake()

    def clear(self) -> None:
        self._tasks.clear()

    def pace(self, window: QObject) -> None:
        """Give a window's paints their own turns. Qt would paint straight after the work."""
        window.installEventFilter(self)

    def paint(self, window: QObject) -> None:
        """Paint now whatever has changed. `repaint` would wait for its turn."""
        self._unpainted.pop(window, None)
        self._painting = window
        try:
            QCoreApplication.sendEvent(window, QEvent(QEvent.Type.UpdateRequest))
        finally:
            self._painting = None

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() != QEvent.Type.UpdateRequest or watched is self._painting:
            return False
        self._unpainted.setdefault(watched, time.monotonic())
        self._wake()
        return True

    def _wake(self) -> None:
        if not self._timer.isActive():
            self._start()

    def _start(self) -> None:
        self._due = time.monotonic()
        self._timer.start()

    def _turn(self) -> None:
        now = time.monotonic()
        # If this comes late, other work has had this turn. Once, or that could go on for ever.
        self._has_given_way = now - self._due > _TURN_SECONDS and not self._has_given_way
        self._start()  # beforehand too, as a task may raise or run a dialog
        if not self._has_given_way:
            self._work(now)
        if self.is_idle:
            self._timer.stop()
        else:
            self._start()  # behind the timers that fell due meanwhile

    def _work(self, now: float) -> None:
        for window, since in self._unpainted.items():
            if not self._tasks or now - since > _LONGEST_UNPAINTED_SECONDS:
                self.paint(window)
                return
        while self._tasks and time.monotonic() < now + _TURN_SECONDS:
            self._tasks.popleft()()
