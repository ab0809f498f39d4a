"""Which axis of a kernel runs over what, in each framework's order."""

import math
from enum import StrEnum

from h5studio.core.records import Shape
from h5studio.models.records import Layer, Weight

MAX_UNITS = 1 << 22


class Order(StrEnum):
    """Where a kernel keeps its taps, inputs and outputs."""

    KERAS = "taps, in, out"
    KERAS_TRANSPOSED = "taps, out, in"
    DEPTHWISE = "taps, channel, multiplier"
    PYTORCH = "out, in, taps"
    CHANNELS_LAST = "out, taps, in"


def likely_order(shape: Shape, role: str, class_name: str) -> Order:
    """From the layer's class and the weight's name, or failing those from the shape."""
    is_square_first = len(shape) == 4 and shape[0] == shape[1] != shape[2] != shape[3]
    if role.endswith("weight") and not is_square_first:
        is_last = len(shape) == 4 and shape[1] == shape[2] != shape[3]
        return Order.CHANNELS_LAST if is_last else Order.PYTORCH
    if "depthwise" in role or class_name.startswith("Depthwise"):
        return Order.DEPTHWISE
    if class_name.endswith("Transpose"):
        return Order.KERAS_TRANSPOSED
    is_square_last = len(shape) == 4 and shape[2] == shape[3] < shape[0] != shape[1]
    return Order.PYTORCH if is_square_last and "kernel" not in role else Order.KERAS


def is_by_head(role: str) -> bool:
    """Whether the inputs come first and all other axes are outputs, as in Keras's attention."""
    return role.startswith(("query/", "key/", "value/"))


def unit_axes(weight: Weight, layer: Layer) -> range | None:
    """The axes that number a kernel's units. An embedding has rows, not units."""
    rank = len(weight.shape)
    if "embed" in weight.base_role or (weight.base_role == "weight" and "embed" in layer.name):
        return None
    if weight.base_role == "weight":
        axes = range(1)
    elif "depthwise" in weight.base_role or layer.class_name.startswith("Depthwise"):
        axes = range(rank - 2, rank)
    elif layer.class_name.endswith("Transpose"):
        axes = range(rank - 2, rank - 1)
    elif is_by_head(weight.role):
        axes = range(1, rank)
    else:
        axes = range(rank - 1, rank)
    units = math.prod(weight.shape[axes.start : axes.stop])
    return axes if weight.count and 2 <= units <= MAX_UNITS else None
