"""safetensors: a JSON header, then raw tensors. Also sets of them under an `.index.json`."""

import json
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from h5studio.core import cells, paths, progress
from h5studio.core.attribute_names import STORED_NAME
from h5studio.core.errors import RefusedError
from h5studio.core.numpy_types import named_type, numpy_dtype
from h5studio.core.output_values import OutputTensor
from h5studio.core.records import DataType, Family, FileInfo, Trait
from h5studio.core.sizes import format_size
from h5studio.core.source import Source
from h5studio.core.text import counted, decode, printable
from h5studio.files.location import FileSpan
from h5studio.files.spans import DamageError, Span, blaming, damage_text
from h5studio.formats.raw_arrays import read_array
from h5studio.formats.safetensors_edits import write_edited
from h5studio.formats.selected import Selected, UnfitError
from h5studio.formats.shard_index import Shard, is_shard_index, read_shards
from h5studio.formats.tensor_tree import (
    Tensor,
    TensorSource,
    beyond_limit,
    checked_shape,
    spoil_overlapping,
    text_attribute,
    total_size,
    with_faults,
)
from h5studio.formats.writing import ENUM_NAMES_LOST, Edits, Writer, safe_paths, write_values

MAX_HEADER_BYTES = 100_000_000  # the format's own
METADATA_KEY = "__metadata__"
TYPES = {
    "BOOL": "bool",
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E8M0": "float8_e8m0fnu",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
}
_CODES = {name: code for code, name in TYPES.items()}
_MOST_METADATA_BYTES = MAX_HEADER_BYTES // 2
_UNSAFE_TEXT = re.compile("[\ud800-\udfff]")
_NOTE = "safetensors holds named tensors only: no graph, configuration or order of layers."


def recognises(path: Path, head: bytes) -> bool:
    has_header = head[4:8] == bytes(4) and re.match(rb'\s*\{\s*["}]', head[8:]) is not None
    # A zip is spared the guessing of an encoding, which is slow to import.
    return has_header or (not head.startswith(b"PK") and is_shard_index(path, head, ".safetensors"))


def open_source(file: Path) -> TensorSource:
    span = FileSpan(file)
    if span.size < 8 or span.read(4, 4) != bytes(4):
        return _open_set(file)
    tensors, attributes, faults = _read(file)
    info = FileInfo(
        file,
        "safetensors",
        "safetensors",
        total_size([file]),
        (file,),
        (_NOTE,),
        traits=Trait.MODEL | Trait.REWRITTEN | Trait.ANNOTATED,
    )
    return TensorSource(with_faults(info, faults), tensors, lambda: attributes)


def _open_set(file: Path) -> TensorSource:
    (tensors, attributes, faults), shards, warnings = read_shards(file, _read)
    files = (file, *(shard for shard in shards if shard.is_file()))
    title = f"safetensors in {counted(len(shards), 'shard')}"
    info = FileInfo(
        file,
        "safetensors",
        title,
        total_size(files),
        files,
        (_NOTE,),
        tuple(warnings),
        traits=Trait.MODEL,
    )
    return TensorSource(with_faults(info, faults), tensors, lambda: attributes)


def _read(file: Path) -> Shard:
    span = FileSpan(file)
    with blaming(file):
        length = int.from_bytes(span.read(0, 8), "little")
        if length > MAX_HEADER_BYTES:
            raise beyond_limit(file, "the header's size", format_size(MAX_HEADER_BYTES))
        entries = _parse_header(span.read(8, length))
    data = span.part(8 + length, span.size - 8 - length)
    metadata = entries.pop(METADATA_KEY, None)
    attributes = [
        text_attribute(key, value if isinstance(value, str) else json.dumps(value))
        for key, value in (metadata.items() if isinstance(metadata, dict) else ())
    ]
    tensors = spoil_overlapping([_tensor(*item, data, 8 + length) for item in entries.items()])
    faults = [
        f"The safetensors library will not load {file.name}: {flaw}. Convert writes a sound copy."
        for flaw in _flaws(tensors, metadata, 8 + length, span.size)
    ]
    return Shard(tensors, attributes, faults)


def _flaws(tensors: list[Tensor], metadata: object, start: int, size: int) -> Iterator[str]:
    """The format wants text for metadata, and the tensors end to end up to the last byte."""
    is_text = isinstance(metadata, dict) and all(isinstance(v, str) for v in metadata.values())
    if metadata is not None and not is_text:
        yield f"its {METADATA_KEY} does not map names to text"
    if any(tensor.problem for tensor in tensors):
        return
    for _, first, last in [*sorted(tensor.extents[0] for tensor in tensors), ("", size, size)]:
        if first < start:
            yield f"an empty tensor lies inside another, at offset {first:,}"
            return
        if first > start:
            yield f"no tensor holds the {counted(first - start, 'byte')} from offset {start:,} on"
            return
        start = last


