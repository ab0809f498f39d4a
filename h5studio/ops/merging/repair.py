"""Undoing what the well-known copying script does to a file.

`dest.require_group(g)` followed by `src.copy(g, that_group)` buries `/g` in `/g/g` on each pass,
and leaves the root attributes behind, among them the order of a Keras model's layers.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from h5studio.core import paths, progress
from h5studio.core.errors import RefusedError
from h5studio.core.plans import Table
from h5studio.core.records import Kind
from h5studio.core.source import Source
from h5studio.core.text import counted, encode, listed
from h5studio.formats.detect import identify, open_source
from h5studio.hdf5.clone import Clone
from h5studio.hdf5.merging import equality
from h5studio.hdf5.reading.files import open_file
from h5studio.models import find_damage, listed_names
from h5studio.models.keras.legacy import OWN_WEIGHTS, WHOLE_MODEL_ROOT, find_node, names_at
from h5studio.ops.merging import layer_order
from h5studio.ops.merging.layer_order import LayerGroup
from h5studio.ops.merging.records import Case, Choices, Findings, Undecided

_LAYER_NAMES = "layer_names"
_LISTS = ("weight_names", _LAYER_NAMES)
_NOT_LAYERS = (OWN_WEIGHTS, "optimizer_weights")
_KERAS_WEIGHT = re.compile(r".*:0|kernel|bias|gamma|beta|embeddings")
_LONGEST_LIST = 64_512  # bytes; Keras cuts a longer list into numbered attributes
_MOST_TOPS = 50_000
_SOUND_TOPS = 2_000  # after so many, the rest are not looked at
_ANOTHER_MODEL = "Give a Keras HDF5 file of the same architecture, such as another fold"

Tops = dict[str, str]  # where buried top-level objects really are, by name


def buried(sources: Sequence[Source], *, insist: bool) -> list[Tops]:
    """The objects of each file that lie too deep.

    Keras's attributes show exactly where a layer starts. Other files count as damaged only if
    everything in them is nested alike and the root is bare, or if the user insists.
    """
    depths = [_depths(source) for source in sources]
    is_uniform = all(own and min(depth for depth, _ in own.values()) for own in depths)
    is_suspect = is_uniform and len({name for own in depths for name in own}) > 1
    is_suspect = is_suspect and not any(source.attributes(paths.ROOT) for source in sources)
    found = []
    for source, own in zip(sources, depths, strict=True):
        passes = min((depth for depth, _ in own.values()), default=0)
        is_damaged = insist or is_suspect or any(all(entry) for entry in own.values())
        is_damaged = is_damaged or bool(passes and find_damage(source).doubled)
        levels = {
            name: depth if is_exact or (insist and not passes) else passes
            for name, (depth, is_exact) in own.items()
        }
        found.append({n: f"/{n}" * (1 + k) for n, k in levels.items() if k and is_damaged})
    return found


def _depths(source: Source) -> dict[str, tuple[int, bool]]:
    """For each top-level name, how often it is repeated, and whether Keras's attributes say so."""
    depths: dict[str, tuple[int, bool]] = {}
    root = source.node(paths.ROOT)
    for name in source.ordered_names(paths.ROOT) if root.children <= _MOST_TOPS else ():
        progress.advance(0)
        if len(depths) == _SOUND_TOPS and not any(depth for depth, _ in depths.values()):
            break
        path, depth, seen = f"/{name}", 0, {root.identity}
        while _is_wrapper(source, path, name, seen):
            path, depth = f"{path}/{name}", depth + 1
        is_exact = False
        if depth and source.node(path).is_group:
            attrs = source.attrs(path)
            is_exact = any(listed_names(attrs, key) is not None for key in _LISTS)
            if not attrs and any(map(_KERAS_WEIGHT.fullmatch, source.names(path, 8))):
                depth -= 1  # Keras's own /dense/dense/kernel:0, without its attributes
        depths[name] = depth, is_exact
    return depths


def _is_wrapper(source: Source, path: str, name: str, seen: set[Any]) -> bool:
    """Whether a group holds nothing, attributes included, that its namesake inside lacks."""
    outer = source.node(path, follow=False)
    if outer.kind is not Kind.GROUP or outer.children != 1 or source.names(path) != [name]:
        return False
    seen.add(outer.identity)
    inner = source.node(f"{path}/{name}", follow=False)
    if inner.link or inner.identity in seen:
        return False
    own = source.attributes(path)
    theirs = {item.name: item for item in source.attributes(inner.path)} if own else {}
    return all(a.name in theirs and equality.same_attribute(a, theirs[a.name]) for a in own)


