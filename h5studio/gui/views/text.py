"""One value: a short one large, and a long one as text, with JSON indented."""

from PySide6.QtCore import Qt

from h5studio.analysis.previews.texts import Text, read_text
from h5studio.core.records import Shape
from h5studio.gui import theme
from h5studio.gui.subject import Subject
from h5studio.gui.views.sliced import SlicedView
from h5studio.gui.widgets.boxes import extend, stack
from h5studio.gui.widgets.buttons import IconButton
from h5studio.gui.widgets.labels import ElidedLabel, Label
from h5studio.gui.widgets.text_pane import TextPane
from h5studio.gui.workspace import Workspace

_LONGEST_LARGE = 26


class TextView(SlicedView):
    def __init__(self, workspace: Workspace) -> None:
        self.pane, self.large = TextPane("Value"), Label(wrap=True)
        self._pages = stack(self.pane, self.large)
        super().__init__(workspace, self._pages)
        self.large.setAlignment(Qt.AlignmentFlag.AlignCenter)
        font = theme.fixed_font()
        font.setPointSizeF(font.pointSizeF() * 2.2)
        self.large.setFont(font)
        self._pages.setFocusProxy(self.pane)
        self._kind = ElidedLabel(role="muted")
        self._copying = self.lane()
        copy = IconButton("copy", "Copy the value as it is stored", self.copy)
        extend(self.tools, (self._kind, 1), copy)

    def default_axes(self, subject: Subject, shape: Shape) -> tuple[int, ...]:
        return ()

    def prepare(self, subject: Subject) -> None:
        element = subject.description.element
        words = (element.name, element.detail) if element else ()
        self._kind.setText(", ".join(filter(None, [*words, subject.description.units])))

    def request(self, subject: Subject) -> None:
        self.fetch(subject.call(read_text, self.slicing), self._show)

    def release(self) -> None:
        self.pane.show_text("")
        self.large.setText("")

    def copy(self) -> None:
        if subject := self.subject:
            question = subject.call(read_text, self.slicing, pretty=False)
            self._copying.ask(question, self._copied, self.fail)

    def _copied(self, value: Text) -> None:
        self.workspace.copy(value.text, "Copied the value")

    def _show(self, value: Text) -> None:
        is_short = len(value.text) <= _LONGEST_LARGE and "\n" not in value.text
        self.large.setText(value.text if is_short else "")
        self.pane.show_text("" if is_short else value.text, is_json=value.is_json)
        self._pages.setCurrentWidget(self.large if is_short else self.pane)
        kind = "JSON, indented." if value.is_json else "" if value.text else "The value is empty."
        self.note.setText(f"{kind} {value.note}".strip())
