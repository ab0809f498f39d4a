"""Formats that hold only named tensors: the name says which layer each belongs to."""

import re
from collections import Counter
from collections.abc import Collection, Container, Sequence
from dataclasses import replace
from itertools import pairwise

from h5studio.core import paths
from h5studio.core.attribute_names import AVERAGE, OPTIMIZER, STATE_OF, VARIABLE_NAME, VARIABLES
from h5studio.core.records import Family, Node
from h5studio.core.source import Source
from h5studio.models.buffers import is_buffer
from h5studio.models.keras import roles
from h5studio.models.keras.config import text_of
from h5studio.models.records import Layer, Layout, Use, Weight, portable

_VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"
# A checkpoint keeps a variable under its shortest path, which may lead through the optimizer.
_TRAINED = "_trainable_variables"
_NUMBERED = re.compile(r"layer_with_weights-[0-9]+")
_LISTED = re.compile(r"(/|_)(variables|operations|layers)/[0-9]+/")
_SLOT = re.compile(
    r"(Adam|AdamW|Adamax|Nadam|Adagrad|Adadelta|Ftrl|Momentum|RMSProp|adam_[mv])(_[0-9]+)?"
)
_SHADOW = re.compile(r"(.+?)_*/ExponentialMovingAverage(_[0-9]+)?(:0)?")
_SHADOWS = "moving averages"
_POWER = re.compile(r"beta[12]_power(_[0-9]+)?")
_OPTIMIZER = re.compile(r"(\w+_)?optimizer(_weights|_state(_dict)?|_[0-9]+)?|\.OPTIMIZER_SLOT")
_LIGHTNING = re.compile(r"/optimizer_states/[0-9]+(?=/|$)")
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
        if _names_optimizer(name, names[depth - 2] if depth > 1 else "") or _POWER.fullmatch(name):
            return "" if _TRAINED in names[depth:] else "/" + "/".join(names[:depth])
    if known and (root := next((up for up in paths.lineage(path) if up in known), "")):
        return root
    if found := _LIGHTNING.match(path):
        return found[0]
    variable = paths.parent(path).rstrip("_")
    is_variable = variable in tensors or paths.name(variable) in roles.ROLE_ORDER
    is_slot = is_variable and _SLOT.fullmatch(paths.name(path))
    return path if is_slot or path.startswith(("/optimizer.", "/optimizer_state.")) else ""


def _names_optimizer(name: str, parent: str) -> bool:
    """Keras 3 stores a layer of the class RouteOptimizer as `layers/route_optimizer`."""
    steps = [parent, *paths.parts(portable(name))]
    return any(_OPTIMIZER.fullmatch(step) and up != "layers" for up, step in pairwise(steps))


def with_owners(source: Source, nodes: Sequence[Node], roots: dict[str, str]) -> dict[str, str]:
    """The optimizer roots of all nodes, put right where an object graph has told whose they are."""
    listed = (node.path for node in nodes if node.is_dataset and node.path.endswith(_VALUE))
    owners = {path: _owner(source, path) for path in listed}
    return roots | {
        path: (roots[path] or paths.lineage(path)[-1]) if owner == OPTIMIZER else ""
        for path, owner in owners.items()
        if owner
    }


def _owner(source: Source, path: str) -> str:
    return text_of(source.attrs(path).get(STATE_OF)) or "" if path.endswith(_VALUE) else ""


def state_beside_weights(root: str, path: str, holders: Container[str]) -> str:
    """The root of the state at `path`, where the optimizer's `root` also holds what must stay."""
    below = (up for up in reversed(paths.lineage(path)) if paths.is_within(up, root))
    return next((up for up in below if up not in holders), "")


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
    tensors.sort(key=lambda node: _TRAINED not in node.path)  # these are in the model's order
    stored = {node.path for node in tensors}
    is_model = (
        any(roles.is_known_role(split_name(path)[1]) for path in stored)
        or layout is not Layout.PLAIN
    )
    for node in tensors:
        name, role = authored.get(node.path) or split_name(node.path)
        if role in _BOOKKEEPING or (is_model and is_buffer(node, name, role)):
            continue
        if shadow := _shadow(source, node, stored):
            weight = replace(Weight.of(node, shadow[1]), is_shadow=True)
            owned.setdefault(shadow[0], []).append(weight)
            continue
        if layout is Layout.TENSORFLOW:
            scopes, prefix = roles.split_scopes(name.split("/"))
            if scopes and _NUMBERED.fullmatch(scopes[-1]):
                name, role = "/".join(scopes), prefix + role
        owned.setdefault(name, []).append(Weight.of(node, role, Use.PARAMETER))
    configured = {paths.name(layer.name): layer for layer in outline}
    layers = []
    for name, weights in owned.items():
        weights.sort(key=lambda weight: (weight.is_shadow, roles.role_rank(weight.role)))
        group = "/" + name if paths.is_within(weights[0].path, "/" + name) else ""
        if layout is Layout.TENSORFLOW:
            is_named = weights[0].path in authored or name == _SHADOWS
            name = name if is_named else _real_name(source, weights[0], owned) or name
        elif paths.name(name) == paths.name(paths.parent(name)):
            name = paths.parent(name)
        own = paths.name(name)
        layer = configured.get(own) or Layer(name, roles.class_from_name(own))
        layers.append(roles.with_weights(replace(layer, path=group), weights))
    return layers, bool(owned) and all(_NUMBERED.fullmatch(paths.name(name)) for name in owned)


def _shadow(source: Source, node: Node, stored: Container[str]) -> tuple[str, str] | None:
    """The layer and role, if this is the moving average of a weight."""
    if (found := _SHADOW.fullmatch(node.path)) and found[1] + (found[3] or "") in stored:
        name, role = split_name(found[1])
        return name, f"{AVERAGE}/{role}"
    if _owner(source, node.path) == AVERAGE:
        return _SHADOWS, text_of(source.attrs(node.path).get(VARIABLE_NAME)) or node.path
    return None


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
    places = (node.path for node in tensors if _LISTED.search(node.path))
    listed = (path for path in places if _owner(source, path) != AVERAGE)
    found = {path: _variable(source, path) for path in listed}
    uses = Counter(found.values())
    found = {p: x for p, x in found.items() if x[0] and (uses[x] == 1 or x[1] in _BOOKKEEPING)}
    # A Sequential model puts its own name first.
    layers = [name for name, role in found.values() if role not in _BOOKKEEPING]
    first = {name[: name.find("/") + 1] for name in layers}
    scope = first.pop() if len(first) == 1 else ""
    return {path: (name.removeprefix(scope), role) for path, (name, role) in found.items()}
