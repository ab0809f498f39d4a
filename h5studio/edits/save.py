"""Saving pending changes, all or nothing."""

import json
from collections.abc import Collection, Sequence
from contextlib import ExitStack, closing
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from h5studio.conventions.table import conventions_of
from h5studio.core import paths, progress
from h5studio.core.amendments import Amendments
from h5studio.core.changes import AttributeChange, Change
from h5studio.core.errors import RefusedError, WriteError, blamed_on, reason
from h5studio.core.plans import Sealed
from h5studio.core.records import DataType, Trait
from h5studio.core.source import Source
from h5studio.core.text import decode
from h5studio.edits import origins, rewriting
from h5studio.edits.pending import Pending, overlay
from h5studio.edits.steps import Import, Paste, Saved, Step, changes_of, inputs_of
from h5studio.files import output
from h5studio.files.output import Staging
from h5studio.files.ownership import can_be_replaced
from h5studio.files.stamps import Stamp
from h5studio.formats.detect import format_of, open_source
from h5studio.formats.table import format_named
from h5studio.hdf5.amending import amend
from h5studio.hdf5.editing import writing
from h5studio.hdf5.protection import protect
from h5studio.hdf5.reading.files import HDF5_ERRORS
from h5studio.hdf5.transactions.access import Hold, changed, explained, require_writable
from h5studio.hdf5.transactions.transaction import Transaction


def save(file: Path, steps: Sequence[Step], stamp: Stamp) -> Saved:
    """Write the steps into the file, which must still be as `stamp` found it."""
    require_writable(file)
    if stamp.is_current() and not format_of(file).is_native:
        return _replace(file, steps, stamp)
    # The journal writes changed bytes four times, so a copy is quicker for a large share of them.
    in_place = False if 4 * sum(step.nbytes for step in steps) > stamp.size else None
    with Transaction(file, in_place=in_place, expected=stamp) as transaction:
        unused, notes = _write(transaction, file, steps)
    return Saved(file.stat().st_size, unused, notes)


def save_as(
    file: Path, steps: Sequence[Step], to: Path, *, force: bool = False, base: Stamp | None = None
) -> Saved:
    """Write the file with the steps made in it to another name.

    `base` holds the contents to make them in. Without it, they are the file's as it is now.
    """
    inputs = [base or Stamp.of(file), *inputs_of(steps)]
    protect([to], inputs, [*inputs, *([Stamp.of(file)] if file.is_file() else [])], force=force)
    if inputs[0].is_current() and not (row := format_of(inputs[0].file)).is_native:
        if format_named(to, row) not in (row, None):
            problem = f"this is the name of another format, and the file is {row.title}"
            raise RefusedError(problem, file=to, advice="Keep the ending, or save and then convert")
        with Staging(inputs, force=force) as staging:
            notes = _rewrite(inputs[0].file, steps, staging.add(to))
        notes += (*filter(None, [row.module.writer().name_problem(to.name)]),)
        return Saved(to.stat().st_size, 0, notes)
    with Transaction(to, copy_of=inputs[0].file, expected=base) as transaction:
        unused, notes = _write(transaction, inputs[0].file, steps)
    return Saved(to.stat().st_size, unused, notes)


def _replace(file: Path, steps: Sequence[Step], stamp: Stamp) -> Saved:
    with closing(Hold(file)) as hold:
        real, is_alone = hold.raw.path, can_be_replaced(hold.raw.state())
        output.sweep(real.parent)
        staged = output.temporary_in(real.parent)
        try:
            staged.touch(0o600, exist_ok=False)
            notes = _rewrite(file, steps, staged)
            hold.pass_permissions_to(staged)
            progress.begin("Flushing to disk")
            output.sync(staged)
            if not stamp.is_current():
                raise changed(file)
            output.commit_to([(staged, real)])
            hold.replace_with(staged)
        except OSError as error:
            raise explained(error, file) from error
        finally:
            output.remove_leftovers([staged])
    note = f"{file.name} is a new file now: you own it, and other hard links keep the old contents."
    return Saved(file.stat().st_size, 0, notes + (note,) * (not is_alone))


