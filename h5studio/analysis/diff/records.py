"""The results of a comparison."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from h5studio.core.errors import RefusedError
from h5studio.core.records import Shape
from h5studio.core.text import counted

VALUES = "values"
NOT_COMPARED = "not-compared"
COLUMNS = ("Change", "Cosine", "Largest", "Differing")


@dataclass(frozen=True, slots=True)
class Tolerance:
    """Numbers are equal where `|b - a| <= absolute + relative * |a|`."""

    absolute: float = 0.0
    relative: float = 0.0

    def __post_init__(self) -> None:
        for value in (self.absolute, self.relative):
            if not 0 <= value < math.inf:
                raise RefusedError(
                    f"{value} is not a tolerance", advice="Give a finite number, zero or more"
                )


@dataclass(frozen=True, slots=True)
class Change:
    """How the values of two tensors of one shape differ. Sums are over cells finite in both."""

    path: str
    other_path: str
    shape: Shape
    layer: str = ""
    role: str = ""
    is_parameter: bool = False
    is_real: bool = False  # whether it can be drawn
    differing: int = 0  # cells beyond the tolerance
    nonfinite: int = 0  # those of them that are NaN or Inf
    first: Shape | None = None
    largest: float | None = None  # None where the values are not numbers
    largest_at: Shape | None = None
    norm: float | None = None  # of A; not measured where the two are identical
    distance: float | None = None
    cosine: float | None = None
    name: str = ""  # the author's, for a weight

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def label(self) -> str:
        is_named = self.is_parameter and self.layer != self.role
        return f"{self.layer} › {self.role}" if is_named else self.path

    @property
    def relative(self) -> float | None:
        """`‖B - A‖ / ‖A‖`: infinite where NaN or Inf came or went, or where A is all zero."""
        return math.inf if self.nonfinite else _ratio(self.distance, self.norm)

    @property
    def rank(self) -> tuple[bool, bool, float]:
        """Sorts the most changed first, and a model's parameters before its other state."""
        amount = self.differing / max(1, self.count) if self.relative is None else self.relative
        return not self.differing, not self.is_parameter, -amount

    def cells(self) -> tuple[str, ...]:
        """The texts under `COLUMNS`."""
        return (
            "NaN or Inf" if self.nonfinite else percent(self.relative),
            "–" if self.cosine is None else f"{self.cosine:.5f}",
            "–" if self.largest is None else f"{self.largest:.3g}",
            f"{self.differing:,} of {self.count:,}",
        )


def percent(ratio: float | None) -> str:
    if ratio is None or not math.isfinite(ratio):
        return "–" if ratio is None else "∞"
    return f"{ratio:,.0%}" if 1 <= ratio < 1e4 else f"{100 * ratio:.3g}%"


def _ratio(distance: float | None, norm: float | None) -> float | None:
    if not distance or norm is None:
        return distance
    return distance / norm if norm else math.inf


def _finite(number: float | None) -> float | None:
    return number if number is not None and math.isfinite(number) else None


@dataclass(frozen=True, slots=True)
class Difference:
    path: str  # in the first file, unless the object was added
    kind: str
    message: str
    other_path: str = ""  # in the second file, where that is another
    attribute: str | None = None
    change: Change | None = None
    name: str = ""  # the author's, for a weight

    def as_json(self) -> dict[str, Any]:
        record: dict[str, Any] = {"path": self.path, "kind": self.kind, "message": self.message}
        if self.other_path:
            record["other_path"] = self.other_path
        if self.attribute is not None:
            record["attribute"] = self.attribute
        if change := self.change:
            record |= {
                "count": change.count,
                "differing": change.differing,
                "nonfinite": change.nonfinite,
                "first": change.first,
                "relative": _finite(change.relative),
                "cosine": change.cosine,
                "largest": _finite(change.largest),
                "largest_at": change.largest_at,
            }
        return record


@dataclass(frozen=True, slots=True)
class Comparison:
    first: Path
    second: Path
    pairing: str
    changes: tuple[Change, ...]  # of every pair that was read, equal ones too, in A's order
    structure: tuple[Difference, ...]  # every difference but those of values
    is_complete: bool  # whether groups, links and attributes were compared too
    tolerance: Tolerance = Tolerance()
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def ranked(self) -> list[Change]:
        return sorted(self.changes, key=lambda change: change.rank)

    @property
    def differences(self) -> list[Difference]:
        values = [
            Difference(
                change.path,
                VALUES,
                f"{change.differing:,} of {counted(change.count, 'value')} "
                + ("differs" if change.differing == 1 else "differ"),
                change.other_path if change.other_path != change.path else "",
                change=change,
            )
            for change in self.ranked
            if change.differing
        ]
        return [*values, *self.structure]

    @property
    def headline(self) -> str:
        changed = sum(bool(change.differing) for change in self.changes)
        tensors = counted(len(self.changes), "tensor")
        within = " within the tolerance" if self.tolerance != Tolerance() else ""
        if not changed and not self.structure:
            subject = "No differences" if self.is_complete else "No differences in the tensors"
            return f"{subject}{within} ({tensors} compared)"
        unread = sum(item.kind == NOT_COMPARED for item in self.structure)
        others = len(self.structure) - unread
        parts = [f"{changed:,} of {tensors} {'differs' if changed == 1 else 'differ'} in value"]
        if not changed:
            parts = [f"Equal values{within} in {tensors}"] * bool(self.changes)
        parts += [counted(others, "structural difference")] * bool(others)
        parts += [f"{counted(unread, 'object')} could not be compared"] * bool(unread)
        return "; ".join(parts)


@dataclass(frozen=True, slots=True)
class Drift:
    """Each layer's relative change from the first file, in each of the later files."""

    layers: tuple[str, ...]
    amounts: tuple[tuple[float | None, ...], ...]  # None where the layer could not be compared

    @classmethod
    def of(cls, comparisons: Sequence[Comparison]) -> Self:
        grouped: list[dict[str, list[Change]]] = [{} for _ in comparisons]
        sizes: dict[str, int] = {}
        for layers, comparison in zip(grouped, comparisons, strict=True):
            for change in comparison.changes:
                if change.layer and change.distance is not None:
                    layers.setdefault(change.layer, []).append(change)
                    sizes[change.layer] = max(sizes.get(change.layer, 0), len(layers[change.layer]))
        amounts = (
            tuple(_combined(layers.get(name, ()), size) for layers in grouped)
            for name, size in sizes.items()
        )
        return cls(tuple(sizes), tuple(amounts))

    def as_json(self) -> list[dict[str, Any]]:
        return [
            {"layer": layer, "relative": [*map(_finite, amounts)]}
            for layer, amounts in zip(self.layers, self.amounts, strict=True)
        ]


def _combined(changes: Sequence[Change], expected: int) -> float | None:
    if len(changes) < expected:
        return None
    if any(change.nonfinite for change in changes):
        return math.inf
    distance = math.hypot(*(change.distance or 0.0 for change in changes))
    return _ratio(distance, math.hypot(*(change.norm or 0.0 for change in changes)))
