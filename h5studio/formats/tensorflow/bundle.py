"""A tensor bundle: an index, and the data files that it points into."""

import functools
import itertools
import math
import struct
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core import progress, regions
from h5studio.core.errors import ReadError
from h5studio.core.numpy_types import numpy_dtype
from h5studio.core.records import DataType, Family, Shape
from h5studio.core.regions import Region
from h5studio.core.text import decode, encode
from h5studio.files.location import FileSpan
from h5studio.files.spans import Checked, DamageError, Span, blaming, damage_text
from h5studio.formats.protobuf import Message, load, varint
from h5studio.formats.raw_arrays import read_array
from h5studio.formats.tensor_tree import (
    MAX_TENSORS,
    Tensor,
    beyond_limit,
    checked_shape,
    spoil_overlapping,
    text_attribute,
)
from h5studio.formats.tensorflow import table
from h5studio.formats.tensorflow.object_graph import variable_facts
from h5studio.formats.tensorflow.types import axis_sizes, element_type, undecoded

OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
MAX_SHARDS = 99_999

_Read = Callable[[Region], NDArray[Any]]


class Bundle:
    def __init__(self, index: Path) -> None:
        self.index = index
        self.warnings: list[str] = []
        self._data: dict[int, FileSpan | str] = {}
        self._strings = functools.lru_cache(maxsize=1)(_read_strings)
        with blaming(index):
            entries = table.entries(FileSpan(index))
            self._read_header(*next(entries, (b"none", b"")))
            self._entries = dict(itertools.islice(entries, MAX_TENSORS + 1))
        if len(self._entries) > MAX_TENSORS:
            raise beyond_limit(index, "the number of tensors", f"{MAX_TENSORS:,}")
        names = [decode(key) for key in self._entries if not key.startswith(b"\0")]
        tensors = spoil_overlapping([self._tensor(name) for name in names])
        self.tensors = self._with_variable_names(tensors)

    @property
    def files(self) -> list[Path]:
        data = [span.location for span in self._data.values() if isinstance(span, FileSpan)]
        return [self.index, *sorted(data)]

    def _read_header(self, key: bytes, value: bytes) -> None:
        header = Message.of(value)
        if key:
            raise DamageError("it has no header")
        self._shards = header.integer(1)
        if not 0 < self._shards <= MAX_SHARDS:
            raise DamageError("its number of data files is impossible")
        if header.integer(2):
            raise ReadError(
                "it was written by a big-endian computer, which is not supported",
                file=self.index,
                advice="Save the weights there as HDF5 or .npz",
            )

    def _data_file(self, shard: int) -> FileSpan:
        if not 0 <= shard < self._shards:
            raise DamageError("it lies in a data file that the index does not count")
        if shard not in self._data:
            prefix = self.index.name.removesuffix(".index")
            file = self.index.with_name(f"{prefix}.data-{shard:05}-of-{self._shards:05}")
            try:
                self._data[shard] = FileSpan(file)
            except ReadError:
                problem = f"data file {file.name} is missing. Put it beside {self.index.name}."
                self._data[shard] = f"its {problem}"
                self.warnings.append(f"The {problem}")
        found = self._data[shard]
        if isinstance(found, str):
            raise ReadError(found)
        return found

    def _tensor(self, name: str) -> Tensor:
        progress.advance(0)
        shape = kind = None
        try:
            entry = Message.of(self._entries[encode(name)])
            shape = checked_shape(axis_sizes(entry.message(2)))
            kind = element_type(entry.integer(1))
            if kind.family is Family.OPAQUE:
                return undecoded(name, shape, kind)
            cuts = entry.messages(7)
            pieces = [self._piece(name, cut, shape) for cut in cuts]
            pieces = pieces or [(regions.whole(shape), entry)]
            _check_tiling(shape, [place for place, _ in pieces])
            readers = [
                (place, self._reader(piece, regions.shape_of(place), kind))
                for place, piece in pieces
            ]
        except DamageError as error:
            return Tensor(name, shape, kind, None, damage_text(error))
        except ReadError as error:
            return Tensor(name, shape, kind, None, error.explanation)
        extents = tuple(self._extent(piece) for _, piece in pieces)
        files = {file for file, _, _ in extents}
        facts = [("Data file", ", ".join(sorted(files))), ("Checksum", "CRC-32C")]
        if cuts:
            facts.append(("Partitions", f"{len(cuts):,}"))
        read = functools.partial(_assemble, readers, kind) if cuts else readers[0][1]
        stored = sum(piece.integer(5) for _, piece in pieces)
        return Tensor(
            name, shape, kind, read, stored_bytes=stored, facts=tuple(facts), extents=extents
        )

    def _extent(self, entry: Message) -> tuple[str, int, int]:
        name, start = self._data_file(entry.integer(3)).location.name, entry.integer(4)
        return name, start, start + entry.integer(5)

    def _piece(self, name: str, cut: Message, shape: Shape) -> tuple[Region, Message]:
        extents = [
            (extent.integer(1), extent.integer(2) if 2 in extent.values else -1)
            for extent in cut.messages(1)
        ]
        escaped = b"".join(_ESCAPES.get(byte, bytes([byte])) for byte in encode(name))
        key = b"\0" + escaped + b"\0\x01" + (bytes([1, len(shape)]) if shape else b"\0")
        key += b"".join(_ordered(number) for extent in extents for number in extent)
        if len(extents) != len(shape) or key not in self._entries:
            raise DamageError("one of its partitions is not in the index")
        place = tuple(
            range(size) if length < 0 else range(start, start + length)
            for (start, length), size in zip(extents, shape, strict=True)
        )
        if any(axis.start < 0 or axis.stop > size for axis, size in zip(place, shape, strict=True)):
            raise DamageError("one of its partitions lies outside it")
        return place, Message.of(self._entries[key])

    def _reader(self, entry: Message, shape: Shape, kind: DataType) -> _Read:
        data = self._data_file(entry.integer(3))
        try:
            span = data.part(entry.integer(4), entry.integer(5))
        except DamageError:
            raise DamageError(f"{data.location.name} ends before it does") from None
        checksum = table.unmasked(load(entry.payload(6)))
        if kind.family is Family.TEXT:
            return lambda region: np.array(
                self._strings(span, shape, checksum)[regions.as_slices(region)], object
            )
        if span.size != math.prod(shape) * kind.itemsize:
            raise DamageError("its size does not fit its shape")
        checked = Checked(span, table.extend_crc, checksum)
        return lambda region: read_array(checked, shape, numpy_dtype(kind.name), region)

    def _with_variable_names(self, tensors: list[Tensor]) -> list[Tensor]:
        graph = next((item for item in tensors if item.name == OBJECT_GRAPH), None)
        if not graph or not graph.read or graph.shape or graph.type != element_type(7):
            return tensors
        try:
            facts = dict(variable_facts(graph.read(()).item()))
        except DamageError as error:
            self.warnings.append(f"The names of the variables cannot be read: {error}.")
            return tensors
        return [
            replace(item, attributes=tuple(itertools.starmap(text_attribute, own.items())))
            if (own := facts.get(item.name))
            else item
            for item in tensors
        ]


