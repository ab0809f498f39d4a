"""Comparing whole files."""

import operator
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace

from h5studio.analysis.browsing_records import link_text
from h5studio.analysis.diff.attributes import attribute_differences, type_change
from h5studio.analysis.diff.exports import comparable, is_quantized
from h5studio.analysis.diff.objects import Listing, Matches, match
from h5studio.analysis.diff.pieces import Side
from h5studio.analysis.diff.records import (
    NOT_COMPARED,
    Change,
    Comparison,
    Difference,
    Tolerance,
)
from h5studio.analysis.diff.value_differences import measure
from h5studio.conventions.rows_in_use import RowsInUse
from h5studio.core import paths, progress
from h5studio.core.errors import ReadError
from h5studio.core.outline import Outline
from h5studio.core.records import DataType, Family, FileInfo, Kind, Node, Trait
from h5studio.core.sizes import format_size
from h5studio.core.source import Source
from h5studio.core.text import counted, shape_text
from h5studio.files.location import FileSpan
from h5studio.models.outline import outline_of
from h5studio.models.records import Layout, portable

EXACT = Tolerance()


def compare_series(
    first: Source,
    *later: Source,
    tolerance: Tolerance = EXACT,
    weights_only: bool = False,
    spare_rows: bool = False,
) -> list[Comparison]:
    """Compare each later file with the first."""
    progress.begin("Listing objects")
    base = Listing.of(first)
    comparisons = []
    for source in later:
        progress.begin("Listing objects")
        other = Listing.of(source)
        matches = match(base, other, weights_only=weights_only)
        ours, theirs = (RowsInUse(each, spare_rows=spare_rows) for each in (first, source))
        matches.pairs = [(a and ours.trim(a), b and theirs.trim(b)) for a, b in matches.pairs]
        for name, rows in ((first.file.name, ours), (source.file.name, theirs)):
            matches.notes += [f"{name}: {note}" for note in rows.summary]
            matches.warnings += tuple(f"{name}: {p}: {text}" for p, text in rows.warnings.items())
        total = sum(a.nbytes for a, b in matches.pairs if a and b and a.shape == b.shape)
        progress.begin(f"Comparing with {source.file.name}", total)
        comparer = _Comparer(base, other, matches, tolerance, weights_only, len(later) > 1)
        comparisons.append(comparer.run())
    return comparisons


