"""The one interface through which every format is read."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from h5studio.core import paths, progress, regions
from h5studio.core.errors import NotFoundError, ReadError, RefusedError
from h5studio.core.first_paths import FirstPaths
from h5studio.core.records import Attribute, Axis, FileInfo, Kind, Node, Storage
from h5studio.core.regions import Region
from h5studio.core.sizes import format_size
from h5studio.core.text import natural_key

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from h5studio.core.computation import Computation, Counterpart
    from h5studio.core.placement import Placement
    from h5studio.core.scaling import Scaling

_NAMES_PER_REPORT = 10_000

Members = Callable[[Node], Iterable[str]]


@dataclass(frozen=True, slots=True)
class Block:
    region: Region
    values: NDArray[Any]


@dataclass(frozen=True, slots=True)
class Fill:
    """Elements that were never written, and so all have one value."""

    count: int
    value: Any


@dataclass(frozen=True, slots=True)
class Original:
    """An HDF5 file that a source is made of. What `open` gives is only for `hdf5.clone`."""

    size: int
    open: Callable[[], Any]


class Source(ABC):
    """An open file. Paths start with `/`; failures are `h5studio.Error`s, whatever the format.

    Values are NumPy arrays: bfloat16 and 8-bit floats in `ml_dtypes` types, text as the stored
    bytes, references as `Reference` records.
    """

    file: Path
    # Lays the conventions over a source. They lie above this package, so `h5studio.open` sets it.
    decoder: Callable[[Source], Source] | None = None

    @abstractmethod
    def info(self) -> FileInfo: ...

    @abstractmethod
    def node(self, path: str, *, follow: bool = True) -> Node:
        """Describe one name. With `follow=False`, no other file is opened for an external link.

        Raises `NotFoundError` if there is no such name. One that exists but cannot be read is
        a node with a `problem`.
        """

    @abstractmethod
    def names(self, path: str, limit: int | None = None) -> list[str]:
        """The names directly below `path`, or the first `limit`, in the quickest order."""

    @abstractmethod
    def attributes(self, path: str) -> list[Attribute]: ...

    @abstractmethod
    def read_region(self, path: str, region: Region) -> NDArray[Any]:
        """The values of a region that lies within the shape, with every axis kept."""

    @abstractmethod
    def close(self) -> None: ...

    def verify(self) -> None:  # noqa: B027
        """Raise `ReadError` if a checksum that reading the values would not reach is wrong."""

    def computation(self) -> Computation | None:
        """The graph of operations, if the file holds one. Raises `ReadError` if it is damaged."""
        return None

    def counterparts(self) -> dict[str, Counterpart]:
        """By path, the tensors that surely had another name in the model that was exported."""
        return {}

    def scaling(self, path: str) -> Scaling | None:
        """For a tensor that reads as quantized integers, how to get its real values."""
        return None

    def vocabulary(self) -> Sequence[str] | None:
        """A model's tokens, each at the place of its number. Raises `ReadError` if damaged."""
        return None

    def word_lists(self) -> dict[str, Sequence[str]]:
        """Every vocabulary that is kept beside the tensors, by its place."""
        return {"the tokenizer's": words} if (words := self.vocabulary()) else {}

    def originals(self) -> Sequence[Original]:
        """What to clone, given `Trait.CLONEABLE`. One that is not complete refuses to open."""
        return ()

    def placement(self, nodes: Sequence[Node]) -> Placement:
        """Where the values lie, given `Trait.PLACED`. `nodes` are all that `walk` gives."""
        return Placement()

    def keeps_order(self, path: str) -> bool:
        """Whether the order of `names` means something, such as the order of creation."""
        return False

    def attribute_names(self, path: str) -> list[str]:
        """The names alone, in any order, which can be much cheaper than the values."""
        return [attribute.name for attribute in self.attributes(path)]

    def storage(self, path: str) -> Storage:
        return Storage(stored_bytes=self.node(path).stored_bytes)

    def chunks(self, path: str) -> tuple[int, ...] | None:
        """The chunk shape alone, which is cheap to learn where `storage` is not."""
        return None

    def axes(self, path: str) -> tuple[Axis, ...]:
        return tuple(Axis() for _ in self.node(path).shape or ())

    def written_regions(self, path: str) -> Iterator[Region]:
        """Regions that do not overlap, outside which every element is the fill value."""
        node = self.node(path)
        if node.shape is not None and node.count:
            yield regions.whole(node.shape)

    def sizes(self, path: str, region: Region) -> NDArray[Any] | None:
        """The bytes that each element of a block will take once read; None if they do not vary."""
        return None

    def fitting(
        self, path: str, blocks: Iterable[Region], budget: int = regions.BLOCK_BYTES
    ) -> Iterator[Region]:
        """The blocks, cut further wherever values of variable length make them too large."""
        return regions.fitting(blocks, partial(self.sizes, path), budget)

    def scan(
        self, path: str, region: Region | None = None, *, budget: int = regions.BLOCK_BYTES
    ) -> Iterator[Block | Fill]:
        """Every element of a region once, in bounded blocks and in the quickest order.

        A `Fill` comes first.
        """
        node = self.dataset(path)
        if node.shape is None or node.type is None:
            return
        wanted = regions.whole(node.shape) if region is None else region
        cuts = regions.blocks(wanted, node.type.itemsize, budget=budget, chunks=self.chunks(path))
        for block in self.fitting(path, cuts, budget):
            yield Block(block, self.read_region(path, block))

    def has(self, path: str) -> bool:
        try:
            self.node(path, follow=False)
        except NotFoundError:
            return False
        return True

    def dataset(self, path: str) -> Node:
        """The node at `path`, which must be a dataset that can be read."""
        node = self.node(paths.normalize(path))
        if node.problem:
            raise ReadError(node.problem, file=self.file, path=node.path)
        if not node.is_dataset:
            raise RefusedError(
                f"this is a {node.kind}, which has no values",
                file=self.file,
                path=node.path,
                advice="Choose a dataset",
            )
        return node

    def ordered_names(self, path: str) -> list[str]:
        """The names below `path` in creation order where that is tracked, else natural order."""
        return list(self.names_in_order(path))

    def names_in_order(self, path: str) -> Iterable[str]:
        """The same for one pass, in which a huge group takes far less memory."""
        names = list(self.names(path))
        return names if self.keeps_order(path) else _in_natural_order(names)

    def walk(self, path: str = paths.ROOT) -> Iterator[Node]:
        """Every object below `path`, parents first; or the object itself if it is no group.

        Links are listed and not entered. An object met again through another hard link is
        listed with `same_as` and not entered either, so cycles end.
        """
        return self._walk(path, lambda group: self.names_in_order(group.path))

    def walk_if_few(self, path: str, most: int) -> list[Node] | None:
        """All that `walk` gives; or None, before a group that would make it too many is listed."""
        expected = 0

        def members(group: Node) -> list[str]:
            nonlocal expected
            expected += group.children
            progress.advance(0)
            return self.ordered_names(group.path) if expected <= most else []

        nodes = list(takewhile(lambda _: expected <= most, self._walk(path, members)))
        return nodes if expected <= most else None

    def _walk(self, path: str, members: Members) -> Iterator[Node]:
        top = self.node(paths.normalize(path))
        if top.problem and top.is_group:
            raise ReadError(top.problem, file=self.file, path=top.path)
        if not top.is_group:
            yield top
        seen = FirstPaths(lambda earlier: self.node(earlier).identity)
        seen.first(top.identity, top.path)
        pending = [(top.path, iter(members(top)))] if top.children else []
        while pending:
            parent, names = pending[-1]
            name = next(names, None)
            if name is None:
                pending.pop()
                continue
            node, below = self._visit(paths.join(parent, name), seen, members)
            yield node
            if below:
                pending.append((node.path, iter(below)))

    def _visit(self, path: str, seen: FirstPaths, members: Members) -> tuple[Node, Iterable[str]]:
        try:
            node = self.node(path)
        except ReadError as error:
            return Node(path, Kind.LINK, problem=error.explanation), []
        if node.kind is Kind.LINK:
            return node, []
        if node.identity is not None:
            first = seen.first(node.identity, path)
            if first != path:
                return replace(node, same_as=first), []
        try:
            return node, members(node) if node.children else []
        except ReadError as error:
            return replace(node, problem=error.explanation), []

    def attrs(self, path: str = paths.ROOT) -> dict[str, Any]:
        """The attributes of an object, by name."""
        return {item.name: item.value for item in self.attributes(paths.normalize(path))}

    def read(self, path: str, selection: Any = (), *, decode: bool = False) -> Any:
        """The values of a dataset, or those chosen by integers, slices and `...` as in NumPy.

        A dataset with a null dataspace gives None. With `decode`, the values are those that the
        file's own library gives: physical values, NaN where missing, and `str` for decoded text.
        """
        if decode:
            assert self.decoder
            return self.decoder(self).read_plainly(path, selection)
        node = self.dataset(path)
        if node.shape is None:
            return None
        try:
            region, finish = regions.resolve(selection, node.shape)
        except RefusedError as error:
            error.file, error.path = str(self.file), node.path
            raise
        size = regions.count_of(region) * (node.type.itemsize if node.type else 1)
        if size > 1 << 30 and size > _memory_size():
            raise RefusedError(
                f"the selection is {format_size(size)}, more than this computer's memory",
                file=self.file,
                path=node.path,
                advice="Read a slice of it",
            )
        return self.read_region(node.path, region)[finish]

    def read_plainly(self, path: str, selection: Any) -> Any:
        """As `read`, but in the form that suits a caller in Python."""
        return self.read(path, selection)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _memory_size() -> int:
    import psutil

    return int(psutil.virtual_memory().total)


