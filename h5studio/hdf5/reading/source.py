"""HDF5 as a `Source`."""

import os
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from h5py import h5, h5a, h5d, h5g
from numpy.typing import NDArray

from h5studio.core import paths, progress, regions
from h5studio.core.errors import NotFoundError, ReadError, RefusedError, StrPath
from h5studio.core.placement import Placement
from h5studio.core.records import Attribute, Axis, FileInfo, Kind, Node, Reference, Storage, Trait
from h5studio.core.regions import Region
from h5studio.core.sizes import format_size
from h5studio.core.source import Block, Fill, Original, Source
from h5studio.core.text import decode, encode
from h5studio.files.spans import Span
from h5studio.files.urls import locate
from h5studio.hdf5.parts.header import RESERVED_GROUP
from h5studio.hdf5.reading import attributes, layout, members, types
from h5studio.hdf5.reading.dataset import Header
from h5studio.hdf5.reading.files import HDF5_ERRORS, OpenFile, open_file
from h5studio.hdf5.reading.links import (
    BrokenLinkError,
    NotFollowedError,
    Place,
    Resolver,
    address_of,
)
from h5studio.hdf5.reading.placement import find_placement
from h5studio.hdf5.reading.references import References
from h5studio.hdf5.reading.value_reader import LARGE_CHUNK, Values

_MAX_OPEN_DATASETS = 4