def _parse_header(raw: bytes) -> dict[str, Any]:
    def unique(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found:
                raise DamageError(f'its header lists "{printable(key, limit=80)}" twice')
            key.encode()  # JSON can spell half a surrogate pair, which is no text
            found[key] = value.encode().decode() if isinstance(value, str) else value
        return found

    try:
        header = json.loads(raw.decode(), object_pairs_hook=unique)
    except DamageError:
        raise
    except (ValueError, RecursionError):
        header = None
    if not isinstance(header, dict):
        raise DamageError("its header is not a JSON object")
    return header


def _tensor(name: str, entry: Any, data: Span, data_start: int) -> Tensor:
    progress.advance(0)
    shape = kind = None
    try:
        match entry:
            case {"dtype": str(code), "shape": sizes, "data_offsets": [start, stop]} if (
                type(start) is type(stop) is int
            ):
                shape = checked_shape(sizes)
            case _:
                raise DamageError("its entry lacks a type, a shape or offsets")
        if code not in TYPES:
            code = printable(code, limit=20)
            problem = f"values of the type {code} cannot be decoded. Save them in a wider type."
            return Tensor(name, shape, DataType(code, Family.OPAQUE, 1), None, problem)
        kind = named_type(TYPES[code])
        if stop - start != math.prod(shape) * kind.itemsize:
            raise DamageError("its size does not fit its shape")
        span = data.part(start, stop - start)
    except DamageError as error:
        return Tensor(name, shape, kind, None, damage_text(error))
    return Tensor(
        name,
        shape,
        kind,
        lambda region: read_array(span, shape, numpy_dtype(TYPES[code]), region),
        stored_bytes=span.size,
        facts=(("Offset in the file", f"{data_start + start:,}"),),
        extents=(("", data_start + start, data_start + stop),),
        plain=lambda: span,
    )


class SafetensorsWriter(Writer):
    def element(self, source: Source, selected: Selected) -> tuple[np.dtype[Any], list[str]]:
        dtype = selected.dtype(source)
        if dtype.name not in _CODES:
            raise UnfitError(f"{selected.type.name} values")
        return dtype, [ENUM_NAMES_LOST] * (selected.type.family is Family.ENUM)

    def renamed(self, held: Collection[str]) -> dict[str, str]:
        return safe_paths(held, _UNSAFE_TEXT, f"/{METADATA_KEY}")

    def check_edits(self, source: Source, edits: Edits) -> dict[str, str]:
        assert isinstance(source, TensorSource)
        # Values of an unknown type cannot be read, but can be carried over.
        unread = (tensor.type for tensor in source.tensors() if tensor.problem)
        if source.info().faults or any(not t or t.family is not Family.OPAQUE for t in unread):
            problem = "the file is damaged, and saving it would lose or hide some of its bytes"
            raise RefusedError(problem, advice="Convert it, and edit the result")
        if sum(map(len, (edits.texts or {}).values())) > _MOST_METADATA_BYTES:
            limit = format_size(_MOST_METADATA_BYTES)
            raise RefusedError(f"its attributes would take over {limit}", advice="Shorten them")
        return super().check_edits(source, edits)

    def save_edits(self, source: Source, file: Path, edits: Edits) -> list[str]:
        assert isinstance(source, TensorSource)
        write_edited(source, file, edits, METADATA_KEY)
        return []

    def metadata(self, source: Source) -> dict[str, str]:
        found, room = {}, _MOST_METADATA_BYTES
        for item in source.attributes(paths.ROOT):
            if item.type.family is Family.TEXT and item.shape == () and item.value is not None:
                text = cells.decode_text(item.value)
                if len(text) <= room and not _UNSAFE_TEXT.search(text + item.name):
                    found[item.name] = text
                    room -= len(text)
        return found

    def named(self, source: Source, tensors: Mapping[str, OutputTensor]) -> Iterator[OutputTensor]:
        """A name that is no path, as with a leading slash, goes back to what it was."""
        is_own = source.info().format == "safetensors"
        for path, tensor in tensors.items():
            stored = source.attrs(path).get(STORED_NAME) if is_own else None
            yield tensor if stored is None else replace(tensor, path=f"/{decode(stored)}")

    def write(self, source: Source, file: Path, tensors: Mapping[str, OutputTensor]) -> None:
        write_safetensors(file, list(self.named(source, tensors)), self.metadata(source))


writer = SafetensorsWriter


def write_safetensors(
    file: Path, tensors: Sequence[OutputTensor], metadata: Mapping[str, str] | None = None
) -> None:
    # Widest types first, so that every tensor is aligned for readers that map the file.
    placed = sorted(range(len(tensors)), key=lambda index: -tensors[index].dtype.itemsize)
    starts, end = {}, 0
    for index in placed:
        starts[index] = end
        end += tensors[index].nbytes
    header = header_bytes(tensors, starts, metadata)
    with open(file, "wb") as stream:
        stream.write(header)
        for index, tensor in enumerate(tensors):
            stream.seek(len(header) + starts[index])
            is_big = tensor.dtype.str[0] == ">"
            write_values(stream, tensor, tensor.dtype.newbyteorder("<") if is_big else tensor.dtype)


def header_bytes(
    tensors: Sequence[OutputTensor], starts: Mapping[int, int], metadata: Mapping[str, str] | None
) -> bytes:
    header: dict[str, Any] = {METADATA_KEY: dict(metadata)} if metadata else {}
    for index, tensor in enumerate(tensors):
        header[tensor.name] = {
            "dtype": _CODES[tensor.dtype.name],
            "shape": list(tensor.shape),
            "data_offsets": [starts[index], starts[index] + tensor.nbytes],
        }
    text = json.dumps(header, ensure_ascii=False, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text
