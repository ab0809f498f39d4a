"""What Average's plan has decided, for its run."""

from dataclasses import dataclass
from pathlib import Path

from h5studio.core.placement import Placement
from h5studio.formats.table import Format
from h5studio.models.alignment import aligning as align
from h5studio.models.similarity import NonFinite
from h5studio.ops.averaging.base import Base
from h5studio.ops.averaging.names import Namer
from h5studio.ops.averaging.options import Method
from h5studio.ops.averaging.selection import Selection
from h5studio.ops.averaging.tasting import Tasting
from h5studio.ops.averaging.trial import Trial
from h5studio.ops.tensor_list import Choice


@dataclass(frozen=True, slots=True)
class Averaging:
    files: tuple[Path, ...]
    method: Method
    weights: tuple[float, ...]
    target: Format
    selection: Selection
    placements: tuple[Placement, ...]
    alignment: align.Alignment | None
    known_non_finite: frozenset[NonFinite]
    choice: Choice | None  # None where the first fold is copied
    is_overlay: bool
    output: Path
    trial: Trial | None
    sampled_rows: int
    base: Base | None
    names: tuple[Namer, ...]
    tasting: Tasting | None

    @property
    def is_refitted(self) -> bool:
        """A refit aims at a mean of the folds, and so would undo any other method."""
        is_mean = self.method in (Method.MEAN, Method.EMA, Method.SOUP)
        return bool(self.trial and self.alignment) and is_mean

    @property
    def has_statistics(self) -> bool:
        roles = (row[0].base_role for row in self.selection.averaged)
        return any(role in ("moving_variance", "running_var") for role in roles)

    @property
    def size(self) -> int:
        if self.is_overlay:
            return self.files[0].stat().st_size
        copied = sum(item.weight.nbytes for item in self.selection.copied)
        return copied + sum(row[0].nbytes for row in self.selection.distinct)
