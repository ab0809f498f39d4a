"""Keeping the lists by which Keras finds layers and weights true after a move or deletion."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from h5studio.core import paths
from h5studio.core.errors import Error, RefusedError
from h5studio.core.records import Attribute, Family
from h5studio.core.text import decode, encode, listed
from h5studio.edits import attributes
from h5studio.edits.changes import Delete, Move, Step, joined, moved
from h5studio.edits.pending import Pending
from h5studio.models import listed_names
from h5studio.models.keras import config_edits as keras_config
from h5studio.models.records import portable

_LIST = re.compile(r"(layer|weight)_names[0-9]*")
_ROOTS = (paths.ROOT, "/model_weights")


def kept_true(before: Pending, step: Step) -> Step | None:
    """The step with the edits added that Keras needs, or None if it needs none."""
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
            if not _LIST.fullmatch(item.name) or item.type.family is not Family.TEXT:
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
            if gone := [at for at in gone if not is_layers or _listed(source, at, "weight_names")]:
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
        if item.name not in keras_config.EDITORS or not attributes.is_json(item.value):
            continue
        config, warnings = json.loads(decode(item.value)), []
        untouched = json.dumps(config)
        for old, new in renamed.items():
            try:
                keras_config.EDITORS[item.name](config, old, new)
            except keras_config.CannotRemoveError as error:
                warnings.append(f"model_config still holds the layer {old}, because {error}.")
            except (AttributeError, LookupError, TypeError):
                warnings.append(f"{item.name} is not as Keras writes it, and still names {old}.")
        if (text := json.dumps(config)) != untouched:
            yield _set_text(source, paths.ROOT, item, encode(text))
        yield Step("", (), warnings=tuple(warnings))


def warnings(before: Pending, after: Pending, changes: list[Move | Delete]) -> list[str]:
    """Of what would stop Keras from loading the file."""
    found = []
    if missing := sorted(set(_missing(after)) - set(_missing(before))):
        found.append(
            f"Keras will not load this file: layer_names or weight_names still lists "
            f"{listed(missing)}."
        )
    in_layers = any(paths.is_within(portable(change.path), "/layers") for change in changes)
    if in_layers and _exists(before, "/vars"):
        found.append("Keras finds these weights by their paths, and may not load the file.")
    return found


def _missing(source: Pending) -> Iterator[str]:
    for root in _ROOTS:
        for layer in _listed(source, root, "layer_names"):
            for path in (layer, *_listed(source, layer, "weight_names")):
                if not _exists(source, path):
                    yield path


def _listed(source: Pending, group: str, name: str) -> list[str]:
    attrs: dict[str, Any] = source.attrs(group) if _exists(source, group) else {}
    return [paths.normalize(f"{group}/{item}") for item in listed_names(attrs, name) or ()]


def _exists(source: Pending, path: str) -> bool:
    try:
        return not source.node(path).problem
    except Error:
        return False
