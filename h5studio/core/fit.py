"""The one rule for whether values fit a stored type. Every way into a file asks `fit`."""

import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from h5studio.core.errors import RefusedError
from h5studio.core.numpy_types import is_extra, labels_of, numpy_dtype
from h5studio.core.records import DataType, Family, Padding
from h5studio.core.text import decode, encode, listed, printable

_TRUTHS = {"true": 1, "false": 0, "yes": 1, "no": 0}
_INFINITIES = {"∞": "inf", "+∞": "inf", "-∞": "-inf"}
_CODES = DataType("int64", Family.INTEGER, 8)


class MisfitError(RefusedError):
    fault: str = ""  # what is wrong with the value, without the value
    is_loss: bool = False  # whether `lossy` would let it pass


@dataclass(frozen=True, slots=True)
class _Rules:
    lossy: bool
    parse: bool


def fit(value: Any, type: DataType, *, lossy: bool = False, parse: bool = True) -> NDArray[Any]:
    """An array such as a `Source` gives for this type, or a refusal with the reason.

    A fraction goes to the nearest float. Only with `lossy` may a whole number change, a fraction
    become whole, a value become 0, or ASCII text take UTF-8. Nothing ever overflows or is cut.
    With `parse`, numbers may be given as text.
    """
    return _fit(value, type, _Rules(lossy, parse))


def _fit(value: Any, type: DataType, rules: _Rules) -> NDArray[Any]:
    return _FITTERS.get(type.family, _opaque)(value, type, rules)


def not_editable(type: DataType) -> RefusedError:
    return RefusedError(
        f"values of the type {type.name} cannot be edited",
        advice="They can be copied, moved and deleted as a whole",
    )


def dtype_of(type: DataType) -> np.dtype[Any]:
    if type.family is Family.COMPOUND:
        return np.dtype([(name, dtype_of(member)) for name, member in type.fields])
    if type.is_variable:
        return np.dtype(object)
    if type.family is Family.TEXT:
        return np.dtype(f"S{type.itemsize}")
    if type.base:
        return np.dtype((dtype_of(type.base), type.shape))
    if type.family not in _FITTERS:
        raise not_editable(type)
    dtype = numpy_dtype(type.name)
    return dtype.newbyteorder(">") if type.byte_order == ">" and not is_extra(dtype) else dtype


def as_given(value: Any) -> NDArray[Any]:
    """Lists keep their Python values, since NumPy would round large integers among floats."""
    try:
        return np.asarray(value, None if hasattr(value, "__array__") else object)
    except ValueError:
        raise _uneven() from None


def number(item: Any) -> Decimal:
    """The exact value of a real number, or of one written as text."""
    if isinstance(item, np.ndarray) and item.shape == ():
        item = item[()]
    if isinstance(item, complex | np.complexfloating):
        item = misfit(item, "is complex, and not a real number") if item.imag else item.real
    if isinstance(item, int | float | Decimal):
        return Decimal(item)
    if isinstance(item, np.generic) and (item.dtype.kind in "biuf" or is_extra(item.dtype)):
        return Decimal(item.item() if item.dtype.itemsize <= 8 else str(item))
    if isinstance(item, str | bytes):
        text = _plain(item)
        try:
            if not (value := Decimal(_INFINITIES.get(text, text))).is_snan():
                return value
        except InvalidOperation:
            pass
    if not isinstance(item, list | tuple | np.ndarray):
        misfit(item, "is not a number", "Write it like 12, -0.5 or 1e-3")
    raise _uneven()


def shown(item: Any) -> str:
    if isinstance(item, str | bytes):
        return f'"{printable(decode(item), limit=40)}"' if item else "an empty value"
    return printable(Decimal(item) if isinstance(item, int) else item, limit=40)


def misfit(item: Any, fault: str, advice: str = "", *, is_loss: bool = False) -> NoReturn:
    advice = advice or "Give a value that fits the stored type"
    error = MisfitError(f"{shown(item)} {fault}", advice=advice)
    error.fault, error.is_loss = fault, is_loss
    raise error


def _uneven() -> RefusedError:
    return RefusedError("the rows differ in length", advice="Give each the same number of values")


