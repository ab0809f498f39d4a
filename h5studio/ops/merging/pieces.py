"""Joining the byte pieces that `split -b` and the like make. They carry no checksums."""

import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from h5studio.core import progress
from h5studio.core.errors import ReadError
from h5studio.core.plans import Report, Table
from h5studio.core.sizes import format_size
from h5studio.core.text import counted, listed
from h5studio.files.drivers import driver_refusal
from h5studio.files.location import FileSpan, OpenSpan, files_in, read_head
from h5studio.files.new_file import CheckedWriter
from h5studio.files.spans import Joined, new_buffer
from h5studio.formats.detect import format_of, open_source
from h5studio.formats.table import is_named_as_hdf5
from h5studio.hdf5.reading.superblock import SIGNATURE, read_superblock
from h5studio.ops.merging.piece_names import (
    Series,
    common_series,
    is_named_as_piece,
    possible_series,
)
from h5studio.ops.merging.records import Case, Findings, Prepared

_ZIP = b"PK\x03\x04"
_FETCH = "Copy or download the pieces again"
_LISTED = 40
_OBJECTS_CHECKED = 20_000


def are_pieces(files: Sequence[Path]) -> bool:
    """Whether these are numbered, and none but the first starts as a file of its own."""
    series = common_series(files) if len(files) > 1 else None
    if series is None:
        return False
    first, *rest = series.ordered(files)
    if _is_cut_short(first):
        return not any(map(_starts_as_hdf5, rest)) and not all(map(_has_known_start, rest))
    return not series.suffix and not any(map(_opens, (first, *rest[:2])))


def siblings(file: Path) -> list[Path]:
    """All the pieces in the folder of which this is one, in order; none if it is no piece."""
    if not file.is_file() or (_has_known_start(file) and not _is_cut_short(file)):
        return []
    beside = files_in(file.parent)
    for series in possible_series(file.name):
        members = series.ordered(beside)
        is_likely = len(members) > 1 and (is_named_as_piece(file.name) or _is_cut_short(members[0]))
        if is_likely and are_pieces(members):
            return members
    return []


def _starts_as_hdf5(file: Path) -> bool:
    with OpenSpan(file) as span:
        return read_superblock(span) is not None


def _has_known_start(file: Path) -> bool:
    head = read_head(file, 16)
    return head.startswith(_ZIP) or _is_tensor_file(head) or _starts_as_hdf5(file)


def _is_cut_short(file: Path) -> bool:
    with OpenSpan(file) as span:
        head = span.head(16)
        if head.startswith(_ZIP):
            return not zipfile.is_zipfile(span.stream())
        if superblock := read_superblock(span):
            return span.size < superblock.file_size and not driver_refusal(file)
    return head.startswith(SIGNATURE) or (_is_tensor_file(head) and not _opens(file))


def _is_tensor_file(head: bytes) -> bool:
    return head.startswith(b"\x93NUMPY") or head[4:9] == b"\0\0\0\0{"


def _opens(file: Path) -> bool:
    try:
        if not format_of(file).is_native:
            with open_source(file) as source:
                return not any(node.problem for node in source.walk())
    except ReadError:
        return False
    return True


