"""Formats that hold only named tensors: the name says which layer each belongs to."""

import re
from collections import Counter
from collections.abc import Collection, Container, Sequence
from dataclasses import replace

from h5studio.core import paths
from h5studio.core.attribute_names import VARIABLE_NAME, VARIABLES
from h5studio.core.records import Family, Node
from h5studio.core.source import Source
from h5studio.models.keras import roles
from h5studio.models.keras.config import text_of
from h5studio.models.records import Layer, Layout, Use, Weight, portable

_VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"
# A checkpoint keeps a variable under its shortest path, which may lead through the optimizer.
_TRAINED = "_trainable_variables"
_NUMBERED = re.compile(r"layer_with_weights-[0-9]+")
_LISTED = re.compile(r"(/|_)(variables|operations|layers)/[0-9]+/")
_SLOT = re.compile(
    r"(Adam|AdamW|Adamax|Nadam|Adagrad|Adadelta|Ftrl|Momentum|RMSProp|adam_[mv]"
    r"|ExponentialMovingAverage)(_[0-9]+)?"
)
_POWER = re.compile(r"beta[12]_power(_[0-9]+)?")
_OPTIMIZER = re.compile(r"(\w+_)?optimizer(_weights|_state|_[0-9]+)?|\.OPTIMIZER_SLOT")
_BOOKKEEPING = {
    *("global_step", "save_counter", "keras_api", "_state_var", "num_batches_tracked"),
    *("_CHECKPOINTABLE_OBJECT_GRAPH", "seed_generator_state"),
}


def optimizer_root(path: str, tensors: Container[str] = (), known: Collection[str] = ()) -> str:
    """The outermost object of optimizer state that holds `path`, or nothing.

    TensorFlow 1 puts slots below their variable. One with an unusual name is known by `tensors`.
    `known` are the objects that the format has recognised by what they hold.
    """
    names = paths.parts(path)
    for depth, name in enumerate(names, 1):
        if any(map(_OPTIMIZER.fullmatch, paths.parts(portable(name)))) or _POWER.fullmatch(name):
            return "" if names[depth : depth + 1] == [_TRAINED] else "/" + "/".join(names[:depth])
    if known and (root := next((up for up in paths.lineage(path) if up in known), "")):
        return root
    variable = paths.parent(path).rstrip("_")
    is_variable = variable in tensors or paths.name(variable) in roles.ROLE_ORDER
    is_slot = is_variable and _SLOT.fullmatch(paths.name(path))
    return path if is_slot or path.startswith(("/optimizer.", "/optimizer_state.")) else ""


def state_beside_weights(root: str, path: str, holders: Container[str]) -> str:
    """The root of the state at `path`, where the optimizer `root` also holds weights."""
    if paths.join(root, _TRAINED) not in holders or path == root:
        return ""
    return paths.join(root, paths.parts(path.removeprefix(root))[0])


def split_name(path: str) -> tuple[str, str]:
    """The layer and role that a name spells: `a/b/kernel:0` and `a.b.weight` alike."""
    name = re.sub(r":[0-9]+$", "", path.removesuffix(_VALUE)).strip("/")
    cut = max(name.rfind("/"), name.rfind("."))
    if cut <= 0 or cut == len(name) - 1:
        return name, name
    return name[:cut], name[cut + 1 :]


def read_layers(
    source: Source, tensors: Sequence[Node], layout: Layout, outline: list[Layer]
) -> tuple[list[Layer], bool]:
    """Group tensors into layers, and say whether their names give the order of the model."""
    is_untrained = layout is Layout.GRAPH and bool(source.attrs().get(VARIABLES))
    owned: dict[str, list[Weight]] = {}
    tensors = [node for node in tensors if not is_untrained and not _is_bookkeeping(node, layout)]
    authored = _authored_names(source, tensors) if layout is Layout.TENSORFLOW else {}
    for node in tensors:
        name, role = authored.get(node.path) or split_name(node.path)
        if role in _BOOKKEEPING:
            continue
        if layout is Layout.TENSORFLOW:
            scopes, prefix = roles.split_scopes(name.split("/"))
            if scopes and _NUMBERED.fullmatch(scopes[-1]):
                name, role = "/".join(scopes), prefix + role
        owned.setdefault(name, []).append(Weight.of(node, role, Use.PARAMETER))
    configured = {paths.name(layer.name): layer for layer in outline}
    layers = []
    for name, weights in owned.items():
        weights.sort(key=lambda weight: roles.role_rank(weight.role))
        group = "/" + name if paths.is_within(weights[0].path, "/" + name) else ""
        if layout is Layout.TENSORFLOW:
            is_named = weights[0].path in authored
            name = name if is_named else _real_name(source, weights[0], owned) or name
        elif paths.name(name) == paths.name(paths.parent(name)):
            name = paths.parent(name)
        own = paths.name(name)
        layer = configured.get(own) or Layer(name, roles.class_from_name(own))
        layers.append(roles.with_weights(replace(layer, path=group), weights))
    return layers, bool(owned) and all(_NUMBERED.fullmatch(paths.name(name)) for name in owned)


def _is_bookkeeping(node: Node, layout: Layout) -> bool:
    if _BOOKKEEPING.intersection([*paths.parts(node.path), split_name(node.path)[1]]):
        return True
    if node.type is None or layout is Layout.PLAIN:
        return False
    if layout is Layout.GRAPH:
        # A graph's constants include shapes, axes and epsilons.
        is_packed = node.type.itemsize == 1 and len(node.shape or ()) >= 2
        return not is_packed and (node.type.family is not Family.FLOAT or not node.shape)
    return node.type.family is Family.TEXT


def _real_name(source: Source, weight: Weight, taken: dict[str, list[Weight]]) -> str:
    """TensorFlow 2 stores a variable under its place in the object, and its name beside it."""
    name = _variable(source, weight.path)[0]
    return "" if name in taken else name


def _variable(source: Source, path: str) -> tuple[str, str]:
    """The layer and role by the object graph."""
    *scopes, role = (text_of(source.attrs(path).get(VARIABLE_NAME)) or "").split("/")
    scopes, prefix = roles.split_scopes(scopes)
    return "/".join(scopes), prefix + role


def _authored_names(source: Source, tensors: Sequence[Node]) -> dict[str, tuple[str, str]]:
    """Layer and role of the variables that Keras 3 stores by their place in a list."""
    listed = (node.path for node in tensors if _LISTED.search(node.path))
    found = {path: _variable(source, path) for path in listed}
    uses = Counter(found.values())
    found = {p: x for p, x in found.items() if x[0] and (uses[x] == 1 or x[1] in _BOOKKEEPING)}
    # A Sequential model puts its own name first.
    layers = [name for name, role in found.values() if role not in _BOOKKEEPING]
    first = {name[: name.find("/") + 1] for name in layers}
    scope = first.pop() if len(first) == 1 else ""
    return {path: (name.removeprefix(scope), role) for path, (name, role) in found.items()}
