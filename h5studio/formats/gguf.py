"""GGUF: typed metadata and a list of tensors, most of them quantized in blocks."""

import math
import struct
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core import progress
from h5studio.core.computation import Counterpart
from h5studio.core.numpy_types import TEXT, named_type, numpy_dtype
from h5studio.core.records import Attribute, DataType, Family, FileInfo, Shape, Trait
from h5studio.core.text import decode, printable
from h5studio.files.location import FileSpan
from h5studio.files.spans import DamageError, Span, blaming, damage_text
from h5studio.formats.gguf_names import original_of
from h5studio.formats.raw_arrays import read_array
from h5studio.formats.tensor_tree import (
    MAX_TENSORS,
    Tensor,
    TensorSource,
    array_attribute,
    beyond_limit,
    checked_shape,
    spoil_overlapping,
    text_attribute,
)
from h5studio.formats.unpacking import Unpacked

MAX_HEADER_BYTES = 256 << 20
MAX_ENTRIES = 65_536
MAX_TEXTS = 4_000_000
MAX_NESTING = 8
_STRING, _ARRAY = 8, 9
_NUMBERS = dict(zip((*range(8), 10, 11, 12), "BbHhIif?Qqd", strict=True))
_PLAIN = {0: "float32", 1: "float16", 28: "float64", 30: "bfloat16"}
_PLAIN |= {24: "int8", 25: "int16", 26: "int32", 27: "int64"}
# A block's values and bytes. The gguf package has these too, but is slow to import for a listing.
BLOCKS = {
    2: ("Q4_0", 32, 18),
    3: ("Q4_1", 32, 20),
    6: ("Q5_0", 32, 22),
    7: ("Q5_1", 32, 24),
    8: ("Q8_0", 32, 34),
    10: ("Q2_K", 256, 84),
    11: ("Q3_K", 256, 110),
    12: ("Q4_K", 256, 144),
    13: ("Q5_K", 256, 176),
    14: ("Q6_K", 256, 210),
    16: ("IQ2_XXS", 256, 66),
    17: ("IQ2_XS", 256, 74),
    18: ("IQ3_XXS", 256, 98),
    19: ("IQ1_S", 256, 50),
    20: ("IQ4_NL", 32, 18),
    21: ("IQ3_S", 256, 110),
    22: ("IQ2_S", 256, 82),
    23: ("IQ4_XS", 256, 136),
    29: ("IQ1_M", 256, 56),
    34: ("TQ1_0", 256, 54),
    35: ("TQ2_0", 256, 66),
    39: ("MXFP4", 32, 17),
    40: ("NVFP4", 64, 36),
}
_NOTE = "GGUF holds named tensors and metadata, and no graph."
_DEQUANTIZED = "Quantized tensors are written as float32, with the values that they stand for."


def recognises(path: Path, head: bytes) -> bool:
    return head.startswith(b"GGUF")


