"""Which datasets of a file have one row for each example, and along which axis."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from h5studio.analysis.labels import is_label_name
from h5studio.analysis.rows.purposes import set_of, table_kind
from h5studio.conventions import table as conventions
from h5studio.conventions.rows_in_use import RowsInUse
from h5studio.core import paths, progress
from h5studio.core.errors import Error, RefusedError, blamed_on
from h5studio.core.records import Kind, Node
from h5studio.core.rows import MOST_SIBLINGS, Filled, axis_within, growable_axes
from h5studio.core.source import Source
from h5studio.core.text import counted, listed
from h5studio.ops.table import SELECT

_ALONG, _KEEP, _AXIS = (SELECT.option(name) for name in ("along", "keep", "axis"))


@dataclass
class Alignment:
    length: int
    axes: dict[str, int] = field(default_factory=dict)  # of the datasets that lose rows
    counters: dict[str, str] = field(default_factory=dict)  # the attribute that counts their rows
    reasons: dict[str, str] = field(default_factory=dict)  # why another is copied, if not plain
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class Layout:
    """The datasets of a file, each once, and where their rows lie."""

    def __init__(self, source: Source, axis: int | None, spare_rows: bool) -> None:
        self.source, self._axis, self._spare_rows = source, axis, spare_rows
        self.datasets: dict[str, Node] = {}
        self._outside: list[Node] = []
        for node in source.walk():
            progress.advance(0)
            if node.kind is Kind.DATASET and not node.same_as:
                self.datasets[node.path] = node
            elif node.link and node.link.file and node.link.leads_to:
                self._outside.append(node)
        self._names = {node.identity: path for path, node in self.datasets.items()}
        self.told = conventions.row_axes(source, axis)
        marked = [path for path in self.datasets if source.attribute_names(path)]
        self._in_use = RowsInUse(source, together=marked[:MOST_SIBLINGS])

    def own_path(self, path: str) -> str:
        """A dataset's first name, given any."""
        node = self.source.node(paths.normalize(path))
        return self._names.get(node.identity, node.path) if node.is_dataset else node.path

    def filled(self, path: str) -> Filled | None:
        return self._in_use.find(path, self._axis, default=self._axis or 0)

    def axis_of(self, path: str) -> int:
        if (path := self.own_path(path)) not in self.datasets:
            return 0
        if path in self.told:
            return self.told[path] or 0
        if filled := self.filled(path):
            return filled.axis
        rank = len(self.datasets[path].shape or ())
        with blamed_on(self.source.file, path):
            return axis_within(self._axis, rank) if self._axis and rank > 1 else 0

    def length_of(self, path: str) -> int:
        filled = None if self._spare_rows else self.filled(path)
        return filled.count if filled else (self.datasets[path].shape or ())[self.axis_of(path)]

    def largest(self) -> str:
        nodes = [node for node in self.datasets.values() if node.shape]
        nodes = [node for node in nodes if self.told.get(node.path, 0) is not None]
        if not nodes:
            raise RefusedError(
                "it has no dataset with rows", file=self.source.file, advice="Choose another file"
            )
        firsts = Counter((node.shape or ())[0] for node in nodes if node.shape != (1,))

        def weight(node: Node) -> tuple[bool, bool, int]:
            """A table of embeddings can outweigh the rows, but no other dataset is as long."""
            is_matched = firsts[(node.shape or ())[0]] > 1 and not self._axis
            return node.path in self.told, is_matched, node.nbytes

        return max(nodes, key=weight).path

    def align(self, leaders: dict[str, int], keep: Sequence[str]) -> Alignment:
        """`leaders` are the objects that the user named, with their numbers of rows."""
        (first, length), *others = leaders.items()
        for path, own in others:
            if own != length:
                raise RefusedError(
                    f"{path} has {counted(own, 'row')} and {first} has {length:,}",
                    file=self.source.file,
                    advice=f"Name datasets with the same rows, or say where they lie with {_AXIS}",
                )
        kept = [self.own_path(path) for path in keep]
        result, apart = Alignment(length), self._other_sets(leaders)
        labelled = self._labelled_axes(leaders)
        for path, node in self.datasets.items():
            progress.advance(0)
            if any(paths.is_within(path, top) for top in kept):
                result.reasons[path] = "as asked"
            elif path in leaders and self.told.get(path, 0) is None:
                raise RefusedError(
                    "it does not lie along the rows of this file",
                    file=self.source.file,
                    path=path,
                    advice="Name a dataset that has a value for each row",
                )
            elif node.shape and self.told.get(path, 0) is not None:
                if set_of(path) in apart:
                    result.reasons[path] = f"of the {set_of(path)} set"
                else:
                    self._place(node, result, path in leaders, labelled)
        self._require_inside(length, kept)
        self._doubt(result, leaders)
        return result

    def _other_sets(self, leaders: dict[str, int]) -> set[str]:
        """Those with examples of their own. `is_test` and `val_loss` are columns of one table."""
        real = {
            set_of(path)
            for path, node in self.datasets.items()
            if len(node.shape or ()) > 1 or is_label_name(path) or set_of(paths.parent(path))
        } - {""}
        own = {set_of(path) for path in leaders}
        return real - own if own <= real else set()

    def _doubt(self, result: Alignment, leaders: dict[str, int]) -> None:
        """Warn where equal lengths may be chance."""
        names = {paths.name(path) for path in leaders}
        guessed = [path for path in result.axes if path not in self.told]
        if twins := [p for p in guessed if paths.name(p) in names and p not in leaders]:
            result.warnings.append(
                f"The same rows are selected from {listed(twins)}. If that is another table, "
                f"leave it whole with {_KEEP.set_to(paths.parent(twins[0]))}."
            )
        square = (result.length,) * 2
        if len(result.axes) > 1 and (
            found := [p for p in guessed if self.datasets[p].shape == square]
        ):
            result.notes.append(f"Square, and cut along one axis only: {listed(found)}.")

    def _labelled_axes(self, leaders: dict[str, int]) -> dict[str, bool]:
        """For each dimension scale, whether it labels the rows of some dataset."""
        found: dict[str, bool] = {}
        for path, node in self.datasets.items():
            with suppress(Error):
                for at, axis in enumerate(self.source.axes(path) if node.shape else ()):
                    for scale in axis.scales:
                        is_rows = at == self.axis_of(path) or scale in leaders
                        found[scale] = found.get(scale, False) or is_rows
        return found

    def _place(self, node: Node, result: Alignment, leads: bool, labelled: dict[str, bool]) -> None:
        path, shape, length = node.path, node.shape or (), result.length
        try:
            filled, axis, own = self.filled(path), self.axis_of(path), self.length_of(path)
        except RefusedError:
            if max(shape) >= length:
                raise
            return
        if own != length and not filled and path not in self.told:
            axis = self._other_axis(node, result, labelled)
            if axis < 0:
                return
        elif own != length:
            if filled and filled.shape[axis] >= length:
                result.reasons[path] = f"with {counted(own, 'row')} in use"
            return
        if not (leads or path in self.told):
            if not labelled.get(path, True):
                result.reasons[path] = "the scale of another axis"
                return
            if kind := table_kind(self.source, node, self.datasets.values()):
                result.reasons[path] = kind
                result.warnings.append(
                    f"{path} has {counted(length, 'row')} too, but is taken for {kind}. "
                    f"To select its rows, name it with {_ALONG}."
                )
                return
        if node.problem:
            self.source.dataset(path)
        result.axes[path] = axis
        if filled and not filled.follows:
            result.counters[path] = filled.attribute
        if filled and filled.warning:
            result.warnings.append(f"{path}: {filled.warning}")
        if filled and filled.spare and not filled.follows:
            fate = "included" if self._spare_rows else "left out"
            result.notes.append(f"{path}: {filled.note} They are {fate}.")

    def _other_axis(self, node: Node, result: Alignment, labelled: dict[str, bool]) -> int:
        """A later axis that plainly holds the rows, or -1."""
        shape = node.shape or ()
        fitting = [at for at, size in enumerate(shape) if size == result.length > 1]
        if not fitting:
            return -1
        axes = self.source.axes(node.path)
        growable = growable_axes(shape, self.source.storage(node.path).maxshape)
        for at in fitting:
            if growable == [at] or any(labelled.get(scale) for scale in axes[at].scales):
                return at
        result.warnings.append(
            f"{node.path} is copied whole, though its axis {fitting[0]} is as long as the rows. "
            f"If they lie there, say so with {_AXIS}."
        )
        return -1

    def _require_inside(self, length: int, kept: Sequence[str]) -> None:
        for link in self._outside:
            if any(paths.is_within(link.path, top) for top in kept):
                continue
            for node in self.source.walk(link.path):
                progress.advance(0)
                if node.shape and node.shape[0] == length:
                    raise RefusedError(
                        "its rows lie in another file, where they would fall out of step",
                        file=self.source.file,
                        path=node.path,
                        advice="Put a copy of the data in place of the link. If they are other "
                        f"rows, leave the link as it is with {_KEEP.set_to(link.path)}",
                    )
