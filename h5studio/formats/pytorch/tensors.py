"""The calls with which PyTorch and NumPy pickle their arrays, and what they stand for."""

import math
import re
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core.numpy_types import named_type, numpy_dtype
from h5studio.core.records import DataType, Family, Shape
from h5studio.core.regions import Region
from h5studio.core.text import printable
from h5studio.files.spans import DamageError, Span
from h5studio.formats.pytorch.container import STORAGE_TYPES, Storage
from h5studio.formats.pytorch.pickles import Built, Name
from h5studio.formats.raw_arrays import read_strided
from h5studio.formats.tensor_tree import checked_shape

TYPES = {
    *STORAGE_TYPES.values(),
    *("uint16", "uint32", "uint64", "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu"),
    *("float8_e4m3fnuz", "float8_e5m2fnuz"),
}
ORDERED_DICT = Name("collections", "OrderedDict")
_NUMPY_CODE = re.compile(r"b1|[iu][1248]|f[248]|c8|c16|[SU][1-9][0-9]{0,5}")
_MOST_WRAPPERS = 8
_DEVICE_NUMBERS = [[], *([number] for number in range(128))]


@dataclass(frozen=True, slots=True)
class View:
    """A tensor. Equal views are tied weights. Offset and strides count elements."""

    storage: Storage
    dtype: str
    offset: int
    shape: Shape
    strides: Shape
    is_conjugate: bool = False
    is_negated: bool = False

    @property
    def is_contiguous(self) -> bool:
        steps = zip(self.shape, self.strides, c_strides(self.shape), strict=True)
        return 0 in self.shape or all(size == 1 or ours == usual for size, ours, usual in steps)

    @property
    def is_whole(self) -> bool:
        size = math.prod(self.shape) * named_type(self.dtype).itemsize
        return self.is_contiguous and size == self.storage.nbytes

    def read(self, span: Span, region: Region, is_big_endian: bool) -> NDArray[Any]:
        values = read_strided(span, self.offset, self.strides, numpy_dtype(self.dtype), region)
        if is_big_endian:
            values = swapped(values)
        if self.is_conjugate:
            np.conjugate(values, out=values)
        if self.is_negated:
            np.negative(values, out=values)
        return values


@dataclass(frozen=True, slots=True)
class Quantised:
    """Its values are (stored - zero) * scale, with one of each, or one for each index of `axis`."""

    stored: View
    scale: View | float
    zero: View | int
    axis: int = 0


@dataclass(frozen=True, slots=True)
class Unread:
    shape: Shape
    type: DataType
    problem: str


Leaf = View | Quantised | Unread | np.ndarray[Any, Any]


def swapped(values: NDArray[Any]) -> NDArray[Any]:
    """In the other byte order, which the types that NumPy lacks cannot do by themselves."""
    width = values.itemsize // (2 if values.dtype.kind == "c" else 1)
    return values.reshape(-1).view(f"u{width}").byteswap().view(values.dtype).reshape(values.shape)


@lru_cache(1024)
def c_strides(shape: Shape) -> Shape:
    return tuple(math.prod(size or 1 for size in shape[axis + 1 :]) for axis in range(len(shape)))


def called(value: Any) -> str:
    """The function of PyTorch or NumPy that makes this, without its module, which varies."""
    maker = value.maker if isinstance(value, Built) else None
    is_ours = isinstance(maker, Name) and maker.module.partition(".")[0] in ("torch", "numpy")
    return maker.name if maker and is_ours else ""


def unwrapped(value: Any) -> Any:
    """Without the calls that only make a Parameter or a subclass of it, or note its type."""
    for _ in range(_MOST_WRAPPERS):
        match called(value), getattr(value, "args", ()):
            case (
                "_rebuild_parameter" | "_rebuild_parameter_with_state" | "Parameter"
                | "restore_type_tag" | "build_intlist" | "build_doublelist" | "build_boollist"
                | "build_tensorlist" | "_rebuild_device_tensor_from_numpy"
                | "_rebuild_device_tensor_from_cpu_tensor",
                (inner, *_),
            ):  # fmt: skip
                value = inner
            case "Parameter", () if isinstance(value.state, tuple) and len(value.state) > 3:
                value = value.state[0]  # before PyTorch 0.4
            case "_rebuild_from_type" | "_rebuild_from_type_v2", (maker, _, tuple(args), _) if (
                called(Built(maker)) != "_rebuild_wrapper_subclass"
            ):
                value = Built(maker, args)
            case _:
                break
    return value


