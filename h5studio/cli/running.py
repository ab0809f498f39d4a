"""How a command gets its work done: in a supervised child process."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from h5studio.cli import printing
from h5studio.cli.progress_bar import ProgressBar
from h5studio.core.plans import Outcome, Plan, Work
from h5studio.workers.calls import Call, Result, call
from h5studio.workers.worker import Observer, Worker

Command = TypeVar("Command", bound=Callable[..., Any])

# Not checked by click: our own errors say more, and a checkpoint prefix is not a file.
FILE = click.Path(path_type=Path, readable=False)

json_option = click.option("--json", "as_json", is_flag=True, help="Print strict JSON.")
spare_rows_option = click.option(
    "--spare-rows", is_flag=True, help="Take the rows past last_index for data too."
)


def writing_options(command: Command) -> Command:
    """Add `--dry-run` and `--force`."""
    force = click.option("--force", is_flag=True, help="Replace the output if it exists.")
    dry_run = click.option("--dry-run", is_flag=True, help="Show the plan and write nothing.")
    return dry_run(force(command))


def run(
    job: Call[Result],
    *,
    on_partial: Callable[[Any], None] | None = None,
    on_restart: Callable[[], None] | None = None,
) -> Result:
    """Make a call in the command's child process, with a progress bar.

    With `on_restart`, a call that crashes or hangs on one object is made again, and that object
    then raises `CrashError`. `on_restart` is told that partial results start over.
    """
    bar = ProgressBar()

    def partial(value: Any) -> None:
        if on_partial:
            bar.hide()
            on_partial(value)

    def notice(message: str) -> None:
        bar.hide()
        printing.say(f"note: {message}")

    observer = Observer(bar.show, partial, notice, on_restart or (lambda: None))
    try:
        return _worker().run(job, observer, survive=on_restart is not None)
    finally:
        bar.hide()


def carry_out(
    planning: Call[Plan[Work]], running: Callable[[Plan[Work]], Outcome], *, dry_run: bool
) -> Outcome | None:
    """Plan, print the plan, and unless this is a dry run, run it and print what was done."""
    return run_plan(run(planning), running, dry_run=dry_run)


def run_plan(
    plan: Plan[Work], running: Callable[[Plan[Work]], Outcome], *, dry_run: bool
) -> Outcome | None:
    printing.print_report(plan.report)
    if dry_run:
        printing.out("Dry run: nothing was written.")
        return None
    outcome = run(call(running, plan))
    printing.print_report(outcome.report)
    return outcome


def _worker() -> Worker:
    context = click.get_current_context().find_root()
    if context.obj is None:
        context.obj = context.with_resource(Worker())
    worker: Worker = context.obj
    return worker
