"""A matrix as colours."""

from h5studio.core.records import Shape
from h5studio.core.slicing import last_axes
from h5studio.gui.plots.colours import COLOUR_MAPS, Colouring
from h5studio.gui.subject import Subject
from h5studio.gui.views.tiled import TiledView
from h5studio.gui.widgets.buttons import IconButton
from h5studio.gui.widgets.controls import Choice
from h5studio.gui.workspace import Workspace


class HeatmapView(TiledView):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.colour_map = Choice("Colour map")
        self.colour_map.offer([(name, name) for name in COLOUR_MAPS])
        self.square = IconButton("matrix", "Square cells")
        self.square.setCheckable(True)
        limits = self.range_tools(self._recolour, "Logarithmic colours; linear close to zero")
        self.add_tools([self.colour_map, *limits], [self.transpose, self.square])
        self.colour_map.activated.connect(self._recolour)
        self.square.clicked.connect(self.heatmap.set_square)
        self.heatmap.recoloured.connect(self._show_range)

    def default_axes(self, subject: Subject, shape: Shape) -> tuple[int, ...]:
        return last_axes(shape, 2)

    def prepare(self, subject: Subject) -> None:
        super().prepare(subject)
        if self.is_new and not self.is_like_last:
            self.heatmap.set_square(None)
            if self.low.text() or self.high.text():
                self.low.clear()
                self.high.clear()
                self._recolour()

    def explain(self) -> None:
        super().explain()
        self.square.setChecked(self.heatmap.is_square)

    def _recolour(self) -> None:
        low, high = self.low.number, self.high.number
        if low is not None and high is not None and low > high:
            low, high = high, low
        name = str(self.colour_map.value)
        self.heatmap.set_colouring(Colouring(name, low, high, self.log.isChecked()))

    def _show_range(self) -> None:
        if scale := self.heatmap.scale:
            self.show_range(scale.low, scale.high)
