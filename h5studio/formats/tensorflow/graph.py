"""A GraphDef: its nodes, the values of its constants, and the signatures saved beside it."""

import functools
import json
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core import attribute_names, progress, regions
from h5studio.core.computation import Computation
from h5studio.core.numpy_types import numpy_dtype
from h5studio.core.records import Attribute, DataType, Family, Shape
from h5studio.core.regions import Region
from h5studio.core.text import decode
from h5studio.files.spans import DamageError, Span, damage_text
from h5studio.formats.protobuf import Message, Payload, fields, load, repeated, size_of, varints
from h5studio.formats.raw_arrays import read_array
from h5studio.formats.tensor_tree import (
    MAX_TENSORS,
    Tensor,
    array_attribute,
    checked_shape,
    flat_indices,
    text_attribute,
)
from h5studio.formats.tensorflow.computation import VARIABLE_OPS, read_computation
from h5studio.formats.tensorflow.types import axis_sizes, dims_of, element_type, undecoded

MAX_LISTED_ELEMENTS = 1 << 31
_FEW = 64
_NODE = np.dtype([("name", object), ("op", object), ("inputs", object)])
# The field of a TensorProto that lists values of each type; small integers share field 7.
_FIXED_LISTS = {"float32": 5, "float64": 6, "complex64": 9, "complex128": 12}
_VARINT_LISTS = {"int64": 10, "bool": 11, "float16": 13, "bfloat16": 13, "uint32": 16, "uint64": 17}
_FLOAT8_LIST = 18


class Graph:
    def __init__(self, payload: Payload, outputs: Sequence[str] = ()) -> None:
        self._payload = payload
        self._outputs = outputs
        self.constants: list[Tensor] = []
        self.variables = 0
        self.functions = 0
        self._rows: list[tuple[bytes, bytes, bytes]] = []
        self._listed = functools.lru_cache(maxsize=1)(_listed_values)
        for number, value in fields(payload):
            if number == 1 and not isinstance(value, int):
                self._add(Message.of(value))
            elif number == 2 and not isinstance(value, int):
                self.functions += sum(1 for field, _ in fields(value) if field == 1)

    @property
    def node_count(self) -> int:
        return len(self._rows)

    def attributes(self) -> list[Attribute]:
        return [
            array_attribute(attribute_names.NODES, np.array(self._rows, _NODE)),
            array_attribute(attribute_names.VARIABLES, np.array(self.variables)),
        ]

    def computation(self, variables: Iterable[Tensor] = ()) -> Computation:
        """A variable is known by its name, which need not be unique; it is then left out."""
        found: dict[str, str] = {}
        for tensor in variables:
            name = decode(tensor.attributes[0].value) if tensor.attributes else tensor.name
            found[name] = "" if name in found else f"/{tensor.name}"
        whole = read_computation(self._payload, found, self._outputs)
        values = {tensor.name: _few_integers(tensor) for tensor in self.constants}
        nodes = (replace(node, value=values.get(node.name)) for node in whole.nodes)
        return replace(whole, nodes=tuple(nodes))

    def _add(self, node: Message) -> None:
        progress.advance(0)
        name, op = node.text(1), node.text(2)
        if not name or not op:
            raise DamageError("a node in it has no name or no operation")
        if len(self._rows) >= MAX_TENSORS:
            raise DamageError(f"its number of nodes is beyond the limit of {MAX_TENSORS:,}")
        inputs = b", ".join(map(load, node.payloads(3)))
        self._rows.append((load(node.payload(1)), load(node.payload(2)), inputs))
        self.variables += op in VARIABLE_OPS
        if op == "Const":
            self.constants.append(self._constant(name, node))

    def _constant(self, name: str, node: Message) -> Tensor:
        shape = kind = None
        try:
            value = node.mapping(5).get("value")
            if value is None:
                raise DamageError("the constant has no value")
            stored = value.payload(8)
            proto = Message.of(stored)
            shape = checked_shape(axis_sizes(proto.message(2)))
            kind = element_type(proto.integer(1))
            content = proto.payload(4)
            if kind.family is Family.OPAQUE or (kind.family is Family.TEXT and size_of(content)):
                return undecoded(name, shape, kind)
            read = self._reader(stored, content, shape, kind)
        except DamageError as error:
            return Tensor(name, shape, kind, None, damage_text(error))
        return Tensor(name, shape, kind, read, stored_bytes=size_of(content) or size_of(stored))

    def _reader(
        self, stored: Payload, content: Payload, shape: Shape, kind: DataType
    ) -> Callable[[Region], NDArray[Any]]:
        count = math.prod(shape)
        if size_of(content) not in (0, count * kind.itemsize):
            raise DamageError("its size does not fit its shape")
        if isinstance(content, Span):
            return lambda region: read_array(content, shape, numpy_dtype(kind.name), region)
        if count > MAX_LISTED_ELEMENTS:
            raise DamageError(f"it repeats a value over {MAX_LISTED_ELEMENTS:,} times")

        def read(region: Region) -> NDArray[Any]:
            listed = self._listed(stored, kind)
            # A list shorter than the shape repeats its last value.
            indices = flat_indices(shape, region)
            return listed.take(indices.reshape(-1), mode="clip").reshape(indices.shape)

        return read


