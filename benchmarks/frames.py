"""A frame of a million rows and a sparse matrix of 50 million entries, beside their libraries."""

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.harness import main


def _frames(bench):
    rng, count = np.random.default_rng(0), round(1_000_000 * bench.scale)
    for format in ("table", "fixed"):
        files = [str(bench.folder / f"{format}{at}.h5") for at in range(2)]
        for at, file in enumerate(files):
            index = pd.date_range(f"202{at}", periods=count, freq="s")
            frame = pd.DataFrame(rng.random((count, 3)), index, ["a", "b", "c"])
            frame["note"] = [f"{'note ' * (at + 1)}{row}" for row in range(count)]
            frame.to_hdf(file, key="frame", format=format, mode="w", index=False)
        out = str(bench.folder / "out")
        ours = bench.h5studio("export", files[0], "/frame", "-o", f"{out}.csv", "--force")
        peer = bench.python(f"import pandas as pd; pd.read_hdf({files[0]!r}).to_csv({out!r})")
        _compare(bench, f"Exporting a {format} frame", ours, peer, "pandas")
        ours = bench.h5studio("merge", *files, "--concat", "-o", f"{out}.h5", "--force")
        peer = bench.python(
            f"import pandas as pd; pd.concat(map(pd.read_hdf, {files!r}))"
            f".to_hdf({out!r}, key='frame', format={format!r}, mode='w', index=False)"
        )
        _compare(bench, f"Concatenating two {format} frames", ours, peer, "pandas")


def _cells(bench):
    rng, count = np.random.default_rng(0), round(50_000 * bench.scale)
    files, out = [str(bench.folder / f"{at}.h5ad") for at in range(2)], str(bench.folder / "o.h5ad")
    for at, file in enumerate(files):
        places = np.arange(0, 20_000, 20, "i4") + rng.integers(0, 20, (count, 1), "i4")
        parts = rng.random(places.size, "f4"), places.ravel(), np.arange(count + 1) * 1000
        obs = pd.DataFrame(index=[f"{at}-{row}" for row in range(count)])
        anndata.AnnData(sparse.csr_matrix(parts, (count, 20_000)), obs).write_h5ad(file)
    ours = bench.h5studio("merge", *files, "--concat", "-o", out, "--force")
    peer = bench.python(
        f"import anndata as a; a.concat([*map(a.read_h5ad, {files!r})]).write_h5ad({out!r})"
    )
    _compare(bench, "Concatenating two AnnData files", ours, peer, "anndata")


def _compare(bench, what, ours, peer, name):
    bench.report(
        what,
        f"{ours.seconds / peer.seconds:.2f}x the time of {name} ({ours.seconds:.1f} s), in "
        f"{ours.peak_bytes >> 20} MB against {peer.peak_bytes >> 20} MB",
        "at most 2x",
        ours.seconds <= 2 * peer.seconds,
    )


def run(bench):
    if bench.wants("frames"):
        _frames(bench)
    if bench.wants("anndata"):
        _cells(bench)


if __name__ == "__main__":
    main(run)
