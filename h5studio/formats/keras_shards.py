"""Sharded Keras weights: the HDF5 files that a `.weights.json` lists, seen as one."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from h5studio.core import paths, regions
from h5studio.core.errors import NotFoundError, ReadError
from h5studio.core.placement import Placement, Run
from h5studio.core.records import Attribute, FileInfo, Kind, Node, Storage, Trait
from h5studio.core.regions import Region
from h5studio.core.source import Block, Fill, Original, Source
from h5studio.core.text import counted
from h5studio.files.location import FileSpan
from h5studio.formats import hdf5
from h5studio.formats.shard_index import is_shard_index, read_weight_map
from h5studio.formats.tensor_tree import MAX_NAME, ListedSource, beyond_limit, total_size
from h5studio.hdf5.reading import twins

_OPEN_SHARDS = 16
_NOTE = "Sharded Keras weights hold no configuration, so the order of the layers is not stored."


def recognises(path: Path, head: bytes) -> bool:
    return is_shard_index(path, head, ".weights.h5")


def open_source(path: Path) -> Source:
    return KerasShards(path)


class KerasShards(ListedSource):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        weight_map = read_weight_map(path)
        self.shards = sorted({shard for shards in weight_map.values() for shard in shards})
        self._open: OrderedDict[Path, Source] = OrderedDict()
        self._nodes = {paths.ROOT: Node(paths.ROOT, Kind.GROUP)}
        self._holders: dict[str, list[Path]] = {paths.ROOT: []}
        self._runs: dict[str, Run] = {}
        self._digests: list[bytes] = []
        self._problems: dict[Path, str] = {}
        try:
            for number, shard in enumerate(self.shards):
                self._add_shard(number, shard)
            for group, shards in weight_map.items():
                self._mark_missing(paths.normalize(group), shards)
        except BaseException:
            self.close()
            raise

    def _add_shard(self, number: int, shard: Path) -> None:
        try:
            nodes, placement = self._listing(shard)
        except NotFoundError:
            problem = f"The shard {shard.name} is missing. Put it beside {self.file.name}."
            self._problems[shard] = problem
        except ReadError as error:
            self._problems[shard] = f"The shard {shard.name} cannot be read: {error.explanation}"
        else:
            self._holders[paths.ROOT].append(shard)
            self._digests.append(placement.digest)
            self._runs |= {path: run._replace(file=shard) for path, run in placement.runs.items()}
            for node in nodes:
                place = node.identity if isinstance(node.identity, tuple) else (node.identity,)
                identity = None if node.identity is None else (number, *place)
                self._add(replace(node, identity=identity, same_as=""))
                self._holders[node.path].append(shard)

    def _listing(self, shard: Path) -> twins.Listing:
        source, span = self._shard(shard), FileSpan(shard)
        if not (found := twins.recall(span)):
            nodes = list(source.walk())
            found = twins.remember(span, nodes, source.placement(nodes))
        return found

    def _add(self, node: Node) -> None:
        known = self._nodes.get(node.path)
        if known is None:
            self._nodes[node.path] = node
            self._children[node.path], self._holders[node.path] = [], []
            self._children[paths.parent(node.path)].append(node.name)
        elif not (known.is_group and node.is_group):
            problem = "two shards hold it, so they are not of one set. Restore the right shards."
            self._nodes[node.path] = replace(known, problem=problem)

    def _mark_missing(self, group: str, shards: list[Path]) -> None:
        """Put a node with a problem where the tensors of an absent shard would be."""
        if len(group) > MAX_NAME:
            raise beyond_limit(self.file, "a group's name", f"{MAX_NAME:,} characters")
        for shard in shards:
            if shard in self._holders.get(group, ()):
                continue
            lacks = f"The shard {shard.name} lacks {group}. Restore the one saved with the index."
            self._problems.setdefault(shard, lacks)
            parent = paths.ROOT
            for name in paths.parts(group):
                parent = paths.join(parent, name)
                self._add(Node(parent, Kind.GROUP))
            path = paths.join(parent, f"(in {shard.name})")
            self._add(Node(path, Kind.DATASET, problem=self._problems[shard]))

    def _shard(self, shard: Path) -> Source:
        if shard not in self._open:
            self._open[shard] = hdf5.open_source(shard)
            if len(self._open) > _OPEN_SHARDS:
                self._open.popitem(last=False)[1].close()
        self._open.move_to_end(shard)
        return self._open[shard]

    def _holder(self, path: str) -> Source:
        return self._shard(self._holders[self.dataset(path).path][0])

    def info(self) -> FileInfo:
        files = (self.file, *(shard for shard in self.shards if shard.is_file()))
        title = f"Keras weights in {counted(len(self.shards), 'shard')}"
        warnings = tuple(self._problems.values())
        return FileInfo(
            self.file,
            "keras-shards",
            title,
            total_size(files),
            files,
            (_NOTE,),
            warnings,
            traits=Trait.CLONEABLE | Trait.MODEL | Trait.NUMBERED | Trait.PLACED,
        )

    def originals(self) -> Sequence[Original]:
        for node in self._nodes.values():
            if node.problem and not node.link and not node.is_undecodable:
                raise ReadError(node.problem, file=self.file, path=node.path)
        return [each for shard in self.shards for each in self._shard(shard).originals()]

    def placement(self, nodes: Sequence[Node]) -> Placement:
        is_known = all(self._digests) and not self._problems
        return Placement(self._runs, digest=b"".join(self._digests) * is_known)

    def node(self, path: str, *, follow: bool = True) -> Node:
        path = self._known(path)
        return replace(self._nodes[path], children=len(self._children[path]))

    def attributes(self, path: str) -> list[Attribute]:
        found: dict[str, Attribute] = {}
        for shard in self._holders[self._known(path)]:
            for item in self._shard(shard).attributes(path):
                found.setdefault(item.name, item)
        return list(found.values())

    def read_region(self, path: str, region: Region) -> NDArray[Any]:
        return self._holder(path).read_region(path, region)

    def scan(
        self, path: str, region: Region | None = None, *, budget: int = regions.BLOCK_BYTES
    ) -> Iterator[Block | Fill]:
        return self._holder(path).scan(path, region, budget=budget)

    def sizes(self, path: str, region: Region) -> NDArray[Any] | None:
        return self._holder(path).sizes(path, region)

    def chunks(self, path: str) -> tuple[int, ...] | None:
        return self._holder(path).chunks(path)

    def storage(self, path: str) -> Storage:
        node = self.node(path)
        if not node.is_dataset or node.problem:
            return Storage()
        holder = self._holder(path)
        storage = holder.storage(path)
        return replace(storage, facts=(("Shard", holder.file.name), *storage.facts))

    def close(self) -> None:
        super().close()
        while self._open:
            self._open.popitem()[1].close()
