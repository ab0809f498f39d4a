"""The tensors and operations of an ONNX model, in its graph, subgraphs and functions."""

import struct
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from h5studio.core import progress
from h5studio.core.computation import MAX_CALLS, Dims
from h5studio.core.text import decode
from h5studio.files.spans import DamageError
from h5studio.formats.onnx import tensors
from h5studio.formats.onnx.tensors import NAME, Neighbours, integers, sparse_tensor, tensor_of
from h5studio.formats.protobuf import Address, Message, Payload, fields, size_of
from h5studio.formats.tensor_tree import MAX_RANK, MAX_TENSORS, Tensor, beyond_limit

MAX_DEPTH = 32
_LONGEST_SETTING = 64
# A Constant's other attributes: the element type, the attribute's field, and the tensor's.
_PLAIN_CONSTANTS = {
    "value_float": (1, 2, tensors.FLOATS),
    "value_floats": (1, 7, tensors.FLOATS),
    "value_int": (7, 3, tensors.INT64S),
    "value_ints": (7, 8, tensors.INT64S),
    "value_string": (8, 4, tensors.STRINGS),
    "value_strings": (8, 9, tensors.STRINGS),
}


@dataclass(slots=True, eq=False)
class Stored:
    tensor: Tensor
    address: Address | None  # of its TensorProto; None where it is sparse, or has none
    is_initializer: bool


@dataclass(slots=True)
class Operation:
    name: str
    op: str
    inputs: list[str]
    outputs: list[str]
    settings: dict[str, Any] = field(default_factory=dict)
    inner: list["Scope"] = field(default_factory=list)


@dataclass(slots=True)
class Scope:
    """One graph. It also sees the values of those around it."""

    operations: list[Operation] = field(default_factory=list)
    stored: dict[str, Stored] = field(default_factory=dict)
    declared: dict[int, list[Payload]] = field(default_factory=dict)  # inputs, outputs, others

    def described(self, number: int) -> dict[str, tuple[str, Dims | None]]:
        """The element type and shape of each value that a field of the graph declares."""
        found = {}
        for info in map(Message.of, self.declared.get(number, ())):
            kind = info.message(2).message(1)
            axes = kind.message(2).messages(1)
            sizes = (x.integer(1) if 1 in x.values and x.integer(1) >= 0 else None for x in axes)
            shape = tuple(sizes) if 2 in kind.values and len(axes) <= MAX_RANK else None
            found[info.text(1)] = tensors.TYPES.get(kind.integer(1), "unknown"), shape
        return found


