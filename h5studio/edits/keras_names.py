"""Keeping the lists by which Keras finds layers and weights true after a move or deletion."""

from collections.abc import Iterator

import numpy as np

from h5studio.core import paths
from h5studio.core.changes import Delete, Move, moved
from h5studio.core.errors import RefusedError
from h5studio.core.records import Attribute, Family, Trait
from h5studio.core.text import decode, encode, listed
from h5studio.edits import attributes, real_names
from h5studio.edits.pending import Pending
from h5studio.edits.steps import Step, joined
from h5studio.models.keras import config_edits, legacy
from h5studio.models.records import portable


def kept_true(before: Pending, step: Step) -> Step | None:
    """The step with the edits added that Keras needs, or None if it needs none."""
    if numbered := real_names.without_layers(before, step):
        return numbered
    trial, steps, is_needed = before.fork(), [], False
    for change in step.changes:
        for repair in _repairs(trial, change) if isinstance(change, Move | Delete) else ():
            trial.apply(repair)
            steps.append(repair)
            is_needed = True
        steps.append(Step("", (change,)))
        trial.apply(steps[-1])
    head = Step("", (), step.nbytes, step.warnings)
    return joined(step.label, [head, *steps]) if is_needed else None


def _repairs(source: Pending, change: Move | Delete) -> Iterator[Step]:
    group = change.path
    while group != paths.ROOT:
        group = paths.parent(group)
        for item in source.attributes(group):
            if not legacy.NAME_LIST.fullmatch(item.name) or item.type.family is not Family.TEXT:
                continue
            old = [decode(name) for name in np.ravel(item.value) if name is not None]
            new = [_renamed(name, group, change) for name in old]
            if new == old:
                continue
            yield _set_text(source, group, item, [encode(name) for name in new if name])
            renamed = {a: b for a, b in zip(old, new, strict=True) if a != b}
            is_layers = item.name.startswith("layer")
            if is_layers:
                # The list may hold a path, but a layer's own name may not.
                yield from _config_repairs(
                    source, {a: b for a, b in renamed.items() if "/" not in b}
                )
            gone = [paths.join(group, name) for name, to in renamed.items() if not to]
            if is_layers:
                gone = [at for at in gone if legacy.names_at(source, at, "weight_names")]
            if gone:
                text = f"The weights will load only into a model that does without {listed(gone)}."
                yield Step("", (), warnings=(text,))


def _renamed(name: str, group: str, change: Move | Delete) -> str:
    """The new entry of a list, or nothing if its object leaves the group."""
    path = paths.normalize(f"{group}/{name}")
    if not paths.is_within(path, change.path):
        return name
    if isinstance(change, Delete) or not paths.is_within(change.to, group):
        return ""
    return moved(path, change.path, change.to)[len(group) :].lstrip("/")


def _set_text(source: Pending, path: str, old: Attribute, value: bytes | list[bytes]) -> Step:
    """Text of fixed length is widened, as Keras would have written it for the longer name."""
    texts = np.array(value, object)
    try:
        return attributes.set_attribute(source, path, old.name, texts)
    except RefusedError:
        if not old.type.name.endswith("]"):
            raise
        dtype = np.array(value, bytes).dtype
        return attributes.set_attribute(source, path, old.name, texts, dtype)


def _config_repairs(source: Pending, renamed: dict[str, str]) -> Iterator[Step]:
    for item in source.attributes(paths.ROOT):
        if item.name in config_edits.EDITORS and attributes.is_json(item.value):
            text, warnings = config_edits.edited(item.name, decode(item.value), renamed)
            if text:
                yield _set_text(source, paths.ROOT, item, encode(text))
            yield Step("", (), warnings=tuple(warnings))


def warnings(before: Pending, after: Pending, changes: list[Move | Delete]) -> list[str]:
    """Of what would stop Keras from loading the file."""
    found = []
    if missing := sorted(set(legacy.absent_paths(after)) - set(legacy.absent_paths(before))):
        found.append(
            f"Keras will not load this file: layer_names or weight_names still lists "
            f"{listed(missing)}."
        )
    in_layers = any(paths.is_within(portable(change.path), "/layers") for change in changes)
    if Trait.NUMBERED in before.info().traits:
        in_layers |= any(not paths.is_within(portable(c.path), "/optimizer") for c in changes)
    if in_layers and legacy.find_node(before, "/vars"):
        found.append("Keras finds these weights by their paths, and may not load the file.")
    return found
