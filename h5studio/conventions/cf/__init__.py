"""netCDF-4, and the Climate and Forecast conventions that its files follow."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from h5studio.conventions import signs
from h5studio.conventions.convention import Convention
from h5studio.core.amendments import Amendments
from h5studio.core.errors import RefusedError
from h5studio.core.records import Axis, Node
from h5studio.core.rows import MaxShape
from h5studio.core.source import Source

if TYPE_CHECKING:
    from h5studio.conventions.cf.variables import Variables
    from h5studio.conventions.convention import Recode, Rows
    from h5studio.conventions.decoding import Decoding
    from h5studio.core.amendments import AfterAppend
    from h5studio.core.changes import Change


class Cf(Convention):
    """Its modules load NumPy, so each is imported when a file first needs it."""

    @cached_property
    def _variables(self) -> Variables:
        from h5studio.conventions.cf.variables import Variables

        return Variables(self.source)

    def kind_of_file(self) -> str:
        return "netCDF-4" * signs.netcdf(signs.Glance(self.source))

    def decode(self, node: Node) -> Decoding | None:
        from h5studio.conventions.cf.values import decoding_for

        return decoding_for(self._variables, node)

    def label_axes(self, path: str, axes: tuple[Axis, ...]) -> tuple[Axis, ...]:
        return self._variables.labelled(path, axes)

    def row_axes(self, axis: int | None) -> Mapping[str, int | None]:
        return self._variables.row_axes(axis)

    def joining(self, sources: Sequence[Source], axis: int | None) -> Amendments:
        from h5studio.conventions.cf.joining import joining

        return joining(sources, axis)

    def uniting(self, sources: Sequence[Source], roots: Sequence[str]) -> None:
        from h5studio.conventions.cf.joining import require_shared_coordinates

        require_shared_coordinates(() if roots else sources)

    def selecting(self, axes: Mapping[str, int], rows: Rows, count: int) -> Amendments:
        from h5studio.conventions.cf.selecting import selecting

        return selecting(self._variables, axes, rows)

    def appending(self, path: str, axis: int, together: Sequence[str]) -> AfterAppend | None:
        from h5studio.conventions.cf.writes import appending

        return appending(self._variables, path, axis, together)

    def recode_rows(self, path: str, origin: Source, origin_path: str) -> Recode | None:
        from h5studio.conventions.cf.writes import recode_rows

        return recode_rows(self._variables, path, origin, origin_path)

    def recode_array(self, path: str) -> Recode | None:
        from h5studio.conventions.cf.writes import recode_array

        return recode_array(self._variables, path)

    def editing(self, changes: Sequence[Change], after: Source) -> Amendments:
        from h5studio.conventions.cf.writes import editing

        return editing(self._variables, changes, after)

    def repacking(self, retyped: Mapping[str, Any], compression: str) -> Amendments:
        from h5studio.conventions.cf.writes import repacking

        return repacking(self._variables, retyped, compression)

    def needed_with(self, chosen: Sequence[str]) -> Mapping[str, str]:
        return self._variables.needed_with(chosen)

    def check_growth(self, path: str, maxshape: MaxShape, axis: int | None) -> None:
        if any(self._variables.dimensions(path)):
            raise RefusedError(
                "in netCDF it is a dimension that can grow, for all its variables at once",
                advice="Leave the growth as it is. To add records, concatenate the files",
            )
