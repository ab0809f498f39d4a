"""What is known about a model without reading its values."""

import heapq
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import chain
from pathlib import Path
from typing import Any, Self

from h5studio.core.computation import MAX_CALLS, Dims
from h5studio.core.records import DataType, Family, Node, Shape

OUTSIDE = ""


class Layout(StrEnum):
    LEGACY = "keras-legacy"
    V3 = "keras-v3"
    TENSORFLOW = "tensorflow"
    GRAPH = "graph"
    PLAIN = "plain"

    @property
    def is_keras(self) -> bool:
        return self in (Layout.LEGACY, Layout.V3)


class Use(StrEnum):
    PARAMETER = "parameter"
    OPTIMIZER = "optimizer"
    BOOKKEEPING = "bookkeeping"


def portable(path: str) -> str:
    """On Windows, some versions of Keras join the steps of a layer's path with backslashes."""
    return path.replace("\\", "/")


@dataclass(frozen=True, slots=True)
class Weight:
    path: str
    role: str  # `kernel`, or `query/kernel` where the layer has parts
    shape: Shape
    type: DataType
    layer: str = ""
    use: Use = Use.PARAMETER
    quantized: bool = False  # any part of a quantized layer, its scales included
    same_as: str = ""  # the path of the tensor of which this is a second name
    problem: str = ""
    copy_of: str = ""  # in a shared layer that is stored again: the path of the first copy
    is_shadow: bool = False  # a moving average of a weight: kept and averaged, but not counted

    @classmethod
    def of(cls, node: Node, role: str, use: Use = Use.PARAMETER) -> Self:
        assert node.shape is not None and node.type is not None
        return cls(
            node.path, role, node.shape, node.type, "", use, False, node.same_as, node.problem
        )

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.count * self.type.itemsize

    @property
    def counts_as(self) -> str:
        """The path of the tensor that stands for this one in totals, if that is another."""
        return self.same_as or self.copy_of

    @property
    def base_role(self) -> str:
        return self.role.rpartition("/")[2]

    @property
    def is_kernel(self) -> bool:
        """A parameter with two or more axes that is neither a bias nor a scale."""
        return (
            self.use is Use.PARAMETER
            and len(self.shape) >= 2
            and not self.base_role.endswith(
                ("bias", "gamma", "beta", "alpha", "mean", "variance", "scale", "zero")
            )
        )

    @property
    def is_variance(self) -> bool:
        return self.base_role in ("moving_variance", "running_var", "variance")

    @property
    def is_averageable(self) -> bool:
        return self.use is Use.PARAMETER and self.type.family is Family.FLOAT and not self.quantized


def is_tensor(node: Node) -> bool:
    return node.is_dataset and node.shape is not None and node.type is not None


@dataclass(frozen=True, slots=True)
class Port:
    """One output of one call of a layer. `Port(OUTSIDE, 0, n)` is the graph's own input n."""

    layer: str
    call: int = 0
    output: int = 0


def ports_in(value: Any) -> Iterator[Port]:
    """Those in lists and mappings too, the latter in the order of their keys, as in Keras."""
    if isinstance(value, Port):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from ports_in(item)
    elif isinstance(value, dict):
        yield from ports_in([value[key] for key in sorted(value)])


def substituted(value: Any, change: Callable[[Port], Any]) -> Any:
    """The same lists and mappings, with something else in the place of each port."""
    if isinstance(value, list | tuple):
        return type(value)(substituted(item, change) for item in value)
    if isinstance(value, dict):
        return {key: substituted(item, change) for key, item in value.items()}
    return change(value) if isinstance(value, Port) else value


@dataclass(frozen=True, slots=True)
class Call:
    """One use of a layer. An argument is a `Port`, a constant, or a list or dict of these."""

    args: tuple[Any, ...] = ()
    keywords: dict[str, Any] = field(default_factory=dict)
    shapes: tuple[Dims | None, ...] = ()  # of its outputs, as far as they are known

    @property
    def inputs(self) -> tuple[Port, ...]:
        return tuple(ports_in((self.args, self.keywords)))

    def argument(self, place: int, name: str, default: Any = None) -> Any:
        return self.args[place] if place < len(self.args) else self.keywords.get(name, default)

    def shape(self, output: int = 0) -> Dims | None:
        return self.shapes[output] if output < len(self.shapes) else None

    def rewired(self, change: Callable[[Port], Any]) -> "Call":
        return Call(substituted(self.args, change), substituted(self.keywords, change), self.shapes)


@dataclass(frozen=True, slots=True)
class Layer:
    name: str  # `block/conv2d` inside a nested model
    class_name: str = ""  # as the file spells it
    path: str = ""
    weights: tuple[Weight, ...] = ()
    config: Mapping[str, Any] = field(default_factory=dict)  # as the file spells it
    # Class and settings in the words of Keras 3, whoever wrote them. An operation is `op.add`.
    kind: str = ""
    options: Mapping[str, Any] = field(default_factory=dict)
    scope: str = ""  # the start of `name` that comes from the models around it
    calls: tuple[Call, ...] = ()  # several if the layer is shared
    graph: "Graph | None" = None  # of a nested model
    wrapped: tuple["Layer", ...] = ()  # an RNN's cells, a Bidirectional's two directions

    @property
    def own_name(self) -> str:
        """The name that the author gave, which may itself hold a slash."""
        return self.name.removeprefix(self.scope)

    @property
    def inputs(self) -> tuple[str, ...]:
        """The layers that feed any of its calls."""
        names = (port.layer for call in self.calls for port in call.inputs)
        return tuple(name for name in dict.fromkeys(names) if name != OUTSIDE)

    @property
    def output_shape(self) -> Dims | None:
        """Of the first output; None if that is unknown or differs between calls."""
        shapes = {call.shape() for call in self.calls}
        return shapes.pop() if len(shapes) == 1 else None

    @property
    def parameters(self) -> int:
        """What it adds to the model's total, in which a shared weight counts once."""
        return sum(
            weight.count for weight in self.weights if not (weight.counts_as or weight.is_shadow)
        )

    @property
    def parameters_used(self) -> int:
        """With those that it shares with other layers."""
        return sum(
            {w.counts_as or w.path: w.count for w in self.weights if not w.is_shadow}.values()
        )

    def weight(self, role: str) -> Weight | None:
        return next((weight for weight in self.weights if weight.role == role), None)


