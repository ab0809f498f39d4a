"""What else must come along for a part of a file to stay whole."""

from collections.abc import Iterable, Iterator
from typing import Any

import h5py
from h5py import h5a, h5d, h5g, h5l, h5o

from h5studio.core import paths, progress, regions
from h5studio.core.text import decode, encode
from h5studio.hdf5.clone import datasets, objects, references
from h5studio.hdf5.clone import value_copy as values
from h5studio.hdf5.clone.elements import attribute_values, element_of
from h5studio.hdf5.reading import lengths
from h5studio.hdf5.reading.chunk_index import written_parts
from h5studio.hdf5.reading.links import address_of

# An object's address or a path, and what it is to the object that needs it.
_Need = tuple[int | str, str]


def needed_by(source: h5py.File, chosen: Iterable[str]) -> dict[str, str]:
    """The paths outside `chosen` that those objects depend on, each with the reason."""
    search = _Search(source)
    for path in chosen:
        search.include(paths.normalize(path))
    return search.close()


class _Search:
    def __init__(self, source: h5py.File) -> None:
        self._file_id, self._name = source.id, source.filename
        self._tops: list[str] = []
        self._seen: set[int] = set()
        self._ancestors: set[int] = set()
        self._wanted: list[tuple[int | str, str]] = []
        self._paths: dict[int, str] = {}

    def include(self, top: str) -> None:
        self._tops.append(top)
        group, path = h5o.open(self._file_id, b"/"), paths.ROOT
        names = paths.parts(top)
        with objects.blaming(self._name, top):
            # Parents come along with their attributes, though not with their other members.
            for depth, name in enumerate(names):
                address = address_of(group)
                if address not in self._ancestors:
                    self._ancestors.add(address)
                    self._want(path, self._of_attributes(group))
                if depth < len(names) - 1:
                    group, path = h5o.open(group, encode(name)), paths.join(path, name)
        pending = [(top, group, encode(names[-1]) if names else b".")]
        while pending:
            path, group, link = pending.pop()
            with objects.blaming(self._name, path):
                pending += self._visit(path, group, link, is_top=path == top)

    def _visit(
        self, path: str, group: Any, name: bytes, *, is_top: bool
    ) -> list[tuple[str, Any, bytes]]:
        progress.advance(0)
        entry = None if name == b"." else objects.entry_of(group, name)
        if entry and not entry.is_hard:
            if entry.kind == h5l.TYPE_SOFT:
                target = decode(group.links.get_val(name))
                start = "" if target.startswith("/") else paths.parent(path)
                self._want(path, [(f"{start}/{target}", "the target of the link")])
            return []
        item = h5o.open(group, name)
        address = address_of(item)
        if address in self._seen or (address in self._ancestors and not is_top):
            return []
        self._seen.add(address)
        self._want(path, self._of_attributes(item))
        if isinstance(item, h5d.DatasetID):
            self._want(path, self._of_dataset(item))
        if not isinstance(item, h5g.GroupID):
            return []
        names = [entry.name for entry in objects.entries_of(item)]
        return [(paths.join(path, decode(name)), item, name) for name in names]

    def _want(self, path: str, needs: Iterable[_Need]) -> None:
        self._wanted += [(target, f"{role} {path}") for target, role in needs]

    def _of_attributes(self, item: Any) -> Iterator[_Need]:
        for name, _ in objects.attribute_names(item):
            attribute = h5a.open(item, name)
            yield from _named_type(attribute.get_type())
            element = element_of(attribute.get_type())
            lists_users = name == references.USERS_OF_SCALE and references.lists_users(element)
            if element.references and not lists_users:
                is_scale = name == references.SCALES_OF_DATASET
                with attribute_values(attribute) as (_, _, held):
                    for address in sorted(references.targets(self._file_id, element, held)):
                        yield address, "a dimension scale of" if is_scale else "referred to by"

    def _of_dataset(self, dataset: Any) -> Iterator[_Need]:
        type_id = dataset.get_type()
        yield from _named_type(type_id)
        for file, path in datasets.virtual_sources(dataset.get_create_plist()):
            if file == b".":
                yield decode(path), "a source of the virtual dataset"
        element = element_of(type_id)
        if element.references and dataset.shape is not None:
            found: set[int] = set()
            for written in written_parts(dataset, regions.whole(dataset.shape)):
                for block in lengths.fitting(dataset, regions.blocks(written, element.size)):
                    with values.region_values(dataset, type_id, element, block) as held:
                        found |= references.targets(self._file_id, element, held)
                    progress.advance(0)
            yield from ((address, "referred to by") for address in sorted(found))

    def close(self) -> dict[str, str]:
        """Include what is wanted, and what that wants in turn."""
        added: dict[str, str] = {}
        for target, why in self._wanted:
            path = self._path_of(target) if isinstance(target, int) else self._first_link(target)
            if path and not self._is_included(path):
                added[path] = why
                self.include(path)
        return added

    def _is_included(self, path: str) -> bool:
        return any(paths.is_within(path, top) or paths.is_within(top, path) for top in self._tops)

    def _path_of(self, address: int) -> str:
        if address in self._seen or address in self._ancestors:
            return ""
        if not self._paths:

            def note(name: bytes, info: Any) -> None:
                progress.advance(0)
                if info.type == h5l.TYPE_HARD:
                    self._paths.setdefault(info.u, "/" + decode(name))

            root = h5g.open(self._file_id, b"/")
            root.links.visit(note, info=True)
        return self._paths.get(address, "")

    def _first_link(self, target: str) -> str:
        """The path up to its first soft or external link, or all of it. Empty if it is broken."""
        item, path = h5o.open(self._file_id, b"/"), paths.ROOT
        for name in (name for name in paths.parts(target) if name != "."):
            entry = objects.entry_of(item, encode(name)) if isinstance(item, h5g.GroupID) else None
            if entry is None:
                return ""
            path = paths.join(path, name)
            if not entry.is_hard:
                break
            item = h5o.open(item, entry.name)
        return path


def _named_type(type_id: Any) -> Iterator[_Need]:
    if type_id.committed():
        yield address_of(type_id), "the named type of"
