"""Choosing which axes a view shows, and where it holds the others."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtWidgets import (
    QGridLayout,
    QSlider,
    QWidget,
)

from h5studio.core import paths
from h5studio.core.records import Axis
from h5studio.core.slicing import Slicing, long_axes
from h5studio.core.text import printable
from h5studio.gui.widgets.boxes import NO_MARGINS, SPRING, hbox, holding, vbox
from h5studio.gui.widgets.buttons import IconButton
from h5studio.gui.widgets.controls import Choice, IndexBox, ScrollingColumn, from_slider, to_slider
from h5studio.gui.widgets.labels import Label
from h5studio.gui.widgets.number_fitting import shortened

_FRAME_MS = 100
_ROWS_BEFORE_SCROLLING = 4


def axis_name(axes: Sequence[Axis], axis: int, otherwise: str = "") -> str:
    known = axes[axis] if axis < len(axes) else Axis()
    return known.label or next(map(paths.name, known.scales), otherwise or f"axis {axis}")


class _Row:
    """The controls of one held axis."""

    def __init__(self) -> None:
        self.axis = self.size = 0
        self.scales: tuple[str, ...] = ()
        self.name = Label(role="muted")
        self.play = IconButton("play", "Play")
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.box = IndexBox()
        self.extent = Label(role="muted")
        self.widgets = (self.name, self.play, self.slider, self.box, self.extent)


class AxisSelector(QWidget):
    changed = Signal(object)  # Slicing

    def __init__(self, is_ready: Callable[[], bool]) -> None:
        """Playing waits for `is_ready`, so that no frame is skipped and no requests pile up."""
        super().__init__()
        self.setAccessibleName("Axes")
        self.rows: list[_Row] = []
        self.choices: list[Choice] = []
        self._captions: list[Label] = []
        self._is_ready = is_ready
        self._slicing = Slicing.of((), ())
        self._strides: Mapping[int, int] = {}
        self._playing: _Row | None = None
        self._clock = QTimer(self, interval=_FRAME_MS)
        self._clock.timeout.connect(self._advance)

        self._role_row = hbox(SPRING, margins=NO_MARGINS)
        self._roles = holding(self._role_row)
        self._grid = QGridLayout()
        self._grid.setVerticalSpacing(2)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setColumnStretch(2, 1)
        self._scroll = ScrollingColumn()
        self._scroll.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._scroll.setWidget(holding(self._grid))
        vbox(self._roles, self._scroll, on=self, margins=(10, 2, 10, 6), gap=3)

    def show_slicing(
        self,
        slicing: Slicing,
        axes: Sequence[Axis],
        roles: Sequence[str],
        strides: Mapping[int, int],
    ) -> None:
        """`roles` name the first shown axes, which the user may choose.

        `strides` gives a gallery's axis, which is shown and stepped through too, and its step.
        """
        self._slicing, self._strides = slicing, strides
        long = long_axes(slicing.shape)
        stepped = [axis for axis in long if axis not in slicing.shown or axis in strides]
        if self._playing and (self._playing.axis not in stepped):
            self.stop()
        choosable = [axis for axis in long if axis not in slicing.shown[len(roles) :]]
        roles = roles if len(choosable) > len(roles) else ()
        self._show_roles(roles, [(axis_name(axes, axis), axis) for axis in choosable])
        while len(self.rows) < len(stepped):
            self._add_row()
        for place, row in enumerate(self.rows):
            for widget in row.widgets:
                widget.setVisible(place < len(stepped))
            if place < len(stepped):
                self._show_row(row, stepped[place], axes)
        if stepped:
            height = max(widget.sizeHint().height() for widget in self.rows[0].widgets)
            self._scroll.setFixedHeight((height + 2) * min(len(stepped), _ROWS_BEFORE_SCROLLING))
        self._scroll.setVisible(bool(stepped))
        self.setVisible(bool(stepped or roles))

    def show_positions(self, texts: Mapping[int, str]) -> None:
        """What dimension scales say of the held indices."""
        for row in self.rows:
            if row.axis in texts:
                row.extent.setText(f"of {row.size:,}:  {shortened(texts[row.axis], 24)}")
                widest = max(row.extent.minimumWidth(), row.extent.sizeHint().width())
                row.extent.setMinimumWidth(widest)

    def stop(self) -> None:
        self._clock.stop()
        if self._playing:
            self._playing.play.set_look("play", "Play")
        self._playing = None

    def _show_roles(self, roles: Sequence[str], names: list[tuple[str, int]]) -> None:
        while len(self.choices) < len(roles):
            caption, choice = Label(role="muted"), Choice("Axis to show")
            choice.activated.connect(partial(self._role_chosen, len(self.choices)))
            for widget in (caption, choice):
                self._role_row.insertWidget(self._role_row.count() - 1, widget)
            self._captions.append(caption)
            self.choices.append(choice)
        shape = self._slicing.shape
        entries = [(f"{n}  ({shape[axis]:,})", axis) for n, axis in names]
        for place, (caption, choice) in enumerate(zip(self._captions, self.choices, strict=True)):
            caption.setVisible(place < len(roles))
            choice.setVisible(place < len(roles))
            if place < len(roles):
                caption.setText(roles[place])
                choice.setAccessibleName(roles[place])
                choice.offer(entries, self._slicing.shown[place])
        self._roles.setVisible(bool(roles))

    def _add_row(self) -> None:
        row = _Row()
        for column, widget in enumerate(row.widgets):
            self._grid.addWidget(widget, len(self.rows), column)
        row.play.clicked.connect(lambda: self._toggle(row))
        row.slider.valueChanged.connect(lambda value: self._slid(row, value))
        row.box.moved.connect(lambda index: self._move(row.axis, index))
        self.rows.append(row)

    def _show_row(self, row: _Row, axis: int, axes: Sequence[Axis]) -> None:
        name, scales = axis_name(axes, axis, "picture" * (axis in self._strides)), axes[axis].scales
        index, size = self._slicing.indices[axis], self._slicing.shape[axis]
        # A scale's text stays until the next arrives, so that the slider does not jump.
        if (row.axis, row.size, row.scales) != (axis, size, scales):
            row.extent.setText(f"of {size:,}")
            row.extent.setMinimumWidth(0)
        row.axis, row.size, row.scales = axis, size, scales
        row.name.setText(printable(name, limit=20))
        row.box.show_index(index, size)
        row.box.setAccessibleName(f"Index along {name}")
        row.slider.setAccessibleName(f"Position along {name}")
        row.slider.blockSignals(True)
        row.slider.setRange(0, to_slider(size - 1, size - 1))
        row.slider.setSingleStep(self._strides.get(axis, 1))
        row.slider.setPageStep(max(row.slider.singleStep(), row.slider.maximum() // 10))
        row.slider.setValue(to_slider(index, size - 1))
        row.slider.blockSignals(False)

    def _role_chosen(self, place: int, _: int) -> None:
        axis = self.choices[place].value
        if isinstance(axis, int):
            self.stop()
            self.changed.emit(self._slicing.with_shown(place, axis))

    def _slid(self, row: _Row, value: int) -> None:
        self._move(row.axis, from_slider(value, self._slicing.shape[row.axis] - 1))

    def _move(self, axis: int, index: int) -> None:
        self.changed.emit(self._slicing.with_index(axis, index))

    def _toggle(self, row: _Row) -> None:
        was_playing = self._playing is row
        self.stop()
        if not was_playing:
            self._playing = row
            row.play.set_look("pause", "Pause")
            # A page of pictures takes longer to take in than one frame.
            self._clock.start(_FRAME_MS * (8 if row.axis in self._strides else 1))

    def _advance(self) -> None:
        if self._playing and self._is_ready():
            axis = self._playing.axis
            index = self._slicing.indices[axis] + self._strides.get(axis, 1)
            self._move(axis, index if index < self._slicing.shape[axis] else 0)
