"""Finding where the stored bytes of each dataset lie in an HDF5 file."""

import heapq
import math
from array import array
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from h5py import h5, h5a, h5d, h5g, h5l, h5o, h5s, h5t

from h5studio.core import progress
from h5studio.core.errors import ReadError, reason
from h5studio.core.records import Shape
from h5studio.core.regions import chunk_grid
from h5studio.core.text import decode, natural_key
from h5studio.files.location import OpenSpan
from h5studio.files.spans import Span
from h5studio.hdf5.parts import remainder
from h5studio.hdf5.parts.header import RESERVED
from h5studio.hdf5.parts.pieces import Piece
from h5studio.hdf5.parts.tensors import (
    Chunks,
    Filter,
    Inventory,
    Names,
    StoredAttribute,
    Tensor,
    stacked,
)
from h5studio.hdf5.reading.chunk_index import ChunkIndex
from h5studio.hdf5.reading.files import HDF5_ERRORS, open_file

# These bound time and memory. What lies beyond them is kept in the remainder.
MOST_CHUNKS = 500_000
_MOST_OBJECTS = 20_000
_FEW_OBJECTS = 5_000
_BYTES_WORTH_AN_OBJECT = 32 << 10
_MOST_TINY = 3_000
_TINY = 4 << 10
_DEEPEST = 64
_ATTRIBUTE_BYTES = 16 << 20
_ATTRIBUTES_OF_ONE_OBJECT = 1_000
_LARGEST_FIELD = 60_000  # of a name, type or value; each must fit in one 64 KiB header message
_LARGEST_CHECK = 32 << 20

_FAILURES = (*HDF5_ERRORS, ReadError)


def survey(span: OpenSpan) -> Inventory:
    """The datasets of an HDF5 file that a part can show. Whatever cannot be read is left out."""
    file = span.location
    progress.working_on(file)
    with open_file(file) as opened:
        config = opened.id.get_mdc_config()
        config.set_initial_size, config.min_size = True, 1 << 20
        config.initial_size = config.max_size = 2 << 20
        opened.id.set_mdc_config(config)
        try:
            found = _Surveyor(span).run(h5g.open(opened.id, b"/"))
        except HDF5_ERRORS as error:
            raise ReadError(reason(error), file=file) from None
    taken = stacked([Piece.whole(tensor).ranges() for tensor in found.tensors])
    if (remainder.gaps(taken, span.size) < 0).any():
        raise ReadError("its datasets overlap", file=file)
    return found