@dataclass
class Keras:
    """What some files, laid over one another, hold of a Keras 1 or 2 model."""

    holder: str = paths.ROOT  # the group that lists the layers
    listed: list[str] | None = None
    layers: dict[str, LayerGroup] = field(default_factory=dict)
    root_attributes: set[str] = field(default_factory=set)

    @property
    def lost_order(self) -> bool:
        return bool(self.layers) and self.listed is None

    @property
    def absent(self) -> list[str]:
        return [name for name in self.listed or () if self.layers and name not in self.layers]

    @property
    def unlisted(self) -> list[str]:
        known = set(self.layers if self.listed is None else self.listed)
        return [name for name, one in self.layers.items() if one.weights and name not in known]


def keras_in(sources: Sequence[Source], tops: Sequence[Mapping[str, str]]) -> Keras:
    keras = Keras()
    for source, own in zip(sources, tops, strict=True):
        keras.root_attributes.update(source.attrs(paths.ROOT))
        whole = find_node(source, own.get(WHOLE_MODEL_ROOT[1:], WHOLE_MODEL_ROOT))
        holder = paths.ROOT
        if whole and whole.is_group and names_at(source, holder, _LAYER_NAMES) is None:
            holder, keras.holder, own = whole.path, WHOLE_MODEL_ROOT, {}
        if keras.listed is None:
            keras.listed = names_at(source, holder, _LAYER_NAMES)
        for layer in _layer_groups(source, holder, own):
            known = keras.layers.setdefault(layer.name, layer)
            keras.layers[layer.name] = max(known, layer, key=lambda one: len(one.weights))
    return keras


def _layer_groups(source: Source, holder: str, tops: Mapping[str, str]) -> Iterator[LayerGroup]:
    names = source.ordered_names(holder) if source.node(holder).children <= _MOST_TOPS else []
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


@dataclass
class Restoration:
    """The attributes to put back, and what to tell the user about them."""

    holder: str
    like: Path | None = None
    copied: list[tuple[str, str]] = field(default_factory=list)  # in `like`, and in the output
    names: list[str] | None = None  # to be written as the list of layers
    mark_version: bool = False
    proposal: tuple[tuple[str, str], ...] = ()
    tables: list[Table] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    keeps_own_list: bool = False

    def apply(self, destination: Any, clone: Clone) -> None:
        holder = destination[encode(self.holder)]
        if self.names is not None:
            _write_names(holder, self.names)
        if self.mark_version and "keras_version" not in holder.attrs:
            holder.attrs["keras_version"] = np.bytes_("2")
        if self.like:
            # Not closed here: the clone reads references from it when it finishes.
            like = open_file(self.like)
            for path, to in self.copied:
                clone.copy_attributes(like, path, to, keep=self._is_wanted)

    def _is_wanted(self, name: str) -> bool:
        return not (self.keeps_own_list and re.fullmatch(f"{_LAYER_NAMES}[0-9]*", name))


