"""What a group holds."""

from dataclasses import dataclass

from h5studio.analysis.listing import nodes_at
from h5studio.analysis.usage import Usage, usage
from h5studio.conventions.decoded import stored
from h5studio.core import paths
from h5studio.core.records import Node
from h5studio.core.source import Source

MOST_LISTED = 100
_MOST_MEASURED_AT_ONCE = 150
_QUICKLY_MEASURED_BYTES = 64 << 20


@dataclass(frozen=True)
class Contents:
    members: tuple[Node, ...]  # all of them in order, or some in no order
    usage: Usage | None  # None where measuring is work for a job


def read_contents(source: Source, path: str) -> Contents:
    count = source.node(path).children
    names = source.ordered_names(path) if count <= MOST_LISTED else source.names(path, MOST_LISTED)
    members = nodes_at(source, [paths.join(path, name) for name in names])
    source = stored(source)  # decoded values take no room on disk
    return Contents(members, usage(source, path) if _is_small(source, path) else None)


def _is_small(source: Source, path: str) -> bool:
    nodes = source.walk_if_few(path, _MOST_MEASURED_AT_ONCE)
    return nodes is not None and not any(
        node.stored_bytes is None and node.nbytes > _QUICKLY_MEASURED_BYTES for node in nodes
    )
