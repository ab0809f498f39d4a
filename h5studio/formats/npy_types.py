"""The types in which NumPy's formats can hold values without a pickle."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from h5studio.core import progress
from h5studio.core.numpy_types import is_extra
from h5studio.core.records import DataType, Family
from h5studio.core.slicing import unfolded
from h5studio.core.source import Source
from h5studio.formats.selected import Selected, UnfitError
from h5studio.formats.writing import ENUM_NAMES_LOST


def npy_element(source: Source, selected: Selected) -> tuple[np.dtype[Any], list[str]]:
    """As `Writer.element`."""
    dtype = selected.dtype(source)
    return npy_dtype(_fixed_dtype(source, selected, dtype)), _changes(selected, dtype)


def npy_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type that .npy stores these values in. float32 holds every short float exactly."""
    if dtype.names is not None:
        return np.dtype([(name, npy_dtype(dtype[name])) for name in dtype.names])
    if dtype.subdtype is not None:
        return np.dtype((npy_dtype(dtype.base), dtype.shape))
    return np.dtype(np.float32 if is_extra(dtype) else dtype.str)


def _fixed_dtype(source: Source, selected: Selected, dtype: np.dtype[Any]) -> np.dtype[Any]:
    """A type without Python objects, which only a pickle could hold.

    Text of variable length gets the width of its longest value, for which it is read through.
    """
    places = dict(_text_places(dtype, selected.type, ()))
    for block in selected.blocks(source) if places else ():
        for place in places:
            texts = block
            for field in place:
                texts = texts[field]
            if any(text.endswith(b"\0") for text in texts.flat):
                raise UnfitError("text that ends in a zero byte")
            places[place] = max(places[place], max(map(len, texts.flat), default=0))
        progress.advance(0)
    return _with_widths(dtype, places, ())


def _text_places(
    dtype: np.dtype[Any], kind: DataType, place: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], int]]:
    dtype, kind = dtype.base, unfolded((), kind)[1]
    if dtype.names is not None and dtype.hasobject:
        for name, (_, field) in zip(dtype.names, kind.fields, strict=True):
            yield from _text_places(dtype[name], field, (*place, name))
    elif dtype.hasobject and kind.family is Family.TEXT:
        yield place, 1
    elif dtype.hasobject:
        names = {Family.RAGGED: "rows of varying length", Family.REFERENCE: "references"}
        raise UnfitError(names.get(kind.family, f"{kind.name} values"))


def _with_widths(
    dtype: np.dtype[Any], widths: dict[tuple[str, ...], int], place: tuple[str, ...]
) -> np.dtype[Any]:
    if not dtype.hasobject:
        return dtype
    if dtype.subdtype is not None:
        return np.dtype((_with_widths(dtype.base, widths, place), dtype.shape))
    if dtype.names is None:
        return np.dtype(f"S{widths[place]}")
    return np.dtype(
        [(name, _with_widths(dtype[name], widths, (*place, name))) for name in dtype.names]
    )


def _leaf_types(kind: DataType) -> Iterator[DataType]:
    if kind.base:
        yield from _leaf_types(kind.base)
    elif not kind.fields:
        yield kind
    for _, field in kind.fields:
        yield from _leaf_types(field)


def _changes(selected: Selected, before: np.dtype[Any]) -> list[str]:
    """What NumPy's formats do to these values, none of which alters a number."""
    leaves = list(_leaf_types(selected.type))
    changes = [
        f"{leaf.name} is widened to float32, exactly"
        for leaf in leaves
        if leaf.name.startswith(("bfloat", "float8", "float6_", "float4"))
    ]
    if before.hasobject:
        changes.append("text is padded to one width")
    if any(leaf.family is Family.ENUM for leaf in leaves):
        changes.append(ENUM_NAMES_LOST)
    return list(dict.fromkeys(changes))
