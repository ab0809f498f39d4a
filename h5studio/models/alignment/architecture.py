"""The graph that folds share: their own, that of another file, or a chain that is assumed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from h5studio.core import paths
from h5studio.core.errors import RefusedError
from h5studio.core.options import LIKE
from h5studio.core.source import Source
from h5studio.core.text import listed
from h5studio.formats.detect import open_source
from h5studio.models import Layer, Layout, Model, read_model
from h5studio.models.graph import leaves, with_stored
from h5studio.models.keras import config, roles
from h5studio.models.keras.architecture import read_graph
from h5studio.models.pairing import Row, pair_strictly
from h5studio.models.records import OUTSIDE, Call, Graph, Input, Port, Weight, portable
from h5studio.models.running.invocation import Version
from h5studio.models.running.network import version_of
from h5studio.models.running.preparing import roles_of
from h5studio.models.shapes import with_shapes

WITHOUT_ALIGN = "Average without aligning, or train the folds from one start"
_LIKE = f"Name a .keras file, a whole-model .h5 or a config.json of this model with {LIKE}"
# Words in the names of layers that join two branches.
_JOINING = re.compile(
    r"(?:^|[^a-z])(add|addv2|subtract|multiply|concat|concatenate|merge|mixed[0-9]*|dot|maximum"
    r"|minimum|average(?!_?pool)|residual|shortcut|skip|attention)(?:$|[^a-z])"
)
_REARRANGING = re.compile(r"reshape|permute|transpose|split|slic|getitem|shuffle|lambda")


@dataclass(frozen=True, slots=True)
class Architecture:
    model: Model  # with a wired graph, whose weights are those of the first fold
    keras: Version
    fold: int = 0  # whose file tells most of how the model is run
    is_assumed: bool = False  # there was an order of layers but no graph


def find_architecture(
    sources: Sequence[Source], models: Sequence[Model], rows: Sequence[Row], like: Path | None
) -> Architecture:
    """From the graph of any fold, else from `like`, else from the order of the layers."""
    found = [
        Architecture(_over(model, {r[at].path: r[0] for r in rows}), version_of(source, model), at)
        for at, (source, model) in enumerate(zip(sources, models, strict=True))
        if model.graph_known or model.lists_layers
    ]
    if like is not None:
        found.append(_like(like, sources[0], models[0]))
        found.sort(key=lambda each: each.model.file != like and not each.model.graph_known)
    if found:
        best = max(found, key=lambda each: each.model.graph_known)
        if best.model.graph_known:
            return best
        return replace(best, model=replace(best.model, graph=_chain(best.model)), is_assumed=True)
    first = models[0]
    otherwise = "Only Keras models can be aligned or run here; average without either"
    raise RefusedError(
        "the layers of this format cannot be aligned or fitted to data"
        if first.graph.is_wired
        else "the file does not say how its layers are connected, so they cannot be aligned or run",
        file=first.file,
        advice=_LIKE if first.layout.is_keras else otherwise,
    )


def _over(model: Model, partners: dict[str, Weight]) -> Model:
    """The model's layers and roles, over the tensors that they are paired with."""

    def partner(weight: Weight) -> Weight:
        return replace(partners.get(weight.path) or partners[weight.counts_as], role=weight.role)

    layers = tuple(replace(x, weights=tuple(map(partner, x.weights))) for x in model.layers)
    return replace(model, layers=layers, graph=with_stored(model.graph, layers))


def _like(like: Path, source: Source, first: Model) -> Architecture:
    configuration = config.read_file(like, _LIKE)
    if configuration is None:
        with open_source(like) as whole:
            model = read_model(whole)
            keras = version_of(whole, model)
        if not (model.graph_known or model.lists_layers):
            raise RefusedError("this file has no order of layers either", file=like, advice=_LIKE)
        pairs = pair_strictly([model, first]).rows
        return Architecture(_over(model, {ours.path: theirs for ours, theirs in pairs}), keras)
    graph = with_shapes(read_graph(configuration))
    if not graph.is_wired:
        raise RefusedError("this JSON does not list a model's layers", file=like, advice=_LIKE)
    graph = with_stored(graph, _fitted(leaves(graph), first, like))
    model = replace(first, file=like, layout=Layout.V3, graph=graph, config=configuration)
    return Architecture(model, version_of(source, model))


def _has_weights(layer: Layer) -> bool:
    inner = layer.graph.layers if layer.graph else layer.wrapped
    return bool(roles.least_variables(layer) or roles_of(layer)) or any(map(_has_weights, inner))


def _fitted(outline: list[Layer], model: Model, like: Path) -> list[Layer]:
    """Give the layers of a configuration the weights of a file: by path, name or order."""
    stored = [layer for layer in model.layers if layer.weights]
    needing = [layer for layer in outline if _has_weights(layer)]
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


def _chain(model: Model) -> Graph:
    """Each layer takes the one before. One without weights is harmless unless its name says not."""
    if problem := next(_signs(model.layers), ""):
        raise RefusedError(
            f"without a graph only a chain of layers can be aligned, but {problem}",
            file=model.file,
            advice=_LIKE,
        )
    layers: list[Layer] = []
    last, is_spatial = Port(OUTSIDE), False
    for layer in model.layers:
        kind = _kind_of(layer)
        links = [replace(layer, kind=kind)]
        if kind == "Dense" and is_spatial:
            links.insert(0, Layer(f"{layer.name} (flatten)", kind="Flatten"))
        is_spatial = "Conv" in kind or (is_spatial and kind != "Dense")
        for link in links:
            layers.append(replace(link, calls=(Call((last,)),)))
            last = Port(link.name)
    return Graph(tuple(layers), (Input(),), (last,))


def _kind_of(layer: Layer) -> str:
    """From the weights or the name, where only they tell it."""
    if layer.class_name:
        return layer.kind or layer.class_name
    if not layer.weights:
        return "" if _REARRANGING.search(paths.name(layer.name).lower()) else "Identity"
    held, rank = [weight.role for weight in layer.weights], len(layer.weights[0].shape)
    if "moving_variance" in held:
        return "BatchNormalization"
    kinds = {
        ("kernel",): "Dense" if rank == 2 else f"Conv{rank - 2}D",
        ("depthwise_kernel",): f"DepthwiseConv{rank - 2}D",
        ("depthwise_kernel", "pointwise_kernel"): f"SeparableConv{rank - 2}D",
        ("embeddings",): "Embedding",
        ("alpha",): "PReLU",
    }
    return kinds.get(tuple(role for role in held if role != "bias"), "")


def _signs(layers: Sequence[Layer]) -> Iterator[str]:
    """What a bare list of layers gives away of branches."""
    for layer in layers:
        name = paths.name(layer.name).lower()
        if _JOINING.search(name) and (not layer.weights or "shortcut" in name or "skip" in name):
            yield f"its list of layers shows a branch at {layer.name}"
    inputs = [layer.name for layer in layers if layer.class_name == "InputLayer"]
    if len(inputs) > 1:
        yield f"the model has several inputs: {listed(inputs)}"
