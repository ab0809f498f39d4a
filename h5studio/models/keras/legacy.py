"""The HDF5 layout of Keras 1 and 2, in which `layer_names` and `weight_names` give the order."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core import paths
from h5studio.core.errors import ReadError
from h5studio.core.records import Node
from h5studio.core.source import Source
from h5studio.core.text import encode
from h5studio.models.keras import roles
from h5studio.models.keras.config import text_of
from h5studio.models.records import Layer, Weight, is_tensor

WHOLE_MODEL_ROOT = "/model_weights"
OPTIMIZER_ROOT = "/optimizer_weights"
OWN_WEIGHTS = "top_level_model_weights"
NAME_LIST = re.compile("(layer|weight)_names[0-9]*")
_LONGEST_LIST = 64_512  # bytes
_KERAS_1 = re.compile(r"(.+?)_(W|U|b|gamma|beta|running_mean|running_std|alphas)(?:_([icfozrh]))?")
_KERAS_1_ROLES = {
    "W": "kernel",
    "U": "recurrent_kernel",
    "b": "bias",
    "alphas": "alpha",
    "running_mean": "moving_mean",
    "running_std": "moving_variance",
}


def is_keras_1(weight_name: str) -> bool:
    found = _KERAS_1.fullmatch(weight_name)
    return found is not None and found[2] in ("W", "U", "b")


def listed_names(attrs: Mapping[str, Any], name: str) -> list[str] | None:
    """A list of names, joined from `name0`, `name1`, ... where Keras had to cut it."""
    pieces = [attrs[name]] if name in attrs else []
    while name not in attrs and f"{name}{len(pieces)}" in attrs:
        pieces.append(attrs[f"{name}{len(pieces)}"])
    if not pieces:
        return None
    items = (item for piece in pieces for item in getattr(piece, "flat", [piece]))
    return [text for text in map(text_of, items) if text is not None]


def as_attributes(name: str, names: Sequence[str]) -> dict[str, NDArray[np.bytes_]]:
    """A list of names as Keras writes it, cut into numbered attributes if it is long."""
    values = np.array([encode(item) for item in names])
    step = max(1, _LONGEST_LIST // values.itemsize)
    pieces = [values[start : start + step] for start in range(0, len(values), step)]
    return {f"{name}{at if len(pieces) > 1 else ''}": piece for at, piece in enumerate(pieces)}


def find_node(source: Source, path: str) -> Node | None:
    try:
        return source.node(paths.normalize(path))
    except ReadError:
        return None


def names_at(source: Source, path: str, name: str) -> list[str] | None:
    """The list `name` of the group at `path`; None if it is absent or cannot be read."""
    node = find_node(source, path)
    if node is None or not node.is_group or node.problem:
        return None
    try:
        return listed_names(source.attrs(node.path), name)
    except ReadError:
        return None


def listed_paths(source: Source, group: str, name: str) -> list[str]:
    return [paths.normalize(f"{group}/{item}") for item in names_at(source, group, name) or ()]


def absent_paths(source: Source) -> Iterator[str]:
    """What the lists name but the file lacks. Unlike `Model.missing`, this walks nothing else."""
    for root in (paths.ROOT, WHOLE_MODEL_ROOT):
        for layer in listed_paths(source, root, "layer_names"):
            for path in (layer, *listed_paths(source, layer, "weight_names")):
                if (node := find_node(source, path)) is None or node.problem:
                    yield path


def in_listed_order(source: Source, optimizer: tuple[Weight, ...]) -> tuple[Weight, ...]:
    listed = listed_paths(source, OPTIMIZER_ROOT, "weight_names")
    places = {path: place for place, path in enumerate(listed)}
    return tuple(sorted(optimizer, key=lambda weight: places.get(weight.path, len(places))))


def read_layers(
    source: Source, groups: Mapping[str, str], outline: list[Layer]
) -> tuple[list[Layer], list[str]]:
    """The layers stored in `groups` (name to path), and the listed paths that are absent."""
    configured: dict[str, list[Layer]] = {}
    for layer in outline:
        top = layer.name if layer.name in groups else layer.name.partition("/")[0]
        configured.setdefault(top, []).append(layer)
    layers: list[Layer] = []
    missing: list[str] = []
    for name, path in groups.items():
        if find_node(source, path) is None:
            missing.append(path)
            continue
        nodes = {}
        for listed in names_at(source, path, "weight_names") or ():
            node = find_node(source, paths.join(path, listed))
            if node is not None and is_tensor(node):
                nodes[listed] = node
            else:
                missing.append(paths.normalize(paths.join(path, listed)))
        if nodes or name != OWN_WEIGHTS:
            layers += _layers_of_group(name, path, nodes, configured.get(name, []))
    return layers, missing


def _layers_of_group(
    name: str, path: str, nodes: Mapping[str, Node], configured: list[Layer]
) -> list[Layer]:
    """One group is one layer, or all the layers of a nested model."""
    inner = {layer.name: layer for layer in configured if layer.name != name}
    by_own_name: dict[str, list[str]] = {}
    for full in inner:
        by_own_name.setdefault(paths.name(full), []).append(full)
    owned: dict[str, list[Weight]] = {}
    for listed, node in nodes.items():
        scopes, role = _parse(listed, name)
        owner, scopes = _configured_owner(scopes, by_own_name) or (name, scopes)
        scopes, prefix = roles.split_scopes(scopes)
        owned.setdefault("/".join([owner, *scopes]), []).append(Weight.of(node, prefix + role))
    if not inner and len(owned) == 1:
        owned = {name: next(iter(owned.values()))}
    known = {layer.name: layer for layer in configured}
    places = {full: place for place, full in enumerate(known)}
    names = [*known, *(full for full in owned if full not in known)] or [name]
    names.sort(key=lambda full: _place(full, places))

    def layer_named(full: str) -> Layer:
        scope = "" if full == name else full.removesuffix(paths.name(full))
        layer = known.get(full) or Layer(full, roles.class_from_name(paths.name(full)), scope=scope)
        return roles.with_weights(replace(layer, path=path), owned.get(full, ()))

    return [layer_named(full) for full in names]


def _place(name: str, places: Mapping[str, int]) -> int:
    while name not in places and "/" in name:
        name = name.rpartition("/")[0]
    return places.get(name, len(places))


def _parse(listed: str, layer: str) -> tuple[list[str], str]:
    """The scopes of a weight below its layer, and its role."""
    *scopes, role = re.sub(r":[0-9]+$", "", listed).split("/")
    old = None if scopes else _KERAS_1.fullmatch(role)
    if old:
        scopes = [old[1]]
        role = (f"gate {old[3]}/" if old[3] else "") + _KERAS_1_ROLES.get(old[2], old[2])
    own = layer.split("/")
    for start in range(len(scopes) - len(own) + 1):
        *before, last = scopes[start : start + len(own)]
        # TensorFlow 1 adds a counter to a scope that is entered a second time.
        if before == own[:-1] and own[-1] in (last, re.sub(r"_[0-9]+$", "", last)):
            return scopes[start + len(own) :], role
    return scopes, role


def _configured_owner(
    scopes: list[str], by_own_name: Mapping[str, list[str]]
) -> tuple[str, list[str]] | None:
    """The layer of a nested model that these scopes name, and the scopes below it."""
    for spellings in (scopes, [re.sub(r"_[0-9]+$", "", scope) for scope in scopes]):
        for place, scope in enumerate(spellings):
            if candidates := by_own_name.get(scope):
                ending = "/" + "/".join(scopes[: place + 1])
                full = next((name for name in candidates if name.endswith(ending)), candidates[0])
                return full, scopes[place + 1 :]
    return None
