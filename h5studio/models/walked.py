"""A source that answers from a walk already made."""

from collections.abc import Iterable

from h5studio.core.records import Attribute, Node
from h5studio.core.source import Source, SourceView


class Walked(SourceView):
    """Working out a model asks about each object several times, which HDF5 makes costly."""

    def __init__(self, source: Source, nodes: Iterable[Node]) -> None:
        super().__init__(source)
        self._nodes = {node.path: node for node in nodes}
        self._attributes: dict[str, list[Attribute]] = {}

    def node(self, path: str, *, follow: bool = True) -> Node:
        return self._nodes.get(path) or self.source.node(path, follow=follow)

    def attributes(self, path: str) -> list[Attribute]:
        if path not in self._attributes:
            self._attributes[path] = self.source.attributes(path)
        return self._attributes[path]
