"""A file's bytes, with other values where some of its tensors lie."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from h5studio.core import progress
from h5studio.core.errors import ReadError
from h5studio.core.output_values import PlacedBlocks
from h5studio.core.placement import Run
from h5studio.files.location import OpenSpan
from h5studio.files.spans import new_buffer


def overlaid(file: Path, runs: Mapping[str, Run], blocks: PlacedBlocks) -> Iterator[memoryview]:
    """`blocks` come in the order of the file. Each view may be overwritten by the next."""
    buffer, position = new_buffer(), 0
    with OpenSpan(file) as reader:

        def stored(stop: int) -> Iterator[memoryview]:
            for view in reader.views(position, stop - position, buffer):
                yield view
                progress.advance(len(view))

        for path, region, values in blocks:
            run = runs[path]
            offset = run.offset + run.start_of(region) * run.dtype.itemsize
            if offset < position:
                problem = "it is damaged: its bytes overlap those of another tensor"
                raise ReadError(problem, file=file, path=path, advice="Restore it from a copy")
            yield from stored(offset)
            view = values.astype(run.dtype, copy=False).ravel().view(np.uint8).data
            yield view
            position = offset + len(view)
            progress.advance(len(view))
        yield from stored(reader.size)
