"""Giving one model every weight of another that matches: a trained trunk under a new head."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from h5studio.core import progress, regions
from h5studio.core.errors import ReadError, RefusedError, StrPath, blamed_on
from h5studio.core.fit import MisfitError, fit
from h5studio.core.output_values import Alterations, PlacedBlocks
from h5studio.core.plans import Outcome, Report, Sealed, Table
from h5studio.core.source import Source
from h5studio.core.text import counted, listed
from h5studio.files.output import Staging
from h5studio.files.plan import Plan
from h5studio.files.stamps import Stamp
from h5studio.formats.detect import format_of, open_source
from h5studio.formats.selected import Selected
from h5studio.formats.table import Format
from h5studio.hdf5.protection import protected
from h5studio.models import Model, read_model
from h5studio.models.grafts import Grafting, grafting
from h5studio.models.pairing import Pair
from h5studio.models.vocabularies import vocabularies
from h5studio.ops.output_names import naming_warnings, suggested_name, target_of
from h5studio.ops.table import TRANSPLANT
from h5studio.ops.tensor_list import Choice, can_copy, choose, tensor_notes, write_chosen


@dataclass(frozen=True, slots=True)
class Transplanting:
    source: Path
    target: Path
    output: Path
    format: Format
    choice: Choice | None  # None where the target is copied
    pairs: dict[str, Pair]  # by the path in the target
    layers: int
    lossy: bool


def grafts(
    source: StrPath, target: StrPath, pairs: Sequence[str] = (), keep: Sequence[str] = ()
) -> Grafting:
    """The pairing alone, which the wizard shows even while nothing matches."""
    with open_source(source) as donor, open_source(target) as taker:
        return _grafting(read_model(donor), read_model(taker), pairs, keep)


def _grafting(source: Model, target: Model, pairs: Sequence[str], keep: Sequence[str]) -> Grafting:
    for model in (source, target):
        if model.missing or not model.weights:
            problem = f"it lacks {model.missing[0]}" if model.missing else "it holds no weights"
            raise RefusedError(problem, file=model.file, advice="Choose a whole model's weights")
    if odd := [text for text in pairs if "=" not in text]:
        raise RefusedError(
            f'"{odd[0]}" is not a pair of layers',
            advice=f"Name the source's first, as in {TRANSPLANT.option('pairs').set_to('old=new')}",
        )
    return grafting(source, target, [text.partition("=")[::2] for text in pairs], keep)


@protected
def plan(
    source: StrPath,
    target: StrPath,
    out: StrPath,
    *,
    pairs: Sequence[str] = (),
    keep: Sequence[str] = (),
    lossy: bool = False,
    force: bool = False,
) -> Plan[Transplanting]:
    """The plan's `details` say whether any values change their type."""
    output = Path(out).absolute()
    with open_source(source) as donor, open_source(target) as taker:
        infos = donor.info(), taker.info()
        inputs = tuple(map(Stamp.of, dict.fromkeys(f for info in infos for f in info.files)))
        for info in infos:
            info.require_whole()
        given, model = read_model(donor), read_model(taker)
        found = _grafting(given, model, pairs, keep)
        replaced = _replaced(found, given, model)
        own = format_of(target)
        written = target_of(
            output, own, suggested_name([model.file], own, model.file_layout, "new")
        )
        writer, choice = written.module.writer(), None
        notes, warnings = found.notes, [*infos[0].warnings, *infos[1].warnings, *found.warnings]
        if can_copy(written, taker, output, "Give the output the target's ending"):
            writer.check_copy(taker, list(replaced))
            files = writer.outputs(taker, output)
        else:
            choice, files = choose(taker, list(taker.walk()), writer), (output,)
            notes += tensor_notes(written, taker, choice)
        warnings += _of_vocabularies((donor, given), (taker, model))
    if casts := {
        f"{a.type.name} to {b.type.name}"
        for a, b in replaced.values()
        if a.type.name != b.type.name
    }:
        notes.append(f"Values are converted from {listed(sorted(casts))}.")
    if model.optimizer or any(weight.is_shadow for weight in model.weights):
        notes.append(
            "The target keeps its optimizer state and moving averages, made for its old weights."
        )
    warnings += naming_warnings(output, written, model.file_layout)
    copied = sum(bool(graft.pairs) for graft in found.grafts)
    parameters = sum(b.count for _, b in replaced.values() if not b.copy_of)
    report = Report(
        f"Copy the weights of {copied:,} of {counted(len(found.grafts), 'layer')}",
        (("Parameters copied", f"{parameters:,} of {model.parameters:,}"), ("To", str(output))),
        _tables(found),
        tuple(notes),
        tuple(warnings),
    )
    places = Path(source).absolute(), Path(target).absolute(), output
    work = Transplanting(*places, written, choice, replaced, copied, lossy)
    return Plan(
        report, inputs, files, Sealed(work), force, bool(casts), infos[1].size * writer.room
    )


