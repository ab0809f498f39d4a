"""Exporting a dataset, or a slice of it, as .npy or CSV."""

import contextlib
import functools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from h5studio.conventions.rows_in_use import RowsInUse
from h5studio.core import cells, progress, regions
from h5studio.core.errors import RefusedError, StrPath
from h5studio.core.formulas import defused
from h5studio.core.output_values import OutputTensor
from h5studio.core.plans import Outcome, Plan, Report, Sealed
from h5studio.core.records import DataType, Family
from h5studio.core.sizes import format_size
from h5studio.core.source import Source
from h5studio.core.text import counted, shape_text
from h5studio.files.output import Staging
from h5studio.files.stamps import Stamp
from h5studio.formats.delimited.layout import PLAIN_HEADER
from h5studio.formats.detect import open_source
from h5studio.formats.npy import write_npy
from h5studio.formats.npy_types import npy_element
from h5studio.formats.selected import Selected, UnfitError
from h5studio.hdf5.protection import protected

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_SHEET = (1_048_576, 16_384)  # the rows and columns that Excel and LibreOffice can open
_CELLS_AT_ONCE = 1 << 16
_NUMBERS = (Family.FLOAT, Family.INTEGER, Family.BOOL, Family.COMPLEX)
_NEEDS_QUOTES = re.compile(r'[",;|\t\r\n]|\A[\s#]|\s\Z|\A\Z')


@dataclass(frozen=True, slots=True)
class Export:
    file: Path
    selected: Selected
    dtype: np.dtype[Any] | None  # None for CSV


def _opened(source: Source | StrPath) -> contextlib.AbstractContextManager[Source]:
    return contextlib.nullcontext(source) if isinstance(source, Source) else open_source(source)


@protected
def plan(
    source: Source | StrPath,
    path: str,
    out: StrPath,
    *,
    selection: Any = (),
    spare_rows: bool = False,
    force: bool = False,
) -> Plan[Export]:
    """`selection` is a NumPy index or its text. Give `run` the same source if it has edits.

    An index is of the whole dataset, spare rows included.
    """
    output = Path(out).absolute()
    ending = output.suffix.lower()
    if ending != ".npy" and ending not in _DELIMITERS:
        raise RefusedError(
            "its name does not say which format to write",
            file=output,
            advice="End it with .npy, .csv or .tsv; for other formats use Convert",
        )
    with _opened(source) as opened:
        info = opened.info()
        inputs = tuple(map(Stamp.of, info.files))
        selected, in_use = _select(opened, path, selection, spare_rows)
        dtype, notes = (
            _npy_type(opened, selected) if ending == ".npy" else (None, _csv_notes(selected))
        )
        work = Export(opened.file.absolute(), selected, dtype)
    facts = [("From", f"{work.file.name}: {selected.node.path}")]
    facts.append(("Values", f"{shape_text(selected.shape)}, {selected.type.name}"))
    if dtype is None:
        rows, columns = _table_shape(selected)
        size = 2 * rows * columns  # the least that it can take
        facts.append(("To", f"{output} ({counted(rows, 'row')} of {counted(columns, 'column')})"))
    else:
        size = selected.count * dtype.itemsize
        facts.append(("To", f"{output} ({format_size(size)})"))
    headline = (
        f"Export {counted(selected.count, 'value')} as {ending if dtype else ending[1:].upper()}"
    )
    warnings = *info.warnings, *in_use.warnings.values()
    report = Report(
        headline, tuple(facts), notes=(*notes, *in_use.notes.values()), warnings=warnings
    )
    return Plan(report, inputs, (output,), Sealed(work), force, needed_bytes=size)


def _select(
    source: Source, path: str, selection: Any, spare_rows: bool
) -> tuple[Selected, RowsInUse]:
    node = source.dataset(path)
    try:
        if node.shape is None:
            raise RefusedError("it has no shape or values", advice="Choose another dataset")
        index = regions.parse(selection) if isinstance(selection, str) else selection
        in_use = RowsInUse(source, spare_rows=spare_rows or index != ())
        selected = Selected.of(in_use.trim(node), index)
        filled = in_use.find(node.path) if index != () and in_use.notes else None
        if filled and not filled.is_exceeded_by(selected.region):
            in_use.notes.clear()
        return selected, in_use
    except RefusedError as error:
        error.file, error.path = str(source.file), node.path
        raise


