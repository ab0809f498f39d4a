"""What the views of a layer share: a small one is read at once, a large one by a job."""

from collections.abc import Callable

from h5studio.core.errors import Error
from h5studio.core.progress import Status
from h5studio.gui.backend import Lane
from h5studio.gui.views.framed import FramedView
from h5studio.workers.calls import Call, Result

_QUICK_VALUES = 1 << 22


class LayerView(FramedView):
    @property
    def places(self) -> tuple[str, ...]:
        """The stored objects that hold the subject's weights."""
        assert self.subject is not None
        return self.subject.holds or (self.subject.path,)

    @property
    def is_large(self) -> bool:
        assert self.subject is not None
        entry = self.subject.entry
        return max(self.subject.node.count, entry.parameters if entry else 0) > _QUICK_VALUES

    def fetch(
        self,
        lane: Lane,
        question: Call[Result],
        show: Callable[[Result], object],
        fail: Callable[[Error], object],
    ) -> None:
        if self.is_large:
            self.note.setText("Reading…")
            lane.scan(question, show, fail, on_status=self._show_status)
        else:
            lane.ask(question, show, fail)

    def _show_status(self, status: Status) -> None:
        self.note.setText(f"{status.label}… {status.fraction or 0:.0%}")
