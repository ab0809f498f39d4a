"""Telling a model's layout from its content, and reading it."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any
from weakref import WeakKeyDictionary

from h5studio.core import paths, progress
from h5studio.core.attribute_names import CONFIG
from h5studio.core.computation import Computation
from h5studio.core.errors import ReadError
from h5studio.core.records import Kind, Node, Trait
from h5studio.core.source import Source
from h5studio.models import named, operations, scopes
from h5studio.models.graph import leaves, with_stored
from h5studio.models.keras import config, legacy, numbered, sharing
from h5studio.models.keras.architecture import read_graph
from h5studio.models.keras.damage import find_damage
from h5studio.models.keras.homes import Home, above_weights, find_homes, in_file, joined
from h5studio.models.records import Layer, Layout, Model, Use, Weight, is_tensor, portable
from h5studio.models.shapes import with_shapes
from h5studio.models.walked import Walked

UNORDERED = "The file does not record the order of its layers"
_PROBED_NODES = 48
_PROBED_NAMES = 8
_KERNEL_NAME = re.compile(r"(kernel|.[./](weights?|W)|/[wW][0-9]+)(:0)?$")
_V3_VARIABLES = re.compile(r"/layers/.+/vars|/.+/vars/[0-9]+")
_LAYOUTS = {
    Trait.NUMBERED: Layout.V3,
    Trait.VARIABLES: Layout.TENSORFLOW,
    Trait.CONSTANTS: Layout.GRAPH,
    Trait.OPERATIONS: Layout.GRAPH,
}
_known: WeakKeyDictionary[Source, Model] = WeakKeyDictionary()
_listed: WeakKeyDictionary[Source, list[Node]] = WeakKeyDictionary()


def is_model(source: Source, nodes: Sequence[Node] = ()) -> bool:
    """Whether the file holds a model, judged from a few dozen objects and any `nodes` at hand."""
    info = source.info()
    if info.is_part:
        return False
    if Trait.MODEL in info.traits:
        return True
    try:
        if _keras_layout(source) is not None or any(
            len(node.shape or ()) >= 2 and _KERNEL_NAME.search(node.path) for node in _probe(source)
        ):
            return True
        tops = (paths.join(paths.ROOT, name) for name in source.names(paths.ROOT, _PROBED_NODES))
        near = (path for path in tops if source.node(path, follow=False).kind is Kind.GROUP)
        groups = (group for top in near for group in (top, top + legacy.WHOLE_MODEL_ROOT))
        return bool(find_homes(source, above_weights(nodes) if nodes else groups))
    except ReadError:
        return False


def _promised_layout(traits: Trait) -> Layout:
    return next((_LAYOUTS[trait] for trait in traits if trait in _LAYOUTS), Layout.PLAIN)


def _probe(source: Source) -> Iterator[Node]:
    pending = [paths.ROOT]
    for _ in range(_PROBED_NODES):
        if not pending:
            return
        try:
            node = source.node(pending.pop(), follow=False)
            if node.kind is not Kind.LINK and node.children:
                below = source.names(node.path, _PROBED_NAMES)
                pending += [paths.join(node.path, name) for name in reversed(below)]
        except ReadError:
            continue
        if not node.problem:
            yield node


def _keras_layout(source: Source, *, or_unlisted: bool = True) -> Layout | None:
    """One sign is not enough: a data file may well have `layer_names` or a group `vars`."""
    for root in (paths.ROOT, legacy.WHOLE_MODEL_ROOT):
        names = legacy.names_at(source, root, "layer_names")
        if names is not None and (
            {"backend", "keras_version", CONFIG} & source.attrs().keys()
            or any(_lists_weights(source, paths.join(root, name)) for name in names[:_PROBED_NAMES])
        ):
            return Layout.LEGACY
    own = legacy.find_node(source, "/vars")
    if own and own.is_group and own.children and "name" in source.attrs(own.path):
        return Layout.V3
    has_v3_root = own or legacy.find_node(source, "/layers")
    for node in _probe(source):
        is_listed = has_v3_root or node.path.startswith("/layers\\")
        if is_listed and _V3_VARIABLES.fullmatch(portable(node.path)):
            return Layout.V3
        if or_unlisted and node.name and node.is_group and _lists_weights(source, node.path):
            return Layout.LEGACY
    return None


def _lists_weights(source: Source, path: str) -> bool:
    return legacy.names_at(source, path, "weight_names") is not None


def list_objects(source: Source) -> list[Node]:
    nodes = []
    for node in source.walk():
        nodes.append(node)
        progress.advance(0)
    return nodes


def known_objects(source: Source, most: int) -> list[Node] | None:
    """The objects of a source that is asked many times, listed once. None if over `most`."""
    nodes = _listed.get(source) or source.walk_if_few(paths.ROOT, most)
    return None if nodes is None else _listed.setdefault(source, nodes)


def known_model(source: Source, nodes: Sequence[Node] | None = None) -> Model:
    """The model of a source that is asked many times, read only once."""
    return _known.get(source) or _known.setdefault(source, read_model(source, nodes))


def read_model(source: Source, nodes: Sequence[Node] | None = None) -> Model:
    """Describe any source as a model. One that is none has a layer for each of its groups.

    `nodes` spares a second walk where the caller has called `list_objects` already.
    """
    info = source.info()
    attrs, read_computation = source.attrs(), source.computation
    documents, notes = config.read_documents(attrs)
    graph = with_shapes(read_graph(documents.get(CONFIG)))
    outline = leaves(graph)
    nodes = list_objects(source) if nodes is None else nodes
    source = Walked(source, nodes)
    layout = _keras_layout(source) or _promised_layout(info.traits)
    may_have_homes = Trait.NATIVE in info.traits and not _keras_layout(source, or_unlisted=False)
    if may_have_homes and (homes := find_homes(source, above_weights(nodes))):
        return _read_homes(source, homes, nodes)
    model = Model(
        source.file,
        layout,
        info.title,
        info.roles.model,
        (),
        config=documents.get(CONFIG),
        documents=tuple(documents.items()),
        sizes={name: int(x) for name, x in attrs.items() if isinstance(x, Integral)},
    )
    if Trait.OPERATIONS in info.traits:
        return _read_operations(model, nodes, set(info.roles.records), read_computation())
    tensors = {node.path for node in nodes if node.is_dataset}
    known = frozenset(info.roles.optimizers)
    roots = {node.path: named.optimizer_root(node.path, tensors, known) for node in nodes}
    roots = named.with_owners(source, nodes, roots)
    own = [node for node in nodes if not roots[node.path]]
    if layout is Layout.LEGACY:
        model = sharing.with_copies(source, _read_legacy(source, model, outline))
    if layout is Layout.V3:
        own = [node for node in own if not numbered.is_bookkeeping(node)]
        layers, missing = numbered.read_layers(source, own, outline)
        model = replace(
            model, layers=tuple(layers), missing=tuple(missing), order_known=bool(outline)
        )
    elif not model.layers and not model.missing:
        layout = _promised_layout(info.traits)
        records = set(info.roles.records)
        own = [n for n in own if is_tensor(n) and not n.link and n.path not in records]
        layers, is_ordered = named.read_layers(source, own, layout, outline)
        model = replace(model, layout=layout, layers=tuple(layers), order_known=is_ordered)
    model = _with_state(_with_shared(model, nodes), nodes, roots)
    if model.layout is Layout.LEGACY:
        model = replace(model, optimizer=legacy.in_listed_order(source, model.optimizer))
    graph = with_stored(graph, model.layers)
    try:
        if not graph.is_wired and (computation := read_computation()):
            graph = scopes.layers_of(computation, model) or graph
    except ReadError as error:
        notes.append(f"The connections are not taken from the graph: {error.explanation}")
    return replace(
        model,
        title=_keras_title(model, attrs)
        if model.layout.is_keras and Trait.NATIVE in info.traits
        else info.title,
        graph=graph,
        notes=(*notes, *model.notes, *_order_notes(model)),
    )


def _read_operations(
    model: Model, nodes: Sequence[Node], settings: set[str], computation: Computation | None
) -> Model:
    own = (node for node in nodes if is_tensor(node) and node.path not in settings)
    weights = {node.path: Weight.of(node, named.split_name(node.path)[1]) for node in own}
    layers, graph = operations.read_layers(computation or Computation(()), weights)
    model = replace(model, layout=Layout.GRAPH, layers=layers, graph=graph)
    return _with_state(model, nodes, dict.fromkeys((node.path for node in nodes), ""))


def _read_homes(source: Source, homes: Sequence[str], nodes: Sequence[Node]) -> Model:
    views = (Home(source, home, nodes) for home in homes)
    model = joined(homes, [read_model(view, view.nodes) for view in views])
    if len(homes) == 1:
        model = replace(model, title=_keras_title(model, source.attrs(homes[0])))

    def root_of(path: str) -> str:
        home = next((up for up in paths.lineage(path)[1:] if up in homes), "")
        return in_file(home, named.optimizer_root(path.removeprefix(home)))

    return _with_state(model, nodes, {node.path: root_of(node.path) for node in nodes})


def _read_legacy(source: Source, model: Model, outline: list[Layer]) -> Model:
    damage = find_damage(source)
    listed = legacy.names_at(source, damage.root, "layer_names")
    names = list(damage.layer_groups) if listed is None else listed
    if listed is None and outline:
        places = {layer.name.partition("/")[0]: place for place, layer in enumerate(outline)}
        names.sort(key=lambda name: places.get(name, len(outline)))
    if legacy.find_node(source, paths.join(damage.root, legacy.OWN_WEIGHTS)):
        names.append(legacy.OWN_WEIGHTS)
    groups = {name: paths.normalize(paths.join(damage.root, name)) for name in names}
    buried = dict(zip(damage.doubled, damage.contents, strict=True))
    groups = {name: buried.get(path, path) for name, path in groups.items()}
    layers, missing = legacy.read_layers(source, groups, outline)
    return replace(
        model,
        root=damage.root,
        layers=tuple(layers),
        missing=tuple(missing),
        order_known=listed is not None or bool(outline),
    )


def _with_shared(model: Model, nodes: Sequence[Node]) -> Model:
    """Mark each later name of one stored tensor, in model order, so that it counts once."""
    identities = {node.path: node.identity for node in nodes if node.kind is Kind.DATASET}
    first: dict[Hashable, str] = {}

    def marked(weight: Weight) -> Weight:
        identity = identities.get(weight.path)
        original = weight.path if identity is None else first.setdefault(identity, weight.path)
        same_as = "" if original == weight.path else original
        return weight if same_as == weight.same_as else replace(weight, same_as=same_as)

    layers = (replace(layer, weights=tuple(map(marked, layer.weights))) for layer in model.layers)
    return replace(model, layers=tuple(layers))


def _with_state(model: Model, nodes: Sequence[Node], root_of: Mapping[str, str]) -> Model:
    """Every tensor that is in no layer is optimizer state or bookkeeping."""
    optimizer, other = [], []
    roots: dict[str, None] = {}
    staying = (node.path for node in nodes if node.is_dataset and not root_of[node.path])
    kept = (*(weight.path for weight in model.weights), *(staying if any(root_of.values()) else ()))
    holders = {up for path in kept for up in paths.lineage(path)}
    for node in nodes:
        root = root_of[node.path]
        if root in holders:
            is_keras = model.layout.is_keras or model.homes  # there it is a layer of that name
            root = "" if is_keras else named.state_beside_weights(root, node.path, holders)
        if root:
            roots[root] = None
        if is_tensor(node) and not node.link and model.layer_of(node.path) is None:
            role = _state_role(node, model.layout)
            if root:
                optimizer.append(Weight.of(node, role, Use.OPTIMIZER))
            else:
                other.append(Weight.of(node, role, Use.BOOKKEEPING))
    return replace(model, optimizer=tuple(optimizer), other=tuple(other), optimizer_roots=(*roots,))


def _state_role(node: Node, layout: Layout) -> str:
    if layout is Layout.V3 and paths.parent(node.path) == "/optimizer/vars":
        return {"0": "step", "1": "learning_rate"}.get(node.name, "slot")
    return named.split_name(node.path)[1]


def _keras_title(model: Model, attrs: Mapping[str, Any]) -> str:
    version = config.text_of(attrs.get("keras_version"))
    writer = f"Keras {version[:20]}" if version else "Keras"
    if model.layout is Layout.V3:
        return "Keras 3 weights"
    return f"{writer} {'weights' if model.config is None else 'model'}"


def _order_notes(model: Model) -> list[str]:
    if model.order_known or sum(bool(layer.weights) for layer in model.layers) < 2:
        return []
    shown = {Layout.V3: "as they lie in the file", Layout.GRAPH: "as the graph lists them"}
    return [f"{UNORDERED}; they are shown {shown.get(model.layout, 'in the order of the tree')}."]
