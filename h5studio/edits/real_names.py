"""Renaming and deleting by the names that a model's author gave, which need not be paths."""

from collections.abc import Iterator, Sequence
from functools import partial

from h5studio.core import paths
from h5studio.core.attribute_names import CONFIG
from h5studio.core.changes import Delete, Move
from h5studio.core.errors import NotFoundError, RefusedError
from h5studio.core.outline import is_stored
from h5studio.core.source import Source
from h5studio.core.text import counted, decode, encode, listed
from h5studio.edits import attributes, structure
from h5studio.edits.pending import Pending, proposing
from h5studio.edits.steps import Step, joined
from h5studio.hdf5.editing import limits
from h5studio.models.keras import config_edits, legacy
from h5studio.models.outline import outline_of
from h5studio.models.reading import list_objects, read_model
from h5studio.models.records import Graph, Layer

_Way = list[tuple[Graph, Layer]]  # to a layer, through the nested models around it


def rename(source: Source, name: str, to: str) -> Step:
    """`name` is a key of the outline, or what the tree calls a layer, a block or a tensor."""
    with proposing(source, name) as pending:
        model = read_model(pending, nodes := list_objects(pending))
        outline = outline_of(model, nodes, keeps_order=pending.keeps_order(paths.ROOT))
        key = outline.key_named(name)
        entry = outline.entries.get(key)
        if entry and entry.layer and entry.children is not None:
            way = next(w for w in _ways(model.graph) if w[-1][1].name == entry.layer)
            if way[-1][1].path and legacy.find_node(pending, f"{way[-1][1].path}/vars"):
                return _rename_numbered(pending, way, to)
        if entry is None or not is_stored(key):
            start = paths.normalize(entry.name if entry else name)
            return _rename_block(pending, start, to, [*outline.stored(key)] if entry else None)
        limits.require_name(to, "an object")
        return structure.move(pending, key, _beside(key, to))


def _beside(path: str, name: str) -> str:
    return name if name.startswith("/") else paths.join(paths.parent(path), name)


def _rename_block(pending: Pending, start: str, to: str, held: list[str] | None) -> Step:
    """Each name that begins with `start` and a dot gets the new beginning, which may be empty."""

    def is_inside(path: str) -> bool:
        return path == start or path.startswith((f"{start}.", f"{start}/"))

    group, new = paths.parent(start), _beside(start, to)
    found = [path for name in pending.names(group) if is_inside(path := paths.join(group, name))]
    if held and not all(map(is_inside, held)):
        raise RefusedError(
            "the stored names of its tensors do not all begin with this name",
            advice="Rename the tensors themselves",
        )
    if not found:
        raise NotFoundError("there is no such layer, block or object", advice="Check the name")
    if new == start:
        return Step(f"{start} is called so already", ())
    skipped = len(start) + new.endswith("/")
    # The longest go first, to make way where the new beginning continues the old one.
    found.sort(key=len, reverse=len(new) > len(start))
    makers = [partial(structure.move, path=path, to=new + path[skipped:]) for path in found]
    what = f"Rename {start} to {to}" if to else f"Remove the prefix {paths.name(start)}"
    return structure.each(pending, f"{what}, in {counted(len(found), 'name')}", makers)


def _ways(graph: Graph) -> Iterator[_Way]:
    for layer in graph.layers:
        yield [(graph, layer)]
        for way in _ways(layer.graph) if layer.graph else ():
            yield [(graph, layer), *way]


def _rename_numbered(pending: Pending, way: _Way, to: str) -> Step:
    """Keras 3 stores weights by their layer's class and place, so their paths must stay."""
    graph, layer = way[-1]
    label = f"Rename the layer {layer.name} to {to}"
    limits.require_name(to, "a layer")
    if to == layer.own_name:
        return Step(f"{layer.name} is called so already", ())
    if "/" in to or any(other.own_name == to for other in graph.layers):
        raise RefusedError(
            "Keras allows no slash in a name" if "/" in to else f"there is a layer {to} already",
            advice="Choose another name",
        )
    steps = [*_in_config(pending, [way], to)]
    if "name" in pending.attrs(holder := f"{layer.path}/vars"):
        steps.append(attributes.set_attribute(pending, holder, "name", to, str))
    if not steps:
        problem = "this file does not hold the names of its layers"
        raise RefusedError(problem, advice="Rename the layer in the model's code")
    return joined(label, steps)


def _in_config(pending: Pending, ways: Sequence[_Way], to: str) -> Iterator[Step]:
    if not attributes.is_json(stored := pending.attrs().get(CONFIG)):
        return
    text = decode(stored or b"")
    for way in ways:
        *within, name = (layer.own_name for _, layer in way)
        new, problems = config_edits.edited(CONFIG, text, {name: to}, within)
        if problems or not new:
            problem = problems[0] if problems else f"The configuration does not list {name}."
            raise RefusedError(problem, advice="Change it in the model's code")
        text = new
    yield attributes.set_attribute(pending, paths.ROOT, CONFIG, encode(text))


def without_layers(before: Pending, step: Step) -> Step | None:
    """A deletion of Keras 3 layers, with the configuration and the others' numbers kept true."""
    gone = {change.path for change in step.changes if isinstance(change, Delete)}
    is_numbered = all(legacy.find_node(before, f"{path}/vars") for path in gone)
    if len(gone) < len(step.changes) or not is_numbered or CONFIG not in before.attrs():
        return None
    ways = [way for way in _ways(read_model(before).graph) if way[-1][1].path in gone]
    if not ways or len(ways) < len(gone) or not all(_is_on_every_path(*way[-1]) for way in ways):
        return None
    try:
        steps = [*_in_config(before, ways, ""), step]
    except RefusedError:
        return None
    moves: list[Move] = []
    # The innermost go first, while the paths above them still hold.
    for *_, (graph, layer) in sorted(ways, key=len, reverse=True):
        alike = [other.path for other in graph.layers if other.class_name == layer.class_name]
        if not all(alike):
            return None
        left = [path for path in alike if path not in gone]
        moves += (Move(path, to) for path, to in zip(left, alike, strict=False) if path != to)
    steps.append(Step("", tuple(dict.fromkeys(moves))))
    if weighty := [way[-1][1].name for way in ways if way[-1][1].weights]:
        text = f"The model will load only if its other layers fit without {listed(weighty)}."
        steps.append(Step("", (), warnings=(text,)))
    return joined(step.label, steps)


def _is_on_every_path(graph: Graph, layer: Layer) -> bool:
    """Keras numbers layers by their depth, so a change to one branch may reorder the others."""
    at = next(place for place, other in enumerate(graph.layers) if other is layer)
    earlier = {other.name for other in graph.layers[:at]}
    used = {name for other in graph.layers[: at + 1] for name in other.inputs}
    is_bypassed = any(earlier.intersection(other.inputs) for other in graph.layers[at + 1 :])
    return graph.is_wired and bool(layer.inputs or not at) and earlier <= used and not is_bypassed
