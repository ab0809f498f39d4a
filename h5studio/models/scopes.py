"""Layers from a graph of single operations, each of which lies in the name scope of its layer."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import pairwise

from h5studio.core import paths
from h5studio.core.computation import Computation, GraphNode
from h5studio.models.graph import INPUT
from h5studio.models.keras.roles import class_from_name, role_rank, split_scopes
from h5studio.models.records import OUTSIDE, Call, Graph, Input, Layer, Model, Port, Weight
from h5studio.models.shapes import with_shapes
from h5studio.models.tensorflow import as_operation, class_of_scope

_PASSING = re.compile(r"Identity(_[0-9]+)*")


def layers_of(computation: Computation, model: Model) -> Graph | None:
    """The graph of `model`; None if nothing is computed from an input."""
    nodes = {node.name: node for node in computation.nodes}
    operations = _operations(computation, nodes)
    stored = {weight.path: weight for weight in model.weights}
    live: dict[str, Layer] = {}  # what depends on an input
    weights: dict[str, dict[str, Weight]] = {}  # those that lead to a node, not by a live one
    for layer, _ in operations.steps:
        node = nodes[layer.name]
        own = {node.tensor: stored[node.tensor]} if node.tensor in stored else {}
        feeds = [name for name, _ in node.inputs]
        weights[node.name] = own | {
            k: w for n in feeds if n not in live for k, w in weights[n].items()
        }
        if node.input_type or any(name in live for name in feeds):
            live[node.name] = layer
    if all(nodes[name].input_type for name in live):
        return None
    grouping = _Grouping(operations, nodes, live, weights)
    graph = grouping.by(_scopes({x: bool(weights[x]) for x in live if not grouping.is_outer(x)}))
    # A scope that the data leaves and enters again is no layer.
    graph = graph if graph.is_wired else grouping.by({})
    is_chain = all(b.inputs == (a.name,) for a, b in pairwise(graph.layers))
    if is_chain and len(computation.outputs) == 1:
        graph = replace(graph, class_name="Sequential")
    used = {weight.path for layer in graph.layers for weight in layer.weights}
    rest = (
        replace(x, weights=tuple(w for w in x.weights if w.path not in used)) for x in model.layers
    )
    taken = {layer.name for layer in graph.layers}
    unused = (replace(x, name=x.name + " (unused)" * (x.name in taken)) for x in rest if x.weights)
    return replace(graph, layers=(*graph.layers, *unused))


def _operations(computation: Computation, nodes: Mapping[str, GraphNode]) -> Graph:
    """One layer for each node, constants included, with shapes."""
    layers = tuple(as_operation(node, nodes) for node in computation.nodes)
    return with_shapes(
        Graph(layers, (), tuple(Port(name, 0, at) for name, at in computation.outputs))
    )


def _scopes(has_weights: Mapping[str, bool]) -> dict[str, str]:
    """For each node, the name of its layer, or its own if it lies between layers."""
    steps = {name: tuple(name.split("/")[:-1]) for name in has_weights}
    members: dict[tuple[str, ...], set[str]] = {}  # the scopes in each; "" for its own nodes
    weighted: dict[tuple[str, ...], set[str]] = {}
    for name, own in steps.items():
        for depth, member in enumerate((*own, "")):
            members.setdefault(own[:depth], set()).add(member)
            # The parts of a layer, such as attention's `query`, are no layers themselves.
            if has_weights[name] and split_scopes([member])[0] not in ([], [""]):
                weighted.setdefault(own[:depth], set()).add(member)

    def is_layer(scope: tuple[str, ...]) -> bool:
        # A scope with nothing but one other in it is a layer too, as `norm/batchnorm` shows.
        does_work = "" in members[scope] or len(members[scope]) == 1
        return does_work and len(weighted.get(scope, ())) < 2

    around: tuple[str, ...] = ()  # the whole model
    while len(inner := members.get(around, set()) - {""}) == 1:
        scope = (*around, *inner)
        if "" in members[scope] and is_layer(scope):
            break
        around = scope

    def layer_of(name: str, own: tuple[str, ...]) -> str:
        scopes = (own[:depth] for depth in range(len(around) + 1, len(own) + 1))
        found = next(("/".join(scope) for scope in scopes if is_layer(scope)), name)
        return found.removeprefix("".join(f"{step}/" for step in around))

    return {name: layer_of(name, own) for name, own in steps.items()}


class _Grouping:
    def __init__(
        self,
        operations: Graph,
        nodes: Mapping[str, GraphNode],
        live: Mapping[str, Layer],
        weights: Mapping[str, Mapping[str, Weight]],
    ) -> None:
        self._operations = operations
        self._nodes = nodes
        self._live = live
        self._weights = weights

    def is_outer(self, name: str) -> bool:
        """Whether this is an input, or only hands on a function's result."""
        return bool(self._nodes[name].input_type) or self._passes(name)

    def _passes(self, name: str) -> bool:
        return self._nodes[name].op == "Identity" and bool(_PASSING.fullmatch(paths.name(name)))

    def _source(self, name: str, output: int) -> Port:
        while self._passes(name):
            name, output = next(edge for edge in self._nodes[name].inputs if edge[0] in self._live)
        return Port(name, 0, output)

    def _feeds(self, name: str) -> list[Port]:
        return [self._source(*edge) for edge in self._nodes[name].inputs if edge[0] in self._live]

    def by(self, scopes: Mapping[str, str]) -> Graph:
        """A node without a scope is a layer by itself."""
        groups: dict[str, list[str]] = {}
        for name in self._live:
            if not self._passes(name):
                groups.setdefault(scopes.get(name, name), []).append(name)
        group_of = {name: group for group, names in groups.items() for name in names}
        taken = {
            group: [*{p: None for n in names for p in self._feeds(n) if group_of[p.layer] != group}]
            for group, names in groups.items()
        }
        ends = [
            self._source(p.layer, p.output)
            for p in self._operations.outputs
            if p.layer in self._live
        ]
        wanted = {port for ports in taken.values() for port in ports}
        ends = ends or [
            Port(own[-1]) for own in groups.values() if not any(Port(n) in wanted for n in own)
        ]
        given: dict[str, list[Port]] = {group: [] for group in groups}
        for port in dict.fromkeys([*ends, *(p for ports in taken.values() for p in ports)]):
            given[group_of[port.layer]].append(port)
        places = {name: place for place, name in enumerate(self._live)}
        for ports in given.values():
            ports.sort(key=lambda port: (-places[port.layer], port.output))
        return self._assembled(groups, taken, given, ends)

    def _assembled(
        self,
        groups: Mapping[str, list[str]],
        taken: Mapping[str, list[Port]],
        given: Mapping[str, list[Port]],
        ends: list[Port],
    ) -> Graph:
        layers: dict[str, Layer] = {}
        inputs: list[Input] = []
        moved: dict[Port, Port] = {}
        owners: dict[frozenset[str], str] = {}
        counted: set[str] = set()
        for group, names in groups.items():
            weights = {path: w for name in names for path, w in self._weights[name].items()}
            # A layer that is called again gets a second scope, with the same weights.
            name = owners.setdefault(frozenset(weights), group) if weights else group
            layer = layers.get(name) or self._layer(
                group, names, _marked(weights.values(), counted)
            )
            shapes = tuple(map(self._operations.shape, given[group] or [Port(names[-1])]))
            args = tuple(taken[group])
            if input_type := self._nodes[names[0]].input_type:
                args = (Port(OUTSIDE, 0, len(inputs)),)
                inputs.append(Input(name, shapes[0], input_type))
            moved |= {old: Port(name, len(layer.calls), at) for at, old in enumerate(given[group])}
            layers[name] = replace(layer, calls=(*layer.calls, Call(args, shapes=shapes)))

        def find(port: Port) -> Port:
            return moved.get(port, port)

        wired = (replace(x, calls=tuple(c.rewired(find) for c in x.calls)) for x in layers.values())
        return Graph(tuple(wired), tuple(inputs), tuple(map(find, ends)))

    def _layer(self, group: str, names: list[str], weights: tuple[Weight, ...]) -> Layer:
        nodes = [self._nodes[name] for name in names]
        if nodes[0].input_type:
            return Layer(group, INPUT)
        if len(names) == 1 and paths.name(names[0]) == paths.name(group):
            return Layer(group, nodes[0].op, weights=weights, config=nodes[0].settings)
        found = class_of_scope([node.op for node in nodes], weights)
        return Layer(group, class_from_name(paths.name(group)) or found, weights=weights)


def _marked(weights: Iterable[Weight], counted: set[str]) -> tuple[Weight, ...]:
    """In Keras's order, and with each weight counted in the first layer that uses it."""
    ordered = sorted(weights, key=lambda weight: role_rank(weight.role))
    marked = tuple(replace(w, copy_of=w.path) if w.path in counted else w for w in ordered)
    counted.update(weight.path for weight in ordered)
    return marked
