"""Creating a dataset like another, exactly or with chosen changes."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5f, h5o, h5p, h5s, h5t, h5z

from h5studio.core import regions
from h5studio.core.records import Shape
from h5studio.core.text import encode
from h5studio.hdf5.clone import library, objects
from h5studio.hdf5.clone.elements import buffer_for, element_of
from h5studio.hdf5.clone.library import Filter
from h5studio.hdf5.clone.objects import NewName
from h5studio.hdf5.reading.chunk_index import chunks_of
from h5studio.hdf5.reading.types import reading

_BITSHUFFLE = 32008
_ALWAYS_LOSSY = {32013: "ZFP", 32017: "SZ", 32019: "JPEG", 32024: "SZ3", 32028: "SPERR"}
_MERGE_NAMED_TYPES = 0x40


@dataclass(frozen=True, kw_only=True)
class Rewrite:
    """How a dataset differs from its original. Whatever is None stays as it was."""

    shape: Shape | None = None
    maxshape: tuple[int | None, ...] | None = None
    dtype: np.dtype[Any] | None = None
    chunks: Shape | None = None
    filters: Mapping[str, Any] | None = None  # keywords of h5py's `create_dataset`
    fill: Callable[[h5py.Dataset], None] | None = None  # writes the values and reports progress


def copy_whole(source: Any, to: NewName, *, ties_type: bool = False) -> Any:
    """Let HDF5 copy a dataset or named type as it is stored, without its attributes.

    With `ties_type`, the copy is tied to the equal named type that the file already has.
    """
    options = _without_attributes(_MERGE_NAMED_TYPES if ties_type else 0)
    h5o.copy(source, b".", to.group, to.name, options, to.properties)
    return to.open()


def is_elsewhere(properties: Any) -> bool:
    """Whether a dataset's values lie in other datasets or in external files."""
    return bool(properties.get_layout() == h5d.VIRTUAL or properties.get_external_count())


def may_be_cached(file_id: Any, properties: Any) -> bool:
    """Whether a filtered dataset, open once for copying, may be open elsewhere in this process.

    `copy_whole` overruns a buffer when it meets a chunk that a reader has decoded and cached.
    """
    return bool(properties.get_nfilters() and h5f.get_obj_count(file_id, h5f.OBJ_DATASET) > 1)


@cache
def _without_attributes(flags: int) -> Any:
    properties = h5p.create(h5p.OBJECT_COPY)
    properties.set_copy_object(h5o.COPY_WITHOUT_ATTR_FLAG | flags)
    return properties


def create_twin(source: Any, type_id: Any, group: Any, properties: Any) -> Any | None:
    """An empty, nameless dataset stored exactly as `source` is. None if HDF5 will not make one.

    Creating a dataset lets each filter rewrite its parameters, after which the original's chunks
    may decode to garbage without any error. It also fails where a required filter is missing.
    """
    is_chunked = properties.get_layout() == h5d.CHUNKED
    if is_chunked and properties.get_chunk() == source.shape and not element_of(type_id).is_plain:
        _fill_lone_chunk(properties)
    pipeline = library.filters_of(properties)
    if any(number == _BITSHUFFLE for number, _, _ in pipeline):
        properties.remove_filter(h5z.FILTER_ALL)
        _add_filters(properties, pipeline)
    try:
        twin = h5d.create(group, None, type_id, source.get_space(), dcpl=properties)
    except library.FAILURES as error:
        if objects.is_failed_write(error):
            raise
        return None
    return twin if library.filters_of(twin.get_create_plist()) == pipeline else None


def _add_filters(properties: Any, pipeline: tuple[Filter, ...]) -> None:
    for number, flags, values in pipeline:
        # Bitshuffle puts its version and the element size in front of what it is given.
        properties.set_filter(number, flags, values[3:] if number == _BITSHUFFLE else values)


def remapped(source: Any, move: Callable[[bytes], bytes]) -> Any:
    """The properties of a virtual dataset, with its sources in the same file moved."""
    original = source.get_create_plist()
    mappings = virtual_sources(original)
    moved = [(file, move(path) if file == b"." else path) for file, path in mappings]
    if moved == mappings:
        return original
    properties = h5p.create(h5p.DATASET_CREATE)
    carry_fill(original, properties, source.get_type())
    for index, (file, path) in enumerate(moved):
        there, taken = original.get_virtual_vspace(index), original.get_virtual_srcspace(index)
        if taken.get_select_type() == h5s.SEL_ALL:
            # "All of it" is stored without a shape, but HDF5 wants the counts to agree.
            taken = h5s.create_simple((_values_per_source(there),))
        properties.set_virtual(there, file, path, taken)
    return properties


def _values_per_source(selection: Any) -> int:
    if selection.get_select_type() == h5s.SEL_HYPERSLABS and selection.is_regular_hyperslab():
        _, _, counts, block = selection.get_regular_hyperslab()
        # An unlimited count stands for a series of numbered sources.
        return int(math.prod([*block, *(count for count in counts if count != h5s.UNLIMITED)]))
    return int(selection.get_select_npoints())


