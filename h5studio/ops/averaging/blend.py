"""Streaming the folds' tensors through the arithmetic, on two threads and in bounded blocks."""

import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from h5studio.core import regions
from h5studio.core.errors import RefusedError
from h5studio.core.placement import Run
from h5studio.core.regions import Region
from h5studio.files.buffers import page_aligned
from h5studio.models.pairing import Row
from h5studio.models.similarity import NonFinite, faults_in
from h5studio.ops.averaging import arithmetic
from h5studio.ops.averaging.arithmetic import Array
from h5studio.ops.averaging.fold import Fold, dtype_of
from h5studio.ops.averaging.rules import Rule

_THREADS = 2
_BYTES_AHEAD = 12 << 20
_BLOCKS_AHEAD = 64
_BLOCK_BYTES = 4 << 20
_DECODED_BYTES = 8 << 20  # for one block of all the folds whose values have to be decoded
_PIECE_VALUES = 1 << 18  # the sums stay in the processor's cache, and threads seldom meet
_WORTH_A_THREAD = 1 << 14


class Block(NamedTuple):
    row: Row
    region: Region
    values: Array


@dataclass(frozen=True, slots=True)
class _Task:
    row: Row
    region: Region
    dtype: np.dtype[Any]
    inputs: list[tuple[Run, int] | Array]  # for each fold, where the block starts, or its values

    @property
    def nbytes(self) -> int:
        decoded = sum(given.nbytes for given in self.inputs if not isinstance(given, tuple))
        return decoded + regions.count_of(self.region) * self.dtype.itemsize


class _Scratch(threading.local):
    """Each thread's own arrays, used again because fresh memory costs as much as the sums."""

    def __init__(self) -> None:
        self._arrays: dict[tuple[str, np.dtype[Any]], Array] = {}

    def take(self, purpose: str, count: int, dtype: np.dtype[Any]) -> Array:
        if (purpose, dtype) not in self._arrays:
            self._arrays[purpose, dtype] = page_aligned(_PIECE_VALUES * dtype.itemsize).view(dtype)
        return self._arrays[purpose, dtype][:count]


class Blender:
    """Gives the averaged values, and meanwhile learns which folds hold NaN or Inf."""

    def __init__(
        self, folds: Sequence[Fold], weights: Sequence[float] | None, rule: Rule | None = None
    ) -> None:
        """Without `weights`, it gives the median. With a `rule` they only say who is read."""
        self._folds, self._weights, self._rule = folds, weights, rule
        self.non_finite: dict[NonFinite, None] = {}
        self.replaced: dict[str, Array] = {}  # tensors to give as they are, such as refitted ones
        self._scratch = _Scratch()
        self._pool = ThreadPoolExecutor(_THREADS)
        # A median needs the values of every fold at once.
        self._piece = _PIECE_VALUES // (4 if rule else 1 if weights else len(folds))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def blocks(self, rows: Sequence[Row], *, in_c_order: bool) -> Iterator[Block]:
        """Row after row; within one, in C order or else on the first fold's grid of chunks."""
        waiting: deque[tuple[Future[Block] | Block, int]] = deque()
        ahead = 0
        for task in (task for row in rows for task in self._tasks(row, in_c_order)):
            size = task.nbytes
            is_small = size < _WORTH_A_THREAD
            coming = self._blend(task) if is_small else self._pool.submit(self._blend, task)
            waiting.append((coming, size))
            ahead += size
            while len(waiting) > _BLOCKS_AHEAD or (ahead > _BYTES_AHEAD and len(waiting) > 1):
                ahead -= waiting[0][1]
                yield _awaited(waiting.popleft()[0])
        while waiting:
            yield _awaited(waiting.popleft()[0])

    def _tasks(self, row: Row, in_c_order: bool) -> Iterator[_Task]:
        first, row = row[0], self._rule.extended(row) if self._rule else row
        if not first.count:
            return
        dtype = dtype_of(self._folds[0], first)
        chunks = None if in_c_order else self._folds[0].chunks(first.path)
        places = list(zip(self._folds, row, strict=True))
        runs = [None if chunks else fold.run(weight.path) for fold, weight in places]
        budget = min(_BLOCK_BYTES, _DECODED_BYTES // max(1, runs.count(None)))
        whole = regions.whole(first.shape)
        for region in regions.blocks(whole, dtype.itemsize, budget=budget, chunks=chunks):
            inputs: list[tuple[Run, int] | Array] = [
                (run, run.start_of(region)) if run else fold.read_region(w.path, region).reshape(-1)
                for run, (fold, w) in zip(runs, places, strict=True)
            ]
            yield _Task(row, region, dtype, inputs)

    def _blend(self, task: _Task) -> Block:
        if (whole := self.replaced.get(task.row[0].path)) is not None:
            return Block(task.row, task.region, whole[regions.as_slices(task.region)].copy())
        count = regions.count_of(task.region)
        out = np.empty(count, task.dtype)
        exact = out.dtype if out.itemsize > 8 else np.dtype(np.float64)
        with np.errstate(all="ignore"):
            for start in range(0, count, self._piece):
                piece = out[start : start + self._piece]
                self._blend_piece(
                    task, start, piece, self._scratch.take("total", len(piece), exact)
                )
        return Block(task.row, task.region, out.reshape(regions.shape_of(task.region)))

    def _blend_piece(self, task: _Task, start: int, out: Array, total: Array) -> None:
        def read(fold: int) -> Array:
            given = task.inputs[fold]
            if not isinstance(given, tuple):
                return given[start : start + len(out)]
            values = self._scratch.take("values", len(out), given[0].dtype)
            self._folds[fold].read_run(given[0], given[1] + start, values)
            return values

        is_finite = self._combine(task.row, read, total)
        arithmetic.round_into(out, total)
        if not (is_finite and np.isfinite(out).all()):
            self._examine(task.row, read, out, total)

    def _combine(self, row: Row, read: arithmetic.Read, total: Array) -> bool:
        """False if an input was not finite although the result may be."""
        if self._weights is None:
            return arithmetic.median(read, len(self._folds), total)
        if self._rule:
            self._rule.combine(row, read, total)
        else:
            arithmetic.mean(read, self._weights, total)
        return True

    def _examine(self, row: Row, read: arithmetic.Read, out: Array, total: Array) -> None:
        """Find out where values that are not finite came from."""
        were_finite = np.ones(len(out), bool)
        for fold, weight in enumerate(row):
            if self._weights is None or self._weights[fold]:
                values = read(fold)
                were_finite &= np.isfinite(values)
                for kind in faults_in(values):
                    self.non_finite[NonFinite(fold, weight.path, kind)] = None
        if not self._rule and (too_large := were_finite & ~np.isfinite(total)).any():
            # Only float64 near its limit overflows the sum, and then scaling down is exact.
            scale = 2.0 ** (len(row).bit_length() + 1)
            self._combine(row, lambda fold: read(fold) / scale, total)
            out[too_large] = total[too_large] * scale
        if (were_finite & ~np.isfinite(out)).any():
            raise RefusedError(
                f"the average is too large for {out.dtype.name}, which the first fold stores",
                path=row[0].path,
                advice="Give first the fold with the widest type",
            )


def _awaited(coming: Future[Block] | Block) -> Block:
    return coming.result() if isinstance(coming, Future) else coming
