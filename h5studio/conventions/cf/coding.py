"""How a variable's numbers are stored: packing, missing values, valid ranges and signs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.conventions.cf.times import NANOSECONDS, Change, Clock, reduced
from h5studio.conventions.cf.variables import text
from h5studio.conventions.decoding import MalformedError
from h5studio.core.errors import RefusedError
from h5studio.core.records import Family, Node

MARKERS = ("_FillValue", "missing_value")
LIMITS = ("valid_min", "valid_max", "valid_range")
CODING = (*MARKERS, *LIMITS, "scale_factor", "add_offset", "_Unsigned")

# What netCDF leaves where nothing was written. Bytes have too few values to give one up.
_DEFAULT_FILLS = {
    "int16": -32767,
    "uint16": 65535,
    "int32": -2147483647,
    "uint32": 4294967295,
    "int64": -9223372036854775806,
    "uint64": 18446744073709551614,
    "float32": 9.969209968386869e36,
    "float64": 9.969209968386869e36,
}
_EXACT_UP_TO = 2**53
_NOT_A_TIME = -(2**63)  # as xarray stores it, with no attribute to say so
_MEANING = ("standard_name", "flag_values", "flag_masks", "flag_meanings", "positive")
_SPELLINGS = {"kelvin": "K", "degK": "K", "degree_north": "degrees_north", "Celsius": "degC"}

Values = NDArray[Any]


def is_number(node: Node) -> bool:
    is_plain = node.type is not None and node.type.family in (Family.FLOAT, Family.INTEGER)
    return is_plain and node.dtype in (*_DEFAULT_FILLS, "int8", "uint8", "float16")


@dataclass(frozen=True)
class Coding:
    """Markers and limits are stored values, as `unsigned` gives those."""

    stored: np.dtype[Any]
    meant: np.dtype[Any]  # unsigned, where the variable says so
    real: np.dtype[Any]  # the float type of its physical values
    markers: tuple[Any, ...] = ()  # without NaN
    marks_nan: bool = False
    is_marked: bool = False  # by attributes of its own, not only by the default fill value
    low: Any = None
    high: Any = None
    scale: float = 1.0
    offset: float = 0.0

    @classmethod
    def of(cls, node: Node, attrs: Mapping[str, Any]) -> "Coding":
        stored = meant = np.dtype(node.dtype)
        if stored.kind == "i" and text(attrs.get("_Unsigned")).lower() == "true":
            meant = np.dtype(f"u{stored.itemsize}")

        def numbers(name: str, count: int | None) -> Values:
            found = np.ravel(attrs[name] if name in attrs else np.zeros(0, stored))
            if found.dtype.kind not in "iuf" or (name in attrs and count not in (None, len(found))):
                what = "a pair of numbers" if count == 2 else "a number"
                raise MalformedError(f"its {name} is not {what}", advice="Correct that attribute")
            return found

        def as_stored(name: str, count: int | None) -> list[Any]:
            """One that the type cannot hold counts for nothing, as in netCDF's own reader."""
            given = numbers(name, count)
            with np.errstate(all="ignore"):
                cast = given.astype(stored)
            fits = (cast == given) | (cast.view(meant) == given) | (stored.kind == "f")
            return [*cast.view(meant)] if fits.all() else []

        markers = [marker for name in MARKERS for marker in as_stored(name, None)]
        ends = as_stored("valid_range", 2)
        low, high = ends or [next(iter(as_stored(name, 1)), None) for name in LIMITS[:2]]
        is_marked = bool(markers) or low is not None or high is not None
        if "_FillValue" not in attrs and stored == meant and stored.name in _DEFAULT_FILLS:
            markers.append(stored.type(_DEFAULT_FILLS[stored.name]))
        scale, offset = numbers("scale_factor", 1), numbers("add_offset", 1)
        if not (np.isfinite([*scale, *offset]).all() and scale.all()):
            raise MalformedError("its packing is zero or not finite", advice="Correct it")
        real = np.result_type(meant, *(each.dtype for each in (scale, offset) if len(each)))
        numbered = tuple(dict.fromkeys(marker for marker in markers if not np.isnan(marker)))
        return cls(
            stored,
            meant,
            real if real.kind == "f" else np.dtype(float),
            numbered,
            bool(np.isnan(markers).any()),
            is_marked,
            low,
            high,
            float(scale[0]) if len(scale) else 1.0,
            float(offset[0]) if len(offset) else 0.0,
        )

    @property
    def is_packed(self) -> bool:
        return (self.scale, self.offset) != (1, 0)

    @property
    def is_whole(self) -> bool:
        return self.stored.kind != "f" and not self.is_packed

    def unsigned(self, stored: Values) -> Values:
        return np.asarray(stored).astype(self.stored, copy=False).view(self.meant)

    def missing(self, stored: Values) -> Values:
        values = self.unsigned(stored)
        gone = np.isnan(values) if self.marks_nan else np.zeros(values.shape, bool)
        for marker in self.markers:
            gone |= values == marker
        if self.low is not None:
            gone |= values < self.low
        if self.high is not None:
            gone |= values > self.high
        return np.asarray(gone)

    def unpacked(self, stored: Values) -> Values:
        values = self.unsigned(stored).astype(self.real, copy=False)
        with np.errstate(over="ignore", invalid="ignore"):
            return np.asarray(values * self.scale + self.offset) if self.is_packed else values

    def decoded(self, stored: Values) -> Values:
        return np.where(self.missing(stored), np.nan, self.unpacked(stored))

    def encoded(self, values: Values) -> Values:
        """The nearest stored values. NaN is missing."""
        values = np.asarray(values, float)
        gone = np.isnan(values)
        with np.errstate(all="ignore"):
            packed = (values - self.offset) / self.scale
            if self.meant.kind == "f":
                stored = packed.astype(self.stored)
                is_held = np.isfinite(stored) == np.isfinite(values)
            else:
                whole, limits = np.rint(packed), np.iinfo(self.meant)
                is_held = (whole >= limits.min) & (whole <= limits.max)
                is_held &= (np.abs(whole) <= _EXACT_UP_TO) & (self.is_packed | (whole == packed))
                stored = np.where(is_held, whole, 0).astype(self.meant).view(self.stored)
        _require(values, gone | is_held, f"does not fit {self.title}")
        _require(values, gone | ~self.missing(stored), "would be read as a missing value")
        if not gone.any() or self.marks_nan:
            return np.asarray(stored)
        if self.meant.kind == "f" and not (self.is_marked and self.markers):
            return np.asarray(stored)
        if not (self.markers and self.is_marked):
            advice = "Give the variable a missing_value first"
            raise RefusedError("it has no marker for a missing value", advice=advice)
        return np.where(gone, np.asarray(self.markers[0]).view(self.stored), stored)

    @property
    def title(self) -> str:
        packing = f" in steps of {self.scale:g} from {self.offset:g}" * self.is_packed
        return f"its storage as {self.meant.name}{packing}"


