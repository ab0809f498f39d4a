"""Joining a column whose numbers go on from where the earlier files left off."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from h5studio.core import progress, regions
from h5studio.hdf5.clone import Clone, Rewrite
from h5studio.hdf5.clone.objects import blaming
from h5studio.hdf5.merging.concat import Joined
from h5studio.hdf5.merging.reach import reached


class Shift(NamedTuple):
    fields: tuple[str, ...]
    amounts: tuple[int, ...]  # for each shard. A negative value stands for none, and stays


@dataclass(frozen=True)
class Continued(Joined):
    shifts: tuple[Shift, ...] = ()
    skipped: int = 0  # leading values of each later shard, which repeat the end of the one before

    @property
    def lengths(self) -> tuple[int, ...]:
        first, *later = super().lengths
        return first, *(length - self.skipped for length in later)

    def rewrite(self, files: Sequence[Any], clone: Clone) -> Rewrite:
        return replace(super().rewrite(files, clone), fill=lambda target: self._add(files, target))

    def _add(self, files: Sequence[Any], target: Any) -> None:
        start = 0
        for place, (shard, length) in enumerate(zip(self.shards, self.lengths, strict=True)):
            file, origin = files[shard.number], [0] * len(shard.shape)
            wanted = [*regions.whole(shard.shape)]
            wanted[self.axis] = wanted[self.axis][shard.shape[self.axis] - length :]
            origin[self.axis] = wanted[self.axis].start - start
            with blaming(file.filename, shard.path), reached(file, shard.path) as source:
                for block in regions.blocks(tuple(wanted), max(64, target.dtype.itemsize)):
                    values = source[regions.as_slices(block)].astype(target.dtype)
                    for fields, amounts in self.shifts:
                        column = values
                        for field in fields:
                            column = column[field]
                        np.add(column, amounts[place], out=column, where=column >= 0)
                    target[regions.as_slices(regions.inside(block, origin))] = values
                    progress.advance(values.nbytes)
            start += length
        self.write_count(target)
