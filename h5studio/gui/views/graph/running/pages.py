"""The pages below the graph: one row, the mistakes in all rows, and the units that never fire."""

from PySide6.QtWidgets import QWidget

from h5studio.analysis.activations.records import (
    MOST_CLASSES,
    Activation,
    Census,
    Mistake,
    RowRun,
    Silence,
    Use,
)
from h5studio.core.text import counted, shape_text
from h5studio.gui.views.graph.running.pictures import Guesses, Matrix, Tiles
from h5studio.gui.widgets.boxes import hbox, holding, vbox
from h5studio.gui.widgets.controls import ScrollingColumn
from h5studio.gui.widgets.labels import ElidedLabel, Pages
from h5studio.gui.widgets.records_table import Column, RecordTable

_MARGINS = (10, 6, 10, 2)
_UNITS_NAMED = 60


class RowPage(Pages):
    def __init__(self) -> None:
        self.tiles, self.guesses = Tiles(), Guesses()
        self.title, self.label = ElidedLabel(role="heading"), ElidedLabel(role="heading")
        self.figures, self.remark = ElidedLabel(role="muted"), ElidedLabel(role="muted")
        scroll = ScrollingColumn("Activations")
        scroll.setWidget(self.tiles)
        answer = vbox(self.label, (self.guesses, 1), gap=3)
        layer = vbox(self.title, self.figures, (scroll, 1), self.remark, gap=3)
        self._content = holding(hbox((answer, 1), (layer, 2), margins=_MARGINS, gap=14))
        super().__init__(self._content)

    def show_run(self, run: RowRun, name: str, found: Activation | None) -> None:
        """With the activations of one layer."""
        self.label.setText(f"Label: {run.label}" if run.label else f"Row {run.row:,}")
        self.guesses.show_run(run)
        self.tiles.show_activation(found)
        self.title.setText(f"{name} · {shape_text(found.shape)}" if found else name)
        self.figures.setText(
            f"{found.least:.3g} to {found.most:.3g}, RMS {found.rms:.3g}, {found.zeros:.0%} zero"
            if found
            else "No output depends on this layer, so it was not run."
        )
        remark = found.remark.capitalize() if found else ""
        remark = remark or "Select a layer to see its activations" * (found is run.output)
        self.remark.setText(remark if run.layers else "ONNX shows only its outputs, as last saved")
        self.setCurrentWidget(self._content)


class MistakesPage(Pages):
    def __init__(self) -> None:
        self.matrix = Matrix()
        columns: list[Column[Mistake]] = [
            Column("Label → answer", lambda x: f"{x.label} → {x.answer}" * bool(x.label)),
            Column("Row", lambda x: f"{x.row:,}", lambda x: x.row),
            Column("Loss", lambda x: f"{x.loss:.3g}", lambda x: x.loss),
        ]
        self.table = RecordTable("The rows that are most wrong", columns)
        self._key, self._order = ElidedLabel(role="muted"), ElidedLabel(role="muted")
        halves = vbox(self._key, (self.matrix, 1), gap=3), vbox(self._order, self.table, gap=3)
        self._halves = hbox((halves[0], 1), (halves[1], 1), margins=_MARGINS, gap=14)
        self._content: QWidget = holding(self._halves)
        super().__init__(self._content)

    def show_census(self, census: Census) -> None:
        if not census.score:
            self.say("No labels are chosen", "Choose them above to see the mistakes.")
            return
        self.matrix.show_confusion(census.confusion)
        self._halves.setStretch(0, int(census.confusion is not None))
        self._key.setText("Labels down, answers across")
        self._key.setVisible(census.confusion is not None)
        order = "The worst rows. Click to see one." if census.mistakes else "No row is wrong."
        if census.score.accuracy is not None and not census.confusion and not census.unfinished:
            order += f" A matrix needs one class an answer, of at most {MOST_CLASSES:,}."
        self._order.setText(order)
        self.table.show_records(census.mistakes)
        self.setCurrentWidget(self._content)


class SilencePage(Pages):
    def __init__(self) -> None:
        columns: list[Column[tuple[Use, Silence]]] = [
            Column("Layer", lambda x: x[0][0] + f":{x[0][1]}" * bool(x[0][1])),
            Column("Units that never fire", lambda x: _units_text(x[1])),
            Column("Count", lambda x: f"{len(x[1].units):,}", lambda x: len(x[1].units)),
            Column("Of", lambda x: f"{x[1].total:,}", lambda x: x[1].total),
        ]
        self.table = RecordTable("Units that never fire", columns, stretch=1)
        super().__init__(self.table)

    def show_census(self, census: Census) -> None:
        if census.silent is None:
            self.say("ONNX shows only its outputs", "Its units cannot be watched.")
        elif not census.silent:
            self.say("No layer rectifies", "Only units with ReLU or one of its kin are watched.")
        elif found := [item for item in census.silent.items() if len(item[1].units)]:
            self.table.show_records(found)
            self.setCurrentWidget(self.table)
        else:
            units = counted(sum(x.total for x in census.silent.values()), "rectified unit")
            self.say("Every unit fires", f"Each of {units} does, in {census.extent}.", "good")


def _units_text(silence: Silence) -> str:
    named = ", ".join(map(str, silence.units[:_UNITS_NAMED].tolist()))
    return named + ", …" * (len(silence.units) > _UNITS_NAMED)
