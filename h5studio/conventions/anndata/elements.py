"""AnnData's elements as they are stored: matrices, and the columns of data frames."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from h5studio.conventions import frames
from h5studio.conventions.anndata.convention import SPARSE
from h5studio.conventions.decoding import Decoding, MalformedError
from h5studio.conventions.frames import TEXT, Array, Frame, text_of
from h5studio.conventions.signs import encoding_of
from h5studio.conventions.sparse import ENTRIES, Compressed, Entries
from h5studio.core import paths, regions
from h5studio.core.errors import blamed_on
from h5studio.core.numpy_types import data_type
from h5studio.core.records import Node, Reference
from h5studio.core.regions import Region
from h5studio.core.source import Source

_EXACT = 1 << 53


def vector(source: Source, path: str) -> tuple[int, np.dtype[Any]]:
    """The length and the type of a dataset that must have one axis."""
    shape = source.dataset(path).shape
    if shape is None or len(shape) != 1:
        raise MalformedError(f"{path} is not a list of values")
    dtype = source.read_region(path, (range(0),)).dtype
    if dtype.kind not in "biufcOS":
        raise MalformedError(f"{path} holds neither numbers nor text")
    return shape[0], TEXT if dtype.kind in "OS" else np.dtype(dtype.name)


@dataclass(frozen=True, slots=True)
class Matrix:
    """A sparse matrix, or a dense array of any rank."""

    path: str
    encoding: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    stored: int = 0  # the entries of a sparse one

    @classmethod
    def at(cls, source: Source, path: str) -> Matrix:
        encoding = encoding_of(source, path)
        if encoding not in SPARSE:
            shape = source.dataset(path).shape or ()
            dtype = source.read_region(path, tuple(range(0) for _ in shape)).dtype
            return cls(path, "array", shape, dtype)
        attrs = source.attrs(path)
        sizes = np.asarray(attrs.get("shape", attrs.get("h5sparse_shape")))
        if sizes.shape != (2,) or sizes.dtype.kind not in "iu" or sizes.min() < 0:
            raise MalformedError("its shape is not two whole numbers")
        shape = tuple(sizes.tolist())
        (lines, a), (places, b), (count, dtype) = (
            vector(source, paths.join(path, name)) for name in ("indptr", "indices", "data")
        )
        if lines != shape[encoding == "csc_matrix"] + 1 or places != count:
            raise MalformedError("the lengths of data, indices and indptr do not fit its shape")
        if not {a.kind, b.kind} <= {"i", "u"} or dtype == TEXT:
            raise MalformedError("data, indices or indptr is of the wrong type")
        first, last = (int(source.read(f"{path}/indptr", at)) for at in (0, -1))
        if first or not 0 <= last <= count:
            raise MalformedError("its indptr does not span its data")
        return cls(path, encoding, shape, dtype, last)

    @property
    def by_columns(self) -> bool:
        return self.encoding == "csc_matrix"

    def entries(self, source: Source, lines: range) -> Iterator[Entries]:
        """Those of consecutive rows, or columns if it is stored by columns, a few at a time."""
        if self.encoding not in SPARSE:
            for run in frames.runs(len(lines), 8 * self.shape[1]):
                rows = lines[run.start : run.stop]
                block = source.read_region(self.path, (rows, range(self.shape[1])))
                down, across = np.nonzero(block)
                yield down + rows.start, across, block[down, across]
            return
        yield from self.compressed.entries(source, lines)

    @property
    def compressed(self) -> Compressed:
        names = "indptr", "indices", "data"
        return Compressed(self.path, names, self.shape, self.by_columns, self.stored)


class Sparse(Decoding):
    def __init__(self, source: Source, node: Node) -> None:
        self._matrix = matrix = Matrix.at(source, node.path)
        kind = matrix.encoding[:3].upper()
        super().__init__(source, node, f"A sparse matrix ({kind}) of {matrix.stored:,} entries.")
        self.shape, self.type = matrix.shape, data_type(matrix.dtype)
        length = max(1, matrix.shape[not matrix.by_columns])
        lines = max(1, regions.BLOCK_BYTES // (length * matrix.dtype.itemsize))
        length = min(length, regions.BLOCK_BYTES // matrix.dtype.itemsize)
        self.chunks = (length, lines) if matrix.by_columns else (lines, length)
        if matrix.stored <= ENTRIES >= max(matrix.shape):  # a small one falls back at once
            for _ in matrix.entries(source, range(matrix.shape[matrix.by_columns])):
                pass

    def read(self, region: Region) -> Array:
        return self._matrix.compressed.dense(self.source, region, self._matrix.dtype)


@dataclass(frozen=True, slots=True)
class Column:
    path: str
    encoding: str
    count: int
    dtype: np.dtype[Any]  # of its values, or of its categories
    values: str  # the dataset of values or codes
    mask: str = ""
    categories: Column | None = None
    is_ordered: bool = False

    @classmethod
    def at(cls, source: Source, path: str) -> Column:
        encoding, attrs = encoding_of(source, path), source.attrs(path)
        is_old = isinstance(old := attrs.get("categories"), Reference)
        if encoding == "categorical" or is_old:
            codes = path if is_old else f"{path}/codes"
            listed = str(old.path) if isinstance(old, Reference) else f"{path}/categories"
            count, dtype = vector(source, codes)
            is_nested = encoding_of(source, listed) == "categorical"
            if dtype.kind != "i" or is_nested or "categories" in source.attrs(listed):
                raise MalformedError(f"{path} is not laid out as a categorical")
            labels, is_ordered = cls.at(source, listed), bool(attrs.get("ordered"))
            return cls(path, "categorical", count, labels.dtype, codes, "", labels, is_ordered)
        if not encoding.startswith("nullable-"):
            count, dtype = vector(source, path)
            return cls(path, "string-array" if dtype == TEXT else "array", count, dtype, path)
        count, dtype = vector(source, f"{path}/values")
        if vector(source, f"{path}/mask") != (count, np.dtype(bool)):
            raise MalformedError(f"the mask of {path} does not match its values")
        return cls(path, encoding, count, dtype, f"{path}/values", f"{path}/mask")

    def read(self, source: Source, rows: range) -> tuple[Array, Array]:
        """Its values or codes, and which are missing."""
        values = source.read_region(self.values, (rows,))
        if self.categories:
            frames.require_codes(values, self.categories.count)
            return values, values < 0
        mask = source.read_region(self.mask, (rows,)) if self.mask else np.zeros(len(rows), bool)
        return values.astype(self.dtype, copy=False), mask

    def whole(self, source: Source) -> Array:
        values, _ = self.read(source, range(self.count))
        return self.categories.whole(source)[values] if self.categories else values

    def shown_type(self, source: Source) -> np.dtype[Any]:
        """Integers with gaps are floats with NaN, unless a float would change one."""
        if self.categories or (self.mask and self.dtype.kind in "bO"):
            return TEXT
        if not self.mask:
            return self.dtype
        for rows in frames.runs(self.count, 8) if self.dtype.itemsize == 8 else ():
            values, missing = self.read(source, rows)
            if (np.abs(values[~missing].astype(float)) >= _EXACT).any():
                return TEXT
        return np.dtype(float)


class Shown:
    """A column as people read it."""

    def __init__(self, source: Source, column: Column) -> None:
        self._source, self._column, self._labels = source, column, np.zeros(0, object)
        self.dtype = column.shown_type(source)
        if column.categories and column.count <= ENTRIES:  # a small one falls back at once
            column.read(source, range(column.count))

    def read(self, rows: range) -> Array:
        source, column = self._source, self._column
        with blamed_on(source.file, column.path):
            values, missing = column.read(source, rows)
            if column.categories:
                if not len(self._labels):
                    self._labels = frames.as_text(column.categories.whole(source))
                return frames.labelled(self._labels, values)
        if column.mask:
            values = frames.as_text(values) if self.dtype == TEXT else values.astype(self.dtype)
            values[missing] = b"" if self.dtype == TEXT else np.nan
        return values


class LoneColumn(Decoding):
    nan_is_missing = True

    def __init__(self, source: Source, node: Node) -> None:
        column = Column.at(source, node.path)
        kind = "categories" if column.categories else "values that may be missing"
        super().__init__(source, node, f"An AnnData column of {kind}.")
        self._shown = Shown(source, column)
        self.shape, self.type = (column.count,), data_type(self._shown.dtype)

    def read(self, region: Region) -> Array:
        return self._shown.read(region[0])


def column_names(source: Source, path: str) -> list[str]:
    """The index first."""
    attrs = source.attrs(path)
    order = attrs["column-order"]
    names = [text_of(attrs["_index"]), *map(text_of, () if order is None else np.ravel(order))]
    if not all(names):
        raise MalformedError("its _index or column-order is not text")
    return names


def columns_of(source: Source, path: str) -> dict[str, Column]:
    """By name, the index first."""
    found = {name: Column.at(source, paths.join(path, name)) for name in column_names(source, path)}
    if len({column.count for column in found.values()}) > 1:
        raise MalformedError("its columns differ in length")
    return found


def decoded_frame(source: Source, node: Node) -> Frame:
    columns = columns_of(source, node.path)
    shown = [Shown(source, column) for column in columns.values()]
    names = ["index" if name == "_index" else name for name in columns]
    return Frame(
        source,
        node,
        "An AnnData table: its index, then its columns.",
        next(iter(columns.values())).count,
        [(name, each.dtype) for name, each in zip(names, shown, strict=True)],
        lambda rows: (each.read(rows) for each in shown),
    )
