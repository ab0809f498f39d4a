"""What is open and what is selected. Every part of the window watches this and nothing else."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QWidget

from h5studio.analysis.listing import open_summary
from h5studio.core import paths
from h5studio.core.errors import Error, NotFoundError
from h5studio.core.outline import Entry, Outline, is_stored
from h5studio.core.records import Document, FileInfo, Kind, Node
from h5studio.core.regions import Region
from h5studio.files.stamps import Stamp
from h5studio.files.urls import is_url
from h5studio.gui.backend import Backend, Lane
from h5studio.gui.runs.open_runs import Runs
from h5studio.gui.subject import UNREADABLE, OpenFile, Place, Subject, is_same_place
from h5studio.workers.calls import call, opened
from h5studio.workers.process import ChildProcess
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.analysis import describe as describing
    from h5studio.analysis.describe import Description
    from h5studio.analysis.previews.orders import Order
    from h5studio.edits.forms import Cells
    from h5studio.models import outline as outlining
else:
    describing = remote("h5studio.analysis.describe")
    outlining = remote("h5studio.models.outline")

_FEW_OBJECTS = 5000  # more would keep the reader from the rows in view
_NONE = Outline()

Guard = Callable[[Sequence[Path], str, Callable[[], object]], object]


class Outlines(QObject):
    """The author's names for each open model, and whether the tree shows them."""

    changed = Signal(object)  # Path: its names were read, or its layout was switched
    held_back = Signal(object)  # Path: its names came when the stored rows were already in use

    def __init__(self, backend: Backend) -> None:
        super().__init__(backend)
        self._backend = backend
        self._read: dict[Path, Outline] = {}
        self._asked: dict[Path, tuple[Document, Lane]] = {}
        self._as_stored: set[Path] = set()
        self.browsed: set[Path] = set()

    def of(self, file: Path) -> Outline:
        """Empty until it is read, and for a file that is no model."""
        return self._read.get(file, _NONE)

    def shown(self, file: Path) -> Outline:
        """Empty while the tree has the stored layout."""
        return _NONE if file in self._as_stored else self.of(file)

    def is_reading(self, file: Path) -> bool:
        return file in self._asked and self._asked[file][1].is_busy

    def show_stored(self, file: Path, is_wanted: bool) -> None:
        (self._as_stored.add if is_wanted else self._as_stored.discard)(file)
        self.changed.emit(file)

    def read(self, document: Document) -> None:
        file = document.file
        known, lane = self._asked.get(file) or (None, self._backend.lane(self))
        if known is document:
            return
        self._asked[file] = document, lane

        def take(found: Outline | None) -> None:
            if found and not self.of(file) and (found.is_as_stored or file in self.browsed):
                self._as_stored.add(file)
                if not found.is_as_stored:
                    self.held_back.emit(file)
            if found or self.of(file):
                self._read[file] = found or _NONE
                self.changed.emit(file)

        def answered(found: Outline | None) -> None:
            if found is None:
                lane.scan(
                    call(outlining.read_outline, opened(document)), take, lambda _: take(None)
                )
            else:
                take(found)

        # What cannot be read as a model stays as it is stored, and its Overview says why.
        question = call(outlining.read_outline, opened(document), _FEW_OBJECTS)
        lane.ask(question, answered, lambda _: take(None))

    def refresh(self, document: Document) -> None:
        if document.file in self._asked:
            self.read(document)

    def forget(self, file: Path) -> None:
        if asked := self._asked.pop(file, None):
            asked[1].cancel()
            asked[1].deleteLater()
        self._read.pop(file, None)
        self._as_stored.discard(file)
        self.browsed.discard(file)