def _plain(text: str | bytes) -> str:
    """Digits of any width become ordinary ones. A power such as ² stays, and is refused."""
    wide = (unicodedata.normalize("NFKC", c) if c >= "\uff00" else c for c in decode(text))
    return "".join(wide).strip().replace("−", "-")


def _each(convert: Callable[[Any], Any], values: NDArray[Any], dtype: Any) -> NDArray[Any]:
    return np.fromiter(map(convert, values.flat), dtype, values.size).reshape(values.shape)


def _numbers(value: Any, type: DataType, rules: _Rules) -> NDArray[Any]:
    values = as_given(value)
    if values.dtype.kind in "biufc":
        return values
    if is_extra(values.dtype):
        return values.astype(np.float32)
    for item in () if rules.parse else values.flat:
        if isinstance(item, str | bytes):
            misfit(item, f"is text, and the type is {type.name}", "Convert it to numbers")
    return values


def _integers(
    value: Any, type: DataType, rules: _Rules, names: Mapping[str, int] | None = None
) -> NDArray[Any]:
    dtype = dtype_of(type)
    if isinstance(value, np.ndarray) and value.dtype == dtype:
        return value
    limits = np.iinfo(dtype)

    def whole(item: Any) -> int:
        if names and isinstance(item, str | bytes):
            text = decode(item).strip()
            for known in (names, {name.casefold(): code for name, code in names.items()}):
                if (code := known.get(text, known.get(text.casefold()))) is not None:
                    return code
            if not text.lstrip("-")[:1].isdigit():
                misfit(item, f"is none of {listed(list(names), most=12)}")
        exact = number(item)
        if not exact.is_finite():
            misfit(item, f"is not a whole number, and the type is {type.name}")
        near = exact.to_integral_value()
        if near != exact and not rules.lossy:
            fault = f"would be rounded in {type.name}, as it is not a whole number"
            misfit(item, fault, is_loss=True)
        if not limits.min <= near <= limits.max:
            misfit(near, f"does not fit {type.name}, which holds {limits.min:,} to {limits.max:,}")
        return int(near)

    values = _numbers(value, type, rules)
    if values.dtype.kind not in "biuf":
        return _each(whole, values, dtype)
    if values.dtype.kind == "f":
        given, values = values, np.asarray(np.rint(values))
        if (is_changed := values != given).any():
            whole(given[is_changed][0])
    if values.size and not (limits.min <= values.min().item() <= values.max().item() <= limits.max):
        whole(values.min())
        whole(values.max())
    return values.astype(dtype)


def _choices(value: Any, type: DataType, rules: _Rules) -> NDArray[Any]:
    names, given = dict(type.enum) or _TRUTHS, as_given(value)
    if given.dtype.kind == "b" and not type.enum:
        return given
    if type.enum and (theirs := labels_of(given.dtype).get("enum", names)) != names:
        # Values of another enum mean their names, not their codes.
        name_of = {code: name for name, code in theirs.items()}
        codes, places = np.unique(given, return_inverse=True)
        for code in set(codes.tolist()) - set(name_of):
            raise RefusedError(f"it holds the code {code}, which its enum does not name")
        named = fit([name_of[code] for code in codes.tolist()], type)
        return np.asarray(named[places]).reshape(given.shape)
    values = _integers(given, type.base or _CODES, rules, names)
    if strays := set(np.unique(values).tolist()) - set(names.values()):
        members = [f"{name} ({code})" for name, code in names.items()]
        misfit(min(strays), f"is none of {listed(members if type.enum else members[:2], most=12)}")
    return values.astype(dtype_of(type))


