"""The first thing shown of a model: its totals, and its layers in order."""

from collections import Counter
from collections.abc import Sequence

from PySide6.QtWidgets import QWidget

from h5studio.analysis.overview import Overview
from h5studio.core.sizes import format_size
from h5studio.core.text import counted, listed
from h5studio.gui.views.model.layer_table import LayerTable, Row
from h5studio.gui.views.model.surveyed import SurveyedView
from h5studio.gui.widgets.boxes import fill, hbox, vbox
from h5studio.gui.widgets.buttons import check_box, filter_field
from h5studio.gui.widgets.labels import Banner, ElidedLabel, Label
from h5studio.gui.workspace import Workspace
from h5studio.models import Layer, Weight
from h5studio.models.keras.roles import must_be_finite


class Figure(QWidget):
    """A number above what it counts."""

    def __init__(self) -> None:
        super().__init__()
        self._value, self._caption = Label(role="title"), Label(role="muted")
        fill(self, self._value, self._caption)

    def set(self, value: str, caption: str, *, is_shown: bool = True) -> None:
        self._value.setText(value)
        self._caption.setText(caption)
        self.setVisible(is_shown)


class OverviewView(SurveyedView):
    draws_unfinished = True

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._sections: list[tuple[Row, list[Row]]] = []
        self._figures = [Figure() for _ in range(4)]
        self._title = ElidedLabel(role="muted")
        self._notes = Label(role="muted", wrap=True)
        self._alarm = Banner("error")
        self.search = filter_field("Filter layers", self._show_rows)
        self.search.setMaximumWidth(170)
        self.weightless = check_box("Layers without weights", self._show_rows, is_on=True)
        self.table = LayerTable()
        figures = hbox(*self._figures, (None, 0), gap=28)
        controls = hbox((self._title, 1), self.weightless, self.search, gap=12)
        head = vbox(figures, self._alarm, self._notes, controls, margins=(12, 10, 12, 8), gap=6)
        fill(self.content, head, (self.table, 1))
        self.table.chosen.connect(self._go_to)

    def lay_out(self, overview: Overview) -> None:
        model = overview.model
        layers = self.layers_shown(model)
        optimizer, other = (
            [tensor for tensor in tensors if self.is_shown(tensor.path)]
            for tensors in (model.optimizer, model.other)
        )
        self._sections = [(Row.heading(x), [*map(Row.of, x.weights)]) for x in layers]
        for title, tensors in (("Optimizer state", optimizer), ("Other tensors", other)):
            if tensors:
                heading = Row(title, _count(tensors), kind="not counted as parameters")
                self._sections.append((heading, [*map(Row.of, tensors)]))
        self._show_totals(layers, optimizer)
        self._title.setText(model.title)
        self._notes.setText(" ".join(model.notes))
        self._notes.setVisible(bool(model.notes) and len(layers) > 1)
        self.weightless.setVisible(not all(layer.weights for layer in layers))
        self.table.overview = overview
        self._show_rows()
        self.table.scrollToTop()

    def fill_in(self, overview: Overview) -> None:
        self.table.overview = overview
        self.table.refresh()
        self._alarm.set_text(self._trouble(overview))
        if self._sections:
            self.show_content()
        else:
            self.say("No weights here", "This group holds no tensors.", "layers")

    def _show_totals(self, layers: Sequence[Layer], optimizer: Sequence[Weight]) -> None:
        weights = [weight for layer in layers for weight in layer.weights if not weight.counts_as]
        sizes: Counter[str] = Counter()
        for weight in weights:
            sizes[weight.type.name] += weight.type.size_of(weight.count)
        weighted = sum(bool(layer.weights) for layer in layers)
        kinds = listed([name for name, _ in sizes.most_common()], most=2)
        parameters, depth, size, state = self._figures
        parameters.set(f"{_count(weights):,}", "parameters", is_shown=bool(weights))
        caption = "layer" if len(layers) == 1 else "layers"
        caption += f", {weighted:,} with weights" * (weighted < len(layers))
        depth.set(f"{len(layers):,}", caption, is_shown=bool(layers))
        size.set(format_size(sizes.total()), f"of {kinds}", is_shown=bool(weights))
        state_size = format_size(sum(tensor.nbytes for tensor in optimizer))
        state.set(state_size, "optimizer state", is_shown=bool(optimizer))

    def _trouble(self, overview: Overview) -> str:
        weights = (row.weight for _, rows in self._sections for row in rows if row.weight)
        stats = (overview.stats(w) for w in weights if must_be_finite(w, overview.model.layout))
        broken = sum(bool(found.nan or found.inf) for found in stats if found)
        missing = len(overview.model.missing)
        parts = [f"NaN or Inf in {counted(broken, 'tensor')}."] * bool(broken)
        parts += [f"{counted(missing, 'weight')} missing from the file."] * bool(missing)
        return " ".join([*parts, "The file's Health tab says where."]) if parts else ""

    def _show_rows(self) -> None:
        wanted = self.search.text().strip().casefold()
        shown: list[Row] = []
        for heading, rows in self._sections:
            if wanted not in f"{heading.title} {heading.kind}".casefold():
                rows = [row for row in rows if wanted in row.full_title.casefold()]
            elif not rows and self.weightless.isChecked():
                shown.append(heading)
            shown += rows if all(row.stands_alone for row in rows) else [heading, *rows]
        self.table.show_records(shown)

    def _go_to(self, row: Row) -> None:
        if row.path and row.count:
            self.go_to_path(row.path)


def _count(tensors: Sequence[Weight]) -> int:
    return sum(tensor.count for tensor in tensors if not tensor.counts_as)
