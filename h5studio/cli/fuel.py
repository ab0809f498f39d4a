"""`h5studio fuel`, which shows a file's splits where it is not told to set them."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from h5studio.cli import printing
from h5studio.cli.operations import carry_out, command_for
from h5studio.cli.running import json_option, run
from h5studio.core.plans import Report
from h5studio.ops.table import FUEL
from h5studio.workers.calls import call
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.ops import fuel as fuelling
else:
    fuelling = remote("h5studio.ops.fuel")


def _show_or_set(files: tuple[Path, ...], as_json: bool, **values: Any) -> None:
    if len(files) == 1 and not (values["requests"] or values["sources"] or values["out"]):
        _show_splits(files[0], as_json)
    elif as_json:
        raise click.UsageError("--json goes with showing the splits of one file.")
    else:
        carry_out(FUEL, files=files, **values)


fuel = json_option(command_for(FUEL))
fuel.callback = _show_or_set


def _show_splits(file: Path, as_json: bool) -> None:
    from h5studio.conventions.fuel import split_names, splits_table
    from h5studio.core.text import counted

    shares = run(call(fuelling.existing, file))
    if as_json:
        rows = [
            {
                "split": share.split,
                "path": share.path,
                "count": share.count,
                "start": share.start if share.index_list is None else None,
                "stop": share.stop if share.index_list is None else None,
                "indices": share.index_list,
                "comment": share.comment,
            }
            for share in shares
        ]
        printing.print_json({"splits": rows})
    elif shares:
        headline = f"{file} has {counted(len(split_names(shares)), 'split')}"
        printing.print_report(Report(headline, tables=(splits_table(shares),)))
    else:
        printing.out(f"{file} has no splits. Set them with --split train=0.9 --split test=0.1")
