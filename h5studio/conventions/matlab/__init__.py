"""MATLAB 7.3: HDF5 behind a header, in which each object names its class in an attribute."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from h5studio.conventions import signs
from h5studio.conventions.convention import Convention
from h5studio.conventions.matlab import editing, writing
from h5studio.conventions.matlab.variables import Sort, sort_at
from h5studio.core import paths
from h5studio.core.amendments import Amendments
from h5studio.core.errors import RefusedError
from h5studio.core.records import Node
from h5studio.core.source import Source

if TYPE_CHECKING:
    from h5studio.conventions.convention import Recode, Rows
    from h5studio.conventions.decoding import Decoding
    from h5studio.core.changes import Change


class Matlab(Convention):
    def kind_of_file(self) -> str:
        return "MATLAB 7.3"

    def decode(self, node: Node) -> Decoding | None:
        from h5studio.conventions.matlab.values import decoding_for

        return decoding_for(self.source, node)

    def row_axes(self, axis: int | None) -> Mapping[str, int | None]:
        return writing.row_axes(self.source, axis)

    def joining(self, sources: Sequence[Source], axis: int | None) -> Amendments:
        self._require_all(sources)
        return writing.joining(sources)

    def uniting(self, sources: Sequence[Source], roots: Sequence[str]) -> Amendments:
        self._require_all(sources)
        return writing.uniting(sources, roots)

    def _require_all(self, sources: Sequence[Source]) -> None:
        for source in sources:
            if source.node(paths.ROOT).children and not signs.matlab(signs.Glance(source)):
                raise RefusedError(
                    f"unlike {self.source.file.name} it is no MATLAB file, and MATLAB would not "
                    "load the two as one",
                    file=source.file,
                    advice="Import its arrays into the MATLAB file instead",
                )

    def selecting(self, axes: Mapping[str, int], rows: Rows, count: int) -> Amendments:
        for path in axes:
            writing.require_resizable(self.source, path)
        if not count:
            raise RefusedError("no row is left, and MATLAB has another form for empty arrays")
        shapes = (self.source.node(path).shape or () for path, axis in axes.items() if axis == 0)
        warning = (
            "In MATLAB, and as shown, this selects along the last axis, such as columns. "
            "To select MATLAB's rows, give the axis -1."
        )
        return Amendments(warnings=[warning] * any(len(s) > 1 and s[-1] > 1 for s in shapes))

    def appending(self, path: str, axis: int, together: Sequence[str]) -> None:
        writing.require_resizable(self.source, path)

    def recode_rows(self, path: str, origin: Source, origin_path: str) -> Recode | None:
        return writing.recode_rows(self.source, path, origin, origin_path)

    def recode_array(self, path: str) -> Recode | None:
        return writing.only_logical if sort_at(self.source, path) is Sort.LOGICAL else None

    def check_new_dataset(self, path: str) -> None:
        raise RefusedError(
            "MATLAB would not load a dataset that is begun by appending",
            file=self.source.file,
            path=path,
            advice="Import the data as a new dataset instead",
        )

    def editing(self, changes: Sequence[Change], after: Source) -> Amendments:
        return editing.kept_loadable(self.source, changes, after)

    def repacking(self, retyped: Mapping[str, Any], compression: str) -> Amendments:
        return writing.repacking(self.source, retyped, compression)

    def needed_with(self, chosen: Sequence[str]) -> Mapping[str, str]:
        return writing.needed_with(self.source, chosen)