def virtual_sources(properties: Any) -> list[tuple[bytes, bytes]]:
    """The file and dataset of each mapping. The file `.` is the dataset's own."""
    if properties.get_layout() != h5d.VIRTUAL:
        return []
    return [
        (encode(properties.get_virtual_filename(i)), encode(properties.get_virtual_dsetname(i)))
        for i in range(properties.get_virtual_count())
    ]


def create_changed(
    source: Any, type_id: Any, group: Any, change: Rewrite, properties: Any
) -> tuple[Any, list[str]]:
    """An empty, nameless dataset that holds its own values; and the lossy filters left off it."""
    original = source.get_create_plist()
    if change.dtype is not None:
        type_id = _retyped(type_id, change.dtype)
    shape = source.shape if change.shape is None else change.shape
    if not shape:
        return h5d.create(group, None, type_id, source.get_space(), dcpl=properties), []
    maxshape = _maxshape(source, shape, change)
    chunks = _chunks(original, shape, maxshape, type_id.get_size(), change)
    if chunks == maxshape:
        _fill_lone_chunk(properties)
    if chunks and change.filters:
        order = bool(properties.get_attr_creation_order())
        made = h5py.Group(group).create_dataset(
            None,
            shape,
            h5py.Datatype(type_id),
            chunks=chunks,
            maxshape=maxshape,
            dcpl=properties,
            track_order=order,
            **change.filters,
        )
        return made.id, []
    pipeline = library.filters_of(original) if chunks and change.filters is None else ()
    if chunks:
        properties.set_chunk(chunks)
        _add_filters(properties, tuple(step for step in pipeline if not _lossy_name(step)))
    elif shape != source.shape and not source.get_storage_size():
        properties.set_fill_time(h5d.FILL_TIME_ALLOC)  # so that it may stay unwritten
    limits = tuple(h5s.UNLIMITED if size is None else size for size in maxshape)
    made = h5d.create(group, None, type_id, h5s.create_simple(shape, limits), dcpl=properties)
    return made, [*lossy_filters(original).values()] if pipeline else []


def _retyped(old: Any, dtype: np.dtype[Any]) -> Any:
    """A field that stays as it is keeps its stored type, such as PyTables' bit field for a bool."""
    new = h5t.py_create(dtype, logical=True)
    if not new.get_class() == old.get_class() == h5t.COMPOUND:
        return new
    olds = {old.get_member_name(at): old.get_member_type(at) for at in range(old.get_nmembers())}
    mixed = h5t.create(h5t.COMPOUND, new.get_size())
    for at in range(new.get_nmembers()):
        name, member = new.get_member_name(at), new.get_member_type(at)
        was = olds.get(name, member)
        has_no_match = was.detect_class(h5t.BITFIELD) or was.detect_class(h5t.TIME)
        is_kept = has_no_match and reading(was).dtype == reading(member).dtype
        mixed.insert(name, new.get_member_offset(at), was if is_kept else member)
    return mixed


def _fill_lone_chunk(properties: Any) -> None:
    """In the newer formats HDF5 loses an uncached write to an only chunk that it need not fill."""
    if properties.get_fill_time() == h5d.FILL_TIME_NEVER:
        properties.set_fill_time(h5d.FILL_TIME_IFSET)


def _maxshape(source: Any, shape: Shape, change: Rewrite) -> tuple[int | None, ...]:
    if change.maxshape is not None:
        return change.maxshape
    limits = source.get_space().get_simple_extent_dims(True)
    return tuple(
        None if limit == h5s.UNLIMITED else size if limit == was else max(size, limit)
        for size, was, limit in zip(shape, source.shape, limits, strict=True)
    )


def _chunks(
    original: Any, shape: Shape, maxshape: tuple[int | None, ...], itemsize: int, change: Rewrite
) -> Shape | None:
    chunks = change.chunks or chunks_of(original)
    if chunks is None and (change.filters or maxshape != shape):
        chunks = regions.block_shape(tuple(size or 1024 for size in shape), itemsize, 1 << 18)
    if chunks is None or 0 in maxshape:
        return None if maxshape == shape else chunks
    return tuple(min(edge, limit or edge) for edge, limit in zip(chunks, maxshape, strict=True))


def lossy_filters(properties: Any) -> dict[int, str]:
    """The names, by number, of a dataset's filters that alter the values written through them."""
    return {step[0]: name for step in library.filters_of(properties) if (name := _lossy_name(step))}


def _lossy_name(step: Filter) -> str:
    number, _, values = step
    if number == h5z.FILTER_SCALEOFFSET and values[:2] != (h5z.SO_INT, h5z.SO_INT_MINBITS_DEFAULT):
        return "scale-offset"
    return _ALWAYS_LOSSY.get(number, "")


def carry_fill(original: Any, properties: Any, type_id: Any) -> None:
    properties.set_fill_time(original.get_fill_time())
    if original.fill_value_defined() == h5d.FILL_VALUE_USER_DEFINED:
        type_id = type_id.copy()
        with buffer_for(type_id, element_of(type_id), 1) as value:
            library.get_fill_value(original.id, type_id.id, value.ctypes.data)
            library.set_fill_value(properties.id, type_id.id, value.ctypes.data)
