"""The commands `ls`, `show` and `stats`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from h5studio.analysis.browsing_records import Delivered, Summary, link_text, node_json
from h5studio.analysis.summing.records import MAX_BINS, Binning, Stats
from h5studio.cli import printing
from h5studio.cli.running import FILE, json_option, raw_option, run, spare_rows_option
from h5studio.core.errors import ReadError
from h5studio.core.records import FileInfo, Kind, Node
from h5studio.core.sizes import format_size
from h5studio.core.text import counted, json_text, listed, printable, shape_text
from h5studio.workers.calls import Call, call, opened
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.analysis import browsing, showing
else:
    browsing = remote("h5studio.analysis.browsing")
    showing = remote("h5studio.analysis.showing")

_LS_EXAMPLES = """\b
Examples:
  h5studio ls model.h5
  h5studio ls model.keras /layers --json
"""
_SHOW_EXAMPLES = """\b
Examples:
  h5studio show model.h5 /
  h5studio show model.h5 /dense/dense/kernel:0 --slice "0,:4"
"""
_STATS_EXAMPLES = """\b
Examples:
  h5studio stats model.h5
  h5studio stats train.h5 /images --bins 32 --robust --json
  h5studio stats /shared/train.h5 --scheduler tcp://head:8786
"""
_BAR_WIDTH = 40
_MAX_LISTED_VALUES = 100


@click.command("ls", epilog=_LS_EXAMPLES)
@click.argument("file", type=FILE)
@click.argument("path", default="/")
@json_option
def ls(file: Path, path: str, as_json: bool) -> None:
    """List all objects below PATH, with their shapes and types.

    Links are listed and not entered. On a damaged file it lists what it can, and exits with
    status 2.
    """
    delivered, damaged = Delivered(), list[str]()
    held = ['{"objects": [']  # the last line waits until it is known whether a comma follows

    def take(nodes: list[Node]) -> None:
        damaged.extend(node.path for node in nodes if node.is_damaged)
        if as_json:
            *rows, last = (printing.as_json(node_json(node)) for node in nodes)
            lines = [held.pop() + "," * bool(delivered.count), *(f"{row}," for row in rows)]
            held.append(last)
            printing.out("\n".join(lines))
        else:
            printing.print_rows(map(_ls_row, nodes))

    try:
        info = _stream(call(browsing.list_objects, opened(file), path, delivered), delivered, take)
    finally:
        if as_json and delivered.count:
            printing.out(held[0] + "\n]}")
    if as_json and not delivered.count:
        printing.print_json({"objects": []})
    _conclude(info, damaged, as_json)


def _ls_row(node: Node) -> tuple[str, ...]:
    if node.is_dataset:
        size = "" if node.type and node.type.varies_in_size else format_size(node.size)
        facts = shape_text(node.shape), node.dtype or "", size
    elif node.is_group:
        facts = counted(node.children, "member"), node.class_name or "group", ""
    else:
        facts = node.dtype or "", "named type" if node.kind is Kind.DATATYPE else "", ""
    remarks = link_text(node), node.same_as and f"same as {node.same_as}", node.problem
    return node.path, *facts, "; ".join(filter(None, remarks))


def _stream(job: Call[FileInfo], delivered: Delivered, take: Callable[[Any], None]) -> FileInfo:
    def on_partial(items: list[Any]) -> None:
        take(items)
        delivered.count += len(items)

    return run(job, on_partial=on_partial, on_restart=lambda: None)


def _conclude(info: FileInfo, damaged: list[str], as_json: bool) -> None:
    for note in info.notes:
        (printing.say if as_json else printing.out)(f"note: {note}")
    for warning in info.warnings:
        printing.warn(f"{info.file}: {warning}")
    lost = f"{counted(len(damaged), 'object')} cannot be read: {listed(damaged, most=3)}"
    if damaged and info.is_being_written:
        raise ReadError(lost, file=info.file, advice="Try again once its writer has flushed")
    if damaged or info.is_truncated:
        state = "the file is truncated" if info.is_truncated else "the file is damaged"
        raise ReadError(
            f"{state}, and {lost}" if damaged else state,
            file=info.file,
            advice="Get it again, or restore it from a backup",
        )


@click.command("show", epilog=_SHOW_EXAMPLES)
@click.argument("file", type=FILE)
@click.argument("path", default="/")
@click.option("--slice", "selection", metavar="INDEX", help='Values to print, as in NumPy: "0,:4".')
@raw_option
@json_option
def show(file: Path, path: str, selection: str | None, raw: bool, as_json: bool) -> None:
    """Show the attributes, storage and values of the object at PATH.

    A large dataset shows one corner unless --slice chooses its values.
    """
    shown = run(call(showing.show, opened(file, decode=not raw), path, selection, as_json=as_json))
    if as_json:
        printing.print_json(shown.json)
    else:
        printing.out(printable(shown.path))
        for section in shown.sections:
            if section.title:
                printing.out(f"\n{section.title}")
            printing.print_rows(section.rows, indent="  ")
        for note in shown.notes:
            printing.out(f"\n{note}")
    for warning in shown.warnings:
        printing.warn(warning)
    if shown.problem:
        raise ReadError(shown.problem, file=file, path=shown.path)


@click.command("stats", epilog=_STATS_EXAMPLES)
@click.argument("file", type=FILE)
@click.argument("path", default="/")
@click.option(
    "--bins", type=click.IntRange(1, MAX_BINS), default=64, help="At most this many (default 64)."
)
@click.option("--robust", is_flag=True, help="Leave outliers out of the histogram's range.")
@click.option("--scheduler", metavar="ADDRESS", help="Compute on this Dask cluster.")
@spare_rows_option
@raw_option
@json_option
def stats(
    file: Path,
    path: str,
    bins: int,
    robust: bool,
    scheduler: str | None,
    spare_rows: bool,
    raw: bool,
    as_json: bool,
) -> None:
    """Give exact statistics of every dataset below PATH, however large.

    Minimum, maximum, mean and standard deviation are over the finite values. For a single dataset
    the histogram is drawn too. On a damaged file it does what it can, and exits with status 2.
    """
    delivered, summaries = Delivered(), list[Summary]()
    binning = Binning(bins, robust=robust)
    job = call(
        browsing.summarize_all,
        opened(file, decode=not raw),
        path,
        delivered,
        binning,
        scheduler,
        spare_rows,
    )
    try:
        info = _stream(job, delivered, summaries.extend)
    except ReadError:
        if summaries:
            _print_summaries(summaries, as_json)
        raise
    _print_summaries(summaries, as_json)
    damaged = dict.fromkeys(each.node.path for each in summaries if each.is_damaged)
    _conclude(info, list(damaged), as_json)


def _print_summaries(summaries: list[Summary], as_json: bool) -> None:
    (_print_stats_json if as_json else _print_stats)(summaries)
    for each in summaries:
        for warning in (*each.warnings, *[f"no statistics: {each.problem}"] * bool(each.problem)):
            printing.warn(f"{printable(_label(each))}: {warning}")


def _label(summary: Summary) -> str:
    part = " ".join(filter(None, [summary.column, summary.stats.of if summary.stats else ""]))
    return f"{summary.node.path} ({part})" if part else summary.node.path


def _print_stats_json(summaries: list[Summary]) -> None:
    report: dict[str, list[dict[str, object]]] = {"datasets": [], "columns": [], "skipped": []}
    for each in summaries:
        entry: dict[str, object] = {"path": json_text(each.node.path)}
        if each.stats is None:
            why = each.problem or each.no_figures
            why = why or f"values of the type {each.node.dtype} are not numbers."
            report["skipped"].append(entry | {"reason": why})
        elif each.column or each.stats.of:
            entry |= {"column": json_text(each.column) or None, "of": each.stats.of or "value"}
            report["columns"].append(entry | _stats_json(each.stats) | {"notes": each.notes})
        else:
            report["datasets"].append(entry | _stats_json(each.stats) | {"notes": each.notes})
    printing.print_json(report)


def _stats_json(found: Stats) -> dict[str, object]:
    figures = ("count", "min", "max", "mean", "std", "nan", "inf", "zeros", "fill", "missing")
    parts = ("edges", "counts", "below", "above")
    return {
        **{name: getattr(found, name) for name in figures},
        "histogram": {name: getattr(found.histogram, name) for name in parts},
        "value_counts": found.value_counts or None,
    }


def _print_stats(summaries: list[Summary]) -> None:
    done = [(each, each.stats) for each in summaries if each.stats]
    if done:
        heading = ("Dataset", "Type", "Count", "Min", "Max", "Mean", "Std", "NaN", "Inf", "Zeros")
        width = len(heading) + any(found.missing for _, found in done)
        rows = [(*heading, "Missing"), *(_stats_row(*pair) for pair in done)]
        printing.print_rows([row[:width] for row in rows])
    elif not summaries:
        printing.out("There are no datasets here.")
    if len(done) == len(summaries) == 1:
        _print_histogram(*done[0])
    for each, found in done:
        unwritten = f"{found.fill:,} of {counted(found.count, 'value')} were never written"
        for note in (
            *[f"{unwritten}, and count as the fill value."] * bool(found.fill),
            *each.notes,
        ):
            printing.out(f"{printable(_label(each))}: {note}")
    left = [each for each in summaries if not (each.stats or each.problem)]
    for each in left:
        if each.no_figures:
            printing.out(printable(f"{each.node.path}: no figures: {each.no_figures}."))
    if others := [printable(each.node.path) for each in left if not each.no_figures]:
        printing.out(f"Not numbers, so left out: {listed(others, most=20)}.")


def _stats_row(summary: Summary, found: Stats) -> tuple[str, ...]:
    return (
        _label(summary),
        summary.node.dtype or "",
        f"{found.count:,}",
        *map(_figure, (found.min, found.max, found.mean, found.std)),
        *(f"{count:,}" for count in (found.nan, found.inf, found.zeros, found.missing)),
    )


def _figure(value: float | None) -> str:
    return "-" if value is None else str(value) if isinstance(value, int) else f"{value:.7g}"


def _print_histogram(summary: Summary, found: Stats) -> None:
    histogram = found.histogram
    if 0 < len(found.value_counts) <= _MAX_LISTED_VALUES:
        enum = summary.node.type.enum if summary.node.type else ()
        names = {0: "False", 1: "True"} if summary.node.dtype == "bool" else {}
        labels: dict[int, str] = {**names, **{number: name for name, number in enum}}
        bars = [(labels.get(value, str(value)), count) for value, count in found.value_counts]
    else:
        edges = _distinct_texts(histogram.edges)
        bins = zip(edges, edges[1:], histogram.counts, strict=False)
        bars = [("below", histogram.below)] * bool(histogram.below)
        bars += [(f"{low} to {high}", count) for low, high, count in bins]
        bars += [("above", histogram.above)] * bool(histogram.above)
    if bars:
        most = max(count for _, count in bars)
        printing.out()
        rows = ((text, f"{n:,}", "#" * -(-n * _BAR_WIDTH // most)) for text, n in bars)
        printing.print_rows(rows, indent="  ")


def _distinct_texts(edges: tuple[float, ...]) -> list[str]:
    attempts = ([f"{edge:.{digits}g}" for edge in edges] for digits in range(5, 18))
    return next(texts for texts in attempts if len(set(texts)) == len(texts))
