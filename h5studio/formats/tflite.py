"""TensorFlow Lite: a graph in a FlatBuffer, whose constant tensors hold the weights."""

import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core import progress
from h5studio.core.computation import MAX_CALLS, Computation, Dims, Edge, GraphNode
from h5studio.core.numpy_types import TEXT, named_type, numpy_dtype
from h5studio.core.records import Attribute, DataType, Family, FileInfo, Roles, Shape, Trait
from h5studio.core.regions import Region
from h5studio.core.scaling import AXIS, RULE, SCALE, ZERO_POINT, Scaling
from h5studio.files.location import FileSpan
from h5studio.files.spans import DamageError, Span, blaming, damage_text
from h5studio.formats.flatbuffer import Table, root_of
from h5studio.formats.raw_arrays import read_array
from h5studio.formats.tensor_tree import (
    GRAPH_LOST,
    MAX_TENSORS,
    Tensor,
    TensorSource,
    array_attribute,
    beyond_limit,
    checked_shape,
    flat_indices,
    text_attribute,
    unique_name,
)
from h5studio.formats.unpacking import widened

_NAMES = (
    "float32 float16 int32 uint8 int64 string bool int16 complex64 int8 float64 complex128 uint64 "
    "resource variant uint32 uint16 int8 bfloat16 int8 uint8"
)
TYPES = {at: name for at, name in enumerate(_NAMES.split()) if name not in ("resource", "variant")}
_BITS = {17: 4, 19: 2, 20: 4}
# The places of fields in the tables of the schema.
_CODES, _SUBGRAPHS, _DESCRIPTION, _BUFFERS = 1, 2, 3, 4
_TENSORS, _INPUTS, _OUTPUTS, _OPERATORS = range(4)
_SHAPE, _TYPE, _BUFFER, _NAME, _QUANTIZATION, _, _SPARSITY, _SIGNATURE = range(8)
_ROLES = {
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"), ("", "weight", "bias")),
    "TRANSPOSE_CONV": ("", "weight", "", "bias"),
    "CONV_3D": ("", "kernel", "bias"),
    "BATCH_MATMUL": ("weight", "kernel"),
    "GATHER": ("embeddings",),
    "EMBEDDING_LOOKUP": ("", "embeddings"),
    "PRELU": ("", "alpha"),
}
_AS_STORED = "Quantized tensors are written as their integers; only HDF5 keeps their scales."
_MOST_NAME = 4000  # the converter joins the names of all the operations that it fuses


def recognises(path: Path, head: bytes) -> bool:
    return head[4:8] == b"TFL3"