class SourceView(Source):
    """Answers as another source does, which stays open. A subclass changes some answers."""

    def __init__(self, source: Source) -> None:
        self.file, self.source = source.file, source

    def info(self) -> FileInfo:
        return self.source.info()

    def node(self, path: str, *, follow: bool = True) -> Node:
        return self.source.node(path, follow=follow)

    def names(self, path: str, limit: int | None = None) -> list[str]:
        return self.source.names(path, limit)

    def attributes(self, path: str) -> list[Attribute]:
        return self.source.attributes(path)

    def read_region(self, path: str, region: Region) -> NDArray[Any]:
        return self.source.read_region(path, region)

    def vocabulary(self) -> Sequence[str] | None:
        return self.source.vocabulary()

    def counterparts(self) -> dict[str, Counterpart]:
        return self.source.counterparts()

    def close(self) -> None:
        pass


def _in_natural_order(names: list[str]) -> Iterable[str]:
    """It uses up `names`, so that a million are never in memory beside their keys."""
    if len(names) <= _NAMES_PER_REPORT:
        return sorted(names, key=natural_key)
    keyed: list[Any] = names
    for at in range(0, len(names), _NAMES_PER_REPORT):
        block = slice(at, at + _NAMES_PER_REPORT)
        # Bytes that sort as the pair does.
        pairs = map(natural_key, names[block])
        texts = (key.replace("\0", "\0\1") + "\0\0" + name for key, name in pairs)
        keyed[block] = [text.encode(errors="surrogatepass") for text in texts]
        progress.advance(0)
    keyed.sort()
    packed = []
    while last := keyed[-_NAMES_PER_REPORT:]:
        del keyed[-_NAMES_PER_REPORT:]
        packed.append(b"/".join(each.partition(b"\0\0")[2] for each in last))
    blocks = (packed.pop().decode(errors="surrogatepass") for _ in range(len(packed)))
    return (name for text in blocks for name in text.split("/"))
