"""Changes of values, worked out for one block at a time. Views and the save share this."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core import regions
from h5studio.core.changes import Field, ReplaceNonFinite, Scale, SetValues, ValueChange
from h5studio.core.errors import RefusedError
from h5studio.core.fit import fit, misfit, too_large
from h5studio.core.records import DataType, Family
from h5studio.core.regions import Region


class Recipe:
    def __init__(self, change: ValueChange) -> None:
        self.change = change
        self.region = change.region
        self.values = change.values.open() if isinstance(change, SetValues) else None

    @property
    def is_uniform(self) -> bool:
        """Whether what it makes of an element does not depend on the element's place."""
        return self.values is None or math.prod(self.values.shape[: len(self.region)]) == 1

    def apply(self, values: NDArray[Any], region: Region) -> None:
        """Change the whole elements `values`, which are those of `region`."""
        shared = regions.intersection(self.region, region)
        if shared is not None:
            part = view(values, *regions.positions(shared, region))
            self.apply_to_field(member(part, self.change.field.names), shared)

    def apply_to_field(self, values: NDArray[Any], region: Region) -> int:
        """The same for the field's member alone, and a region within the recipe's own.

        Gives the number of NaN and Inf values that were replaced.
        """
        change, replaced = self.change, 0
        target = view(values, *[slice(None)] * len(region), *change.field.index)
        if self.values is not None:
            places = zip(regions.positions(region, self.region), self.values.shape, strict=False)
            target[...] = view(self.values, *(at if n > 1 else slice(None) for at, n in places))
        elif isinstance(change, Scale):
            _scale(target, change)
        elif isinstance(change, ReplaceNonFinite):
            with np.errstate(invalid="ignore"):
                found = np.isnan(target), target == math.inf, target == -math.inf
            for mask, value in zip(found, (change.nan, change.posinf, change.neginf), strict=True):
                if value is not None:
                    target[mask] = value
                    replaced += int(np.count_nonzero(mask))
        return replaced


def view(values: NDArray[Any], *index: Any) -> NDArray[Any]:
    """An array even where the index leaves no axis."""
    return values[(*index, ...)]


def member(values: NDArray[Any], names: Sequence[str]) -> NDArray[Any]:
    for name in names:
        values = values[name]
    return values


def leaves(type: DataType, names: tuple[str, ...] = ()) -> Iterator[tuple[Field, DataType]]:
    """The plain fields of a type, each with the type of its single values."""
    if type.family is Family.ARRAY and type.base:
        yield from leaves(type.base, names)
    elif type.family is Family.COMPOUND:
        for name, inner in type.fields:
            yield from leaves(inner, (*names, name))
    else:
        yield Field(names), type


def _scale(values: NDArray[Any], change: Scale) -> None:
    if change.type.family is Family.INTEGER:
        _scale_integers(values, change)
        return
    wide = values.astype(np.result_type(np.float64, values.dtype if values.itemsize > 2 else "f4"))
    with np.errstate(all="ignore"):
        product = np.asarray(wide * float(change.factor))
    if (overflowed := np.isfinite(wide) & ~np.isfinite(product)).any():
        too_large(f"{wide[overflowed].flat[0]} × {change.factor}", change.type)
    if change.factor and not change.lossy and (lost := (product == 0) & (wide != 0)).any():
        misfit(f"{wide[lost].flat[0]} × {change.factor}", "would become 0", is_loss=True)
    values[...] = fit(product, change.type, lossy=change.lossy)


def _scale_integers(values: NDArray[Any], change: Scale) -> None:
    factor = Fraction(change.factor)
    if not values.any():
        return
    is_in_range = factor.denominator <= np.iinfo(values.dtype).max
    exact = np.atleast_1d(values if is_in_range else values.astype(object))
    if (broken := exact % factor.denominator != 0).any():
        item = int(exact[broken][0])
        raise RefusedError(
            f"{item} × {change.factor} is not a whole number, and the type is {change.type.name}",
            advice="Choose another factor",
        )
    parts = exact // factor.denominator
    ends = int(parts.min()) * factor.numerator, int(parts.max()) * factor.numerator
    fit(ends, change.type)
    # Every product fits, so arithmetic that wraps round gives it exactly, whatever the signs.
    wrapped = parts.astype(values.dtype).astype(np.uint64) * np.uint64(factor.numerator % 2**64)
    values[...] = wrapped.astype(values.dtype).reshape(values.shape)
