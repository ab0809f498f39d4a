"""The compared tensors, the most changed first."""

import math

from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import QStyleOptionViewItem

from h5studio.analysis.diff.records import Change, Comparison
from h5studio.gui import theme
from h5studio.gui.widgets.number_fitting import Index
from h5studio.gui.widgets.records_table import Column, RecordDelegate, RecordTable


class Ranking(RecordTable[Change]):
    def __init__(self) -> None:
        columns = [
            Column[Change]("Tensor", lambda change: change.label),
            Column[Change](
                "Change",
                _amount,
                lambda change: change.relative,
                "NaN or Inf",
                "Relative change: ‖B − A‖ / ‖A‖",
            ),
            Column[Change](
                "Cosine",
                lambda change: change.cells()[1],
                lambda change: change.cosine,
                tip="1 where B points the same way as A, near 0 where they are unrelated",
            ),
            Column[Change](
                "Largest",
                lambda change: change.cells()[2],
                lambda change: change.largest,
                tip="The largest difference of one value",
            ),
        ]
        super().__init__("Tensors", columns)
        self.records.explain = lambda change: "\n".join(
            [*dict.fromkeys((change.path, change.other_path)), f"{change.cells()[3]} differ"]
        )
        self._ranked: list[Change] = []
        self._wanted = ""
        self._bars = _Bars(self)
        self.setItemDelegateForColumn(1, self._bars)

    def show_comparison(self, comparison: Comparison) -> None:
        self._ranked = comparison.ranked
        self.narrow(self._wanted)

    def narrow(self, wanted: str) -> None:
        """Show the tensors with this in their name, keeping to the chosen one if it is there."""
        before, self._wanted = self.current, wanted.strip().casefold()
        ranked = [change for change in self._ranked if self._wanted in change.label.casefold()]
        has_parameters = any(change.is_parameter for change in ranked)
        amounts = (c.relative or 0 for c in ranked if c.is_parameter or not has_parameters)
        self._bars.greatest = max(filter(math.isfinite, amounts), default=0.0)
        self.show_records(ranked)
        same = (change for change in ranked if before and change.path == before.path)
        self.select(next(same, None) or next(iter(self.records.rows), None))


def _amount(change: Change) -> str:
    if not change.differing and not change.distance:
        return "equal"
    return "differs" if change.relative is None else change.cells()[0]


class _Bars(RecordDelegate[Change]):
    greatest = 0.0

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        super().paint(painter, option, index)
        change, colors = self.record(index), theme.colors()
        if change.differing and change.relative:
            bar = QRectF(option.rect.adjusted(3, 3, -1, -3))
            share = min(1.0, change.relative / (self.greatest or change.relative))
            bar.setWidth(bar.width() * (1 if math.isinf(change.relative) else share))
            color = QColor(colors.error if change.nonfinite else colors.accent)
            color.setAlpha(64)
            painter.fillRect(bar, color)
