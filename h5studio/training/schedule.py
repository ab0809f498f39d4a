"""Which rows make up each batch of an epoch, and which of them are read together."""

from typing import Any, Literal

from h5studio.core import regions
from h5studio.core.errors import RefusedError
from h5studio.core.text import counted
from h5studio.training.columns import ColumnSet, narrow
from h5studio.training.order import Exact, Mixed, Order, Stored, epoch_key
from h5studio.training.shards import Shard

Shuffle = bool | Literal["exact"]

# These decide the shuffled order, which people rely on to repeat a run: never change them.
_WINDOW_BYTES = 64 << 20
_WINDOW_ROWS = 1 << 18
_RUN_BYTES = 128 << 10
_FEWEST_RUNS = 8

_INDEX_BYTES = 64  # for each row being read, its number in the arrays that sort and place it


class Schedule:
    def __init__(
        self,
        found: ColumnSet,
        batch_size: int,
        shuffle: Shuffle,
        load_bytes: int,
        *,
        rows: Any = None,
        shard: Any = None,
        drop_last: bool = False,
    ) -> None:
        chosen = _chosen_rows(rows, sum(segment.count for segment in found.segments))
        self.count = len(chosen)
        self.segments = narrow(found.segments, chosen)
        self.shard = Shard.of(self.count, batch_size, shard, drop_last)
        self.shuffle = shuffle
        self._row_bytes = max(sum(c.row_bytes for c in each.columns) for each in found.segments)
        self._load_rows = max(1, load_bytes // (self._row_bytes + _INDEX_BYTES))

    def order(self, seed: int, epoch: int) -> Order:
        key = epoch_key(seed, epoch)
        heaviest = [max(each.columns, key=lambda c: c.row_bytes) for each in self.segments]
        chunk_rows = max(column.chunk_rows or 1 for column in heaviest)
        if not self.shuffle:
            span_rows = max(1, 2 * regions.BLOCK_BYTES // (self._row_bytes + _INDEX_BYTES))
            return Stored(-(-span_rows // chunk_rows) * chunk_rows, heaviest[0].start)
        window_rows = max(_FEWEST_RUNS, min(_WINDOW_ROWS, _WINDOW_BYTES // self._row_bytes))
        if self.count <= window_rows:
            return Mixed([self.count], [0], self.count, 1, key)
        if self.shuffle == "exact":
            # A long load delays the first batch, and pays only if it finds several rows a chunk.
            pays = window_rows * chunk_rows >= 4 * self.count
            span_rows = window_rows if pays else max(self.shard.batch_size, 4096 // chunk_rows)
            return Exact(self.count, span_rows, key)
        least = max(1, min(_RUN_BYTES // self._row_bytes, window_rows // 512))
        run_rows = max(1, least // chunk_rows) * chunk_rows
        longest = max(segment.count for segment in self.segments)
        run_rows = min(run_rows, longest, window_rows // _FEWEST_RUNS)
        return Mixed(
            [segment.count for segment in self.segments],
            [column.start for column in heaviest],
            run_rows,
            window_rows // run_rows,
            key,
        )

    def load_at(self, sequence: Order, position: int) -> range:
        """The positions to read together with this one: a span, or as much as memory allows."""
        span = sequence.span(position)
        mine = regions.overlap(self.shard.positions, span.start, span.stop)
        skipped = (position - mine.start) // self._load_rows * self._load_rows
        return mine[skipped : skipped + self._load_rows]


def _chosen_rows(rows: Any, count: int) -> range:
    if rows is None:
        return range(count)
    chosen = None
    try:
        if isinstance(rows, slice):
            chosen = range(count)[rows]
        elif isinstance(rows, range):
            chosen = rows
        elif isinstance(rows, tuple) and len(rows) == 2:
            chosen = range(*rows)
    except (TypeError, ValueError):
        pass
    if chosen is None or chosen.step != 1:
        raise RefusedError(
            f"rows is {rows!r}", advice="Give a range or slice without a step, or (start, stop)"
        )
    if not 0 <= chosen.start <= chosen.stop <= count:
        raise RefusedError(
            f"rows is {rows!r}, and there are {counted(count, 'row')}",
            advice=f"Give a start and then a stop, from 0 to {count}",
        )
    return chosen
