"""The parts of a model: one for each call of a layer, or its hierarchy if it has no wiring."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from h5studio.analysis.diagrams.blocks import fold_repeats, in_blocks
from h5studio.analysis.diagrams.records import TOP, Held, Part, Parts
from h5studio.core import paths
from h5studio.core.computation import Dims
from h5studio.core.outline import Entry
from h5studio.core.text import shape_text
from h5studio.models.axes import unit_axes
from h5studio.models.graph import INPUT, fed_to_model
from h5studio.models.outline import outline_of
from h5studio.models.records import OUTSIDE, Graph, Layer, Model, Port, Weight

_STATISTICS = ("moving_mean", "moving_variance", "running_mean", "running_var", "mean", "variance")


def parts_of(model: Model) -> Parts:
    parts = Parts([Part(model.graph.name)], is_wired=model.graph.is_wired)
    (_add_wired if parts.is_wired else _add_hierarchy)(parts, model)
    return parts


def _held(model: Model, weights: Iterable[Weight]) -> tuple[Held, ...]:
    def one(weight: Weight) -> Held:
        weight = model.weight_at(weight.counts_as) or weight
        layer = model.layer_of(weight.path)
        axes = unit_axes(weight, layer) if layer and weight.is_kernel else None
        units = math.prod(weight.shape[axes.start : axes.stop]) if axes else 0
        return Held(weight.path, weight.count, units, weight.base_role not in _STATISTICS)

    return tuple(dict.fromkeys(one(weight) for weight in weights if not weight.is_shadow))


def _dims_text(dims: Dims | None) -> str:
    if dims is None:
        return "shape unknown"
    return " × ".join("?" if size is None else str(size) for size in dims) or "scalar"


def _add_wired(parts: Parts, model: Model) -> None:
    def enter(graph: Graph, given: Sequence[int | None], is_top: bool) -> tuple[list[int], ...]:
        """Gives its members, and the parts that make its outputs."""
        members: list[int] = []
        made: dict[tuple[str, int], Sequence[int | None] | int] = {(OUTSIDE, 0): given}

        def find(port: Port) -> int | None:
            found = made[port.layer, port.call]
            if isinstance(found, int):
                return found
            return found[port.output] if port.output < len(found) else None

        if is_top:
            made[OUTSIDE, 0] = _add_inputs(parts, graph, members)
        for layer, number in graph.steps:
            call = layer.calls[number]
            if layer.class_name == INPUT and not is_top:
                made[layer.name, number] = [find(port) for port in call.inputs]
                continue
            part = Part(layer.own_name, layer.name, layer.class_name, _dims_text(call.shape()))
            part.weights, part.is_layer = _held(model, layer.weights), True
            members.append(place := parts.add(part))
            made[layer.name, number] = place
            if layer.graph:
                inner, outputs = enter(layer.graph, [*map(find, fed_to_model(call))], False)
                if inner:
                    made[layer.name, number] = outputs
                    parts.gather(place, inner)
                    continue
            sources = dict.fromkeys(map(find, call.inputs))
            parts.links += [(source, place) for source in sources if source is not None]
        ends = [end for end in map(find, graph.outputs) if end is not None]
        return in_blocks(parts, members), ends

    parts.gather(TOP, enter(model.graph, (), True)[0])
    _mark_sharing(parts)
    fold_repeats(parts)


def _add_inputs(parts: Parts, graph: Graph, members: list[int]) -> list[int | None]:
    """A card for each input that no input layer stands for."""
    readers: list[Layer] = [layer for layer in graph.layers if layer.class_name != INPUT]
    ports = (port for layer in readers for call in layer.calls for port in call.inputs)
    read = {port.output for port in ports if port.layer == OUTSIDE}
    added = [
        parts.add(Part(x.name or "input", "", "Input", _dims_text(x.shape))) if n in read else None
        for n, x in enumerate(graph.inputs)
    ]
    members += [number for number in added if number is not None]
    return added


def _mark_sharing(parts: Parts) -> None:
    layers = [part for part in parts.all if part.is_layer]
    keys = [part.identity for part in layers]
    uses, seen = Counter(keys), Counter[object]()
    for part, key in zip(layers, keys, strict=True):
        seen[key] += 1
        if uses[key] > 1:
            part.sharing = f"shared {seen[key]}/{uses[key]}"


def _add_hierarchy(parts: Parts, model: Model) -> None:
    entries = outline_of(model, ()).entries
    counted: set[Held] = set()

    def members_of(entry: Entry) -> list[int]:
        found = (add(entries[key]) for key in entry.children or ())
        return [number for number in found if parts.all[number].parameters]

    def add(entry: Entry) -> int:
        own = [model.weight_at(key) for key in entry.children or [entry.key]]
        part = Part(entry.label, entry.name, entry.class_name)
        if entry.layer and entry.children is not None:
            part.name, part.is_layer = entry.layer, True
        weights = [weight for weight in own if weight]
        if len(weights) < len(own) or (entry.children and not entry.layer):
            return parts.gather(parts.add(part), members_of(entry))
        # A tied weight takes up room once.
        part.weights = tuple(held for held in _held(model, weights) if held not in counted)
        counted.update(part.weights)
        part.shape = shape_text(max(weights, key=lambda weight: weight.count).shape)
        return parts.add(part)

    if entries:
        parts.gather(TOP, members_of(entries[paths.ROOT]))
