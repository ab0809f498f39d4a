"""An embedding's rows: their words, norms, nearest neighbours and a flat map."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from h5studio.analysis.describe import describe
from h5studio.analysis.matrices import Lengths, Matrix, is_packed, lengths_of, norms_along
from h5studio.core import progress, regions
from h5studio.core.errors import ReadError, RefusedError
from h5studio.core.source import Source
from h5studio.models import known_model
from h5studio.models.anatomy import weights_within
from h5studio.models.anatomy.words import words_of

NEAREST = 30
_MOST_POINTS, _MOST_SAMPLED, _WIDEST = 3000, 1 << 21, 1 << 16
_WORD_STARTS = ("Ġ", "▁")  # how tokenizers write the space before a word


@dataclass(frozen=True, slots=True)
class Row:
    number: int
    word: str
    norm: float
    place: tuple[float, float]  # on the map
    cosine: float | None = None


@dataclass(frozen=True, slots=True)
class Projection:
    """Onto the first two principal components."""

    mean: NDArray[np.float64]
    axes: NDArray[np.float64]  # dimensions × 2
    shares: tuple[float, ...]  # of the variance

    def places(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        with np.errstate(all="ignore"):
            return (values - self.mean) @ self.axes


@dataclass(frozen=True, slots=True)
class Embedding:
    path: str
    shape: tuple[int, int]
    norms: Lengths  # of every row
    rows: list[Row]  # evenly spaced, if there are too many. The projection is fitted to these.
    projection: Projection
    words: int  # how many rows have one
    note: str = ""


def _table(source: Source, path: str) -> Matrix:
    found = describe(source, path)
    matrix = Matrix(source, found, real=is_packed(found))
    if matrix.shape[1] > _WIDEST:
        raise matrix.refusal(f"the limit for an embedding is {_WIDEST:,} dimensions")
    return matrix


def _blocks(matrix: Matrix, label: str) -> Iterator[tuple[int, NDArray[np.float64]]]:
    rows, width = matrix.shape
    step = max(1, regions.BLOCK_BYTES // (8 * width))
    progress.begin(label, rows, "rows")
    for start in range(0, rows, step):
        values = matrix.read((range(start, min(rows, start + step)), range(width)))
        yield start, values
        progress.advance(len(values))


def _words(source: Source, path: str) -> tuple[Sequence[str], str]:
    try:
        return words_of(source, known_model(source), path), ""
    except ReadError as error:
        return (), f"The vocabulary cannot be read: {error.explanation}"


def _rows(
    numbers: Sequence[int], values: NDArray[np.float64], words: Sequence[str], onto: Projection
) -> list[Row]:
    with np.errstate(all="ignore"):
        norms = norms_along(values, 1).tolist()
    return [
        Row(number, words[number] if number < len(words) else "", norm, (x, y))
        for number, norm, (x, y) in zip(numbers, norms, onto.places(values).tolist(), strict=True)
    ]


def survey_embedding(source: Source, places: Sequence[str]) -> Embedding:
    """Of the largest matrix at or below `places`."""
    held = (x for x in weights_within(known_model(source), places) if len(x.shape) == 2)
    largest = max(held, key=lambda weight: weight.count, default=None)
    path = largest.path if largest else places[0]
    matrix = _table(source, path)
    count, width = matrix.shape
    step = -(-count // min(_MOST_POINTS, _MOST_SAMPLED // width))
    norms, taken = np.empty(count), []
    for start, values in _blocks(matrix, "Measuring the rows"):
        with np.errstate(all="ignore"):
            norms[start : start + len(values)] = norms_along(values, 1)
        taken.append(values[-start % step :: step].copy())
    sample = np.concatenate(taken)
    projection = _principal(sample[np.isfinite(sample).all(axis=1)])
    words, note = _words(source, path)
    rows = _rows(range(0, count, step), sample, words, projection)
    note = note or f"Real values: {matrix.rule}." * bool(matrix.rule)
    return Embedding(path, matrix.shape, lengths_of(norms), rows, projection, len(words), note)


def _principal(sample: NDArray[np.float64]) -> Projection:
    width = sample.shape[1]
    axes, shares = np.zeros((width, 2)), np.zeros(2)
    if not sample.any():
        return Projection(np.zeros(width), axes, (0.0, 0.0))
    scale = np.abs(sample).max()  # so that no square overflows
    centred = sample / scale
    mean = centred.mean(axis=0)
    centred -= mean
    is_tall = len(sample) >= width
    variances, vectors = np.linalg.eigh(centred.T @ centred if is_tall else centred @ centred.T)
    for place, variance in enumerate(variances[::-1][:2]):
        if variance > 1e-12 * variances[-1]:
            axis = vectors[:, -1 - place] if is_tall else centred.T @ vectors[:, -1 - place]
            axes[:, place] = axis / np.linalg.norm(axis) * np.sign(axis[np.abs(axis).argmax()])
            shares[place] = variance / variances.sum()
    return Projection(mean * scale, axes, tuple(shares.tolist()))


def nearest_rows(source: Source, path: str, wanted: str | int, onto: Projection) -> list[Row]:
    """The row of a word or number, then the nearest by cosine among all rows."""
    matrix, words = _table(source, path), _words(source, path)[0]
    count, width = matrix.shape
    number = wanted if isinstance(wanted, int) else _number_of(wanted, words)
    if not 0 <= number < count:
        advice = f"Type {'a word, or # and ' * bool(words)}a number from 0 to {count - 1:,}"
        raise RefusedError(f"there is no row for “{wanted}”", advice=advice)

    def row_at(at: int) -> NDArray[np.float64]:
        return matrix.read((range(at, at + 1), range(width)))

    cosines = np.empty(count)
    with np.errstate(all="ignore"):
        direction = row_at(number)[0] / norms_along(row_at(number), 1)[0]
        for start, values in _blocks(matrix, "Comparing the rows"):
            cosines[start : start + len(values)] = values @ direction / norms_along(values, 1)
    order = np.argsort(-cosines, kind="stable")[: NEAREST + 1].tolist()
    numbers = [number, *[at for at in order if at != number and np.isfinite(cosines[at])][:NEAREST]]
    rows = _rows(numbers, np.concatenate([*map(row_at, numbers)]), words, onto)
    return [Row(x.number, x.word, x.norm, x.place, float(cosines[x.number])) for x in rows]


def _number_of(text: str, words: Sequence[str]) -> int:
    bare = text.strip()
    marks = (*_WORD_STARTS, "") if text.startswith(" ") else ("", *_WORD_STARTS)
    digits = bare.removeprefix("#").replace(",", "")
    is_number = digits.isdecimal() and len(digits) < 19
    if not (is_number and bare.startswith("#")):
        for spelling in (mark + word for word in (bare, bare.lower()) for mark in marks):
            if spelling in words:
                return words.index(spelling)
    return int(digits) if is_number and (not words or bare.startswith("#")) else -1
