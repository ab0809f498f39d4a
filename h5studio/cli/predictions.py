"""The commands `predict` and `score`."""

from typing import TYPE_CHECKING, Any

import click

from h5studio.cli import printing
from h5studio.cli.operations import command_for
from h5studio.cli.running import FILE, json_option, parameter, run
from h5studio.core.options import DATA, INPUTS, LABELS, LAYER, SPARE_ROWS
from h5studio.core.text import printable
from h5studio.ops.table import PREDICT
from h5studio.workers.calls import call
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.analysis import scoring
else:
    scoring = remote("h5studio.analysis.scoring")

_EXAMPLES = """\b
Examples:
  h5studio score fold*.h5 mean.h5 --data eval.h5 --inputs x --labels y
  h5studio score best.weights.h5 --like model.keras --data eval.npz --inputs x --labels y
"""
_OPTIONS = DATA, INPUTS, LABELS, LAYER, PREDICT.option("like"), SPARE_ROWS
_FIGURES = {"accuracy": "Accuracy", "loss": "Loss", "mean_absolute_error": "Mean absolute error"}

predict = command_for(PREDICT)


@click.command("score", epilog=_EXAMPLES, params=[*map(parameter, _OPTIONS)])
@click.argument("models", type=FILE, nargs=-1, required=True, metavar="MODEL...")
@json_option
def score(as_json: bool, **values: Any) -> None:
    """Give the accuracy and loss of models on labelled data, side by side.

    Labels are class numbers, one-hot rows, or 0 and 1. A regression gets its mean squared and
    mean absolute error.
    """
    scores, notes, warnings = run(call(scoring.score_models, **values))
    if as_json:
        printing.print_json({"scores": scores})
    else:
        shown = [key for key in _FIGURES if any(row[key] is not None for row in scores)]
        table = [["Model", "Rows", *(_FIGURES[key] for key in shown), "Kind of loss"]]
        for row in scores:
            figures = ("" if row[key] is None else f"{row[key]:#.4g}" for key in shown)
            table.append([printable(row["model"]), f"{row['rows']:,}", *figures, row["loss_name"]])
        printing.print_rows(table)
    for note in notes:
        printing.say(f"note: {note}")
    for warning in warnings:
        printing.warn(warning)
