"""The output shape of each kind of layer, as one table.

A rule returns a shape, a list of them for several outputs, or None. It may raise where settings
and inputs do not fit; the shape is then unknown.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np

from h5studio.core.computation import Dims
from h5studio.models.records import Call, Layer, Port

Size = int | None


@dataclass(frozen=True, slots=True)
class Applied:
    """One call of a layer, with the shapes that reach it."""

    layer: Layer
    call: Call
    shapes: Mapping[Port, Dims]
    apply: Callable[[Layer, Dims], list[Any]]  # the outputs of a wrapped layer

    @property
    def inputs(self) -> list[Dims]:
        return [self.shapes[port] for port in self.call.inputs]

    @property
    def x(self) -> Dims:
        return self.inputs[0]

    @property
    def rank(self) -> int:
        """The 2 of `Conv2D`."""
        kind = self.layer.kind.removesuffix("Transpose")
        return int(kind[-2]) if kind.endswith("D") else len(self.x) - 2

    @property
    def is_channels_first(self) -> bool:
        return bool(self.get("data_format") == "channels_first")

    def __getitem__(self, name: str) -> Any:
        return (self.call.keywords if name in self.call.keywords else self.layer.options)[name]

    def get(self, name: str, default: Any = None) -> Any:
        value = self.call.keywords.get(name, self.layer.options.get(name))
        return default if value is None else value

    def each(self, name: str, default: Any = None) -> list[Any]:
        """A setting for each spatial axis, which may be given once for all."""
        value = self.get(name, default)
        return value if isinstance(value, list) else [value] * self.rank

    def parted(self, shape: Dims) -> tuple[Dims, Size]:
        """The spatial axes and the channels."""
        if len(shape) != self.rank + 2:
            raise ValueError
        return (shape[2:], shape[1]) if self.is_channels_first else (shape[1:-1], shape[-1])

    def joined(self, space: Iterable[Size], channels: Size) -> Dims:
        rest = (channels, *space) if self.is_channels_first else (*space, channels)
        return (self.x[0], *rest)


def _product(sizes: Sequence[Any]) -> Size:
    return None if None in sizes else math.prod(sizes)


def _sum(sizes: Sequence[Any]) -> Size:
    return None if None in sizes else sum(sizes)


def _whole(value: Any) -> int:
    if type(value) is not int:
        raise TypeError
    return value


def _slid(use: Applied, space: Dims, window: list[Any], strides: Any = 1) -> list[Size]:
    """The lengths that are left after sliding a window along each axis."""
    edges = {"valid": 1, "same": 0, "causal": 0, "full": -1}[use.get("padding", "valid").lower()]
    settings = window, use.each("strides", strides), use.each("dilation_rate", 1)
    return [
        None if size is None else -((edges * (_whole(width) - 1) * _whole(rate) - size) // stride)
        for size, width, stride, rate in zip(space, *settings, strict=True)
    ]


def _convolution(use: Applied) -> Dims:
    space, channels = use.parted(use.x)
    if use.layer.kind.startswith("Depthwise"):
        channels = _product([channels, _whole(use.get("depth_multiplier", 1))])
    else:
        channels = use["filters"]
    return use.joined(_slid(use, space, use.each("kernel_size")), channels)


def _convolved(use: Applied) -> Dims:
    """As an operation, a convolution takes its kernel as a second input."""
    *window, inputs, outputs = use.inputs[1]
    channels = _product([inputs, outputs]) if "depthwise" in use.layer.kind else outputs
    return use.joined(_slid(use, use.parted(use.x)[0], window), channels)


def _matrix_product(use: Applied) -> Dims:
    (*left, rows, inner), (*right, other, columns) = use.inputs
    rows, columns = (
        inner if use.get("transpose_a") else rows,
        other if use.get("transpose_b") else columns,
    )
    return (*_broadcast([tuple(left), tuple(right)]), rows, columns)


def _transposed(use: Applied) -> Dims:
    def length(size: Size, width: int, stride: int, rate: int, extra: Size) -> Size:
        width = (_whole(width) - 1) * _whole(rate) + 1
        is_same = {"same": True, "valid": False}[use.get("padding", "valid")]
        if size is None:
            return None
        if extra is None:
            return size * _whole(stride) + (0 if is_same else max(width - stride, 0))
        return (size - 1) * _whole(stride) + (width % 2 if is_same else width) + extra

    settings = [use.each("kernel_size"), use.each("strides", 1), use.each("dilation_rate", 1)]
    rows = zip(use.parted(use.x)[0], *settings, use.each("output_padding"), strict=True)
    return use.joined((length(*row) for row in rows), use["filters"])


def _pooling(use: Applied) -> Dims:
    space, channels = use.parted(use.x)
    return use.joined(_slid(use, space, use.each("pool_size"), use["pool_size"]), channels)


def _global_pooling(use: Applied) -> Dims:
    return use.joined([1] * use.rank * bool(use.get("keepdims")), use.parted(use.x)[1])


def _bordered(name: str, sign: int) -> Callable[[Applied], Dims]:
    def rule(use: Applied) -> Dims:
        space, channels = use.parted(use.x)
        sides = [use[name]] if use.rank == 1 else use.each(name)
        widths = (_whole(sum(side) if isinstance(side, list) else side + side) for side in sides)
        pairs = zip(space, widths, strict=True)
        return use.joined((_sum([size, sign * width]) for size, width in pairs), channels)

    return rule


def _upsampling(use: Applied) -> Dims:
    space, channels = use.parted(use.x)
    return use.joined(
        map(_product, zip(space, map(_whole, use.each("size")), strict=True)), channels
    )


def _resizing(use: Applied) -> Dims:
    if use.is_channels_first:
        return (*use.x[:-2], use["height"], use["width"])
    return (*use.x[:-3], use["height"], use["width"], use.x[-1])


def _reshaped(old: Dims, new: Sequence[Any]) -> Dims:
    total, rest = _product(old), math.prod(_whole(size) for size in new if size != -1)
    return tuple((total and total // rest) if size == -1 else size for size in new)


def _broadcast(shapes: Iterable[Dims]) -> Dims:
    def agreed(sizes: Dims) -> Size:
        (size,) = set(sizes) - {1, None} or [None if None in sizes else 1]
        return size

    return tuple(map(agreed, zip_longest(*map(reversed, shapes), fillvalue=1)))[::-1]


def _merged(use: Applied) -> Dims:
    """Unlike NumPy, a merging layer keeps the batch axes together."""
    shapes = _operands(
        use, use.call.args[0] if isinstance(use.call.args[0], list) else use.call.args
    )
    batch = _broadcast(shape[:1] for shape in shapes)
    return (*batch, *_broadcast(shape[1:] for shape in shapes))


def _operands(use: Applied, values: Iterable[Any]) -> list[Dims]:
    return [use.shapes[value] if isinstance(value, Port) else np.shape(value) for value in values]


def _concatenated(use: Applied, default: int) -> Dims:
    shapes = _operands(use, use.call.args[0])
    axis = range(len(use.x))[use.get("axis", default)]
    sizes = list(zip(*shapes, strict=True))
    return tuple(
        _sum(own) if at == axis else _broadcast((size,) for size in own)[0]
        for at, own in enumerate(sizes)
    )


def _dot(use: Applied) -> Dims:
    axes = use["axes"] if isinstance(use["axes"], list) else [use["axes"]] * 2
    first, second = (_without(x, [axis]) for x, axis in zip(use.inputs, axes, strict=True))
    return (first[0], *((*first[1:], *second[1:]) or (1,)))


def _without(shape: Dims, axes: Iterable[int], keep: bool = False) -> Dims:
    gone = {range(len(shape))[axis] for axis in axes}
    return tuple(1 if at in gone else n for at, n in enumerate(shape) if keep or at not in gone)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _einsum_dense(use: Applied) -> Dims:
    given, result = use["equation"].split(",")[0], use["equation"].split("->")[1]
    own, kept = _listed(use["output_shape"]), len(use.x) - len(given.replace("...", ""))
    if result.startswith("..."):
        return (*use.x[:kept], *own)
    lengths = dict(zip(given.removesuffix("..."), use.x, strict=False))
    own = [size or lengths.get(letter) for size, letter in zip(own, result[1:], strict=False)]
    return (use.x[0], *own, *(use.x[len(use.x) - kept :] if "..." in result else ()))


def _cells(layer: Layer) -> list[Layer]:
    return [cell for inner in layer.wrapped for cell in _cells(inner)] or [layer]


def _recurrent(use: Applied) -> list[Dims]:
    batch, steps, *rest = use.x
    cells = _cells(use.layer)
    if use.layer.kind.startswith("Conv"):
        space = _slid(use, use.parted((batch, *rest))[0], use.each("kernel_size"))
        states = [use.joined(space, use["filters"])] * 2
    else:
        counts = {"LSTM": 2, "GRU": 1, "SimpleRNN": 1}
        states = [
            (batch, cell.options["units"])
            for cell in cells
            for _ in range(counts[cell.kind.removeprefix("CuDNN").removesuffix("Cell")])
        ]
    output = (batch, steps, *states[-1][1:]) if use.get("return_sequences") else states[-1]
    return [output, *states] if use.get("return_state") else [output]


def _bidirectional(use: Applied) -> list[Dims]:
    (ahead, *early), (back, *late) = (use.apply(layer, use.x) for layer in use.layer.wrapped)
    mode = use.layer.options.get("merge_mode", "concat")
    merged = (*ahead[:-1], ahead[-1] + back[-1]) if mode == "concat" else ahead
    return [*([merged] if mode else [ahead, back]), *early, *late]


def _time_distributed(use: Applied) -> list[Dims]:
    batch, steps, *rest = use.x
    return [(batch, steps, *x[1:]) for x in use.apply(use.layer.wrapped[0], (batch, *rest))]


def _attention(use: Applied) -> list[Dims]:
    query, value = use.inputs[:2]
    return [(*query[:-1], value[-1]), (*query[:-1], value[-2])][: 1 + _gives_scores(use)]


def _multi_head(use: Applied) -> list[Dims]:
    query, value = (use.shapes[use.call.argument(*at)] for at in enumerate(("query", "value")))
    output = (*query[:-1], *_listed(use.get("output_shape", query[-1])))
    heads = use.get("num_heads", use.get("num_query_heads"))
    has_scores = _gives_scores(use) and len(query) == 3
    return [output, (query[0], heads, query[1], value[1])][: 1 + has_scores]


def _gives_scores(use: Applied) -> bool:
    return bool(use.get("return_attention_scores"))


def _vectorized(use: Applied) -> Dims | None:
    return (use.x[0], use.get("output_sequence_length")) if use["output_mode"] == "int" else None


def _reduced(use: Applied) -> Dims:
    return _without(use.x, _listed(use.get("axis", [*range(len(use.x))])), use.get("keepdims"))


def _expanded(use: Applied, size: int, default: Size = None) -> Dims:
    axis = range(len(use.x) + 1)[use.get("axis", default)]
    return (*use.x[:axis], size, *use.x[axis:])


def _indexed(use: Applied) -> Dims:
    key = _listed(use.call.argument(1, "key", use.get("key")))
    taken = sum(item is not None and item is not ... for item in key)
    at = key.index(...) if ... in key else len(key)
    sizes, result = list(use.x), list[Size]()
    for item in (*key[:at], *[slice(None)] * (len(sizes) - taken), *key[at + 1 :]):
        size = 1 if item is None else sizes.pop(0)
        if item is None or isinstance(item, slice):
            result.append(size and len(range(size)[item or slice(None)]))
        else:
            _whole(item)
    return tuple(result)


def dimensional(*patterns: str) -> str:
    return " ".join(pattern.format(rank) for pattern in patterns for rank in "123")


def _operations(names: str) -> str:
    return " ".join(f"op.{name}" for name in names.split())


_UNCHANGED = (
    "InputLayer Identity Activation ReLU LeakyReLU PReLU ELU ThresholdedReLU Softmax Masking "
    "Dropout AlphaDropout GaussianDropout GaussianNoise ActivityRegularization Highway Rescaling "
    "BatchNormalization LayerNormalization GroupNormalization RMSNormalization Normalization "
    "UnitNormalization RandomFlip RandomRotation RandomZoom RandomTranslation RandomContrast "
    f"RandomBrightness {dimensional('SpatialDropout{}D')} "
) + _operations(
    "absolute negative exp log sqrt rsqrt square sin cos tanh sigmoid hard_sigmoid relu relu6 "
    "leaky_relu elu selu gelu silu hard_silu softplus softmax log_softmax clip cast identity "
    "stop_gradient logical_not l2_normalize normalize"
)
_ELEMENTWISE = _operations(
    "add subtract multiply divide power maximum minimum equal not_equal less less_equal greater "
    "greater_equal logical_and logical_or"
)
_TABLE: dict[str, Callable[[Applied], Dims | list[Dims] | None]] = {
    _UNCHANGED: lambda use: use.x,
    "Dense MaxoutDense": lambda use: (*use.x[:-1], use["units"]),
    "EinsumDense": _einsum_dense,
    "Embedding": lambda use: (*use.x, use["output_dim"]),
    dimensional("Conv{}D", "SeparableConv{}D", "DepthwiseConv{}D"): _convolution,
    dimensional("LocallyConnected{}D"): _convolution,
    dimensional("Conv{}DTranspose"): _transposed,
    dimensional("MaxPooling{}D", "AveragePooling{}D"): _pooling,
    dimensional("GlobalMaxPooling{}D", "GlobalAveragePooling{}D"): _global_pooling,
    dimensional("ZeroPadding{}D"): _bordered("padding", 1),
    dimensional("Cropping{}D"): _bordered("cropping", -1),
    dimensional("UpSampling{}D"): _upsampling,
    "Resizing CenterCrop RandomCrop": _resizing,
    "Flatten": lambda use: (use.x[0], _product(use.x[1:])),
    "Reshape": lambda use: (use.x[0], *_reshaped(use.x[1:], use["target_shape"])),
    "Permute": lambda use: tuple(use.x[axis] for axis in (0, *use["dims"])),
    "RepeatVector": lambda use: (use.x[0], use["n"], use.x[1]),
    "Add Subtract Multiply Average Maximum Minimum": _merged,
    "Concatenate": lambda use: _concatenated(use, -1),
    "Dot": _dot,
    f"RNN SimpleRNN LSTM GRU CuDNNLSTM CuDNNGRU {dimensional('ConvLSTM{}D')}": _recurrent,
    "Bidirectional": _bidirectional,
    "TimeDistributed": _time_distributed,
    "SpectralNormalization": lambda use: use.apply(use.layer.wrapped[0], use.x),
    "Attention AdditiveAttention": _attention,
    "MultiHeadAttention GroupedQueryAttention": _multi_head,
    "TextVectorization": _vectorized,
    "StringLookup IntegerLookup Hashing Discretization": lambda use: (
        use.x if use.get("output_mode", "int") == "int" else None
    ),
    _ELEMENTWISE: lambda use: _broadcast(_operands(use, (use.call.args[0], use.call.args[1]))),
    _operations("mean sum max min prod any all std var variance"): _reduced,
    "op.concatenate": lambda use: _concatenated(use, 0),
    "op.stack": lambda use: _expanded(use, len(use.call.args[0]), 0),
    "op.expand_dims": lambda use: _expanded(use, 1),
    "op.squeeze": lambda use: _without(use.x, _listed(use["axis"])) if use["axis"] != [] else None,
    "op.reshape": lambda use: _reshaped(use.x, use["newshape"]),
    "op.transpose": lambda use: tuple(use.x[axis] for axis in use["axes"]),
    "op.conv op.depthwise_conv": _convolved,
    "op.pad": lambda use: tuple(
        _sum([n, *two]) for n, two in zip(use.x, use["pad_width"], strict=True)
    ),
    "op.matmul": _matrix_product,
    "op.get_item": _indexed,
}
RULES = {kind: rule for kinds, rule in _TABLE.items() for kind in kinds.split()}
