"""A file as it will be once its pending changes are saved."""

import contextlib
import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.conventions.decoded import Decoded
from h5studio.core import paths, recipes, regions
from h5studio.core.changes import (
    AttributeChange,
    Change,
    RenameAttribute,
    SetAttribute,
    ValueChange,
)
from h5studio.core.errors import Error, NotFoundError, ReadError, RefusedError
from h5studio.core.recipes import Recipe
from h5studio.core.records import (
    Attribute,
    Axis,
    DataType,
    FileInfo,
    Kind,
    Link,
    Node,
    Reference,
    Roles,
    Shape,
    Storage,
    Trait,
)
from h5studio.core.regions import Region
from h5studio.core.source import Block, Fill, Source
from h5studio.edits.items import Item
from h5studio.edits.scanning import Scanner
from h5studio.edits.steps import Step
from h5studio.edits.tree import Tree


def overlay(source: Source, steps: Iterable[Step]) -> "Pending":
    """`source` with changes laid over it. Those that no longer suit it are left out, and named."""
    pending = Pending(source)
    for step in steps:
        try:
            pending.apply(step)
        except Error as error:
            pending.problems.append(f"“{step.label}” no longer applies: {error.problem}")
    return pending


def as_pending(source: Source) -> "Pending":
    if isinstance(source, Decoded):
        pending = copy.copy(as_pending(source.source))
        pending.view = source
        return pending
    return source if isinstance(source, Pending) else Pending(source)


@contextlib.contextmanager
def proposing(source: Source, path: str) -> Iterator["Pending"]:
    """For checking an edit to `path`: a refusal will name the file and the object."""
    pending = as_pending(source)
    with pending.naming(paths.normalize(path)):
        yield pending


