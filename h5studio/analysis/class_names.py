"""Labels as text, and which name in a list of classes belongs to which label."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.analysis.labels import find_class_names
from h5studio.analysis.previews.sampling import PATIENCE, Values
from h5studio.conventions.rows_in_use import RowsInUse
from h5studio.core import regions
from h5studio.core.cells import texts
from h5studio.core.records import Family
from h5studio.core.source import Source
from h5studio.core.text import counted

MOST_CLASSES = 1000
_MOST_NAMES = 100_000
_UNLABELLED = (255, 65535)  # besides negative numbers


class Labels:
    """Numbers, one-hot rows, enums or strings, by class name where one is given."""

    def __init__(self, source: Source, path: str) -> None:
        values = Values.of(source, path)
        self._type = values.element
        self._names, self.note = _class_names(values)

    @property
    def numbers(self) -> dict[str, int]:
        """The label of each class that has a name."""
        return {name: label for label, name in self._names.items()}

    def count(self, values: NDArray[Any]) -> dict[str, int]:
        classes = self._classes(values)
        if classes is None:
            return {}
        found, counts = np.unique(classes, return_counts=True)
        if len(found) > MOST_CLASSES:
            return {}
        total: Counter[str] = Counter()
        for name, count in zip(self._named(found), counts.tolist(), strict=True):
            total[name] += count
        return dict(total)

    def captions(self, values: NDArray[Any]) -> list[str]:
        classes = self._classes(values)
        if classes is not None:
            return self._named(classes)
        return [", ".join(texts(row[:8], self._type)) for row in values.reshape(len(values), -1)]

    def _classes(self, values: NDArray[Any]) -> NDArray[Any] | None:
        table = values.reshape(len(values), -1)
        if table.shape[1] > 1:
            is_one_hot = self._type.is_real and np.isin(table, (0, 1)).all()
            return table.argmax(axis=1) if is_one_hot and (table.sum(axis=1) == 1).all() else None
        if self._type.family is not Family.FLOAT:
            return table[:, 0]
        numbers = table[:, 0].astype(np.float64)
        is_whole = (np.abs(numbers) < 2**53).all() and (numbers == numbers.round()).all()
        return numbers.astype(np.int64) if is_whole else None

    def _named(self, classes: NDArray[Any]) -> list[str]:
        if classes.dtype.kind not in "iu" or self._type.enum:
            return texts(classes, self._type, limit=60)
        return [self._names.get(label) or str(label) for label in classes.tolist()]


def _class_names(values: Values) -> tuple[dict[int, str], str]:
    """The names that all the labels together leave no doubt about, and a note on them."""
    source, labels = values.source, values.node.path
    is_numbered = values.element.family in (Family.INTEGER, Family.FLOAT)
    width = int(np.prod(values.shape[1:]))
    if not (is_numbered or width > 1) or not (path := find_class_names(source, labels)):
        return {}, ""
    listing = Values.of(source, path)
    count, unused = listing.shape[0], f"The names in {path} are not used:"
    if count > _MOST_NAMES:
        return {}, f"{unused} there are over {_MOST_NAMES:,}."
    if width > 1:
        first, doubt = (0 if width == count else None), f"{counted(width, 'column')} of labels"
    elif (found := _distinct(values)) is None:
        return {}, f"{unused} the labels are too many to check against them."
    elif not found:
        return {}, ""
    else:
        first, doubt = _first_label(found, count), f"labels from {found[0]} to {found[-1]}"
    if first is None:
        return {}, (f"{unused} it is unclear how {counted(count, 'name')} fit {doubt}.")
    names = texts(listing.read((range(count),)), listing.element, limit=200)
    note = f"The labels start at 1, which is the first name in {path}." * first
    return _told_apart(dict(enumerate(names, first))), note


def _first_label(found: list[int], count: int) -> int | None:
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
