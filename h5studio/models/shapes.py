"""Carrying shapes through a graph, where the file does not store them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from h5studio.core.computation import MAX_CALLS, Dims
from h5studio.models.graph import fed_to_model
from h5studio.models.records import OUTSIDE, Call, Graph, Layer, Port
from h5studio.models.shape_rules import RULES, Applied

_MAX_RANK = 32
Shapes = tuple[Dims | None, ...]


def as_dims(value: Any) -> Dims | None:
    """The shape, if this is one."""
    if not isinstance(value, list | tuple) or len(value) > _MAX_RANK:
        return None
    is_sound = all(size is None or (type(size) is int and 0 <= size < 1 << 63) for size in value)
    return tuple(value) if is_sound else None


def has_rule(layer: Layer) -> bool:
    return bool(layer.graph) or layer.kind in RULES


def with_shapes(graph: Graph) -> Graph:
    """The graph with the shapes of each call, from those of its inputs. Stored shapes stay."""
    if graph.call_count > MAX_CALLS:
        return graph
    found = _carried(graph, [item.shape for item in graph.inputs])

    def shaped(layer: Layer) -> Layer:
        inner = layer.graph
        if inner and graph.steps and len(layer.calls) == 1:
            # A nested model that states no shape has the one that it is called with.
            given = [_at(found, port) for port in fed_to_model(layer.calls[0])]
            pairs = zip(inner.inputs, given, strict=False)
            inputs = (replace(item, shape=item.shape or shape) for item, shape in pairs)
            inner = replace(inner, inputs=tuple(inputs))
        calls = (
            replace(call, shapes=found.get((layer.name, number), ()))
            for number, call in enumerate(layer.calls)
        )
        return replace(layer, calls=tuple(calls), graph=inner and with_shapes(inner))

    return replace(graph, layers=tuple(map(shaped, graph.layers)))


def _carried(graph: Graph, given: Sequence[Dims | None]) -> dict[tuple[str, int], Shapes]:
    own = [item.shape for item in graph.inputs]
    found: dict[tuple[str, int], Shapes] = {(OUTSIDE, 0): tuple(given)}
    for layer, number in graph.steps:
        call = layer.calls[number]
        shapes = {port: _at(found, port) for port in call.inputs}
        # What is stored holds for the model's own inputs, not for any that it may be called with.
        stored = call.shapes if list(given) == own else ()
        pairs = zip_longest(stored, _outputs(layer, call, shapes))
        found[layer.name, number] = tuple(b if a is None else a for a, b in pairs)
    return found


def _at(found: dict[tuple[str, int], Shapes], port: Port) -> Dims | None:
    shapes = found.get((port.layer, port.call), ())
    return shapes[port.output] if port.output < len(shapes) else None


def _outputs(layer: Layer, call: Call, shapes: dict[Port, Dims | None]) -> Shapes:
    if layer.graph:
        found = _carried(layer.graph, [shapes[port] for port in fed_to_model(call)])
        return tuple(_at(found, port) for port in layer.graph.outputs)
    known = {port: shape for port, shape in shapes.items() if shape is not None}
    if layer.kind not in RULES or len(known) < len(shapes):
        return ()

    def apply(inner: Layer, shape: Dims) -> list[Any]:
        return list(_outputs(inner, Call((Port(OUTSIDE),)), {Port(OUTSIDE): shape}))

    try:
        result = RULES[layer.kind](Applied(layer, call, known, apply))
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        return ()  # settings that Keras would not have written, or inputs that do not fit them
    return tuple(map(as_dims, result if isinstance(result, list) else [result]))
