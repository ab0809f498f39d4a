"""Converting beside a plain copy, and reading CSV beside NumPy."""

import json
import zipfile

import h5py
import numpy as np
from safetensors.numpy import save_file

from benchmarks.harness import GB, main

_TENSORS = 8


def run(bench):
    if bench.wants("convert"):
        _convert(bench)
    if bench.wants("csv"):
        _csv(bench)


def _convert(bench):
    folder = bench.folder
    rows = int(GB * bench.scale) // _TENSORS // 4096
    values = np.random.default_rng(0).standard_normal((rows, 1024), np.float32)
    save_file({f"layer{n}.weight": values for n in range(_TENSORS)}, folder / "in.safetensors")
    with h5py.File(folder / "weights.h5", "w") as file:
        for number in range(_TENSORS):
            file[f"layers/dense_{number}/vars/0"] = values
    with zipfile.ZipFile(folder / "in.keras", "w") as archive:
        archive.writestr("config.json", json.dumps({}))
        archive.write(folder / "weights.h5", "model.weights.h5")
    (folder / "weights.h5").unlink()

    def clear():
        for file in folder.glob("out.*"):
            file.unlink()

    source, copy = folder / "in.safetensors", folder / "out.copy"
    floor = bench.command("sh", "-c", 'cp "$0" "$1" && sync "$1"', source, copy, before=clear)
    for name, out in (
        ("in.safetensors", "out.h5"),
        ("in.safetensors", "out.npz"),
        ("in.keras", "out.safetensors"),
        ("in.keras", "out.weights.h5"),
    ):
        work = f"convert {name.partition('.')[2]} to {out.partition('.')[2]}"
        ours = bench.python(
            f"convert.run(convert.plan({str(folder / name)!r}, {str(folder / out)!r}))",
            setup="from h5studio.ops import convert",
            before=clear,
        )
        bench.at_most(work, ours.seconds, floor.seconds, 3, "cp + sync")
        bench.memory(work, ours.peak_bytes, 200)
    clear()


def _csv(bench):
    file = bench.folder / "table.csv"
    values = np.random.default_rng(0).standard_normal((int(1_000_000 * bench.scale), 10))
    np.savetxt(file, values, "%.6f", ",")
    plain = bench.python(f"np.loadtxt({str(file)!r}, delimiter=',')", setup="import numpy as np")
    ours = bench.python(
        f"for _ in open_incoming({str(file)!r}).scan('/table'): pass",
        setup="from h5studio.formats.incoming import open_incoming",
    )
    bench.at_most("csv: check every cell, then read", ours.seconds, plain.seconds, 10, "loadtxt")
    bench.memory("csv: check every cell, then read", ours.peak_bytes, 200)


if __name__ == "__main__":
    main(run)
