"""Values kept outside their dataset: external storage and the sources of a virtual dataset.

Where these are missing HDF5 gives zeros or the fill value, which would pass for data.
"""

import math
import os
from collections.abc import Hashable, Iterator
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from h5py import h5d, h5f, h5s

from h5studio.core import progress, regions
from h5studio.core.errors import NotFoundError, ReadError
from h5studio.core.records import Shape
from h5studio.core.regions import Region
from h5studio.core.text import counted, decode, listed, shape_text
from h5studio.hdf5.reading.files import HDF5_ERRORS, OpenFile
from h5studio.hdf5.reading.links import Place, Resolver, locate_file

_MAX_DEPTH = 16
# HDF5 keeps each source open, and takes one that it cannot open for a missing one.
MAX_OPEN_SOURCES = 64


def external_names(creation: Any) -> list[str]:
    count = creation.get_external_count()
    return list(dict.fromkeys(decode(creation.get_external(index)[0]) for index in range(count)))


def external_folder(file: OpenFile, creation: Any) -> Path:
    """Beside the file, unless the files are only where HDF5 would look: in the working folder."""
    if file.is_remote:
        return file.folder
    names = external_names(creation)
    if prefix := os.environ.get("HDF5_EXTFILE_PREFIX"):
        return Path(prefix.replace("${ORIGIN}", str(file.folder)))
    if all(map(os.path.isfile, names)) and not all(os.path.isfile(file.folder / n) for n in names):
        return Path.cwd()
    return file.folder


def external_ends(creation: Any, size: int) -> Iterator[tuple[bytes, int]]:
    """Each file that holds some of a dataset's `size` bytes, and how long it must be."""
    for index in range(creation.get_external_count()):
        name, offset, length = creation.get_external(index)
        if used := size if length == h5f.UNLIMITED else min(size, length):
            size -= used
            yield name, offset + used


def external_problem(file: OpenFile, creation: Any, size: int) -> str:
    """What is wrong with the files that hold a dataset's `size` bytes, if anything."""
    if file.is_remote:
        return (
            f"its values are kept in the external file {listed(external_names(creation), most=3)}, "
            "which is not read through a URL. Download the files into one folder."
        )
    folder = external_folder(file, creation)
    for raw_name, end in external_ends(creation, size):
        name = decode(raw_name)
        if not os.path.isfile(folder / name):
            where = "Restore it" if os.path.isabs(name) else f"Put it beside {file.path.name}"
            return f"its values are kept in the external file {name}, which is missing. {where}."
        if os.path.getsize(folder / name) < end:
            return (
                f"its values are kept in the external file {name}, which is too short to hold "
                "them. Copy that file again."
            )
    return ""


