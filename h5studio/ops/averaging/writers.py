"""Writing the average: into a faithful copy of the first fold, or as a list of tensors."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from h5studio.core.errors import RefusedError
from h5studio.core.output_values import Alterations, PlacedBlocks
from h5studio.core.source import Source
from h5studio.formats.table import Format
from h5studio.formats.writing import Writer
from h5studio.ops.averaging.arithmetic import Array
from h5studio.ops.averaging.blend import Blender
from h5studio.ops.averaging.selection import Selection
from h5studio.ops.tensor_list import Choice, choose, write_chosen


def alterations_of(selection: Selection, blender: Blender) -> Alterations:
    """Everything but the averaged values and the dropped objects is the first fold's."""
    rows = {row[0].path: row for row in selection.averaged}

    def blocks(wanted: Sequence[str]) -> PlacedBlocks:
        found = blender.blocks([rows[path] for path in wanted], in_c_order=False)
        return ((row[0].path, region, values) for row, region, values in found)

    dropped = frozenset(selection.dropped_roots)
    return Alterations(dropped, [*rows], blocks, keeps_documents=False, is_plain=True)


def choose_tensors(target: Format, first: Source, selection: Selection) -> Choice:
    """What a list of tensors in this format will hold, with the averaged ones first."""
    averaged = dict.fromkeys(row[0].path for row in selection.averaged)
    wanted = [*averaged, *(item.weight.path for item in selection.copied)]
    choice = choose(first, [first.node(path) for path in wanted], target.module.writer())
    for path, what in choice.left_out:
        if path in averaged:
            raise RefusedError(
                f"{target.title} cannot hold {what}",
                file=first.file,
                path=path,
                advice="Write an HDF5 file",
            )
    return choice


def write_tensors(
    writer: Writer,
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
    write_chosen(first, output, writer, choice, averages)
