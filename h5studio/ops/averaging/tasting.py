"""Scoring the candidates for a soup where a runtime runs the model, which takes it from a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from h5studio.analysis.scoring import data_of
from h5studio.core import progress
from h5studio.core.errors import RefusedError
from h5studio.core.source import Source
from h5studio.core.text import listed
from h5studio.files.output import remove_leftovers, temporary_in
from h5studio.formats.detect import format_of, open_source
from h5studio.models.running.batches import outputs_of, probe
from h5studio.models.running.onnx_network import OnnxNetwork
from h5studio.models.running.scores import Score, Tally
from h5studio.ops.averaging.blend import Blender
from h5studio.ops.averaging.fold import Fold
from h5studio.ops.averaging.options import Options
from h5studio.ops.averaging.selection import Selection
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
        """The candidate lies near `output` meanwhile."""
        first, written = folds[0].source, list[Path]()
        model = temporary_in(next(up for up in output.absolute().parents if up.is_dir()))

        def add(file: Path) -> Path:
            progress.temporary(file)
            written.append(file)
            return file

        try:
            progress.begin("Trying a soup", sum(row[0].nbytes for row in selection.distinct))
            with Blender(folds, shares) as blender:
                alterations = alterations_of(selection, blender)
                format_of(first.file).module.writer().stage(first, model, add, alterations)
            return self._score_of(model)
        finally:
            remove_leftovers(written)

    def _score_of(self, model: Path) -> Score:
        with open_source(model) as candidate, open_source(self.data) as source:
            *given, wanted = data_of(source, self.datasets).rows
            tally = Tally(wanted)
            progress.begin("Scoring a soup", len(wanted), "rows")
            for rows, (outputs,) in outputs_of(OnnxNetwork(candidate), given):
                tally.add(rows, outputs)
        return tally.score()
