"""TensorFlow's operations in the words of Keras, and the layers that they add up to."""

from collections.abc import Mapping, Sequence
from typing import Any

from h5studio.core.computation import GraphNode
from h5studio.models.keras.spellings import operation_kind
from h5studio.models.records import Call, Layer, Port, Weight

_FUSED = ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
_NORMALIZING = {"Mul", *_FUSED}
_POOLING = {"MaxPool": "MaxPooling2D", "AvgPool": "AveragePooling2D"}
_LAYERS = {"AddV2": "Add", "ConcatV2": "Concatenate", **_POOLING}
_KINDS = {
    **dict.fromkeys(("BiasAdd", "ReadVariableOp", "LRN", *_FUSED), "Identity"),
    **_POOLING,
    "Conv2D": "op.conv",
    "DepthwiseConv2dNative": "op.depthwise_conv",
}
# The setting that an operation takes as its last input.
_LAST_INPUTS = {
    **dict.fromkeys(("Mean", "Sum", "Max", "Min", "Prod", "ConcatV2", "ExpandDims"), "axis"),
    "Reshape": "newshape",
    "Transpose": "axes",
    "Pad": "pad_width",
}
_SETTINGS = {"ksize": "pool_size", "dilations": "dilation_rate"}
_SETTINGS |= {"keep_dims": "keepdims", "squeeze_dims": "axis"}


def as_operation(node: GraphNode, nodes: Mapping[str, GraphNode]) -> Layer:
    """A node in the form in which `shapes` knows it."""
    args: tuple[Any, ...] = tuple(Port(name, 0, output) for name, output in node.inputs)
    options = {_SETTINGS.get(key, key): value for key, value in node.settings.items()}
    is_first = options.get("data_format") == "NCHW"
    options["data_format"] = "channels_first" if is_first else "channels_last"
    for key in options.keys() & {"strides", "pool_size", "dilation_rate"}:
        if isinstance(options[key], list):
            options[key] = options[key][2:] if is_first else options[key][1:-1]
    kind = _KINDS.get(node.op) or operation_kind(node.op)
    if node.op in _LAST_INPUTS and args:
        value = options[_LAST_INPUTS[node.op]] = nodes[args[-1].layer].value
        kind = "" if value is None else kind
        args = (list(args[:-1]), args[-1]) if node.op == "ConcatV2" else args
    return Layer(node.name, kind=kind, options=options, calls=(Call(args, shapes=node.shapes),))


def class_of_scope(ops: Sequence[str], weights: Sequence[Weight]) -> str:
    """The Keras layer that these operations are, or else the last of them."""
    roles = {weight.role for weight in weights}
    ranks = sorted(len(weight.shape) for weight in weights)
    kernels = [rank for rank in ranks if rank > 1] if ranks.count(1) < 2 else []
    is_depthwise = "DepthwiseConv2dNative" in ops
    tests = {
        "MultiHeadAttention": {"query/kernel", "value/kernel"} <= roles,
        "Bidirectional": "backward/recurrent_kernel" in roles,
        "RNN": "recurrent_kernel" in roles,
        "Embedding": roles == {"embeddings"},
        "BatchNormalization": ranks in ([1] * 3, [1] * 4) and not _NORMALIZING.isdisjoint(ops),
        "LayerNormalization": roles == {"gamma", "beta"} and "Mean" in ops,
        "SeparableConv2D": kernels == [4, 4] and is_depthwise,
    }
    if len(kernels) == 1:
        sides = f"{kernels[0] - 2}D"
        tests |= {
            f"DepthwiseConv{sides}": is_depthwise,
            f"Conv{sides}Transpose": "Conv2DBackpropInput" in ops,
            f"Conv{sides}": "Conv2D" in ops or "Conv3D" in ops,
            "Dense": kernels == [2] and any("MatMul" in op for op in ops),
        }
    otherwise = _LAYERS.get(ops[0], ops[0]) if len(ops) == 1 else ops[-1]
    return next((name for name, is_so in tests.items() if is_so), otherwise)
