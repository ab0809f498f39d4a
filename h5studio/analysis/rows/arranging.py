"""Working out which rows a table or a gallery shows, and in which order."""

import re
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from h5studio.analysis.class_names import Labels
from h5studio.analysis.previews.cells import Rectangle, read_columns
from h5studio.analysis.previews.orders import ROW_NUMBER, Order
from h5studio.analysis.previews.sampling import Values
from h5studio.analysis.rows.filtering import Column, Filter, find_column
from h5studio.analysis.rows.sorting import Sorter, by_value, sort_keys
from h5studio.conventions.decoded import decoding_of
from h5studio.conventions.rows_in_use import RowsInUse
from h5studio.core import conditions, progress
from h5studio.core.errors import Error, RefusedError, blamed_on
from h5studio.core.records import Family
from h5studio.core.row_sets import RowSet
from h5studio.core.slicing import Slicing
from h5studio.core.source import Source
from h5studio.files.output import write_failure

_NUMBER = re.compile(r"[-+]?[0-9]*\.?[0-9]+")


@dataclass(frozen=True)
class Arrangement:
    slicing: Slicing  # its first shown axis has the rows
    condition: str = ""
    column: int | None = None  # of the table, to sort by
    is_descending: bool = False
    labels: str = ""  # the dataset that a bare label is looked for in


def arrange(source: Source, path: str, wanted: Arrangement, file: Path) -> Order:
    """Write the numbers of the rows into `file`, which exists. Spare rows are left out."""
    dataset, axis = Values.of(source, path), wanted.slicing.shown[0]
    filled, _, _ = RowsInUse(source).remarks(path)
    among = filled.count if filled and filled.axis == axis else dataset.shape[axis]
    with blamed_on(source.file, path):
        if axis >= dataset.rank:
            raise RefusedError("these rows lie within one element", advice="Transpose the table")
        chosen, condition = RowSet.spanning(among, range(among)), ""
    if wanted.condition:
        test, condition = _filter(dataset, wanted, among)
        progress.begin("Filtering", among, "rows")
        for run, mask in test.scan(range(among)):
            chosen.put(run, mask)
    try:
        with open(file, "r+b") as out:
            if wanted.column is None:
                _write(out, chosen)
            else:
                with tempfile.TemporaryFile(dir=file.parent) as spill, blamed_on(source.file, path):
                    _sort(dataset, wanted, chosen, Sorter(spill, among), out)
    except OSError as error:
        raise write_failure(error, file.parent) from error
    return Order(file, chosen.count, among, condition)


def _write(out: IO[bytes], rows: RowSet) -> None:
    for numbers in rows.numbers():
        out.write(numbers.astype(ROW_NUMBER).tobytes())


def _sort(
    dataset: Values, wanted: Arrangement, chosen: RowSet, sorter: Sorter, out: IO[bytes]
) -> None:
    """A descending order is the ascending one of the rows from last to first, written backwards."""
    assert wanted.column is not None
    slicing, step = wanted.slicing, -1 if wanted.is_descending else 1
    column, missing = range(wanted.column, wanted.column + 1), RowSet(chosen.length)
    progress.begin("Reading the column", chosen.length, "rows")
    decoding = decoding_of(dataset.source, dataset.node.path)
    is_decoded = decoding is not None and decoding.changes_values
    own = Column(dataset.node, index=(0,), axis=slicing.shown[0])
    for run in [*own.runs(dataset.source, range(chosen.length))][::step]:
        if (mask := chosen.mask(run)).any():
            keys, is_missing = sort_keys(*read_columns(dataset, Rectangle(slicing, run, column))[0])
            missing.put(run, mask & is_missing)
            places = np.flatnonzero(mask & ~is_missing)[::step]
            is_spelled = is_decoded and keys.dtype == object
            sorter.add(by_value(keys[places]) if is_spelled else keys[places], places + run.start)
        progress.advance(len(run))
    progress.begin("Sorting", sorter.count, "rows")
    left = sorter.count
    for rows in sorter.sorted_rows():
        left -= len(rows)
        if wanted.is_descending:
            out.seek(left * ROW_NUMBER.itemsize)
        out.write(rows[::step].astype(ROW_NUMBER).tobytes())
        progress.advance(len(rows))
    out.seek(sorter.count * ROW_NUMBER.itemsize)
    _write(out, missing)


def _filter(dataset: Values, wanted: Arrangement, among: int) -> tuple[Filter, str]:
    source, path, axis = dataset.source, dataset.node.path, wanted.slicing.shown[0]
    length = dataset.shape[axis]

    def axis_of(other: str) -> int:
        return axis if (source.node(other).shape or ())[axis : axis + 1] == (length,) else 0

    labels = wanted.labels if axis == 0 else ""
    aliases = {"value": Column(dataset.node, axis=axis)} if not dataset.element.fields else {}
    if labels:
        aliases["label"] = Column(source.dataset(labels))
        with suppress(Error):
            if (named := find_column(source, "label", path)).length == length:
                aliases["label"] = named
    is_vector = len(dataset.shape) == 1 and not dataset.element.fields
    text = _spelled_out(source, labels or path * is_vector, wanted.condition.strip())
    test = Filter(source, text, path, axis_of=axis_of, columns=aliases)
    for column in test.columns:
        if column.length not in (length, among):
            raise RefusedError(
                f"{column.name} has {column.length:,} rows, and {path} has {length:,}",
                advice="Name a column with as many rows",
            )
    names = dict.fromkeys(conditions.names_in(conditions.parse(text)))
    whole = {name.text: column.name for name, column in zip(names, test.columns, strict=True)}
    return test, conditions.renamed(text, whole)


def _spelled_out(source: Source, labels: str, text: str) -> str:
    """`7`, `cat, dog` and `> 5` are short for conditions on the labels. Other text stays."""
    if not labels:
        return text
    with suppress(Error):
        if (
            text.isidentifier()
            and find_column(source, text, labels).layout[1].family is Family.BOOL
        ):
            return text
    name, values = conditions.spelled(labels), Values.of(source, labels)
    numbers = Labels(source, labels).numbers
    words = [text] if text in numbers else [word.strip() for word in text.split(",")]
    words = [
        str(numbers.get(word, word)) if not _NUMBER.fullmatch(word) else word for word in words
    ]
    if values.shape[1:] not in ((), (1,)):
        is_one_hot = all(map(str.isdecimal, words))
        return " or ".join(f"{name}[{word}] == 1" for word in words) if is_one_hot else text
    if text.startswith(("<", ">", "=", "!=")):
        return f"{name} {text}"
    if values.element.family is Family.TEXT or values.element.enum:
        is_bare = all(re.fullmatch(r"[\w .-]+", word) for word in words)
        if is_bare and not re.search(r"\b(is|not)\b", text):
            return f"""{name} in ("{'", "'.join(words)}")"""
    return f"{name} in ({', '.join(words)})" if all(map(_NUMBER.fullmatch, words)) else text
