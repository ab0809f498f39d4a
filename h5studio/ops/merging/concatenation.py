"""Planning a concatenation in which rows that lie side by side in a shard still do."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from h5studio.analysis.labels import find_labels, is_label_name
from h5studio.analysis.rows.filtering import find_column
from h5studio.conventions import table as conventions
from h5studio.conventions.rows_in_use import RowsInUse
from h5studio.core import paths, progress
from h5studio.core.errors import RefusedError
from h5studio.core.source import Source
from h5studio.core.text import counted, listed
from h5studio.hdf5.merging import concat
from h5studio.hdf5.merging.conflicts import OnConflict
from h5studio.hdf5.reading.source import Hdf5Source
from h5studio.ops.merging import continuing
from h5studio.ops.merging.shared_tables import find_tables
from h5studio.ops.table import MERGE

_MOST_PAIRED = 50
_MOST_WARNINGS = 5


class Rows(NamedTuple):
    """What one file gives to one dataset."""

    used: int
    stored: int
    is_counted: bool


Shares = Mapping[str, Mapping[int, Rows]]  # by path, and then by the number of the file


def prepare(
    sources: Sequence[Hdf5Source],
    *,
    axis: int | None = None,
    on_conflict: OnConflict,
    without: Iterable[str] = (),
    spare_rows: bool,
    counters: Sequence[str] = (),
    offsets: Sequence[str] = (),
    join: Sequence[str] = (),
) -> concat.Concatenation:
    in_use: dict[Source, RowsInUse] = {source: RowsInUse(source) for source in sources}
    amendments, told = conventions.joining(sources, axis), conventions.row_axes(sources[0], axis)
    marks = continuing.read_marks(sources[0], counters, offsets)
    joined = {find_column(sources[0], name).path for name in join}
    joined |= {path for mark in marks for path in (mark.column.path, mark.target)}
    settled = {
        *told,
        *amendments.datasets,
        *amendments.removed,
        *(path for _, path in amendments.moved),
    }
    tables, doubts = find_tables(in_use, axis, settled, joined)
    result = concat.prepare(
        sources,
        lambda source, path: in_use[source].find(path, axis),
        axis=axis,
        on_conflict=on_conflict,
        without=without,
        spare_rows=spare_rows,
        amendments=amendments,
        row_axes=told | dict.fromkeys(tables),
    )
    continuing.continue_marked(sources, result, marks)
    result.warnings += [text for path, text in doubts.items() if path in result.joined]
    if tables:
        result.notes.append(
            f"The same in every file, and so kept once: {listed(tables)}. "
            f"If one holds rows, name it with {MERGE.option('join')}."
        )
    shares = {
        path: {s.number: Rows(s.shape[one.axis], s.stored_rows, s.is_counted) for s in one.shards}
        for path, one in result.joined.items()
    }
    result.warnings[:0] = _check_in_step(sources, shares)
    return result


def _check_in_step(sources: Sequence[Source], shares: Shares) -> list[str]:
    """Refuse to shift rows that plainly go together. Warn where equal lengths may be chance."""
    places: dict[tuple[int, Hashable], dict[str, tuple[int, int]]] = defaultdict(dict)
    patterns: dict[Hashable, int] = {}
    for path, by_file in shares.items():
        lengths = tuple((number, rows.stored) for number, rows in by_file.items())
        pattern, start = patterns.setdefault(lengths, len(patterns)), 0
        for number, rows in by_file.items():
            for likeness in ((paths.parent(path), rows.used), pattern) if rows.used else ():
                places[number, likeness][path] = start, rows.used
            start += rows.used
    warnings: dict[tuple[str, str], str] = {}
    for (number, _), placed in sorted(places.items(), key=lambda item: item[0][0]):
        one_of_each = {place: path for path, place in placed.items()}.values()
        if len(one_of_each) == 1:
            continue
        progress.advance(0)
        source, chosen = sources[number], {*[*placed][:_MOST_PAIRED], *[*one_of_each][:2]}
        for a, b in combinations(sorted(chosen), 2):
            (start_a, used_a), (start_b, used_b) = placed[a], placed[b]
            if start_a != start_b:
                problem = f"its rows of {a} would start at {start_a:,}, those of {b} at {start_b:,}"
                if _go_together(source, number, a, b, shares):
                    raise RefusedError(
                        f"{problem}, and so be out of step",
                        file=source.file,
                        advice=_advice(sources[:number], a, b, shares),
                    )
            elif used_a != used_b:
                problem = f"{a} has {counted(used_a, 'row')} in use and {b} has {used_b:,}"
            else:
                continue
            doubt = f"{source.file.name}: {problem}. If they belong together, they are out of step."
            warnings.setdefault((a, b), doubt)
    return [*warnings.values()][:_MOST_WARNINGS]


def _go_together(source: Source, number: int, a: str, b: str, shares: Shares) -> bool:
    ours, theirs = shares[a], shares[b]
    if all(ours[n].stored == theirs[n].stored for n in ours.keys() & theirs.keys()):
        if paths.parent(a) == paths.parent(b) and ours[number].used == theirs[number].used > 1:
            return True
        if ours.keys() == theirs.keys() and any(
            ours[n].is_counted != theirs[n].is_counted for n in ours
        ):
            return True
    data, labels = sorted((a, b), key=is_label_name)
    is_named = is_label_name(labels) and not is_label_name(data)
    return is_named and find_labels(source, source.node(data)) == labels


def _advice(earlier: Sequence[Source], a: str, b: str, shares: Shares) -> str:
    for number, source in enumerate(earlier):
        ours, theirs, name = shares[a].get(number), shares[b].get(number), source.file.name
        if bool(ours) != bool(theirs):
            return f"{name} has no {b if ours else a}. Add it there, or give that file last"
        if ours and theirs and ours.used != theirs.used:
            return (
                f"{name} has {counted(ours.used, 'row')} of {a} and {theirs.used:,} of {b}. "
                "Even them out, or give both the same last_index"
            )
    raise AssertionError("rows shift only after a file in which they differ")