def leaf_of(value: Any) -> Leaf | None:
    """None for all but tensors and arrays. Raises `DamageError`."""
    if isinstance(value, Storage):
        return _view(value, 0, (value.count,), (1,))
    match called(value), getattr(value, "args", ()):
        case "_rebuild_tensor" | "_rebuild_tensor_v2", (storage, offset, shape, strides, *rest):
            return _flagged(_view(storage, offset, shape, strides), rest[2:])
        case "_rebuild_tensor_v3", (storage, offset, shape, strides, _, _, Name(_, dtype), *rest):
            if dtype not in TYPES:
                return _undecodable(shape, dtype)
            return _flagged(_view(storage, offset, shape, strides, dtype), rest)
        case "_rebuild_qtensor", (Storage() as storage, offset, shape, strides, scheme, *_):
            if "x" in storage.kind.name:
                return _undecodable(shape, storage.kind.name.removesuffix("Storage").lower())
            return _quantised(_view(storage, offset, shape, strides), scheme)
        case "_rebuild_meta_tensor_no_storage", (Name(_, dtype), shape, *_):
            problem = "it was saved from the meta device, without values. Load the weights first."
            kind = named_type(dtype) if dtype in TYPES else _undecodable(shape, dtype).type
            return Unread(checked_shape(shape), kind, problem)
        case "_rebuild_tensor" | "_rebuild_tensor_v2" | "_rebuild_tensor_v3", _:
            raise DamageError("a tensor lacks its storage, shape or strides")
        case "_reconstruct", _:
            match value.state:
                case (_, shape, dtype, is_fortran, raw):
                    return _array(raw, dtype, shape, bool(is_fortran))
        case "_frombuffer", (raw, dtype, shape, "C" | "F" as order):
            return _array(raw, dtype, shape, order == "F")
    return None


def scalar_of(value: Any) -> Any:
    """The number, text, bytes or list that a call stands for; else the value itself."""
    if type(value) is str or called(value).startswith("_rebuild"):
        return value  # by far the most common
    match value:
        case Built(Name("_codecs", "encode"), (str(text), "latin1")):
            return text.encode("latin-1", "replace")
        case Built(Name("__builtin__" | "builtins", "bytes" | "bytearray"), ()):
            return b""
        case Built(Name("__builtin__" | "builtins", "bytearray"), (raw,)) if isinstance(
            raw, bytes
        ) or getattr(raw, "maker", None) == Name("_codecs", "encode"):
            return scalar_of(raw)
        case Built(Name("torch", "Size") | Name("__builtin__" | "builtins", "set"), (inner,)) if (
            isinstance(inner, list | tuple)
        ):
            return inner
        case Built(Name("__builtin__" | "builtins", "complex"), (float(real), float(imaginary))):
            return complex(real, imaginary)
        case Built(Name("torch", "device"), (str(kind), *index)) if index in _DEVICE_NUMBERS:
            return ":".join([kind, *map(str, index)])
        case Built(Name("pathlib" | "pathlib._local", kind), parts) if len(parts) < 100 and all(
            isinstance(part, str) and len(part) < 4096 for part in parts
        ):
            return str((PureWindowsPath if "Windows" in kind else PurePosixPath)(*parts))
        case Built(_, (dtype, raw)) if called(value) == "scalar":
            found = _array(raw, dtype, (), False)
            return value if found is None else found.item()
    return bytes(value) if isinstance(value, bytearray) else value


def _undecodable(shape: Any, dtype: str) -> Unread:
    dtype = printable(dtype, limit=40)
    problem = f"values of the type {dtype} cannot be decoded. Save them in a wider type."
    return Unread(checked_shape(shape), DataType(dtype, Family.OPAQUE, 1), problem)


