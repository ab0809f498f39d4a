"""Stacking the observations of several files, as `anndata.concat` does."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from h5studio.conventions import frames
from h5studio.conventions.anndata.convention import SPARSE, children
from h5studio.conventions.anndata.elements import Column, Matrix, columns_of
from h5studio.conventions.anndata.matrices import Piece, dense_blocks, sparse_datasets
from h5studio.conventions.frames import TEXT, Array
from h5studio.conventions.signs import encoding_of
from h5studio.core import paths
from h5studio.core.amendments import Amendments, Written
from h5studio.core.errors import RefusedError, blamed_on
from h5studio.core.source import Block, Source
from h5studio.core.text import listed, shape_text
from h5studio.hdf5.merging.equality import difference_below

IN_ANNDATA = "Join them with anndata.concat, or keep each file under its own group"
_NULLABLE = {"i": "nullable-integer", "u": "nullable-integer", "b": "nullable-boolean"}
_FIRST_VERSION = ("csr_matrix", "csc_matrix", "nullable-string-array", *_NULLABLE.values())


class Joining:
    """An inner join. What belongs to no observation is kept if it is the same in every file."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources, self.result = sources, Amendments()
        self._partial: list[str] = []
        self._differing: list[str] = []
        self._counts = [_index(source, "/obs").count for source in sources]
        self._how = " + ".join([f"{n:,}" for n in self._counts[:6]] + ["…"] * (len(sources) > 6))
        self._frame("/obs")
        chosen = self._variables(paths.ROOT)
        for path in self._shared("/layers"):
            self._matrix(path, chosen)
        for path in self._shared("/obsm"):
            if {encoding_of(source, path) for source in sources} == {"dataframe"}:
                self._frame(path)
            else:
                self._matrix(path, [None] * len(sources))
        if all(encoding_of(source, "/raw") == "raw" for source in sources):
            self._variables("/raw")
        elif not self._is_same("/raw"):
            self._leave_out("/raw", self._partial)
        for path in self._any("/obsp"):
            self._leave_out(path, self._differing)
        self._keep_same("/uns")
        for left, why in ((self._partial, "not in every file"), (self._differing, "not shared")):
            if left:
                self.result.warnings.append(
                    f"Left out as {why}, as anndata.concat does: {listed(left, most=20)}."
                )

    def _any(self, group: str) -> list[str]:
        return list(dict.fromkeys(p for each in self._sources for p in children(each, group)))

    def _shared(self, group: str) -> list[str]:
        """The members that every file has. The others are left out."""
        everywhere = set.intersection(*(set(children(each, group)) for each in self._sources))
        for path in self._any(group):
            if path not in everywhere:
                self._leave_out(path, self._partial)
        return [path for path in self._any(group) if path in everywhere]

    def _leave_out(self, path: str, among: list[str]) -> None:
        if path in self._any(paths.parent(path)):
            self.result.removed.add(path)
            among.append(path)

    def _is_same(self, path: str) -> bool:
        """If so, it is kept once."""
        first, *others = self._sources
        if not all(path in children(each, paths.parent(path)) for each in self._sources):
            return False
        if any(difference_below(first, other, path, only_shared=False) for other in others):
            return False
        self.result.kept.add(path)
        return True

    def _keep_same(self, group: str) -> None:
        for path in self._shared(group):
            if self._is_same(path):
                continue
            if {encoding_of(source, path) for source in self._sources} == {"dict"}:
                self._keep_same(path)
            else:
                self._leave_out(path, self._differing)

    def _variables(self, home: str) -> list[Array | None]:
        """Settle `var` and `X`, and give the columns that each file's matrices keep."""
        sources, var = self._sources, paths.join(home, "var")
        indexes = [_index(source, var) for source in sources]
        names = [index.whole(source) for index, source in zip(indexes, sources, strict=True)]
        chosen: list[Array | None] = [None] * len(sources)
        about = [paths.join(home, "varm"), paths.join(home, "varp")]
        index, *columns = columns_of(sources[0], var).values()
        if all(np.array_equal(each, names[0]) for each in names):
            kept = [index, *(column for column in columns if self._is_same(column.path))]
            self.result.kept.add(index.path)
            for group in about:
                self._keep_same(group)
        else:
            for source, each in zip(sources, names, strict=True):
                if len(set(each)) < len(each):
                    raise RefusedError(
                        "its variables differ from the other files', and their names repeat",
                        file=source.file,
                        path=var,
                        advice="Make them unique first, with var_names_make_unique",
                    )
            shared = reduce(lambda a, b: a[frames.code_map(a, b)[:-1] >= 0], names)
            if not len(shared):
                raise RefusedError(
                    "the files have no variable in common", path=var, advice=IN_ANNDATA
                )
            chosen, kept = [frames.code_map(shared, each)[:-1] for each in names], [index]
            self.result.removed.add(index.path)
            self._anew(index.path, "array" if shared.dtype != TEXT else "string-array", shared)
            self.result.warnings.append(
                f"The files' {var} differ, so they are matched by name, and only the "
                f"{len(shared):,} that all have are kept, as anndata.concat does."
            )
            for path in (path for group in about for path in self._any(group)):
                self._leave_out(path, self._differing)
        self._list_columns(var, [column.path for column in kept], self._differing)
        matrix = paths.join(home, "X")
        has_values = [encoding_of(source, matrix) not in ("null", "absent") for source in sources]
        if all(has_values):
            self._matrix(matrix, chosen)
        elif any(has_values):
            lacking = sources[has_values.index(False)].file
            raise RefusedError(f"it has no {matrix}, as others do", file=lacking, advice=IN_ANNDATA)
        return chosen

    def _list_columns(self, frame: str, kept: list[str], among: list[str]) -> None:
        """`kept` begins with the index."""
        for path in self._any(frame):
            if path not in kept:
                self._leave_out(path, among)
        order = [path.removeprefix(f"{frame}/") for path in kept if path != kept[0]]
        self.result.attributes[frame, "column-order"] = order
        self.result.settled.add((frame, "_index"))

    def _label(self, path: str, encoding: str) -> None:
        self.result.attributes[path, "encoding-type"] = encoding
        version = "0.1.0" if encoding in _FIRST_VERSION else "0.2.0"
        self.result.attributes[path, "encoding-version"] = version

    def _anew(self, path: str, encoding: str, values: Array) -> None:
        blocks = partial(frames.held, values)
        self.result.datasets[path] = Written(values.shape, values.dtype, blocks, "united")
        self._label(path, encoding)

    def _become(self, path: str, encoding: str, found: Sequence[tuple[str, str]]) -> None:
        """An element keeps the first file's filters, unless the files lay it out differently."""
        if set(found) != {(path, encoding)}:
            self.result.removed |= {place for place, _ in found}
        self._label(path, encoding)

    def _matrix(self, path: str, chosen: Sequence[Array | None]) -> None:
        sources, pieces = self._sources, list[Piece]()
        for at, source in enumerate(sources):
            with blamed_on(source.file, path):
                if encoding_of(source, path) not in (*SPARSE, "array", ""):
                    raise RefusedError("it is not a matrix in every file", advice=IN_ANNDATA)
                pieces.append(Piece(at, Matrix.at(source, path), None, chosen[at]))
                shape, first = pieces[at].shape, pieces[0].shape
                if shape != (self._counts[at], *first[1:]):
                    raise RefusedError(
                        f"its shape {shape_text(shape)} does not fit its {self._counts[at]:,} "
                        f"observations, or the {shape_text(first)} of {sources[0].file.name}",
                        advice=IN_ANNDATA,
                    )
        shape = (sum(self._counts), *pieces[0].shape[1:])
        dtypes = [piece.matrix.dtype for piece in pieces]
        found = [(path, piece.matrix.encoding) for piece in pieces]
        is_dense = set(found) == {(path, "array")}
        if is_dense and chosen[0] is None:
            return  # joined as any dataset is
        if any(dtype.kind not in "biufc" for dtype in dtypes):
            raise RefusedError("it does not hold numbers", path=path, advice=IN_ANNDATA)
        dtype = np.result_type(*dtypes)
        if is_dense:
            for piece in pieces if len(set(dtypes)) > 1 else ():
                for block in dense_blocks([piece], sources):
                    frames.require_exact(block.values, dtype)
            self.result.datasets[path] = Written(
                shape, dtype, partial(dense_blocks, pieces), self._how
            )
            return
        self._become(
            path, "csr_matrix", [(p, "csr_matrix" if e in SPARSE else e) for p, e in found]
        )
        self.result.attributes[path, "shape"] = np.array(shape, np.int64)
        for name, written in sparse_datasets(sources, pieces, dtype, False, self._how).items():
            self.result.datasets[paths.join(path, name)] = written

    def _frame(self, path: str) -> None:
        tables = [columns_of(source, path) for source in self._sources]
        index, *names = tables[0]
        parts = {index: [next(iter(table.values())) for table in tables]}
        for name in names:
            if all(name in table for table in tables):
                parts[name] = [table[name] for table in tables]
        for name, columns in parts.items():
            with blamed_on(self._sources[0].file, paths.join(path, name)):
                if [column.count for column in columns] != self._counts:
                    raise RefusedError("it lacks a row for each observation", advice=IN_ANNDATA)
                self._column(columns)
        kept = [columns[0].path for columns in parts.values()]
        self._list_columns(path, kept, self._partial)
        others = {column.path for column in parts[index]} - {kept[0]}
        self._partial[:] = [each for each in self._partial if each not in others]

    def _column(self, columns: list[Column]) -> None:
        path, found = columns[0].path, [(column.path, column.encoding) for column in columns]
        is_text = {column.dtype == TEXT for column in columns}
        dtype = TEXT if is_text == {True} else frames.common_number(c.dtype for c in columns)
        are_coded = {bool(column.categories) for column in columns}
        if dtype is None or (len(are_coded) > 1 and dtype != TEXT):
            raise RefusedError("its kind of value differs between the files", advice=IN_ANNDATA)
        if True in are_coded:
            self._categorical(columns, dtype)
            return
        for source, column in zip(self._sources, columns, strict=True):
            for rows in frames.runs(column.count, 8) if column.dtype != dtype else ():
                frames.require_exact(column.read(source, rows)[0], dtype)
        count, blocks = (sum(self._counts),), partial(_column_blocks, columns, dtype)
        values = Written(count, dtype, partial(blocks, False), self._how)
        if dtype.kind in "fc" or not any(column.mask for column in columns):
            self._become(path, "string-array" if dtype == TEXT else "array", found)
            self.result.datasets[path] = values
            return
        self._become(path, _NULLABLE.get(dtype.kind, "nullable-string-array"), found)
        self.result.datasets[f"{path}/values"] = values
        self.result.datasets[f"{path}/mask"] = Written(
            count, bool, partial(blocks, True), self._how
        )
        self._label(f"{path}/values", "string-array" if dtype == TEXT else "array")
        self._label(f"{path}/mask", "array")

    def _categorical(self, columns: list[Column], dtype: np.dtype[Any]) -> None:
        """AnnData stores text as categories only where it repeats, so files may differ in that."""
        path, labels = columns[0].path, list[Array]()
        for source, column in zip(self._sources, columns, strict=True):
            if column.categories:
                labels.append(column.categories.whole(source))
            else:
                values, missing = column.read(source, range(column.count))
                labels.append(np.unique(values[~missing]))
            frames.require_exact(labels[-1], dtype)
        united, is_ordered = labels[0].astype(dtype), all(each.is_ordered for each in columns)
        if not all(np.array_equal(each, united) for each in labels):
            united = np.unique(np.concatenate(labels).astype(dtype))
            if dtype == TEXT:
                united = frames.objects(sorted(united, key=_natural))
            is_ordered = False
        if not is_ordered and any(column.is_ordered for column in columns):
            self.result.warnings.append(
                f"The categories of {path} differ, so they lose their order."
            )
        found = [(column.path, column.encoding) for column in columns]
        found += [(path, "other") for c in columns if c.categories and c.categories.mask]
        self._become(path, "categorical", found)
        self.result.attributes[path, "ordered"] = np.bool_(is_ordered)
        self._anew(f"{path}/categories", "string-array" if dtype == TEXT else "array", united)
        blocks = partial(_code_blocks, columns, united)
        codes = Written((sum(self._counts),), frames.code_type(len(united)), blocks, self._how)
        self.result.datasets[f"{path}/codes"] = codes
        self._label(f"{path}/codes", "array")


