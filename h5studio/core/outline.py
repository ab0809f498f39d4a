"""A model's objects under the names that its author gave them, as the tree shows them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from h5studio.core import paths
from h5studio.core.text import counted

UNSTORED = "//"  # starts the key of an entry that is no object of the file; no path does
_WORD = re.compile(r"[^/.:]+")


def is_stored(key: str) -> bool:
    return not key.startswith(UNSTORED)


class Entry(NamedTuple):
    """A layer, a block of layers, a weight, or another object that lies among them."""

    key: str  # its stored path, if one object holds just what this does
    label: str = ""  # `kernel`; `attention.self` where a chain was joined
    name: str = ""  # in full: `block/dense/kernel`
    parent: str = paths.ROOT
    children: tuple[str, ...] | None = None  # None where its members are those that are stored
    layer: str = ""  # `Layer.name`, of a layer and of its weights
    class_name: str = ""
    parameters: int = 0
    nbytes: int = 0
    sort: str = ""  # an `anatomy.Sort`, if it has weights to be shown together

    @property
    def summary(self) -> str:
        """`Dense · 650 parameters`."""
        count = counted(self.parameters, "parameter") if self.parameters else ""
        return " · ".join(filter(None, [self.class_name, count]))


@dataclass(frozen=True)
class Outline:
    entries: Mapping[str, Entry] = field(default_factory=dict)  # by key; none if it is no model
    layers: Mapping[str, str] = field(default_factory=dict)  # the key for each `Layer.name`
    skipped: frozenset[str] = frozenset()  # groups that only wrap entries, such as `vars`
    is_as_stored: bool = False  # the stored groups already are the author's

    def __bool__(self) -> bool:
        return bool(self.entries)

    def nearest(self, key: str) -> Entry:
        """The entry itself, or the one in whose stored group the path lies."""
        above = paths.lineage(key) if is_stored(key) else [key]
        return next((self.entries[x] for x in above if x in self.entries), Entry(paths.ROOT))

    def trail(self, key: str) -> list[Entry]:
        """The way down to `key` from below the root. What has no entry goes by its stored name."""
        found, entry = [], self.nearest(key)
        while is_stored(key) and key != entry.key:
            found.append(Entry(key, paths.name(key), key, paths.parent(key)))
            key = paths.parent(key)
        while entry.key != paths.ROOT:
            found.append(entry)
            entry = self.entries[entry.parent]
        return found[::-1]

    def stored(self, key: str) -> Iterator[str]:
        """The paths of the objects that a key stands for."""
        if is_stored(key):
            yield key
        elif entry := self.entries.get(key):
            for child in entry.children or ():
                yield from self.stored(child)

    def key_named(self, text: str) -> str:
        """What a person means by a stored path or an author's name."""
        if text.startswith("/"):
            return text
        return next((key for key, entry in self.entries.items() if entry.name == text), text)

    def name_of(self, path: str) -> str:
        """The author's name for a layer or weight; nothing for any other object."""
        entry = self.entries.get(path)
        return entry.name if entry and entry.layer else ""


def name_and_path(name: str, path: str) -> str:
    """For a terminal, where the next command needs the path. Some paths spell the name already."""
    return path if set(_WORD.findall(name)) <= set(_WORD.findall(path)) else f"{name} ({path})"
