"""A layer's weights with named axes, cut into gates or heads."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from h5studio.models.records import Weight

INPUTS, UNITS, CHANNELS = "inputs", "units", "channels"
_UNSAID = ("direction", "single")  # a sheet shows one index of these
_TAPS = re.compile(r"(filter depth × )?filter row × filter column")


class Sort(StrEnum):
    PLAIN = "plain"
    RECURRENT = "gate"
    ATTENTION = "head"
    NORMALISATION = "channel"
    EMBEDDING = "embedding"


@dataclass(frozen=True, slots=True)
class Part:
    name: str  # `forget`, `head 3`
    span: range


@dataclass(frozen=True, slots=True)
class Sheet:
    """A weight, or the query's share of a packed one, folded into a matrix."""

    weight: Weight
    title: str
    axes: tuple[str, ...] = ()  # one for each stored axis; none if their meaning is unknown
    cut: int = -1  # the stored axes before this one make the rows
    parts: tuple[Part, ...] = ()
    side: int = 1  # the parts are runs of rows (0) or of columns (1)
    is_curves: bool = False  # each row is a vector of its own, as in a bias

    @property
    def labels(self) -> tuple[str, str]:
        """Of the rows and the columns."""
        sides = (self.axes[: self.cut], self.axes[self.cut :])
        rows, columns = (" × ".join(x for x in side if x not in _UNSAID) for side in sides)
        return _TAPS.sub("taps", rows), _TAPS.sub("taps", columns)


@dataclass(frozen=True)
class Anatomy:
    sort: Sort
    sheets: tuple[Sheet, ...]
    notes: tuple[str, ...] = ()  # what the labels rest on, or why there are none
    lacks_heads: bool = False  # the file does not give their number, so a person may
    stored_axes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # where packed

    def axes_of(self, path: str) -> tuple[str, ...]:
        found = next((sheet.axes for sheet in self.sheets if sheet.weight.path == path), ())
        return self.stored_axes.get(path, found)


def equal_parts(
    names: Sequence[str], width: int, start: int = 0, step: int = 0
) -> tuple[Part, ...]:
    starts = (start + place * (step or width) for place in range(len(names)))
    return tuple(Part(name, range(at, at + width)) for name, at in zip(names, starts, strict=True))


def sheet_of(weight: Weight, *axes: str, cut: int = -1, is_curves: bool = False) -> Sheet:
    """Names that do not fit the weight's rank are dropped."""
    rank = len(weight.shape)
    named = axes if len(axes) == rank else ()
    return Sheet(
        weight, weight.role, named, cut if rank > 1 else 0, is_curves=is_curves or rank < 2
    )
