"""Splitting a model into the shards and the index that Transformers loads."""

from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from h5studio.core import progress
from h5studio.core.attribute_names import FOLDER_CONFIG
from h5studio.core.errors import OutputExistsError, RefusedError
from h5studio.core.options import FORCE
from h5studio.core.output_values import OutputTensor
from h5studio.core.plans import Outcome, Report, Sealed, Table
from h5studio.core.sizes import format_size
from h5studio.core.source import Source
from h5studio.core.text import counted, listed
from h5studio.files.location import FileSpan, files_in, is_file, is_folder
from h5studio.files.output import Staging
from h5studio.files.plan import Plan
from h5studio.files.stamps import Stamp
from h5studio.formats.detect import open_source
from h5studio.formats.huggingface import sharding
from h5studio.ops.table import SPLIT
from h5studio.ops.tensor_list import Choice, choose, tensors_of, write_chosen

_LISTED = 40


@dataclass(frozen=True, slots=True)
class Sharding:
    file: Path
    shards: tuple[Choice, ...]
    index: bytes
    companions: tuple[Path, ...]
    stale: tuple[Path, ...]


def plan(file: Path, folder: Path, limit: int | None, count: int, force: bool) -> Plan[Sharding]:
    """The outputs are the index, the shards and the companions, in that order."""
    writer = sharding.ShardWriter()
    with open_source(file) as source:
        info = source.info()
        info.require_whole()
        choice = choose(source, list(source.walk()), writer)
        tensors = list(writer.named(source, tensors_of(source, choice)))
        empty, *sizes = sharding.most_bytes(tensors, writer.metadata(source))
        cuts = list(pairwise([*_starts(source, tensors, sizes, empty, limit, count), len(sizes)]))
        found = sharding.companions(source)
    copies = {
        folder / place: old for place, old in found.items() if not _is_same(folder / place, old)
    }
    inputs = tuple(map(Stamp.of, dict.fromkeys([*info.files, *copies.values()])))
    shards = [folder / sharding.shard_name(n, len(cuts)) for n in range(1, len(cuts) + 1)]
    index = sharding.index_text([tensors[start:stop] for start, stop in cuts])
    stale = _stale(folder, shards, info.files, force)
    beside = {sharding.INDEX: len(index)} | {
        new.name: Stamp.of(old).size for new, old in copies.items()
    }

    notes, warnings = _losses(choice, tensors)
    if copies:
        notes.append(f"Copied with them: {listed([new.name for new in copies])}.")
    if not found:
        notes.append("To load them, Transformers also needs the model's config.json in the folder.")
    if stale:
        notes.append(f"{counted(len(stale), 'shard')} of an earlier split will be removed.")
    if large := [name for name, size in beside.items() if limit and size > limit]:
        warnings.append(f"Larger than the limit, and not to be divided: {listed(large)}.")
    if is_file(folder / sharding.PREFERRED_TO_INDEX):
        warnings.append(
            f"While {sharding.PREFERRED_TO_INDEX} is in the folder, Transformers loads that."
        )
    rows = [
        (
            shard.name,
            format_size(empty + sum(sizes[a:b])),
            listed([t.name for t in tensors[a:b]], most=2),
        )
        for shard, (a, b) in zip(shards[:_LISTED], cuts, strict=False)
    ]
    rows += [(f"and {len(cuts) - _LISTED:,} more", "", "")] * (len(cuts) > _LISTED)
    tables = (
        Table("Shards", ("Name", "At most", "Holds"), tuple(rows)),
        Table("Left out", ("Object", "What it is"), tuple(choice.left_out)),
        Table("Changed", ("Tensor", "How"), tuple(choice.changed)),
    )
    report = Report(
        f"Divide {counted(len(tensors), 'tensor')} among {counted(len(cuts), 'shard')}",
        (("In all", f"about {format_size(sum(sizes))}"), ("Folder", str(folder))),
        tuple(table for table in tables if table.rows),
        tuple(notes),
        (*info.warnings, *warnings),
    )
    parts = tuple(replace(choice, entries=choice.entries[a:b]) for a, b in cuts)
    work = Sharding(file.absolute(), parts, index, tuple(copies.values()), stale)
    outputs = (folder / sharding.INDEX, *shards, *copies)
    needed = sum(sizes) + sum(beside.values())
    return Plan(report, inputs, outputs, Sealed(work), force, needed_bytes=needed)


