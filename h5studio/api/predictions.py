"""`h5studio.predict` and `h5studio.score`."""

import os
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from h5studio.analysis.scoring import score_models
from h5studio.api.running import carry_out
from h5studio.core.errors import ResultWarning, StrPath
from h5studio.files.urls import local
from h5studio.ops import predict as operation


def predict(
    model: StrPath,
    out: StrPath,
    *,
    data: StrPath,
    inputs: str | Sequence[str],
    layer: str | None = None,
    like: StrPath | None = None,
    spare_rows: bool = False,
    force: bool = False,
) -> Path:
    """Write what a model gives for each row of `data` to `out`, and give its path.

    A .npy file holds one output; a .npz or .h5 file holds them all, each under its name.
    `inputs` names a dataset for each input of the model. `layer` takes that layer's activations
    instead. `like` is a whole model or its config.json, where `model` holds only weights.
    """
    plan = operation.plan(
        local(model),
        local(data),
        [inputs] if isinstance(inputs, str) else inputs,
        local(out),
        layer=layer,
        like=None if like is None else local(like),
        spare_rows=spare_rows,
        force=force,
    )
    return carry_out(plan, operation.run).outputs[0]


def score(
    models: StrPath | Iterable[StrPath],
    *,
    data: StrPath,
    inputs: str | Sequence[str],
    labels: str,
    layer: str | None = None,
    like: StrPath | None = None,
    spare_rows: bool = False,
) -> dict[str, Any]:
    """The `scores` of models on labelled data, as `h5studio score --json` gives them.

    Each has its `model`, `rows`, `accuracy`, `loss` and `loss_name`. A regression has None for
    its accuracy, and a `mean_absolute_error`.
    """
    scores, _, cautions = score_models(
        [local(models)] if isinstance(models, str | os.PathLike) else [*map(local, models)],
        local(data),
        [inputs] if isinstance(inputs, str) else inputs,
        labels,
        layer=layer,
        like=None if like is None else local(like),
        spare_rows=spare_rows,
    )
    for caution in cautions:
        warnings.warn(caution, ResultWarning, stacklevel=2)
    return {"scores": scores}
