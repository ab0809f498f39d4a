"""Keeping a netCDF file true under appending, editing and repacking."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from h5studio.conventions.cf import coding as codings
from h5studio.conventions.cf.coding import CODING, LIMITS, MARKERS, Coding, Values, is_number
from h5studio.conventions.cf.variables import BOOKKEEPING, Variables
from h5studio.conventions.decoding import MalformedError
from h5studio.core import changes as records
from h5studio.core import paths
from h5studio.core.amendments import AfterAppend, Amendments
from h5studio.core.errors import NotFoundError, RefusedError, blamed_on
from h5studio.core.options import ONLY
from h5studio.core.records import Trait
from h5studio.core.source import Source
from h5studio.core.text import listed

_UNKNOWN_FILTERS = ("lzf", "lz4")
_PLUGGED_FILTERS = ("zstd", "blosc")


def appending(file: Variables, path: str, axis: int, together: Sequence[str]) -> AfterAppend | None:
    if dimension := file.dimensions(path)[axis]:
        name = paths.name(dimension)
        if not file.is_unlimited(dimension):
            raise RefusedError(
                f"its dimension {name} has a fixed length",
                advice="Append along an unlimited dimension, or concatenate the files",
            )
        is_ahead = file.source.node(dimension).count > (file.source.node(path).shape or ())[axis]
        if not (dimension in together or is_ahead or file.is_bare(dimension)):
            others = [dimension, *(user for user in file.users(dimension) if user != path)]
            raise RefusedError(
                f"its new records would have no {name}",
                advice=f"Append to {listed(others)} at the same time",
            )
    has_range = "actual_range" in file.source.attribute_names(path)
    return partial(_without_range, path) if has_range else None


def _without_range(path: str, _: int) -> Amendments:
    note = f"The actual_range of {path} is removed, since it may no longer hold."
    return Amendments(attributes={(path, "actual_range"): None}, notes=[note])


def recode_rows(
    file: Variables, path: str, origin: Source, origin_path: str
) -> Callable[[Values], Values] | None:
    node, incoming, other = file.source.node(path), origin.node(origin_path), Variables(origin)
    if not (is_number(node) and is_number(incoming)):
        return None
    ours, theirs = file.attrs(path), other.attrs(origin_path)
    coding = Coding.of(node, ours)
    if any(other.dimensions(origin_path)):
        _require_same_grid(file, path, other, origin_path)
    if theirs.keys() & {*CODING, "units"}:
        change = codings.unit_change(ours, theirs)
        return codings.converter(coding, Coding.of(incoming, theirs), change)
    # Bare numbers: floats are physical values, and integers of the stored type are stored ones.
    is_float, is_table = (
        incoming.dtype in ("float32", "float64"),
        Trait.TABLE in origin.info().traits,
    )
    if coding.is_packed and (is_table or not (is_float or incoming.dtype == node.dtype)):
        raise RefusedError(
            f"{path} is packed, and it is unclear whether these numbers are",
            advice=f"Give a .npy file: of floats for physical values, or of {node.dtype} as stored",
        )
    if coding.is_packed and is_float:
        return coding.encoded
    return None


def recode_array(file: Variables, path: str) -> Callable[[Values], Values] | None:
    node = file.source.node(path)
    with suppress(MalformedError):  # its values are then shown as stored, too
        if is_number(node) and (coding := Coding.of(node, file.attrs(path))).is_packed:
            return partial(_packed, coding)
    return None


def _packed(coding: Coding, values: Values) -> Values:
    if values.dtype.kind == "f":
        return coding.encoded(values)
    if values.dtype.name != coding.stored.name:
        raise RefusedError(
            "it is packed, and it is unclear whether these numbers are",
            advice=f"Give floats for physical values, or an array of {coding.stored} as stored",
        )
    return values


def _require_same_grid(file: Variables, path: str, other: Variables, other_path: str) -> None:
    for ours, theirs in zip(file.dimensions(path), other.dimensions(other_path), strict=False):
        if not (ours and theirs) or file.is_unlimited(ours) or file.is_bare(ours):
            continue
        if other.is_bare(theirs) or np.array_equal(
            file.source.read(ours), other.source.read(theirs)
        ):
            continue
        raise RefusedError(
            f"its coordinates {theirs} are not those of {file.source.file.name}",
            advice="Put both files on one grid first",
        )


def editing(file: Variables, changes: Sequence[records.Change], after: Source) -> Amendments:
    found = Amendments()
    for change in changes:
        # An object that the edits made or moved is not in the file as it is stored.
        with blamed_on(file.source.file, change.path), suppress(NotFoundError):
            if isinstance(change, records.AttributeChange):
                _check_attribute(change, after)
            elif isinstance(change, records.Delete | records.Move):
                _check_removal(file, change, after)
            elif isinstance(change, records.NewDataset) and change.dtype.open() == np.float16:
                found.warnings.append(f"netCDF has no float16, and will not read {change.path}.")
    return found


def _check_attribute(change: records.AttributeChange, after: Source) -> None:
    node = after.node(change.path)
    names = {change.name, getattr(change, "to", change.name)}
    if node.is_dataset and names & BOOKKEEPING:
        problem = f"netCDF finds its dimensions by the attribute {min(names & BOOKKEEPING)}"
        raise RefusedError(problem, advice="Leave it as it is")
    for attribute in after.attributes(change.path) if is_number(node) else ():
        if attribute.name == "_FillValue" in names and attribute.type.name != node.dtype:
            problem = "netCDF needs a _FillValue of the variable's own type"
            raise RefusedError(problem, advice=f"Give it as {node.dtype}")


def _check_removal(file: Variables, change: records.Delete | records.Move, after: Source) -> None:
    to = change.to if isinstance(change, records.Move) else ""
    if to and paths.parent(to) == paths.parent(change.path):
        return
    for path in file.nodes:
        is_inside = paths.is_within(path, change.path)
        for dimension in filter(None, file.dimensions(path)):
            goes = paths.is_within(dimension, change.path)
            user = records.moved(path, change.path, to) if to else path
            scale = records.moved(dimension, change.path, to) if to else dimension
            # A variable sees only the dimensions of its own group and of those above.
            is_lost = not paths.is_within(user, paths.parent(scale)) if to else goes
            if goes != is_inside and is_lost and _exists(after, user):
                raise RefusedError(
                    f"{path} would lose its dimension {dimension}",
                    advice="Delete or move the dimension together with its variables",
                )


def _exists(source: Source, path: str) -> bool:
    with suppress(NotFoundError):
        return source.node(path).is_dataset
    return False


def repacking(file: Variables, retyped: Mapping[str, Any], compression: str) -> Amendments:
    found, where = Amendments(), file.source.file
    if compression in _UNKNOWN_FILTERS:
        raise RefusedError(f"netCDF cannot read {compression}", file=where, advice="Choose gzip")
    if compression in _PLUGGED_FILTERS:
        found.warnings.append(f"Only some builds of netCDF read {compression}. All read gzip.")
    for path, dtype in retyped.items():
        with blamed_on(where, path):
            if dtype.itemsize < 4:
                raise RefusedError("netCDF has no float16", advice="Choose float32")
            for block in file.source.scan(path) if file.is_time(path) else ():
                times = np.asarray(getattr(block, "values", 0.0))
                if not np.array_equal(times.astype(dtype), times, equal_nan=True):
                    raise RefusedError(
                        f"its dates would change in {dtype.name}",
                        advice=f"Name the other variables with {ONLY}",
                    )
    return found


def retyped_markers(source: Source, retyped: Mapping[str, Any]) -> Amendments:
    """A missing value that is rounded no longer equals its marker, and passes for data."""
    found = Amendments()
    for path, dtype in retyped.items():
        for name, value in source.attrs(path).items():
            given = np.asarray(value)
            if name not in (*MARKERS, *LIMITS) or given.dtype.kind not in "iuf":
                continue
            with np.errstate(over="ignore"):
                old = given.astype(source.node(path).dtype)
                found.attributes[path, name] = new = old.astype(dtype)
            if name in MARKERS and len(lost := old[(new != old) & ~np.isnan(old)]):
                raise RefusedError(
                    f"its {name} marks missing values as {lost[0]:g}, "
                    f"which {dtype.name} cannot hold",
                    file=source.file,
                    path=path,
                    advice=f"Choose a wider type, or name the other datasets with {ONLY}",
                )
    return found
