"""The values of a TensorProto: raw bytes, a range of another file, or a list of numbers."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core import progress
from h5studio.core.errors import ReadError
from h5studio.core.numpy_types import TEXT, named_type, numpy_dtype
from h5studio.core.records import DataType, Family, Shape
from h5studio.core.regions import Region
from h5studio.core.text import printable
from h5studio.files.location import FileSpan, is_file
from h5studio.files.spans import DamageError, Joined, Span, damage_text
from h5studio.files.urls import Url
from h5studio.formats.protobuf import MAX_FIELD_BYTES, Message, Payload, load, varints
from h5studio.formats.raw_arrays import read_array
from h5studio.formats.tensor_tree import Tensor, checked_shape, flat_indices
from h5studio.formats.unpacking import Unpacked, in_memory, widened

DIMS, TYPE, STRINGS, NAME, RAW, EXTERNAL, LOCATION = 1, 2, 6, 8, 9, 13, 14
FLOATS, INT32S, INT64S, DOUBLES, UINT64S = 4, 5, 7, 10, 11
_NAMES = (
    "float32 uint8 int8 uint16 int16 int32 int64 string bool float16 float64 uint32 uint64 "
    "complex64 complex128 bfloat16 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz "
    "uint8 int8 float4_e2m1fn float8_e8m0fnu uint8 int8 float6_e2m3fn float6_e3m2fn"
)
TYPES = dict(enumerate(_NAMES.split(), 1))
BITS = {21: 4, 22: 4, 23: 4, 25: 2, 26: 2, 27: 6, 28: 6}  # of the types that share bytes
_LISTS = {1: FLOATS, 14: FLOATS, 11: DOUBLES, 15: DOUBLES, 7: INT64S, 12: UINT64S, 13: UINT64S}
_PAGE = 1 << 16


def integers(message: Message, number: int) -> list[int]:
    """A short repeated field, packed or not."""
    found: list[int] = []
    for value in message.values.get(number, ()):
        numbers = np.array([value], np.uint64) if isinstance(value, int) else varints(load(value))
        found += numbers.view(np.int64).tolist()
    return found


def is_external(proto: Message) -> bool:
    return proto.integer(LOCATION) == 1


class Neighbours:
    """The files that a model names. They lie in its folder or below it, and are only read."""

    def __init__(self, model: Path) -> None:
        self._model = model
        self.spans: dict[Path, Span] = {}
        self._open = cache(self._opened)

    def range_of(self, proto: Message, size: int | None = None) -> tuple[Path, int, Span]:
        entries = {entry.text(1): entry.text(2) for entry in proto.messages(EXTERNAL)}
        numbers = [entries.get("offset") or "0", entries.get("length") or "0"]
        if not all(re.fullmatch("[0-9]{1,19}", number) for number in numbers):
            raise DamageError("the offset or length of its external data is not a number")
        file = self._open(entries.get("location", ""))
        offset, length = map(int, numbers)
        whole = self.spans[file]
        length = length or (max(0, whole.size - offset) if size is None else size)
        if offset + length > whole.size:
            raise DamageError(
                f"its values end at byte {offset + length:,} of {file.name}, "
                f"which has only {whole.size:,}"
            )
        return file, offset, whole.part(offset, length)

    def _opened(self, location: str) -> Path:
        steps = [step for step in re.split(r"[/\\]", location) if step not in ("", ".")]
        shown = printable(location, limit=120)
        outside = ReadError(
            f'its values are said to be in "{shown}", which is not inside the folder of the model',
            advice="Save the model again, with its external data beside it",
        )
        if not steps or ".." in steps or re.search(r"^[/\\]|^[A-Za-z]:|\0", location):
            raise outside
        file = self._model.parent / "/".join(steps)
        if not is_file(file):
            raise ReadError(
                f'its values are in "{shown}", which is missing',
                advice="Put that file beside the model",
            )
        if not isinstance(file, Url):
            # In a download cache, the model and its data are both links into one other folder.
            real, model = file.resolve(), self._model.resolve()
            is_within = real.is_relative_to(self._model.parent.resolve())
            if not is_within and real.parent != model.parent:
                raise outside
        self.spans[file] = FileSpan(file)
        return file


def tensor_of(name: str, proto: Message, neighbours: Neighbours) -> Tensor:
    tensor = Tensor(name, None, None)
    try:
        shape, code = checked_shape(integers(proto, DIMS)), proto.integer(TYPE)
        if code not in TYPES:
            problem = f"values of the type number {code} cannot be decoded. Save them in another."
            return Tensor(name, shape, DataType(f"type {code}", Family.OPAQUE, 1), None, problem)
        kind = named_type(TYPES[code])
        if code in BITS and kind.family is Family.INTEGER:
            kind = replace(kind, detail=f"stored in {BITS[code]} bits")
        tensor = Tensor(name, shape, kind)
        if kind == TEXT:
            return replace(tensor, read=_texts(proto.payloads(STRINGS), shape))
        count = math.prod(shape)
        size = -(-count * BITS.get(code, 8 * kind.itemsize) // 8)
        field = _LISTS.get(code, INT32S)
        is_packed = code in BITS
        if is_external(proto):
            file, offset, span = neighbours.range_of(proto, size)
            place = f"{file.name}, from offset {offset:,}"
            tensor = replace(tensor, facts=(("External data", place),))
            tensor = replace(tensor, extents=((str(file), offset, offset + span.size),))
        elif proto.payload(RAW) or field not in proto.values:
            span = as_span(proto.payload(RAW))
        elif field in (FLOATS, DOUBLES):
            span = _joined(proto.payloads(field))
        else:
            if BITS.get(code) == 6:  # a list has one of these in each number
                size, is_packed = count, False
            span = _listed(proto.values[field], size // kind.itemsize, kind.itemsize)
        if span.size != size:
            raise DamageError(f"it has {span.size:,} bytes, where its shape needs {size:,}")
    except DamageError as error:
        return replace(tensor, problem=damage_text(error))
    except ReadError as error:
        return replace(tensor, problem=error.explanation)
    if is_packed:
        span = widened(span, count, BITS[code], signed=kind.name == "int8")
    return replace(
        tensor,
        read=lambda region: read_array(span, shape, numpy_dtype(kind.name), region),
        stored_bytes=size,
        plain=lambda: span,
    )


def sparse_tensor(name: str, values: Tensor, indices: Tensor, sizes: list[int]) -> Tensor:
    """It reads as the dense tensor that it stands for."""
    shape = checked_shape(sizes)
    if not (values.read and indices.read and values.shape and indices.shape and indices.type):
        problem = values.problem or indices.problem or damage_text(DamageError("it has no indices"))
        return Tensor(name, shape, values.type, None, problem)
    read_values, read_indices, count, form = values.read, indices.read, values.shape, indices.shape
    fits = len(count) == 1 and form in (count, (*count, len(shape)))
    if not fits or indices.type.name != "int64" or 8 * math.prod(form) > MAX_FIELD_BYTES:
        raise DamageError("the indices of a sparse tensor do not fit its values, or exceed 256 MiB")

    def read(region: Region) -> NDArray[Any]:
        stored, places = read_values((range(count[0]),)), read_indices(tuple(map(range, form)))
        if places.ndim == 2:
            places = places @ [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        if (np.diff(places, prepend=-1, append=math.prod(shape)) <= 0).any():
            raise DamageError("its indices are out of order or beyond its shape")
        wanted = flat_indices(shape, region)
        dense = np.full(wanted.shape, b"" if stored.dtype == object else 0, stored.dtype)
        found = np.isin(wanted, places)
        dense[found] = stored[np.searchsorted(places, wanted[found])]
        return dense

    size = (values.stored_bytes or 0) + (indices.stored_bytes or 0)
    facts = (("Sparse", f"{count[0]:,} values are stored"),)
    return Tensor(name, shape, values.type, read, stored_bytes=size, facts=facts)


def as_span(payload: Payload) -> Span:
    return in_memory(payload) if isinstance(payload, bytes) else payload


def _joined(payloads: list[Payload]) -> Span:
    if all(isinstance(payload, bytes) for payload in payloads):
        return in_memory(b"".join(map(load, payloads)))
    return Joined([*map(as_span, payloads)])


def _texts(payloads: list[Payload], shape: Shape) -> Callable[[Region], NDArray[Any]]:
    if len(payloads) != math.prod(shape):
        raise DamageError("its number of texts does not fit its shape")

    def read(region: Region) -> NDArray[Any]:
        places = flat_indices(shape, region)
        return np.array([load(payloads[at]) for at in places.flat], object).reshape(places.shape)

    return read


def _listed(entries: list[int | Payload], count: int, itemsize: int) -> Span:
    """Numbers of varying length, whose low bytes are the values. Short floats are bit patterns."""
    numbers = [entry for entry in entries if isinstance(entry, int)]
    if len(numbers) == len(entries):
        return in_memory(np.array(numbers, np.uint64).astype(f"<u{itemsize}").tobytes())
    packed = _joined([entry for entry in entries if not isinstance(entry, int)])
    misfit = "its number of values does not fit its shape"
    if numbers or not count <= packed.size <= 10 * count:
        raise DamageError(misfit)

    @cache
    def index() -> tuple[list[int], list[int]]:
        """Where each page of whole numbers starts, and how many lie before it."""
        starts, before = [0], [0]
        while starts[-1] < packed.size:
            ends = np.flatnonzero(np.frombuffer(packed.head(_PAGE, starts[-1]), np.uint8) < 0x80)
            if not ends.size:
                raise DamageError("a number in it does not end")
            starts.append(starts[-1] + int(ends[-1]) + 1)
            before.append(before[-1] + ends.size)
            progress.advance(0)
        if before[-1] != count:
            raise DamageError(misfit)
        return starts, before

    def unpack(first: int, stop: int) -> NDArray[Any]:
        starts, before = index()
        low, high = np.searchsorted(before, first, "right") - 1, np.searchsorted(before, stop)
        values = varints(packed.read(starts[low], starts[high] - starts[low]))
        return values[first - before[low] :].astype(f"<u{itemsize}")

    return Unpacked(count * itemsize, itemsize, unpack)
