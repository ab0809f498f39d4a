"""What most views share: tools above, a note below, and a message in place of the content."""

from PySide6.QtWidgets import QWidget

from h5studio.core.errors import Error
from h5studio.gui.subject import Subject
from h5studio.gui.views.base import View
from h5studio.gui.widgets.boxes import fill, hbox
from h5studio.gui.widgets.buttons import named
from h5studio.gui.widgets.labels import ElidedLabel, Label, Pages
from h5studio.gui.workspace import Workspace


class FramedView(View):
    def __init__(self, workspace: Workspace, content: QWidget, *, gap: int = 6) -> None:
        super().__init__(workspace)
        self.reading = self.lane()
        self._content, self.pages = content, Pages(content)
        self.placeholder = self.pages.placeholder
        self.show_content()
        self.setFocusProxy(content)
        self.note, self.readout = ElidedLabel(role="muted"), named(Label(), "Under the pointer")
        self.readout.setMinimumWidth(1)
        self.tools = hbox(margins=(10, 4, 6, 4), gap=gap)
        self.footer = hbox((self.note, 1), self.readout, margins=(10, 4, 10, 4))
        self.column = fill(self, self.tools, (self.pages, 1), self.footer)

    def present(self, subject: Subject) -> None:
        self.subject = subject
        self.request(subject)

    def request(self, subject: Subject) -> None:
        """Ask for what is to be shown."""
        raise NotImplementedError

    def refresh(self) -> None:
        if self.subject:
            self.request(self.subject)

    def leave(self) -> None:
        self.reading.cancel()
        self.subject = None
        self.say("", icon="chart")

    def say(self, title: str, text: str = "", icon: str = "note") -> None:
        """Put a message in place of the content."""
        self.note.setText("")
        self.pages.say(title, text, icon)

    def show_content(self) -> None:
        self.pages.setCurrentWidget(self._content)

    def done(self, note: str) -> None:
        self.show_content()
        self.note.setText(note)
        self.drawn.emit()

    def fail(self, error: Error) -> None:
        self.say("This cannot be shown", error.explanation, "error")
        self.drawn.emit()