class Workspace(QObject):
    file_added = Signal(object)  # Path
    file_changed = Signal(object)  # Path: edited, saved or reloaded
    file_closed = Signal(object)  # Path
    files_closed = Signal()  # once after those, however many they were
    navigated = Signal(object, object)  # Path, str: `go_to` was called
    subject_requested = Signal()  # its description is on the way
    subject_changed = Signal(object)  # Subject or None; again after each edit or reload
    cell_requested = Signal(object)  # the index of an element of the subject, to land on
    slice_changed = Signal()
    filter_changed = Signal()
    selection_changed = Signal()  # rows of the tree, or cells of the table
    edit_requested = Signal(object)  # an `intents.Intent`
    message = Signal(str)  # passing, in the status bar
    alert = Signal(str)  # stays above the views until it is dismissed
    alert_ended = Signal(str)  # that text no longer holds
    offer = Signal(str, str, object)  # the same with a button: text, its title, what it calls

    def __init__(self, window: QWidget, reader: ChildProcess | None = None) -> None:
        super().__init__(window)
        self.window = window
        self.backend = Backend(self, reader)
        self.backend.notice.connect(self.alert)
        self.files: dict[Path, OpenFile] = {}
        self.outlines = Outlines(self.backend)
        self.outlines.changed.connect(self._follow_outline)
        self.runs = Runs(self.backend, lambda file: [x for own, x in self.selection if own == file])
        self.runs.loaded.connect(self._take)
        self.runs.unreadable.connect(self._load_file)
        self.runs.offered.connect(self._offer_run)
        self.subject: Subject | None = None
        self.selection: list[Place] = []  # stored objects only
        self.slice: Region | None = None  # what the view shows of the subject; None is all of it
        self.cells: Cells | None = None
        self.is_arranged = False  # the view sorts or filters its rows
        self.is_filtered = False
        self.shows_stored = False  # in place of the values that a convention decodes
        self.guard: Guard = lambda files, purpose, proceed: proceed()
        self.place: Place | None = None  # the subject, or the object that is about to become it
        self._cell: tuple[int, ...] | None = None
        self._awaited_layer = ""
        self._selected_files: list[Path] = []
        self._loads: dict[Path, Lane] = {}
        self._describing = self.backend.lane(self)

    def open(self, files: Iterable[Path]) -> None:
        """Open files, and go to the first."""
        wanted = [file.absolute() for file in files]
        for file in wanted:
            if file not in self._loads:
                self._loads[file] = self.backend.lane(self)
                self._load(Document(file))
            elif file in self.files and not self.files[file].is_readable:
                self.reload(file)
        if wanted:
            self.go_to(wanted[0], paths.ROOT)

    def close(self, *files: Path) -> None:
        """Close files without asking. Use `when_saved` first."""
        gone = set(files)
        for file in files:
            if lane := self._loads.pop(file, None):
                lane.cancel()
                lane.deleteLater()
            self.outlines.forget(file)
            self.runs.close(file)
            self.backend.release(file)
        if self.place and self.place[0] in gone:
            self.place = None
            self._describing.cancel()
            self._show(None)
        self.selection = [place for place in self.selection if place[0] not in gone]
        row = next((at for at, file in enumerate(self.files) if file in gone), len(self.files))
        if closed := [file for file in files if self.files.pop(file, None)]:
            for file in closed:
                self.file_closed.emit(file)
            self.files_closed.emit()
        if self.place is None and self.files:
            self.go_to(list(self.files)[min(row, len(self.files) - 1)], paths.ROOT)

    def reload(self, file: Path, *, even_if_edited: bool = False) -> None:
        """Read a file again from disk, keeping the selection and any pending changes.

        Those would from then on apply to its new contents, which only a person may decide.
        """
        entry = self.files[file]
        if not even_if_edited and entry.has_outdated_edits():
            return
        document = replace(entry.document, generation=entry.document.generation + 1)
        self.files[file] = replace(entry, document=document)
        self._load(document)

    def set_changes(self, file: Path, changes: tuple[Any, ...], marks: Iterable[str] = ()) -> None:
        """Show a file as it will be with these changes saved."""
        entry = self.files[file]
        document = replace(entry.document, changes=changes)
        self.files[file] = replace(entry, document=document, marks=frozenset(marks))
        if self._loads[file].is_busy:
            self._load(document)
        self._announce_change(file)

    def when_saved(self, files: Sequence[Path], purpose: str, then: Callable[[], object]) -> None:
        """Go on once unsaved edits to `files` are dealt with. `purpose` follows "before"."""
        self.guard(files, purpose, then)

    def go_to(self, file: Path, path: str, cell: tuple[int, ...] | None = None) -> None:
        """Select an object and reveal it in the tree, opening its file if need be."""
        if file not in self._loads:
            self.open([file])
        path = path if path in self.outlines.of(file).entries else paths.normalize(path)
        if path in self.outlines.shown(file).skipped:
            self.place = None
            self.outlines.show_stored(file, True)
        self.show(file, path, cell)
        self.set_selection([(file, path)])
        self.navigated.emit(file, path)

    def go_to_layer(self, file: Path, name: str) -> None:
        """Select the layer with this `Layer.name`, as soon as the file's names are read."""
        outline = self.outlines.of(file)
        if name in outline.layers or not outline:
            self.go_to(file, outline.layers.get(name, paths.ROOT))
            self._awaited_layer = "" if outline else name

    def show(self, file: Path, path: str, cell: tuple[int, ...] | None = None) -> None:
        """Make an object the subject."""
        self.place, self._cell, self._awaited_layer = (file, path), cell, ""
        self._describe()

    def show_stored(self, is_wanted: bool) -> None:
        self.shows_stored = is_wanted
        self._describe(again=True)

    def trail(self, subject: Subject) -> list[Entry]:
        """The rows of the tree that lead down to a subject, and its own."""
        outline = self.outlines.shown if subject.is_stored else self.outlines.of
        return outline(subject.file).trail(subject.path)

    def copy(self, text: str, message: str) -> None:
        """Put text on the clipboard, and say so."""
        QGuiApplication.clipboard().setText(text)
        self.message.emit(message)

    def warn_of(self, error: Error) -> None:
        self.alert.emit(str(error))

    @property
    def selected_files(self) -> list[Path]:
        return [file for file in self._selected_files if file in self._loads]

    def on_disk(self, file: Path) -> Path:
        """What a tool is to work on. For a run, that is the checkpoint shown."""
        return self.files[file].document.on_disk if file in self.files else file

    def set_selection(self, places: list[Place]) -> None:
        self.selection = [
            (file, path) for file, key in places for path in self.outlines.of(file).stored(key)
        ]
        self._selected_files = list(dict.fromkeys(file for file, _ in places))
        self.selection_changed.emit()

    def set_slice(self, region: Region | None) -> None:
        if region != self.slice:
            self.slice = region
            self.slice_changed.emit()

    def set_order(self, order: Order | None) -> None:
        self.is_arranged, was_filtered = order is not None, self.is_filtered
        self.is_filtered = bool(order and order.condition)
        if self.is_filtered != was_filtered:
            self.filter_changed.emit()

    def set_cells(self, cells: Cells | None) -> None:
        if cells != self.cells:
            self.cells = cells
            self.selection_changed.emit()

    def _load(self, document: Document) -> None:
        if not is_url(document.file) and document.file.is_dir():
            whole = replace(document, checkpoint=None)
            self.runs.look_in(whole, self._loads[document.file], lambda: self._load_file(whole))
        else:
            self._load_file(document)

    def _offer_run(self, file: Path, text: str) -> None:
        def accept() -> None:
            self.close(file)
            self.runs.accepted.add(file)
            self.open([file])

        self.offer.emit(text, "Show the Run", lambda: self.when_saved([file], "closing", accept))

    def _load_file(self, document: Document) -> None:
        file = document.file

        def loaded(summary: tuple[FileInfo, Node, tuple[Stamp, ...]]) -> None:
            if (known := self.files.get(file)) and not known.document.checkpoint:
                self._take(OpenFile(known.document, *summary, marks=known.marks))
            else:
                self._take(OpenFile(replace(document, checkpoint=None), *summary))

        def failed(error: Error) -> None:
            info = FileInfo(file, UNREADABLE, "Cannot be opened", 0, (file,))
            loaded((info, Node(paths.ROOT, Kind.GROUP, problem=error.explanation), ()))

        self._loads[file].ask(call(open_summary, opened(document)), loaded, failed)

    def _take(self, entry: OpenFile) -> None:
        file = entry.document.file
        is_known, self.files[file] = file in self.files, entry
        if is_known:
            self._announce_change(file)
            return
        self.file_added.emit(file)
        if self.place == (file, paths.ROOT) and entry.info.opens_on:
            self.go_to(file, entry.info.opens_on)
        elif self.place and self.place[0] == file:
            self._describe()

    def _announce_change(self, file: Path) -> None:
        self.file_changed.emit(file)
        if self.place and self.place[0] == file:
            self._describe(again=True)
        self.outlines.refresh(self.files[file].document)

    def _follow_outline(self, file: Path) -> None:
        if self.place is None or self.place[0] != file:
            return
        key, outline, subject = self.place[1], self.outlines.of(file), self.subject
        is_group = key != paths.ROOT and subject and subject.node.is_group
        if self._awaited_layer:
            self.go_to_layer(file, self._awaited_layer)
        elif not is_stored(key) and key not in outline.entries:
            above = subject.entry.parent if subject and subject.entry else paths.ROOT
            self.go_to(file, above if above in outline.entries else paths.ROOT)
        elif key in self.outlines.shown(file).skipped:
            self.outlines.show_stored(file, True)
        elif is_group and subject and subject.entry != outline.entries.get(key):
            if not is_stored(key):
                self.set_selection([self.place])
            self._describe(again=True)

    def _describe(self, *, again: bool = False) -> None:
        self._describing.cancel()
        if self.place is None or (entry := self.files.get(self.place[0])) is None:
            return
        file, path = self.place

        def failed(error: Error) -> None:
            if again and isinstance(error, NotFoundError) and path != paths.ROOT:
                # It was deleted or moved, so show the nearest group that is still there.
                skipped = self.outlines.shown(file).skipped
                shown = (up for up in paths.lineage(path)[1:] if up not in skipped)
                self.place = file, next(shown, paths.ROOT)
                self.set_selection([self.place])
                self.navigated.emit(*self.place)
                self._describe(again=True)
            else:
                node = Node(path, Kind.LINK, problem=error.explanation)
                self._show(Subject(entry, _described(node)))

        if not entry.is_readable:
            self._show(Subject(entry, _described(entry.root)))
            return
        outline = self.outlines.of(file)
        if not is_stored(path) and (named := outline.entries.get(path)):
            node = Node(path, Kind.GROUP, children=len(named.children or ()))
            found = _described(node, is_model=True)
            self._show(Subject(entry, found, named, tuple(outline.stored(path))))
            return

        def described(found: Description) -> None:
            self._show(Subject(entry, found, self.outlines.of(file).entries.get(path)))
            if found.is_model:
                self.outlines.read(entry.document)

        self.subject_requested.emit()
        question = call(
            describing.describe, opened(entry.document, decode=not self.shows_stored), path
        )
        self._describing.ask(question, described, failed)

    def _show(self, subject: Subject | None) -> None:
        before, self.subject = self.subject, subject
        shapes = {each.node.shape for each in (before, subject) if each}
        if not is_same_place(before, subject) or len(shapes) > 1:
            self.slice = self.cells = None
        cell, self._cell = self._cell, None
        self.subject_changed.emit(subject)
        if subject and cell is not None:
            self.cell_requested.emit(cell)


def _described(node: Node, *, is_model: bool = False) -> Description:
    from h5studio.analysis.describe import Description  # the first tree does not wait for it

    return Description(node, is_model=is_model)
