"""What the pieces of a Keras 1 or 2 file hold of a model, before they are one again."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from h5studio.core import paths, progress
from h5studio.core.attribute_names import CONFIG
from h5studio.core.errors import RefusedError
from h5studio.core.records import Kind
from h5studio.core.source import Source
from h5studio.core.text import listed
from h5studio.models.keras.damage import MAX_LAYERS
from h5studio.models.keras.legacy import (
    NAME_LIST,
    OPTIMIZER_ROOT,
    OWN_WEIGHTS,
    WHOLE_MODEL_ROOT,
    find_node,
    is_keras_1,
    names_at,
)
from h5studio.models.keras.lost_order import LayerGroup, counterparts

ANOTHER_MODEL = "Give a Keras HDF5 file of the same architecture, such as another fold"
_NOT_LAYERS = (OWN_WEIGHTS, paths.name(OPTIMIZER_ROOT))
_WEIGHT = re.compile(r".*:0|kernel|bias|gamma|beta|embeddings")


def has_list(source: Source, group: str) -> bool:
    """Whether this is exactly where a layer or a model starts."""
    return any(map(NAME_LIST.fullmatch, source.attribute_names(group)))


def holds_weights(source: Source, group: str) -> bool:
    """Whether this is the inner group of Keras's own `/dense/dense/kernel:0`."""
    return not source.attrs(group) and any(map(_WEIGHT.fullmatch, source.names(group, 8)))


@dataclass
class Pieces:
    """What some files, laid over one another, hold of a Keras 1 or 2 model."""

    holder: str = paths.ROOT  # the group that lists the layers
    listed: list[str] | None = None
    layers: dict[str, LayerGroup] = field(default_factory=dict)
    root_attributes: set[str] = field(default_factory=set)

    @property
    def lost_order(self) -> bool:
        return bool(self.layers) and self.listed is None

    @property
    def is_whole_model(self) -> bool:
        return self.holder == WHOLE_MODEL_ROOT

    @property
    def lost_config(self) -> bool:
        return self.is_whole_model and CONFIG not in self.root_attributes

    @property
    def is_keras_1(self) -> bool:
        return any(is_keras_1(role) for one in self.layers.values() for role, _ in one.weights)

    @property
    def absent(self) -> list[str]:
        return [name for name in self.listed or () if self.layers and name not in self.layers]

    @property
    def unlisted(self) -> list[str]:
        known = set(self.layers if self.listed is None else self.listed)
        return [name for name, one in self.layers.items() if one.weights and name not in known]


def read_pieces(sources: Sequence[Source], tops: Sequence[Mapping[str, str]]) -> Pieces:
    pieces = Pieces()
    for source, own in zip(sources, tops, strict=True):
        pieces.root_attributes.update(source.attrs(paths.ROOT))
        whole = find_node(source, own.get(WHOLE_MODEL_ROOT[1:], WHOLE_MODEL_ROOT))
        holder = paths.ROOT
        if whole and whole.is_group and names_at(source, holder, "layer_names") is None:
            holder, pieces.holder, own = whole.path, WHOLE_MODEL_ROOT, {}
        if pieces.listed is None:
            pieces.listed = names_at(source, holder, "layer_names")
        for layer in _layer_groups(source, holder, own):
            known = pieces.layers.setdefault(layer.name, layer)
            pieces.layers[layer.name] = max(known, layer, key=lambda one: len(one.weights))
    return pieces


def _layer_groups(source: Source, holder: str, tops: Mapping[str, str]) -> Iterator[LayerGroup]:
    names = source.ordered_names(holder) if source.node(holder).children <= MAX_LAYERS else []
    pending = [(name, tops.get(name, paths.join(holder, name))) for name in names]
    misses = 0
    while pending and misses < 200:
        name, path = pending.pop()
        progress.advance(0)
        node = source.node(path, follow=False)
        if node.kind is not Kind.GROUP or name in _NOT_LAYERS:
            misses += 1
        elif (weights := names_at(source, path, "weight_names")) is not None:
            nodes = [find_node(source, paths.join(path, weight)) for weight in weights]
            shapes = [(one.name.removesuffix(":0"), one.shape or ()) for one in nodes if one]
            misses = 0
            yield LayerGroup(name, tuple(shapes))
        elif name.count("/") < 3:
            # A layer's name may hold slashes, as DenseNet's `conv1/conv` does.
            misses += 1
            pending += [(f"{name}/{n}", f"{path}/{n}") for n in source.names(path, 100)]


def paired(model: Pieces, pieces: Pieces, like: Path) -> dict[str, str]:
    """The pieces' name for each layer of the model, in the model's order."""
    wanted = [model.layers[name] for name in model.listed or ()]
    matches = counterparts(wanted, list(pieces.layers.values()))
    lacking = [layer.name for layer in wanted if layer.weights and layer.name not in matches]
    surplus = [n for n, one in pieces.layers.items() if one.weights and n not in matches.values()]
    if lacking or surplus:
        problems = [f"the pieces have nothing to match its {listed(lacking)}"] * bool(lacking)
        problems += [f"it has nothing to match the pieces' {listed(surplus)}"] * bool(surplus)
        advice = f"Check that no piece is missing. {ANOTHER_MODEL}"
        raise RefusedError("; ".join(problems), file=like, advice=advice)
    for layer in wanted:
        twin = pieces.layers.get(matches.get(layer.name, ""))
        if twin and twin.shapes != layer.shapes:
            raise RefusedError(
                f"its {layer.name} ({layer.description or 'no weights'}) does not match the "
                f"pieces' {twin.name} ({twin.description or 'no weights'})",
                file=like,
                advice=ANOTHER_MODEL,
            )
    return {layer.name: matches[layer.name] for layer in wanted if layer.name in matches}


def in_given_order(names: Sequence[str], pieces: Pieces) -> list[LayerGroup]:
    faults = {
        "names no layer": [name for name in names if name not in pieces.layers],
        "is given twice": [name for name in dict.fromkeys(names) if names.count(name) > 1],
        "is not given": [n for n, one in pieces.layers.items() if one.weights and n not in names],
    }
    for fault, culprits in faults.items():
        if culprits:
            raise RefusedError(
                f'in the layer order, "{culprits[0]}" {fault}',
                advice="Name each layer that has weights once",
            )
    return [pieces.layers[name] for name in names]
