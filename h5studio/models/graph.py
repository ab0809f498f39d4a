"""Working with a model's graph: giving it its weights, and opening up its nested models."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from h5studio.models.records import OUTSIDE, Call, Graph, Layer, Port, Weight, ports_in

INPUT = "InputLayer"


def leaves(graph: Graph) -> list[Layer]:
    """The layers, with a nested model's own in its place, less those that stand for its inputs."""
    return [x for x in graph.walk() if not x.graph and not (x.scope and x.class_name == INPUT)]


def unrolled(graph: Graph) -> Graph:
    """A wired graph without nesting: the `leaves`, called once for each use of their model."""
    calls: dict[str, list[Call]] = {layer.name: [] for layer in leaves(graph)}

    def enter(inner: Graph, given: Sequence[Port]) -> list[Port]:
        # Where each call's outputs are now: in a list, or at a call of its own.
        moved: dict[tuple[str, int], Sequence[Port] | int] = {(OUTSIDE, 0): given}

        def find(port: Port) -> Port:
            found = moved[port.layer, port.call]
            return replace(port, call=found) if isinstance(found, int) else found[port.output]

        for layer, number in inner.steps:
            call = layer.calls[number].rewired(find)
            if layer.graph:
                moved[layer.name, number] = enter(layer.graph, fed_to_model(call))
            elif layer.name in calls:
                moved[layer.name, number] = len(calls[layer.name])
                calls[layer.name].append(call)
            else:
                moved[layer.name, number] = call.inputs
        return [find(port) for port in inner.outputs]

    outputs = enter(graph, [Port(OUTSIDE, 0, number) for number in range(len(graph.inputs))])
    layers = (replace(layer, calls=tuple(calls[layer.name])) for layer in leaves(graph))
    return replace(graph, layers=tuple(layers), outputs=tuple(outputs))


def fed_to_model(call: Call) -> tuple[Port, ...]:
    """The ports that become a nested model's inputs. A mask is not among them."""
    return tuple(ports_in(call.argument(0, "inputs")))


def with_stored(graph: Graph, stored: Iterable[Layer]) -> Graph:
    """Give each layer the weights and the path of the stored layer of its name.

    A stored layer that the graph does not list, as those inside a custom layer, goes to the layer
    above it, with its name before each role; if there is none, it comes last and has no calls.
    A nested model has the weights of all its layers.
    """
    names = {layer.name for layer in graph.walk()}
    unlisted: list[Layer] = []
    held: dict[str, list[Weight]] = {}
    places: dict[str, str] = {}
    first: dict[tuple[str, str], Layer] = {}
    for layer in stored:
        owner = layer.name
        while owner and owner not in names:
            owner = owner.rpartition("/")[0]
        if not owner and (layer.weights or not names):
            unlisted.append(layer)
        below = f"{layer.name}/".removeprefix(f"{owner}/")
        held.setdefault(owner, []).extend(_renamed(layer.weights, "", below))
        places[layer.name] = layer.path
        if layer.weights:
            first.setdefault((layer.own_name, layer.class_name), layer)

    def filled(layer: Layer) -> Layer:
        weights = tuple(held.get(layer.name, ()))
        inner = layer.graph and replace(layer.graph, layers=tuple(map(filled, layer.graph.layers)))
        if inner:
            weights += tuple(weight for each in inner.layers for weight in each.weights)
        elif not weights and (shared := first.get((layer.own_name, layer.class_name))):
            # Keras 3 stores a layer that several nested models share in the first of them.
            weights = tuple(replace(w, copy_of=w.counts_as or w.path) for w in shared.weights)
        path = places.get(layer.name, layer.path)
        return handed_down(replace(layer, weights=weights, graph=inner, path=path))

    return replace(graph, layers=(*map(filled, graph.layers), *unlisted))


def handed_down(layer: Layer) -> Layer:
    """Let the layers that this one wraps have their share of its weights."""
    if not layer.wrapped:
        return layer
    if layer.kind == "Bidirectional":
        shares = [_renamed(layer.weights, side, "") for side in ("forward/", "backward/")]
    else:
        is_alone = len(layer.wrapped) == 1 and not layer.wrapped[0].graph
        shares = [layer.weights if is_alone else ()] * len(layer.wrapped)
    pairs = zip(layer.wrapped, shares, strict=True)
    return replace(layer, wrapped=tuple(handed_down(replace(x, weights=w)) for x, w in pairs))


def _renamed(weights: tuple[Weight, ...], old: str, new: str) -> tuple[Weight, ...]:
    """Those whose role starts with `old`, with `new` in its place."""
    if old == new:
        return weights
    found = (weight for weight in weights if weight.role.startswith(old))
    return tuple(replace(weight, role=new + weight.role.removeprefix(old)) for weight in found)
