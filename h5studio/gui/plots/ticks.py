"""Where the ticks of an axis go and what they say."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from h5studio.gui.widgets.number_fitting import shortened

Tick = tuple[float, str]
# Given the visible range and the most ticks that fit.
Ticker = Callable[[float, float, int], list[Tick]]
# How much of an ISO date is the same throughout a period, and how much of it is shown.
_PERIODS = ((4, 4), (7, 7), (10, 10), (13, 16), (16, 16), (19, 19), (26, 26))


def number_text(value: float, digits: int = 4) -> str:
    """A short form for axes and legends: `0.25`, `12,000`, `1.5e-7`."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Inf" if value > 0 else "-Inf"
    if value == int(value) and abs(value) < 1e7:
        return f"{int(value):,}"
    if 1e3 <= abs(value) < 1e7:
        return f"{value:,.{max(0, digits - len(str(int(abs(value)))))}f}"
    mantissa, _, exponent = f"{value:.{digits}g}".partition("e")
    return f"{mantissa}e{int(exponent)}" if exponent else mantissa


def _step(span: float, most: int) -> float:
    least = span / max(1, most)
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= least)


def linear(low: float, high: float, most: int) -> list[Tick]:
    if not 1e-300 < high - low < 1e306:
        return []
    step = _step(high - low, most)
    digits = min(17, max(1, math.ceil(math.log10(max(abs(low), abs(high)) / step)) + 1))
    multiples = range(math.ceil(low / step), math.floor(high / step) + 1)[: 2 * most + 2]
    values = [float(f"{multiple * step:.{digits}g}") for multiple in multiples]
    return [(value, number_text(value, max(digits, 4))) for value in values]


def drawing_unit(low: float, high: float) -> float:
    """What to divide values by, so that Qt's geometry neither overflows nor collapses."""
    size = max(abs(low), abs(high))
    return 1.0 if size == 0 or 1e-9 < size < 1e15 else 10.0 ** max(-307, int(math.log10(size)))


def scaled(unit: float) -> Ticker:
    """For values that were divided by `unit` to be drawn."""
    if unit == 1:
        return linear
    return lambda low, high, most: [
        (at, number_text(at * unit, 6)) for at, _ in linear(low, high, most)
    ]


def logarithmic(low: float, high: float, most: int) -> list[Tick]:
    """For an axis on which the base-10 logarithms of the values are drawn."""
    low, high = max(low, -307), min(high, 307)
    if high - low < 1.5:
        return [(math.log10(at), text) for at, text in linear(10**low, 10**high, most) if at > 0]
    step = max(1, int(_step(high - low, most)))
    powers = range(math.ceil(low / step) * step, math.floor(high) + 1, step)
    return [
        (power, _round_text(10**power) if 0 <= power < 15 else number_text(10.0**power))
        for power in powers
    ]


def _round_text(value: int) -> str:
    if value >= 10**15 and value % 10**12 == 0:
        return number_text(value, 8)
    for size, suffix in ((10**12, "T"), (10**9, "G"), (10**6, "M"), (10**3, "k")):
        if size <= value < size * 1000 and value % (size // 10) == 0:
            return f"{value / size:g}{suffix}"
    return f"{value:,}"


def indices(size: int | None = None) -> Ticker:
    """Whole numbers from zero, below `size`."""

    def ticks(low: float, high: float, most: int) -> list[Tick]:
        if not 0 < high - low < 1e20:
            return []
        step = max(1, int(_step(high - low, most)))
        stop = min(math.floor(high) + 1, size or math.floor(high) + 1)
        spell = _round_text if step >= 1000 and stop > 10_000 else "{:,}".format
        return [(at, spell(at)) for at in range(max(0, math.ceil(low / step)) * step, stop, step)]

    return ticks


def named(positions: Sequence[int], names: Sequence[str], *, limit: int = 18) -> Ticker:
    """A name at each position, as many of them as fit."""

    def ticks(low: float, high: float, most: int) -> list[Tick]:
        visible = [place for place, at in enumerate(positions) if low <= at <= high]
        chosen = visible[:: max(1, -(-len(visible) // max(1, most)))]
        return [(positions[place], shortened(names[place], limit)) for place in chosen]

    return ticks


def dated(positions: ArrayLike, dates: Sequence[str]) -> Ticker:
    """At the first of each year, month, day, hour or minute: the longest of which several show."""
    places, texts = np.asarray(positions, np.float64), np.asarray(dates)

    def ticks(low: float, high: float, most: int) -> list[Tick]:
        is_visible = (places >= low) & (places <= high)
        for same, shown in _PERIODS:
            periods = texts.astype(f"U{same}")
            starts = np.flatnonzero(is_visible & np.append(True, periods[1:] != periods[:-1]))
            if len(starts) >= min(3, is_visible.sum()) and (len(starts) > 2 or shown >= 10):
                break
        if len(starts) > 3 and starts[0] == 0 and starts[1] < (starts[2] - starts[1]) * 0.8:
            starts = starts[1:]  # the values begin in the middle of a period
        chosen = starts[:: max(1, -(-len(starts) // max(1, most)))].tolist()
        return [(float(places[at]), _date_text(dates[at], shown)) for at in chosen]

    return ticks


def _date_text(date: str, length: int) -> str:
    return (date[:length] if date[4:5] == "-" else date).replace("T", " ")


def measured(positions: Sequence[int], values: NDArray[np.float64]) -> Ticker:
    """For an axis of indices with a dimension scale: round values of the scale where it allows."""
    with np.errstate(all="ignore"):
        steps = np.diff(values)
    if len(values) < 3 or not np.isfinite(steps).all() or not (all(steps > 0) or all(steps < 0)):
        return named(positions, [number_text(value, 6) for value in values.tolist()])
    places = np.asarray(positions, np.float64)
    rising = slice(None, None, 1 if steps[0] > 0 else -1)

    def ticks(low: float, high: float, most: int) -> list[Tick]:
        first, last = sorted(np.interp([low, high], places, values).tolist())
        return [
            (float(np.interp(value, values[rising], places[rising])), text)
            for value, text in linear(first, last, most)
        ]

    return ticks
