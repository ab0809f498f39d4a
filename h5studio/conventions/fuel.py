"""Named splits, such as train and test, as Fuel keeps them in the root attribute `split`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from h5studio.conventions.convention import Convention, Facts
from h5studio.conventions.signs import FUEL_SPLIT
from h5studio.core import paths, regions
from h5studio.core.amendments import Amendments, Written
from h5studio.core.errors import NotFoundError, ReadError, RefusedError
from h5studio.core.plans import Table
from h5studio.core.records import Reference
from h5studio.core.row_sets import RowSet
from h5studio.core.source import Block, Source
from h5studio.core.text import decode, encode, listed

if TYPE_CHECKING:
    from h5studio.conventions.convention import Rows

ATTRIBUTE = FUEL_SPLIT

_MOST_LINES_SHOWN = 40
_NEEDED = {"split": "SUO", "source": "SUO", "start": "iu", "stop": "iu", "available": "biu"}


@dataclass(frozen=True, slots=True)
class Share:
    """The rows of one dataset that belong to one split."""

    split: str
    path: str
    start: int
    stop: int
    index_list: str | None = None  # the path of a dataset of row numbers, which overrides the range
    listed_rows: int = 0
    comment: str = ""

    @property
    def count(self) -> int:
        return self.stop - self.start if self.index_list is None else self.listed_rows

    @property
    def where(self) -> str:
        if self.index_list is None:
            return f"{self.start}:{self.stop}"
        return f"listed in {self.index_list}" if self.index_list else "in a list that is lost"


class Fuel(Convention):
    title = "Fuel splits"

    def facts(self) -> Facts:
        lines = splits_table(read_splits(self.source)).rows
        facts = [
            (split, "\n".join(filter(None, [f"{count} rows, {where}", names, *comment])))
            for split, where, count, names, *comment in lines[:_MOST_LINES_SHOWN]
        ]
        if len(lines) > len(facts):
            facts.append(("…", f"{len(lines) - len(facts):,} more"))
        return tuple(facts)

    def check_concatenation(self, sources: Sequence[Source]) -> list[str]:
        return [f"The attribute {ATTRIBUTE} is not renumbered; h5studio fuel can set it anew."]

    def splits(self, path: str, length: int) -> Mapping[str, RowSet]:
        found = {}
        for share in read_splits(self.source):
            if share.path == path and share.index_list is None:
                found[share.split] = RowSet.spanning(
                    length, range(length)[share.start : share.stop]
                )
            elif share.path == path and share.index_list:
                found[share.split] = RowSet.of(
                    length, _listed(self.source, share.index_list, length)
                )
        return found

    def selecting(self, axes: Mapping[str, int], rows: "Rows", count: int) -> Amendments | None:
        source, shares = self.source, read_splits(self.source)
        cut = {source.node(path).identity for path in axes}
        moved = {each.path for each in shares if _identity(source, each.path) in cut}
        if not moved:
            return None
        touched = {each.split for each in shares if each.path in moved}
        for share in shares:
            if share.split in touched and share.path not in moved and _identity(source, share.path):
                raise RefusedError(
                    f'it would keep its rows, and fall out of step in the split "{share.split}"',
                    file=source.file,
                    path=share.path,
                    advice="Give the datasets of the split the same number of rows first",
                )
        kept = RowSet.of(max((source.node(path).shape or (0,))[0] for path in moved), rows())
        table = np.asarray(source.attrs(paths.ROOT)[ATTRIBUTE])
        is_moved = [paths.normalize(_text(name)) in moved for name in table["source"].flat]
        bounds = {
            end: np.where(is_moved & (at >= 0), kept.before(at), at).reshape(table.shape)
            for end, at in (("start", table["start"].ravel()), ("stop", table["stop"].ravel()))
        }
        result = Amendments(attributes={(paths.ROOT, ATTRIBUTE): bounds})
        result.notes.append("The Fuel splits are renumbered.")
        for path in {each.index_list for each in shares if each.path in moved and each.index_list}:
            size = sum(len(block.values) for block in _renumbered(path, kept, [source]))
            result.datasets[path] = Written(
                (size,), None, partial(_renumbered, path, kept), "renumbered"
            )
        return result

    def check_removal(self, removed: Sequence[str]) -> list[str]:
        try:
            named = dict.fromkeys(share.path for share in read_splits(self.source))
        except ReadError:
            return []
        lost = [path for path in named if any(paths.is_within(path, top) for top in removed)]
        return [f"The Fuel splits will still name {listed(lost)}. Set them anew."] * bool(lost)


def _identity(source: Source, path: str) -> object:
    try:
        return source.node(path).identity
    except ReadError:
        return None


def _listed(source: Source, path: str, length: int) -> Iterator[NDArray[Any]]:
    """The row numbers in a list, in its order."""
    node = source.dataset(path)
    for region in regions.blocks(regions.whole(node.shape or ()), 8):
        numbers = source.read_region(path, region).ravel().astype(np.int64)
        yield numbers[(numbers >= 0) & (numbers < length)]


def _renumbered(path: str, kept: RowSet, sources: Sequence[Source]) -> Iterator[Block]:
    start = 0
    for numbers in _listed(sources[0], path, kept.length):
        numbers = kept.before(numbers[kept.holds(numbers)])
        yield Block((range(start, start + len(numbers)),), numbers)
        start += len(numbers)


def stored_splits(shares: Sequence[Share]) -> NDArray[Any]:
    """The attribute's value. Its field of objects, `indices`, is for null references."""
    rows = [
        (encode(share.split), encode(share.path.removeprefix(paths.ROOT)), share.start, share.stop)
        for share in shares
    ]
    layout = [
        ("split", f"S{max(len(row[0]) for row in rows)}"),
        ("source", f"S{max(len(row[1]) for row in rows)}"),
        ("start", "<i8"),
        ("stop", "<i8"),
        ("indices", "O"),
        ("available", "?"),
        ("comment", "S1"),
    ]
    return np.array([(*row, None, True, b".") for row in rows], layout)


