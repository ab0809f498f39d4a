"""Batches of rows from data of any size."""

import os
import threading
import warnings
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any, Literal

import numpy as np

from h5studio.core import regions
from h5studio.core.errors import RefusedError, ResultWarning, StrPath
from h5studio.core.sizes import parse_size
from h5studio.core.text import counted
from h5studio.files.urls import local
from h5studio.hdf5.direct_rows import THREAD_PREFIX
from h5studio.training import columns, epochs, order
from h5studio.training.arguments import Axes, axes_by_path, dataset_paths, whole_number
from h5studio.training.gather import Arrays, Gatherer
from h5studio.training.schedule import Schedule


class Batches:
    """Aligned batches of NumPy arrays from datasets in one file or many.

        for x, y in Batches("train.h5", ["images", "label"], batch_size=128, shuffle=True): ...

    Each loop over it is one epoch, in which every row comes once. A list of names gives tuples
    of arrays, and a single name gives arrays. Rows are on axis 0 of each batch.

    shuffle: True mixes many chunks at nearly the speed of reading in order. "exact" is a full
        shuffle, which is slow on large compressed data.
    rows: a range, slice or (start, stop) of the files taken end to end, or of their split.
    split: the name of a split set by `h5studio fuel`.
    shard: (rank, world). Ranks share out the rows and get equal numbers of batches.
    axis: the axis that holds the rows, or one for each name. By default it is the axis that
        `last_index` counts, or else 0.
    spare_rows: take the rows past `last_index` too.
    memory: the most to spend on rows read ahead. It changes the speed, never the order.
    """

    def __init__(
        self,
        files: StrPath | Iterable[StrPath],
        datasets: str | Sequence[str],
        *,
        batch_size: int = 128,
        shuffle: bool | Literal["exact"] = False,
        seed: int = 0,
        drop_last: bool = False,
        rows: range | slice | tuple[int, int] | None = None,
        split: str | None = None,
        shard: tuple[int, int] | None = None,
        axis: Axes = None,
        spare_rows: bool = False,
        memory: int | str = "256MB",
    ) -> None:
        if shuffle not in (False, True, "exact"):
            raise RefusedError(f"shuffle is {shuffle!r}", advice='Give True, False or "exact"')
        batch_size = whole_number(batch_size, "batch_size", least=1)
        budget = parse_size(memory)
        self._seed = whole_number(seed, "seed")
        self._gives_tuples = not isinstance(datasets, str)
        self._paths = dataset_paths(datasets)

        axes = axes_by_path(axis, self._paths)
        found = columns.find_columns(_files(files), self._paths, axes, split, spare_rows=spare_rows)
        # One load is being handed out while the next is read, a piece at a time.
        self._schedule = Schedule(
            found, batch_size, shuffle, budget // 3, rows=rows, shard=shard, drop_last=drop_last
        )
        self._shard = self._schedule.shard
        self._gatherer = Gatherer(self._schedule.segments, found.dtypes, budget // 8)
        self._kept: tuple[int, range, Arrays] | None = None
        self._load_bytes = budget // 3
        self._measured: tuple[int, range, list[range]] | None = None
        self._epochs = epochs.Epochs()
        epochs.declare_iterable(Batches)

        self.notes = tuple(found.notes)
        if not self._shard.is_even:
            found.warnings.append(
                f"{counted(self._schedule.count, 'row')} cannot give every rank the same number "
                f"of batches of {batch_size}, so training in step would hang. Use drop_last."
            )
        for warning in found.warnings:
            warnings.warn(warning, ResultWarning, stacklevel=2)

    def __len__(self) -> int:
        """The number of batches in an epoch."""
        return self._shard.count

    def __repr__(self) -> str:
        batches = counted(len(self), "batch", "batches")
        what = f"{batches}, {counted(len(self._shard.positions), 'row')}"
        return f"<Batches of {', '.join(self._paths)}: {'. '.join([what, *self.notes])}>"

    @property
    def epoch(self) -> int:
        """The epoch that the next loop gives."""
        return self._epochs.next

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next loop, as when training is resumed."""
        self._epochs.restart(whole_number(epoch, "epoch", least=0))

    def __iter__(self) -> Generator[Any, None, None]:
        part = self._epochs.begin()
        numbers = range(len(self))
        if self._schedule.shuffle:
            # Neighbouring batches share their chunks, so each worker takes one stretch.
            cuts = [len(self) * worker // part.workers for worker in (part.worker, part.worker + 1)]
            return self._batches(part.epoch, numbers[cuts[0] : cuts[1]])
        # DataLoader takes from its workers in turn, which puts these back in order.
        return self._batches(part.epoch, numbers[part.worker :: part.workers])

    def repeat(self) -> Generator[Any, None, None]:
        """Epoch after epoch, for `model.fit(batches.repeat(), steps_per_epoch=len(batches))`."""
        while len(self):
            yield from self

    def __getitem__(self, number: int) -> Any:
        """One batch of the epoch that the next loop gives. Its neighbours are read with it."""
        wanted = self._shard.batch(range(len(self))[number])
        epoch = self.epoch
        sequence = self._schedule.order(self._seed, epoch)
        pieces = []
        while wanted:
            kept = self._kept
            if kept is None or kept[0] != epoch or wanted.start not in kept[1]:
                kept = self._kept = None
                span = self._load_at(sequence, epoch, wanted.start)
                arrays = self._gatherer.gather(sequence.rows(span.start, span.stop))
                kept = self._kept = epoch, span, arrays
            pieces.append(_cut(wanted, kept[1], kept[2]))
            wanted = wanted[len(pieces[-1][0]) :]
        return self._joined(pieces)

    def _load_at(self, sequence: order.Order, epoch: int, position: int) -> range:
        """The schedule's load, or the part of it that fits where its rows turn out to be long."""
        span, known = self._schedule.load_at(sequence, position), self._measured
        if not self._gatherer.is_variable:
            return span
        if known is None or known[:2] != (epoch, span):
            sizes = self._gatherer.sizes(sequence.rows(span.start, span.stop))
            parts = [span[run] for run in regions.runs(sizes, self._load_bytes)]
            known = self._measured = epoch, span, parts
        return next(part for part in known[2] if position in part)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_kept": None}

    def _batches(self, epoch: int, numbers: range) -> Generator[Any, None, None]:
        if not numbers:
            return
        sequence = self._schedule.order(self._seed, epoch)
        positions = range(self._shard.batch(numbers[0]).start, self._shard.batch(numbers[-1]).stop)
        span: range = range(0)
        arrays: Arrays = ()
        with closing(self._loads(sequence, epoch, positions)) as loads:
            for number in numbers:
                wanted = self._shard.batch(number)
                pieces = []
                while wanted:
                    while wanted.start not in span:
                        arrays = ()
                        span, arrays = next(loads)
                    pieces.append(_cut(wanted, span, arrays))
                    wanted = wanted[len(pieces[-1][0]) :]
                yield self._joined(pieces)

    def _loads(
        self, sequence: order.Order, epoch: int, positions: range
    ) -> Generator[tuple[range, Arrays], None, None]:
        """Consecutive loads, each read by a thread while the one before is in use."""
        stop = threading.Event()
        # Two sets of arrays take turns, since fresh memory costs more than filling it does.
        rooms: list[Arrays] = [(), ()]

        def read(position: int) -> tuple[range, Arrays]:
            end = min(positions.stop, self._load_at(sequence, epoch, position).stop)
            rooms.reverse()
            # Long values left in a used room would stay in memory.
            if not rooms[0] or len(rooms[0][0]) < end - position or self._gatherer.is_variable:
                rooms[0] = ()
                rooms[0] = self._gatherer.room_for(end - position)
            arrays = self._gatherer.gather(sequence.rows(position, end), stop, rooms[0])
            return range(position, end), arrays

        pool = ThreadPoolExecutor(1, thread_name_prefix=THREAD_PREFIX)
        try:
            load = read(positions.start)
            while load[0].stop < positions.stop:
                coming = pool.submit(read, load[0].stop)
                yield load
                load = coming.result()
            yield load
        finally:
            stop.set()
            # The garbage collector may close an abandoned loop from a thread that reads for it.
            pool.shutdown(wait=not threading.current_thread().name.startswith(THREAD_PREFIX))

    def _joined(self, pieces: Sequence[Arrays]) -> Any:
        arrays = pieces[0]
        if len(pieces) > 1:
            arrays = tuple(np.concatenate(parts) for parts in zip(*pieces, strict=True))
        return arrays if self._gives_tuples else arrays[0]


def _cut(wanted: range, span: range, arrays: Arrays) -> Arrays:
    """A copy of the wanted rows that a load holds: a view would keep all of it in memory."""
    taken = slice(wanted.start - span.start, wanted.stop - span.start)
    return tuple(array[taken].copy() for array in arrays)


def _files(files: StrPath | Iterable[StrPath]) -> list[Path]:
    given: Iterator[Any] = iter([files])
    if isinstance(files, Iterable) and not isinstance(files, str | bytes):
        given = iter(files)
    found = []
    for file in given:
        if not isinstance(file, str | os.PathLike):
            raise RefusedError(f"{file!r} is not a path", advice="Give a path or a list of paths")
        found.append(local(file).absolute())
    if not found:
        raise RefusedError("the list of files is empty", advice="Check the pattern that made it")
    return found
