"""Below the views of a training run: the slider that scrubs them, and the progress of its scan."""

from PySide6.QtCore import QPointF, Qt, QTimer
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QSlider, QStyle, QWidget

from h5studio.gui import theme
from h5studio.gui.runs.open_runs import OpenRun
from h5studio.gui.subject import Place
from h5studio.gui.views.pane import ViewPane
from h5studio.gui.widgets.boxes import hbox, vbox
from h5studio.gui.widgets.buttons import IconButton, flat_button, named
from h5studio.gui.widgets.labels import Banner, ElidedLabel, Label
from h5studio.gui.workspace import Workspace

_FRAME_MS = 250


class MarkedSlider(QSlider):
    """It marks the checkpoints with a finding, and goes straight to where it is pressed."""

    def __init__(self) -> None:
        super().__init__(Qt.Orientation.Horizontal)
        self.marks: dict[int, str] = {}  # a field of `theme.Colors` for each
        self.setMinimumHeight(self.sizeHint().height() + 14)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)

    def _track(self) -> tuple[float, float]:
        """Where the first value lies, and the pixels from one to the next."""
        handle = self.style().pixelMetric(QStyle.PixelMetric.PM_SliderLength, None, self)
        return handle / 2, max(1, self.width() - handle) / max(1, self.maximum())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons() & Qt.MouseButton.LeftButton:
            start, pitch = self._track()
            self.setValue(round((event.position().x() - start) / pitch))

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        start, pitch = self._track()
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            for at, role in self.marks.items():
                painter.setBrush(QColor(getattr(theme.colors(), role)))
                x = start + at * pitch
                painter.drawPolygon([QPointF(x - 4, 0), QPointF(x + 4, 0), QPointF(x, 7)])


class RunBar(QWidget):
    def __init__(self, workspace: Workspace, pane: ViewPane) -> None:
        super().__init__()
        self._workspace, self._runs, self._pane = workspace, workspace.runs, pane
        self._place: Place | None = None
        self.slider = named(MarkedSlider(), "Checkpoint", "Ctrl+, and Ctrl+. step from anywhere")
        self.play = IconButton(
            "play", "Play the Run", lambda: self._set_playing(not self.is_playing)
        )
        self.title, self.count = ElidedLabel(role="heading"), Label(role="muted")
        self.status, self.problem = ElidedLabel(role="muted"), Banner("error")
        self.scan_button = flat_button("Stop", self._stop_or_scan)
        tip = "The colours keep their range through the run. Fit it to this checkpoint"
        self.refit = flat_button("Refit Colours", lambda: self._hold_colours(False), tip)
        self.scan_button.setFixedHeight(self.fontMetrics().height() + 6)
        self.refit.setFixedHeight(self.fontMetrics().height() + 6)
        words = hbox((self.title, 2), (self.status, 5), self.scan_button, self.refit, gap=8)
        words.addStrut(self.refit.height())
        controls = hbox(self.play, (self.slider, 1), self.count, gap=8)
        vbox(self.problem, words, controls, on=self, margins=(10, 6, 10, 2), gap=2)
        self.refit.hide()
        self._clock = QTimer(self, interval=_FRAME_MS)
        self._clock.timeout.connect(self._advance)
        self.slider.valueChanged.connect(self._slid)
        self._runs.leaving.connect(self._leave)
        for signal in (workspace.subject_changed, self._runs.moved, self._runs.scanned):
            signal.connect(self.refresh)

    @property
    def state(self) -> OpenRun | None:
        subject = self._workspace.subject
        return self._runs.of(subject.file if subject else None)

    @property
    def is_playing(self) -> bool:
        return self._clock.isActive()

    def refresh(self) -> None:
        state, subject = self.state, self._workspace.subject
        if (place := subject.place if subject else None) != self._place:
            self._place = place
            self._hold_colours(False)
            if state and state.problem:  # it may lack only what was selected before
                self._runs.scrub(state, state.wanted)
        self.setVisible(state is not None)
        if state is None:
            self._set_playing(False)
            return
        timeline, at = state.timeline, state.wanted
        self.slider.blockSignals(True)
        self.slider.setRange(0, timeline.length - 1)
        self.slider.setPageStep(max(1, timeline.length // 10))
        self.slider.setValue(at)
        self.slider.blockSignals(False)
        events = sorted(timeline.events, key=lambda event: event.is_fault)
        self.slider.marks = {x.checkpoint: "error" if x.is_fault else "warning" for x in events}
        self.slider.update()
        label = state.label(at)
        self.title.setText(label.capitalize() if state.run.checkpoints[at].name != label else label)
        self.count.setText(f"{timeline.length:,} of {timeline.length:,}")
        self.count.setMinimumWidth(self.count.sizeHint().width())
        self.count.setText(f"{at + 1:,} of {timeline.length:,}")
        self.status.setText(self._status(state))
        self.scan_button.setText("Stop" if state.scanning.is_busy else "Scan Again")
        self.scan_button.setVisible(not timeline.is_complete)
        still = f" The views still show {state.label(state.shown or 0)}."
        self.problem.set_text(state.problem and state.problem + still)

    def _status(self, state: OpenRun) -> str:
        timeline, name = state.timeline, state.run.checkpoints[state.wanted].name
        if not timeline.is_complete:
            done = f"{len(timeline.readings):,} of {timeline.length:,} checkpoints"
            return f"Scanned {done}…" if state.scanning.is_busy else f"Stopped after {done}"
        events = timeline.readings[state.wanted].events
        return events[0].text if events and not state.problem else name

    def _slid(self, at: int) -> None:
        if state := self.state:
            self._runs.scrub(state, at)

    def _stop_or_scan(self) -> None:
        if state := self.state:
            (self._runs.stop if state.scanning.is_busy else self._runs.scan)(state)

    def _set_playing(self, is_on: bool) -> None:
        if is_on != self.is_playing:
            self.play.set_look(*(("pause", "Pause") if is_on else ("play", "Play the Run")))
            self._clock.start() if is_on else self._clock.stop()
        if is_on and self.slider.value() == self.slider.maximum():
            self.slider.setValue(0)

    def _advance(self) -> None:
        if self.slider.value() == self.slider.maximum():
            self._set_playing(False)
        elif self.state and not self.state.opening.is_busy:
            self.slider.setValue(self.slider.value() + 1)

    def _leave(self) -> None:
        self._hold_colours(True)

    def _hold_colours(self, is_on: bool) -> None:
        if is_on or not self.refit.isHidden():
            from h5studio.gui.plots.heatmap import Heatmap

            maps = [x for x in self._pane.findChildren(Heatmap) if x.isVisible() or not is_on]
            self.refit.setVisible(sum(each.hold_scale(is_on) for each in maps) > 0)
