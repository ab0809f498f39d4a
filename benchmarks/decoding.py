"""Statistics of decoded netCDF and MATLAB values, against those of the stored ones."""

import h5py
import numpy as np

from benchmarks.harness import GB, main
from benchmarks.statistics import OURS

COLUMNS = 4096


def write_field(path, size, dtype):
    """A third of it is missing, in stretches as land is."""
    block = (np.random.default_rng(0).standard_normal((1024, COLUMNS)) * 1000).astype(dtype)
    block[:, : COLUMNS // 3] = -9999
    blocks = max(1, round(size / block.nbytes))
    with h5py.File(path, "w") as file:
        file.attrs["Conventions"] = "CF-1.8"
        dataset = file.create_dataset("d", (1024 * blocks, COLUMNS), dtype)
        dataset.attrs["_FillValue"] = block[0, 0]
        if block.dtype.kind == "i":
            dataset.attrs.update(scale_factor=0.01, add_offset=280.0)
        for start in range(0, len(dataset), 1024):
            dataset[start : start + 1024] = block


def write_matlab(path, size, dtype):
    block = np.random.default_rng(0).standard_normal((1024, COLUMNS)).astype(dtype)
    blocks = max(1, round(size / block.nbytes))
    with h5py.File(path, "w", userblock_size=512) as file:
        dataset = file.create_dataset("d", (1024 * blocks, COLUMNS), dtype)
        dataset.attrs["MATLAB_class"] = np.bytes_("double")
        for start in range(0, len(dataset), 1024):
            dataset[start : start + 1024] = block


def run(bench):
    path = bench.folder / "field.nc"
    setup = f"{OURS}\nfrom h5studio.conventions.decoded import decoded"
    for dtype, write in ("int16", write_field), ("float32", write_field), ("float64", write_matlab):
        write(path, GB * bench.scale, dtype)
        raw, ours = (
            bench.python(f"stats.summarize({view}(open_source({str(path)!r})), '/d')", setup=setup)
            for view in ("", "decoded")
        )
        bench.at_most(f"Decoded statistics of {dtype}", ours.seconds, raw.seconds, 1.5, "raw")
    path.unlink()


if __name__ == "__main__":
    main(run)
