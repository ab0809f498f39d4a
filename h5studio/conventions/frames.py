"""What pandas and AnnData share: named columns shown as one table, and their joining."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.conventions.decoding import Decoding, MalformedError
from h5studio.core import paths, regions
from h5studio.core.changes import Change, Delete, Move, moved
from h5studio.core.errors import Error, RefusedError, blamed_on
from h5studio.core.numpy_types import data_type
from h5studio.core.records import Node
from h5studio.core.regions import Region
from h5studio.core.source import Block, Source
from h5studio.core.text import decode, encode

Array = NDArray[Any]
TEXT = np.dtype(object)
MOST_COLUMNS = 100_000


class Frame(Decoding):
    """One record for each row. `read_columns` gives the values of some rows, column by column."""

    nan_is_missing = True

    def __init__(
        self,
        source: Source,
        node: Node,
        note: str,
        count: int,
        columns: Sequence[tuple[str, np.dtype[Any]]],
        read_columns: Callable[[range], Iterable[Array]],
    ) -> None:
        super().__init__(source, node, note)
        if len(columns) > MOST_COLUMNS:
            raise MalformedError(f"it has over {MOST_COLUMNS:,} columns")
        names = _distinct([name for name, _ in columns])
        self._dtype = np.dtype([(n, kind) for n, (_, kind) in zip(names, columns, strict=True)])
        self._read_columns = read_columns
        self.shape, self.type = (count,), data_type(self._dtype)

    def read(self, region: Region) -> Array:
        records = np.empty(len(region[0]), self._dtype)
        if len(records):
            columns = self._read_columns(region[0])
            for name, values in zip(self._dtype.names or (), columns, strict=True):
                records[name] = values
        return records


def _distinct(names: Sequence[str]) -> Iterator[str]:
    """A repeated name is numbered, as `read_csv` does."""
    taken, repeats = set(), dict.fromkeys(names, 0)
    for name in names:
        free = name
        while not free or free in taken:
            repeats[name] += 1
            free = f"{name}.{repeats[name]}"
        taken.add(free)
        yield free


def objects(values: Iterable[Any]) -> Array:
    return np.fromiter(values, object)


def as_text(values: Array) -> Array:
    """Flat values as the bytes that a `Source` gives for text."""
    if values.dtype.kind in "OS":
        return values.astype(object)
    return objects(map(encode, values.astype(str).tolist()))


def labelled(labels: Array, codes: Array) -> Array:
    """The text of each code. -1 is missing, and so is empty."""
    require_codes(codes, len(labels))
    texts = np.full(len(codes), b"", object)
    texts[codes >= 0] = labels[codes[codes >= 0]]
    return texts


def require_codes(codes: Array, count: int) -> None:
    if codes.size and not -1 <= codes.min() <= codes.max() < count:
        raise MalformedError(
            f"a code lies outside its {count:,} categories",
            advice="The codes count from 0, and -1 is a missing value",
        )


def code_map(labels: Array, united: Array) -> Array:
    """For each code, and last for -1, the code of its label in `united`; -2 if that lacks it."""
    places = {label: at for at, label in enumerate(united.tolist())}
    return np.array([*(places.get(label, -2) for label in labels.tolist()), -1], np.int64)


def code_type(count: int) -> np.dtype[Any]:
    return np.min_scalar_type(-count - 2)


def common_number(dtypes: Iterable[np.dtype[Any]]) -> np.dtype[Any] | None:
    """None where pandas would fall back to Python objects."""
    found = set(dtypes)
    kinds = {each.kind for each in found}
    return np.result_type(*found) if kinds <= set("iufc") or kinds == {"b"} else None


def require_exact(values: Array, dtype: np.dtype[Any]) -> None:
    """Whole numbers above 2^53 would change on becoming floats."""
    if values.dtype.kind in "iu" and dtype.kind in "fc" and values.size:
        with np.errstate(invalid="ignore"):
            is_changed = values.astype(dtype).real.astype(values.dtype) != values
        if is_changed.any():
            raise MalformedError(
                f"{values[is_changed].flat[0]} would change on becoming {dtype.name}",
                advice="Give the column one type in all the files first",
            )


def runs(count: int, row_bytes: int = regions.OBJECT_BYTES) -> Iterator[range]:
    step = max(1, regions.BLOCK_BYTES // max(1, row_bytes))
    return (range(start, min(count, start + step)) for start in range(0, count, step))


def stacked(pieces: Iterable[Array]) -> Iterator[Block]:
    """Each piece below the last."""
    start = 0
    for piece in pieces:
        yield Block((range(start, start + len(piece)), *regions.whole(piece.shape[1:])), piece)
        start += len(piece)


def held(values: Array, _sources: Sequence[Source]) -> Iterator[Block]:
    """For a `Written` whose values are already worked out."""
    return stacked([values])


def text_of(value: Any) -> str:
    """An attribute's text; nothing if it is something else."""
    return decode(value) if isinstance(value, bytes | str) else ""


@contextmanager
def refusing_malformed(source: Source, path: str, advice: str) -> Iterator[None]:
    """A write cannot fall back to the stored values, as a view does."""
    try:
        with blamed_on(source.file, path):
            yield
    except Error as error:
        error.advice = error.advice or advice
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise RefusedError(
            "it is not laid out as its library writes it, so it cannot be kept readable",
            file=source.file,
            path=path,
            advice=advice,
        ) from error


def touched(changes: Sequence[Change]) -> Iterator[tuple[Change, str]]:
    """Each change, with the path that its object has or would have once all are made.

    That of a move comes twice: the name that it leaves, and the one that it takes. Changes below
    a group that is deleted later are left out.
    """
    shifts = [(at, each) for at, each in enumerate(changes) if isinstance(each, Move | Delete)]
    for at, change in enumerate(changes):
        is_shift = isinstance(change, Move | Delete)
        for path in (change.path, change.to) if isinstance(change, Move) else (change.path,):
            place = paths.parent(path) if is_shift else path
            for later in (each for when, each in shifts if when > at):
                if isinstance(later, Move):
                    place = moved(place, later.path, later.to)
                elif paths.is_within(place, later.path):
                    break
            else:
                yield change, paths.join(place, paths.name(path)) if is_shift else place
