"""The answers from which the window builds its tree."""

from __future__ import annotations

import bisect
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pickle import PickleBuffer
from typing import TYPE_CHECKING, Any, NamedTuple

from h5studio.core import paths, progress
from h5studio.core.errors import Error, FetchError
from h5studio.core.records import FileInfo, Kind, Node
from h5studio.core.text import decode, encode
from h5studio.files.stamps import Stamp

if TYPE_CHECKING:
    from h5studio.core.source import Source

# A tree view slows down with the number of rows under one parent.
PAGE = 1000
_SCREENFUL = 60
_PROVISIONAL = 200


class Names:
    """Names packed into one buffer, so that a million reach the window without a pause."""

    def __init__(self, names: Iterable[str]) -> None:
        self._packed, self._starts = bytearray(b"/"), array("I", [1])
        for name in names:
            self._packed += encode(name) + b"/"
            self._starts.append(len(self._packed))

    def __getstate__(self) -> tuple[PickleBuffer, PickleBuffer]:
        """Beside the pickle, since copying them out of it would hold the interpreter lock."""
        return PickleBuffer(self._packed), PickleBuffer(self._starts)

    def __setstate__(self, state: tuple[bytearray, bytearray]) -> None:
        starts: Any = memoryview(state[1]).cast("I")
        self._packed, self._starts = state[0], starts

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, index: int) -> str:
        return decode(bytes(self._packed[self._starts[index] : self._starts[index + 1] - 1]))

    def position(self, name: str) -> int | None:
        found = self._packed.find(encode(f"/{name}/"))
        return None if found < 0 else bisect.bisect_left(self._starts, found + 1)


class Listing(NamedTuple):
    names: Names
    nodes: tuple[Node, ...]  # of the first few names
    total: int  # more than the names given, where ordering them all is work for a job


def open_summary(source: Source) -> tuple[FileInfo, Node, tuple[Stamp, ...]]:
    from h5studio.conventions.table import on_opening  # the window imports this module too

    info, (kind, plot) = source.info(), on_opening(source)
    kind = "Part of a split file" if info.is_part else kind
    info = replace(info, title=f"{kind} ({info.title})" if kind else info.title, opens_on=plot)
    stamps = tuple(Stamp.of(file) for file in info.files if file.is_file())
    return info, source.node(paths.ROOT), stamps


def nodes_at(source: Source, wanted: Sequence[str]) -> tuple[Node, ...]:
    return tuple(_node_or_problem(source, path) for path in wanted)


def quick_listing(source: Source, path: str) -> Listing:
    """The whole of an ordinary group; of a huge one, the first names in no particular order."""
    total = source.node(path).children
    if total <= 5 * PAGE:
        return full_listing(source, path)
    return _listing(source, path, Names(source.names(path, _PROVISIONAL)), total)


def full_listing(source: Source, path: str) -> Listing:
    source.node(path)  # from which the source learns that it must spare memory
    names = Names(source.names_in_order(path))
    return _listing(source, path, names, len(names))


def _listing(source: Source, path: str, names: Names, total: int) -> Listing:
    shown = range(min(len(names), _SCREENFUL))
    first = nodes_at(source, [paths.join(path, names[at]) for at in shown])
    return Listing(names, first, total)


def _node_or_problem(source: Source, path: str) -> Node:
    progress.advance(0)
    try:
        return source.node(path)
    except FetchError:
        raise
    except Error as error:
        return Node(path, Kind.LINK, problem=error.explanation)
