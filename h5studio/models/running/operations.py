"""Keras 3's operations and Keras 2's TFOpLambda. A function's parameters are its settings."""

from collections.abc import Callable
from typing import Any

import numpy as np

from h5studio.models.running import activations
from h5studio.models.running.invocation import Array, Invocation, Tensor, axes_within_rows
from h5studio.models.running.plain import unit_length

# What describes the layer, and not the operation.
ABOUT_THE_LAYER = ("name", "trainable", "dtype", "function", "node_def", "constants")


def _unary(function: Callable[[Any], Any]) -> Callable[..., Any]:
    return lambda x: function(x)


def _binary(function: np.ufunc) -> Callable[..., Any]:
    return lambda x, y: function(x, y)


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    def reduced(x: Array, axis: Any = None, keepdims: bool = False) -> Any:
        return function(x, axes_within_rows(axis, x.ndim), keepdims=bool(keepdims))

    return reduced


def _extreme(function: Callable[..., Any]) -> Callable[..., Any]:
    def reduced(x: Array, axis: Any = None, keepdims: bool = False, initial: Any = None) -> Any:
        start = {} if initial is None else {"initial": initial}
        return function(x, axes_within_rows(axis, x.ndim), keepdims=bool(keepdims), **start)

    return reduced


def _along_axis(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, axis=None: function(x, axes_within_rows(-1 if axis is None else axis, x.ndim))


def _get_item(x: Array, key: Any) -> Any:
    def index(item: Any) -> Any:
        return slice(item["start"], item["stop"], item["step"]) if isinstance(item, dict) else item

    return x[tuple(map(index, key)) if isinstance(key, list) else index(key)]


def _clip(
    x: Array,
    x_min: Any = None,
    x_max: Any = None,
    clip_value_min: Any = None,
    clip_value_max: Any = None,
) -> Any:
    return np.clip(np.clip(x, x_min, x_max), clip_value_min, clip_value_max)


def _matmul(a: Array, b: Array, transpose_a: bool = False, transpose_b: bool = False) -> Any:
    return (a.swapaxes(-1, -2) if transpose_a else a) @ (
        np.swapaxes(b, -1, -2) if transpose_b else b
    )


def _split(
    x: Array, indices_or_sections: Any = None, axis: int = 0, num_or_size_splits: Any = None
) -> Any:
    """Keras gives the places of the cuts, and TensorFlow the sizes of the pieces."""
    cuts = num_or_size_splits or indices_or_sections
    if isinstance(num_or_size_splits, list):
        rest = x.shape[axis] - sum(cuts) - 1
        cuts = np.cumsum([rest if size == -1 else size for size in cuts])[:-1]
    return np.split(x, cuts, *axes_within_rows(axis, x.ndim))


def _pad(
    x: Array,
    pad_width: Any = None,
    mode: str = "constant",
    constant_values: Any = None,
    paddings: Any = None,
) -> Any:
    fill = {"constant_values": constant_values or 0} if mode.lower() == "constant" else {}
    return np.pad(x, paddings if pad_width is None else pad_width, mode.lower(), **fill)  # type: ignore[call-overload]


def _cast(x: Array, dtype: str) -> Array:
    return x.astype(dtype)


def _leaky_relu(x: Array, negative_slope: float = 0.2, alpha: float | None = None) -> Array:
    return activations.leaky_relu(x, negative_slope if alpha is None else alpha)


def _l2_normalize(x: Array, axis: Any = None, epsilon: float = 1e-12) -> Any:
    return unit_length(x, axes_within_rows(axis, x.ndim), epsilon)


def _normalize(x: Array, *, order: int, axis: Any = -1, epsilon: float | None = None) -> Any:
    lengths = np.linalg.vector_norm(
        x, axis=axes_within_rows(axis, x.ndim), keepdims=True, ord=order
    )
    return x / np.maximum(lengths, epsilon or 1e-7)


_UNARY = "absolute negative sign exp expm1 log log1p sqrt square sin cos floor ceil logical_not"
_BINARY = (
    "add subtract multiply divide power maximum minimum equal not_equal less less_equal greater "
    "greater_equal logical_and logical_or"
)
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _unary(function) for name, function in activations.FUNCTIONS.items()},
    **{name: _unary(getattr(np, name)) for name in _UNARY.split()},
    **{name: _binary(getattr(np, name)) for name in _BINARY.split()},
    **{name: _reduction(getattr(np, name)) for name in ("any", "all")},
    **{name: _extreme(getattr(np, name)) for name in ("max", "min")},
    **{name: _reduction(getattr(np, name)) for name in ("sum", "mean", "prod", "std", "var")},
    "variance": _reduction(np.var),
    "identity": lambda x: x,
    "stop_gradient": lambda x: x,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "softmax": _along_axis(activations.softmax),
    "log_softmax": _along_axis(activations.log_softmax),
    "gelu": activations.gelu,
    "elu": activations.elu,
    "leaky_relu": _leaky_relu,
    "l2_normalize": _l2_normalize,
    "normalize": _normalize,
    "clip": _clip,
    "cast": _cast,
    "where": lambda condition, x, y: np.where(condition, x, y),
    "matmul": _matmul,
    "shape": lambda x, out_type=None: np.array(x.shape),
    "reshape": lambda x, newshape: np.reshape(x, newshape),
    "transpose": lambda x, axes=None, conjugate=False: np.transpose(x, axes),
    "swapaxes": lambda x, axis1, axis2: np.swapaxes(x, axis1, axis2),
    "expand_dims": lambda x, axis: np.expand_dims(x, axis),
    "squeeze": lambda x, axis=None: x.squeeze(
        axes_within_rows(axis or [at for at in range(1, x.ndim) if x.shape[at] == 1], x.ndim)
    ),
    "concatenate": lambda xs, axis=0: np.concatenate(xs, axis),
    "stack": lambda xs, axis=0: np.stack(xs, axis),
    "zeros_like": lambda x: np.zeros_like(x),
    "ones_like": lambda x: np.ones_like(x),
    "get_item": _get_item,
    "split": _split,
    "pad": _pad,
}
OPERATIONS = {f"op.{name}": function for name, function in _FUNCTIONS.items()}


def settings_of(kind: str, options: Any, keywords: Any) -> dict[str, Any]:
    """Keras 3 keeps an operation's settings in its configuration, and Keras 2 in the call."""
    own = {name: value for name, value in options.items() if name not in ABOUT_THE_LAYER}
    typed = {"dtype": options.get("dtype")} if kind == "op.cast" else {}
    return {**typed, **own, **keywords}


def _values(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_values(item) for item in value]
    if isinstance(value, dict):
        return {key: _values(item) for key, item in value.items()}
    return value.values if isinstance(value, Tensor) else value


def operation(use: Invocation) -> Any:
    settings = settings_of(use.layer.kind, use.layer.options, use.keywords)
    y = OPERATIONS[use.layer.kind](*_values(use.args), **_values(settings))
    if use.layer.kind in ("op.zeros_like", "op.ones_like") and "function" not in use.layer.options:
        return y.astype(use.layer.options.get("dtype") or y.dtype)
    return y
