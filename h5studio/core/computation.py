"""A graph of single operations, as the formats that hold one offer it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

Dims = tuple[int | None, ...]  # the shape of a tensor in a graph; None where a length varies
Edge = tuple[str, int]  # a node's name, and the number of one of its outputs
MAX_CALLS = 200_000  # in a graph, with functions and nested models written out


@dataclass(frozen=True, slots=True)
class GraphNode:
    name: str  # slashes part it into scopes
    op: str
    inputs: tuple[Edge, ...] = ()
    shapes: tuple[Dims | None, ...] = ()  # of its outputs, as far as they are stored
    settings: Mapping[str, Any] = field(default_factory=dict)
    tensor: str = ""  # the path of the stored tensor that it stands for
    value: Any = None  # of a constant that is a few integers, such as an axis
    input_type: str = ""  # if it is one of the graph's inputs
    role: str = ""  # of its tensor, where the operation that takes it says: `bias`


@dataclass(frozen=True, slots=True)
class Computation:
    nodes: tuple[GraphNode, ...]
    outputs: tuple[Edge, ...] = ()  # none if the file does not say


@dataclass(frozen=True, slots=True)
class Counterpart:
    """What a tensor was before an exporter renamed it, and how its values were moved."""

    paths: tuple[str, ...]  # any one of these
    is_transposed: bool = False
    heads: int = 0  # in each of so many runs of rows, the two halves were interleaved
