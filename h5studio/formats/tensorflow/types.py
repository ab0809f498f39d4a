"""TensorFlow's codes for types and its messages for shapes."""

from h5studio.core.computation import Dims
from h5studio.core.numpy_types import named_type
from h5studio.core.records import DataType, Family, Shape
from h5studio.formats.protobuf import Message
from h5studio.formats.tensor_tree import Tensor

_NAMES = {
    1: "float32",
    2: "float64",
    3: "int32",
    4: "uint8",
    5: "int16",
    6: "int8",
    7: "string",
    8: "complex64",
    9: "int64",
    10: "bool",
    11: "int8",  # 11 to 13, 15 and 16 are the quantized types
    12: "uint8",
    13: "int32",
    14: "bfloat16",
    15: "int16",
    16: "uint16",
    17: "uint16",
    18: "complex128",
    19: "float16",
    22: "uint32",
    23: "uint64",
    24: "float8_e5m2",
    25: "float8_e4m3fn",
    26: "float8_e4m3fnuz",
    27: "float8_e4m3b11fnuz",
    28: "float8_e5m2fnuz",
}
_UNDECODED = {20: "resource", 21: "variant", 29: "int4", 30: "uint4"}


def element_type(code: int) -> DataType:
    """Opaque where the values cannot be decoded."""
    if code in _NAMES:
        return named_type(_NAMES[code])
    return DataType(_UNDECODED.get(code, f"type {code}"), Family.OPAQUE, 1)


def undecoded(name: str, shape: Shape, kind: DataType) -> Tensor:
    problem = f"only TensorFlow can decode its {kind.name} values. Read this one there."
    return Tensor(name, shape, kind, None, problem)


def axis_sizes(shape: Message) -> list[int]:
    """-1 stands for an unknown length."""
    return [axis.integer(1) for axis in shape.messages(2)]


def dims_of(shape: Message) -> Dims | None:
    return None if shape.integer(3) else tuple(None if n < 0 else n for n in axis_sizes(shape))