_ESCAPES = {0x00: b"\x00\xff", 0xFF: b"\xff\x00"}


def _ordered(number: int) -> bytes:
    """A signed number in the fewest bytes, written so that keys sort as their numbers do."""
    width = (~number if number < 0 else number).bit_length() // 7 + 1
    flipped = number ^ ((1 << width) - 1) << 7 * width
    return (flipped & (1 << 8 * width) - 1).to_bytes(width)


def _check_tiling(shape: Shape, places: list[Region]) -> None:
    if sum(map(regions.count_of, places)) != math.prod(shape) or len(set(places)) != len(places):
        raise DamageError("its partitions do not add up to its shape")


def _assemble(pieces: list[tuple[Region, _Read]], kind: DataType, region: Region) -> NDArray[Any]:
    values = np.empty(regions.shape_of(region), numpy_dtype(kind.name))
    covered = np.zeros(values.shape, bool)
    for place, read in pieces:
        if (shared := regions.intersection(region, place)) is not None:
            target = regions.positions(shared, region)
            values[target or ...] = read(regions.inside(shared, [axis.start for axis in place]))
            covered[target] = True
    if not covered.all():
        raise DamageError("its partitions leave a gap")
    return values


def _read_strings(span: Span, shape: Shape, checksum: int) -> NDArray[Any]:
    raw, at, lengths = load(span), 0, []
    for _ in range(math.prod(shape)):
        length, at = varint(raw, at)
        lengths.append(length)
    if at + 4 + sum(lengths) != len(raw):
        raise DamageError("the lengths of its strings do not fit its size")
    summed = table.extend_crc(struct.pack(f"<{len(lengths)}I", *lengths))
    if table.extend_crc(raw[at:], summed) != checksum:
        raise DamageError("its bytes do not match their checksum")
    bounds = itertools.pairwise(itertools.accumulate(lengths, initial=at + 4))
    return np.array([raw[start:stop] for start, stop in bounds], object).reshape(shape)
