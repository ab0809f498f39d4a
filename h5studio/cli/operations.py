"""The command of an operation, made from its row in the table."""

import functools
from typing import Any

import click

from h5studio.cli import printing
from h5studio.cli.running import parameter, run
from h5studio.core.plans import Report
from h5studio.ops.merging.records import Undecided
from h5studio.ops.table import Operation
from h5studio.workers.operations import planning, running


def command_for(operation: Operation) -> click.Command:
    text, heading, examples = operation.help.partition("\n\nExamples:")
    dry_run = click.Option(["--dry-run"], is_flag=True, help="Show the plan and write nothing.")
    return click.Command(
        operation.name,
        callback=functools.partial(carry_out, operation),
        params=[*map(parameter, operation.options), dry_run],
        help=text,
        epilog=f"\b\n{heading.strip()}{examples}",
    )


def carry_out(operation: Operation, /, *, dry_run: bool, **values: Any) -> None:
    """Plan, print the plan, and unless this is a dry run, run it and print what was done."""
    try:
        plan = run(
            planning(operation, values, is_preview=dry_run),
            on_restart=(lambda: None) if operation.survives_damage else None,
        )
    except Undecided as question:
        printing.print_report(Report("Nothing was written.", tables=(question.table,)))
        raise
    printing.print_report(plan.report)
    if dry_run:
        printing.out("Dry run: nothing was written.")
    else:
        printing.print_report(run(running(operation, plan)).report)
