"""Comparing an exported model with its original, whose tensors it renamed, moved or quantized."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core.computation import Counterpart
from h5studio.core.records import Node, Shape
from h5studio.core.regions import Region
from h5studio.core.source import Source, SourceView
from h5studio.models import Model
from h5studio.models.quantized import RealValues


def exported_pairs(exported: Source, ours: Model, theirs: Model) -> dict[str, str]:
    """For each weight that only the exported model has, the one that it was made from."""
    found: dict[str, str] = {}
    taken = set[str]()
    for path, origin in exported.counterparts().items():
        weight = ours.weight_at(path)
        originals = (theirs.weight_at(name) for name in origin.paths if not ours.weight_at(name))
        original = next(filter(None, originals), None)
        if (
            weight
            and original
            and not theirs.weight_at(path)
            and original.path not in taken
            and _fits(origin, weight.shape, original.shape)
        ):
            found[path] = original.path
            taken.add(original.path)
    return found


def is_quantized(source: Source, node: Node) -> bool:
    in_blocks = node.type and node.type.packed_bits
    return bool(in_blocks or source.scaling(node.path))


def _fits(origin: Counterpart, shape: Shape, original: Shape) -> bool:
    if origin.is_transposed:
        return len(shape) == 2 and shape == original[::-1]
    return not origin.heads or (shape == original != () and shape[0] % (2 * origin.heads) == 0)


def comparable(first: Source, ours: str, second: Source, theirs: str) -> tuple[Source, Source]:
    """Sources that give real values for these two tensors, both arranged as in the first."""
    a, b = (RealValues(x) if x.scaling(at) else x for x, at in ((first, ours), (second, theirs)))
    for exported, path, other in ((first, ours, theirs), (second, theirs, ours)):
        origin = exported.counterparts().get(path) if ours != theirs else None
        if origin and other in origin.paths and (origin.is_transposed or origin.heads):
            return a, _Rearranged(b, origin, is_undone=exported is second)
    return a, b


class _Rearranged(SourceView):
    """For one tensor only. Moves its values as the exporter did, or moves them back."""

    def __init__(self, source: Source, origin: Counterpart, *, is_undone: bool) -> None:
        super().__init__(source)
        self._origin, self._is_undone = origin, is_undone

    def node(self, path: str, *, follow: bool = True) -> Node:
        node = self.source.node(path, follow=follow)
        is_turned = self._origin.is_transposed and node.shape
        return replace(node, shape=node.shape[::-1]) if is_turned and node.shape else node

    def read_region(self, path: str, region: Region) -> NDArray[Any]:
        if self._origin.is_transposed:
            return np.ascontiguousarray(self.source.read_region(path, region[::-1]).T)
        if not region[0]:
            return self.source.read_region(path, region)
        size = (self.node(path).shape or (0,))[0] // self._origin.heads
        head, row = np.divmod(np.array(region[0]), size)
        half = size // 2
        within = row % half * 2 + row // half if self._is_undone else row % 2 * half + row // 2
        rows = head * size + within
        parts = []
        for own in np.split(rows, np.flatnonzero(np.diff(head)) + 1):
            around = range(int(own.min()), int(own.max()) + 1)
            parts.append(self.source.read_region(path, (around, *region[1:]))[own - around.start])
        return np.concatenate(parts)