def _natural(text: bytes) -> list[Any]:
    """AnnData's order of categories: 2 before 10, and capitals first."""
    pieces = re.split(rb"([0-9]{1,100})", text)
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)]


def _index(source: Source, frame: str) -> Column:
    with blamed_on(source.file, frame):
        return next(iter(columns_of(source, frame).values()))


def _column_blocks(
    columns: list[Column], dtype: np.dtype[Any], is_mask: bool, sources: Sequence[Source]
) -> Iterator[Block]:
    def pieces() -> Iterator[Array]:
        for source, column in zip(sources, columns, strict=True):
            for rows in frames.runs(column.count):
                values, missing = column.read(source, rows)
                values = values.astype(dtype)
                if dtype.kind in "fc":
                    values[missing] = np.nan
                yield missing if is_mask else values

    return frames.stacked(pieces())


def _code_blocks(
    columns: list[Column], united: Array, sources: Sequence[Source]
) -> Iterator[Block]:
    def pieces() -> Iterator[Array]:
        for source, column in zip(sources, columns, strict=True):
            codes = frames.code_map((column.categories or column).whole(source), united)
            for rows in frames.runs(column.count):
                with blamed_on(source.file, column.path):
                    values, missing = column.read(source, rows)
                places = values if column.categories else np.arange(rows.start, rows.stop)
                yield np.where(missing, -1, codes[places])

    return frames.stacked(pieces())
