"""The tree that a flat list of named tensors implies. Most weight formats are such a list."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core import paths, regions
from h5studio.core.attribute_names import STORED_NAME
from h5studio.core.computation import Computation
from h5studio.core.errors import NotFoundError, ReadError
from h5studio.core.numpy_types import TEXT, data_type, numpy_dtype
from h5studio.core.placement import Placement, Run
from h5studio.core.records import (
    Attribute,
    DataType,
    Family,
    FileInfo,
    Kind,
    Node,
    Shape,
    Storage,
    Trait,
)
from h5studio.core.regions import Region
from h5studio.core.source import Block, Fill, Source
from h5studio.core.text import counted, encode, listed, printable
from h5studio.files.spans import AGAIN, DamageError, Span, blaming

MAX_TENSORS = 1_000_000
MAX_NAME = 4096
MAX_RANK = 32
GRAPH_LOST = "The graph is not converted, so the result cannot be run by itself."


@dataclass(frozen=True, slots=True)
class Tensor:
    name: str
    shape: Shape | None
    type: DataType | None
    read: Callable[[Region], NDArray[Any]] | None = None
    problem: str = ""  # why there is no `read`
    stored_bytes: int | None = None
    attributes: tuple[Attribute, ...] = ()
    facts: tuple[tuple[str, str], ...] = ()
    fortran: bool = False
    extents: tuple[tuple[str, int, int], ...] = ()  # the file's name, start and stop of its bytes
    identity: Hashable = None  # equal for tied weights
    plain: Callable[[], Span] | None = None  # its values, if little-endian and in C order


def spoil_overlapping(tensors: Sequence[Tensor]) -> list[Tensor]:
    """Of two tensors that claim the same bytes, there is no telling whose they are."""
    claims = sorted((*each, at) for at, item in enumerate(tensors) for each in item.extents)
    result, furthest, holder = list(tensors), ("", 0), 0
    for file, start, stop, at in claims:
        if start < stop and (file, start) < furthest:
            for one, other in ((at, holder), (holder, at)):
                name = printable(tensors[other].name, limit=80)
                problem = f"it is damaged: its bytes overlap those of {name}. {AGAIN}."
                result[one] = replace(tensors[one], read=None, problem=problem)
        if (file, stop) > furthest:
            furthest, holder = (file, stop), at
    return result


def with_faults(info: FileInfo, faults: Sequence[str]) -> FileInfo:
    return replace(info, warnings=(*info.warnings, *faults), faults=tuple(faults))


def beyond_limit(file: Path, what: str, limit: str) -> ReadError:
    return ReadError(
        f"{what} is beyond the limit of {limit}",
        file=file,
        advice="The file is probably damaged; if not, save it in several smaller files",
    )


def checked_shape(sizes: object) -> Shape:
    if not isinstance(sizes, list | tuple) or any(type(n) is not int or n < 0 for n in sizes):
        raise DamageError("its shape is not a list of lengths")
    if len(sizes) > MAX_RANK or math.prod(size or 1 for size in sizes) >= 1 << 56:
        raise DamageError(f"its shape has over {MAX_RANK} axes or is impossibly large")
    return tuple(sizes)


def text_attribute(name: str, text: str | bytes) -> Attribute:
    return Attribute(name, text if isinstance(text, bytes) else encode(text), TEXT, ())


def array_attribute(name: str, values: NDArray[Any]) -> Attribute:
    return Attribute(name, values[()], data_type(values.dtype), values.shape)


class ListedSource(Source):
    """A source whose whole tree is listed on opening."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self._children: dict[str, list[str]] = {paths.ROOT: []}
        self._closed = False

    def _known(self, path: str) -> str:
        if self._closed:
            raise ReadError("the file is closed", file=self.file, advice="Open it again")
        if path not in self._children:
            path = paths.normalize(path)
        if path not in self._children:
            raise NotFoundError(
                "no such object",
                file=self.file,
                path=path,
                advice="List the file's objects with `h5studio ls`",
            )
        return path

    def names(self, path: str, limit: int | None = None) -> list[str]:
        return self._children[self._known(path)][:limit]

    def close(self) -> None:
        self._closed = True


