"""Keeping every variable of a dimension in step when some of its records are selected."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from h5studio.conventions.cf.joining import blocks_of
from h5studio.conventions.cf.variables import Variables
from h5studio.core import paths
from h5studio.core.amendments import Amendments, Written
from h5studio.core.errors import RefusedError
from h5studio.core.records import Node
from h5studio.core.source import Block, Source

if TYPE_CHECKING:
    from h5studio.conventions.convention import Rows


def selecting(file: Variables, axes: Mapping[str, int], rows: Rows) -> Amendments:
    found = Amendments(attributes={(path, "actual_range"): None for path in axes})
    lengths = {
        file.dimensions(path)[axis]: (file.source.node(path).shape or ())[axis]
        for path, axis in axes.items()
    }
    for path, node in file.nodes.items():
        for axis, dimension in enumerate(file.dimensions(path)):
            if not dimension or dimension not in lengths:
                continue
            file.require_once(path, dimension)
            is_unlimited, shape = file.is_unlimited(dimension), node.shape or ()
            if path in axes or node.same_as or (is_unlimited and file.is_bare(path)):
                continue
            if not is_unlimited or shape[axis] >= lengths[dimension]:
                raise RefusedError(
                    f"it would keep its records, while others along {paths.name(dimension)} do not",
                    file=file.source.file,
                    path=path,
                    advice="Select along this variable too, or extract the others first",
                )
            # It was not written to the end, which netCDF reads as missing values.
            chosen = np.concatenate([np.zeros(0, int), *(r[r < shape[axis]] for r in rows())])
            shape = (*shape[:axis], len(chosen), *shape[axis + 1 :])
            blocks = partial(_chosen, node, axis, chosen)
            found.datasets[path] = Written(shape, None, blocks, "as far as it is written")
            found.attributes[path, "actual_range"] = None
    return found


def _chosen(node: Node, axis: int, chosen: Any, sources: Sequence[Source]) -> Iterator[Block]:
    for block in blocks_of(sources[0], node):
        region, run = block.region, block.region[axis]
        if places := range(*np.searchsorted(chosen, (run.start, run.stop))):
            values = block.values.take(chosen[places.start : places.stop] - run.start, axis)
            yield Block((*region[:axis], places, *region[axis + 1 :]), values)
