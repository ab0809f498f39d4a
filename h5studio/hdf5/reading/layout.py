"""How a dataset lies on disk, as a `Storage` record."""

from contextlib import suppress
from typing import Any

import numpy as np
from h5py import h5d, h5s

from h5studio.core.records import Family, Storage
from h5studio.core.text import listed
from h5studio.hdf5.reading import external_values
from h5studio.hdf5.reading.dataset import Header
from h5studio.hdf5.reading.files import HDF5_ERRORS
from h5studio.hdf5.reading.value_reader import Values

_LAYOUTS = {h5d.COMPACT: "compact", h5d.CHUNKED: "chunked", h5d.VIRTUAL: "virtual"}


def storage(values: Values) -> Storage:
    header, dataset = values.header, values.place.id
    facts, warnings = [], [header.problem]
    if header.is_external:
        facts.append(("External files", listed(external_values.external_names(header.creation))))
    if values.sources:
        labels = dict.fromkeys(mapping.label for mapping in values.sources.mappings)
        facts.append(("Sources", listed(list(labels)) or "none"))
        warnings = [header.problem or values.sources.problem()]
    stored_bytes = values.stored_bytes
    if header.is_plain and stored_bytes:
        facts.append(("Offset in file", f"{dataset.get_offset():,}"))
    elif header.is_plain and header.size:
        facts.append(("Written", "never; every element is the fill value"))
    limits = None if header.shape is None else dataset.get_space().get_simple_extent_dims(True)
    return Storage(
        layout="external" if header.is_external else _LAYOUTS.get(header.layout, "contiguous"),
        stored_bytes=stored_bytes,
        chunks=header.chunks,
        maxshape=limits and tuple(None if limit == h5s.UNLIMITED else limit for limit in limits),
        filters=tuple(step.label for step in header.filters),
        fill=_fill_value(values),
        chunks_written=values.index.written if values.index else None,
        facts=tuple(facts),
        warnings=tuple(filter(None, warnings)),
    )


def _fill_value(values: Values) -> Any:
    """None where there is none, or h5py cannot give it."""
    header = values.header
    state = header.creation.fill_value_defined()
    with suppress(*HDF5_ERRORS):
        if state == h5d.FILL_VALUE_USER_DEFINED:
            return _chosen_fill_value(header)
        if state == h5d.FILL_VALUE_DEFAULT and not header.reading.dtype.hasobject:
            return values.finish(np.zeros(1, header.reading.dtype))[0]
    return None


def _chosen_fill_value(header: Header) -> Any:
    reading = header.reading
    if reading.type.family is Family.TEXT:
        # h5py hands out every string fill value through the variable-length type.
        filled = np.zeros(1, np.dtype(object, metadata={"vlen": bytes}))
    elif reading.finish or reading.dtype.hasobject or reading.dtype.shape:
        return None
    else:
        filled = np.zeros(1, reading.dtype)
    header.creation.get_fill_value(filled)
    return filled[0]
