"""The layers of a model as one chain, or the reason why they are not."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from h5studio.core import paths
from h5studio.core.attribute_names import CONFIG
from h5studio.core.errors import ReadError, RefusedError, reason
from h5studio.core.sizes import format_size
from h5studio.core.text import listed
from h5studio.files.disk import open_regular
from h5studio.formats.detect import open_source
from h5studio.models import Layer, Layout, Model, read_model
from h5studio.models.keras import config, roles
from h5studio.models.pairing import pair_strictly
from h5studio.models.records import portable
from h5studio.ops.averaging.selection import Row

WITHOUT_ALIGN = "Average without aligning, or train the folds from one start"
_LIKE = "Name a .keras file, a whole-model .h5 or a config.json of this model with --like"
_MAX_JSON_BYTES = 64 << 20
# Words in the names of layers that join two branches.
_JOINING = re.compile(
    r"(?:^|[^a-z])(add|addv2|subtract|multiply|concat|concatenate|merge|mixed[0-9]*|dot|maximum"
    r"|minimum|average(?!_?pool)|residual|shortcut|skip|attention)(?:$|[^a-z])"
)


@dataclass(frozen=True, slots=True)
class Chain:
    file: Path
    layers: tuple[Layer, ...]  # whose weights are those of the first fold
    is_assumed: bool  # there was an order of layers but no graph


def find_chain(models: Sequence[Model], rows: Sequence[Row], like: Path | None) -> Chain:
    """From the graph of any fold, else from `like`, else from the order of the layers."""
    chains = [
        _checked(_renamed(model, {row[at].path: row[0] for row in rows}), model)
        for at, model in enumerate(models)
        if model.graph_known
    ]
    if like is not None:
        chains.append(_chain_like(like, models[0]))
    if graphs := [chain for chain in chains if not chain.is_assumed]:
        return graphs[0]
    for at, model in enumerate(models):
        if model.layout is Layout.LEGACY and model.order_known:
            chains.append(_checked(_renamed(model, {row[at].path: row[0] for row in rows}), model))
    if chains:
        return chains[0]
    first = models[0]
    is_keras = first.layout in (Layout.LEGACY, Layout.V3)
    raise RefusedError(
        "the file does not say how its layers are connected, so they cannot be aligned",
        file=first.file,
        advice=_LIKE if is_keras else "Only Keras models can be aligned; average without aligning",
    )


def _renamed(model: Model, partners: dict[str, Any]) -> list[Layer]:
    """The model's layers and roles, over the tensors that they are paired with."""
    return [
        replace(layer, weights=tuple(replace(partners[w.path], role=w.role) for w in layer.weights))
        for layer in model.layers
    ]


def _chain_like(like: Path, first: Model) -> Chain:
    configuration = _read_json(like)
    if configuration is None:
        with open_source(like) as source:
            model = read_model(source)
        if not (model.graph_known or (model.layout is Layout.LEGACY and model.order_known)):
            raise RefusedError("this file has no order of layers either", file=like, advice=_LIKE)
        pairs = pair_strictly([model, first]).rows
        return _checked(_renamed(model, {ours.path: theirs for ours, theirs in pairs}), model)
    outline = config.outline(configuration)
    if not outline or any(layer.inputs is None for layer in outline):
        raise RefusedError("this JSON does not list a model's layers", file=like, advice=_LIKE)
    described = replace(first, file=like, graph_known=True, config=configuration)
    return _checked(_fitted(outline, first, like), described)


