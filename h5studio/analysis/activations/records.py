"""What the window is told about a model that has run."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from h5studio.models.running.scores import Score

FULL, BROKEN = 126, 127  # in `Activation.tiles`: the largest magnitude, and NaN or infinity
MOST_CLASSES = 1024  # in a confusion matrix

Use = tuple[str, int]  # a layer's name, and which of its calls


@dataclass(frozen=True)
class Feed:
    """The datasets that a model is run on, and which of its outputs the labels are for."""

    inputs: tuple[str, ...]
    labels: str = ""
    output: int = 0


@dataclass(frozen=True)
class Offer:
    """What there is to choose from. An entry is a title and a path."""

    inputs: tuple[tuple[str, list[tuple[str, str]]], ...]  # each by its name
    labels: list[tuple[str, str]]
    feed: Feed  # the likeliest


@dataclass(frozen=True)
class Activation:
    """One tensor for one row. The figures count every value; the tiles may be reduced."""

    shape: tuple[int, ...]
    rms: float
    least: float
    most: float
    zeros: float  # their share
    tiles: NDArray[np.int8]  # tile, y and x; from -FULL to FULL
    ranges: NDArray[np.float64]  # the least and the most of each tile
    noun: str  # what a tile stands for
    remark: str = ""  # what the tiles leave out

    @property
    def has_maps(self) -> bool:
        return self.noun == "feature map"


class Guess(NamedTuple):
    name: str
    value: float
    is_label: bool


@dataclass(frozen=True)
class RowRun:
    row: int
    rows: int
    inputs: dict[str, Activation]
    picture: NDArray[np.uint8] | None  # the first input, if it is an image
    layers: dict[Use, Activation]  # none for ONNX
    outputs: list[str]
    output: Activation
    ending: Use | None  # that gives the output
    guesses: list[Guess]  # the largest outputs
    are_shares: bool  # they are probabilities
    label: str
    notes: tuple[str, ...]
    is_quick: bool  # another row would not keep other questions waiting


class Mistake(NamedTuple):
    row: int
    loss: float
    label: str
    answer: str


class Silence(NamedTuple):
    """The units of a rectifying layer that were never above zero."""

    units: NDArray[np.intp]
    total: int


@dataclass(frozen=True)
class Confusion:
    names: list[str]  # of the classes that occur, as a label or as an answer
    counts: NDArray[np.int64]  # by label, and then by answer


@dataclass(frozen=True)
class Census:
    """Of the first `seen` rows."""

    seen: int
    rows: int
    silent: dict[Use, Silence] | None  # None where the layers cannot be looked into
    score: "Score | None" = None
    confusion: Confusion | None = None
    mistakes: tuple[Mistake, ...] = ()  # the worst first
    unfinished: int = 0  # rows with an output that is NaN or infinite

    @property
    def extent(self) -> str:
        if self.seen == self.rows:
            return f"all {self.rows:,} rows" if self.rows > 1 else "the one row"
        return f"the first {self.seen:,} of {self.rows:,} rows"

    @property
    def verdict(self) -> str:
        if not (score := self.score):
            return f"Ran {self.extent}. Choose labels for a score."
        if self.unfinished:
            return f"NaN or infinite outputs in {self.unfinished:,} of {self.extent}."
        loss = f"{score.loss_name} {score.loss:.4g}"
        if score.accuracy is None:
            error = f"mean absolute error {score.mean_absolute_error:.4g}"
            return f"{loss.capitalize()}, {error}, on {self.extent}."
        return f"Accuracy {score.accuracy:.2%}, {loss}, on {self.extent}."
