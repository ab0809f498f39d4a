"""The commands for training data: append, repack and fuel."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from h5studio.cli import printing
from h5studio.cli.csv_options import csv_options
from h5studio.cli.running import (
    FILE,
    carry_out,
    json_option,
    run,
    spare_rows_option,
    writing_options,
)
from h5studio.core import paths
from h5studio.core.plans import Report
from h5studio.formats.delimited.options import CsvOptions
from h5studio.hdf5.merging.conflicts import OnConflict
from h5studio.hdf5.repacking.options import FLOATS, Compression, Options, parse_chunks
from h5studio.workers.calls import call
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.ops import append as appending
    from h5studio.ops import fuel as fuelling
    from h5studio.ops import repack as repacking
else:
    repacking = remote("h5studio.ops.repack")
    appending = remote("h5studio.ops.append")
    fuelling = remote("h5studio.ops.fuel")

_COMPRESSIONS = "none, lzf, gzip, lz4, zstd or blosc; gzip and zstd take a level, as in gzip:6."


@click.command(
    name="append",
    epilog="""\b
Examples:
  h5studio append train.h5 images more.npy
  h5studio append train.h5 images more.npy --with label more.csv
  h5studio append embeds.h5 embeds shard1.h5 shard2.h5:/other --axis 1""",
)
@click.argument("file", type=FILE)
@click.argument("path")
@click.argument("data", nargs=-1, required=True, type=FILE)
@click.option("--axis", type=int, metavar="N", help="Append along it. Default: the growable one.")
@click.option(
    "--with",
    "companions",
    nargs=2,
    multiple=True,
    type=(str, FILE),
    metavar="PATH DATA",
    help="Also append DATA to the dataset PATH, in step. May be repeated.",
)
@click.option("--row", "one_row", is_flag=True, help="Each DATA is one row, even of a new dataset.")
@click.option("--compression", metavar="NAME", help=f"For a new dataset: {_COMPRESSIONS}")
@click.option("--lossy", is_flag=True, help="Round values that the dataset cannot hold exactly.")
@click.option("--dry-run", is_flag=True, help="Show the plan and write nothing.")
@csv_options
def append(
    file: Path,
    path: str,
    data: tuple[Path, ...],
    axis: int | None,
    companions: tuple[tuple[str, Path], ...],
    one_row: bool,
    compression: str | None,
    lossy: bool,
    dry_run: bool,
    csv: CsvOptions,
) -> None:
    """Append the rows in DATA to the dataset PATH of FILE: all of them, or none.

    DATA is .npy, .npz, CSV or HDF5; name a dataset in it as shard.h5:/images. A missing FILE or
    dataset is created. A last_index attribute is honoured and kept up to date.
    """
    feeds = {paths.normalize(path): list(data)}
    for other, more in companions:
        feeds.setdefault(paths.normalize(other), []).append(more)
    planning = call(
        appending.plan,
        file,
        feeds,
        axis=None if axis is None else {paths.normalize(path): axis},
        one_row=one_row,
        lossy=lossy,
        compression=None if compression is None else Compression.parse(compression),
        csv=csv,
    )
    carry_out(planning, appending.run, dry_run=dry_run)


@click.command(
    name="repack",
    epilog="""\b
Examples:
  h5studio repack embeds.h5 -o fast.h5 --chunks auto
  h5studio repack train.h5 -o small.h5 --dry-run      (tries every compression)
  h5studio repack train.h5 -o small.h5 --compression gzip:6 --floats float16
  h5studio repack train.h5 -o more.h5 --growable --chunks rows --only images""",
)
@click.argument("file", type=FILE)
@click.option(
    "-o", "--output", "out", type=FILE, required=True, metavar="OUT", help="The file to write."
)
@click.option(
    "--chunks",
    metavar="rows|auto|N,N",
    help="rows suits reading and appending by row; auto keeps the last axes whole.",
)
@click.option("--compression", metavar="NAME", help=_COMPRESSIONS)
@click.option(
    "--floats",
    type=click.Choice(FLOATS, case_sensitive=False),
    help="Store floats in this width. A value that would overflow is refused.",
)
@click.option("--growable/--fixed", default=None, help="Let rows be appended, or fix the shape.")
@click.option(
    "--axis", type=int, metavar="N", help="The axis of the rows. Default: the growable one."
)
@click.option(
    "--only", multiple=True, metavar="PATH", help="Change only this dataset or group. Repeatable."
)
@writing_options
def repack(
    file: Path,
    out: Path,
    chunks: str | None,
    compression: str | None,
    floats: str | None,
    growable: bool | None,
    axis: int | None,
    only: tuple[str, ...],
    dry_run: bool,
    force: bool,
) -> None:
    """Copy FILE with other chunks, compression, float width or growth, keeping all else."""
    options = Options(
        None if chunks is None else parse_chunks(chunks),
        None if compression is None else Compression.parse(compression),
        floats,
        growable,
        axis,
        only,
    )
    planning = call(repacking.plan, file, out, options, compare=dry_run, force=force)
    carry_out(planning, repacking.run, dry_run=dry_run)


@click.command(
    name="fuel",
    epilog="""\b
Examples:
  h5studio fuel data.h5                               (shows its splits)
  h5studio fuel data.h5 --split train=0:900 --split test=900:1000
  h5studio fuel data.h5 --split train=80% --split valid=10% --split test=10%
  h5studio fuel train.h5 test.h5 -o data.h5""",
)
@click.argument("files", nargs=-1, required=True, type=FILE, metavar="FILE...")
@click.option(
    "--split",
    "requests",
    multiple=True,
    metavar="NAME=ROWS",
    help="A range or a share of the rows. When joining, NAME alone names the next file's rows.",
)
@click.option(
    "--source",
    "sources",
    multiple=True,
    metavar="NAME",
    help="A dataset to cover. Default: the largest, and all with as many rows.",
)
@click.option("-o", "--output", "out", type=FILE, metavar="OUT", help="Write a new file.")
@click.option(
    "--on-conflict",
    type=click.Choice(["error", "first", "last"]),
    default="error",
    help="When joining: whose attribute or object to keep where the files differ.",
)
@spare_rows_option
@click.option("--dry-run", is_flag=True, help="Show the plan and write nothing.")
@click.option("--force", is_flag=True, help="Replace the output, or the splits that FILE has.")
@json_option
def fuel(
    files: tuple[Path, ...],
    requests: tuple[str, ...],
    sources: tuple[str, ...],
    out: Path | None,
    on_conflict: str,
    spare_rows: bool,
    dry_run: bool,
    force: bool,
    as_json: bool,
) -> None:
    """Show or set the named splits, such as train and test, that Fuel and Batches read.

    Several files are joined into OUT, by default as one split each, named after the file.
    """
    if len(files) == 1 and not (requests or sources or out):
        _show_splits(files[0], as_json)
        return
    if as_json:
        raise click.UsageError("--json goes with showing the splits of one file.")
    planning = call(
        fuelling.plan,
        files,
        requests,
        out=out,
        sources=sources,
        on_conflict=OnConflict(on_conflict),
        replace_splits=force,
        spare_rows=spare_rows,
        force=force,
    )
    carry_out(planning, fuelling.run, dry_run=dry_run)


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
