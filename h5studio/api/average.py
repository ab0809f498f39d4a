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
    layers: str | Sequence[str] | None = None,
    force: bool = False,
) -> Path:
    """Average the weights of two or more folds of one model into `out`, and give its path.

    `method` is `mean`, `median` or `ema` (oldest fold first, with `decay`). `layers` are patterns
    of the layers to average; the rest are copied from the first fold. `align` reorders hidden
    units first, by the graph in the folds or in `like`. `force` replaces an existing output.
    Gives a `ResultWarning` where the result may be useless.
    """
    files = [local(folds)] if isinstance(folds, str | os.PathLike) else [*map(local, folds)]
    plan = operation.plan_as_typed(
        files,
        local(out),
        weights=weights,
        method=method,
        decay=decay,
        layers=layers,
        align=align,
        like=None if like is None else local(like),
        force=force,
    )
    return carry_out(plan, operation.run).outputs[0]
