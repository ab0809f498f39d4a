"""Writing a file's tensors as a list: which a target holds, under what names, and what is lost."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core import cells, paths, progress
from h5studio.core.attribute_names import STORED_NAME
from h5studio.core.errors import ReadError
from h5studio.core.records import Attribute, Family, Node
from h5studio.core.source import Source
from h5studio.core.text import decode
from h5studio.formats.safetensors import METADATA_KEY
from h5studio.formats.tensor_tree import text_attribute
from h5studio.formats.tensor_writers import (
    OutputTensor,
    npy_dtype,
    safetensors_holds,
    write_npz,
    write_safetensors,
)
from h5studio.hdf5.tensor_writer import TREE_RULE, tree_paths, write_hdf5
from h5studio.ops.converting.targets import Target
from h5studio.ops.converting.tensor_blocks import (
    ENUM_NAMES_LOST,
    Selected,
    UnfitError,
    fixed_dtype,
    npy_changes,
)

_FLAT_RULE = 'In a name, whatever is not text, or would lead out of a folder, becomes "_".'
_MOST_METADATA_BYTES = 50_000_000  # half of what a safetensors header may have
_UNSAFE_TEXT = re.compile("[\ud800-\udfff]")
_UNSAFE_IN_ZIP = re.compile(r"[\x00\\\ud800-\udfff]|(?<![^/])\.\.(?=/)|(?<=^/[A-Za-z]):")


@dataclass(frozen=True, slots=True)
class Entry:
    selected: Selected
    path: str  # in the output
    dtype: np.dtype[Any]

    @property
    def nbytes(self) -> int:
        return self.selected.count * self.dtype.itemsize


@dataclass(slots=True)
class Choice:
    entries: list[Entry] = field(default_factory=list)
    left_out: list[tuple[str, str]] = field(default_factory=list)  # path, and what it is
    changed: list[tuple[str, str]] = field(default_factory=list)  # path, and how
    renamed: dict[str, str] = field(default_factory=dict)
    rule: str = ""
    metadata: dict[str, str] = field(default_factory=dict)
    lost_attributes: list[str] = field(default_factory=list)


def is_undecodable(node: Node) -> bool:
    """Sound, but of a type that is not read here, as a pickle is. Anything else is damage."""
    return bool(node.problem and node.type and node.type.family is Family.OPAQUE)


def refuse_unreadable(source: Source, nodes: Iterable[Node]) -> None:
    for node in nodes:
        if node.problem and not node.link and not is_undecodable(node):
            raise ReadError(node.problem, file=source.file, path=node.path)


def choose(source: Source, nodes: Sequence[Node], target: Target) -> Choice:
    refuse_unreadable(source, nodes)
    choice, held = Choice(), {}
    progress.begin("Listing the tensors", len(nodes), "objects")
    for node in nodes:
        progress.advance()
        try:
            if node.is_dataset or node.link or node.same_as:
                selected = _whole(node)
                held[node.path] = selected, _dtype(source, selected, target, choice)
        except UnfitError as unfit:
            choice.left_out.append((node.path, str(unfit)))
    if target is Target.HDF5:
        choice.renamed, choice.rule = tree_paths(held), TREE_RULE
    else:
        choice.renamed, choice.rule = _flat_paths(list(held), target), _FLAT_RULE
        _sort_attributes(source, nodes, target, choice)
    keeps_names = target is Target.SAFETENSORS and source.info().format == "safetensors"
    for path, (selected, dtype) in held.items():
        stored = source.attrs(path).get(STORED_NAME) if keeps_names else None
        new = choice.renamed.get(path, path) if stored is None else f"/{decode(stored)}"
        choice.entries.append(Entry(selected, new, dtype))
    return choice


def _whole(node: Node) -> Selected:
    if node.link and (node.problem or not node.is_dataset):
        raise UnfitError(
            f"a link to {node.link.file}{':' * bool(node.link.file)}{node.link.target}"
        )
    if not node.is_dataset:
        raise UnfitError(f"a second name for {node.same_as}")
    if node.problem:
        raise UnfitError(f"{node.dtype} values, which are not read")
    if node.shape is None:
        raise UnfitError("a dataset with no shape or values")
    return Selected.of(node)


def _dtype(source: Source, selected: Selected, target: Target, choice: Choice) -> np.dtype[Any]:
    node, dtype, changes = selected.node, selected.dtype(source), []
    if target is Target.NPZ:
        changes = npy_changes(selected, dtype)
        dtype = npy_dtype(fixed_dtype(source, selected))
    elif target is Target.SAFETENSORS:
        if not safetensors_holds(dtype):
            raise UnfitError(f"{selected.type.name} values")
        changes = [ENUM_NAMES_LOST] * (selected.type.family is Family.ENUM)
    elif dtype.kind in "Mm":
        changes = ["times are stored as opaque values, which h5py reads as times"]
    if node.link or node.same_as:
        changes.append("a link becomes a copy")
    choice.changed += [(node.path, change) for change in changes]
    return dtype


def _flat_paths(held: list[str], target: Target) -> dict[str, str]:
    unsafe = _UNSAFE_IN_ZIP if target is Target.NPZ else _UNSAFE_TEXT
    reserved = {f"/{METADATA_KEY}"} if target is Target.SAFETENSORS else set()
    taken, renamed = {*held, *reserved}, {}
    for path in held:
        new = unsafe.sub("_", path)
        if new != path or path in reserved:
            while new in taken:
                new += "_"
            taken.add(new)
            renamed[path] = new
    return renamed


def _sort_attributes(source: Source, nodes: Sequence[Node], target: Target, choice: Choice) -> None:
    """Text on the root becomes safetensors' metadata. No other attribute has a place."""
    room = _MOST_METADATA_BYTES
    for item in source.attributes(paths.ROOT):
        text = _metadata_text(item) if target is Target.SAFETENSORS else None
        if text is not None and len(text) <= room:
            choice.metadata[item.name] = text
            room -= len(text)
        else:
            choice.lost_attributes.append(item.name)
    for node in nodes:
        if not (node.link or node.problem or node.same_as):
            names = [item.name for item in source.attributes(node.path)]
            is_marked = bool(node.is_dataset and node.type and node.type.is_marked)
            own = {STORED_NAME, *["dtype"] * is_marked}
            choice.lost_attributes += [name for name in names if name not in own]