class _Header:
    """Reads from the start of the file onward, holding what it has passed."""

    def __init__(self, file: Path, span: Span) -> None:
        self._file, self._span = file, span
        self.data, self.at, self._texts = bytearray(), 4, 0
        self._reach(8)
        self.order = "<" if any(self.data[4:6]) else ">"
        self.version = self.number("I")
        if self.version not in (1, 2, 3):
            raise DamageError(f"it claims the version {self.version}, where 1 to 3 are known")
        self.length = "I" if self.version == 1 else "Q"

    def _reach(self, end: int) -> None:
        if end > self._span.size:
            raise DamageError("it ends within its header")
        if end > MAX_HEADER_BYTES:
            raise beyond_limit(self._file, "the header's size", "256 MiB")
        if end > len(self.data):
            self.data += self._span.head(end - len(self.data) + (1 << 18), len(self.data))
            progress.advance(0)

    def take(self, size: int) -> bytes:
        self.at += size
        self._reach(self.at)
        return bytes(self.data[self.at - size : self.at])

    def number(self, code: str) -> Any:
        form = self.order + code
        return struct.unpack(form, self.take(struct.calcsize(form)))[0]

    def text(self) -> bytes:
        return self.take(self.number(self.length))

    def entries(self, name: str, kind: int, depth: int = 0) -> dict[str, Callable[[], Attribute]]:
        """One value; or several, for an array of arrays. Long ones are decoded when asked for."""
        if kind == _STRING:
            return {name: partial(text_attribute, name, self.text())}
        shape: Shape = ()
        if kind == _ARRAY:
            kind, shape = self.number("I"), (self.number(self.length),)
        count = math.prod(shape)
        if kind in _NUMBERS:
            dtype = np.dtype(self.order + _NUMBERS[kind])
            values = np.frombuffer(self.take(count * dtype.itemsize), dtype).reshape(shape)
            return {name: lambda: array_attribute(name, values.astype(dtype.name))}
        if kind not in (_STRING, _ARRAY):
            raise DamageError(f'its metadata "{printable(name, limit=80)}" has an unknown type')
        self._reach(self.at + 4 * count)
        self._texts += count if kind == _STRING else count * (MAX_TEXTS // MAX_ENTRIES)
        if self._texts > MAX_TEXTS or depth >= MAX_NESTING:
            limit = f"{MAX_TEXTS:,} texts and {MAX_NESTING} levels"
            raise beyond_limit(self._file, "the metadata", limit)
        if kind == _ARRAY:
            parts = (self.entries(f"{name}.{at}", kind, depth + 1) for at in range(count))
            return {key: value for part in parts for key, value in part.items()}
        return {name: self._text_list(name, count)}

    def _text_list(self, name: str, count: int) -> Callable[[], Attribute]:
        length = struct.Struct(self.order + self.length)
        data, at, unpack, step = self.data, self.at, length.unpack_from, length.size
        starts = [at]
        for _ in range(count):
            if at + step > len(data):
                self._reach(at + step)
            at += step + unpack(data, at)[0]
            starts.append(at)
        self._reach(at)
        self.at, bounds = at, np.array(starts)

        def attribute() -> Attribute:
            pairs = zip((bounds[:-1] + step).tolist(), bounds[1:].tolist(), strict=True)
            texts = np.array([bytes(data[start:stop]) for start, stop in pairs], object)
            return Attribute(name, texts, TEXT, texts.shape)

        return cache(attribute)


class GgufSource(TensorSource):
    def __init__(self, file: Path) -> None:
        span = FileSpan(file)
        with blaming(file):
            tensors = self._read(file, span)
        is_quantized = any(tensor.type and tensor.type.has_odd_bits for tensor in tensors)
        pieces, facts = self._value("split.count", 1), [("GGUF version", str(self._version))]
        if self._architecture:
            facts.append(("Architecture", printable(self._architecture, limit=80)))
        piece = f"This is one of the {pieces} files of a model, and only its own tensors are shown."
        info = FileInfo(
            file,
            "gguf",
            "GGUF model",
            span.size,
            (file,),
            (_NOTE,),
            (piece,) * (pieces > 1),
            tuple(facts),
            traits=Trait.MODEL,
            unconverted=(_DEQUANTIZED,) * is_quantized,
            not_averageable="it is quantized, and a mean would add up the rounding of each fold"
            * is_quantized,
        )
        super().__init__(
            info, tensors, lambda: [make() for make in self._metadata.values()], ordered=True
        )

    def _read(self, file: Path, span: Span) -> list[Tensor]:
        header = _Header(file, span)
        count, entries = header.number(header.length), header.number(header.length)
        if count > MAX_TENSORS or entries > MAX_ENTRIES:
            limit = f"{MAX_TENSORS:,} tensors and {MAX_ENTRIES:,} entries"
            raise beyond_limit(file, "the length of the header", limit)
        self._version = header.version
        self._metadata: dict[str, Callable[[], Attribute]] = {}
        for _ in range(entries):
            if (name := decode(header.text())) in self._metadata:
                raise DamageError(f'its metadata has "{printable(name, limit=80)}" twice')
            self._metadata |= header.entries(name, header.number("I"))
        self._architecture = decode(self._value("general.architecture", b""))
        listed = {}
        for _ in range(count):
            name, rank = decode(header.text()), header.number("I")
            if name in listed:
                raise DamageError(f'it lists the tensor "{printable(name, limit=80)}" twice')
            shape = checked_shape([header.number(header.length) for _ in range(min(rank, 33))])
            listed[name] = shape[::-1], header.number("I"), header.number("Q")
        alignment = self._value("general.alignment", 32)
        if alignment <= 0 or alignment.bit_count() != 1:
            raise DamageError(f"its alignment of {alignment} is not a power of two")
        start, tensors = header.at + -header.at % alignment, []
        for name, (shape, code, offset) in listed.items():
            if offset % alignment:
                raise DamageError(f'its tensor "{printable(name, limit=80)}" is not aligned')
            tensors.append(_tensor(name, shape, code, span, start + offset, header.order))
        return spoil_overlapping(tensors)

    def _value(self, name: str, default: Any) -> Any:
        """A single value, if it is of the default's type."""
        found = self._metadata[name]().value if name in self._metadata else None
        found = found.item() if isinstance(found, np.generic) else found
        return found if type(found) is type(default) else default

    def vocabulary(self) -> Sequence[str] | None:
        tokens = self._metadata.get("tokenizer.ggml.tokens")
        is_list = tokens and tokens().type == TEXT and tokens().shape
        return [*map(decode, tokens().value)] if tokens and is_list else None

    def counterparts(self) -> dict[str, Counterpart]:
        return self._counterparts

    @cached_property
    def _counterparts(self) -> dict[str, Counterpart]:
        heads = self._value(f"{self._architecture}.attention.head_count", 0)
        shared = self._value(f"{self._architecture}.attention.head_count_kv", heads)
        found = {
            path: original_of(path, self._architecture, {"q": heads, "k": shared})
            for path in self._tensors
        }
        return {path: original for path, original in found.items() if original}


open_source = GgufSource


def _tensor(name: str, shape: Shape, code: int, file: Span, start: int, order: str) -> Tensor:
    if code in _PLAIN and (order == "<" or code != 30):
        kind = named_type(_PLAIN[code])
        values, size = 1, kind.itemsize
    elif code in BLOCKS and order == "<":
        label, values, size = BLOCKS[code]
        detail = f"quantized to {8 * size / values:.3g} bits a value, read as float32"
        kind = DataType(
            label, Family.FLOAT, 4, detail, has_odd_bits=True, packed_bits=8 * size / values
        )
    else:
        what = f"the {'big-endian ' * (order == '>')}type number {code}"
        problem = f"values of {what} cannot be decoded. Quantize the model to another type."
        return Tensor(name, shape, DataType(f"type {code}", Family.OPAQUE, 1), None, problem)
    count = math.prod(shape)
    end = start + count // values * size
    tensor = Tensor(name, shape, kind)
    if math.prod(shape[-1:]) % values:
        return replace(tensor, problem=damage_text(DamageError("its rows are not whole blocks")))
    if end > file.size:
        error = DamageError(f"its values end at byte {end:,}, and the file at {file.size:,}")
        return replace(tensor, problem=damage_text(error))
    stored = span = file.part(start, end - start)

    def dequantized(first: int, stop: int) -> NDArray[Any]:
        from gguf.constants import GGMLQuantizationType
        from gguf.quants import dequantize

        blocks = np.frombuffer(stored.read(first * size, (stop - first) * size), np.uint8)
        with np.errstate(all="ignore"):
            return np.ascontiguousarray(dequantize(blocks, GGMLQuantizationType(code)), np.float32)

    if kind.has_odd_bits:
        span = Unpacked(4 * count, 4 * values, dequantized)

    def read(region: Any) -> NDArray[Any]:
        found = read_array(span, shape, numpy_dtype(_PLAIN.get(code, "float32")), region)
        return found if order == "<" else found.byteswap()

    facts = (("Offset in the file", f"{start:,}"),)
    return replace(
        tensor, read=read, stored_bytes=stored.size, facts=facts, extents=(("", start, end),)
    )
