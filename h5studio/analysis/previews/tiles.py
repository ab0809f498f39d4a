"""The visible part of a matrix or picture, with no more values than a screen can show."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.analysis.previews.pixels import brightness_levels, to_pixels
from h5studio.analysis.previews.rulers import Ruler, read_ruler
from h5studio.analysis.previews.sampling import GLANCE, PATIENCE, Values, at_most
from h5studio.core import progress
from h5studio.core.regions import Region
from h5studio.core.slicing import Slicing
from h5studio.core.source import Source

_SIDE = 1024
_LONGEST_SIDE = 2048  # of a matrix that is narrow the other way


@dataclass(frozen=True)
class Window:
    """A part of a slice that shows the y and x axes, and for a picture the channel axis."""

    slicing: Slicing
    rows: range
    columns: range
    column: str = ""  # of a compound
    levels: tuple[float, float] | None = None  # of a picture: its black and its full brightness


@dataclass(frozen=True)
class Tile:
    values: NDArray[Any]
    rows: range
    columns: range
    rulers: tuple[Ruler | None, Ruler | None]
    finer_cost: int  # of reading all that a screen can show; 0 if this is that
    pixels: NDArray[np.uint8] | None = None  # for a picture
    levels: tuple[float, float] | None = None
    note: str = ""


def read_tile(source: Source, path: str, window: Window, allowance: int = GLANCE) -> Tile:
    """The window in full if that costs no more than `allowance`, else a coarse look at it."""
    dataset = Values.of(source, path)
    finest = finest_region(window)
    is_cheap = dataset.cost(finest) <= allowance
    return _read(dataset, window, finest if is_cheap else dataset.thin(finest, GLANCE))


def refine_tile(source: Source, path: str, window: Window) -> Tile:
    """The window in full, whatever it costs, handing out ever finer looks on the way."""
    dataset = Values.of(source, path)
    finest = finest_region(window)
    stages: list[Region] = []
    budget = PATIENCE
    while budget * 4 < dataset.cost(finest):
        stages.append(dataset.thin(finest, budget))
        budget *= 8
    progress.begin("Refining", sum(map(dataset.cost, [*stages, finest])))
    for region in stages:
        progress.partial(_read(dataset, window, region))
    return _read(dataset, window, finest)


def finest_region(window: Window) -> Region:
    is_narrow = min(len(window.rows), len(window.columns)) <= _SIDE * _SIDE // _LONGEST_SIDE
    side = _LONGEST_SIDE if is_narrow else _SIDE
    return window.slicing.region(at_most(window.rows, side), at_most(window.columns, side))


def _read(dataset: Values, window: Window, region: Region) -> Tile:
    y, x = window.slicing.shown[:2]
    values = window.slicing.arrange(dataset.read_numbers(region, window.column))
    values = np.ascontiguousarray(values)
    finest = finest_region(window)
    pixels, levels, note = None, None, ""
    if values.ndim == 3:
        levels = window.levels or brightness_levels(values, colour=True)
        pixels, note = to_pixels(values, colour=True, levels=levels)
    return Tile(
        values,
        region[y],
        region[x],
        (read_ruler(dataset, y, region[y]), read_ruler(dataset, x, region[x])),
        0 if region == finest else dataset.cost(finest),
        pixels,
        levels,
        note,
    )
