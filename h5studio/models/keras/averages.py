"""The moving averages of `use_ema`, which Keras keeps among the optimizer's other state."""

import json

import numpy as np
from numpy.typing import NDArray

from h5studio.core.source import Source
from h5studio.core.text import natural_key
from h5studio.models.records import Layout, Model, Weight

AVERAGES_DROPPED = (
    "The optimizer was set to use_ema, and Keras loads its moving averages only with its other "
    "state, so they are dropped too. Unless fit() had finished, call the optimizer's "
    "finalize_variable_values and save again."
)
_SIDE = 32  # of the corner that is compared
_NEAR = 0.5


def keeps_averages(source: Source, model: Model) -> bool:
    """A file of weights does not say, but the averages come first and lie near their weights.

    Once `fit` has finished they equal the weights, and nothing is lost with them.
    """
    if not (model.layout.is_keras and model.optimizer):
        return False
    settings = json.dumps(model.documents)
    if '"use_ema": ' in settings or model.layout is not Layout.V3:
        return '"use_ema": true' in settings
    slots = (slot for slot in model.optimizer if slot.count > 1 and slot.type.is_real)
    first = min(slots, key=lambda slot: natural_key(slot.path), default=None)
    if first is None or first.problem:
        return False

    def corner(weight: Weight) -> NDArray[np.float64]:
        region = tuple(range(min(_SIDE, length)) for length in weight.shape)
        return source.read_region(weight.path, region).astype("f8")

    average = corner(first)
    alike = (w for w in model.weights if w.shape == first.shape and w.is_averageable)
    with np.errstate(all="ignore"):
        return any(
            0 < np.linalg.norm(values - average) < _NEAR * np.linalg.norm(values)
            for values in (corner(weight) for weight in alike if not weight.problem)
        )
