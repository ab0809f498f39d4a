"""A tensor of one row as small pictures, within a number of pixels."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.analysis.activations.records import BROKEN, FULL, Activation

_MOST_TILES = 4096
_LARGEST_PICTURE = 256 * 256


def activation_of(values: NDArray[Any], is_channels_first: bool, pixels: int) -> Activation:
    y = np.asarray(values, "f8")
    if not y.size:
        return Activation(y.shape, 0, 0, 0, 0, np.zeros((0, 1, 1), "i1"), np.zeros((0, 2)), "unit")
    remarks = []
    tiles = y if is_channels_first or y.ndim < 2 else np.moveaxis(y, -1, 0)
    if math.prod(tiles.shape[1:]) == 1:
        noun, tiles = "unit", tiles.reshape(-1, 1, 1)
    elif y.ndim == 2:
        noun, tiles = "sequence", tiles[None]
        remarks.append(f"the first axis runs {'down' if is_channels_first else 'across'}")
    else:
        noun = "feature map"
    if len(tiles) > (most := min(_MOST_TILES, pixels)):
        tiles = tiles[:most]
        remarks.append(f"the first {most:,} {noun}s")
    with np.errstate(all="ignore"):
        axes = tuple(range(1, tiles.ndim))
        ranges = np.stack([tiles.min(axes), tiles.max(axes)], 1)
        if tiles.ndim > 3:
            tiles = tiles[(slice(None), *(size // 2 for size in tiles.shape[1:-2]))]
            remarks.append("the middle slice")
        small = _reduced(tiles, pixels // len(tiles))
        remarks += ["reduced"] * (small.shape != tiles.shape)
        remarks += ["each on its own scale"] * (noun == "feature map" and len(tiles) > 1)
        is_finite = np.isfinite(small)
        sizes = np.where(is_finite, np.abs(small), 0)
        scale = sizes.max(None if noun == "unit" else (1, 2), keepdims=True)
        shades = np.where(is_finite, np.rint(small / np.where(scale, scale, 1) * FULL), BROKEN)
        figures = map(float, (np.sqrt(np.square(y).mean()), y.min(), y.max(), (y == 0).mean()))
    rms, least, largest, zeros = figures
    remark = ", ".join(remarks)
    return Activation(
        y.shape, rms, least, largest, zeros, shades.astype("i1"), ranges, noun, remark
    )


def _reduced(tiles: NDArray[np.float64], pixels: int) -> NDArray[np.float64]:
    """The means of blocks, so that each tile has at most so many pixels."""
    step = 1
    while math.prod(-(-size // step) for size in tiles.shape[1:]) > pixels:
        step += 1 + step // 8
    for axis in (1, 2) if step > 1 else ():
        starts = np.arange(0, tiles.shape[axis], step)
        widths = np.diff(starts, append=tiles.shape[axis])
        tiles = np.add.reduceat(tiles, starts, axis) / np.expand_dims(widths, 2 - axis)
    return tiles


def picture_of(values: NDArray[Any]) -> NDArray[np.uint8] | None:
    """An image of one or three channels, stretched from its least value to its largest."""
    if values.ndim != 3 or not {values.shape[0], values.shape[-1]} & {1, 3}:
        return None
    planes = np.moveaxis(values, -1, 0) if values.shape[-1] in (1, 3) else values
    planes = _reduced(np.nan_to_num(planes.astype("f8"), posinf=0, neginf=0), _LARGEST_PICTURE)
    stretched = (planes - planes.min()) / (np.ptp(planes) or 1)
    return np.asarray(np.rint(stretched * 255).transpose(1, 2, 0), np.uint8)
