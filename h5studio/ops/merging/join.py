"""Merging the parts that Split wrote back into the original."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

from h5studio.core import progress
from h5studio.core.errors import ReadError, RefusedError
from h5studio.core.plans import Report
from h5studio.core.sizes import format_size
from h5studio.core.text import counted, listed
from h5studio.files.location import files_in, read_head
from h5studio.hdf5.parts.header import FETCH_AGAIN, Part, altered, read_part, set_identity
from h5studio.hdf5.parts.reader import restore
from h5studio.ops.merging.records import Case, Findings, Prepared
from h5studio.ops.part_names import PART_ENDING, base_name, part_name

_NAMED_MISSING = 12


def prepare(files: Sequence[Path]) -> Prepared:
    """Check a set of parts as far as their headers go. One part alone brings its siblings."""
    found = {file: read_part(file) for file in files}
    given = [part for part in found.values() if part]
    for file, part in found.items():
        if part is None:
            raise _not_a_part(file)
    is_alone = len(given) == 1
    parts = _whole_set(with_siblings(given) if is_alone else given, searched=is_alone)
    name, size = base_name(parts[0].original_name), parts[0].header.original_size
    report = Report(
        f"Merge {counted(len(parts), 'part')} back into {name} ({format_size(size)})",
        notes=("Every byte is checked against the parts' checksums as it is written.",),
    )
    inputs = tuple(part.file for part in parts)
    return Prepared(report, Findings(Case.PARTS), inputs, size, name, partial(_write, parts))


def _write(parts: Sequence[Part], file: Path) -> Report:
    progress.begin(f"Merging {counted(len(parts), 'part')}", parts[0].header.original_size)
    restore(parts, file)
    return Report("It is identical to the original: every checksum matches.")


def _not_a_part(file: Path) -> ReadError:
    if len(read_head(file, 4096)) < 4096 and PART_ENDING.search(file.name):
        problem = "this part is truncated, or is only a pointer to it (as Git LFS leaves)"
        return ReadError(problem, file=file, advice=FETCH_AGAIN)
    return ReadError(
        "this is not a part written by Split, or another program has altered it",
        file=file,
        advice="Leave it out, or copy or download it again",
    )


def readable_parts(files: Iterable[Path]) -> list[Part]:
    parts = []
    for file in files:
        progress.advance(0)
        try:
            if not file.name.endswith(".partial") and (part := read_part(file)):
                parts.append(part)
        except ReadError:
            continue
    return parts


def with_siblings(given: Sequence[Part]) -> list[Part]:
    """The given parts of one set, and the others from the same folders, in order."""
    header = given[0].header
    by_index = {part.header.index: part for part in reversed(given)}
    for folder in dict.fromkeys(part.file.parent for part in given):
        if len(by_index) == header.count:
            break
        beside = readable_parts(files_in(folder))
        for part in sorted(beside, key=lambda part: part.size != part.header.part_size):
            if part.header.identity == header.identity:
                by_index.setdefault(part.header.index, part)
    return [by_index[index] for index in sorted(by_index)]


def _whole_set(given: Sequence[Part], *, searched: bool) -> list[Part]:
    identities = Counter(part.header.identity for part in given)
    model = next(part for part in given if part.header.identity == identities.most_common(1)[0][0])
    foreign = [part for part in given if part.header.identity != model.header.identity]
    if foreign:
        more = listed([part.file.name for part in foreign[1:]])
        raise RefusedError(
            f"this part of {foreign[0].original_name} comes from another split than "
            f"{model.file.name}" + (f", as do {more}" if more else ""),
            file=foreign[0].file,
            advice="Merge one set of parts at a time",
        )
    for part in given:
        _check_alone(part, model)
    by_index = {part.header.index: part for part in reversed(given)}
    if len(by_index) < model.header.count:
        raise _missing(model, by_index, searched)
    parts = [by_index[index] for index in sorted(by_index)]
    if set_identity([part.header.checksum for part in parts]) != model.header.identity:
        raise ReadError(
            "the checksums of these parts are not those that Split recorded, so one was altered",
            file=model.file,
            advice="Copy or download the parts again",
        )
    return parts


def _check_alone(part: Part, model: Part) -> None:
    header = part.header
    if part.size < header.part_size:
        problem = f"this part is truncated: it has {part.size:,} of {header.part_size:,} bytes"
        raise ReadError(problem, file=part.file, advice=FETCH_AGAIN)
    if part.size > header.part_size:
        raise altered(part.file, f"it has {part.size:,} bytes instead of {header.part_size:,}")
    if (header.count, header.original_size) != (model.header.count, model.header.original_size):
        raise altered(part.file, f"it disagrees with {model.file.name} about the original")


def _missing(model: Part, present: dict[int, Part], searched: bool) -> ReadError:
    count, name = model.header.count, base_name(model.original_name)
    absent = (index for index in range(1, count + 1) if index not in present)
    names = {index: part_name(name, index, count) for index in islice(absent, _NAMED_MISSING)}
    for expected in names.values() if searched else ():
        beside = model.file.parent / expected
        if beside.is_file():
            # It was passed over for a reason, which says more than "missing" does.
            part = read_part(beside)
            return altered(beside, "it comes from another split") if part else _not_a_part(beside)
    lacking = count - len(present)
    shown = [f"part {index} ({expected})" for index, expected in names.items()]
    shown += [f"{lacking - len(shown):,} more"] * (lacking > len(shown))
    return ReadError(
        f"{lacking:,} of the {count:,} parts of {name} {'is' if lacking == 1 else 'are'} missing: "
        + listed(shown, most=len(shown)),
        advice=f"Add {'it' if lacking == 1 else 'them'} and merge again",
    )
