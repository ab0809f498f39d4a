"""Merge: working out what kind of files were given, and handing them to the module for it."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from h5studio.core import progress
from h5studio.core.errors import ReadError, RefusedError, StrPath
from h5studio.core.plans import Outcome, Sealed
from h5studio.core.sizes import format_size
from h5studio.core.text import counted, listed, natural_key
from h5studio.files import folder_archive
from h5studio.files.journal import recover
from h5studio.files.location import require_file
from h5studio.files.output import Staging, nearest_existing, remove_leftovers, temporary_in
from h5studio.files.plan import Plan
from h5studio.files.stamps import Stamp
from h5studio.formats.table import is_named_as_hdf5
from h5studio.hdf5.merging.conflicts import OnConflict
from h5studio.hdf5.parts.header import read_part
from h5studio.hdf5.protection import protected
from h5studio.ops.merging import join, pieces
from h5studio.ops.merging.records import Case, Choices, Prepared, Recognized
from h5studio.ops.part_names import PART_ENDING, base_name
from h5studio.ops.restore_script import is_script
from h5studio.ops.table import MERGE


@protected
def plan(
    files: Iterable[StrPath],
    out: StrPath | None = None,
    choices: Choices | None = None,
    *,
    force: bool = False,
) -> Plan[Prepared]:
    """Without `out`, the output gets a fitting name beside the first input."""
    choices = choices or Choices()
    progress.begin("Looking at the files")
    named = [member for file in files for member in _expanded(Path(file))]
    named = [file for file in named if not is_script(file)]  # as `merge parts/*` names it
    given = _distinct(named)
    if not given:
        raise RefusedError("there is nothing to merge", advice="Give at least one file")
    early = {file: _stamp(file) for file in [*given, *filter(None, [choices.like])]}
    prepared = _prepare(given, choices)
    case = prepared.findings.case
    stamps = (*early.values(), *(Stamp.of(file) for file in prepared.files if file not in early))
    name = prepared.name.removesuffix(folder_archive.ENDING) or prepared.name
    output = (given[0].parent / name if out is None else Path(out)).absolute()
    if (is_unpacked := _is_unpacked(prepared, output)) and os.path.lexists(output):
        advice = "Choose a new name for the folder, which never replaces another"
        raise RefusedError("this exists already", file=output, advice=advice)
    report = prepared.report
    misnamed = prepared.name_problem(output.name) if prepared.name_problem else ""
    warnings = [*report.warnings, *([f"{misnamed}."] if misnamed else [])]
    if case is Case.CONCAT and len(given) < len(named):
        warnings.append("A file that is given more than once is joined only once.")
    report = replace(
        report,
        facts=(
            ("Case", MERGE.option("case").title_of(case)),
            *report.facts,
            ("Output", str(output)),
        ),
        notes=(*report.notes, *_unused(choices, case)),
        warnings=tuple(warnings),
    )
    return Plan(
        report,
        stamps,
        (output,),
        Sealed(prepared),
        force,
        prepared.findings,
        needed_bytes=prepared.size * (1 + is_unpacked),
        follows_links=case not in (Case.PARTS, Case.PIECES),
    )


def plan_as_typed(
    files: Iterable[StrPath], out: StrPath | None = None, *, force: bool = False, **choices: Any
) -> Plan[Prepared]:
    return plan(files, out, Choices.typed(**choices), force=force)


def _is_unpacked(prepared: Prepared, output: Path) -> bool:
    is_folder = prepared.name.endswith(folder_archive.ENDING) and output.suffix != ".tar"
    return is_folder and prepared.findings.case is Case.PARTS


def run(plan: Plan[Prepared]) -> Outcome:
    (output,), prepared, size = plan.outputs, plan.work.open(), ""
    with Staging(plan.inputs, force=plan.force) as staging:
        if _is_unpacked(prepared, output):
            archive = temporary_in(nearest_existing(output))
            try:
                report = prepared.write(archive)
                size = counted(folder_archive.unpack(archive, output, staging.add), "file")
            finally:
                remove_leftovers([archive])
        else:
            report = prepared.write(staging.add(output))
    headline = f"Wrote {output} ({size or format_size(output.stat().st_size)})"
    notes = (*filter(None, [report.headline]), *report.notes)
    return Outcome(replace(report, headline=headline, notes=notes), plan.outputs)


def recognize(paths: Iterable[StrPath]) -> Recognized:
    """The first set of parts or byte pieces among these, with the rest of it from its folder."""
    given = [Path(path) for path in paths]
    try:
        for path in given:
            found = _set_of(path, given)
            if found.files:
                members = set(found.files) | set(found.others)
                return replace(found, others=tuple(file for file in given if file not in members))
    except (ReadError, OSError):
        pass  # opening the file will say what is wrong with it
    return Recognized(others=tuple(given))


def _set_of(path: Path, given: Sequence[Path]) -> Recognized:
    """Here `others` holds what the set stands in for: a folder, or second copies."""
    files = sorted(path.glob("*")) if path.is_dir() else [path]
    own = join.readable_parts(files)
    is_cut = bool(own) and own[0].size < own[0].header.part_size
    if (not own or is_cut) and not path.is_dir() and (members := pieces.siblings(path)):
        message = f"{path.name} is one of {len(members):,} byte pieces of a file."
        return Recognized(Case.PIECES, tuple(members), (), message)
    if not own:
        return Recognized()
    header, name = own[0].header, base_name(own[0].original_name)
    same = [p for p in (*own, *join.readable_parts(given)) if p.header.identity == header.identity]
    parts = join.with_siblings(same)
    message = f"All {counted(header.count, 'part')} of {name} are here."
    if len(parts) < header.count:
        message = f"{len(parts):,} of the {header.count:,} parts of {name} are here."
    covered = (path, *(part.file for part in same))
    return Recognized(Case.PARTS, tuple(part.file for part in parts), covered, message)


def _expanded(path: Path) -> list[Path]:
    """A folder stands for its parts, or else its byte pieces, or else its HDF5 files."""
    if not path.is_dir():
        return [path]
    files = [file for file in path.glob("[!.]*") if file.is_file()]
    files.sort(key=lambda file: natural_key(file.name))
    parts = {part.file for part in join.readable_parts(files)}
    found = [file for file in files if file in parts or PART_ENDING.search(file.name)]
    found = found or next(filter(None, map(pieces.siblings, files[:50])), [])
    found = found or [file for file in files if is_named_as_hdf5(file.name)]
    if not found:
        raise RefusedError(
            "this folder holds no parts, pieces or HDF5 files", file=path, advice="Choose another"
        )
    return found


def _distinct(files: Iterable[Path]) -> list[Path]:
    by_target: dict[str, Path] = {}
    for file in files:
        require_file(file)
        by_target.setdefault(os.path.realpath(file), file.absolute())
    return list(by_target.values())


def _stamp(file: Path) -> Stamp:
    recover(file)
    progress.advance(0)
    return Stamp.of(file)


def _prepare(files: list[Path], choices: Choices) -> Prepared:
    case = choices.case or _case_by_bytes(files)
    if case is Case.PARTS:
        return join.prepare(files)
    if case is Case.PIECES:
        return pieces.prepare(files)
    from h5studio.ops.merging import objects  # loads HDF5, which the cases above do not need

    return objects.prepare(files, choices)


def _case_by_bytes(files: list[Path]) -> Case | None:
    # A truncated part also looks like the first of some byte pieces.
    is_named_as_part = any(PART_ENDING.search(file.name) and read_part(file) for file in files)
    if not is_named_as_part and (pieces.are_pieces(files) or _is_lone_piece(files)):
        return Case.PIECES
    return Case.PARTS if any(map(read_part, files)) else None


def _is_lone_piece(files: list[Path]) -> bool:
    return len(files) == 1 and bool(pieces.siblings(files[0]))


def _unused(choices: Choices, case: Case) -> list[str]:
    unused = {
        "on_conflict": choices.on_conflict is not OnConflict.ERROR
        and case in (Case.PARTS, Case.PIECES),
        "axis": choices.axis is not None and case is not Case.CONCAT,
        "spare_rows": choices.spare_rows and case is not Case.CONCAT,
        **{
            name: bool(getattr(choices, name)) and case is not Case.CONCAT
            for name in ("counter", "offset", "join")
        },
        "like": choices.like is not None and case is not Case.REPAIR,
        "layer_order": choices.layer_order is not None and case is not Case.REPAIR,
    }
    names = [str(MERGE.option(name)) for name, is_unused in unused.items() if is_unused]
    return [f"Not needed in this case: {listed(names)}."] if names else []
