"""How netCDF lays its dimensions and variables out in HDF5."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from h5studio.core import paths, progress
from h5studio.core.errors import NotFoundError, RefusedError
from h5studio.core.records import Axis, Kind, Node
from h5studio.core.source import Source
from h5studio.core.text import decode

BOOKKEEPING = frozenset(
    {"CLASS", "NAME", "DIMENSION_LIST", "REFERENCE_LIST", "_Netcdf4Dimid", "_Netcdf4Coordinates"}
)
_BARE = "This is a netCDF dimension but not a netCDF variable"
_BOUNDS = ("bounds", "climatology")
_NAMING = (*_BOUNDS, "coordinates", "grid_mapping", "ancillary_variables", "cell_measures")


def text(value: Any) -> str:
    """Nothing for an attribute that is not one piece of text."""
    if getattr(value, "size", 0) == 1:
        value = value.item()
    return decode(value).strip(" \0") if isinstance(value, bytes | str) else ""


class Variables:
    """A dimension is known by the path of its scale, which holds its coordinates if it has any."""

    def __init__(self, source: Source) -> None:
        self.source = source

    @cached_property
    def nodes(self) -> dict[str, Node]:
        progress.advance(0)
        found = self.source.walk()
        return {n.path: n for n in found if n.kind is Kind.DATASET and n.shape is not None}

    def is_bare(self, path: str) -> bool:
        """Whether this is a dimension without coordinates."""
        return text(self.source.attrs(path).get("NAME")).startswith(_BARE)

    def is_unlimited(self, dimension: str) -> bool:
        return (self.source.storage(dimension).maxshape or (0,))[0] is None

    def dimensions(self, path: str) -> tuple[str, ...]:
        """For each axis; empty where it has none."""
        found = [axis.scales[0] if axis.scales else "" for axis in self.source.axes(path)]
        attrs = self.source.attrs(path)
        if found and text(attrs.get("CLASS")) == "DIMENSION_SCALE":
            # A scale can have no scales, so its further dimensions are given by number.
            numbers = np.ravel(attrs.get("_Netcdf4Coordinates", ())).tolist()[1 : len(found)]
            found[: 1 + len(numbers)] = [path, *(self._by_number.get(n, "") for n in numbers)]
        return tuple(found)

    @cached_property
    def _by_number(self) -> dict[int, str]:
        every = {path: self.source.attrs(path) for path in self.nodes}
        scales = {p: a for p, a in every.items() if "CLASS" in a and "_Netcdf4Dimid" in a}
        return {int(np.ravel(attrs["_Netcdf4Dimid"])[0]): path for path, attrs in scales.items()}

    def users(self, dimension: str) -> list[str]:
        return [p for p in self.nodes if p != dimension and dimension in self.dimensions(p)]

    def require_once(self, path: str, dimension: str) -> None:
        """Refuse to change the length of a dimension that is two axes of a variable."""
        if self.dimensions(path).count(dimension) > 1:
            raise RefusedError(
                f"it lies along {paths.name(dimension)} twice, so it has no rows to keep in step",
                file=self.source.file,
                path=path,
                advice="Extract the other variables first",
            )

    def attrs(self, path: str) -> dict[str, Any]:
        """The bounds of a coordinate share its units and calendar, without repeating them."""
        attrs, shape = self.source.attrs(path), self.source.node(path).shape or ()
        if "units" not in attrs and len(shape) == 2 and (owner := self.dimensions(path)[0]):
            theirs = self.source.attrs(owner)
            if paths.name(path) in (paths.name(text(theirs.get(name))) for name in _BOUNDS):
                return {n: theirs[n] for n in ("units", "calendar") if n in theirs} | attrs
        return attrs

    def is_time(self, path: str) -> bool:
        return " since " in text(self.attrs(path).get("units")).lower()

    def labelled(self, path: str, axes: tuple[Axis, ...]) -> tuple[Axis, ...]:
        if not axes or not self.source.node(path).is_dataset:
            return axes
        found = []
        for axis, dimension in zip(axes, self.dimensions(path), strict=False):
            if dimension:
                has_values = (
                    self.is_time(path) if dimension == path else not self.is_bare(dimension)
                )
                scales = (axis.scales or (dimension,)) if has_values else ()
                axis = replace(axis, label=axis.label or paths.name(dimension), scales=scales)
            found.append(axis)
        return (*found, *axes[len(found) :])

    def row_axes(self, axis: int | None) -> dict[str, int | None]:
        """Only variables on a record dimension have rows."""
        every = {path: self.dimensions(path) for path in self.nodes}
        if not any(map(any, every.values())):
            return {}
        records = self._records(every, axis)
        return {
            path: next((at for at, name in enumerate(names) if name in records), None)
            for path, names in every.items()
        }

    def _records(self, every: dict[str, tuple[str, ...]], axis: int | None) -> set[str]:
        """In each group an unlimited dimension, or else time. Failing that, the leading one."""
        by_rank = sorted(every.values(), key=len, reverse=True)
        if axis is not None:
            if not -len(by_rank[0]) <= axis < len(by_rank[0]):
                raise RefusedError(f"no variable has an axis {axis}", advice="Count from 0")
            return {by_rank[0][axis]} - {""}
        known = [name for name in dict.fromkeys(n for names in by_rank for n in names) if name]
        merits = {name: (self.is_unlimited(name), self.is_time(name)) for name in known}
        chosen: dict[str, str] = {}
        for name in sorted(known, key=merits.__getitem__, reverse=True):
            rivals = (names for names in by_rank if name in names)
            if any(merits[name]) and not any({*chosen.values()} & {*names} for names in rivals):
                chosen.setdefault(paths.parent(name), name)
        return {*chosen.values()} or {known[0]}

    def needed_with(self, chosen: Sequence[str]) -> dict[str, str]:
        pending = [n.path for top in chosen for n in self.source.walk(top) if n.is_dataset]
        seen, needed = set(pending), {}
        while pending:
            path = pending.pop()
            attrs = self.source.attrs(path)
            named = dict.fromkeys(filter(None, self.dimensions(path)), "dimension")
            for role in _NAMING:
                words = text(attrs.get(role)).split()
                named |= {self._find(path, word.rstrip(":")): role for word in words}
            for other in sorted(named.keys() - seen - {""}):
                needed[other] = f"{named[other].replace('_', ' ')} of {path}"
                seen.add(other)
                pending.append(other)
        return needed

    def _find(self, user: str, name: str) -> str:
        """In the nearest group that has it."""
        for group in [paths.ROOT] if name[:1] == "/" else [*paths.lineage(user)[1:], paths.ROOT]:
            try:
                node = self.source.node(paths.normalize(f"{group}/{name}"))
            except NotFoundError:
                continue
            return node.path if node.is_dataset else ""
        return ""
