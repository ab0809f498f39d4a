"""Open folders that are training runs. Each is one open file, which shows one checkpoint."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, QTimer, Signal

from h5studio.core.errors import Error
from h5studio.core.records import Document, FileInfo, Node
from h5studio.core.text import counted
from h5studio.files.stamps import Stamp
from h5studio.gui.backend import Backend, Lane
from h5studio.gui.subject import OpenFile
from h5studio.workers.calls import call, opened
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.analysis.runs import opening, order, scanning
    from h5studio.analysis.runs.records import Reading, Timeline
else:
    opening = remote("h5studio.analysis.runs.opening")
    order = remote("h5studio.analysis.runs.order")
    scanning = remote("h5studio.analysis.runs.scanning")

_REST_MS = 2000
_MOST_CHECKED = 8


@dataclass(eq=False)
class OpenRun:
    folder: Path
    run: "order.Run"
    timeline: "Timeline"
    opening: Lane
    scanning: Lane
    wanted: int  # where the slider is
    shown: int | None = None  # another, while `wanted` is on the way or if it cannot be read
    problem: str = ""  # why `wanted` cannot be shown
    scan_problem: str = ""
    generation: int = 0
    held: set[Path] = field(default_factory=set)  # what the reader may have open

    def label(self, at: int) -> str:
        checkpoints, readings = self.run.checkpoints, self.timeline.readings
        twin = readings[at].same_as if at < len(readings) else None
        if twin is None or checkpoints[at].is_numbered:
            return checkpoints[at].label
        return f"{checkpoints[at].label} (same as {checkpoints[twin].label})"


class Runs(QObject):
    leaving = Signal(object)  # Path: another of its checkpoints is about to be shown
    loaded = Signal(object)  # OpenFile
    unreadable = Signal(object)  # Document: none of its checkpoints opens
    offered = Signal(object, str)  # Path of a model that has checkpoints too, and the words for it
    moved = Signal(object)  # OpenRun
    scanned = Signal(object)  # OpenRun: more is known, or the scan has ended

    def __init__(self, backend: Backend, selected: Callable[[Path], list[str]]) -> None:
        super().__init__(backend)
        self._backend, self._selected = backend, selected
        self._open: dict[Path, OpenRun] = {}
        self._at_rest = QTimer(self, singleShot=True, interval=_REST_MS)
        self._at_rest.timeout.connect(self._release_the_rest)
        self.accepted: set[Path] = set()  # models that are to open as the run in their folder

    def of(self, file: Path | None) -> OpenRun | None:
        return self._open.get(file) if file else None

    def look_in(self, document: Document, lane: Lane, otherwise: Callable[[], object]) -> None:
        """Open a folder as a run, if it is one."""
        folder = document.file

        def answered(run: "order.Run | None") -> None:
            if run and (folder in self.accepted or not run.is_also_model):
                self._take_up(document, run)
                return
            self._forget(folder)
            if run and not document.generation:
                held = counted(len(run.checkpoints) - 1, "checkpoint")
                self.offered.emit(folder, f"{folder.name} also holds {held} of its training.")
            otherwise()

        lane.ask(call(order.find_run, folder), answered, lambda _: answered(None))

    def _take_up(self, document: Document, run: "order.Run") -> None:
        """Open a run, or read it again. The scan starts anew only if its files have changed."""
        from h5studio.analysis.runs.records import Timeline

        state = self.of(document.file)
        if state is None or state.run != run:
            files = [each.file for each in run.checkpoints]
            kept = state and state.run.checkpoints[state.wanted].file
            at = files.index(kept) if kept and kept in files else run.latest
            self._forget(document.file)
            lanes = self._backend.lane(self), self._backend.lane(self)
            state = OpenRun(document.file, run, Timeline(len(files)), *lanes, at)
            self._open[document.file] = state
            self.scan(state)
        state.generation = document.generation
        self._fetch(state)

    def scrub(self, state: OpenRun, at: int) -> None:
        """One checkpoint opens at a time, and then the latest wish: so a drag shows frames."""
        state.wanted, state.problem = at, ""
        if not state.opening.is_busy:
            self._fetch(state)
        self.moved.emit(state)

    def scan(self, state: OpenRun) -> None:
        def restart() -> None:
            state.timeline = type(state.timeline)(state.timeline.length)

        def take(reading: "Reading") -> None:
            state.timeline.add(reading)
            self.scanned.emit(state)

        def end(error: Error | None) -> None:
            state.scan_problem = error.explanation if error else ""
            self.scanned.emit(state)

        restart()
        work = call(scanning.scan_run, state.run)
        state.scanning.scan(work, end, end, on_partial=take, on_restart=restart)
        end(None)

    def stop(self, state: OpenRun) -> None:
        state.scanning.cancel()
        self.scanned.emit(state)

    def close(self, file: Path) -> None:
        self.accepted.discard(file)
        self._forget(file)

    def _forget(self, file: Path) -> None:
        if state := self._open.pop(file, None):
            for lane in (state.opening, state.scanning):
                lane.cancel()
                lane.deleteLater()
            self._release(state.held)

    def _release(self, held: set[Path]) -> None:
        while held:
            self._backend.release(held.pop())

    def _release_the_rest(self) -> None:
        """On Windows, a training script could neither replace nor delete a file that is held."""
        for state in self._open.values():
            shown = state.run.checkpoints[state.shown or 0].file
            self._release(state.held - {shown})
            state.held &= {shown}

    def _fetch(self, state: OpenRun) -> None:
        at = state.wanted
        checkpoint = state.run.checkpoints[at]
        document = Document(state.folder, (), state.generation, checkpoint.file)

        state.held.add(checkpoint.file)

        def arrived(summary: tuple[FileInfo, Node, tuple[Stamp, ...]]) -> None:
            if state.shown not in (None, at):
                self.leaving.emit(state.folder)
            state.shown = at
            self.loaded.emit(OpenFile(document, *summary))
            go_on()

        def failed(error: Error) -> None:
            if state.shown is None and at == 0:
                self._forget(state.folder)
                self.unreadable.emit(Document(state.folder, (), state.generation))
                return
            if state.shown is None:
                state.wanted = at - 1  # the newest may be half written
            elif state.wanted == at:
                state.problem = f"{checkpoint.name} cannot be shown: {error.explanation}"
            go_on()

        def go_on() -> None:
            self._at_rest.start()
            if state.wanted != at:
                self._fetch(state)
            self.moved.emit(state)

        wanted = [] if state.shown is None else self._selected(state.folder)[:_MOST_CHECKED]
        state.opening.ask(call(opening.summary_with, opened(document), wanted), arrived, failed)
