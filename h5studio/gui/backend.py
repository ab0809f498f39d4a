"""Work done in child processes, with the answers delivered in the window's thread."""

import threading
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import shiboken6
from PySide6.QtCore import QObject, Qt, Signal

from h5studio.core.errors import Error, NotAllowedError, UnexpectedError, reason
from h5studio.core.progress import Status
from h5studio.gui.loop.turns import Turns
from h5studio.workers.calls import Call, Result
from h5studio.workers.process import ChildProcess
from h5studio.workers.reader import Question, Reader
from h5studio.workers.worker import Cancelled, Observer, Worker

Stop = Callable[[], object]
Answer = Callable[[Any, Exception | None], None]

JOB_DELAY_MS = 300  # no process is started for what is only passed on the way elsewhere


class Backend(QObject):
    notice = Signal(str)
    job_started = Signal(object)
    fetched = Signal(object)  # more bytes, by URL
    fetch_refused = Signal(object)  # NotAllowedError
    _posted = Signal(object)

    def __init__(self, parent: QObject, reader: ChildProcess | None = None) -> None:
        super().__init__(parent)
        self._reader = Reader(reader)
        self._workers: dict[Worker, threading.Thread] = {}
        self._unanswered = 0
        self._closed = False
        self.jobs: list[Job] = []
        self.allowed: set[str] = set()  # the URLs that may be read whole
        self.turns = Turns(self)
        self._posted.connect(self._take, Qt.ConnectionType.QueuedConnection)

    @property
    def is_idle(self) -> bool:
        return self._unanswered == 0 and self.turns.is_idle

    def lane(self, owner: QObject) -> "Lane":
        """A lane that falls silent when `owner` is destroyed."""
        return Lane(self, owner)

    def start(self, call: Call[Any], title: str) -> "Job":
        """Start work that writes. It shows in the status bar until it ends."""
        job = Job(self, call, title)
        self.job_started.emit(job)
        return job

    def preload(self, *modules: str) -> None:
        self._reader.preload(*modules)

    def release(self, file: Path) -> None:
        """Have the reader close a file."""
        self._reader.release(file)

    def close(self) -> None:
        """Cancel all work, and wait until its processes and temporary files are gone."""
        self._closed = True
        self.turns.clear()
        for worker in self._workers:
            worker.cancel()
        self._reader.close()
        for thread in self._workers.values():
            thread.join()
        self.jobs.clear()

    def ask_reader(self, call: Call[Any], observer: Observer, answer: Answer) -> Stop:
        question = Question(call, self._relayed(observer), self._awaited(answer))
        self._reader.ask(question)
        return partial(self._reader.drop, question)

    def run_apart(
        self, call: Call[Any], observer: Observer, answer: Answer, *, only_reads: bool
    ) -> Stop:
        """Supervise one process of its own from a worker thread."""
        worker = Worker(
            interface="window",
            background=True,
            blamed=dict(self._reader.blamed) if only_reads else None,
        )
        relayed = self._relayed(observer, is_asked_for=not only_reads)

        def ended(result: Any, error: Exception | None) -> None:
            self._workers.pop(worker).join()
            answer(result, error)

        finish = self._awaited(ended)

        def supervise() -> None:
            try:
                with worker:
                    result = worker.run(call, relayed, survive=only_reads)
            except Exception as error:
                finish(None, error)
            else:
                finish(result, None)

        self._workers[worker] = threading.Thread(target=supervise, name="h5studio-job")
        if self._closed:
            worker.cancel()
        self._workers[worker].start()
        return worker.cancel

    def _awaited(self, answer: Answer) -> Answer:
        def count(result: Any, error: Exception | None) -> None:
            self._unanswered -= 1
            answer(result, error)

        self._unanswered += 1
        return self._relay(count)

    def _relayed(self, observer: Observer, *, is_asked_for: bool = False) -> Observer:
        return Observer(
            self._relay(observer.status),
            self._relay(observer.partial),
            self._relay(self.notice.emit),
            self._relay(observer.restart),
            self._relay(self.fetched.emit),
            None if is_asked_for else frozenset(self.allowed),
        )

    def _relay(self, callback: Callable[..., None]) -> Callable[..., None]:
        def post(*args: Any) -> None:
            if not self._closed:
                self._posted.emit(partial(callback, *args))

        return post

    def _take(self, callback: Callable[[], None]) -> None:
        if not self._closed:
            self.turns.soon(callback)


