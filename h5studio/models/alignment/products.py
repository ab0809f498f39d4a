"""The matrix products within each kind of layer, in one form that a regression can solve."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from h5studio.models.alignment.wiring import stored_path
from h5studio.models.running import windows
from h5studio.models.running.invocation import Array, Invocation, Tensor
from h5studio.models.running.preparing import role_of
from h5studio.models.running.table import RULES

Pick = Callable[[Array, int], Array]  # takes some places on the first so many axes
_RECURRENT_PASSES = 3


@dataclass(frozen=True, slots=True)
class Product:
    """For each group of channels, features times a matrix, plus a bias."""

    kernels: tuple[str, ...]  # paths. The matrix is these, one above the other
    bias: str  # a path, or nothing
    width: int  # of the result
    gather: Callable[[Invocation, Pick], Array]  # (places, *window, channels)
    groups: int = 1
    bias_row: int = 0
    is_transposed: bool = False
    is_last: bool = False  # the layer's output before its activation
    passes: int = 1  # more where the features depend on the matrix itself

    def features(self, use: Invocation, pick: Pick) -> Array:
        """(groups, places, features)"""
        x = self.gather(use, pick)
        x = x.reshape(len(x), -1, self.groups, x.shape[-1] // self.groups)
        return np.moveaxis(x, 2, 0).reshape(self.groups, len(x), -1)

    def matrix(self, weights: Mapping[str, Array]) -> Array:
        """(groups, features and then the bias, results)"""
        parts = [self._turned(weights[path]).reshape(-1, self.width) for path in self.kernels]
        bias = weights[self.bias] if self.bias else np.zeros(self.width, parts[0].dtype)
        whole = np.vstack([*parts, bias.reshape(-1, self.width)[self.bias_row]])
        return whole.reshape(len(whole), self.groups, -1).swapaxes(0, 1)

    def weights(self, matrix: Array, old: Mapping[str, Array]) -> dict[str, Array]:
        """The reverse of `matrix`."""
        rest, found = matrix.swapaxes(0, 1).reshape(-1, self.width), {}
        for path in self.kernels:
            own, rest = np.split(rest, [old[path].size // self.width])
            found[path] = self._turned(own.reshape(self._turned(old[path]).shape)).copy()
        if self.bias:
            found[self.bias] = old[self.bias].copy()
            found[self.bias].reshape(-1, self.width)[self.bias_row] = rest[0]
        return found

    def _turned(self, kernel: Array) -> Array:
        return kernel.swapaxes(-1, -2) if self.is_transposed else kernel


def paths_of(use: Invocation) -> dict[str, str]:
    """By role; none if they are not stored as the layer uses them, as in Keras 1."""
    held = {role_of(use.layer, weight): weight for weight in use.layer.weights}
    if any(use.weights[role].shape != weight.shape for role, weight in held.items()):
        return {}
    return {role: stored_path(weight) for role, weight in held.items()}


def products_of(use: Invocation) -> Iterator[Product]:
    """In the order in which they feed each other."""
    kind, paths = use.layer.kind, paths_of(use)
    if not paths or (use.keras < (2,) and use.is_channels_first):
        return
    bias = paths.get("bias", "")

    def of(role: str, gather: Any, **more: Any) -> Product:
        more = {"bias": bias, "width": use.weights[role].shape[-1], **more}
        return Product((paths[role],), gather=gather, **more)

    if "depthwise_kernel" in paths:
        *_, channels, multiplier = use.weights["depthwise_kernel"].shape
        is_last = "pointwise_kernel" not in paths
        own = {"width": channels * multiplier, "bias": bias * is_last, "is_last": is_last}
        yield of("depthwise_kernel", _patches, groups=channels, **own)
        if not is_last:
            yield of("pointwise_kernel", _filtered, is_last=True)
    elif kind == "Dense":
        yield of("kernel", lambda use, pick: _rows(use.x, pick), is_last=True)
    elif kind.endswith("Transpose"):
        width = use.weights["kernel"].shape[-2]
        yield of("kernel", _spread, width=width, is_transposed=True, is_last=True)
    elif kind in ("Conv1D", "Conv2D", "Conv3D"):
        yield of("kernel", _patches, groups=use.get("groups", 1), is_last=True)
    elif kind == "GRU":
        # Its reset gate stands between the two products.
        yield of("kernel", lambda use, pick: _rows(use.x, pick))
        late = {"bias_row": 1} if use.get("reset_after") else {"bias": ""}
        yield of("recurrent_kernel", partial(_steps, False), passes=_RECURRENT_PASSES, **late)
    elif kind in ("LSTM", "SimpleRNN"):
        both = of("kernel", partial(_steps, True), passes=_RECURRENT_PASSES)
        yield replace(both, kernels=(paths["kernel"], paths["recurrent_kernel"]))
    elif "query/kernel" in paths:
        for part, first in (("query", 1), ("key", 1), ("value", 1), ("attention_output", 2)):
            width = math.prod(use.weights[f"{part}/kernel"].shape[first:])
            gather = _attended if first == 2 else partial(_argument, part)
            yield of(f"{part}/kernel", gather, bias=paths.get(f"{part}/bias", ""), width=width)


def _rows(x: Array, pick: Pick) -> Array:
    return pick(x, x.ndim - 1)


def _patches(use: Invocation, pick: Pick) -> Array:
    return pick(windows.patches(use), use.rank + 1)


def _filtered(use: Invocation, pick: Pick) -> Array:
    alone = replace(use, weights={"depthwise_kernel": use.weights["depthwise_kernel"]})
    return _rows(use.channels_last(windows.depthwise(alone)), pick)


def _spread(use: Invocation, pick: Pick) -> Array:
    """The layer itself, run on the numbers of the cells, shows which cell each tap brings where."""
    x, window = use.channels_last(), use.weights["kernel"].shape[:-2]
    cells, taps = x.reshape(-1, x.shape[-1]), math.prod(window)
    numbers = np.arange(1.0, len(cells) + 1).reshape(*x.shape[:-1], 1)
    marking = replace(
        use,
        args=(Tensor(use.restored(numbers)),),
        keywords={"filters": taps},
        weights={"kernel": np.eye(taps).reshape(*window, taps, 1)},
        dtype=np.dtype("f8"),
    )
    sources = _rows(use.channels_last(windows.transposed(marking)), pick).astype(int)
    return np.where(sources[..., None] > 0, cells[sources - 1], 0)


def _steps(with_inputs: bool, use: Invocation, pick: Pick) -> Array:
    """The state before each step."""
    whole = replace(use, keywords={**use.keywords, "return_sequences": True})
    after = RULES[use.layer.kind].function(whole)[0].values
    before = np.concatenate([np.zeros_like(after[:, :1]), after[:, :-1]], 1)
    x = use.x[:, ::-1] if use.get("go_backwards") else use.x
    return np.hstack([_rows(part, pick) for part in ([x, before] if with_inputs else [before])])


def _argument(part: str, use: Invocation, pick: Pick) -> Array:
    given = use.argument(("query", "value", "key").index(part), part) or use.argument(1, "value")
    return _rows(use.floats(given), pick)


def _attended(use: Invocation, pick: Pick) -> Array:
    """What the heads give, seen through an output kernel that changes nothing."""
    heads, features = use.weights["attention_output/kernel"].shape[:2]
    same = np.eye(heads * features, dtype=use.dtype).reshape(heads, features, -1)
    weights = {**use.weights, "attention_output/kernel": same}
    weights.pop("attention_output/bias", None)
    return _rows(RULES[use.layer.kind].function(replace(use, weights=weights))[0].values, pick)
