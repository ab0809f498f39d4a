"""The report of Average's plan: what it will do, and what speaks against it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from h5studio.analysis.scoring import Data
from h5studio.core.errors import RefusedError
from h5studio.core.options import DATA, LIKE
from h5studio.core.plans import Report, Table
from h5studio.core.source import Source
from h5studio.core.text import counted, listed
from h5studio.models import Layout, Model
from h5studio.models.alignment import aligning as align
from h5studio.models.alignment.architecture import find_architecture
from h5studio.models.pairing import Pairing
from h5studio.models.similarity import Likeness
from h5studio.ops import output_names as outputs
from h5studio.ops.averaging import (
    cautions,
    report,
    rules,
    unshared,
)
from h5studio.ops.averaging import options as choices
from h5studio.ops.averaging.fold_contents import FoldContents
from h5studio.ops.averaging.options import Method
from h5studio.ops.averaging.selection import Selection
from h5studio.ops.averaging.work import Averaging
from h5studio.ops.table import AVERAGE

_ALIGN = AVERAGE.option("align")
_FEW_ROWS = 200


@dataclass(frozen=True, slots=True)
class Findings:
    """What planning has learnt of the folds, beyond what the run needs."""

    contents: Sequence[FoldContents]
    pairing: Pairing
    unaligned: Likeness
    likeness: Likeness  # after aligning, if the folds are aligned
    data: Data | None
    output_notes: Sequence[str]
    suggested_name: str


def describe(
    work: Averaging, sources: Sequence[Source], found: Findings
) -> tuple[Report, report.Details]:
    labels, models = choices.labels_of(work.files), [each.model for each in found.contents]
    first, alignment, name = models[0], work.alignment, work.names[0]
    unlike = [] if alignment else cautions.of_likeness(found.likeness, labels, work.method.noun)
    obstacle = _obstacle(sources, models, found.pairing) if unlike and not work.base else None
    needs_like = bool(obstacle) and not first.graph_known and first.layout is Layout.V3
    offers = bool(unlike) and not (obstacle or work.base)
    if offers or needs_like:
        how = f"{_ALIGN} with {LIKE}" if needs_like else _ALIGN
        unlike[0] += f" Aligning the folds first ({how}) may rescue it."
    is_stale = work.has_statistics and not work.trial
    infos = [source.info() for source in sources]
    warnings = (
        *unshared.warnings(sources, models, labels),
        *unlike,
        *cautions.of_alignment(alignment, found.unaligned, is_stale=is_stale),
        *(found.data.warnings if found.data else ()),
        *(work.base.warnings if work.base else ()),
        *(work.tasting.warnings if work.tasting else ()),
        *_few_rows(work),
        *cautions.of_non_finite(work.known_non_finite, labels, work.names),
        *cautions.of_copies(work.selection, labels[0], name),
        *cautions.of_dropped_averages(sources, models, labels),
        *cautions.of_folds(infos, found.contents[0], labels, work.method),
        *found.pairing.warnings,
        *outputs.naming_warnings(work.output, work.target, first.file_layout),
    )
    shown = Report(
        f"Take the {work.method.noun} of {counted(len(labels), 'fold')} "
        f"and write {work.output.name}",
        tuple(_facts(work, found)),
        (
            _fold_table(work, labels, models),
            *report.tables(work.selection, found.pairing, labels, alignment, name),
        ),
        tuple(_notes(work, found, labels)),
        warnings,
    )
    return shown, report.Details(
        labels, found.likeness, bool(alignment), offers, needs_like, found.suggested_name
    )


def _facts(work: Averaging, found: Findings) -> Iterator[tuple[str, str]]:
    yield "Tensors", report.tally(work.selection)
    yield "Likeness", report.likeness_text(found.unaligned)
    if work.base:
        yield work.base.fact
    if work.alignment:
        yield "Once aligned", report.likeness_text(found.likeness)
    if work.trial and found.data:
        count = len(found.data.rows[0])
        share = "" if work.sampled_rows == count else f"{work.sampled_rows:,} of "
        yield "Data", f"{share}{counted(count, 'row')} of {work.trial.data.name}"


def _notes(work: Averaging, found: Findings, labels: Sequence[str]) -> Iterator[str]:
    yield from found.pairing.notes
    yield from _method_notes(work, labels)
    yield from _type_notes(work.selection, labels[0])
    yield from found.output_notes
    if work.alignment:
        yield from report.alignment_notes(work.alignment, labels[0], has_data=bool(work.trial))
    if work.trial and found.data:
        yield from found.data.notes
        yield data_note(work, "will be")
    elif work.has_statistics:
        more = f" With {DATA} they are measured again." * found.contents[0].model.layout.is_keras
        yield f"BatchNormalization's statistics are only averaged.{more}"


def data_note(work: Averaging, verb: str) -> str:
    rows, has_statistics = counted(work.sampled_rows, "row"), work.has_statistics
    if work.is_refitted:
        measured = ", and BatchNormalization measured again" * has_statistics
        return f"Each layer {verb} refitted to the folds' mean on {rows}{measured}."
    note = f"BatchNormalization {verb} measured again on {rows}. " * has_statistics
    why = f"that would undo the {work.method.noun}" if work.alignment else f"that takes {_ALIGN}"
    return f"{note}No layer {verb} refitted, as {why}."


def _few_rows(work: Averaging) -> Iterator[str]:
    is_fitted = work.is_refitted or work.has_statistics
    if is_fitted and 0 < work.sampled_rows < _FEW_ROWS:
        yield (
            f"The result is fitted to only {counted(work.sampled_rows, 'row')}, where a few "
            "hundred are usually needed. Score it on other rows before you use it."
        )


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
