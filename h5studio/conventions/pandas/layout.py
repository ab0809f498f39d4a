"""Where pandas keeps each column of a frame or a series, in its fixed and table formats."""

from __future__ import annotations

import codecs
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from h5studio.conventions.decoding import MalformedError
from h5studio.conventions.frames import TEXT, Array
from h5studio.conventions.pandas import pickled
from h5studio.core import paths, regions
from h5studio.core.source import Source
from h5studio.formats.pytorch.pickles import Built

_TABLES = ("frame", "series", "multiframe", "multiseries")


@dataclass(frozen=True, slots=True)
class Column:
    name: str
    path: str
    count: int
    dtype: np.dtype[Any]  # as stored; `object` in a pickle
    meaning: str = "number"  # or bool, text, object, datetime, timedelta, date, period, category
    field: str = ""  # of a table
    place: int | None = None  # within its block
    detail: str = ""  # the unit of a time, the frequency of a period, the encoding of text
    zone: str = ""
    missing: str = "nan"  # the text that stands for no text
    labels: Column | None = None
    is_ordered: bool = False

    def read(self, source: Source, rows: range, blocks: dict[str, Array]) -> Array:
        """The stored values. `blocks` keeps these rows for the columns that lie beside it."""
        if not rows:
            return np.zeros(0, self.dtype)
        if self.path not in blocks:
            blocks[self.path] = self._block(source, rows)
        values = blocks[self.path][self.field] if self.field else blocks[self.path]
        return values.reshape(len(rows), -1)[:, self.place or 0]

    def _block(self, source: Source, rows: range) -> Array:
        if self.dtype != TEXT:
            across = regions.whole((source.dataset(self.path).shape or ())[1:])
            return source.read_region(self.path, (rows, *across))
        found = pickled.read_objects(source, self.path)
        if found.shape[:1] != (self.count,) or found.size <= self.count * (self.place or 0):
            raise MalformedError(f"the pickle in {self.path} does not have the frame's shape")
        return found[regions.as_slices((rows,))]

    def whole(self, source: Source) -> Array:
        return self.read(source, range(self.count), {})


@dataclass(frozen=True, slots=True)
class Layout:
    path: str
    kind: str  # frame or series
    table: str  # the path of its table; none in the fixed format
    index: tuple[Column, ...]
    columns: tuple[Column, ...]
    unused: tuple[Column, ...] = ()  # a table with several index levels still has a plain one

    @property
    def count(self) -> int:
        return self.index[0].count

    @property
    def stored(self) -> tuple[Column, ...]:
        return (*self.unused, *self.index, *self.columns)

    def by_dataset(self) -> dict[str, list[Column]]:
        found = defaultdict(list)
        for column in self.stored:
            found[column.path].append(column)
        return found


def attributes(source: Source, path: str) -> dict[str, Any]:
    return {name: pickled.attribute(value) for name, value in source.attrs(path).items()}


def read_layout(source: Source, path: str) -> Layout:
    """Raises `MalformedError`, or what odd attributes make Python raise."""
    attrs = attributes(source, path)
    encoding = attrs.get("encoding") or "utf-8"
    b"text".decode(encoding, "replace")  # only an encoding of text will do
    attrs["encoding"] = codecs.lookup(encoding).name
    kind = attrs["pandas_type"]
    if kind in ("frame", "series"):
        layout = _Fixed(source, path, attrs).layout()
    elif str(attrs.get("table_type")).removeprefix("appendable_") in _TABLES:
        layout = _table(source, path, attrs)
    else:
        raise MalformedError(f"pandas stored it as {pickled.shown(kind)}, which is not read here")
    if any(column.count != layout.count for column in layout.stored):
        raise MalformedError("its columns differ in length")
    return layout


