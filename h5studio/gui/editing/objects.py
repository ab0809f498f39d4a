"""The commands that make, move, copy and delete objects."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QFileDialog

from h5studio.core import paths
from h5studio.core.records import Link
from h5studio.core.source import Source
from h5studio.core.text import counted, listed
from h5studio.edits.forms import NUMBER_TYPES, TEXT
from h5studio.edits.steps import Review, Step
from h5studio.gui import intents
from h5studio.gui.editing.editor import Editor, Proposal
from h5studio.gui.editing.form import Form, typed_path
from h5studio.gui.editing.saving import Saving
from h5studio.gui.subject import Place, Subject
from h5studio.gui.widgets import dialogs
from h5studio.workers.calls import Call, call
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.edits import requests, structure
else:
    requests = remote("h5studio.edits.requests")
    structure = remote("h5studio.edits.structure")

_LINKS = {
    "Soft: a path in this file": "soft",
    "Hard: another name for an object": "hard",
    "External: a path in another file": "external",
}
_IMPORTED = "Arrays and tables (*.npy *.npz *.csv *.tsv *.txt);;All files (*)"


def _outermost(places: Iterable[Place]) -> list[Place]:
    """What lies in a chosen group goes with it."""
    chosen = dict.fromkeys(places)

    def is_inside(file: Path, path: str) -> bool:
        names = paths.parts(path)
        return any((file, "/" + "/".join(names[:end])) in chosen for end in range(len(names)))

    return [place for place in chosen if not is_inside(*place)]


class ObjectCommands:
    def __init__(self, editor: Editor, saving: Saving) -> None:
        self._editor, self._saving, self._workspace = editor, saving, editor.workspace
        self.copied: list[Place] = []
        self._workspace.edit_requested.connect(lambda intent: self._serve(intent))
        self._renamed: dict[Path, str] = {}  # blocks to select once the tree has their new names
        self._workspace.outlines.changed.connect(lambda file: self._follow_renamed(file))

    @property
    def chosen(self) -> list[Place]:
        """The selected objects, which never include a file itself."""
        return _outermost(place for place in self._workspace.selection if place[1] != paths.ROOT)

    @property
    def group(self) -> Place | None:
        """Where new objects go: into the selected group, or beside the selected object."""
        subject = self._workspace.subject
        if subject is None or not subject.is_stored:
            return None
        return subject.file, subject.path if subject.node.is_group else paths.parent(subject.path)

    @property
    def named(self) -> Subject | None:
        """The selected layer or block, if its name is not the last part of a stored path."""
        subject = self._workspace.subject
        if subject is None or subject.entry is None:
            return None
        outline = self._workspace.outlines.shown(subject.file)
        is_numbered = subject.is_layer and f"{subject.path}/vars" in outline.skipped
        is_alone = self._workspace.selection == [
            (subject.file, path) for path in subject.holds or [subject.path]
        ]
        return subject if is_alone and (is_numbered or not subject.is_stored) else None

    def new_group(self) -> None:
        if started := self._start("New Group"):
            form, path = started
            form.offer(lambda source: call(structure.new_group, source, path()))

    def new_dataset(self) -> None:
        if started := self._start("New Dataset"):
            form, path = started
            shape = form.line("&Shape", hint="such as 100 × 3; empty for a single value")
            type = form.choice("&Type", [*NUMBER_TYPES[:3], "bfloat16", *NUMBER_TYPES[3:], TEXT])
            type.setCurrentText("float32")
            form.offer(
                lambda source: call(
                    requests.new_dataset, source, path(), shape(), type.currentText()
                )
            )

    def new_link(self) -> None:
        subject = self._workspace.subject
        if not subject or not (started := self._start("New Link")):
            return
        form, path = started
        kinds = form.choice("&Kind", _LINKS)
        target = form.line("&Target", "" if subject.node.is_group else subject.path, "/group/name")
        file = form.line("&File", hint="such as other.h5, beside this file")

        def kind() -> str:
            return _LINKS[kinds.currentText()]

        def check(source: Source) -> Call[Step]:
            link = Link(kind(), target().strip(), file().strip() if kind() == "external" else "")
            return call(structure.new_link, source, path(), link)

        form.rows.setRowVisible(3, False)
        kinds.currentIndexChanged.connect(lambda: form.rows.setRowVisible(3, kind() == "external"))
        form.offer(check)

    def _start(self, title: str) -> tuple[Form, Callable[[], str]] | None:
        if self.group is None or not self._editor.may_edit(self.group[0], adding=True):
            return None
        file, group = self.group
        form = Form(self._editor, file, title, f"In {file.name} › {group}", "Add")
        name = form.line("&Name")
        return form, lambda: typed_path(group, name())

    def import_file(self) -> None:
        def show(file: Path, group: str, chosen: list[Path]) -> None:
            from h5studio.gui.editing.import_form import ImportDialog

            ImportDialog(self._editor, file, group, chosen[0])

        if (place := self.group) and self._editor.may_edit(place[0], adding=True):
            dialogs.choose_files(
                self._workspace.window,
                "Import",
                lambda chosen: show(*place, chosen),
                start=place[0].parent,
                kinds=_IMPORTED,
                mode=QFileDialog.FileMode.ExistingFile,
            )

    def _rename_named(self, subject: Subject) -> None:
        file, key, name = *subject.place, subject.entry.name if subject.entry else ""
        if not self._editor.may_edit(file):
            return
        new = ""
        tensors = f" · {counted(len(subject.holds), 'tensor')}" * bool(subject.holds)
        form = Form(self._editor, file, "Rename", f"{file.name} › {name}{tensors}", "Rename")
        to = form.line("&Name", paths.name(name), "empty removes this prefix" * bool(tensors))

        def check(source: Source) -> Call[Review]:
            nonlocal new
            new = to().strip()
            return call(requests.rename_named, source, key, new)

        def made() -> None:
            if subject.holds and new != paths.name(name):
                self._renamed[file] = typed_path(paths.parent(f"/{name}"), new)[1:]

        form.accepted.connect(made)
        form.offer(check, lambda: self._size(file))

    def _follow_renamed(self, file: Path) -> None:
        outline = self._workspace.outlines.of(file)
        if (name := self._renamed.pop(file, "")) and outline.key_named(name) in outline.entries:
            self._workspace.go_to(file, outline.key_named(name))

    def rename(self) -> None:
        if subject := self.named:
            self._rename_named(subject)
            return
        ((file, path),) = self.chosen
        if not self._editor.may_edit(file):
            return
        form = Form(self._editor, file, "Rename or Move", f"{file.name} › {path}", "Rename")
        name = form.line("&Name or path", paths.name(path))

        def to() -> str:
            return path if name() == paths.name(path) else typed_path(paths.parent(path), name())

        form.offer(
            lambda source: call(requests.rename, source, path, to()), lambda: self._size(file)
        )

    def delete(self) -> None:
        for file, chosen in self._by_file(self.chosen).items():
            self._propose(file, requests.delete, chosen)

    def duplicate(self) -> None:
        for file, chosen in self._by_file(self.chosen).items():
            if self._editor.may_edit(file, adding=True):
                self._propose(file, requests.duplicate, chosen)

    def copy(self) -> None:
        self.copied = self._on_disk(_outermost(self._workspace.selection))
        self._workspace.message.emit(
            f"Copied {counted(len(self.copied), 'object')}. Paste into a group of any HDF5 file."
        )

    def paste(self) -> None:
        if self.group:
            self._paste(self.copied, *self.group)

    def _serve(self, intent: intents.Intent) -> None:
        if not isinstance(intent, intents.MoveObjects):
            return
        file, group, places = intent.file, intent.group, _outermost(intent.places)
        if own := self._by_file(places).get(file):
            self._propose(file, requests.move_into, own, group)
        # Two files cannot be saved as one step, so nothing is taken out of the other.
        if foreign := [place for place in places if place[0] != file]:
            self._paste(self._on_disk(foreign), file, group)

    def _on_disk(self, places: Iterable[Place]) -> list[Place]:
        return [(self._workspace.on_disk(file), path) for file, path in places]

    def _paste(self, places: Sequence[Place], file: Path, group: str) -> None:
        if not self._editor.may_edit(file, adding=True):
            return
        sources = self._by_file(places)
        if edited := [
            other for other in sources if other != file and self._saving.is_edited(other)
        ]:
            save = partial(self._saving.save, edited, lambda: self._paste(places, file, group))
            dialogs.ask(
                self._workspace.window,
                f"Save {listed([other.name for other in edited])} first?",
                "Another file can take only what is saved.",
                [("Save and Paste", save)],
            )
            return
        size = sum(map(self._size, sources))
        proposal = Proposal(file, lambda source: call(requests.paste, source, places, group), size)
        self._editor.propose(proposal)

    def _propose(self, file: Path, make: Callable[..., object], *args: object) -> None:
        size = self._size(file)
        self._editor.propose(Proposal(file, lambda source: call(make, source, *args), size))

    def _size(self, file: Path) -> int:
        entry = self._workspace.files.get(file)
        return entry.info.size if entry else 0

    @staticmethod
    def _by_file(places: Iterable[Place]) -> dict[Path, list[str]]:
        grouped: dict[Path, list[str]] = {}
        for file, path in places:
            grouped.setdefault(file, []).append(path)
        return grouped