def _replaced(found: Grafting, source: Model, target: Model) -> dict[str, Pair]:
    """Every stored copy of a shared layer is replaced, and a tied weight once."""
    pairs = {b.same_as or b.path: (a, b) for graft in found.grafts for a, b in graft.pairs}
    pairs |= {
        w.path: (pairs[w.copy_of][0], w)
        for w in target.weights
        if w.copy_of in pairs and not w.same_as
    }
    if not pairs:
        first = next((graft for graft in found.grafts if graft.donor), found.grafts[0])
        raise RefusedError(
            f"no layer matches one of {source.file.name}; as for {first.layer}, {first.obstacle}",
            file=target.file,
            advice=f"Check the two files, or pair their layers with {TRANSPLANT.option('pairs')}",
        )
    for weight, _ in pairs.values():
        if weight.problem:
            raise ReadError(weight.problem, file=source.file, path=weight.path)
    return pairs


def _of_vocabularies(*sides: tuple[Source, Model]) -> Iterator[str]:
    try:
        ours, theirs = (vocabularies(*side) for side in sides)
    except ReadError as error:
        yield f"The vocabularies could not be compared: {error.explanation}"
        return
    for a, b in zip(ours, theirs, strict=False):
        if list(a.words) != list(b.words):
            yield (
                f"The vocabulary ({b.name}) differs from the source's, so the rows of an "
                "embedding that is copied stand for other words."
            )


def _tables(found: Grafting) -> tuple[Table, ...]:
    copied = [graft for graft in found.grafts if graft.pairs]
    left = tuple((graft.layer, graft.obstacle) for graft in found.grafts if not graft.pairs)
    rows = tuple((g.layer, g.donor or "", f"{sum(b.count for _, b in g.pairs):,}") for g in copied)
    paired = {graft.donor for graft in found.grafts}
    unused = tuple((name,) for name in found.donors if name not in paired)
    tables = (
        Table("Not copied", ("Layer of the target", "Why"), left),
        Table("Copied", ("Layer of the target", "From", "Parameters"), rows),
        Table("Not used", ("Layer of the source",), unused),
    )
    return tuple(table for table in tables if table.rows)


def run(plan: Plan[Transplanting]) -> Outcome:
    work = plan.work.open()
    writer, staging = work.format.module.writer(), Staging(plan.inputs, force=plan.force)
    notes: list[str] = []
    with staging, open_source(work.source) as donor, open_source(work.target) as taker:
        donor.verify()
        taker.verify()
        progress.begin(f"Writing {work.output.name}", taker.info().size)
        if work.choice is None:
            blocks = partial(_placed_blocks, work, donor, taker)
            notes = writer.stage(
                taker, work.output, staging.add, Alterations(replaced=[*work.pairs], blocks=blocks)
            )
        else:
            nodes = (entry.selected.node for entry in work.choice.entries)
            firsts = {node.path: node.same_as or node.path for node in nodes}
            values = {
                path: partial(_flat_blocks, work, donor, first)
                for path, first in firsts.items()
                if first in work.pairs
            }
            write_chosen(taker, staging.add(work.output), writer, work.choice, values)
    headline = f"Wrote {work.output}, with {counted(work.layers, 'layer')} from {work.source.name}"
    return Outcome(Report(headline, notes=tuple(notes)), (work.output,))


def _placed_blocks(
    work: Transplanting, donor: Source, taker: Source, wanted: Sequence[str]
) -> PlacedBlocks:
    for path in wanted:
        old, new = work.pairs[path]
        itemsize = max(old.type.itemsize, new.type.itemsize)
        for region in regions.blocks(regions.whole(new.shape), itemsize, chunks=taker.chunks(path)):
            yield path, region, _fitted(work, path, donor.read_region(old.path, region))


def _flat_blocks(work: Transplanting, donor: Source, path: str) -> Iterator[NDArray[Any]]:
    for values in Selected.of(donor.dataset(work.pairs[path][0].path)).blocks(donor):
        yield _fitted(work, path, values)


def _fitted(work: Transplanting, path: str, values: NDArray[Any]) -> NDArray[Any]:
    old, new = work.pairs[path]
    if old.type == new.type:
        return values
    with blamed_on(work.source, old.path):
        try:
            return fit(values, new.type, lossy=work.lossy)
        except MisfitError as error:
            allow = f"Allow that with {TRANSPLANT.option('lossy')}"
            error.advice = allow if error.is_loss else "Use a target of a wider type"
            raise
