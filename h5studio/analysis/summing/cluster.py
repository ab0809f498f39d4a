"""The same block summaries, on a Dask cluster whose workers see the same files."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from h5studio.analysis.summing.numbers import Numbers, Step, Sum
from h5studio.core import progress, regions
from h5studio.core.errors import Error, ReadError, RefusedError, how_to_install, reason
from h5studio.core.regions import Region
from h5studio.core.source import Source
from h5studio.files.urls import local
from h5studio.formats.detect import open_source

_BLOCKS_PER_TASK = 32
_CONNECT_SECONDS = 5
_NO_WORKER_SECONDS = 10
_SET_UP = "Install the same version of H5 Studio on the scheduler and every worker"


class ClusterError(Error):
    """The cluster failed, which no other dataset would escape."""


@contextmanager
def connect(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise RefusedError(
            "a scheduler needs Dask, which is not installed",
            advice=how_to_install("h5studio[dask]"),
        ) from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    progress.advance(0)
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise ClusterError(
            f'no Dask scheduler answers at "{address}": {reason(error)}',
            advice="Give the address that the scheduler prints, such as tcp://HOST:8786",
        ) from None
    try:
        yield client
    finally:
        client.close(timeout=_CONNECT_SECONDS)


class ClusterNumbers(Numbers):
    """Workers get the blocks that a scan would give, so the sums are the same to the last bit."""

    def __init__(
        self,
        client: Any,
        source: Source,
        path: str,
        column: str | None,
        region: Region | None = None,
    ) -> None:
        super().__init__(source, path, region, column, stage=True)
        self._client = client

    def fold(self, step: Step[Sum], start: Sum) -> Sum:
        self.passes += 1
        starts, stops = [span.start for span in self.region], [span.stop for span in self.region]
        written = [
            tuple(map(regions.overlap, part, starts, stops))
            for part in self.source.written_regions(self.path)
        ]
        count = sum(map(regions.count_of, written))
        self.begin(count * self.type.itemsize)
        total = start
        if count < self.count:
            fill = next(self.pieces(self.scan(self.region)))
            total = total + step(*fill)
        chunks = self.source.chunks(self.path)
        blocks = (
            block
            for part in written
            for block in regions.blocks(part, self.type.itemsize, chunks=chunks)
        )
        file, size = os.path.abspath(local(self.source.file)), self.source.info().size
        tasks = iter(lambda: list(islice(blocks, _BLOCKS_PER_TASK)), [])
        for result in self._run(tasks, file, size, self.path, self.column.name, step, start):
            total = total + result
        return total

    def _run(self, tasks: Iterator[list[Region]], *arguments: Any) -> Iterator[Any]:
        from distributed import wait

        pending: dict[Any, int] = {}
        staffed = time.monotonic()
        try:
            while True:
                threads = sum(self._client.nthreads().values())
                for blocks in islice(tasks, max(0, 4 * threads + 1 - len(pending))):
                    future = self._client.submit(_add_up, blocks, *arguments, pure=False)
                    pending[future] = sum(map(regions.count_of, blocks)) * self.type.itemsize
                if not pending:
                    return
                if threads:
                    staffed = time.monotonic()
                elif time.monotonic() - staffed > _NO_WORKER_SECONDS:
                    raise ClusterError(
                        "the Dask cluster has no workers", advice="Start one with `dask worker`"
                    )
                try:
                    with self._client.as_current():
                        done = wait(list(pending), timeout=1, return_when="FIRST_COMPLETED").done
                except TimeoutError:
                    progress.advance(0)
                    continue
                for future in done:
                    yield future.result()
                    progress.advance(pending.pop(future))
        except Error:
            raise
        except Exception as error:  # whatever a worker raised is raised again here
            raise ClusterError(
                f"the Dask cluster failed: {reason(error)}", advice=_SET_UP
            ) from None


def _add_up(
    blocks: list[Region], file: str, size: int, path: str, column: str, step: Step[Sum], total: Sum
) -> Sum:
    share = "Every worker must see the same file at the same path"
    try:
        source = open_source(file)
    except ReadError as error:
        problem = f"a Dask worker cannot open it: {error.problem}"
        raise ClusterError(problem, file=file, advice=share) from None
    with source:
        if source.info().size != size:
            raise ClusterError("a Dask worker sees it with another size", file=file, advice=share)
        numbers = Numbers(source, path, None, column, stage=False)
        for block in blocks:
            total = sum((step(*piece) for piece in numbers.pieces(numbers.scan(block))), total)
    return total
