"""The real values that a quantized kernel's integers stand for."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core import regions
from h5studio.core.errors import RefusedError
from h5studio.core.numpy_types import named_type
from h5studio.core.records import Node, Shape
from h5studio.core.regions import Region
from h5studio.core.scaling import RULE
from h5studio.core.source import Source, SourceView
from h5studio.models import Layer, Weight, known_model

_MOST_SCALES = 1 << 24


@dataclass(frozen=True, slots=True)
class Scaled:
    """One stored value for each real one."""

    shape: Shape
    rule: str
    path: str
    factors: NDArray[np.float32]  # broadcast to the shape
    divides: bool

    def read(self, source: Source, region: Region) -> NDArray[np.float32]:
        stored = source.read_region(self.path, region).astype(np.float32)
        factors = self.factors[regions.as_slices(region)]
        with np.errstate(all="ignore"):
            return stored / factors if self.divides else stored * factors


@dataclass(frozen=True, slots=True)
class Packed:
    """Keras's int4: two columns to a byte, with a scale and a zero for each group of inputs."""

    shape: Shape
    rule: str
    path: str
    scales: NDArray[np.float32]
    zeros: NDArray[np.float32]
    groups: NDArray[np.intp]
    groups_rows: bool

    def read(self, source: Source, region: Region) -> NDArray[np.float32]:
        down, across = region
        rows, columns = np.array(down, np.intp), np.array(across, np.intp)
        holding = range(across[0] // 2, across[-1] // 2 + 1) if across else range(0)
        pairs = source.read_region(self.path, (down, holding)).view(np.uint8)
        nibbles = (
            pairs[:, columns // 2 - holding.start] >> (4 * (columns % 2)).astype(np.uint8) & 15
        )
        at = (
            np.ix_(self.groups[rows], columns)
            if self.groups_rows
            else np.ix_(rows, self.groups[columns])
        )
        real: NDArray[np.float32] = (
            (nibbles ^ 8).astype(np.float32) - 8 - self.zeros[at]
        ) * self.scales[at]
        return real


class RealValues(SourceView):
    """Tensors that come with a `Scaling` read as float32."""

    def node(self, path: str, *, follow: bool = True) -> Node:
        node = self.source.node(path, follow=follow)
        return replace(node, type=named_type("float32")) if self.source.scaling(path) else node

    def read_region(self, path: str, region: Region) -> NDArray[Any]:
        stored, scaling = self.source.read_region(path, region), self.source.scaling(path)
        return scaling.real(stored, region) if scaling else stored


@dataclass(frozen=True, slots=True)
class Stated:
    """The format itself says what the integers stand for."""

    shape: Shape
    path: str
    rule: str = RULE

    def read(self, source: Source, region: Region) -> NDArray[np.float32]:
        return RealValues(source).read_region(self.path, region)


def dequantized(source: Source, path: str) -> Scaled | Packed | Stated:
    """Refuses a scheme that it does not know for sure."""
    if source.scaling(path):
        return Stated(source.dataset(path).shape or (), path)
    model = known_model(source)
    layer, kernel = model.layer_of(path), model.weight_at(path)
    found = _scheme(source, layer, kernel) if layer and kernel else None
    if found is None:
        raise RefusedError(
            "its real values are unknown: it has no scale, or is quantized in a way not read here",
            file=source.file,
            path=path,
            advice="The Heatmap and Table show it as stored",
        )
    return found


def _scheme(source: Source, layer: Layer, kernel: Weight) -> Scaled | Packed | None:
    parts = {weight.role: weight for weight in layer.weights if weight.count <= _MOST_SCALES}
    scale = parts.get(f"{kernel.role}_scale")
    zero = next((part for role, part in parts.items() if "zero" in role), None)
    if scale is None or not scale.count or not scale.type.is_real:
        return None
    scales = np.asarray(source.read(scale.path), np.float32)
    if kernel.base_role == "weight":  # PyTorch's names; outputs come first
        by_row = scales.reshape(-1, *[1] * (len(kernel.shape) - 1))
        return None if zero else _scaled(kernel, by_row, divides=False)
    if zero:
        return _packed(source, kernel, scales, zero, parts.get("g_idx"))
    if "int4" in str(layer.options.get("dtype")) or not _outputs_come_last(layer):
        return None
    if kernel.base_role == "embeddings":
        return _scaled(kernel, scales.reshape(-1, 1), divides=True)
    while scales.ndim and scales.shape[0] == 1:
        scales = scales[0]
    return _scaled(kernel, scales, divides=True)


def _outputs_come_last(layer: Layer) -> bool:
    """EinsumDense keeps its scales in the order of its output, which may not be the kernel's."""
    inputs, _, output = str(layer.options.get("equation") or "").partition("->")
    kernel = inputs.partition(",")[2]
    shared = "".join(letter for letter in kernel if letter in output)
    return kernel.endswith(shared) and output.endswith(shared)


def _scaled(kernel: Weight, scales: NDArray[np.float32], *, divides: bool) -> Scaled | None:
    try:
        factors = np.broadcast_to(scales, kernel.shape)
    except ValueError:
        return None
    rule = f"stored {'÷' if divides else '×'} {kernel.base_role}_scale"
    return Scaled(kernel.shape, rule, kernel.path, factors, divides)


def _packed(
    source: Source, kernel: Weight, scales: NDArray[np.float32], zero: Weight, index: Weight | None
) -> Packed | None:
    if (
        not index
        or zero.shape != scales.shape
        or [scales.ndim, len(kernel.shape), len(index.shape)] != [2, 2, 1]
    ):
        return None
    groups = np.nan_to_num(source.read(index.path), nan=-1, posinf=-1, neginf=-1).astype(np.intp)
    groups_rows = kernel.base_role != "embeddings"
    shape = (len(groups), scales.shape[1]) if groups_rows else (scales.shape[0], len(groups))
    is_known = (groups >= 0) & (groups < scales.shape[0 if groups_rows else 1])
    if (
        kernel.shape != (shape[0], -(-shape[1] // 2))
        or kernel.type.name != "int8"
        or not is_known.all()
    ):
        return None
    rule = f"(stored − {kernel.base_role}_zero) × {kernel.base_role}_scale, two values to a byte"
    zeros = np.asarray(source.read(zero.path), np.float32)
    return Packed(shape, rule, kernel.path, scales, zeros, groups, groups_rows)
