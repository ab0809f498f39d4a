"""A source that answers from a walk already made."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from h5studio.core.records import Attribute, FileInfo, Node
from h5studio.core.regions import Region
from h5studio.core.source import Source

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Walked(Source):
    """Working out a model asks about each object several times, which HDF5 makes costly."""

    def __init__(self, source: Source, nodes: Iterable[Node]) -> None:
        self.file = source.file
        self._source = source
        self._nodes = {node.path: node for node in nodes}
        self._attributes: dict[str, list[Attribute]] = {}

    def info(self) -> FileInfo:
        return self._source.info()

    def node(self, path: str, *, follow: bool = True) -> Node:
        return self._nodes.get(path) or self._source.node(path, follow=follow)

    def names(self, path: str, limit: int | None = None) -> list[str]:
        return self._source.names(path, limit)

    def attributes(self, path: str) -> list[Attribute]:
        if path not in self._attributes:
            self._attributes[path] = self._source.attributes(path)
        return self._attributes[path]

    def read_region(self, path: str, region: Region) -> "NDArray[Any]":
        return self._source.read_region(path, region)

    def close(self) -> None:
        """The source belongs to whoever opened it."""
