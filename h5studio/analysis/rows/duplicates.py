"""Rows that equal an earlier one. A hash only names suspects, whose values are then compared.

NaN equals NaN, and 0.0 equals -0.0. What memory cannot hold waits in temporary files.
"""

import marshal
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from h5studio.analysis.rows.comparing import Array
from h5studio.analysis.rows.filtering import Column
from h5studio.core import progress
from h5studio.core.errors import RefusedError, WriteError, reason
from h5studio.core.row_sets import RowSet
from h5studio.core.sizes import format_size
from h5studio.core.source import Source

MOST_ROW_BYTES = 64 << 20
_BIN_BYTES = 32 << 20
_MOST_BINS = 200
_KEY_OVERHEAD = 120  # of a key in a dictionary
_MOST_KEYS = 1 << 17
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # multiples of it scatter evenly


class Rows(NamedTuple):
    """Some rows of one or more columns that are in step."""

    columns: Sequence[Column]
    chosen: RowSet


Observer = Callable[[int, Array, Array], None]  # a part's place, row numbers, their values


def repeats(
    source: Source, parts: Sequence[Rows], observe: Observer | None = None
) -> Iterator[tuple[Array, Array]]:
    """Each repeated row, and the first that equals it. Rows count on from part to part."""
    length, count = sum(p.chosen.length for p in parts), sum(p.chosen.count for p in parts)
    suspects, size = RowSet(length), 0
    progress.begin("Looking for duplicates", count, "rows")
    if _are_single_numbers(source, parts):
        yield from _repeated_numbers(source, parts, count, observe)
        return
    with _bins(48 * count) as bins:
        for numbers, keys in _keyed(source, parts, None, observe):
            size += sum(map(len, keys)) + _KEY_OVERHEAD * len(keys)
            hashes = _hashes(keys)
            suspects.add(numbers[_are_shared(hashes)])
            hashes, firsts = np.unique(hashes, return_index=True)
            pairs = np.stack([hashes, numbers[firsts].astype(np.uint64)], axis=1)
            for file, places in _shared_out(bins, hashes):
                file.write(pairs[places].tobytes())
        for file in bins:
            file.seek(0)
            pairs = np.frombuffer(file.read(), np.uint64).reshape(-1, 2)
            suspects.add(pairs[_are_shared(pairs[:, 0]), 1].astype(np.int64))
            progress.advance(0)
    if not suspects.count:
        return
    progress.begin("Comparing duplicates", suspects.count, "rows")
    with _bins(size * suspects.count // count) as bins:
        for numbers, keys in _keyed(source, parts, suspects, None):
            for file, places in _shared_out(bins, _hashes(keys)):
                batch = marshal.dumps((numbers[places].tolist(), [keys[at] for at in places]))
                file.write(len(batch).to_bytes(8) + batch)
        for file in bins:
            file.seek(0)
            seen: dict[bytes, int] = {}
            while head := file.read(8):
                rows, keys = marshal.loads(file.read(int.from_bytes(head)))
                numbers, firsts = np.array(rows), np.array([*map(seen.setdefault, keys, rows)])
                yield numbers[numbers != firsts], firsts[numbers != firsts]
                progress.advance(0)


def _are_single_numbers(source: Source, parts: Sequence[Rows]) -> bool:
    if any(len(columns) != 1 or not chosen.length for columns, chosen in parts):
        return False
    if any(column.node.count != column.length for (column,), _ in parts):
        return False
    firsts = [column.read(source, range(1)) for (column,), _ in parts]
    return all(
        one.size == 1
        and one.dtype == firsts[0].dtype
        and one.dtype.kind in "biuf"
        and one.itemsize <= 8
        for one in firsts
    )


def _repeated_numbers(
    source: Source, parts: Sequence[Rows], count: int, observe: Observer | None
) -> Iterator[tuple[Array, Array]]:
    """Their bits are their keys, so nothing need be read twice."""
    with _bins(96 * count) as bins:
        for numbers, (values,) in _blocks(source, parts, None, observe):
            bits = _canonical(values.reshape(-1)).view(f"u{values.itemsize}").astype(np.uint64)
            pairs = np.stack([bits, numbers.astype(np.uint64)], axis=1)
            spread = (bits ^ bits >> np.uint64(32)) * _GOLDEN >> np.uint64(32)
            for file, places in _shared_out(bins, spread):
                file.write(pairs[places].tobytes())
        for file in bins:
            file.seek(0)
            seen: Array = np.zeros((0, 2), np.int64)
            while data := file.read(_BIN_BYTES // 4):
                pairs = np.concatenate([seen, np.frombuffer(data, np.int64).reshape(-1, 2)])
                _, at, inverse = np.unique(pairs[:, 0], return_index=True, return_inverse=True)
                seen, numbers, firsts = pairs[at], pairs[:, 1], pairs[at, 1][inverse]
                yield numbers[numbers != firsts], firsts[numbers != firsts]
                progress.advance(0)


@contextmanager
def _bins(size: int) -> Iterator[list[Any]]:
    count = min(_MOST_BINS, 1 + size // _BIN_BYTES)
    try:
        with ExitStack() as stack:
            yield [
                stack.enter_context(tempfile.SpooledTemporaryFile(_BIN_BYTES // count))
                for _ in range(count)
            ]
    except OSError as error:
        raise WriteError(
            f"there is no room to compare the rows: {reason(error)}",
            file=tempfile.gettempdir(),
            advice="Make room there, or set TMPDIR to another folder",
        ) from error


def _shared_out(bins: list[Any], hashes: Array) -> Iterator[tuple[Any, Array]]:
    which = (hashes % np.uint64(len(bins))).astype(np.uint8)
    cuts = np.bincount(which, minlength=len(bins)).cumsum()[:-1]
    shares = np.split(which.argsort(kind="stable"), cuts)
    return ((file, places) for file, places in zip(bins, shares, strict=True) if len(places))


def _hashes(keys: list[bytes]) -> Array:
    return np.fromiter(map(xxh3_64_intdigest, keys), np.uint64, len(keys))


def _are_shared(hashes: Array) -> Array:
    _, places, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    return np.asarray(counts[places] > 1)


def _keyed(
    source: Source, parts: Sequence[Rows], only: RowSet | None, observe: Observer | None
) -> Iterator[tuple[Array, list[bytes]]]:
    for numbers, values in _blocks(source, parts, only, observe):
        yield numbers, _joined([keys_of(each) for each in values])


def _blocks(
    source: Source, parts: Sequence[Rows], only: RowSet | None, observe: Observer | None
) -> Iterator[tuple[Array, list[Array]]]:
    start = 0
    for place, (columns, chosen) in enumerate(parts):
        widest = max(columns, key=lambda each: (each.layout[1].varies_in_size, each.node.nbytes))
        if widest.node.nbytes > MOST_ROW_BYTES * max(1, widest.length):
            raise RefusedError(
                f"its rows are over {format_size(MOST_ROW_BYTES)}, too large to compare",
                file=source.file,
                path=widest.path,
                advice="Name a dataset of smaller rows, such as their names",
            )
        for run in widest.runs(source, range(chosen.length)):
            wanted = only.mask(range(start + run.start, start + run.stop)) if only else None
            places = np.flatnonzero(chosen.mask(run) if wanted is None else wanted)
            if not len(places):
                continue
            blocks = [column.read(source, run) for column in columns]
            for at in range(0, len(places), _MOST_KEYS):
                some = places[at : at + _MOST_KEYS]
                values = [block if len(some) == len(run) else block[some] for block in blocks]
                if observe:
                    observe(place, run.start + some, values[0])
                yield start + run.start + some, values
                progress.advance(len(some))
        start += chosen.length


def _joined(keys: list[list[bytes]]) -> list[bytes]:
    return keys[0] if len(keys) == 1 else [*map(_packed, zip(*keys, strict=True))]


def _packed(keys: Sequence[bytes]) -> bytes:
    return b"".join([len(key).to_bytes(8) + key for key in keys])


def keys_of(values: Array) -> list[bytes]:
    """For each row, bytes that are equal exactly where the values are."""
    if not values.size:
        return [b""] * len(values)
    if values.dtype.names:
        return _joined([keys_of(values[name]) for name in values.dtype.names])
    table, kind = values.reshape(len(values), -1), values.dtype.kind
    if kind == "c":
        return _joined([keys_of(table.real), keys_of(table.imag)])
    if kind in "OS" and table.shape[1] == 1:
        return [*map(_key_of, table[:, 0].tolist())]
    if kind in "OS" or (kind == "f" and values.itemsize > 8):  # a long double has unused bytes
        return [_packed([*map(_key_of, row)]) for row in table]
    keys: list[bytes] = _canonical(table).view(f"V{table[0].nbytes}")[:, 0].tolist()
    return keys


def _canonical(table: Array) -> Array:
    """With one form for zero, one for NaN, and one byte order."""
    kind = table.dtype.kind
    if kind == "f" or "float" in table.dtype.name:
        with np.errstate(invalid="ignore"):
            table = table + np.zeros((), table.dtype)
        if (missing := np.isnan(table)).any():
            table[missing] = np.nan
    return np.ascontiguousarray(table, table.dtype.newbyteorder("=") if kind != "V" else None)


def _key_of(value: Any) -> bytes:
    if isinstance(value, bytes):
        return bytes(value)
    if isinstance(value, np.ndarray):
        return keys_of(value[None])[0]
    shown = value + 0 if isinstance(value, np.floating) else value
    return ascii((shown, getattr(value, "digest", 0))).encode()
