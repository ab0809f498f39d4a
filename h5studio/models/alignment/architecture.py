"""The layers of a model as one chain, or the reason why they are not."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from h5studio.core import paths
from h5studio.core.errors import RefusedError
from h5studio.core.options import LIKE
from h5studio.core.text import listed
from h5studio.formats.detect import open_source
from h5studio.models import Layer, Layout, Model, read_model
from h5studio.models.graph import leaves, unrolled
from h5studio.models.keras import config, roles
from h5studio.models.keras.architecture import read_graph
from h5studio.models.pairing import Row, pair_strictly
from h5studio.models.records import OUTSIDE, Graph, Weight, portable
from h5studio.models.shapes import with_shapes

WITHOUT_ALIGN = "Average without aligning, or train the folds from one start"
_LIKE = f"Name a .keras file, a whole-model .h5 or a config.json of this model with {LIKE}"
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

    def chain_of(at: int) -> Chain:
        return _checked(_renamed(models[at], {row[at].path: row[0] for row in rows}), models[at])

    chains = [chain_of(at) for at, model in enumerate(models) if model.graph_known]
    if like is not None:
        chains.append(_chain_like(like, models[0]))
    if graphs := [chain for chain in chains if not chain.is_assumed]:
        return graphs[0]
    chains += [chain_of(at) for at, model in enumerate(models) if model.lists_layers]
    if chains:
        return chains[0]
    first = models[0]
    otherwise = "Only Keras models can be aligned; average without aligning"
    raise RefusedError(
        "the file does not say how its layers are connected, so they cannot be aligned",
        file=first.file,
        advice=_LIKE if first.layout.is_keras else otherwise,
    )


def _renamed(model: Model, partners: dict[str, Weight]) -> list[Layer]:
    """The model's layers and roles, over the tensors that they are paired with."""
    return [
        replace(layer, weights=tuple(replace(partners[w.path], role=w.role) for w in layer.weights))
        for layer in model.layers
    ]


def _chain_like(like: Path, first: Model) -> Chain:
    configuration = config.read_file(like, _LIKE)
    if configuration is None:
        with open_source(like) as source:
            model = read_model(source)
        if not (model.graph_known or model.lists_layers):
            raise RefusedError("this file has no order of layers either", file=like, advice=_LIKE)
        pairs = pair_strictly([model, first]).rows
        return _checked(_renamed(model, {ours.path: theirs for ours, theirs in pairs}), model)
    graph = with_shapes(read_graph(configuration))
    if not graph.is_wired:
        raise RefusedError("this JSON does not list a model's layers", file=like, advice=_LIKE)
    described = replace(first, file=like, layout=Layout.V3, graph=graph)
    return _checked(_fitted(leaves(graph), first, like), described)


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
    problems = _graph_branches(layers, model.graph) if model.graph_known else _signs(layers)
    if problem := next(problems, ""):
        raise RefusedError(
            f"only a chain of layers can be aligned, but {problem}",
            file=model.file,
            advice=WITHOUT_ALIGN if model.graph_known else f"If it is a chain: {_LIKE}",
        )
    return Chain(model.file, tuple(layers), not model.graph_known)


def _graph_branches(layers: list[Layer], graph: Graph) -> Iterator[str]:
    feeds = {
        layer.name: [p.layer for call in layer.calls for p in call.inputs if p.layer != OUTSIDE]
        for layer in unrolled(graph).layers
        if layer.calls
    }
    for layer in layers:
        if layer.name not in feeds:
            yield f"the configuration does not say what feeds {layer.name}"
        elif len(feeds[layer.name]) > 1:
            yield f"the model branches: {layer.name} takes {listed(feeds[layer.name])}"
    for before, layer in pairwise(layers):
        if feeds.get(layer.name) != [before.name]:
            yield f"the model branches: {layer.name} does not follow {before.name}"
    for each in (graph, *(layer.graph for layer in graph.walk() if layer.graph)):
        if len(each.outputs) > 1:
            yield f"the model has several outputs: {listed([end.layer for end in each.outputs])}"


def _signs(layers: list[Layer]) -> Iterator[str]:
    """What a bare list of layers gives away of branches."""
    for layer in layers:
        name = paths.name(layer.name).lower()
        if _JOINING.search(name) and (not layer.weights or "shortcut" in name or "skip" in name):
            yield f"its list of layers shows a branch at {layer.name}"
    inputs = [layer.name for layer in layers if layer.class_name == "InputLayer"]
    if len(inputs) > 1:
        yield f"the model has several inputs: {listed(inputs)}"
