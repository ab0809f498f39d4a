"""Undoing what the well-known copying script does to a file.

`dest.require_group(g)` followed by `src.copy(g, that_group)` buries `/g` in `/g/g` on each pass,
and leaves the root attributes behind, among them the order of a Keras model's layers.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from h5studio.core import paths, progress
from h5studio.core.errors import RefusedError
from h5studio.core.options import LIKE
from h5studio.core.plans import Table
from h5studio.core.records import Kind
from h5studio.core.source import Source
from h5studio.core.text import counted, encode
from h5studio.formats.detect import format_of, open_source
from h5studio.hdf5.clone import Clone
from h5studio.hdf5.merging import equality
from h5studio.hdf5.reading.files import open_file
from h5studio.models import find_damage
from h5studio.models.keras import pieces
from h5studio.models.keras.damage import MAX_LAYERS
from h5studio.models.keras.legacy import (
    as_attributes,
)
from h5studio.models.keras.lost_order import propose
from h5studio.models.keras.pieces import ANOTHER_MODEL, Pieces
from h5studio.ops.merging.records import Case, Choices, Findings, Undecided
from h5studio.ops.table import MERGE

_SOUND_TOPS = 2_000  # after so many, the rest are not looked at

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
    for name in source.ordered_names(paths.ROOT) if root.children <= MAX_LAYERS else ():
        progress.advance(0)
        if len(depths) == _SOUND_TOPS and not any(depth for depth, _ in depths.values()):
            break
        path, depth, seen = f"/{name}", 0, {root.identity}
        while _is_wrapper(source, path, name, seen):
            path, depth = f"{path}/{name}", depth + 1
        is_exact = False
        if depth and source.node(path).is_group:
            is_exact = pieces.has_list(source, path)
            depth -= pieces.holds_weights(source, path)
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
            holder.attrs.update(as_attributes("layer_names", self.names))
        if self.mark_version and "keras_version" not in holder.attrs:
            holder.attrs["keras_version"] = np.bytes_("2")
        if self.like:
            # Not closed here: the clone reads references from it when it finishes.
            like = open_file(self.like)
            for path, to in self.copied:
                clone.copy_attributes(like, path, to, keep=self._is_wanted)

    def _is_wanted(self, name: str) -> bool:
        return not (self.keeps_own_list and re.fullmatch("layer_names[0-9]*", name))


def restoration(keras: Pieces, choices: Choices) -> Restoration:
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
    is_restored = (paths.ROOT, paths.ROOT) in result.copied
    if keras.lost_config and not is_restored:
        result.warnings.append(
            "The model's configuration is lost, so load_weights will work but load_model will "
            f"not. A whole model of the same architecture ({LIKE}) can restore it."
        )
    return result


def _from_like(result: Restoration, keras: Pieces, like: Path) -> None:
    if not format_of(like).is_native:
        raise RefusedError("this is not an HDF5 file", file=like, advice=ANOTHER_MODEL)
    with open_source(like) as source:
        model = pieces.read_pieces([source], [{}])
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
        raise RefusedError("it holds no sound list of layers", file=like, advice=ANOTHER_MODEL)
    pairs = pieces.paired(model, keras, like)
    result.copied.append((model.holder, keras.holder))
    if model.is_whole_model and keras.is_whole_model:
        result.copied.append((paths.ROOT, paths.ROOT))
    order = [*pairs.values(), *(name for name in keras.layers if name not in pairs.values())]
    if keras.lost_order and order != model.listed:
        result.names, result.keeps_own_list = order, True
    rows = [(n, like_name, keras.layers[n].description) for like_name, n in pairs.items()]
    columns = ("Layer", f"In {like.name}", "Weights")
    result.tables.append(Table("Layer order", columns, tuple(row for row in rows if row[2])))
    if any(name != like_name for name, like_name, weights in rows if weights):
        result.notes.append("Its layers are numbered differently, and were matched by their rank.")


def _from_order(result: Restoration, keras: Pieces, choices: Choices) -> None:
    weighted = [layer for layer in keras.layers.values() if layer.weights]
    if choices.layer_order is None:
        ordered = propose(weighted)
    else:
        ordered = pieces.in_given_order(choices.layer_order, keras)
    result.proposal = tuple((layer.name, layer.description) for layer in ordered if layer.weights)
    table = Table("Layer order", ("Layer", "Weights"), result.proposal)
    if choices.layer_order is None and not choices.accept_order and len(weighted) > 1:
        raise Undecided.about(
            Findings(Case.REPAIR, layers=result.proposal),
            Table("Proposed layer order", table.columns, table.rows),
            f"the order of the {counted(len(weighted), 'layer')} is lost, and Keras loads by order",
            f"Restore it from a file of the same architecture with {LIKE}, confirm the "
            f"proposed order with {MERGE.option('accept_order')}, "
            f"or give your own with {MERGE.option('layer_order').set_to('A,B,C')}",
        )
    names = [layer.name for layer in ordered]
    result.names = names + sorted(set(keras.layers) - set(names))
    result.tables.append(table)
    # Without a version, Keras takes a file for Keras 1 and reshapes some kernels.
    result.mark_version = not keras.is_keras_1
    if choices.layer_order is None and len(weighted) > 1:
        result.warnings.append(
            "The layer order is a proposal. If it is wrong, Keras may load weights of equal shape "
            "into the wrong layers without a word: check the model's accuracy."
        )
