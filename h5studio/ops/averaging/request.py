"""Refusing options that do not go together, before any file is opened."""

from collections.abc import Sequence
from pathlib import Path

from h5studio.core.errors import RefusedError
from h5studio.core.options import DATA, INPUTS, LABELS, LIKE
from h5studio.ops.averaging.options import Method, Options
from h5studio.ops.table import AVERAGE

MAX_FOLDS = 200
_ALIGN, _BASE, _SCORE_DATA = map(AVERAGE.option, ("align", "base", "score_data"))


def check_request(folds: Sequence[Path], options: Options) -> None:
    if not 2 <= len(folds) <= MAX_FOLDS:
        raise RefusedError(
            f"averaging takes from two to {MAX_FOLDS} folds, not {len(folds)}",
            file=folds[0] if len(folds) == 1 else None,
            advice="Give another fold" if len(folds) < 2 else "Average them in groups",
        )
    if options.like and not (options.align or options.data):
        raise RefusedError(
            f"a configuration ({LIKE}) is used only for aligning, or with data",
            advice=f"Add {_ALIGN} or {DATA}, or drop it",
        )
    for option, needed in ((DATA, INPUTS), (INPUTS, DATA), (LABELS, DATA), (_SCORE_DATA, LABELS)):
        if getattr(options, option.name) and not getattr(options, needed.name):
            raise RefusedError(f"{option} needs {needed}", advice="Give both, or neither")


def check_method(method: Method, options: Options) -> None:
    if method is Method.SOUP and not options.labels:
        raise RefusedError(
            "a greedy soup chooses its folds by their score, and so needs labelled rows",
            advice=f"Give {DATA}, {INPUTS} and {LABELS}",
        )
    if method is Method.TIES and not options.base:
        raise RefusedError(
            "TIES merges what the folds changed in the model that they were fine-tuned from",
            advice=f"Name that model with {_BASE}",
        )
    if method is Method.TIES and options.align:
        raise RefusedError(
            "folds of one base have their units in its order, which aligning would undo",
            advice=f"Leave out {_ALIGN}",
        )
