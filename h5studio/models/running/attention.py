"""Attention layers."""

import math
from functools import reduce

import numpy as np

from h5studio.models.running.activations import lowered, softmax
from h5studio.models.running.invocation import Array, Invocation, Tensor, UnfitError
from h5studio.models.running.plain import product


def _shares(use: Invocation, scores: Array, masks: list[Array], *, zeroed: bool) -> Array:
    """How much each query takes from each value. `zeroed` is for a query with all masked."""
    use.scratch_bytes += 3 * scores.nbytes
    if use.get("use_causal_mask") or use.get("causal"):
        masks = [*masks, np.tri(*scores.shape[-2:], dtype=bool)]
    if not masks:
        return softmax(scores)
    mask = reduce(np.logical_and, masks)
    exactly = use.is_keras_3 or use.get("softmax_robust_masking")
    shares = softmax(lowered(scores, mask, exactly=exactly))
    return np.where(mask, shares, 0) if zeroed else shares


def attention(use: Invocation) -> list[Tensor]:
    given = use.argument(0, "inputs")
    query, value, key = (use.floats(x) for x in (*given, given[1])[:3])
    stated = use.get("mask", [None, None])
    asks, offers = (use.mask_of(given[at], stated[at]) for at in (0, 1))
    scale = use.weights.get("scale", 1)
    if use.layer.kind == "Attention":
        scores = query @ key.swapaxes(-1, -2) * scale
    else:
        sums = query[..., :, None, :] + key[..., None, :, :]
        use.scratch_bytes = 3 * sums.nbytes
        scores = (scale * np.tanh(sums)).sum(-1)
    masks = [] if offers is None else [offers[..., None, :]]
    shares = _shares(use, scores, masks, zeroed=use.is_keras_3)
    y = shares @ value if asks is None else np.where(asks[..., None], shares @ value, 0)
    return [Tensor(y, asks), Tensor(shares)][: 1 + bool(use.get("return_attention_scores"))]


def _masks(use: Invocation, given: dict[str, Tensor]) -> list[Array]:
    """Each with the axes (rows, heads, queries, values)."""
    masks = []
    for part, tensor in given.items():
        if (mask := use.mask_of(tensor, use.get(f"{part}_mask"))) is not None:
            masks.append(mask[:, None, :, None] if part == "query" else mask[:, None, None, :])
    if (stated := use.argument(3, "attention_mask")) is not None:
        mask = use.floats(stated) != 0
        masks.append(mask if mask.ndim == 4 else np.expand_dims(mask, -3))
    if any(mask.ndim < 4 and len(mask) > 1 for mask in masks) or (
        (masks or use.get("use_causal_mask")) and given["query"].values.ndim != 3
    ):
        raise UnfitError("gets a mask for more than one axis, which is not implemented")
    return masks


def multi_head(use: Invocation) -> list[Tensor]:
    given = {part: use.argument(at, part) for at, part in enumerate(("query", "value", "key"))}
    given["key"] = given["key"] or given["value"]
    weights, rank = use.weights, given["query"].values.ndim
    stated = use.get("attention_axes", list(range(1, rank - 1)))
    axes = [range(rank)[axis] for axis in (stated if isinstance(stated, list) else [stated])]
    inner = list(range(-len(axes) - 1, -1))

    def heads(part: str) -> Array:
        """(rows, *other axes, heads, *attended axes, features)"""
        x = use.floats(given[part])
        y = product(x, weights[f"{part}/kernel"], weights.get(f"{part}/bias"))
        return np.moveaxis(y, axes, inner)

    def flat(x: Array) -> Array:
        x = x.reshape(*x.shape[: inner[0]], -1, x.shape[-1])
        return x if x.shape[-3] == count else x.repeat(count // x.shape[-3], -3)

    query, value, key = map(heads, given)
    count = query.shape[inner[0] - 1]
    use.expect("num_heads" if use.get("num_heads") else "num_query_heads", count)
    scores = flat(query) / math.sqrt(query.shape[-1]) @ flat(key).swapaxes(-1, -2)
    gives_scores = bool(use.get("return_attention_scores"))
    # Keras 3 has two ways to compute this, which differ for a query that is padding.
    zeroed = use.is_keras_3 and (gives_scores or use.get("dropout", 0) > 0)
    shares = _shares(use, scores, _masks(use, given), zeroed=zeroed)
    mixed = np.moveaxis((shares @ flat(value)).reshape(*query.shape[:-1], -1), inner, axes)
    kernel = weights["attention_output/kernel"]
    y = product(
        mixed.reshape(*mixed.shape[:-2], -1),
        kernel.reshape(-1, *kernel.shape[2:]),
        weights.get("attention_output/bias"),
    )
    shares = shares.reshape(*query.shape[:-1], *key.shape[inner[0] : -1])
    return [Tensor(y, given["query"].mask), Tensor(shares)][: 1 + gives_scores]