class TfliteSource(TensorSource):
    def __init__(self, file: Path) -> None:
        span = FileSpan(file)
        self._scalings: dict[str, Scaling] = {}
        with blaming(file):
            self._model = model = root_of(span)
            self._graphs, buffers = model.tables(_SUBGRAPHS), model.tables(_BUFFERS)
            if not self._graphs:
                raise DamageError("it has no graph")
            stored: dict[tuple[int, int], tuple[Tensor, Scaling | None]] = {}
            count = 0
            for number, graph in enumerate(self._graphs):
                tables = graph.tables(_TENSORS)
                if (count := count + len(tables)) > MAX_TENSORS:
                    raise beyond_limit(file, "the number of tensors", f"{MAX_TENSORS:,}")
                for at, table in enumerate(tables):
                    progress.advance(0)
                    if found := _constant(table, buffers, span):
                        stored[number, at] = found
            operations = sum(graph.length(_OPERATORS) for graph in self._graphs)
            # The converter puts the list of operators last, so this finds a file that is cut.
            self._codes = [_code(table) for table in model.tables(_CODES)]
            attributes = [text_attribute("description", model.text(_DESCRIPTION))]
        if operations > MAX_CALLS:
            raise beyond_limit(file, "the number of operations", f"{MAX_CALLS:,}")
        is_quantized = any(scaling for _, scaling in stored.values())
        info = FileInfo(
            file,
            "tflite",
            "TFLite model",
            span.size,
            (file,),
            (f"Its quantized tensors hold integers, which stand for {RULE}.",) * is_quantized,
            facts=(("Subgraphs", f"{len(self._graphs):,}"), ("Operations", f"{operations:,}")),
            traits=Trait.MODEL | Trait.OPERATIONS,
            unconverted=(GRAPH_LOST, *[_AS_STORED] * is_quantized),
            not_averageable="it is quantized, and each fold's integers have scales of their own"
            * is_quantized,
        )
        tensors = [tensor for tensor, _ in stored.values()]
        super().__init__(
            info, tensors, lambda: attributes, ordered=True, computation=cache(self._wired)
        )
        self._paths = dict(zip(stored, self.paths_of(tensors), strict=True))
        settings = []
        for path, (tensor, scaling) in zip(self._paths.values(), stored.values(), strict=True):
            if scaling:
                self._scalings[path] = scaling
            is_float = tensor.type and tensor.type.family is Family.FLOAT
            if not (tensor.shape and (is_float or scaling)):
                settings.append(path)
        self._info = replace(self._info, roles=Roles(records=tuple(settings)))

    def scaling(self, path: str) -> Scaling | None:
        return self._scalings.get(self._known(path))

    def _wired(self) -> Computation:
        from tflite.utils import BUILTIN_OPCODE2NAME

        graph, taken = self._graphs[0], set[str]()
        tensors = graph.tables(_TENSORS)
        ops = [
            own or BUILTIN_OPCODE2NAME.get(code, f"OPERATOR_{code}") for code, own in self._codes
        ]
        nodes: dict[str, GraphNode] = {}
        edges: dict[int, Edge] = {}

        def add(name: str, op: str, outputs: list[int], **fields: Any) -> None:
            name = unique_name(name, taken)
            shapes = tuple(_dims(tensors[at]) for at in outputs)
            nodes[name] = GraphNode(name, op, shapes=shapes, **fields)
            edges.update({at: (name, place) for place, at in enumerate(outputs)})

        with _within_lists():
            for at in graph.numbers(_INPUTS, "<i4").tolist():
                kind = TYPES.get(tensors[at].number(_TYPE, "b"), "unknown")
                add(tensors[at].text(_NAME), "Input", [at], input_type=kind)
            for (number, at), path in self._paths.items():
                if number == 0:
                    add(path, "Constant", [at], tensor=path)
            for operator in graph.tables(_OPERATORS):
                op = ops[operator.number(0, "I")]
                inputs, outputs = (operator.numbers(n, "<i4").tolist() for n in (1, 2))
                for at, role in zip(inputs, _ROLES.get(op, ()), strict=False):
                    if role and at in edges:
                        node = nodes[edges[at][0]]
                        node = (
                            nodes[node.inputs[0][0]]
                            if node.op == "DEQUANTIZE" and node.inputs
                            else node
                        )
                        nodes[node.name] = replace(node, role=role)
                if any(at >= len(tensors) for at in inputs):
                    raise IndexError
                name = tensors[outputs[0]].text(_NAME).partition(";")[0] if outputs else op
                add(name, op, outputs, inputs=tuple(edges[at] for at in inputs if at in edges))
                progress.advance(0)
        ends = (edges[at] for at in graph.numbers(_OUTPUTS, "<i4").tolist() if at in edges)
        return Computation(tuple(nodes.values()), tuple(ends))


open_source = TfliteSource


@contextmanager
def _within_lists() -> Iterator[None]:
    try:
        yield
    except IndexError:
        raise DamageError("it refers to a tensor, buffer or operator that it lacks") from None


def _code(table: Table) -> tuple[int, str]:
    """Its number, which is in one of two fields, and its name if it is a custom operator."""
    return max(table.number(0, "b"), table.number(3, "i")), table.text(1)


