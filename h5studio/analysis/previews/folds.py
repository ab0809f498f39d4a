"""Pictures that are stored flat, as rows of 784 or 3,072 numbers."""

import math
import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from h5studio.core.errors import RefusedError

_CHANNELS = (1, 3, 4)
_SIDES = range(8, 2049)
_MOST_OFFERED = 16


class Fold(NamedTuple):
    height: int
    width: int
    channels: int = 1
    are_channels_first: bool = False

    def __str__(self) -> str:
        sides = f"{self.height} × {self.width}"
        if self.channels == 1:
            return sides
        if self.are_channels_first:
            return f"{self.channels} × {sides}, channels first"
        return f"{sides} × {self.channels}, channels last"

    def pictures(self, rows: NDArray[Any]) -> NDArray[Any]:
        """With the channels last, if there are several."""
        if self.are_channels_first:
            return np.moveaxis(rows.reshape(-1, self.channels, self.height, self.width), 1, -1)
        return rows.reshape(-1, self.height, self.width, *[self.channels] * (self.channels > 1))


def folds_of(length: int) -> list[Fold]:
    """The likely shapes of a picture of so many numbers, the squarest first."""
    found = [
        Fold(height, length // (channels * height), channels, is_first)
        for channels in _CHANNELS
        for height in _SIDES[: max(0, 2 * math.isqrt(length) - _SIDES.start + 1)]
        if length % (channels * height) == 0 and length // (channels * height) in _SIDES
        for is_first in (False, True)[: 1 + (channels > 1)]
    ]
    found = [fold for fold in found if _aspect(fold) <= 3]
    return sorted(found, key=lambda fold: (fold.channels == 4, _aspect(fold)))[:_MOST_OFFERED]


def _aspect(fold: Fold) -> float:
    return max(fold.height / fold.width, fold.width / fold.height)


def smoothest(rows: NDArray[Any]) -> Fold:
    """The shape in which neighbouring pixels are most alike. Squares are favoured."""
    rows = np.nan_to_num(rows.astype(np.float64), posinf=0, neginf=0)

    def roughness(fold: Fold) -> float:
        pictures = fold.pictures(rows)
        steps = sum(float(np.abs(np.diff(pictures, axis=axis)).mean()) for axis in (1, 2))
        return steps * (1 if fold.height == fold.width else 1.15) * (1 + (fold.channels == 4))

    with np.errstate(all="ignore"):
        return min(folds_of(rows.shape[1]), key=roughness)


def typed_fold(text: str, length: int) -> Fold:
    """From `28 x 28`, `3, 32, 32` or `(32, 32, 3)`."""
    sizes = [int(word) for word in re.findall("[0-9]{1,9}", text)]
    if math.prod(sizes) == length:
        if len(sizes) == 2:
            return Fold(sizes[0], sizes[1])
        if len(sizes) == 3 and sizes[2] in _CHANNELS and "first" not in text:
            return Fold(sizes[0], sizes[1], sizes[2])
        if len(sizes) == 3 and sizes[0] in _CHANNELS:
            return Fold(sizes[1], sizes[2], sizes[0], sizes[0] > 1)
    raise RefusedError(
        f'"{text}" is not the shape of a picture of {length:,} numbers',
        advice="Write height × width, with 3 or 4 channels before or after them",
    )
