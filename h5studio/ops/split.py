"""Splitting any file into parts that are HDF5 files themselves."""

import operator
import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from h5studio.core import progress
from h5studio.core.errors import Error, OutputExistsError, ReadError, RefusedError, StrPath
from h5studio.core.options import FORCE
from h5studio.core.plans import Outcome, Report, Sealed, Table
from h5studio.core.sizes import format_size, parse_size
from h5studio.core.text import counted, decode, encode, listed
from h5studio.files import folder_archive
from h5studio.files.journal import recover
from h5studio.files.location import OpenSpan, is_folder, require_file
from h5studio.files.output import Staging
from h5studio.files.plan import Plan
from h5studio.files.spans import Span
from h5studio.files.stamps import Stamp
from h5studio.hdf5.parts import packing
from h5studio.hdf5.parts.description import Contents, Layout
from h5studio.hdf5.parts.header import LONGEST_NAME, read_part
from h5studio.hdf5.parts.tensors import Inventory, Names
from h5studio.hdf5.parts.writer import write_parts
from h5studio.hdf5.protection import protected
from h5studio.hdf5.reading.superblock import find_signature
from h5studio.ops import restore_script
from h5studio.ops.part_names import default_folder, part_name, part_stem, script_name
from h5studio.ops.table import SPLIT

_LISTED_PARTS = 40
_MANY_PARTS = 1000
_WELL_FILLED = 0.75


@dataclass(frozen=True, slots=True)
class Splitting:
    layout: Layout
    stale: tuple[Path, ...]
    original: Path  # a file, or the folder that holds the inputs


@protected
def plan(
    file: StrPath,
    *,
    max_size: int | float | str | None = None,
    parts: int | None = None,
    out_dir: StrPath | None = None,
    shards: bool = False,
    with_script: bool = False,
    force: bool = False,
) -> Plan[Any]:
    file = Path(file)
    if (max_size is None) == (parts is None):
        raise RefusedError(
            "a split needs either a size limit or a number of parts",
            advice=f"Give one of them, such as {SPLIT.option('max_size').set_to('90MiB')} "
            f"or {SPLIT.option('parts').set_to(4)}",
        )
    if shards and with_script:
        raise RefusedError(
            "shards are loaded as they are, so there is nothing for a script to restore",
            advice=f"Leave out {SPLIT.option('shards')} or {SPLIT.option('with_script')}",
        )
    if shards:
        from h5studio.ops import shards as sharding  # loads the formats, which parts do not need

        file = Path(os.path.abspath(file))
        folder = default_folder(file, "shards") if out_dir is None else Path(out_dir).absolute()
        limit = None if max_size is None else parse_size(max_size)
        count = 0 if parts is None else _checked_count(parts, file, packing.MOST_PARTS)
        return sharding.plan(file, folder, limit, count, force)
    original, stamps, remarks = _inputs(file)
    file = original.with_name(original.name + folder_archive.ENDING * is_folder(original))
    with _opened(original, stamps) as span:
        stamp = replace(stamps[0], file=original, size=span.size)
    name = encode(file.name)[:LONGEST_NAME]
    limit = None if max_size is None else _checked_limit(max_size, name, stamp)
    count = 0 if parts is None else _checked_count(parts, original, stamp.size)
    progress.begin("Planning the parts")
    with _opened(original, stamps) as span:
        survey, obstacle = _survey(span)
        if limit is None:
            layout = packing.by_count(span, survey, name, count)
        else:
            layout = packing.by_limit(span, survey, name, limit)
    for each in stamps:
        each.verify()

    folder = (default_folder(original) if out_dir is None else Path(out_dir)).absolute()
    count = len(layout.parts)
    outputs = tuple(folder / part_name(file.name, index, count) for index in range(1, count + 1))
    needed = sum(part.size for part in layout.parts)
    stale = _stale_parts(file, outputs, force)
    notes = remarks or _notes(survey, obstacle, layout)
    if limit is not None and stamp.size <= limit:
        notes.append("The file is within the limit as it is, so it needs no splitting.")
    if limit is not None and needed < _WELL_FILLED * limit * (count - 1):
        notes.append(
            "Tensors that fit in a part are not cut, so the parts are far from full. "
            "Asking for a number of parts instead can give fewer."
        )
    if count > _MANY_PARTS:
        notes.append("That is a great many parts; a larger limit gives fewer.")
    if stale:
        notes.append(f"{counted(len(stale), 'part')} of an earlier split will be removed.")
    script = folder / script_name(file.name)
    if with_script:
        notes.append(f"{script.name} restores it from the parts, with nothing but Python.")
        if limit is not None and restore_script.script_size(count) > limit:
            notes.append("The script itself is larger than the limit.")
    elif force and restore_script.is_script(script):
        stale += (script,)
        notes.append(f"{script.name} belongs to an earlier split, and will be removed.")
    report = Report(
        f"Split {original.name} ({format_size(stamp.size)}) into {counted(count, 'part')}",
        facts=(
            *([("Limit", _exact_size(limit))] if limit else []),
            ("In all", f"about {format_size(needed)}"),
            ("Folder", str(folder)),
        ),
        tables=(_table(outputs, layout.parts),),
        notes=tuple(notes),
        warnings=tuple(_left_behind(original)) if obstacle and not remarks else (),
    )
    work = Splitting(layout, stale, original)
    outputs += (script,) * with_script
    return Plan(report, stamps, outputs, Sealed(work), force, needed_bytes=needed)


