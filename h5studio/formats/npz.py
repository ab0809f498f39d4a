"""NumPy's `.npz`, which is a zip of `.npy` files. Nothing is ever unpickled."""

import functools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from h5studio.core import progress, regions
from h5studio.core.errors import ReadError
from h5studio.core.output_values import OutputTensor
from h5studio.core.records import FileInfo, Trait
from h5studio.core.source import Source
from h5studio.core.text import listed
from h5studio.files.spans import DamageError, Span, damage_text
from h5studio.files.zip_members import Member, list_members, new_archive
from h5studio.files.zip_rewriting import Replacement, rewrite_zip
from h5studio.formats.npy import Header, array_bytes, array_tensor, read_header
from h5studio.formats.npy_types import npy_element
from h5studio.formats.selected import Selected
from h5studio.formats.tensor_tree import (
    Tensor,
    TensorSource,
    spoil_overlapping,
    total_size,
    with_faults,
)
from h5studio.formats.writing import Edits, Writer, safe_paths
from h5studio.formats.zip_names import zip_names

_UNSAFE_IN_ZIP = re.compile(r"[\x00\\\ud800-\udfff]|(?<![^/])\.\.(?=/)|(?<=^/[A-Za-z]):")


def recognises(path: Path, head: bytes) -> bool:
    names = zip_names(path, head)
    is_empty = head.startswith(b"PK\x05\x06") and path.suffix.lower() == ".npz"
    return is_empty or (any(name.endswith(".npy") for name in names) and "data.pkl" not in names)


def open_source(file: Path) -> TensorSource:
    members = list_members(file)
    # Only the arrays in use keep their decoders and pages, however many there are.
    open_data = functools.lru_cache(maxsize=4)(Member.open_checked)
    tensors = [
        _member_tensor(name[:-4], member, open_data)
        for name, member in members.items()
        if name.endswith(".npy")
    ]
    notes = ["An .npz file holds named arrays only: no graph, configuration or attributes."]
    if others := [name for name in members if not name.endswith(".npy")]:
        notes.append(f"Members that are not arrays are not shown: {listed(others)}.")
    info = FileInfo(file, "npz", "NumPy archive", total_size([file]), (file,), tuple(notes))
    info = replace(info, traits=Trait.REWRITTEN)
    if repeated := [name for name, member in members.items() if member.is_repeated]:
        fault = f"It holds {listed(repeated)} more than once, and only the last is read."
        info = with_faults(info, [f"{fault} Save the arrays under different names."])
    return TensorSource(info, spoil_overlapping(tensors), ordered=True)


def _member_tensor(name: str, member: Member, open_data: Callable[[Member, bytes], Span]) -> Tensor:
    progress.advance(0)
    try:
        header = read_header(member.open())
    except DamageError as error:
        return Tensor(name, None, None, None, damage_text(error))
    except ReadError as error:
        return Tensor(name, None, None, None, error.explanation)
    tensor = array_tensor(
        name, header, member.entry.file_size, lambda: open_data(member, header.raw)
    )
    compression = ("Compression", "deflate" if member.is_deflated else "none")
    facts = (*tensor.facts, compression, ("Checksum", "CRC-32"))
    size = member.entry.compress_size
    extent = ("", member.entry.header_offset, member.offset() + size)
    return replace(tensor, stored_bytes=size, facts=facts, extents=(extent,))


class NpzWriter(Writer):
    def element(self, source: Source, selected: Selected) -> tuple[np.dtype[Any], list[str]]:
        return npy_element(source, selected)

    def renamed(self, held: Collection[str]) -> dict[str, str]:
        return safe_paths(held, _UNSAFE_IN_ZIP)

    def write(self, source: Source, file: Path, tensors: Mapping[str, OutputTensor]) -> None:
        write_npz(file, tensors.values())

    def save_edits(self, source: Source, file: Path, edits: Edits) -> list[str]:
        assert isinstance(source, TensorSource)
        members, tensors = list_members(source.file), source.tensors()
        changed = set(edits.alterations.replaced)
        names: dict[str, str | None] = {}
        replaced: dict[str, Replacement] = {}
        for tensor, path in zip(tensors, source.paths_of(tensors), strict=True):
            member, name = f"{tensor.name}.npy", edits.name_for(path, tensor.name)
            names[member] = None if name is None else f"{name}.npy"
            if path in changed:
                header = read_header(members[member].open())
                replaced[member] = len(header.raw) + header.data_bytes, _edited(header, path, edits)
        rewrite_zip(source.file, file, names, replaced)
        return []


def _edited(header: Header, path: str, edits: Edits) -> Iterator[bytes]:
    """The array keeps its header, and so its order of axes."""
    assert edits.read
    yield header.raw
    step = -1 if header.fortran else 1
    for block in regions.blocks(regions.whole(header.shape)[::step], header.dtype.itemsize):
        values = edits.read(path, block[::step]).astype(header.dtype, copy=False)
        yield values.tobytes("F" if header.fortran else "C")


writer = NpzWriter


def write_npz(file: Path, tensors: Iterable[OutputTensor]) -> None:
    with new_archive(file) as archive:
        for tensor in tensors:
            archive.add(f"{tensor.name}.npy", tensor.nbytes, array_bytes(tensor))
