"""Quantized tensors whose format states their scale and zero point."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from h5studio.conventions.convention import Convention
from h5studio.conventions.decoding import Decoding
from h5studio.core.records import Node
from h5studio.core.regions import Region
from h5studio.core.source import Source

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from h5studio.core.scaling import Scaling


class Scaled(Convention):
    def decode(self, node: Node) -> Decoding | None:
        scaling = self.source.scaling(node.path) if node.is_dataset and not node.problem else None
        return _RealValues(self.source, node, scaling) if scaling else None


class _RealValues(Decoding):
    def __init__(self, source: Source, node: Node, scaling: Scaling) -> None:
        from h5studio.core.numpy_types import named_type
        from h5studio.core.scaling import RULE

        super().__init__(source, node, f"Real values of quantized {node.dtype}: {RULE}.")
        self.type, self._scaling = named_type("float32"), scaling

    def read(self, region: Region) -> NDArray[Any]:
        return self._scaling.real(super().read(region), region)
