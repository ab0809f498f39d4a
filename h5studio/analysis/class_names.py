"""Deciding which name in a list of classes belongs to which label."""

from dataclasses import dataclass, field

import numpy as np

from h5studio.analysis.labels import find_class_names
from h5studio.analysis.previews.sampling import PATIENCE, Values
from h5studio.conventions.rows_in_use import RowsInUse
from h5studio.core import regions
from h5studio.core.cells import texts
from h5studio.core.records import Family
from h5studio.core.source import Source
from h5studio.core.text import counted

_MOST_NAMES = 100_000
_UNLABELLED = (255, 65535)  # besides negative numbers


@dataclass(frozen=True, slots=True)
class ClassNames:
    names: dict[int, str] = field(default_factory=dict)
    note: str = ""

    def of(self, label: int) -> str:
        return self.names.get(label) or str(label)


def read_class_names(source: Source, labels: str) -> ClassNames:
    """The names that all the labels together leave no doubt about. One page of them could not."""
    values = Values.of(source, labels)
    is_numbered = values.element.family in (Family.INTEGER, Family.FLOAT)
    width = int(np.prod(values.shape[1:]))
    if not (is_numbered or width > 1) or not (path := find_class_names(source, labels)):
        return ClassNames()
    listing = Values.of(source, path)
    count, unused = listing.shape[0], f"The names in {path} are not used:"
    if count > _MOST_NAMES:
        return ClassNames(note=f"{unused} there are over {_MOST_NAMES:,}.")
    if width > 1:
        first, doubt = (0 if width == count else None), f"{counted(width, 'column')} of labels"
    elif (found := _distinct(values)) is None:
        return ClassNames(note=f"{unused} the labels are too many to check against them.")
    elif not found:
        return ClassNames()
    else:
        first, doubt = first_label(found, count), f"labels from {found[0]} to {found[-1]}"
    if first is None:
        return ClassNames(note=f"{unused} it is unclear how {counted(count, 'name')} fit {doubt}.")
    names = texts(listing.read((range(count),)), listing.element, limit=200)
    note = f"The labels start at 1, which is the first name in {path}." * first
    return ClassNames(_told_apart(dict(enumerate(names, first))), note)


def first_label(found: list[int], count: int) -> int | None:
    """The label of the first of `count` names, given every label in order. None if in doubt."""
    real = [n for n in found if n >= 0 and not (n in _UNLABELLED and n > count)]
    fitting = [first for first in (0, 1) if real and first <= real[0] <= real[-1] < first + count]
    if len(fitting) != 1:
        return None
    # With a name for each label, the list may as well be in the labels' order: -1, 0, 1.
    if len(found) == count and any(found[n - fitting[0]] != n for n in real):
        return None
    return fitting[0]


def _distinct(values: Values) -> list[int] | None:
    """The whole numbers among the labels in use, ascending; None if that would take too long."""
    filled, _, _ = RowsInUse(values.source).remarks(values.node.path)
    region = regions.whole(values.shape)
    if filled:
        region = (*filled.region, *region[values.rank :])
    size = regions.count_of(region) * values.element.itemsize
    if not size:
        return []
    if size > PATIENCE or values.cost(region) > 16 * PATIENCE:
        return None
    found = np.unique(values.read(region))
    if len(found) > 2 * _MOST_NAMES:
        return None
    return [int(number) for number in found.tolist() if float(number).is_integer()]


def _told_apart(names: dict[int, str]) -> dict[int, str]:
    """Two classes of one name, such as the bird and the machine called crane, stay two."""
    owners = {name: label for label, name in names.items()}
    shared = {name for label, name in names.items() if owners[name] != label}
    return {n: f"{name} ({n})" if name and name in shared else name for n, name in names.items()}
