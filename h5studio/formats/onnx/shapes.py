"""The output shapes of ONNX operations, which most files leave to be worked out.

Short lists of integers are carried along too, since exporters compute shapes in the graph.
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from h5studio.formats.tensor_tree import MAX_RANK


@dataclass(frozen=True, slots=True)
class Known:
    shape: Any = None  # a tuple, with None where a length varies
    values: Any = None  # a flat list, with None for what is not known


@dataclass(frozen=True, slots=True)
class _Use:
    op: str
    given: Sequence[Known | None]  # None for an input that is left out
    settings: dict[str, Any]
    outputs: int

    def shape(self, place: int = 0) -> Any:
        return tuple((self.given[place] or Known()).shape)

    def values(self, place: int, name: str = "", default: Any = None) -> Any:
        """An input, which earlier versions of the operation had as an attribute."""
        given = self.given[place] if place < len(self.given) else None
        return list(given.values) if given else self.settings.get(name, default)

    def axis(self, default: int = 0) -> int:
        return range(len(self.shape()))[int(self.settings.get("axis", default))]


def infer(
    op: str, given: Sequence[Known | None], settings: dict[str, Any], outputs: int
) -> list[Known]:
    """As many of the outputs as can be known for sure."""
    use = _Use(op, given, settings, outputs)
    found = _tried(_SHAPES.get(op), use)
    shapes = found if isinstance(found, list) else [found]
    is_list = shapes and shapes[0] is not None and len(shapes[0]) < 2
    values = _tried(_VALUES.get(op), use) if is_list else None
    if values is not None and (len(values) > MAX_RANK or not _are_whole(values, -(1 << 63))):
        values = None
    sound = (x if x is not None and len(x) <= MAX_RANK and _are_whole(x) else None for x in shapes)
    return [Known(shape, values) for shape in sound]


def _are_whole(numbers: Any, least: int = 0) -> bool:
    return all(n is None or (type(n) is int and least <= n < 1 << 63) for n in numbers)


def _tried(rule: Callable[[_Use], Any] | None, use: _Use) -> Any:
    try:
        return rule(use) if rule else None
    except (ArithmeticError, LookupError, TypeError, ValueError):
        return None  # what it depends on is unknown, or does not fit


def _total(combine: Callable[[Any], Any], sizes: Sequence[Any]) -> Any:
    return None if None in sizes else combine(sizes)


def _broadcast(*shapes: Any) -> Any:
    def agreed(sizes: Any) -> Any:
        (size,) = set(sizes) - {1, None} or [None if None in sizes else 1]
        return size

    return tuple(map(agreed, zip_longest(*map(reversed, shapes), fillvalue=1)))[::-1]


def _slid(use: _Use, window: Any, channels: Any) -> Any:
    batch, _, *space = use.shape()
    rank, get = len(space), use.settings.get
    pads, sizes = get("pads", [0] * 2 * rank), list[Any]()
    for axis, size in enumerate(space):
        stride = get("strides", [1] * rank)[axis]
        reach = (int(window[axis]) - 1) * int(get("dilations", [1] * rank)[axis]) + 1
        padding, is_same = pads[axis] + pads[axis + rank], "SAME" in get("auto_pad", "")
        if size is None:
            sizes.append(None)
        elif use.op == "ConvTranspose":
            full = (size - 1) * stride + reach - padding + get("output_padding", [0] * rank)[axis]
            sizes.append(size * stride if is_same else full)
        elif is_same:
            sizes.append(-(-size // stride))
        else:
            steps = (size + padding - reach + (stride - 1) * bool(get("ceil_mode"))) // stride
            sizes.append(steps + (not get("ceil_mode") or steps * stride < size + pads[axis]))
    return (batch, channels, *get("output_shape", sizes)[-rank:])


def _convolved(use: _Use) -> Any:
    kernel = use.shape(3 if use.op == "QLinearConv" else 1)
    is_transposed = use.op == "ConvTranspose"
    channels = kernel[1] * int(use.settings.get("group", 1)) if is_transposed else kernel[0]
    return _slid(use, kernel[2:], channels)


def _matrix_product(use: _Use) -> Any:
    left, right = use.shape(), use.shape(3 if use.op == "QLinearMatMul" else 1)
    return (*_broadcast(left[:-2], right[:-2]), *left[-2:-1], *right[-1:] * (len(right) > 1))


def _general_product(use: _Use) -> Any:
    left = use.shape()
    if use.settings.get("transA"):
        inner, rows = left
        left = rows, inner
    return (*left[:-1], use.shape(1)[not use.settings.get("transB")])


def _reshaped(use: _Use) -> Any:
    if (use.given[1] or Known()).values is None:
        return (None,) * min(use.shape(1)[0], MAX_RANK + 1)
    new, is_zero = use.values(1), use.settings.get("allowzero")
    kept = [at for at, size in enumerate(new) if size == 0 and not is_zero]
    old = (use.given[0] or Known()).shape
    total = old and _total(math.prod, [size for at, size in enumerate(old) if at not in kept])
    rest = _total(math.prod, [n for at, n in enumerate(new) if n != -1 and at not in kept])
    free = total // rest if total and rest else None
    return tuple(
        old and old[at] if at in kept else free if n == -1 else n for at, n in enumerate(new)
    )


def _reduced(use: _Use) -> Any:
    shape, everything = use.shape(), not use.settings.get("noop_with_empty_axes")
    axes = [use.axis()] if use.op.startswith("Arg") else use.values(1, "axes")
    gone = {range(len(shape))[axis] for axis in axes or range(len(shape) * everything)}
    keeps = use.settings.get("keepdims", 1)
    return tuple(1 if at in gone else n for at, n in enumerate(shape) if keeps or at not in gone)


def _squeezed(use: _Use) -> Any:
    shape = use.shape()
    axes = use.values(1, "axes") or [at for at, n in enumerate(shape) if int(n) == 1]
    gone = {range(len(shape))[axis] for axis in axes}
    return tuple(size for at, size in enumerate(shape) if at not in gone)


def _unsqueezed(use: _Use) -> Any:
    shape, axes = list(use.shape()), use.values(1, "axes")
    for axis in sorted(range(len(shape) + len(axes))[axis] for axis in axes):
        shape.insert(axis, 1)
    return tuple(shape)


def _along(use: _Use, *sizes: Any) -> Any:
    return (*use.shape()[: use.axis()], *sizes, *use.shape()[use.axis() + 1 :])


def _concatenated(use: _Use) -> Any:
    return _along(use, _total(sum, [use.shape(at)[use.axis()] for at in range(len(use.given))]))


def _split(use: _Use) -> Any:
    whole, sizes = use.shape()[use.axis()], use.values(1, "split")
    if sizes is None:
        each = whole and -(-whole // use.outputs)
        sizes = [whole and min(each, whole - each * at) for at in range(use.outputs)]
    return [_along(use, size) for size in sizes]


def _cuts(use: _Use) -> list[tuple[int, slice | None]]:
    starts, ends = use.values(1, "starts"), use.values(2, "ends")
    axes, steps = use.values(3, "axes", range(len(starts))), use.values(4, "", [1] * len(starts))
    rows = zip(axes, starts, ends, steps, strict=True)
    return [(axis, None if None in cut else slice(*cut)) for axis, *cut in rows]


def _sliced(use: _Use) -> Any:
    shape = list(use.shape())
    for axis, cut in _cuts(use):
        shape[axis] = None if cut is None else shape[axis] and len(range(shape[axis])[cut])
    return tuple(shape)


def _padded(use: _Use) -> Any:
    shape, pads = list(use.shape()), use.values(1, "pads")
    axes = use.values(3, "", range(len(shape)))
    for at, axis in enumerate(axes):
        shape[axis] = _total(sum, [shape[axis], pads[at], pads[at + len(axes)]])
    return tuple(shape)


def _resized(use: _Use) -> Any:
    policy = use.settings.get("keep_aspect_ratio_policy", "stretch")
    if "axes" in use.settings or policy != "stretch":
        return None
    if len(use.given) == 4 and use.given[3]:
        return tuple(use.values(3))
    pairs = zip(use.shape(), use.values(len(use.given[:3]) - 1), strict=True)
    return tuple(size and int(size * scale) for size, scale in pairs)


def _recurrent(use: _Use) -> Any:
    (steps, batch, _), (ways, _, units) = use.shape(), use.shape(2)
    if use.settings.get("layout"):
        return [(steps, batch, ways, units), *[(steps, ways, units)] * 2]
    return [(steps, ways, batch, units), *[(ways, batch, units)] * 2]


def _flattened(use: _Use) -> Any:
    axis = use.settings.get("axis", 1)
    return _total(math.prod, use.shape()[:axis]), _total(math.prod, use.shape()[axis:])


def _filled(use: _Use, place: int) -> Any:
    given = use.given[place] or Known()
    unknown = given.values is None
    return (None,) * min(given.shape[0], MAX_RANK + 1) if unknown else tuple(given.values)


def _measured(use: _Use) -> Any:
    return list(use.shape()[use.settings.get("start") : use.settings.get("end")])


def _computed(how: Callable[[Any, Any], Any]) -> Callable[[_Use], Any]:
    def rule(use: _Use) -> Any:
        left, right = use.values(0), use.values(1)
        left, right = left * len(right) ** (len(left) == 1), right * len(left) ** (len(right) == 1)
        return [None if None in two else how(*two) for two in zip(left, right, strict=True)]

    return rule


def _by_name(table: dict[str, Callable[[_Use], Any]]) -> dict[str, Callable[[_Use], Any]]:
    return {op: rule for ops, rule in table.items() for op in ops.split()}


_SHAPES = _by_name(
    {
        "Abs Acos Asin Atan BatchNormalization Cast CastLike Ceil Celu Clip Cos Cosh CumSum "
        "Acosh Asinh Atanh BitwiseNot CumProd MeanVarianceNormalization Reciprocal Relu "
        "ReverseSequence RotaryEmbedding Shrink SimplifiedLayerNormalization "
        "DequantizeLinear Dropout Elu Erf Exp Floor Gelu GroupNormalization HardSigmoid HardSwish "
        "Hardmax Identity InstanceNormalization IsInf IsNaN LRN LayerNormalization LeakyRelu Log "
        "LogSoftmax LpNormalization Mish Neg Not PRelu QuantizeLinear RMSNormalization "
        "Round ScatterElements ScatterND Selu Sigmoid Sign Sin Sinh Softmax Softplus Softsign Sqrt "
        "Swish Tan Tanh ThresholdedRelu Trilu": lambda use: use.shape(),
        "Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mod Mul Or Pow "
        "BitShift BitwiseAnd BitwiseOr BitwiseXor "
        "Sub Sum Where Xor": lambda use: _broadcast(*map(use.shape, range(len(use.given)))),
        "ArgMax ArgMin ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean "
        "ReduceMin ReduceProd ReduceSum ReduceSumSquare": _reduced,
        "Conv ConvInteger ConvTranspose FusedConv QLinearConv": _convolved,
        "AveragePool LpPool MaxPool": lambda u: _slid(u, u.settings["kernel_shape"], u.shape()[1]),
        "GlobalAveragePool GlobalMaxPool": lambda u: (*u.shape()[:2], *[1] * len(u.shape()[2:])),
        "MatMul MatMulInteger QLinearMatMul": _matrix_product,
        "MatMulNBits": lambda use: (*use.shape()[:-1], use.settings["N"]),
        "Gemm FusedGemm": _general_product,
        "Transpose": lambda use: tuple(
            use.shape()[axis] for axis in use.settings.get("perm", range(len(use.shape()))[::-1])
        ),
        "DynamicQuantizeLinear": lambda use: [use.shape(), (), ()],
        "Gather": lambda use: _along(use, *use.shape(1)),
        "GatherElements": lambda use: use.shape(1),
        "Shape": lambda use: (len(_measured(use)),),
        "Size": lambda _: (),
        "Range": lambda _: (None,),
        "ConstantOfShape": lambda use: _filled(use, 0),
        "Expand": lambda use: _broadcast(use.shape(), _filled(use, 1)),
        "Tile": lambda use: tuple(
            _total(math.prod, two) for two in zip(use.shape(), _filled(use, 1), strict=True)
        ),
        "Reshape": _reshaped,
        "Flatten": _flattened,
        "Squeeze": _squeezed,
        "Unsqueeze": _unsqueezed,
        "Concat": _concatenated,
        "Split": _split,
        "Slice": _sliced,
        "Pad": _padded,
        "Resize Upsample": _resized,
        "LSTM GRU RNN": _recurrent,
    }
)
_VALUES = _by_name(
    {
        "Shape": _measured,
        "Identity Squeeze Unsqueeze": lambda use: use.values(0),
        "Cast": lambda use: use.values(0) if use.settings["to"] == 7 else None,
        "Gather": lambda use: [use.values(0)[at] for at in use.values(1)],
        "Concat": lambda use: [n for at in range(len(use.given)) for n in use.values(at)],
        "Slice": lambda use: use.values(0)[_cuts(use)[0][1]],
        "Add": _computed(operator.add),
        "Sub": _computed(operator.sub),
        "Mul": _computed(operator.mul),
        "Div": _computed(lambda a, b: a // b if min(a, b) >= 0 else None),
    }
)
