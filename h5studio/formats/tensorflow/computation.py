"""What a GraphDef computes, with the functions that it calls written out in their places."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from h5studio.core import progress
from h5studio.core.computation import MAX_CALLS, Computation, Dims, Edge, GraphNode
from h5studio.files.spans import DamageError
from h5studio.formats.protobuf import Message, Payload, load, repeated, signed, varints
from h5studio.formats.tensorflow.types import dims_of, element_type

VARIABLE_OPS = {"Variable", "VariableV2", "VarHandleOp"}
_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_MAX_DEPTH = 50
_SETTINGS = (
    *("strides", "ksize", "dilations", "padding", "data_format"),
    *("keep_dims", "squeeze_dims", "transpose_a", "transpose_b"),
)
# What trains or saves a model is no part of it, and a loop's way back would make a circle.
_LEFT_OUT = re.compile(r"(Resource)?(Sparse)?Apply.*|Assign.*|NextIteration|NoOp|Assert")
_SCOPES_LEFT_OUT = re.compile(r"(.*/)?(gradients|save)(_[0-9]+)?/.*")


def read_computation(
    graph: Payload, variables: Mapping[str, str], outputs: Sequence[str] = ()
) -> Computation:
    """`variables` has the path of each by its name. With `outputs`, only what leads to them."""
    nodes = list(repeated(graph, 1))
    writer = _Writer(graph, variables)
    writer.write(_leading_to(outputs, nodes) if outputs else nodes, "", {}, 0)
    written = tuple(replace(n, inputs=writer.ends(n.inputs)) for n in writer.nodes.values())
    return Computation(written, writer.ends(map(_edge, outputs)))


def _edge(text: str) -> Edge:
    """From `node`, `node:1` or, in a function, `node:output:1`."""
    name, *rest = text.split(":")
    return name, int(rest[-1]) if rest and re.fullmatch("[0-9]{1,9}", rest[-1]) else 0


def _inputs(node: Message) -> list[Edge]:
    return [_edge(text) for text in node.texts(3) if not text.startswith("^")]


def _leading_to(outputs: Sequence[str], nodes: list[Message]) -> list[Message]:
    unused = {node.text(1): node for node in nodes}
    pending = [_edge(text) for text in outputs]
    while pending:
        if node := unused.pop(pending.pop()[0], None):
            pending += _inputs(node)
    return [node for node in nodes if node.text(1) not in unused]


class _Writer:
    def __init__(self, graph: Payload, variables: Mapping[str, str]) -> None:
        self.nodes: dict[str, GraphNode] = {}
        self._variables = variables
        self._taken: set[str] = set()
        self._results: dict[Edge, Edge] = {}  # of each call
        functions = (item for library in repeated(graph, 2) for item in library.messages(1))
        self._functions = {function.message(1).text(1): function for function in functions}

    def ends(self, edges: Iterable[Edge]) -> tuple[Edge, ...]:
        """The nodes that these edges really come from, where those are written."""
        found = []
        for edge in edges:
            for _ in range(len(self._results)):
                if edge not in self._results:
                    break
                edge = self._results[edge]
            found += [edge] if edge[0] in self.nodes else []
        return tuple(found)

    def write(
        self, nodes: list[Message], scope: str, given: Mapping[str, Edge], depth: int
    ) -> dict[str, str]:
        """Returns the name under which each node is written."""
        if depth > _MAX_DEPTH or len(self._taken) + len(nodes) > MAX_CALLS:
            limits = f"{_MAX_DEPTH} levels or {MAX_CALLS:,} nodes"
            raise DamageError(f"with its functions, it is beyond the limit of {limits}")
        names = {node.text(1): self._unique(scope + node.text(1)) for node in nodes}
        for node in nodes:
            progress.advance(0)
            name, op, attributes = names[node.text(1)], node.text(2), node.mapping(5)
            if not name:
                raise DamageError("a node in it has no name")
            inputs = [given.get(own) or (names.get(own, ""), at) for own, at in _inputs(node)]
            called = (
                attributes["f"].message(10).text(1) if op in _CALLS and "f" in attributes else op
            )
            if called in self._functions:
                self._call(name, self._functions[called], inputs, depth)
            elif not (_LEFT_OUT.fullmatch(op) or _SCOPES_LEFT_OUT.fullmatch(name)):
                plain = GraphNode(name, op, tuple(inputs), *_described(attributes))
                self.nodes[name] = self._with_source(plain, attributes)
        return names

    def _unique(self, name: str) -> str:
        while name in self._taken:
            name = f"{name}_{len(self._taken)}"
        self._taken.add(name)
        return name

    def _call(self, name: str, function: Message, inputs: list[Edge], depth: int) -> None:
        signature = function.message(1)
        given = dict(zip((arg.text(1) for arg in signature.messages(2)), inputs, strict=False))
        names = self.write(function.messages(3), name[: name.rfind("/") + 1], given, depth + 1)
        returned = {entry.text(1): _edge(entry.text(2)) for entry in function.messages(4)}
        for number, result in enumerate(signature.messages(3)):
            own, at = returned.get(result.text(1), ("", 0))
            self._results[name, number] = given.get(own) or (names.get(own, ""), at)

    def _with_source(self, node: GraphNode, attributes: dict[str, Message]) -> GraphNode:
        """What is known of a node that takes no input: a constant, a variable or a placeholder."""
        empty = Message({})
        if node.op == "Const":
            proto = attributes.get("value", empty).message(8)
            shapes = (dims_of(proto.message(2)),)
            return replace(node, shapes=shapes, tensor=f"/{node.name}")
        if node.op not in (*VARIABLE_OPS, "Placeholder"):
            return node
        node = replace(node, shapes=tuple(map(dims_of, attributes.get("shape", empty).messages(7))))
        if node.op == "Placeholder":
            return replace(
                node, input_type=element_type(attributes.get("dtype", empty).integer(6)).name
            )
        shared = attributes.get("shared_name", empty).text(2)
        return replace(node, tensor=self._variables.get(shared or node.name, ""))


def _described(attributes: dict[str, Message]) -> tuple[tuple[Dims | None, ...], dict[str, Any]]:
    stored = attributes.get("_output_shapes", Message({})).message(1).messages(7)
    settings = {name: _setting(attributes[name]) for name in _SETTINGS if name in attributes}
    return tuple(map(dims_of, stored)), settings


def _setting(value: Message) -> Any:
    if 1 in value.values:
        return _numbers(value.message(1))
    return value.text(2) if 2 in value.values else bool(value.integer(5))


def _numbers(listed: Message) -> list[int]:
    packed = load(listed.payload(3))
    return [signed(number) for number in varints(packed).tolist()]
