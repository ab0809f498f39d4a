"""The model from which the folds were fine-tuned, for a merge of what they changed in it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

from h5studio.core.errors import ReadError
from h5studio.core.placement import Placement
from h5studio.core.source import Source
from h5studio.formats.detect import open_source
from h5studio.models import Model, Weight, similarity
from h5studio.models.pairing import pair_strictly
from h5studio.models.similarity import Outlook
from h5studio.ops.averaging import options as choices
from h5studio.ops.averaging.fold import Fold
from h5studio.ops.averaging.fold_contents import read_contents
from h5studio.ops.averaging.options import Options
from h5studio.ops.averaging.selection import Selection


@dataclass(frozen=True, slots=True)
class Base:
    model: Model
    placement: Placement
    weights: Mapping[str, Weight]  # by the first fold's path
    density: float
    scale: float
    warnings: tuple[str, ...]

    @classmethod
    def of(
        cls, source: Source, first: Fold, model: Model, selection: Selection, options: Options
    ) -> Self:
        (found,), name = read_contents([source]), source.file.name
        pairing = pair_strictly([model, found.model])
        weights = {ours.path: theirs for ours, theirs in pairing.rows}
        rows = [(row[0], weights[row[0].path]) for row in selection.distinct]
        for _, weight in rows:
            if weight.problem:
                raise ReadError(weight.problem, file=source.file, path=weight.path)
        with Fold(source, found.placement) as own:
            likeness = similarity.measure([first, own], rows)
        warnings = [*pairing.warnings, *(f"{name}: {text}" for text in source.info().warnings)]
        if likeness.outlook is Outlook.COLLAPSE:
            warnings.append(
                f"{name} does not seem to be the model that the folds started from, so the result "
                f"may be useless: its kernels and those of {model.file.name} have a cosine of "
                f"{likeness.pairs[0][0]:.2f}."
            )
        settings = choices.density_of(options), choices.scale_of(options)
        return cls(found.model, found.placement, weights, *settings, tuple(warnings))

    @property
    def fact(self) -> tuple[str, str]:
        kept = f"the largest {100 * self.density:g}% of each fold's changes"
        return "Base", f"{self.model.file.name}, plus {kept}, merged and scaled by {self.scale:g}"

    @contextmanager
    def opened(self) -> Iterator[Fold]:
        with open_source(self.model.file) as source, Fold(source, self.placement) as fold:
            yield fold
