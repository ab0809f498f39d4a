"""The ways in which an average may be wrong or useless, as warnings."""

import os
from collections.abc import Iterable, Iterator, Sequence

from h5studio.core.options import DATA, LIKE
from h5studio.core.records import FileInfo
from h5studio.core.source import Source
from h5studio.core.text import listed, natural_key
from h5studio.models import Layout, Model
from h5studio.models.alignment.aligning import Alignment
from h5studio.models.keras.averages import AVERAGES_DROPPED, keeps_averages
from h5studio.models.similarity import COLLAPSE_COSINE, Likeness, NonFinite, Outlook
from h5studio.ops.averaging.fold_contents import FoldContents
from h5studio.ops.averaging.names import Namer
from h5studio.ops.averaging.options import Method
from h5studio.ops.averaging.selection import CONSTANT, QUANTIZED, TEXT, Selection

# Smaller kernels reach any cosine by chance.
_TELLING_VALUES = 256


def of_likeness(likeness: Likeness, labels: Sequence[str], noun: str) -> list[str]:
    """For folds as they were trained. The limits do not hold once folds are aligned."""
    if likeness.outlook is Outlook.UNKNOWN:
        return []
    cosine, first, second = likeness.pairs[0]
    evidence = f"the kernels of {labels[first]} and {labels[second]} have a cosine of {cosine:.2f}"
    if likeness.outlook is Outlook.COLLAPSE:
        return [
            f"The folds seem to have been trained from different starts, so their {noun} will "
            f"probably be useless: {evidence}, where folds from one start are near 1."
        ]
    if likeness.outlook is Outlook.DOUBTFUL:
        return [
            f"The folds are far apart, so their {noun} may be worse than any of them: {evidence}. "
            "Evaluate the result before you use it."
        ]
    apart = [
        layer.name
        for layer in likeness.layers
        if layer.kernel_values >= _TELLING_VALUES and (layer.lowest_cosine or 0) < COLLAPSE_COSINE
    ]
    # One such layer has no hidden units of its own that could be in different orders.
    if len(apart) < 2:
        return []
    return [
        f"Most of the model agrees, but {listed(apart)} seem to have been trained from different "
        f"starts, so the {noun} may be useless. Evaluate the result before you use it."
    ]


def of_non_finite(
    found: Iterable[NonFinite], labels: Sequence[str], names: Sequence[Namer]
) -> list[str]:
    by_fold: dict[int, list[NonFinite]] = {}
    for item in sorted(found, key=lambda item: (item.fold, item.path)):
        by_fold.setdefault(item.fold, []).append(item)
    return [
        f"{labels[fold]} holds {listed(sorted({item.kind for item in items}, reverse=True))} in "
        f"{listed(list(dict.fromkeys(names[fold](item.path) for item in items)))}, which can "
        "spoil the result. Leave that fold out, unless those values are meant."
        for fold, items in by_fold.items()
    ]


def of_copies(selection: Selection, first: str, name: Namer) -> list[str]:
    if not selection.averaged:
        return [f"Nothing here can be averaged, so the result has just the weights of {first}."]
    warnings = []
    kinds = {
        QUANTIZED: "Quantized layers",
        TEXT: "Texts, such as vocabularies,",
        CONSTANT: "Constants of the graph",
    }
    for reason, what in kinds.items():
        if differing := [
            name(c.weight.path) for c in selection.copied if c.differs and c.reason == reason
        ]:
            warnings.append(
                f"{what} differ between the folds and are taken from {first}, so they may not "
                f"fit the averaged layers: {listed(differing, most=3)}."
            )
    return warnings


def of_dropped_averages(
    sources: Sequence[Source], models: Sequence[Model], labels: Sequence[str]
) -> Iterator[str]:
    folds = zip(sources, models, labels, strict=True)
    if found := [label for source, model, label in folds if keeps_averages(source, model)]:
        yield f"{listed(found)}: {AVERAGES_DROPPED}"


def of_alignment(
    alignment: Alignment | None, unaligned: Likeness, *, is_stale: bool
) -> Iterator[str]:
    """`is_stale` if there are moving statistics, and no data to measure them on."""
    if alignment and alignment.is_assumed:
        yield (
            "These files list their layers but not how they are connected, so a plain chain is "
            "assumed. If the model has branches, such as residual connections, the result is "
            f"useless. A whole model or a configuration ({LIKE}) settles it."
        )
    if alignment and is_stale and unaligned.outlook is not Outlook.SAFE:
        yield (
            "The averaged statistics of BatchNormalization will not fit the averaged kernels, so "
            f"the result may be useless. Give some rows with {DATA} to measure them again."
        )


def of_folds(
    infos: Sequence[FileInfo], first: FoldContents, labels: Sequence[str], method: Method
) -> Iterator[str]:
    seen: dict[frozenset[tuple[int, int]], str] = {}
    for info, label in zip(infos, labels, strict=True):
        yield from (f"{label}: {warning}" for warning in info.warnings)
        identity = frozenset((state.st_dev, state.st_ino) for state in map(os.stat, info.files))
        if identity not in seen:
            seen[identity] = label
        else:
            same = "is given more than once" if seen[identity] == label else f"is {seen[identity]}"
            yield f"{label} {same}, so that fold counts more than once."
    if first.external_links:
        links = listed(first.external_links)
        yield f"What lies in other files, behind {links} of {labels[0]}, is not averaged."
    if first.model.layout is Layout.LEGACY and not first.model.order_known:
        yield f"{labels[0]} has lost the order of its layers, so Keras will not load the result."
    is_globbed = list(labels) == sorted(labels) != sorted(labels, key=natural_key)
    if method is Method.EMA and is_globbed:
        yield (
            "The last fold counts most, but the folds are in alphabetical order, where 10 comes "
            "before 2. Give them oldest first."
        )
