"""Values in the HDF5 type in which they are stored."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Number
from typing import Any

import numpy as np
from h5py import h5t
from numpy.typing import NDArray

from h5studio.core.errors import RefusedError
from h5studio.core.fit import as_given, not_editable, shown
from h5studio.core.numpy_types import is_extra, labels_of, numpy_dtype
from h5studio.core.records import DataType, Family, Padding, Shape
from h5studio.core.text import encode
from h5studio.hdf5.reading.attributes import marked_type
from h5studio.hdf5.reading.types import Reading, reading
from h5studio.hdf5.tensor_writer import stored_dtype, stored_values


@dataclass(frozen=True)
class StoredType:
    id: Any
    mark: str = ""

    @cached_property
    def reading(self) -> Reading:
        return reading(self.id, self.mark)

    @property
    def described(self) -> DataType:
        return self.reading.type

    @property
    def writing(self) -> Any:
        """`reading.memory`, but one through which text keeps its last byte where it fills its size.

        HDF5 would put a closing zero there, which PyTables does without.
        """
        parts = list(self.described.parts())
        paddings = {part.padding for part in parts}
        is_as_stored = not (self.reading.finish or self.reading.dtype.hasobject) and not any(
            part.has_odd_bits or (part.family is Family.COMPLEX and part.detail) for part in parts
        )
        is_full = Padding.NULL_TERMINATED in paddings and Padding.SPACE_PADDED not in paddings
        return self.id if is_as_stored and is_full else self.reading.memory

    def member(self, names: tuple[str, ...]) -> "StoredType":
        """The type of the single values of a field."""
        type_id = self.id
        for name in (*names, None):
            while type_id.get_class() == h5t.ARRAY:
                type_id = type_id.get_super()
            if name is not None:
                type_id = type_id.get_member_type(type_id.get_member_index(encode(name)))
        return StoredType(type_id, "" if names else self.mark)

    def narrowed(self, names: tuple[str, ...]) -> tuple[Any, Shape]:
        """A memory type of one field alone, and the axes that array types add on the way to it.

        HDF5 leaves the other fields as they are.
        """
        if self.id.get_class() == h5t.ARRAY:
            inner, axes = StoredType(self.id.get_super()).narrowed(names)
            edges = self.id.get_array_dims()
            return h5t.array_create(inner, edges), (*edges, *axes)
        if not names:
            return self.writing, ()
        name = encode(names[0])
        field = StoredType(self.id.get_member_type(self.id.get_member_index(name)))
        inner, axes = field.narrowed(names[1:])
        memory = h5t.create(h5t.COMPOUND, inner.get_size())
        memory.insert(name, 0, inner)
        return memory, axes

    def to_memory(self, values: NDArray[Any]) -> NDArray[Any]:
        """Values as a `Source` gives them, in the form that `reading.memory` describes."""
        buffer = np.zeros(values.shape, self.reading.dtype.base)
        _assign(buffer, values)
        return buffer

    def from_memory(self, buffer: NDArray[Any]) -> NDArray[Any]:
        return self.reading.values(buffer, _no_references)

    def adopt(self, values: NDArray[Any]) -> NDArray[Any]:
        """Values of the dtype that this type was made for, as they will read once stored."""
        return values if self.mark else stored_values(values)

    def zeros(self, shape: Shape) -> NDArray[Any]:
        buffer = np.zeros(shape, self.reading.dtype)
        _blank(buffer)
        return self.from_memory(buffer)

    def kept(self, values: NDArray[Any]) -> NDArray[Any]:
        """What storing makes of values, in a type with fewer bits than NumPy's nearest one."""
        memory, family = self.reading.memory, self.described.family
        if family is Family.OPAQUE:
            raise not_editable(self.described)
        if family not in (Family.INTEGER, Family.FLOAT) or memory == self.id or not values.size:
            return values
        buffer = self.to_memory(values)
        room = np.zeros(values.size * max(buffer.itemsize, self.id.get_size()), np.uint8)
        room[: buffer.nbytes] = buffer.reshape(-1).view(np.uint8)
        h5t.convert(memory, self.id, values.size, room)
        h5t.convert(self.id, memory, values.size, room)
        back = room[: buffer.nbytes].view(buffer.dtype).reshape(values.shape)
        lost = back != buffer if family is Family.INTEGER else np.isinf(back) > np.isinf(buffer)
        if lost.any():
            raise RefusedError(
                f"{shown(buffer[lost].flat[0])} does not fit the "
                f"{self.id.get_precision()} bits in which these values are stored",
                advice="Give a value that fits the stored type",
            )
        return back


def as_dtype(wanted: Any) -> np.dtype[Any]:
    """A NumPy type, or the name of one. `str` and "text" mean text of any length."""
    if wanted is str or (isinstance(wanted, str) and wanted in ("text", "str", "string")):
        return np.dtype(object)
    try:
        return numpy_dtype(wanted) if isinstance(wanted, str) else np.dtype(wanted)
    except (TypeError, ValueError):
        advice = "Give one like float32, int64, bool or text"
        raise RefusedError(f"{shown(wanted)} is not a type", advice=advice) from None


def natural_dtype(value: Any) -> np.dtype[Any]:
    """The type for a value that has no stored type yet."""
    if hasattr(value, "__array__") and (dtype := np.asarray(value).dtype).kind != "U":
        return dtype
    items = list(as_given(value).flat)
    if items and all(isinstance(item, str | bytes) for item in items):
        return np.dtype(object)
    if items and all(type(item) is int for item in items):
        return np.dtype(np.int64 if max(items) < 2**63 else np.uint64)
    if strays := [item for item in items if not isinstance(item, Number | np.generic)]:
        problem = "the values differ in kind or length"
        if not isinstance(strays[0], str | bytes | list | tuple):
            problem = f"{shown(strays[0])} cannot be stored"
        raise RefusedError(problem, advice="Give numbers, text, or lists of only one of those")
    return np.dtype(np.float64) if (dtype := np.array(items).dtype).kind == "O" else dtype


def type_for(dtype: np.dtype[Any]) -> StoredType:
    """The type in which new values of `dtype` are stored. Python objects are text."""
    try:
        type_id = h5t.py_create(stored_dtype(dtype), logical=True)
    except (TypeError, ValueError):
        raise RefusedError(
            f"HDF5 has no type like {dtype}", advice="Use numbers, text or records of them"
        ) from None
    return StoredType(type_id, dtype.name if is_extra(dtype) else "")


def type_of(dataset: Any) -> StoredType:
    type_id = dataset.id.get_type()
    return StoredType(type_id, marked_type(dataset.id) if type_id.get_class() == h5t.OPAQUE else "")


def _assign(buffer: NDArray[Any], values: NDArray[Any]) -> None:
    if buffer.dtype.names:
        for name in buffer.dtype.names:
            _assign(buffer[name], values[name])
    else:
        buffer[...] = values.view(f"u{values.itemsize}") if is_extra(values.dtype) else values


def _blank(buffer: NDArray[Any]) -> None:
    for name in buffer.dtype.names or ():
        _blank(buffer[name])
    if buffer.dtype.kind == "O":
        base = labels_of(buffer.dtype).get("vlen")
        buffer.fill(np.zeros(0, base) if isinstance(base, np.dtype) else b"")


def _no_references(reference: Any) -> Any:
    raise RefusedError("references cannot be edited")
