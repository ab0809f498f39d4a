"""Searching the nodes of a TensorFlow graph."""

from dataclasses import dataclass

from h5studio.core.attribute_names import NODES
from h5studio.core.source import Source
from h5studio.core.text import decode

_MOST_LISTED = 5000


@dataclass(frozen=True, slots=True)
class GraphNodes:
    rows: tuple[tuple[str, str, str], ...]  # name, operation and inputs of the first matches
    matching: int
    total: int


def find_nodes(source: Source, query: str = "") -> GraphNodes:
    """The nodes whose name, operation or inputs hold every word of the query."""
    nodes = source.attrs()[NODES].tolist()
    words = query.casefold().split()
    found = [
        row for row in nodes if all(word in decode(b" ".join(row)).casefold() for word in words)
    ]
    rows = tuple(
        (decode(name), decode(op), decode(inputs)) for name, op, inputs in found[:_MOST_LISTED]
    )
    return GraphNodes(rows, len(found), len(nodes))
