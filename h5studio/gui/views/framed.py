"""What the weight views share: tools above, a note below, and an error in place of the content."""

from PySide6.QtWidgets import QHBoxLayout, QStackedWidget, QVBoxLayout, QWidget

from h5studio.core.errors import Error
from h5studio.gui.subject import Subject
from h5studio.gui.views.base import View
from h5studio.gui.widgets.labels import ElidedLabel, Label, Placeholder
from h5studio.gui.workspace import Workspace


class FramedView(View):
    def __init__(self, workspace: Workspace, content: QWidget) -> None:
        super().__init__(workspace)
        self.subject: Subject | None = None
        self.lane = workspace.backend.lane(self)
        self.tools, footer = QHBoxLayout(), QHBoxLayout()
        self.note, self.readout = ElidedLabel(role="muted"), Label()
        self.readout.setAccessibleName("Under the pointer")
        self.readout.setMinimumWidth(1)
        self.placeholder = Placeholder()
        self._stack = QStackedWidget()
        self._stack.addWidget(content)
        self._stack.addWidget(self.placeholder)
        self.setFocusProxy(content)
        self.tools.setContentsMargins(10, 4, 6, 4)
        self.tools.setSpacing(6)
        footer.setContentsMargins(10, 4, 10, 4)
        footer.addWidget(self.note, 1)
        footer.addWidget(self.readout)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(0)
        column.addLayout(self.tools)
        column.addWidget(self._stack, 1)
        column.addLayout(footer)

    def leave(self) -> None:
        self.lane.cancel()
        self.subject = None
        self.wait("")

    def wait(self, text: str) -> None:
        self.placeholder.say("", text, "chart")
        self._stack.setCurrentWidget(self.placeholder)
        self.note.setText("")

    def done(self, note: str) -> None:
        self._stack.setCurrentIndex(0)
        self.note.setText(note)
        self.drawn.emit()

    def fail(self, error: Error) -> None:
        self.wait("")
        self.placeholder.say("This cannot be shown", error.explanation, "error")
        self.drawn.emit()
