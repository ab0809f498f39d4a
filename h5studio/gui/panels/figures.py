"""Statistics in words. No Qt."""

from h5studio.analysis.summing.records import Stats
from h5studio.core.records import DataType, Family
from h5studio.core.text import counted, listed
from h5studio.gui.plots.ticks import number_text

NAMES = ("Min", "Max", "Mean", "Std", "Count", "Zeros", "NaN", "Inf")
_MOST_BARS = 40
_RARE = 0.02  # of the highest bar


def figures(stats: Stats) -> dict[str, tuple[str, str]]:
    """For each of `NAMES`, a short text and the full one. Every estimate is marked."""
    measures = {"Min": stats.min, "Max": stats.max, "Mean": stats.mean, "Std": stats.std}
    about = "" if stats.exact else "≈ "
    found = {name: _measure(value, about) for name, value in measures.items()}
    found["Count"] = (_count(stats.count), f"{stats.count:,}")
    for name, count in {"Zeros": stats.zeros, "NaN": stats.nan, "Inf": stats.inf}.items():
        if stats.exact:
            full = f"{count:,} ({share(count, stats.count)})" if count else "0"
            found[name] = (_count(count), full)
        else:
            short = f"≈ {share(count, stats.sampled)}" if count else "none seen"
            found[name] = (short, f"{count:,} in a sample of {stats.sampled:,}")
    return found


def _measure(value: int | float | None, about: str) -> tuple[str, str]:
    if value is None:
        return "–", "There are no finite values"
    is_short = isinstance(value, int) and abs(value) < 10**9
    return about + (f"{value:,}" if is_short else number_text(value, 5)), f"{about}{value!r}"


def _count(count: int) -> str:
    return f"{count:,}" if count < 10**9 else number_text(count, 5)


def share(part: int, whole: int) -> str:
    """It never rounds to all or nothing."""
    percent = 100 * part / max(1, whole)
    if 0 < percent < 0.01:
        return "< 0.01%"
    return "> 99.9%" if 99.9 < percent < 100 else f"{percent:.3g}%"


def remarks(stats: Stats, element: DataType) -> list[str]:
    found = ["Of the magnitudes." if stats.of else ""]
    whole, about = (stats.count, "") if stats.exact else (stats.sampled, "About ")
    if stats.missing:
        part = share(stats.missing, whole + stats.missing)
        count = f"{stats.missing:,} ({part})" if stats.exact else f"about {part}"
        found.append(f"Missing, and left out: {count}.")
    if stats.fill:
        found.append(f"{about}{share(stats.fill, whole)} is fill: values that were never written.")
    sample = "" if stats.exact else "In the sample: "
    if has_bar_per_value(stats):
        counts = [count for _, count in stats.value_counts]
        few = rare(list(zip(value_names(stats, element), counts, strict=True)))
        found.append(few and f"{sample}{few}.")
    elif outside := stats.histogram.below + stats.histogram.above:
        sides = [
            f"{count:,} {side} {number_text(stats.histogram.edges[end], 5)}"
            for count, side, end in (
                (stats.histogram.below, "below", 0),
                (stats.histogram.above, "above", -1),
            )
            if count
        ]
        found.append(
            f"{sample}{counted(outside, 'outlier')} beyond the histogram: {listed(sides)}."
        )
    return [remark for remark in found if remark]


def has_bar_per_value(stats: Stats) -> bool:
    return 0 < len(stats.value_counts) <= _MOST_BARS


def rare(counts: list[tuple[str, int]]) -> str:
    """Names the values whose bars are too low to judge."""
    most = max((count for _, count in counts), default=0)
    few = sorted((pair for pair in counts if pair[1] < most * _RARE), key=lambda pair: pair[1])
    words = [f"{name} ({counted(count, 'time')})" for name, count in few]
    return f"Rare: {listed(words, most=3)}" if few else ""


def value_names(stats: Stats, element: DataType) -> list[str]:
    """What to call each value that was counted."""
    names = {number: name for name, number in element.enum}
    if element.family is Family.BOOL:
        names = {0: "False", 1: "True"}
    return [names.get(value, str(value)) for value, _ in stats.value_counts]
