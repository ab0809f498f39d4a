"""Arranging a model's objects under its author's names. Whatever is stored has its place."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from h5studio.core import paths
from h5studio.core.outline import UNSTORED, Entry, Outline
from h5studio.core.records import Node
from h5studio.core.source import Source
from h5studio.core.text import natural_key
from h5studio.models.anatomy import Sort, anatomy_of
from h5studio.models.anatomy.attention import is_attention_block
from h5studio.models.keras.legacy import OWN_WEIGHTS
from h5studio.models.reading import known_model, known_objects
from h5studio.models.records import Layer, Layout, Model, Weight

MOST_OBJECTS = 50_000
_DEEPEST = 24
_MOST_MEMBERS, _RANGE = 1000, 100
_STEP = re.compile(r"[./]*[^./]+|[./]+")  # with the separator before it
_ALWAYS_WRITTEN = ("vars", OWN_WEIGHTS)  # by Keras, also where there are no weights
_VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"


@dataclass(eq=False)
class _Branch:
    step: str = ""
    layer: Layer | None = None
    weight: Weight | None = None
    path: str = ""  # of a leaf
    members: "list[_Branch]" = field(default_factory=list)
    named: "dict[str, _Branch]" = field(default_factory=dict)

    @property
    def label(self) -> str:
        return self.step[1:] or self.step

    def reach(self, steps: Iterable[str]) -> "_Branch":
        branch = self
        for step in steps:
            if step[1:] not in branch.named:
                branch.named[step[1:]] = _Branch(step)
                branch.members.append(branch.named[step[1:]])
            branch = branch.named[step[1:]]
        return branch

    def add(self, steps: Sequence[str], path: str, weight: Weight | None = None) -> None:
        self.reach(steps[:-1]).members.append(_Branch(steps[-1], weight=weight, path=path))


def read_outline(source: Source, most: int = MOST_OBJECTS) -> Outline | None:
    """None if the file has over `most` objects."""
    nodes = known_objects(source, most)
    if nodes is None:
        return None
    return outline_of(known_model(source, nodes), nodes, keeps_order=source.keeps_order(paths.ROOT))


def outline_of(model: Model, nodes: Sequence[Node] = (), *, keeps_order: bool = False) -> Outline:
    """Without the file's `nodes`, it has only layers and weights, and no stored groups."""
    return _Outliner(model, nodes).outline(keeps_order) if model.weights else Outline()


def _steps(name: str) -> list[str]:
    steps = _STEP.findall("/" + name.lstrip("/"))
    return [*steps[:_DEEPEST], *filter(None, ["".join(steps[_DEEPEST:])])]


