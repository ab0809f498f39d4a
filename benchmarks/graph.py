"""The graph of a model of 1,000 layers: how soon it appears, and how smoothly it pans."""

import time

import numpy as np

from benchmarks.harness import main
from benchmarks.residual import write_residual
from benchmarks.window import Screen, virtual_display


def run(bench):
    if not bench.wants("graph"):
        return
    blocks = round(142 * bench.scale)
    file = write_residual(bench.folder / "deep.h5", blocks)
    with virtual_display(bench.folder) as display:
        screen = Screen(bench, display)
        runs = [screen.play("graph", file, began=time.monotonic()) for _ in range(bench.repeat)]
    median = {key: float(np.median([each[key] for each in runs])) for key in runs[0]}
    work = f"Launch to the graph of {7 * blocks + 6:,} layers"
    bench.at_most(work, median["drawn"], median["named"], 3, "the tree filled with its layers")
    bench.at_most(work, median["drawn"], median["rows"], 3, "the tree's first rows")
    for zoom in ("1", "0.45", "0.1"):
        pause = median[f"pause at {zoom}"]
        work = f"Longest pause while panning it unfolded, at zoom {zoom}"
        bench.report(work, f"{pause * 1000:.0f} ms", "under 33 ms", pause < 0.033)


if __name__ == "__main__":
    main(run)
