"""Passing messages, and the progress of every running job."""

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QStatusBar

from h5studio.core.progress import Status
from h5studio.core.text import printable
from h5studio.gui.backend import Job
from h5studio.gui.widgets.buttons import flat_button, named
from h5studio.gui.widgets.number_fitting import fitted
from h5studio.gui.widgets.progress_row import ProgressRow
from h5studio.gui.workspace import Workspace

_MESSAGE_MS = 8000


class StatusLine(QObject):
    def __init__(self, workspace: Workspace, bar: QStatusBar) -> None:
        super().__init__(bar)
        self._bar = bar
        bar.installEventFilter(self)
        workspace.message.connect(self._say)
        workspace.backend.job_started.connect(self._follow)

    def eventFilter(self, bar: QObject, event: QEvent) -> bool:
        """Qt cuts a long message off wherever the room ends, even inside a number."""
        if event.type() != QEvent.Type.Paint or not isinstance(bar, QStatusBar):
            return False
        rows = (row.x() for row in bar.findChildren(ProgressRow) if row.isVisible())
        area = bar.rect().adjusted(6, 0, 0, 0)
        area.setRight(min(rows, default=bar.width() - 20) - 6)
        shown = fitted(bar.currentMessage(), bar.fontMetrics(), area.width())
        if not bar.currentMessage() or shown == bar.currentMessage():
            return False
        with QPainter(bar) as painter:
            painter.drawText(area, Qt.AlignmentFlag.AlignVCenter, shown)
            painter.setPen(bar.palette().mid().color())
            painter.drawLine(0, 0, bar.width(), 0)
        return True

    def _say(self, text: str) -> None:
        self._bar.showMessage(printable(text, limit=400), _MESSAGE_MS)

    def _follow(self, job: Job) -> None:
        row = ProgressRow(named(flat_button("Cancel", job.cancel), f"Cancel {job.title}"))
        row.setMinimumWidth(1)
        row.show_status(Status(job.title))
        job.progressed.connect(row.show_status)
        job.ended.connect(row.deleteLater)
        self._bar.addPermanentWidget(row)
