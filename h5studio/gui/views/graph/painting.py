"""How cards, frames, wires and the legend look."""

from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import (
    QColor,
    QFont,
    QFontMetricsF,
    QGuiApplication,
    QImage,
    QLinearGradient,
    QPainter,
    QPainterPath,
    QPen,
    QPolygonF,
)

from h5studio.analysis.activations.records import BROKEN, FULL, Activation
from h5studio.analysis.diagrams.marks import Mark, Shading
from h5studio.analysis.diagrams.records import HEADING, Box, Part, Wire
from h5studio.core.text import printable
from h5studio.gui.plots.colours import DIVERGING, SEQUENTIAL, SHADES, colour_table, to_image
from h5studio.gui.theme import colors

LEGEND_HEIGHT = 26
SHARED = "shared"
_NO_PEN = Qt.PenStyle.NoPen
# In the order of the theme's series, with what a class's name holds.
_FAMILIES = (
    ("convolution", ("conv",)),
    ("attention", ("attention", "attn", "lstm", "gru", "rnn", "bidirectional")),
    ("norm", ("norm", "ln_", "bn")),
    ("dense", ("dense", "linear", "gemm", "matmul", "fullyconnected", "mlp", "fc")),
    ("merge", ("add", "concat", "multiply", "subtract")),
    ("embedding", ("embed", "wte", "wpe")),
)
_PRECEDENCE = (2, 1, 5, 3, 0, 4)


@dataclass(frozen=True)
class Face:
    """What one part shows beside its name, type and size."""

    bars: list[float]
    mark: Mark | None = None
    is_shaded: bool = False  # colour stands for marks, so a part without one has none
    is_picked: bool = False
    is_found: bool = False


def rect_of(box: Box) -> QRectF:
    return QRectF(box.x, box.y, box.width, box.height)


def brief(count: int) -> str:
    for size, letter in ((1e9, "B"), (1e6, "M"), (1e3, "K")):
        if count >= max(10_000, size * 0.9995):
            return f"{count / size:.3g}{letter}"
    return f"{count:,}"


@lru_cache(4096)
def _family(word: str) -> int | None:
    word = word.lower().replace("padding", "")
    return next((n for n in _PRECEDENCE if any(x in word for x in _FAMILIES[n][1])), None)


def colour_of(part: Part, mark: Mark | None, is_shaded: bool, *, by_name: bool = False) -> QColor:
    if mark:
        return _level_colour(mark.level)
    word = f"{part.kind} {part.name}" if by_name else "" if part.members else part.kind
    family = None if is_shaded else _family(word)
    return QColor(colors().faint if family is None else colors().series[family])


def _level_colour(level: float | str) -> QColor:
    if isinstance(level, str):
        return QColor(getattr(colors(), level))
    return QColor(colour_table(SEQUENTIAL)[round(level * (SHADES - 1))])


def _mixed(ground: str, colour: QColor, share: float) -> QColor:
    base = QColor(ground)
    pairs = ((x.red(), x.green(), x.blue()) for x in (base, colour))
    red, green, blue = (round(a + (b - a) * share) for a, b in zip(*pairs, strict=True))
    return QColor(red, green, blue)


@cache
def _font(is_strong: bool) -> tuple[QFont, QFontMetricsF]:
    font = QFont(QGuiApplication.font())
    font.setPixelSize(12 if is_strong else 11)
    font.setWeight(QFont.Weight.DemiBold if is_strong else QFont.Weight.Normal)
    font.setHintingPreference(QFont.HintingPreference.PreferNoHinting)
    return font, QFontMetricsF(font)


@lru_cache(8192)
def _fitted(text: str, room: int, is_strong: bool, is_whole: bool) -> tuple[str, float]:
    metrics, text = _font(is_strong)[1], printable(text, limit=300)
    if metrics.horizontalAdvance(text) > room:
        is_hopeless = is_whole or room < 30
        cut = Qt.TextElideMode.ElideMiddle if room > 100 else Qt.TextElideMode.ElideRight
        if "/" in text:
            cut = Qt.TextElideMode.ElideLeft  # operations in one scope differ at the end
        text = "" if is_hopeless else metrics.elidedText(text, cut, room)
    return text, metrics.horizontalAdvance(text)


def _write(
    painter: QPainter,
    text: str,
    span: tuple[float, float],
    baseline: float,
    colour: str | QColor = "",
    *,
    is_strong: bool = False,
    is_right: bool = False,
    is_whole: bool = False,
) -> float:
    """Gives the width taken. Figures are written whole or not at all."""
    text, width = _fitted(text, int(span[1] - span[0]), is_strong, is_whole)
    if text:
        painter.setFont(_font(is_strong)[0])
        painter.setPen(QColor(colour or (colors().text if is_strong else colors().muted)))
        painter.drawText(QPointF(span[1] - width if is_right else span[0], baseline), text)
    return width + 8 if text else 0


