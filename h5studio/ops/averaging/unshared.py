"""Warnings for what gives the weights their meaning, is not averaged, and differs between folds."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from h5studio.core import paths
from h5studio.core.errors import ReadError
from h5studio.core.records import Family
from h5studio.core.source import Source
from h5studio.core.text import listed
from h5studio.models import Layout, Model
from h5studio.models.vocabularies import Vocabulary, vocabularies
from h5studio.ops.averaging.selection import differs


def warnings(
    sources: Sequence[Source], models: Sequence[Model], labels: Sequence[str]
) -> list[str]:
    return [*_of_vocabularies(sources, models, labels), *_of_others(sources, models, labels[0])]


def _of_vocabularies(
    sources: Sequence[Source], models: Sequence[Model], labels: Sequence[str]
) -> Iterator[str]:
    first: list[Vocabulary] = []
    first_label = ""
    for source, model, label in zip(sources, models, labels, strict=True):
        try:
            own = vocabularies(source, model)
        except ReadError as error:
            yield f"The vocabulary of {label} could not be compared: {error.explanation}"
            continue
        if not first:
            first, first_label = own, label
        for ours, theirs in zip(first, own, strict=False):
            pairs = zip_longest(ours.words, theirs.words)
            if pair := next((pair for pair in pairs if pair[0] != pair[1]), None):
                a, b = ("nothing" if word is None else f'"{word[:40]}"' for word in pair)
                yield (
                    f"The vocabulary ({ours.name}) differs between the folds: where {first_label} "
                    f"has {a}, {label} has {b}. Weights of different words are mixed, so the "
                    "result is probably useless. Train all folds with one vocabulary."
                )


def _of_others(sources: Sequence[Source], models: Sequence[Model], first: str) -> Iterator[str]:
    """A scaler's figures beside the model, say, or a second model."""
    model = models[0]
    differing = []
    for tensor in model.other if model.homes or model.layout is Layout.LEGACY else ():
        is_metric = model.layout is Layout.V3 and any(
            paths.is_within(tensor.path, home) for home in model.homes
        )
        if is_metric or tensor.count < 2 or tensor.type.family not in (Family.FLOAT, Family.TEXT):
            continue
        row = tuple(each.weight_at(tensor.path) or tensor for each in models)
        is_everywhere = all(each.weight_at(tensor.path) for each in models)
        if is_everywhere and (any(w.shape != tensor.shape for w in row) or differs(sources, row)):
            differing.append(tensor.path)
    if differing:
        yield (
            f"These are not weights of the model and are taken from {first}, although they differ "
            f"between the folds: {listed(differing, most=3)}."
        )
