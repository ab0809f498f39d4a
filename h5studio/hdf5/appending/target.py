"""A dataset as the target of an append: where its rows end, and which rows it will take."""

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np
from numpy.typing import NDArray

from h5studio.core import chunk_shapes, paths
from h5studio.core.amendments import AfterAppend
from h5studio.core.attribute_names import COLUMNS
from h5studio.core.errors import NotFoundError, RefusedError, blamed_on
from h5studio.core.fit import MisfitError, fit
from h5studio.core.numpy_types import is_extra, named_type, numpy_dtype
from h5studio.core.options import LOSSY, way_to
from h5studio.core.records import DataType, Family, Shape
from h5studio.core.rows import Filled, MaxShape, axis_within, growable_axes
from h5studio.core.text import counted, decode, encode, listed
from h5studio.hdf5.editing import stored_values as stored
from h5studio.hdf5.editing.limits import require_changeable
from h5studio.hdf5.parts.header import RESERVED_GROUP
from h5studio.hdf5.reading import types
from h5studio.hdf5.transactions.transaction import Transaction

ALLOW_LOSS = f"Convert the rows yourself, or allow that with {LOSSY}"

# The rows in use of a dataset, given the axis that was asked for.
FindFilled = Callable[[str, int | None], Filled | None]


@dataclass(frozen=True, slots=True)
class Target:
    path: str
    axis: int
    count: int  # of rows that hold data
    shape: Shape
    maxshape: MaxShape
    chunks: Shape | None
    type: DataType
    dtype: np.dtype[Any]  # of the values, as NumPy has them
    row_shape: Shape
    is_new: bool = False
    counter: str = ""  # its attribute that holds `count`
    follows: Filled | None = None  # where that of another dataset ends its rows early
    warning: str = ""
    columns: tuple[str, ...] = ()  # the names of a row's values, where it came from a table
    afterwards: tuple[AfterAppend, ...] = ()
    recode: Callable[[NDArray[Any]], NDArray[Any]] | None = None  # for bare arrays

    @classmethod
    def of(cls, dataset: h5py.Dataset, path: str, axis: int | None, find: FindFilled) -> Self:
        shape, maxshape = dataset.shape, dataset.maxshape
        if not shape:
            raise RefusedError("it has no axis to append along", advice="Choose another dataset")
        axis = None if axis is None else axis_within(axis, len(shape))
        found = find(path, axis)
        filled = None if found and found.follows else found
        if filled and axis not in (None, filled.axis):
            raise RefusedError(
                f"its {filled.attribute} counts along axis {filled.axis}, not {axis}",
                advice=f"Append along axis {filled.axis}",
            )
        if axis is None:
            axis = filled.axis if filled else _usual_axis(shape, maxshape)
        is_cut = found and found.follows and found.spare and found.axis == axis
        follows = found if is_cut else None
        end = filled or follows
        described, dtype = _value_type(dataset)
        return cls(
            path=path,
            axis=axis,
            count=end.count if end else shape[axis],
            shape=shape,
            maxshape=maxshape,
            chunks=dataset.chunks,
            type=described,
            dtype=dtype,
            row_shape=(*shape[:axis], *shape[axis + 1 :], *described.shape),
            counter=filled.attribute if filled else "",
            follows=follows,
            warning=filled.warning if filled else "",
            columns=column_names(dataset.attrs.get(COLUMNS)),
        )

    @classmethod
    def new(cls, path: str, first: NDArray[Any], axis: int | None, *, one_row: bool) -> Self:
        """An empty dataset for rows like `first`."""
        one_row = one_row or not first.ndim
        axis = axis_within(axis or 0, first.ndim + one_row)
        row = first.shape if one_row else first.shape[:axis] + first.shape[axis + 1 :]
        if 0 in row:
            raise RefusedError(f"a row of shape {row} holds nothing", advice="Check the axis")
        shape, maxshape = (*row[:axis], 0, *row[axis:]), (*row[:axis], None, *row[axis:])
        described, dtype = _new_type(first)
        chunks = chunk_shapes.for_rows(shape, maxshape, described.itemsize, axis)
        return cls(path, axis, 0, shape, maxshape, chunks, described, dtype, row, is_new=True)

    @property
    def row_bytes(self) -> int:
        return max(1, math.prod(self.row_shape) * self.dtype.base.itemsize)

    def is_one_row(self, shape: Shape, *, one_row: bool = False) -> bool:
        """Whether `shape` is that of one row or of several. Any other is refused."""
        if shape == self.row_shape:
            return True
        before, after = self.row_shape[: self.axis], self.row_shape[self.axis :]
        others = shape[: self.axis] + shape[self.axis + 1 :]
        if not one_row and len(shape) == len(self.row_shape) + 1 and others == self.row_shape:
            return False
        many = str((*before, "N", *after)).replace("'", "")
        raise RefusedError(
            f"the shape {shape} does not fit rows along axis {self.axis}",
            advice=f"Give {self.row_shape} for one row{f', or {many} for N rows' * (not one_row)}",
        )

    def rows(self, values: NDArray[Any], *, one_row: bool, lossy: bool) -> NDArray[Any]:
        """The values in the dataset's type, with their rows on axis 0."""
        is_one = self.is_one_row(values.shape, one_row=one_row)
        values = self.fitted(values, lossy=lossy)
        if is_one:
            return values[np.newaxis]
        return np.moveaxis(values, self.axis, 0) if self.axis else values

    def fitted(self, values: NDArray[Any], *, lossy: bool) -> NDArray[Any]:
        try:
            return fit(values, self.type, lossy=lossy, parse=False)
        except MisfitError as error:
            error.advice = ALLOW_LOSS if error.is_loss else error.advice
            raise

    def require_room(self, rows: int) -> None:
        limit = self.maxshape[self.axis]
        if limit is not None and rows > limit:
            raise RefusedError(
                f"it cannot grow past {counted(limit, 'row')} along axis {self.axis}, "
                f"and would need {rows:,}",
                advice="Make a growable copy with Repack: "
                + way_to(
                    window='in the Tools menu, with "Growth" set to Growable'
                    + f" and the axis to {self.axis}" * bool(self.axis),
                    command="h5studio repack FILE -o OUT --growable "
                    f"--axis {self.axis} --chunks rows",
                ),
            )


