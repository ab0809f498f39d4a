"""The objects of a file as pending changes leave them.

Changes belong to objects and not to paths, so they follow a move and show through every hard
link. Each carries its number in the order of changes. A duplicate is thus only a pointer to its
original and to that moment, and costs nothing until it is looked at.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from weakref import WeakValueDictionary

from h5studio.core import paths
from h5studio.core.changes import AttributeChange, moved
from h5studio.core.errors import NotFoundError
from h5studio.core.recipes import Recipe
from h5studio.core.records import Link, Node
from h5studio.core.source import Source

NOW = math.inf


@dataclass(eq=False)
class Item:
    node: Node
    source: Source | None = None  # where its stored state is read; None for a new group
    path: str = paths.ROOT  # in `source`
    origin: "Stored | Copies | None" = None  # gives the links that it had before any change
    is_outside: bool = False  # behind an external link
    original: "Item | None" = None
    # When, from where and to where it was copied, for each time.
    copied: tuple[tuple[int, str, str], ...] = ()
    edits: list[tuple[int, AttributeChange | Recipe]] = field(default_factory=list)
    links: dict[str, list[tuple[int, "Entry | None"]]] = field(default_factory=dict)

    def lineage(self, until: float = NOW) -> list[tuple["Item", float]]:
        """The oldest original first and itself last, each with the moment up to which it counts."""
        line = [(self, until)]
        while (item := line[-1][0]).original:
            line.append((item.original, item.copied[-1][0]))
        return line[::-1]

    def history(self) -> list[AttributeChange | Recipe]:
        return [edit for item, end in self.lineage() for when, edit in item.edits if when < end]

    def bindings(self) -> list[tuple[int, bool, str]]:
        """When each name was added (True) or removed, in order."""
        events = [
            (when, entry is not None, name)
            for item, end in self.lineage()
            for name, log in item.links.items()
            for when, entry in log
            if when < end
        ]
        return sorted(events)

    def entry(self, name: str, until: float = NOW) -> "Entry | None":
        for when, entry in reversed(self.links.get(name, ())):
            if when < until:
                return entry
        return self.origin.entry(self, name) if self.origin else None


Entry = Item | Link  # a bare link is a soft one


def _retargeted(link: Link, copied: tuple[int, str, str]) -> Link:
    """A link into what was copied leads into the copy, as the clone makes it."""
    target = paths.normalize(link.target)
    if link.target.startswith("/") and paths.is_within(target, copied[1]):
        return replace(link, target=moved(target, *copied[1:]))
    return link


class Stored:
    """The objects of a source. Only those with changes are held for long."""

    def __init__(self, source: Source, copied: tuple[int, str, str] | None = None) -> None:
        self._source = source
        self._copied = copied
        self._items: WeakValueDictionary[Hashable, Item] = WeakValueDictionary()

    def entry(self, item: Item, name: str) -> Entry | None:
        try:
            return self.at(paths.join(item.path, name), is_outside=item.is_outside)
        except NotFoundError:
            return None

    def at(self, path: str, *, is_outside: bool = False) -> Entry:
        node = self._source.node(path, follow=False)
        if node.link and node.link.kind == "soft" and not is_outside:
            link = Link("soft", node.link.target)
            return _retargeted(link, self._copied) if self._copied else link
        if node.link or is_outside:
            return Item(node, self._source, path, self, is_outside=True)
        key = path if node.identity is None else node.identity
        if (item := self._items.get(key)) is None:
            if self._copied:
                node = replace(node, identity=("copy", self._copied[0], key))
            copied = (self._copied,) if self._copied else ()
            item = self._items[key] = Item(node, self._source, path, self, copied=copied)
        return item


class Copies:
    """The objects that one duplication made."""

    def __init__(self, copied: tuple[int, str, str], above: list[Item]) -> None:
        self._copied = copied
        self._above = above  # a hard link back up to one of these stays a link to it
        self._items: WeakValueDictionary[Item, Item] = WeakValueDictionary()

    def entry(self, item: Item, name: str) -> Entry | None:
        assert item.original
        found = item.original.entry(name, self._copied[0])
        return None if found is None else self.of(found)

    def of(self, entry: Entry) -> Entry:
        if isinstance(entry, Link):
            return _retargeted(entry, self._copied)
        if entry.is_outside or entry in self._above:
            return entry
        if (copy := self._items.get(entry)) is None:
            copy = self._items[entry] = Item(
                replace(entry.node, identity=("copy", self._copied[0], entry.node.identity)),
                entry.source,
                entry.path,
                self,
                original=entry,
                copied=(*entry.copied, self._copied),
            )
        return copy
