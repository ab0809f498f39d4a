"""The columns of a frame as people read them: dates, labels and text."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from h5studio.conventions.frames import (
    TEXT,
    Array,
    Frame,
    as_text,
    labelled,
    objects,
    require_codes,
    runs,
)
from h5studio.conventions.pandas import pickled
from h5studio.conventions.pandas.convention import FRAME_ATTRIBUTES
from h5studio.core.errors import blamed_on
from h5studio.core.numpy_types import data_type
from h5studio.core.records import Attribute, Node
from h5studio.core.source import Source
from h5studio.core.text import encode

if TYPE_CHECKING:
    from h5studio.conventions.pandas.layout import Column, Layout

_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_PERIODS = {"YearEnd": "Y", "MonthEnd": "M", "Day": "D", "Hour": "h", "Minute": "m", "Second": "s"}
_NO_TIME = np.iinfo(np.int64).min
_FIRST_DAY = np.datetime64("0000-12-31")
_SAMPLE = 1000
_TRIED_CELLS = 100_000


class _PandasFrame(Frame):
    def attribute(self, stored: Attribute) -> Attribute:
        """pandas's own pickles, which cannot be edited, are spelled out."""
        value = pickled.attribute(stored.value)
        is_pickle = isinstance(stored.value, bytes) and not isinstance(value, str)
        if not (is_pickle and FRAME_ATTRIBUTES.fullmatch(stored.name)):
            return stored
        return replace(stored, value=encode(pickled.shown(value)), type=data_type(TEXT))


def decoded_frame(source: Source, node: Node, layout: Layout) -> Frame:
    columns = (*layout.index, *layout.columns)
    readers = [_Reader(source, column) for column in columns]

    def read_columns(rows: range) -> Iterator[Array]:
        blocks: dict[str, Array] = {}
        with blamed_on(source.file, node.path):
            for each in readers:
                yield each.shown(each.column.read(source, rows, blocks))

    note = f"A pandas {layout.kind}: its index, then its values."
    if any(column.zone for column in columns):
        note += " Times that have a zone are given in UTC."
    if any(each.column.meaning == "period" and each.dtype != TEXT for each in readers):
        note += " Its periods are given as pandas numbers them."
    types = [(each.column.name, each.dtype) for each in readers]
    frame = _PandasFrame(source, node, note, layout.count, types, read_columns)
    if layout.count * len(columns) <= _TRIED_CELLS:  # so that a malformed one falls back at once
        for each in readers:
            if each.column.meaning in ("object", "category"):
                each.shown(each.column.whole(source))
    return frame


def texts_of(source: Source, column: Column) -> Array:
    return as_text(_Reader(source, column).shown(column.whole(source)))


class _Reader:
    def __init__(self, source: Source, column: Column) -> None:
        self._source, self.column = source, column
        self._labels: Array | None = None
        self._unit = ""
        self._period = _PERIODS.get(column.detail.partition("(")[0], "")
        self.dtype: np.dtype[Any] = TEXT
        if column.meaning == "bool":
            self.dtype = np.dtype(bool)
        elif column.meaning == "number" or (column.meaning == "period" and not self._period):
            self.dtype = column.dtype.newbyteorder("=")
        elif column.labels and column.labels.meaning == "number" and not column.field:
            codes = (column.read(source, rows, {}) for rows in runs(column.count, 8))
            if all(each.min() >= 0 for each in codes):  # a level of numbers, without gaps
                self.dtype, self._labels = column.labels.dtype, column.labels.whole(source)

    def shown(self, stored: Array) -> Array:
        column = self.column
        if self.dtype != TEXT:
            if self._labels is not None:
                require_codes(stored, len(self._labels))
                stored = self._labels[stored]
            return stored.astype(self.dtype, copy=False)
        if column.labels:
            if self._labels is None:
                self._labels = texts_of(self._source, column.labels)
            return labelled(self._labels, stored)
        if column.meaning == "object":
            return objects(pickled.cell(each).encode(errors="backslashreplace") for each in stored)
        if column.meaning == "text":
            texts = np.where(stored == column.missing.encode(column.detail), b"", stored)
            if column.detail == "utf-8":
                return as_text(texts)
            return objects(encode(each.decode(column.detail, "replace")) for each in texts)
        ticks = stored.astype(np.int64)
        texts = as_text(self._times(ticks))
        texts[ticks == _NO_TIME] = b""
        return texts

    def _times(self, ticks: Array) -> Array:
        column = self.column
        if column.meaning == "date":
            return np.asarray(_FIRST_DAY + ticks.astype("m8[D]"))
        if column.meaning == "period":
            return ticks.astype(f"M8[{self._period}]")
        if column.meaning == "timedelta":
            return objects(_duration(each, _TICKS[column.detail]) for each in ticks.tolist())
        # Programs that read dates want all to have as many decimals, so the first rows set those.
        if not self._unit:
            first = column.read(self._source, range(min(column.count, _SAMPLE)), {})
            self._unit = next(unit for unit in _TICKS if self._suits(first, unit).all())
        times, texts = ticks.astype(f"M8[{column.detail}]"), np.empty(len(ticks), object)
        fits, zone = self._suits(ticks, self._unit), "UTC" if column.zone else "naive"
        spell: Any = np.datetime_as_string
        for chosen, unit in ((fits, self._unit), (~fits, column.detail)):
            texts[chosen] = spell(times[chosen], unit, zone).astype("S")
        return texts

    def _suits(self, ticks: Array, unit: str) -> Array:
        step = max(1, _TICKS[self.column.detail] // _TICKS[unit])
        return np.asarray((ticks % step == 0) | (ticks == _NO_TIME))


def _duration(ticks: int, per_second: int) -> bytes:
    """As pandas writes a Timedelta."""
    seconds, fraction = divmod(ticks, per_second)
    days, rest = divmod(seconds, 86400)
    clock = f"{'+' * (days < 0)}{rest // 3600:02}:{rest // 60 % 60:02}:{rest % 60:02}"
    decimals = f".{fraction:0{len(str(per_second)) - 1}}" if fraction else ""
    return f"{days} days {clock}{decimals}".encode()
