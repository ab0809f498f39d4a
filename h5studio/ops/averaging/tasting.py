"""Scoring blends of folds where a runtime runs the model, which takes it from a file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

from h5studio.analysis.scoring import data_of
from h5studio.core import progress
from h5studio.core.errors import RefusedError
from h5studio.core.source import Source
from h5studio.core.text import listed
from h5studio.files.output import nearest_existing, remove_leftovers, temporary_in
from h5studio.formats.detect import format_of, open_source
from h5studio.models.running.batches import probe
from h5studio.models.running.onnx_network import OnnxNetwork
from h5studio.models.running.scores import Score, Tally
from h5studio.ops.averaging.blend import Blender
from h5studio.ops.averaging.fold import Fold
from h5studio.ops.averaging.options import Options
from h5studio.ops.averaging.selection import Selection
from h5studio.ops.averaging.trial import scores_of
from h5studio.ops.averaging.writers import alterations_of


@dataclass(frozen=True, slots=True)
class Tasting:
    data: Path
    datasets: tuple[str, ...]  # the inputs, and last the labels
    warnings: tuple[str, ...]

    @classmethod
    def of(cls, first: Source, options: Options) -> Self:
        """Refuses a model that cannot be run, and data that does not fit it."""
        file = options.score_data or options.data
        assert file and options.inputs and options.labels
        inputs = [options.inputs] if isinstance(options.inputs, str) else options.inputs
        network, datasets = OnnxNetwork(first), (*inputs, options.labels)
        if len(names := network.output_names) > 1:
            problem = f"the model has the outputs {listed(names)}, and only one can be scored"
            raise RefusedError(problem, file=first.file, advice="Export it with just that one")
        with open_source(file) as source:
            data = data_of(source, datasets)
            Tally(data.rows[-1]).add(range(1), probe(network, data.rows[:-1])[0][0])
        return cls(file, datasets, data.warnings)

    def score(
        self, folds: Sequence[Fold], selection: Selection, output: Path, shares: Sequence[float]
    ) -> Score:
        with (
            _candidate(folds[0].source, selection, output, Blender(folds, shares)) as model,
            open_source(self.data) as source,
        ):
            return scores_of(data_of(source, self.datasets), [partial(OnnxNetwork, model)], [1])[0]

    def compared(
        self,
        folds: Sequence[Fold],
        selection: Selection,
        output: Path,
        result: Blender,
        shares: Sequence[float],
    ) -> list[Score]:
        """Each fold, their plain mean, the result, and the ensemble."""
        staged = partial(_candidate, folds[0].source, selection, output)
        with (
            staged(result) as merged,
            staged(Blender(folds, shares)) as plain,
            open_source(self.data) as source,
        ):
            models = *(fold.source for fold in folds), plain, merged
            loaders = [partial(OnnxNetwork, model) for model in models]
            return scores_of(data_of(source, self.datasets), loaders, shares)


@contextmanager
def _candidate(
    first: Source, selection: Selection, output: Path, blender: Blender
) -> Iterator[Source]:
    """The blended model, which lies near `output` meanwhile. Closes the blender."""
    written = list[Path]()
    model = temporary_in(nearest_existing(output))

    def add(file: Path) -> Path:
        progress.temporary(file)
        written.append(file)
        return file

    try:
        progress.begin("Trying a blend", sum(row[0].nbytes for row in selection.distinct))
        with blender:
            alterations = alterations_of(selection, blender)
            format_of(first.file).module.writer().stage(first, model, add, alterations)
        with open_source(model) as candidate:
            yield candidate
    finally:
        remove_leftovers(written)