class Contents:
    def __init__(self, file: Path, model: Message) -> None:
        self._file = file
        self.neighbours = Neighbours(file)
        self.stored: list[Stored] = []
        self.external: list[Address] = []
        self.scopes: list[Scope] = []
        self.operation_count = 0
        if len(model.payloads(7)) != 1:
            raise DamageError("it has no graph, or several")
        self.main = self._scope(model.payload(7), ((7, 0),), "")
        self.functions: dict[str, Scope] = {}
        for at, payload in enumerate(model.payloads(25)):
            name = Message.of(payload).text(1)
            self.functions[name] = self._scope(payload, ((25, at),), f"{name}/", is_function=True)
        for at, training in enumerate(model.messages(20)):
            for number in training.values.keys() & {1, 2}:
                self._scope(training.payload(number), ((20, at), (number, 0)), "training/")

    def _scope(
        self, graph: Payload, address: Address, prefix: str, *, is_function: bool = False
    ) -> Scope:
        if len(address) > 3 * MAX_DEPTH:
            raise beyond_limit(self._file, "the nesting of subgraphs", str(MAX_DEPTH))
        scope, seen = Scope(), dict[int, int]()
        self.scopes.append(scope)
        for number, value in fields(graph):
            at = seen[number] = seen.get(number, -1) + 1
            here = (*address, (number, at))
            if isinstance(value, int):
                continue
            progress.advance(0)
            if number == (7 if is_function else 1):
                self._operation(scope, Message.of(value), here, prefix)
            elif is_function:
                continue
            elif number in (5, 15):
                proto = Message.of(value)
                name = (proto if number == 5 else proto.message(1)).text(NAME)
                if name in scope.stored:
                    raise DamageError(f'it has two tensors called "{name[:80]}"')
                read = self._dense if number == 5 else self._sparse
                scope.stored[name] = read(prefix + name, proto, here, True)
            elif number in (11, 12, 13):
                scope.declared.setdefault(number, []).append(value)
        return scope

    def _operation(self, scope: Scope, node: Message, address: Address, prefix: str) -> None:
        self.operation_count += 1
        if self.operation_count > MAX_CALLS:
            raise beyond_limit(self._file, "the number of operations", f"{MAX_CALLS:,}")
        outputs, op = node.texts(2), node.text(4)
        name = node.text(3) or next(filter(None, outputs), op)
        operation = Operation(name, op, node.texts(1), outputs)
        is_constant = op == "Constant" and len(outputs) == 1
        for at, attribute in enumerate(node.messages(5)):
            key, here = attribute.text(1), (*address, (5, at))
            label = prefix + (outputs[0] if is_constant else f"{name}/{key}")
            found = None
            for number in sorted(attribute.values.keys() & {5, 6, 10, 11, 22, 23}):
                for place, payload in enumerate(attribute.payloads(number)):
                    below = (*here, (number, place))
                    if number in (6, 11):
                        operation.inner.append(self._scope(payload, below, f"{label}/"))
                    else:
                        read = self._dense if number < 22 else self._sparse
                        found = read(label, Message.of(payload), below, False)
            if is_constant and key in _PLAIN_CONSTANTS and 21 not in attribute.values:
                found = self._plain(label, key, attribute)
            if is_constant and found:
                scope.stored[outputs[0]] = found
            elif (setting := _setting(attribute)) is not None:
                operation.settings[key] = setting
        if not (is_constant and outputs[0] in scope.stored):
            scope.operations.append(operation)

    def _keep(self, tensor: Tensor, address: Address | None, is_initializer: bool) -> Stored:
        if len(self.stored) >= MAX_TENSORS:
            raise beyond_limit(self._file, "the number of tensors", f"{MAX_TENSORS:,}")
        self.stored.append(Stored(tensor, address, is_initializer))
        return self.stored[-1]

    def _read(self, name: str, proto: Message, address: Address) -> Tensor:
        self.external += [address] * tensors.is_external(proto)
        return tensor_of(name, proto, self.neighbours)

    def _dense(self, name: str, proto: Message, address: Address, is_initializer: bool) -> Stored:
        return self._keep(self._read(name, proto, address), address, is_initializer)

    def _sparse(self, name: str, proto: Message, address: Address, is_initializer: bool) -> Stored:
        values, indices = (self._read(name, proto.message(n), (*address, (n, 0))) for n in (1, 2))
        tensor = sparse_tensor(name, values, indices, integers(proto, 3))
        return self._keep(tensor, None, is_initializer)

    def _plain(self, name: str, key: str, attribute: Message) -> Stored:
        code, number, target = _PLAIN_CONSTANTS[key]
        entries = attribute.values.get(number, [])
        sizes: list[int | Payload] = []
        if not key.endswith("s"):
            entries = entries[-1:] or [{1: bytes(4), 7: 0, 8: b""}[code]]  # type: ignore[list-item]
        elif code == 1:
            sizes = [sum(map(size_of, attribute.payloads(number))) // 4]
        else:
            sizes = [len(integers(attribute, number) if code == 7 else entries)]
        proto = Message({tensors.DIMS: sizes, tensors.TYPE: [code], target: entries})
        return self._keep(tensor_of(name, proto, self.neighbours), None, False)


def _setting(attribute: Message) -> Any:
    """An attribute that is a number, a word or a few integers."""
    held = attribute.values
    if 8 in held:
        numbers = integers(attribute, 8)
        return numbers if len(numbers) <= _LONGEST_SETTING else None
    if 3 in held or attribute.integer(20) == 2:
        return attribute.integer(3)
    if 2 in held and isinstance(raw := attribute.payload(2), bytes) and len(raw) == 4:
        return float(f"{struct.unpack('<f', raw)[0]:.7g}")
    text = attribute.payload(4)
    return decode(text) if text and isinstance(text, bytes) else None
