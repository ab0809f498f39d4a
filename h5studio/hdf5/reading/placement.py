"""Finding the datasets whose values lie side by side in the file."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from h5py import h5d, h5t

from h5studio.core import progress
from h5studio.core.placement import Placement, Run
from h5studio.core.records import FileInfo, Kind, Node, Shape
from h5studio.core.text import encode

_PLAIN_FLOATS = {"float16": h5t.IEEE_F16LE, "float32": h5t.IEEE_F32LE, "float64": h5t.IEEE_F64LE}
_MOST_STRUCTURE_BYTES = 16 << 20


def find_placement(h5: Any, info: FileInfo, nodes: Sequence[Node]) -> Placement:
    runs, extents, user_block = {}, {}, h5.userblock_size
    unplaced = {node.path for node in nodes if node.is_dataset and node.count}
    for node in nodes:
        if node.kind is not Kind.DATASET or node.problem or not node.stored_bytes:
            continue
        progress.working_on(info.file, node.path)
        dataset = h5d.open(h5.id, encode(node.path))
        # Behind a user block, "no offset" comes as a number within that block.
        offset = dataset.get_offset() or 0
        if offset <= user_block or node.stored_bytes != node.nbytes or node.shape is None:
            continue
        extents[offset] = offset + node.stored_bytes
        unplaced.discard(node.path)
        if node.dtype in _PLAIN_FLOATS and (run := _run_of(dataset, offset, node.shape)):
            runs[node.path] = run
    starts = sorted(extents)
    ends = [0, *(extents[start] for start in starts)]
    gaps = tuple(map(range, ends, [*starts, info.size]))
    # What a link leads to may depend on the folder.
    is_whole = not any(node.link or node.problem for node in nodes)
    is_small = sum(map(len, gaps)) <= _MOST_STRUCTURE_BYTES
    structure = gaps if is_whole and is_small else ()
    is_closed = not (info.is_being_written or info.is_truncated)
    return Placement(runs, structure, bool(structure) and is_closed and not unplaced)


def runs_in(h5: Any, wanted: Iterable[str]) -> dict[str, Run]:
    """Those of these datasets that are plain floats."""
    runs = {}
    for path in wanted:
        dataset = h5d.open(h5.id, encode(path))
        offset = dataset.get_offset() or 0
        if offset > h5.userblock_size and (run := _run_of(dataset, offset, dataset.shape)):
            runs[path] = run
    return runs


def _run_of(dataset: Any, offset: int, shape: Shape) -> Run | None:
    stored = dataset.get_type()
    name = f"float{8 * stored.get_size()}"
    is_plain = name in _PLAIN_FLOATS and stored.equal(_PLAIN_FLOATS[name])
    return Run(offset, shape, np.dtype(name).newbyteorder("<")) if is_plain else None