def _floats(value: Any, type: DataType, rules: _Rules) -> NDArray[Any]:
    dtype, is_complex = dtype_of(type), type.family is Family.COMPLEX
    if isinstance(value, np.ndarray) and value.dtype == dtype:
        return value
    wide = np.clongdouble if is_complex else np.longdouble if type.itemsize > 8 else np.float64

    def real(item: Any) -> Any:
        if isinstance(item, float):
            return item
        exact = number(item)
        near = float(exact)
        if exact.is_finite() and not np.isfinite(near):
            too_large(item, type)
        if exact and not near and not rules.lossy:
            _too_small(item, type)
        return np.longdouble(str(exact)) if wide is not np.float64 and exact.is_finite() else near

    def parts(item: Any) -> Any:
        try:
            if isinstance(item, str | bytes):
                item = _plain(item).replace(" ", "").replace("i)", "j)")
                item = item[:-1] + "j" if item.endswith("i") else item
            return complex(item) if "j" in str(item).lower() else real(item)
        except (TypeError, ValueError):
            misfit(item, "is not a complex number", "Write it like 1.5-2j")

    exact = given = _numbers(value, type, rules)
    if given.dtype.kind not in "biuf" + "c" * is_complex:
        exact = _each(parts if is_complex else real, given, wide)
    with np.errstate(all="ignore"):
        values = exact.astype(dtype)
        near = values.astype(np.float32) if is_extra(dtype) else values
        for part in (np.real, np.imag) if is_complex else (np.real,):
            old, new = part(exact), part(near)
            if not np.isfinite(new).all() or is_extra(dtype):
                is_lost = (np.isnan(old) != np.isnan(new)) | (np.isinf(old) != np.isinf(new))
                if is_lost.any():
                    too_large(given[is_lost][0], type)
            if not rules.lossy and (is_lost := (new == 0) & (old != 0)).any():
                _too_small(given[is_lost][0], type)
        if not rules.lossy and given.dtype.kind not in "bfc":
            _require_same_integers(given, exact.real, near.real, type)
    return values


def _require_same_integers(
    given: NDArray[Any], exact: NDArray[Any], near: NDArray[Any], type: DataType
) -> None:
    """What is given as an integer may be a count or an identifier, so it has no nearest value."""
    is_doubtful = (near != exact) | (np.abs(near.astype(np.float64)) >= 2.0**53)
    is_doubtful &= exact == np.rint(exact)
    for item, new in zip(given[is_doubtful], near[is_doubtful], strict=True):
        is_written = isinstance(item, str | bytes) and _plain(item).lstrip("+-").isdigit()
        if (is_written or isinstance(item, int | np.integer)) and number(item) != int(new):
            fault = f"would be rounded in {type.name}: it would become {int(new)}"
            misfit(item, fault, "If that is meant, write it with .0 at its end", is_loss=True)


def too_large(item: Any, type: DataType) -> NoReturn:
    import ml_dtypes

    largest = float(ml_dtypes.finfo(dtype_of(type)).max)  # type: ignore[no-untyped-call]
    misfit(item, f"does not fit {type.name}, whose largest value is {largest:.6g}")


def _too_small(item: Any, type: DataType) -> NoReturn:
    misfit(item, f"is too small for {type.name} and would become 0", is_loss=True)


def _texts(value: Any, type: DataType, rules: _Rules) -> NDArray[Any]:
    """Bytes are stored as they are, unless h5py's label on them says that they are UTF-8."""
    given, dtype = as_given(value), dtype_of(type)
    label = labels_of(given.dtype)
    is_utf8 = label.get("vlen") is str or label.get("h5py_encoding") == "utf-8"
    needs_ascii = type.encoding == "ascii" and not rules.lossy
    is_roomy = type.padding is Padding.NULL_PADDED and given.itemsize <= type.itemsize
    if given.dtype.kind == "S" and is_roomy and not (needs_ascii and is_utf8):
        return given.astype(dtype)
    room = type.itemsize - (type.padding is Padding.NULL_TERMINATED)

    def stored(item: Any) -> bytes:
        if not isinstance(item, str | bytes):
            misfit(item, f"is not text, and the type is {type.name}")
        try:
            raw = encode(item) if isinstance(item, str) else bytes(item)
        except UnicodeEncodeError:
            misfit(item, "is not valid Unicode")
        if needs_ascii and (is_utf8 or isinstance(item, str)) and not raw.isascii():
            misfit(item, "is not ASCII, which is how this text is stored", is_loss=True)
        if b"\0" in (raw[-1:] if type.padding is Padding.NULL_PADDED else raw):
            misfit(item, "holds zero bytes, at which HDF5 would cut it off")
        if type.padding is Padding.SPACE_PADDED and raw.endswith(b" "):
            misfit(item, "ends in a space, which is how this text is padded")
        if not type.is_variable and len(raw) > room:
            ending = ", as one more is kept for the closing zero" * (room < type.itemsize)
            misfit(item, f"is too long: it takes {len(raw):,} bytes of {room:,}{ending}")
        return raw

    return _each(stored, given, dtype)


