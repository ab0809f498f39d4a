"""Objects that have no values to show: empty and null datasets, and named types."""

from collections.abc import Iterator

from h5studio.core.records import DataType, Family, Node
from h5studio.core.sizes import format_size
from h5studio.core.text import shape_text
from h5studio.gui.subject import Subject
from h5studio.gui.views.base import View
from h5studio.gui.widgets.boxes import NO_MARGINS, vbox
from h5studio.gui.widgets.labels import Placeholder
from h5studio.gui.widgets.text_pane import TextPane
from h5studio.gui.workspace import Workspace


class AboutView(View):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.placeholder, self.pane = Placeholder(), TextPane("Type")
        vbox((self.placeholder, 1), (self.pane, 2), on=self, margins=NO_MARGINS)

    def present(self, subject: Subject) -> None:
        element = subject.node.type
        lines = list(_outline(element)) if element else []
        self.placeholder.say(*_explanation(subject.node))
        self.pane.show_text("\n".join(lines))
        self.pane.setVisible(len(lines) > 1)
        self.drawn.emit()

    def leave(self) -> None:
        self.pane.show_text("")


def _explanation(node: Node) -> tuple[str, str, str]:
    element = f"Its type is {_summary(node.type)}." if node.type else ""
    if node.is_dataset and node.shape is None:
        return "No values", f"This dataset is null: it has no shape at all. {element}", "scalar"
    if node.is_dataset:
        return "No values", f"Its shape is {shape_text(node.shape)}. {element}", "matrix"
    if node.type:
        return "Named type", f"Datasets and attributes can share it. {element}", "datatype"
    return "Nothing to show", "This link leads to no group or dataset that can be opened.", "link"


def _summary(element: DataType) -> str:
    return ", ".join(filter(None, [element.name, element.detail, format_size(element.itemsize)]))


def _outline(element: DataType, name: str = "", depth: int = 0) -> Iterator[str]:
    indent = "    " * depth
    yield f"{indent}{name}{_summary(element)}"
    for label, number in element.enum:
        yield f"{indent}    {label} = {number}"
    for field, inner in element.fields:
        yield from _outline(inner, f"{field}: ", depth + 1)
    if element.base and element.family in (Family.ARRAY, Family.RAGGED):
        yield from _outline(element.base, "of ", depth + 1)
