"""The table of a model's layers and weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QPointF, QRect, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetrics, QPainter, QPolygonF
from PySide6.QtWidgets import QStyle, QStyleOptionViewItem

from h5studio.analysis.overview import Overview, Summary
from h5studio.core.text import counted, printable, shape_text
from h5studio.gui import theme
from h5studio.gui.plots.ticks import number_text
from h5studio.gui.widgets.number_fitting import FittingDelegate, Index, fitted, in_sight
from h5studio.gui.widgets.records_table import Column, RecordTable
from h5studio.models import Layer, Use, Weight

_SHAPE, _TYPE, _COUNT, _MEAN, _ZEROS, _HISTOGRAM = 1, 2, 3, 4, 6, 7
_LONGEST_NAME = 300
_SPARK_BINS = 32
_MIDDLE = Qt.AlignmentFlag.AlignVCenter


@dataclass(frozen=True, eq=False)
class Row:
    """A weight, or without one the heading of a layer or section."""

    title: str
    count: int
    path: str = ""
    kind: str = ""
    weight: Weight | None = None

    @classmethod
    def heading(cls, layer: Layer) -> "Row":
        return cls(layer.name, layer.parameters, layer.path, layer.class_name)

    @classmethod
    def of(cls, weight: Weight) -> "Row":
        if weight.use is Use.PARAMETER:
            return cls(weight.role, weight.count, weight.path, weight=weight)
        name = weight.path.removesuffix("/.ATTRIBUTES/VARIABLE_VALUE").lstrip("/")
        name = name.removeprefix("optimizer_weights/").removeprefix("optimizer/")
        title = name if weight.role in name else f"{name} ({weight.role})"
        return cls(title, weight.count, weight.path, weight=weight)

    @property
    def stands_alone(self) -> bool:
        """Whether this is a tensor outside any layer, which needs no heading."""
        return self.weight is not None and self.weight.layer == self.title

    @property
    def full_title(self) -> str:
        layer = self.weight.layer if self.weight else ""
        return f"{layer} › {self.title}" if layer not in ("", self.title) else self.title


class LayerTable(RecordTable[Row]):
    def __init__(self) -> None:
        self.overview: Overview | None = None
        columns = [
            Column[Row]("Layer", lambda row: row.full_title if self.sorted_by else row.title),
            Column[Row]("Shape", lambda row: _shape(row.weight) if row.weight else ""),
            Column[Row]("Type", lambda row: row.weight.type.name if row.weight else ""),
            Column[Row]("Count", _count, lambda row: row.count),
            self._figure("Mean", lambda stats: stats.mean, _short, "Of the finite values"),
            self._figure("Std", lambda stats: stats.std, _short, "Standard deviation"),
            self._figure("Zeros", _sparsity, _share, "Sparsity: the share of exact zeros", "99.9%"),
            Column[Row]("Histogram", self._alarm, widest="1,000 NaN"),
        ]
        super().__init__("Layers", columns)
        self.setAlternatingRowColors(False)
        self.sortable = lambda row: row.weight is not None
        self.records.explain = self._explain
        self.setItemDelegate(_Painter(self))
        self.setMouseTracking(True)
        self.viewport().setCursor(Qt.CursorShape.PointingHandCursor)

    def show_records(self, records: Sequence[Row]) -> None:
        tensors = self.overview.model.tensors if self.overview else ()
        # Names and histograms come first. A row's tooltip has whatever gives way to them.
        is_mixed = len({tensor.type.name for tensor in tensors if tensor.use is Use.PARAMETER}) > 1
        self.dispensable = [_ZEROS, _MEAN, _TYPE] if is_mixed else [_TYPE, _ZEROS, _MEAN]
        super().show_records(records)
        name, heading = (
            max((row.title for row in records if bool(row.weight) == kind), key=len, default="")
            for kind in (True, False)
        )
        widths = (
            self.fontMetrics().horizontalAdvance(name) + 32,
            self.widest_metrics().horizontalAdvance(heading) + 20 - self.columnWidth(_SHAPE),
        )
        self.wanted_width = max(150, min(max(widths), _LONGEST_NAME))
        self._fill_width()

    def widest_metrics(self) -> QFontMetrics:
        return QFontMetrics(_bold(self.font(), True))

    def stats(self, row: Row) -> Summary | None:
        return self.overview.stats(row.weight) if self.overview and row.weight else None

    def _figure(
        self,
        title: str,
        pick: Callable[[Summary], float | None],
        spell: Callable[[float], str],
        tip: str,
        widest: str = "-0.00888",
    ) -> Column[Row]:
        def number(row: Row) -> float | None:
            stats = self.stats(row)
            return None if stats is None else pick(stats)

        def text(row: Row) -> str:
            value = number(row)
            return "" if value is None else spell(value)

        return Column(title, text, number, widest, tip)

    def _alarm(self, row: Row) -> str:
        if stats := self.stats(row):
            return f"{stats.nan:,} NaN" if stats.nan else f"{stats.inf:,} Inf" if stats.inf else ""
        return "unreadable" if self._problem(row) else ""

    def _problem(self, row: Row) -> str:
        return self.overview.problem(row.weight) if self.overview and row.weight else ""

    def _explain(self, row: Row) -> str:
        lines = [row.full_title, row.kind, row.path, self._problem(row), self._alarm(row)]
        lines.append(counted(row.count, "value") if row.count else "")
        if row.weight and row.weight.counts_as:
            lines.append(f"The same tensor as {row.weight.counts_as}, and counted once")
        stats = self.stats(row)
        spare = (self.records.columns[x] for x in self.dispensable if self.isColumnHidden(x))
        lines += [f"{column.title}: {text}" for column in spare if (text := column.text(row))]
        if stats and stats.min is not None and stats.max is not None:
            lines.append(f"From {number_text(stats.min)} to {number_text(stats.max)}")
        if stats and stats.is_sampled:
            lines.append("The figures are exact; the histogram is of an even sample")
        return "\n".join(filter(None, lines))


def _shape(weight: Weight) -> str:
    return shape_text(weight.shape).replace(" ", "")


def _count(row: Row) -> str:
    return f"{row.count:,}" if row.weight or row.count else ""


def _short(value: float) -> str:
    return number_text(value, 3 if value == 0 or 1e-3 <= abs(value) < 1e5 else 2)


def _sparsity(stats: Summary) -> float | None:
    return stats.zeros / stats.count if stats.count else None


def _share(share: float) -> str:
    if share in (0, 1):
        return f"{share:.0%}"
    return "<0.1%" if share < 0.001 else f"{min(share, 0.999):.1%}"


class _Painter(FittingDelegate):
    def __init__(self, table: LayerTable) -> None:
        super().__init__(table)
        self._table = table

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        table, colors = self._table, theme.colors()
        row, place = table.records.rows[index.row()], index.column()
        cell: QRect = option.rect
        painter.save()
        painter.setClipRect(cell)
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(cell, QColor(colors.selection))
        elif row.weight is None and row.count:
            painter.fillRect(cell, QColor(colors.window))
        text, area = table.records.text(index), cell.adjusted(7, 0, -7, 0)
        if row.weight is None and place < _COUNT:
            width = sum(map(table.columnWidth, range(_COUNT)))
            span = QRect(table.columnViewportPosition(0), cell.y(), width, cell.height())
            _heading(painter, span.adjusted(10, 0, -7, 0), row, table.font())
        elif text:
            is_quiet = place in (1, 2) or text == "0%"
            color = colors.error if place == _HISTOGRAM else colors.muted if is_quiet else None
            painter.setPen(QColor(color or colors.text))
            painter.setFont(_bold(table.font(), row.weight is None))
            if place == 0:
                area.setLeft(area.left() + (3 if table.sorted_by or row.stands_alone else 17))
            area = in_sight(area, table.viewport().width())
            text = fitted(text, painter.fontMetrics(), area.width())
            painter.drawText(area, table.records.columns[place].alignment, text)
        elif place == _HISTOGRAM and (stats := table.stats(row)):
            _spark(painter, QRectF(area.adjusted(0, 3, 0, -3)), stats, QColor(colors.accent))
        painter.restore()


def _bold(font: QFont, is_bold: bool) -> QFont:
    font.setWeight(QFont.Weight.DemiBold if is_bold else QFont.Weight.Normal)
    return font


def _heading(painter: QPainter, area: QRect, row: Row, font: QFont) -> None:
    colors = theme.colors()
    kind = printable(row.kind, limit=40)
    painter.setFont(_bold(font, bool(row.count)))
    metrics = painter.fontMetrics()
    title = fitted(printable(row.title, limit=400), metrics, area.width())
    painter.setPen(QColor(colors.text if row.count else colors.muted))
    painter.drawText(area, _MIDDLE, title)
    painter.setFont(_bold(font, False))
    painter.setPen(QColor(colors.accent if row.count else colors.faint))
    rest = area.adjusted(metrics.horizontalAdvance(title) + 10, 0, 0, 0)
    kind = fitted(kind, painter.fontMetrics(), rest.width(), Qt.TextElideMode.ElideRight)
    painter.drawText(rest, _MIDDLE, kind)


def _spark(painter: QPainter, area: QRectF, stats: Summary, color: QColor) -> None:
    counts = np.asarray(stats.counts, np.float64)
    if not counts.any():
        return
    bins = min(len(counts), _SPARK_BINS if stats.count > 200 else _SPARK_BINS // 2)
    counts = np.add.reduceat(counts, np.arange(0, len(counts), -(-len(counts) // bins)))
    tops = area.bottom() - np.where(counts, 2 + counts / counts.max() * (area.height() - 2), 0)
    edges = np.linspace(area.left(), area.right(), len(counts) + 1)
    if stats.min == stats.max:
        edges, tops = area.center().x() + np.array([-1.5, 1.5]), tops.min(keepdims=True)
    corners = zip(
        np.repeat(edges, 2), [area.bottom(), *np.repeat(tops, 2), area.bottom()], strict=True
    )
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(color)
    painter.drawPolygon(QPolygonF([QPointF(x, y) for x, y in corners]))
    color.setAlpha(70)
    painter.fillRect(QRectF(area.left(), area.bottom(), area.width(), 1), color)
