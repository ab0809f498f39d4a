"""Writing the `split` attribute that Fuel reads, into one file or into several joined."""

import itertools
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import cast

from h5studio.conventions import fuel as splits
from h5studio.conventions.fuel import Share
from h5studio.conventions.rows_in_use import RowsInUse
from h5studio.core import paths, progress
from h5studio.core.errors import RefusedError, StrPath
from h5studio.core.plans import Outcome, Report, Sealed, Table
from h5studio.core.records import Node
from h5studio.core.source import Source
from h5studio.core.text import counted, listed
from h5studio.files.output import Staging, check_outputs
from h5studio.files.plan import Plan
from h5studio.files.stamps import Stamp
from h5studio.formats.detect import open_source
from h5studio.hdf5.editing.record_attributes import set_root_records
from h5studio.hdf5.merging import union
from h5studio.hdf5.merging.conflicts import OnConflict
from h5studio.hdf5.protection import protected
from h5studio.hdf5.reading.source import Hdf5Source
from h5studio.hdf5.transactions.access import require_writable
from h5studio.hdf5.transactions.transaction import Transaction
from h5studio.ops.merging import concatenation
from h5studio.ops.split_requests import (
    FilesDisagreeError,
    HasSplitsError,
    Request,
    name_from_file,
    parse_request,
    resolve,
)
from h5studio.ops.table import FUEL

_MOST_ATTRIBUTE_BYTES = 60_000  # HDF5's oldest format has room for 64 KB
_MOST_ROOT_OBJECTS = 10_000


@dataclass(frozen=True, slots=True)
class Work:
    shares: tuple[Share, ...]
    joined: union.Union | None


@dataclass
class _RowCounts:
    lengths: dict[str, tuple[int, ...]] = field(default_factory=dict)  # rows in each file
    sizes: dict[str, int] = field(default_factory=dict)
    joined: union.Union | None = None
    tables: list[Table] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def existing(file: StrPath) -> tuple[Share, ...]:
    with open_source(file) as source:
        return splits.read_splits(source)


@protected
def plan(
    files: Sequence[StrPath],
    requests: Sequence[str] = (),
    *,
    out: StrPath | None = None,
    sources: Sequence[str] = (),
    on_conflict: str = OnConflict.ERROR,
    spare_rows: bool = False,
    force: bool = False,
) -> Plan[Work]:
    """One file is changed in place, unless there is an `out`. Several are joined into `out`."""
    inputs = [Path(file) for file in files]
    wanted = [parse_request(text) for text in requests]
    if len(inputs) > 1 and out is None:
        raise RefusedError(
            "several files are joined into a new one", advice=f"Name it with {FUEL.option('out')}"
        )
    if len(inputs) == 1 and not wanted:
        raise RefusedError(
            "no split is given",
            advice=f"Give one, such as {FUEL.option('requests').set_to('train=0.9')}",
        )
    wanted = wanted or [Request(name_from_file(file)) for file in inputs]
    with ExitStack() as stack:
        opened = [_hdf5(stack.enter_context(open_source(file))) for file in inputs]
        stamps = tuple(map(Stamp.of, inputs))
        if out is None:
            require_writable(inputs[0])
        found = (
            _joined(opened, OnConflict(on_conflict), spare_rows)
            if len(opened) > 1
            else _alone(opened[0], spare_rows)
        )
        for source in opened:
            _note_old_splits(source, found, may_go=force or out is not None)
    chosen = _chosen_sources(found, sources, inputs[0])
    lengths = found.lengths[chosen[0]]
    rows = resolve(wanted, lengths)
    shares = tuple(
        Share(name, path, r.start, r.stop) for name, r in rows.items() for path in chosen
    )
    if splits.stored_splits(shares).nbytes > _MOST_ATTRIBUTE_BYTES:
        raise RefusedError(
            f"{counted(len(rows), 'split')} of {counted(len(chosen), 'dataset')} are more than "
            "one attribute holds",
            advice=f"Name fewer datasets with {FUEL.option('sources')}",
        )
    _remark_on_rows(rows, sum(lengths), found, by_file=wanted[0].is_for_a_file)
    target = inputs[0] if out is None else Path(out)
    action = f"Join {counted(len(inputs), 'file')} and set" if found.joined else "Set"
    report = Report(
        f"{action} {counted(len(rows), 'split')} of {sum(lengths):,} rows in {target.name}",
        tables=(splits.splits_table(shares), *found.tables),
        notes=tuple(found.notes),
        warnings=tuple(found.warnings),
    )
    work, size = Sealed(Work(shares, found.joined)), sum(stamp.size for stamp in stamps)
    return Plan(report, stamps, (target,), work, force, needed_bytes=size, is_in_place=out is None)