def _inputs(file: Path) -> tuple[Path, tuple[Stamp, ...], list[str]]:
    """What is split, its files, and notes if it is a model's folder."""
    recover(file)
    if not is_folder(file):
        require_file(file)
        return file.absolute(), (Stamp.of(file),), []
    from h5studio.formats.detect import format_of

    format_of(file)  # refuses any other folder
    folder = Path(os.path.abspath(file))
    files, left_out = folder_archive.files_below(folder)
    notes = [f"The parts carry the folder's {counted(len(files), 'file')}, and show no tensors."]
    notes += [f"Left out: {listed(left_out)}."] * bool(left_out)
    return folder, tuple(map(Stamp.of, files)), notes


def _left_behind(file: Path) -> list[str]:
    """A warning if a model keeps its values in other files, as ONNX and a shard index do."""
    from h5studio.formats.detect import open_source

    try:
        with open_source(file) as source:
            others = [x.name for x in source.info().files if not x.samefile(file)]
    except (Error, OSError):  # any bytes can be split
        return []
    said = f"The parts do not hold {listed(others, most=3)}, which {file.name} needs beside it."
    return [f"{said} Split or send those too."] if others else []


def _opened(original: Path, stamps: Sequence[Stamp]) -> AbstractContextManager[Span]:
    if stamps[0].file == original:
        return OpenSpan(original)
    return nullcontext(folder_archive.archived(original, [stamp.file for stamp in stamps]))


def run(plan: Plan[Any]) -> Outcome:
    work, waiting = plan.work.open(), iter(plan.outputs)
    if not isinstance(work, Splitting):
        from h5studio.ops import shards

        return shards.run(plan)
    parts = counted(len(work.layout.parts), "part")
    staged: list[Path] = []
    notes = ["Merging them gives back the original, byte for byte."]

    def next_file() -> Path:
        staged.append(staging.add(next(waiting)))
        return staged[-1]

    with Staging(plan.inputs, force=plan.force, outdated=work.stale) as staging:
        progress.begin(f"Writing {parts}", work.layout.size)
        with _opened(work.original, plan.inputs) as span:
            sizes = write_parts(work.original, span, work.layout, next_file)
            for script in waiting:
                is_archive = is_folder(work.original)
                restore_script.write_script(staging.add(script), span, staged, is_folder=is_archive)
                notes.append(
                    f"Send {script.name} with them. Run with Python in their folder, it does the "
                    "same without H5 Studio."
                )
    report = Report(
        f"Wrote {parts} to {plan.outputs[0].parent}",
        facts=(("Largest part", _exact_size(max(sizes))), ("In all", format_size(sum(sizes)))),
        notes=tuple(notes),
    )
    return Outcome(report, plan.outputs)


def _exact_size(size: int) -> str:
    return f"{format_size(size)} ({size:,} bytes)"


