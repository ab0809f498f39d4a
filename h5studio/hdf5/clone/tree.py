"""Which objects are copied and where they go: groups, links, and objects with several names."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import h5py
from h5py import h5d, h5g, h5l, h5o, h5t

from h5studio.core import paths
from h5studio.core.errors import NotFoundError, RefusedError
from h5studio.core.records import Shape
from h5studio.core.text import decode, encode, listed, printable
from h5studio.hdf5.clone import datasets, library, objects, outside
from h5studio.hdf5.clone.contents import Contents
from h5studio.hdf5.clone.datasets import Rewrite
from h5studio.hdf5.clone.foreign_links import copy_foreign_link
from h5studio.hdf5.clone.objects import Entry, NewName
from h5studio.hdf5.clone.references import Origin
from h5studio.hdf5.clone.rows import Kept
from h5studio.hdf5.reading.links import address_of

Skip = Callable[[str], bool]
Rewriter = Callable[[str, h5py.Dataset], Rewrite | None]
KeepAttribute = Callable[[str, str], bool]


@dataclass
class _Request:
    origin: Origin
    path: str
    to: str
    skip: Skip | None
    rewrite: Rewriter | None
    keep_attribute: KeepAttribute | None
    entered: set[tuple[int, int]] = field(default_factory=set)  # groups, as source and copy
    made: set[int] = field(default_factory=set)  # kept only while copying within one file

    def taken(self, path: str) -> RefusedError:
        return _taken(decode(self.moved(encode(path))))

    def moved(self, target: bytes) -> bytes:
        """Where an absolute path into the copied objects leads now."""
        if self.path == self.to or not target.startswith(b"/"):
            return target
        old = paths.normalize(decode(target))
        if not paths.is_within(old, self.path):
            return target
        return encode(paths.normalize(f"{self.to}/{old[len(self.path) :]}"))


class _Level(NamedTuple):
    path: str
    source: Any
    target: Any
    entries: Iterator[Entry]
    is_new: bool


class _Pointer(NamedTuple):
    """A soft link or virtual mapping that led somewhere in its source, and should in the copy."""

    origin: Origin
    path: str
    group: int
    target: bytes
    source: int | None = None  # the address of what a virtual dataset took its values from


class Clone:
    """Copies objects from any number of open files into one, then `finish`es their references.

    An object that is met twice becomes one object with two names.
    """

    def __init__(
        self, destination: h5py.File, *, lost_references: Literal["refuse", "null"] = "refuse"
    ) -> None:
        self._file = destination
        self._refuse_lost = lost_references == "refuse"
        self._contents = Contents(destination.id)
        self._origins: dict[Any, Origin] = {}
        self._pointers: list[_Pointer] = []

    def copy(
        self,
        source: h5py.File,
        path: str = paths.ROOT,
        to: str | None = None,
        *,
        skip: Skip | None = None,
        rewrite: Rewriter | None = None,
        keep_attribute: KeepAttribute | None = None,
    ) -> None:
        """Copy the link at `path`, and all below it. A group merges into one that is there."""
        path = paths.normalize(path)
        to = path if to is None else paths.normalize(to)
        request = _Request(self._origin(source), path, to, skip, rewrite, keep_attribute)
        with objects.blaming(request.origin.name, path):
            level = self._start(request)
        levels = [level] if level else []
        while levels:
            level = levels[-1]
            entry = next(level.entries, None)
            if entry is None:
                levels.pop()
                continue
            below = paths.join(level.path, decode(entry.name))
            if (entry.is_hard and entry.address in request.made) or (skip and skip(below)):
                continue
            with objects.blaming(request.origin.name, below):
                if deeper := self._place(request, level, below, entry, entry.name):
                    levels.append(deeper)

    def alias(self, source: h5py.File, path: str, to: str | None = None) -> None:
        """Let the object at `to` stand for the source's at `path`, which is not copied."""
        origin = self._origin(source)
        with objects.blaming(origin.name, path):
            address = address_of(_open(source.id, path))
            if address not in origin.copies:
                origin.copies[address] = address_of(_open(self._file.id, to or path))
                origin.stand_ins.add(address)

    def place(self, source: h5py.File, path: str, offset: Shape, shape: Shape) -> None:
        """Say that the leading `shape` of a dataset lies at `offset` in its copy."""
        address = address_of(_open(source.id, path))
        self._origin(source).places[address] = offset, shape

    def copy_attributes(
        self,
        source: h5py.File,
        path: str = paths.ROOT,
        to: str | None = None,
        *,
        keep: Callable[[str], bool] | None = None,
    ) -> None:
        """Give the object at `to` those attributes of `path` that it lacks."""
        origin = self._origin(source)
        with objects.blaming(origin.name, path):
            ends = _open(source.id, path), _open(self._file.id, to or path)
            self._contents.attributes(origin, path, *ends, keep)

    def copy_values(
        self,
        source: h5py.Dataset,
        target: h5py.Dataset,
        offset: Shape | None = None,
        *,
        shape: Shape | None = None,
    ) -> None:
        """Copy values to `offset` in `target`. Those that hold references wait for `finish`."""
        origin, path = self._origin(source.file), decode(source.name or "")
        with objects.blaming(origin.name, path):
            self._contents.values(origin, path, source.id, target.id, offset, shape)

    def copy_rows(self, source: h5py.Dataset, target: h5py.Dataset, kept: Kept) -> None:
        """As `copy_values`, for some rows. Regions of the dataset narrow to those rows."""
        origin, path = self._origin(source.file), decode(source.name or "")
        origin.kept[address_of(source.id)] = kept
        with objects.blaming(origin.name, path):
            self._contents.values(origin, path, source.id, target.id)

    def finish(self) -> list[str]:
        """Write references and scales, while the sources are still open. Gives notes for users."""
        self._contents.finish(refuse_lost=self._refuse_lost)
        for pointer in self._pointers:
            if _address(library.open_at(self._file.id, pointer.group), pointer.target) is None:
                self._report_broken(pointer)
            elif pointer.source is not None and not self._is_as_it_was(pointer):
                raise RefusedError(
                    f"this virtual dataset takes its values from {_shown(pointer.target)}, "
                    "which will hold other values there",
                    file=pointer.origin.name,
                    path=pointer.path,
                    advice="Delete it first, or keep each file under its own group",
                )
        self._pointers.clear()
        return [
            f"{listed([printable(path, limit=200) for path in places], most=3)}: {text}."
            for text, places in self._contents.notes.items()
        ]

    def _is_as_it_was(self, pointer: _Pointer) -> bool:
        origin, address = pointer.origin, pointer.source
        if origin.is_destination or not address:
            return True
        before = library.open_at(origin.file_id, address)
        after = _address(self._file.id, pointer.target)
        if after is None or after != origin.copies.get(address) or address in origin.kept:
            return False
        return address not in origin.places or (
            origin.places[address] == ((0,) * before.rank, before.shape)
            and library.open_at(self._file.id, after).shape[1:] == before.shape[1:]
        )

    def _report_broken(self, pointer: _Pointer) -> None:
        target = _shown(pointer.target)
        if pointer.source is not None:
            raise RefusedError(
                f"this virtual dataset takes its values from {target}, which is left out",
                file=pointer.origin.name,
                path=pointer.path,
                advice=f"Include {target}, or leave this dataset out too",
            )
        self._contents.note(pointer.path, "kept as a soft link, but its target is left out")

    def _origin(self, source: h5py.File) -> Origin:
        number = source.id.fileno
        if number not in self._origins:
            self._origins[number] = Origin(
                source.id, source.filename, number == self._file.id.fileno
            )
        return self._origins[number]

    def _start(self, request: _Request) -> _Level | None:
        file_id = request.origin.file_id
        if request.to == paths.ROOT:
            source = _open(file_id, request.path)
            if not isinstance(source, h5g.GroupID):
                raise RefusedError("only a group can become the root", advice="Give it a name")
            self._note_ancestors(request)
            return self._merge(request, request.path, source, _open(self._file.id, paths.ROOT))
        parent = _open(file_id, paths.parent(request.path))
        name = encode(paths.name(request.to))
        if request.path == paths.ROOT:
            entry = Entry(b".", h5l.TYPE_HARD, h5t.CSET_ASCII, address_of(parent))
        elif found := objects.entry_of(parent, encode(paths.name(request.path))):
            entry = found
        else:
            raise _missing()
        if name != entry.name and not name.isascii():
            entry = entry._replace(encoding=h5t.CSET_UTF8)
        level = _Level("", parent, self._make_parents(request), iter(()), False)
        self._note_ancestors(request)
        return self._place(request, level, request.path, entry, name)

    def _make_parents(self, request: _Request) -> Any:
        """The group that will hold the copy. In its old place it gets its old parents."""
        origin = request.origin
        mirrors = request.path == request.to
        source, group, path = _open(origin.file_id, "/"), _open(self._file.id, "/"), paths.ROOT
        if mirrors:
            origin.copies.setdefault(address_of(source), address_of(group))
        for name in paths.parts(request.to)[:-1]:
            raw, path = encode(name), paths.join(path, name)
            original = objects.entry_of(source, raw) if mirrors else None
            source = h5o.open(source, raw) if mirrors else source
            there = objects.entry_of(group, raw)
            if there:
                group = objects.resolve(group, raw)
                if not isinstance(group, h5g.GroupID):
                    raise _taken(path)
            elif original is None:
                encoding = h5t.CSET_ASCII if raw.isascii() else h5t.CSET_UTF8
                group = NewName(group, raw, encoding).new_group()
            else:
                to, address = NewName(group, raw, original.encoding), address_of(source)
                if address in origin.copies:
                    to.link(library.open_at(self._file.id, origin.copies[address]))
                    group = to.open()
                else:
                    group = self._contents.group(source, to)
                    self._adopt(request, path, source, address, group)
        return group

    def _note_ancestors(self, request: _Request) -> None:
        """A hard link back up to a parent stays a link, and does not bring the whole file along."""
        origin = request.origin
        group = _open(origin.file_id, paths.ROOT)
        for name in [".", *paths.parts(request.path)][:-1]:
            group = h5o.open(group, encode(name))
            address = address_of(group)
            if origin.is_destination:
                origin.copies.setdefault(address, address)
            if address in origin.copies:
                request.entered.add((address, origin.copies[address]))

    def _place(
        self, request: _Request, level: _Level, path: str, entry: Entry, name: bytes
    ) -> _Level | None:
        """Copy one link into `level` as `name`. Gives the level below it, if that is to fill."""
        there = None if level.is_new else objects.entry_of(level.target, name)
        to = NewName(level.target, name, entry.encoding)
        if not entry.is_hard:
            self._copy_link(request, path, level.source, entry, to, there)
            return None
        origin = request.origin
        source = h5o.open(level.source, entry.name)
        is_group = isinstance(source, h5g.GroupID)
        known = origin.copies.get(entry.address)
        if there or known is not None:
            if not there:
                to.link(library.open_at(self._file.id, known or 0))
            elif not there.is_hard:
                raise request.taken(path)
            target = to.open()
            if is_group and isinstance(target, h5g.GroupID):
                is_stand_in = not there and entry.address in origin.stand_ins
                return None if is_stand_in else self._merge(request, path, source, target)
            if there and there.address != known:
                raise request.taken(path)
            return None
        if is_group:
            target = self._contents.group(source, to)
        elif isinstance(source, h5d.DatasetID):
            target = self._copy_dataset(request, path, source, to)
        else:
            target = datasets.copy_whole(source, to)
        copy = self._adopt(request, path, source, entry.address, target)
        if not is_group:
            return None
        request.entered.add((entry.address, copy))
        return _Level(path, source, target, iter(objects.entries_of(source)), True)

    def _adopt(self, request: _Request, path: str, source: Any, address: int, target: Any) -> int:
        copy = address_of(target)
        request.origin.copies.setdefault(address, copy)
        if request.origin.is_destination:
            request.made.add(copy)
        rule = request.keep_attribute
        keep = (lambda name: rule(path, name)) if rule else None
        self._contents.attributes(request.origin, path, source, target, keep)
        return copy

    def _merge(self, request: _Request, path: str, source: Any, target: Any) -> _Level | None:
        pair = address_of(source), address_of(target)
        if pair in request.entered:
            return None
        request.entered.add(pair)
        self._adopt(request, path, source, pair[0], target)
        return _Level(path, source, target, iter(objects.entries_of(source)), False)

    def _copy_dataset(self, request: _Request, path: str, source: Any, to: NewName) -> Any:
        origin, contents = request.origin, self._contents
        if request.rewrite and (change := request.rewrite(path, h5py.Dataset(source))):
            return contents.changed_dataset(origin, path, source, to, change)
        properties = source.get_create_plist()
        self._contents.note(
            path, *outside.of_dataset(origin, source, properties, self._file.filename)
        )
        for file, target in dict.fromkeys(datasets.virtual_sources(properties)):
            if file != b".":
                continue
            if (address := _address(origin.file_id, b"/" + target)) is not None:
                root = address_of(_open(self._file.id, paths.ROOT))
                moved = request.moved(b"/" + target.lstrip(b"/"))
                self._pointers.append(_Pointer(origin, path, root, moved, address))
            else:
                contents.note(path, f"takes values from {_shown(target)}, which is missing")

        def move(target: bytes) -> bytes:
            absolute = b"/" + target.lstrip(b"/")
            return target if request.moved(absolute) == absolute else request.moved(absolute)

        return contents.dataset(origin, path, source, to, move)

    def _copy_link(
        self,
        request: _Request,
        path: str,
        group: Any,
        entry: Entry,
        to: NewName,
        there: Entry | None,
    ) -> None:
        if entry.kind not in (h5l.TYPE_SOFT, h5l.TYPE_EXTERNAL):
            if there:
                raise request.taken(path)
            copy_foreign_link(group, entry.name, entry.kind, to)
            return
        original = group.links.get_val(entry.name)
        value: Any = request.moved(original) if entry.kind == h5l.TYPE_SOFT else original
        if there:
            if there.kind != entry.kind or to.group.links.get_val(to.name) != value:
                raise request.taken(path)
        elif entry.kind == h5l.TYPE_EXTERNAL:
            to.group.links.create_external(to.name, *value, lcpl=to.properties)
            self._contents.note(
                path, *outside.of_link(request.origin, value[0], self._file.filename)
            )
        else:
            to.group.links.create_soft(to.name, value, lcpl=to.properties)
            if _address(group, original) is not None:
                holder = address_of(to.group)
                self._pointers.append(_Pointer(request.origin, path, holder, value))


def _open(file_id: Any, path: str) -> Any:
    item = objects.resolve(file_id, encode(paths.normalize(path)))
    if item is None:
        raise _missing()
    return item


def _address(group: Any, target: bytes) -> int | None:
    """0 for an object in another file, and None where there is no object."""
    try:
        found = objects.resolve(group, target)
    except objects.OutsideError:
        return 0
    return None if found is None else address_of(found)


def _shown(path: bytes) -> str:
    return printable(decode(path), limit=200)


def _missing() -> NotFoundError:
    return NotFoundError("no such object", advice="Check the path")


def _taken(path: str) -> RefusedError:
    return RefusedError(
        f"the destination already has something else at {printable(path, limit=200)}",
        advice="Choose another name or place for the copy",
    )
