import time

import pytest
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QWidget

from h5studio.gui.loop.turns import Turns
from tests.gui.driving import wait_for


class Window(QWidget):
    def __init__(self):
        super().__init__()
        self.log = []
        self.turns = Turns(self)
        self.turns.pace(self)

    def paintEvent(self, event):
        self.log.append("paint")

    def work(self, name, seconds=0.006):
        self.update()
        QTimer.singleShot(1, lambda: self.log.append("other"))
        time.sleep(seconds)
        self.log.append(name)


@pytest.fixture
def window(qtbot):
    qtbot.addWidget(window := Window())
    window.show()
    wait_for(lambda: window.log and window.turns.is_idle)
    window.log.clear()
    return window


def test_other_events_come_between_long_tasks_and_their_paint(window):
    window.turns.soon(lambda: window.work("build"))
    window.turns.soon(lambda: window.work("fill"))
    wait_for(lambda: window.turns.is_idle)
    assert window.log[:2] == ["build", "other"]
    assert window.log[-3:] == ["fill", "other", "paint"]


def test_endless_work_does_not_keep_the_window_unpainted(window):
    def again():
        if "paint" not in window.log:
            window.work("work")
            window.turns.soon(again)

    window.turns.soon(again)
    wait_for(lambda: window.turns.is_idle)
    assert window.log.count("paint") == 1


def test_a_task_that_raises_does_not_stop_the_rest(qtbot, window):
    with qtbot.captureExceptions() as raised:
        window.turns.soon(lambda: 1 / 0)
        window.turns.soon(lambda: window.log.append("next"))
        wait_for(lambda: window.turns.is_idle)
    assert window.log == ["next"] and raised[0][0] is ZeroDivisionError
