"""Finding the datasets that a repack changes, and saying how."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from h5studio.core import paths, progress
from h5studio.core.errors import NotFoundError, ReadError, RefusedError, blamed_on, reason
from h5studio.core.records import Shape
from h5studio.core.rows import MaxShape, growable_axes
from h5studio.core.text import counted, decode, encode, listed, shape_text
from h5studio.hdf5.clone.datasets import lossy_filters
from h5studio.hdf5.parts.header import RESERVED_GROUP
from h5studio.hdf5.reading.files import open_file
from h5studio.hdf5.reading.filters import pipeline
from h5studio.hdf5.reading.links import address_of
from h5studio.hdf5.reading.types import describe
from h5studio.hdf5.repacking import changes as repack_changes
from h5studio.hdf5.repacking.changes import Change
from h5studio.hdf5.repacking.options import Options
from h5studio.hdf5.repacking.rechunking import Rounding, written_count

_MOST_TABLE_ROWS = 200


@dataclass(frozen=True, slots=True)
class Chosen:
    path: str
    change: Change | None
    itemsize: int  # of the old type
    was_chunked: bool
    stored_bytes: int
    plain_bytes: int  # with the new type


@dataclass
class RepackTargets:
    changes: dict[int, Change] = field(default_factory=dict)  # by the dataset's address
    chosen: list[Chosen] = field(default_factory=list)  # those whose values can be compressed
    new_limits: dict[str, MaxShape] = field(default_factory=dict)  # by path
    retyped: dict[str, np.dtype[Any]] = field(default_factory=dict)  # by path
    rows: list[tuple[str, ...]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, address: int, path: str, dataset: h5py.Dataset, change: Change | None) -> None:
        if change:
            self.changes[address] = change
            if change.maxshape != dataset.maxshape:
                self.new_limits[path] = change.maxshape
            if change.floats:
                self.retyped[path] = change.floats
                _require_fill_fits(dataset, change.floats)
            if len(self.rows) < _MOST_TABLE_ROWS:
                self.rows.append(_table_row(path, dataset, change))
        if dataset.shape and repack_changes.is_plain(dataset):
            itemsize, stored = dataset.id.get_type().get_size(), dataset.id.get_storage_size()
            plain = written_count(dataset) * (change.itemsize if change else itemsize)
            self.chosen.append(Chosen(path, change, itemsize, bool(dataset.chunks), stored, plain))


def _datasets(source: h5py.File, file: Path, tops: Sequence[str]) -> dict[int, str]:
    """The path of each dataset at or below `tops`, by its address."""
    found: dict[int, str] = {}
    for top in map(paths.normalize, tops or [paths.ROOT]):
        progress.working_on(file, top)
        start = source.get(encode(top))
        if start is None:
            raise NotFoundError("there is no such object", file=file, path=top, advice="Check it")
        if start.id.fileno != source.id.fileno:
            raise RefusedError(
                "this lies in another file", file=file, path=top, advice="Repack that file"
            )
        if isinstance(start, h5py.Dataset):
            found.setdefault(address_of(start.id), top)
        elif isinstance(start, h5py.Group):
            for name in _names_below(start):
                if isinstance(member := h5py.h5o.open(start.id, name), h5py.h5d.DatasetID):
                    found.setdefault(address_of(member), paths.join(top, decode(name)))
    return found


def _names_below(group: h5py.Group) -> list[bytes]:
    names: list[bytes] = []

    def add(name: bytes) -> None:
        names.append(name)
        progress.advance()

    h5py.h5o.visit(group.id, add)
    return names


def find_changes(file: Path, options: Options) -> RepackTargets:
    found, ranks = RepackTargets(), set()
    kept: dict[str, list[str]] = {}
    progress.begin("Looking at the datasets", unit="objects")
    try:
        with open_file(file, even_if_unclosed=True) as source:
            if RESERVED_GROUP in source:
                raise RefusedError(
                    "this is a part of a split file, and a repacked part could not be merged",
                    file=file,
                    advice="Merge the parts, then repack the result",
                )
            for address, path in _datasets(source, file, options.only).items():
                progress.working_on(file, path)
                with blamed_on(file, path):
                    dataset = source[encode(path)]
                    if why := repack_changes.obstacle(dataset):
                        kept.setdefault(f"Left as stored, because {why}", []).append(path)
                        continue
                    change = repack_changes.change_for(dataset, options)
                    ranks.add(len(dataset.shape or ()))
                    for remark in _remarks(dataset, change, options):
                        kept.setdefault(remark, []).append(path)
                    found.add(address, path, dataset, change)
    except (OSError, RuntimeError, KeyError, ValueError) as error:
        raise ReadError(
            f"its objects cannot all be read ({reason(error)})",
            file=file,
            advice="See what is damaged with `h5studio ls`",
        ) from None
    _require_ranks(file, options, ranks)
    found.notes = [f"{remark}: {listed(names)}." for remark, names in kept.items()]
    if len(found.changes) > len(found.rows):
        found.notes.insert(0, f"The table shows the first {len(found.rows)} datasets.")
    return found


def _remarks(dataset: h5py.Dataset, change: Change | None, options: Options) -> Iterator[str]:
    rank = len(dataset.shape or ())
    if rank and isinstance(options.chunks, tuple) and rank != len(options.chunks):
        yield "The chunk shape is not applied where it has the wrong number of axes"
    if rank and options.axis is not None and not -rank <= options.axis < rank:
        yield f"Rows stay on their usual axis where there is no axis {options.axis}"
    is_asked = options.compression and options.compression.name != "none"
    if rank and is_asked and not repack_changes.is_plain(dataset):
        yield "Variable-length values and references cannot be compressed"
    if options.floats and not (change and change.floats):
        kind = dataset.id.get_type().get_class()
        if kind in (h5py.h5t.OPAQUE, h5py.h5t.COMPOUND, h5py.h5t.ARRAY, h5py.h5t.VLEN):
            yield "Compound, complex, array, ragged and opaque types keep their width"


def _require_ranks(file: Path, options: Options, ranks: set[int]) -> None:
    if isinstance(options.chunks, tuple) and len(options.chunks) not in ranks:
        axes = counted(len(options.chunks), "axis", "axes")
        raise RefusedError(
            f"the chunk shape has {axes}, and no dataset does",
            file=file,
            advice="Give one length for each axis, or choose rows or auto",
        )
    if options.axis is not None and not any(-rank <= options.axis < rank for rank in ranks):
        raise RefusedError(
            f"no dataset has an axis {options.axis}", file=file, advice="Count from 0"
        )


def _require_fill_fits(dataset: h5py.Dataset, floats: np.dtype[Any]) -> None:
    if dataset.id.get_create_plist().fill_value_defined() == h5py.h5d.FILL_VALUE_USER_DEFINED:
        Rounding().convert(np.atleast_1d(dataset.fillvalue), floats, "the fill value")


def _table_row(path: str, dataset: h5py.Dataset, change: Change) -> tuple[str, ...]:
    def chunks(shape: Shape | None) -> str:
        return shape_text(shape) if shape else "none"

    def growth(maxshape: MaxShape) -> str:
        axes = growable_axes(dataset.shape, maxshape)
        return ", ".join(f"axis {axis}" for axis in axes) or "none"

    properties = dataset.id.get_create_plist()
    stages, lossy = pipeline(properties), lossy_filters(properties)
    filters = ", ".join(stage.label for stage in stages) or "none"
    new_filters = ", ".join(stage.label for stage in stages if stage.code not in lossy) or "none"
    if change.compression:
        keywords = change.filters(dataset) or {}
        steps = ["shuffle"] * bool(keywords.get("shuffle")) + [str(change.compression)]
        new_filters = ", ".join(steps + ["fletcher32"] * change.has_checksum)
    type_name = describe(dataset.id.get_type()).name
    pairs = [
        (chunks(dataset.chunks), chunks(change.chunks)),
        (filters, new_filters.removeprefix("none, ")),
        (type_name, change.floats.name if change.floats else type_name),
        (growth(dataset.maxshape), growth(change.maxshape)),
    ]
    return (path, *(old if old == new else f"{old} → {new}" for old, new in pairs))
