"""The line above the views: where you are, and what is there."""

import html

from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QLabel, QSizePolicy, QWidget

from h5studio.core import paths
from h5studio.core.text import printable
from h5studio.gui import theme
from h5studio.gui.tree.appearance import summary
from h5studio.gui.widgets.boxes import hbox
from h5studio.gui.widgets.buttons import named
from h5studio.gui.widgets.labels import Label, tooltip
from h5studio.gui.widgets.number_fitting import fitted
from h5studio.gui.widgets.timers import delayed
from h5studio.gui.workspace import Workspace

_SEPARATOR = "  ›  "
_SLOW_MS = 300


class Breadcrumb(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._trail = named(QLabel(textFormat=Qt.TextFormat.RichText), "Path")
        self._trail.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self._summary = Label(role="muted")
        self._summary.setMinimumWidth(1)
        hbox((self._trail, 1), self._summary, on=self, margins=(12, 8, 12, 2))
        self._slow = delayed(self, _SLOW_MS, lambda: self._summary.setText("Reading…"))
        self._trail.linkActivated.connect(self._go_up)
        workspace.subject_requested.connect(self._slow.start)
        workspace.outlines.changed.connect(self._show)
        workspace.subject_changed.connect(self._show)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._show()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange:
            self._draw_trail()

    def _show(self) -> None:
        self._slow.stop()
        text = ""
        if subject := self._workspace.subject:
            text = subject.owner.info.title if subject.path == paths.ROOT else summary(subject.node)
            if subject.entry and subject.node.is_group and subject.path != paths.ROOT:
                text = subject.entry.summary or text
        self._summary.setText(self._fitted(text, self.width() // 2))
        self._summary.setToolTip(tooltip(text))
        self._draw_trail()

    def _fitted(self, text: str, width: int) -> str:
        return fitted(printable(text), self.fontMetrics(), width)

    def _draw_trail(self) -> None:
        subject = self._workspace.subject
        if subject is None:
            self._trail.clear()
            return
        *above, last = [subject.file.name, *(x.label for x in self._workspace.trail(subject))]
        measure = self.fontMetrics().horizontalAdvance
        # The last name is bold, and so a little wider than it measures.
        room = self.width() - self._summary.sizeHint().width() - 40
        last = self._fitted(last, int(room / 1.15) - 30)
        room -= int(measure(last) * 1.15) + measure("…" + _SEPARATOR)
        pieces = [f"<b>{html.escape(last)}</b>"]
        style = f"color: {theme.colors().muted}; text-decoration: none"
        for depth in reversed(range(len(above))):
            name = self._fitted(above[depth], 180)
            room -= measure(name + _SEPARATOR)
            shown = html.escape(name) if room >= 0 else "…"
            pieces.insert(0, f'<a href="{depth}" style="{style}">{shown}</a>')
            if room < 0:
                break
        self._trail.setText(f'<span style="white-space: pre">{_SEPARATOR.join(pieces)}</span>')
        self._trail.setToolTip(
            tooltip(f"{subject.file}\n{subject.path * subject.is_stored}".strip())
        )

    def _go_up(self, depth: str) -> None:
        if subject := self._workspace.subject:
            self._workspace.go_to(subject.file, self._workspace.trail(subject)[int(depth)].parent)
