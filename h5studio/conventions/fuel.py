"""Named splits, such as train and test, as Fuel keeps them in the root attribute `split`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.conventions.convention import Convention, Facts
from h5studio.core import paths
from h5studio.core.errors import NotFoundError, ReadError
from h5studio.core.plans import Table
from h5studio.core.records import Reference
from h5studio.core.source import Source
from h5studio.core.text import decode, encode, listed

ATTRIBUTE = "split"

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

    def is_recognised(self) -> bool:
        return ATTRIBUTE in self.source.attribute_names(paths.ROOT)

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

    def check_removal(self, removed: Sequence[str]) -> list[str]:
        try:
            named = dict.fromkeys(share.path for share in read_splits(self.source))
        except ReadError:
            return []
        lost = [path for path in named if any(paths.is_within(path, top) for top in removed)]
        return [f"The Fuel splits will still name {listed(lost)}. Set them anew."] * bool(lost)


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
