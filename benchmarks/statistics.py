"""Exact statistics, reading small regions, and listing a huge group."""

import textwrap

import h5py
import numpy as np

from benchmarks.harness import GB, MB, main

OURS = """
from h5studio.analysis import stats
from h5studio.formats.detect import open_source
import h5studio.hdf5.reading.source
"""

# The figures that we give, computed as a careful NumPy user would.
NUMPY = """
finite = values[np.isfinite(values)]
np.isnan(values).sum(), np.isinf(values).sum(), (values == 0).sum()
finite.min(), finite.max(), finite.mean(dtype="f8"), finite.std(dtype="f8")
np.histogram(finite, 64)
"""
COLUMNS = 4096


def write_weights(path, size, **options):
    block = np.random.default_rng(0).standard_normal((1024, COLUMNS), dtype="f4")
    if options:
        block = block.round(2)  # pure noise would not be compressed
    blocks = max(1, round(size / block.nbytes))
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("d", (1024 * blocks, COLUMNS), "f4", **options)
        dataset[:1024] = block
        step = dataset.chunks[0] if options else 1024
        for start in range(1024, len(dataset), step):
            if options:
                stored = dataset.id.read_direct_chunk((start % 1024, 0))[1]
                dataset.id.write_direct_chunk((start, 0), stored)
            else:
                dataset[start : start + step] = block
    return path


def summarize(bench, path):
    return bench.python(f"stats.summarize(open_source({str(path)!r}), '/d')", setup=OURS)


def plain(bench):
    path = write_weights(bench.folder / "plain.h5", GB * bench.scale)
    ours = summarize(bench, path)
    load = f"import h5py, numpy as np; values = h5py.File({str(path)!r})['d'][()]"
    theirs = bench.python(NUMPY, setup=load)
    work = f"Exact statistics of {bench.scale:g} GB of float32"
    bench.faster(work, ours.seconds, theirs.seconds, 7, "NumPy on the loaded array")
    bench.memory(work, ours.peak_bytes, 200)
    small = summarize(bench, write_weights(path, GB * bench.scale / 10))
    growth = (ours.peak_bytes - small.peak_bytes) / MB
    figure = f"{small.peak_bytes / MB:.0f} MB, then {ours.peak_bytes / MB:.0f} MB"
    bench.report("Memory of statistics at ten times the size", figure, "within 20 MB", growth < 20)
    path.unlink()


def gzip(bench):
    options = {"chunks": (64, COLUMNS), "compression": "gzip"}
    path = write_weights(bench.folder / "gzip.h5", GB * bench.scale, **options)
    ours = summarize(bench, path)
    load = f"values = h5py.File({str(path)!r})['d'][()]"
    theirs = bench.python(load + NUMPY, setup="import h5py, numpy as np")
    work = f"Exact statistics of {bench.scale:g} GB of gzip float32"
    bench.faster(work, ours.seconds, theirs.seconds, 3, "h5py and NumPy")
    bench.memory(work, ours.peak_bytes, 200)
    path.unlink()


def large_chunks(bench):
    path = bench.folder / "chunks.h5"
    random = np.random.default_rng(0)
    chunk = (random.integers(-8, 8, (13, 8, 512, 768), dtype="i1") / np.float16(4)).astype("f2")
    for name in ("gzip", "lzf"):
        with h5py.File(path, "w") as file:
            options = {"compression": name, "compression_opts": 1 if name == "gzip" else None}
            file.create_dataset("d", data=chunk, chunks=chunk.shape, **options)
        ours = bench.python(f"open_source({str(path)!r}).read('/d', (0, 0))", setup=OURS)
        theirs = bench.python(f"h5py.File({str(path)!r})['d'][0, 0]", setup="import h5py")
        work = f"First (512, 768) slice of an 82 MB {name} chunk"
        bench.faster(work, ours.seconds, theirs.seconds, 10, "h5py")
        bench.memory(f"Statistics of an 82 MB {name} chunk", summarize(bench, path).peak_bytes, 200)
    path.unlink()


def listing(bench):
    path, count = bench.folder / "links.h5", int(1_000_000 * bench.scale)
    for libver in ("earliest", "latest"):
        with h5py.File(path, "w", libver=libver) as file:
            file["d"], group = 1, file.create_group("g")
            for number in range(count):
                group.id.links.create_hard(b"item_%d" % number, file.id, b"d")
        first = f"""
            source = open_source({str(path)!r})
            source.node("/g")
            [source.node("/g/" + name) for name in source.names("/g", 50)]
        """
        ours = bench.python(first, setup=OURS)
        theirs = bench.python(f"list(h5py.File({str(path)!r})['g'])", setup="import h5py")
        work = f"First 50 objects of a group of {count:,} links, {libver} format"
        bench.faster(work, ours.seconds, theirs.seconds, 5, "listing its names with h5py")
    path.unlink()


def wide_table(bench):
    path, rows = bench.folder / "table.h5", max(20_000, int(200_000 * bench.scale))
    values = np.random.default_rng(0).standard_normal((rows, 400), dtype="f4")
    with h5py.File(path, "w") as file:
        file["d"] = values.view([(f"c{number}", "f4") for number in range(400)])[:, 0]
    setup = f"{OURS}from h5studio.analysis.browsing import Binning, Delivered, summarize_all"
    work = f"summarize_all(open_source({str(path)!r}), '/d', Delivered(), Binning(), None)"
    ours = bench.python(work, setup=setup)
    load = f"table = h5py.File({str(path)!r})['d'][()]\nfor name in table.dtype.names:\n"
    each = textwrap.indent(f"values = table[name]{NUMPY}", " ")
    theirs = bench.python(load + each, setup="import h5py, numpy as np")
    title = f"Statistics of a table of {rows:,} rows and 400 columns"
    bench.at_most(title, ours.seconds, theirs.seconds, 1, "h5py and NumPy")
    bench.memory(title, ours.peak_bytes, 200)
    path.unlink()


def run(bench):
    for measure in (plain, wide_table, gzip, large_chunks, listing):
        if bench.wants(measure.__name__):
            measure(bench)


if __name__ == "__main__":
    main(run)
