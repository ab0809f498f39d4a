"""The layout of Keras 3, in which a layer's variables are `vars/0`, `vars/1` and so on."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from h5studio.core import paths
from h5studio.core.records import Node
from h5studio.core.source import Source
from h5studio.core.text import natural_key
from h5studio.models.keras import roles
from h5studio.models.keras.config import text_of
from h5studio.models.keras.sharing import own_names
from h5studio.models.records import Layer, Weight, is_tensor, portable

_CONTAINERS = ("layers", "_layers", "_functional", "_operations")


def is_bookkeeping(node: Node) -> bool:
    """Whether this belongs to a metric or to a source of random numbers."""
    return any(
        name.lstrip("_") in ("metrics", "compile_metrics", "seed_generator")
        or (name.endswith(("_tracker", "_metric")) and node.shape in (None, ()))
        for name in paths.parts(portable(node.path))
    )


def read_layers(
    source: Source, nodes: Sequence[Node], outline: list[Layer]
) -> tuple[list[Layer], list[str]]:
    """The layers among `nodes`, and the variables that a gap in the numbers shows to be absent."""
    variables: dict[str, list[Node]] = {}
    written: dict[str, int] = {}
    spelled: dict[str, str] = {}  # each path as the file has it
    for node in nodes:
        group = paths.parent(node.path) if is_tensor(node) and node.name.isdecimal() else node.path
        if paths.name(group) == "vars" and (node.is_group or group != node.path):
            path = portable(paths.parent(group))
            spelled[path] = paths.parent(group)
            variables.setdefault(path, []).extend([] if node.is_group else [node])
            written.setdefault(path, _address(node))
    real = {
        path: text_of(source.attrs(paths.join(own, "vars")).get("name"))
        for path, own in spelled.items()
    }
    configured = {layer.path: layer for layer in outline if layer.path}
    parents = {ancestor for path in variables for ancestor in _ancestors(path)}
    layers: dict[str, Layer] = {}
    owned: dict[str, list[Weight]] = {}
    missing: list[str] = []
    for path, held in variables.items():
        owner, prefix = _owner(path)
        is_model = path == paths.ROOT or paths.join(path, "layers") in parents
        if not held and (is_model or owner != path or paths.name(path).startswith("_")):
            continue
        if owner not in layers:
            layers[owner] = configured.get(owner) or _unconfigured(owner, real, configured)
        held.sort(key=lambda node: natural_key(node.name))
        absent = sorted({*map(str, range(len(held)))} - {node.name for node in held}, key=int)
        missing += [paths.join(spelled[path], f"vars/{number}") for number in absent]
        class_name, config = _class_of_part(path, layers[owner], real[path] or "")
        names = roles.roles_by_index("?" if absent else class_name, config, held)
        owned.setdefault(owner, []).extend(
            Weight.of(node, prefix + role) for node, role in zip(held, names, strict=True)
        )
    places = {layer.path or layer.name: place for place, layer in enumerate(outline)}
    stored = set(own_names(layers[path] for path, weights in owned.items() if weights))
    gapped = {ancestor for path in missing for ancestor in _ancestors(portable(path))}
    for layer in outline:
        key = layer.path or layer.name
        is_shared = key not in layers and layer.own_name in stored
        layers.setdefault(key, replace(layer, path=layer.path if key in parents else ""))
        if layer.path and layer.path not in gapped and not is_shared:
            held_count = len(owned.get(layer.path, ()))
            numbers = range(held_count, roles.least_variables(layer))
            missing += [
                f"{spelled.get(layer.path, layer.path)}/vars/{number}" for number in numbers
            ]
    if "/layers/input_layer" in layers and outline:
        layers = {k: v for k, v in layers.items() if k in places or v.class_name != "InputLayer"}

    def place(path: str) -> tuple[int, int]:
        listed = next((places[up] for up in (path, *_ancestors(path)) if up in places), len(places))
        return listed, written.get(path, 0)

    return [
        roles.with_weights(
            replace(layers[path], path=spelled.get(layers[path].path, layers[path].path)),
            sorted(owned.get(path, ()), key=lambda item: roles.part_rank(item.role)),
        )
        for path in sorted(layers, key=place)
    ], missing


def _address(node: Node) -> int:
    """Keras writes layers in model order, so their places in the file hint at that order."""
    address = node.identity[-1] if isinstance(node.identity, tuple) else node.identity
    return address if isinstance(address, int) else 0


def _ancestors(path: str) -> list[str]:
    return paths.lineage(path)[1:]


def _owner(path: str) -> tuple[str, str]:
    """The layer of which this is a part, as an LSTM's cell is, and the prefix for its roles."""
    prefix = ""
    while paths.name(paths.parent(path)) not in ("", *_CONTAINERS):
        part = roles.part_for_attribute(paths.name(path))
        if part is None:
            break
        prefix = f"{part}/{prefix}" if part else prefix
        path = paths.parent(path)
    return path, prefix


def _unconfigured(
    path: str, real: Mapping[str, str | None], configured: Mapping[str, Layer]
) -> Layer:
    names = []
    for up in (path, *_ancestors(path)):
        if up in configured:
            names.append(configured[up].name)
            break
        if paths.name(up) not in _CONTAINERS:
            names.append(real.get(up) or paths.name(up) or "model")
    own = paths.name(path)
    class_name = roles.class_from_name(own) or roles.class_from_name(real.get(path) or "")
    if not class_name and paths.name(paths.parent(path)) in _CONTAINERS:
        class_name = roles.stem(own).title().replace("_", "")
    scope = "".join(f"{name}/" for name in reversed(names[1:]))
    return Layer("/".join(reversed(names)) or own, class_name, path, scope=scope)


def _class_of_part(path: str, layer: Layer, real_name: str) -> tuple[str, Mapping[str, Any]]:
    if path == layer.path:
        return layer.class_name, layer.config
    if paths.name(path) == "cell":
        return "Cell", {}
    if paths.name(path).endswith("_dense"):
        return "EinsumDense", {}
    if layer.wrapped:
        return layer.wrapped[0].class_name, layer.wrapped[0].config
    return roles.class_from_name(real_name), {}