def _checked_limit(max_size: int | float | str, name: bytes, stamp: Stamp) -> int:
    limit, smallest = parse_size(max_size), packing.smallest_limit(name, stamp.size)
    if limit < smallest:
        raise RefusedError(
            f"the limit is too small; the smallest that works is {smallest} bytes",
            file=stamp.file,
            advice="Give a larger limit; a number without a unit counts bytes",
        )
    # No part is larger than this anyway, and it keeps sizes within 64 bits.
    return min(limit, 1 << 62)


def _checked_count(parts: int, file: Path, size: int) -> int:
    most = max(1, min(packing.MOST_PARTS, size))
    is_whole = hasattr(parts, "__index__") and not isinstance(parts, bool)
    if not is_whole or not 1 <= operator.index(parts) <= most:
        raise RefusedError(
            f"it cannot be split into {parts!r} parts",
            file=file,
            advice=f"Give a whole number from 1 to {most:,}",
        )
    return operator.index(parts)


def _survey(span: Span) -> tuple[Inventory, str]:
    """The tensors that parts can show, or why there are none."""
    if not isinstance(span, OpenSpan) or find_signature(span) is None:
        return Inventory(), "This is not an HDF5 file"
    from h5studio.hdf5.parts import extents  # loads HDF5, which writing the parts does not need

    try:
        return extents.survey(span), ""
    except ReadError as error:
        return Inventory(), f"Its structure cannot be read ({error.problem})"


def _stale_parts(file: Path, outputs: tuple[Path, ...], force: bool) -> tuple[Path, ...]:
    """Parts of an earlier split, which would be mistaken for parts of this one."""
    pattern = re.compile(re.escape(part_stem(file.name)) + r"\.part[0-9]+of[0-9]+\.h5")
    fresh = set(outputs)
    stale = [
        path
        for path in sorted(outputs[0].parent.glob("*.h5"))
        if pattern.fullmatch(path.name) and path not in fresh and _is_part_of(path, file)
    ]
    if stale and not force:
        raise OutputExistsError(
            f"the folder holds {counted(len(stale), 'part')} of an earlier split",
            file=stale[0],
            advice=f"Choose another folder, or replace them with {FORCE}",
        )
    return tuple(stale)


def _is_part_of(path: Path, file: Path) -> bool:
    try:
        part = read_part(path)
    except ReadError:
        return False
    is_input = file.exists() and path.samefile(file)
    return part is not None and part.original_name == file.name and not is_input


def _notes(survey: Inventory, obstacle: str, layout: Layout) -> list[str]:
    if obstacle:
        return [f"{obstacle}, so the parts carry its bytes and show no tensors."]
    pieces = [piece for part in layout.parts for piece in part.pieces]
    shown = Counter(piece.tensor.path for piece in pieces)
    cut = sorted({piece.tensor.path for piece in pieces if not piece.is_whole})
    notes = []
    if cut:
        names = listed([decode(b"/" + b"/".join(path)) for path in cut], most=3)
        notes.append(f"Cut into labelled pieces: {names}.")
    hidden = survey.unshown + len(survey.tensors) - len(shown)
    if not survey.complete:
        notes.append("The file has very many objects. Parts keep all, but show only the larger.")
    elif hidden:
        notes.append(
            f"{counted(hidden, 'dataset')} will be kept but not shown in the parts "
            "(variable-length values, references, or chunks too large or too many)."
        )
    return notes


def _table(outputs: tuple[Path, ...], parts: list[Contents]) -> Table:
    def holds(part: Contents) -> str:
        layers = dict.fromkeys(_layer_name(piece.tensor.path) for piece in part.pieces)
        return listed(list(layers), most=3) or "bytes only"

    rows = [
        (output.name, format_size(part.size), holds(part))
        for output, part in zip(outputs[:_LISTED_PARTS], parts, strict=False)
    ]
    if len(parts) > len(rows):
        rows.append((f"and {len(parts) - len(rows):,} more", "", ""))
    return Table("Parts", ("Name", "At most", "Holds"), tuple(rows))


def _layer_name(path: Names) -> str:
    """The nearest group, passing over the `vars` in which Keras 3 keeps a layer's weights."""
    return decode(next((name for name in reversed(path[:-1]) if name != b"vars"), path[-1]))
