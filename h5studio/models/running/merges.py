"""Layers that join several tensors. Keras 2 keeps a step that all masks keep; Keras 3, any."""

from functools import reduce
from typing import Any

import numpy as np

from h5studio.models.running.invocation import Array, Invocation, Tensor, axes_within_rows
from h5studio.models.running.plain import unit_length

_COMBINED = {
    "Add": np.add,
    "Average": np.add,
    "Subtract": np.subtract,
    "Multiply": np.multiply,
    "Maximum": np.maximum,
    "Minimum": np.minimum,
}


def _operands(use: Invocation) -> tuple[list[Array], list[Array | None]]:
    given = use.argument(0, "inputs")
    given = given if isinstance(given, list) else [given]
    masks = [item.mask if isinstance(item, Tensor) else None for item in given]
    return [use.floats(item) for item in given], masks


def elementwise(use: Invocation) -> Tensor:
    kind = use.layer.kind
    values, masks = _operands(use)
    rank = max(x.ndim for x in values)
    # Unlike NumPy, Keras keeps the rows together and adds axes after them.
    values = [x.reshape(*x.shape[:1], *[1] * (rank - x.ndim), *x.shape[1:]) for x in values]
    known = [mask for mask in masks if mask is not None]
    if known and use.is_keras_3:
        mask = reduce(np.logical_or, known) if len(known) == len(masks) else None
        if kind in ("Multiply", "Maximum", "Minimum"):
            return Tensor(_without_masked(kind, values, masks), mask)
    else:
        mask = reduce(np.logical_and, known) if known else None
    is_in_place = len(values) == 2 and values[0].shape == values[1].shape == use.x.shape
    out = use.out if is_in_place else None
    y = reduce(lambda a, b: _COMBINED[kind](a, b, out=out), values)
    return Tensor(y / len(values) if kind == "Average" else y, mask)


def _without_masked(kind: str, values: list[Array], masks: list[Array | None]) -> Any:
    """Keras 3 leaves a masked value out of a product, a maximum or a minimum."""
    pairs = zip(values, masks, strict=True)
    (y, seen), *rest = ((x, np.True_ if mask is None else mask[..., None]) for x, mask in pairs)
    for x, kept in rest:
        y = np.where(kept, np.where(seen, _COMBINED[kind](y, x), x), y)
        seen = seen | kept
    return np.where(seen, y, 0) if kind == "Multiply" else y


def concatenate(use: Invocation) -> Tensor:
    values, masks = _operands(use)
    (axis,) = use.axes()
    y = np.concatenate(values, axis)
    if all(mask is None for mask in masks):
        return Tensor(y)
    spread = [
        np.broadcast_to(True if m is None else m[..., None] if m.ndim < x.ndim else m, x.shape)
        for x, m in zip(values, masks, strict=True)
    ]
    joined = np.concatenate(spread, axis)
    return Tensor(y, np.asarray(joined.any(-1) if use.is_keras_3 else joined.all(-1)))


def dot(use: Invocation) -> Any:
    values, given = _operands(use)[0], use.get("axes")
    pairs = zip(values, given if isinstance(given, list) else [given] * 2, strict=True)
    a, b = (np.moveaxis(x, axes_within_rows(axis, x.ndim), (-1,)) for x, axis in pairs)
    if use.get("normalize"):
        a, b = (unit_length(x, -1, 1e-14 if use.is_keras_3 else 1e-12) for x in (a, b))
    y = a.reshape(len(a), -1, a.shape[-1]) @ b.reshape(len(b), -1, b.shape[-1]).swapaxes(1, 2)
    return y.reshape(len(a), *((*a.shape[1:-1], *b.shape[1:-1]) or (1,)))
