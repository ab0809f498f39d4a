"""The pending edits of every open file. Each is checked in a child process before it counts."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from PySide6.QtCore import QLocale, QObject, QTimer
from PySide6.QtWidgets import QMessageBox

from h5studio.core.changes import Creation, Move, moved
from h5studio.core.errors import Error
from h5studio.core.source import Source
from h5studio.edits.history import History
from h5studio.edits.steps import Review, Step, changed_paths
from h5studio.files.stamps import Stamp
from h5studio.formats.delimited.numbers import UNSURE, TwoReadingsError, readings_of
from h5studio.gui.editing.panel import PendingPanel
from h5studio.gui.subject import WAYS_OUT, OpenFile
from h5studio.gui.widgets import dialogs, faults
from h5studio.gui.workspace import Workspace
from h5studio.workers.calls import Call, call, opened
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.edits import review as reviewing
    from h5studio.edits import rewriting
else:
    reviewing = remote("h5studio.edits.review")
    rewriting = remote("h5studio.edits.rewriting")

Check = Callable[[Source], Call[Any]]  # which gives a Step or a Review
Answer = TypeVar("Answer")

# Up to this size, a check is over sooner than a process of its own would have started.
QUICK_BYTES = 4_000_000


@dataclass(frozen=True)
class Proposal:
    file: Path
    check: Check
    nbytes: int = 0  # how much the check may read
    made: Callable[[], object] = lambda: None
    refused: Callable[[Error], object] | None = None
    after_refusal: Callable[[], object] = lambda: None  # once the usual message has been closed
    dropped: Callable[[], object] = lambda: None  # the person thought better of it


class Editor(QObject):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.workspace = workspace
        self.panel = PendingPanel(workspace)
        self.saving: set[Path] = set()
        self._answered_decimal: str | None = None  # holds for one edit only
        self._histories: dict[Path, History] = {}
        self._waiting: deque[Proposal] = deque()
        self._after: list[Callable[[], object]] = []
        self._lane = workspace.backend.lane(self)
        workspace.file_closed.connect(lambda file: self._histories.pop(file, None))
        self.panel.discard_requested.connect(self.discard)
        self._stamps: dict[Path, tuple[Stamp, ...]] = {}
        workspace.file_added.connect(self._drop_outdated_history)
        workspace.file_changed.connect(self._drop_outdated_history)

    def _drop_outdated_history(self, file: Path) -> None:
        """Redo must not bring back an edit that was made on other contents."""
        entry = self.workspace.files[file]
        if self._stamps.get(file) != entry.stamps and not entry.document.changes:
            self._histories.pop(file, None)
        self._stamps[file] = entry.stamps

    @property
    def file(self) -> Path | None:
        """The file that the commands are about."""
        place = self.workspace.place
        return place[0] if place and place[0] in self.workspace.files else None

    @property
    def decimal(self) -> str | None:
        """The decimal mark for the edit that is being checked."""
        return self._answered_decimal or (None if QLocale().decimalPoint() == "." else UNSURE)

    @property
    def is_checking(self) -> bool:
        return bool(self._waiting)

    def history(self, file: Path | None) -> History:
        return self._histories.setdefault(file, History()) if file else History()

    def may_edit(self, file: Path, *, anew: bool = True, adding: bool = False) -> bool:
        """Says why, if not. Edits that exist can be undone or saved, whatever is on disk now."""
        if (entry := self.workspace.files.get(file)) is None:
            return False
        is_edited = bool(entry.document.changes)
        if file in self.saving:
            self.tell(f"{file.name} is being saved.", "Make the edit when that has finished.")
        elif anew and entry.has_outdated_edits():
            self.tell(f"{file.name} has changed or gone on disk.", WAYS_OUT)
        elif entry.read_only and (anew or not is_edited):
            self._offer_conversion(entry, f"{file.name} cannot be edited.", entry.read_only)
        elif adding and entry.info.cannot_add:
            self._offer_conversion(entry, f"{file.name} was not changed.", entry.info.cannot_add)
        else:
            return True
        return False

    def _offer_conversion(self, entry: OpenFile, headline: str, reason: str) -> None:
        def convert() -> None:
            from h5studio.gui.wizards.convert import ConvertWizard

            ConvertWizard(self.workspace, [entry.document.file]).show()

        answers = [("Convert…", convert)] * ("Convert it" in reason)
        dialogs.ask(self.workspace.window, headline, reason, answers, cancel="OK")

    def tell(self, headline: str, explanation: str) -> QMessageBox:
        return dialogs.ask(self.workspace.window, headline, explanation, [], cancel="OK")

    def propose(self, proposal: Proposal) -> None:
        """Edits are checked in turn, each on the file as those before it leave it."""
        self._waiting.append(proposal)
        if len(self._waiting) == 1:
            self._check_next()
            # This has the actions enabled anew: Save can be asked for from now on.
            self.workspace.selection_changed.emit()

    def when_checked(self, then: Callable[[], object]) -> None:
        """A Save right after typing must include what was typed."""
        self._after.append(then)
        if not self._waiting:
            self._check_next()

    def undo(self) -> None:
        self._travel(self.file, lambda history: history.undo_label, History.undo, "Undone")

    def redo(self) -> None:
        self._travel(self.file, lambda history: history.redo_label, History.redo, "Redone")

    def discard(self, file: Path, step: Step) -> None:
        def drop(history: History) -> None:
            history.discard(next(i for i, other in enumerate(history.steps) if other is step))

        def label(history: History) -> str:
            return step.label if any(other is step for other in history.steps) else ""

        self._travel(file, label, drop, "Discarded")

    def forget(self, file: Path) -> None:
        """Show the file as it is on disk, with nothing to undo."""
        self._histories.pop(file, None)
        if file in self.workspace.files:
            self.workspace.reload(file, even_if_edited=True)
            self.workspace.set_changes(file, ())

    def _travel(
        self,
        file: Path | None,
        label_of: Callable[[History], str],
        go: Callable[[History], None],
        done: str,
    ) -> None:
        def travel() -> None:
            history = self.history(file)
            if file and (label := label_of(history)) and self.may_edit(file, anew=False):
                before = history.steps
                go(history)
                self._show(file, before)
                self.workspace.message.emit(f"{done}: {label}")

        self.when_checked(travel)

    def _check_next(self) -> None:
        while self._after and not self._waiting:
            self._after.pop(0)()
            if self._waiting:
                return
        if not self._waiting:
            return
        proposal = self._waiting[0]
        if not self.may_edit(proposal.file):
            self._finish(proposal.dropped)
            return
        document = self.workspace.files[proposal.file].document
        source, shown = opened(document), opened(document, decode=not self.workspace.shows_stored)
        agreed = call(reviewing.kept_true, source, proposal.check(shown))
        check = call(rewriting.checked, source, agreed)
        if proposal.nbytes <= QUICK_BYTES:
            self._lane.ask(check, self._checked, self._refused)
            return
        job = self.workspace.backend.start(check, "Checking the edit")
        job.finished.connect(self._checked)
        job.failed.connect(self._refused)
        job.cancelled.connect(lambda: self._finish(proposal.dropped))

    def _finish(self, outcome: Callable[[], object]) -> None:
        try:
            outcome()
        finally:
            self._waiting.popleft()
            self._answered_decimal = None
            self._check_next()
            self.workspace.selection_changed.emit()

    def _refused(self, error: Error) -> None:
        proposal = self._waiting[0]
        if isinstance(error, TwoReadingsError) and error.is_typed and not self._answered_decimal:
            self._ask_reading(error.text)
            return
        self._after.clear()  # a Save that waited for this edit would now be without it
        faults.report_if_unexpected(self.workspace.window, error)

        def explain(error: Error) -> None:
            headline = f"{error.path or proposal.file.name} was not changed."
            self.tell(headline, error.explanation).finished.connect(
                lambda: QTimer.singleShot(0, self, proposal.after_refusal)
            )

        self._finish(lambda: (proposal.refused or explain)(error))

    def _ask_reading(self, text: str) -> None:
        proposal = self._waiting[0]

        def answered(mark: str | None) -> None:
            if mark:
                self._answered_decimal = mark
                self._check_next()
            else:
                self._after.clear()
                self._finish(proposal.dropped)
                proposal.after_refusal()

        explanation = (
            f"The {'comma' if ',' in text else 'point'} may mark thousands or decimals. "
            "Your answer holds for all the numbers of this edit."
        )
        answers = [(number, mark) for mark, number in readings_of(text).items()]
        self._choose(f"Which number is {text}?", explanation, answers, answered)

    def _choose(
        self,
        question: str,
        explanation: str,
        answers: list[tuple[str, Answer]],
        then: Callable[[Answer | None], object],
    ) -> None:
        chosen: list[Answer | None] = [None]
        buttons = [(title, partial(chosen.append, answer)) for title, answer in answers]
        box = dialogs.ask(self.workspace.window, question, explanation, buttons)
        # The box closes before it passes on its button's answer.
        box.finished.connect(lambda: QTimer.singleShot(0, self, lambda: then(chosen[-1])))

    def _checked(self, result: Step | Review) -> None:
        review = result if isinstance(result, Review) else Review(result)
        step, kept_true = review.step, review.with_keras_names
        if not kept_true and not step.warnings:
            self._finish(lambda: self._add(step))
            return
        warnings, answers = list(step.warnings), [("Do it anyway", step)]
        if kept_true:
            warnings = [
                "Keras finds layers and weights by the lists of names and the configuration in "
                "the file. Unless those are updated too, it may not load this file.",
                *kept_true.warnings,
            ]
            answers = [("Update them", kept_true), ("Leave them", step)]

        def answered(chosen: Step | None) -> None:
            self._finish(partial(self._add, chosen) if chosen else self._waiting[0].dropped)

        self._choose(f"{step.label}?", "\n\n".join(warnings), answers, answered)

    def _add(self, step: Step) -> None:
        proposal = self._waiting[0]
        if step.changes and proposal.file in self.workspace.files:
            history = self.history(proposal.file)
            before = history.steps
            history.add(step)
            self._show(proposal.file, before)
        self.workspace.message.emit(step.label)
        proposal.made()

    def _show(self, file: Path, before: tuple[Step, ...]) -> None:
        """Publish the file's steps, and keep the selection on what was made or moved."""
        steps, place = self.history(file).steps, self.workspace.place
        path = place[1] if place and place[0] == file else None
        is_added = len(steps) > len(before)
        more, fewer = (steps, before) if is_added else (before, steps)
        step = next(a for a, b in zip(more, (*fewer, None), strict=True) if a is not b)
        for change in step.changes if is_added else reversed(step.changes):
            if isinstance(change, Move) and path:
                ends = (change.path, change.to) if is_added else (change.to, change.path)
                path = moved(path, *ends)
        made = [c.path for c in step.changes if isinstance(c, Creation)] if is_added else []
        self.workspace.set_changes(file, steps, changed_paths(steps))
        path = made[-1] if made else path
        if path and (file, path) != place:
            self.workspace.go_to(file, path)