def _is_same(new: Path, old: Path) -> bool:
    return is_file(new) and new.samefile(old)


def _starts(
    source: Source,
    tensors: list[OutputTensor],
    sizes: list[int],
    empty: int,
    limit: int | None,
    count: int,
) -> list[int]:
    uncut = f"leave out {SPLIT.option('shards')}, since parts can cut a tensor"
    if len(tensors) < max(1, count):
        raise RefusedError(
            f"it has only {counted(len(tensors), 'tensor')} that a shard can hold",
            file=source.file,
            advice=f"Ask for fewer shards, or {uncut}" if tensors else "Choose a model's weights",
        )
    if limit is None:
        return sharding.starts_of_count(sizes, count)
    if (least := empty + max(sizes)) > limit:
        raise RefusedError(
            f"a shard that holds this tensor takes {format_size(least)} ({least:,} bytes)",
            file=source.file,
            path=tensors[sizes.index(max(sizes))].path,
            advice=f"Give at least that limit, or {uncut}",
        )
    return sharding.starts_within(sizes, limit - empty)


def _stale(
    folder: Path, shards: list[Path], inputs: tuple[Path, ...], force: bool
) -> tuple[Path, ...]:
    there = files_in(folder) if is_folder(folder) else []
    stale = tuple(f for f in there if sharding.SHARD_NAME.fullmatch(f.name) and f not in shards)
    if own := [file for file in stale if any(_is_same(file, each) for each in inputs)]:
        advice = "Choose another folder"
        raise RefusedError("the new shards would replace this input", file=own[0], advice=advice)
    if stale and not force:
        raise OutputExistsError(
            f"the folder holds {counted(len(stale), 'shard')} of an earlier split",
            file=stale[0],
            advice=f"Choose another folder, or replace them with {FORCE}",
        )
    return stale


def _losses(choice: Choice, tensors: list[OutputTensor]) -> tuple[list[str], list[str]]:
    notes, warnings = [], []
    if names := [name for name in dict.fromkeys(choice.lost_attributes) if name != FOLDER_CONFIG]:
        notes.append(f"Shards have no place for these attributes: {listed(names, most=4)}.")
    if lost := [path for path, _ in choice.left_out]:
        warnings.append(
            f"Shards cannot hold {counted(len(lost), 'object')}: {listed(lost, most=3)}."
        )
    if nested := [tensor.name for tensor in tensors if "/" in tensor.name]:
        warnings.append(
            f"Names such as {nested[0]} are not those of a state_dict, so Transformers will not "
            "find a model's weights by them."
        )
    return notes, warnings


def run(plan: Plan[Sharding]) -> Outcome:
    work, (index, *others) = plan.work.open(), plan.outputs
    shards, copies = others[: len(work.shards)], others[len(work.shards) :]
    written = counted(len(shards), "shard")
    staging = Staging(plan.inputs, force=plan.force, outdated=work.stale)
    with staging, open_source(work.file) as source:
        source.verify()
        progress.begin(f"Writing {written}", plan.needed_bytes)
        for shard, choice in zip(shards, work.shards, strict=True):
            write_chosen(source, staging.add(shard), sharding.ShardWriter(), choice)
        for new, old in zip(copies, work.companions, strict=True):
            with open(staging.add(new), "wb") as stream:
                stream.writelines(FileSpan(old).blocks())
        staging.add(index).write_bytes(work.index)
    largest = max(Stamp.of(shard).size for shard in shards)
    facts = (("Largest shard", f"{format_size(largest)} ({largest:,} bytes)"),)
    return Outcome(
        Report(f"Wrote {written} and their index to {index.parent}", facts), plan.outputs
    )
