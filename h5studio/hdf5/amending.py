"""Making a convention's amendments in a file that is open for writing."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import h5py
import numpy as np

from h5studio.core import progress, regions
from h5studio.core.amendments import Amendments, LengthOf, Written
from h5studio.core.source import Source
from h5studio.core.text import encode
from h5studio.hdf5.clone import Rewrite
from h5studio.hdf5.clone.value_copy import spaces
from h5studio.hdf5.editing.stored_values import type_of


def amend(h5: h5py.File, amendments: Amendments, inputs: Sequence[Source] = ()) -> None:
    """A dataset that is there already is replaced. A clone does better to use `rewrite_as`."""
    for path in sorted(amendments.removed):
        if encode(path) in h5:
            del h5[encode(path)]
    for path, written in amendments.datasets.items():
        _replace(h5, encode(path), written, inputs)
    for (path, name), value in amendments.attributes.items():
        if (holder := h5.get(encode(path))) is None:
            continue
        if isinstance(value, LengthOf):
            set_count(holder, name, h5[encode(value.path)].shape[value.axis])
        elif isinstance(value, dict):
            records = np.asarray(holder.attrs[name])
            for field, values in value.items():
                records[field] = values
            holder.attrs.modify(name, records)
        elif value is None:
            holder.attrs.pop(name, None)
        elif type(value) is int and name in holder.attrs:
            set_count(holder, name, value)
        else:
            holder.attrs[name] = value


def rewrite_as(written: Written, inputs: Sequence[Source]) -> Rewrite:
    return Rewrite(shape=written.shape, dtype=_dtype(written), fill=partial(fill, written, inputs))


def set_count(holder: Any, name: str, count: int) -> None:
    """Keep the attribute's type and shape for as long as they can hold the count."""
    attribute = holder.attrs.get_id(name) if name in holder.attrs else None
    if attribute and attribute.dtype.kind in "iuf":
        with np.errstate(over="ignore"):
            value = np.full(attribute.shape, count).astype(attribute.dtype)
        if value.item() == count:
            attribute.write(value)
            return
    del attribute
    holder.attrs[name] = np.int64(count)


def _dtype(written: Written) -> Any:
    if written.dtype is None:
        return None
    dtype = np.dtype(written.dtype)
    return h5py.string_dtype() if dtype.kind == "O" and not dtype.metadata else dtype


def _replace(h5: h5py.File, path: bytes, written: Written, inputs: Sequence[Source]) -> None:
    old, dtype, layout = h5.get(path), _dtype(written), {}
    if old is not None:
        dtype = old.dtype if dtype is None else dtype
        if old.chunks and len(old.chunks) == len(written.shape):
            layout = {name: getattr(old, name) for name in ("chunks", "compression", "shuffle")}
            layout["maxshape"] = (None,) * len(written.shape)
            if layout["compression"] not in (None, "gzip", "lzf"):
                layout["compression"] = "gzip"
        del h5[path]
    new = h5.create_dataset(path, written.shape, dtype, **layout)
    for name in () if old is None else old.attrs:
        new.attrs.create(name, old.attrs[name], dtype=old.attrs.get_id(name).dtype)
    fill(written, inputs, new)


def fill(written: Written, inputs: Sequence[Source], dataset: h5py.Dataset) -> None:
    # h5py cannot write all of these, and cuts text that fills its size.
    stored = type_of(dataset)
    kinds = (h5py.h5t.COMPOUND, h5py.h5t.VLEN, h5py.h5t.TIME, h5py.h5t.BITFIELD)
    is_special = stored.id.get_class() in kinds and not stored.described.holds_references
    for block in written.blocks(inputs):
        if block.values.size and (is_special or block.values.dtype.kind == "S"):
            selections = spaces(dataset.id, block.region)
            dataset.id.write(*selections, stored.to_memory(block.values), stored.writing)
        elif block.values.size:
            dataset[regions.as_slices(block.region)] = block.values
        progress.advance(block.values.nbytes)
