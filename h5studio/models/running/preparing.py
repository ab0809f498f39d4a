"""Bringing a graph into the one form that the table's functions know, whichever Keras wrote it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from h5studio.models.graph import handed_down, leaves, unrolled
from h5studio.models.keras import spellings
from h5studio.models.records import Call, Graph, Layer, Port, Weight, ports_in, substituted
from h5studio.models.running.invocation import Array, Version
from h5studio.models.running.table import GIVE_MASK, RULES

ACTIVATIONS = ("activation", "recurrent_activation")
_GATE = re.compile("gate (.)/")
_GATE_ORDER = "ifcozrh"


def prepared(graph: Graph, keras: Version) -> Graph:
    """Without nesting, and with each weight in the layer that uses it."""
    flat = unrolled(_with_masks_given(graph))
    return replace(flat, layers=tuple(_prepared(layer, keras) for layer in flat.layers))


def _with_masks_given(graph: Graph) -> Graph:
    """A mask in the call of a nested model would be lost with that call, so a layer attaches it."""
    layers: list[Layer] = []
    for layer in graph.layers:
        if not layer.graph:
            layers.append(layer)
            continue
        calls = []
        for call in layer.calls:
            given, masks = call.argument(0, "inputs"), call.keywords.get("mask")
            if isinstance(masks, dict):
                masks = [masks[key] for key in sorted(masks)]
            pairs = zip(
                ports_in(given), masks if isinstance(masks, list) else [masks], strict=False
            )
            moved = {}
            for port, mask in pairs:
                if isinstance(mask, Port):
                    name = f"{layer.name} (mask {len(layers)})"
                    attach = Call((port,), {"mask": mask}, (graph.shape(port),))
                    layers.append(Layer(name, GIVE_MASK, kind=GIVE_MASK, calls=(attach,)))
                    moved[port] = Port(name)
            calls.append(Call((_moved(given, moved),), shapes=call.shapes))
        layers.append(replace(layer, calls=tuple(calls), graph=_with_masks_given(layer.graph)))
    return replace(graph, layers=tuple(layers))


def _moved(value: Any, moved: Mapping[Port, Port]) -> Any:
    return substituted(value, lambda port: moved.get(port, port))


def _prepared(layer: Layer, keras: Version) -> Layer:
    if layer.graph:
        return replace(layer, graph=prepared(layer.graph, keras) if layer.graph.is_wired else None)
    kind, options = layer.kind, dict(layer.options)
    # In an .h5 file, Keras 3 does not say which of its layers are operations.
    as_operation = spellings.operation_kind(kind)
    is_bare = keras >= (3,) and "trainable" not in options and not layer.weights
    kind = as_operation if is_bare and as_operation in RULES else kind
    for name in ACTIVATIONS:
        if isinstance(entry := options.get(name), dict) and isinstance(entry.get("config"), dict):
            inner = str(entry.get("class_name"))
            settings = spellings.options_of(inner, entry["config"])
            options[name] = Layer(f"{layer.name}/{name}", inner, kind=inner, options=settings)
    layer = replace(layer, kind=kind, options=options)
    if kind == "RNN" and layer.wrapped:
        cells = layer.wrapped[0].wrapped or layer.wrapped
        cells = tuple(replace(cell, kind=cell.kind.removesuffix("Cell")) for cell in cells)
        layer = replace(layer, wrapped=tuple(_shared_out(layer.weights, list(cells))))
    elif layer.wrapped and (graph := layer.wrapped[0].graph):
        filled = {x.name: x for x in _shared_out(layer.weights, leaves(graph))}
        layer = replace(layer, wrapped=(replace(layer.wrapped[0], graph=_filled(graph, filled)),))
    return replace(layer, wrapped=tuple(_prepared(inner, keras) for inner in layer.wrapped))


def _filled(graph: Graph, filled: Mapping[str, Layer]) -> Graph:
    layers = (
        replace(x, graph=_filled(x.graph, filled)) if x.graph else filled.get(x.name, x)
        for x in graph.layers
    )
    return replace(graph, layers=tuple(layers))


def _shared_out(weights: tuple[Weight, ...], layers: list[Layer]) -> Iterator[Layer]:
    """Hand a wrapper's weights to the layers in it: by name, or in order if they have no names."""
    names = [layer.own_name for layer in layers]
    rest = list(weights)
    for layer in layers:
        own = []
        if any("/" in weight.role for weight in weights) and len(layers) > 1:
            mark = f"/{layer.own_name}/"
            for weight in weights if names.count(layer.own_name) == 1 else ():
                if mark in f"/{weight.role}":
                    own.append(replace(weight, role=f"/{weight.role}".rpartition(mark)[2]))
        else:
            for role in roles_of(layer):
                if found := next((w for w in rest if w.base_role == role), None):
                    own.append(replace(rest.pop(rest.index(found)), role=role))
        yield handed_down(replace(layer, weights=tuple(own)))


def roles_of(layer: Layer) -> list[str]:
    """Those of the weights that its settings call for."""
    if layer.kind not in RULES or (layer.kind == "Normalization" and not layer.weights):
        return []
    listed = (entry.partition("?") for entry in RULES[layer.kind].weights.split())
    return [role for role, _, setting in listed if layer.options.get(setting, True)]


def role_of(layer: Layer, weight: Weight) -> str:
    """The table's word for it. Keras 1 has a weight for each gate, and these share a role."""
    role = _GATE.sub("", weight.role)
    if role == "kernel" and layer.kind.startswith(("Embedding", "Depthwise")):
        return "embeddings" if layer.kind == "Embedding" else "depthwise_kernel"
    return role


def weights_of(layer: Layer, values: Mapping[str, Array], keras: Version) -> dict[str, Array]:
    """By role, and laid out as Keras 2 and 3 have them."""
    if layer.wrapped:
        return {}
    if keras >= (2,):
        return {role_of(layer, weight): values[weight.path] for weight in layer.weights}

    def gate(weight: Weight) -> int:
        return _GATE_ORDER.index(found[1]) if (found := _GATE.search(weight.role)) else 0

    parts: dict[str, list[Array]] = {}
    for weight in sorted(layer.weights, key=gate):
        parts.setdefault(role_of(layer, weight), []).append(values[weight.path])
    found = {role: np.concatenate(own, -1) if own[1:] else own[0] for role, own in parts.items()}
    if layer.kind == "Conv1D" and found["kernel"].ndim == 4:
        found["kernel"] = found["kernel"].squeeze(1)
    elif layer.kind in ("Conv2D", "Conv3D") and layer.options["data_format"] == "channels_first":
        found["kernel"] = np.moveaxis(found["kernel"], (0, 1), (-1, -2))
    return found