def _require(values: Values, is_right: Values, fault: str) -> None:
    if not np.all(is_right):
        problem = f"the value {values[~np.asarray(is_right)].flat[0]:.15g} {fault}"
        raise RefusedError(problem, advice="Give other values, or store the variable unpacked")


def clock_of(attrs: Mapping[str, Any]) -> Clock | None:
    return Clock.of(text(attrs.get("units")), text(attrs.get("calendar")))


def unit_change(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> Change | None:
    """From their units to ours, as `Clock.change_to` gives it. Refuses another quantity."""
    for name in _MEANING:
        both = [np.ravel(attrs[name]).tolist() for attrs in (ours, theirs) if name in attrs]
        if len(both) == 2 and both[0] != both[1]:
            raise RefusedError(f"its {name} is not the other's", advice="Choose other data")
    to, of = clock_of(ours), clock_of(theirs)
    if to and of:
        return None if to == of else of.change_to(to)
    units = [text(attrs.get("units")) for attrs in (theirs, ours)]
    if len({*units}) > 1 and NANOSECONDS.keys() >= {*units}:
        return reduced(NANOSECONDS[units[0]], 0, NANOSECONDS[units[1]])
    if len({_SPELLINGS.get(each, each) for each in units}) > 1:
        have, want = (each or "not given" for each in units)
        raise RefusedError(
            f"its units are {have}, and the other's are {want}",
            advice="Choose data of the same quantity, or convert it first",
        )
    return None


def physical(coding: Coding, change: Change | None, stored: Values) -> Values:
    """As float64, in the units that `change` leads to."""
    if coding.stored.kind != "f" and coding.stored.itemsize == 8:
        is_exact = np.abs(coding.unsigned(stored)) <= _EXACT_UP_TO
        _require(np.asarray(stored), is_exact | coding.missing(stored), "is too long to convert")
    values = coding.decoded(stored).astype(float)
    if not change:
        return values
    is_time = np.asarray(stored) != _NOT_A_TIME
    values = np.where(is_time, (values * change[0] + change[1]) / change[2], np.nan)
    _require(np.asarray(stored), ~(np.abs(values) > _EXACT_UP_TO), "is too long to convert")
    return values


def converter(to: Coding, of: Coding, change: Change | None) -> Callable[[Values], Values] | None:
    """What gives stored values their form in `to`, or refuses. None if they have it."""
    return None if to == of and not change else partial(_converted, to, of, change)


def _converted(to: Coding, of: Coding, change: Change | None, stored: Values) -> Values:
    if change and to.is_whole and of.is_whole:
        return _recounted(to, of, change, stored)
    values = physical(of, change, stored)
    result = to.encoded(values)
    # A date must stay exact. Unpacking rounds, so other values need only agree that far.
    precision = np.finfo(float if change or not to.is_packed else to.real).eps
    is_kept = np.isclose(to.decoded(result), values, 4 * precision, 0, equal_nan=True)
    _require(values, is_kept, f"would be rounded by {to.title}")
    return result


def _recounted(to: Coding, of: Coding, change: Change, stored: Values) -> Values:
    """In Python's integers, since floats cannot count a year's nanoseconds."""
    gone, given = of.missing(stored), of.unsigned(stored)
    scaled = given.astype(object) * change[0] + change[1]
    is_time, limits = ~gone & (given != _NOT_A_TIME), np.iinfo(to.meant)
    whole = np.where(is_time, scaled // change[2], np.where(gone, 0, given))
    is_held = (whole >= limits.min) & (whole <= limits.max) & ~(is_time & (scaled % change[2] != 0))
    if not is_held.all():
        raise RefusedError(
            f"the time {given[~is_held].flat[0]} does not fit the other's units and {to.title}",
            advice="Concatenate the files, which can store it in another way",
        )
    result = whole.astype(to.meant).view(to.stored)
    _require(given, ~(is_time & to.missing(result)), "would be read as a missing value")
    return np.where(gone, to.encoded(np.array([np.nan])), result) if gone.any() else result
