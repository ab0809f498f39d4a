"""Trying folds on data: refitting their average, and scoring it beside them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from h5studio.analysis.scoring import Data, data_of
from h5studio.core import progress, regions
from h5studio.core.errors import RefusedError
from h5studio.core.options import LABELS, LIKE
from h5studio.core.source import Source
from h5studio.core.text import listed
from h5studio.formats.detect import open_source
from h5studio.models import Weight
from h5studio.models.alignment.architecture import Architecture
from h5studio.models.alignment.refitting import refit
from h5studio.models.alignment.sample import Sample
from h5studio.models.pairing import Row
from h5studio.models.running.batches import Runnable, inputs_for, probe
from h5studio.models.running.network import Network
from h5studio.models.running.scores import Score, Tally, compiled_loss
from h5studio.ops.averaging import arithmetic
from h5studio.ops.averaging.arithmetic import Array
from h5studio.ops.averaging.blend import Blender
from h5studio.ops.averaging.fold import Fold, dtype_of
from h5studio.ops.averaging.options import Options

_ENSEMBLE_BYTES = 64 << 20  # of summed outputs; beyond that the folds are read again


@dataclass(frozen=True)
class Trial:
    architecture: Architecture
    rows: Mapping[str, Row]  # by the first fold's path
    data: Path
    inputs: tuple[str, ...]
    labels: str | None
    score_data: Path  # may be `data`

    @classmethod
    def of(cls, found: Architecture, rows: Sequence[Row], options: Options, data: Path) -> Self:
        if found.is_assumed:
            raise RefusedError(
                "the file does not say how its layers are connected, so it cannot be run on data",
                file=found.model.file,
                advice=f"Name a whole model, or its config.json, with {LIKE}",
            )
        inputs = [options.inputs] if isinstance(options.inputs, str) else options.inputs or ()
        by_path = {row[0].path: row for row in rows}
        return cls(found, by_path, data, tuple(inputs), options.labels, options.score_data or data)

    @property
    def shares_rows(self) -> bool:
        return self.data.samefile(self.score_data)

    def network(
        self, folds: Sequence[Source], at: int, values: Mapping[str, Array] | None = None
    ) -> Network:
        """One fold, under the first fold's paths, perhaps with other `values` in some tensors."""

        def read(weight: Weight) -> Array:
            row = self.rows.get(weight.path) or self.rows[weight.counts_as]
            path = row[0].same_as or row[0].path
            if values and path in values:
                return values[path]
            return folds[at].read_region(row[at].path, regions.whole(weight.shape))

        found = self.architecture
        network = Network.load(folds[found.fold], found.model, read=read)
        return replace(network, file=folds[at].file, keras=found.keras)

    def networks(self, folds: Sequence[Source]) -> Iterator[Network]:
        return (self.network(folds, at) for at in range(len(folds)))

    @contextmanager
    def _opened(self, *, scores: bool) -> Iterator[Data]:
        with open_source(self.score_data if scores else self.data) as source:
            yield data_of(source, [*self.inputs, *([self.labels or ""] * scores)])

    def sample(self, network: Network) -> tuple[Sample, Data]:
        with self._opened(scores=False) as data:
            return Sample.of(network, data.rows), data

    def checked(self, folds: Sequence[Source]) -> tuple[Sample, Data]:
        """Refuse a model that cannot be run, and data that does not fit it."""
        network = self.network(folds, 0)
        if self.labels:
            self._check_labels(network)
        return self.sample(network)

    def _check_labels(self, network: Network) -> None:
        if len(names := network.output_names) > 1:
            raise RefusedError(
                f"the model has {len(names)} outputs, {listed(names)}, and only one can be scored",
                file=network.file,
                advice=f"Leave out {LABELS}",
            )
        with self._opened(scores=True) as data:
            *given, wanted = data.rows
            Tally(wanted).add(range(1), probe(network, given)[0][0])

    def fitted(
        self, folds: Sequence[Fold], blended: Mapping[str, Array], shares: Sequence[float] | None
    ) -> dict[str, Array]:
        """The tensors that the data changes, in their stored types. `shares` ask for a refit."""
        merged = self.network(folds, 0, blended)
        aligned = None
        if shares:
            total = sum(shares)
            aligned = ((x / total, self.network(folds, at)) for at, x in enumerate(shares) if x)
        found = refit(merged, aligned, self.sample(merged)[0], blended.keys())
        changed = {}
        for path, row in self.rows.items():
            own = row[0].counts_as or path
            if found.weights.get(own) is not merged.weights.get(own):
                changed[path] = np.empty(row[0].shape, dtype_of(folds[0], row[0]))
                with np.errstate(over="ignore"):
                    arithmetic.round_into(changed[path], found.weights[own].astype("f8"))
                if not np.isfinite(changed[path]).all():
                    raise RefusedError(
                        f"what the data gives is too large for {row[0].type.name}",
                        file=folds[0].file,
                        path=path,
                        advice="Check the data's scale, or give first a fold with a wider type",
                    )
        return changed

    def scores(
        self, loaders: Sequence[Callable[[], Network]], shares: Sequence[float]
    ) -> list[Score]:
        with self._opened(scores=True) as data:
            return scores_of(data, loaders, shares, compiled_loss(self.architecture.model))

    def compared(
        self,
        folds: Sequence[Fold],
        rows: Sequence[Row],
        result: Mapping[str, Array],
        shares: Sequence[float],
    ) -> list[Score]:
        """Each fold as it is stored, their plain mean, the result, and the ensemble."""

        def plain() -> Network:
            with Blender(folds, shares) as blender:
                return self.network(folds, 0, gathered(blender, rows))

        each = [partial(self.network, folds, at) for at in range(len(folds))]
        return self.scores([*each, plain, partial(self.network, folds, 0, result)], shares)


def scores_of(
    data: Data, loaders: Sequence[Callable[[], Runnable]], shares: Sequence[float], loss: str = ""
) -> list[Score]:
    """Of each network, and last of the ensemble of those that have `shares`."""
    *given, wanted = data.rows
    tallies = [Tally(wanted, loss) for _ in range(len(loaders) + 1)]
    (first,), size = probe(loaders[0](), given)
    stretch = size * max(1, _ENSEMBLE_BYTES // (8 * size * first.size))
    for start in range(0, len(wanted), stretch):
        whole = range(start, min(len(wanted), start + stretch))
        batches = [whole[at : at + size] for at in range(0, len(whole), size)]
        sums = [np.zeros((len(rows), *first.shape[1:])) for rows in batches]
        for at, load in enumerate(loaders):
            network = load()
            progress.begin(f"Scoring model {at + 1} of {len(loaders)}", len(whole), "rows")
            for rows, total in zip(batches, sums, strict=True):
                (outputs,) = network.measured(inputs_for(network, given, rows))[0]
                tallies[at].add(rows, outputs)
                if at < len(shares) and shares[at]:
                    total += shares[at] * outputs.astype("f8")
                progress.advance(len(rows))
        for rows, total in zip(batches, sums, strict=True):
            tallies[-1].add(rows, total / sum(shares))
    return [tally.score() for tally in tallies]


def gathered(blender: Blender, rows: Sequence[Row]) -> dict[str, Array]:
    """The blended tensors, whole."""
    found: dict[str, Array] = {}
    for row, region, values in blender.blocks(rows, in_c_order=True):
        if row[0].path not in found:
            found[row[0].path] = np.empty(row[0].shape, values.dtype)
        found[row[0].path][regions.as_slices(region)] = values
        progress.advance(0)
    return found