def _dims(table: Table) -> Dims:
    sizes = table.numbers(_SIGNATURE if table.length(_SIGNATURE) else _SHAPE, "<i4")[:32]
    return tuple(None if size < 0 else size for size in sizes.tolist())


def _constant(
    table: Table, buffers: list[Table], file: Span
) -> tuple[Tensor, Scaling | None] | None:
    """None for a tensor that is computed."""
    with _within_lists():
        buffer = buffers[table.number(_BUFFER, "I")]
    # A model of over 2 GB keeps its values after the FlatBuffer.
    start, size = buffer.number(1, "Q"), buffer.number(2, "Q")
    if start <= 1:
        start, size = buffer.vector(0)
    if not size:
        return None
    code, scaling = table.number(_TYPE, "b"), None
    shape = checked_shape(table.numbers(_SHAPE, "<i4").tolist())
    tensor = Tensor(table.text(_NAME)[:_MOST_NAME] or "tensor", shape, None)
    if code not in TYPES or table.table(_SPARSITY):
        what = "sparse" if code in TYPES else f"type {code}"
        problem = f"{what} values cannot be decoded. Convert the model again without them."
        return replace(tensor, type=DataType(what, Family.OPAQUE, 1), problem=problem), None
    kind, count = named_type(TYPES[code]), math.prod(shape)
    if code in _BITS:
        kind = replace(kind, detail=f"stored in {_BITS[code]} bits")
    tensor = replace(tensor, type=kind, stored_bytes=size)
    try:
        span = file.part(start, size)
        if kind == TEXT:
            return replace(tensor, read=lambda region: _texts(span, shape, region)), None
        if size != (needed := -(-count * _BITS.get(code, 8 * kind.itemsize) // 8)):
            raise DamageError(f"it has {size:,} bytes, where its shape needs {needed:,}")
        if kind.family is Family.INTEGER:
            scaling = _scaling(table.table(_QUANTIZATION), shape)
    except DamageError as error:
        return replace(tensor, problem=damage_text(error)), None
    if code in _BITS:
        span = widened(span, count, _BITS[code], signed=kind.name == "int8")
    tensor = replace(
        tensor,
        read=lambda region: read_array(span, shape, numpy_dtype(kind.name), region),
        attributes=_attributes(scaling) if scaling else (),
        facts=(("Offset in the file", f"{start:,}"),),
    )
    return tensor, scaling


def _scaling(table: Table | None, shape: Shape) -> Scaling | None:
    if table is None or not table.length(2):
        return None
    scales, zeros = table.numbers(2, "<f4"), table.numbers(3, "<i8")
    # Old converters gave a depthwise bias the axis of its kernel.
    axis = table.number(6, "i") if len(shape) > 1 else 0
    if len(scales) > 1 and (axis < 0 or shape[axis : axis + 1] != scales.shape):
        raise DamageError("its scales do not fit its shape")
    if len(zeros) not in (0, 1, len(scales)):
        raise DamageError("its zero points do not fit its scales")
    return Scaling(scales, np.broadcast_to(zeros if zeros.size else 0, scales.shape), axis)


def _attributes(scaling: Scaling) -> tuple[Attribute, ...]:
    named = {SCALE: scaling.scales, ZERO_POINT: scaling.zeros, AXIS: scaling.axis}
    return tuple(array_attribute(name, np.array(values)) for name, values in named.items())


def _texts(span: Span, shape: Shape, region: Region) -> NDArray[Any]:
    """Their number, where each starts, where the last ends, and then their bytes."""
    if struct.unpack("<i", span.read(0, 4))[0] != math.prod(shape):
        raise DamageError("its number of texts does not fit its shape")
    places = flat_indices(shape, region)
    bounds = (struct.unpack("<2i", span.read(4 + 4 * int(at), 8)) for at in places.flat)
    texts = [span.read(start, stop - start) for start, stop in bounds]
    return np.array(texts, object).reshape(places.shape)
