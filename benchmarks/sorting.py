"""The sort of a table, beside NumPy with the whole column in memory."""

import h5py
import numpy as np

from benchmarks.harness import main

_AT_ONCE = 1_000_000
_SETUP = """
from pathlib import Path
import h5py, numpy as np, h5studio
from h5studio.analysis.rows.arranging import Arrangement, arrange
from h5studio.core.slicing import Slicing
file, order = Path({file!r}), Path({order!r})
order.write_bytes(b"")
"""
_OURS = """
with h5studio.open(file) as source:
    slicing = Slicing.of(source.node("/v").shape, (0,))
    arrange(source, "/v", Arrangement(slicing, column=0), order)
"""
_NUMPY = """
with h5py.File(file) as h5:
    h5["v"][:].argsort(kind="stable").tofile(order)
"""


def run(bench):
    if not bench.wants("sort"):
        return
    count, random = int(50_000_000 * bench.scale), np.random.default_rng(0)
    file, ours, theirs = (bench.folder / name for name in ("table.h5", "ours", "theirs"))
    with h5py.File(file, "w") as h5:
        column = h5.create_dataset("v", (count,), "f8")
        for start in range(0, count, _AT_ONCE):
            values = random.random(min(_AT_ONCE, count - start)).round(6)
            column[start : start + len(values)] = np.where(values < 0.01, np.nan, values)
    sort, peer = (
        bench.python(work, setup=_SETUP.format(file=str(file), order=str(order)))
        for work, order in ((_OURS, ours), (_NUMPY, theirs))
    )
    assert np.array_equal(np.memmap(ours, np.int64), np.memmap(theirs, np.int64))
    name = f"sort {count:,} rows"
    bench.memory(name, sort.peak_bytes, 300)
    ratio, peak = sort.seconds / peer.seconds, peer.peak_bytes / 1e6
    bench.note(name, f"{ratio:.2f}x NumPy's stable argsort, which takes {peak:.0f} MB")
    for each in (file, ours, theirs):
        each.unlink()


if __name__ == "__main__":
    main(run)
