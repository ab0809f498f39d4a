"""What the function of a layer is given: one call, with its values, weights and settings."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.models.records import Layer

Array = NDArray[Any]
Version = tuple[int, ...]
BLOCK_BYTES = 8 << 20  # for what a layer makes on the way, such as a convolution's patches


class UnfitError(ValueError):
    """The values or weights do not fit the layer. The message completes "layer 'x' …"."""


@dataclass(frozen=True, slots=True)
class Tensor:
    values: Array
    mask: Array | None = None  # false at the steps that are padding


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item)


@dataclass(slots=True)
class Invocation:
    """An argument is a `Tensor`, a constant, or a list of these."""

    layer: Layer
    args: tuple[Any, ...]
    keywords: Mapping[str, Any]
    weights: Mapping[str, Array]  # by role
    keras: Version  # that wrote the model. Versions disagree on masks and on `hard_sigmoid`
    dtype: np.dtype[Any]
    apply: Callable[[Layer, tuple[Any, ...], Mapping[str, Any]], list[Tensor]]  # a wrapped layer
    may_overwrite: bool = False  # nothing else needs the first input
    scratch_bytes: int = 0  # set by a layer that needs far more than its inputs and outputs

    @property
    def first(self) -> Tensor:
        return next(tensors_in((self.args, dict(self.keywords))))

    @property
    def x(self) -> Array:
        return self.floats(self.first)

    @property
    def out(self) -> Array | None:
        """Where a result of the shape of `x` can go, which saves a third of the time."""
        return self.x if self.may_overwrite else None

    @property
    def mask(self) -> Array | None:
        return self.mask_of(self.first, self.keywords.get("mask"))

    @property
    def is_keras_3(self) -> bool:
        return self.keras >= (3,)

    @property
    def is_channels_first(self) -> bool:
        return bool(self.get("data_format") == "channels_first")

    @property
    def rank(self) -> int:
        """The 2 of `Conv2D`. Layers without such a number work on images."""
        kind = self.layer.kind.removesuffix("Transpose")
        return int(kind[-2]) if kind.endswith("D") else 2

    def floats(self, value: Any) -> Array:
        return np.asarray(value.values if isinstance(value, Tensor) else value, self.dtype)

    def mask_of(self, tensor: Tensor, given: Any) -> Array | None:
        """The mask that the call gives, or else the one that came with the values."""
        given = given[0] if isinstance(given, list) and given else given
        return given.values.astype(bool) if isinstance(given, Tensor) else tensor.mask

    def argument(self, place: int, name: str) -> Any:
        return self.args[place] if place < len(self.args) else self.keywords.get(name)

    def get(self, name: str, default: Any = None) -> Any:
        value = self.keywords.get(name, self.layer.options.get(name))
        return default if value is None else value

    def each(self, name: str, default: Any = None) -> list[Any]:
        """A setting for each spatial axis, which may be given once for all."""
        value = self.get(name, default)
        return value if isinstance(value, list) else [value] * self.rank

    def axes(self, default: Any = -1) -> tuple[int, ...]:
        return axes_within_rows(self.get("axis", default), self.first.values.ndim)

    def expect(self, name: str, found: Any) -> None:
        """Refuse weights that contradict a setting, as Keras does."""
        stated = self.each(name) if isinstance(found, list) else self.get(name)
        if stated != found:
            raise UnfitError(f"has {name}={stated} in the configuration, but weights for {found}")

    def channels_last(self, x: Array | None = None) -> Array:
        x = self.x if x is None else x
        if x.ndim != self.rank + 2:
            raise UnfitError(f"needs {self.rank + 1} axes in each row, and gets {x.ndim - 1}")
        return np.moveaxis(x, 1, -1) if self.is_channels_first else x

    def restored(self, y: Array) -> Array:
        """With the channels back where the layer has them."""
        return np.moveaxis(y, -1, 1) if self.is_channels_first else y


def axes_within_rows(axis: Any, rank: int) -> tuple[int, ...]:
    listed = range(rank) if axis is None else axis if isinstance(axis, list | tuple) else [axis]
    axes = tuple(sorted(range(rank)[item] for item in listed))
    if 0 in axes:
        raise UnfitError("works across the rows of a batch, so a row has no result of its own")
    return axes
