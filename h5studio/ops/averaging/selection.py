"""Which tensors are averaged, which are copied from the first fold, and which are dropped."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import islice

import numpy as np

from h5studio.core import paths, regions
from h5studio.core.errors import ReadError, RefusedError
from h5studio.core.records import Family
from h5studio.core.source import Source
from h5studio.core.text import listed
from h5studio.models import Layout, Model, Weight
from h5studio.models.pairing import Row
from h5studio.models.records import portable

NOT_CHOSEN = "not chosen"
QUANTIZED = "part of a quantized layer"
TEXT = "text"
CONSTANT = "a constant of the graph"
_REASONS = {Family.INTEGER: "integers", Family.BOOL: "booleans", Family.TEXT: TEXT}
_COMPARED_BYTES = 1 << 20


@dataclass(frozen=True, slots=True)
class Copied:
    weight: Weight
    reason: str
    differs: bool = False  # known to differ between the folds; False proves nothing


@dataclass(frozen=True, slots=True)
class Selection:
    averaged: tuple[Row, ...]  # a tensor with several names has a row for each
    copied: tuple[Copied, ...]
    dropped: tuple[Weight, ...]
    dropped_roots: tuple[str, ...]

    @property
    def distinct(self) -> list[Row]:
        return [row for row in self.averaged if not row[0].same_as]


def select(
    sources: Sequence[Source], models: Sequence[Model], rows: Sequence[Row], patterns: list[str]
) -> Selection:
    first = models[0]
    _check_readable(models, rows)
    _check_ties(models, rows)
    chosen = _chosen(first, patterns)
    averaged, copied = [], []
    for row in rows:
        weight = row[0]
        if not weight.is_averageable:
            kind = _REASONS.get(weight.type.family, f"{weight.type.name} values")
            reason = QUANTIZED if weight.quantized else kind
            copied.append(Copied(weight, reason, differs(sources, row)))
        elif (weight.same_as or weight.path) in chosen:
            averaged.append(row)
        else:
            copied.append(Copied(weight, NOT_CHOSEN))
    if patterns and not averaged:
        raise RefusedError(
            "the chosen layers have no weights that can be averaged",
            file=first.file,
            advice="Choose other layers",
        )
    for weight in first.other:
        row = tuple(filter(None, (model.weight_at(weight.path) for model in models)))
        if (
            first.layout is Layout.GRAPH
            and [w.shape for w in row] == [weight.shape] * len(models)
            and differs(sources, row)
        ):
            copied.append(Copied(weight, CONSTANT, True))
        else:
            is_flags = weight.type.family is Family.BOOL
            copied.append(Copied(weight, _REASONS[Family.BOOL] if is_flags else "not a weight"))
    return Selection(tuple(averaged), tuple(copied), first.optimizer, first.optimizer_roots)


def _check_readable(models: Sequence[Model], rows: Sequence[Row]) -> None:
    for row in rows:
        for model, weight in zip(models, row, strict=True):
            if weight.problem and row[0].is_averageable:
                raise ReadError(weight.problem, file=model.file, path=weight.path)


def _check_ties(models: Sequence[Model], rows: Sequence[Row]) -> None:
    """One stored tensor of the first fold can take only one mean."""
    partners: dict[str, tuple[Hashable, ...]] = {}
    for row in rows:
        stored = tuple(weight.same_as or weight.path for weight in row)
        earlier = partners.setdefault(stored[0], stored)
        if earlier != stored and row[0].is_averageable:
            fold = next(at for at, path in enumerate(stored) if path != earlier[at])
            raise RefusedError(
                f"this is one tensor with {row[0].same_as}, but {models[fold].file.name} holds "
                "two there",
                file=models[0].file,
                path=row[0].path,
                advice=f"Give {models[fold].file.name} first to keep them apart",
            )


def _chosen(model: Model, patterns: list[str]) -> set[str]:
    """The stored tensors that the patterns choose. One that starts with `!` leaves layers out."""
    weights = model.weights
    adds = any(not pattern.startswith("!") for pattern in patterns)
    chosen = set() if adds else {weight.same_as or weight.path for weight in weights}
    for pattern in sorted(patterns, key=lambda pattern: pattern.startswith("!")):
        body = pattern.removeprefix("!")
        found = {w.same_as or w.path for w in weights if _matches(model, w, body)}
        if not found:
            names = [layer.name for layer in model.layers if layer.weights]
            raise RefusedError(
                f'no layer with weights matches "{body}"',
                file=model.file,
                advice=f"Its layers are {listed(names, most=12)}; * stands for any text",
            )
        chosen = chosen - found if pattern.startswith("!") else chosen | found
    return chosen


def _matches(model: Model, weight: Weight, pattern: str) -> bool:
    layer = model.layer_of(weight.path)
    names = [weight.layer, paths.name(weight.layer), layer.class_name if layer else ""]
    places = [weight.layer, weight.path, weight.path.removeprefix("/")]
    places += [portable(place) for place in places]
    below = pattern.rstrip("/") + "/*"
    return any(name and (name == pattern or fnmatchcase(name, pattern)) for name in names) or any(
        place == pattern or fnmatchcase(place, pattern) or fnmatchcase(place, below)
        for place in places
    )


def differs(sources: Sequence[Source], row: Row) -> bool:
    """Whether the folds differ in a copied tensor: anywhere in text, else in its first block."""
    first = row[0]
    cuts = regions.blocks(regions.whole(first.shape), first.type.itemsize, budget=_COMPARED_BYTES)
    is_simple = first.type.is_real or first.type.family is Family.TEXT
    if not is_simple or any(weight.problem for weight in row):
        return False
    for source, weight in zip(sources, row, strict=True):
        cuts = source.fitting(weight.path, cuts)
    is_float = all(weight.type.family is Family.FLOAT for weight in row)
    for region in cuts if first.type.family is Family.TEXT else islice(cuts, 1):
        values = (s.read_region(w.path, region) for s, w in zip(sources, row, strict=True))
        ours = next(values)
        if not all(np.array_equal(ours, theirs, equal_nan=is_float) for theirs in values):
            return True
    return False
