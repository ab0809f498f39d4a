"""Pointing references and dimension scales at the copies, once every copy exists."""

import ctypes
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from h5py import h5a, h5ds, h5i, h5r, h5s

from h5studio.core.errors import RefusedError
from h5studio.core.records import Shape
from h5studio.core.text import decode, printable
from h5studio.hdf5.clone import library
from h5studio.hdf5.clone.elements import Bytes, Element, Holds, attribute_values
from h5studio.hdf5.clone.rows import Kept, narrowed
from h5studio.hdf5.reading.links import address_of

SCALES_OF_DATASET = b"DIMENSION_LIST"
USERS_OF_SCALE = b"REFERENCE_LIST"

_NULL_ADDRESSES = (0, 2**64 - 1)
_SEQUENCE = np.dtype([("length", np.uintp), ("pointer", np.uintp)])


@dataclass
class Origin:
    """A source file, and where its objects went."""

    file_id: Any
    name: str
    is_destination: bool
    copies: dict[int, int] = field(default_factory=dict)
    stand_ins: set[int] = field(default_factory=set)  # those whose copy was made from another
    # For a dataset that became part of a larger one: where it starts, and how much of it is there.
    places: dict[int, tuple[Shape, Shape]] = field(default_factory=dict)
    kept: dict[int, Kept] = field(default_factory=dict)  # for one that lost rows


def columns(element: Element, values: Bytes) -> Iterator[tuple[Holds, Bytes]]:
    """Each run of references among the values, one to a row, as a view that can be changed."""
    for slot in element.references:
        if slot.inner is None:
            width = 8 if slot.holds is Holds.OBJECT_REFERENCE else 12
            yield slot.holds, values[:, slot.offset : slot.offset + width]
            continue
        for length, pointer in _sequences(values, slot.offset).tolist():
            if length:
                yield from columns(slot.inner, _rows_at(pointer, length, slot.inner.size))


def _sequences(values: Bytes, offset: int) -> Any:
    return values[:, offset : offset + _SEQUENCE.itemsize].view(_SEQUENCE)[:, 0]


def _rows_at(pointer: int, count: int, size: int) -> Bytes:
    memory = (ctypes.c_uint8 * (count * size)).from_address(pointer)
    return np.frombuffer(memoryview(memory), np.uint8).reshape(count, size)


def targets(file_id: Any, element: Element, values: Bytes) -> set[int]:
    """The addresses of the objects that the values refer to."""
    found: set[int] = set()
    for holds, rows in columns(element, values):
        if holds is Holds.OBJECT_REFERENCE:
            found.update(np.unique(rows.view(np.uint64)).tolist())
        else:
            found.update(_region_target(file_id, row) for row in rows if row.any())
    return found.difference(_NULL_ADDRESSES)


def _region_target(file_id: Any, row: Bytes) -> int:
    try:
        opened = library.dereference(file_id.id, 0, h5r.DATASET_REGION, row.ctypes.data)
    except library.FAILURES:
        return 0
    return address_of(h5i.wrap_identifier(opened))


def _placed(region: Any, space: Any, offset: Shape, kept: Shape) -> Any:
    """The same values as `region` selects, in a dataset of `space` that holds them at `offset`."""
    kind = region.get_select_type()
    space.select_none()
    if not region.get_select_npoints():
        return space
    if any(map(int.__ge__, region.get_select_bounds()[1], kept)):
        raise RefusedError(
            "it refers to spare rows past last_index, which are left out",
            advice="Change or delete that reference first",
        )
    start = np.array(offset, np.uint64)
    if kind == h5s.SEL_POINTS:
        space.select_elements(region.get_select_elem_pointlist() + start)
    elif kind == h5s.SEL_ALL:
        space.select_hyperslab(offset, kept)
    elif region.is_regular_hyperslab():
        first, stride, count, block = region.get_regular_hyperslab()
        space.select_hyperslab(tuple(map(int.__add__, first, offset)), count, stride, block)
    else:
        for first, last in region.get_select_hyper_blocklist():
            space.select_hyperslab(tuple(first + start), tuple(last - first + 1), op=h5s.SELECT_OR)
    return space


