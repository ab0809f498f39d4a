"""Following hidden units through a graph. Where no rule applies, they keep their order."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from h5studio.models.alignment.rules import ALIKE, RULES, WEIGHTED
from h5studio.models.alignment.visit import Flow, UnfollowedError, Visit
from h5studio.models.alignment.wiring import Ledger, Wiring
from h5studio.models.records import OUTSIDE, Call, Graph, Layer, Port, ports_in
from h5studio.models.running.preparing import ACTIVATIONS

_MISFITS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


def wiring_of(graph: Graph, custom: Collection[str] = ()) -> Wiring:
    """`graph` is without nesting. `custom` names the layers whose class is the author's own."""
    ledger = Ledger()
    for flow in _traced(ledger, graph, [], custom):
        if flow.labels is not None:
            ledger.pin(flow.labels, "")
    return ledger.wiring()


def _traced(
    ledger: Ledger, graph: Graph, given: Sequence[Flow], custom: Collection[str]
) -> list[Flow]:
    flows = {Port(OUTSIDE, 0, at): flow for at, flow in enumerate(given)}

    def at(port: Port) -> Flow:
        flow = flows.get(port, Flow())
        is_stated = port.layer != OUTSIDE or port.output < len(graph.inputs)
        shape = graph.shape(port) if is_stated else None
        # A run shows only the tensors of the outermost graph.
        return replace(flow, shape=shape or flow.shape, port=None if given else port)

    def inner(layer: Layer, taken: Sequence[Flow]) -> list[Flow]:
        if layer.graph:
            return _traced(ledger, layer.graph, taken, custom)
        own = {Port(OUTSIDE, 0, at): flow for at, flow in enumerate(taken)}
        return _followed(Visit(ledger, layer, Call(tuple(own)), own, inner), custom)

    for layer, number in graph.steps:
        call = layer.calls[number]
        visit = Visit(ledger, layer, call, {port: at(port) for port in call.inputs}, inner)
        for output, flow in enumerate(_followed(visit, custom)):
            flows[Port(layer.name, number, output)] = flow
    return [at(port) for port in graph.outputs]


def _followed(visit: Visit, custom: Collection[str]) -> list[Flow]:
    layer = visit.layer
    rule = next((rule for kinds, rule in RULES if re.fullmatch(kinds, layer.kind)), None)
    try:
        if any(weight.quantized for weight in layer.weights):
            raise UnfollowedError("is quantized")
        if rule is None or layer.own_name in custom:
            visit.weights()
            raise UnfollowedError("may depend on the order of its inputs")
        for name in ACTIVATIONS:
            given = visit.get(name, "linear")
            given = given.kind if isinstance(given, Layer) else given
            if not re.fullmatch(ALIKE, str(given)):
                problem = f'has the activation "{given}", which may not treat units alike'
                raise UnfollowedError(problem)
        if rule not in WEIGHTED:
            visit.weights()
        for name, given in visit.call.keywords.items():
            masks = [visit.flows[port] for port in ports_in(given) if name.endswith("mask")]
            if any(mask.labels is not None and len(mask.labels) > 1 for mask in masks):
                raise UnfollowedError("takes hidden units as a mask")
        found = rule(visit)
        return found if isinstance(found, list) else [found]
    except UnfollowedError as error:
        problem = str(error)
    except _MISFITS:
        problem = "has weights or settings that H5 Studio cannot follow"
    why = f"the layer {layer.name}{f' ({layer.class_name})' * bool(layer.class_name)} {problem}"
    visit.ledger.freeze(layer.name, layer.weights, why)
    for flow in visit.inputs:
        if flow.labels is not None:
            visit.ledger.pin(flow.labels, why)
    return []