def _opaque(value: Any, type: DataType, rules: _Rules) -> NDArray[Any]:
    """What has no meaning here can only be carried over as it is."""
    values = as_given(value)
    is_raw = values.dtype == f"V{type.itemsize}" and type.name.startswith("opaque")
    if not (is_raw or values.dtype.name == type.name):
        raise not_editable(type)
    return values


def _arrays(value: Any, type: DataType, rules: _Rules) -> NDArray[Any]:
    assert type.base
    values = _fit(value, type.base, rules)
    try:
        return np.broadcast_to(values, np.broadcast_shapes(values.shape, type.shape))
    except ValueError:
        problem = f"each element is an array of the shape {type.shape}, not {values.shape}"
        raise RefusedError(problem, advice="Give values of that shape") from None


def _rows(value: Any, type: DataType, rules: _Rules) -> NDArray[Any]:
    """Of a ragged type, whose element is the innermost list, or an item of an array of objects."""
    base = type.base
    assert base
    if isinstance(value, np.ndarray) and value.dtype.kind == "O":
        rows = np.empty(value.shape, object)
        for place, item in np.ndenumerate(value):
            item = np.frombuffer(item, np.uint8) if isinstance(item, bytes) else item
            if (row := _fit(item, base, rules)).ndim != 1:
                problem = f"a row of a ragged dataset has one axis, not {row.ndim}"
                raise RefusedError(problem, advice="Flatten it")
            rows[place] = row.copy()
        return rows
    if not base.is_real or is_extra(dtype_of(base)):
        raise not_editable(type)
    if not isinstance(value, list | tuple | np.ndarray) or getattr(value, "ndim", 1) == 0:
        value = [value]
    if len(value) and isinstance(value[0], list | tuple | np.ndarray):
        return _stacked([_rows(item, type, rules) for item in value])
    return _rows(np.fromiter([value], object, 1).reshape(()), type, rules)


def _records(value: Any, type: DataType, rules: _Rules) -> NDArray[Any]:
    """A record is a tuple, a mapping or a NumPy record. Lists of them make an array."""
    names = [name for name, _ in type.fields]
    shape: tuple[int, ...] = ()
    if isinstance(value, np.ndarray | np.void) and value.dtype.names:
        shape, value = value.shape, {name: value[name] for name in value.dtype.names}
    elif isinstance(value, list) and all(isinstance(v, list | tuple | Mapping) for v in value):
        each = [_records(item, type, rules) for item in value]
        return _stacked(each or [np.empty(0, dtype_of(type))])
    elif isinstance(value, list | tuple) and len(value) == len(names):
        value = dict(zip(names, value, strict=True))
    if not isinstance(value, Mapping) or set(value) != set(names):
        others = f", not {listed([*map(str, value)], most=12)}" if isinstance(value, dict) else ""
        raise RefusedError(
            f"each element has the fields {listed(names, most=12)}{others}",
            advice="Give a value for each, under its name",
        )
    columns = {}
    for name, member in type.fields:
        try:
            columns[name] = _fit(value[name], member, rules)
            if (found := columns[name].shape) not in (shape + member.shape, member.shape):
                raise RefusedError(f"it takes values of the shape {member.shape}, not {found}")
        except RefusedError as error:
            error.problem = f"in the field {name}, {error.problem}"
            raise
    records = np.zeros(shape, [(n, columns[n].dtype, member.shape) for n, member in type.fields])
    for name, column in columns.items():
        records[name][...] = column
    return records


def _stacked(rows: list[NDArray[Any]]) -> NDArray[Any]:
    if len({row.shape for row in rows}) > 1:
        raise _uneven()
    return np.stack(rows) if rows[0].size else rows[0]


_FITTERS: dict[Family, Callable[[Any, DataType, _Rules], NDArray[Any]]] = {
    Family.INTEGER: _integers,
    Family.BOOL: _choices,
    Family.ENUM: _choices,
    Family.FLOAT: _floats,
    Family.COMPLEX: _floats,
    Family.TEXT: _texts,
    Family.ARRAY: _arrays,
    Family.RAGGED: _rows,
    Family.COMPOUND: _records,
}
