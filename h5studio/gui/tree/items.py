"""The rows of the tree, without Qt."""

import itertools
from dataclasses import dataclass, field
from pathlib import Path

from h5studio.analysis.listing import PAGE, Names
from h5studio.core import paths
from h5studio.core.outline import Entry, Outline, is_stored
from h5studio.core.records import Document, Kind, Node

_RANGE = 100
_ids = itertools.count(1)


@dataclass(eq=False, slots=True)
class Item:
    """An object; or a range of a large group's members; or a remark about a group."""

    file: Path
    path: str  # of a range or remark: its group's
    parent: "Item | None" = None
    row: int = 0
    span: range | None = None
    remark: str = ""
    node: Node | None = None
    node_of: Document | None = None  # the state of the file that `node` describes
    names: Names | None = None
    entry: Entry | None = None  # where the row is one of a model's outline
    children: "list[Item] | None" = None  # None until they are asked for
    id: int = field(default_factory=_ids.__next__)

    @property
    def is_object(self) -> bool:
        return self.span is None and not self.remark

    @property
    def is_stored(self) -> bool:
        return self.is_object and is_stored(self.path)

    @property
    def is_outlined(self) -> bool:
        """Whether the outline gives its members, and not the file."""
        return self.entry is not None and self.entry.children is not None

    @property
    def label(self) -> str:
        return (self.entry and self.entry.label) or paths.name(self.path) or self.file.name

    @property
    def key(self) -> tuple[str, int, str, bool]:
        """Equal for the same row before and after a change to the file."""
        start = -1 if self.span is None else self.span.start
        return self.path, start, self.remark, self.entry is None

    def ancestors(self) -> "list[Item]":
        line = []
        item = self.parent
        while item:
            line.append(item)
            item = item.parent
        return line[::-1]


def members(parent: Item) -> list[Item]:
    """Rows for the names of a group or range: at most a page of them, or else ranges."""
    names = parent.names
    assert names is not None
    span = range(len(names)) if parent.span is None else parent.span
    if len(span) <= PAGE:
        return [Item(parent.file, paths.join(parent.path, names[at]), parent) for at in span]
    size = _RANGE
    while len(span) > size * _RANGE:
        size *= _RANGE
    return [
        Item(parent.file, parent.path, parent, span=span[start : start + size], names=names)
        for start in range(0, len(span), size)
    ]


def outlined_members(parent: Item, outline: Outline) -> list[Item]:
    keys = outline.entries[parent.path].children or ()
    rows = [Item(parent.file, key, parent, entry=outline.entries[key]) for key in keys]
    for row in rows:
        if not row.is_stored:
            row.node = Node(row.path, Kind.GROUP)
    return rows


def child_toward(parent: Item, path: str) -> Item | None:
    """The row below `parent` that is at `path`, or the range that holds it."""
    if parent.is_outlined:
        return next((row for row in parent.children or () if row.path == path), None)
    position = parent.names.position(paths.name(path)) if parent.names else None
    if position is None or not parent.children:
        return None
    first = parent.children[0]
    offset = position - (parent.span.start if parent.span else 0)
    return parent.children[offset // len(first.span) if first.span else offset]
