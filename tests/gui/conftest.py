import pytest
from PySide6.QtWidgets import QWidget

from h5studio.gui import backend, theme
from h5studio.gui.workspace import Workspace
from h5studio.workers.worker import Worker


@pytest.fixture(scope="session")
def qapp_args():
    return ["h5studio", "-style", "fusion"]


@pytest.fixture(autouse=True)
def jobs_at_full_priority(monkeypatch):
    """A job gives way to all other work, so on a busy machine a test would mostly wait for it."""
    monkeypatch.setattr(backend, "Worker", lambda background, **rest: Worker(**rest))


@pytest.fixture
def workspace(qtbot):
    """A workspace with a real reader process, and no window around it."""
    theme.apply("light")
    owner = QWidget()
    qtbot.addWidget(owner)
    workspace = Workspace(owner)
    yield workspace
    workspace.backend.close()


@pytest.fixture
def bare_window(qtbot):
    """The real main window with its tree and actions, as it is before the views are built."""
    from h5studio.gui.shell.window import MainWindow

    theme.apply("light")
    window = MainWindow()
    window.show()
    window.add_tree()
    list(window.add_actions())
    yield window
    window.workspace.guard = lambda files, purpose, proceed: proceed()
    window.workspace.backend.close()
    window.close()
    window.deleteLater()


@pytest.fixture
def window(bare_window):
    """The real main window, ready for use."""
    list(bare_window.add_views())
    return bare_window
