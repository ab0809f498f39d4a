"""The commands `convert` and `export`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from h5studio.cli.running import FILE, carry_out, spare_rows_option, writing_options
from h5studio.workers.calls import call
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.ops import convert as converting
    from h5studio.ops import export as exporting
else:
    converting = remote("h5studio.ops.convert")
    exporting = remote("h5studio.ops.export")

_CONVERT_EXAMPLES = """\b
Examples:
  h5studio convert model.keras -o model.safetensors
  h5studio convert run/ckpt-12 -o weights.h5 --drop-optimizer
  h5studio convert model.weights.json -o whole.weights.h5
  h5studio convert model.keras -o small.keras --drop-optimizer
"""
_EXPORT_EXAMPLES = """\b
Examples:
  h5studio export model.h5 /dense/dense/kernel:0 -o kernel.npy
  h5studio export data.h5 /images -o first.csv --slice "0,:,:"
"""


@click.command("convert", epilog=_CONVERT_EXAMPLES)
@click.argument("source", metavar="SRC", type=FILE)
@click.option(
    "-o",
    "--output",
    "out",
    metavar="OUT",
    required=True,
    type=FILE,
    help="A .h5, .safetensors or .npz file.",
)
@click.option("--drop-optimizer", is_flag=True, help="Leave out the optimizer's state.")
@spare_rows_option
@writing_options
def convert(
    source: Path, out: Path, drop_optimizer: bool, spare_rows: bool, dry_run: bool, force: bool
) -> None:
    """Convert the tensors of SRC to the format that the output's name ends in.

    SRC is in any format that can be opened. Whatever the target cannot hold is listed first.
    """
    planning = call(
        converting.plan,
        source,
        out,
        drop_optimizer=drop_optimizer,
        spare_rows=spare_rows,
        force=force,
    )
    carry_out(planning, converting.run, dry_run=dry_run)


@click.command("export", epilog=_EXPORT_EXAMPLES)
@click.argument("file", type=FILE)
@click.argument("path")
@click.option(
    "-o",
    "--output",
    "out",
    metavar="OUT",
    required=True,
    type=FILE,
    help="A .npy, .csv or .tsv file.",
)
@click.option("--slice", "selection", default="", metavar="INDEX", help='As in NumPy: "0,:4".')
@spare_rows_option
@writing_options
def export(
    file: Path, path: str, out: Path, selection: str, spare_rows: bool, dry_run: bool, force: bool
) -> None:
    """Write the dataset at PATH, or a slice of it, as .npy or CSV. Every value is exact."""
    planning = call(
        exporting.plan, file, path, out, selection=selection, spare_rows=spare_rows, force=force
    )
    carry_out(planning, exporting.run, dry_run=dry_run)