class _Surveyor:
    def __init__(self, raw: Span) -> None:
        self._raw, size = raw, raw.size
        self._objects_left = min(_MOST_OBJECTS, max(_FEW_OBJECTS, size // _BYTES_WORTH_AN_OBJECT))
        self._chunks_left = MOST_CHUNKS
        self._attribute_bytes_left = _ATTRIBUTE_BYTES
        self._tiny: list[Names] = []
        self._tensors: list[Tensor] = []
        self._unshown = 0
        self._complete = True

    def run(self, root: Any) -> Inventory:
        seen = {h5o.get_info(root).addr}
        # Small groups first: a crowd of tiny datasets must not hide the large ones elsewhere.
        pending: list[tuple[int, Names]] = [(0, ())]
        while pending and self._objects_left:
            _, path = heapq.heappop(pending)
            for name, member in self._members(root, path, seen):
                if isinstance(member, h5d.DatasetID):
                    if _is_tiny(member):
                        self._tiny.append((*path, name))
                    else:
                        self._add((*path, name), member)
                elif isinstance(member, h5g.GroupID) and len(path) < _DEEPEST:
                    heapq.heappush(pending, (member.get_num_objs(), (*path, name)))
        is_crowded = len(self._tiny) > _MOST_TINY
        for path in () if is_crowded else self._tiny:
            self._add(path, h5d.open(root, _joined(path)))
        tensors = sorted(self._tensors, key=_reading_order)
        groups = {tensor.path[:depth] for tensor in tensors for depth in range(len(tensor.path))}
        return Inventory(
            tuple(replace(t, attributes=self._attributes(root, t.path)) for t in tensors),
            {path: self._attributes(root, path) for path in sorted(groups)},
            self._unshown,
            self._complete and not pending and not is_crowded,
        )

    def _members(self, root: Any, path: Names, seen: set[int]) -> Iterator[tuple[bytes, Any]]:
        names: list[bytes] = []

        def note(name: bytes, link: Any) -> bool | None:
            if not self._objects_left:
                self._complete = False
                return True
            self._objects_left -= 1
            progress.advance(0)
            is_free = (*path, name) != RESERVED and len(name) < _LARGEST_FIELD // _DEEPEST
            if link.type == h5l.TYPE_HARD and link.u not in seen and is_free:
                seen.add(link.u)
                names.append(name)
            return None

        try:
            group = h5g.open(root, _joined(path))
            group.links.iterate(note, info=True, order=h5.ITER_NATIVE)
        except _FAILURES:
            self._complete = False
        for name in names:
            progress.advance(0)
            try:
                yield name, h5o.open(group, name)
            except _FAILURES:
                self._unshown += 1

    def _add(self, path: Names, dataset: Any) -> None:
        progress.advance(0)
        try:
            tensor = self._tensor(path, dataset)
            ranges = Piece.whole(tensor).ranges()
            if (ranges < (0, 1)).any() or (ranges[:, 1] > self._raw.size - ranges[:, 0]).any():
                raise ValueError("it lies outside the file")
            self._tensors.append(tensor)
        except _FAILURES:
            self._unshown += 1

    def _tensor(self, path: Names, dataset: Any) -> Tensor:
        """Raises ValueError for a dataset that a part cannot show."""
        type, creation, shape = dataset.get_type(), dataset.get_create_plist(), dataset.shape
        if not _stands_alone(type) or creation.get_external_count():
            raise ValueError("its values lie elsewhere")
        tensor = Tensor(path, _type_message(type), type.get_size(), shape)
        layout, count = creation.get_layout(), 0 if shape is None else math.prod(shape)
        if layout == h5d.VIRTUAL or count * tensor.itemsize >= 1 << 63:
            raise ValueError("its values lie elsewhere")
        if not count:
            return tensor
        if layout == h5d.COMPACT:
            return replace(tensor, inline=_read_raw(dataset, (0,) * len(shape), shape))
        if layout == h5d.CONTIGUOUS:
            if not dataset.get_storage_size():
                return replace(tensor, fill=_read_raw(dataset, (0,) * len(shape)))
            return replace(tensor, offset=int(dataset.get_offset()))
        written = dataset.get_num_chunks()
        if written > self._chunks_left:
            raise ValueError("it has too many chunks")
        self._chunks_left -= written
        chunks = _find_chunks(dataset, self._raw)
        tensor = replace(tensor, chunks=chunks)
        if written < math.prod(tensor.grid):
            missing = int(np.searchsorted(chunks.places - np.arange(written), 1))
            tensor = replace(tensor, fill=_read_raw(dataset, _origin(missing, shape, chunks.shape)))
        return tensor

    def _attributes(self, root: Any, path: Names) -> tuple[StoredAttribute, ...]:
        found = []
        progress.advance(0)
        try:
            owner = h5o.open(root, _joined(path))
            count = min(h5a.get_num_attrs(owner), _ATTRIBUTES_OF_ONE_OBJECT)
        except _FAILURES:
            return ()
        for index in range(count):
            if self._attribute_bytes_left <= 0:
                break
            try:
                item = _read_attribute(h5a.open(owner, index=index))
            except _FAILURES:
                continue
            text = sum(len(string) + 64 for string in item.strings)
            self._attribute_bytes_left -= 256 + len(item.values) + text
            found.append(item)
        return tuple(found)


def _is_tiny(dataset: Any) -> bool:
    try:
        return bool(dataset.get_storage_size() < _TINY)
    except _FAILURES:
        return False


def _joined(path: Names) -> bytes:
    return b"/" + b"/".join(path)


def _reading_order(tensor: Tensor) -> list[list[tuple[str, str]]]:
    keys = [natural_key(decode(name)) for name in tensor.path]
    return [keys[:-1], keys[-1:]]


def _stands_alone(type: Any) -> bool:
    """Whether values hold no addresses, as references and variable-length values do."""
    kind = type.get_class()
    if kind == h5t.COMPOUND:
        return all(_stands_alone(type.get_member_type(i)) for i in range(type.get_nmembers()))
    if kind == h5t.ARRAY:
        return _stands_alone(type.get_super())
    if kind == h5t.STRING:
        return not type.is_variable_str()
    return kind not in (h5t.VLEN, h5t.REFERENCE)


def _type_message(type: Any) -> bytes:
    message: bytes = (type.copy() if type.committed() else type).encode()[2:]
    if len(message) > _LARGEST_FIELD:
        raise ValueError("its type is too large")
    return message


def _read_raw(dataset: Any, origin: Shape, shape: Shape | None = None) -> bytes:
    """The stored form of a box of values, or of one value."""
    type, space = dataset.get_type(), dataset.get_space()
    shape = (1,) * len(origin) if shape is None else shape
    size = math.prod(shape) * type.get_size()
    if size > _LARGEST_FIELD:
        raise ValueError("its values are too large")
    values = np.zeros(size, np.uint8)
    if origin:
        space.select_hyperslab(origin, shape)
    dataset.read(h5s.create_simple(shape), space, values, type)
    return values.tobytes()


def _read_attribute(attribute: Any) -> StoredAttribute:
    type, shape = attribute.get_type(), attribute.shape
    item = StoredAttribute(attribute.name, _type_message(type), shape)
    count = 0 if shape is None else math.prod(shape)
    is_text = type.get_class() == h5t.STRING and type.is_variable_str()
    size = count * (16 if is_text else type.get_size())
    if size + len(item.name) + len(item.type) > _LARGEST_FIELD:
        raise ValueError("it is too large")
    if is_text:
        strings = np.empty(shape or (), attribute.dtype)
        if count:
            attribute.read(strings)
        # In memory such a string is a pointer; in a file it takes 16 bytes.
        stored_type = item.type[:4] + (16).to_bytes(4, "little") + item.type[8:]
        return replace(item, type=stored_type, strings=tuple(strings.flat[:count]))
    if not _stands_alone(type):
        raise ValueError("its values lie elsewhere")
    values = np.zeros(size, np.uint8)
    if count:
        attribute.read(values, type)
    return replace(item, values=values.tobytes())


def _origin(place: int, shape: Shape, chunk: Shape) -> Shape:
    cell = np.unravel_index(place, chunk_grid(shape, chunk))
    return tuple(int(index) * edge for index, edge in zip(cell, chunk, strict=True))


def _find_chunks(dataset: Any, raw: Span) -> Chunks:
    creation = dataset.get_create_plist()
    chunk, shape = creation.get_chunk(), dataset.shape
    if math.prod(chunk) * dataset.get_type().get_size() >= 1 << 32:
        raise ValueError("its chunks are too large")
    offsets, sizes, masks = array("q"), array("I"), array("I")

    def note(info: Any) -> None:
        offsets.append(info.byte_offset)
        sizes.append(info.size)
        masks.append(info.filter_mask)

    cells = ChunkIndex(dataset, shape, chunk).origins(note)
    cells //= chunk
    places = np.ravel_multi_index(tuple(cells.T), chunk_grid(shape, chunk))
    del cells
    order = np.argsort(places)
    columns = (np.asarray(column)[order] for column in (places, offsets, sizes, masks))
    filters = tuple(Filter(*creation.get_filter(i)) for i in range(creation.get_nfilters()))
    chunks = Chunks(chunk, next(columns), next(columns), next(columns), next(columns), filters)
    if not _is_credible(chunks, dataset, raw):
        raise ValueError("its chunks are not where HDF5 says")
    _mark_unfiltered_edges(chunks, dataset, raw)
    return chunks


def _is_credible(chunks: Chunks, dataset: Any, raw: Span) -> bool:
    """Releases of HDF5 differ in how they report chunks, so one is read both ways."""
    if (np.diff(chunks.places) == 0).any():
        return False
    if not len(chunks.places) or chunks.sizes[-1] > _LARGEST_CHECK:
        return True
    _, stored = dataset.read_direct_chunk(_origin(chunks.places[-1], dataset.shape, chunks.shape))
    return bool(stored == raw.read(int(chunks.offsets[-1]), int(chunks.sizes[-1])))


def _mark_unfiltered_edges(chunks: Chunks, dataset: Any, raw: Span) -> None:
    """A dataset may store its edge chunks unfiltered, and says so in a flag that h5py hides."""
    if not chunks.filters:
        return
    shape, type = dataset.shape, dataset.get_type()
    size = math.prod(chunks.shape) * type.get_size()
    for row in np.flatnonzero((chunks.sizes == size) & (chunks.masks == 0)):
        origin = _origin(chunks.places[row], shape, chunks.shape)
        inside = tuple(map(int, np.minimum(chunks.shape, np.subtract(shape, origin))))
        if inside == chunks.shape:
            continue
        if size > _LARGEST_CHECK:
            raise ValueError("its edge chunks cannot be checked")
        progress.advance(0)
        stored = np.frombuffer(raw.read(int(chunks.offsets[row]), size), np.uint8)
        values, space, memory = stored.copy(), dataset.get_space(), h5s.create_simple(chunks.shape)
        space.select_hyperslab(origin, inside)
        memory.select_hyperslab((0,) * len(shape), inside)
        dataset.read(memory, space, values, type)
        if np.array_equal(values, stored):
            chunks.masks[row] = (1 << len(chunks.filters)) - 1
