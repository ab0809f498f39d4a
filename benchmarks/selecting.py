"""Selecting rows, beside a plain copy of the file."""

import h5py
import numpy as np

from benchmarks.harness import GB, main

_ROWS_AT_ONCE = 20_000


def run(bench):
    if not bench.wants("select"):
        return
    file, out, random = bench.folder / "in.h5", bench.folder / "out.h5", np.random.default_rng(0)
    count = int(2 * GB * bench.scale) // 3072
    block = random.integers(0, 256, (_ROWS_AT_ONCE, 32, 32, 3), np.uint8)
    with h5py.File(file, "w") as h5:
        images = h5.create_dataset("images", (count, 32, 32, 3), "u1", chunks=(64, 32, 32, 3))
        for start in range(0, count, _ROWS_AT_ONCE):
            block[100:, 0, 0, 0] += 1  # the first hundred of each block stay duplicates
            images[start : start + _ROWS_AT_ONCE] = block[: count - start]
        h5["label"], h5["weight"] = random.integers(0, 10, count), random.random(count)

    def clear():
        out.unlink(missing_ok=True)

    floor = bench.command("sh", "-c", 'cp "$0" "$1" && sync "$1"', file, out, before=clear)
    for option in (("--where", "label != 3 and weight > 0.05"), ("--unique", "images")):
        ours = bench.h5studio("select", file, "-o", out, *option, before=clear)
        bench.at_most(f"select {option[0]}", ours.seconds, floor.seconds, 2, "cp + sync")
        bench.memory(f"select {option[0]}", ours.peak_bytes, 300)
    clear()


if __name__ == "__main__":
    main(run)
