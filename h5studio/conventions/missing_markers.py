"""`_FillValue` and its kin, which many files use without being netCDF."""

from collections.abc import Mapping
from typing import Any

from h5studio.conventions.convention import Convention
from h5studio.core.amendments import Amendments


class MissingMarkers(Convention):
    def repacking(self, retyped: Mapping[str, Any], compression: str) -> Amendments:
        from h5studio.conventions.cf.writes import retyped_markers

        return retyped_markers(self.source, retyped)