def _metadata_text(item: Attribute) -> str | None:
    if item.type.family is not Family.TEXT or item.shape != () or item.value is None:
        return None
    text = cells.decode_text(item.value)
    return None if _UNSAFE_TEXT.search(text + item.name) else text


def write_chosen(
    source: Source,
    file: Path,
    target: Target,
    choice: Choice,
    *,
    replaced: Mapping[str, Callable[[], Iterable[NDArray[Any]]]] | None = None,
    groups: Iterable[str] = (),
) -> None:
    """`replaced` gives other values for some of the source's paths, and is asked in their order.

    In HDF5, `groups` are kept with their attributes, whether or not they hold a tensor.
    """
    tensors = []
    for entry in choice.entries:
        own = partial(entry.selected.blocks, source)
        blocks = (replaced or {}).get(entry.selected.node.path, own)
        tensors.append(OutputTensor(entry.path, entry.selected.shape, entry.dtype, blocks))
    if target is Target.SAFETENSORS:
        write_safetensors(file, tensors, choice.metadata)
    elif target is Target.NPZ:
        write_npz(file, tensors)
    else:
        attributes = {path: source.attributes(path) for path in (paths.ROOT, *groups)}
        for entry in choice.entries:
            path = entry.selected.node.path
            renamed = [text_attribute(STORED_NAME, path[1:])] if entry.path != path else []
            attributes[entry.path] = [*source.attributes(path), *renamed]
        write_hdf5(file, tensors, attributes)