class Lane(QObject):
    """Carries one request at a time. A new request drops the last, whose callbacks never run."""

    def __init__(self, backend: Backend, owner: QObject) -> None:
        super().__init__(owner)
        self._backend = backend
        # The current request's way to stop it, where a slot can reach it after our destruction.
        self._stops: list[Stop] = []
        self.destroyed.connect(partial(_stop_all, self._stops))

    @property
    def is_busy(self) -> bool:
        return bool(self._stops)

    def ask(
        self,
        call: Call[Result],
        on_result: Callable[[Result], object],
        on_error: Callable[[Error], object],
    ) -> None:
        """Ask the reader. For work that takes a fraction of a second whatever the file's size."""
        self._send(self._backend.ask_reader, call, on_result, on_error)

    def scan(
        self,
        call: Call[Result],
        on_result: Callable[[Result], object],
        on_error: Callable[[Error], object],
        *,
        on_status: Callable[[Status], object] | None = None,
        on_partial: Callable[[Any], object] | None = None,
        on_restart: Callable[[], object] | None = None,
    ) -> None:
        """Read in a process of its own, which takes about 0.3 s to start.

        After a crash on one object the scan starts again without it, and calls `on_restart`.
        """
        start = partial(self._backend.run_apart, only_reads=True)
        self._send(start, call, on_result, on_error, (on_status, on_partial, on_restart))

    def cancel(self) -> None:
        _stop_all(self._stops)

    def _send(
        self,
        start: Callable[[Call[Any], Observer, Answer], Stop],
        call: Call[Any],
        on_result: Callable[[Any], object],
        on_error: Callable[[Error], object],
        on_the_way: tuple[Callable[..., object] | None, ...] = (None, None, None),
    ) -> None:
        def while_current(callback: Callable[..., object] | None) -> Callable[..., None]:
            def guarded(*args: Any) -> None:
                if callback and self._stops and self._stops[0] is stop and shiboken6.isValid(self):
                    callback(*args)

            return guarded

        def answer(result: Any, error: Exception | None) -> None:
            self._stops.clear()
            if error is None:
                on_result(result)
            elif not isinstance(error, Cancelled):
                on_error(_as_error(error))
            if isinstance(error, NotAllowedError):
                self._backend.fetch_refused.emit(error)

        self.cancel()
        status, early, restart = map(while_current, on_the_way)
        stop = start(call, Observer(status, early, restart=restart), while_current(answer))
        self._stops.append(stop)


class Job(QObject):
    """Ends with exactly one of `finished`, `failed` and `cancelled`, and then with `ended`."""

    progressed = Signal(object)
    finished = Signal(object)
    failed = Signal(object)
    cancelled = Signal()
    ended = Signal()

    def __init__(self, backend: Backend, call: Call[Any], title: str) -> None:
        super().__init__(backend)
        self.title = title
        self._jobs = backend.jobs
        self._jobs.append(self)
        observer = Observer(status=self.progressed.emit)
        self._stop = backend.run_apart(call, observer, self._end, only_reads=False)

    def cancel(self) -> None:
        self._stop()

    def _end(self, result: Any, error: Exception | None) -> None:
        self._jobs.remove(self)
        if error is None:
            self.finished.emit(result)
        elif isinstance(error, Cancelled):
            self.cancelled.emit()
        else:
            self.failed.emit(_as_error(error))
        self.ended.emit()
        self.deleteLater()


def _stop_all(stops: list[Stop], *_: object) -> None:
    while stops:
        stops.pop()()


def _as_error(error: Exception) -> Error:
    if isinstance(error, Error):
        return error
    fault = UnexpectedError(f"the work could not be done ({reason(error)})", advice="Try again")
    fault.details = "".join(traceback.format_exception(error))
    return fault