class Pending(Source):
    def __init__(self, base: Source) -> None:
        self.file = base.file
        self.base = base
        self.view: Decoded | None = None  # if values are given as it shows them
        self.tree = Tree(base)
        self.steps: list[Step] = []
        self.problems: list[str] = []
        self._attributes: dict[Item, tuple[int, dict[str, Attribute]]] = {}

    def apply(self, step: Step) -> None:
        for change in step.changes:
            with self.naming(change.path):
                self._require_suitable(change)
                self.tree.apply(change)
        self.steps.append(step)

    def fork(self) -> "Pending":
        """The same, for trying further changes on."""
        return overlay(self.base, self.steps)

    def _require_suitable(self, change: Change) -> None:
        """The file may have been rewritten, or an earlier step discarded, since it was made."""
        if isinstance(change, ValueChange):
            node = self.dataset(change.path)
            assert node.type
            kinds = {field.names: type for field, type in recipes.leaves(node.type)}
            shape = node.shape or ()
            if (
                not _is_same(kinds.get(change.field.names), change.type)
                or len(shape) != len(change.region)
                or any(axis[-1] >= size for axis, size in zip(change.region, shape, strict=True))
            ):
                raise RefusedError("the dataset has another shape or type now")
        elif isinstance(change, AttributeChange):
            if isinstance(change, SetAttribute) and change.dtype:
                return
            found = self.attributes_by_name(change.path)
            if change.name not in found:
                raise NotFoundError(f"there is no attribute {change.name}")
            if isinstance(change, SetAttribute) and not _is_same(
                found[change.name].type, change.type
            ):
                raise RefusedError(f"the attribute {change.name} has another type now")
            if isinstance(change, RenameAttribute) and change.to in found:
                raise RefusedError(f"there is an attribute {change.to} already")

    @contextlib.contextmanager
    def naming(self, path: str) -> Iterator[None]:
        """Make errors name the object as the user knows it."""
        try:
            yield
        except Error as error:
            if error.file in (None, str(self.file)):
                error.file, error.path = str(self.file), path
            raise

    def item(self, path: str) -> Item:
        with self.naming(path):
            return self.tree.way(paths.normalize(path)).item

    def _stored(self, path: str) -> tuple[Item, Source]:
        item = self.item(path)
        if item.source is None:
            raise RefusedError("this is not a dataset", file=self.file, path=path)
        return item, item.source

    def info(self) -> FileInfo:
        info = self.base.info()
        now, roles = partial(self.tree.current_path, holder=self.item(paths.ROOT)), info.roles
        roles = Roles(now(roles.model), (*map(now, roles.optimizers),), (*map(now, roles.records),))
        return replace(info, warnings=(*info.warnings, *self.problems), roles=roles)

    def word_lists(self) -> dict[str, Sequence[str]]:
        return self.base.word_lists()

    def node(self, path: str, *, follow: bool = True) -> Node:
        path = paths.normalize(path)
        with self.naming(path):
            entry = self.tree.entry(path)
        if isinstance(entry, Item):
            return _described(entry, path, follow)
        try:
            target = _described(self.tree.way(path).item, path, follow)
        except ReadError as error:
            return Node(path, Kind.LINK, link=entry, problem=error.explanation)
        leads_to = target.link.leads_to if target.link else target.kind
        return replace(target, kind=Kind.LINK, link=Link("soft", entry.target, "", leads_to))

    def names(self, path: str, limit: int | None = None) -> list[str]:
        item = self.item(path)
        bindings = item.bindings()
        more = None if limit is None else limit + len(bindings)
        with self.naming(path):
            stored = item.source.names(item.path, more) if item.source else []
        if not bindings:
            return stored
        places = {name: place for place, name in enumerate(stored)}
        freed: dict[int, int] = {}
        for place, (when, is_added, name) in enumerate(bindings, len(stored)):
            was = places.pop(name, place)
            if is_added:
                places[name] = freed.get(when, place)
            elif self._renames_in_place:
                freed[when] = was
        return sorted(places, key=places.__getitem__)[:limit]

    @cached_property
    def _renames_in_place(self) -> bool:
        """HDF5 counts a new name as a new link, which comes last."""
        return not self.base.info().traits & (Trait.NATIVE | Trait.CLONEABLE)

    def keeps_order(self, path: str) -> bool:
        item = self.item(path)
        return item.source is not None and item.source.keeps_order(item.path)

    def attributes(self, path: str) -> list[Attribute]:
        item = self.item(path)
        return [
            replace(old, value=self._followed(old.value, item))
            if old.type.holds_references
            else old
            for old in self.attributes_by_name(path).values()
        ]

    def attributes_by_name(self, path: str) -> Mapping[str, Attribute]:
        """Those of a changed object are kept, so that its thousandth edit costs as its first."""
        item = self.item(path)
        if item in self._attributes:
            done, found = self._attributes[item]
            edits = [edit for _, edit in item.edits[done:]]
        else:
            with self.naming(path):
                stored = item.source.attributes(item.path) if item.source else []
            found, edits = {old.name: old for old in stored}, item.history()
        if item.edits:
            self._attributes[item] = len(item.edits), found
        for edit in edits:
            if isinstance(edit, SetAttribute):
                values = edit.values.open()
                shape = values.shape[: values.ndim - len(edit.type.shape)]
                found[edit.name] = Attribute(edit.name, values[()], edit.type, shape)
            elif isinstance(edit, RenameAttribute):
                found[edit.to] = replace(found.pop(edit.name), name=edit.to)
            elif not isinstance(edit, Recipe):
                del found[edit.name]
        return found

    def read_region(self, path: str, region: Region) -> NDArray[Any]:
        item, source = self._stored(path)
        with self.naming(path):
            values = source.read_region(item.path, region)
            if changes := _recipes(item):
                values = values.copy()
            for recipe in changes:
                recipe.apply(values, region)
        if item.node.type and item.node.type.holds_references:
            values = self._followed(values, item)
        return values

    def scan(
        self, path: str, region: Region | None = None, *, budget: int = regions.BLOCK_BYTES
    ) -> Iterator[Block | Fill]:
        node = self.dataset(path)
        if node.shape is None or node.type is None:
            return
        item, source = self._stored(path)
        with self.naming(path):
            scanner = Scanner(
                source, item.path, partial(self.read_region, path), node.type.itemsize, budget
            )
            wanted = regions.whole(node.shape) if region is None else region
            for piece in scanner.scan(_recipes(item), wanted):
                if isinstance(piece, Block) and node.type.holds_references:
                    piece = replace(piece, values=self._followed(piece.values, item))
                yield piece

    def written_regions(self, path: str) -> Iterator[Region]:
        item, source = self._stored(path)
        return (
            super().written_regions(path) if _recipes(item) else source.written_regions(item.path)
        )

    def storage(self, path: str) -> Storage:
        item, source = self._stored(path)
        with self.naming(path):
            storage = source.storage(item.path)
        if not _recipes(item):
            return storage
        # Which chunks will be written is not known, and readers must not skip any.
        note = "Unsaved changes", "the stored size is from before them"
        return replace(storage, chunks_written=None, facts=(*storage.facts, note))

    def sizes(self, path: str, region: Region) -> NDArray[Any] | None:
        item, source = self._stored(path)
        with self.naming(path):
            return source.sizes(item.path, region)

    def chunks(self, path: str) -> Shape | None:
        item, source = self._stored(path)
        return source.chunks(item.path)

    def axes(self, path: str) -> tuple[Axis, ...]:
        item, source = self._stored(path)
        return tuple(
            replace(axis, scales=tuple(self.tree.current_path(at, item) for at in axis.scales))
            for axis in source.axes(item.path)
        )

    def _followed(self, value: Any, holder: Item) -> Any:
        """References keep to their objects when those move."""
        if isinstance(value, Reference) and value.path and not holder.is_outside:
            return replace(value, path=self.tree.current_path(value.path, holder))
        if not isinstance(value, np.ndarray | np.void) or not value.dtype.hasobject:
            return value
        values = np.array(value)
        for name in values.dtype.names or ():
            values[name] = self._followed(values[name], holder)
        for index in () if values.dtype.names else np.ndindex(values.shape):
            values[index] = self._followed(values[index], holder)
        return values if isinstance(value, np.ndarray) else values[()]

    def close(self) -> None:
        self.base.close()


def _is_same(found: DataType | None, expected: DataType) -> bool:
    return found is not None and (found.name, found.enum) == (expected.name, expected.enum)


def _recipes(item: Item) -> list[Recipe]:
    return [edit for edit in item.history() if isinstance(edit, Recipe)]


def _described(item: Item, path: str, follow: bool) -> Node:
    node = item.node
    if follow and node.link and item.source and not node.link.leads_to:
        node = item.source.node(item.path)
    added = sum(1 if is_added else -1 for _, is_added, _ in item.bindings())
    return replace(node, path=path, children=node.children + added)
