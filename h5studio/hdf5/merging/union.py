"""Laying HDF5 files over one another: what each contributes, where they clash, and the writing."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import xxhash

from h5studio.core import paths, progress
from h5studio.core.amendments import USER_BLOCK, Amendments, Written
from h5studio.core.errors import ReadError
from h5studio.core.records import Attribute, DataType, Kind, Node
from h5studio.core.text import encode
from h5studio.files.location import OpenSpan
from h5studio.files.processes import allow_open_files
from h5studio.files.spans import new_buffer
from h5studio.hdf5.amending import amend, fill, rewrite_as
from h5studio.hdf5.clone import Clone, Rewrite, create_file
from h5studio.hdf5.merging import equality
from h5studio.hdf5.merging.conflicts import Conflict, OnConflict
from h5studio.hdf5.reading.files import open_file
from h5studio.hdf5.reading.links import address_of
from h5studio.hdf5.reading.source import Hdf5Source

# A scale lists the datasets that use it. The clone works that out anew.
_USERS_OF_SCALE = "REFERENCE_LIST"
_MOST_NAMES_OF_A_GROUP = 16


class Held(NamedTuple):
    """An object in one of the files."""

    number: int
    source: Hdf5Source
    node: Node

    @property
    def is_empty_list(self) -> bool:
        """What `[]` is saved as. Its shape and type say nothing about the rows that it lacks."""
        return self.node.shape == (0,) and self.node.dtype == "float64"


class Joint(Protocol):
    """Datasets that become one, in place of being compared."""

    @property
    def own_attributes(self) -> Sequence[str]: ...

    def rewrite(self, files: Sequence[Any], clone: Clone) -> Rewrite: ...


@dataclass
class Share:
    """What one file contributes. Paths are the file's own, unless they are destinations."""

    file: Path
    root: str = paths.ROOT  # the destination of its root
    tops: Mapping[str, str] = field(default_factory=dict)  # buried objects, by top-level name
    moved: dict[str, str] = field(default_factory=dict)  # by a convention, to their destinations
    skipped: set[str] = field(default_factory=set)
    duplicates: dict[str, str] = field(default_factory=dict)  # to the destination that stands in
    forestalled: dict[str, str] = field(default_factory=dict)  # the same, where a later file has it
    dropped_attributes: set[tuple[str, str]] = field(default_factory=set)
    joints: dict[str, Joint] = field(default_factory=dict)

    def keeps(self, path: str, name: str) -> bool:
        return (path, name) not in self.dropped_attributes


@dataclass
class Union:
    shares: list[Share]
    conflicts: list[Conflict] = field(default_factory=list)
    duplicates: int = 0
    model: int = 0  # the file whose user block and format version the output takes
    amendments: Amendments = field(default_factory=Amendments)


Joiner = Callable[[str, list[Held]], Joint | None]


def overlay(
    sources: Sequence[Hdf5Source],
    on_conflict: OnConflict,
    *,
    tops: Sequence[Mapping[str, str]] = (),
    join: Joiner | None = None,
    without: Iterable[str] = (),
    amendments: Amendments | None = None,
) -> Union:
    """Decide what each file contributes. `without` names root attributes to leave out."""
    union = Union([Share(source.file) for source in sources])
    if amendments:
        _make_room(union, amendments)
    for share, buried in zip(union.shares, tops, strict=False):
        share.tops = buried
    for share in union.shares:
        share.dropped_attributes.update((paths.ROOT, name) for name in without)
    progress.begin("Comparing the files")
    overlaying = _Overlay(union, keep_last=on_conflict is OnConflict.LAST, join=join)
    overlaying.user_blocks(sources)
    if on_conflict is OnConflict.GROUP:
        for share, root in zip(union.shares, own_groups(sources), strict=True):
            share.root = root
    else:
        overlaying.run(sources)
    return union


def _make_room(union: Union, amendments: Amendments) -> None:
    """What a convention writes itself is neither compared nor copied."""
    union.amendments = amendments
    for share in union.shares:
        share.skipped |= amendments.removed
    for (number, path), to in amendments.moved.items():
        union.shares[number].moved[path] = to
    for share in union.shares[1:]:
        share.skipped |= amendments.kept
        share.dropped_attributes |= amendments.settled
        # One that is set on a moved object names its destination, which is another object here.
        share.dropped_attributes |= {
            key for key in amendments.attributes if key[0] not in share.moved
        }


@dataclass(frozen=True)
class TakenOver:
    """A joint whose values a convention writes."""

    written: Written
    own_attributes: Sequence[str] = ()

    def rewrite(self, files: Sequence[Any], clone: Clone) -> Rewrite:
        return replace(rewrite_as(self.written, ()), fill=partial(self._fill, files))

    def _fill(self, files: Sequence[Any], dataset: Any) -> None:
        with all_open([Path(file.filename) for file in files], Hdf5Source) as sources:
            fill(self.written, sources, dataset)


