"""Exporting a dataset, or a slice of it, as .npy or CSV."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from h5studio.conventions.decoded import decoded, decoding_of, notes_on
from h5studio.conventions.rows_in_use import RowsInUse
from h5studio.core import progress, regions
from h5studio.core.errors import RefusedError, StrPath
from h5studio.core.options import RAW
from h5studio.core.output_values import OutputTensor
from h5studio.core.plans import Outcome, Report, Sealed
from h5studio.core.sizes import format_size
from h5studio.core.source import Source
from h5studio.core.text import counted, shape_text
from h5studio.files.output import Staging
from h5studio.files.plan import Plan
from h5studio.files.stamps import Stamp
from h5studio.files.urls import local
from h5studio.formats.delimited.writing import csv_notes, table_shape, write_csv
from h5studio.formats.detect import open_source
from h5studio.formats.npy import write_npy
from h5studio.formats.npy_types import npy_element
from h5studio.formats.selected import Selected, UnfitError
from h5studio.formats.table import EXPORTED
from h5studio.hdf5.protection import protected_reading


@dataclass(frozen=True, slots=True)
class Export:
    file: Path
    selected: Selected
    dtype: np.dtype[Any] | None  # None for CSV
    delimiter: str
    raw: bool


def _opened(source: Source | StrPath) -> contextlib.AbstractContextManager[Source]:
    return contextlib.nullcontext(source) if isinstance(source, Source) else open_source(source)


@protected_reading
def plan(
    source: Source | StrPath,
    path: str,
    out: StrPath,
    *,
    selection: Any = (),
    spare_rows: bool = False,
    raw: bool = False,
    force: bool = False,
) -> Plan[Export]:
    """`selection` is a NumPy index or its text. Give `run` the same source if it has edits.

    An index is of the whole dataset, spare rows included.
    """
    output = local(out).absolute()
    ending = output.suffix.lower()
    if ending not in EXPORTED:
        raise RefusedError(
            "its name does not say which format to write",
            file=output,
            advice="End it with .npy, .csv or .tsv; for other formats use Convert",
        )
    delimiter = EXPORTED[ending].delimiter
    with _opened(source) as stored:
        opened = stored if raw else decoded(stored)
        info = opened.info()
        inputs = tuple(map(Stamp.of, info.files))
        selected, in_use = _select(opened, path, selection, spare_rows)
        dtype, notes = (None, csv_notes(selected)) if delimiter else _npy_type(opened, selected)
        work = Export(opened.file.absolute(), selected, dtype, delimiter, raw)
        notes = [*notes_on(opened, selected.node.path, f"{RAW} gives the stored values."), *notes]
        if delimiter and _dates(opened, selected):
            notes.append(f"They are written as dates. {RAW} gives the numbers.")
    facts = [("From", f"{work.file.name}: {selected.node.path}")]
    facts.append(("Values", f"{shape_text(selected.shape)}, {selected.type.name}"))
    if dtype is None:
        rows, columns = table_shape(selected)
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


def _dates(source: Source, selected: Selected) -> Callable[[Any], list[str] | None] | None:
    found = decoding_of(source, selected.node.path)
    return found.dates if found and found.dates(np.zeros(0)) is not None else None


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


def run(plan: Plan[Export], source: Source | None = None) -> Outcome:
    work, (output,) = plan.work.open(), plan.outputs
    selected = work.selected
    with Staging(plan.inputs, force=plan.force) as staging, _opened(source or work.file) as stored:
        opened = stored if work.raw else decoded(stored)
        file, label = staging.add(output), f"Writing {output.name}"
        if work.dtype is None:
            progress.begin(label, selected.count, "values")
            with open(file, "w", encoding="utf-8", errors="surrogateescape", newline="") as stream:
                write_csv(stream, opened, selected, work.delimiter, _dates(opened, selected))
        else:
            blocks = functools.partial(selected.blocks, opened)
            tensor = OutputTensor(selected.node.path, selected.shape, work.dtype, blocks)
            progress.begin(label, tensor.nbytes)
            write_npy(file, tensor)
    return Outcome(Report(f"Wrote {output} ({format_size(output.stat().st_size)})"), (output,))