class Hdf5Source(Source):
    """With `span`, the HDF5 bytes come from there, and `path` is the file that holds them."""

    def __init__(self, path: StrPath, span: Span | None = None) -> None:
        self.file = locate(path)
        self._opened = OpenFile(self.file, span)
        self._references = References(self._opened)
        self._datasets: OrderedDict[str, Values] = OrderedDict()
        self._is_closed = False
        try:
            with self._reading(paths.ROOT, "the root group cannot be opened"):
                self._resolver = Resolver(self._opened)
        except BaseException:
            self._opened.close()
            raise

    @property
    def h5(self) -> Any:
        """The `h5py.File`. It must not follow external links where it was opened on a span."""
        return self._opened.h5

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._datasets.clear()
            self._resolver.close()
            self._opened.close()

    def info(self) -> FileInfo:
        opened, superblock = self._opened, self._opened.superblock
        facts = [("Superblock version", str(superblock.version))]
        if superblock.offset:
            facts.append(("User block", format_size(superblock.offset)))
        is_part = False
        with suppress(ReadError):
            is_part = self.node(RESERVED_GROUP, follow=False).kind is Kind.GROUP
        notes = ("Another program is writing this file (SWMR).",) * superblock.is_swmr
        traits = Trait.NATIVE | Trait.CLONEABLE
        if self._is_placed:
            traits |= Trait.PLACED
        return FileInfo(
            self.file,
            "hdf5",
            "HDF5",
            opened.size,
            (self.file,),
            notes=notes,
            warnings=opened.warnings,
            facts=tuple(facts),
            is_part=is_part,
            is_truncated=opened.is_truncated,
            is_being_written=opened.is_being_written,
            user_block=superblock.offset,
            traits=traits,
        )

    @property
    def _is_placed(self) -> bool:
        return self._opened.is_native and self._opened.is_on_disk

    def originals(self) -> Sequence[Original]:
        return [Original(self._opened.size, partial(open_file, self.file))]

    def placement(self, nodes: Sequence[Node]) -> Placement:
        return find_placement(self.h5, self.info(), nodes) if self._is_placed else Placement()

    def node(self, path: str, *, follow: bool = True) -> Node:
        with self._reading(path, "it cannot be looked up"):
            link = self._resolver.link(path)
        try:
            with self._reading(path, "it cannot be opened"):
                node = self._describe(path, self._resolver.open(path, follow=follow))
        except NotFollowedError:
            return Node(path, Kind.LINK, link=link)
        except ReadError as error:
            return Node(path, Kind.LINK, link=link, problem=error.explanation)
        if link is None:
            return node
        return replace(node, kind=Kind.LINK, link=replace(link, leads_to=node.kind))

    def _describe(self, path: str, place: Place) -> Node:
        identity = self._resolver.identity(place)
        if isinstance(place.id, h5g.GroupID):
            try:
                return Node(path, Kind.GROUP, children=members.count(place), identity=identity)
            except HDF5_ERRORS as error:
                problem, advice = place.file.explain(error, "its members cannot be listed")
                explanation = ReadError(problem, advice=advice).explanation
                return Node(path, Kind.GROUP, identity=identity, problem=explanation)
        if not isinstance(place.id, h5d.DatasetID):
            return Node(path, Kind.DATATYPE, type=types.describe(place.id), identity=identity)
        header, stored_bytes = Header(place), None
        described = header.reading.type
        if header.is_quick_to_measure:
            with suppress(*HDF5_ERRORS):  # reading its values will say what is wrong
                stored_bytes = place.id.get_storage_size()
        if header.has_named_type:
            described = replace(
                described, detail=", ".join(filter(None, [described.detail, "a named type"]))
            )
        return Node(
            path,
            Kind.DATASET,
            header.shape,
            described,
            stored_bytes=stored_bytes,
            identity=identity,
            problem=header.problem,
        )

    def names(self, path: str, limit: int | None = None) -> list[str]:
        with self._reading(path, "its members cannot be listed"):
            group = self._resolver.open(path)
            return members.names(group, limit) if group.is_group else []

    def keeps_order(self, path: str) -> bool:
        with self._reading(path, "it cannot be opened"):
            group = self._resolver.open(path)
            return group.is_group and members.tracks_order(group)

    def attributes(self, path: str) -> list[Attribute]:
        with suppress(BrokenLinkError), self._reading(path, "its attributes cannot be listed"):
            place = self._resolver.open(path)
            return attributes.read_all(place, self._resolve_in(place.file))
        return []

    def attribute_names(self, path: str) -> list[str]:
        names: list[bytes] = []
        with suppress(BrokenLinkError), self._reading(path, "its attributes cannot be listed"):
            h5a.iterate(self._resolver.open(path).id, names.append, order=h5.ITER_NATIVE)
        return [decode(name) for name in names]

    def axes(self, path: str) -> tuple[Axis, ...]:
        with self._reading(path, "its axes cannot be read"):
            place = self._resolver.open(path)
            shape = place.id.shape if isinstance(place.id, h5d.DatasetID) else None
            return attributes.axes(place, len(shape or ()), self._resolve_in(place.file))

    def chunks(self, path: str) -> tuple[int, ...] | None:
        with self._reading(path, "it cannot be opened"):
            return self._values(path).header.chunks if self._is_dataset(path) else None

    def storage(self, path: str) -> Storage:
        with self._reading(path, "its storage cannot be read"):
            if not self._is_dataset(path):
                return Storage()
            values = self._values(path)
            found = layout.storage(values)
            if values.header.has_named_type and values.place.file is self._opened:
                name = self._references.path_of(address_of(values.place.id.get_type()))
                return replace(found, facts=(*found.facts, ("Named type", name or "unlinked")))
            return found

    def read_region(self, path: str, region: Region) -> NDArray[Any]:
        with self._reading(path, "its values cannot be read"):
            return self._readable(path).read(region)

    def sizes(self, path: str, region: Region) -> NDArray[Any] | None:
        with self._reading(path, "its values cannot be read"):
            return self._readable(path).sizes(region)

    def scan(
        self, path: str, region: Region | None = None, *, budget: int = regions.BLOCK_BYTES
    ) -> Iterator[Block | Fill]:
        with self._reading(path, "its values cannot be read"):
            values = self._readable(path)
        if values.header.shape is None:
            return
        pieces = values.scan(regions.whole(values.shape) if region is None else region, budget)
        while True:
            with self._reading(path, "its values cannot be read"):
                piece = next(pieces, None)
            if piece is None:
                return
            yield piece

    def written_regions(self, path: str) -> Iterator[Region]:
        with self._reading(path, "its chunks cannot be listed"):
            values = self._values(path)
            if values.header.shape is not None:
                yield from values.written(regions.whole(values.shape))

    def _is_dataset(self, path: str) -> bool:
        return path in self._datasets or isinstance(self._resolver.open(path).id, h5d.DatasetID)

    def _readable(self, path: str) -> Values:
        values = self._values(path)
        if values.header.problem:
            raise ReadError(values.header.problem)
        return values

    def _values(self, path: str) -> Values:
        """Recent datasets stay open for their caches, of which only one may be large."""
        if path not in self._datasets:
            place = self._resolver.open(path)
            if not isinstance(place.id, h5d.DatasetID):
                raise RefusedError(
                    "this is no dataset", file=self.file, path=path, advice="Choose a dataset"
                )
            header = Header(place)
            # Chunks and external files need settings, which HDF5 takes only on a first opening.
            kept = place if header.is_plain else None
            del place
            if header.chunk_size >= LARGE_CHUNK:
                for other, values in list(self._datasets.items()):
                    if values.header.chunk_size >= LARGE_CHUNK:
                        del self._datasets[other]
            resolve = self._resolve_in(header.file)
            self._datasets[path] = Values(path, header, self._resolver, resolve, kept)
            if len(self._datasets) > _MAX_OPEN_DATASETS:
                self._datasets.popitem(last=False)
        self._datasets.move_to_end(path)
        return self._datasets[path]

    def _resolve_in(self, file: OpenFile) -> types.Resolve:
        if file is self._opened:
            return self._references.resolve
        references, name = References(file), file.path.name

        def resolve(reference: Any) -> Reference:
            # Its path would mean another object here, so it is given as text only.
            found = references.resolve(reference)
            where = f"{name}:{found.path}" + f"[{found.region}]" * bool(found.region)
            return Reference(None, where) if found.path else found

        return resolve

    @contextmanager
    def _reading(self, path: str, failure: str) -> Iterator[None]:
        if self._is_closed:
            raise RefusedError("the file has been closed", file=self.file, advice="Open it again")
        progress.working_on(self.file, path)
        try:
            encode(path)
        except UnicodeEncodeError:
            raise NotFoundError("there is no such object", file=self.file, path=path) from None
        try:
            yield
        except ReadError as error:
            if error.file is None:
                error.file, error.path = os.fspath(self.file), path
            raise
        except HDF5_ERRORS as error:
            problem, advice = self._opened.explain(error, failure)
            raise ReadError(problem, file=self.file, path=path, advice=advice) from None
        finally:
            # Whatever was made of it above, a failed fetch is neither damage nor a result.
            for file in (
                self._opened,
                *(self._resolver.others if hasattr(self, "_resolver") else ()),
            ):
                file.check_fetched()