def _outline(face: Face, plain: QColor) -> QPen:
    if face.is_picked or face.is_found:
        return QPen(QColor(colors().accent if face.is_picked else colors().warning), 2.2)
    return QPen(plain, 1)


def _chevron(painter: QPainter, x: float, y: float, is_open: bool) -> None:
    steps = ((-4, -2), (0, 2), (4, -2)) if is_open else ((-2, -4), (2, 0), (-2, 4))
    painter.setPen(QPen(QColor(colors().muted), 1.5))
    painter.drawPolyline([QPointF(x + across, y + down) for across, down in steps])


def _histogram(painter: QPainter, area: QRectF, bars: list[float], colour: QColor) -> None:
    step, floor = area.width() / len(bars), area.bottom()
    points = [area.bottomLeft()]
    for place, height in enumerate(bars):
        y = floor - max(0.6, height * area.height())
        points += [QPointF(area.left() + (place + side) * step, y) for side in (0, 1)]
    painter.setPen(_NO_PEN)
    painter.setBrush(colour)
    painter.drawPolygon(QPolygonF([*points, area.bottomRight()]))


def tile_image(tile: NDArray[np.int8], is_signed: bool) -> QImage:
    shades = tile.astype(int) + FULL if is_signed else tile.astype(int).clip(0) * 2
    shades = np.where(tile == BROKEN, SHADES, shades).astype("u1")
    image = to_image(shades, QImage.Format.Format_Indexed8)
    image.setColorTable(colour_table(DIVERGING if is_signed else SEQUENTIAL))
    return image