def _read_json(file: Path) -> Any:
    """The model configuration in a JSON file. None if the file is of another kind."""
    if not file.is_file():
        return None
    with open_regular(file) as stream:
        head = stream.read(4096)
        starts_so = head.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"{")
        if not starts_so and file.suffix.lower() != ".json":
            return None
        data = head + stream.read(_MAX_JSON_BYTES)
    if len(data) > _MAX_JSON_BYTES:
        problem = f"it is beyond the limit of {format_size(_MAX_JSON_BYTES)} for a configuration"
        raise ReadError(problem, file=file, advice=_LIKE)
    try:
        text = json.dumps(json.loads(data.decode(json.detect_encoding(data), "replace")))
    except (ValueError, RecursionError) as error:
        problem = "it is nested too deeply" if isinstance(error, RecursionError) else reason(error)
        raise ReadError(f"this is not valid JSON: {problem}", file=file, advice=_LIKE) from None
    return config.read_documents({CONFIG: text})[0].get(CONFIG, {})


def _fitted(outline: list[Layer], model: Model, like: Path) -> list[Layer]:
    """Give the layers of a configuration the weights of a file: by path, name or order."""
    stored = [layer for layer in model.layers if layer.weights]
    needing = [layer for layer in outline if roles.least_variables(layer)]
    if model.layout is Layout.V3:
        by_path = {layer.path: layer.name for layer in outline}
        names = [by_path.get(portable(layer.path)) for layer in stored]
    elif {layer.name for layer in stored} <= {layer.name for layer in outline}:
        names = [layer.name for layer in stored]
    else:
        names = [*(layer.name for layer in needing), *[None] * len(stored)][: len(stored)]
    weights = {name: layer.weights for name, layer in zip(names, stored, strict=True)}
    misfits = [layer.name for name, layer in zip(names, stored, strict=True) if name is None]
    misfits += [x.name for x in needing if len(weights.get(x.name, ())) < roles.least_variables(x)]
    if misfits:
        raise RefusedError(
            f"this configuration does not fit {model.file.name} at the layer {misfits[0]}",
            file=like,
            advice="Give the configuration of the same model",
        )
    return [replace(layer, weights=weights.get(layer.name, ())) for layer in outline]


def _checked(layers: list[Layer], model: Model) -> Chain:
    problems = _graph_branches(layers, model.config) if model.graph_known else _signs(layers)
    if problem := next(problems, ""):
        raise RefusedError(
            f"only a chain of layers can be aligned, but {problem}",
            file=model.file,
            advice=WITHOUT_ALIGN if model.graph_known else f"If it is a chain: {_LIKE}",
        )
    return Chain(model.file, tuple(layers), not model.graph_known)


def _graph_branches(layers: list[Layer], configuration: Any) -> Iterator[str]:
    for layer in layers:
        if layer.inputs is None:
            yield f"the configuration does not say what feeds {layer.name}"
        elif len(layer.inputs) > 1:
            yield f"the model branches: {layer.name} takes {listed(layer.inputs)}"
    for before, layer in pairwise(layers):
        if layer.inputs != (before.name,):
            yield f"the model branches: {layer.name} does not follow {before.name}"
    pending = [configuration]
    while pending:
        settings = pending.pop().get("config")
        inner = settings.get("layers") if isinstance(settings, dict) else settings
        pending += [item for item in inner if isinstance(item, dict)] if type(inner) is list else []
        ends = _names_in(settings.get("output_layers")) if isinstance(settings, dict) else []
        if len(ends) > 1:
            yield f"the model has several outputs: {listed(ends)}"


def _names_in(outputs: Any) -> list[str]:
    if isinstance(outputs, dict | list):
        items = outputs.values() if isinstance(outputs, dict) else outputs
        return [name for item in items for name in _names_in(item)]
    return [outputs] if isinstance(outputs, str) and outputs != "__tuple__" else []


def _signs(layers: list[Layer]) -> Iterator[str]:
    """What a bare list of layers gives away of branches."""
    for layer in layers:
        name = paths.name(layer.name).lower()
        if _JOINING.search(name) and (not layer.weights or "shortcut" in name or "skip" in name):
            yield f"its list of layers shows a branch at {layer.name}"
    inputs = [layer.name for layer in layers if layer.class_name == "InputLayer"]
    if len(inputs) > 1:
        yield f"the model has several inputs: {listed(inputs)}"
