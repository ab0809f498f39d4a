"""Write some of a file's rows to a new file, or divide them among several."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from h5studio.analysis.rows.duplicates import Rows, repeats
from h5studio.analysis.rows.filtering import Column, Filter, find_column
from h5studio.conventions import table as conventions
from h5studio.conventions.decoded import decoded, decoding_of
from h5studio.conventions.decoding import Elementwise
from h5studio.core import paths, progress, regions
from h5studio.core.amendments import Amendments
from h5studio.core.errors import RefusedError, blamed_on
from h5studio.core.plans import Outcome, Report, Sealed, Table
from h5studio.core.row_sets import RowSet
from h5studio.core.sizes import format_size
from h5studio.core.source import Source
from h5studio.core.text import counted, listed, shape_text
from h5studio.files.output import Staging
from h5studio.files.plan import Plan
from h5studio.files.stamps import Stamp
from h5studio.formats.detect import open_source
from h5studio.hdf5.clone.rows import Kept
from h5studio.hdf5.merging.reach import require_reachable
from h5studio.hdf5.protection import protected
from h5studio.hdf5.reading.source import Hdf5Source
from h5studio.hdf5.selecting import write_rows
from h5studio.ops.selecting import dividing
from h5studio.ops.selecting.alignment import Alignment, Layout
from h5studio.ops.selecting.ragged import Ragged, find_ragged
from h5studio.ops.table import SELECT


@dataclass(frozen=True, slots=True)
class Selection:
    """What one output holds."""

    count: int
    kept: dict[str, Kept]
    amendments: Amendments
    size: int  # of the values, before compression
    stored: int


@protected
def plan(
    file: Path,
    out: Path,
    *,
    where: str | None = None,
    rows: str | None = None,
    unique: Sequence[str] = (),
    divide: Sequence[str] = (),
    folds: int | None = None,
    stratify: str | None = None,
    seed: int | None = None,
    along: Sequence[str] = (),
    keep: Sequence[str] = (),
    axis: int | None = None,
    spare_rows: bool = False,
    force: bool = False,
) -> Plan[list[Selection]]:
    shares = dividing.shares_of(divide, folds)
    _check_options(
        bool(shares), where is not None or rows is not None or bool(unique), stratify, seed
    )
    progress.begin("Looking through the file")
    with open_source(file) as opened, blamed_on(file):
        source, inputs = _hdf5(opened), tuple(map(Stamp.of, opened.info().files))
        layout, view = Layout(source, axis, spare_rows), decoded(source)

        def column(name: str) -> Column:
            found = find_column(view, name, along[0] if along else paths.ROOT)
            return replace(found, axis=layout.axis_of(found.path))

        named = [column(name) for name in along]
        near = named[0].path if named else paths.ROOT
        condition = None if where is None else Filter(view, where, near, axis_of=layout.axis_of)
        keys, by = [*map(column, unique)], column(stratify) if stratify else None
        named += [*(condition.columns if condition else ()), *keys, *filter(None, [by])]
        found = layout.align(_leaders(layout, view, named), keep)
        chosen, facts = _choose(view, found.length, rows, condition, keys)
        sets = {"": chosen}
        if shares:
            sets, warnings = dividing.deal(view, chosen, shares, by, seed or 0)
            found.warnings += warnings
            facts.append(("Divided", f"at random, with seed {seed or 0}"))
            facts += [("Stratified by", by.name)] if by else []
        settled = {*layout.told, *found.reasons, *_amended(source, found, chosen).datasets}
        others = {path: node for path, node in layout.datasets.items() if path not in settled}
        ragged = find_ragged(source, others, found)
        for path in found.axes:
            require_reachable(source, path)
        work = [_selection(layout, found, ragged, each) for each in sets.values()]
    outputs = tuple(out.with_stem(f"{out.stem}_{name}") if name else out for name in sets)
    tables = [
        Table("Datasets", ("Dataset", "Shape", "Becomes", "How"), (*_fates(layout, found, work),))
    ]
    if shares:
        lines = zip(sets, work, outputs, strict=True)
        listing = tuple((name, f"{one.count:,}", str(output)) for name, one, output in lines)
        tables.insert(0, Table("Sets", ("Set", "Rows", "File"), listing))
    amended = Amendments.of(one.amendments for one in work)
    count = sum(one.count for one in work)
    report = Report(
        f"Select {count:,} of {counted(found.length, 'row')} from {file.name}"
        + f", into {counted(len(outputs), 'file')}" * bool(shares),
        (*facts, *([] if shares else [("Output", str(out))])),
        tuple(tables),
        (*found.notes, *amended.notes),
        (*["No row passes."] * (not count), *found.warnings, *amended.warnings),
    )
    needed = sum(one.stored for one in work)
    return Plan(report, inputs, outputs, Sealed(work), force, needed_bytes=needed)


def run(plan: Plan[list[Selection]]) -> Outcome:
    work, notes = plan.work.open(), []
    with (
        Staging(plan.inputs, force=plan.force) as staging,
        open_source(plan.inputs[0].file) as source,
    ):
        progress.begin("Copying rows", sum(one.size for one in work))
        for one, output in zip(work, plan.outputs, strict=True):
            notes += write_rows(_hdf5(source), staging.add(output), one.kept, one.amendments)
    size = format_size(sum(output.stat().st_size for output in plan.outputs))
    names = listed([str(plan.outputs[0]), *(output.name for output in plan.outputs[1:])])
    headline = f"Wrote {counted(sum(one.count for one in work), 'row')} to {names} ({size})"
    return Outcome(Report(headline, notes=tuple(dict.fromkeys(notes))), plan.outputs)


def _check_options(divides: bool, chooses: bool, stratify: str | None, seed: int | None) -> None:
    where, rows, unique, divide, folds = map(
        SELECT.option, ("where", "rows", "unique", "divide", "folds")
    )
    if not (divides or chooses):
        advice = f"Give {where}, {rows}, {unique}, {divide} or {folds}"
        raise RefusedError("nothing says which rows to select", advice=advice)
    if not divides and (stratify or seed is not None):
        given = SELECT.option("stratify" if stratify else "seed")
        raise RefusedError(f"{given} is for dividing rows", advice=f"Give {divide} or {folds} too")
    if seed is not None and seed < 0:
        raise RefusedError("the seed is negative", advice="Give 0 or more")


def _hdf5(source: Source) -> Hdf5Source:
    source.info().require_whole_hdf5("rows can be selected only from a whole HDF5 file")
    return cast(Hdf5Source, source)


def _leaders(layout: Layout, view: Source, named: Sequence[Column]) -> dict[str, int]:
    leaders = {}
    for column in named:
        path = layout.own_path(column.path)
        stored = layout.datasets.get(path)
        decoding = decoding_of(view, column.path)
        is_reshaped = decoding and decoding.changes_values and not isinstance(decoding, Elementwise)
        if stored and is_reshaped and not (stored.shape == column.node.shape == (column.length,)):
            advice = f"Choose them by number, with {SELECT.option('rows')}"
            raise RefusedError(
                f"the rows of {path} are not stored as they are shown", advice=advice
            )
        leaders[path] = layout.length_of(path) if stored else column.length
    if not leaders:
        path = layout.largest()
        leaders[path] = layout.length_of(path)
    return leaders


def _choose(
    view: Source, length: int, rows: str | None, condition: Filter | None, keys: Sequence[Column]
) -> tuple[RowSet, list[tuple[str, str]]]:
    """By number, then by condition, and of those the first of each duplicate."""
    span = _span(rows, length)
    chosen, facts = RowSet.spanning(length, span), []
    if rows is not None:
        facts.append(("In the range", counted(len(span), "row")))
    if condition:
        progress.begin("Testing the rows", len(span) * span.step, "rows")
        for run, passed in condition.scan(range(span.start, span[-1] + 1) if span else span):
            chosen.put(run, chosen.mask(run) & passed)
        facts.append(("Pass the condition", counted(chosen.count, "row")))
    if keys:
        before = chosen.count
        for numbers, _ in repeats(view, [Rows(keys, chosen)]):
            chosen.discard(numbers)
        facts.append(("Duplicates left out", counted(before - chosen.count, "row")))
    return chosen, facts


def _span(rows: str | None, length: int) -> range:
    advice = "Write a range as in Python, such as 0:1000, -50: or ::10"
    try:
        (item,) = regions.parse(re.sub(r"(?<=\d),(?=\d{3}\b)", "", ":" if rows is None else rows))
        span = range(length)[item]
        span = span if isinstance(span, range) else range(span, span + 1)
    except IndexError:
        raise RefusedError(f"there is no row {rows} among {length:,}", advice=advice) from None
    except (RefusedError, TypeError, ValueError):
        raise RefusedError(f'"{rows}" is not a range of rows', advice=advice) from None
    if span.step < 0:
        raise RefusedError("rows keep their order, so the step cannot be negative", advice=advice)
    return span


def _amended(source: Source, found: Alignment, rows: RowSet) -> Amendments:
    return conventions.selecting(source, found.axes, rows.numbers, rows.count)


def _selection(layout: Layout, found: Alignment, ragged: list[Ragged], rows: RowSet) -> Selection:
    source, count = layout.source, rows.count
    own = Amendments(attributes=dict.fromkeys(found.counters.items(), count))
    kept = {path: Kept(axis, rows) for path, axis in found.axes.items()}
    for each in ragged:
        kept |= dict.fromkeys(each.values, Kept(0, each.kept_values(source, rows)))
        if each.style != "lengths":
            own.datasets[each.path] = each.renumbered(rows)
    amendments = Amendments.of([_amended(source, found, rows), own])
    size = stored = sum(n.stored_bytes or 0 for p, n in layout.datasets.items() if p not in kept)
    for path, (axis, some) in kept.items():
        node, storage = layout.datasets[path], source.storage(path)
        share = some.count / max(1, (node.shape or ())[axis])
        size += int(share * node.nbytes)
        stored += int(share * ((storage.stored_bytes or 0) if storage.filters else node.nbytes))
    return Selection(count, kept, amendments, size, stored)


def _fates(layout: Layout, found: Alignment, work: list[Selection]) -> Iterator[tuple[str, ...]]:
    """What becomes of each dataset, in the first output."""
    kept, amendments = work[0].kept, work[0].amendments
    for path, node in layout.datasets.items():
        shape, reason = node.shape, found.reasons.get(path)
        how = f"copied: {reason}" if reason else "copied"
        if not amendments.removed.isdisjoint(paths.lineage(path)):
            yield path, shape_text(shape), "", "left out, as it would be stale"
            continue
        if written := amendments.datasets.get(path):
            shape, how = written.shape, written.how or "rewritten"
        elif shape and path in kept:
            axis, rows = kept[path]
            shape = (*shape[:axis], rows.count, *shape[axis + 1 :])
            how = "rows selected" + f" along axis {axis}" * bool(axis)
        yield path, shape_text(node.shape), shape_text(shape), how
