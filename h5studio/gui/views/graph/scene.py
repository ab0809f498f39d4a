"""A diagram with what its parts show, ready to be painted at any place and size."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPen, QPolygonF

from h5studio.analysis.diagrams.marks import Shading, bars
from h5studio.analysis.diagrams.records import HEADING, TOP, Box, Diagram
from h5studio.analysis.overview import Summaries
from h5studio.gui.theme import colors
from h5studio.gui.views.graph import painting

_LEGIBLE, _SHAPELY = 0.45, 0.25  # zooms below which words, and then outlines, are left out


class Scene:
    def __init__(self, diagram: Diagram) -> None:
        self.diagram, self.parts = diagram, diagram.parts.all
        self.is_map = not diagram.parts.is_wired
        self.boxes = {box.part: box for box in diagram.boxes}
        self.cards = {x.part: self.parts[x.part] for x in diagram.boxes if not x.is_frame}
        self.kinds = {f"{x.kind} {x.name}" if self.is_map else x.kind for x in self.cards.values()}
        self.kinds |= {painting.SHARED for x in self.cards.values() if x.sharing}
        self.summaries: Summaries = {}
        self.shading: Shading | None = None
        self.picked: set[int] = set()
        self.found: set[int] = set()
        self._total = self.parts[TOP].parameters
        self._box_bounds = _bounds(
            [(x.x, x.y, x.x + x.width, x.y + x.height) for x in diagram.boxes]
        )
        spans = [(sorted(x for x, _ in wire.points), wire.points) for wire in diagram.wires]
        self._wire_bounds = _bounds([(x[0], p[0][1], x[-1], p[-1][1]) for x, p in spans])
        self._paths: dict[int, QPainterPath] = {}
        self._lines: dict[int, QPolygonF] = {}
        self._bars: dict[int, list[float]] = {}

    @property
    def area(self) -> QRectF:
        return QRectF(0, 0, self.diagram.width, self.diagram.height)

    def show_values(self, summaries: Summaries, shading: Shading | None) -> None:
        self.summaries, self.shading = summaries, shading
        self._bars.clear()

    def standing_for(self, number: int) -> int | None:
        """The part itself, or the folded one that it is in."""
        return next((up for up in self.diagram.parts.lineage(number) if up in self.boxes), None)

    def at(self, point: QPointF) -> Box | None:
        """A card, or the heading of a frame."""
        hits = [self.diagram.boxes[n] for n in _within(self._box_bounds, QRectF(point, point), 0)]
        found = (x for x in hits[::-1] if not x.is_frame or point.y() < x.y + HEADING)
        return next(found, None)

    def beside(self, number: int, across: int, down: int) -> int | None:
        """The nearest card in a direction. One that is wired to this one comes first."""
        start = painting.rect_of(self.boxes[number]).center()
        if self.boxes[number].is_frame:
            start.setY(self.boxes[number].y)
        wired = {end for wire in self.diagram.wires if number in wire.ends for end in wire.ends}
        costs = {}
        for other in self.cards:
            step = painting.rect_of(self.boxes[other]).center() - start
            ahead = step.x() * across + step.y() * down
            aside = abs(step.x() * down + step.y() * across)
            if ahead > 12:
                costs[other] = not (down and other in wired), ahead + aside * (3 if across else 1)
        return min(costs, key=costs.__getitem__, default=None)

    def face(self, number: int) -> painting.Face:
        if number not in self._bars:
            self._bars[number] = bars(self.parts[number], self.summaries)
        mark = self.shading.marks.get(number) if self.shading else None
        flags = bool(self.shading), number in self.picked, number in self.found
        return painting.Face(self._bars[number], mark, *flags)

    def paint(self, painter: QPainter, area: QRectF, zoom: float) -> None:
        """What lies in `area`, with as much detail as shows at this zoom."""
        for _ in self.paint_in_steps(painter, area, zoom):
            pass

    def paint_in_steps(self, painter: QPainter, area: QRectF, zoom: float) -> Iterator[None]:
        boxes = [self.diagram.boxes[n] for n in _within(self._box_bounds, area, 8)]
        wires = _within(self._wire_bounds, area, 8)
        if zoom < _SHAPELY:
            self._sketch(painter, boxes, wires if zoom > 0.04 else [], zoom)
            return
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for box in boxes:
            if box.is_frame:
                painting.paint_frame(painter, box, self.face(box.part))
                yield
        painter.setBrush(Qt.BrushStyle.NoBrush)
        lit = {n for n in wires if not self.picked.isdisjoint(self.diagram.wires[n].ends)}
        for chosen, colour, width in ((wires, colors().faint, 1.3), (lit, colors().accent, 1.8)):
            painter.setPen(QPen(QColor(colour), width))
            for number in chosen:
                if number not in self._paths:
                    self._paths[number] = painting.wire_path(self.diagram.wires[number])
                painter.drawPath(self._paths[number])
                yield
        for box in boxes:
            yield
            part = self.parts[box.part]
            if box.is_frame:
                if zoom >= _LEGIBLE:
                    painting.paint_heading(painter, box, part)
            elif self.is_map:
                painting.paint_tile(painter, box, part, self.face(box.part), self._total)
            else:
                painting.paint_card(painter, box, part, self.face(box.part), zoom >= _LEGIBLE)

    def _sketch(self, painter: QPainter, boxes: list[Box], wires: list[int], zoom: float) -> None:
        painter.setPen(QPen(QColor(colors().faint), 0))
        for number in wires:
            if number not in self._lines:
                points = self.diagram.wires[number].points
                self._lines[number] = QPolygonF([QPointF(*point) for point in points])
            painter.drawPolyline(self._lines[number])
        marks = self.shading.marks if self.shading else {}
        for box in boxes:
            if not box.is_frame:
                part, mark = self.parts[box.part], marks.get(box.part)
                colour = painting.colour_of(part, mark, bool(self.shading), by_name=self.is_map)
                height = max(box.height, 1 / zoom)
                painter.fillRect(QRectF(box.x, box.y, max(box.width, 3 / zoom), height), colour)
        for chosen, name in ((self.found, colors().warning), (self.picked, colors().accent)):
            painter.setPen(QPen(QColor(name), 0))
            painter.setBrush(Qt.BrushStyle.NoBrush)
            rim = 2 / zoom
            for number in chosen:
                painter.drawRect(
                    painting.rect_of(self.boxes[number]).adjusted(-rim, -rim, rim, rim)
                )


def _bounds(sides: Sequence[tuple[float, float, float, float]]) -> NDArray[np.float64]:
    return np.array(sides, float).reshape(-1, 4).T


def _within(bounds: NDArray[np.float64], area: QRectF, rim: float) -> list[int]:
    left, top, right, bottom = bounds
    is_across = (left <= area.right() + rim) & (right >= area.left() - rim)
    is_down = (top <= area.bottom() + rim) & (bottom >= area.top() - rim)
    return list(map(int, np.flatnonzero(is_across & is_down)))
