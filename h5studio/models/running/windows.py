"""Layers that slide a window: convolutions and pooling. The channels come last in here."""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from h5studio.models.running.invocation import BLOCK_BYTES, Array, Invocation, UnfitError


def windows(
    x: Array,
    sizes: Sequence[int],
    strides: Sequence[int],
    rates: Sequence[int],
    padding: str,
    fill: float = 0,
) -> Array:
    """A view with the axes (rows, *places, *window, channels)."""
    spans = [(size - 1) * rate + 1 for size, rate in zip(sizes, rates, strict=True)]
    borders = []
    for length, span, stride in zip(x.shape[1:-1], spans, strides, strict=True):
        total = max(0, (-(-length // stride) - 1) * stride + span - length)
        sides = {"valid": (0, 0), "causal": (span - 1, 0), "same": (total // 2, (total + 1) // 2)}
        borders.append(sides[padding.lower()])
        if length + sum(borders[-1]) < span:
            raise UnfitError(f"needs a length of at least {span}, and gets {length}")
    if np.any(borders):
        x = np.pad(x, [(0, 0), *borders, (0, 0)], constant_values=fill)
    view = sliding_window_view(x, tuple(spans), tuple(range(1, x.ndim - 1)))
    steps = (slice(None, None, step) for step in (1, *strides, 1, *rates))
    return np.moveaxis(view[tuple(steps)], x.ndim - 1, -1)


def patches(use: Invocation, x: Array | None = None) -> Array:
    """What a convolution multiplies with its kernel: (rows, *places, *window, channels)."""
    settings = use.each("kernel_size"), use.each("strides", 1), use.each("dilation_rate", 1)
    return windows(use.channels_last(x), *settings, use.get("padding", "valid"))


def _blocks(view: Array) -> Iterator[tuple[slice, slice]]:
    """Cuts along the first two axes, so that a copy of each piece is small."""
    rows, lines = view.shape[:2]
    most = max(1, BLOCK_BYTES // max(1, view[0, 0].nbytes))
    step = max(1, most // lines)
    for row in range(0, rows, step):
        for line in range(0, lines, most):
            yield slice(row, row + step), slice(line, line + most)


def correlated(view: Array, kernel: Array, groups: int = 1) -> Array:
    """The product of `windows` and a kernel with the axes (*window, inputs, outputs)."""
    *window, inputs, outputs = kernel.shape
    if view.shape[-1] != inputs * groups:
        raise UnfitError(f"needs {inputs * groups} channels, and gets {view.shape[-1]}")
    if groups > 1:
        parts = zip(np.split(view, groups, -1), np.split(kernel, groups, -1), strict=True)
        return np.concatenate([correlated(*part) for part in parts], -1)
    matrix = kernel.reshape(-1, outputs)
    y = np.empty((*view.shape[: len(window) + 1], outputs), view.dtype)
    for block in _blocks(view):
        np.matmul(view[block].reshape(-1, len(matrix)), matrix, out=y[block].reshape(-1, outputs))
    return y


def _each_channel(use: Invocation) -> Array:
    view, kernel = patches(use), use.weights["depthwise_kernel"]
    *window, inputs, multiplier = kernel.shape
    use.expect("kernel_size", window)
    if view.shape[-1] != inputs:
        raise UnfitError(f"needs {inputs} channels, and gets {view.shape[-1]}")
    taps = "ijk"[: use.rank]
    parts = [
        np.einsum(f"...{taps}c,{taps}c->...c", view, kernel[..., m]) for m in range(multiplier)
    ]
    y: Array = parts[0] if multiplier == 1 else np.stack(parts, -1)
    return y.reshape(*parts[0].shape[:-1], -1)


def _finished(use: Invocation, y: Array) -> Array:
    if "bias" in use.weights:
        y += use.weights["bias"]
    return use.restored(y)


def convolution(use: Invocation) -> Array:
    kernel = use.weights["kernel"]
    use.expect("kernel_size", list(kernel.shape[:-2]))
    use.expect("filters", kernel.shape[-1])
    return _finished(use, correlated(patches(use), kernel, use.get("groups", 1)))


def depthwise(use: Invocation) -> Array:
    return _finished(use, _each_channel(use))


def separable(use: Invocation) -> Array:
    y, kernel = _each_channel(use), use.weights["pointwise_kernel"]
    use.expect("filters", kernel.shape[-1])
    mixed = y.reshape(-1, y.shape[-1]) @ kernel.reshape(kernel.shape[-2:])
    return _finished(use, mixed.reshape(*y.shape[:-1], -1))


def transposed(use: Invocation) -> Array:
    x, kernel = use.channels_last(), use.weights["kernel"]
    *window, outputs, _ = kernel.shape
    use.expect("kernel_size", window)
    use.expect("filters", outputs)
    strides, rates = use.each("strides", 1), use.each("dilation_rate", 1)
    is_same = use.get("padding", "valid").lower() == "same"
    reach, kept = [], []
    for length, size, stride, rate, extra in zip(
        x.shape[1:-1], window, strides, rates, use.each("output_padding"), strict=True
    ):
        span, last = (size - 1) * rate + 1, (length - 1) * stride
        if extra is None:
            wanted = last + (stride if is_same else max(span, stride))
        else:
            wanted = last + (span % 2 if is_same else span) + extra
        start = max(0, last + span - wanted) // 2
        reach.append(max(last + span, wanted))
        kept.append(slice(start, start + wanted))
    y = np.zeros((len(x), *reach, outputs), x.dtype)
    flat = x.reshape(-1, x.shape[-1])
    for tap in np.ndindex(*window):
        places = (
            slice(at * rate, at * rate + (length - 1) * stride + 1, stride)
            for at, rate, length, stride in zip(tap, rates, x.shape[1:-1], strides, strict=True)
        )
        y[:, *places] += (flat @ kernel[tap].T).reshape(*x.shape[:-1], outputs)
    return _finished(use, y[:, *kept])


def _pooled(use: Invocation, x: Array, combine: np.ufunc, fill: float) -> Any:
    sizes = use.each("pool_size", 2)
    settings = sizes, use.each("strides", sizes), [1] * use.rank
    view = windows(x, *settings, use.get("padding", "valid"), fill)
    first, *rest = (view[..., *tap, :] for tap in np.ndindex(*sizes))
    return reduce(lambda y, part: combine(y, part, out=y), rest, first.copy())


def max_pooling(use: Invocation) -> Array:
    return use.restored(_pooled(use, use.channels_last(), np.maximum, -math.inf))


def average_pooling(use: Invocation) -> Array:
    x = use.channels_last()
    # Padding does not count towards the mean.
    counts = _pooled(use, np.ones_like(x[:1, ..., :1]), np.add, 0)
    return use.restored(_pooled(use, x, np.add, 0) / counts)


def global_pooling(use: Invocation) -> Array:
    x, axes = use.channels_last(), tuple(range(1, use.rank + 1))
    if "Max" in use.layer.kind:
        y = x.max(axes, keepdims=True)
    elif use.rank == 1 and use.mask is not None:
        mask = use.mask[..., None]
        y = x.sum(axes, keepdims=True, where=mask) / mask.sum(axes, keepdims=True)
    else:
        # Along these axes NumPy adds one by one, which in float32 drifts on a large image.
        y = x.mean(axes, np.float64, keepdims=True)
    return use.restored(y) if use.get("keepdims") else y.reshape(len(y), -1)
