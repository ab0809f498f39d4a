"""A copy of a file with other chunks, compression, float width or growth, and all else kept."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from h5studio.conventions import table as conventions
from h5studio.core import progress
from h5studio.core.amendments import Amendments
from h5studio.core.errors import RefusedError, StrPath
from h5studio.core.plans import Outcome, Report, Sealed, Table
from h5studio.core.sizes import format_size
from h5studio.core.text import counted, listed
from h5studio.files.output import Staging
from h5studio.files.plan import Plan
from h5studio.files.stamps import Stamp
from h5studio.formats.detect import format_of, open_source
from h5studio.hdf5.protection import protected
from h5studio.hdf5.repacking import trial as repack_trial
from h5studio.hdf5.repacking.changes import Change
from h5studio.hdf5.repacking.options import COMPRESSIONS, FLOATS, Compression, Options, parse_chunks
from h5studio.hdf5.repacking.rechunking import Rounding, write
from h5studio.hdf5.repacking.targets import Chosen, find_changes
from h5studio.ops.table import REPACK

_UNCLOSED = "Its writer did not close this file. The copy holds only what had been flushed."
_MOST_ZEROED = 0.01
_INDEX_BYTES = 2000  # the least that a chunked dataset spends on finding its chunks


@dataclass(frozen=True, slots=True)
class Work:
    file: Path
    changes: dict[int, Change]  # by the dataset's address, which is the same under every name
    amendments: Amendments


@protected
def plan(
    file: StrPath, out: StrPath, options: Options, *, compare: bool = False, force: bool = False
) -> Plan[Work]:
    """With `compare`, the plan also says what each compression does to a sample."""
    file, out = Path(file), Path(out)
    _check(file, options)
    stamp = Stamp.of(file)
    found = find_changes(file, options)
    sample = repack_trial.Sample(
        file, found.chosen if compare or options.compression or options.floats else []
    )
    with open_source(file) as opened:
        conventions.check_growth(opened, found.new_limits, options.axis)
        compression = options.compression.name if options.compression else ""
        amendments = conventions.repacking(opened, found.retyped, compression)
        amendments.warnings += [_UNCLOSED] * opened.info().is_being_written
    changes, chosen, rows, notes = found.changes, found.chosen, found.rows, found.notes
    tried = [Compression(name) for name in COMPRESSIONS] if compare else []
    if options.compression and options.compression not in tried:
        tried.append(options.compression)
    trials = [sample.trial(each) for each in tried if sample.pieces]
    size = _estimate(stamp.size, chosen, options.compression, trials)

    columns = ("Dataset", "Chunks", "Filters", "Type", "Grows along")
    tables = [Table("Changes", columns, tuple(rows))] if rows else []
    if trials:
        tables.append(_trial_table(trials, sample.nbytes, sum(each.plain_bytes for each in chosen)))
    if options.compression and options.compression.needs_plugin and changes:
        notes.append(
            f"Other programs need a plug-in to read {options.compression.name}: in Python, "
            "`import hdf5plugin` first. Any program reads gzip, and h5py reads lzf."
        )
    if not changes:
        notes.append("No dataset changes, so the copy only leaves out unused space.")
    report = Report(
        f"Repack {counted(len(changes), 'dataset')} of {file.name} into {out.name}",
        (("Size", f"{format_size(stamp.size)} now, roughly {format_size(size)} afterwards"),),
        tuple(tables),
        (*notes, *amendments.notes),
        tuple(amendments.warnings),
    )
    work = Work(file, changes, amendments)
    return Plan(report, (stamp,), (out,), Sealed(work), force, needed_bytes=size)


def plan_as_typed(
    file: StrPath, out: StrPath, *, compare: bool, force: bool = False, **typed: Any
) -> Plan[Work]:
    for name, parse in (("chunks", parse_chunks), ("compression", Compression.parse)):
        if name in typed:
            typed[name] = parse(typed[name])
    return plan(file, out, Options(**typed), compare=compare, force=force)


def run(plan: Plan[Work]) -> Outcome:
    work, rounding, (out,) = plan.work.open(), Rounding(), plan.outputs

    before = plan.inputs[0].size
    with Staging(plan.inputs, force=plan.force) as staging:
        progress.begin("Repacking", before)
        notes = write(work.file, staging.add(out), work.changes, rounding, work.amendments)
    facts = [("Size", f"{format_size(out.stat().st_size)}, from {format_size(before)}")]
    warnings = []
    if rounding.nonzero:
        facts.append(("Largest rounding error", f"{rounding.largest_error:.3g}"))
    if rounding.zeroed:
        zeroed = f"{rounding.zeroed:,} of {counted(rounding.nonzero, 'value')} other than zero"
        facts.append(("Rounded to zero", zeroed))
        if rounding.zeroed > _MOST_ZEROED * rounding.nonzero:
            warnings.append(f"{zeroed} were too small for the new type, and became zero.")
    report = Report(f"Wrote {out}", tuple(facts), notes=tuple(notes), warnings=tuple(warnings))
    return Outcome(report, plan.outputs)


def _check(file: Path, options: Options) -> None:
    if options.floats not in (None, *FLOATS):
        raise RefusedError(
            f'"{options.floats}" is not a float type', advice=f"Choose from {listed(FLOATS)}"
        )
    if options.axis is not None and options.chunks != "rows" and not options.growable:
        raise RefusedError(
            "an axis is given, but nothing uses it",
            advice=f"Add {REPACK.option('chunks').set_to('rows')} or {REPACK.option('growable')}",
        )
    if not format_of(file).is_native:
        raise RefusedError(
            "only HDF5 files have chunks and compression to change",
            file=file,
            advice="Convert it to HDF5 first: h5studio convert FILE -o OUT.h5",
        )


def _estimate(
    size: int,
    chosen: Sequence[Chosen],
    compression: Compression | None,
    trials: Sequence[repack_trial.Trial],
) -> int:
    share = next((trial.share for trial in trials if trial.compression == compression), 1.0)
    for each in chosen:
        if each.change and each.change.chunks and not each.was_chunked:
            size += _INDEX_BYTES
        if each.change and each.change.compression:
            size += math.ceil(each.plain_bytes * share) - each.stored_bytes
        elif each.change and each.change.floats:
            size += math.ceil(each.stored_bytes * (each.change.itemsize / each.itemsize - 1))
    return size


def _trial_table(trials: Sequence[repack_trial.Trial], sampled: int, total: int) -> Table:
    return Table(
        f"Compressions, estimated from a sample of {format_size(min(sampled, total))}",
        ("Compression", "Size", "Ratio", "Writes", "Reads"),
        tuple(
            (
                str(trial.compression),
                format_size(total * trial.share),
                f"{1 / trial.share:,.2f}x",
                f"{format_size(trial.write_rate)}/s",
                f"{format_size(trial.read_rate)}/s",
            )
            for trial in trials
        ),
    )
