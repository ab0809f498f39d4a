"""Average against loading everything, its memory and scaling; and the faithful clone against cp."""

import h5py
import numpy as np

from benchmarks.harness import GB, MB, main

# Shapes of one block of a transformer, 12.6 MB in float32: large kernels and small vectors.
BLOCK = [(512, 512)] * 4 + [(512, 2048), (2048, 512), (2048,), *[(512,)] * 5]
BLOCK_BYTES = 4 * sum(int(np.prod(shape)) for shape in BLOCK)

LOAD_ALL = """
    folds = []
    for name in names:
        with h5py.File(name) as file:
            folds.append({f"{a}/{b}": file[a][b][()] for a in file for b in file[a]})
    with h5py.File(out, "w") as file:
        for path in folds[0]:
            stack = np.stack([fold[path] for fold in folds])
            file[path] = stack.mean(axis=0, dtype="f8").astype("f4")
    os.fsync(os.open(out, os.O_RDWR))
"""
COPY = """
    subprocess.run(["cp", "--reflink=never", names[0], out], check=True)
    os.fsync(os.open(out, os.O_RDWR))
"""


def make_folds(folder, count, size, **storage):
    """Folds from one start. Values repeat from block to block, which no reader can tell."""
    rng = np.random.default_rng(0)
    start = [rng.standard_normal(shape, "f4") for shape in BLOCK]
    files = [folder / f"fold{number}.h5" for number in range(count)]
    for file in files:
        own = [(base + 0.1 * rng.standard_normal(base.shape, "f4")).round(2) for base in start]
        with h5py.File(file, "w") as h5:
            for block in range(max(1, round(size / BLOCK_BYTES))):
                for number, values in enumerate(own):
                    if block:
                        h5.copy(f"block0/w{number}", f"block{block}/w{number}")
                    else:
                        h5.create_dataset(f"block0/w{number}", data=values, **storage)
    return files


def timed(bench, files, work, setup="import h5studio; h5studio.average", **options):
    out = bench.folder / "out.h5"
    names = f"import os, h5py, numpy as np; names = {[*map(str, files)]}; out = {str(out)!r}"
    return bench.python(
        work, setup=f"{names}\n{setup}", before=lambda: out.unlink(missing_ok=True), **options
    )


def run(bench):
    ours = "h5studio.average(names, out)"
    if bench.wants("average five"):
        files = make_folds(bench.folder, 5, 400 * MB * bench.scale)
        baseline, large = timed(bench, files, LOAD_ALL, ""), timed(bench, files, ours)
        work = "Average of 5 x 400 MB"
        bench.faster(work, large.seconds, baseline.seconds, 4, "loading all with h5py + NumPy")
        bench.memory(work, large.peak_bytes, 150)
        disk = timed(bench, files, COPY, "import subprocess").seconds
        bench.note(work, f"{large.seconds / disk:.2f}x cp + sync of one fold ({disk:.3g} s)")
        small = timed(bench, make_folds(bench.folder, 5, 40 * MB * bench.scale), ours)
        work = "Average of ten times the size"
        bench.at_most(work, large.seconds, small.seconds, 12, "the time of 5 x 40 MB")
        figure = f"{large.peak_bytes / MB:.0f} MB against {small.peak_bytes / MB:.0f} MB"
        bench.report(work, figure, "within 20%", large.peak_bytes < 1.2 * small.peak_bytes)
    if bench.wants("average command"):
        files, out = make_folds(bench.folder, 2, GB * bench.scale), bench.folder / "out.h5"
        command = bench.h5studio("average", *files, "-o", out, "--force", repeat=1)
        bench.memory("Average of 2 x 1 GB, the command", command.peak_bytes, 200)
    for kind, storage in (("raw", {}), ("gzip", {"compression": 1, "chunks": True})):
        if bench.wants(f"clone {kind}"):
            files = make_folds(bench.folder, 1, GB * bench.scale, **storage)
            baseline = timed(bench, files, COPY, "import subprocess")
            setup = "from h5studio.hdf5.clone import clone_file; import pathlib\n"
            setup += "from h5studio.files.output import Staging"
            copy = "with Staging() as s: clone_file(names[0], s.add(pathlib.Path(out)))"
            clone = timed(bench, files, copy, setup)
            work = f"Faithful copy of 1 GB in about 1,000 tensors, {kind}"
            bench.at_most(work, clone.seconds, baseline.seconds, 1.3, "cp + sync")
            bench.memory(work, clone.peak_bytes, 200)


if __name__ == "__main__":
    main(run)
