"""Which object of one file stands for which in the other."""

import re
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Self

from h5studio.analysis.diff.exports import exported_pairs
from h5studio.core import paths
from h5studio.core.errors import ReadError
from h5studio.core.records import Node, Trait
from h5studio.core.source import Source
from h5studio.core.text import counted
from h5studio.models import Layout, Model, Use, Weight, is_model, list_objects, read_model
from h5studio.models.pairing import BY_PATH, ignored_prefixes, pair_leniently, unwrapped
from h5studio.models.records import portable

Pairs = list[tuple[str, str]]


@dataclass(frozen=True)
class Listing:
    source: Source
    nodes: dict[str, Node]
    model: Model
    is_model: bool
    aliases: dict[str, str]  # for each name of a shared object, the least of its names

    @classmethod
    def of(cls, source: Source) -> Self:
        nodes = [source.node(paths.ROOT), *list_objects(source)]
        names: dict[Hashable, list[str]] = {}
        for node in nodes:
            if node.same_as:
                names.setdefault(node.same_as, [node.same_as]).append(node.path)
        aliases = {path: min(shared) for shared in names.values() for path in shared}
        model = read_model(source, nodes[1:])
        return cls(source, {node.path: node for node in nodes}, model, is_model(source), aliases)

    def find(self, path: str) -> Node | None:
        """Also finds what lies in a shared group, which is listed under only one of its names."""
        above = path
        while above not in self.nodes:
            above = paths.parent(above)
        if above == path:
            return self.nodes[path]
        try:
            is_hidden = self.nodes[above].same_as or self.model.layer_of(path)
            return self.source.node(path) if is_hidden else None
        except ReadError:
            return None


