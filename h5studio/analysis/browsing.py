"""The work behind `ls` and `stats`: going through a file, past the objects that are bad."""

import difflib
import unicodedata
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from itertools import islice
from typing import Any

from h5studio.analysis import stats
from h5studio.analysis.batching import hand_out
from h5studio.analysis.browsing_records import Delivered, Summary
from h5studio.analysis.summing.cluster import ClusterNumbers, connect
from h5studio.analysis.summing.numbers import Numbers, can_summarize, numeric_columns
from h5studio.analysis.summing.records import Binning, Stats
from h5studio.conventions.decoded import decoding_of, notes_on
from h5studio.conventions.decoding import Elementwise
from h5studio.conventions.rows_in_use import RowsInUse
from h5studio.core import paths, progress, regions
from h5studio.core.errors import NotFoundError, ReadError, RefusedError
from h5studio.core.options import RAW
from h5studio.core.records import Family, FileInfo, Kind, Node
from h5studio.core.source import Source
from h5studio.core.text import printable

_MAX_NAMES_COMPARED = 20_000


def locate(source: Source, typed: str) -> Node:
    """The object that someone means, who may have copied its name as `ls` spells it."""
    try:
        return source.node(paths.normalize(typed))
    except NotFoundError:
        pass
    path = paths.ROOT
    for name in paths.parts(typed):
        try:
            path = source.node(paths.join(path, name)).path
        except NotFoundError:
            path = paths.join(path, _spelled_alike(source, path, name, typed))
    return source.node(path)


def _spelled_alike(source: Source, group: str, name: str, typed: str) -> str:
    names = source.names(group, _MAX_NAMES_COMPARED)
    spelled = {unicodedata.normalize("NFC", printable(each)): each for each in names}
    wanted = unicodedata.normalize("NFC", name)
    if wanted in spelled:
        return spelled[wanted]
    close = difflib.get_close_matches(name, names[:2000], n=1)
    advice = f"Did you mean {paths.join(group, close[0])}?" if close else "`h5studio ls` lists them"
    raise NotFoundError(
        "there is no such object", file=source.file, path=paths.normalize(typed), advice=advice
    )


def list_objects(source: Source, path: str, delivered: Delivered) -> FileInfo:
    """Hand out lists of the nodes below `path`."""
    top = locate(source, path)
    hand_out(islice(source.walk(top.path), delivered.count, None))
    return source.info()


def summarize_all(
    source: Source,
    path: str,
    delivered: Delivered,
    binning: Binning,
    scheduler: str | None,
    spare_rows: bool = False,
) -> FileInfo:
    """Hand out a `Summary` of each dataset below `path`, each in a list of its own."""
    top = locate(source, path)
    if not top.is_group:
        _require_numbers(source, top)
    in_use = RowsInUse(source, spare_rows=spare_rows)
    with nullcontext() if scheduler is None else connect(scheduler) as client:
        wanted = (node for node in source.walk(top.path) if _is_wanted(node, top))
        for node, done, names in _columns(wanted, delivered.count):
            together = None if client else _of_table(source, node, names[done:], binning, in_use)
            for place, name in enumerate(names[done:], done):
                if together and place:
                    summary = Summary(node, name, together[name])
                else:
                    summary = _summarize(source, node, name, binning, client, in_use, together)
                if summary.problem and not top.is_group:
                    raise ReadError(summary.problem, file=source.file, path=node.path)
                progress.partial([summary])
    return source.info()


def _require_numbers(source: Source, node: Node) -> None:
    type = source.dataset(node.path).type
    if (decoding := decoding_of(source, node.path)) and decoding.no_figures:
        return
    if type and not can_summarize(type):
        raise RefusedError(
            f"values of the type {type.name} are not numbers",
            file=source.file,
            path=node.path,
            advice="`h5studio show` prints them",
        )


def _is_wanted(node: Node, top: Node) -> bool:
    is_own_dataset = node.kind is Kind.DATASET and not node.same_as
    return is_own_dataset or node.is_damaged or node.path == top.path


def _columns(nodes: Iterator[Node], done: int) -> Iterator[tuple[Node, int, list[str]]]:
    """Each with how many of its columns are among the first `done`, and the names of all."""
    for node in nodes:
        names = (numeric_columns(node.type) if node.type and not node.problem else []) or [""]
        yield node, done, names
        done = max(0, done - len(names))


def _of_table(
    source: Source, node: Node, names: list[str], binning: Binning, in_use: RowsInUse
) -> dict[str, Stats] | None:
    """None where each column is summed alone, which also says which of them has a problem."""
    if len(names) < 2 or node.shape is None:
        return None
    with suppress(ReadError, RefusedError):
        decoding = decoding_of(source, node.path)
        corner = source.read_region(node.path, tuple(range(0) for _ in node.shape))
        is_doubtful = node.stored_bytes is None and source.storage(node.path).warnings
        if not (corner.dtype.hasobject or is_doubtful or (decoding and decoding.no_figures)):
            region = regions.whole(in_use.trim(node).shape or ())
            table = Numbers(source, node.path, region, names[0], stage=True)
            return dict(zip(names, stats.measure_columns(table, names, binning), strict=True))
    return None


def _summarize(
    source: Source,
    node: Node,
    column: str,
    binning: Binning,
    client: Any,
    in_use: RowsInUse,
    known: dict[str, Stats] | None,
) -> Summary:
    if node.problem:
        return Summary(node, problem=node.problem, is_damaged=node.is_damaged)
    decoding = decoding_of(source, node.path)
    if decoding and decoding.no_figures:
        return Summary(node, no_figures=decoding.no_figures)
    if not can_summarize(node.type):
        return Summary(node)
    assert node.type is not None
    try:
        if node.stored_bytes is None and (storage := source.storage(node.path)).layout == "virtual":
            for warning in storage.warnings:
                return Summary(node, column, problem=warning)
        shape = in_use.trim(node).shape
        region = None if shape is None else regions.whole(shape)
        # A cluster's workers read only stored values.
        is_built = decoding and decoding.changes_values and not isinstance(decoding, Elementwise)
        if client is None or is_built:
            numbers = Numbers(source, node.path, region, column, stage=True)
        else:
            numbers = ClusterNumbers(client, source, node.path, column, region)
        found = known[column] if known else stats.measure(numbers, binning)
        is_first = (
            node.type.family is not Family.COMPOUND or column == numeric_columns(node.type)[0]
        )
        notes, warnings = (
            (said[node.path],) if is_first and node.path in said else ()
            for said in (in_use.notes, in_use.warnings)
        )
    except (ReadError, RefusedError) as error:
        is_damaged = isinstance(error, ReadError)
        return Summary(node, column, problem=error.explanation, is_damaged=is_damaged)
    said = notes_on(source, node.path, f"{RAW} gives the stored values.") if is_first else ()
    return Summary(node, column, found, (*said, *notes), warnings)
