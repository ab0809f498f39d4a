"""What the heatmap and the image share: only what is visible is read, and zooming reads more."""

from dataclasses import replace
from typing import Any

from h5studio.analysis.previews.rulers import Ruler
from h5studio.analysis.previews.sampling import GLANCE, PATIENCE
from h5studio.analysis.previews.tiles import Tile, Window, read_tile, refine_tile
from h5studio.core.records import Family
from h5studio.core.slicing import cell_name
from h5studio.gui.plots.heatmap import Heatmap
from h5studio.gui.subject import Subject
from h5studio.gui.views import catalog
from h5studio.gui.views.axis_selector import axis_name
from h5studio.gui.views.plotted import PlottedView, scale_ticker
from h5studio.gui.widgets.buttons import IconButton
from h5studio.gui.workspace import Workspace


class TiledView(PlottedView):
    """An overview of the whole slice, with a finer tile of the visible part on top."""

    roles: tuple[str, ...] = ("Rows", "Columns")

    def __init__(self, workspace: Workspace) -> None:
        self.heatmap = Heatmap()
        super().__init__(workspace, self.heatmap)
        self.overview: Tile | None = None
        self.detail: Tile | None = None
        self._window: Window | None = None
        self._asked: tuple[range, range] | None = None
        self.heatmap.spell = self._spell
        self.heatmap.cell_activated.connect(self.open_cell)
        self.transpose = IconButton("transpose", "Transpose", self.swap_axes)

    def prepare(self, subject: Subject) -> None:
        super().prepare(subject)
        self.heatmap.has_gaps = subject.description.expects_gaps
        if self.is_new or (self._window and self._window.slicing.shape != self.slicing.shape):
            self._window = None  # what is still drawn is not of this subject

    def request(self, subject: Subject) -> None:
        self.stop_refining()
        rows, columns = map(range, self.slicing.sizes[:2])
        window = Window(self.slicing, rows, columns, self.field.column)
        allowance = 2 * GLANCE if self.is_new else PATIENCE
        question = subject.call(read_tile, window, allowance)
        self.fetch(question, lambda tile: self.show_first(subject, window, tile))

    def release(self) -> None:
        self.stop_refining()
        self.overview = self.detail = self._window = None
        self.heatmap.clear()

    def show_first(self, subject: Subject, window: Window, tile: Tile) -> None:
        is_turned = self._window is None or self._window.slicing.shown != window.slicing.shown
        self._window, self.detail = window, None
        self._show_overview(tile, reset=self.is_new or is_turned)
        self._refine(subject, window, tile, is_whole=True)

    def _refine(self, subject: Subject, window: Window, tile: Tile, *, is_whole: bool) -> None:
        refinement = self.whole if is_whole else self.part
        refinement.start(
            tile.finer_cost,
            subject.call(read_tile, window, PATIENCE),
            subject.call(refine_tile, window),
            self._show_overview if is_whole else self.show_detail,
        )

    def _show_overview(self, tile: Tile, *, reset: bool = False) -> None:
        self.overview, down = tile, tile.rulers[0]
        self.heatmap.box.invertY(not (down and down.starts_at_bottom))
        self.heatmap.show_values(_drawn(tile), tile.rows, tile.columns)
        if reset:
            self.heatmap.reset_zoom()
        if self.detail:
            self.show_detail(self.detail)
        else:
            self._asked = None
            self.follow_zoom()

    def show_detail(self, tile: Tile) -> None:
        self.detail = tile
        self.heatmap.show_detail(_drawn(tile), tile.rows, tile.columns)
        self.explain()

    def follow_zoom(self) -> None:
        subject, whole, overview = self.subject, self._window, self.overview
        visible = self.heatmap.visible_cells()
        if subject and whole and overview and all(visible) and visible != self._asked:
            self._asked = visible
            if visible == (whole.rows, whole.columns) or _area(overview) == 1:
                self.part.cancel()
                if self.detail:
                    self.detail = None
                    self.heatmap.show_values(_drawn(overview), overview.rows, overview.columns)
            else:
                window = replace(whole, rows=visible[0], columns=visible[1], levels=overview.levels)
                self.request_detail(subject, window)
        self.explain()

    def request_detail(self, subject: Subject, window: Window) -> None:
        def show(tile: Tile) -> None:
            if _area(tile) <= _area(self._on_top() or tile):
                self.show_detail(tile)
            self._refine(subject, window, tile, is_whole=False)

        self.part.ask(subject.call(read_tile, window, PATIENCE), show)

    def _on_top(self) -> Tile | None:
        """The tile that covers all that is visible."""
        rows, columns = self.heatmap.visible_cells()
        detail = self.detail
        covers = detail and all(
            span.start <= visible.start and visible.stop <= span.stop
            for span, visible in ((detail.rows, rows), (detail.columns, columns))
        )
        return detail if covers else self.overview

    def explain(self) -> None:
        tile = self._on_top()
        if tile is None or self.subject is None or self._window is None:
            return
        found, slicing = self.subject.description, self._window.slicing
        rows, columns = self.heatmap.visible_cells()
        steps = ((tile.rows.step, "row"), (tile.columns.step, "column"))
        skipped = [f"1 {noun} in {step:,}" for step, noun in steps if step > 1]
        room = self.heatmap.box.size() * self.devicePixelRatioF()
        words = [tile.note]
        if found.element and found.element.family is Family.COMPLEX:
            words.append("Magnitudes.")
        if skipped:
            words.append(f"Reduced: {' and '.join(skipped)}. Zoom in for more.")
        elif len(rows) > room.height() + 1 or len(columns) > room.width() + 1:
            words.append("Reduced to fit the screen. Zoom in for more.")
        self.set_note(words)
        titles = []
        plot_axes = (self.heatmap.y_axis, self.heatmap.x_axis)
        for axis, ruler, plot_axis in zip(slicing.shown, tile.rulers, plot_axes, strict=False):
            plot_axis.set_ticker(scale_ticker(ruler, slicing.shape[axis]))
            plain = "" if slicing.shown[:2] == (0, 1) and not slicing.held else axis_name((), axis)
            label = found.axes[axis].label if not found.encoded else ""
            titles.append(ruler.name if ruler else label or plain)
        self.heatmap.set_labels(x=titles[1], y=titles[0])

    def _spell(self, row: int, column: int, drawn: Any) -> str:
        tiles = (tile for tile in (self.detail, self.overview) if tile)
        tile = next((t for t in tiles if row in t.rows and column in t.columns), None)
        if tile is None or self._window is None:
            return ""
        value = tile.values[tile.rows.index(row), tile.columns.index(column)]
        slicing = self._window.slicing
        index: list[Any] = list(slicing.cell(row, column))
        for channels in slicing.shown[2:]:
            index[channels] = ":"
        places = _places(tile.rulers, (row, column))
        return f"{places}{cell_name(index)} = {self.value_text(value)}"

    def open_cell(self, row: int, column: int) -> None:
        if self._window:
            self.handed_over.emit(catalog.TABLE, self._window.slicing.cell(row, column))


def _drawn(tile: Tile) -> Any:
    return tile.values if tile.pixels is None else tile.pixels


def _area(tile: Tile) -> int:
    """How many cells each value stands for."""
    return tile.rows.step * tile.columns.step


def _places(rulers: tuple[Ruler | None, ...], positions: tuple[int, ...]) -> str:
    texts = [ruler.text_at(at) for ruler, at in zip(rulers, positions, strict=True) if ruler]
    return f"({', '.join(texts)})   " if texts and all(texts) else ""