def own_groups(sources: Sequence[Hdf5Source]) -> list[str]:
    """Where each file goes when they are kept apart."""
    return [paths.join(paths.ROOT, name) for name in _group_names(sources)]


def _group_names(sources: Sequence[Hdf5Source]) -> Iterator[str]:
    taken: set[str] = set()
    for source in sources:
        stem = name = source.file.stem.strip(".") or "file"
        count = 1
        while name in taken:
            count += 1
            name = f"{stem}_{count}"
        taken.add(name)
        yield name


class _Overlay:
    """Walks only where names coincide; everything else is simply copied."""

    def __init__(self, union: Union, *, keep_last: bool, join: Joiner | None) -> None:
        self._union, self._shares, self._join = union, union.shares, join
        self._winner = -1 if keep_last else 0

    def run(self, sources: Sequence[Hdf5Source]) -> None:
        self._wholes(sources)
        roots = [Held(at, source, source.node(paths.ROOT)) for at, source in enumerate(sources)]
        pending: list[tuple[str, list[Held], frozenset[Hashable]]] = [("/", roots, frozenset())]
        visits: Counter[Hashable] = Counter()
        while pending:
            path, groups, above = pending.pop()
            key = tuple((held.number, held.node.identity) for held in groups)
            visits[key] += 1
            if key in above or visits[key] > _MOST_NAMES_OF_A_GROUP:
                continue
            self._attributes(path, groups)
            for name, rivals in self._shared_names(groups):
                below = paths.join(path, name)
                if deeper := self._settle(below, rivals):
                    pending.append((below, deeper, above | {key}))
        self._union.conflicts.sort(key=lambda conflict: conflict.path)

    def _wholes(self, sources: Sequence[Hdf5Source]) -> None:
        for path, companions in sorted(self._union.amendments.wholes.items()):
            holders = [
                at
                for at, source in enumerate(sources)
                if source.has(path) and self._shares[at].skipped.isdisjoint(paths.lineage(path))
            ]
            found = []
            for at in holders:
                winner = sources[holders[self._winner]]
                if sources[at] is not winner and (
                    how := equality.difference_below(winner, sources[at], path, only_shared=True)
                ):
                    self._shares[at].skipped |= {path, *companions}
                    found.append(how)
            if found:
                self._note(path, found[0], holders)

    def _shared_names(self, groups: list[Held]) -> Iterator[tuple[str, list[Held]]]:
        owners: dict[str, list[Held]] = {}
        for held in groups if len(groups) > 1 else ():
            for name in held.source.names(held.node.path):
                if paths.join(held.node.path, name) in self._shares[held.number].skipped:
                    continue
                if paths.join(held.node.path, name) not in self._shares[held.number].moved:
                    owners.setdefault(name, []).append(held)
        for name, parents in owners.items():
            if len(parents) > 1:
                progress.advance(0)
                yield name, [self._child(parent, name) for parent in parents]

    def _child(self, parent: Held, name: str) -> Held:
        path = paths.join(parent.node.path, name)
        if parent.node.path == paths.ROOT:
            path = self._shares[parent.number].tops.get(name, path)
        node = parent.source.node(path, follow=False)
        if node.problem and node.is_group and not node.link:
            raise ReadError(node.problem, file=parent.source.file, path=path)
        return parent._replace(node=node)

    def _settle(self, path: str, rivals: list[Held]) -> list[Held]:
        """Decide among objects of one name. Gives those that are groups to be merged."""
        are_datasets = all(held.node.kind is Kind.DATASET for held in rivals)
        joint = self._join(path, rivals) if self._join and are_datasets else None
        kept = (
            sorted(rivals, key=lambda held: held.is_empty_list)
            if joint
            else self._winners(path, rivals)
        )
        if kept[0].node.kind is Kind.GROUP:
            return kept if len(kept) > 1 else []
        if joint:
            self._shares[kept[0].number].joints[kept[0].node.path] = joint
            for held in kept:
                dropped = self._shares[held.number].dropped_attributes
                dropped.update((held.node.path, name) for name in joint.own_attributes)
        else:
            self._union.duplicates += len(kept) - 1
        for held in kept[1:]:
            share = self._shares[held.number]
            share.skipped.add(held.node.path)
            if not held.node.link:
                is_later = held.number > kept[0].number
                (share.duplicates if is_later else share.forestalled)[held.node.path] = path
        if len(kept) > 1 and not kept[0].node.link:
            self._attributes(path, kept)
        return []

    def _winners(self, path: str, rivals: list[Held]) -> list[Held]:
        winner, kept, losers = rivals[self._winner], [], []
        for held in rivals:
            pair = (held, winner) if self._winner else (winner, held)
            sides = pair[0].source, pair[0].node, pair[1].source, pair[1].node
            if held is not winner and (
                how := equality.difference(*sides) or self._own_rows(held.node.type)
            ):
                losers.append(how)
                self._shares[held.number].skipped.add(held.node.path)
            else:
                kept.append(held)
        if losers:
            self._note(path, losers[0], (held.number for held in rivals))
        return kept

    def _own_rows(self, type: DataType | None) -> str:
        """Region references that read alike in two files part ways once the rows are joined."""
        parts = type.parts() if self._join and type else ()
        is_region = any(part.name == "region reference" for part in parts)
        return "references to each file's own rows" * is_region

    def _attributes(self, path: str, owners: list[Held]) -> None:
        by_name: dict[str, list[tuple[Held, Attribute]]] = {}
        for held in owners if len(owners) > 1 else ():
            for item in held.source.attributes(held.node.path):
                if self._shares[held.number].keeps(held.node.path, item.name):
                    by_name.setdefault(item.name, []).append((held, item))
        by_name.pop(_USERS_OF_SCALE, None)
        for name, rivals in by_name.items():
            winner, wanted = rivals[self._winner]
            losers = [
                held
                for held, item in rivals
                if held is not winner
                and (self._own_rows(item.type) or not equality.same_attribute(item, wanted))
                and not (item.problem and equality.are_copies(held.source, winner.source))
            ]
            for held in losers:
                self._shares[held.number].dropped_attributes.add((held.node.path, name))
            if losers:
                self._note(path, f"attribute {name} differs", (held.number for held, _ in rivals))

    def user_blocks(self, sources: Sequence[Hdf5Source]) -> None:
        sizes = {at: source.h5.userblock_size for at, source in enumerate(sources)}
        blocks = {at: _digest(sources[at].file, size) for at, size in sizes.items() if size}
        if blocks:
            self._union.model = list(blocks)[self._winner]
        if len(set(blocks.values())) > 1 and USER_BLOCK not in self._union.amendments.settled:
            self._note(paths.ROOT, "the user block differs", blocks)

    def _note(self, path: str, what: str, numbers: Iterable[int]) -> None:
        files = tuple(self._shares[number].file for number in numbers)
        self._union.conflicts.append(Conflict(path, what, files))


