"""Keras models that are kept under groups of a larger file."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from h5studio.core import paths
from h5studio.core.records import Attribute, FileInfo, Node, Trait
from h5studio.core.regions import Region
from h5studio.core.source import Source, SourceView
from h5studio.core.text import listed, natural_key
from h5studio.models.keras.legacy import WHOLE_MODEL_ROOT, find_node, listed_paths, names_at
from h5studio.models.records import OUTSIDE, Graph, Layer, Layout, Model, Port, Weight

_WEIGHT = re.compile(r"(:0|/kernel|/gamma|/embeddings|_W|/param_0|/vars/0)$")
_PROBED_LAYERS = 8


def above_weights(nodes: Iterable[Node]) -> set[str]:
    """The groups that might be a home. A data file has none, and so is asked nothing."""
    weights = (node.path for node in nodes if node.is_dataset and _WEIGHT.search(node.path))
    return {group for path in weights for group in paths.lineage(path)[2:]}


def find_homes(source: Source, groups: Iterable[str]) -> list[str]:
    """Those of these groups at which a model starts."""
    homes: set[str] = set()
    for group in sorted(groups, key=len):
        if homes.isdisjoint(paths.lineage(group)) and _starts_model(source, group):
            while group.endswith(WHOLE_MODEL_ROOT):
                group = paths.parent(group)
            homes.add(group)
    return [] if paths.ROOT in homes else sorted(homes, key=natural_key)


def _starts_model(source: Source, group: str) -> bool:
    layers = listed_paths(source, group, "layer_names")[:_PROBED_LAYERS]
    return any(names_at(source, path, "weight_names") is not None for path in layers) or all(
        (node := find_node(source, paths.join(group, name))) and node.is_group
        for name in ("vars", "layers")
    )


def in_file(home: str, path: str) -> str:
    return home + path.rstrip("/") if path else ""


class Home(SourceView):
    """One group, as if it were the whole file. It is opened by no name of its own."""

    def __init__(self, source: Source, home: str, nodes: Iterable[Node]) -> None:
        super().__init__(source)
        self._home = home
        self.nodes = [self._inside(node) for node in nodes if node.path.startswith(home + "/")]

    def _inside(self, node: Node) -> Node:
        is_here = node.same_as.startswith(self._home + "/")
        same_as = node.same_as.removeprefix(self._home) if is_here else ""
        return replace(node, path=node.path.removeprefix(self._home) or paths.ROOT, same_as=same_as)

    def info(self) -> FileInfo:
        info = self.source.info()
        return replace(info, traits=info.traits & Trait.CLONEABLE)

    def node(self, path: str, *, follow: bool = True) -> Node:
        return self._inside(self.source.node(in_file(self._home, path), follow=follow))

    def names(self, path: str, limit: int | None = None) -> list[str]:
        return self.source.names(in_file(self._home, path), limit)

    def attributes(self, path: str) -> list[Attribute]:
        return self.source.attributes(in_file(self._home, path))

    def read_region(self, path: str, region: Region) -> NDArray[Any]:
        return self.source.read_region(in_file(self._home, path), region)


def joined(homes: Sequence[str], found: Sequence[Model]) -> Model:
    """The models of these homes, with the file's paths. Several are nested ones, side by side."""
    if len(homes) == 1:
        model = _Move(homes[0], "").model(found[0])
        return replace(model, notes=(f"The model is the group {homes[0]}.", *model.notes))
    parts = [_Move(home, f"{home[1:]}/").model(m) for home, m in zip(homes, found, strict=True)]
    nested = (
        Layer(home[1:], part.graph.class_name or "Model", home, part.weights, graph=part.graph)
        for home, part in zip(homes, parts, strict=True)
    )
    is_alike = len({part.layout for part in parts}) == 1
    note = f"The file holds {len(homes):,} models, which count as one: {listed([*homes])}."
    return Model(
        parts[0].file,
        parts[0].layout if is_alike else Layout.PLAIN,
        "Keras models",
        paths.ROOT,
        tuple(layer for part in parts for layer in part.layers),
        order_known=is_alike and all(part.order_known for part in parts),
        graph=Graph(tuple(nested)),
        documents=tuple(document for part in parts for document in part.documents),
        missing=tuple(path for part in parts for path in part.missing),
        notes=tuple(dict.fromkeys([note, *(text for part in parts for text in part.notes)])),
        homes=tuple(homes),
    )


class _Move:
    """Puts `home` before each path, and `scope` before each name."""

    def __init__(self, home: str, scope: str) -> None:
        self._home, self._scope = home, scope

    def model(self, model: Model) -> Model:
        return replace(
            model,
            root=in_file(self._home, model.root),
            layers=tuple(map(self._layer, model.layers)),
            graph=self._graph(model.graph),
            documents=tuple((self._scope + name, value) for name, value in model.documents),
            missing=tuple(in_file(self._home, path) for path in model.missing),
            homes=(self._home,),
        )

    def _graph(self, graph: Graph) -> Graph:
        layers, outputs = map(self._layer, graph.layers), map(self._port, graph.outputs)
        return replace(graph, layers=tuple(layers), outputs=tuple(outputs))

    def _layer(self, layer: Layer) -> Layer:
        return replace(
            layer,
            name=self._scope + layer.name,
            scope=self._scope + layer.scope,
            path=in_file(self._home, layer.path),
            weights=tuple(map(self._weight, layer.weights)),
            calls=tuple(call.rewired(self._port) for call in layer.calls),
            graph=layer.graph and self._graph(layer.graph),
            wrapped=tuple(map(self._layer, layer.wrapped)),
        )

    def _port(self, port: Port) -> Port:
        return port if port.layer == OUTSIDE else replace(port, layer=self._scope + port.layer)

    def _weight(self, weight: Weight) -> Weight:
        return replace(
            weight,
            path=in_file(self._home, weight.path),
            layer=weight.layer and self._scope + weight.layer,
            same_as=in_file(self._home, weight.same_as),
            copy_of=in_file(self._home, weight.copy_of),
        )
