"""Units such as `days since 2001-01-01`, in any of CF's calendars."""

import math
import re
import warnings
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.conventions.decoding import MalformedError
from h5studio.core.errors import RefusedError

_ALIASES = {"": "standard", "gregorian": "standard", "365_day": "noleap", "366_day": "all_leap"}
_MICROSECOND = timedelta(microseconds=1)
_FIRST_GREGORIAN_YEAR = 1583
NANOSECONDS = {
    "days": 86_400 * 10**9,
    "hours": 3600 * 10**9,
    "minutes": 60 * 10**9,
    "seconds": 10**9,
    "milliseconds": 10**6,
    "microseconds": 1000,
    "nanoseconds": 1,
}

Change = tuple[int, ...]  # `(a, b, c)`, which turns a number into `(number * a + b) / c`


def reduced(*change: int) -> Change:
    return tuple(each // math.gcd(*change) for each in change)


@dataclass(frozen=True)
class Clock:
    units: str
    calendar: str

    @classmethod
    def of(cls, units: str, calendar: str) -> "Clock | None":
        """None for units that count no time from a date."""
        if " since " not in units.lower():
            return None
        return cls(units, _ALIASES.get(calendar.lower(), calendar.lower()))

    def date(self, number: float, calendar: str = "") -> Any:
        import cftime

        units = self.units
        if units.lower().startswith("nanosecond"):  # which xarray writes, and cftime lacks
            units, number = f"microseconds {units.split(None, 1)[1]}", number / 1000
        try:
            with warnings.catch_warnings(action="ignore"):
                return cftime.num2date(number, units, calendar or self.calendar)
        except (ValueError, OverflowError, TypeError, KeyError):
            problem = f'"{self.units}" gives no dates in the calendar {self.calendar}'
            raise MalformedError(problem, advice="Correct its units or calendar") from None

    def texts(self, numbers: NDArray[Any]) -> list[str]:
        return [self._text(number) for number in numbers.ravel().tolist()]

    def _text(self, number: float) -> str:
        try:
            return str(self.date(number).isoformat()) if np.isfinite(number) else "missing"
        except MalformedError:
            return "out of range"

    def _nanoseconds(self) -> int:
        steps = 1000 if self.units.lower().startswith("nano") else 1
        return int((self.date(steps) - self.date(0)) // _MICROSECOND) * 1000 // steps

    def _nanoseconds_of_epoch(self) -> int:
        """The digits that cftime leaves off."""
        found = re.search(r":\d+\.\d{6}(\d{1,3})", self.units)
        return int(found[1].ljust(3, "0")) if found else 0

    def change_to(self, other: "Clock") -> Change:
        """What gives the same date on the other clock."""
        epoch = other.date(0)
        are_gregorian = {self.calendar, other.calendar} == {"standard", "proleptic_gregorian"}
        is_modern = min(epoch.year, self.date(0).year) >= _FIRST_GREGORIAN_YEAR
        if self.calendar != other.calendar and not (are_gregorian and is_modern):
            raise RefusedError(
                f"its calendar is {self.calendar}, and the other's is {other.calendar}",
                advice="Convert one of them first, as xarray's convert_calendar does",
            )
        shift = (self.date(0, other.calendar) - epoch) // _MICROSECOND * 1000
        shift += self._nanoseconds_of_epoch() - other._nanoseconds_of_epoch()
        return reduced(self._nanoseconds(), shift, other._nanoseconds())
