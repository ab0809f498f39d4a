"""The rows that folds are matched and refitted on: few enough for memory, and from all over."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from h5studio.models.running.batches import Rows, inputs_for, paired, probe
from h5studio.models.running.invocation import Array
from h5studio.models.running.network import Network

MAX_ROWS = 2048
_MOST_BATCHES = 32  # whose activations are all held at once
_RUNS = 64  # of neighbouring rows, so that neither sorted nor alternating classes are missed


@dataclass(frozen=True, slots=True)
class Sample:
    batches: tuple[list[Array], ...]
    count: int

    @classmethod
    def of(cls, network: Network, data: Sequence[Rows]) -> Self:
        size, total = probe(network, data)[1], len(data[0])
        count = min(total, MAX_ROWS, size * _MOST_BATCHES)
        ends = np.unique(np.linspace(0, count, _RUNS + 1).astype(int)).tolist()
        runs = [
            inputs_for(network, data, range(start := a * total // count, start + b - a))
            for a, b in pairwise(ends)
        ]
        inputs = [np.concatenate(parts) for parts in zip(*runs, strict=True)]
        for (_, rows), values in zip(paired(network, data), inputs, strict=True):
            if not np.isfinite(values).all():
                raise rows.refusal("some values are NaN or infinite", "Leave those rows out")
        return cls(
            tuple([x[at : at + size] for x in inputs] for at in range(0, count, size)), count
        )

    def pick(self, batch: int, wanted: int, values: Array, axes: int) -> Array:
        """A batch's share of `wanted` places on the first `axes`; the same for every fold."""
        shape = values.shape[:axes]
        total = math.prod(shape)
        share = math.ceil(wanted * len(self.batches[batch][0]) / self.count)
        chosen = np.random.default_rng(batch).choice(total, min(total, share), replace=False)
        return values[np.unravel_index(np.sort(chosen), shape)]