def find_targets(
    transaction: Transaction, datasets: Sequence[str], axes: Mapping[str, int], find: FindFilled
) -> dict[str, Target]:
    """The datasets that exist. The others can be made."""
    file = transaction.path
    if RESERVED_GROUP in transaction.file:
        raise RefusedError(
            "this is a part of a split file", file=file, advice="Merge the parts, then append"
        )
    targets = {}
    found: list[h5py.Dataset] = []
    for path in datasets:
        with blamed_on(file, path):
            try:
                dataset = transaction.locate(path)
            except NotFoundError:
                place_for(transaction, path)
                continue
            if not isinstance(dataset, h5py.Dataset):
                raise RefusedError("this is not a dataset", advice="Give the path of a dataset")
            if dataset in found:
                raise RefusedError("this dataset is named twice", advice="Name it once")
            require_changeable(dataset)
            found.append(dataset)
            targets[path] = Target.of(dataset, path, axes.get(path), find)
    return targets


def require_distinct(datasets: Sequence[str]) -> None:
    for number, path in enumerate(datasets):
        for other in datasets[:number]:
            if paths.is_within(path, other) or paths.is_within(other, path):
                raise RefusedError(
                    f"{other} and {path} cannot be two datasets", advice="Give each its own path"
                )


def require_in_step(file: Path, counts: Mapping[str, int], problem: str, advice: str) -> None:
    if len(set(counts.values())) > 1:
        each = [f"{counted(count, 'row')} for {path}" for path, count in counts.items()]
        raise RefusedError(f"{problem}: {listed(each)}", file=file, advice=advice)


def place_for(transaction: Transaction, path: str) -> tuple[h5py.Group, str]:
    """The nearest existing group above a missing dataset, and the rest of its path."""
    parent = path
    while True:
        child, parent = parent, paths.parent(parent)
        with contextlib.suppress(NotFoundError):
            group = transaction.locate(parent)
            break
    if not isinstance(group, h5py.Group):
        raise RefusedError(f"{parent} is not a group", advice="Choose another path")
    if group.id.links.exists(encode(paths.name(child))):
        raise RefusedError(f"{child} is a broken link", advice="Delete it, or choose another path")
    return group, path.removeprefix(parent).lstrip("/")


def column_names(value: Any) -> tuple[str, ...]:
    names = np.ravel(value).tolist()
    return tuple(map(decode, names)) if all(isinstance(n, bytes | str) for n in names) else ()


def _usual_axis(shape: Shape, maxshape: MaxShape) -> int:
    growable = growable_axes(shape, maxshape)
    if len(growable) > 1 and growable[0]:
        raise RefusedError(
            f"axes {listed([str(axis) for axis in growable])} can all grow",
            advice="Say which axis holds the rows",
        )
    return growable[0] if growable else 0


def _value_type(dataset: h5py.Dataset) -> tuple[DataType, np.dtype[Any]]:
    reading = stored.type_of(dataset).reading
    described = reading.type
    if described.family is Family.FLOAT and reading.finish:
        return described, numpy_dtype(described.name)
    if reading.problem or not all(map(_is_plain, described.parts())):
        kind = ", ".join(filter(None, [described.name, described.detail]))
        raise RefusedError(
            f"rows of its type ({kind}) cannot be appended safely", advice="Choose another dataset"
        )
    return described, reading.dtype


def _is_plain(described: DataType) -> bool:
    """Whether a NumPy array holds just the values that the stored type does."""
    is_odd = described.family is Family.REFERENCE or described.has_odd_bits
    return not (is_odd or described.name.startswith(("bfloat", "float8")))


def _new_type(first: NDArray[Any]) -> tuple[DataType, np.dtype[Any]]:
    if is_extra(first.dtype):
        described = named_type(first.dtype.name)
        if types.describe(h5py.h5t.py_create(f"V{described.itemsize}"), described.name).is_real:
            return described, first.dtype
    else:
        with contextlib.suppress(TypeError, ValueError):
            dtype = _storable(first)
            return types.describe(h5py.h5t.py_create(dtype, logical=True)), dtype
    raise RefusedError(
        f"HDF5 has no type for these {first.dtype.name} values", advice="Give numbers or text"
    )


def _storable(values: NDArray[Any]) -> np.dtype[Any]:
    dtype = values.dtype
    if dtype.names:
        return np.dtype([(n, _storable(values[n]), dtype[n].shape) for n in dtype.names])
    if dtype.kind in "UT" or (
        dtype == "O" and all(isinstance(v, str | bytes) for v in values.flat)
    ):
        dtype = h5py.string_dtype()
    elif dtype.kind == "O":
        dtype = h5py.vlen_dtype(np.result_type(*{row.dtype for row in map(_sequence, values.flat)}))
    elif dtype.kind in "Mm":
        dtype = h5py.opaque_dtype(dtype)
    return dtype


def _sequence(row: Any) -> NDArray[Any]:
    array = np.asarray(row)
    if array.ndim != 1 or array.dtype.kind not in "biufc":
        raise TypeError(row)
    return array