class TensorSource(ListedSource):
    """A tensor's path is `/` and its name. It may have children, as `kernel/Adam` is."""

    def __init__(
        self,
        info: FileInfo,
        tensors: Iterable[Tensor],
        attributes: Callable[[], Sequence[Attribute]] = tuple,
        *,
        ordered: bool = False,
        computation: Callable[[], Computation] | None = None,
        groups: Mapping[str, Callable[[], Sequence[Attribute]]] | None = None,
    ) -> None:
        """`groups` has the attributes of those below the root, which need hold no tensor."""
        super().__init__(info.file)
        self._keeps_order = ordered
        self._computation = computation
        self._group_attributes = {**(groups or {}), paths.ROOT: attributes}
        self._tensors: dict[str, Tensor] = {}
        odd = [tensor for tensor in tensors if not self._add(f"/{tensor.name}", tensor)]
        for number, tensor in enumerate(odd, 2):
            self._add_renamed(tensor, number)
        for path in groups or ():
            self._place(path)
        broken = [path for path, tensor in self._tensors.items() if tensor.problem]
        if broken:
            summary = f"{counted(len(broken), 'tensor')} cannot be read: {listed(broken, most=3)}."
            info = replace(info, warnings=(*info.warnings, summary))
        if any(tensor.plain for tensor in self._tensors.values()):
            info = replace(info, traits=info.traits | Trait.PLACED)
        self._info = info

    def _add(self, path: str, tensor: Tensor) -> bool:
        if len(tensor.name) > MAX_NAME:
            raise beyond_limit(self.file, "a tensor's name", f"{MAX_NAME:,} characters")
        if path in self._tensors or path.endswith("/") or "//" in path:
            return False
        self._tensors[path] = tensor
        self._place(path)
        return True

    def _place(self, path: str) -> None:
        if len(self._children) > 2 * MAX_TENSORS or len(self._tensors) > MAX_TENSORS:
            raise beyond_limit(self.file, "the number of tensors", f"{MAX_TENSORS:,}")
        missing = []
        while path not in self._children:
            missing.append(path)
            path = paths.parent(path)
        for child in reversed(missing):
            self._children[paths.parent(child)].append(paths.name(child))
            self._children[child] = []

    def _add_renamed(self, tensor: Tensor, number: int) -> None:
        """Place a name that is repeated, or has empty steps such as a leading slash."""
        stored = text_attribute(STORED_NAME, tensor.name)
        tensor = replace(tensor, attributes=(*tensor.attributes, stored))
        path = paths.normalize(tensor.name)
        while not self._add(path, tensor):
            path += f"~{number}"

    def info(self) -> FileInfo:
        return self._info

    def tensors(self) -> list[Tensor]:
        return list(self._tensors.values())

    def paths_of(self, tensors: Sequence[Tensor]) -> list[str]:
        """Where the tensors that it was made from have been placed."""
        plain = {id(tensor): path for path, tensor in self._tensors.items()}
        renamed = (path for path, own in self._tensors.items() if path != f"/{own.name}")
        return [plain.get(id(tensor)) or next(renamed) for tensor in tensors]

    def computation(self) -> Computation | None:
        with blaming(self.file):
            return self._computation() if self._computation else None

    def placement(self, nodes: Sequence[Node]) -> Placement:
        runs = {}
        for path, tensor in self._tensors.items():
            kind, shape = tensor.type, tensor.shape
            if not (tensor.plain and tensor.read and kind and kind.family is Family.FLOAT):
                continue
            with blaming(self.file, path):
                place = tensor.plain().place()
            if place and shape is not None:
                dtype = numpy_dtype(kind.name)
                runs[path] = Run(place.offset, shape, dtype, place.file, place.checksum)
        return Placement(runs)

    def keeps_order(self, path: str) -> bool:
        return self._keeps_order

    def node(self, path: str, *, follow: bool = True) -> Node:
        path = self._known(path)
        children = len(self._children[path])
        tensor = self._tensors.get(path)
        if tensor is None:
            return Node(path, Kind.GROUP, children=children)
        return Node(
            path,
            Kind.DATASET,
            tensor.shape,
            tensor.type,
            children,
            tensor.stored_bytes,
            identity=tensor.identity,
            problem=printable(tensor.problem),
        )

    def attributes(self, path: str) -> list[Attribute]:
        path = self._known(path)
        if path in self._group_attributes:
            with blaming(self.file):
                return list(self._group_attributes[path]())
        return list(self._tensors[path].attributes) if path in self._tensors else []

    def storage(self, path: str) -> Storage:
        tensor = self._tensors.get(self._known(path))
        if tensor is None:
            return Storage()
        return Storage(stored_bytes=tensor.stored_bytes, maxshape=tensor.shape, facts=tensor.facts)

    def read_region(self, path: str, region: Region) -> NDArray[Any]:
        path = self.dataset(path).path
        read = self._tensors[path].read
        assert read is not None
        with blaming(self.file, path):
            return read(region)

    def scan(
        self, path: str, region: Region | None = None, *, budget: int = regions.BLOCK_BYTES
    ) -> Iterator[Block | Fill]:
        node = self.dataset(path)
        if not self._tensors[node.path].fortran or node.shape is None or node.type is None:
            yield from super().scan(path, region, budget=budget)
            return
        wanted = regions.whole(node.shape) if region is None else region
        for block in regions.blocks(wanted[::-1], node.type.itemsize, budget=budget):
            yield Block(block[::-1], self.read_region(path, block[::-1]))


def unique_name(name: str, taken: set[str]) -> str:
    """A name for a node of a graph, which need not have one of its own. It is then taken."""
    while not name or name in taken:
        name += f"~{len(taken)}"
    taken.add(name)
    return name


def total_size(files: Iterable[Path]) -> int:
    return sum(file.stat().st_size for file in files if file.is_file())


def flat_indices(shape: Shape, region: Region) -> NDArray[np.int64]:
    """The position in C order of each element of a region, in the region's shape."""
    flat = np.zeros((), np.int64)
    if regions.count_of(region) == 0:
        return np.empty(regions.shape_of(region), np.int64)
    for size, axis in zip(shape, region, strict=True):
        flat = flat[..., None] * size + np.arange(axis.start, axis.stop, axis.step)
    return flat
