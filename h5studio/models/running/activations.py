"""Activation functions, and the layers that are only that."""

from collections.abc import Callable
from typing import Any

import numpy as np

from h5studio.models.records import Layer
from h5studio.models.running.invocation import Array, Invocation, Tensor, UnfitError

MASKED_SCORE = -1e9


def sigmoid(x: Array) -> Array:
    y: Array = np.exp(-x)
    y += 1
    return np.reciprocal(y, out=y)


def softmax(x: Array, axis: Any = -1) -> Array:
    y: Array = np.exp(x - x.max(axis, keepdims=True))
    y /= y.sum(axis, keepdims=True)
    return y


def log_softmax(x: Array, axis: Any = -1) -> Any:
    x = x - x.max(axis, keepdims=True)
    return x - np.log(np.exp(x).sum(axis, keepdims=True))


def gelu(x: Array, approximate: bool = False) -> Any:
    if approximate:
        return x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x * x * x))) / 2
    from scipy.special import ndtr

    return x * ndtr(x)


def elu(x: Array, alpha: float = 1.0) -> Array:
    return np.where(x > 0, x, alpha * np.expm1(x))


def leaky_relu(x: Array, negative_slope: Any = 0.2) -> Array:
    return np.where(x > 0, x, x * negative_slope)


def _hard_sigmoid(x: Array) -> Any:
    return np.clip(x / 6 + 0.5, 0, 1)


FUNCTIONS: dict[str, Callable[[Array], Any]] = {
    "linear": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "leaky_relu": leaky_relu,
    "elu": elu,
    "celu": elu,
    "selu": lambda x: 1.0507009873554805 * elu(x, 1.6732632423543772),
    "gelu": gelu,
    "sigmoid": sigmoid,
    "hard_sigmoid": _hard_sigmoid,
    "log_sigmoid": lambda x: -np.logaddexp(-x, 0),
    "tanh": np.tanh,
    "hard_tanh": lambda x: np.clip(x, -1, 1),
    "tanh_shrink": lambda x: x - np.tanh(x),
    "softplus": lambda x: np.logaddexp(x, 0),
    "softsign": lambda x: x / (1 + np.abs(x)),
    "squareplus": lambda x: (x + np.sqrt(x * x + 4)) / 2,
    "mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "exponential": np.exp,
    "log_softmax": log_softmax,
    **dict.fromkeys(("softmax", "softmax_v2"), softmax),
    **dict.fromkeys(("silu", "swish"), lambda x: x * sigmoid(x)),
    **dict.fromkeys(("hard_silu", "hard_swish"), lambda x: x * _hard_sigmoid(x)),
}


def activated(use: Invocation, x: Array, setting: str = "activation", out: Any = None) -> Any:
    """`x` after the layer's activation, which may be written to `out`."""
    name = use.get(setting, "linear")
    if isinstance(name, Layer):
        return use.apply(name, (Tensor(x),), {})[0].values
    if name == "relu":
        return np.maximum(x, 0, out=out)
    if name == "hard_sigmoid" and not use.is_keras_3:
        return np.clip(0.2 * x + 0.5, 0, 1)
    return FUNCTIONS[name](x)


def relu_layer(use: Invocation) -> Any:
    x, most = use.x, use.get("max_value")
    slope, threshold = use.get("negative_slope", 0), use.get("threshold", 0)
    if not slope and not threshold:
        return np.clip(x, 0, most, out=use.out)
    y = np.where(x > threshold, x, 0)
    return (y if most is None else np.clip(y, 0, most)) + slope * np.minimum(x - threshold, 0)


def softmax_layer(use: Invocation) -> Array:
    x, mask = use.x, use.mask_of(use.first, use.argument(1, "mask"))
    if mask is None:
        return softmax(x, use.axes())
    if mask.ndim != x.ndim:
        raise UnfitError("gets a mask that has not the axes of its input")
    if use.is_keras_3:
        return np.where(mask, softmax(np.where(mask, x, MASKED_SCORE), use.axes()), 0)
    return softmax(lowered(x, mask, exactly=use.get("robust_masking")), use.axes())


def lowered(scores: Array, mask: Array, *, exactly: bool) -> Array:
    """Keras 2 adds to a masked score, which shows only where all of them are masked."""
    return np.where(mask, scores, MASKED_SCORE if exactly else scores + MASKED_SCORE)
