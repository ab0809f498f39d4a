"""Average the weights of folds or checkpoints of one model."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from h5studio.core import progress
from h5studio.core.errors import RefusedError
from h5studio.core.options import DATA, LIKE
from h5studio.core.placement import Placement
from h5studio.core.plans import Outcome, Report, Sealed, Table
from h5studio.core.records import Trait
from h5studio.core.sizes import format_size
from h5studio.core.source import Source
from h5studio.core.text import counted, listed
from h5studio.files.output import Staging, check_outputs
from h5studio.files.plan import Plan
from h5studio.files.stamps import Stamp
from h5studio.formats.detect import format_of, open_source
from h5studio.formats.table import Format
from h5studio.formats.tensor_tree import total_size
from h5studio.hdf5.protection import protected
from h5studio.models import Layout, Model, similarity
from h5studio.models.alignment import aligning as align
from h5studio.models.alignment.architecture import find_architecture
from h5studio.models.pairing import Pairing, pair_strictly
from h5studio.models.running.scores import Score
from h5studio.models.similarity import NonFinite
from h5studio.ops import output_names as outputs
from h5studio.ops.averaging import (
    cautions,
    overlay,
    report,
    request,
    rules,
    soup,
    unshared,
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
from h5studio.ops.averaging.selection import Selection, select
from h5studio.ops.averaging.tasting import Tasting
from h5studio.ops.averaging.trial import Trial, gathered
from h5studio.ops.averaging.verdict import verdict
from h5studio.ops.table import AVERAGE
from h5studio.ops.tensor_list import Choice, can_copy, tensor_notes

_ALIGN = AVERAGE.option("align")
_FEW_ROWS = 200
_UNCHANGED = Options()


@dataclass(frozen=True, slots=True)
class Averaging:
    files: tuple[Path, ...]
    method: Method
    weights: tuple[float, ...]
    target: Format
    selection: Selection
    placements: tuple[Placement, ...]
    alignment: align.Alignment | None
    known_non_finite: frozenset[NonFinite]
    choice: Choice | None  # None where the first fold is copied
    is_overlay: bool
    output: Path
    trial: Trial | None
    sampled_rows: int
    base: Base | None
    names: tuple[Namer, ...]
    tasting: Tasting | None

    @property
    def is_refitted(self) -> bool:
        """A refit aims at a mean of the folds, and so would undo any other method."""
        is_mean = self.method in (Method.MEAN, Method.EMA, Method.SOUP)
        return bool(self.trial and self.alignment) and is_mean

    @property
    def size(self) -> int:
        if self.is_overlay:
            return self.files[0].stat().st_size
        copied = sum(item.weight.nbytes for item in self.selection.copied)
        return copied + sum(row[0].nbytes for row in self.selection.distinct)


@protected
def plan(
    folds: Sequence[Path], output: Path, options: Options = _UNCHANGED, *, force: bool = False
) -> Plan[Averaging]:
    request.check_request(folds, options)
    method, weights = choices.method_of(options), choices.weights_of(options, len(folds))
    request.check_method(method, options)
    labels = choices.labels_of(folds)
    with _opened(folds) as sources:
        infos = [source.info() for source in sources]
        read = [*(file for info in infos for file in info.files), *filter(None, [options.like])]
        for file in filter(None, (options.data, options.score_data, options.base)):
            with open_source(file) as source:
                read += source.info().files
        inputs = tuple(map(Stamp.of, read))
        contents = read_contents(sources)
        models = [found.model for found in contents]
        placements = tuple(found.placement for found in contents)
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
        dropped_averages = list(cautions.of_dropped_averages(sources, models, labels))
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
        notes = [
            *pairing.notes,
            *_method_notes(work, labels),
            *_type_notes(selection, labels[0]),
            *_check_first(work, sources[0], form),
        ]
        unlike = [] if alignment else cautions.of_likeness(likeness, labels, method.noun)
        unmatched = unshared.warnings(sources, models, labels)
        obstacle = _obstacle(sources, models, pairing) if unlike and not base else None
    needed = work.size * target.module.writer().room
    needs_like = bool(obstacle) and not first.graph_known and first.layout is Layout.V3
    offers = bool(unlike) and not (obstacle or base)
    if offers or needs_like:
        how = f"{_ALIGN} with {LIKE}" if needs_like else _ALIGN
        unlike[0] += f" Aligning the folds first ({how}) may rescue it."
    facts = [("Tensors", report.tally(selection)), ("Likeness", report.likeness_text(unaligned))]
    if base:
        facts.append(base.fact)
    if alignment:
        facts.append(("Once aligned", report.likeness_text(likeness)))
        notes += report.alignment_notes(alignment, labels[0], has_data=bool(trial))
    has_statistics = _has_statistics(selection)
    if trial and data:
        total = counted(len(data.rows[0]), "row")
        share = (
            total if work.sampled_rows == len(data.rows[0]) else f"{work.sampled_rows:,} of {total}"
        )
        facts.append(("Data", f"{share} of {trial.data.name}"))
        notes += [*data.notes, _data_note(work, "will be")]
    elif has_statistics:
        more = f" With {DATA} they are measured again." * first.layout.is_keras
        notes.append(f"BatchNormalization's statistics are only averaged.{more}")
    warnings = [
        *unmatched,
        *unlike,
        *cautions.of_alignment(alignment, unaligned, is_stale=has_statistics and not trial),
        *(data.warnings if data else ()),
        *(base.warnings if base else ()),
        *(tasting.warnings if tasting else ()),
        *_few_rows(work),
        *cautions.of_non_finite(non_finite, labels, work.names),
        *cautions.of_copies(selection, labels[0], work.names[0]),
        *dropped_averages,
        *cautions.of_folds(infos, contents[0], labels, method),
        *pairing.warnings,
        *outputs.naming_warnings(output, target, first.file_layout),
    ]
    shown = Report(
        f"Take the {method.noun} of {counted(len(folds), 'fold')} and write {output.name}",
        tuple(facts),
        (
            _fold_table(work, labels, models),
            *report.tables(selection, pairing, labels, alignment, work.names[0]),
        ),
        tuple(notes),
        tuple(warnings),
    )
    details = report.Details(labels, likeness, bool(alignment), offers, needs_like, suggested)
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
    return replace(found, notes=(*found.notes, _data_note(work, "was")))


def _has_statistics(selection: Selection) -> bool:
    return any(row[0].base_role in ("moving_variance", "running_var") for row in selection.averaged)


def _data_note(work: Averaging, verb: str) -> str:
    rows, has_statistics = counted(work.sampled_rows, "row"), _has_statistics(work.selection)
    if work.is_refitted:
        measured = ", and BatchNormalization measured again" * has_statistics
        return f"Each layer {verb} refitted to the folds' mean on {rows}{measured}."
    note = f"BatchNormalization {verb} measured again on {rows}. " * has_statistics
    why = f"that would undo the {work.method.noun}" if work.alignment else f"that takes {_ALIGN}"
    return f"{note}No layer {verb} refitted, as {why}."


def _few_rows(work: Averaging) -> Iterator[str]:
    is_fitted = work.is_refitted or _has_statistics(work.selection)
    if is_fitted and 0 < work.sampled_rows < _FEW_ROWS:
        yield (
            f"The result is fitted to only {counted(work.sampled_rows, 'row')}, where a few "
            "hundred are usually needed. Score it on other rows before you use it."
        )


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


def _method_notes(work: Averaging, labels: Sequence[str]) -> Iterator[str]:
    if work.method is Method.SOUP:
        yield "The folds will be tried best first, and each is kept unless it lowers the score."
    if work.method is Method.SLERP:
        way = f"{100 * work.weights[1] / sum(work.weights):.3g}% of the way"
        yield (
            f"Each tensor goes {way} from {labels[0]} to {labels[1]}: on an arc, or straight "
            "where the two are nearly parallel or one is zero."
        )
    has_rule = work.method in (Method.SLERP, Method.TIES)
    if has_rule and any(rules.is_statistic(row[0]) for row in work.selection.averaged):
        yield "Moving means and variances get the folds' mean, so that a variance stays positive."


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


def _obstacle(
    sources: Sequence[Source], models: Sequence[Model], pairing: Pairing
) -> RefusedError | None:
    """Why these folds could not be aligned, if they could not."""
    try:
        align.trace(find_architecture(sources, models, pairing.rows, None), sources)
    except RefusedError as error:
        return error
    return None


def _fold_table(work: Averaging, labels: Sequence[str], models: Sequence[Model]) -> Table:
    if work.method in (Method.MEDIAN, Method.SOUP, Method.TIES):
        rows = zip(labels, (model.title for model in models), strict=True)
        return Table("Folds", ("File", "Format"), tuple(rows))
    shares = (f"{100 * weight / sum(work.weights):.3g}%" for weight in work.weights)
    titles = (model.title for model in models)
    return Table(
        "Folds", ("File", "Format", "Share"), tuple(zip(labels, titles, shares, strict=True))
    )


def _type_notes(selection: Selection, first: str) -> list[str]:
    mixed = [row[0].path for row in selection.averaged if len({w.type.name for w in row}) > 1]
    if not mixed:
        return []
    return [
        f"The folds store {listed(mixed, most=3)} in different types; those of {first} are kept."
    ]
