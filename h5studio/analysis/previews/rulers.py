"""The values of dimension scales."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from h5studio.analysis.previews.pixels import plottable
from h5studio.analysis.previews.sampling import GLANCE, Values
from h5studio.conventions.decoded import decoding_of
from h5studio.conventions.table import labelled_axes
from h5studio.core import paths
from h5studio.core.cells import texts
from h5studio.core.errors import Error
from h5studio.core.records import Axis, Family
from h5studio.core.slicing import Slicing
from h5studio.core.source import Source
from h5studio.core.text import decode

# netCDF attaches such a dataset, never written, to a dimension that has no coordinates.
_PLACEHOLDER = "This is a netCDF dimension but not a netCDF variable"
_NORTHING = re.compile("lat|(grid_)?latitude|projection_y_coordinate", re.I)


@dataclass(frozen=True)
class Ruler:
    name: str  # with its units
    positions: range
    texts: list[str]
    numbers: NDArray[Any] | None  # None for a scale of names
    is_time: bool = False  # its texts are ISO dates
    rises: str = ""  # `up` or `down`: where larger numbers belong on the page, if it matters

    @property
    def starts_at_bottom(self) -> bool:
        if not self.rises or self.numbers is None or len(self.numbers) < 2:
            return False
        first, last = self.numbers[0], self.numbers[-1]
        return bool(first < last if self.rises == "up" else first > last)

    def text_at(self, position: int) -> str:
        return self.texts[self.positions.index(position)] if position in self.positions else ""


def read_ruler(dataset: Values, axis: int, positions: range) -> Ruler | None:
    """The first usable scale of an axis, at these positions or at some of them."""
    try:
        axes = labelled_axes(dataset.source, dataset.node.path)
    except Error:
        return None
    for path in axes[axis].scales if axis < len(axes) and positions else ():
        try:
            if ruler := _read(dataset.source, path, dataset.shape[axis], positions, axes[axis]):
                return ruler
        except Error:
            continue  # the scale shows its own error when it is selected
    return None


def _read(source: Source, path: str, size: int, positions: range, axis: Axis) -> Ruler | None:
    scale = Values.of(source, path)
    is_named = scale.element.family in (Family.TEXT, Family.ENUM)
    are_edges = axis.has_edges and scale.shape == (size + 1,) and not is_named
    if (scale.shape != (size,) and not are_edges) or not (is_named or scale.element.is_real):
        return None
    attrs = source.attrs(path)
    if text_attribute(attrs.get("NAME")).startswith(_PLACEHOLDER):
        return None
    region = scale.thin((positions,), GLANCE)
    units = text_attribute(attrs.get("units")) or axis.units
    name = paths.name(path) + (f" ({units})" if units else "")
    if is_named:
        return Ruler(name, region[0], scale.read_texts(region, 60).tolist(), None)
    values = scale.read(region)
    if are_edges:
        (at,) = region
        ends = scale.read((range(at.start + 1, at.stop + 1, at.step),))
        spans = zip(texts(values, scale.element), texts(ends, scale.element), strict=True)
        middles = plottable(values) / 2 + plottable(ends) / 2
        return Ruler(name, at, [f"{low} to {high}" for low, high in spans], middles)
    dates = decoding.dates(values) if (decoding := decoding_of(source, path)) else None
    if dates:
        return Ruler(paths.name(path), region[0], dates, plottable(values), is_time=True)
    spelled, rises = texts(values, scale.element), _rises(paths.name(path), attrs)
    return Ruler(name, region[0], spelled, plottable(values), rises=rises)


def _rises(name: str, attrs: Mapping[str, Any]) -> str:
    """North and heights are up, and depths and pressures down."""
    units, standard, axis, positive = (
        text_attribute(attrs.get(key)).lower()
        for key in ("units", "standard_name", "axis", "positive")
    )
    if positive in ("up", "down"):
        return positive
    is_north = re.fullmatch("degrees?_?n(orth)?", units) or axis == "y"
    return "up" if is_north or _NORTHING.fullmatch(standard or name) else ""


def text_attribute(value: Any) -> str:
    """The start of an attribute that is one piece of text; nothing for any other."""
    if getattr(value, "size", 0) == 1:
        value = value.item()
    return decode(value)[:60] if isinstance(value, bytes | str) else ""


def held_positions(source: Source, path: str, slicing: Slicing) -> dict[int, str]:
    """What the scales say of the index at which each axis is held."""
    dataset = Values.of(source, path)
    rulers = {axis: read_ruler(dataset, axis, slicing.region()[axis]) for axis in slicing.held}
    return {axis: ruler.texts[0] for axis, ruler in rulers.items() if ruler}
