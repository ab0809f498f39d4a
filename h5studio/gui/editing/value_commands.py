"""The commands that change attributes and values."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from h5studio.core import regions
from h5studio.core.records import Family
from h5studio.core.source import Source
from h5studio.core.text import counted
from h5studio.edits.forms import AttributeForm, Cells
from h5studio.edits.steps import Step
from h5studio.gui import intents
from h5studio.gui.editing.attribute_form import AttributeDialog
from h5studio.gui.editing.editor import Editor, Proposal
from h5studio.gui.editing.form import Form
from h5studio.gui.subject import Subject
from h5studio.workers.calls import Call, call, opened
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.edits import attributes, requests, table
else:
    attributes = remote("h5studio.edits.attributes")
    requests = remote("h5studio.edits.requests")
    table = remote("h5studio.edits.table")

# Checking a pasted character takes about as long as checking this many stored bytes.
_BYTES_PER_CHARACTER = 20


class ValueCommands:
    def __init__(self, editor: Editor) -> None:
        self._editor, self._workspace = editor, editor.workspace
        self._lane = self._workspace.backend.lane(editor)
        self._workspace.edit_requested.connect(lambda intent: self._serve(intent))

    def _serve(self, intent: intents.Intent) -> None:
        editor, propose = self._editor, self._editor.propose
        if isinstance(intent, intents.TypeInCell | intents.PasteCells):
            make = table.fill if isinstance(intent, intents.TypeInCell) else table.paste
            typed = intent.path, intent.cells, intent.text
            size = len(intent.text) * _BYTES_PER_CHARACTER
            edit = Proposal(
                intent.file, lambda source: call(make, source, *typed, editor.decimal), size
            )
            if isinstance(intent, intents.TypeInCell):
                edit = replace(edit, after_refusal=intent.retry)
            propose(edit)
        elif isinstance(intent, intents.ExplainReadOnly):
            editor.may_edit(intent.file)
        elif isinstance(intent, intents.EditAttribute):
            self.edit_attribute(intent.file, intent.path, intent.name)
        elif isinstance(intent, intents.DeleteAttribute):
            delete, place = attributes.delete_attribute, (intent.path, intent.name)
            propose(Proposal(intent.file, lambda source: call(delete, source, *place)))

    def add_attribute(self) -> None:
        if place := self._workspace.place:
            self.edit_attribute(*place, None)

    def edit_attribute(self, file: Path, path: str, name: str | None) -> None:
        def show(old: AttributeForm | None) -> None:
            AttributeDialog(self._editor, file, path, old)

        entry = self._workspace.files.get(file)
        if not self._editor.may_edit(
            file, adding=not (entry and entry.info.takes_attributes(path))
        ):
            return
        if name is None:
            show(None)
            return
        source = opened(self._workspace.files[file].document)
        self._lane.ask(
            call(requests.attribute_form, source, path, name),
            show,
            lambda error: self._editor.tell(f"{name} cannot be edited.", error.explanation),
        )

    def has_values(self, *families: Family) -> bool:
        """Whether the subject is a dataset with values, of one of `families` if any are given."""
        subject = self._workspace.subject
        if subject is None or not subject.node.is_dataset or not subject.node.count:
            return False
        type = subject.node.type
        family = type and (type.base if type.shape and type.base else type).family
        return not families or family in (*families, Family.COMPOUND)

    def fill(self) -> None:
        if form := self._start("Fill"):
            form.offer_change(table.fill, form.line("&Value"), reads=False)

    def scale(self) -> None:
        if form := self._start("Scale"):
            form.offer_change(table.scale, form.line("&Factor", hint="such as 0.5 or -1"))

    def replace_non_finite(self) -> None:
        if form := self._start("Replace"):
            form.setWindowTitle("Replace NaN and Inf")
            labels = "&NaN with", "+&Inf with", "−In&f with"
            new = [form.line(label, "0", "leave as it is") for label in labels]
            form.offer_change(table.replace_non_finite, lambda: [text() for text in new])

    def _start(self, verb: str) -> "_ValuesForm | None":
        subject = self._workspace.subject
        if subject is None or not self._editor.may_edit(subject.file):
            return None
        if self._workspace.is_arranged:
            self._editor.tell(
                f"{verb} is not available while rows are sorted or filtered.",
                "It would change other rows than those shown. Press Reset above them first.",
            )
            return None
        return _ValuesForm(self._editor, subject, verb)


class _ValuesForm(Form):
    """Asks which values are meant."""

    def __init__(self, editor: Editor, subject: Subject, verb: str) -> None:
        super().__init__(editor, subject.file, verb, f"{subject.file.name} › {subject.path}", verb)
        cells, shown = editor.workspace.cells, editor.workspace.slice
        count = math.prod(subject.description.shape or ())
        scopes: dict[str, Cells | None] = {f"The whole dataset ({count:,})": None}
        if shown is not None and regions.count_of(shown) != count:
            scopes[f"The slice that is shown ({regions.count_of(shown):,})"] = Cells(shown)
        if cells:
            chosen = regions.count_of(cells.region) * max(1, len(cells.columns))
            selected = {f"The selection ({counted(chosen, 'cell')})": cells}
            # The table always has a current cell, which is seldom what is meant.
            scopes = selected | scopes if chosen > 1 else scopes | selected
        box = self.choice("&Apply to", scopes)
        box.setEnabled(len(scopes) > 1)
        self._node = subject.node
        self._scope: Callable[[], Cells | None] = lambda: scopes[box.currentText()]

    def offer_change(
        self, make: Callable[..., Step], typed: Callable[[], object], *, reads: bool = True
    ) -> None:
        def check(source: Source) -> Call[Step]:
            return call(make, source, self._node.path, self._scope(), typed(), self.editor.decimal)

        self.offer(check, self._size if reads else int)

    def _size(self) -> int:
        node, scope = self._node, self._scope()
        return node.nbytes * regions.count_of(scope.region) // node.count if scope else node.nbytes
