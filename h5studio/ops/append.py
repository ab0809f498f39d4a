"""Appending the rows of .npy, CSV or HDF5 files to datasets: all of them, or none."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from h5studio.conventions import table as conventions
from h5studio.core import paths, progress
from h5studio.core.amendments import Amendments
from h5studio.core.errors import RefusedError, StrPath, blamed_on
from h5studio.core.plans import Outcome, Report, Sealed, Table
from h5studio.core.sizes import format_size
from h5studio.core.source import Source
from h5studio.core.text import counted, listed, shape_text
from h5studio.files.journal import recover
from h5studio.files.plan import Plan
from h5studio.files.stamps import Stamp
from h5studio.formats.delimited.options import CsvOptions
from h5studio.formats.detect import open_source
from h5studio.hdf5.appending.row_writer import RowWriter
from h5studio.hdf5.appending.target import Target, require_distinct, require_in_step
from h5studio.hdf5.protection import protected
from h5studio.hdf5.repacking.options import Compression
from h5studio.hdf5.transactions.access import changed
from h5studio.hdf5.transactions.transaction import Transaction
from h5studio.ops.table import APPEND
from h5studio.training.arguments import Axes, axes_by_path, dataset_paths
from h5studio.training.companions import falling_behind, find_in_step
from h5studio.training.incoming_rows import IncomingRows, RowOptions

Data = Sequence[str | Path]


@dataclass(frozen=True, slots=True)
class Work:
    file: Path
    expected: Stamp | None  # None for a file that is to be made
    feeds: tuple[tuple[Target, Data], ...]
    how: RowOptions
    compression: Compression | None
    rows: int
    recodes: Mapping[tuple[str, str | Path], Any]  # by the dataset and the data
    tables: Mapping[tuple[str, str | Path], Source]


@protected
def plan(
    file: StrPath,
    data: Mapping[str, Data],
    *,
    axis: Axes = None,
    one_row: bool = False,
    lossy: bool = False,
    compression: Compression | None = None,
    csv: CsvOptions | None = None,
) -> Plan[Work]:
    """`data` gives the files for each dataset; `shard.h5:/images` names a dataset in one."""
    file, datasets = Path(file), dataset_paths(list(data))
    require_distinct(datasets)
    axes, how = axes_by_path(axis, datasets), RowOptions(csv or CsvOptions(), one_row, lossy)
    targets, left, expected = _existing(file, datasets, axes)
    if compression and len(targets) == len(datasets):
        raise RefusedError(
            "a compression can be chosen only for a new dataset",
            file=file,
            advice="Leave it out. Repack changes that of an existing one",
        )
    stamps, lines, notes, warnings = {}, [], [], []
    if left:
        options = " ".join(APPEND.option("companions").set_to(f"{path} DATA") for path in left[:3])
        warnings.append(
            f"{falling_behind(left, targets.values())} If their rows belong together, append to "
            f"all at once: {options}."
        )
    added, recodes, tables = dict.fromkeys(datasets, 0), {}, {}
    for path, files in zip(datasets, data.values(), strict=True):
        for each in files:
            with IncomingRows(each, path, targets.get(path), axes.get(path), how) as incoming:
                stamps.update({one: Stamp.of(one) for one in incoming.source.info().files})
                targets[path] = incoming.target
                added[path] += incoming.count
                if incoming.is_table:
                    tables[path, each] = incoming.source
                if not incoming.target.is_new:
                    with open_source(file) as source, blamed_on(incoming.file, incoming.node.path):
                        origin = incoming.source, incoming.node.path
                        incoming.recode = conventions.recode_rows(source, path, *origin)
                    recodes[path, each] = incoming.recode
                with blamed_on(file, path):
                    incoming.target.require_room(incoming.target.count + added[path])
                _check_values(incoming)
                name = incoming.file.name
                shape = f"{shape_text(incoming.shape)} {incoming.node.dtype}"
                lines.append((name, shape, f"{incoming.count:,}", path))
                notes += [f"{name}: {note}" for note in incoming.notes]
                warnings += [f"{name}: {warning}" for warning in incoming.warnings]
    require_in_step(file, added, "the data differs in length", "Give each the same number of rows")
    rows = added[datasets[0]]
    if not rows:
        raise RefusedError("the data has no rows", file=file, advice="Choose other data")
    size = sum(target.row_bytes * rows for target in targets.values())
    warnings += [f"{path}: {target.warning}" for path, target in targets.items() if target.warning]
    after = Amendments.of(
        afterwards(target.count + rows)
        for target in targets.values()
        for afterwards in target.afterwards
    )
    notes, warnings = notes + after.notes, warnings + after.warnings
    report = Report(
        f"Append {counted(rows, 'row')} ({format_size(size)}) to {listed(datasets)} in {file.name}",
        tuple((path, _what_happens(targets[path], rows)) for path in datasets),
        (Table("Data", ("File", "Holds", "Rows", "Goes to"), tuple(lines)),),
        tuple(notes),
        tuple(warnings),
    )
    feeds = tuple(zip(map(targets.__getitem__, datasets), data.values(), strict=True))
    work = Work(file, expected, feeds, how, compression, rows, recodes, tables)
    inputs = tuple(dict.fromkeys([*filter(None, [expected]), *stamps.values()]))
    needed, exists = 0 if compression else size, expected is not None
    return Plan(
        report, inputs, (file,), Sealed(work), force=True, needed_bytes=needed, is_in_place=exists
    )


def plan_as_typed(
    file: StrPath,
    path: str,
    data: Data,
    *,
    companions: Sequence[tuple[str, str | Path]] = (),
    axis: int | None = None,
    one_row: bool = False,
    lossy: bool = False,
    compression: str | None = None,
    **csv: Any,
) -> Plan[Work]:
    feeds = {paths.normalize(path): list(data)}
    for other, more in companions:
        feeds.setdefault(paths.normalize(other), []).append(more)
    return plan(
        file,
        feeds,
        axis=None if axis is None else {paths.normalize(path): axis},
        one_row=one_row,
        lossy=lossy,
        compression=None if compression is None else Compression.parse(compression),
        csv=CsvOptions(**csv),
    )


def run(plan: Plan[Work]) -> Outcome:
    work = plan.work.open()
    if work.expected is None and work.file.exists():
        raise changed(work.file)
    with Transaction(work.file, in_place=True, create=True) as transaction:
        for stamp in plan.inputs:
            stamp.verify()
        for target, files in work.feeds:
            writer = RowWriter(transaction, target, work.compression)
            for each in files:
                known = work.tables.get((target.path, each))
                with IncomingRows(
                    each, target.path, target, target.axis, work.how, known
                ) as incoming:
                    incoming.recode = work.recodes.get((target.path, each))
                    progress.begin(
                        f"Appending {incoming.file.name}", incoming.count * target.row_bytes
                    )
                    for rows in incoming.blocks():
                        writer.add(rows)
                        progress.advance(len(rows) * target.row_bytes)
            writer.settle()
        for stamp in plan.inputs:
            if not (work.expected and stamp.inode == work.expected.inode):
                stamp.verify()
    facts = tuple((t.path, f"now {counted(t.count + work.rows, 'row')}") for t, _ in work.feeds)
    return Outcome(
        Report(f"Appended {counted(work.rows, 'row')} to {work.file}", facts), plan.outputs
    )


def _existing(
    file: Path, datasets: Sequence[str], axes: Mapping[str, int]
) -> tuple[dict[str, Target], list[str], Stamp | None]:
    """Look through a transaction, never committed, which refuses what the real one would."""
    if not file.exists():
        return {}, [], None
    recover(file)
    transaction = Transaction(file, in_place=True, create=True)
    try:
        return *find_in_step(transaction, datasets, axes), Stamp.of(file)
    finally:
        transaction.abort()


def _check_values(incoming: IncomingRows) -> None:
    if incoming.needs_checking:
        progress.begin(f"Checking {incoming.file.name}", incoming.count, "rows")
        for rows in incoming.blocks():
            progress.advance(len(rows))


def _what_happens(target: Target, rows: int) -> str:
    after = target.count + rows
    shape = list(target.shape)
    shape[target.axis] = max(after, shape[target.axis])
    result = f"{shape_text(tuple(shape))} {target.type.name}"
    if target.is_new:
        chunks = shape_text(target.chunks)
        return f"new, {result}, growing along axis {target.axis} in chunks of {chunks}"
    change = f"{target.count:,} → {after:,}"
    if target.counter:
        return f"{target.counter} {change} along axis {target.axis}, in {result}"
    return f"{change} rows along axis {target.axis}, making {result}"