@dataclass
class _Comparer:
    _first: Listing
    _second: Listing
    _matches: Matches
    _tolerance: Tolerance
    _weights_only: bool
    _with_norms: bool
    _changes: list[Change] = field(default_factory=list)
    _measured: set[Hashable] = field(default_factory=set)
    _quantized: set[str] = field(default_factory=set)
    _unfollowed: int = 0

    def run(self) -> Comparison:
        matches = self._matches
        structure = [found for a, b in matches.pairs for found in self._differences(a, b)]
        structure += [
            Difference(path, NOT_COMPARED, "Both files list this weight, but neither holds it")
            for path in self._first.model.missing
            if path in self._second.model.missing and not matches.is_complete
        ]
        infos = self._first.source.info(), self._second.source.info()
        if matches.is_complete and (change := _user_block_change(*infos)):
            structure.append(Difference(paths.ROOT, "user-block", change))
        warnings = (f"{info.file.name}: {text}" for info in infos for text in info.warnings)
        notes = list(matches.notes)
        if len(self._quantized) == 1:
            notes.append(
                f"{self._quantized.pop()} is quantized, and its real values were compared. If the "
                "other file is its original, each tensor's change is its quantization error."
            )
        if self._unfollowed:
            links = counted(self._unfollowed, "external link")
            notes.append(f"{links}: only the name of the target was compared, not its content.")
        ours, theirs = (
            outline_of(side.model) if side.is_model else Outline()
            for side in (self._first, self._second)
        )
        return Comparison(
            self._first.source.file,
            self._second.source.file,
            matches.pairing,
            tuple(replace(x, name=ours.name_of(x.path)) for x in self._changes),
            tuple(
                replace(x, name=(theirs if x.kind == "added" else ours).name_of(x.path))
                for x in structure
            ),
            matches.is_complete,
            self._tolerance,
            tuple(notes),
            tuple(dict.fromkeys([*warnings, *matches.warnings])),
        )

    def _differences(self, a: Node | None, b: Node | None) -> Iterator[Difference]:
        if a is None or b is None:
            node, kind = (b, "added") if a is None else (a, "removed")
            if node:
                listing = self._second if a is None else self._first
                message = f"Only in {listing.source.file.name}: {_described(node)}"
                yield Difference(node.path, kind, message)
            return
        for kind, message in self._changes_of(a, b):
            yield Difference(a.path, kind, message, b.path if b.path != a.path else "")
        is_object = a.kind is b.kind is not Kind.LINK and not (a.same_as and b.same_as)
        if self._matches.is_complete and is_object:
            sources = self._first.source, self._second.source
            drifts = self._matches.drifts
            yield from attribute_differences(*sources, a.path, b.path, self._tolerance, drifts)

    def _changes_of(self, a: Node, b: Node) -> Iterator[tuple[str, str]]:
        is_complete = self._matches.is_complete
        is_weight = self._first.model.layer_of(a.path) or self._second.model.layer_of(b.path)
        if a.link or b.link:
            if is_complete and _target(a) != _target(b):
                yield "link", f"It was {_described(a)} and is now {_described(b)}"
            if not (is_weight and a.is_dataset and b.is_dataset):
                link = a.link or b.link
                if link and link.kind == "user-defined":
                    yield NOT_COMPARED, "The target of a user-defined link cannot be read"
                elif any(node.problem and not node.link for node in (a, b)):
                    yield NOT_COMPARED, a.problem or b.problem
                self._unfollowed += bool(a.link and a.link.file)
                return
        if a.problem or b.problem:
            listing = self._first if a.problem else self._second
            yield NOT_COMPARED, f"{listing.source.file.name}: {a.problem or b.problem}"
            return
        if a.kind is not b.kind and not (a.is_dataset and b.is_dataset):
            yield "replaced", f"It was {_described(a)} and is now {_described(b)}"
            return
        if is_complete and not self._matches.drifts:
            yield from self._sharing(a, b)
        if a.type and b.type and not self._weights_only and self._is_retyped(a.type, b.type):
            yield "retyped", type_change(a.type, b.type)
        for source, node in ((self._first.source, a), (self._second.source, b)):
            if is_quantized(source, node):
                self._quantized.add(source.file.name)
        sources = comparable(self._first.source, a.path, self._second.source, b.path)
        if sources != (self._first.source, self._second.source):
            a, b = sources[0].node(a.path), sources[1].node(b.path)
        if a.shape != b.shape:
            yield "reshaped", f"{shape_text(a.shape)} became {shape_text(b.shape)}"
        elif a.shape is not None and a.is_dataset:
            yield from self._values(Side(sources[0], a), Side(sources[1], b))

    def _sharing(self, a: Node, b: Node) -> Iterator[tuple[str, str]]:
        ours, theirs = self._first.aliases.get(a.path), self._second.aliases.get(b.path)
        is_listed = a.path in self._first.nodes and b.path in self._second.nodes
        if is_listed and self._differ(ours or a.path, theirs or b.path):
            before, after = (
                f"a hard link to {name}" if name and name != a.path else "an object of its own"
                for name in (ours, theirs)
            )
            yield "link", f"It was {before} and is now {after}"

    def _differ(self, ours: str, theirs: str) -> bool:
        is_keras = Layout.V3 in (self._first.model.layout, self._second.model.layout)
        return portable(ours) != portable(theirs) if is_keras else ours != theirs

    def _is_retyped(self, a: DataType, b: DataType) -> bool:
        if self._matches.is_complete:
            return a != b
        return a.name != b.name and not a.family is b.family is Family.TEXT

    def _values(self, *sides: Side) -> Iterator[tuple[str, str]]:
        a, b = (side.node for side in sides)
        assert a.shape is not None and a.type is not None and b.type is not None
        identities = a.identity, b.identity, a.shape
        if None not in identities and identities in self._measured:
            progress.advance(a.nbytes)
            return
        self._measured.add(identities)
        if _comparable_kind(a.type) != _comparable_kind(b.type):
            yield NOT_COMPARED, f"Values of {a.type.name} cannot be compared with {b.type.name}"
            return
        weight = self._first.model.weight_at(a.path)
        blank = Change(
            a.path,
            b.path,
            a.shape,
            weight.layer if weight else "",
            weight.role if weight else "",
            is_parameter=self._first.is_model and bool(weight and weight.layer),
            is_real=a.type.is_real and b.type.is_real,
        )
        try:
            for side in sides:
                if gap := _absent_data(side):
                    yield NOT_COMPARED, f"{side.source.file.name}: {gap}"
                    return
            change = measure(sides[0], sides[1], blank, self._tolerance, with_norm=self._with_norms)
        except ReadError as error:
            yield NOT_COMPARED, str(error)
            return
        self._changes.append(change)


def _user_block_change(a: FileInfo, b: FileInfo) -> str:
    if Trait.NATIVE not in a.traits or not (a.user_block or b.user_block):
        return ""
    if a.user_block != b.user_block:
        return f"The user block of {format_size(a.user_block)} now has {format_size(b.user_block)}"
    ours, theirs = (FileSpan(x.file).part(0, x.user_block).blocks() for x in (a, b))
    return "The bytes of the user block differ" * any(map(operator.ne, ours, theirs))


def _absent_data(side: Side) -> str:
    """HDF5 reads fill values, and says nothing, where a virtual dataset's source is gone."""
    progress.working_on(side.source.file, side.node.path)
    if side.node.stored_bytes or side.source.chunks(side.node.path):
        return ""
    storage = side.source.storage(side.node.path)
    return " ".join(storage.warnings) if storage.layout in ("virtual", "external") else ""


def _comparable_kind(type: DataType) -> Hashable:
    if type.is_real or type.family is Family.COMPLEX:
        return "number"
    return type.family, type.shape, frozenset(name for name, _ in type.fields)


def _target(node: Node) -> tuple[str, ...] | None:
    return (node.link.kind, node.link.file, node.link.target) if node.link else None


def _described(node: Node) -> str:
    if node.link:
        return f"{'an' if node.link.kind == 'external' else 'a'} {link_text(node)}"
    if node.is_dataset and node.type:
        return f"a dataset ({shape_text(node.shape)}, {node.type.name})"
    return f"a {node.kind}"
