"""Layers that nested models share. Keras 3 stores one once; the older layout, once per model."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace

from h5studio.core.errors import ReadError
from h5studio.core.source import Source
from h5studio.core.text import listed
from h5studio.models.records import Layer, Model, Weight

_COMPARED_PER_AXIS = 8


def own_names(layers: Iterable[Layer]) -> Iterator[str]:
    """The name of each layer without its model's, and that of any layer which it wraps."""
    for layer in layers:
        yield layer.own_name
        yield from (inner.own_name for inner in layer.wrapped[:1])


def with_copies(source: Source, model: Model) -> Model:
    """Mark the further copies of each shared layer.

    The file does not record sharing, so names and values decide. Two models with all the same
    layers are twins, as two towers from one pretrained network are, and share nothing.
    """
    weighted = [layer for layer in model.layers if layer.weights]
    uses = Counter(own_names(weighted))
    members: dict[str, list[str]] = {}
    for layer in weighted:
        members.setdefault(layer.path, []).append(layer.own_name)
    first: dict[Hashable, Layer] = {}
    shared: dict[str, None] = {}

    def marked(layer: Layer) -> Layer:
        name = layer.own_name
        if not layer.weights or uses[name] < 2:
            return layer
        original = first.setdefault((name, *(_corner(source, w) for w in layer.weights)), layer)
        is_twin = len(members[layer.path]) > 1 and members[layer.path] == members[original.path]
        if original.path == layer.path or is_twin:
            return layer
        shared[name] = None
        pairs = zip(layer.weights, original.weights, strict=True)
        return replace(layer, weights=tuple(replace(a, copy_of=b.path) for a, b in pairs))

    layers = tuple(map(marked, model.layers))
    if not shared:
        return model
    note = f"Stored more than once, and counted once as shared: {listed(list(shared))}."
    return replace(model, layers=layers, notes=(*model.notes, note))


def without_copies(model: Model) -> Model:
    """The model as the other layouts store it."""
    layers = (x for x in model.layers if not any(weight.copy_of for weight in x.weights))
    return replace(model, layers=tuple(layers))


def _corner(source: Source, weight: Weight) -> Hashable:
    region = tuple(range(min(size, _COMPARED_PER_AXIS)) for size in weight.shape)
    try:
        return weight.shape, source.read_region(weight.path, region).tobytes()
    except ReadError:
        return weight.path
