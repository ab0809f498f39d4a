"""What each stored tensor of an ONNX model is for, by the operations that take it."""

import math
import re
from collections import ChainMap
from collections.abc import Iterator

from h5studio.core.records import Family
from h5studio.formats.onnx.graph import Contents, Operation, Scope, Stored

_SETTING = "-"
_BY_PLACE = {
    "Conv ConvTranspose FusedConv": ". weight bias",
    "MatMul FusedMatMul": "weight kernel",
    "Gemm FusedGemm": ". kernel bias",
    "Gather": "embeddings -",
    "BatchNormalization": ". gamma beta moving_mean moving_variance",
    "LayerNormalization InstanceNormalization GroupNormalization RMSNormalization": ". gamma beta",
    "LSTM GRU RNN": ". weight recurrent_weight bias - - - peepholes",
    "PRelu": ". alpha",
    "MatMulInteger": ". kernel - zero_point",
    "ConvInteger": ". weight - zero_point",
    "MatMulNBits": ". weight scale zero_point - bias",
    "QLinearMatMul": ". - - kernel scale zero_point - -",
    "QLinearConv": ". - - weight scale zero_point - - bias",
    "DequantizeLinear": "weight scale zero_point",
    "Resize Upsample Clip Pad Dropout Pow OneHot QuantizeLinear NonMaxSuppression": ". - - - -",
    "Range Equal Less Greater LessOrEqual GreaterOrEqual Shape Size": "- - -",
    "Where": "- . .",
    "CastLike": ". -",
}
_ROLES = {op: roles.split() for ops, roles in _BY_PLACE.items() for op in ops.split()}
_PASSING = ("Cast", "Identity")
_QUANTIZED = re.compile(r"QuantizeLinear|Q[A-Z]|DynamicQuantize|.*(Integer|NBits|Bnb4|Quantized)")
_GENERATED = re.compile(r"(?i)const|_output_[0-9]|^(val_|scalar_tensor\w*|_v_)?[0-9]*$|eps")


def _uses(scope: Scope, around: ChainMap[str, Stored]) -> Iterator[tuple[Stored, Operation, int]]:
    visible = around.new_child(dict(scope.stored))
    for operation in scope.operations:
        for place, name in enumerate(operation.inputs):
            if name in visible and operation.op in _PASSING and operation.outputs:
                visible[operation.outputs[0]] = visible[name]
            elif name in visible:
                yield visible[name], operation, place
        for inner in operation.inner:
            yield from _uses(inner, visible)


class Roles:
    """`of` has the weights, each with its role if that is known. Other tensors are settings."""

    def __init__(self, contents: Contents) -> None:
        self.of: dict[Stored, str] = {}
        # The names that the PyTorch exporter took from matrices as it transposed them.
        self.transposed: dict[Stored, str] = {}
        operations = (each.op for scope in contents.scopes for each in scope.operations)
        self.quantized_by = next(filter(_QUANTIZED.match, operations), "")
        found: dict[Stored, set[str]] = {}
        for scope in (contents.main, *contents.functions.values()):
            for stored, operation, place in _uses(scope, ChainMap()):
                roles = _ROLES.get(operation.op, ())
                role = roles[place].strip(".") if place < len(roles) else ""
                role = "weight" if role == "kernel" and operation.settings.get("transB") else role
                is_matrix = len(stored.tensor.shape or ()) >= 2
                if (operation.op, place) == ("DequantizeLinear", 0) and is_matrix:
                    self.quantized_by = self.quantized_by or operation.op
                if role == "kernel" and operation.name.endswith("/MatMul"):
                    module = operation.name.strip("/").removesuffix("/MatMul").replace("/", ".")
                    self.transposed[stored] = f"/{module}.weight"
                found.setdefault(stored, set()).add(role)
        has_initializers = any(x.is_initializer and _is_float(x) for x in contents.stored)
        for stored in contents.stored:
            uses = found.get(stored, {""} if stored.is_initializer else set()) - {_SETTING}
            if uses and _is_weight(stored, max(uses), has_initializers):
                self.of[stored] = max(uses)


def _is_float(stored: Stored) -> bool:
    return bool(stored.tensor.type and stored.tensor.type.family is Family.FLOAT)


def _is_weight(stored: Stored, role: str, has_initializers: bool) -> bool:
    tensor = stored.tensor
    if tensor.type is None or tensor.shape is None:
        return False
    if not _is_float(stored):
        is_packed = tensor.type.family is Family.INTEGER and tensor.type.itemsize == 1
        return is_packed and (role == "weight" or len(tensor.shape) >= 2)
    if role:
        return True
    if math.prod(tensor.shape) == 1:
        return stored.is_initializer and not _GENERATED.search(tensor.name)
    return stored.is_initializer or not has_initializers