def _view(storage: Any, offset: Any, shape: Any, strides: Any, dtype: str = "") -> View:
    if not isinstance(storage, Storage):
        raise DamageError("a tensor lacks its storage")
    shape, dtype = checked_shape(shape), dtype or STORAGE_TYPES[storage.kind.name]
    start = storage.window[1] if storage.window else 0
    if not isinstance(strides, tuple | list) or len(strides) != len(shape):
        raise DamageError("a tensor's strides do not fit its shape")
    if any(type(n) is not int or not 0 <= n < 1 << 63 for n in (start, offset, *strides)):
        raise DamageError("a tensor's offset and strides are not counts")
    last = start + offset + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
    if 0 not in shape and (last + 1) * named_type(dtype).itemsize > storage.nbytes:
        raise DamageError("a tensor reaches beyond its storage")
    return View(storage, dtype, start + offset, shape, tuple(strides))


def _flagged(view: View, rest: list[Any]) -> View:
    """PyTorch conjugates and negates lazily, and saves that it has yet to."""
    if not rest or not isinstance(rest[0], Built) or view.dtype == "bool":
        return view
    flags = [key for key, is_set in rest[0].pairs[:8] if is_set is True]
    return replace(view, is_conjugate="conj" in flags, is_negated="neg" in flags)


def _quantised(stored: View, scheme: Any) -> Quantised:
    match scheme:
        case (_, float(scale), int(zero)) if abs(zero) < 1 << 32:
            return Quantised(stored, scale, zero)
        case (_, *calls, int(axis)) if len(calls) == 2 and 0 <= axis < len(stored.shape):
            found = [leaf_of(call) for call in calls if called(call) == "_rebuild_tensor_v2"]
            views = [v for v in found if isinstance(v, View) and named_type(v.dtype).is_real]
            if [view.shape for view in views] == [(stored.shape[axis],)] * 2:
                return Quantised(stored, views[0], views[1], axis)
    raise DamageError("a quantised tensor lacks its scales")


def _array(raw: Any, dtype: Any, shape: Any, is_fortran: bool) -> NDArray[Any] | None:
    """None unless it holds numbers or text; any other is shown as the object that it is."""
    match dtype:
        case Built(args=(str(code), *_), state=(_, "<" | ">" | "|" | "=" as order, *_)) if (
            _NUMPY_CODE.fullmatch(code) and called(raw) != "scalar"
        ):
            raw, kind, shape = scalar_of(raw), np.dtype(order + code), checked_shape(shape)
        case _:
            return None
    raw = raw.encode("latin-1", "replace") if isinstance(raw, str) else raw  # from Python 2
    if not isinstance(raw, bytes) or len(raw) != math.prod(shape) * kind.itemsize:
        raise DamageError("a NumPy array's bytes do not fit its shape")
    if kind.kind == "U" and np.frombuffer(raw, f"{order}u4").max(initial=0) > 0x10FFFF:
        raise DamageError("a NumPy array's text is not Unicode")
    return np.frombuffer(raw, kind).reshape(shape, order="F" if is_fortran else "C")


def pickled(view: View) -> Built:
    """The call that makes a view."""
    offset = view.offset - (view.storage.window[1] if view.storage.window else 0)
    args = (view.storage, offset, view.shape, view.strides, False, Built(ORDERED_DICT))
    is_typed = STORAGE_TYPES[view.storage.kind.name] == view.dtype
    flags = {"conj": view.is_conjugate, "neg": view.is_negated}
    lazy = [[name, True] for name, is_set in flags.items() if is_set]
    return Built(
        Name("torch._utils", "_rebuild_tensor_v2" if is_typed else "_rebuild_tensor_v3"),
        (*args, *[Name("torch", view.dtype)] * (not is_typed), *[Built(pairs=lazy)] * bool(lazy)),
    )


def new_view(key: str, shape: Shape, dtype: str) -> View:
    """A view of all of a storage of its own."""
    count = math.prod(shape)
    if kind := next((kind for kind, held in STORAGE_TYPES.items() if held == dtype), None):
        storage = Storage(key, Name("torch", kind), count)
    else:
        size = count * named_type(dtype).itemsize
        storage = Storage(key, Name("torch.storage", "UntypedStorage"), size)
    return View(storage, dtype, 0, shape, c_strides(shape))
