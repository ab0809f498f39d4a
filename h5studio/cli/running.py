"""How a command gets its work done: in a supervised child process."""

from collections.abc import Callable
from typing import Any

import click

from h5studio.cli import printing
from h5studio.cli.progress_bar import ProgressBar
from h5studio.core.options import RAW, SPARE_ROWS, Kind, Option
from h5studio.files.urls import locate
from h5studio.workers.calls import Call, Result
from h5studio.workers.worker import Observer, Worker


class _Location(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return locate(value)


# Not checked by click: our own errors say more, and a checkpoint prefix is not a file.
FILE = _Location()

json_option = click.option("--json", "as_json", is_flag=True, help="Print strict JSON.")
_TYPES: dict[Kind, Any] = {
    "integer": int,
    "input": FILE,
    "output": FILE,
    "folder": FILE,
    "dataset and input": (str, FILE),
}


def parameter(option: Option) -> click.Parameter:
    shared: dict[str, Any] = {"type": _TYPES.get(option.kind), "metavar": option.metavar}
    if not option.flags:
        return click.Argument(
            [option.name], required=True, nargs=-1 if option.many else 1, **shared
        )
    if option.choices and not option.metavar and option.kind == "text":
        shared["type"] = click.Choice(list(option.choices), case_sensitive=False)
    if option.missing:
        shared["required"] = True
    else:
        shared["default"] = option.default
    return click.Option(
        [*option.flags.split(), option.name],
        help=option.help,
        is_flag=option.kind == "flag" or None,  # False would let the value be left out
        multiple=option.many,
        show_default=isinstance(option.default, str),
        **shared,
    )


raw_option = click.option(RAW.flag, is_flag=True, help=RAW.help)
spare_rows_option = click.option(SPARE_ROWS.flag, is_flag=True, help=SPARE_ROWS.help)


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


def _worker() -> Worker:
    context = click.get_current_context().find_root()
    if context.obj is None:
        context.obj = context.with_resource(Worker())
    worker: Worker = context.obj
    return worker
