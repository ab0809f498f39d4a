"""Putting the rows of one frame below those of another, column by column."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from h5studio.conventions import frames
from h5studio.conventions.frames import TEXT, Array
from h5studio.conventions.pandas import pickled
from h5studio.conventions.pandas.layout import Column, Layout
from h5studio.conventions.pandas.values import texts_of
from h5studio.core import progress
from h5studio.core.amendments import Amendments, Written
from h5studio.core.errors import RefusedError, blamed_on
from h5studio.core.source import Block, Source
from h5studio.core.text import decode, listed

IN_PANDAS = "Join them with pandas.concat, or keep each file under its own group"
_STEADY = ("Day", "Hour", "Minute", "Second", "Milli", "Micro", "Nano")


@dataclass(frozen=True, slots=True)
class Feed:
    """The column that one file gives to one of the result."""

    column: Column
    codes: Array | None = None  # the new code of each old one


def paired(ours: Layout, theirs: Layout) -> list[Column]:
    """The column of `theirs` for each of `ours.stored`. Raises where they mean different things."""
    if (ours.kind, len(ours.index)) != (theirs.kind, len(theirs.index)):
        raise RefusedError("its kind or its index differs from the other's", advice=IN_PANDAS)
    by_name = defaultdict(list)
    for column in theirs.columns:
        by_name[column.name].append(column)
    names = [column.name for column in ours.columns]
    if ours.kind == "series":
        columns = list(theirs.columns)
    elif sorted(names) == sorted(column.name for column in theirs.columns):
        columns = [by_name[name].pop(0) for name in names]
    else:
        odd = listed(sorted(set(names) ^ set(by_name)) or names)
        raise RefusedError(f"the frames do not share the columns {odd}", advice=IN_PANDAS)
    unused = (theirs.unused or theirs.index[:1]) if ours.unused else ()
    found = [*unused, *theirs.index, *columns]
    for one, other in zip(ours.stored, found, strict=True):
        is_blank = not theirs.count or (one.labels and other.labels and not other.labels.count)
        if not (is_blank or one in ours.unused) and _meaning(one) != _meaning(other):
            raise RefusedError(
                f"{one.name} is {_meaning(other)} here, and {_meaning(one)} in the other frame",
                advice=IN_PANDAS,
            )
    return found


def _meaning(column: Column) -> str:
    if column.labels:
        return f"{'ordered ' * column.is_ordered}categories of {_meaning(column.labels)}"
    missing = f"missing as {column.missing}" if column.meaning == "text" else ""
    details = ", ".join(filter(None, [column.detail, column.zone, missing]))
    return f"{column.meaning} ({details})" if details else column.meaning


def join(sources: Sequence[Source], layouts: dict[int, Layout], result: Amendments) -> None:
    """`layouts` are those of one frame, by the number of the file. The first file has it."""
    first, columns = layouts[0], {}
    for at, layout in layouts.items():
        with blamed_on(sources[at].file, layout.path):
            if bool(layout.table) != bool(first.table):
                raise RefusedError("one frame is fixed and another a table", advice=IN_PANDAS)
            if not (first.count or first.table):
                raise RefusedError("the frame is empty", advice="Leave this file out")
            found = paired(first, layout)
            if layout.count or not at:
                columns[at] = found
    feeds = {}
    with blamed_on(sources[0].file, first.path):
        for place, column in enumerate(first.stored):
            parts = {at: found[place] for at, found in columns.items()}
            feeds[column] = _feeds(sources, parts, result)
        lengths = [layout.count for layout in layouts.values()]
        for path, block in first.by_dataset().items():
            _write(sources, path, {column: feeds[column] for column in block}, lengths, result)
    if not first.table and not _is_steady(
        sources, [each.index[0] for each in layouts.values()], [*layouts]
    ):
        forget_frequency(sources[0], first, result)


def forget_frequency(source: Source, layout: Layout, result: Amendments) -> None:
    """pandas checks that of a table against its dates, but believes that of a fixed frame."""
    index = layout.index[0]
    if not layout.table and index.meaning != "period" and "freq" in source.attrs(index.path):
        result.attributes[index.path, "freq"] = pickled.NONE


def _is_steady(sources: Sequence[Source], indexes: list[Column], numbers: list[int]) -> bool:
    """Whether each index goes on where the last ended, at the frequency that all have."""
    parts = [(sources[at], index) for at, index in zip(numbers, indexes, strict=True)]
    freq, *others = {source.attrs(index.path).get("freq") for source, index in parts}
    if others or pickled.class_name(pickled.attribute(freq)) not in _STEADY:
        return False
    if any(index.count < 2 for index in indexes):
        return False
    ends = [(*source.read(i.path, slice(2)), source.read(i.path, -1)) for source, i in parts]
    return all(b[0] - a[2] == a[1] - a[0] for a, b in pairwise(ends))


def _feeds(
    sources: Sequence[Source], parts: dict[int, Column], result: Amendments
) -> dict[int, Feed]:
    """Categories are united here."""
    first = parts[0]
    labels = {at: c.labels.whole(sources[at]) for at, c in parts.items() if c.labels}
    if not first.labels or all(np.array_equal(each, labels[0]) for each in labels.values()):
        return {at: Feed(column) for at, column in parts.items()}
    if first.is_ordered or not first.labels.count or first.labels.dtype == TEXT:
        raise RefusedError(f"the categories of {first.name} cannot be united", advice=IN_PANDAS)
    # Sorted, because a query looks its label up by bisection.
    united = np.unique(np.concatenate([each for each in labels.values() if len(each)]))
    for each in labels.values():
        frames.require_exact(each, united.dtype)
    path, values = first.labels.path, united
    if field := first.labels.field:
        values = np.empty(len(united), [("index", "i8"), (field, united.dtype)])
        values["index"], values[field] = np.arange(len(united)), united
        result.attributes[path, "NROWS"] = len(united)
        _name_type(first.labels, united.dtype, result)
    elif "freq" in sources[0].attrs(path) and first.labels.meaning != "period":
        result.attributes[path, "freq"] = pickled.NONE
    how = f"the categories of {first.name}, united"
    result.datasets[path] = Written(values.shape, values.dtype, partial(frames.held, values), how)
    return {at: Feed(column, frames.code_map(labels[at], united)) for at, column in parts.items()}


def _name_type(column: Column, dtype: np.dtype[Any], result: Amendments) -> None:
    """pandas converts what it reads to the type that an attribute names."""
    if dtype != column.dtype and column.meaning in ("number", "text", "category"):
        if column.field and column.field != "index":
            result.attributes[column.path, f"{column.field}_dtype"] = pickled.word(dtype.name)
        elif column.place is None and dtype.kind == "f":
            name = "index_kind" if column.field else "kind"
            result.attributes[column.path, name] = pickled.word("float")


def _common(feeds: dict[int, Feed]) -> np.dtype[Any]:
    dtypes = [feed.column.dtype for feed in feeds.values()]
    dtypes += [frames.code_type(f.codes.max()) for f in feeds.values() if f.codes is not None]
    return dtypes[0] if len(set(dtypes)) == 1 else np.result_type(*dtypes)


def _require_exact(
    sources: Sequence[Source], feeds: dict[int, Feed], common: np.dtype[Any]
) -> None:
    for at, feed in feeds.items():
        column = feed.column
        if column.dtype.kind in "iu" and common.kind in "fc":
            with blamed_on(sources[at].file, column.path):
                for rows in frames.runs(column.count):
                    frames.require_exact(column.read(sources[at], rows, {}), common)


def _write(
    sources: Sequence[Source],
    path: str,
    feeds: dict[Column, dict[int, Feed]],
    lengths: list[int],
    result: Amendments,
) -> None:
    """One dataset: a table, or a block of a fixed frame."""
    how = " + ".join([f"{each:,}" for each in lengths[:6]] + ["…"] * (len(lengths) > 6))
    first, source = next(iter(feeds)), sources[0]
    if first.dtype == TEXT:
        result.datasets[path] = Written((1,), None, partial(_pickle, feeds), f"{how} objects")
        return
    needed, types = (
        {column: _common(by_file) for column, by_file in feeds.items()},
        dict[str, Any](),
    )
    for column, dtype in needed.items():
        known = types.get(column.field, dtype)
        types[column.field] = dtype if known == dtype else np.result_type(known, dtype)
    for column, by_file in feeds.items():
        dtype = types[column.field]
        _require_exact(sources, by_file, dtype)
        _name_type(column, dtype, result)
        if column.meaning == "number" and dtype != needed[column]:
            result.warnings.append(
                f"{column.name} becomes {dtype.name}, as a column stored with it in {path} must."
            )
    stored = source.dataset(path).shape or ()
    dtype = _records(source, path, types) if first.field else types[""]
    shape = (sum(lengths), *stored[1:])
    is_same = all(types[column.field] == column.dtype for column in feeds)
    blocks = partial(_blocks, feeds, dtype, shape[1:])
    result.datasets[path] = Written(shape, None if is_same else dtype, blocks, how)


def _records(source: Source, path: str, types: dict[str, np.dtype[Any]]) -> np.dtype[Any]:
    old = source.read_region(path, (range(0),)).dtype
    return np.dtype([(name, types[name], old[name].shape) for name in old.names or ()])


def _put(into: Array, column: Column, feed: Feed, values: Array) -> None:
    if feed.codes is not None:
        frames.require_codes(values, len(feed.codes) - 1)
        values = feed.codes[values]
    block = into[column.field] if column.field else into
    (block[:, column.place or 0] if block.ndim > 1 else block)[:] = values


def _blocks(
    feeds: dict[Column, dict[int, Feed]],
    dtype: np.dtype[Any],
    across: tuple[int, ...],
    sources: Sequence[Source],
) -> Iterator[Block]:
    def pieces() -> Iterator[Array]:
        for at, any_feed in next(iter(feeds.values())).items():
            for rows in frames.runs(any_feed.column.count, dtype.itemsize * math.prod(across)):
                piece, blocks = np.empty((len(rows), *across), dtype), dict[str, Array]()
                for column, by_file in feeds.items():
                    feed = by_file[at]
                    with blamed_on(sources[at].file, feed.column.path):
                        _put(piece, column, feed, feed.column.read(sources[at], rows, blocks))
                yield piece

    return frames.stacked(pieces())


def _pickle(feeds: dict[Column, dict[int, Feed]], sources: Sequence[Source]) -> Iterator[Block]:
    def whole(at: int, column: Column) -> Array:
        with blamed_on(sources[at].file, column.path):
            return column.whole(sources[at])

    columns = [
        np.concatenate([whole(at, feed.column) for at, feed in feeds[column].items()])
        for column in sorted(feeds, key=lambda column: column.place or 0)
    ]
    like = pickled.read_objects(sources[0], next(iter(feeds)).path)
    return _as_pickle(np.stack(columns, 1) if like.ndim > 1 else columns[0])


def _as_pickle(values: Array) -> Iterator[Block]:
    progress.advance(0)
    raw = pickled.dump_objects(values.ravel().tolist(), values.shape)
    return frames.stacked([frames.objects([np.frombuffer(raw, np.uint8)])])


def chosen_objects(
    path: str, rows: Callable[[], Any], sources: Sequence[Source]
) -> Iterator[Block]:
    """Some rows of a pickled block."""
    chosen = np.concatenate([np.zeros(0, int), *rows()])
    return _as_pickle(pickled.read_objects(sources[0], path)[chosen])


def recoder(
    source: Source, ours: Layout, origin: Source, theirs: Layout
) -> Callable[[Array], Array]:
    """What turns the records of another frame's table into those of ours."""
    feeds, types = {}, dict[str, np.dtype[Any]]()
    for column, other in zip(ours.stored, paired(ours, theirs), strict=True):
        feed = Feed(other)
        if column.labels and other.labels:
            codes = frames.code_map(other.labels.whole(origin), column.labels.whole(source))
            feed = Feed(other, codes)
            for rows in frames.runs(other.count) if codes.min() < -1 else ():
                used = other.read(origin, rows, {})
                frames.require_codes(used, len(codes) - 1)
                if len(new := used[codes[used] < -1]):
                    label = decode(texts_of(origin, other.labels)[new[0]])
                    raise RefusedError(
                        f"{column.name} has the category {label}, which {source.file.name} lacks",
                        advice="Concatenate the two files, which unites their categories",
                    )
        dtype = column.dtype if column.labels else other.dtype
        known = types.get(column.field, dtype)
        types[column.field] = np.result_type(known, dtype)
        if known.kind != dtype.kind:
            raise RefusedError(f"{column.name} has another type there", advice=IN_PANDAS)
        feeds[column] = feed
    return partial(_recode, feeds, _records(source, ours.table, types))


def _recode(feeds: dict[Column, Feed], dtype: np.dtype[Any], records: Array) -> Array:
    rows = np.empty(len(records), dtype)
    for column, feed in feeds.items():
        values = records[feed.column.field].reshape(len(rows), -1)[:, feed.column.place or 0]
        _put(rows, column, feed, values)
    return rows


def checked_codes(counts: dict[str, int], records: Array) -> Array:
    """Rows that come without categories of their own must keep to those of the frame."""
    for field in counts.keys() & set(records.dtype.names or ()):
        frames.require_codes(records[field], counts[field])
    return records