def _write_names(holder: Any, names: list[str]) -> None:
    values = np.array([encode(name) for name in names])
    step = max(1, _LONGEST_LIST // values.itemsize)
    for number, start in enumerate(range(0, len(values), step)):
        suffix = number if len(values) > step else ""
        holder.attrs[f"{_LAYER_NAMES}{suffix}"] = values[start : start + step]


def restoration(keras: Keras, choices: Choices) -> Restoration:
    """Raises `Undecided` where the order of the layers is lost and nothing has confirmed one."""
    result = Restoration(keras.holder, keeps_own_list=keras.listed is not None)
    if choices.like and choices.layer_order is not None:
        raise RefusedError("a like file and a layer order both give the order", advice="Give one")
    if choices.like:
        _from_like(result, keras, choices.like)
    elif keras.lost_order:
        _from_order(result, keras, choices)
    elif choices.layer_order is not None:
        result.notes.append("The layer order is not lost, so the one given is not used.")
    is_whole_model = keras.holder == WHOLE_MODEL_ROOT
    is_restored = (paths.ROOT, paths.ROOT) in result.copied
    if is_whole_model and "model_config" not in keras.root_attributes and not is_restored:
        result.warnings.append(
            "The model's configuration is lost, so load_weights will work but load_model will "
            "not. A whole model of the same architecture (--like) can restore it."
        )
    return result


def _from_like(result: Restoration, keras: Keras, like: Path) -> None:
    if identify(like) != "hdf5":
        raise RefusedError("this is not an HDF5 file", file=like, advice=_ANOTHER_MODEL)
    with open_source(like) as source:
        model = keras_in([source], [{}])
    result.like = like
    result.notes.append(f"Root attributes are restored from {like.name}.")
    if not keras.layers:
        if model.layers:
            raise RefusedError(
                "this is a Keras 2 model, but the pieces hold no layers of one",
                file=like,
                advice="Give a file of the same kind as the pieces, or none",
            )
        result.copied.append((paths.ROOT, paths.ROOT))
        return
    if model.listed is None or model.absent or not model.layers:
        raise RefusedError("it holds no sound list of layers", file=like, advice=_ANOTHER_MODEL)
    pairs = _paired(model, keras, like)
    result.copied.append((model.holder, keras.holder))
    if model.holder == keras.holder == WHOLE_MODEL_ROOT:
        result.copied.append((paths.ROOT, paths.ROOT))
    order = [*pairs.values(), *(name for name in keras.layers if name not in pairs.values())]
    if keras.lost_order and order != model.listed:
        result.names, result.keeps_own_list = order, True
    rows = [(n, like_name, keras.layers[n].description) for like_name, n in pairs.items()]
    columns = ("Layer", f"In {like.name}", "Weights")
    result.tables.append(Table("Layer order", columns, tuple(row for row in rows if row[2])))
    if any(name != like_name for name, like_name, weights in rows if weights):
        result.notes.append("Its layers are numbered differently, and were matched by their rank.")


def _paired(model: Keras, keras: Keras, like: Path) -> dict[str, str]:
    """The pieces' name for each layer of the model, in the model's order."""
    wanted = [model.layers[name] for name in model.listed or ()]
    matches = layer_order.counterparts(wanted, list(keras.layers.values()))
    lacking = [layer.name for layer in wanted if layer.weights and layer.name not in matches]
    surplus = [n for n, one in keras.layers.items() if one.weights and n not in matches.values()]
    if lacking or surplus:
        problems = [f"the pieces have nothing to match its {listed(lacking)}"] * bool(lacking)
        problems += [f"it has nothing to match the pieces' {listed(surplus)}"] * bool(surplus)
        advice = f"Check that no piece is missing. {_ANOTHER_MODEL}"
        raise RefusedError("; ".join(problems), file=like, advice=advice)
    for layer in wanted:
        twin = keras.layers.get(matches.get(layer.name, ""))
        if twin and twin.shapes != layer.shapes:
            raise RefusedError(
                f"its {layer.name} ({layer.description or 'no weights'}) does not match the "
                f"pieces' {twin.name} ({twin.description or 'no weights'})",
                file=like,
                advice=_ANOTHER_MODEL,
            )
    return {layer.name: matches[layer.name] for layer in wanted if layer.name in matches}


def _from_order(result: Restoration, keras: Keras, choices: Choices) -> None:
    weighted = [layer for layer in keras.layers.values() if layer.weights]
    if choices.layer_order is None:
        ordered = layer_order.propose(weighted)
    else:
        ordered = _as_given(choices.layer_order, keras)
    result.proposal = tuple((layer.name, layer.description) for layer in ordered if layer.weights)
    table = Table("Layer order", ("Layer", "Weights"), result.proposal)
    if choices.layer_order is None and not choices.accept_order and len(weighted) > 1:
        raise Undecided.about(
            Findings(Case.REPAIR, layers=result.proposal),
            Table("Proposed layer order", table.columns, table.rows),
            f"the order of the {counted(len(weighted), 'layer')} is lost, and Keras loads by order",
            "Restore it from a file of the same architecture with --like FILE, confirm the "
            "proposed order with --accept-order, or give your own with --layer-order A,B,C",
        )
    names = [layer.name for layer in ordered]
    result.names = names + sorted(set(keras.layers) - set(names))
    result.tables.append(table)
    # Without a version, Keras takes a file for Keras 1 and reshapes some kernels.
    roles = {role for layer in weighted for role, _ in layer.weights}
    result.mark_version = not any(re.search(r"_(W|U|b)(_.)?$", role) for role in roles)
    if choices.layer_order is None and len(weighted) > 1:
        result.warnings.append(
            "The layer order is a proposal. If it is wrong, Keras may load weights of equal shape "
            "into the wrong layers without a word: check the model's accuracy."
        )


def _as_given(names: Sequence[str], keras: Keras) -> list[LayerGroup]:
    faults = {
        "names no layer": [name for name in names if name not in keras.layers],
        "is given twice": [name for name in dict.fromkeys(names) if names.count(name) > 1],
        "is not given": [n for n, one in keras.layers.items() if one.weights and n not in names],
    }
    for fault, culprits in faults.items():
        if culprits:
            raise RefusedError(
                f'in the layer order, "{culprits[0]}" {fault}',
                advice="Name each layer that has weights once",
            )
    return [keras.layers[name] for name in names]
