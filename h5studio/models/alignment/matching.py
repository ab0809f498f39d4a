"""Weight matching: the order of each fold's units that agrees best with the other folds."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core import progress
from h5studio.core.errors import RefusedError
from h5studio.core.sizes import format_size
from h5studio.core.source import Source
from h5studio.models.alignment.architecture import WITHOUT_ALIGN
from h5studio.models.alignment.wiring import Axis, Order, Wiring, moved, stored_path
from h5studio.models.pairing import Row
from h5studio.models.records import Weight

MAX_LAYER_BYTES = 8 << 30  # of all folds' weights around one layer, as float32
_OPENING = 3  # rounds of matching to one fold
_ROUNDS = 10  # of matching each fold to the rest
_MOST_STARTS = 4
_SCORED_ROWS = 256
_SMALL_VALUES = 1_000_000
# Statistics of the data are not learned, and their sizes would swamp the weights that are.
_STATISTICS = ("moving_mean", "moving_variance", "mean", "variance")


def check_size(wiring: Wiring, sources: Sequence[Source]) -> None:
    for place, units in enumerate(wiring.units):
        size = 4 * len(sources) * sum(a.weight.count for a in wiring.axes if a.units == place)
        if size > MAX_LAYER_BYTES:
            raise RefusedError(
                f"the layer {units.layers[0]} needs {format_size(size)} "
                f"to align; the limit is {format_size(MAX_LAYER_BYTES)}",
                file=sources[0].file,
                advice=WITHOUT_ALIGN,
            )


def match(
    sources: Sequence[Source],
    rows: Mapping[str, Row],
    wiring: Wiring,
    settled: Sequence[Mapping[int, Order]] = (),
) -> list[list[Order]]:
    """For each fold and each set of units, the new order. Those `settled` by data are kept.

    The search ends in a local optimum, so for a small model it starts from several folds in turn.
    """
    is_small = sum(axis.weight.count for axis in wiring.axes) * len(sources) <= _SMALL_VALUES
    anchors = range(min(len(sources), _MOST_STARTS) if is_small and len(sources) > 2 else 1)
    searches = [_Search(sources, rows, wiring, settled) for _ in anchors]
    steps = len(searches[0].places) * len(sources)
    progress.begin("Aligning the folds", len(anchors) * (_OPENING + _ROUNDS) * steps, "steps")
    for anchor, search in enumerate(searches):
        for rounds, toward in ((_OPENING, anchor), (_ROUNDS, None)):
            while rounds:
                rounds -= 1
                if not search.improve(toward):
                    break
            progress.advance(rounds * steps)
    return max(searches, key=lambda search: search.agreement).orders


class _Search:
    def __init__(
        self,
        sources: Sequence[Source],
        rows: Mapping[str, Row],
        wiring: Wiring,
        settled: Sequence[Mapping[int, Order]],
    ) -> None:
        self._sources, self._rows, self._wiring = sources, rows, wiring
        self.orders = [
            [known.get(place, np.arange(units.count)) for place, units in enumerate(wiring.units)]
            for known in settled or [{}] * len(sources)
        ]
        self.places = [at for at in range(len(wiring.units)) if not (settled and at in settled[0])]
        self.agreement = 0.0  # the squared size of the folds' sum, which matching raises

    def improve(self, anchor: int | None) -> bool:
        """Match each fold, layer by layer, to the fold `anchor`, or else to all the others."""
        has_improved, self.agreement = False, 0.0
        for place in self.places:
            described = [self._describe(fold, place) for fold in range(len(self._sources))]
            total = np.zeros_like(described[0])
            for units, own in zip(described, self.orders, strict=True):
                total += units[own[place]]
            for fold, (units, own) in enumerate(zip(described, self.orders, strict=True)):
                total -= units[own[place]]
                if fold != anchor:
                    goal = total if anchor is None else described[anchor]
                    if (better := _better(goal, units, own[place])) is not None:
                        own[place], has_improved = better, True
                total += units[own[place]]
                progress.advance()
            self.agreement += float(np.linalg.norm(total)) ** 2
        return has_improved

    def _read(self, fold: int, weight: Weight, skip: Axis | None = None) -> NDArray[np.float32]:
        """With the units in their present order, except along `skip`."""
        stored = self._sources[fold].read(self._rows[stored_path(weight)][fold].path)
        with np.errstate(all="ignore"):
            values = stored.astype(np.float32, copy=False)
        return moved(values, [*self._wiring.moves(weight, self.orders[fold], skip).items()])

    def _describe(self, fold: int, place: int) -> NDArray[np.float32]:
        """One line for each unit: its incoming weights, bias, scales and outgoing weights."""
        units, parts = self._wiring.units[place], []
        axes = [axis for axis in self._wiring.axes if axis.units == place]
        own = {stored_path(axis.weight): axis for axis in axes}
        for at, pair in enumerate(units.circuits):
            first, second = (self._read(fold, w, own[stored_path(w)]) for w in pair)
            parts.append(_circuit(first, second, units.count, is_output=bool(at % 2)))
        for axis in () if parts else axes:
            if axis.weight.base_role not in _STATISTICS:
                parts.append(by_unit(self._read(fold, axis.weight, axis), axis))
        joined = np.concatenate(parts or [np.zeros((units.count, 1), np.float32)], axis=1)
        # Neither a NaN nor a diverged fold may break the assignment.
        np.nan_to_num(joined, copy=False, posinf=0, neginf=0)
        return np.clip(joined, -1e9, 1e9, out=joined)


def _circuit(first: NDArray[Any], second: NDArray[Any], count: int, *, is_output: bool) -> Any:
    """For each head, queries times keys, or values times outputs."""
    first = first.swapaxes(0, 1)
    second = second if is_output else second.transpose(1, 2, 0)
    first, second = (x.reshape(count, -1, *x.shape[1:]) for x in (first, second))
    return (first @ second).reshape(count, -1)


def assign(scores: NDArray[np.float32]) -> tuple[Order, Order]:
    """A wide layer takes many seconds, so it is solved in a thread while this one shows life."""
    from scipy.optimize import linear_sum_assignment

    with ThreadPoolExecutor(1) as pool:
        solving = pool.submit(linear_sum_assignment, scores, maximize=True)
        while not wait([solving], 0.25).done:
            progress.advance(0)
    slots, order = solving.result()
    return slots, order


def _better(goal: NDArray[np.float32], units: NDArray[np.float32], old: Order) -> Order | None:
    scores = np.empty((len(units), len(units)), np.float32)
    for start in range(0, len(units), _SCORED_ROWS):
        rows = slice(start, start + _SCORED_ROWS)
        np.matmul(goal[rows], units.T, out=scores[rows])
        progress.advance(0)
    slots, new = assign(scores)
    before, after = (scores[slots, order].sum(dtype=float) for order in (old, new))
    return new if after - before > 1e-6 * abs(before) else None


def by_unit(values: NDArray[Any], axis: Axis) -> NDArray[Any]:
    merged = values.reshape(*values.shape[: axis.axis], axis.length, -1)
    return np.moveaxis(merged, axis.axis, 0)[axis.places].reshape(len(axis.places), -1)
