"""Finishing the window once its tree is up, without stalling it."""

import contextlib
import gc
import importlib
import threading
import time
from collections.abc import Iterator, Sequence

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtGui import QGuiApplication, QPixmapCache

from h5studio.gui import icons
from h5studio.gui.shell.window import MainWindow
from h5studio.gui.widgets.timers import delayed

_FOR_ACTIONS = (
    *("widgets.number_fitting", "widgets.buttons", "widgets.labels"),
    *("widgets.report_view", "actions.command_palette", "widgets.controls"),
    *("widgets.dialogs", "actions.bars", "actions.files", "actions.application", "shell.finding"),
    *("widgets.faults", "editing.panel", "editing.saving", "editing.editor", "actions.editing"),
    *("actions.navigation", "shell.status_bar", "shell.watching", "widgets.focus_ring"),
)
# All that pyqtgraph uses.
_QT_MODULES = ("Core", "Gui", "Widgets", "Svg", "OpenGL", "OpenGLWidgets", "Test")
# Importing these takes a third of a second, so a thread does it.
_FOR_VIEWS = (
    "shell.details",
    "plots.histogram",
    "views.model.overview",
    "views.group",
    *(f"views.{name}" for name in ("pane", "heatmap", "line", "table", "gallery")),
)
_WIZARDS = "split merge average convert export extract append select repack transplant fuel"
_FOR_LATER = (*(f"wizards.{name}" for name in _WIZARDS.split()), "compare.window")
_FOR_THE_READER = (
    "analysis.stats",
    *(f"analysis.previews.{name}" for name in ("tiles", "lines", "cells", "pictures")),
)
# Each dialog leaves pictures of its controls in Qt's cache, which would grow to 10 MB.
_PIXMAP_CACHE_KB = 1024
_HEAD_START_MS = 250
_TURN_MS = 2
_STEP_SECONDS = 0.008


def build_qt_classes() -> Iterator[None]:
    """PySide builds each class when it is first named, and crashes if another thread meets one half
    built. So all are built here, in the window's thread, before any other imports Qt code."""
    began = time.monotonic()
    for name in _QT_MODULES:
        module = importlib.import_module(f"PySide6.Qt{name}")
        for member in dir(module):
            getattr(module, member)
            if time.monotonic() - began > _STEP_SECONDS:
                yield
                began = time.monotonic()


class Startup(QObject):
    finished = Signal()

    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._window = window
        self._thread: threading.Thread | None = None
        self._steps = self._finish_window()
        turns = window.workspace.backend.turns
        self._turns = delayed(self, _TURN_MS, lambda: turns.soon(self._step))
        # The first rows of the tree should not have to share the interpreter with the imports.
        window.tree.rows.first_listed.connect(lambda: QTimer.singleShot(20, self, self._begin))
        QTimer.singleShot(0 if window.central_area.welcome else _HEAD_START_MS, self, self._begin)

    def wait(self) -> None:
        if self._thread:
            self._thread.join()

    def _begin(self) -> None:
        self._turns.start()

    def _step(self) -> None:
        if next(self._steps, self) is not self:
            self._turns.start()

    def _finish_window(self) -> Iterator[None]:
        QGuiApplication.setWindowIcon(icons.icon("h5studio", size=48))
        QPixmapCache.setCacheLimit(_PIXMAP_CACHE_KB)
        self._window.workspace.backend.preload(*_FOR_THE_READER)
        for module in _FOR_ACTIONS:
            importlib.import_module(f"h5studio.gui.{module}")
            yield
        yield from self._window.add_actions()
        yield
        yield from build_qt_classes()
        yield from self._import(_FOR_VIEWS)
        # What exists now lives as long as the program; collections need not look at it again.
        gc.freeze()
        yield from self._window.add_views()
        yield
        self.finished.emit()
        from h5studio.gui.views.catalog import VIEWS

        yield from self._import([*(f"views.{spec.module}" for spec in VIEWS), *_FOR_LATER])

    def _import(self, modules: Sequence[str]) -> Iterator[None]:
        def work() -> None:
            # A failure comes again in the window's thread, which reports it.
            with contextlib.suppress(Exception):
                for module in modules:
                    importlib.import_module(f"h5studio.gui.{module}")

        self._thread = threading.Thread(target=work, name="h5studio-imports")
        self._thread.start()
        while self._thread.is_alive():
            yield
