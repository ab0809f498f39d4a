"""A convolution's kernel as pictures of its filters."""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.analysis.describe import Description
from h5studio.core import regions
from h5studio.core.errors import RefusedError
from h5studio.core.records import Shape
from h5studio.core.source import Source
from h5studio.models.axes import Order, likely_order

PAGE = 64  # filters
_MOST_FILTER_VALUES = 1 << 14


class Inputs(StrEnum):
    """What one filter's picture shows."""

    COLOUR = "In colour"
    ALL = "All inputs"
    ONE = "One input"


@dataclass(frozen=True, slots=True)
class Kernel:
    shape: Shape
    order: Order

    @property
    def axes(self) -> tuple[int, ...]:
        """The stored axes in the order: outputs, inputs, taps."""
        *first, before_last, last = every = range(len(self.shape))
        match self.order:
            case Order.KERAS:
                return (last, before_last, *first)
            case Order.KERAS_TRANSPOSED | Order.DEPTHWISE:
                return (before_last, last, *first)
            case Order.CHANNELS_LAST:
                return (0, last, *every[1:-1])
        return tuple(every)

    @property
    def taps(self) -> Shape:
        return tuple(self.shape[axis] for axis in self.axes[2:])

    @property
    def inputs(self) -> int:
        return 1 if self.order is Order.DEPTHWISE else self.shape[self.axes[1]]

    @property
    def filters(self) -> int:
        return math.prod(self.shape) // (math.prod(self.taps) * self.inputs)

    @property
    def pages(self) -> int:
        return -(-self.filters // PAGE)

    def first_cell(self, number: int, channel: int) -> tuple[int, ...]:
        """The index of a filter's first tap for one input."""
        outer, inner = self.axes[:2]
        pair = (
            divmod(number, self.shape[inner])
            if self.order is Order.DEPTHWISE
            else (number, channel)
        )
        return tuple(
            {outer: pair[0], inner: pair[1]}.get(axis, 0) for axis in range(len(self.shape))
        )

    @property
    def ways(self) -> list[Inputs]:
        """The ways to show it, the most telling first."""
        is_small = self.inputs * math.prod(self.taps) <= _MOST_FILTER_VALUES
        ways = [Inputs.ONE, *[Inputs.ALL] * (is_small and self.inputs > 1)]
        if len(self.taps) == 1 or math.prod(self.taps) == 1:
            ways.reverse()
        return [Inputs.COLOUR] * (self.inputs == 3 and len(self.taps) > 1) + ways


def order_of(found: Description) -> Order:
    return likely_order(found.shape or (), found.role or found.node.name, found.layer_class)


@dataclass(frozen=True, slots=True)
class Filters:
    numbers: range
    values: NDArray[np.float64]  # filter, input, then the taps
    way: Inputs


def read_filters(
    source: Source, path: str, order: Order, way: Inputs, page: int = 0, channel: int = 0
) -> Filters:
    shape = source.dataset(path).shape or ()
    kernel = Kernel(shape, order)
    if len(shape) < 3 or 0 in shape or math.prod(kernel.taps) > _MOST_FILTER_VALUES:
        raise RefusedError(
            f"with its axes taken as {order}, it is no convolution's kernel",
            file=source.file,
            path=path,
            advice="Choose another order of axes",
        )
    way = way if way in kernel.ways else Inputs.ONE
    numbers = range(kernel.filters)[min(page, kernel.pages - 1) * PAGE :][:PAGE]
    region = list(regions.whole(shape))
    outer, inner = kernel.axes[:2]
    skipped = 0
    if order is Order.DEPTHWISE:
        first, skipped = divmod(numbers.start, shape[inner])
        region[outer] = range(first, numbers[-1] // shape[inner] + 1)
    else:
        region[outer] = numbers
        if way is Inputs.ONE:
            region[inner] = range(kernel.inputs)[min(channel, kernel.inputs - 1) :][:1]
    values = source.read_region(path, tuple(region)).transpose(kernel.axes)
    if order is Order.DEPTHWISE:
        values = values.reshape(-1, 1, *kernel.taps)[skipped : skipped + len(numbers)]
    return Filters(numbers, values.astype(np.float64), way)


def tiles(filters: Filters) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Each filter as (y, x), or (y, x, colour); and which cells of a tile are only gaps.

    The slices of a 3-D filter, and the inputs of a 2-D one, lie side by side. A 1-D filter has
    one row for each input.
    """
    values = filters.values
    if values.ndim == 3:
        return values, np.zeros(values.shape[1:], bool)
    if filters.way is Inputs.COLOUR:
        planes = np.moveaxis(values, 1, -1).reshape(len(values), -1, *values.shape[-2:], 3)
    else:
        planes = values.reshape(len(values), -1, *values.shape[-2:])
    count, height, width = planes.shape[1:4]
    across = math.ceil(math.sqrt(count))
    gap = int(height * width > 1)
    down, right = height + gap, width + gap
    size = (-(-count // across) * down - gap, across * right - gap)
    joined = np.zeros((len(values), *size, *planes.shape[4:]))
    gaps = np.ones(size, bool)
    for index in range(count):
        top, left = index // across * down, index % across * right
        place = np.s_[top : top + height, left : left + width]
        joined[(slice(None), *place)], gaps[place] = planes[:, index], False
    return joined, gaps


def largest_magnitudes(values: NDArray[Any]) -> NDArray[np.float64]:
    """Of each filter's finite values."""
    sizes = np.abs(values.reshape(len(values), -1))
    largest: NDArray[np.float64] = sizes.max(axis=1, where=np.isfinite(sizes), initial=0)
    return largest
