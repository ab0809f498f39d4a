"""The commands `check` and `diff`."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

import click

from h5studio.analysis.diff.records import COLUMNS, Comparison, Drift, Tolerance, percent
from h5studio.cli import printing
from h5studio.cli.running import FILE, json_option, run, spare_rows_option
from h5studio.core.outline import name_and_path
from h5studio.core.text import printable
from h5studio.workers.calls import call, opened
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.analysis import checking
    from h5studio.analysis.diff import comparing
    from h5studio.models.health.findings import Health
else:
    checking = remote("h5studio.analysis.checking")
    comparing = remote("h5studio.analysis.diff.comparing")

_CHECK_EXAMPLES = """\b
Examples:
  h5studio check model.h5
  h5studio check checkpoints/ckpt-12 --json
  h5studio check model.keras --strict
"""
_DIFF_EXAMPLES = """\b
Examples:
  h5studio diff before.h5 after.h5
  h5studio diff model.h5 model.safetensors --rtol 1e-3 --weights-only
  h5studio diff epoch1.keras epoch2.keras epoch3.keras
"""


@click.command("check", epilog=_CHECK_EXAMPLES)
@click.argument("file", type=FILE)
@click.option("--strict", is_flag=True, help="Exit with status 1 for cautions too.")
@spare_rows_option
@json_option
@click.pass_context
def check(
    context: click.Context, file: Path, strict: bool, spare_rows: bool, as_json: bool
) -> None:
    """Look for faults in a model or data file.

    Reads every value, looking for NaN and Inf, empty kernels, dead or duplicate units, outliers,
    negative variances, values beyond float16, and whatever keeps Keras from loading the file.
    In a training set it looks for duplicate, constant and non-finite rows, for test rows that
    are training rows too, and at the balance of the classes.

    Exits with status 1 if there is a fault. Cautions, which sound models can have, leave it 0.
    """
    result = run(call(checking.check, opened(file), spare_rows=spare_rows), on_restart=lambda: None)
    if as_json:
        notes = {"notes": result.notes} if result.notes else {}
        printing.print_json({"findings": [each.as_json() for each in result.findings], **notes})
    else:
        _print_health(result)
    context.exit(1 if result.faults or (strict and result.findings) else 0)


def _print_health(result: "Health") -> None:
    from h5studio.models.health.findings import by_kind  # loads NumPy, which `diff` need not

    for findings in by_kind(result.findings):
        for finding in findings:
            where = name_and_path(finding.name, finding.path)
            printing.out(printable(f"{finding.severity}: {where}: {finding.message}"))
        for text in (findings[0].meaning, findings[0].advice):
            printing.out(textwrap.indent(textwrap.fill(text, 96), "    "))
        printing.out()
    for table in result.tables:
        printing.out(table.title)
        printing.print_rows([table.columns, *table.rows], indent="  ")
        printing.out()
    for note in result.notes:
        printing.out(printable(note))
    printing.out(f"{result.headline}.")


@click.command("diff", epilog=_DIFF_EXAMPLES)
@click.argument("first", metavar="A", type=FILE)
@click.argument("later", metavar="B [C]...", type=FILE, nargs=-1, required=True)
@click.option("--atol", type=float, default=0.0, help="Absolute tolerance.  [default: 0]")
@click.option("--rtol", type=float, default=0.0, help="Tolerance relative to A.  [default: 0]")
@click.option(
    "--weights-only",
    is_flag=True,
    help="Leave out optimizer state, attributes, links and changes of type.",
)
@spare_rows_option
@json_option
@click.pass_context
def diff(
    context: click.Context,
    first: Path,
    later: tuple[Path, ...],
    atol: float,
    rtol: float,
    weights_only: bool,
    spare_rows: bool,
    as_json: bool,
) -> None:
    """Compare files, tensor by tensor, in any two formats.

    Numbers are equal where |b - a| <= atol + rtol * |a|, and NaN equals NaN. Tensors are ranked
    by relative change, ||B - A|| / ||A||. With three or more files, shows how far each layer has
    drifted from A.

    Exits with status 1 if anything differs or could not be compared.
    """
    job = call(
        comparing.compare_series,
        *map(opened, (first, *later)),
        tolerance=Tolerance(atol, rtol),
        weights_only=weights_only,
        spare_rows=spare_rows,
    )
    comparisons = run(job, on_restart=lambda: None)
    drift = Drift.of(comparisons) if len(later) > 1 else None
    if as_json:
        _print_json(comparisons, drift)
    elif drift:
        _print_drift(comparisons, drift)
    else:
        _print_comparison(comparisons[0])
    for comparison in comparisons:
        for warning in comparison.warnings:
            printing.warn(warning)
    context.exit(1 if any(comparison.differences for comparison in comparisons) else 0)


def _print_json(comparisons: list[Comparison], drift: Drift | None) -> None:
    differences = [
        difference.as_json() | ({"file": str(comparison.second)} if drift else {})
        for comparison in comparisons
        for difference in comparison.differences
    ]
    notes = list(dict.fromkeys(note for comparison in comparisons for note in comparison.notes))
    extra = {"drift": drift.as_json()} if drift else {}
    printing.print_json({"differences": differences, "notes": notes, **extra})


def _print_comparison(comparison: Comparison) -> None:
    changed = [change for change in comparison.ranked if change.differing]
    if changed:
        rows = ([*change.cells(), name_and_path(change.name, change.path)] for change in changed)
        printing.print_rows([[*COLUMNS, "Tensor"], *rows])
        printing.out()
    for difference in comparison.structure:
        where = name_and_path(difference.name, difference.path)
        printing.out(printable(f"{difference.kind}: {where}: {difference.message}"))
    if comparison.structure:
        printing.out()
    for note in comparison.notes:
        printing.out(printable(note))
    printing.out(f"{comparison.headline}.")


def _print_drift(comparisons: list[Comparison], drift: Drift) -> None:
    printing.out(printable(f"Relative change of each layer from {comparisons[0].first.name}"))
    rows = (
        [layer, *map(percent, amounts)]
        for layer, amounts in zip(drift.layers, drift.amounts, strict=True)
    )
    printing.print_rows([["Layer", *(item.second.name for item in comparisons)], *rows])
    printing.out()
    for note in dict.fromkeys(note for comparison in comparisons for note in comparison.notes):
        printing.out(printable(note))
    for comparison in comparisons:
        printing.out(printable(f"{comparison.second.name}: {comparison.headline}."))
