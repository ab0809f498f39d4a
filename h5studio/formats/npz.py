"""NumPy's `.npy`, and `.npz`, which is a zip of them. Nothing is ever unpickled."""

import ast
import functools
import math
import re
import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from h5studio.core import progress
from h5studio.core.errors import ReadError
from h5studio.core.numpy_types import data_type
from h5studio.core.records import DataType, Family, FileInfo, Shape
from h5studio.core.text import counted, listed
from h5studio.files.output import Stamp
from h5studio.files.spans import Checked, DamageError, FileSpan, Span
from h5studio.files.zip_members import Member, list_members
from h5studio.formats.raw_arrays import read_array
from h5studio.formats.tensor_tree import (
    Tensor,
    TensorSource,
    blaming,
    checked_shape,
    damage_text,
    spoil_overlapping,
    total_size,
    with_faults,
)

MAGIC = b"\x93NUMPY"
MAX_HEADER_BYTES = 1 << 20
_PICKLED = (
    "it holds pickled Python objects, which are not read because unpickling can run code. "
    "Save it as an array of numbers or text."
)


@dataclass(frozen=True, slots=True)
class _Header:
    raw: bytes
    shape: Shape
    dtype: np.dtype[Any]
    fortran: bool

    @property
    def data_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def open_npy(file: Path) -> TensorSource:
    span = FileSpan(Stamp.of(file))
    with blaming(file):
        header = _read_header(span)
    tensor = _tensor(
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


def open_npz(file: Path) -> TensorSource:
    members = list_members(file)
    # Only the arrays in use keep their decoders and pages, however many there are.
    open_data = functools.lru_cache(maxsize=4)(_checked_data)
    tensors = [
        _member_tensor(name[:-4], member, open_data)
        for name, member in members.items()
        if name.endswith(".npy")
    ]
    notes = ["An .npz file holds named arrays only: no graph, configuration or attributes."]
    if others := [name for name in members if not name.endswith(".npy")]:
        notes.append(f"Members that are not arrays are not shown: {listed(others)}.")
    info = FileInfo(file, "npz", "NumPy archive", total_size([file]), (file,), tuple(notes))
    if repeated := [name for name, member in members.items() if member.is_repeated]:
        fault = f"It holds {listed(repeated)} more than once, and only the last is read."
        info = with_faults(info, [f"{fault} Save the arrays under different names."])
    return TensorSource(info, spoil_overlapping(tensors), ordered=True)


def _checked_data(member: Member, header: bytes) -> Span:
    data = member.open().part(len(header), member.entry.file_size - len(header))
    return Checked(data, zlib.crc32, member.entry.CRC, zlib.crc32(header))


def _member_tensor(name: str, member: Member, open_data: Callable[[Member, bytes], Span]) -> Tensor:
    progress.advance(0)
    try:
        header = _read_header(member.open())
    except DamageError as error:
        return Tensor(name, None, None, None, damage_text(error))
    except ReadError as error:
        return Tensor(name, None, None, None, error.explanation)
    tensor = _tensor(name, header, member.entry.file_size, lambda: open_data(member, header.raw))
    compression = ("Compression", "deflate" if member.is_deflated else "none")
    facts = (*tensor.facts, compression, ("Checksum", "CRC-32"))
    size = member.entry.compress_size
    extent = ("", member.entry.header_offset, member.offset() + size)
    return replace(tensor, stored_bytes=size, facts=facts, extents=(extent,))


def _tensor(name: str, header: _Header, size: int, data: Callable[[], Span]) -> Tensor:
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
    )


def _read_header(span: Span) -> _Header:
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
        with warnings.catch_warnings(action="ignore"):
            fields = _literal(raw[at:].decode("utf-8" if version == 3 else "latin-1").strip())
            dtype = np.lib.format.descr_to_dtype(fields["descr"])
        sizes, fortran = fields["shape"], fields["fortran_order"]
        if dtype.subdtype or not isinstance(fortran, bool):
            raise ValueError(dtype)
    except (
        SyntaxError,
        ValueError,
        TypeError,
        LookupError,
        RecursionError,
        MemoryError,
        OverflowError,
    ):
        raise DamageError("its header does not describe an array") from None
    return _Header(raw, checked_shape(sizes), dtype, fortran)


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except SyntaxError:
        return ast.literal_eval(re.sub(r"(?<=[0-9])L\b", "", text))  # Python 2 wrote 3L
