"""Values as HDF5 lays them out in memory, never converted to NumPy's or Python's types."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np
from h5py import h5s, h5t
from numpy.typing import NDArray

from h5studio.core.errors import RefusedError
from h5studio.hdf5.clone import library

Bytes = NDArray[np.uint8]


class Holds(Enum):
    OBJECT_REFERENCE = auto()
    REGION_REFERENCE = auto()
    SEQUENCE = auto()  # of variable length, with references in it


@dataclass(frozen=True, slots=True)
class Slot:
    offset: int
    holds: Holds
    inner: "Element | None" = None


@dataclass(frozen=True, slots=True)
class Element:
    """One value of a type: its size, and what in it is tied to the file that it came from."""

    size: int
    has_pointers: bool = False
    references: tuple[Slot, ...] = ()

    @property
    def is_plain(self) -> bool:
        """Whether the stored bytes mean the same in any file."""
        return not (self.has_pointers or self.references)


def element_of(type_id: Any) -> Element:
    kind, size = type_id.get_class(), type_id.get_size()
    if kind == h5t.STRING:
        return Element(size, bool(type_id.is_variable_str()))
    if kind == h5t.REFERENCE:
        return Element(size, False, (Slot(0, _kind_of_reference(type_id)),))
    if kind == h5t.VLEN:
        inner = element_of(type_id.get_super())
        return Element(size, True, (Slot(0, Holds.SEQUENCE, inner),) if inner.references else ())
    if kind == h5t.ARRAY:
        inner = element_of(type_id.get_super())
        repeats = math.prod(type_id.get_array_dims()) if inner.references else 1
        return _joined(size, [(index * inner.size, inner) for index in range(repeats)])
    if kind == h5t.COMPOUND:
        members = [
            (type_id.get_member_offset(index), element_of(type_id.get_member_type(index)))
            for index in range(type_id.get_nmembers())
        ]
        return _joined(size, members)
    return Element(size)


def _kind_of_reference(type_id: Any) -> Holds:
    if type_id.equal(h5t.STD_REF_OBJ):
        return Holds.OBJECT_REFERENCE
    if type_id.equal(h5t.STD_REF_DSETREG):
        return Holds.REGION_REFERENCE
    raise RefusedError(
        "it holds references of the kind added in HDF5 1.12, which cannot be carried over",
        advice="Leave this object out, or copy the file as a whole",
    )


def _joined(size: int, members: list[tuple[int, Element]]) -> Element:
    slots = [
        Slot(offset + slot.offset, slot.holds, slot.inner)
        for offset, member in members
        for slot in member.references
    ]
    return Element(size, any(member.has_pointers for _, member in members), tuple(slots))


@contextmanager
def buffer_for(type_id: Any, element: Element, count: int) -> Iterator[Bytes]:
    """Room for `count` values, one to a row. Frees what HDF5 allocates for variable lengths."""
    values = np.zeros((count, element.size), np.uint8)
    try:
        yield values
    finally:
        if element.has_pointers and count:
            space = h5s.create_simple((count,))
            library.reclaim(type_id.id, space.id, 0, values.ctypes.data)


@contextmanager
def attribute_values(attribute: Any) -> Iterator[tuple[Any, Element, Bytes]]:
    """An attribute's type, its layout and its values."""
    type_id = attribute.get_type()
    element = element_of(type_id)
    count = attribute.get_space().get_simple_extent_npoints()
    with buffer_for(type_id, element, count) as values:
        if count:
            library.read_attribute(attribute.id, type_id.id, values.ctypes.data)
        yield type_id, element, values
