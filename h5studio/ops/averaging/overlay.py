"""Writing the average as the first fold's own bytes, with other values where its tensors lie.

No library then has anything to create, so the disk is busy from the start.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from h5studio.core import progress
from h5studio.core.placement import Placement, Run
from h5studio.files.buffers import new_buffer
from h5studio.files.location import OpenSpan
from h5studio.files.new_file import BlockWriter
from h5studio.ops.averaging.blend import Blender
from h5studio.ops.averaging.selection import Selection


def is_possible(first: Placement, selection: Selection) -> bool:
    """Whether nothing is left out, and every value to be replaced lies plainly in the file."""
    placed = all(row[0].path in first.runs or not row[0].count for row in selection.averaged)
    return first.is_self_contained and placed and not (selection.dropped or selection.dropped_roots)


def write(
    first: Path, runs: Mapping[str, Run], selection: Selection, blender: Blender, output: Path
) -> None:
    by_offset = {runs[row[0].path].offset: row for row in selection.averaged[::-1] if row[0].count}
    rows = [by_offset[offset] for offset in sorted(by_offset)]
    buffer = new_buffer()
    with OpenSpan(first) as reader, BlockWriter(output) as writer:

        def copy_up_to(offset: int) -> None:
            for stored in reader.views(writer.position, offset - writer.position, buffer):
                writer.write(stored)
                progress.advance(len(stored))

        for row, region, values in blender.blocks(rows, in_c_order=True):
            run = runs[row[0].path]
            offset = run.offset + run.start_of(region) * run.dtype.itemsize
            copy_up_to(offset)
            writer.write(values.astype(run.dtype, copy=False).ravel().view(np.uint8).data, offset)
            progress.advance(values.nbytes)
        copy_up_to(reader.size)
