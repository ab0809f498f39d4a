"""`split` and `merge`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from h5studio.cli import printing
from h5studio.cli.running import FILE, carry_out, run, run_plan, spare_rows_option, writing_options
from h5studio.core.plans import Report
from h5studio.hdf5.merging.conflicts import OnConflict
from h5studio.ops.merging.records import Case, Choices, Undecided
from h5studio.workers.calls import call
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.ops import merge as merging
    from h5studio.ops import split as splitting
else:
    merging = remote("h5studio.ops.merge")
    splitting = remote("h5studio.ops.split")


@click.command(
    name="split",
    epilog="""\b
Examples:
  h5studio split model.h5 --max-size 90MiB
  h5studio split model.h5 --max-size "1,5 GB" -o upload
  h5studio split model.safetensors --parts 4
""",
)
@click.argument("file", type=FILE)
@click.option("--max-size", metavar="SIZE", help="No part is larger: 90MiB, 100 MB, or bytes.")
@click.option("--parts", type=int, metavar="N", help="Make N parts of about one size instead.")
@click.option("-o", "--output", type=FILE, metavar="DIR", help="Default: NAME_parts beside FILE.")
@writing_options
def split(
    file: Path,
    max_size: str | None,
    parts: int | None,
    output: Path | None,
    dry_run: bool,
    force: bool,
) -> None:
    """Split any file into parts that merge back into it, byte for byte.

    Each part is an HDF5 file that shows its share of the tensors.
    """
    planning = call(
        splitting.plan, file, max_size=max_size, parts=parts, out_dir=output, force=force
    )
    # A file that breaks HDF5 is planned again, as plain bytes.
    run_plan(run(planning, on_restart=lambda: None), splitting.run, dry_run=dry_run)


@click.command(
    name="merge",
    epilog="""\b
Examples:
  h5studio merge model_parts -o model.h5
  h5studio merge model.h5.part* -o model.h5
  h5studio merge a.h5 b.h5 -o both.h5 --on-conflict last
  h5studio merge piece_*.h5 -o model.h5 --like other_fold.h5
  h5studio merge shard_*.h5 -o data.h5 --concat
""",
)
@click.argument("files", nargs=-1, required=True, type=FILE, metavar="FILE...")
@click.option("-o", "--output", type=FILE, metavar="OUT", help="Default: beside the first FILE.")
@click.option(
    "--case",
    type=click.Choice([case.value for case in Case]),
    help="What the files are, if not what they appear to be.",
)
@click.option("--concat", is_flag=True, help="Join same-named datasets, in the order given.")
@click.option("--axis", type=int, help="For --concat. Default: that of last_index, or else 0.")
@spare_rows_option
@click.option(
    "--on-conflict",
    type=click.Choice([choice.value for choice in OnConflict]),
    default=OnConflict.ERROR.value,
    show_default=True,
    help="Where files disagree: stop, keep the first or last, or put each file in its own group.",
)
@click.option("--like", type=FILE, metavar="FILE", help="Restore root attributes from this model.")
@click.option("--layer-order", metavar="A,B,C", help="The order of the layers that have weights.")
@click.option("--accept-order", is_flag=True, help="Confirm the layer order that is proposed.")
@writing_options
def merge(
    files: tuple[Path, ...],
    output: Path | None,
    case: str | None,
    concat: bool,
    axis: int | None,
    spare_rows: bool,
    on_conflict: str,
    like: Path | None,
    layer_order: str | None,
    accept_order: bool,
    dry_run: bool,
    force: bool,
) -> None:
    """Merge parts, byte pieces, files with different objects, or shards into one file.

    It works out which of these it was given, and says so. One part, one piece or a folder stands
    for the whole set. Keras files damaged by a copying script are repaired, a single one too.
    """
    choices = Choices.typed(
        case=case,
        concat=concat,
        axis=axis,
        spare_rows=spare_rows,
        on_conflict=on_conflict,
        like=like,
        layer_order=layer_order,
        accept_order=accept_order,
    )
    try:
        carry_out(
            call(merging.plan, files, output, choices, force=force), merging.run, dry_run=dry_run
        )
    except Undecided as question:
        printing.print_report(Report("Nothing was written.", tables=(question.table,)))
        raise
