"""Faults that keep Keras from loading a file whose values are sound."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from h5studio.core import paths
from h5studio.core.attribute_names import CONFIG
from h5studio.core.records import Node, Trait
from h5studio.core.source import Source
from h5studio.core.text import counted, listed
from h5studio.models import (
    Layout,
    Model,
    find_damage,
    keras_loader,
    loader_problem,
    name_for,
    read_model,
)
from h5studio.models.health.configuration import contradictions
from h5studio.models.health.findings import Finding, Severity
from h5studio.models.keras.homes import Home, in_file
from h5studio.models.keras.legacy import WHOLE_MODEL_ROOT, names_at
from h5studio.models.keras.loaders import archive_problem
from h5studio.models.walked import Walked

_KERAS_2_PATH = re.compile(r"/[^/]+/.+/[^/]+:0")
_TRANSFORMERS_SHARD = re.compile(r"-[0-9]{5}-of-[0-9]{5}\.h5$")
_SHARD = re.compile(r"_[0-9]{5}\.weights\.h5$")


def loading_faults(source: Source, model: Model, nodes: Sequence[Node]) -> Iterator[Finding]:
    traits = source.info().traits
    if Trait.CLONEABLE not in traits:
        return
    if model.homes:
        for home in model.homes:
            inner = Home(source, home, nodes)
            for finding in loading_faults(inner, read_model(inner, inner.nodes), inner.nodes):
                yield replace(finding, path=in_file(home, finding.path))
        return
    if model.layout is Layout.PLAIN:
        lists = names_at(source, paths.ROOT, "layer_names") or ()
        lists_tensors = any(model.weight_at(paths.normalize(name)) for name in lists)
        if lists_tensors or _TRANSFORMERS_SHARD.search(source.file.name):
            return  # Transformers loads these by their paths, and lists no layers
        if model.weights and all(_KERAS_2_PATH.fullmatch(item.path) for item in model.weights):
            message = "The weights lie where Keras 2 puts them, but no attribute lists them"
            yield Finding(paths.ROOT, "lost-lists", message)
        return
    is_shard = (
        Trait.NATIVE in traits and model.layout is Layout.V3 and _SHARD.search(source.file.name)
    )
    if is_shard and model.missing:
        yield Finding(paths.ROOT, "shard", "This is one shard of a model", Severity.CAUTION)
    for path in () if is_shard else model.missing:
        yield Finding(path, "missing-weight", "The model calls for this, but the file lacks it")
    source = Walked(source, nodes)
    yield from _naming(source, model, traits)
    yield from _damage(source)
    if model.config is None and CONFIG in source.attribute_names(paths.ROOT):
        yield Finding(paths.ROOT, "bad-config", "The configuration cannot be read as JSON")
    yield from contradictions(model)
    if model.layout is Layout.LEGACY:
        yield from _listing(source, model)
    for node in nodes:
        is_used = node.link and any(paths.is_within(w.path, node.path) for w in model.weights)
        if node.link and is_used:
            yield Finding(node.path, "linked-weight", f"This is a link ({node.link.kind})")


def _naming(source: Source, model: Model, traits: Trait) -> Iterator[Finding]:
    name = source.file.name
    if Trait.NATIVE in traits and (problem := loader_problem(name, model.layout)):
        severity = Severity.FAULT if keras_loader(name) else Severity.CAUTION
        message = f"{problem}. Name it {name_for(model.layout, name)}"
        yield Finding(paths.ROOT, "wrong-name", message, severity)
    elif Trait.ARCHIVE in traits and (message := archive_problem(name)):
        severity = Severity.FAULT if keras_loader(name) else Severity.CAUTION
        yield Finding(paths.ROOT, "wrong-name", message, severity)


def _damage(source: Source) -> Iterator[Finding]:
    damage = find_damage(source)
    if damage.lost_layer_names:
        layers = counted(len(damage.layer_groups), "layer group")
        message = f"The attribute layer_names is gone, although the file holds {layers}"
        yield Finding(damage.root, "lost-attributes", message)
    if damage.doubled:
        first, others = damage.doubled[0], len(damage.doubled) - 1
        message = f"Its content lies too deep, in {damage.contents[0]}"
        message += f"; so does that of {counted(others, 'other group')}" * bool(others)
        yield Finding(first, "doubled-group", message, count=len(damage.doubled))


def _listing(source: Source, model: Model) -> Iterator[Finding]:
    if model.root.startswith(WHOLE_MODEL_ROOT) and CONFIG not in source.attrs():
        message = "This is a whole model, but the root attribute model_config is gone"
        yield Finding(paths.ROOT, "lost-config", message)
    groups = {layer.path for layer in model.layers}
    unlisted: dict[str, list[str]] = {}
    for tensor in model.other:
        if paths.is_within(tensor.path, model.root):
            top = paths.join(model.root, paths.parts(tensor.path.removeprefix(model.root))[0])
            unlisted.setdefault(top, []).append(tensor.path)
    for group, held in unlisted.items():
        has_list = names_at(source, group, "weight_names") is not None
        if group in groups:
            message = f"Its attribute weight_names does not list {listed(held, most=2)}"
            severity = Severity.CAUTION if has_list else Severity.FAULT
            yield Finding(group, "unlisted-weights", message, severity, count=len(held))
        elif has_list:
            message = "The attribute layer_names does not list this layer"
            yield Finding(group, "unlisted-weights", message, Severity.CAUTION, count=len(held))
