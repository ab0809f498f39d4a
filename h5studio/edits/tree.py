"""Applying changes to the tree of objects, and finding an object in it by path."""

from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple

from h5studio.core import changes as records
from h5studio.core import paths
from h5studio.core.changes import AttributeChange, Change, Creation, ValueChange
from h5studio.core.errors import Error, NotFoundError, ReadError, RefusedError
from h5studio.core.recipes import Recipe
from h5studio.core.records import Kind, Link, Node
from h5studio.core.source import Source
from h5studio.edits import origins
from h5studio.edits.items import Copies, Entry, Item, Stored
from h5studio.edits.steps import Paste
from h5studio.hdf5.reading.links import MAX_LINKS_IN_A_ROW, BrokenLinkError

_MOST_REMEMBERED = 1024


class Way(NamedTuple):
    """The hard links that lead from the root to an object."""

    item: Item
    above: "Way | None" = None
    path: str = paths.ROOT

    @property
    def stops(self) -> list["Way"]:
        stops = [self]
        while above := stops[-1].above:
            stops.append(above)
        return stops[::-1]


class Tree:
    def __init__(self, source: Source) -> None:
        self.file = source.file
        root = Stored(source).at(paths.ROOT)
        assert isinstance(root, Item)
        self._root = Way(root)
        self._clock = 0
        self._changed: set[Item] = set()
        self._moves: list[tuple[int, str, str]] = []
        self._groups: dict[str, Way] = {}

    def way(self, path: str) -> Way:
        """To the object at `path`, following every link."""
        missing = []
        while path not in self._groups and path != paths.ROOT:
            missing.append(path)
            path = paths.parent(path)
        way = self._groups.get(path, self._root)
        if len(self._groups) > _MOST_REMEMBERED:
            self._groups = {path: way}
        for path in reversed(missing):
            way = self._step(way, paths.name(path), [0])
            if way.item.node.kind is Kind.GROUP:
                self._groups[path] = way
        return way

    def known(self, path: str) -> Way | None:
        """The way to a group, if that was found a moment ago."""
        return self._groups.get(path)

    def entry(self, path: str) -> Entry:
        """What the last name of `path` stands for, without following it."""
        if path == paths.ROOT:
            return self._root.item
        return _entry(self.way(paths.parent(path)), paths.name(path))

    def _step(self, way: Way, name: str, hops: list[int]) -> Way:
        entry = _entry(way, name)
        if isinstance(entry, Item):
            return Way(entry, way, paths.join(way.path, name))
        hops[0] += 1
        if hops[0] > MAX_LINKS_IN_A_ROW:
            raise BrokenLinkError(
                "the link is broken: it leads round in a circle", advice="Point it at an object"
            )
        way = self._root if entry.target.startswith("/") else way
        try:
            for part in paths.parts(entry.target):
                way = way if part == "." else self._step(way, part, hops)
        except NotFoundError:
            raise BrokenLinkError(
                f"the link is broken: this file has no {entry.target}",
                advice="Restore that object, or delete the link",
            ) from None
        return way

    def current_path(self, stored: str, holder: Item) -> str:
        """Where the object is now that a reference in `holder` had at `stored`."""
        is_pasted = holder.lineage()[0][0].copied
        since = is_pasted[0][0] if is_pasted else 0
        for when, old, new in sorted([*self._moves, *holder.copied]):
            if when >= since:
                stored = records.moved(stored, old, new)
        return stored

    def changed_identities(self) -> set[Hashable]:
        """Of the stored datasets that have edits. One that has none is known by its stored path."""
        edited = (item for item in self._changed if item.edits and item.node.is_dataset)
        return {item.node.identity or item.path for item in edited}

    def apply(self, change: Change) -> None:
        """Raises if the change does not suit the tree, which then stays as it was."""
        self._clock += 1
        if isinstance(change, AttributeChange | ValueChange):
            item = self.own_way(change.path).item
            edit = Recipe(change) if isinstance(change, ValueChange) else change
            item.edits.append((self._clock, edit))
            self._changed.add(item)
            return
        if isinstance(change, records.NewGroup):
            # The next change is often inside it, so the way there is remembered.
            path, item = (
                change.path,
                Item(Node(change.path, Kind.GROUP, identity=("new", self._clock))),
            )
            above = self._vacancy(path)
            self._bind(above.item, path, item)
            if len(self._groups) > _MOST_REMEMBERED:
                self._groups.clear()
            self._groups[path] = Way(item, above, path)
            return
        if isinstance(change, Creation):
            self._bind(self._vacancy(change.path).item, change.path, self._create(change))
            return
        entry, group = self.entry(change.path), self.own_way(paths.parent(change.path)).item
        if isinstance(change, records.Move):
            self._bind(self._vacancy(change.to).item, change.to, entry)
            self._moves.append((self._clock, change.path, change.to))
        self._bind(group, change.path, None)

    def own_way(self, path: str) -> Way:
        """To an object that lies in this file, and can be opened."""
        way = self._groups.get(path) or self.way(paths.normalize(path))
        if way.item.is_outside:
            raise RefusedError(
                "this lies in another file, behind an external link",
                advice="Open that file and change it there",
            )
        return way

    def _vacancy(self, path: str) -> Way:
        way = self.own_way(paths.parent(path))
        if not way.item.node.is_group or way.item.entry(paths.name(path)) is not None:
            raise taken(path)
        return way

    def _bind(self, group: Item, path: str, entry: Entry | None) -> None:
        group.links.setdefault(paths.name(path), []).append((self._clock, entry))
        self._changed.add(group)
        if entry is None:
            self._groups.clear()

    def _create(self, change: Creation) -> Entry:
        identity = "new", self._clock
        if isinstance(change, records.Duplicate):
            above = [stop.item for stop in self.way(paths.parent(change.original)).stops]
            copies = Copies((self._clock, change.original, change.path), above)
            return copies.of(self.entry(change.original))
        if isinstance(change, Paste):
            copied = self._clock, change.original, change.path
            return Stored(origins.opened(change.source), copied).at(change.original)
        if isinstance(change, records.NewDataset):
            source = origins.NewValues(self.file, change)
            return Item(replace(source.node(paths.ROOT), identity=identity), source)
        assert isinstance(change, records.NewLink)
        if change.link.kind == "hard":
            return self.own_way(change.link.target).item
        return change.link if change.link.kind == "soft" else self._external(change.link)

    def _external(self, link: Link) -> Item:
        try:
            source = origins.linked(self.file, link.file)
            node = source.node(paths.normalize(link.target))
        except Error as error:
            problem = f"the link is broken: {error}"
            return Item(Node("", Kind.LINK, link=link, problem=problem), is_outside=True)
        leads_to = node.link.leads_to if node.link else node.kind
        shown = replace(node, kind=Kind.LINK, link=replace(link, leads_to=leads_to))
        return Item(shown, source, node.path, Stored(source), is_outside=True)


def _entry(way: Way, name: str) -> Entry:
    entry = way.item.entry(name)
    if entry is None:
        if way.item.node.problem:
            raise ReadError(way.item.node.problem)
        raise NotFoundError("there is no such object", advice="Check the path")
    return entry


def taken(path: str) -> RefusedError:
    return RefusedError(f"{path} is taken", advice="Choose another name, or delete that first")
