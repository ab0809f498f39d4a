"""Working out a condition on columns of values. No integer is ever rounded to a float."""

import math
import operator
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core.conditions import Among, Condition, Constant, Logic, Name
from h5studio.core.errors import RefusedError
from h5studio.core.records import DataType
from h5studio.core.text import encode, listed, printable

Array = NDArray[Any]
Lookup = Callable[[Name], tuple[Array, DataType]]  # one value for each row, and their type

_SIGNS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_BEYOND_INTEGERS = Decimal(2**65)


def passes(condition: Condition, lookup: Lookup) -> Array:
    """A new array that says of each row whether it passes."""
    if isinstance(condition, Logic):
        first, *rest = condition.parts
        result = passes(first, lookup)
        for part in rest:
            join = np.logical_and if condition.word == "and" else np.logical_or
            join(result, passes(part, lookup), out=result)
        return ~result if condition.word == "not" else result
    name = condition if isinstance(condition, Name) else condition.name
    values, type = lookup(name)
    if isinstance(condition, Name):
        if values.dtype.kind not in "biu":
            advice = f"Compare it with something, as in {name} != 0"
            raise RefusedError(f"{name} is not true or false by itself", advice=advice)
        return np.asarray(values != 0)
    values = _plain(name, values, type)
    if isinstance(condition, Among):
        return _among(name, values, type, condition.constants)
    if not isinstance(condition.other, Name):
        return _against_constant(name, values, type, condition.sign, condition.other)
    others = _plain(condition.other, *lookup(condition.other))
    if len({"n" if (kind := a.dtype.kind) in "iuf" else kind for a in (values, others)}) > 1:
        raise RefusedError(
            f"{name} and {condition.other} hold different kinds of values",
            advice="Compare numbers with numbers, and text with text",
        )
    return _against_column(values, condition.sign, others)


def _plain(name: Name, values: Array, type: DataType) -> Array:
    """Integers, floats, times, or text as objects of bytes."""
    kind = values.dtype.kind
    if kind in "iuM":
        return values
    if kind in "SU" or (kind == "O" and type.family == "text"):
        texts = np.empty(len(values), object)
        texts[:] = [encode(text) if isinstance(text, str) else text for text in values.tolist()]
        return texts
    if kind == "b":
        return values.astype(np.uint8)
    if type.is_real:
        return values if kind == "f" and values.itemsize > 1 else values.astype(np.float32)
    fields = [f"{name.text}.{field}" for field, _ in type.fields]
    raise RefusedError(
        f"{name} holds values of the type {type.name}, which cannot be compared",
        advice=f"Name a field: {listed(fields)}" if fields else "Name numbers or text",
    )


def _among(name: Name, values: Array, type: DataType, constants: Sequence[Constant]) -> Array:
    result = np.zeros(len(values), bool)
    if values.dtype.kind == "O" and all(isinstance(each, str) for each in constants):
        wanted = {encode(str(each)) for each in constants}
        return np.fromiter((text in wanted for text in values), bool, len(values))
    distinct, places = values, np.arange(len(values))
    if len(constants) > 20 and values.dtype.kind != "O":
        distinct, places = np.unique(values, return_inverse=True)
        result = result[: len(distinct)]
    for constant in constants:
        result |= _against_constant(name, distinct, type, "==", constant)
    return result.take(places)


def _against_constant(
    name: Name, values: Array, type: DataType, sign: str, constant: Constant
) -> Array:
    kind, compare = values.dtype.kind, _SIGNS[sign]
    if isinstance(constant, str):
        return np.asarray(compare(values, _text_as(name, values, type, constant)), bool)
    if constant.is_nan() and kind != "O" and sign in ("==", "!="):
        return np.asarray(compare(np.isnan(values), True))
    if kind in "OM":
        advice = f'Put it in quotes: "{printable(constant, limit=30)}"'
        raise RefusedError(f"{name} holds no numbers, but is compared with one", advice=advice)
    if constant.is_nan():
        raise RefusedError("nothing is above or below NaN", advice=f"Write {name} is nan")
    near: Any
    if kind == "f":
        near, constant = _nearest(constant, values.dtype)
        exact = Decimal(float(near))
    else:
        constant = max(-_BEYOND_INTEGERS, min(constant, _BEYOND_INTEGERS))
        limits = np.iinfo(values.dtype)
        near = max(limits.min, min(math.floor(constant), limits.max))
        exact = Decimal(near)
    # No value of the type lies between the two, so only those equal to `near` are in doubt.
    return np.asarray(np.where(values == near, compare(exact, constant), compare(values, near)))


def _nearest(constant: Decimal, dtype: np.dtype[Any]) -> tuple[Any, Decimal]:
    """The closest float, and the number that is meant: 0.1 is the float32 that shows as 0.1."""
    with np.errstate(over="ignore", under="ignore"):
        near = dtype.type(str(constant) if dtype.itemsize > 8 else float(constant))
    is_whole = constant == constant.to_integral_value()
    is_written_whole = constant.as_tuple().exponent == 0
    is_shown_so = Decimal(str(near)) == constant or (dtype.itemsize >= 8 and not is_whole)
    is_meant = is_shown_so and not is_written_whole and np.isfinite(near)
    return near, Decimal(float(near)) if is_meant else constant


def _text_as(name: Name, values: Array, type: DataType, text: str) -> Any:
    shown = printable(text, limit=40)
    if values.dtype.kind == "O":
        return np.array(encode(text), object)
    if values.dtype.kind == "M":
        try:
            return np.datetime64(text)
        except ValueError:
            raise RefusedError(f'"{shown}" is not a date', advice='Write "2024-12-31"') from None
    if text in (labels := dict(type.enum)):
        return labels[text]
    raise RefusedError(
        f'{name} has no value "{shown}"' if labels else f'{name} holds numbers, not "{shown}"',
        advice=f"Choose from {listed([*labels], most=20)}"
        if labels
        else "Write a number, unquoted",
    )


def _against_column(values: Array, sign: str, others: Array) -> Array:
    compare, kinds = _SIGNS[sign], values.dtype.kind + others.dtype.kind
    if kinds in ("fi", "fu"):
        return _against_column(others, sign.translate(str.maketrans("<>", "><")), values)
    result = np.asarray(compare(values, others), bool)
    if kinds in ("if", "uf") and values.itemsize == 8:
        # Python compares an integer with a float exactly, where NumPy has rounded it.
        close = np.flatnonzero((values == others) & (np.abs(others.astype(float)) >= 2.0**53))
        result[close] = [*map(compare, values[close].tolist(), others[close].tolist())]
    return result
