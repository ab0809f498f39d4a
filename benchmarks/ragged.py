"""Memory of whole commands on rows of varying length, where the long ones come late."""

import h5py
import numpy as np

from benchmarks.harness import MB, main

SHORT_ROWS = 20_000  # more than one block, so that the first blocks say nothing of the later


def write_clips(path, size):
    clip = np.random.default_rng(0).standard_normal(100_000, dtype="f4")
    count = SHORT_ROWS + round(size / clip.nbytes)
    short = np.fromiter([clip[:3]] * SHORT_ROWS, h5py.vlen_dtype("f4"))
    with h5py.File(path, "w") as file:
        clips = file.create_dataset("clips", data=short, maxshape=(None,))
        clips.resize((count,))
        for row in range(SHORT_ROWS, count):
            clips[row] = clip
    return path


def measure(bench, size):
    a, b = (write_clips(bench.folder / f"{name}.h5", size) for name in "ab")
    joined = bench.folder / "joined.h5"
    commands = {
        "stats": ("stats", a, "/clips"),
        "check": ("check", a),
        "diff": ("diff", a, b),
        "merge --concat": ("merge", a, b, "--concat", "-o", joined),
    }
    for name, arguments in commands.items():
        peak = bench.h5studio(*arguments, repeat=1).peak_bytes
        bench.memory(f"`{name}` of {size / MB:,.0f} MB of ragged rows", peak, 300)
    for path in (a, b, joined):
        path.unlink()


def run(bench):
    for name, size in (("ragged-small", 600 * MB), ("ragged-large", 6000 * MB)):
        if bench.wants(name):
            measure(bench, size * bench.scale)


if __name__ == "__main__":
    main(run)