def _meant(column: Column, kind: str, encoding: str, zone: Any = None, freq: Any = None) -> Column:
    """`kind` is pandas's word for the type. A frequency makes plain integers periods."""
    stored = column.dtype.kind
    if stored == "O":
        return replace(column, meaning="object")
    if stored == "S":
        return replace(column, meaning="text", detail=encoding)
    if stored not in "biufc":
        raise MalformedError(f"the column {column.name} is of a type that pandas does not write")
    if time := re.match(r"(datetime|timedelta)64(?:\[(s|ms|us|ns)\b|$)", kind):
        if column.dtype.name != "int64":
            raise MalformedError(f"the times in {column.name} are not 64-bit integers")
        return replace(column, meaning=time[1], detail=time[2] or "ns", zone=_zone(zone))
    if kind in ("date", "bool"):
        return replace(column, meaning=kind)
    if freq is not None and stored == "i":
        return replace(column, meaning="period", detail=_spelled(freq))
    return column


def _zone(value: Any) -> str:
    """Its name, however pytz, zoneinfo or the standard library pickled it."""
    if isinstance(value, Built) and value.args and isinstance(value.args[0], str):
        return value.args[0]
    text = _spelled(value)
    return "UTC" if text in ("_UTC()", "timezone(timedelta(0, 0, 0))") else text


def _spelled(value: Any, depth: int = 0) -> str:
    """A time zone or a frequency, in enough detail to tell two apart."""
    if pickled.class_name(value) and depth < 3:
        args = ", ".join(_spelled(each, depth + 1) for each in value.args[:9])
        return f"{pickled.class_name(value)}({args})"
    if isinstance(value, Built) and depth < 3:
        return ", ".join(_spelled(each, depth + 1) for each in value.args[:9])
    return "" if value is None else pickled.shown(value)


def _name(label: Any, otherwise: str) -> str:
    return otherwise if label is None else pickled.shown(label)


def _table(source: Source, group: str, attrs: dict[str, Any]) -> Layout:
    path = paths.join(group, "table")
    (count,), own = source.dataset(path).shape or (), attributes(source, path)
    dtype, info = source.read_region(path, (range(0),)).dtype, pickled.mapping(attrs.get("info"))
    if attrs["index_cols"] != [(0, "index")]:
        raise MalformedError("its table is stored with the columns as rows")
    about = pickled.mapping(info.get("index"))
    index = Column(_name(about.get("index_name"), "index"), path, count, dtype["index"])
    index = replace(index, field="index")
    index = _meant(index, own["index_kind"], attrs["encoding"], about.get("tz"), about.get("freq"))
    by_name: dict[str, list[Column]] = defaultdict(list)
    for field in attrs["values_cols"]:
        about, names = pickled.mapping(info.get(field)), own[f"{field}_kind"]
        if not isinstance(names, list) or len(names) * dtype[field].base.itemsize != (
            dtype[field].itemsize
        ):
            raise MalformedError(f"the names of {field} do not match its width")
        for place, label in enumerate(names):
            column = Column(pickled.shown(label), path, count, dtype[field].base, field=field)
            column = replace(column, place=place, missing=attrs.get("nan_rep") or "nan")
            if own.get(f"{field}_meta") == "category":
                labels = _categories(source, f"{group}/meta/{field}/meta")
                is_ordered = bool(about.get("ordered"))
                column = replace(column, meaning="category", labels=labels, is_ordered=is_ordered)
                if column.dtype.kind != "i":
                    raise MalformedError(f"the codes of {column.name} are not integers")
            else:
                column = _meant(column, own[f"{field}_dtype"], attrs["encoding"], about.get("tz"))
            by_name[column.name].append(column)
    ((_, order),) = attrs["non_index_axes"]
    columns = [by_name[pickled.shown(label)].pop(0) for label in order]
    if any(by_name.values()) or {"index", *attrs["values_cols"]} != set(dtype.names or ()):
        raise MalformedError("its table has columns that the frame does not list")
    kind, levels = "series" if "series" in attrs["table_type"] else "frame", attrs.get("levels")
    if not isinstance(levels, list):
        return Layout(group, kind, path, (index,), tuple(columns))
    names = [column.name for column in columns]
    several = tuple(columns[names.index(pickled.shown(level))] for level in levels)
    rest = tuple(column for column in columns if column not in several)
    return Layout(group, kind, path, several, rest, (index,))


