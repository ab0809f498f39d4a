"""Copy chosen objects, and whatever they depend on, into a new file."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from h5studio.conventions import table as conventions
from h5studio.conventions.rows_in_use import RowsInUse
from h5studio.core import paths, progress
from h5studio.core.amendments import Amendments
from h5studio.core.errors import Error, RefusedError
from h5studio.core.plans import Outcome, Report, Sealed, Table
from h5studio.core.records import Kind
from h5studio.core.sizes import format_size
from h5studio.core.source import Source
from h5studio.core.text import counted, listed, natural_key
from h5studio.files.output import Staging
from h5studio.files.plan import Plan
from h5studio.files.stamps import Stamp
from h5studio.formats.detect import open_source
from h5studio.hdf5.clone.extracting import needed_with, write_objects
from h5studio.hdf5.protection import protected
from h5studio.models import is_model


@dataclass(frozen=True, slots=True)
class Extraction:
    file: Path
    paths: tuple[str, ...]
    size: int
    amendments: Amendments


@protected
def plan(file: Path, chosen: Sequence[str], out: Path, *, force: bool = False) -> Plan[Extraction]:
    if not chosen:
        raise RefusedError("no object is chosen", file=file, advice="Name at least one")
    progress.begin("Looking through the file")
    with open_source(file) as source:
        info = source.info()
        if len(source.originals()) != 1:
            raise RefusedError(
                f"only objects of an HDF5 file can be extracted, and this is: {info.title}",
                file=file,
                advice="Convert it to HDF5 first",
            )
        inputs = tuple(map(Stamp.of, info.files))
        tops = _outermost([_checked(source, path) for path in chosen])
        needed = conventions.needed_with(source, tops)
        needed = needed_with(source.originals()[0], [*tops, *needed]) | needed
        needed = {path: why for path, why in needed.items() if path not in tops}
        every = _in_file_order(source, _outermost([*tops, *needed]))
        sizes = {path: _measure(source, path) for path in every}
        warnings = tuple(_counts_left_behind(source, every))
        amendments = conventions.extracting(source, every)
        is_part_of_model = tops != [paths.ROOT] and is_model(source)
    size = sum(stored for _, stored in sizes.values())
    rows = (
        (path, f"{count:,}", format_size(stored), needed.get(path, "chosen"))
        for path, (count, stored) in sizes.items()
    )
    notes = ["Each object keeps its path, and the groups above it keep their attributes."]
    if is_part_of_model:
        notes.append("Keras loads the result as a model only if it holds every layer.")
    report = Report(
        f"Extract {counted(sum(count for count, _ in sizes.values()), 'object')} from {file.name}",
        (("Output", str(out)), ("Values", format_size(size))),
        (Table("Extracted", ("Path", "Objects", "Size", "Why"), tuple(rows)),),
        tuple(notes),
        warnings,
    )
    work = Extraction(file, tuple(every), size, amendments)
    return Plan(report, inputs, (out,), Sealed(work), force, needed_bytes=size)


def run(plan: Plan[Extraction]) -> Outcome:
    work, output = plan.work.open(), plan.outputs[0]
    with Staging(plan.inputs, force=plan.force) as staging, open_source(work.file) as source:
        source.verify()
        progress.begin("Extracting", work.size)
        notes = write_objects(
            source.originals()[0], staging.add(output), work.paths, work.amendments
        )
    headline = (
        f"Extracted {listed(work.paths, most=3)} to {output} ({format_size(output.stat().st_size)})"
    )
    return Outcome(Report(headline, notes=tuple(notes)), (output,))


def _counts_left_behind(source: Source, chosen: list[str]) -> Iterator[str]:
    in_use = RowsInUse(source)
    for path in chosen:
        with suppress(Error):
            filled = in_use.find(path) if source.node(path).is_dataset else None
            if filled and filled.spare and filled.follows and filled.follows not in chosen:
                yield f"{path}: {filled.note} Without {filled.follows} they will pass for data."


def _outermost(chosen: list[str]) -> list[str]:
    every = dict.fromkeys(chosen)
    if paths.ROOT in every:
        return [paths.ROOT]
    return [path for path in every if every.keys().isdisjoint(paths.lineage(path)[1:])]


def _in_file_order(source: Source, chosen: list[str]) -> list[str]:
    """Copied in this order, the objects keep their order of creation."""

    @cache
    def places(group: str) -> dict[str, int]:
        names = source.names(group) if source.keeps_order(group) else []
        return {name: place for place, name in enumerate(names)}

    def key(path: str) -> list[tuple[int, tuple[str, str]]]:
        steps = [(paths.parent(step), paths.name(step)) for step in paths.lineage(path)[::-1]]
        return [(places(group).get(name, 0), natural_key(name)) for group, name in steps]

    return sorted(chosen, key=key)


def _checked(source: Source, typed: str) -> str:
    path = paths.normalize(typed)
    for step in reversed(paths.lineage(path)):
        link = source.node(step, follow=False).link
        if link and step != path:
            rest = path[len(step) :]
            where = f"Open {link.file} and choose" if link.file else "Choose"
            raise RefusedError(
                f"this lies behind the {link.kind} link {step}",
                file=source.file,
                path=path,
                advice=f"{where} it under its own path, {link.target.rstrip('/')}{rest}",
            )
    return path


def _measure(source: Source, path: str) -> tuple[int, int]:
    """How many objects lie at and below a path, and the bytes that their values take."""
    top = source.node(path, follow=False)
    if top.kind is Kind.LINK:
        return 1, 0
    count, stored = int(top.is_group), 0
    for node in source.walk(path):
        progress.advance(0)
        count += not node.same_as
        if node.kind is Kind.DATASET and not node.same_as:
            known = node.stored_bytes
            stored += (source.storage(node.path).stored_bytes or 0) if known is None else known
    return count, stored