def _few_integers(tensor: Tensor) -> Any:
    if not tensor.read or tensor.shape is None or math.prod(tensor.shape) > _FEW:
        return None
    is_integer = tensor.type is not None and tensor.type.family is Family.INTEGER
    return tensor.read(regions.whole(tensor.shape)).tolist() if is_integer else None


def _listed_values(stored: Payload, kind: DataType) -> NDArray[Any]:
    proto, dtype = Message.of(stored), numpy_dtype(kind.name)
    if kind.family is Family.TEXT:
        return np.array([load(item) for item in proto.payloads(8)] or [b""], object)
    fixed = _FLOAT8_LIST if kind.name.startswith("float8") else _FIXED_LISTS.get(kind.name)
    raw = load(proto.payload(4)) or (b"".join(map(load, proto.payloads(fixed))) if fixed else b"")
    if len(raw) % dtype.itemsize:
        raise DamageError("its list of values ends in the middle of one")
    if raw:
        return np.frombuffer(raw, dtype)
    numbers = [
        np.array([item], np.uint64) if isinstance(item, int) else varints(load(item))
        for item in proto.values.get(_VARINT_LISTS.get(kind.name, 7), [])
    ]
    if fixed or not sum(map(len, numbers)):
        return np.zeros(1, dtype)
    joined = np.concatenate(numbers)
    # 16-bit floats are listed as their bit patterns.
    return (
        joined.astype(np.uint16).view(dtype)
        if kind.family is Family.FLOAT
        else joined.astype(dtype)
    )


def signatures(meta_graphs: list[Message]) -> list[Attribute]:
    """What a SavedModel can be called with, as JSON. Nothing if it has no signature."""
    found: dict[str, Any] = {}
    for meta in meta_graphs:
        for name, signature in sorted(meta.mapping(5).items()):
            if name not in ("__saved_model_init_op", "__saved_model_train_op"):
                tags = ", ".join(meta.message(1).texts(4))
                found[f"{name} ({tags})" if name in found else name] = {
                    "inputs": _tensor_infos(signature, 1),
                    "outputs": _tensor_infos(signature, 2),
                    "method": signature.text(3),
                }
    return [text_attribute(attribute_names.SIGNATURES, json.dumps(found))] if found else []


def served_outputs(meta_graph: Message) -> list[str]:
    """The outputs of the default signature, or else of the first."""
    offered = {name: item for name, item in meta_graph.mapping(5).items() if name[:2] != "__"}
    chosen = offered.get("serving_default") or offered.get(min(offered, default=""))
    return [info.text(1) for _, info in sorted(chosen.mapping(2).items())] if chosen else []


def _tensor_infos(signature: Message, number: int) -> dict[str, Any]:
    described = {}
    for key, info in sorted(signature.mapping(number).items()):
        described[key] = {
            "shape": dims_of(info.message(3)),
            "dtype": element_type(info.integer(2)).name,
            "tensor": info.text(1),
        }
    return described


def keras_config(metadata: Payload) -> list[Attribute]:
    """The model's configuration, from the `keras_metadata.pb` that Keras 2 saves."""
    for node in repeated(metadata, 1):
        if node.text(3) == "root":
            try:
                config = json.loads(node.text(5), object_hook=_untagged)["model_config"]
            except (ValueError, KeyError, TypeError, RecursionError):
                break
            return [text_attribute(attribute_names.CONFIG, json.dumps(config))]
    return []


def _untagged(value: dict[str, Any]) -> Any:
    """Keras wraps tuples and shapes here, as it does not in its other formats."""
    return value["items"] if value.get("class_name") in ("__tuple__", "TensorShape") else value
