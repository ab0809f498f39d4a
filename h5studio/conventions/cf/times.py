"""Units such as `days since 2001-01-01`, in any of CF's calendars."""

import warnings
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.conventions.decoding import MalformedError
from h5studio.core.errors import RefusedError

_ALIASES = {"": "standard", "gregorian": "standard", "365_day": "noleap", "366_day": "all_leap"}
_SECOND = timedelta(seconds=1)
_FIRST_GREGORIAN_YEAR = 1583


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

    def _seconds(self) -> float:
        steps = 1000 if self.units.lower().startswith("nano") else 1
        return float((self.date(steps) - self.date(0)) / _SECOND / steps)

    def change_to(self, other: "Clock") -> tuple[float, float, float]:
        """`(a, b, c)`, such that `(number * a + b) / c` is the same date on the other clock."""
        epoch = other.date(0)
        are_gregorian = {self.calendar, other.calendar} == {"standard", "proleptic_gregorian"}
        is_modern = min(epoch.year, self.date(0).year) >= _FIRST_GREGORIAN_YEAR
        if self.calendar != other.calendar and not (are_gregorian and is_modern):
            raise RefusedError(
                f"its calendar is {self.calendar}, and the other's is {other.calendar}",
                advice="Convert one of them first, as xarray's convert_calendar does",
            )
        return self._seconds(), (self.date(0, other.calendar) - epoch) / _SECOND, other._seconds()
