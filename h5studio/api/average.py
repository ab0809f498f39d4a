"""`h5studio.average`."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from h5studio.api.running import carry_out
from h5studio.core.errors import StrPath
from h5studio.files.urls import local
from h5studio.ops import average as operation


def average(
    folds: Iterable[StrPath],
    out: StrPath,
    *,
    weights: Iterable[float] | None = None,
    align: bool = False,
    like: StrPath | None = None,
    method: str = "mean",
    decay: float | None = None,
    base: StrPath | None = None,
    density: float | None = None,
    scale: float | None = None,
    layers: str | Sequence[str] | None = None,
    data: StrPath | None = None,
    inputs: str | Sequence[str] | None = None,
    labels: str | None = None,
    score_data: StrPath | None = None,
    force: bool = False,
) -> Path:
    """Average the weights of two or more folds of one model into `out`, and give its path.

    `method` is `mean`, `median`, `ema` (oldest fold first, with `decay`), `soup` (greedy, with
    `labels`), `slerp` (of two, by `weights`) or `ties` (with `base`, `density` and `scale`).
    `layers` are patterns of the layers to average; the rest are copied from the first fold.
    `align` reorders hidden units first, by the graph in the folds or in `like`. `force` replaces
    an existing output.

    With the datasets `inputs` of the file `data`, BatchNormalization is measured again, and `align`
    matches activations and refits each layer. With `labels`, the result is scored, on `score_data`
    if that is given. Gives a `ResultWarning` where it may be useless, or is worse than a fold.
    """
    files = [local(folds)] if isinstance(folds, str | os.PathLike) else [*map(local, folds)]
    plan = operation.plan_as_typed(
        files,
        local(out),
        weights=weights,
        method=method,
        decay=decay,
        base=None if base is None else local(base),
        density=density,
        scale=scale,
        layers=layers,
        align=align,
        like=None if like is None else local(like),
        data=None if data is None else local(data),
        inputs=inputs,
        labels=labels,
        score_data=None if score_data is None else local(score_data),
        force=force,
    )
    return carry_out(plan, operation.run).outputs[0]
