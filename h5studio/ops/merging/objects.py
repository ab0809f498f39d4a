"""Merging whole HDF5 files object by object: their union, repair or concatenation."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from h5studio.conventions import table as conventions
from h5studio.core import paths, progress
from h5studio.core.errors import CrashError, Error, RefusedError
from h5studio.core.options import LIKE
from h5studio.core.plans import Report, Table
from h5studio.core.sizes import format_size
from h5studio.core.text import counted, listed
from h5studio.formats.detect import format_of
from h5studio.hdf5.clone import Clone
from h5studio.hdf5.merging import union
from h5studio.hdf5.merging.conflicts import OnConflict
from h5studio.hdf5.parts.header import RESERVED_GROUP, altered, read_part
from h5studio.hdf5.reading.files import open_file
from h5studio.hdf5.reading.source import Hdf5Source
from h5studio.models import Layout, is_model, loader_problem, name_for, read_model
from h5studio.models.keras.pieces import Pieces, read_pieces
from h5studio.models.pairing import pair_strictly
from h5studio.ops.merging import concatenation, continuing, repair
from h5studio.ops.merging.records import Case, Choices, Findings, Prepared, Undecided
from h5studio.ops.table import MERGE

_MOST_FILES = 4_000  # all are open at once, and HDF5 takes half a megabyte for each
_FOLDS = "These files look like folds of one model: to combine their weights, use Average"
_SHARDS = (
    f"They look like shards of the same datasets: to join their rows, use {MERGE.option('concat')}"
)


def prepare(files: Sequence[Path], choices: Choices) -> Prepared:
    with opened(files) as sources:
        if choices.case is Case.CONCAT:
            return _concatenated(sources, choices)
        return _united(sources, choices)


@contextmanager
def opened(files: Sequence[Path]) -> Iterator[list[Hdf5Source]]:
    """Open files that must all be whole HDF5 files."""
    if len(files) > _MOST_FILES:
        raise RefusedError(
            f"{len(files):,} files are more than the {_MOST_FILES:,} that can be merged at once",
            advice="Merge them in batches, then merge the results",
        )
    for file in files:
        progress.advance(0)
        if not format_of(file).is_native:
            raise RefusedError(
                "this is a whole file, but not HDF5, so its objects cannot be merged",
                file=file,
                advice="Convert it to HDF5 first; to combine folds of a model, use Average",
            )
        with open_file(file) as h5:
            if h5.id.links.exists(RESERVED_GROUP.encode()) and not read_part(file):
                raise altered(file, "another program has rewritten it")
    with union.all_open(files, Hdf5Source) as sources:
        yield sources


def _concatenated(sources: list[Hdf5Source], choices: Choices) -> Prepared:
    result = concatenation.prepare(
        sources,
        axis=choices.axis,
        on_conflict=choices.on_conflict,
        spare_rows=choices.spare_rows,
        counters=choices.counter,
        offsets=choices.offset,
        join=choices.join,
    )
    once = tuple(
        path
        for path, shape in result.unjoined.items()
        if shape and result.fates[path] == "kept once"
    )
    findings = Findings(
        Case.CONCAT,
        tuple(result.union.conflicts),
        markable=tuple(continuing.markable(sources, result)),
        kept_once=once,
    )
    warnings = [*result.warnings, *([f"{_FOLDS}."] if _are_folds(sources) else [])]
    warnings += conventions.check_concatenation(sources)
    count = len(result.joined) + len(result.union.amendments.datasets)
    what = counted(count, "dataset") if count else "the objects"
    report = Report(
        f"Join {what} from {counted(len(sources), 'file')}",
        facts=(("Order", listed([source.file.name for source in sources])),),
        tables=(result.table,),
        notes=tuple(result.notes),
        warnings=tuple(warnings),
    )
    return _finished(sources, result.union, choices, report, findings)


def _united(sources: list[Hdf5Source], choices: Choices) -> Prepared:
    may_repair = choices.case is not Case.UNION
    is_apart = choices.on_conflict is OnConflict.GROUP
    insist = choices.case is Case.REPAIR
    tops = repair.buried(sources, insist=insist) if may_repair else [{} for _ in sources]
    # The list of layers that counts is the one that the output gets.
    step = -1 if choices.on_conflict is OnConflict.LAST else 1
    keras = Pieces() if is_apart else read_pieces(sources[::step], tops[::step])
    is_damaged = any(tops) or keras.lost_order or choices.like is not None
    case = Case.REPAIR if may_repair and (is_damaged or insist) else Case.UNION
    if len(sources) == 1 and not is_damaged and may_repair:
        raise RefusedError(
            "this file is no part or piece, and needs no repair",
            file=sources[0].file,
            advice="Give the files to merge it with as well",
        )
    if is_apart and choices.like:
        raise RefusedError(
            "files kept under their own groups make no model to restore", advice=f"Leave out {LIKE}"
        )
    amendments = conventions.uniting(sources, union.own_groups(sources) if is_apart else ())
    result = union.overlay(sources, choices.on_conflict, tops=tops, amendments=amendments)
    findings = Findings(case, tuple(result.conflicts))
    if result.conflicts:
        are_folds = _are_folds(sources)
        are_shards = not are_folds and _are_shards(sources, result)
        findings = replace(findings, look_like_folds=are_folds, look_like_shards=are_shards)
        _require_choice(findings, choices)
    report = _union_report(sources, result, case, keras)
    finish = None
    if case is Case.REPAIR:
        try:
            restored = repair.restoration(keras, choices)
        except Undecided as question:
            question.findings = replace(findings, layers=question.findings.layers)
            raise
        findings, finish = replace(findings, layers=restored.proposal), restored.apply
        report = replace(
            report,
            tables=(*restored.tables, *report.tables),
            notes=(*report.notes, *restored.notes),
            warnings=(*report.warnings, *restored.warnings),
        )
    layout = Layout.PLAIN if is_apart else _layout(sources, tops, keras)
    if any(tops) and layout is Layout.PLAIN and len(sources) > 1 and not insist:
        report = replace(report, warnings=(*report.warnings, _unproven(tops)))
    prepared = _finished(sources, result, choices, report, findings, finish)
    stem = f"{sources[0].file.name.partition('.')[0]}_repaired" if len(sources) == 1 else "merged"
    problem = partial(loader_problem, layout=layout)
    return replace(prepared, name=name_for(layout, stem), name_problem=problem)


def _unproven(tops: list[repair.Tops]) -> str:
    """Without Keras's attributes, nothing tells the script's damage from nesting that is meant."""
    name, path = next(move for own in tops for move in own.items())
    return (
        f"Repeated group levels are taken for damage by a script, so {path} becomes /{name}. "
        f"If they are meant, keep them with {MERGE.option('case').set_to('union')}."
    )


def _layout(sources: list[Hdf5Source], tops: list[repair.Tops], keras: Pieces) -> Layout:
    if keras.layers:
        return Layout.LEGACY
    for source, own in zip(sources, tops, strict=True):
        if "vars" in own or (is_model(source) and read_model(source).layout is Layout.V3):
            return Layout.V3
    return Layout.PLAIN


def _union_report(
    sources: list[Hdf5Source], result: union.Union, case: Case, keras: Pieces
) -> Report:
    rows = []
    for source, share in zip(sources, result.shares, strict=True):
        names = listed(source.names(paths.ROOT, 1000), most=4)
        place = names if share.root == paths.ROOT else f"{share.root}: {names}"
        rows.append((source.file.name, format_size(source.file.stat().st_size), place))
    tables = [Table("Files", ("File", "Size", "Holds"), tuple(rows))]
    moves = [(path, f"/{name}") for share in result.shares for name, path in share.tops.items()]
    notes, warnings = [*result.amendments.notes], [*result.amendments.warnings]
    if moves:
        tables.insert(0, Table("Extra levels removed", ("From", "To"), tuple(moves)))
    if result.duplicates:
        notes.append(f"Kept once: {counted(result.duplicates, 'equal duplicate')}.")
    if keras.absent:
        warnings.append(
            f"The model lists layers that no file holds ({listed(keras.absent)}), so Keras will "
            "not load it. A piece is probably missing."
        )
    if keras.unlisted:
        warnings.append(
            f"The model's list of layers leaves out {listed(keras.unlisted)}, so Keras will not "
            "load those weights."
        )
    if keras.lost_order and case is Case.UNION:
        warnings.append("The list of layers is lost, so Keras will not load it without a repair.")
    what = sources[0].file.name if len(sources) == 1 else counted(len(sources), "file")
    verb = "Combine" if case is Case.UNION else "Repair" if len(rows) == 1 else "Combine and repair"
    return Report(f"{verb} {what}", (), tuple(tables), tuple(notes), tuple(warnings))


def _finished(
    sources: list[Hdf5Source],
    result: union.Union,
    choices: Choices,
    report: Report,
    findings: Findings,
    finish: Callable[[Any, Clone], None] | None = None,
) -> Prepared:
    _require_choice(findings, choices)
    if findings.conflicts:
        side = "last" if choices.on_conflict is OnConflict.LAST else "first"
        note = f"{counted(len(findings.conflicts), 'conflict')}: the {side} file's side is kept."
        report = replace(
            report,
            tables=(_conflict_table(findings), *report.tables),
            notes=(note, *report.notes),
            warnings=(*report.warnings, *[f"{_FOLDS}."] * findings.look_like_folds),
        )
    files = tuple(source.file for source in sources)
    size = sum(map(os.path.getsize, files))
    return Prepared(report, findings, files, size, "merged.h5", partial(_write, result, finish))


def _write(result: union.Union, finish: Callable[[Any, Clone], None] | None, out: Path) -> Report:
    return Report("", notes=tuple(union.write(result, out, finish)))


def _require_choice(findings: Findings, choices: Choices) -> None:
    if not findings.conflicts or choices.on_conflict is not OnConflict.ERROR:
        return
    places = list(dict.fromkeys(f"{one.path} ({one.what})" for one in findings.conflicts))
    keeping = MERGE.option("on_conflict").set_to
    advice = f"Choose what to keep with {keeping('first')} or {keeping('last')}"
    if findings.case is not Case.CONCAT:
        advice += f", or keep each file under its own group with {keeping('group')}"
    hints = [_FOLDS] * findings.look_like_folds + [_SHARDS] * findings.look_like_shards
    raise Undecided.about(
        findings,
        _conflict_table(findings),
        f"the files conflict at {listed(places)}",
        ". ".join([*hints, advice]),
    )


def _conflict_table(findings: Findings) -> Table:
    rows = tuple(
        (one.path, one.what, listed([file.name for file in one.files], most=3))
        for one in findings.conflicts
    )
    return Table("Conflicts", ("Object", "Conflict", "Files"), rows)


def _are_folds(sources: list[Hdf5Source]) -> bool:
    try:
        if not all(map(is_model, sources)):
            return False
        return bool(pair_strictly([read_model(source) for source in sources]).rows)
    except CrashError:
        raise
    except Error:
        return False


def _are_shards(sources: list[Hdf5Source], result: union.Union) -> bool:
    """Whether every file has the datasets that conflict, alike in all but their first axis."""
    everywhere = [one.path for one in result.conflicts if len(one.files) == len(sources)]
    if any(share.tops for share in result.shares):
        return False
    rivals = [[s.node(path, follow=False).shape for s in sources] for path in everywhere[:100]]
    rows = [{shape[1:] for shape in shapes if shape} for shapes in rivals if all(shapes)]
    return bool(rows) and all(len(kinds) == 1 for kinds in rows)