def _rewrite(file: Path, steps: Sequence[Step], to: Path) -> tuple[str, ...]:
    """Have the format's writer make the edited file. The old one is closed again afterwards."""

    def make_in(scratch: Path, but: Collection[str]) -> tuple[int, tuple[str, ...]]:
        def is_own(c: Change) -> bool:
            return not (isinstance(c, AttributeChange) and c.path == paths.ROOT and c.name in but)

        own = [replace(step, changes=tuple(filter(is_own, step.changes))) for step in steps]
        with Transaction(file, scratch=scratch) as transaction:
            return _write(transaction, file, own)

    with open_source(file) as source:
        info = source.info()
        if Trait.REWRITTEN not in info.traits:
            raise RefusedError(info.read_only, file=file)
        writer = rewriting.row_of(source).module.writer()
        output.check_outputs([to], (), force=True, needed_bytes=info.size * writer.room)
        edits = rewriting.edits_of(_applied(source, steps))
        writer.check_edits(source, edits)
        progress.begin("Saving", info.size)
        return tuple(writer.save_edits(source, to, replace(edits, make_in=make_in)))


def _applied(source: Source, steps: Sequence[Step]) -> Pending:
    after = overlay(source, steps)
    if after.problems:
        advice = "Nothing was saved. Discard that edit first"
        raise RefusedError(after.problems[0], file=source.file, advice=advice)
    return after


def save_list(steps: Sequence[Step], to: Path) -> None:
    """The edits alone, with every value that was given, as JSON for a person to redo them from."""

    def plain(value: Any) -> Any:
        if isinstance(value, Sealed):
            return value.open()
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        if isinstance(value, DataType):
            return value.name
        if is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in fields(value)}
        return decode(value) if isinstance(value, bytes) else str(value)

    edits = [{"edit": step.label, "changes": step.changes} for step in steps]
    with Staging(force=True) as staging:
        staging.add(to).write_text(json.dumps(edits, default=plain, indent=1), "ascii")


def _write(
    transaction: Transaction, file: Path, steps: Sequence[Step]
) -> tuple[int, tuple[str, ...]]:
    notes: list[str] = []
    try:
        amendments = _amendments(file, steps)
        progress.begin("Saving", sum(step.nbytes for step in steps) or None)
        for step in steps:
            for change in step.changes:
                progress.working_on(file, change.path)
                try:
                    with blamed_on(transaction.path, change.path):
                        notes += _make(transaction, change)
                except HDF5_ERRORS as error:
                    raise WriteError(
                        f"HDF5 could not make the edit “{step.label}” ({reason(error)})",
                        path=change.path,
                        advice="Nothing was saved. Undo that edit, and save again",
                    ) from error
                transaction.check()
                progress.advance(0)
        with ExitStack() as stack:
            inputs = [stack.enter_context(open_source(file))] if amendments.datasets else []
            amend(transaction.file, amendments, inputs)
        notes += amendments.notes
        for stamp in inputs_of(steps):
            stamp.verify()
    finally:
        origins.close_all()
    progress.working_on(file)
    return transaction.unused_bytes, tuple(notes)


def _make(transaction: Transaction, change: Change) -> list[str]:
    if isinstance(change, Paste):
        return writing.paste(transaction, change.source.file, change.original, change.path)
    values = origins.NewValues(transaction.path, change) if isinstance(change, Import) else None
    return writing.write(transaction, change, values)


def _amendments(file: Path, steps: Sequence[Step]) -> Amendments:
    """What the file's conventions ask for. Steps that no longer apply are refused."""
    with open_source(file) as source:
        after, changes = _applied(source, steps), changes_of(steps)
        return Amendments.of(each.editing(changes, after) for each in conventions_of(source))
