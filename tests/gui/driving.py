"""Using the window from a test, as a person would."""

import time

from PySide6.QtCore import QEvent, QMimeData, QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDragMoveEvent, QDropEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QLabel

from h5studio.files import rawfile
from h5studio.gui.widgets.dragging import DraggedObjects
from h5studio.gui.widgets.path_picker import PathTree
from h5studio.workers.calls import call

PATIENCE = 90


def wait_for(condition):
    """Run the event loop until `condition()` is true, and give its value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the window never got there"
        turn()
    return value


def turn():
    QApplication.processEvents()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    time.sleep(0.004)


def settle(workspace):
    """Wait until every request, and those that followed from it, has been answered."""
    for _ in range(3):
        wait_for(lambda: workspace.backend.is_idle)
        turn()
    if not workspace.backend.is_idle:
        settle(workspace)


def wait_until_let_go(workspace):
    """Where a file that is open cannot be replaced or deleted, wait until the reader holds none."""
    settle(workspace)
    held, lane = [rawfile.OPEN_FILES_ARE_PINNED], workspace.backend.lane(workspace)

    def is_free():
        if held[-1]:
            time.sleep(0.5)  # each question is work for the reader, which first needs a pause
            lane.ask(call(rawfile.held_open), held.append, held.append)
            settle(workspace)
        return not held[-1]

    wait_for(is_free)


def select(workspace, file, path="/"):
    """Open `file` if need be, select `path`, and give the subject."""
    workspace.go_to(file, path)
    settle(workspace)
    return workspace.subject


def drop(widget, files, at=None, actions=Qt.DropAction.CopyAction):
    """Drop files from outside onto a widget, and give what their source is told was done."""
    widget = getattr(widget, "central_area", widget)
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(str(file)) for file in files])
    return drop_data(widget, data, at, actions)


def drop_data(widget, data, at=None, actions=Qt.DropAction.CopyAction):
    at = QPointF(at or QPoint(5, 5))
    rest = actions, data, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.ShiftModifier
    for kind in QDragEnterEvent, QDragMoveEvent:
        try:
            event = kind(at, *rest)
        except TypeError:  # older releases take only a QPoint, which newer ones deprecate
            event = kind(at.toPoint(), *rest)
        QApplication.sendEvent(widget, event)
    QApplication.sendEvent(widget, event := QDropEvent(at, *rest))
    return event.dropAction()


def drag(wizard, places, onto=None):
    turn()
    drop_data(wizard, DraggedObjects(places), onto and onto.mapTo(wizard, onto.rect().center()))


def shown(parent, kind):
    """The visible widget of this class below `parent`, once there is one."""
    return wait_for(lambda: next((w for w in parent.findChildren(kind) if w.isVisible()), None))


def pick(button, value):
    """Open a picker's tree of datasets, and click one."""
    button.click()
    tree = shown(button.window(), PathTree)
    item = wait_for(lambda: next((x for x, own in tree.values.items() if own == value), None))
    at = tree.view.visualItemRect(item).center()
    QTest.mouseClick(tree.view.viewport(), Qt.MouseButton.LeftButton, pos=at)
    tree.close()


def text_of(widget):
    """Everything that the labels in a widget say."""
    labels = widget.findChildren(QLabel)
    return "\n".join(label.text() for label in labels if label.isVisibleTo(widget))


def planned(wizard):
    """Wait until a wizard shows a plan or a refusal, and give the plan or None."""
    wait_for(lambda: not wizard.is_planning)
    return wizard.plan


def finish(wizard):
    """Press a wizard's main button, wait for the end, and give the outcome or None."""
    assert planned(wizard), text_of(wizard)
    wizard.start_button.click()
    wait_for(lambda: wizard.job is None)
    return wizard.outcome
