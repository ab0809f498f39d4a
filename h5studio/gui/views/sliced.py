"""What the views of a dataset's values share: a slice of it, chosen with the axes below."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from PySide6.QtWidgets import QWidget

from h5studio.analysis.previews.rulers import held_positions
from h5studio.core import cells, regions
from h5studio.core.errors import Error
from h5studio.core.records import Family, Shape
from h5studio.core.slicing import Slicing, are_alike
from h5studio.gui.subject import Subject
from h5studio.gui.views.axis_selector import AxisSelector
from h5studio.gui.views.decoding import Decoder
from h5studio.gui.views.framed import FramedView
from h5studio.gui.widgets.controls import Choice
from h5studio.gui.widgets.timers import delayed
from h5studio.gui.workspace import Workspace
from h5studio.workers.calls import Call, Result

_GRACE_MS = 150  # the last picture stays this long, so that quick changes do not flicker


class SlicedView(FramedView):
    roles: tuple[str, ...] = ()  # what the shown axes are called, if the user may choose them

    def __init__(self, workspace: Workspace, content: QWidget) -> None:
        super().__init__(workspace, content, gap=4)
        self.slicing = Slicing.of((), ())
        self.is_new = True  # nothing of this subject has been shown yet
        self.is_like_last = False  # so the choices made for the last subject suit this one
        self._default: tuple[int, ...] = ()
        self._place: object = None
        self._is_stale = False
        self._positions = self.lane()
        self.decoder = Decoder(self)  # a view that starts it emits `drawn` itself, once it is done
        self._slow = delayed(self, _GRACE_MS, self._say_reading)
        self.selector = AxisSelector(lambda: not (self.reading.is_busy or self.decoder.is_busy))
        self.selector.changed.connect(self.set_slicing)
        self.column.addWidget(self.selector)

    def default_axes(self, subject: Subject, shape: Shape) -> tuple[int, ...]:
        raise NotImplementedError

    def prepare(self, subject: Subject) -> None:
        """Get ready for a subject. `is_new` is false where the last one has only changed."""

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
        self.reading.cancel()
        self.decoder.cancel()
        self.prepare(subject)
        self.set_slicing(self.slicing)

    def leave(self) -> None:
        for lane in (self.reading, self._positions, self.decoder):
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
        self._is_stale = self.reading.is_busy
        if self._is_stale:
            return
        self.request(subject)
        if any(subject.description.axes[axis].scales for axis in self.slicing.held):
            question = subject.call(held_positions, self.slicing)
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
        self.reading.ask(question, answered, failed)

    def fail(self, error: Error) -> None:
        self.say("Nothing can be shown", error.explanation, "error")

    def lay_out(self) -> None:
        """Give the content its size now, for views whose request depends on it."""
        for widget in (self.parentWidget(), self, self.pages, self._content):
            if widget and (layout := widget.layout()):
                layout.activate()

    def swap_axes(self) -> None:
        self.set_slicing(self.slicing.with_shown(0, self.slicing.shown[1]))

    def _done(self) -> None:
        self.is_new = False
        if not self.decoder.is_busy:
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