class Mapping:
    """One source of a virtual dataset, and the part of the dataset that it fills."""

    def __init__(self, creation: Any, index: int) -> None:
        self.file: str = creation.get_virtual_filename(index)
        self.dataset: str = creation.get_virtual_dsetname(index)
        self.label = self.dataset if self.file == "." else f"{self.file}:{self.dataset}"
        self._space = space = creation.get_virtual_vspace(index)
        self._kind = space.get_select_type()
        self._taken = partial(creation.get_virtual_srcspace, index)
        self._supplied: dict[Shape, int] = {}
        self._endless_axis: int | None = None
        self._bounds: list[tuple[int, int]] = []
        # The axis along which a numbered source follows another, and how far apart.
        self.series: tuple[int, int] | None = None
        if self._kind != h5s.SEL_HYPERSLABS:
            return
        if space.is_regular_hyperslab():
            _, strides, counts, blocks = space.get_regular_hyperslab()
            if h5s.UNLIMITED in counts and "%b" in self.label:
                axis = counts.index(h5s.UNLIMITED)
                self.series = axis, strides[axis]
            if h5s.UNLIMITED in counts + blocks:
                self._endless_axis = (counts + blocks).index(h5s.UNLIMITED) % len(counts)
                return
        self._bounds = list(zip(*space.get_select_bounds(), strict=True))

    def touches(self, region: Region) -> bool:
        if self._kind != h5s.SEL_HYPERSLABS:
            return bool(self._kind != h5s.SEL_NONE)
        for axis, (first, last) in zip(region, self._bounds, strict=False):
            if axis[0] > last or axis[-1] < first:
                return False
        return bool(_count_within(self._space, region))

    def needs(self, region: Region, shape: Shape) -> Iterator[tuple[str, str, int]]:
        """The file and dataset of each source of a region, and how many values it must give."""
        axis, whole = self._endless_axis, regions.whole(shape)
        if axis is None:
            yield *self._names(0), self._space.get_select_npoints()
        elif self.series:
            starts, strides, counts, blocks = self._space.get_regular_hyperslab()
            first, last = ((region[axis][end] - starts[axis]) // strides[axis] for end in (0, -1))
            count = math.prod(n for n in counts + blocks if n != h5s.UNLIMITED)
            yield from ((*self._names(number), count) for number in range(max(0, first), last + 1))
        else:
            so_far = (*whole[:axis], range(region[axis][-1] + 1), *whole[axis + 1 :])
            yield *self._names(0), _count_within(self._space, so_far)

    def _names(self, number: int) -> tuple[str, str]:
        file, dataset = (
            "%".join(part.replace("%b", str(number)) for part in name.split("%%"))
            for name in (self.file, self.dataset)
        )
        return file, dataset

    def supplied_by(self, shape: Shape) -> int:
        """How many of the values that it takes lie within a source of this shape."""
        if shape not in self._supplied:
            taken = self._taken()
            count = math.prod(shape)
            if count and taken.get_select_type() == h5s.SEL_HYPERSLABS:
                is_alike = len(taken.shape) == len(shape)
                count = _count_within(taken, regions.whole(shape)) if is_alike else 0
            self._supplied[shape] = count
        return self._supplied[shape]

    @property
    def extent(self) -> str:
        return f"[{', '.join(f'{first}:{last + 1}' for first, last in self._bounds) or '...'}]"


def _count_within(space: Any, region: Region) -> int:
    shared = space.copy()
    select(shared, region, h5s.SELECT_AND)
    return int(shared.get_select_npoints())


def select(space: Any, region: Region, operation: int = h5s.SELECT_SET) -> None:
    starts = tuple(axis.start for axis in region)
    steps = tuple(axis.step if len(axis) > 1 else 1 for axis in region)
    space.select_hyperslab(starts, tuple(map(len, region)), steps, op=operation)


def mappings(creation: Any) -> list[Mapping]:
    found = []
    for index in range(creation.get_virtual_count()):
        progress.advance(0)
        found.append(Mapping(creation, index))
    return found


def _touching(candidates: list[Mapping], region: Region) -> list[Mapping]:
    return [mapping for mapping in candidates if mapping.touches(region)]


def file_count(region: Region, needed: list[Mapping]) -> int:
    series = [(region[axis], pitch) for axis, pitch in filter(None, (m.series for m in needed))]
    numbered = sum(min(len(span), (span[-1] - span[0]) // pitch + 2) for span, pitch in series)
    return numbered + len({mapping.file for mapping in needed if not mapping.series})


class Fault(NamedTuple):
    """A source of a virtual dataset that does not give its values."""

    extent: str
    file: str
    dataset: str
    why: str

    @property
    def source(self) -> str:
        return self.dataset if self.file == "." else f"{self.file}:{self.dataset}"


class VirtualSources:
    """Looks for each source when it is first needed."""

    def __init__(self, place: Place, creation: Any, resolver: Resolver) -> None:
        self.mappings = mappings(creation)
        self._file, self._identity = place.file, resolver.identity(place)
        self._resolver = resolver
        self._shape: Shape = place.id.shape or ()
        self._found: dict[tuple[Hashable, str, str], Shape | str] = {}  # a shape, or a fault

    def pieces(self, region: Region) -> Iterator[tuple[Region, int]]:
        """Cut a region so that each piece needs few files, and say how many."""
        pending = [(region, _touching(self.mappings, region))]
        while pending:
            piece, needed = pending.pop()
            progress.advance(0)
            count = file_count(piece, needed)
            if count <= MAX_OPEN_SOURCES or regions.count_of(piece) == 1:
                yield piece, count
                continue
            cuts = (
                [(half, _touching(needed, half)) for half in regions.halves(piece, axis)]
                for axis, span in enumerate(piece)
                if len(span) > 1
            )
            pending += min(cuts, key=lambda cut: sum(file_count(*half) for half in cut))

    def problem(self, region: Region | None = None) -> str:
        """Which sources of a region, or of the whole dataset, cannot be read."""
        faults = [
            f"{fault.extent} comes from {fault.source}, {fault.why}"
            for fault in self.faults(region)
        ]
        if not faults:
            return ""
        return (
            f"this virtual dataset lacks {counted(len(faults), 'source')}: "
            f"{listed(faults, most=3)}. Restore what is missing, or read another slice."
        )

    def faults(self, region: Region | None = None) -> Iterator[Fault]:
        region = regions.whole(self._shape) if region is None else region
        return self._faults(self._file, self.mappings, region, self._shape, (self._identity,))

    def _faults(
        self,
        file: OpenFile,
        candidates: list[Mapping],
        region: Region,
        shape: Shape,
        owners: tuple[Hashable, ...],
    ) -> Iterator[Fault]:
        is_circle = owners[-1] in owners[:-1] or len(owners) > _MAX_DEPTH
        for mapping in _touching(candidates, region) if regions.count_of(region) else ():
            for name, path, count in mapping.needs(region, shape):
                key = owners[-1], name, path
                if not is_circle and key not in self._found:
                    progress.advance(0)
                    self._found[key] = self._look_for(file, name, path, owners)
                found = "which leads round in a circle" if is_circle else self._found[key]
                if not isinstance(found, str) and mapping.supplied_by(found) < count:
                    found = f"which is too small, at {shape_text(found)}"
                if isinstance(found, str):
                    yield Fault(mapping.extent, name, path, found)

    def _look_for(
        self, file: OpenFile, name: str, path: str, owners: tuple[Hashable, ...]
    ) -> Shape | str:
        try:
            if name != ".":
                found = locate_file(name, file, "HDF5_VDS_PREFIX")
                if found is None:
                    return f"and {PureWindowsPath(name).name} is missing"
                file = self._resolver.other_file(found)
            if file.is_remote:
                return "whose file is at a URL"
            if not file.is_native:
                return "whose file is truncated or being written"
            source = self._resolver.open_in(file, path)
            if not isinstance(source.id, h5d.DatasetID):
                return "which is no dataset"
            creation, shape = source.id.get_create_plist(), source.id.shape
            if shape is None:
                return "which has no values"
            size = math.prod(shape) * source.id.get_type().get_size()
            if problem := external_problem(source.file, creation, size):
                return f"but {problem.partition('. ')[0]}"
            inner = mappings(creation) if creation.get_layout() == h5d.VIRTUAL else []
            owners = (*owners, self._resolver.identity(source))
            if any(self._faults(source.file, inner, regions.whole(shape), shape, owners)):
                return "which is virtual too and lacks a source"
        except NotFoundError:
            return "which does not exist"
        except (ReadError, *HDF5_ERRORS):
            return "which cannot be opened"
        return tuple(shape)