def prepare(given: Sequence[Path]) -> Prepared:
    """Put pieces in order and check that none is missing. One alone brings its siblings."""
    files = (siblings(given[0]) if len(given) == 1 else []) or list(given)
    if refusal := driver_refusal(files[0]):
        raise refusal
    series = common_series(files) if len(files) > 1 else None
    if series:
        files = series.ordered(files)
        if missing := series.gap(files):
            raise ReadError(f"the piece {missing} is missing", advice="Add it and merge again")
    spans = [FileSpan(file) for file in files]
    whole, sizes = Joined(spans), [span.size for span in spans]
    head, superblock = whole.head(16), read_superblock(whole)
    if head.startswith(_ZIP) and not zipfile.is_zipfile(whole.stream()):
        raise _incomplete(files, sizes, series, "the archive has no end")
    name = series.whole_name if series else ""
    if is_named_as_hdf5(name) and not (superblock or head.startswith(_ZIP)):
        raise ReadError(
            "this is not the start of an HDF5 file",
            file=files[0],
            advice="Check whether it is damaged, or a piece before it is missing",
        )
    total, warnings = whole.size, []
    if superblock and total < superblock.file_size:
        evidence = f"they hold {total:,} of the file's {superblock.file_size:,} bytes"
        raise _incomplete(files, sizes, series, evidence)
    odd = _odd_piece(files, sizes)
    if superblock and total > superblock.file_size:
        surplus = f"the pieces hold {total - superblock.file_size:,} bytes more than the file had"
        if odd:
            raise ReadError(f"{surplus}, and this one has an odd size", file=odd, advice=_FETCH)
        warnings.append(f"{surplus.capitalize()}. Check that {files[-1].name} belongs with them.")
    elif odd and not superblock:
        warnings.append(f"{odd.name} differs in size from the other pieces; it may be truncated.")
    rows = [(file.name, format_size(size)) for file, size in zip(files, sizes, strict=True)]
    if len(rows) > _LISTED:
        rows[_LISTED - 1 : -1] = [(f"{len(rows) - _LISTED:,} more", "")]
    report = Report(
        f"Join {counted(len(files), 'byte piece')} end to end ({format_size(total)})",
        tables=(Table("Order", ("Piece", "Size"), tuple(rows)),),
        notes=() if series else ("Their names give no order, so they are joined as given.",),
        warnings=tuple(warnings),
    )
    if not name or name.startswith("."):
        name = "merged" + (name or (".h5" if superblock else ""))
    write = partial(_write, whole, len(files), partial(_incomplete, files, sizes, series))
    return Prepared(report, Findings(Case.PIECES), tuple(files), total, name, write)


def _odd_piece(files: Sequence[Path], sizes: Sequence[int]) -> Path | None:
    """A piece before the last whose size is not that of the others (`split -n` varies by one)."""
    if len(sizes) < 2:
        return None
    counts = Counter(sizes[:-1])
    usual = max(counts, key=lambda size: (counts[size], size))
    return next(
        (f for f, size in zip(files, sizes[:-1], strict=False) if abs(size - usual) > 1), None
    )


def _incomplete(
    files: Sequence[Path], sizes: Sequence[int], series: Series | None, evidence: str
) -> ReadError:
    problem = f"the pieces do not make a whole file: {evidence}"
    if odd := _odd_piece(files, sizes):
        return ReadError(f"{problem}, and this one has an odd size", file=odd, advice=_FETCH)
    if series and sizes[-1] >= sizes[0]:
        advice = f"Add {series.after(files)} and any later pieces"
    else:
        advice = f"Check whether {files[-1].name} is truncated, or more pieces follow it"
    return ReadError(problem, advice=advice)


def _write(whole: Joined, count: int, incomplete: Callable[[str], ReadError], file: Path) -> Report:
    progress.begin(f"Joining {counted(count, 'piece')}", whole.size)
    with CheckedWriter(file) as out:
        for block in whole.views(0, whole.size, new_buffer()):
            out.write(block)
            progress.advance(len(block))
    out.verify()
    progress.begin("Checking the result")
    try:
        return _check(file)
    except ReadError as error:
        raise incomplete(error.problem) from None


def _check(file: Path) -> Report:
    head = read_head(file, 16)
    if head.startswith(_ZIP):
        _check_archive(file)
        return Report("It is whole: the checksum of every member of the archive matches.")
    is_hdf5 = _starts_as_hdf5(file)
    if not is_hdf5 and not _is_tensor_file(head):
        unchecked = "Its format is not one that can be checked, so the last pieces may be missing."
        return Report("The pieces were joined.", warnings=(unchecked,))
    unreadable = []
    with open_source(file) as source:
        for _, node in zip(range(_OBJECTS_CHECKED), source.walk(), strict=False):
            progress.advance(0)
            if node.problem and not is_hdf5:
                raise ReadError(f"{node.path}: {node.problem}")
            if node.problem and not node.link:
                unreadable.append(node.path)
    doubt = f"It has objects that cannot be read, so a piece may be damaged: {listed(unreadable)}."
    return Report(
        "It has the length that its header states, and it opens.",
        warnings=(doubt,) if unreadable else (),
    )


def _check_archive(file: Path) -> None:
    try:
        with zipfile.ZipFile(file) as archive:
            for member in archive.infolist():
                with archive.open(member) as stream:
                    while block := stream.read(1 << 20):
                        progress.advance(len(block))
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError) as error:
        raise ReadError(f"the archive fails its check ({error})") from None
