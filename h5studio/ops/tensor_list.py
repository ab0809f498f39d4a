"""Writing a file's tensors as a list: which a target holds, under what names, and what is lost."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core import paths, progress
from h5studio.core.attribute_names import STORED_NAME
from h5studio.core.errors import ReadError, RefusedError
from h5studio.core.output_values import OutputTensor
from h5studio.core.records import Node, Trait
from h5studio.core.source import Source
from h5studio.core.text import counted, listed
from h5studio.formats.selected import Selected, UnfitError
from h5studio.formats.table import Format
from h5studio.formats.writing import Writer

Replacements = Mapping[str, Callable[[], Iterable[NDArray[Any]]]]


@dataclass(frozen=True, slots=True)
class Entry:
    selected: Selected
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
    lost_attributes: list[str] = field(default_factory=list)


def can_copy(target: Format, source: Source, output: Path, advice: str) -> bool:
    """False where a list of tensors is written instead. Refuses if neither can be."""
    writer = target.module.writer()
    if writer.can_copy(source):
        return True
    if writer.needs:
        raise RefusedError(
            f"a {target.endings[0]} model needs {writer.needs}, "
            f"which {source.info().title} does not have",
            file=output,
            advice=advice,
        )
    return False


def choose(source: Source, nodes: Sequence[Node], writer: Writer) -> Choice:
    for node in nodes:
        if node.problem and not node.link and not node.is_undecodable:
            raise ReadError(node.problem, file=source.file, path=node.path)
    choice = Choice()
    progress.begin("Listing the tensors", len(nodes), "objects")
    for node in nodes:
        progress.advance()
        if not (node.is_dataset or node.link or node.same_as):
            continue
        try:
            selected = _whole(node)
            dtype, changes = writer.element(source, selected)
        except UnfitError as unfit:
            choice.left_out.append((node.path, str(unfit)))
            continue
        if node.link or node.same_as:
            changes.append("a link becomes a copy")
        choice.changed += [(node.path, change) for change in changes]
        choice.entries.append(Entry(selected, dtype))
    choice.renamed = writer.renamed([entry.selected.node.path for entry in choice.entries])
    if not writer.is_tree:
        choice.lost_attributes = _lost_attributes(source, nodes, writer)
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


def _lost_attributes(source: Source, nodes: Sequence[Node], writer: Writer) -> list[str]:
    kept = writer.metadata(source)
    lost = [name for name in source.attrs(paths.ROOT) if name not in kept]
    for node in nodes:
        if not (node.link or node.problem or node.same_as):
            is_marked = bool(node.is_dataset and node.type and node.type.is_marked)
            own = {STORED_NAME, *["dtype"] * is_marked}
            lost += [name for name in source.attrs(node.path) if name not in own]
    return lost


def tensor_notes(target: Format, first: Source, choice: Choice) -> list[str]:
    notes, writer = [], target.module.writer()
    if lost := [path for path, _ in choice.left_out]:
        notes.append(f"Left out, as {target.title} cannot hold their types: {listed(lost)}.")
    if moves := [f"{old} as {new}" for old, new in choice.renamed.items()]:
        notes.append(f"{writer.naming_rule} Stored: {listed(moves)}.")
    if not writer.is_tree and Trait.CLONEABLE in first.info().traits:
        notes.append(f"{target.title} has no place for groups, links or attributes of objects.")
    changes = Counter(change for _, change in choice.changed)
    return notes + [f"In {counted(count, 'tensor')}, {how}." for how, count in changes.items()]


def write_chosen(
    source: Source, file: Path, writer: Writer, choice: Choice, replaced: Replacements | None = None
) -> None:
    """`replaced` gives other values for some of the source's paths, and is asked in their order."""
    writer.write(source, file, tensors_of(source, choice, replaced))


def tensors_of(
    source: Source, choice: Choice, replaced: Replacements | None = None
) -> dict[str, OutputTensor]:
    tensors = {}
    for entry in choice.entries:
        path, shape = entry.selected.node.path, entry.selected.shape
        blocks = (replaced or {}).get(path, partial(entry.selected.blocks, source))
        tensors[path] = OutputTensor(choice.renamed.get(path, path), shape, entry.dtype, blocks)
    return tensors
