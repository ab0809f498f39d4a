"""The health of a training set. All findings are exact, and cautions: sound data can have them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from h5studio.analysis.class_names import MOST_CLASSES, Labels
from h5studio.analysis.labels import find_labels, is_label_name
from h5studio.analysis.rows.comparing import Array
from h5studio.analysis.rows.duplicates import Rows, repeats
from h5studio.analysis.rows.filtering import Column
from h5studio.analysis.rows.purposes import SETS, TRAINING, set_of, table_kind
from h5studio.conventions import table as conventions
from h5studio.conventions.decoded import decoded, decoding_of
from h5studio.core import paths, progress, regions
from h5studio.core.cells import texts
from h5studio.core.errors import CrashError, Error, RefusedError
from h5studio.core.plans import Table
from h5studio.core.records import Family, Node
from h5studio.core.row_sets import RowSet
from h5studio.core.rows import growable_axes
from h5studio.core.source import Source
from h5studio.core.text import counted, listed, natural_key, words_of
from h5studio.models.health.findings import Finding, Severity

MOST_DATASETS = 200
IMBALANCE = 10
_EXAMPLES = {"x", "images", "image", "imgs", "img", "features", "inputs", "input", "samples"}
_EXAMPLES |= {"text", "texts", "sentences", "tokens", "embeddings", "embeds", "examples"}
_SET_WORDS = {word for words in SETS.values() for word in words}
_ORDER = [*SETS, ""]
_MOST_NAMED = 3
_MOST_UNWRITTEN = 1 << 30


class _Part(NamedTuple):
    """The rows of one dataset that belong to one set."""

    column: Column
    rows: RowSet
    set: str
    name: str
    labels: str


@dataclass
class _Tally:
    count: int = 0
    earliest: list[tuple[int, int]] = field(default_factory=list)  # each with the row it equals

    def add(self, rows: Array, firsts: Array | None = None) -> None:
        self.count += len(rows)
        few = rows.argsort()[:_MOST_NAMED]
        pairs = zip(
            rows[few].tolist(), (rows if firsts is None else firsts)[few].tolist(), strict=True
        )
        self.earliest = sorted([*self.earliest, *pairs])[:_MOST_NAMED]


class DataCheck:
    """`datasets` are without their spare rows. `notes` and `tables` fill as findings are taken."""

    def __init__(self, source: Source, datasets: Sequence[Node]) -> None:
        self._source, self._view = source, decoded(source)
        self._datasets = {node.path: node for node in datasets if node.shape}
        self._counted: set[tuple[str, str]] = set()
        self.notes: list[str] = []
        self.tables: list[Table] = []

    def findings(self) -> Iterator[Finding]:
        for family in self._families():
            try:
                parts = [part for node in family for part in self._parts(node)]
                parts.sort(key=lambda part: _ORDER.index(part.set))
                yield from self._of_rows(parts)
                yield from self._of_classes(parts)
            except CrashError:
                raise
            except Error as error:
                self.notes.append(f"{family[0].path}: The rows were not checked: {error.problem}.")

    def _families(self) -> list[list[Node]]:
        """The datasets of examples. Those that differ only in their set are compared."""
        wide = sorted(filter(_is_wide, self._datasets.values()), key=lambda node: -node.nbytes)
        told = conventions.row_axes(self._source) if wide else {}
        families: dict[object, list[Node]] = defaultdict(list)
        seen = set()
        for node in wide[:MOST_DATASETS]:
            progress.advance(0)
            if node.path in told or decoding_of(self._view, node.path):
                continue
            column, words = self._column(node), words_of(node.path)
            place = paths.parent(node.path), column.length, set_of(node.path)
            is_largest = place not in seen
            seen.add(place)
            is_used = is_largest and (set_of(node.path) or self._is_in_use(column))
            if (words_of(node.name) & _EXAMPLES or is_used) and not table_kind(
                self._source, node, wide
            ):
                shape, type = column.layout
                kind = frozenset(words - _SET_WORDS) if set_of(node.path) else node.path
                families[kind, shape, "text" if type.family is Family.TEXT else type.name].append(
                    node
                )
        if families and len(wide) > MOST_DATASETS:
            self.notes.append(f"Rows were compared only in the {MOST_DATASETS} largest datasets.")
        found = [*families.values()]
        for family in found:
            self._note_strangers(family, found)
        return found

    def _note_strangers(self, family: list[Node], families: list[list[Node]]) -> None:
        sets = {set_of(node.path) for node in family}
        has_training = any(set_of(node.path) == TRAINING for each in families for node in each)
        if has_training and sets.isdisjoint({"", TRAINING}):
            self.notes.append(
                f"{family[0].path} was not compared with the training set, which has no dataset "
                "of the same name, type and shape of row."
            )

    def _is_in_use(self, column: Column) -> bool:
        source = self._source
        return bool(self._labels(column) or conventions.splits(source, column.path, column.length))

    def _labels(self, column: Column) -> str:
        return "" if column.axis else find_labels(self._source, self._source.node(column.path))

    def _column(self, node: Node) -> Column:
        axes = growable_axes(node.shape or (), self._source.storage(node.path).maxshape)
        return Column(node, axis=axes[0] if len(axes) == 1 else 0)

    def _parts(self, node: Node) -> Iterator[_Part]:
        column = self._column(node)
        if node.nbytes > _MOST_UNWRITTEN:
            written = sum(map(regions.count_of, self._source.written_regions(node.path)))
            if 2 * written < node.count:
                raise RefusedError("most of them were never written")
        rest, labels = RowSet.spanning(column.length, range(column.length)), self._labels(column)
        splits = conventions.splits(self._source, node.path, column.length) or self._marked(column)
        for name, rows in splits.items():
            if set_of(name):
                yield _Part(column, rows, set_of(name), f"the split {name}", labels)
                for numbers in rows.numbers():
                    rest.discard(numbers)
        if rest.count:
            yield _Part(column, rest, set_of(node.path), node.path, labels)

    def _marked(self, examples: Column) -> dict[str, RowSet]:
        """The sets that a column of words beside the examples names."""
        found: dict[str, RowSet] = defaultdict(lambda: RowSet(examples.length))
        for name in ("split", "set", "subset", "partition"):
            node = self._datasets.get(paths.join(paths.parent(examples.path), name))
            if not (node and node.type and node.shape == (examples.length,)):
                continue
            for run in Column(node).runs(self._source, range(examples.length)):
                progress.advance(0)
                if node.type.family in (Family.TEXT, Family.ENUM):
                    values = Column(node).read(self._source, run)
                    distinct, places = np.unique(values, return_inverse=True)
                    for at, word in enumerate(texts(distinct[:100], node.type)):
                        if set_of(word):
                            found[set_of(word)].add(run.start + np.flatnonzero(places == at))
            break
        return found

    def _of_rows(self, parts: list[_Part]) -> Iterator[Finding]:
        tallies: dict[tuple[str, int, int], _Tally] = defaultdict(_Tally)

        def observe(place: int, rows: Array, values: Array) -> None:
            type = parts[place].column.layout[1]
            if not type.is_real:
                return
            table = values.reshape(len(values), -1)
            if type.family is Family.FLOAT:
                tallies["non-finite-rows", place, place].add(rows[~np.isfinite(table).all(axis=1)])
            if table.shape[1] > 3:  # a point may well lie on the diagonal
                tallies["constant-rows", place, place].add(
                    rows[(table == table[:, :1]).all(axis=1)]
                )

        starts = np.cumsum([0, *(part.rows.length for part in parts)])
        for rows, firsts in repeats(
            self._source, [Rows([p.column], p.rows) for p in parts], observe
        ):
            places, homes = (starts.searchsorted(each, "right") - 1 for each in (rows, firsts))
            for pair in np.unique(places * len(parts) + homes).tolist():
                place, home = divmod(pair, len(parts))
                sets, here = (
                    {parts[place].set, parts[home].set},
                    (places == place) & (homes == home),
                )
                kind = "leaked-rows" if len(sets) > 1 and "" not in sets else "duplicate-rows"
                tallies[kind, place, home].add(
                    rows[here] - starts[place], firsts[here] - starts[home]
                )
        for (kind, place, home), tally in sorted(tallies.items()):
            if tally.count:
                yield _finding(kind, parts[place], parts[home], tally)

    def _of_classes(self, parts: list[_Part]) -> Iterator[Finding]:
        counts: dict[str, tuple[_Part, Counter[str]]] = {}
        for part in parts:
            if part.labels and (key := (part.labels, part.set)) not in self._counted:
                self._counted.add(key)
                if found := self._count(part):
                    counts[part.labels if part.name == part.column.path else part.name] = (
                        part,
                        found,
                    )
        if not counts:
            return
        classes = sorted({name for _, found in counts.values() for name in found}, key=natural_key)
        lines = (
            (name, *(f"{c[name]:,} ({c[name] / c.total():.1%})" for _, c in counts.values()))
            for name in classes
        )
        self.tables.append(Table("Class balance", ("Class", *counts), tuple(lines)))
        for part, found in counts.values():
            (common, most), *_, (rare, least) = found.most_common() * 2
            where = "" if part.name == part.column.path else f" in {part.name}"
            if most >= IMBALANCE * least:
                message = (
                    f"Class {common} has {counted(most, 'row')}{where}, and {rare} has {least:,}"
                )
                yield Finding(part.labels, "imbalance", message, Severity.CAUTION, count=least)
            if part.set and (absent := [name for name in classes if name not in found]):
                message = f"No row{where} has the class {listed(absent)}"
                yield Finding(
                    part.labels, "absent-class", message, Severity.CAUTION, count=len(absent)
                )

    def _count(self, part: _Part) -> Counter[str] | None:
        """None for targets that are no classes, as in regression."""
        column, total = Column(self._source.dataset(part.labels)), Counter[str]()
        labels = Labels(self._source, part.labels)
        for run in column.runs(self._source, range(part.rows.length)):
            progress.advance(0)
            if (mask := part.rows.mask(run)).any():
                total.update(found := labels.count(column.read(self._source, run)[mask]))
                if not found or len(total) > MOST_CLASSES:
                    return None
        return total if len(total) <= max(2, total.total() // 2) else None


def _is_wide(node: Node) -> bool:
    """Whether its rows hold enough that equal ones are no chance."""
    assert node.type and node.shape
    if is_label_name(node.name) or not node.count or node.type.holds_references:
        return False
    return node.count > node.shape[0] or not (
        node.type.is_real or node.type.family is Family.COMPLEX
    )


def _finding(kind: str, part: _Part, home: _Part, tally: _Tally) -> Finding:
    many, rows = tally.count > 1, counted(tally.count, "row")
    rows += f" of {part.name}" * (part.name != part.column.path)
    if kind in ("leaked-rows", "duplicate-rows"):
        examples = [f"{row:,} equals {first:,}" for row, first in tally.earliest]
        what = f"{'are' if many else 'is'} also in {home.name}"
        what = f"repeat{'s' * (not many)} an earlier row" if part is home else what
    else:
        examples = [f"{row:,}" for row, _ in tally.earliest]
        what = "one value throughout" if kind == "constant-rows" else "NaN or Inf"
        what = f"hold{'s' * (not many)} {what}"
    more = "; …" * (tally.count > len(examples))
    position = [0] * len(part.column.node.shape or ())
    position[part.column.axis] = tally.earliest[0][0]
    message = f"{rows} {what} ({'; '.join(f'row {each}' for each in examples)}{more})"
    return Finding(part.column.path, kind, message, Severity.CAUTION, tuple(position), tally.count)
