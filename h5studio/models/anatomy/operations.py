"""The weights of an ONNX or TFLite operation, whose specification gives their order."""

from collections.abc import Iterator
from dataclasses import replace

from h5studio.models.anatomy.attention import attention
from h5studio.models.anatomy.records import (
    CHANNELS,
    INPUTS,
    UNITS,
    Anatomy,
    Sheet,
    Sort,
    equal_parts,
    sheet_of,
)
from h5studio.models.anatomy.simple import TAPS, with_bias
from h5studio.models.records import Layer, Layout, Model, Weight

_GATES = {"LSTM": ("input", "output", "forget", "cell"), "GRU": ("update", "reset", "candidate")}
_AXES = {
    "Conv": ("filters", INPUTS, ...),
    "ConvTranspose": (INPUTS, "filters", ...),
    "CONV_2D": ("filters", ..., INPUTS),
    "TRANSPOSE_CONV": ("filters", ..., INPUTS),
    "DEPTHWISE_CONV_2D": ("single", ..., CHANNELS),
    "FULLY_CONNECTED": (UNITS, INPUTS),
}


def operation(model: Model, layer: Layer, heads: int) -> Anatomy | None:
    """None for a layer that is no single operation."""
    op = layer.class_name
    if model.layout is not Layout.GRAPH or not op:
        return None
    tensors = [weight for weight in layer.weights if len(weight.shape) >= 2 and weight.count]
    if op.endswith("Normalization"):
        return Anatomy(Sort.NORMALISATION, tuple(sheet_of(x, CHANNELS) for x in layer.weights))
    if op in _GATES and (sheets := list(_gates(layer, tensors))):
        return Anatomy(Sort.RECURRENT, tuple(sheets), (f"Gates in the order of ONNX's {op}.",))
    if len(tensors) == 1 and (found := _of_one(model, layer, tensors[0], heads)):
        return found
    # A name says nothing of the order here, since an exporter may have transposed the tensor.
    return Anatomy(Sort.PLAIN, ()) if layer.weight("weight") else None


def _of_one(model: Model, layer: Layer, weight: Weight, heads: int) -> Anatomy | None:
    op, rank = layer.class_name, len(weight.shape)
    names = _AXES.get(op)
    if (
        op in ("Gather", "GATHER", "EMBEDDING_LOOKUP")
        and rank == 2
        and not layer.config.get("axis")
    ):
        return Anatomy(Sort.EMBEDDING, (sheet_of(weight, "entries", "dimensions"),))
    if op == "Gemm":
        names = (UNITS, INPUTS) if layer.config.get("transB") else (INPUTS, UNITS)
    elif op == "MatMul" and weight.role == "kernel":
        names = (UNITS, INPUTS) if layer.config.get("transpose_b") else (INPUTS, UNITS)
        module = replace(
            layer,
            name=layer.name.removesuffix("/MatMul"),
            weights=(replace(weight, role="weight"),),
        )
        if names[0] == INPUTS and (found := attention(model, module, heads)):
            return found
    if names is None:
        return None
    taps = TAPS.get(rank - 2, ())
    axes = [axis for name in names for axis in ([name] if isinstance(name, str) else taps)]
    return with_bias(layer, [sheet_of(weight, *axes, cut=-1 if axes[0] == "single" else 1)], "")


def _gates(layer: Layer, tensors: list[Weight]) -> Iterator[Sheet]:
    """The directions lie one after another, and so do the two biases of each."""
    gates, kernels = _GATES[layer.class_name], [x for x in tensors if len(x.shape) == 3]
    if len(kernels) != 2 or kernels[0].shape[:2] != kernels[1].shape[:2]:
        return
    directions, total, units = kernels[1].shape
    if total != units * len(gates) or directions > 2:
        return
    for place in range(directions):
        way = ("forward ", "backward ")[place] * (directions > 1)
        for weight, title, inputs in zip(kernels, "WR", (INPUTS, "previous state"), strict=True):
            parts = equal_parts(gates, units, place * total)
            yield Sheet(weight, way + title, ("direction", "units by gate", inputs), 2, parts, 0)
        for bias in (x for x in tensors if x.shape == (directions, 2 * total)):
            for half, title in enumerate(("input bias", "recurrent bias")):
                parts = equal_parts(gates, units, (2 * place + half) * total)
                yield Sheet(bias, way + title, ("direction", "units by gate"), 0, parts, 1, True)