class _Outliner:
    def __init__(self, model: Model, nodes: Sequence[Node]) -> None:
        self._model, self._nodes = model, nodes
        self._groups = {node.path for node in nodes if node.is_group and not node.link}
        self._root = _Branch()
        self._owners: dict[str, _Branch] = {}  # by the layer's stored group
        self._weights: set[str] = set()
        self._held: Counter[str] = Counter()  # how many weights lie in each group
        self._entries: dict[str, Entry] = {}
        self._layers: dict[str, str] = {}

    def outline(self, keeps_order: bool) -> Outline:
        model = self._model
        home = model.homes[0] if len(model.homes) == 1 else paths.ROOT
        self._add_layers(self._root.reach(f"/{x}" for x in paths.parts(home)), model.graph.layers)
        self._held.update(up for path in self._weights for up in paths.lineage(paths.parent(path)))
        if not (keeps_order or model.order_known or model.graph.is_wired or model.layout.is_keras):
            _sort(self._root)
        ways = self._add_the_rest()
        self._entries[paths.ROOT] = Entry(paths.ROOT)
        self._fill(self._entries[paths.ROOT], self._root)
        skipped = frozenset(ways - self._entries.keys())
        is_as_stored = model.layout is Layout.PLAIN and not (
            model.graph.is_wired or any("." in path for path in self._weights)
        )
        return Outline(self._entries, self._layers, skipped, is_as_stored)

    def _add_layers(self, parent: _Branch, layers: Iterable[Layer]) -> None:
        for layer in layers:
            name = layer.own_name
            if not layer.calls and [weight.role for weight in layer.weights] == [name]:
                self._add_weight(parent, _steps(name), layer.weights[0])
                continue
            # A name that was typed for a Keras layer is one name, whatever it holds.
            branch = parent.reach([f"/{name}"] if self._model.layout.is_keras else _steps(name))
            branch.layer = layer
            if layer.path in self._groups:
                self._owners.setdefault(layer.path, branch)
            inner = set()
            if layer.graph:
                self._add_layers(branch, layer.graph.layers)
                inner = {weight.path for each in layer.graph.layers for weight in each.weights}
            for weight in layer.weights:
                if weight.path not in inner:
                    mark = "." if weight.path.endswith(f".{weight.role}") else "/"
                    self._add_weight(branch, [mark + weight.role], weight)

    def _add_weight(self, parent: _Branch, steps: Sequence[str], weight: Weight) -> None:
        parent.add(steps, weight.path, weight)
        self._weights.add(weight.path)

    def _add_the_rest(self) -> set[str]:
        """Hang in each outermost object that holds no layer. Gives the groups that do hold one."""
        ways = {*self._held, *(up for path in self._owners for up in paths.lineage(path))}
        ways -= self._weights
        ends = (node for node in self._nodes if node.path not in self._groups or not node.children)
        filled = {
            up
            for node in ends
            if node.path not in self._groups or node.name not in _ALWAYS_WRITTEN
            for up in paths.lineage(node.path)
        }
        for node in self._nodes:
            above = paths.parent(node.path)
            is_placed = node.path in ways or node.path in self._weights or node.path == paths.ROOT
            if is_placed or not (above in ways or above == paths.ROOT):
                continue
            home = next((up for up in paths.lineage(above) if up in self._owners), "")
            if node.path not in filled:
                ways.add(node.path)
            else:
                name = node.path.removeprefix(home).removesuffix(_VALUE)
                steps = [f"/{x}" for x in paths.parts(name)] if node.is_group else _steps(name)
                self._owners.get(home, self._root).add(steps or [name or node.path], node.path)
        return ways

    def _fill(self, entry: Entry, branch: _Branch) -> dict[str, Weight]:
        """Enter a branch and all below it. Gives the weights that it holds."""
        members = _in_ranges([_joined(member) for member in branch.members])
        uses = Counter(member.label for member in members)
        weights: dict[str, Weight] = {}
        keys = []
        for member in members:
            is_range = not member.step
            label = f"{member.members[0].label} … {member.members[-1].label}" if is_range else ""
            label = label or (member.path if uses[member.label] > 1 else "") or member.label
            name = entry.name + member.step if entry.name else member.label
            child = Entry(member.path, label, name, entry.key)
            if weight := member.weight:
                weights[weight.path] = weight
                child = child._replace(layer=entry.layer or weight.layer)
            if member.path:
                self._entries.setdefault(child.key, child)
            else:
                child = child._replace(key=self._key_for(member, label if is_range else name))
                if layer := member.layer:
                    child = child._replace(layer=layer.name, class_name=layer.class_name)
                    self._layers[layer.name] = child.key
                child = child._replace(sort=self._sort_of(member, name))
                self._entries[child.key] = child
                weights |= self._fill(child, member)
            keys.append(child.key)
        own = {weight.counts_as or weight.path: weight for weight in weights.values()}.values()
        self._entries[entry.key] = entry._replace(
            children=tuple(dict.fromkeys(keys)),
            parameters=sum(weight.count for weight in own),
            nbytes=sum(weight.type.size_of(weight.count) for weight in own),
        )
        return weights

    def _sort_of(self, branch: _Branch, name: str) -> str:
        layer = branch.layer
        if layer and layer.weights and not layer.graph:
            return str(anatomy_of(self._model, layer).sort)
        is_block = is_attention_block(name) and not self._model.layout.is_keras
        return str(Sort.ATTENTION) if is_block and any(_weights_in(branch)) else ""

    def _key_for(self, branch: _Branch, name: str) -> str:
        """A stored group stands for a branch only if it has the same weights, as Delete needs."""
        group = branch.layer.path if branch.layer else f"/{name}"
        if group in self._groups and group not in self._entries:
            held = set(_weights_in(branch))
            if len(held) == self._held[group] and all(paths.is_within(x, group) for x in held):
                return group
        key = UNSTORED + name
        while key in self._entries:
            key += "'"
        return key


def _weights_in(branch: _Branch) -> Iterable[str]:
    if branch.weight:
        yield branch.path
    for member in branch.members:
        yield from _weights_in(member)


def _sort(branch: _Branch) -> None:
    """A layer's weights stay first, in the order of their roles."""
    branch.members.sort(key=lambda x: ("", "") if x.path and branch.layer else natural_key(x.label))
    for member in branch.members:
        _sort(member)


def _joined(branch: _Branch) -> _Branch:
    while branch.layer is None and len(branch.members) == 1:
        branch.members[0].step = branch.step + branch.members[0].step
        branch = branch.members[0]
    return branch


def _in_ranges(members: list[_Branch]) -> list[_Branch]:
    """A tree view slows down with the number of rows under one parent."""
    if len(members) <= _MOST_MEMBERS:
        return members
    return [_Branch(members=members[at : at + _RANGE]) for at in range(0, len(members), _RANGE)]
