"""Scanning a run of 90 MB checkpoints, beside loading each and taking norms with NumPy."""

import numpy as np
from safetensors.numpy import save_file

from benchmarks.harness import main

_OURS = "assert not any(each.events for each in readings(find_run(folder)))"
_NUMPY = """
before = {}
for file in sorted(folder.iterdir()):
    now = load_file(file)
    for name, values in now.items():
        np.linalg.norm(values), np.linalg.norm(values - before.get(name, 0))
        np.percentile(values, [0, 5, 25, 50, 75, 95, 100])
    before = now
"""


def run(bench):
    if not bench.wants("timeline"):
        return
    count, rng = max(2, int(12 * bench.scale)), np.random.default_rng(0)
    values, step = rng.standard_normal((2, 750, 1000), np.float32) / 50
    for at in range(count):
        tensors = {f"layers.{n}.weight": values + step * at / 100 for n in range(30)}
        save_file(tensors, bench.folder / f"epoch{at:03}.safetensors")
    setup = f"""
        from pathlib import Path
        import numpy as np
        from safetensors.numpy import load_file
        from h5studio.analysis.runs.order import find_run
        from h5studio.analysis.runs.scanning import readings
        folder = Path({str(bench.folder)!r})
    """
    ours, theirs = (bench.python(work, setup=setup) for work in (_OURS, _NUMPY))
    title = f"Timeline of {count} checkpoints of 90 MB"
    bench.at_most(title, ours.seconds, theirs.seconds, 1, "NumPy")
    bench.memory(title, ours.peak_bytes, 300)


if __name__ == "__main__":
    main(run)
