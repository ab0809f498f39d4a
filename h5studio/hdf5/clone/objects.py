"""The links and attribute names of an object, in the order that a copy must create them."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import h5py
from h5py import h5, h5a, h5l, h5o, h5p, h5t

from h5studio.core import progress
from h5studio.core.errors import ReadError, RefusedError, blamed_on, reason
from h5studio.hdf5.clone import library

# An attribute that does not fit the 64 KiB of an object header, allowing for its name and type.
_LARGE_ATTRIBUTE = 60_000
_MOST_SOFT_LINKS = 16  # as in HDF5


class Entry(NamedTuple):
    """A link in a group."""

    name: bytes
    kind: int
    encoding: int
    address: int  # for a hard link

    @property
    def is_hard(self) -> bool:
        return bool(self.kind == h5l.TYPE_HARD)


class NewName(NamedTuple):
    """A name in a group that is about to be given to an object."""

    group: Any
    name: bytes
    encoding: int = h5t.CSET_ASCII

    @property
    def properties(self) -> Any:
        return link_properties(self.encoding)

    def link(self, item: Any) -> None:
        h5o.link(item, self.group, self.name, self.properties)

    def open(self) -> Any:
        return h5o.open(self.group, self.name)

    def new_group(self, settings: Any = None) -> Any:
        return h5py.h5g.create(self.group, self.name, lcpl=self.properties, gcpl=settings)


def entry_of(group: Any, name: bytes) -> Entry | None:
    if not group.links.exists(name):
        return None
    info = group.links.get_info(name)
    return Entry(name, info.type, info.cset, info.u)


def entries_of(group: Any) -> list[Entry]:
    found: list[Entry] = []

    def note(name: bytes, info: Any) -> None:
        found.append(Entry(name, info.type, info.cset, info.u))
        if not len(found) % 1024:
            progress.advance(0)

    if group.get_create_plist().get_link_creation_order():
        group.links.iterate(note, info=True, idx_type=h5.INDEX_CRT_ORDER, order=h5.ITER_INC)
    else:
        group.links.iterate(note, info=True, order=h5.ITER_NATIVE)
    return found


class OutsideError(RefusedError):
    """A path leads through an external link."""


def resolve(group: Any, path: bytes) -> Any | None:
    """The object that a path leads to, or None.

    HDF5 itself would follow external links, and open those files for writing if this one is.
    """
    item, links, steps = group, 0, _steps(path)
    while steps:
        name = steps.pop()
        if name == b"/":
            item = h5o.open(item, name)
            continue
        entry = entry_of(item, name) if isinstance(item, h5py.h5g.GroupID) else None
        if entry and entry.is_hard:
            item = h5o.open(item, name)
        elif entry and entry.kind == h5l.TYPE_SOFT and links < _MOST_SOFT_LINKS:
            links += 1
            steps += _steps(item.links.get_val(name))
        elif entry and entry.kind == h5l.TYPE_EXTERNAL:
            raise OutsideError(
                "this lies in another file, behind an external link",
                advice="Open that file instead",
            )
        else:
            return None
    return item


def _steps(path: bytes) -> list[bytes]:
    """The names along a path, last first. `/` stands for the root."""
    names = [name for name in reversed(path.split(b"/")) if name not in (b"", b".")]
    return [*names, b"/"] if path.startswith(b"/") else names


def attribute_names(item: Any) -> list[tuple[bytes, int]]:
    """Each name with its encoding, oldest first."""
    found: list[tuple[int, bytes, int]] = []

    def note(name: bytes, info: Any) -> None:
        found.append((info.corder if info.corder_valid else 0, name, info.cset))

    if h5a.get_num_attrs(item):
        h5a.iterate(item, note, info=True, order=h5.ITER_NATIVE)
    return [(name, encoding) for _, name, encoding in sorted(found, key=lambda row: row[0])]


def has_large_attribute(item: Any) -> bool:
    sizes = [0]
    if h5a.get_num_attrs(item):
        h5a.iterate(item, lambda _, info: sizes.append(info.data_size), info=True)
    return max(sizes) > _LARGE_ATTRIBUTE


def carry_settings(item: Any, properties: Any, *, oldest_format: bool) -> Any:
    """Give creation `properties` the way in which `item` keeps its attributes and links."""
    original = item.get_create_plist()
    order = original.get_attr_creation_order()
    if oldest_format and not order and has_large_attribute(item):
        # In a file of the oldest format, only this brings the kind of header that can hold it.
        order = h5p.CRT_ORDER_TRACKED
    properties.set_attr_creation_order(order)
    properties.set_attr_phase_change(*original.get_attr_phase_change())
    properties.set_obj_track_times(False)
    if isinstance(item, h5py.h5g.GroupID):
        properties.set_link_creation_order(original.get_link_creation_order())
    return properties


@cache
def link_properties(encoding: int) -> Any:
    properties = h5p.create(h5p.LINK_CREATE)
    properties.set_char_encoding(encoding)
    return properties


@contextmanager
def blaming(file: str, path: str) -> Iterator[None]:
    """Name the object in whatever goes wrong with it. A failed write passes through."""
    progress.working_on(file, path)
    try:
        with blamed_on(file, path):
            yield
    except library.FAILURES as error:
        if is_failed_write(error):
            raise
        raise ReadError(
            f"HDF5 cannot copy this object ({reason(error)})",
            file=file,
            path=path,
            advice="It may be damaged. Extract the other objects, or get a sound copy of the file",
        ) from error


def is_failed_write(error: BaseException) -> bool:
    from_system = "errno = " in str(error) or bool(getattr(error, "errno", None))
    return from_system and "read failed" not in str(error)
