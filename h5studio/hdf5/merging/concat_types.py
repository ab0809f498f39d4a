"""One type that holds the values of several without loss, and converting to it."""

from collections.abc import Sequence
from typing import Any

import h5py
import numpy as np

from h5studio.core.errors import RefusedError

Dtype = np.dtype[Any]


def common_type(types: Sequence[Dtype]) -> Dtype:
    first = types[0]
    if all(type.names for type in types):
        return _common_record(types)
    if any(type.subdtype for type in types):
        if len({type.shape for type in types}) > 1:
            raise RefusedError("its elements are arrays of different shapes")
        return np.dtype((common_type([type.base for type in types]), first.shape))
    texts = [h5py.check_string_dtype(type) for type in types]
    if all(texts):
        lengths = [text.length for text in texts]
        encoding = "utf-8" if any(text.encoding == "utf-8" for text in texts) else "ascii"
        wide: Dtype = h5py.string_dtype(encoding, None if None in lengths else max(lengths))
        return wide
    enums = [h5py.check_enum_dtype(type) for type in types]
    if all(enums):
        return _common_enum(types, enums)
    if any(h5py.check_ref_dtype(type) for type in types):
        raise RefusedError("it holds references, and its type differs between the files")
    if not any(enums) and not any(texts):
        if all(type.kind in "iufc" for type in types):
            return _common_number(types)
        if all(type == first and type.metadata == first.metadata for type in types):
            return first
    raise _incompatible(types)


def _incompatible(types: Sequence[Dtype]) -> RefusedError:
    def name(type: Dtype) -> str:
        if h5py.check_string_dtype(type):
            return "text"
        if h5py.check_enum_dtype(type):
            return "enum"
        ragged = h5py.check_vlen_dtype(type)
        return "compound" if type.names else f"ragged {ragged}" if ragged else type.name

    return RefusedError(
        f"no type holds {' and '.join(dict.fromkeys(map(name, types)))} without loss"
    )


def _common_number(types: Sequence[Dtype]) -> Dtype:
    if len(set(types)) == 1:
        return types[0]
    wide = np.result_type(*types)
    # NumPy calls int64 to float64 safe, although it rounds.
    bits = np.finfo(wide).nmant + 1 if wide.kind in "fc" else 64
    if any(type.kind in "iu" and 8 * type.itemsize > bits for type in types):
        raise _incompatible(types)
    return wide


def _common_record(types: Sequence[Dtype]) -> Dtype:
    names = types[0].names or ()
    for type in types:
        if odd := sorted(set(names) ^ set(type.names or ())):
            raise RefusedError(f'not all files have the field "{odd[0]}"')
    fields = []
    for name in names:
        try:
            fields.append((name, common_type([type[name] for type in types])))
        except RefusedError as error:
            raise RefusedError(f'field "{name}": {error.problem}') from None
    return np.dtype(fields)


def _common_enum(types: Sequence[Dtype], enums: Sequence[dict[str, int]]) -> Dtype:
    """Names carry the meaning. A name keeps its first code, unless another name has that."""
    codes: dict[str, int] = {}
    for enum in enums:
        for name, code in enum.items():
            if name not in codes:
                codes[name] = max(codes.values()) + 1 if code in codes.values() else code
    needed = [np.min_scalar_type(code) for code in codes.values()]
    base = _common_number([np.dtype(type.str) for type in types])
    if not all(np.iinfo(base).min <= code <= np.iinfo(base).max for code in codes.values()):
        base = _common_number([base, *needed])
    united: Dtype = h5py.enum_dtype(codes, basetype=base)
    return united
