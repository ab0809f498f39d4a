"""The order of a Keras 2 file's layers: taken from a like model, or proposed from their shapes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from h5studio.core.records import Shape
from h5studio.core.text import natural_key, shape_text

_SEARCH_STEPS = 200_000


@dataclass(frozen=True, slots=True)
class LayerGroup:
    name: str
    weights: tuple[tuple[str, Shape], ...]  # role and shape, in the order in which Keras loads them

    @property
    def shapes(self) -> tuple[Shape, ...]:
        return tuple(shape for _, shape in self.weights)

    @property
    def description(self) -> str:
        shown = [f"{role} {shape_text(shape)}" for role, shape in self.weights[:3]]
        return ", ".join(shown + ["…"] * (len(self.weights) > 3))


def counterparts(model: Sequence[LayerGroup], found: Sequence[LayerGroup]) -> dict[str, str]:
    """For the layers of `model`, the names of those `found` that play the same part.

    Keras numbers layers as they are made, so `dense_3, dense_4` of a second fold are `dense,
    dense_1` of the first. Equal names mean nothing there: `dense_1, dense_2` overlaps both.
    """
    matches: dict[str, str] = {}
    families = _families(found)
    for stem, wanted in _families(model).items():
        present = families.get(stem, [])
        if len(present) == len(wanted):
            matches.update(zip(wanted, present, strict=True))
        elif set(present) <= set(wanted) or set(wanted) <= set(present):
            matches.update((name, name) for name in wanted if name in present)
    return matches


def _families(layers: Sequence[LayerGroup]) -> dict[str, list[str]]:
    families: dict[str, list[str]] = {}
    for name in sorted((layer.name for layer in layers), key=_by_number):
        families.setdefault(_split(name)[0], []).append(name)
    return families


def _split(name: str) -> tuple[str, int]:
    match = re.fullmatch(r"(?s)(.+)_([0-9]{1,9})", name)
    return (match[1], int(match[2])) if match else (name, 0)


def _by_number(name: str) -> tuple[int, tuple[str, str]]:
    return _split(name)[1], natural_key(name)


@dataclass(frozen=True, slots=True)
class _Widths:
    takes: int | None
    gives: int | None
    stage: int  # embeddings come before convolutions, and those before dense layers
    flattens: bool = False  # it may take a multiple of what came before


def _widths(layer: LayerGroup) -> _Widths:
    roles = dict(reversed(layer.weights))
    role, shape = layer.weights[0]
    if len(roles) < len(layer.weights) or not shape:
        return _Widths(None, None, 2)
    if role == "embeddings":
        return _Widths(None, shape[-1], 0)
    if len(shape) == 1:
        return _Widths(shape[0], shape[0], 1)
    if recurrent := roles.get("recurrent_kernel"):
        return _Widths(shape[-2], recurrent[0], 3)
    if pointwise := roles.get("pointwise_kernel"):
        return _Widths(shape[-2], pointwise[-1], 2)
    if "depthwise" in role or "depthwise" in layer.name:
        return _Widths(shape[-2], shape[-2] * shape[-1], 2)
    is_dense = len(shape) == 2
    return _Widths(shape[-2], shape[-1], 4 if is_dense else 2, flattens=is_dense)


def propose(layers: Sequence[LayerGroup]) -> list[LayerGroup]:
    """An order in which each layer takes what the last gives, if there is one; else by number."""
    widths = {layer.name: _widths(layer) for layer in layers}
    ranked = sorted(layers, key=lambda layer: (widths[layer.name].stage, _by_number(layer.name)))
    # A normalisation layer is tried first everywhere but at the start.
    starts = sorted(ranked, key=lambda layer: widths[layer.name].stage == 1)
    chain: list[LayerGroup] = []
    options, steps = [iter(starts)], 0
    while options and len(chain) < len(layers) and steps < _SEARCH_STEPS:
        layer = next(options[-1], None)
        steps += 1
        if layer is None:
            options.pop()
            del chain[-1:]
        elif not chain or _follows(widths[layer.name], widths[chain[-1].name]):
            chain.append(layer)
            used = {link.name for link in chain}
            options.append(iter([other for other in ranked if other.name not in used]))
            steps += len(ranked) // 8
    return chain if len(chain) == len(layers) else sorted(layers, key=lambda x: _by_number(x.name))


def _follows(layer: _Widths, before: _Widths) -> bool:
    if layer.stage == before.stage == 1:
        return False
    if not layer.takes or not before.gives:
        return True
    may_flatten = layer.flattens and not before.flattens
    return layer.takes % before.gives == 0 if may_flatten else layer.takes == before.gives
