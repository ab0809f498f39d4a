"""Following a quick first picture with a better one."""

from collections.abc import Callable

from PySide6.QtCore import QObject, Signal

from h5studio.analysis.previews.sampling import PATIENCE
from h5studio.core.errors import Error
from h5studio.core.progress import Status
from h5studio.gui.backend import JOB_DELAY_MS
from h5studio.gui.views.base import View
from h5studio.gui.widgets.timers import delayed
from h5studio.workers.calls import Call, Result


class Refinement(QObject):
    """Improves on a first look: in the reader if that is quick, and otherwise in a job."""

    changed = Signal()

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.status = ""  # how far it has come, or why it failed
        self._lane = view.lane()
        self._start: Callable[[], None] | None = None
        self._delay = delayed(self, JOB_DELAY_MS, lambda: self._start and self._start())

    @property
    def is_busy(self) -> bool:
        return self._lane.is_busy or self._delay.isActive()

    def ask(self, question: Call[Result], show: Callable[[Result], object]) -> None:
        self.cancel()
        self._lane.ask(question, show, self._failed)

    def start(
        self, cost: int, quick: Call[Result], long: Call[Result], show: Callable[[Result], object]
    ) -> None:
        """Make the quick call or the long one, as the cost demands. With no cost, neither."""
        if cost > PATIENCE:
            self.scan(long, show)
        elif cost:
            self.ask(quick, show)
        else:
            self.cancel()

    def scan(self, long: Call[Result], show: Callable[[Result], object]) -> None:
        """`show` is also given the partial results."""

        def ended(result: Result) -> None:
            self.status = ""
            show(result)

        def start_job() -> None:
            self._lane.scan(long, ended, self._failed, on_status=self._advanced, on_partial=show)

        self.cancel()
        self._start = start_job
        self._delay.start()

    def cancel(self) -> None:
        self._delay.stop()
        self._lane.cancel()
        self.status, self._start = "", None

    def _advanced(self, status: Status) -> None:
        done = f"{int(status.fraction * 100)}%" if status.fraction is not None else ""
        self.status = f"{status.label}… {done or f'{status.done:,} {status.unit}'}"
        self.changed.emit()

    def _failed(self, error: Error) -> None:
        self.status = f"The rest cannot be read: {error.explanation}"
        self.changed.emit()
