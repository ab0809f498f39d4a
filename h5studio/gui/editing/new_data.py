"""Making a file, and bringing dropped arrays, tables and folders of pictures into one."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QFileDialog

from h5studio.core import paths
from h5studio.core.errors import Error, OutputExistsError
from h5studio.core.source import Source
from h5studio.edits.steps import Step
from h5studio.files.urls import is_url
from h5studio.formats.table import is_named_as_array
from h5studio.gui import intents
from h5studio.gui.editing.editor import QUICK_BYTES, Editor, Proposal
from h5studio.gui.editing.form import Form
from h5studio.gui.subject import Place
from h5studio.gui.widgets import dialogs
from h5studio.workers.calls import Call, call
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.edits import incoming, new_data
else:
    incoming = remote("h5studio.edits.incoming")
    new_data = remote("h5studio.edits.new_data")


class NewData:
    def __init__(self, editor: Editor) -> None:
        self._editor, self._workspace = editor, editor.workspace
        self._awaited: dict[Path, Callable[[Path], object]] = {}
        self._workspace.edit_requested.connect(lambda intent: self._serve(intent))
        self._workspace.file_added.connect(lambda file: self._opened(file))

    def new_file(self, near: Path | None = None, then: Callable[[Path], object] = str) -> None:
        """Ask for its name, write it empty, and open it."""
        dialogs.choose_destination(
            self._workspace.window,
            f"New File for {near.name}" if near else "New File",
            lambda file: self._create(file if file.suffix else file.with_suffix(".h5"), then),
            start=near.parent / f"{near.stem}.h5" if near else self._folder() / "new.h5",
            confirm_replace=False,
        )

    def choose_pictures(self) -> None:
        dialogs.choose_files(
            self._workspace.window,
            "Import Images",
            lambda folders: self._serve(intents.BringData(tuple(folders))),
            start=self._folder(),
            mode=QFileDialog.FileMode.Directory,
        )

    def _folder(self) -> Path:
        file = self._editor.file
        return file.parent if file and not is_url(file) else Path.home()

    def _create(self, file: Path, then: Callable[[Path], object], *, force: bool = False) -> None:
        workspace = self._workspace

        def written(_: None) -> None:
            self._awaited[file] = then
            workspace.open([file])

        def failed(error: Error) -> None:
            if not isinstance(error, OutputExistsError):
                workspace.warn_of(error)
                return
            answers = [("Replace It", lambda: self._create(file, then, force=True))]
            loss = "All that it holds would be lost."
            dialogs.ask(workspace.window, f"Replace {file.name} with an empty file?", loss, answers)

        if file in workspace.files:
            self._editor.tell(f"{file.name} is open.", "Close it first, or choose another name.")
            return
        job = workspace.backend.start(call(new_data.write_empty, file, force=force), "New File")
        job.finished.connect(written)
        job.failed.connect(failed)

    def _opened(self, file: Path) -> None:
        if then := self._awaited.pop(file, None):
            self._workspace.message.emit("Drop in a folder of images, a CSV or .npy files")
            then(file)

    def _serve(self, intent: intents.Intent) -> None:
        if not isinstance(intent, intents.BringData):
            return
        files, subject = intent.files, self._workspace.subject
        if intent.group:
            self._bring(files, intent.group)
        elif subject and subject.owner.is_writable_hdf5 and not subject.description.is_model:
            group = subject.path if subject.node.is_group else paths.parent(subject.path)
            self._bring(files, (subject.file, group))
        else:
            self.new_file(files[0], lambda file: self._bring(files, (file, paths.ROOT)))

    def _bring(self, files: Sequence[Path], place: Place) -> None:
        """Several arrays need no questions. The rest are asked about one after another."""
        if not self._editor.may_edit(place[0], adding=True):
            return
        arrays = [file for file in files if is_named_as_array(file)]
        if len(arrays) > 1:
            for file in arrays:
                check = partial(_importing, paths.join(place[1], file.stem), file)
                self._editor.propose(Proposal(place[0], check, QUICK_BYTES))
            files = [file for file in files if file not in arrays]
        if files:
            try:
                self._dialog(files[0], place).accepted.connect(
                    lambda: self._bring(files[1:], place)
                )
            except Error as error:
                self._workspace.warn_of(error)

    def _dialog(self, data: Path, place: Place) -> Form:
        from h5studio.gui.editing.import_form import ImportDialog
        from h5studio.gui.editing.picture_form import PictureDialog

        return (PictureDialog if data.is_dir() else ImportDialog)(self._editor, *place, data)


def _importing(to: str, file: Path, source: Source) -> Call[Step]:
    return call(incoming.bring, source, to, file)
