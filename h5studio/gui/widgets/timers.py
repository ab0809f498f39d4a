"""Doing something once a run of events has come to rest."""

from collections.abc import Callable

from PySide6.QtCore import QObject, QTimer


def delayed(owner: QObject, milliseconds: int, act: Callable[[], object]) -> QTimer:
    """`act` follows the last `start` by this long."""
    timer = QTimer(owner, singleShot=True, interval=milliseconds)
    timer.timeout.connect(act)
    return timer
