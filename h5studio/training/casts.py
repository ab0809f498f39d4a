"""Turning what a caller hands over into an array, without losing anything."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core.errors import RefusedError, reason
from h5studio.core.numpy_types import numpy_dtype
from h5studio.core.records import DataType, Family


def as_array(rows: Any, to: DataType | None = None) -> NDArray[Any]:
    """Arrays, tensors, numbers, text and lists of those; for a compound type, tuples too."""
    ragged = to is not None and to.family is Family.RAGGED
    if to and to.fields and isinstance(rows, tuple | list) and rows:
        records = [rows] if isinstance(rows, tuple) else rows
        if all(isinstance(each, tuple) and len(each) == len(to.fields) for each in records):
            table = _from_tuples(records, to)
            return table.reshape(()) if isinstance(rows, tuple) else table
    if type(rows) is np.ndarray and not ragged and rows.dtype.kind != "O":
        return rows
    torch = sys.modules.get("torch")
    if torch and isinstance(rows, torch.Tensor):
        rows = _from_tensor(rows, torch)
    elif torch and isinstance(rows, list | tuple) and any(map(torch.is_tensor, rows)):
        rows = [as_array(row) for row in rows]
    if isinstance(rows, np.ma.MaskedArray) and np.ma.is_masked(rows):
        raise RefusedError("some values are masked", advice="Choose their value with `filled`")
    if ragged:
        return _sequences(rows)
    try:
        array = np.asarray(rows)
    except ValueError:
        raise RefusedError("the rows differ in length", advice="Pad them to one shape") from None
    except (TypeError, RuntimeError) as error:
        raise RefusedError(f"the rows are no array ({reason(error)})") from None
    if array.dtype.kind in "SU" and not isinstance(rows, np.ndarray):
        return np.array(rows, object)  # NumPy's own strings drop trailing zero bytes
    if array.dtype.kind == "O" and all(np.isreal(v) is True and np.isscalar(v) for v in array.flat):
        numbers = np.array(array.tolist()).reshape(array.shape)
        return _unrounded(array, numbers) if numbers.dtype.kind in "biuf" else array
    return _unrounded(rows, array) if isinstance(rows, list | tuple) else array


def _unrounded(given: Any, array: NDArray[Any]) -> NDArray[Any]:
    """NumPy makes floats of integers from 2**63 on beside smaller ones, and of any among floats."""
    if array.dtype != np.float64 or not (np.abs(array) >= 2**53).any():
        return array
    integers = [int(v) for v in np.array(given, object).flat if isinstance(v, int | np.integer)]
    if len(integers) == array.size and min(integers) >= 0:
        return np.array(integers, np.uint64).reshape(array.shape)
    for integer in integers:
        if int(float(integer)) != integer:
            raise RefusedError(
                f"no one type holds {integer} and the other values exactly",
                advice="Give a NumPy array of the type that you want",
            )
    return array


def _from_tensor(tensor: Any, torch: Any) -> NDArray[Any]:
    if tensor.device.type != "cpu" or tensor.layout != torch.strided:
        raise RefusedError(
            f"the tensor is on {tensor.device}, with the layout {tensor.layout}",
            advice="Hand over a dense tensor on the CPU: tensor.cpu()",
        )
    name = str(tensor.dtype).removeprefix("torch.")
    try:
        if name.startswith(("bfloat16", "float8")):
            bits = torch.int16 if tensor.element_size() == 2 else torch.int8
            return np.asarray(tensor.detach().view(bits).numpy()).view(numpy_dtype(name))
        return np.asarray(tensor.numpy(force=True))
    except (TypeError, RuntimeError):
        raise RefusedError(f"NumPy has no {name}", advice="Convert it: tensor.float()") from None


def _from_tuples(records: list[tuple[Any, ...]], to: DataType) -> NDArray[Any]:
    columns = {
        name: as_array([record[place] for record in records], field)
        for place, (name, field) in enumerate(to.fields)
    }
    table = np.empty(len(records), [(name, c.dtype, c.shape[1:]) for name, c in columns.items()])
    for name, column in columns.items():
        table[name] = column
    return table


def _sequences(rows: Any) -> NDArray[Any]:
    if isinstance(rows, np.ndarray) and rows.dtype.kind == "O":
        return rows
    is_many = isinstance(rows, list | tuple) or np.ndim(rows) > 1
    if is_many and all(isinstance(row, bytes | list | tuple | np.ndarray) for row in rows):
        return np.fromiter(rows, object, len(rows))
    return np.fromiter([rows], object, 1).reshape(())
