"""Writing the average: into a faithful clone of the first fold, or as a list of tensors."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
from h5py import h5o, h5s, h5t

from h5studio.core import paths, progress
from h5studio.core.errors import RefusedError
from h5studio.core.numpy_types import is_extra
from h5studio.core.records import Kind
from h5studio.core.source import Source
from h5studio.core.text import counted, encode, listed
from h5studio.hdf5.clone import Clone, Rewrite, create_file
from h5studio.hdf5.clone.library import address_of
from h5studio.hdf5.reading.filters import announce_filtering
from h5studio.models.pairing import Row
from h5studio.ops.averaging.arithmetic import Array
from h5studio.ops.averaging.blend import Blender, Block
from h5studio.ops.averaging.selection import Selection
from h5studio.ops.converting.targets import Target
from h5studio.ops.converting.tensors import Choice, choose, write_chosen


def places_in(first: h5py.File, file: Path, selection: Selection) -> dict[int, Row]:
    """The averaged rows by the address of their tensor, which all its names share."""
    places: dict[int, Row] = {}
    own = first.id.fileno
    for row in selection.averaged:
        dataset = h5o.open(first.id, encode(row[0].path))
        if dataset.fileno == own:
            places.setdefault(address_of(dataset), row)
            continue
        raise RefusedError(
            "this weight lies in another file, behind an external link",
            file=file,
            path=row[0].path,
            advice="Give first a fold that holds all its weights, or write a .safetensors file",
        )
    return places


def write_clone(
    first: h5py.File, file: Path, selection: Selection, blender: Blender, output: Path
) -> list[str]:
    """Everything but the averaged values and the dropped objects is the first fold's."""
    places, dropped = places_in(first, file, selection), set(selection.dropped_roots)
    made: dict[str, bytes] = {}

    def rewrite(path: str, dataset: h5py.Dataset) -> Rewrite | None:
        row = places.pop(address_of(dataset.id), None)
        if row is None:
            return None
        made[row[0].path] = encode(path)
        return Rewrite(fill=lambda _: None)

    with create_file(output, like=first) as destination:
        clone = Clone(destination)
        clone.copy(first, skip=dropped.__contains__, rewrite=rewrite)
        notes = clone.finish()

        rows = [row for row in selection.averaged if row[0].path in made]
        current, dataset = None, None
        for block in blender.blocks(rows, in_c_order=False):
            if block.row is not current:
                current, dataset = block.row, h5o.open(destination.id, made[block.row[0].path])
                announce_filtering(dataset)
            _write_block(dataset, block)
            progress.advance(block.values.nbytes)
    return notes


def _write_block(dataset: Any, block: Block) -> None:
    values, space, memory_type = block.values, dataset.get_space(), None
    if block.region:
        space.select_hyperslab(tuple(axis.start for axis in block.region), values.shape)
    if is_extra(values.dtype):
        memory_type = dataset.get_type().copy()
        if memory_type.get_class() == h5t.FLOAT:
            memory_type.set_order(h5t.ORDER_NATIVE)
        values = values.view(f"u{values.itemsize}")
    memory = h5s.create_simple(values.shape) if block.region else h5s.ALL
    dataset.write(memory, space, values, mtype=memory_type)


def choose_tensors(target: Target, first: Source, selection: Selection) -> Choice:
    """What a list of tensors in this format will hold, with the averaged ones first."""
    averaged = dict.fromkeys(row[0].path for row in selection.averaged)
    wanted = [*averaged, *(item.weight.path for item in selection.copied)]
    choice = choose(first, [first.node(path) for path in wanted], target)
    for path, what in choice.left_out:
        if path in averaged:
            raise RefusedError(
                f"{target.title} cannot hold {what}",
                file=first.file,
                path=path,
                advice="Write an HDF5 file",
            )
    return choice


def tensor_notes(target: Target, first: Source, choice: Choice) -> list[str]:
    notes = []
    if lost := [path for path, _ in choice.left_out]:
        notes.append(f"Left out, as {target.title} cannot hold their types: {listed(lost)}.")
    if moves := [f"{old} as {new}" for old, new in choice.renamed.items()]:
        notes.append(f"{choice.rule} Stored: {listed(moves)}.")
    if target is not Target.HDF5 and first.info().format in ("hdf5", "keras", "keras-shards"):
        notes.append(f"{target.title} has no place for groups, links or attributes of objects.")
    changes = Counter(change for _, change in choice.changed)
    return notes + [f"In {counted(count, 'tensor')}, {how}." for how, count in changes.items()]


def write_tensors(
    target: Target,
    first: Source,
    selection: Selection,
    choice: Choice,
    blender: Blender,
    output: Path,
) -> None:
    stream = blender.blocks(selection.averaged, in_c_order=True)

    def take(count: int) -> Iterator[Array]:
        while count:
            block = next(stream)
            count -= block.values.size
            yield block.values

    averages = {row[0].path: partial(take, row[0].count) for row in selection.averaged}
    # Keras expects the group of every layer, even of one without weights.
    groups = [
        node.path
        for node in (first.walk() if first.info().format == "keras-shards" else ())
        if node.kind is Kind.GROUP
        and not any(paths.is_within(node.path, root) for root in selection.dropped_roots)
    ]
    write_chosen(first, output, target, choice, replaced=averages, groups=groups)
