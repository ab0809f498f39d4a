"""NumPy's `.npy`: a header, then one array. Nothing is ever unpickled."""

import io
import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from h5studio.core.numpy_types import data_type
from h5studio.core.output_values import OutputTensor
from h5studio.core.records import DataType, Family, FileInfo, Shape
from h5studio.core.text import counted
from h5studio.files.location import FileSpan
from h5studio.files.spans import DamageError, Span, blaming, damage_text
from h5studio.formats.npy_types import npy_dtype
from h5studio.formats.raw_arrays import read_array
from h5studio.formats.tensor_tree import Tensor, TensorSource, checked_shape

MAGIC = b"\x93NUMPY"
MAX_HEADER_BYTES = 1 << 20
_PICKLED = (
    "it holds pickled Python objects, which are not read because unpickling can run code. "
    "Save it as an array of numbers or text."
)


@dataclass(frozen=True, slots=True)
class Header:
    raw: bytes
    shape: Shape
    dtype: np.dtype[Any]
    fortran: bool

    @property
    def data_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def recognises(path: Path, head: bytes) -> bool:
    return head.startswith(MAGIC)


def open_source(file: Path) -> TensorSource:
    span = FileSpan(file)
    with blaming(file):
        header = read_header(span)
    tensor = array_tensor(
        "array", header, span.size, lambda: span.part(len(header.raw), header.data_bytes)
    )
    notes = ("An .npy file holds one array and no name for it; it is shown as /array.",)
    info = FileInfo(file, "npy", "NumPy array", span.size, (file,), notes)
    if not tensor.problem and (rest := span.size - len(header.raw) - header.data_bytes):
        warning = (
            f"The file goes on for {counted(rest, 'byte')} after its array, as when numpy.save is "
            "called twice on it. Only the first array is read; save each in a file of its own."
        )
        info = replace(info, warnings=(warning,))
    return TensorSource(info, [tensor])


def array_tensor(name: str, header: Header, size: int, data: Callable[[], Span]) -> Tensor:
    shape, dtype, fortran = header.shape, header.dtype, header.fortran
    if dtype.hasobject:
        return Tensor(name, shape, DataType("object", Family.OPAQUE, 8), None, _PICKLED)
    if size < len(header.raw) + header.data_bytes:
        problem = damage_text(DamageError("it has fewer bytes than its shape needs"))
        return Tensor(name, shape, data_type(dtype), None, problem)
    return Tensor(
        name,
        shape,
        data_type(dtype),
        lambda region: read_array(data(), shape, dtype, region, fortran=fortran),
        stored_bytes=header.data_bytes,
        facts=(("Order", "Fortran (by column)" if fortran else "C (by row)"),),
        fortran=fortran,
        plain=data if dtype.isnative and dtype.itemsize <= 8 and not fortran else None,
    )


def read_header(span: Span) -> Header:
    start = span.read(0, 12)
    version = start[6]
    if not start.startswith(MAGIC) or version not in (1, 2, 3):
        raise DamageError("it does not begin as a NumPy array does")
    at = 10 if version == 1 else 12
    length = int.from_bytes(start[8:at], "little")
    if length > MAX_HEADER_BYTES:
        raise DamageError("its header is beyond the limit of 1 MiB")
    raw = span.read(0, at + length)
    try:
        # NumPy offers no reader for version 3, which is version 2 in UTF-8. Escapes bridge that.
        text = raw[at:].decode("utf-8" if version == 3 else "latin-1")
        escaped = text.strip().encode("ascii", "backslashreplace")
        stream = io.BytesIO(len(escaped).to_bytes(4, "little") + escaped)
        with warnings.catch_warnings(action="ignore"):
            sizes, fortran, dtype = np.lib.format.read_array_header_2_0(stream, len(escaped))
        if dtype.subdtype:
            raise ValueError(dtype)
    except Exception:  # its parser fails in many ways on a damaged header
        raise DamageError("its header does not describe an array") from None
    return Header(raw, checked_shape(sizes), dtype, fortran)


def array_bytes(tensor: OutputTensor) -> Iterator[bytes | memoryview]:
    dtype = npy_dtype(tensor.dtype)
    fields = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False}
    text = repr(fields | {"shape": tuple(map(int, tensor.shape))}).encode()
    version = 3 if not text.isascii() else 2 if len(text) > 65_000 else 1
    width = 2 if version == 1 else 4
    text += b" " * (-(len(text) + 9 + width) % 64) + b"\n"
    yield np.lib.format.magic(version, 0) + len(text).to_bytes(width, "little") + text
    yield from (block.view(np.uint8).data for block in tensor.flat_blocks(dtype) if block.nbytes)


def write_npy(file: Path, tensor: OutputTensor) -> None:
    with open(file, "wb") as stream:
        stream.writelines(array_bytes(tensor))