def _digest(file: Path, size: int) -> bytes:
    checksum = xxhash.xxh3_128()
    with OpenSpan(file) as span:
        for block in span.views(0, size, new_buffer()):
            checksum.update(block)
    return checksum.digest()


@contextmanager
def all_open(files: Sequence[Path], open_one: Callable[[Path], Any]) -> Iterator[list[Any]]:
    """Shards come by the thousand, which exceeds the usual limit and is slow to close."""
    allow_open_files(2 * len(files))
    with ExitStack() as stack:
        opened = []
        for file in files:
            opened.append(stack.enter_context(open_one(file)))
            stack.callback(progress.advance, 0)
            progress.advance(0)
        yield opened


def write(union: Union, out: Path, finish: Callable[[Any, Clone], None] | None = None) -> list[str]:
    """Write the union to a new file, and give notes for users. `finish` may add to the file."""
    total = sum(share.file.stat().st_size for share in union.shares)
    progress.begin("Copying", total)
    with (
        all_open([share.file for share in union.shares], open_file) as files,
        create_file(out, like=files[union.model]) as destination,
    ):
        clone = Clone(destination)
        for share, file in zip(union.shares, files, strict=True):
            _copy(share, file, files, clone)
        for share, file in zip(union.shares, files, strict=True):
            for path, to in (share.duplicates | share.forestalled).items():
                clone.copy_attributes(file, path, to, keep=partial(share.keeps, path))
        if finish:
            finish(destination, clone)
        notes = clone.finish()
        done = {path for share in union.shares for path in share.joints}
        rest = {path: one for path, one in union.amendments.datasets.items() if path not in done}
        with all_open([share.file for share in union.shares if rest], Hdf5Source) as sources:
            amend(destination, replace(union.amendments, datasets=rest, removed=set()), sources)
        return notes


def _copy(share: Share, file: Any, files: Sequence[Any], clone: Clone) -> None:
    # By address, because the clone may first meet a dataset under another of its names.
    joints = {address_of(file[encode(path)].id): joint for path, joint in share.joints.items()}

    def rewrite(_: str, dataset: Any) -> Rewrite | None:
        joint = joints.get(address_of(dataset.id))
        return joint.rewrite(files, clone) if joint else None

    for path, to in share.duplicates.items():
        clone.alias(file, path, to)
    left_out = (
        share.skipped | share.moved.keys() | {paths.join(paths.ROOT, name) for name in share.tops}
    )
    copy = partial(
        clone.copy,
        file,
        skip=left_out.__contains__,
        rewrite=rewrite if share.joints else None,
        keep_attribute=share.keeps,
    )
    copy(paths.ROOT, share.root)
    for name, path in share.tops.items():
        if path not in share.skipped:
            copy(path, paths.join(share.root, name))
    for path, to in share.moved.items():
        copy(path, to, skip=share.skipped.__contains__)
