"""Writing the average as the first fold's own bytes, with other values where its tensors lie.

No library then has anything to create, so the disk is busy from the start.
"""

from collections.abc import Mapping
from pathlib import Path

from h5studio.core.placement import Placement, Run
from h5studio.files.overlay import overlaid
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
    found = blender.blocks(rows, in_c_order=True)
    blocks = ((row[0].path, region, values) for row, region, values in found)
    with open(output, "wb") as stream:
        stream.writelines(overlaid(first, runs, blocks))
