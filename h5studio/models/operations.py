"""Layers from a graph in which each operation is one, as in ONNX and TFLite."""

from collections.abc import Mapping
from dataclasses import replace

from h5studio.core.computation import Computation, GraphNode
from h5studio.models.graph import INPUT
from h5studio.models.keras import roles
from h5studio.models.named import split_name
from h5studio.models.records import OUTSIDE, Call, Graph, Input, Layer, Port, Weight


def read_layers(
    computation: Computation, weights: Mapping[str, Weight]
) -> tuple[tuple[Layer, ...], Graph]:
    """The layers that hold weights, each weight in the first to use it; and the whole graph.

    An operation on constants alone, such as a cast, is no layer: it hands its weights on.
    """
    handed: dict[str, dict[str, Weight]] = {}
    layers: dict[str, Layer] = {}
    inputs: list[Input] = []
    stored: list[Layer] = []
    left = dict(weights)
    for node in computation.nodes:
        own = {node.tensor: _in_role(weights[node.tensor], node)} if node.tensor in weights else {}
        for name, _ in node.inputs:
            own |= handed.get(name, {})
        ports = tuple(Port(name, 0, at) for name, at in node.inputs if name in layers)
        if node.input_type:
            ports = (Port(OUTSIDE, 0, len(inputs)),)
            inputs.append(Input(node.name, node.shapes[0], node.input_type))
        if not ports:
            handed[node.name] = own
            continue
        kind = INPUT if node.input_type else node.op
        layer = Layer(node.name, kind, config=node.settings, calls=(Call(ports, {}, node.shapes),))
        layer = roles.with_weights(layer, _told_apart(own))
        if first := tuple(weight for weight in layer.weights if left.pop(weight.path, None)):
            stored.append(replace(layer, weights=first, calls=()))
        shared = (w if w in first else replace(w, copy_of=w.path) for w in layer.weights)
        layers[node.name] = replace(layer, weights=tuple(shared))
    unused = [
        roles.with_weights(Layer(f"{path[1:]} (unused)"), [weight]) for path, weight in left.items()
    ]
    ends = tuple(Port(name, 0, at) for name, at in computation.outputs if name in layers)
    return (*stored, *unused), Graph((*layers.values(), *unused), tuple(inputs), ends)


def _in_role(weight: Weight, node: GraphNode) -> Weight:
    """The author's word for it, if the name has one; else what its operation makes of it."""
    named = split_name(weight.path)[1]
    return replace(weight, role=named if roles.is_known_role(named) else node.role or named)


def _told_apart(own: Mapping[str, Weight]) -> list[Weight]:
    found: dict[str, Weight] = {}
    for weight in own.values():
        role = f"{len(found) + 1}/{weight.role}" if weight.role in found else weight.role
        found[role] = replace(weight, role=role)
    return list(found.values())
