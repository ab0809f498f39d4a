"""Keras's vocabulary: layer classes, the parts of a layer, and what each variable is for."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from h5studio.core.records import Family, Node
from h5studio.models.records import Layer, Layout, Use, Weight

_DIMENSIONAL = (
    "Conv{}D Conv{}DTranspose ConvLSTM{}D DepthwiseConv{}D SeparableConv{}D LocallyConnected{}D "
    "MaxPooling{}D AveragePooling{}D GlobalMaxPooling{}D GlobalAveragePooling{}D UpSampling{}D "
    "ZeroPadding{}D Cropping{}D SpatialDropout{}D"
)
_OTHERS = (
    "Activation Add AdditiveAttention Attention Average BatchNormalization Bidirectional "
    "Concatenate Dense Dot Dropout EinsumDense ELU Embedding Flatten Functional GaussianNoise "
    "GroupNormalization GroupedQueryAttention GRU GRUCell InputLayer Lambda LayerNormalization "
    "LeakyReLU LSTM LSTMCell Masking MultiHeadAttention Multiply Normalization Permute PReLU ReLU "
    "RepeatVector Rescaling Reshape RMSNormalization RNN Sequential SimpleRNN SimpleRNNCell "
    "Softmax Subtract TimeDistributed"
)
_WORD_START = re.compile(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])")
_COUNTER = re.compile(r"(_[0-9]+)+$")

# Sublayers that belong to their owner, in the owner's order.
_PARTS = ("forward", "backward", "query", "key", "value", "attention_output")
_PART_ATTRIBUTES = {
    "cell": "",
    "layer": "",
    "forward_layer": "forward",
    "backward_layer": "backward",
    "query_dense": "query",
    "key_dense": "key",
    "value_dense": "value",
    "output_dense": "attention_output",
}
ROLE_ORDER = (
    *("embeddings", "depthwise_kernel", "pointwise_kernel", "kernel", "weight", "weights"),
    *("recurrent_kernel", "gamma", "bias", "biases", "beta", "moving_mean", "running_mean"),
    *("moving_variance", "running_var", "mean", "variance", "alpha"),
)
_FLOAT8_STATE = tuple(
    f"{subject}_{kind}"
    for subject in ("inputs", "kernel", "outputs_grad")
    for kind in ("scale", "amax_history")
)
UNKNOWN_ROLE = "variable "


def snake_case(class_name: str) -> str:
    """The name that Keras derives from a class: `ReLU` gives `re_lu`."""
    return _WORD_START.sub("_", re.sub(r"\W", "", class_name)).lower()


_CLASSES = {
    snake_case(name): name
    for name in [*_OTHERS.split(), *(n.format(d) for n in _DIMENSIONAL.split() for d in "123")]
} | {"input": "InputLayer"}


def stem(name: str) -> str:
    """A name without the counter that drifts between folds."""
    return _COUNTER.sub("", name)


def class_from_name(name: str) -> str:
    """The class behind an automatic name such as `conv2d_3`, or nothing."""
    return _CLASSES.get(stem(name), "")


def part_for_attribute(attribute: str) -> str | None:
    """The role prefix of a Keras 3 sublayer that is part of its owner, else None."""
    return _PART_ATTRIBUTES.get(attribute.lstrip("_"))


def split_scopes(scopes: Sequence[str]) -> tuple[list[str], str]:
    """Part name scopes into those of sublayers and a role prefix such as `forward/`."""
    owner, prefix = list(scopes), ""
    while owner:
        last = stem(owner[-1])
        part = part_for_attribute(last)
        if last in _PARTS:
            part = last
        elif last.startswith(("forward_", "backward_")):
            part = last.partition("_")[0]
        elif last.endswith("_cell"):
            part = ""
        elif part is None or (last == "layer" and last != owner[-1]):
            break
        prefix = f"{part}/{prefix}" if part else prefix
        owner.pop()
    return owner, prefix


def part_rank(role: str) -> int:
    part = role.rpartition("/")[0]
    return _PARTS.index(part) if part in _PARTS else -1


def role_rank(role: str) -> tuple[int, int]:
    """Sorts the weights of one layer as Keras lists them."""
    base = role.rpartition("/")[2]
    return part_rank(role), ROLE_ORDER.index(base) if base in ROLE_ORDER else len(ROLE_ORDER)


def must_be_finite(tensor: Weight, layout: Layout) -> bool:
    """A graph's constants include bounds and markers, and a mask shuts places out with -Inf."""
    is_mask = tensor.base_role.endswith("mask")
    is_constant = (layout is Layout.GRAPH or is_mask) and tensor.use is Use.BOOKKEEPING
    return not is_constant or is_known_role(stem(tensor.base_role))


