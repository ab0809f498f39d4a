"""The View and Help menus."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QApplication

from h5studio import __version__
from h5studio.desktop import registration
from h5studio.gui import theme
from h5studio.gui.actions import command_palette, shortcut_list
from h5studio.gui.actions.action import Action
from h5studio.gui.actions.bars import Bars
from h5studio.gui.settings import Settings
from h5studio.gui.widgets import dialogs
from h5studio.gui.widgets.panes import Panes
from h5studio.gui.workspace import Workspace
from h5studio.workers.calls import call

_ABOUT = (
    "A viewer and editor for HDF5 files and model weights.\n\n"
    "It is built on HDF5, h5py, NumPy, Qt (through PySide6, under the LGPL) and pyqtgraph."
)
_THEMES = {"system": "&System Theme", "light": "&Light Theme", "dark": "&Dark Theme"}


class ApplicationActions:
    def __init__(
        self, workspace: Workspace, settings: Settings, bars: Bars, view_title: Callable[[], str]
    ) -> None:
        self._view_title = view_title
        self._workspace, self._settings, self._bars = workspace, settings, bars
        self._registering = workspace.backend.lane(workspace)

    def actions(self, panes: Panes) -> list[Action]:
        window, details = self._workspace.window, panes.right
        return [
            Action(
                "palette",
                "&Command Palette…",
                "View/1",
                lambda: command_palette.CommandPalette(window, self._bars).open(),
                tip="Find any command by name",
                shortcut="Ctrl+Shift+P | Ctrl+K",
            ),
            Action(
                "details",
                "Details &Panel",
                "View/1",
                panes.toggle_details,
                tip="Show or hide statistics, attributes and storage",
                shortcut="F9",
                checked=lambda: not details.isHidden(),
            ),
            Action(
                "next-pane",
                "Next Pan&e",
                "Go/4",
                panes.focus_next,
                tip="Move the keyboard between the tree, the view and the details",
                shortcut="F6",
                enabled=lambda: bool(self._workspace.files),
            ),
            *(
                Action(
                    f"theme-{mode}",
                    title,
                    "View/2/&Theme",
                    partial(self._set_theme, mode),
                    checked=partial(self._is_theme, mode),
                )
                for mode, title in _THEMES.items()
            ),
            Action(
                "register",
                "Open Files by &Double-Click",
                "Tools/4/File T&ypes",
                partial(self._change_registration, registration.register),
                tip="Add the launcher, icon and file types for your user",
            ),
            Action(
                "unregister",
                "Stop &Opening Files by Double-Click",
                "Tools/4/File T&ypes",
                partial(self._change_registration, registration.unregister),
                tip="Remove the launcher, icon and file types again",
            ),
            Action(
                "manual",
                "&Manual",
                "Help",
                self._show_manual,
                tip="Read and search the help, from the page for what is on screen",
                shortcut="F1",
                in_any_window=True,
            ),
            Action(
                "shortcuts",
                "&Keyboard Shortcuts",
                "Help",
                lambda: shortcut_list.show_shortcuts(window, self._bars),
                shortcut="Ctrl+/",
            ),
            Action("about", "&About H5 Studio", "Help", self._about),
        ]

    def _show_manual(self) -> None:
        from h5studio.gui.manual import pages
        from h5studio.gui.manual.window import Manual

        window, active = self._workspace.window, QApplication.activeWindow()
        if isinstance(active, Manual):
            return
        topic = (active and active.objectName()) or self._view_title()
        opened = (each for each in window.findChildren(Manual) if each.isVisible())
        manual = next(opened, None) or Manual(window)
        manual.show()
        manual.query.clear()
        manual.go_to(pages.TOPICS.get(topic, pages.START))
        manual.raise_()
        manual.activateWindow()

    def _is_theme(self, mode: str) -> bool:
        return self._settings.get("theme", "system") == mode

    def _set_theme(self, mode: str) -> None:
        self._settings.update(theme=mode)
        theme.apply(mode)

    def _change_registration(self, change: Callable[[], str]) -> None:
        self._registering.scan(call(change), self._workspace.message.emit, self._workspace.warn_of)

    def _about(self) -> None:
        window = self._workspace.window
        box = dialogs.ask(window, f"H5 Studio {__version__}", _ABOUT, [], cancel="Close")
        box.setIconPixmap(window.windowIcon().pixmap(64))
