"""Reading a region of an array whose elements lie at even steps in a span of bytes."""

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core import regions
from h5studio.core.records import Shape
from h5studio.core.regions import Region
from h5studio.files.spans import Span

# Reading through a gap of one page costs no more than seeking over it.
_GAP = 4096


def read_array(
    span: Span, shape: Shape, dtype: np.dtype[Any], region: Region, *, fortran: bool = False
) -> NDArray[Any]:
    axes = range(len(shape))
    strides = tuple(math.prod(shape[:axis] if fortran else shape[axis + 1 :]) for axis in axes)
    return read_strided(span, 0, strides, dtype, region)


def read_strided(
    span: Span, offset: int, strides: Shape, dtype: np.dtype[Any], region: Region
) -> NDArray[Any]:
    """The offset and the strides count elements. A stride can be 0, and elements can overlap."""
    order = sorted(range(len(region)), key=lambda axis: -strides[axis])
    stored = tuple(region[axis] if strides[axis] else region[axis][:1] for axis in order)
    values, size = np.empty(regions.shape_of(stored), dtype), dtype.itemsize
    if values.nbytes:
        # Each element is taken as a last axis of bytes, which makes every type alike.
        raw = values.reshape(-1).view(np.uint8).reshape(*values.shape, size)
        steps = (*(strides[axis] * size for axis in order), 1)
        _gather(span, offset * size, steps, (*stored, range(size)), raw)
    if stored == region and order == sorted(order):
        return values
    return np.broadcast_to(values.transpose(np.argsort(order)), regions.shape_of(region)).copy()


def _gather(
    span: Span, offset: int, strides: Shape, region: Region, out: NDArray[np.uint8]
) -> None:
    start = offset + sum(axis.start * stride for axis, stride in zip(region, strides, strict=True))
    moving = [
        (len(axis), axis.step * stride)
        for axis, stride in zip(region, strides, strict=True)
        if len(axis) > 1
    ]
    outer, run, is_dense = list(moving), 1, True
    while outer and outer[-1][1] - run <= _GAP:
        count, step = outer.pop()
        is_dense &= step == run
        run += (count - 1) * step
    runs = math.prod(count for count, _ in outer)
    if runs * run > regions.BLOCK_BYTES and not is_dense:
        axis = next(axis for axis, indices in enumerate(region) if len(indices) > 1)
        for part in regions.halves(region, axis):
            _gather(span, offset, strides, part, out[regions.positions(part, region)])
        return
    steps = [range(0, count * step, step) for count, step in outer]
    # itertools.product would hold a whole axis in memory.
    rest = [sum(offsets, start) for offsets in itertools.product(*steps[1:])]
    offsets = (first + other for first in (steps[0] if steps else [0]) for other in rest)
    if is_dense:
        span.read_runs(offsets, run, out.reshape(-1).data)
        return
    buffer = np.empty(runs * run, np.uint8)
    span.read_runs(offsets, run, buffer.data)
    inner = moving[len(outer) :]
    wanted = np.lib.stride_tricks.as_strided(
        buffer, (runs, *(count for count, _ in inner)), (run, *(step for _, step in inner))
    )
    out.reshape(wanted.shape)[...] = wanted
