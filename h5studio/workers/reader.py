"""The one long-lived process that answers the window's short questions."""

import contextlib
import queue
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from h5studio.core.errors import StoppedError
from h5studio.files import rawfile
from h5studio.workers.calls import Call, call
from h5studio.workers.process import ChildProcess, start_reader
from h5studio.workers.remote import remote
from h5studio.workers.worker import Blamed, Cancelled, Observer, Worker

if TYPE_CHECKING:
    from h5studio.workers import child, open_sources
else:
    child = remote("h5studio.workers.child")
    open_sources = remote("h5studio.workers.open_sources")

# Where an open file cannot be replaced, the reader closes its files after this long a pause.
_LET_GO_SECONDS = 0.3


@dataclass(eq=False)
class Question:
    call: Call[Any]
    observer: Observer
    # Called once, in the reader's thread, with the result or the exception.
    answer: Callable[[Any, Exception | None], None]
    dropped: bool = False


class Reader:
    def __init__(self, process: ChildProcess | None = None) -> None:
        self._worker = Worker(interface="window", child=process or start_reader())
        self._questions: queue.SimpleQueue[Question | None] = queue.SimpleQueue()
        self._current: Question | None = None
        self._lock = threading.Lock()
        self._thread = threading.Thread(target=self._serve, name="h5studio-reader", daemon=True)
        self._thread.start()

    @property
    def blamed(self) -> Blamed:
        """The objects that have crashed or hung a process, and are not read again."""
        return self._worker.blamed

    def ask(self, question: Question) -> None:
        self._questions.put(question)

    def drop(self, question: Question) -> None:
        """Skip a stale question, or stop it early if it is being answered."""
        with self._lock:
            question.dropped = True
            if question is self._current:
                self._worker.abandon()

    def preload(self, *modules: str) -> None:
        self._tell(call(child.import_ahead, *modules))

    def release(self, file: Path) -> None:
        """Close a file, and give the objects in it another chance."""
        for place in list(self.blamed):
            if place[0] == str(file):
                del self.blamed[place]
        self._tell(call(open_sources.release, file))

    def _tell(self, order: Call[None]) -> None:
        self.ask(Question(order, Observer(), lambda *_: None))

    def close(self) -> None:
        self._worker.cancel()
        self._questions.put(None)
        self._thread.join()

    def _serve(self) -> None:
        with self._worker:
            while question := self._next():
                with self._lock:
                    self._current = question
                question.answer(*self._attempt(question))
                with self._lock:
                    self._current = None

    def _next(self) -> Question | None:
        if rawfile.OPEN_FILES_ARE_PINNED:
            with contextlib.suppress(queue.Empty):
                return self._questions.get(timeout=_LET_GO_SECONDS)
            self._attempt(Question(call(open_sources.let_go), Observer(), lambda *_: None))
        return self._questions.get()

    def _attempt(self, question: Question) -> tuple[Any, Exception | None]:
        if question.dropped:
            return None, Cancelled()
        try:
            with contextlib.suppress(StoppedError):
                return self._worker.run(question.call, question.observer, survive=True), None
            # Nothing is wrong with the object, so its row must not be marked as unreadable.
            question.observer.restart()
            return self._worker.run(question.call, question.observer, survive=True), None
        except Exception as error:
            return None, error
