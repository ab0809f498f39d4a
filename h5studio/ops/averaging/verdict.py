"""Saying whether an average worked, from the scores of the folds and the result."""

import math
from collections.abc import Sequence

from h5studio.core.plans import Report, Table
from h5studio.core.text import counted
from h5studio.models.running.scores import Score
from h5studio.ops.table import AVERAGE

_NOISE = 1e-4  # the share of a loss that rounding may account for


def verdict(scores: Sequence[Score], labels: Sequence[str], data: str, fitted_rows: int) -> Report:
    """`scores` end with the plain mean, the result and the ensemble.

    `fitted_rows` of those that were scored had also served to fit the result.
    """
    *folds, _, result, _ = scores
    names = [*labels, "Plain mean", "Result", "Ensemble (the ceiling)"]
    has_accuracy = result.accuracy is not None
    columns = ("Accuracy" if has_accuracy else "Mean absolute error", result.loss_name.capitalize())
    cells = [
        (name, _text(x.accuracy if has_accuracy else x.mean_absolute_error), _text(x.loss))
        for name, x in zip(names, scores, strict=True)
    ]
    title = f"Scores on {counted(result.rows, 'row')} of {data}"

    label, best = max(zip(labels, folds, strict=True), key=lambda pair: merit(pair[1]))
    ours, theirs = figure_of(result), figure_of(best)
    figures = f"its {measure_of(result)} is {ours}, against {theirs}"
    slack = 0 if has_accuracy else _NOISE * best.loss
    is_worse = not merit(result) >= merit(best) - slack or merit(result) == -math.inf
    said = f"The result is {'worse than' if is_worse else 'at least as good as'} the best fold"
    said = f"{said}, {label}: {figures}."
    notes = ["The ensemble averages the folds' predictions; one merged model seldom beats it."]
    if fitted_rows:
        which = "All" if fitted_rows == result.rows else f"{fitted_rows:,}"
        notes.append(
            f"{which} of these rows were also used for the refit, so the result's score may be too "
            f"kind. Give other rows with {AVERAGE.option('score_data')}."
        )
    table = Table(title, ("Model", *columns), tuple(cells))
    return Report("", (), (table,), (*[said] * (not is_worse), *notes), (said,) * is_worse)


def merit(score: Score) -> float:
    """Higher is better."""
    value = -score.loss if score.accuracy is None else score.accuracy
    return -math.inf if math.isnan(value) else value


def measure_of(score: Score) -> str:
    return score.loss_name if score.accuracy is None else "accuracy"


def figure_of(score: Score) -> str:
    return _text(score.loss if score.accuracy is None else score.accuracy)


def _text(value: float | None) -> str:
    if value is None or math.isnan(value):
        return "none"
    return f"{value:.4f}" if value == 0 or 0.01 <= value < 1e4 else f"{value:.3g}"