def read_splits(source: Source) -> tuple[Share, ...]:
    """Every available pair of split and dataset; none if the file has no such attribute."""
    found = [item for item in source.attributes(paths.ROOT) if item.name == ATTRIBUTE]
    if found and found[0].problem:
        raise ReadError(
            f"its attribute {ATTRIBUTE} cannot be read: {found[0].problem}", file=source.file
        )
    table = np.ravel(found[0].value if found else [])
    fields = table.dtype.names or ()
    if not all(name in fields and table.dtype[name].kind in _NEEDED[name] for name in _NEEDED):
        return ()
    return tuple(_share(source, row, fields) for row in table if row["available"])


def _share(source: Source, row: Any, fields: tuple[str, ...]) -> Share:
    indices = row["indices"] if "indices" in fields else None
    index_list = indices.path if isinstance(indices, Reference) else None
    listed_rows = 0
    if index_list is not None:
        try:
            node = source.node(index_list) if index_list.startswith(paths.ROOT) else None
        except ReadError:
            node = None
        index_list, listed_rows = (index_list, node.count) if node else ("", 0)
    comment = _text(row["comment"]) if "comment" in fields else ""
    return Share(
        _text(row["split"]),
        paths.normalize(_text(row["source"])),
        int(row["start"]),
        int(row["stop"]),
        index_list,
        listed_rows,
        "" if comment == "." else comment,
    )


def _text(value: Any) -> str:
    return decode(value) if isinstance(value, bytes) else str(value)


def split_names(shares: tuple[Share, ...]) -> list[str]:
    return list(dict.fromkeys(share.split for share in shares))


def share_of(source: Source, shares: tuple[Share, ...], split: str, path: str) -> Share:
    names = split_names(shares)
    if split not in names:
        raise NotFoundError(
            f'there is no split named "{split}"',
            file=source.file,
            advice=f"Choose from {listed(names, most=20)}"
            if names
            else "The file has no splits: set them with `h5studio fuel`, or give a range of rows",
        )
    held = [share for share in shares if share.split == split]
    for share in held:
        if share.path == path:
            return share
    raise NotFoundError(
        f'the split "{split}" does not cover this dataset',
        file=source.file,
        path=path,
        advice=f"It covers {listed([share.path for share in held], most=20)}",
    )


def splits_table(shares: tuple[Share, ...]) -> Table:
    """One line for each split, or several where its datasets take different rows."""
    lines: dict[tuple[str, str, int, str], list[str]] = {}
    for share in shares:
        key = (share.split, share.where, share.count, share.comment)
        lines.setdefault(key, []).append(share.path.removeprefix(paths.ROOT))
    width = 5 if any(share.comment for share in shares) else 4
    return Table(
        "Splits",
        ("Split", "Rows", "Count", "Datasets", "Comment")[:width],
        tuple(
            (split, where, f"{count:,}", ", ".join(names), comment)[:width]
            for (split, where, count, comment), names in lines.items()
        ),
    )
