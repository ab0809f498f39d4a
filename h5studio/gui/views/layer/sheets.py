"""A layer's weights together, by gate, head or channel where it has those."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtWidgets import QSpinBox, QWidget

from h5studio.analysis.layer_sheets import Drawn, LayerSheets, read_sheets
from h5studio.gui.plots.ticks import number_text
from h5studio.gui.subject import Subject
from h5studio.gui.views.layer.panel import SheetPanel
from h5studio.gui.views.layer.reading import LayerView
from h5studio.gui.widgets.boxes import extend, fill, one_above_another
from h5studio.gui.widgets.buttons import named
from h5studio.gui.widgets.controls import Choice, ScrollingColumn
from h5studio.gui.widgets.labels import ElidedLabel
from h5studio.gui.widgets.records_table import Column, RecordTable
from h5studio.gui.widgets.timers import delayed
from h5studio.gui.workspace import Workspace
from h5studio.models.anatomy.records import Sort
from h5studio.workers.calls import call

Row = tuple[str, Sequence[float | None]]


class SheetsView(LayerView):
    def __init__(self, workspace: Workspace) -> None:
        self._scroll = ScrollingColumn("Weights")
        self._scroll.setWidget(inner := QWidget())
        self._column = fill(inner)
        self._halves = one_above_another(self._scroll)
        super().__init__(workspace, self._halves)
        self.found: LayerSheets | None = None
        self.panels: list[SheetPanel] = []
        self.table: RecordTable[Row] | None = None
        self._spare: dict[bool, list[SheetPanel]] = {False: [], True: []}
        self._file: object = None
        self._adding = delayed(self, 0, self._add_panel)
        self.part = Choice("Gate or head")
        self.part.activated.connect(self.refresh)
        self.heads = named(QSpinBox(maximum=1024), "Number of heads")
        self.heads.setKeyboardTracking(False)
        self.heads.setPrefix("Heads: ")
        self.heads.setSpecialValueText("Heads: not set")
        self.heads.valueChanged.connect(self.refresh)
        self.basis = ElidedLabel(role="muted")
        extend(self.tools, self.heads, self.part, (self.basis, 1))
        self.leave()

    def present(self, subject: Subject) -> None:
        before, self.subject = self.subject, None
        if subject.file != self._file:
            self._file = subject.file
            self.heads.setValue(0)
        if before is None or before.place != subject.place:
            self._scroll.verticalScrollBar().setValue(0)
            self._blank()
        super().present(subject)

    def request(self, subject: Subject) -> None:
        part = str(self.part.value or "")
        question = call(read_sheets, subject.source, self.places, self.heads.value(), part)
        self.fetch(self.reading, question, self._show, self.fail)

    def leave(self) -> None:
        super().leave()
        self._blank()
        for control in (self.heads, self.part):
            control.hide()

    def _blank(self) -> None:
        self._adding.stop()
        self._drop_panels()
        self.found = None
        self.basis.setText("")
        self.readout.setText("")
        self.say("", icon="chart")

    def _show(self, found: LayerSheets) -> None:
        self.found, sheets = found, [drawn.sheet for drawn in found.sheets]
        if sheets == [panel.drawn and panel.drawn.sheet for panel in self.panels]:
            for panel, drawn in zip(self.panels, found.sheets, strict=True):
                panel.show_sheet(drawn)  # as in another checkpoint: the colours and zoom stay
        else:
            self._drop_panels()
        self._describe(found)

    def _drop_panels(self) -> None:
        for panel in self.panels:
            panel.show_sheet(None)
            self._column.removeWidget(panel)
            self._spare[panel.is_curves].append(panel)
        self.panels = []

    def _describe(self, found: LayerSheets) -> None:
        self.heads.setVisible(found.lacks_heads)
        entries = [(name.capitalize(), name) for name in found.parts]
        self.part.offer([(f"All {found.sort}s", ""), *entries], self.part.value)
        self.part.setVisible(len(entries) > 1)
        self.basis.setText(" ".join(found.notes))
        self._fill_table(found)
        self.show_content()
        self._add_panel()

    def _add_panel(self) -> None:
        """One at a time, because a plot takes a while to build."""
        assert self.found is not None
        if len(self.panels) == len(self.found.sheets):
            self.done("Figures count every value. Double-click a weight to open it.")
            return
        drawn = self.found.sheets[len(self.panels)]
        is_curves = drawn.sheet.is_curves
        if not self._spare[is_curves]:
            self._spare[is_curves].append(panel := SheetPanel(is_curves=is_curves))
            panel.readout.connect(self.readout.setText)
            panel.opened.connect(self.go_to_path)
        self.panels.append(panel := self._spare[is_curves].pop())
        self._column.addWidget(panel, 1 if is_curves else 3)
        panel.show_sheet(drawn)
        self._adding.start()

    def _fill_table(self, found: LayerSheets) -> None:
        if self.table:
            self.table.setParent(None)
            self.table.deleteLater()
        titles, rows = _by_channel(found) if found.sort is Sort.NORMALISATION else _by_part(found)
        self.table = None
        if len(rows) < 2:
            return
        first = found.sort.capitalize()
        if found.sort is Sort.RECURRENT:  # few gates, and weights with long names
            turned = [(title, [row[1][at] for row in rows]) for at, title in enumerate(titles)]
            first, titles, rows = "Weight", [row[0] for row in rows], [*turned]
        columns: list[Column[Row]] = [Column(first, lambda row: row[0])]
        for place, title in enumerate(titles):
            columns.append(Column(title, partial(_text, place), partial(_number, place)))
        self.table = RecordTable(f"By {found.sort}", columns)
        self._halves.addWidget(self.table)
        self.table.show_records(rows)
        height = (min(len(rows), 4) + 1) * self.table.rowHeight(0) + 6
        self._halves.setStretchFactor(0, 1)
        self._halves.setSizes([max(height, self.pages.height() - height), height])


def _number(place: int, row: Row) -> float | None:
    return row[1][place]


def _text(place: int, row: Row) -> str:
    number = _number(place, row)
    return "" if number is None else number_text(number, 3)


def _by_channel(found: LayerSheets) -> tuple[list[str], list[Row]]:
    whole = [x for x in found.sheets if x.sheet.axes and x.values.size and not x.is_sampled]
    whole = [x for x in whole if x.values.shape == whole[0].values.shape]
    values = zip(*(x.values[0].tolist() for x in whole), strict=True)
    return [x.sheet.title for x in whole], [(str(at), row) for at, row in enumerate(values)]


def _by_part(found: LayerSheets) -> tuple[list[str], list[Row]]:
    """The mean of a gate's bias says whether it starts open. That of a head's says little."""
    cut = [x for x in found.sheets if len(x.sheet.parts) and x.figures]
    if found.sort is Sort.ATTENTION:
        cut = [x for x in cut if not x.sheet.is_curves] or cut
    if all(len(x.sheet.parts) == 1 for x in cut):
        return [], []

    def figure(drawn: Drawn, place: int) -> float:
        parts = drawn.sheet.parts
        figures = drawn.figures[parts[place * len(parts) // len(found.parts)].name]
        return figures.mean if drawn.sheet.is_curves else figures.rms

    titles = [
        f"{x.sheet.title.removesuffix(' weight').removesuffix(' kernel')} "
        + ("mean" if x.sheet.is_curves else "RMS")
        for x in cut
    ]
    return titles, [(name, [figure(x, at) for x in cut]) for at, name in enumerate(found.parts)]
