"""Average the weights of folds or checkpoints of one model."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from h5studio.core import progress
from h5studio.core.placement import Placement
from h5studio.core.plans import Outcome, Report, Sealed
from h5studio.core.records import Trait
from h5studio.core.sizes import format_size
from h5studio.core.source import Source
from h5studio.core.text import counted
from h5studio.files.output import Staging, check_outputs
from h5studio.files.plan import Plan
from h5studio.files.stamps import Stamp
from h5studio.formats.detect import format_of, open_source
from h5studio.formats.table import Format
from h5studio.formats.tensor_tree import total_size
from h5studio.hdf5.protection import protected
from h5studio.models import similarity
from h5studio.models.alignment import aligning as align
from h5studio.models.alignment.architecture import find_architecture
from h5studio.models.pairing import pair_strictly
from h5studio.models.running.scores import Score
from h5studio.ops import output_names as outputs
from h5studio.ops.averaging import (
    cautions,
    overlay,
    preview,
    report,
    request,
    rules,
    soup,
    writers,
)
from h5studio.ops.averaging import options as choices
from h5studio.ops.averaging.arithmetic import Array
from h5studio.ops.averaging.base import Base
from h5studio.ops.averaging.blend import Blender
from h5studio.ops.averaging.fold import Fold
from h5studio.ops.averaging.fold_contents import read_contents
from h5studio.ops.averaging.names import Namer
from h5studio.ops.averaging.options import Method, Options
from h5studio.ops.averaging.selection import select
from h5studio.ops.averaging.tasting import Tasting
from h5studio.ops.averaging.trial import Trial, gathered
from h5studio.ops.averaging.verdict import verdict
from h5studio.ops.averaging.work import Averaging
from h5studio.ops.tensor_list import can_copy, tensor_notes

_UNCHANGED = Options()


@protected
def plan(
    folds: Sequence[Path], output: Path, options: Options = _UNCHANGED, *, force: bool = False
) -> Plan[Averaging]:
    request.check_request(folds, options)
    method, weights = choices.method_of(options), choices.weights_of(options, len(folds))
    request.check_method(method, options)
    with _opened(folds) as sources:
        infos = [source.info() for source in sources]
        read = [*(file for info in infos for file in info.files), *filter(None, [options.like])]
        for file in filter(None, (options.data, options.score_data, options.base)):
            with open_source(file) as source:
                read += source.info().files
        inputs = tuple(map(Stamp.of, read))
        contents = read_contents(sources)
        models = [each.model for each in contents]
        placements = tuple(each.placement for each in contents)
        first, form = models[0], format_of(folds[0])
        suggested = outputs.suggested_name(folds, form, first.file_layout, method)
        target = outputs.target_of(output, form, suggested)
        advice = f"The first fold must be one too; or choose a name such as {suggested}"
        is_copy = can_copy(target, sources[0], output, advice)
        pairing = pair_strictly(models)
        selection = select(sources, models, pairing.rows, choices.patterns_of(options))
        files = target.module.writer().outputs(sources[0], output)
        check_outputs(files, inputs, force=force)  # now, since aligning can take minutes
        with _as_folds(sources, placements) as stored:
            unaligned = likeness = similarity.measure(stored, selection.distinct)
            alignment = trial = sample = data = base = tasting = None
            if options.base:
                with open_source(options.base) as source:
                    base = Base.of(source, stored[0], first, selection, options)
            if options.labels and Trait.ONNX_RUNTIME in infos[0].traits and not options.like:
                tasting = Tasting.of(sources[0], options)
            if options.align or (options.data and not tasting):
                architecture = find_architecture(sources, models, pairing.rows, options.like)
            if options.data and not tasting:
                trial = Trial.of(architecture, pairing.rows, options, options.data)
                sample, data = trial.checked(stored)
            if options.align:
                networks = trial.networks(stored) if trial else ()
                alignment = align.align(architecture, stored, pairing.rows, networks, sample)
        if alignment:
            with _as_folds(sources, placements, alignment) as aligned:
                likeness = similarity.measure(aligned, selection.distinct)
        non_finite = frozenset(item for item in unaligned.non_finite if weights[item.fold])
        choice = None if is_copy else writers.choose_tensors(target, sources[0], selection)
        work = Averaging(
            tuple(folds),
            method,
            weights,
            target,
            selection,
            placements,
            alignment,
            non_finite,
            choice,
            target == form and overlay.is_possible(contents[0].placement, selection),
            output,
            trial,
            sample.count if sample else 0,
            base,
            tuple(map(Namer, [*models, *([base.model] if base else [])])),
            tasting,
        )
        kept = _check_first(work, sources[0], form)
        found = preview.Findings(contents, pairing, unaligned, likeness, data, kept, suggested)
        shown, details = preview.describe(work, sources, found)
    needed = work.size * target.module.writer().room
    return Plan(shown, inputs, files, Sealed(work), force, details, needed_bytes=needed)


def plan_as_typed(
    folds: Sequence[Path], out: Path, *, force: bool = False, **options: Any
) -> Plan[Averaging]:
    return plan(folds, out, Options(**options), force=force)


def run(plan: Plan[Averaging]) -> Outcome:
    work = plan.work.open()
    labels = choices.labels_of(work.files)
    with Staging(plan.inputs, force=plan.force) as staging, ExitStack() as stack:
        sources = stack.enter_context(_opened(work.files))
        folds = stack.enter_context(_as_folds(sources, work.placements, work.alignment))
        every = [*folds, *([stack.enter_context(work.base.opened())] if work.base else [])]
        shares, cooked, scored = work.weights, Report(""), Report("")
        if work.tasting and work.method is Method.SOUP:
            taste = partial(work.tasting.score, folds, work.selection, work.output)
            shares, cooked = soup.cook(taste, labels, work.tasting.data.name)
        elif work.method is Method.SOUP and work.trial:
            score = partial(_score_of_soup, work, work.trial, folds)
            shares, cooked = soup.cook(score, labels, work.trial.score_data.name)
        elif work.tasting:
            result = _blender(work, every, shares)
            scores = work.tasting.compared(folds, work.selection, work.output, result, shares)
            scored = verdict(scores, labels, work.tasting.data.name, 0)
        blender = stack.enter_context(_blender(work, every, shares))
        if work.trial:
            scored = _try(work, work.trial, sources, folds, blender, shares)
        progress.begin(f"Averaging {counted(len(sources), 'fold')}", work.size)
        notes = _write(work, sources[0], blender, staging)
        for fold in every:
            fold.verify()
    found = [item for item in blender.non_finite if item not in work.known_non_finite]
    warnings = cautions.of_non_finite(found, [*labels, "The base"], work.names)
    what = f"the {work.method.noun} of {counted(len(work.files), 'fold')}"
    headline = f"Wrote {what} to {work.output} ({format_size(total_size(plan.outputs))})"
    facts = (("Tensors", report.tally(work.selection)), *cooked.facts)
    said = (*cooked.notes, *scored.notes, *notes), (*scored.warnings, *warnings)
    return Outcome(Report(headline, facts, (*scored.tables, *cooked.tables), *said), (work.output,))


def _blender(work: Averaging, folds: list[Fold], shares: Sequence[float]) -> Blender:
    """The base, if there is one, is the last of `folds`."""
    rows, base = work.selection.distinct, work.base
    if base:
        rule = rules.Ties(folds, rows, base.weights, base.density, base.scale)
        return Blender(folds, (*shares, 1), rule)
    if work.method is Method.SLERP:
        return Blender(folds, shares, rules.Slerp(folds, rows, shares))
    return Blender(folds, None if work.method is Method.MEDIAN else shares)


def _fitted(
    work: Averaging, trial: Trial, folds: list[Fold], blender: Blender, shares: Sequence[float]
) -> dict[str, Array]:
    """The result, whole. The blender is handed what the data has changed."""
    progress.begin("Reading the folds")
    values = gathered(blender, work.selection.distinct)
    if work.method is not Method.SOUP or sum(shares) > 1:  # a lone fold stays as it is
        blender.replaced = trial.fitted(folds, values, shares if work.is_refitted else None)
    return values | blender.replaced


def _score_of_soup(
    work: Averaging, trial: Trial, folds: list[Fold], shares: Sequence[float]
) -> Score:
    """Of just what would be written."""
    with Blender(folds, shares) as blender:
        network = trial.network(folds, 0, _fitted(work, trial, folds, blender, shares))
    return trial.scores([lambda: network], [1])[0]


def _try(
    work: Averaging,
    trial: Trial,
    sources: list[Source],
    folds: list[Fold],
    blender: Blender,
    shares: Sequence[float],
) -> Report:
    """Fit the average to the data, and score the result."""
    rows, values = work.selection.distinct, _fitted(work, trial, folds, blender, shares)
    found = Report("")
    if trial.labels:
        with _as_folds(sources, work.placements) as stored:
            scores = trial.compared(stored, rows, values, work.weights)
        seen = work.sampled_rows if blender.replaced and trial.shares_rows else 0
        found = verdict(scores, choices.labels_of(work.files), trial.score_data.name, seen)
    if work.method is Method.SOUP and sum(shares) == 1:
        return found
    return replace(found, notes=(*found.notes, preview.data_note(work, "was")))


def _write(work: Averaging, first: Source, blender: Blender, staging: Staging) -> list[str]:
    writer = work.target.module.writer()
    if not work.choice and not work.is_overlay:
        alterations = writers.alterations_of(work.selection, blender)
        return writer.stage(first, work.output, staging.add, alterations)
    temporary = staging.add(work.output)
    if work.choice:
        writers.write_tensors(writer, first, work.selection, work.choice, blender, temporary)
    else:
        overlay.write(first.file, work.placements[0].runs, work.selection, blender, temporary)
    return []


@contextmanager
def _opened(files: Sequence[Path]) -> Iterator[list[Source]]:
    with ExitStack() as stack:
        yield [stack.enter_context(open_source(file)) for file in files]


@contextmanager
def _as_folds(
    sources: Sequence[Source],
    placements: Sequence[Placement],
    alignment: align.Alignment | None = None,
) -> Iterator[list[Fold]]:
    reorderings = alignment.reorderings if alignment else [None] * len(sources)
    with ExitStack() as stack:
        parts = zip(sources, placements, reorderings, strict=True)
        yield [stack.enter_context(Fold(*own)) for own in parts]


def _check_first(work: Averaging, first: Source, form: Format) -> list[str]:
    """Refuse a first fold that cannot be the pattern for the output; else say what is not kept."""
    if work.choice:
        return tensor_notes(work.target, first, work.choice)
    if work.is_overlay:
        return []
    work.target.module.writer().check_copy(first, [row[0].path for row in work.selection.averaged])
    if form.is_written and form != work.target:
        ending = form.endings[0]
        return [f"The output holds the weights alone. Name it {ending} to keep the whole model."]
    return []
