"""Dealing rows out at random into sets, so that each class is shared in the same proportions."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np

from h5studio.analysis.rows.comparing import Array
from h5studio.analysis.rows.duplicates import keys_of
from h5studio.analysis.rows.filtering import Column
from h5studio.core import progress
from h5studio.core.errors import RefusedError
from h5studio.core.row_sets import RowSet, strides
from h5studio.core.source import Source
from h5studio.core.text import counted
from h5studio.ops.split_requests import parse_request
from h5studio.ops.table import SELECT

MOST_SETS = 100
MOST_CLASSES = 100_000
_EXAMPLE = "Write shares, as in train=80%, valid=10%, test=10%"
_BETWEEN = re.compile(r"(?:[;,]\s*|\s+)(?=[^\s=;,]+\s*=)")


def shares_of(divide: Sequence[str], folds: int | None) -> dict[str, Fraction]:
    """By the name of the set. Empty if the rows are not to be divided."""
    if folds is not None:
        if divide or not 2 <= folds <= MOST_SETS:
            raise RefusedError(
                "rows go into sets or into folds" if divide else f"there cannot be {folds} folds",
                advice=f"Give {SELECT.option('divide')}, or else {SELECT.option('folds')} "
                f"with a number from 2 to {MOST_SETS}",
            )
        return {f"fold{number}": Fraction(1, folds) for number in range(folds)}
    shares: dict[str, Fraction] = {}
    for text in (piece for each in divide for piece in _BETWEEN.split(each.strip(" ,;"))):
        request = parse_request(text)
        is_new = request.name.casefold() not in map(str.casefold, shares)
        if not (request.share and is_new and re.fullmatch(r"[\w-]{1,40}", request.name)):
            raise RefusedError(f'"{text}" is not a new, plain name and a share', advice=_EXAMPLE)
        shares[request.name] = request.share
    if sum(shares.values()) > 1 or len(shares) > MOST_SETS:
        raise RefusedError(
            f"{counted(len(shares), 'share')} come to {float(sum(shares.values())):.1%}",
            advice=f"Keep them within 100%, and to at most {MOST_SETS} sets",
        )
    return shares


def deal(
    source: Source, rows: RowSet, shares: dict[str, Fraction], by: Column | None, seed: int
) -> tuple[dict[str, RowSet], list[str]]:
    """The sets, and warnings. They depend on the rows, their classes and the seed alone."""
    progress.begin("Dividing the rows", 2 * rows.length, "rows")
    classes: dict[bytes, int] = {}
    sizes: Counter[int] = Counter()
    for _, found in _classes(source, rows, by, classes):
        sizes.update(dict(zip(*map(np.ndarray.tolist, np.unique_counts(found)), strict=True)))
    fractions = [*shares.values(), 1 - sum(shares.values(), Fraction())]
    left = dict(zip(sizes, _quotas([*sizes.values()], fractions), strict=True))
    rare = sum(not quota[:-1].all() for quota in left.values())
    sets, random = [RowSet(rows.length) for _ in shares], np.random.default_rng(seed)
    for run, found in _classes(source, rows, by, classes):
        places = np.flatnonzero(rows.mask(run))[found.argsort(kind="stable")]
        dealt, start = np.full(len(run), -1), 0
        for label, count in zip(*np.unique_counts(found), strict=True):
            drawn = random.multivariate_hypergeometric(left[label], count)
            left[label] -= drawn
            order = random.permutation(np.arange(len(drawn)).repeat(drawn))
            dealt[places[start : start + count]] = order
            start += count
        for number, each in enumerate(sets):
            each.put(run, dealt == number)
    for name, each in zip(shares, sets, strict=True):
        if not each.count:
            raise RefusedError(
                f"{name} would get none of the {counted(rows.count, 'row')}",
                file=source.file,
                advice="Make fewer sets, or give it a larger share",
            )
    warning = f"Too rare to be in every set: {counted(rare, 'class', 'classes')} of {len(sizes):,}."
    return dict(zip(shares, sets, strict=True)), [warning] * bool(rare)


def _classes(
    source: Source, rows: RowSet, by: Column | None, known: dict[bytes, int]
) -> Iterator[tuple[range, Array]]:
    """The class of each chosen row, numbered as they are met."""
    for run in strides(rows.length):
        found = [] if by else [0] * int(rows.mask(run).sum())
        for part in by.runs(source, run) if by else ():
            assert by
            keys = keys_of(by.read(source, part)[rows.mask(part)])
            found += [known.setdefault(key, len(known)) for key in keys]
            if len(known) > min(MOST_CLASSES, max(20, rows.count // 2)):
                raise RefusedError(
                    "it has too many different values to be classes",
                    file=source.file,
                    path=by.path,
                    advice="Stratify by a dataset of labels, or by none",
                )
        progress.advance(len(run))
        yield run, np.array(found, np.int64)


def _quotas(sizes: list[int], fractions: list[Fraction]) -> Iterator[Array]:
    """Each class's share, rounded up for the sets that have so far been given too little."""
    owed = [Fraction()] * len(fractions)
    for size in sizes:
        quota = [math.floor(size * each) for each in fractions]
        parts = [size * each - whole for each, whole in zip(fractions, quota, strict=True)]
        owed = [debt + part for debt, part in zip(owed, parts, strict=True)]
        neediest = sorted((-owed[at], at) for at, part in enumerate(parts) if part)
        for _, at in neediest[: size - sum(quota)]:
            quota[at] += 1
            owed[at] -= 1
        yield np.array(quota)
