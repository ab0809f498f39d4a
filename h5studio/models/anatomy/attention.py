"""The heads of attention: in Keras's axes, or side by side in the rows of a Linear."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from h5studio.core.attribute_names import FOLDER_CONFIG
from h5studio.core.text import counted
from h5studio.models.anatomy.records import (
    INPUTS,
    UNITS,
    Anatomy,
    Part,
    Sheet,
    Sort,
    equal_parts,
    sheet_of,
)
from h5studio.models.anatomy.simple import has_inputs_first, last_name, linear
from h5studio.models.records import Layer, Model, Weight

QUERY, KEY, VALUE, OUTPUT, PACKED = "query", "key", "value", "output", "packed"
_BLOCK = r"\w*(?:attn|attention)[0-9]*"
_NAMES = {
    QUERY: r"query(_proj)?|q(_proj|_lin|_attn)?|wq|to_q",
    KEY: r"key(_proj)?|k(_proj|_lin)?|wk|to_k",
    VALUE: r"value(_proj)?|v(_proj|_lin)?|wv|to_v",
    OUTPUT: r"(o|out|c)_proj|o|wo|out_lin|proj|output|(output[./])?dense|to_out[./]0",
    PACKED: r"c_attn|qkv(_proj)?|query_key_value|Wqkv",
}
_PROJECTIONS = {
    use: re.compile(rf"(?i)(.*(?:attn|attention)[0-9]*(?:[./]self)?)[./_](?:{names})")
    for use, names in _NAMES.items()
}
_COUNTS = ("num_attention_heads", "n_head", "num_heads", "n_heads", "attention_heads")
_WIDTHS = ("hidden_size", "d_model", "n_embd", "dim")
# How a model type packs query, key and value. With the same names, others do it otherwise.
_ONE_AFTER_ANOTHER = ("gpt2", "openai-gpt", "phi3", "modernbert", "mpt")
_HEAD_BY_HEAD = ("gpt_neox", "bloom")
_GGUF = {
    "attention.head_count": "num_attention_heads",
    "attention.key_length": "head_dim",
    "attention.value_length": "v_head_dim",
    "embedding_length": "hidden_size",
}
_MOST_HEADS = 1024
_BY_HEAD = "units by head"


def is_attention_block(name: str) -> bool:
    """Whether this is the name of a module that holds the projections of one attention."""
    return bool(re.search(rf"(?i)(^|[./]){_BLOCK}([./]self)?$", name))


def attention(model: Model, layer: Layer, heads: int) -> Anatomy | None:
    if sheets := list(_keras_sheets(layer)):
        return Anatomy(Sort.ATTENTION, tuple(sheets))
    if _is_multihead(layer):
        return _multihead(model, layer, heads)
    weight = layer.weight("weight")
    use, block = _projection(layer)
    if layer.name.endswith(".out_proj") and (owner := layer.name.removesuffix(".out_proj")):
        is_multihead = any(x.name == owner and _is_multihead(x) for x in model.layers)
        use = OUTPUT if is_multihead else use
    if not use or weight is None or len(weight.shape) != 2 or not weight.count:
        return None
    side = int(has_inputs_first(model, layer))  # of the outputs
    tensors = [(weight, side), *((x, 1) for x in layer.weights if x.role == "bias")]
    config = _config_for(model, layer.name)
    if use == PACKED:
        found = _packed(layer, tensors, config, heads)
        note = "How this model packs query, key and value is not known."
        return found or replace(linear(model, layer), notes=(note,))
    side = 1 - side if use == OUTPUT else side
    size = weight.shape[side]
    queries = size if use in (QUERY, OUTPUT) else _query_size(model, block) or size
    split = _split(config, layer.name, queries, heads)
    parts = split.parts(size, is_shared=use in (KEY, VALUE))
    if use == OUTPUT:
        sheets = [_sheet(weight, side, OUTPUT, parts, UNITS, "inputs by head")]
        sheets += [replace(sheet_of(x, UNITS), title="output bias") for x, _ in tensors[1:]]
    else:
        sheets = [_sheet(x, at, use, parts) for x, at in tensors]
    return Anatomy(Sort.ATTENTION, tuple(sheets), (split.note,), split.is_open)


def _keras_sheets(layer: Layer) -> Iterator[Sheet]:
    query = layer.weight("query/kernel")
    if query is None or len(query.shape) != 3 or query.shape[1] > _MOST_HEADS:
        return
    for weight in layer.weights:
        use, shape = weight.role.partition("/")[0], weight.shape
        title = weight.role.replace("/", " ").removeprefix("attention_")
        is_output = use == "attention_output"
        if not (is_output or use in (QUERY, KEY, VALUE)):
            continue
        if weight.base_role == "kernel" and len(shape) == 3 and is_output:
            parts = _heads(shape[0], shape[1], query.shape[1])
            yield Sheet(weight, title, ("heads", "head units", UNITS), 2, parts, 0)
        elif weight.base_role == "bias" and is_output:
            yield replace(sheet_of(weight, UNITS), title=title)
        elif (weight.base_role, len(shape)) in (("kernel", 3), ("bias", 2)):
            parts, cut = _heads(shape[-2], shape[-1], query.shape[1]), len(shape) - 2
            axes = (INPUTS, "heads", "head units")[1 - cut :]
            yield Sheet(weight, title, axes, cut, parts, is_curves=not cut)


def _heads(count: int, width: int, queries: int, start: int = 0, step: int = 0) -> tuple[Part, ...]:
    """With grouped queries, a head of keys or values is named for those that share it."""
    if not 0 < count <= queries or queries % count:
        return ()
    each = queries // count
    names = (
        f"heads {at}–{at + each - 1}" if each > 1 else f"head {at}"
        for at in range(0, queries, each)
    )
    return equal_parts([*names], width, start, step)


@dataclass(frozen=True, slots=True)
class _Split:
    heads: int
    width: int
    note: str
    is_open: bool = False

    def parts(self, size: int, start: int = 0, *, is_shared: bool = False) -> tuple[Part, ...]:
        if not self.heads or size % self.width:
            return ()
        count = size // self.width
        return (
            _heads(count, self.width, self.heads, start) if is_shared or count == self.heads else ()
        )


def _number(config: Mapping[str, Any], *keys: str) -> int:
    return next(
        (config[key] for key in keys if type(config.get(key)) is int and config[key] > 0), 0
    )


def _stated(config: Mapping[str, Any], name: str) -> tuple[int, int]:
    """The number of query heads and the width of one, or zeros."""
    own = [f"{side}_attention_heads" for side in ("decoder", "encoder") if f"{side}." in name]
    heads = 0 if config.get("pruned_heads") else _number(config, *own[:1], *_COUNTS)
    width = _number(config, "head_dim", "d_kv") or _number(config, *_WIDTHS) // (heads or 1)
    is_even = _number(config, "v_head_dim") in (0, width)
    return (heads, width) if is_even and heads <= _MOST_HEADS else (0, 0)


def _split(config: Mapping[str, Any], name: str, queries: int, given: int) -> _Split:
    heads, width = _stated(config, name)
    if heads * width == queries:
        return _Split(heads, width, f"{counted(heads, 'head')} of {width}, as configured.")
    if not given:
        return _Split(0, 0, "The file does not give the number of heads. Set it above.", True)
    if queries % given:
        return _Split(0, 0, f"{queries:,} units cannot be {given:,} equal heads.", True)
    width = queries // given
    return _Split(given, width, f"{counted(given, 'head')} of {width}, as you set.", True)


def _config_for(model: Model, name: str) -> Mapping[str, Any]:
    """A model of several towers has settings for each. None are given if it is unclear whose."""
    config = dict(model.documents).get(FOLDER_CONFIG)
    if not isinstance(config, dict):
        stated = ((key.partition(".")[2], size) for key, size in model.sizes.items())
        return {_GGUF[key]: size for key, size in stated if key in _GGUF}
    towers = {
        key.removesuffix("_config"): inner
        for key, inner in config.items()
        if isinstance(inner, dict) and any(re.search("heads?$", setting) for setting in inner)
    }
    words = re.split(r"[./_]", name.replace("language", "text").replace("visual", "vision"))
    return next((towers[word] for word in words if word in towers), {} if towers else config)


def _projection(layer: Layer) -> tuple[str, str]:
    """What it projects, and the name of its attention."""
    found = ((use, names.fullmatch(layer.name)) for use, names in _PROJECTIONS.items())
    return next(((use, match[1]) for use, match in found if match), ("", ""))


def _query_size(model: Model, block: str) -> int:
    for layer in model.layers:
        if layer.name.startswith(block) and _projection(layer) == (QUERY, block):
            weight = layer.weight("weight")
            return weight.shape[0] if weight and weight.shape else 0
    return 0


def _sheet(
    weight: Weight,
    side: int,
    use: str,
    parts: tuple[Part, ...],
    other: str = INPUTS,
    own: str = _BY_HEAD,
) -> Sheet:
    if len(weight.shape) == 1:
        fits = not parts or parts[-1].span.stop <= weight.count
        return replace(sheet_of(weight, own), title=f"{use} bias", parts=parts * fits)
    sheet = sheet_of(weight, *((other, own) if side else (own, other)))
    return replace(sheet, title=f"{use} weight", parts=parts, side=side)


def _packed(
    layer: Layer, tensors: list[tuple[Weight, int]], config: Mapping[str, Any], heads: int
) -> Anatomy | None:
    weight, side = tensors[0]
    total, inputs = weight.shape[side], weight.shape[1 - side]
    kind = config.get("model_type")
    is_vit = str(config.get("architecture")).startswith(("vit_", "deit", "beit", "swin"))  # timm
    is_gpt = last_name(layer) == "c_attn" and not config
    if not (is_vit or is_gpt or kind in (*_ONE_AFTER_ANOTHER, *_HEAD_BY_HEAD)):
        return None
    count, width = _stated(config, layer.name)
    queries = count * width or inputs
    keys = _number(config, "num_key_value_heads") * width or queries
    if total != queries + 2 * keys or (kind in _HEAD_BY_HEAD and count * width * 3 != total):
        return None
    split = _split(config, layer.name, queries, heads)
    return _unpacked(tensors, split, queries, keys, is_mixed=kind in _HEAD_BY_HEAD)


def _unpacked(
    tensors: list[tuple[Weight, int]], split: _Split, queries: int, keys: int, *, is_mixed: bool
) -> Anatomy:
    sheets = []
    shares = ((QUERY, 0, queries), (KEY, queries, keys), (VALUE, queries + keys, keys))
    tensors = [(x, side) for x, side in tensors if queries + 2 * keys in x.shape]
    for place, (use, start, size) in enumerate(shares):
        parts = split.parts(size, start, is_shared=True) or equal_parts(["all heads"], size, start)
        if is_mixed:
            parts = _heads(
                split.heads, split.width, split.heads, place * split.width, 3 * split.width
            )
        sheets += [_sheet(weight, side, use, parts) for weight, side in tensors]
    name = "query, key, value of each head" if is_mixed else "query, key, value units"
    stored = {x.path: _sheet(x, side, "", (), own=name).axes for x, side in tensors}
    return Anatomy(Sort.ATTENTION, tuple(sheets), (split.note,), split.is_open, stored)


def _is_multihead(layer: Layer) -> bool:
    return any(layer.weight(role) for role in ("in_proj_weight", "q_proj_weight"))


def _multihead(model: Model, layer: Layer, heads: int) -> Anatomy | None:
    """PyTorch's MultiheadAttention, which packs its weights unless their inputs differ."""
    first = layer.weight("in_proj_weight") or layer.weight("q_proj_weight")
    if first is None or len(first.shape) != 2 or not first.count:
        return None
    size = first.shape[1]
    split = _split(_config_for(model, layer.name), layer.name, size, heads)
    packed = [(x, int(len(x.shape) == 1)) for x in layer.weights if x.role.startswith("in_proj_")]
    found = _unpacked(packed, split, size, size, is_mixed=False)
    apart = (
        _sheet(weight, 0, use, split.parts(size))
        for use in (QUERY, KEY, VALUE)
        if (weight := layer.weight(f"{use[0]}_proj_weight")) and weight.shape[:-1] == (size,)
    )
    return replace(found, sheets=(*apart, *found.sheets))
