"""Layers that take one tensor and slide no window: products, normalisations and reshaping."""

from typing import Any

import numpy as np

from h5studio.models.running.invocation import Array, Invocation, Tensor, UnfitError

_LEAST_DEVIATION = 1e-7


def product(x: Array, kernel: Array, bias: Array | None = None) -> Array:
    if x.shape[-1] != len(kernel) or x.ndim < 2:
        got = x.shape[-1] if x.ndim > 1 else "none"
        raise UnfitError(f"needs {len(kernel)} values along the last axis, and gets {got}")
    y: Array = (x.reshape(-1, len(kernel)) @ kernel.reshape(len(kernel), -1)).reshape(
        *x.shape[:-1], *kernel.shape[1:]
    )
    if bias is not None:
        y += bias
    return y


def dense(use: Invocation) -> Array:
    use.expect("units", use.weights["kernel"].shape[-1])
    return product(use.x, use.weights["kernel"], use.weights.get("bias"))


def einsum_dense(use: Invocation) -> Any:
    y = np.einsum(use.get("equation"), use.x, use.weights["kernel"], optimize=True)
    return y + use.weights.get("bias", 0)


def embedding(use: Invocation) -> Tensor:
    given, table = use.first.values, use.weights["embeddings"]
    use.expect("output_dim", table.shape[-1])
    numbers = given.astype(np.intp)
    wrong = given[(numbers != given) | (numbers < 0) | (numbers >= len(table))]
    if wrong.size:
        raise UnfitError(f"needs whole numbers from 0 to {len(table) - 1}, and gets {wrong[0]:g}")
    return Tensor(table[numbers], numbers != 0 if use.get("mask_zero") else None)


def masking(use: Invocation) -> Tensor:
    mask = (use.x != use.get("mask_value", 0)).any(-1)
    return Tensor(np.where(mask[..., None], use.x, 0), mask)


def _along(values: Any, x: Array, axes: tuple[int, ...]) -> Any:
    """Values for each place on these axes, shaped to broadcast against `x`."""
    shape = [size if axis in axes else 1 for axis, size in enumerate(x.shape)]
    if np.size(values) not in (1, np.prod(shape)):
        raise UnfitError(f"has weights for {np.size(values)} channels, and gets {np.prod(shape)}")
    return values if np.size(values) == 1 and not np.ndim(values) else np.reshape(values, shape)


def _scaled(use: Invocation, y: Array) -> Any:
    gamma, beta = use.weights.get("gamma", 1), use.weights.get("beta", 0)
    return y * _along(gamma, y, use.axes()) + _along(beta, y, use.axes())


def _standardized(use: Invocation, x: Array, axes: tuple[int, ...]) -> Any:
    centred = x - x.mean(axes, np.float64, keepdims=True).astype(x.dtype)
    variance = np.square(centred).mean(axes, np.float64, keepdims=True)
    return centred / np.sqrt(variance + use.get("epsilon", 1e-3)).astype(x.dtype)


def batch_normalization(use: Invocation) -> Any:
    x, weights = use.x, use.weights
    scale = weights.get("gamma", 1) / np.sqrt(weights["moving_variance"] + use.get("epsilon", 1e-3))
    shift = weights.get("beta", 0) - weights["moving_mean"] * scale
    y = np.multiply(x, _along(scale, x, use.axes()), out=use.out)
    y += _along(shift, x, use.axes())
    return y


def layer_normalization(use: Invocation) -> Any:
    return _scaled(use, _standardized(use, use.x, use.axes()))


def group_normalization(use: Invocation) -> Any:
    if use.mask is not None and not use.is_keras_3:
        raise UnfitError("gets a mask, which is not implemented for it")
    (axis,) = use.axes()
    x = np.moveaxis(use.x, axis, -1)
    groups = x.shape[-1] if use.get("groups") == -1 else use.get("groups", 32)
    y = _standardized(use, x.reshape(len(x), -1, groups, x.shape[-1] // groups), (1, 3))
    return _scaled(use, np.moveaxis(y.reshape(x.shape), -1, axis))


def rms_normalization(use: Invocation) -> Any:
    x, axes = use.x, use.axes()
    mean_square = np.square(x).mean(axes, keepdims=True)
    return x / np.sqrt(mean_square + use.get("epsilon", 1e-6)) * use.weights["scale"]


def unit_length(x: Array, axes: Any, least_square: float) -> Any:
    return x / np.sqrt(np.maximum(np.square(x).sum(axes, keepdims=True), least_square))


def unit_normalization(use: Invocation) -> Any:
    return unit_length(use.x, use.axes(), 1e-24 if use.is_keras_3 else 1e-12)


def normalization(use: Invocation) -> Any:
    x, axes = use.x, use.axes([])
    mean, variance = (
        _along(use.floats(use.get(role, use.weights.get(role))).squeeze(), x, axes)
        for role in ("mean", "variance")
    )
    deviation = np.maximum(np.sqrt(variance), _LEAST_DEVIATION)
    return mean + x * deviation if use.get("invert") else (x - mean) / deviation


def rescaling(use: Invocation) -> Any:
    return use.x * use.floats(use.get("scale")) + use.floats(use.get("offset", 0))


def flatten(use: Invocation) -> Array:
    x = use.first.values
    return (np.moveaxis(x, 1, -1) if use.is_channels_first and x.ndim > 1 else x).reshape(
        len(x), -1
    )


def _borders(use: Invocation, setting: str) -> list[Any]:
    sides = [use.get(setting)] if use.rank == 1 else use.each(setting)
    if len(sides) == 2 * use.rank:  # Keras 1 lists top, bottom, left and right
        return [sides[at : at + 2] for at in range(0, len(sides), 2)]
    return [side if isinstance(side, list) else [side, side] for side in sides]


def zero_padding(use: Invocation) -> Array:
    return use.restored(np.pad(use.channels_last(), [(0, 0), *_borders(use, "padding"), (0, 0)]))


def _cropped(use: Invocation, borders: list[Any]) -> Array:
    x = use.channels_last()
    kept = [slice(a, size - b) for (a, b), size in zip(borders, x.shape[1:-1], strict=True)]
    if any(not 0 <= part.start < part.stop for part in kept) or np.min(borders) < 0:
        raise UnfitError("gets less than it crops")
    return use.restored(x[:, *kept])


def cropping(use: Invocation) -> Array:
    return _cropped(use, _borders(use, "cropping"))


def center_crop(use: Invocation) -> Array:
    spare = np.subtract(use.channels_last().shape[1:3], (use.get("height"), use.get("width")))
    return _cropped(use, [(total // 2, total - total // 2) for total in spare])


def _resized(use: Invocation, lengths: Any, method: str) -> Array:
    """Each new cell takes the value at its centre."""
    x = use.channels_last()
    for axis, length in enumerate(lengths, 1):
        old = x.shape[axis]
        centres = (np.arange(length, dtype="f4") + 0.5) * (np.float32(old) / np.float32(length))
        if method == "nearest":
            x = x.take(centres.astype(int), axis, mode="clip")
            continue
        share, low = np.modf(np.maximum(centres - 0.5, 0))
        before, after = (x.take(low.astype(int) + step, axis, mode="clip") for step in (0, 1))
        x = before + (after - before) * _along(share, before, (axis,))
    return use.restored(x)


def up_sampling(use: Invocation) -> Array:
    lengths = np.multiply(use.channels_last().shape[1:-1], use.each("size", 2))
    return _resized(use, lengths, use.get("interpolation", "nearest"))


def resizing(use: Invocation) -> Array:
    return _resized(use, (use.get("height"), use.get("width")), use.get("interpolation"))
