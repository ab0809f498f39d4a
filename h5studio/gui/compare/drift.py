"""How far each layer has moved from the first of several checkpoints."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtWidgets import QSplitter

from h5studio.analysis.diff.records import Comparison, Drift, percent
from h5studio.gui import theme
from h5studio.gui.plots import ticks
from h5studio.gui.plots.colours import depth_colour
from h5studio.gui.plots.plot import Plot
from h5studio.gui.widgets.records_table import Column, RecordTable

_COLOURS = 24  # curves of one colour are one item, so that thousands of layers draw quickly


@dataclass(frozen=True, eq=False)
class Track:
    layer: str
    amounts: tuple[float | None, ...]

    @property
    def percents(self) -> list[float]:
        """From the first file on, with gaps where there is no finite figure."""
        return [0.0, *(math.nan if x is None or math.isinf(x) else 100 * x for x in self.amounts)]


class DriftPage(QSplitter):
    def __init__(self) -> None:
        super().__init__(childrenCollapsible=False)
        self.tracks: list[Track] = []
        columns = [
            Column[Track]("Layer", lambda track: track.layer),
            Column[Track](
                "Last file",
                lambda track: percent(track.amounts[-1]),
                lambda track: track.amounts[-1],
                tip="Relative change from the first file to the last",
            ),
        ]
        self.table = RecordTable("Drift of each layer", columns)
        self.plot = Plot(
            "Drift plot",
            x_label="Blue layers are early in the model, green ones late",
            y_label="Relative change from A (%)",
        )
        self._marked: Any = None
        self.addWidget(self.table)
        self.addWidget(self.plot)
        self.setSizes([320, 860])
        self.table.moved.connect(self._mark)
        self.plot.clicked.connect(self._pick)

    def show_series(self, comparisons: Sequence[Comparison]) -> None:
        drift = Drift.of(comparisons)
        self.tracks = [*map(Track, drift.layers, drift.amounts)]
        files = [comparisons[0].first, *(comparison.second for comparison in comparisons)]
        self.plot.clear()
        self._marked = None
        x = np.r_[np.arange(len(files)), np.nan]
        groups = np.array_split(np.arange(len(self.tracks)), _COLOURS)[: len(self.tracks)]
        for place, group in enumerate(groups):
            y = np.concatenate([[*self.tracks[row].percents, np.nan] for row in group])
            color = depth_colour(place, len(groups))
            self.plot.add_line(np.tile(x, len(group)), y).setPen(pg.mkPen(color, width=1))
        names = _distinct([str(file) for file in files])
        self.plot.x_axis.set_ticker(ticks.named(range(len(files)), names, limit=28))
        self.plot.box.setDefaultPadding(0.08)
        self.plot.reset_zoom()
        self.table.show_records(self.tracks)
        self.table.select(max(self.tracks, key=lambda t: t.amounts[-1] or 0, default=None))

    def _mark(self, track: Track) -> None:
        if self._marked is not None:
            self.plot.item.remove(self._marked)
        y = track.percents
        self._marked = self.plot.add_line(range(len(y)), y, series=1, points=True)
        self._marked.setPen(pg.mkPen(theme.colors().series[1], width=3))

    def _pick(self, x: float, y: float) -> None:
        def distance(track: Track) -> float:
            heights = track.percents
            gap = abs(float(np.interp(x, range(len(heights)), heights)) - y)
            return math.inf if math.isnan(gap) else gap

        self.table.select(min(self.tracks, key=distance, default=None))


def _distinct(files: list[str]) -> list[str]:
    """The end of each path, from the word in which they begin to differ."""
    shared = os.path.commonprefix(files)  # noqa: RUF071
    start = max(shared.rfind(mark) for mark in "/\\._- ") + 1
    return [file[start:] for file in files]
