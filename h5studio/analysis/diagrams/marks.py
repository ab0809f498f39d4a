"""What the parts of a diagram show of their values, apart from how that is drawn."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from h5studio.analysis.activations.records import Activation, Census, Guess, RowRun, Use
from h5studio.analysis.diagrams.records import Part, Parts
from h5studio.analysis.diff.records import Comparison, percent
from h5studio.analysis.overview import Summaries, Summary
from h5studio.core.text import counted
from h5studio.models.health.findings import Finding, Severity

_BARS = 32
GOOD, WARNING, ERROR = "good", "warning", "error"


class Mark(NamedTuple):
    text: str
    level: float | str  # from 0 to 1 on the scale, or one of `Shading.classes`
    maps: Activation | None = None  # whose first feature maps the card shows


@dataclass(frozen=True)
class Shading:
    """A mark for each part that has one, and the legend for them."""

    title: str
    marks: dict[int, Mark]
    ends: tuple[str, str] | None = None  # of the scale
    classes: tuple[tuple[str, str], ...] = ()  # level and meaning


def bars(part: Part, summaries: Summaries) -> list[float]:
    """The histogram of a layer's largest weight, with heights up to 1."""
    if part.members or not part.weights:
        return []
    found = summaries.get(max(part.weights, key=lambda weight: weight.count_).path)
    if not isinstance(found, Summary) or not found.counts.any():
        return []
    if found.min == found.max:
        return [float(place == _BARS // 2) for place in range(_BARS)]
    edges = np.linspace(0, len(found.counts), min(_BARS, len(found.counts)) + 1).astype(int)
    heights = np.add.reduceat(found.counts, edges[:-1]) / np.diff(edges)
    return list(map(float, heights / heights.max()))


def _norm(part: Part, summaries: Summaries) -> float | None:
    """Of all its weights but moving statistics. None until all are read."""
    norms = []
    for weight in part.weights:
        if weight.is_learned and weight.count_:
            if not isinstance(found := summaries.get(weight.path), Summary):
                return None
            size = math.hypot(found.mean or 0, found.std or 0) * math.sqrt(found.count)
            norms.append(math.nan if found.nan or found.inf else size)
    return math.hypot(*norms) if norms else None


def _on_log_scale(
    title: str, values: dict[int, float | None], spell: Callable[[float], str]
) -> Shading:
    known = {number: value for number, value in values.items() if value is not None}
    positive = [value for value in known.values() if 0 < value < math.inf]
    least, most = min(positive, default=0), max(positive, default=0)

    def mark(value: float) -> Mark:
        if not math.isfinite(value):
            return Mark("not finite", ERROR)
        if not value or least == most:
            return Mark(spell(value), float(value > 0))
        return Mark(spell(value), math.log(value / least) / math.log(most / least))

    marks = {number: mark(value) for number, value in known.items()}
    is_broken = any(each.level == ERROR for each in marks.values())
    return Shading(title, marks, (spell(least), spell(most)), ((ERROR, "not finite"),) * is_broken)


def by_norm(parts: dict[int, Part], summaries: Summaries) -> Shading:
    norms = {number: _norm(part, summaries) for number, part in parts.items()}
    return _on_log_scale("L2 norm of the weights (log scale)", norms, "{:.3g}".format)


def by_change(parts: dict[int, Part], summaries: Summaries, comparison: Comparison) -> Shading:
    """The distance to the second file, as a share of the norm in the first."""
    distances = {
        change.path: math.inf if change.nonfinite else change.distance or 0
        for change in comparison.changes
    }

    def change(part: Part) -> float | None:
        learned = [weight.path for weight in part.weights if weight.is_learned]
        norm = _norm(part, summaries)
        if norm is None or any(path not in distances for path in learned):
            return None
        distance = math.hypot(*(distances[path] for path in learned))
        return distance and (distance / norm if norm else math.inf)

    changes = {number: change(part) for number, part in parts.items()}
    return _on_log_scale(f"Change from {comparison.second.name} (log scale)", changes, percent)


def _by_path(findings: Iterable[Finding]) -> dict[str, list[Finding]]:
    found = defaultdict(list)
    for finding in findings:
        found[finding.path].append(finding)
    return found


def by_dead_units(parts: dict[int, Part], findings: Sequence[Finding]) -> Shading:
    found = _by_path(findings)
    shares = {}
    for number, part in parts.items():
        dead = total = 0
        for path, _, units, _ in part.weights:
            kinds = {finding.kind: finding.count or 0 for finding in found[path]}
            if "unreadable" not in kinds:
                total += units
                dead += units if "all-zero" in kinds else kinds.get("dead-units", 0)
        if total:
            shares[number] = dead, dead / total
    most = max((share for _, share in shares.values()), default=0) or 1
    marks = {n: Mark(f"{dead:,} dead", share / most) for n, (dead, share) in shares.items()}
    return Shading("Units whose incoming weights are zero", marks, ("0%", percent(most)))


def by_health(parts: dict[int, Part], findings: Sequence[Finding]) -> Shading:
    found = _by_path(findings)

    def mark(part: Part) -> Mark:
        own = [finding for weight in part.weights for finding in found[weight.path]]
        faults = [finding for finding in own if finding.severity is Severity.FAULT]
        titles = {finding.title for finding in faults or own}
        if not titles:
            return Mark("sound", GOOD)
        text = counted(len(faults or own), "fault" if faults else "caution")
        return Mark(titles.pop() if len(titles) == 1 else text, ERROR if faults else WARNING)

    marks = {number: mark(part) for number, part in parts.items() if part.weights}
    return Shading("Health", marks, None, ((GOOD, "sound"), (WARNING, "caution"), (ERROR, "fault")))


def uses_of(parts: Parts) -> dict[int, Use]:
    """The call that each part without members stands for. Parts are numbered in running order."""
    seen: Counter[str] = Counter()
    uses = {}
    for number, part in enumerate(parts.all):
        if part.is_layer and not part.members:
            uses[number] = part.name, seen[part.name]
            seen[part.name] += 1
    return uses


def activations_of(parts: Parts, run: RowRun) -> dict[int, Activation]:
    """By part. A block has those of its last layer."""
    found = {n: run.layers[use] for n, use in uses_of(parts).items() if use in run.layers}
    for number, part in enumerate(parts.all):
        if part.members and (last := max(parts.leaves(number))) in found:
            found[number] = found[last]
        elif part.kind == "Input" and (given := run.inputs.get(part.label) or run.inputs.get("")):
            found[number] = given
    return found


def guess_text(run: RowRun, guess: Guess) -> str:
    return f"{guess.value:.1%}" if run.are_shares else f"{guess.value:.4g}"


def by_activation(parts: Parts, cards: Iterable[int], run: RowRun) -> Shading:
    found = activations_of(parts, run)
    sizes: dict[int, float | None] = {n: found[n].rms for n in cards if n in found}
    shading = _on_log_scale(f"RMS for row {run.row:,} (log scale)", sizes, "{:.3g}".format)
    for number, mark in shading.marks.items():
        own = found[number]
        if run.ending and own is run.layers.get(run.ending) and len(run.guesses) > 1:
            if mark.level != ERROR:
                text = f"{run.guesses[0].name}: {guess_text(run, run.guesses[0])}"
                shading.marks[number] = mark._replace(text=text)
        elif own.has_maps:
            shading.marks[number] = mark._replace(maps=own)
    return shading


def by_silence(parts: Parts, cards: Iterable[int], census: Census) -> Shading:
    silent, uses = census.silent or {}, uses_of(parts)
    shares = {}
    for number in cards:
        own = [silent[uses[leaf]] for leaf in parts.leaves(number) if uses.get(leaf) in silent]
        if total := sum(each.total for each in own):
            count = sum(len(each.units) for each in own)
            shares[number] = count, count / total
    most = max((share for _, share in shares.values()), default=0) or 1
    marks = {n: Mark(f"{count:,} silent", share / most) for n, (count, share) in shares.items()}
    return Shading(f"Never fire in {census.extent}", marks, ("0%", percent(most)))
