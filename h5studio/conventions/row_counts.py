"""Attributes such as `n_examples`, which say how many rows a dataset or a group's datasets have.

One counts rows only if its name says that it is a count, and its value is a dataset's length.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from h5studio.conventions.convention import Convention
from h5studio.conventions.episodes import Episodes
from h5studio.conventions.plain_attributes import whole_number
from h5studio.conventions.rows_in_use import RowsInUse
from h5studio.core import paths, progress
from h5studio.core.amendments import AfterAppend, Amendments, LengthOf
from h5studio.core.records import Node
from h5studio.core.source import Source
from h5studio.core.text import listed

if TYPE_CHECKING:
    from h5studio.conventions.convention import Rows

_MOST_BELOW = 5000
_COUNTING = {"n", "nb", "num", "number", "count", "total", "len", "length", "size"}
_ROWS = {"row", "example", "record", "entry", "entrie", "instance"}
_ITEMS = {"sample", "image", "item", "event", "frame", "step", "point", "observation", "data"}
_ITEMS |= {"dataset", "timestep", "sequence", "patch", "patche"}
_SETS = {"train", "training", "test", "val", "valid", "validation"}
_RUN_TOGETHER = re.compile(rf"^(n|num)(?=({'|'.join(_ROWS | _ITEMS)})s$)")


class Count(NamedTuple):
    dataset: str
    axis: int
    rows: int
    is_sure: bool  # or else it may be equal by chance, and count something else


Counts = dict[tuple[str, str], Count]  # by the attribute's holder and name


class RowCounts(Convention):
    def joining(self, sources: Sequence[Source], axis: int | None) -> Amendments:
        if Episodes(self.source).is_recognised():  # each keeps its rows
            return Amendments()
        found = [_counts(source, _holders(source), axis) for source in sources]
        agreed: Counts = {}
        for key in dict.fromkeys(key for counts in found for key in counts):
            own = [counts[key] for counts in found if key in counts]
            is_sure = any(one.is_sure for one in own) or len({one.rows for one in own}) > 1
            agreed[key] = max(own, key=lambda one: one.rows)._replace(is_sure=is_sure)
        return _amended(agreed, None)

    def selecting(self, axes: Mapping[str, int], rows: Rows, count: int) -> Amendments:
        holders = {up for path in axes for up in (*paths.lineage(path), paths.ROOT)}
        found = _counts(self.source, sorted(holders), axes)
        return _amended({key: one for key, one in found.items() if one.dataset in axes}, count)

    def appending(self, path: str, axis: int, together: Sequence[str]) -> AfterAppend | None:
        found = _counts(self.source, [*paths.lineage(path), paths.ROOT], {path: axis})
        own = {key: one for key, one in found.items() if one.dataset == path}
        return partial(_amended, own) if own else None


def _amended(counts: Counts, rows: int | None) -> Amendments:
    """Without `rows`, each is as long as its dataset turns out."""
    result, names = Amendments(), {True: list[str](), False: list[str]()}
    for (holder, name), one in counts.items():
        names[one.is_sure].append(name if holder == paths.ROOT else f"{name} of {holder}")
        if one.is_sure:
            value = LengthOf(one.dataset, one.axis) if rows is None else rows
            result.attributes[holder, name] = value
    if names[True]:
        result.notes.append(f"Set to the new number of rows: {listed(names[True])}.")
    if names[False]:
        result.warnings.append(
            f"Equal to the old number of rows, and not changed: {listed(names[False])}. "
            "If such an attribute counts rows, set it anew."
        )
    return result


def _holders(source: Source) -> Iterator[str]:
    yield paths.ROOT
    for node in source.walk():
        progress.advance(0)
        if not (node.link or node.problem or node.same_as):
            yield node.path


def _words(name: str) -> set[str]:
    spaced = _RUN_TOGETHER.sub(r"\1_", re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower())
    return {word.removesuffix("s") for word in re.findall("[a-z]+", spaced)} - {"of"}


def _is_count(name: str) -> bool:
    """`NROWS` is PyTables' own. `batch_size` and `max_length` measure something else."""
    words = _words(name)
    is_measure = bool(words & {"len", "length", "size"} and words - _COUNTING - _ITEMS - _SETS)
    is_measure |= bool(words & {"len", "length", "size"} and words & _ITEMS - {"data", "dataset"})
    return name != "NROWS" and not is_measure and bool(words & _COUNTING or name == "rows")


def _counts(source: Source, holders: Iterable[str], axes: Mapping[str, int] | int | None) -> Counts:
    found: Counts = {}
    in_use = None
    for holder in holders:
        if not (names := [name for name in source.attribute_names(holder) if _is_count(name)]):
            continue
        in_use, attrs = in_use or RowsInUse(source), source.attrs(holder)
        below = source.walk_if_few(holder, _MOST_BELOW) or []
        datasets = [in_use.trim(node) for node in below if node.shape and not node.link]
        datasets.sort(key=lambda node: -node.nbytes)
        for name in names:
            rows = whole_number(attrs[name])
            matches = (_match(name, rows, node, axes) for node in datasets if rows is not None)
            if count := next(filter(None, matches), None):
                found[holder, name] = count
    return found


def _match(name: str, rows: int, node: Node, axes: Mapping[str, int] | int | None) -> Count | None:
    shape, words = node.shape or (), _words(name)
    axis = axes.get(node.path, 0) if isinstance(axes, Mapping) else axes or 0
    if not -len(shape) <= axis < len(shape) or shape[axis] != rows:
        return None
    if any(word[:3] not in node.path.lower() for word in words & _SETS):
        return None
    is_plain = words <= _COUNTING | _ROWS | _ITEMS | _SETS
    is_clear = bool(words & _ROWS) or shape.count(rows) == 1
    return Count(node.path, axis % len(shape), rows, is_plain and is_clear)