def _categories(source: Source, path: str) -> Column:
    """They are a series of their own, which pandas leaves out if there are none."""
    above = paths.parent(paths.parent(path))
    has_any = "meta" in source.names(paths.parent(above))
    if not (has_any and paths.name(paths.parent(path)) in source.names(above)):
        return Column("", "", 0, np.dtype(float))
    if path.count("/meta/") > 8:
        raise MalformedError("its categories have categories")
    (labels,) = read_layout(source, path).columns
    return labels


class _Fixed:
    def __init__(self, source: Source, path: str, attrs: dict[str, Any]) -> None:
        self._source, self._path, self._attrs = source, path, attrs

    def layout(self) -> Layout:
        if self._attrs["pandas_type"] == "series":
            index = self._index("index")
            name = _name(self._attrs.get("name"), "values")
            columns = self._block("values", [name], index[0].count)
            return Layout(self._path, "series", "", index, tuple(columns))
        index = self._index("axis1")
        by_name = {
            column.name: column
            for at in range(self._attrs["nblocks"])
            for column in self._block(
                f"block{at}_values", self._names(f"block{at}_items"), index[0].count
            )
        }
        order = self._names("axis0")
        if sorted(order) != sorted(by_name):
            raise MalformedError("its blocks do not hold the columns that it lists")
        return Layout(self._path, "frame", "", index, tuple(by_name[name] for name in order))

    def _array(self, key: str, count: int | None = None) -> tuple[Column, dict[str, Any]]:
        path = paths.join(self._path, key)
        node, own = self._source.dataset(path), attributes(self._source, path)
        if own.get("PSEUDOATOM") == "object":
            count = len(pickled.read_objects(self._source, path)) if count is None else count
            return Column("", path, count, TEXT), own
        if "shape" in own:  # an empty array is stored as one element
            is_whole = re.match("int64|datetime|timedelta", own["value_type"])
            return Column("", path, 0, np.dtype("i8" if is_whole else "f8")), own
        shape = node.shape or ()
        dtype = self._source.read_region(path, tuple(range(0) for _ in shape)).dtype
        if dtype.hasobject or len(shape) > 2:
            raise MalformedError(f"{key} is not an array that pandas writes")
        is_bool = bool(node.type and "bit field" in node.type.detail)
        return Column("", path, shape[0], dtype, "bool" if is_bool else "number"), own

    def _level(self, key: str, otherwise: str) -> Column:
        column, own = self._array(key)
        freq = own.get("freq") if own.get("index_class") == "period" else None
        column = replace(column, name=_name(own.get("name"), otherwise))
        return _meant(column, own["kind"], self._attrs["encoding"], own.get("tz"), freq)

    def _index(self, key: str) -> tuple[Column, ...]:
        if self._attrs[f"{key}_variety"] == "regular":
            return (self._level(key, "index"),)
        found = []
        for at in range(self._attrs[f"{key}_nlevels"]):
            labels = self._level(f"{key}_level{at}", f"level_{at}")
            codes, _ = self._array(f"{key}_label{at}")
            found.append(replace(codes, name=labels.name, meaning="category", labels=labels))
        return tuple(found)

    def _names(self, key: str) -> list[str]:
        from h5studio.conventions.pandas.values import texts_of

        levels = [texts_of(self._source, level).tolist() for level in self._index(key)]
        names = [pickled.shown(each) for each in zip(*levels, strict=True)]
        return names if len(levels) > 1 else [name[1:-1] for name in names]

    def _block(self, key: str, names: list[str], count: int) -> Iterator[Column]:
        column, own = self._array(key, count)
        if not count:  # empty blocks lie either way round
            column = replace(column, count=0)
        shape = self._source.dataset(column.path).shape or ()
        if column.dtype != TEXT and column.count and (shape[1:] or (1,)) != (len(names),):
            raise MalformedError(f"{key} does not have a column for each of its names")
        if len(shape) == 2 and column.count and not own.get("transposed"):
            raise MalformedError(f"{key} is stored with the columns as rows")
        kind = own.get("value_type") or ""
        column = _meant(column, kind, self._attrs["encoding"], own.get("tz"))
        return (replace(column, name=name, place=at) for at, name in enumerate(names))
