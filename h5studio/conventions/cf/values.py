"""A variable's values as netCDF's readers give them."""

from typing import Any

import numpy as np

from h5studio.conventions.cf.coding import Coding, Values, clock_of, is_number
from h5studio.conventions.cf.times import Clock
from h5studio.conventions.cf.variables import Variables, text
from h5studio.conventions.decoding import Decoding, Elementwise, MalformedError
from h5studio.core import regions
from h5studio.core.numpy_types import data_type
from h5studio.core.records import Family, Node
from h5studio.core.regions import Region
from h5studio.core.source import Source

_SMALL = 1 << 16
_LONGEST_TEXT = 1 << 16


def decoding_for(variables: Variables, node: Node) -> Decoding | None:
    source = variables.source
    if not node.is_dataset or node.problem or node.shape is None or node.type is None:
        return None
    if variables.is_bare(node.path):
        found = Decoding(source, node, "This is a dimension, without values.")
        found.no_figures = "it is a dimension, without values"
        return found
    if node.type.family is Family.TEXT and node.type.itemsize == 1 and node.shape:
        last = variables.dimensions(node.path)[-1]
        is_text = last and variables.is_bare(last) and 0 < node.shape[-1] <= _LONGEST_TEXT
        return Characters(source, node) if is_text else None
    if not is_number(node):
        return None
    attrs = variables.attrs(node.path)
    coding, clock = Coding.of(node, attrs), clock_of(attrs)
    note = f"The numbers are {clock.units}, in the {clock.calendar} calendar." if clock else ""
    try:
        if clock:
            clock.date(0)
    except MalformedError as error:
        clock, note = None, f"Not shown as dates: {error.problem}."
    may_lack = coding.is_marked or _may_hold_default_fill(source, node, coding)
    if may_lack or coding.is_packed or coding.meant != coding.stored:
        return Physical(source, node, coding, clock, text(attrs.get("units")), note, may_lack)
    return Dated(source, node, clock, note) if note else None


def _may_hold_default_fill(source: Source, node: Node, coding: Coding) -> bool:
    """A small variable is read. Long integers become floats only if one end was never written."""
    if not (coding.markers and node.count):
        return False
    whole = regions.whole(node.shape or ())
    if node.count <= _SMALL:
        return bool(coding.missing(source.read_region(node.path, whole)).any())
    if coding.stored.kind == "f" or coding.stored.itemsize < 8:
        return True
    ends = tuple(axis[:1] for axis in whole), tuple(axis[-1:] for axis in whole)
    return any(coding.missing(source.read_region(node.path, end)).any() for end in ends)


class Dated(Decoding):
    def __init__(self, source: Source, node: Node, clock: Clock | None, note: str) -> None:
        super().__init__(source, node, note)
        self._clock = clock

    def dates(self, values: Values) -> list[str] | None:
        return self._clock.texts(values) if self._clock else None


class Physical(Elementwise, Dated):
    def __init__(
        self,
        source: Source,
        node: Node,
        coding: Coding,
        clock: Clock | None,
        units: str,
        note: str,
        may_lack: bool,
    ) -> None:
        done = ["read as unsigned"] * (coding.meant != coding.stored)
        sign = "−" if coding.offset < 0 else "+"
        packing = f"unpacked from {node.dtype} (× {coding.scale:g} {sign} {abs(coding.offset):g})"
        done += [packing] * coding.is_packed + ["missing values are NaN"] * may_lack
        super().__init__(source, node, clock, f"Decoded: {', '.join(done)}. {note}".strip())
        self._coding, self._is_whole = coding, not (may_lack or coding.is_packed)
        self.type = data_type(coding.meant if self._is_whole else coding.real)
        self.units, self.nan_is_missing = units, coding.marks_nan
        self.marks_gaps = may_lack and coding.is_marked

    def missing(self, stored: Values) -> Values | None:
        return None if self._is_whole else self._coding.missing(stored)

    def decode(self, stored: Values) -> Values:
        return (self._coding.unsigned if self._is_whole else self._coding.decoded)(stored)

    def decode_present(self, stored: Values) -> Values:
        return (self._coding.unpacked if self._coding.is_packed else self._coding.unsigned)(stored)

    def encode(self, values: Values) -> Values:
        return values.view(self._coding.stored) if self._is_whole else self._coding.encoded(values)


class Characters(Decoding):
    """Classic netCDF has no strings, only characters along the last dimension."""

    def __init__(self, source: Source, node: Node) -> None:
        super().__init__(source, node, "Decoded: the characters along the last axis are joined.")
        assert node.shape
        self.shape, self._width = node.shape[:-1], node.shape[-1]
        self.type = data_type(np.dtype(f"S{self._width}"))

    def read(self, region: Region) -> Values:
        letters: Any = super().read((*region, range(self._width)))
        joined: Values = np.ascontiguousarray(letters, "S1").view(f"S{self._width}")
        return joined.reshape(regions.shape_of(region))