@dataclass
class Matches:
    """Pairs of objects; one of a pair is None where the other has no counterpart."""

    pairing: str
    is_complete: bool  # whether groups, links and attributes are among them
    drifts: bool = False
    pairs: list[tuple[Node | None, Node | None]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: tuple[str, ...] = ()


def match(first: Listing, second: Listing, *, weights_only: bool) -> Matches:
    matching = pair_leniently(first.model, second.model)
    known = [(a.path, b.path) for a, b in matching.pairs]
    drifts = any(portable(ours) != portable(theirs) for ours, theirs in known)
    our_copies, their_copies = _copies(first.model, second.model, dict(known))
    known += our_copies
    formats = [listing.source.info() for listing in (first, second)]
    is_alike = formats[0].format == formats[1].format and not (
        drifts and first.model.layout is not second.model.layout
    )
    matches = Matches(matching.method, is_alike and not weights_only, drifts)
    matches.warnings = matching.warnings
    if matching.method != BY_PATH:
        matches.notes.append("Paired the weights by Keras's order, because their names differ.")
    elif not drifts and any(a.path != b.path for a, b in matching.pairs):
        matches.notes.append("One file was saved on Windows, with backslashes in its paths.")
    prefixes = ignored_prefixes(first.model, second.model, matching)
    matches.notes += prefixes
    if weights_only:
        matches.notes.append("Only the weights were compared.")
    elif not is_alike:
        matches.notes.append(
            "The formats differ, so groups, links and attributes were not compared."
        )
    if drifts and not weights_only:
        known += _optimizer_pairs(first.model, second.model)
        known += _layer_groups(first.model, second.model, known) if is_alike else []
    known += _exported(first, second, matches)
    known += [(a, b) for b, a in _exported(second, first, matches)]
    ours, theirs = (_subjects(listing, matches, weights_only) for listing in (first, second))
    for info, own, rest in zip(formats, (ours, theirs), (theirs, ours), strict=True):
        settings = {path for path in info.roles.records if path in own and path not in rest}
        if settings and Trait.OPERATIONS in info.traits and not is_alike:
            constants = counted(len(settings), "constant")
            matches.notes.append(f"Left out: {constants} of the graph, such as shapes and axes.")
            for path in settings:
                del own[path]
    if weights_only:
        # Only some formats tell a log from weights, and a converted copy has lost that.
        for record in (record for info in formats for record in info.roles.records):
            ours.pop(record, None)
            theirs.pop(record, None)
    is_converted = Layout.TENSORFLOW in (first.model.layout, second.model.layout) and not is_alike
    partners = (
        _respelled(ours, theirs, _unconverted) if is_converted and not drifts else {}
    ) | dict(known)
    if Layout.V3 in (first.model.layout, second.model.layout):
        partners = _respelled(ours, theirs, portable) | partners
    if prefixes:
        spare = {unwrapped(second.model, p): p for p in theirs.keys() - partners.values()}
        names = ((p, unwrapped(first.model, p)) for p in ours if p not in partners)
        partners |= {p: spare.pop(name) for p, name in names if name in spare and p != paths.ROOT}
    taken = set(partners.values())
    for path in ours:
        other = partners.get(path)
        # Under drifting names, an equal path means nothing for a weight.
        is_free = not drifts or not any(
            _is_named_after_layer(listing.model, path) for listing in (first, second)
        )
        if (
            other is None
            and is_free
            and path not in taken
            and (matches.is_complete or path in theirs)
        ):
            other = path
        node = None if other is None else second.find(other)
        matches.pairs.append((first.find(path), node))
        if node:
            taken.add(node.path)
    for path, other in their_copies:
        matches.pairs.append((first.find(path), second.find(other)))
        taken.add(other)
    for path in theirs:
        if path not in taken:
            hidden = None if path in first.nodes or not matches.is_complete else first.find(path)
            matches.pairs.append((hidden, second.find(path)))
    return matches


def _exported(exported: Listing, original: Listing, matches: Matches) -> Pairs:
    pairs = exported_pairs(exported.source, exported.model, original.model)
    if pairs:
        matches.notes.append(
            f"Paired {counted(len(pairs), 'tensor')} of {exported.source.file.name} by the names "
            "from before its export, allowing for transposed matrices and reordered heads."
        )
    return list(pairs.items())


def _copies(first: Model, second: Model, partners: dict[str, str]) -> tuple[Pairs, Pairs]:
    """Where only one layout stores a shared layer again, each copy stands against the one."""
    if first.layout is second.layout:
        return [], []

    def of(model: Model, paired: dict[str, str]) -> Pairs:
        copies = (w for w in model.weights if w.copy_of in paired and w.path not in paired)
        return [(copy.path, paired[copy.copy_of]) for copy in copies]

    theirs = of(second, {b: a for a, b in partners.items()})
    return of(first, partners), [(a, b) for b, a in theirs]


def _unconverted(path: str) -> str:
    """In HDF5 a tensor holds no others, so Convert turns `kernel/Adam` into `kernel_/Adam`."""
    return re.sub("_+/", "/", path)


def _respelled(
    ours: Collection[str], theirs: Collection[str], plainly: Callable[[str], str]
) -> dict[str, str]:
    plain = {plainly(path): path for path in theirs if path not in ours}
    keys = ((path, plainly(path)) for path in ours if path not in theirs)
    return {path: plain.pop(key) for path, key in keys if key in plain}


def _is_named_after_layer(model: Model, path: str) -> bool:
    tensor = model.weight_at(path)
    return (
        model.layout is Layout.LEGACY and tensor is not None and tensor.use is not Use.BOOKKEEPING
    )


def _subjects(listing: Listing, matches: Matches, weights_only: bool) -> dict[str, None]:
    """The paths to account for, a model's weights first."""
    model = listing.model
    chosen = dict.fromkeys(weight.path for weight in model.weights)
    if weights_only:
        return chosen
    if not matches.is_complete:
        chosen |= {tensor.path: None for tensor in model.tensors if not _is_internal(tensor)}
        return chosen | {path: None for path, node in listing.nodes.items() if node.problem}
    if not matches.drifts:
        return (chosen if listing.is_model else {}) | dict.fromkeys(listing.nodes)
    # Only Keras and TensorFlow name the optimizer's groups after the layers.
    state = () if model.layout is Layout.PLAIN else model.optimizer_roots
    named = {*(layer.path for layer in model.layers), *state}
    weighted = {layer.path for layer in model.layers if layer.weights}
    for path, node in listing.nodes.items():
        above = path
        while above != paths.ROOT and above not in named:
            above = paths.parent(above)
        is_frame = node.is_group and (above != paths.ROOT or path == model.root != paths.ROOT)
        if not is_frame or path in weighted or node.problem:
            chosen[path] = None
    return chosen


def _is_internal(tensor: Weight) -> bool:
    return tensor.path == "/_CHECKPOINTABLE_OBJECT_GRAPH"


def _optimizer_pairs(first: Model, second: Model) -> Pairs:
    """Optimizer state is named after the layers, so its names drift with theirs."""
    ours, theirs = first.optimizer, second.optimizer
    if first.layout is not second.layout or [t.shape for t in ours] != [t.shape for t in theirs]:
        return []
    return [(a.path, b.path) for a, b in zip(ours, theirs, strict=True)]


def _layer_groups(first: Model, second: Model, weights: Sequence[tuple[str, str]]) -> Pairs:
    layers = ((first.layer_of(ours), second.layer_of(theirs)) for ours, theirs in weights)
    return [(a.path, b.path) for a, b in layers if a and b and a.path and b.path]
