"""Progress, rate and time left."""

from PySide6.QtWidgets import QProgressBar, QWidget

from h5studio.core.progress import Status
from h5studio.gui.widgets.boxes import NO_MARGINS, Margins, hbox
from h5studio.gui.widgets.labels import Label
from h5studio.gui.widgets.number_fitting import fitted

_STEPS = 1000


class ProgressRow(QWidget):
    def __init__(self, *buttons: QWidget, margins: Margins = NO_MARGINS) -> None:
        super().__init__()
        self._label = Label()
        self._bar = QProgressBar(textVisible=False, maximum=0)
        self._bar.setMinimumWidth(120)
        self._bar.setAccessibleName("Progress")
        self._pace = Label(role="muted")
        parts = self._label, (self._bar, 1), self._pace
        self.row = hbox(*parts, *buttons, on=self, margins=margins, gap=10)

    def show_status(self, status: Status) -> None:
        shown = fitted(status.label, self.fontMetrics(), 260)
        self._label.setText(shown)
        self._bar.setMaximum(0 if status.fraction is None else _STEPS)
        self._bar.setValue(int((status.fraction or 0) * _STEPS))
        self._pace.setText(status.pace)
