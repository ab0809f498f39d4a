"""A condition, tied to the datasets and fields of one file."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cache

import numpy as np

from h5studio.analysis.rows.comparing import Array, passes
from h5studio.core import conditions, paths, progress, regions
from h5studio.core.conditions import Name
from h5studio.core.errors import NotFoundError, RefusedError, blamed_on
from h5studio.core.records import DataType, Family, Node
from h5studio.core.slicing import unfolded
from h5studio.core.source import Source
from h5studio.core.text import listed, shape_text

_MOST_SEARCHED = 20_000
_MOST_ROWS_AT_ONCE = 1 << 19


@dataclass(frozen=True, slots=True)
class Column:
    """A dataset, or a field of it; with an `index`, one place within each row."""

    node: Node
    fields: tuple[str, ...] = ()
    index: tuple[int, ...] = ()
    axis: int = 0

    @property
    def path(self) -> str:
        return self.node.path

    @property
    def name(self) -> str:
        return ".".join([self.path, *self.fields])

    @property
    def length(self) -> int:
        return (self.node.shape or ())[self.axis]

    @property
    def layout(self) -> tuple[tuple[int, ...], DataType]:
        """The shape of a row, and the type of its elements."""
        assert self.node.type and self.node.shape
        across = self.node.shape[: self.axis] + self.node.shape[self.axis + 1 :]
        shape, type = unfolded(across, self.node.type)
        for field in self.fields:
            shape, type = unfolded(shape, dict(type.fields)[field])
        return shape, type

    def read(self, source: Source, rows: range) -> Array:
        """With the rows along the first axis."""
        region = list(regions.whole(self.node.shape or ()))
        others = [axis for axis in range(len(region)) if axis != self.axis]
        for axis, at in zip(others, self.index, strict=False):
            region[axis] = range(region[axis][at], region[axis][at] + 1)
        region[self.axis] = rows
        values = np.moveaxis(source.read_region(self.path, tuple(region)), self.axis, 0)
        for field in self.fields:
            values = values[field]
        inner = [0 if place < len(others) else at for place, at in enumerate(self.index)]
        chosen: tuple[slice | int, ...] = (slice(None), *inner)
        return values[chosen]

    def runs(self, source: Source, rows: range) -> Iterator[range]:
        """The rows, in runs that take little memory to read."""
        assert self.node.type
        size = self.node.type.itemsize if self.index else self.node.nbytes // max(1, self.length)
        varies = self.node.type.varies_in_size
        step = regions.BLOCK_BYTES // max(1, size * (16 if varies else 1))
        chunk = (source.chunks(self.path) or (1,) * (self.axis + 1))[self.axis]
        if chunk * size <= 8 * regions.BLOCK_BYTES:
            step = max(chunk, step - step % chunk)
        step = max(1, min(step, _MOST_ROWS_AT_ONCE))
        whole = regions.whole(self.node.shape or ())
        for start in range(0, len(rows), step):
            run = rows[start : start + step]
            region = (*whole[: self.axis], run, *whole[self.axis + 1 :])
            sizes = source.sizes(self.path, region) if varies else None
            cuts = [slice(None)] if sizes is None else regions.runs(sizes, axis=self.axis)
            yield from (run[cut] for cut in cuts)


def find_column(source: Source, text: str, near: str = paths.ROOT) -> Column:
    """A field of the dataset `near`, a path from it or a group above, or the only such name."""
    home = source.node(near)
    if home.shape and (fields := _fields(home.type, text)):
        return Column(home, fields)
    groups = [] if text.startswith("/") else paths.lineage(near)[home.is_dataset :]
    cuts = [len(text), *(at for at in reversed(range(len(text))) if text[at] in "./")][:20]
    for group in (*groups, paths.ROOT):
        for cut in cuts:
            with suppress(NotFoundError):
                node = source.node(paths.normalize(f"{group}/{text[:cut]}"))
                fields = _fields(node.type, text[cut + 1 :])
                if node.is_dataset and (fields or cut == len(text)):
                    return _with_rows(source, Column(source.dataset(node.path), fields))
    nodes = source.walk_if_few(paths.ROOT, _MOST_SEARCHED) or []
    tables = [node for node in nodes if node.shape and not (node.same_as or node.link)]
    found = [Column(node) for node in tables if node.path.endswith(f"/{text}")]
    found = found or [
        Column(node, fields) for node in tables if (fields := _fields(node.type, text))
    ]
    if len(found) == 1:
        return found[0]
    if found:
        names = listed([conditions.spelled(column.name) for column in found])
        raise RefusedError(f"{text} could be any of {names}", file=source.file, advice="Write one")
    known = [node.name for node in tables]
    known += [field for node in tables if node.type for field, _ in node.type.fields]
    close = get_close_matches(text[:200], dict.fromkeys(known)) or [*dict.fromkeys(known)]
    choose = f"Choose from {listed([*map(conditions.spelled, close)], most=8)}. " * bool(close)
    raise NotFoundError(
        f"there is no dataset or field named {text[:200]}",
        file=source.file,
        advice=f"{choose}Text to compare with goes in quotes",
    )


def _with_rows(source: Source, column: Column) -> Column:
    if not column.node.shape:
        raise RefusedError(
            "it has no rows", file=source.file, path=column.path, advice="Name another dataset"
        )
    return column


def _fields(type: DataType | None, text: str) -> tuple[str, ...]:
    """The steps to a field, whose own names may hold dots. Empty if there is no such field."""
    for name, member in unfolded((), type)[1].fields if type else ():
        if text == name:
            return (name,)
        if text.startswith((f"{name}.", f"{name}/")) and (
            rest := _fields(member, text[len(name) + 1 :])
        ):
            return (name, *rest)
    return ()


class Filter:
    """Give it the decoded source, for a condition on decoded values.

    `near` is where short names are looked for first, and `axis_of` gives a dataset's axis of rows.
    With `columns`, those names mean those columns.
    """

    def __init__(
        self,
        source: Source,
        text: str,
        near: str = paths.ROOT,
        *,
        axis_of: Callable[[str], int] = lambda _: 0,
        columns: dict[str, Column] | None = None,
    ) -> None:
        self._source, self._condition = source, conditions.parse(text)
        self._columns: dict[Name, Column] = {}
        for name in dict.fromkeys(conditions.names_in(self._condition)):
            column = (columns or {}).get(name.text)
            if column is None:
                column = find_column(source, name.text, near)
                column = replace(column, axis=axis_of(column.path))
            with blamed_on(source.file, column.path):
                is_whole = name.as_finite and not name.index
                self._columns[name] = column if is_whole else single_column(name, column)
        with blamed_on(source.file):
            self.passes(range(min(1, *(column.length for column in self.columns))))

    @property
    def columns(self) -> Sequence[Column]:
        """Whoever filters must check that their `length`s are those of its rows."""
        return [*self._columns.values()]

    def passes(self, rows: range) -> Array:
        """Whether each of these rows passes."""

        @cache
        def lookup(name: Name) -> tuple[Array, DataType]:
            column = self._columns[name]
            runs = [*column.runs(self._source, rows)] or [rows]
            parts = (column.read(self._source, run) for run in runs)
            if name.as_finite:
                parts = (_finite_rows(name, part, column.layout[1]) for part in parts)
            return np.concatenate([*parts]), column.layout[1]

        return passes(self._condition, lookup)

    def scan(self, rows: range) -> Iterator[tuple[range, Array]]:
        """`passes`, in bounded runs. It reports its progress in rows."""
        widest = max(self.columns, key=lambda column: column.layout[1].itemsize)
        for run in widest.runs(self._source, rows):
            yield run, self.passes(run)
            progress.advance(len(run))


def _finite_rows(name: Name, values: Array, type: DataType) -> Array:
    if not (type.is_real or values.dtype.kind in "cM"):
        fields = [f"{name.text}.{field}" for field, _ in type.fields]
        raise RefusedError(
            f"{name} holds values of the type {type.name}, and only numbers can be finite",
            advice=f"Name a field: {listed(fields)}" if fields else "Name numbers",
        )
    return np.asarray(np.isfinite(values).all(axis=tuple(range(1, values.ndim))))


def single_column(name: Name, column: Column) -> Column:
    shape = column.layout[0]
    index = name.index or column.index or (0,) * len(shape) * (set(shape) == {1})
    if len(index) != len(shape) or not all(
        -n <= at < n for at, n in zip(index, shape, strict=True)
    ):
        place = Name(conditions.spelled(name.text), (0,) * len(shape))
        whole = f'. In a condition, "{place.text} is finite" tests a whole row for NaN and Inf'
        raise RefusedError(
            f"{name} is not one value in each row, whose shape is {shape_text(shape)}",
            advice=f"Write it as in {place}" + whole * (column.layout[1].family is Family.FLOAT),
        )
    return replace(column, index=index)