class Translator:
    """Turns the references of one source file into references of the destination."""

    def __init__(self, origin: Origin, destination: Any, *, refuse: bool) -> None:
        self._origin, self._destination = origin, destination
        self._refuse = refuse
        self.notes: dict[str, None] = {}
        self._lost: dict[int, str] = {}

    def translate(self, element: Element, values: Bytes) -> None:
        for holds, rows in columns(element, values):
            if holds is Holds.OBJECT_REFERENCE:
                addresses = rows.view(np.uint64)[:, 0]
                distinct, places = np.unique(addresses, return_inverse=True)
                moved = [self._moved(address) for address in distinct.tolist()]
                addresses[:] = np.array(moved, np.uint64)[places]
            else:
                for row in rows:
                    if row.any():
                        self._move_region(row)

    def _moved(self, address: int) -> int:
        if address in _NULL_ADDRESSES:
            return address
        if address in self._origin.copies:
            return self._origin.copies[address]
        if self._origin.is_destination:
            return address
        if address not in self._lost:
            self._lost[address] = decode(library.path_at(self._origin.file_id, address))
        target = printable(self._lost[address], limit=200)
        if target and self._refuse:
            raise RefusedError(
                f"it refers to {target}, which is left out, so the reference cannot be kept",
                advice=f"Include {target}, or leave this object out too",
            )
        gone = f"{target}, which is left out," if target else "an object that no longer exists"
        self.notes[f"a reference to {gone} is now null"] = None
        return 0

    def _move_region(self, row: Bytes) -> None:
        file_id = self._origin.file_id
        original = _region_target(file_id, row)
        address = self._moved(original)
        if not address:
            row[:] = 0
            return
        region = h5s.SpaceID(library.get_region(file_id.id, h5r.DATASET_REGION, row.ctypes.data))
        target = library.open_at(self._destination, address)
        if place := self._origin.places.get(original):
            region = _placed(region, target.get_space(), *place)
        elif kept := self._origin.kept.get(original):
            count, region = region.get_select_npoints(), narrowed(region, target.get_space(), kept)
            if region.get_select_npoints() < count:
                self.notes["a region that it refers to has lost the rows that are left out"] = None
        library.create_reference(row.ctypes.data, target.id, b".", h5r.DATASET_REGION, region.id)

    def write_attribute(self, source: Any, target: Any, name: bytes) -> list[tuple[int, int]]:
        """Fill in an attribute made earlier. Gives the axis and address of each scale it names."""
        with attribute_values(h5a.open(source, name)) as (type_id, element, values):
            kept = values
            if name == USERS_OF_SCALE and lists_users(element):
                kept = self._copied_users(element, values)
            self.translate(element, kept)
            scales = _close_gaps(values) if name == SCALES_OF_DATASET and _is_list(element) else []
            if len(kept) < len(values):
                h5a.delete(target, name)
                if len(kept):
                    h5a.create(target, name, type_id.copy(), h5s.create_simple((len(kept),)))
            if len(kept):
                attribute = h5a.open(target, name)
                library.write_attribute(attribute.id, type_id.id, kept.ctypes.data)
        return scales

    def _copied_users(self, element: Element, values: Bytes) -> Bytes:
        """A scale lists the datasets that use it; those left behind no longer do."""
        ((_, rows),) = columns(element, values)
        copies, stand_ins = self._origin.copies, self._origin.stand_ins
        users = rows.view(np.uint64)[:, 0].tolist()
        return values.compress([user in copies and user not in stand_ins for user in users], 0)


def lists_users(element: Element) -> bool:
    holds = [slot.holds for slot in element.references]
    return holds == [Holds.OBJECT_REFERENCE] and element.size > 8 and not element.has_pointers


def _is_list(element: Element) -> bool:
    inner = element.references[0].inner
    return element.size == _SEQUENCE.itemsize and inner is not None and inner.size == 8


def _close_gaps(values: Bytes) -> list[tuple[int, int]]:
    """Take nulled scales off each axis, because readers fail on them."""
    scales = []
    sequences = _sequences(values, 0)
    for axis, (length, pointer) in enumerate(sequences.tolist()):
        if length:
            addresses = _rows_at(pointer, length, 8).view(np.uint64)[:, 0]
            kept = addresses[addresses != 0]
            addresses[: len(kept)] = kept
            sequences["length"][axis] = len(kept)
            scales += [(axis, address) for address in kept.tolist()]
    return scales


def attach(dataset: Any, axis: int, scale: Any) -> None:
    """Have a scale that was there already list a new dataset that uses it."""
    if h5ds.is_scale(scale) and not h5ds.is_attached(dataset, scale, axis):
        h5ds.attach_scale(dataset, scale, axis)
