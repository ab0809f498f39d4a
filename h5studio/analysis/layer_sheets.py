"""The weights of one layer side by side, with figures for each gate or head."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from h5studio.analysis.describe import describe
from h5studio.analysis.matrices import Matrix, is_packed
from h5studio.core import progress, regions
from h5studio.core.errors import ReadError, RefusedError
from h5studio.core.source import Source
from h5studio.models import known_model
from h5studio.models.anatomy import Anatomy, Sort, anatomy_of, owner_of, weights_within
from h5studio.models.anatomy.records import Part, Sheet

MOST_SHEETS = 24
_PICTURE_SIDE, _CURVE_POINTS, _MOST_CURVES = 768, 1 << 14, 2
_USES = ("query", "key", "value", "output")


@dataclass(frozen=True, slots=True)
class Figures:
    """Of every value of a part. Both are NaN if one of those is."""

    mean: float
    rms: float


@dataclass(frozen=True, slots=True)
class Drawn:
    sheet: Sheet  # its parts are counted as they lie in the picture
    values: NDArray[np.float64]
    spans: tuple[range, range]  # the rows and columns that were taken
    figures: dict[str, Figures]  # by part; the whole has an empty name
    problem: str = ""
    rule: str = ""  # how real values were made from quantized ones

    @property
    def is_sampled(self) -> bool:
        return any(span.step > 1 for span in self.spans)


@dataclass(frozen=True, slots=True)
class LayerSheets:
    sort: Sort
    sheets: tuple[Drawn, ...]
    parts: tuple[str, ...]  # all that can be chosen
    notes: tuple[str, ...]
    lacks_heads: bool


def read_sheets(
    source: Source, places: Collection[str], heads: int = 0, part: str = ""
) -> LayerSheets:
    """The weights at or below `places`. With a `part`, only that gate or head of each."""
    found = _anatomy_within(source, places, heads)
    sheets, notes = list(found.sheets[:MOST_SHEETS]), list(found.notes)
    if len(found.sheets) > MOST_SHEETS:
        notes.append(f"Only the first {MOST_SHEETS} of {len(found.sheets):,} weights are shown.")
    names = [each.name for each in max((sheet.parts for sheet in sheets), key=len, default=())]
    if part in names:
        sheets = [_only(sheet, names.index(part), len(names)) for sheet in sheets if sheet.parts]
    progress.begin("Reading the layer", len(sheets), "weights")
    drawn = tuple(_drawn_or_not(source, sheet) for sheet in sheets)
    return LayerSheets(found.sort, drawn, tuple(names), tuple(notes), found.lacks_heads)


def _anatomy_within(source: Source, places: Collection[str], heads: int) -> Anatomy:
    model = known_model(source)
    held = dict.fromkeys(weight.path for weight in weights_within(model, places))
    layers = {x.name: x for path in [*held][: 4 * MOST_SHEETS] if (x := owner_of(model, path))}
    found = [anatomy_of(model, layer, heads) for layer in layers.values()]
    sheets = []
    for layer, each in zip(layers.values(), found, strict=True):
        is_clear = len(found) == 1 or each.sort is Sort.ATTENTION
        prefix = "" if is_clear else f"{layer.name.rpartition('.')[2]} "
        sheets += [replace(x, title=prefix + x.title) for x in each.sheets if x.weight.path in held]
    sort = found[0].sort if len(found) == 1 else Sort.PLAIN
    if attentive := [each for each in found if each.sort is Sort.ATTENTION]:
        sort, found = Sort.ATTENTION, attentive
        places_of = {use: place for place, use in enumerate(_USES)}
        sheets.sort(key=lambda x: (x.is_curves, places_of.get(x.title.split(" ")[0], len(_USES))))
    notes = dict.fromkeys(note for each in found for note in each.notes)
    return Anatomy(sort, tuple(sheets), (*notes,), any(each.lacks_heads for each in found))


def _only(sheet: Sheet, place: int, count: int) -> Sheet:
    """Several query heads may share one head of keys."""
    return replace(sheet, parts=(sheet.parts[place * len(sheet.parts) // count],))


def _drawn_or_not(source: Source, sheet: Sheet) -> Drawn:
    try:
        return _drawn(source, sheet)
    except (ReadError, RefusedError) as error:
        return Drawn(sheet, np.empty((0, 0)), (range(0), range(0)), {}, error.explanation)
    finally:
        progress.advance()


def _drawn(source: Source, sheet: Sheet) -> Drawn:
    if not sheet.weight.type.is_real:
        raise RefusedError(f"values of the type {sheet.weight.type.name} cannot be drawn")
    if not sheet.weight.count:
        raise RefusedError("it has no values")
    found = describe(source, sheet.weight.path)
    matrix = Matrix(source, found, real=is_packed(found), cut=sheet.cut)
    side = sheet.side
    if matrix.rule and math.prod(matrix.shape) != sheet.weight.count:  # several to a byte
        sheet = replace(sheet, parts=())
    parts = sheet.parts or (Part("", range(matrix.shape[side])),)
    is_curves = sheet.is_curves and matrix.shape[0] <= _MOST_CURVES
    most = _CURVE_POINTS if is_curves else _PICTURE_SIDE
    along = np.concatenate([np.arange(each.span.start, each.span.stop) for each in parts])
    indices = [along if axis == side else np.arange(matrix.shape[axis]) for axis in (0, 1)]
    rows, columns = (range(0, len(each), -(-len(each) // most)) for each in indices)
    picks = indices[0][:: rows.step], indices[1][:: columns.step]
    values, sums = _gathered(matrix, side, range(along[0], along[-1] + 1), picks)

    def figures(places: NDArray[np.intp] | range) -> Figures:
        with np.errstate(all="ignore"):
            mean, square = sums[:, places].mean(axis=1) / matrix.shape[1 - side]
        return Figures(float(mean), math.sqrt(square))

    measured = {"": figures(along)} | {each.name: figures(each.span) for each in sheet.parts}
    shown = replace(sheet, parts=_side_by_side(sheet.parts), is_curves=is_curves)
    return Drawn(shown, values, (rows, columns), measured, rule=matrix.rule)


def _gathered(
    matrix: Matrix, side: int, span: range, picks: Sequence[NDArray[np.intp]]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The picked rows and columns; and along one side, the sums of all values and their squares."""
    picture = np.empty([len(each) for each in picks])
    sums = np.zeros((2, matrix.shape[side]))
    region = tuple(span if axis == side else range(matrix.shape[axis]) for axis in (0, 1))
    for block in regions.blocks(region, 8, chunks=matrix.chunks):
        values = matrix.read(block)
        with np.errstate(all="ignore"):
            totals = [values.sum(axis=1 - side), np.square(values).sum(axis=1 - side)]
            sums[:, block[side].start : block[side].stop] += totals
        down, across = (
            slice(*np.searchsorted(each, [run.start, run.stop]))
            for each, run in zip(picks, block, strict=True)
        )
        within = np.ix_(picks[0][down] - block[0].start, picks[1][across] - block[1].start)
        picture[down, across] = values[within]
        progress.advance(0)
    return picture, sums


def _side_by_side(parts: Sequence[Part]) -> tuple[Part, ...]:
    ends = accumulate(len(each.span) for each in parts)
    return tuple(
        Part(each.name, range(end - len(each.span), end))
        for each, end in zip(parts, ends, strict=True)
    )