def is_known_role(name: str) -> bool:
    return name in ROLE_ORDER and name not in ("mean", "variance", "alpha", "beta", "gamma")


def roles_agree(first: str, second: str) -> bool:
    """Whether two files can mean the same by these roles. Keras 3 says `kernel` for depthwise."""
    if UNKNOWN_ROLE in first or UNKNOWN_ROLE in second:
        return True
    first_names, second_names = (
        set(stem(role).replace("depthwise_", "").split(" or ")) for role in (first, second)
    )
    return bool(first_names & second_names)


def roles_by_index(class_name: str, config: Mapping[str, Any], nodes: Sequence[Node]) -> list[str]:
    """Name the numbered variables of a Keras 3 layer."""
    names = _usual_roles(class_name, config, nodes)
    if len(names) < len(nodes):
        names = ()
    return [names[place] if names else UNKNOWN_ROLE + node.name for place, node in enumerate(nodes)]


def _usual_roles(
    class_name: str, config: Mapping[str, Any], nodes: Sequence[Node]
) -> Sequence[str]:
    ranks = [len(node.shape or ()) for node in nodes]
    if not nodes:
        return ()
    if class_name == "BatchNormalization":
        return (*_scale_and_shift(config, len(nodes) - 2), "moving_mean", "moving_variance")
    if class_name in ("LayerNormalization", "GroupNormalization"):
        return _scale_and_shift(config, len(nodes))
    if class_name == "Normalization":
        return ("mean", "variance", "count")
    if class_name == "PReLU":
        return ("alpha",)
    if class_name in ("RMSNormalization", "Attention", "AdditiveAttention"):
        return ("scale",)
    if class_name == "Embedding":
        return ("embeddings", "embeddings_scale", "embeddings_zero", "g_idx")
    if class_name.startswith("Separable"):
        return ("depthwise_kernel", "pointwise_kernel", "bias")
    if class_name.startswith("Depthwise"):
        return ("depthwise_kernel", "bias")
    if any(kind in class_name for kind in ("LSTM", "GRU", "RNN", "Cell")):
        return ("kernel", "recurrent_kernel", "bias") if min(ranks[:2]) >= 2 else ()
    if ranks[0] < 2:
        return ()
    if _is_integer(nodes[0]):
        bias = ("bias",) if config.get("use_bias", len(nodes) % 2) else ()
        return ("kernel", *bias, "kernel_scale", "kernel_zero", "g_idx")
    if len(nodes) in (7, 8) and ranks[-6:] == [0, 1] * 3:
        return (*("kernel", "bias")[: len(nodes) - 6], *_FLOAT8_STATE)
    is_usual = class_name.startswith(("Dense", "EinsumDense", "Conv", "Locally"))
    has_bias = ranks[1:] == [1] and nodes[1].count in (nodes[0].shape or ())[-2:]
    return ("kernel", "bias") if is_usual or has_bias else ()


def least_variables(layer: Layer) -> int:
    """How many variables the configuration of a common layer calls for."""
    name, config = layer.class_name, layer.config
    if name == "BatchNormalization":
        return 2 + bool(config.get("scale")) + bool(config.get("center"))
    if name == "Dense" or re.fullmatch("(Depthwise|Separable)?Conv[123]D(Transpose)?", name):
        return 1 + name.startswith("Separable") + bool(config.get("use_bias"))
    return int(name == "Embedding")


def _scale_and_shift(config: Mapping[str, Any], count: int) -> tuple[str, ...]:
    if count != 1:
        return ("gamma", "beta")[: max(0, count)]
    if not config:
        return ("gamma or beta",)
    return ("gamma",) if config.get("scale", True) else ("beta",)


def _is_integer(item: Node | Weight) -> bool:
    return item.type is not None and item.type.family is Family.INTEGER


def with_weights(layer: Layer, weights: Iterable[Weight]) -> Layer:
    """Give a layer its weights, each marked with the layer and whether that is quantized."""
    weights = tuple(weights)
    has_scale = any("scale" in weight.base_role for weight in weights)
    quantized = any(
        weight.base_role.endswith("amax_history")
        or (weight.is_kernel and _is_packed(weight, has_scale))
        for weight in weights
    )
    marked = tuple(replace(weight, layer=layer.name, quantized=quantized) for weight in weights)
    return replace(layer, weights=marked)


def _is_packed(kernel: Weight, has_scale: bool) -> bool:
    if not _is_integer(kernel):
        return has_scale and kernel.type.itemsize == 1 and kernel.type.family is Family.FLOAT
    role = kernel.base_role
    if role.startswith(UNKNOWN_ROLE):
        return kernel.type.itemsize == 1
    return role.endswith(("kernel", "weight", "embeddings"))