def _npy_type(source: Source, selected: Selected) -> tuple[np.dtype[Any], list[str]]:
    try:
        dtype, changes = npy_element(source, selected)
    except UnfitError as unfit:
        raise RefusedError(
            f".npy cannot hold {unfit}",
            file=source.file,
            path=selected.node.path,
            advice="Export it as CSV",
        ) from None
    return dtype, [f"In .npy, {change}." for change in changes]


def _table_shape(selected: Selected) -> tuple[int, int]:
    if selected.type.family is Family.COMPOUND:
        return selected.count, len(cells.columns(selected.type))
    return math.prod(selected.shape[:1]), math.prod(selected.shape[1:])


def _csv_notes(selected: Selected) -> list[str]:
    notes, shape = [], selected.shape
    if selected.type.family is Family.COMPOUND and len(shape) > 1:
        notes.append("Each record is a row, with the last axis changing fastest.")
    elif len(shape) > 2:
        notes.append(
            f"Each row holds {shape_text(shape[1:])} values, the last axis changing fastest."
        )
    if any(column.type.family is Family.TEXT for column in cells.columns(selected.type)):
        notes.append("Text that a spreadsheet would run as a formula gets a ' in front.")
    if any(size > most for size, most in zip(_table_shape(selected), _SHEET, strict=True)):
        notes.append(
            "A spreadsheet opens only the first {:,} rows and {:,} columns.".format(*_SHEET)
        )
    return notes


def run(plan: Plan[Export], source: Source | None = None) -> Outcome:
    work, (output,) = plan.work.open(), plan.outputs
    selected = work.selected
    with Staging(plan.inputs, force=plan.force) as staging, _opened(source or work.file) as opened:
        file, label = staging.add(output), f"Writing {output.name}"
        if work.dtype is None:
            progress.begin(label, selected.count, "values")
            with open(file, "w", encoding="utf-8", errors="surrogateescape", newline="") as stream:
                _write_csv(stream, opened, selected, _DELIMITERS[output.suffix.lower()])
        else:
            blocks = functools.partial(selected.blocks, opened)
            tensor = OutputTensor(selected.node.path, selected.shape, work.dtype, blocks)
            progress.begin(label, tensor.nbytes)
            write_npy(file, tensor)
    return Outcome(Report(f"Wrote {output} ({format_size(output.stat().st_size)})"), (output,))


def _write_csv(stream: TextIO, source: Source, selected: Selected, delimiter: str) -> None:
    """Numbers stand alone, as `numpy.loadtxt` wants them. Anything else gets a header."""
    kind, (_, width) = selected.type, _table_shape(selected)
    columns = cells.columns(kind)
    runs = _runs(source, selected, max(1, _CELLS_AT_ONCE // len(columns)))
    if kind.family is Family.COMPOUND:
        stream.write(delimiter.join(_quoted(column.name) for column in columns) + "\n")
        for run in runs:
            texts = [_texts(column.pick(run), column.type) for column in columns]
            stream.writelines(delimiter.join(row) + "\n" for row in zip(*texts, strict=True))
        return
    if kind.family not in _NUMBERS:
        numbered = (f"{delimiter * bool(at)}{PLAIN_HEADER} {at + 1}" for at in range(width))
        stream.writelines([PLAIN_HEADER] if width == 1 else numbered)
        stream.write("\n")
    column = 0
    for run in runs:
        pieces = [delimiter] * (2 * len(run))
        pieces[::2] = _texts(run, kind)
        ends = slice(2 * (width - column) - 1, None, 2 * width)
        pieces[ends] = ["\n"] * len(pieces[ends])
        stream.write("".join(pieces))
        column = (column + len(run)) % width


def _runs(source: Source, selected: Selected, length: int) -> Iterator[NDArray[Any]]:
    for block in selected.blocks(source):
        flat = block.reshape(-1)
        for start in range(0, len(flat), length):
            yield flat[start : start + length]
            progress.advance(min(length, len(flat) - start))


def _texts(values: NDArray[Any], kind: DataType) -> list[str]:
    texts = cells.texts(values, kind)
    return texts if kind.family in _NUMBERS else list(map(_quoted, texts))


def _quoted(text: str) -> str:
    text = defused(text)
    return '"{}"'.format(text.replace('"', '""')) if _NEEDS_QUOTES.search(text) else text