def run(plan: Plan[Work]) -> Outcome:
    work, (target,), first = plan.work.open(), plan.outputs, plan.inputs[0]
    notes: list[str] = []
    write = partial(set_root_records, splits.ATTRIBUTE, splits.stored_splits(work.shares))
    if work.joined:
        with Staging(plan.inputs, force=plan.force) as staging:
            notes = union.write(work.joined, staging.add(target), write)
    else:
        if not plan.is_in_place:
            check_outputs([target], plan.inputs, force=plan.force)
        original = None if plan.is_in_place else first.file
        with Transaction(target, copy_of=original, expected=first) as transaction:
            write(transaction.file)
    names = listed(splits.split_names(work.shares))
    return Outcome(Report(f"Set {names} in {target}", notes=tuple(notes)), plan.outputs)


def _hdf5(source: Source) -> Hdf5Source:
    source.info().require_whole_hdf5("splits can be set only in a whole HDF5 file")
    return cast(Hdf5Source, source)


def _candidates(source: Source) -> list[Node]:
    """Fuel takes its sources from the root. Dimension scales and index lists describe them."""
    names = source.names(paths.ROOT, _MOST_ROOT_OBJECTS + 1)
    if len(names) > _MOST_ROOT_OBJECTS:
        raise RefusedError(
            f"its root holds over {_MOST_ROOT_OBJECTS:,} objects",
            file=source.file,
            advice="Fuel wants a few datasets there, with one row for each example",
        )
    nodes = [source.node(paths.join(paths.ROOT, name)) for name in sorted(names)]
    datasets = [node for node in nodes if node.is_dataset and node.shape]
    aids = {share.index_list for share in splits.read_splits(source)}
    for node in datasets:
        progress.working_on(source.file, node.path)
        aids.update(scale for axis in source.axes(node.path) for scale in axis.scales)
    return [node for node in datasets if node.path not in aids]


def _alone(source: Source, spare_rows: bool) -> _RowCounts:
    found, in_use = _RowCounts(), RowsInUse(source, spare_rows=spare_rows)
    for node in _candidates(source):
        filled = in_use.find(node.path)
        axis = filled.axis if filled else 0
        for gap in [node.problem] if node.problem else source.storage(node.path).warnings:
            found.warnings.append(f"{node.path}: {gap}")
        # Only the number of rows matters here, which is known even if they cannot be read.
        trimmed = in_use.trim(replace(node, problem=""))
        found.lengths[node.path] = ((trimmed.shape or ())[axis],)
        found.sizes[node.path] = node.nbytes
        _warn_of_axis(node.path, axis, found)
    found.notes += [f"{path}: {text}" for path, text in in_use.notes.items()]
    found.warnings += [f"{path}: {text}" for path, text in in_use.warnings.items()]
    return found


