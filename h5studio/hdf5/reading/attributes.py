"""Reading attributes, and the dimension labels and scales that are kept in them."""

from contextlib import suppress
from typing import Any

import numpy as np
from h5py import h5, h5a, h5p

from h5studio.core import progress
from h5studio.core.errors import ReadError
from h5studio.core.records import Attribute, Axis, DataType, Family, Reference
from h5studio.core.text import decode, natural_key
from h5studio.hdf5.reading import types
from h5studio.hdf5.reading.files import HDF5_ERRORS
from h5studio.hdf5.reading.links import Place

_UNKNOWN = DataType("unknown", Family.OPAQUE, 0)


def read_all(place: Place, resolve: types.Resolve) -> list[Attribute]:
    """In creation order where that is tracked, else in natural order."""
    if not h5a.get_num_attrs(place.id):
        return []
    names: list[bytes] = []
    is_tracked = False
    if hasattr(place.id, "get_create_plist"):
        is_tracked = place.id.get_create_plist().get_attr_creation_order() & h5p.CRT_ORDER_TRACKED
    h5a.iterate(
        place.id, names.append, index_type=h5.INDEX_CRT_ORDER if is_tracked else h5.INDEX_NAME
    )
    if not is_tracked:
        names.sort(key=lambda name: natural_key(decode(name)))
    return [read_one(place, name, resolve) for name in names]


def read_one(place: Place, name: bytes, resolve: types.Resolve) -> Attribute:
    progress.advance(0)
    described, shape = _UNKNOWN, None
    try:
        stored = h5a.open(place.id, name)
        reading = types.reading(stored.get_type())
        described, shape = reading.type, stored.shape
        if shape is None or reading.problem:
            return Attribute(decode(name), None, described, shape, reading.problem)
        filled = np.zeros(shape, reading.dtype)
        if filled.size:
            stored.read(filled, reading.memory)
        return Attribute(decode(name), reading.values(filled, resolve)[()], described, shape)
    except HDF5_ERRORS as error:
        problem, advice = place.file.explain(error, "it cannot be read")
        explanation = ReadError(problem, advice=advice).explanation
        return Attribute(decode(name), None, described, shape, explanation)


def marked_type(dataset: Any) -> str:
    """The `dtype` attribute, with which Keras says what an opaque type holds."""
    with suppress(*HDF5_ERRORS):
        if h5a.exists(dataset, b"dtype"):
            stored = h5a.open(dataset, b"dtype")
            reading = types.reading(stored.get_type())
            if reading.type.family is Family.TEXT and stored.shape in ((), (1,)):
                filled = np.zeros(stored.shape, reading.dtype)
                stored.read(filled, reading.memory)
                return decode(filled.item())
    return ""


def axes(place: Place, rank: int, resolve: types.Resolve) -> tuple[Axis, ...]:
    """Read by hand, because HDF5's own functions trust these attributes and crash on bad ones."""

    def per_axis(name: bytes) -> list[Any]:
        value = read_one(place, name, resolve).value if h5a.exists(place.id, name) else None
        fits = isinstance(value, np.ndarray) and value.shape == (rank,)
        return list(value) if fits else [None] * rank  # type: ignore[arg-type]

    return tuple(
        Axis(
            decode(label) if isinstance(label, bytes) else "",
            tuple(s.path for s in np.ravel(scales) if isinstance(s, Reference) and s.path),
        )
        for label, scales in zip(
            per_axis(b"DIMENSION_LABELS"), per_axis(b"DIMENSION_LIST"), strict=True
        )
    )