@dataclass(frozen=True, slots=True)
class Input:
    name: str = ""
    shape: Dims | None = None
    dtype: str = ""


@dataclass(frozen=True)
class Graph:
    """Layers in the author's order. Their ports name only layers of the same graph."""

    layers: tuple[Layer, ...] = ()
    inputs: tuple[Input, ...] = ()
    outputs: tuple[Port, ...] = ()
    name: str = ""
    class_name: str = ""

    def layer(self, name: str) -> Layer:
        return self._layers[name]

    def shape(self, port: Port) -> Dims | None:
        if port.layer == OUTSIDE:
            return self.inputs[port.output].shape
        return self.layer(port.layer).calls[port.call].shape(port.output)

    def walk(self) -> Iterator[Layer]:
        """Every layer at any depth, a nested model before its own layers."""
        for layer in self.layers:
            yield layer
            if layer.graph:
                yield from layer.graph.walk()

    @cached_property
    def steps(self) -> tuple[tuple[Layer, int], ...]:
        """Each call, after all that feed it. Empty if the wiring is absent, cut or circular."""
        needs = {
            (layer.name, number): [(p.layer, p.call) for p in call.inputs if p.layer != OUTSIDE]
            for layer in self.layers
            for number, call in enumerate(layer.calls)
        }
        ends = [(port.layer, port.call) for port in self.outputs if port.layer != OUTSIDE]
        keys = list(needs)
        places = {key: place for place, key in enumerate(keys)}
        is_cut = any(key not in places for key in chain(ends, *needs.values()))
        if is_cut or len(self._layers) < len(self.layers):
            return ()
        sorter = TopologicalSorter({places[key]: [places[x] for x in needs[key]] for key in keys})
        try:
            sorter.prepare()
        except CycleError:
            return ()
        # Of the calls that are ready, the author's first comes first.
        ready: list[int] = []
        order = []
        while sorter.is_active():
            for place in sorter.get_ready():
                heapq.heappush(ready, place)
            order.append(heapq.heappop(ready))
            sorter.done(order[-1])
        return tuple((self.layer(keys[place][0]), keys[place][1]) for place in order)

    @cached_property
    def is_wired(self) -> bool:
        """Whether the file says what feeds each layer, in nested models too."""
        is_whole = all(layer.graph.is_wired for layer in self.layers if layer.graph)
        return bool(self.steps) and is_whole and self.call_count <= MAX_CALLS

    @cached_property
    def call_count(self) -> int:
        """With those of a nested model counted once for each use of it."""

        def cost(layer: Layer) -> int:
            inner = layer.graph.call_count if layer.graph else sum(map(cost, layer.wrapped))
            return max(1, len(layer.calls)) * (1 + inner)

        return sum(map(cost, self.layers))

    @cached_property
    def _layers(self) -> dict[str, Layer]:
        return {layer.name: layer for layer in self.layers}


@dataclass(frozen=True)
class Model:
    file: Path
    layout: Layout
    title: str
    root: str
    layers: tuple[Layer, ...]  # as they are stored, without nesting: each weight is in one
    optimizer: tuple[Weight, ...] = ()
    other: tuple[Weight, ...] = ()
    optimizer_roots: tuple[str, ...] = ()
    order_known: bool = False
    graph: Graph = field(default_factory=Graph)  # the layers as the author nested and wired them
    config: Any = None
    documents: tuple[tuple[str, Any], ...] = ()  # every JSON document of the model, by name
    sizes: Mapping[str, int] = field(default_factory=dict)  # the file's whole-number attributes
    missing: tuple[str, ...] = ()  # paths that the file lists but does not hold
    notes: tuple[str, ...] = ()
    homes: tuple[str, ...] = ()  # the groups that hold Keras models, in a larger file

    @cached_property
    def weights(self) -> tuple[Weight, ...]:
        return tuple(weight for layer in self.layers for weight in layer.weights)

    @property
    def tensors(self) -> tuple[Weight, ...]:
        return (*self.weights, *self.optimizer, *self.other)

    @property
    def parameters(self) -> int:
        return sum(layer.parameters for layer in self.layers)

    @property
    def graph_known(self) -> bool:
        """Whether Keras's configuration says how the layers are connected."""
        return self.layout.is_keras and self.graph.is_wired

    @property
    def file_layout(self) -> Layout:
        """As Keras's loaders see the file: they do not look for a model under a group."""
        return Layout.PLAIN if self.homes else self.layout

    @property
    def lists_layers(self) -> bool:
        """Whether Keras would load it by the position of each layer in a list."""
        return self.layout is Layout.LEGACY and self.order_known

    def weight_at(self, path: str) -> Weight | None:
        return self._weights.get(path)

    def layer_of(self, path: str) -> Layer | None:
        return self._owners.get(path)

    @cached_property
    def _weights(self) -> dict[str, Weight]:
        return {weight.path: weight for weight in self.tensors}

    @cached_property
    def _owners(self) -> dict[str, Layer]:
        return {weight.path: layer for layer in self.layers for weight in layer.weights}
