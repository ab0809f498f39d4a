"""Starting and ending the application. Imports wait for the first paint; see `window`."""

from __future__ import annotations

import builtins
import os
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING

from PySide6.QtCore import QDir, QtMsgType, qInstallMessageHandler
from PySide6.QtWidgets import QApplication

from h5studio.files import session

if TYPE_CHECKING:
    from h5studio.gui.shell.single_instance import Instance
    from h5studio.gui.shell.window import MainWindow
    from h5studio.workers.process import ChildProcess

# The window's thread takes the interpreter lock for every call from Qt. While another thread is
# busy it waits this long each time, and the default of 5 ms adds up to visible pauses.
_SWITCH_SECONDS = 0.0002
_LONGEST_WAIT_FOR_PAINT = 0.05


def run(
    files: list[Path], reader: ChildProcess, *, new_window: bool, on_fatal: Callable[[str], None]
) -> int:
    # For its `__feature__`, unused here, PySide would read the source of all that is imported.
    builtins.__import__ = getattr(builtins, "__orig_import__", builtins.__import__)
    from h5studio.gui.shell.single_instance import Instance
    from h5studio.gui.shell.window import MainWindow

    app = _create_application(on_fatal)
    is_alone = new_window or app.platformName() == "offscreen"
    folder = None if is_alone else session.private_folder(QDir.tempPath())
    instance = Instance(folder) if folder else None
    if instance and instance.hand_over(files):
        return 0
    try:
        window = MainWindow()
        if os.environ.get("H5STUDIO_THEME", window.settings.get("theme", "")) == "dark":
            _dress(window)
        window.show()
        if not session.FILES_ARRIVE_AS_EVENTS:  # which would have nowhere to go yet
            _paint(app, window)
        return _carry_on(app, window, files, reader, instance) if window.isVisible() else 0
    finally:
        if instance:
            instance.close()


def _create_application(on_fatal: Callable[[str], None]) -> QApplication:
    """Qt aborts if it cannot reach the display; say why, and end with the usual status."""
    messages: list[str] = []

    def collect(kind: QtMsgType, _: object, message: str) -> None:
        messages.append(message)
        if kind == QtMsgType.QtFatalMsg:
            on_fatal(messages[0].strip())
            os._exit(2)

    qInstallMessageHandler(collect)
    app = QApplication(["h5studio", "-style", "fusion"])
    qInstallMessageHandler(None)
    app.setApplicationName("h5studio")
    app.setDesktopFileName("h5studio")
    return app


def _paint(app: QApplication, window: MainWindow) -> None:
    deadline = time.monotonic() + _LONGEST_WAIT_FOR_PAINT
    while not window.is_painted and time.monotonic() < deadline:
        time.sleep(0.001)
        app.processEvents()


def _dress(window: MainWindow) -> None:
    from h5studio.gui import theme

    theme.apply(window.settings.get("theme", "system"))


def _carry_on(
    app: QApplication,
    window: MainWindow,
    files: list[Path],
    reader: ChildProcess,
    instance: Instance | None,
) -> int:
    from h5studio.gui.loop.garbage_collection import Collector
    from h5studio.gui.shell.startup import Startup

    def come_forward(received: list[Path]) -> None:
        if window.isMinimized():
            window.showNormal()
        window.raise_()
        window.activateWindow()
        window.open_files(received)

    def report(kind: type[BaseException], error: BaseException, _: TracebackType | None) -> None:
        from h5studio.gui.widgets import faults

        faults.report_exception(window, error)

    sys.setswitchinterval(_SWITCH_SECONDS)
    _dress(window)
    window.add_tree(reader, files)
    window.closed.connect(lambda: app.exit(0))
    sys.excepthook = report
    startup = Startup(window)
    # Until then there is little garbage, and many new objects to look through.
    startup.finished.connect(Collector(app).start)
    startup.finished.connect(
        lambda: app.styleHints().colorSchemeChanged.connect(lambda: _dress(window))
    )
    if instance:
        startup.finished.connect(instance.listen)
        instance.files_received.connect(come_forward)
    if session.FILES_ARRIVE_AS_EVENTS:
        from h5studio.gui.shell.file_open_event import FileOpenFilter

        app.installEventFilter(events := FileOpenFilter(window))
        events.files_received.connect(come_forward)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: app.exit(128 + number))
    try:
        return app.exec()
    finally:
        window.workspace.backend.close()
        startup.wait()