def _maps(painter: QPainter, area: QRectF, found: Activation) -> None:
    """The first few, side by side."""
    side = area.height()
    for place, tile in enumerate(found.tiles[: max(0, int(area.width() // (side + 2)))]):
        square = QRectF(area.left() + place * (side + 2), area.top(), side, side)
        painter.drawImage(square, tile_image(tile, found.least < 0))


def paint_frame(painter: QPainter, box: Box, face: Face) -> None:
    painter.setPen(_outline(face, QColor(colors().border)))
    wash = QColor(colors().faint)
    wash.setAlpha(20)
    painter.setBrush(wash)
    painter.drawRoundedRect(rect_of(box), 8, 8)


def paint_heading(painter: QPainter, box: Box, part: Part) -> None:
    """Over the wires, which pass behind its words."""
    left, right, line = box.x + 22, box.x + box.width - 8, box.y + HEADING - 8
    width = _fitted(part.label, int(right - left), True, False)[1]
    ground = _mixed(colors().stripe, QColor(colors().faint), 0.08)
    ground.setAlpha(215)
    painter.fillRect(QRectF(left - 2, box.y + 5, width + 4, 14), ground)
    _chevron(painter, box.x + 12, line - 4, True)
    left += _write(painter, part.label, (left, right), line, is_strong=True)
    facts = " · ".join(filter(None, [part.sharing, brief(part.parameters) * bool(part.weights)]))
    _write(painter, facts, (left, right), line, is_right=True, is_whole=True)


def paint_card(painter: QPainter, box: Box, part: Part, face: Face, has_words: bool) -> None:
    theme, area = colors(), rect_of(box)
    colour = colour_of(part, face.mark, face.is_shaded)
    is_tall = bool(part.weights or part.members)
    edge = _mixed(theme.border, colour, 0.55 if is_tall else 0.3)
    tint = 0.24 if face.mark else 0.08 * bool(part.weights and not part.members)
    painter.setBrush(_mixed(theme.button, colour, tint))
    painter.setPen(QPen(edge, 1))
    for depth in (6, 3) if part.members else ():
        painter.drawRoundedRect(area.adjusted(depth * 1.5, 20, -depth * 1.5, depth), 7, 7)
    pen = _outline(face, edge)
    if part.sharing:
        pen.setStyle(Qt.PenStyle.DashLine)
        pen.setWidthF(max(1.6, pen.widthF()))
    painter.setPen(pen)
    painter.drawRoundedRect(area, 7, 7)
    painter.setPen(_NO_PEN)
    painter.setBrush(colour)
    painter.drawRoundedRect(QRectF(box.x + 6, box.y + 7, 4, box.height - 14), 2, 2)
    if not has_words:
        return
    left, right, top = box.x + 17, area.right() - 9, box.y + 16
    if part.members:
        _chevron(painter, right - 2, top - 4, False)
    end = right - 12 * bool(part.members)
    use = part.sharing.removeprefix("shared ")
    end -= _write(painter, use, (left, end), top, theme.accent, is_right=True)
    _write(painter, part.label, (left, end), top, is_strong=True)
    if not is_tall and not face.mark:
        end = right - _write(
            painter, part.shape, (left + 40, right), top + 15, is_right=True, is_whole=True
        )
        _write(painter, part.kind, (left, end), top + 15)
        return
    end = right
    if face.mark:
        span = left + 70, right
        end -= _write(painter, face.mark.text, span, top + 16, is_strong=True, is_right=True)
    elif face.bars:
        _histogram(painter, QRectF(right - 52, top + 4, 52, 15), face.bars, colour)
        end -= 56
    if face.mark and face.mark.maps:
        _maps(painter, QRectF(left, top + 4, end - left, 15), face.mark.maps)
    else:
        _write(painter, part.kind, (left, end), top + 16, theme.text)
    if not is_tall:
        return
    count = brief(part.parameters) if part.weights else ""
    end = right - _write(painter, count, (left, right), top + 32, theme.text, is_right=True)
    _write(painter, part.shape, (left, end), top + 32, is_whole=True)


def paint_tile(painter: QPainter, box: Box, part: Part, face: Face, total: int) -> None:
    theme, area = colors(), rect_of(box)
    colour = colour_of(part, face.mark, face.is_shaded, by_name=True)
    painter.setBrush(_mixed(theme.button, colour, 0.42 if face.mark else 0.16))
    painter.setPen(_outline(face, _mixed(theme.border, colour, 0.7)))
    painter.drawRoundedRect(area, 4, 4)
    span, line = (box.x + 5, area.right() - 3), box.y + 15
    if box.height < 19 or not _write(painter, part.label, span, line, is_strong=True):
        return
    size, share = brief(part.parameters), part.parameters / total
    size += f" · {share:.0%}" * (share >= 0.01 and box.width > 90)
    for text in filter(None, [face.mark.text if face.mark else "", size, part.shape, part.kind]):
        if line + 19 < area.bottom():
            line += 15 * bool(_write(painter, text, span, line + 15, theme.text, is_whole=True))
    height = min(area.bottom() - line - 12, 90)
    if face.bars and height >= 10:
        width = min(box.width - 10, 240)
        place = QRectF(area.center().x() - width / 2, area.bottom() - 5 - height, width, height)
        _histogram(painter, place, face.bars, _mixed(theme.button, colour, 0.75))


def wire_path(wire: Wire) -> QPainterPath:
    path = QPainterPath(QPointF(*wire.points[0]))
    for (x, y), (to_x, to_y) in pairwise(wire.points):
        if abs(x - to_x) < 0.5:
            path.lineTo(to_x, to_y)
        else:
            # The last stretch is straight, for the arrow.
            end = to_y - min(6, (to_y - y) / 3)
            path.cubicTo(x, (y + end) / 2 + 3, to_x, (y + end) / 2 - 3, to_x, end)
            path.lineTo(to_x, to_y)
    if wire.has_arrow:
        x, y = wire.points[-1]
        path.moveTo(x - 3.5, y - 5.5)
        path.lineTo(x, y - 1)
        path.lineTo(x + 3.5, y - 5.5)
    return path


def paint_legend(painter: QPainter, area: QRectF, shading: Shading | None, kinds: set[str]) -> None:
    """Without a shading, it has the families of those `kinds` that are drawn."""
    painter.fillRect(area, QColor(colors().base))
    x, right, line = area.left() + 10, area.right(), area.top() + 17
    if shading:
        keys = [(_level_colour(level), text) for level, text in shading.classes]
        x += _write(painter, shading.title, (x, right - 200), line, colors().text) + 4
    else:
        families = sorted({n for n in map(_family, kinds) if n is not None})
        keys = [(QColor(colors().series[n]), _FAMILIES[n][0]) for n in families]
    if shading and shading.ends:
        x += _write(painter, shading.ends[0], (x, right), line, is_whole=True)
        ramp = QLinearGradient(x, 0, x + 100, 0)
        for step in range(9):
            ramp.setColorAt(step / 8, _level_colour(step / 8))
        painter.fillRect(QRectF(x, line - 9, 100, 10), ramp)
        x += 112 + _write(painter, shading.ends[1], (x + 108, right), line, is_whole=True)
    for colour, text in keys:
        painter.setPen(_NO_PEN)
        painter.setBrush(colour)
        painter.drawRoundedRect(QRectF(x, line - 9, 10, 10), 3, 3)
        x += 19 + _write(painter, text, (x + 15, right), line)
    if SHARED in kinds:
        painter.setPen(QPen(QColor(colors().muted), 1.2, Qt.PenStyle.DotLine))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.drawRoundedRect(QRectF(x, line - 9, 10, 10), 3, 3)
        _write(painter, SHARED, (x + 15, right), line, is_whole=True)
