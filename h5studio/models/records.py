"""What is known about a model without reading its values."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from h5studio.core.records import DataType, Family, Node, Shape


class Layout(StrEnum):
    LEGACY = "keras-legacy"
    V3 = "keras-v3"
    TENSORFLOW = "tensorflow"
    GRAPH = "graph"
    PLAIN = "plain"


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
class Layer:
    name: str  # `block/conv2d` inside a nested model
    class_name: str = ""
    path: str = ""
    weights: tuple[Weight, ...] = ()
    config: Mapping[str, Any] = field(default_factory=dict)
    inputs: tuple[str, ...] | None = None

    @property
    def parameters(self) -> int:
        return sum(weight.count for weight in self.weights if not weight.counts_as)


@dataclass(frozen=True)
class Model:
    file: Path
    layout: Layout
    title: str
    root: str
    layers: tuple[Layer, ...]
    optimizer: tuple[Weight, ...] = ()
    other: tuple[Weight, ...] = ()
    optimizer_roots: tuple[str, ...] = ()
    order_known: bool = False
    graph_known: bool = False
    config: Any = None
    documents: tuple[tuple[str, Any], ...] = ()  # every JSON document of the model, by name
    missing: tuple[str, ...] = ()  # paths that the file lists but does not hold
    notes: tuple[str, ...] = ()

    @cached_property
    def weights(self) -> tuple[Weight, ...]:
        return tuple(weight for layer in self.layers for weight in layer.weights)

    @property
    def tensors(self) -> tuple[Weight, ...]:
        return (*self.weights, *self.optimizer, *self.other)

    @property
    def parameters(self) -> int:
        return sum(layer.parameters for layer in self.layers)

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