def _joined(sources: Sequence[Hdf5Source], on_conflict: OnConflict, spare_rows: bool) -> _RowCounts:
    result = concatenation.prepare(
        sources, on_conflict=on_conflict, without=[splits.ATTRIBUTE], spare_rows=spare_rows
    )
    conflicts = [f"{each.path} ({each.what})" for each in result.union.conflicts]
    found = _RowCounts({}, {}, result.union, [result.table], result.notes, result.warnings)
    if conflicts and on_conflict is OnConflict.ERROR:
        raise FilesDisagreeError(
            f"the files disagree about {listed(conflicts)}",
            advice=f"Choose whose to keep with {FUEL.option('on_conflict')}: the first or the last",
        )
    if conflicts:
        found.notes.append(f"Taken from the {on_conflict} file: {listed(conflicts)}.")
    for node in _candidates(sources[0]):
        one = result.joined.get(node.path)
        if one and len(one.shards) == len(sources):
            found.lengths[node.path], found.sizes[node.path] = one.lengths, node.nbytes
            _warn_of_axis(node.path, one.axis, found)
    return found


def _warn_of_axis(path: str, axis: int, found: _RowCounts) -> None:
    if axis:
        found.warnings.append(
            f"{path} has its rows along axis {axis}. Batches follows that, but Fuel takes axis 0."
        )


def _note_old_splits(source: Source, found: _RowCounts, *, may_go: bool) -> None:
    if splits.ATTRIBUTE not in source.attrs(paths.ROOT):
        return
    shares = splits.read_splits(source)
    names = list({share.split: f"{share.split} ({share.where})" for share in shares}.values())
    what = f"the splits {listed(names)}" if names else f"an attribute {splits.ATTRIBUTE} of its own"
    if not may_go:
        raise HasSplitsError(
            f"it already has {what}",
            file=source.file,
            advice=f"Replace them with {FUEL.option('force')}",
        )
    found.notes.append(f"These replace {what} in {source.file.name}.")


def _chosen_sources(found: _RowCounts, named: Sequence[str], file: Path) -> list[str]:
    """By default, the largest dataset and all that have as many rows."""
    lengths: Mapping[str, tuple[int, ...]] = found.lengths
    if not lengths:
        raise RefusedError(
            "it has no dataset with rows at its root, which is where Fuel looks",
            file=file,
            advice="Move or link the datasets to the root, under the same names in every file",
        )
    chosen = list(dict.fromkeys(map(paths.normalize, named)))
    for path in chosen:
        if path not in lengths:
            raise RefusedError(
                "this is not a dataset with rows at the root",
                file=file,
                path=path,
                advice=f"Choose from {listed(list(lengths), most=20)}",
            )
    if not chosen:
        usual = lengths[max(found.sizes, key=found.sizes.__getitem__)]
        chosen = [path for path in lengths if lengths[path] == usual]
        if others := [path for path in lengths if path not in chosen]:
            found.notes.append(f"Left out, for having another number of rows: {listed(others)}.")
    if len({lengths[path] for path in chosen}) > 1:
        each = [f"{path} has {' + '.join(f'{n:,}' for n in lengths[path])}" for path in chosen]
        raise RefusedError(
            f"the datasets differ in their number of rows: {listed(each)}",
            file=file,
            advice="Name datasets of one length",
        )
    return chosen


def _remark_on_rows(
    rows: Mapping[str, range], count: int, found: _RowCounts, *, by_file: bool
) -> None:
    for (name, one), (other, two) in itertools.combinations(rows.items(), 2):
        if shared := len(range(max(one.start, two.start), min(one.stop, two.stop))):
            found.warnings.append(f"The splits {name} and {other} share {counted(shared, 'row')}.")
    covered = reached = 0
    for span in sorted(rows.values(), key=lambda span: span.start):
        covered += max(0, span.stop - max(reached, span.start))
        reached = max(reached, span.stop)
    if covered < count:
        found.notes.append(f"In no split: {counted(count - covered, 'row')}.")
    if len(rows) > 1 and not by_file:
        found.notes.append(
            "Each split is a run of rows, so data sorted by class gives them unlike classes."
        )
