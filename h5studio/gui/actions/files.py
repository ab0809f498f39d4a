"""The File menu, apart from saving."""

from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QMenu

from h5studio.core.errors import Error
from h5studio.files import demo
from h5studio.files.urls import is_url
from h5studio.gui.actions.action import FILE, Action
from h5studio.gui.actions.opening import Opener
from h5studio.gui.settings import Settings
from h5studio.gui.widgets import dialogs
from h5studio.gui.widgets.labels import menu_text
from h5studio.gui.widgets.url_dialog import UrlDialog
from h5studio.gui.workspace import Workspace


class FileActions:
    def __init__(self, workspace: Workspace, opener: Opener, settings: Settings) -> None:
        self._workspace, self._opener, self._settings = workspace, opener, settings

    def actions(self) -> list[Action]:
        workspace = self._workspace
        return [
            Action("open", "&Open…", "File/1", self.choose, "Open files", "Ctrl+O", "open"),
            Action(
                "open-folder",
                "Open &Folder…",
                "File/1",
                lambda: self.choose(QFileDialog.FileMode.Directory),
                tip="Open a training run, a Hugging Face model, a SavedModel or a set of parts",
                shortcut="Ctrl+Shift+O",
            ),
            Action(
                "open-url",
                "Open &URL…",
                "File/1",
                lambda: UrlDialog(workspace.window, self._opener.open).open(),
                tip="Look into a file on a server without downloading it",
                shortcut="Ctrl+U",
            ),
            Action("samples", "Open the Sa&mples", "File/1", self.open_samples),
            Action(
                "reload",
                "Re&load",
                "File/4",
                self._reload,
                tip="Read the file again from disk",
                shortcut="F5 | Ctrl+R",
                icon="reload",
                enabled=lambda: bool(workspace.selection),
            ),
            Action(
                "close",
                "&Close File",
                "File/4",
                lambda: self._close(workspace.selected_files),
                shortcut="Ctrl+W",
                icon="close",
                enabled=lambda: bool(workspace.selection),
                context=FILE,
            ),
            Action(
                "close-all",
                "Close All Fil&es",
                "File/4",
                lambda: self._close(list(workspace.files)),
                shortcut="Ctrl+Shift+W",
                enabled=lambda: bool(workspace.files),
            ),
            Action("quit", "&Quit", "File/5", workspace.window.close, shortcut="Ctrl+Q"),
        ]

    def choose(self, mode: QFileDialog.FileMode = QFileDialog.FileMode.ExistingFiles) -> None:
        start = next((file.parent for file in self._settings.recent if not is_url(file)), None)
        window = self._workspace.window
        dialogs.choose_files(window, "Open", self._opener.open, start=start, mode=mode)

    def open_samples(self) -> None:
        try:
            self._opener.open(demo.working_copies())
        except Error as error:
            self._workspace.warn_of(error)

    def recent_menu(self) -> QMenu:
        menu = QMenu("Open &Recent", self._workspace.window)
        menu.aboutToShow.connect(lambda: self._fill_recent(menu))
        return menu

    def _fill_recent(self, menu: QMenu) -> None:
        menu.clear()
        for file in self._settings.recent:
            action = menu.addAction(menu_text(f"{file.name}   –   {file.parent}"))
            action.triggered.connect(lambda _=False, file=file: self._opener.open([file]))
        menu.addSeparator()
        clear = menu.addAction("&Clear the List")
        clear.setEnabled(bool(self._settings.recent))
        clear.triggered.connect(lambda: self._settings.update(recent=[]))

    def _reload(self) -> None:
        for file in self._workspace.selected_files:
            if file in self._workspace.files:
                self._workspace.backend.release(file)
                self._workspace.reload(file)
                if self._workspace.files[file].has_outdated_edits():
                    self._ask_to_take_edits_over(file)

    def _ask_to_take_edits_over(self, file: Path) -> None:
        window = self._workspace.window
        if not file.exists():
            advice = "Save As writes it again, with your edits."
            dialogs.ask(window, f"{file.name} was moved or deleted.", advice, [], cancel="OK")
            return
        dialogs.ask(
            window,
            f"Take your unsaved edits over to the new contents of {file.name}?",
            "It has changed on disk, so the same names and rows may now hold other values. "
            "To keep the file as you edited it, cancel and use Save As.",
            [("Take Them Over", lambda: self._workspace.reload(file, even_if_edited=True))],
        )

    def _close(self, files: list[Path]) -> None:
        self._workspace.when_saved(files, "closing", lambda: self._workspace.close(*files))
