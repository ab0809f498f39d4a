"""Which rows of a file's datasets hold data, by whichever convention says so."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from h5studio.conventions.table import conventions_of
from h5studio.core import paths, regions
from h5studio.core.errors import ReadError, RefusedError, blamed_on
from h5studio.core.records import Node
from h5studio.core.rows import Filled
from h5studio.core.source import Source
from h5studio.core.text import listed

_MOST_NOTES = 3


class RowsInUse:
    """With `spare_rows`, `trim` keeps all rows.

    `together` names datasets that are used in step, and `axes` has the axis of the rows for those
    of which it is known.
    """

    def __init__(
        self,
        source: Source,
        *,
        spare_rows: bool = False,
        together: Sequence[str] = (),
        axes: Mapping[str, int] | None = None,
    ) -> None:
        self._source, self._spare_rows = source, spare_rows
        self._fate = "included" if spare_rows else "left out"
        self._conventions = conventions_of(source, answering="filled")
        self._together = tuple((path, (axes or {}).get(path)) for path in together)
        self._attributes: set[str] = set()
        self.notes: dict[str, str] = {}  # by path, of the datasets given to `trim`
        self.warnings: dict[str, str] = {}

    def find(self, path: str, axis: int | None = None, *, default: int = 0) -> Filled | None:
        """None where no count applies. Raises `RefusedError` where it is wrong or unclear."""
        path = paths.normalize(path)
        with blamed_on(self._source.file, path):
            found = (each.filled(path, axis, default, self._together) for each in self._conventions)
            return next(filter(None, found), None)

    def trim(self, node: Node) -> Node:
        """The dataset as if it ended with its data. A refusal becomes a warning, and cuts none."""
        try:
            filled = self.find(node.path) if node.shape and not node.problem else None
        except (RefusedError, ReadError) as error:
            self.warnings[node.path] = f"{error.explanation} No rows are left out."
            return node
        if filled and filled.warning:
            self.warnings[node.path] = filled.warning
        if not (filled and filled.spare):
            return node
        self._attributes.add(filled.attribute)
        self.notes[node.path] = f"{filled.note} They are {self._fate}."
        return node if self._spare_rows else replace(node, shape=regions.shape_of(filled.region))

    @property
    def summary(self) -> list[str]:
        """The notes, for a report on many datasets."""
        lines = [f"{path}: {note}" for path, note in self.notes.items()]
        if len(lines) <= _MOST_NOTES:
            return lines
        names = listed(sorted(self._attributes))
        return [f"Spare rows past {names} are {self._fate} in {listed([*self.notes])}."]

    def remarks(self, path: str) -> tuple[Filled | None, tuple[str, ...], tuple[str, ...]]:
        """With notes and warnings, for whoever only shows a dataset. A refusal is a warning."""
        try:
            filled = self.find(path)
        except RefusedError as error:
            return None, (), (error.explanation,)
        if filled is None:
            return None, (), ()
        return filled, tuple(filter(None, [filled.note])), tuple(filter(None, [filled.warning]))
