"""What the views of a dataset's values share: tools above, a line of notes, and the axes below."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QHBoxLayout, QStackedWidget, QVBoxLayout, QWidget

from h5studio.analysis.previews.rulers import held_positions
from h5studio.core import cells, regions
from h5studio.core.errors import Error
from h5studio.core.records import Family, Shape
from h5studio.core.slicing import Slicing, are_alike
from h5studio.gui.subject import Subject
from h5studio.gui.views.axis_selector import AxisSelector
from h5studio.gui.views.base import View
from h5studio.gui.widgets.controls import Choice
from h5studio.gui.widgets.labels import ElidedLabel, Label, Placeholder
from h5studio.gui.workspace import Workspace
from h5studio.workers.calls import Call, Result, call

_GRACE_MS = 150  # the last picture stays this long, so that quick changes do not flicker


class SlicedView(View):
    roles: tuple[str, ...] = ()  # what the shown axes are called, if the user may choose them

    def __init__(self, workspace: Workspace, content: QWidget) -> None:
        super().__init__(workspace)
        self.subject: Subject | None = None
        self.slicing = Slicing.of((), ())
        self.is_new = True  # nothing of this subject has been shown yet
        self.is_like_last = False  # so the choices made for the last subject suit this one
        self._default: tuple[int, ...] = ()
        self._place: object = None
        self._is_stale = False
        self._lane, self._positions = (workspace.backend.lane(self) for _ in range(2))
        self._slow = QTimer(self, singleShot=True, interval=_GRACE_MS)
        self._slow.timeout.connect(self._say_reading)

        self._content, self.placeholder = content, Placeholder()
        self._stack = QStackedWidget()
        self._stack.addWidget(content)
        self._stack.addWidget(self.placeholder)
        self.setFocusProxy(content)
        self.tools = QHBoxLayout()
        self.tools.setContentsMargins(10, 4, 6, 4)
        self.tools.setSpacing(4)
        self.note, self.readout = ElidedLabel(role="muted"), Label()
        self.readout.setAccessibleName("Under the pointer")
        self.readout.setMinimumWidth(1)
        self.footer = QHBoxLayout()
        self.footer.setContentsMargins(10, 4, 10, 4)
        self.footer.addWidget(self.note, 1)
        self.footer.addWidget(self.readout)
        self.selector = AxisSelector(lambda: not (self._lane.is_busy or self.is_finishing))
        self.selector.changed.connect(self.set_slicing)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(0)
        column.addLayout(self.tools)
        column.addWidget(self._stack, 1)
        column.addLayout(self.footer)
        column.addWidget(self.selector)

    def default_axes(self, subject: Subject, shape: Shape) -> tuple[int, ...]:
        raise NotImplementedError

    def prepare(self, subject: Subject) -> None:
        """Get ready for a subject. `is_new` is false where the last one has only changed."""

    def request(self, subject: Subject) -> None:
        """Ask for what `slicing` shows, through `fetch`."""
        raise NotImplementedError

    def release(self) -> None:
        """Stop all other requests, and let go of what is shown."""
        raise NotImplementedError

    def strides(self) -> Mapping[int, int]:
        return {}

    def shown_region(self) -> regions.Region:
        return self.slicing.region()

    def present(self, subject: Subject) -> None:
        shape = subject.description.shape or ()
        default = self.default_axes(subject, shape)
        is_same = subject.place == self._place and len(shape) == len(self.slicing.shape)
        self.is_like_last = is_same or are_alike(shape, self.slicing.shape)
        if self.is_like_last and default == self._default:
            slicing = replace(self.slicing, shape=shape).with_indices(self.slicing.indices)
        else:
            slicing = Slicing.of(shape, default)
        # Another tab may have been showing this dataset, and the place in it is kept.
        for axis, span in enumerate(self.workspace.slice or ()):
            if span and axis < len(shape) and len(span) < shape[axis]:
                slicing = slicing.with_index(axis, span.start)
        self.is_new = self.is_new or not is_same
        self.subject, self.slicing = subject, slicing
        self._default, self._place = default, subject.place
        if self.is_new:
            self.selector.stop()
            self.readout.setText("")
        self._lane.cancel()
        self.prepare(subject)
        self.set_slicing(self.slicing)

    def leave(self) -> None:
        for lane in (self._lane, self._positions):
            lane.cancel()
        self._slow.stop()
        self.selector.stop()
        self.subject, self.is_new = None, True
        self.note.setText("")
        self.release()

    def land(self, cell: tuple[int, ...]) -> None:
        indices = (*cell, *self.slicing.indices[len(cell) :])[: len(self.slicing.shape)]
        self.set_slicing(self.slicing.with_indices(indices))

    def set_slicing(self, slicing: Slicing) -> None:
        if (subject := self.subject) is None:
            return
        self.slicing = slicing
        axes = subject.description.axes
        roles = self.roles[: len(slicing.shown)]
        self.selector.show_slicing(slicing, axes, roles, self.strides())
        own = subject.node.shape or ()
        region = self.shown_region()[: len(own)]
        self.workspace.set_slice(None if region == regions.whole(own) else region)
        self.refresh()

    def refresh(self) -> None:
        """Ask again, once any request under way is answered: so a dragged slider shows frames."""
        if (subject := self.subject) is None:
            return
        self._is_stale = self._lane.is_busy
        if self._is_stale:
            return
        self.request(subject)
        if any(subject.description.axes[axis].scales for axis in self.slicing.held):
            question = call(held_positions, subject.source, subject.path, self.slicing)
            self._positions.ask(question, self.selector.show_positions, self.fail)
        else:
            self._positions.cancel()

    def fetch(self, question: Call[Result], show: Callable[[Result], object]) -> None:
        def answered(result: Result) -> None:
            self._slow.stop()
            self.show_content()
            show(result)
            self._done()

        def failed(error: Error) -> None:
            self._slow.stop()
            self.fail(error)
            self._done()

        self._is_stale = False
        self._slow.start()
        self._lane.ask(question, answered, failed)

    def fail(self, error: Error) -> None:
        self.say("Nothing can be shown", error.explanation, "error")

    def say(self, title: str, text: str = "", icon: str = "note") -> None:
        """Put a message in place of the values."""
        self.note.setText("")
        self.placeholder.say(title, text, icon)
        self._stack.setCurrentWidget(self.placeholder)

    def show_content(self) -> None:
        self._stack.setCurrentWidget(self._content)

    @property
    def is_finishing(self) -> bool:
        """Whether an answer is still being worked on. The view emits `drawn` itself after that."""
        return False

    def lay_out(self) -> None:
        """Give the content its size now, for views whose request depends on it."""
        for widget in (self.parentWidget(), self, self._stack, self._content):
            if widget and (layout := widget.layout()):
                layout.activate()

    def _done(self) -> None:
        self.is_new = False
        if not self.is_finishing:
            self.drawn.emit()
        if self._is_stale:
            self.refresh()

    def _say_reading(self) -> None:
        if self.is_new:
            self.say("Reading…", icon="reload")
        else:
            self.note.setText("Reading…")


class FieldChoice(Choice):
    """Which column of a compound to use. It hides itself for other types."""

    def __init__(self) -> None:
        super().__init__("Field")

    def offer_fields(self, subject: Subject) -> None:
        element = subject.description.element
        is_compound = element is not None and element.family is Family.COMPOUND
        columns = cells.columns(element) if element and is_compound else []
        names = [c.name for c in columns if c.type.is_real or c.type.family is Family.COMPLEX]
        self.offer([(name, name) for name in names], self.value)
        self.setVisible(bool(names))

    @property
    def column(self) -> str:
        return str(self.value or "")
