"""Writing a list of tensors as a new HDF5 file, one bounded block at a time."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from h5studio.core import paths
from h5studio.core.attribute_names import TYPE_MARK
from h5studio.core.numpy_types import is_extra
from h5studio.core.output_values import OutputTensor
from h5studio.core.records import Attribute
from h5studio.core.text import encode
from h5studio.hdf5.clone.files import create_file

TREE_RULE = (
    "In HDF5 a dataset cannot have children, so what lies below a tensor moves into a group of "
    'the same name with "_" added. A step named "." and a zero byte become "_".'
)


def tree_paths(tensors: Iterable[str]) -> dict[str, str]:
    """New paths for those that HDF5 cannot hold, by `TREE_RULE`. No two end up equal."""
    datasets = dict.fromkeys(tensors)
    taken = set()
    for path in datasets:
        while path not in taken:
            taken.add(path)
            path = paths.parent(path)

    def place(parent: str, path: str, is_free: bool) -> str:
        name = "_" if paths.name(path) == "." else paths.name(path).replace("\0", "_")
        new = paths.join(parent, name)
        if new != path or not is_free:
            while new in taken:
                new += "_"
            taken.add(new)
        return new

    groups, renamed = {paths.ROOT: paths.ROOT}, {}
    for path in datasets:
        above = [paths.parent(path)]
        while above[-1] not in groups:
            above.append(paths.parent(above[-1]))
        for group in reversed(above[:-1]):
            groups[group] = place(groups[paths.parent(group)], group, group not in datasets)
        if (new := place(groups[paths.parent(path)], path, True)) != path:
            renamed[path] = new
    return renamed


def write_hdf5(
    file: Path,
    tensors: Sequence[OutputTensor],
    attributes: Mapping[str, Sequence[Attribute]] | None = None,
) -> None:
    """The paths must form a tree. A path in `attributes` that is no tensor becomes a group."""
    with create_file(file) as h5:
        for tensor in tensors:
            _write_tensor(h5, tensor)
        for path, items in (attributes or {}).items():
            holder = h5[encode(path)] if _exists(h5, path) else h5.create_group(encode(path))
            write_attributes(holder, items)


def write_attributes(holder: Any, items: Iterable[Attribute]) -> None:
    """Those that the object has already, and those that could not be read, are passed over."""
    for item in items:
        if item.value is not None and not h5py.h5a.exists(holder.id, _attribute_name(item.name)):
            _write_attribute(holder, item)


def _exists(h5: Any, path: str) -> bool:
    try:
        h5py.h5o.open(h5.id, encode(path))
    except (KeyError, UnicodeDecodeError):
        return False
    return True


def _attribute_name(name: str) -> bytes:
    return encode(name.replace("\0", "_") or "_")[:60_000]


def _write_tensor(h5: Any, tensor: OutputTensor) -> None:
    # HDF5's strings end at a zero byte, so text that has one is kept as sequences of bytes.
    is_binary = tensor.dtype.kind == "O" and any(
        b"\0" in text for block in tensor.blocks() for text in block.flat
    )
    stored = h5py.vlen_dtype(np.uint8) if is_binary else stored_dtype(tensor.dtype)
    dataset = h5.create_dataset(None, tensor.shape, stored)
    links = h5py.h5p.create(h5py.h5p.LINK_CREATE)
    links.set_create_intermediate_group(True)
    links.set_char_encoding(h5py.h5t.CSET_ASCII if tensor.path.isascii() else h5py.h5t.CSET_UTF8)
    h5py.h5o.link(dataset.id, h5.id, encode(tensor.path), lcpl=links)
    if is_extra(tensor.dtype):
        dataset.attrs[TYPE_MARK] = tensor.dtype.name
    at = 0
    for block in tensor.flat_blocks(tensor.dtype):
        _write_run(dataset, (), at, _byte_rows(block) if is_binary else stored_values(block))
        at += block.size


def _byte_rows(texts: NDArray[Any]) -> NDArray[Any]:
    rows = np.empty(len(texts), h5py.vlen_dtype(np.uint8))
    for index, text in enumerate(texts):
        rows[index] = np.frombuffer(text, np.uint8)
    return rows


def _write_run(dataset: Any, outer: tuple[int, ...], start: int, values: NDArray[Any]) -> None:
    """Write consecutive elements of `dataset[outer]`: whole rows, then the ends within theirs."""
    shape = dataset.shape
    inner = shape[len(outer) + 1 :]
    row_size = math.prod(inner)
    while len(values):
        row, within = divmod(start, row_size)
        rows = 0 if within else len(values) // row_size
        count = rows * row_size or min(len(values), row_size - within)
        if rows:
            space = dataset.id.get_space()
            if shape:
                origin = (*outer, row, *(0 for _ in inner))
                space.select_hyperslab(origin, (*(1 for _ in outer), rows, *inner))
            memory = h5py.h5s.create_simple((*(1 for _ in outer), rows, *inner))
            dataset.id.write(memory, space, values[:count])
        else:
            _write_run(dataset, (*outer, row), within, values[:count])
        start, values = start + count, values[count:]


def stored_dtype(dtype: np.dtype[Any]) -> Any:
    """The type in which h5py can store values that a source gave in this one."""
    if dtype.names is not None:
        return np.dtype([(name, stored_dtype(dtype[name])) for name in dtype.names])
    if dtype.subdtype is not None:
        return np.dtype((stored_dtype(dtype.base), dtype.shape))
    if is_extra(dtype):
        return np.dtype(f"V{dtype.itemsize}")
    if dtype.kind in "UO" and h5py.check_vlen_dtype(dtype) is None:
        return h5py.string_dtype("utf-8", max(1, dtype.itemsize) if dtype.kind == "U" else None)
    return h5py.opaque_dtype(dtype) if dtype.kind in "mM" else dtype


def stored_values(values: NDArray[Any]) -> NDArray[Any]:
    stored: np.dtype[Any] = stored_dtype(values.dtype)
    if values.dtype.names is not None:
        joined = np.empty(values.shape, stored)
        for name in values.dtype.names:
            joined[name] = stored_values(values[name])
        return joined
    if values.dtype.kind == "U":
        return np.asarray(np.strings.encode(values, "utf-8", "surrogatepass"), stored).view(stored)
    return values.astype(stored) if values.dtype.kind == "O" else values.view(stored)


def _write_attribute(holder: Any, item: Attribute) -> None:
    value = encode(item.value) if isinstance(item.value, str) else item.value
    if isinstance(value, bytes):
        values = np.array(np.void(value)) if b"\0" in value else np.array(value, object)
    else:
        values = np.asarray(value)
        if values.dtype.kind == "O" and any(type(v) is bytes and b"\0" in v for v in values.flat):
            values = _byte_rows(values.ravel()).reshape(values.shape)
    stored = stored_values(values)
    holder.attrs.create(_attribute_name(item.name), stored, dtype=stored_dtype(values.dtype))
