"""Small controls that the views and panels share."""

import re
from collections.abc import Callable, Sequence
from typing import TypeVar

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QPaintEvent
from PySide6.QtWidgets import (
    QAbstractSpinBox,
    QComboBox,
    QFrame,
    QListView,
    QScrollArea,
    QScrollBar,
    QStyle,
    QStyleOptionComboBox,
    QStylePainter,
)

from h5studio.gui.widgets.cursor import whole_number
from h5studio.gui.widgets.number_fitting import (
    FittingLine,
    fitted,
    keep_numbers_whole,
    shortened,
    widen_with_text,
)

_SLIDER_STEPS = 1 << 30
ListView = TypeVar("ListView", bound=QListView)


def to_slider(position: int, last: int) -> int:
    """Qt's sliders count in 32 bits, so a longer range is scaled onto them."""
    return position if last <= _SLIDER_STEPS else position * _SLIDER_STEPS // last


def from_slider(value: int, last: int) -> int:
    return value if last <= _SLIDER_STEPS else value * last // _SLIDER_STEPS


def plain_list(view: ListView, name: str, cut: Qt.TextElideMode) -> ListView:
    """One line to an item, which gives up the part that `cut` names when there is no room."""
    view.setAccessibleName(name)
    view.setFrameShape(QFrame.Shape.NoFrame)
    view.setUniformItemSizes(True)
    view.setIconSize(QSize(16, 16))
    view.setTextElideMode(cut)
    view.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    keep_numbers_whole(view)
    return view


class ScrollingColumn(QScrollArea):
    """Scrolls up and down only."""

    def __init__(self, name: str = "") -> None:
        super().__init__(widgetResizable=True)
        self.setAccessibleName(name)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)


class DropDown(QComboBox):
    """Qt's own cuts its text off wherever the room ends, even inside a number."""

    def __init__(self, name: str = "", *, letters: int | None = None) -> None:
        """As wide as its entries, or else at least so many `letters`."""
        super().__init__(minimumContentsLength=letters or 0)
        self.setAccessibleName(name)
        fits = QComboBox.SizeAdjustPolicy
        self.setSizeAdjustPolicy(
            fits.AdjustToContents if letters is None else fits.AdjustToMinimumContentsLengthWithIcon
        )

    def shown_option(self) -> QStyleOptionComboBox:
        self.initStyleOption(option := QStyleOptionComboBox())
        box, field = QStyle.ComplexControl.CC_ComboBox, QStyle.SubControl.SC_ComboBoxEditField
        area = self.style().subControlRect(box, option, field, self)
        text = self.placeholderText() if self.currentIndex() < 0 else option.currentText
        option.currentText = fitted(text, self.fontMetrics(), area.width() - 2)
        return option

    def paintEvent(self, event: QPaintEvent) -> None:
        option, painter = self.shown_option(), QStylePainter(self)
        with painter:
            painter.drawComplexControl(QStyle.ComplexControl.CC_ComboBox, option)
            painter.drawControl(QStyle.ControlElement.CE_ComboBoxLabel, option)

    def showPopup(self) -> None:
        self.view().setMinimumWidth(self.view().sizeHintForColumn(0))
        super().showPopup()


class Choice(DropDown):
    """A list whose entries may come from a file. Listen to `activated`."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.setToolTip(name)
        self.setMaximumWidth(190)
        self._entries: Sequence[tuple[str, object]] = []

    def offer(self, entries: Sequence[tuple[str, object]], current: object = None) -> None:
        """Each entry is a title and a value. The first is chosen unless `current` is among them."""
        if entries != self._entries:
            self._entries = entries
            self.clear()
            self.addItems([shortened(title, 60) for title, _ in entries])
        values = [value for _, value in entries]
        self.setCurrentIndex(values.index(current) if current in values else 0)

    @property
    def value(self) -> object:
        return self._entries[self.currentIndex()][1] if self._entries else None


def typed_choice(name: str, tip: str, chosen: Callable[[], object]) -> QComboBox:
    """A list whose field also takes other text. Choosing and Enter both call `chosen`."""
    box = QComboBox(editable=True, minimumContentsLength=8, maxVisibleItems=20)
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.setInsertPolicy(QComboBox.InsertPolicy.InsertAtBottom)
    box.setCompleter(None)  # type: ignore[arg-type]
    box.setAccessibleName(name)
    box.setToolTip(tip)
    box.activated.connect(lambda: chosen())
    return box


class IndexBox(QAbstractSpinBox):
    """A spin box for an index of any size. Negative numbers count from the end."""

    moved = Signal(object)

    def __init__(self) -> None:
        super().__init__(keyboardTracking=False, accelerated=True)
        self.setAlignment(Qt.AlignmentFlag.AlignRight)
        self._index, self._size = 0, 1
        self.editingFinished.connect(self._typed)

    def show_index(self, index: int, size: int) -> None:
        self._index, self._size = index, size
        self.lineEdit().setText(f"{index:,}")
        self.setFixedWidth(self.fontMetrics().horizontalAdvance(f"{max(size, 99):,}") + 36)

    def stepEnabled(self) -> QAbstractSpinBox.StepEnabledFlag:
        flags = QAbstractSpinBox.StepEnabledFlag
        return flags.StepUpEnabled | flags.StepDownEnabled

    def stepBy(self, steps: int) -> None:
        self._move(self._index + steps)

    def _typed(self) -> None:
        index = whole_number(self.text())
        self._move(self._index if index is None else index + self._size * (index < 0))

    def _move(self, index: int) -> None:
        before = self._index
        self.show_index(max(0, min(index, self._size - 1)), self._size)
        if self._index != before:
            self.moved.emit(self._index)


class NumberField(FittingLine):
    """A number, or nothing for automatic. Listen to `editingFinished`."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setToolTip(f"{name}. Leave it empty to follow the data.")
        self._widen = widen_with_text(self, "-0.000000")
        self.editingFinished.connect(self._drop_nonsense)

    def setPlaceholderText(self, text: str) -> None:
        super().setPlaceholderText(text)
        self._widen()

    @property
    def number(self) -> float | None:
        text = self.text().strip().replace("−", "-")
        is_grouped = re.fullmatch(r"-?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]*)?", text)
        try:
            number = float(text.replace(",", "" if is_grouped else "."))
        except ValueError:
            return None
        return number if abs(number) < float("inf") else None

    def _drop_nonsense(self) -> None:
        if self.number is None:
            self.clear()


class LongScrollBar(QScrollBar):
    """A scroll bar over any number of positions. Steps and pages stay exact."""

    moved = Signal(object)

    def __init__(self, orientation: Qt.Orientation) -> None:
        super().__init__(orientation)
        self._position = self._last = 0
        self._page = 1
        self.actionTriggered.connect(self._act)

    def show_position(self, position: int, last: int, page: int) -> None:
        self._position, self._last, self._page = position, last, page
        self.setRange(0, to_slider(last, last))
        self.setPageStep(max(1, to_slider(page, max(last, page))))
        self.setValue(to_slider(position, last))

    def _act(self, action: int) -> None:
        kinds = QScrollBar.SliderAction
        steps = {
            kinds.SliderSingleStepAdd: 1,
            kinds.SliderSingleStepSub: -1,
            kinds.SliderPageStepAdd: self._page,
            kinds.SliderPageStepSub: -self._page,
        }
        step = steps.get(kinds(action))
        dragged = from_slider(self.sliderPosition(), self._last)
        self.moved.emit(max(0, min(self._last, self._position + step if step else dragged)))
        self.setSliderPosition(to_slider(self._position, self._last))
