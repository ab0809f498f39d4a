"""Save, Save As, Revert and Compact, and the questions asked before edits would be lost."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QMessageBox

from h5studio.core.errors import Error, NotFoundError, UnreportedError
from h5studio.core.plans import Outcome
from h5studio.core.sizes import format_size
from h5studio.core.text import counted, listed
from h5studio.edits.steps import Saved, inputs_of
from h5studio.files.stamps import Stamp
from h5studio.gui.editing.editor import Editor
from h5studio.gui.editing.original import Original
from h5studio.gui.widgets import dialogs, faults
from h5studio.gui.widgets.labels import sentence
from h5studio.workers.calls import Call, call
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.edits import save
    from h5studio.ops import compact
else:
    save = remote("h5studio.edits.save")
    compact = remote("h5studio.ops.compact")

Then = Callable[[], object]

# Compacting is offered once a tenth of a file is unused, or this much in any case.
_MUCH_UNUSED_BYTES = 1_000_000_000
_LEAST_UNUSED_BYTES = 1_000_000
_ENDINGS = ("closing", "quitting")


class Saving:
    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._workspace = editor.workspace
        self._workspace.guard = self.guard
        self._waiting: dict[Path, list[Then]] = {}
        self._originals: dict[Path, Original] = {}
        for signal in (self._workspace.file_changed, self._workspace.file_closed):
            signal.connect(lambda file: self._keep_original(file))

    def _keep_original(self, file: Path) -> None:
        entry, kept = self._workspace.files.get(file), self._originals.get(file)
        if not (entry and entry.document.changes):
            self._originals.pop(file, None)
        elif not entry.read_only and entry.stamps and not (kept and kept.stamp == entry.stamps[0]):
            self._originals[file] = Original(entry.stamps[0])

    def _when_ready(self, then: Then) -> None:
        """Once every edit is checked, and no original is open for copying."""

        def go_on() -> None:
            for original in self._originals.values():
                original.keeping.join(0.02)
                if original.keeping.is_alive():
                    QTimer.singleShot(20, self._editor, lambda: self._when_ready(then))
                    return
            then()

        self._editor.when_checked(go_on)

    def is_edited(self, file: Path | None) -> bool:
        entry = self._workspace.files.get(file) if file else None
        return bool(entry and entry.document.changes)

    def guard(self, files: Sequence[Path], purpose: str, proceed: Then) -> None:
        self._editor.when_checked(lambda: self._ask_to_save(files, purpose, proceed))

    def _ask_to_save(self, files: Sequence[Path], purpose: str, proceed: Then) -> None:
        edited = [file for file in self._workspace.files if self.is_edited(file) and file in files]
        if not edited:
            proceed()
            return
        is_ending = purpose in _ENDINGS

        def after_copy() -> None:
            # Other work would go on with the old file, which does not have the edits.
            if is_ending:
                self._ask_to_save(files, purpose, proceed)

        dialogs.ask(
            self._workspace.window,
            f"Save the edits to {listed([file.name for file in edited])} before {purpose}?",
            "If you do not, they are lost." if is_ending else "Only what is saved will be used.",
            [
                ("Save", lambda: self.save(edited, proceed, after_copy)),
                *[("Save As…", lambda: self.save_as(edited[0], after_copy))]
                * (is_ending and len(edited) == 1),
                ("Don’t save" if is_ending else "Go on without them", proceed),
            ],
        )

    def save(
        self, files: Sequence[Path], then: Then = lambda: None, after_copy: Then = lambda: None
    ) -> None:
        """Save one file after another. The first failure ends it, and offers to save a copy."""
        self._when_ready(lambda: self._save([*filter(self.is_edited, files)], then, after_copy))

    def _save(self, files: list[Path], then: Then, after_copy: Then) -> None:
        if not files:
            then()
            return
        # A file that another takes data from must stay as it is until that one is saved.
        file = next((f for f in files if not set(self._readers(f)) & set(files)), files[0])
        others = [other for other in files if other != file]
        if file in self._editor.saving:
            self._waiting[file].append(lambda: self.save(others, then, after_copy))
        elif not self._save_readers_first(
            file, files, lambda more: self.save(more + files, then, after_copy)
        ):

            def saved(result: Saved) -> None:
                self._editor.forget(file)
                self._report(file, result)
                self.save(others, then, after_copy)

            steps = self._workspace.files[file].document.changes
            work = call(save.save, file, steps, self._originals[file].stamp)
            self._write(file, work, f"Saving {file.name}", saved, self._not_saved(after_copy))

    def _readers(self, file: Path) -> list[Path]:
        return [
            other
            for other, entry in self._workspace.files.items()
            if any(stamp.file == file for stamp in inputs_of(entry.document.changes))
        ]

    def _save_readers_first(
        self, file: Path, chosen: list[Path], go_on: Callable[[list[Path]], object]
    ) -> bool:
        readers = [other for other in self._readers(file) if other not in chosen]
        if readers:
            dialogs.ask(
                self._workspace.window,
                f"Save {listed([other.name for other in readers])} first?",
                f"What was pasted from {file.name} is read only at that save, "
                f"so {file.name} must not change before it.",
                [("Save both" if len(readers) == 1 else "Save all", lambda: go_on(readers))],
            )
        return bool(readers)

    def save_as(self, file: Path, then: Then = lambda: None) -> None:
        def choose(base: Stamp | None) -> None:
            # Keras goes by the whole ending, as in `.weights.h5`.
            stem, dot, ending = file.name.partition(".")
            dialogs.choose_destination(
                self._workspace.window,
                "Save As",
                lambda to: self._save_to(file, to, base, then),
                start=file.with_name(f"{stem}-edited{dot}{ending}"),
            )

        def ask() -> None:
            if not self._editor.may_edit(file, anew=False):
                return
            if file not in self._originals or self._originals[file].find():
                choose(None)
                return
            answers = [("Save a List of the Edits…", lambda: self._save_list(file))]
            with contextlib.suppress(Error):
                now = Stamp.of(file)
                answers.append(("Make Them in the New Contents…", lambda: choose(now)))
            dialogs.ask(
                self._workspace.window,
                f"The contents of {file.name} that you edited are no longer there.",
                "If the file was moved, put it back and try again. Your edits are kept.",
                answers,
            )

        self._when_ready(ask)

    def _save_to(self, file: Path, to: Path, base: Stamp | None, then: Then) -> None:
        original = self._originals.get(file)
        if original and base is None:
            # If it was lost while the dialog was open, the save is refused.
            base = original.find() or original.stamp
        if to == file and original is None:
            return
        if (to != file and self.is_edited(to)) or self._readers(to):
            advice = "Unsaved edits depend on it. Choose another name, or save those first."
            self._editor.tell(f"{to.name} was not replaced.", advice)
            return

        def saved(result: Saved) -> None:
            place = self._workspace.place
            self._workspace.close(to)
            self._workspace.close(file)
            self._workspace.go_to(to, place[1] if place and place[0] == file else "/")
            self._report(to, result)
            if base and base.file != file:
                self._workspace.alert.emit(
                    f"{to.name} is {file.name} as you edited it, without later changes on disk."
                )
            then()

        steps = self._workspace.files[file].document.changes
        if base and base.file == to:
            work = call(save.save, file, steps, base)
        else:
            # The file dialog has asked whether to replace it.
            work = call(save.save_as, file, steps, to, force=True, base=base)
        self._workspace.backend.release(to)
        self._write(file, work, f"Saving {to.name}", saved, self._not_saved(then))

    def _save_list(self, file: Path) -> None:
        def write(to: Path) -> None:
            work = call(save.save_list, self._workspace.files[file].document.changes, to)
            job = self._workspace.backend.start(work, f"Saving {to.name}")
            job.finished.connect(lambda _: self._workspace.message.emit(f"Saved {to.name}"))
            job.failed.connect(lambda e: self._editor.tell("The list was not saved.", str(e)))

        start = file.with_name(f"{file.name}-edits.json")
        dialogs.choose_destination(self._workspace.window, "Save the Edits", write, start=start)

    def revert(self, file: Path) -> None:
        def drop() -> None:
            if file not in self._editor.saving:
                self._editor.forget(file)

        edits = counted(len(self._editor.history(file).steps), "unsaved edit")
        question = f"Drop {edits} and read {file.name} again?"
        answers = [("Revert", lambda: self._editor.when_checked(drop))]
        dialogs.ask(self._workspace.window, question, "This cannot be undone.", answers)

    def compact(self, file: Path) -> None:
        def done(outcome: Outcome) -> None:
            self._editor.forget(file)
            self._workspace.message.emit(outcome.report.headline)
            for note in outcome.report.notes:
                self._workspace.alert.emit(note)

        def failed(_: Path, error: Error) -> None:
            self._editor.tell(f"{file.name} was not compacted.", error.explanation)

        if not self._editor.may_edit(file):
            return
        if self.is_edited(file) or self._readers(file):
            advice = "Unsaved edits depend on it. Save or revert them first."
            self._editor.tell(f"{file.name} was not compacted.", advice)
            return
        work = call(compact.compact, file, self._workspace.files[file].stamps[0])
        self._write(file, work, f"Compacting {file.name}", done, failed)

    def _write(
        self,
        file: Path,
        work: Call[Any],
        title: str,
        done: Callable[[Any], object],
        failed: Callable[[Path, Error], object],
    ) -> None:
        backend = self._workspace.backend
        self._editor.saving.add(file)
        self._waiting[file] = []
        backend.release(file)

        def release() -> list[Then]:
            self._editor.saving.discard(file)
            return self._waiting.pop(file)

        def finished(result: Any) -> None:
            waiting = release()
            done(result)
            for then in waiting:
                then()

        def stopped(error: Error | None = None) -> None:
            release()
            if error is None:
                self._workspace.message.emit(f"Cancelled. {file.name} is as it was.")
            elif isinstance(error, UnreportedError) and error.file:
                # The edits are in that file now, and must not be made a second time.
                if Path(error.file) == file.resolve():
                    self._editor.forget(file)
                self._editor.tell(
                    f"{Path(error.file).name} was saved.", sentence(error.explanation)
                )
            else:
                faults.report_if_unexpected(self._workspace.window, error)
                failed(file, error)

        job = backend.start(work, title)
        job.finished.connect(finished)
        job.failed.connect(stopped)
        job.cancelled.connect(stopped)

    def _not_saved(self, after_copy: Then) -> Callable[[Path, Error], None]:
        def offer(file: Path, error: Error) -> None:
            where = "" if error.file in (None, str(file)) else f"{error.file}: "
            is_gone = not where and isinstance(error, NotFoundError) and not file.exists()
            dialogs.ask(
                self._workspace.window,
                f"{file.name} was not saved. Your edits are kept.",
                "It was moved or deleted." if is_gone else where + sentence(error.explanation),
                [
                    ("Save As…", lambda: self.save_as(file, after_copy)),
                    ("Save a List of the Edits…", lambda: self._save_list(file)),
                ],
            ).setIcon(QMessageBox.Icon.Warning)

        return offer

    def _report(self, file: Path, saved: Saved) -> None:
        self._workspace.message.emit(f"Saved {file.name}")
        for note in saved.notes:
            self._workspace.alert.emit(note)
        enough = min(_MUCH_UNUSED_BYTES, max(_LEAST_UNUSED_BYTES, saved.size // 10))
        if saved.unused_bytes >= enough:
            self._workspace.offer.emit(
                f"{file.name} still holds {format_size(saved.unused_bytes)} that is now unused.",
                "Compact It",
                lambda: self.compact(file),
            )
