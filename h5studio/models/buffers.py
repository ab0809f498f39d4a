"""Counters, indices and masks that a framework saves among the weights, and never trains."""

import re

from h5studio.core.records import Family, Node

_COUNTER = re.compile(
    r"_?(\w+_)?(steps?|epochs?|iter|iterations?|counter|updates|averaged|seed|version)"
)
_INDEX = re.compile(r"\w+_(ids|index)|(\w+_)?(seed|rng)(_state)?|table-(keys|values)")
_TABLE = re.compile(r"_?(inv_freq|(cos|sin)_cached|masked_bias|float_tensor)")
_MASK = re.compile(r"_?(causal|attn?|attention|future|subsequent|src|tgt|look_ahead)_mask|tril")
_ATTENTION = re.compile(r"(attn|attention)$", re.IGNORECASE)


def is_buffer(node: Node, layer: str, role: str) -> bool:
    """Only for a model: a data file may well hold `input_ids`."""
    shape, is_float = node.shape or (), node.type and node.type.family is Family.FLOAT
    if node.count == 1 and _COUNTER.fullmatch(role):
        return not is_float or role in ("step", "epoch")  # a `time_step` may be trained
    # GPT-2 calls its causal mask `attn.bias`.
    is_square = len(shape) >= 2 and node.count == shape[-1] ** 2 == shape[-2] ** 2
    return bool(
        (is_square and role == "bias" and len(shape) == 4 and _ATTENTION.search(layer))
        or (is_square and role == "mask")
        or (node.type and node.type.family is Family.BOOL)
        or (not is_float and _INDEX.fullmatch(role))
        or _TABLE.fullmatch(role)
        or _MASK.fullmatch(role)
    )
