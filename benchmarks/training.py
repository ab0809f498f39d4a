"""Batches, appending and repacking, each beside plain h5py."""

import h5py
import numpy as np

import h5studio
from benchmarks.harness import Bench, main

CHUNK_ROWS = 500
BATCH = 128
IMPORTS = "import h5py, numpy as np; from h5studio import Appender, Batches"


def digits(count, seed):
    """Blots on black, which compress about as handwriting does. Pure noise would bypass lzf."""
    chance = np.random.default_rng(seed)
    y, x = np.mgrid[:28, :28]
    centres = chance.uniform(8, 20, (count, 2, 1, 1))
    ring = np.abs(np.hypot(y - centres[:, 0], x - centres[:, 1]) - 6) < 2
    return (ring * chance.integers(128, 256, (count, 28, 28))).astype(np.uint8)


def write_images(file, rows, distinct=40, drawn_every=1):
    """Every chunk is written. They are encoded once and repeated, to save time."""
    with h5py.File(file, "w") as out:
        images = out.create_dataset(
            "images", (rows, 28, 28), "u1", chunks=(CHUNK_ROWS, 28, 28), compression="lzf"
        )
        label = out.create_dataset("label", (rows,), "u1", chunks=(CHUNK_ROWS,), compression="lzf")
        pattern = distinct * CHUNK_ROWS
        is_drawn = (np.arange(pattern) % drawn_every == 0)[:, None, None]
        images[:pattern], label[:pattern] = digits(pattern, 0) * is_drawn, np.arange(pattern) % 10
        for dataset in (images, label):
            rest = (0,) * (dataset.ndim - 1)
            stored = [
                dataset.id.read_direct_chunk((n * CHUNK_ROWS, *rest)) for n in range(distinct)
            ]
            for number in range(distinct, rows // CHUNK_ROWS):
                skipped, data = stored[number % distinct]
                dataset.id.write_direct_chunk((number * CHUNK_ROWS, *rest), data, skipped)
    return str(file)


def shuffled(file):
    return f"Batches({file!r}, ['images', 'label'], batch_size={BATCH}, shuffle=True)"


def batches(bench):
    rows = max(200_000, int(2_000_000 * bench.scale) // CHUNK_ROWS * CHUNK_ROWS)
    file = write_images(bench.folder / "images.h5", rows)
    opening = f"f = h5py.File({file!r}); images, label = f['images'], f['label']"
    ours = bench.python(f"for x, y in {shuffled(file)}: pass", setup=IMPORTS)
    # h5py at its best: each read is one whole chunk.
    in_order = bench.python(
        f"""
        {opening}
        for at in range(0, {rows}, {CHUNK_ROWS}):
            images[at : at + {CHUNK_ROWS}], label[at : at + {CHUNK_ROWS}]
        """,
        setup=IMPORTS,
    )
    tried = 8
    fancy = bench.python(
        f"""
        {opening}
        for chosen in np.sort(order[: {tried * BATCH}].reshape({tried}, -1)):
            images[chosen], label[chosen]
        """,
        setup=f"{IMPORTS}; order = np.random.default_rng(0).permutation({rows})",
    )
    work = f"An epoch of shuffled batches, {rows:,} lzf images"
    bench.faster(work, ours.seconds, in_order.seconds, 0.85, "h5py in order")
    whole = fancy.seconds * rows / (tried * BATCH)
    bench.faster(work, ours.seconds, whole, 100, f"fancy indexing, scaled from {tried} batches")
    bench.memory(work, ours.peak_bytes, 400)


def first_batch(bench):
    rows = int(100_000_000 * bench.scale) // CHUNK_ROWS * CHUNK_ROWS
    # Mostly blank images keep the large file to 2 GB. They decode sooner, which helps neither side.
    small = write_images(bench.folder / "small.h5", 100_000, drawn_every=50)
    large = write_images(bench.folder / "large.h5", rows, drawn_every=50)
    few, many = (
        bench.python(f"loop = iter({shuffled(file)}); next(loop)", setup=IMPORTS)
        for file in (small, large)
    )
    work = f"First shuffled batch from {rows:,} rows"
    bench.at_most(work, many.seconds, few.seconds, 3, "that from 100,000")
    going = bench.python(f"for _ in zip(range(4000), {shuffled(large)}): pass", setup=IMPORTS)
    bench.memory(f"4,000 shuffled batches from {rows:,} rows", going.peak_bytes, 400)


def appending(bench):
    rows, file = max(5000, int(100_000 * bench.scale)), bench.folder / "rows.h5"
    setup = f"{IMPORTS}; file = {str(file)!r}; row = np.ones((28, 28), 'u1')"

    def clear():
        file.unlink(missing_ok=True)

    ours = bench.python(
        f"""
        with Appender(file, "images") as out:
            out.append_row(row)
            for _ in range({rows} - 1):
                out.append(row)
        """,
        setup=setup,
        before=clear,
    )
    by_hand = bench.python(
        f"""
        with h5py.File(file, "w") as out:
            images = out.create_dataset(
                "images", (0, 28, 28), "u1", maxshape=(None, 28, 28), chunks=(256, 28, 28)
            )
            for number in range({rows}):
                images.resize(number + 1, axis=0)
                images[number] = row
        """,
        setup=setup,
        before=clear,
    )
    work = f"Appending {rows:,} single rows, synced"
    bench.faster(work, ours.seconds, by_hand.seconds, 8, "resize and write, not synced")


def repacking(bench):
    before, after = bench.folder / "embeds.h5", bench.folder / "repacked.h5"
    step = (13, 8, 512, 768)
    # Rounded, so that lzf shrinks the chunks; it stores those that it cannot as they are.
    values = (np.random.default_rng(0).standard_normal(step, np.float32) * 8).round() / 8
    with h5py.File(before, "w") as out:
        shape, limits = (13, 16, 512, 768), (13, None, 512, 768)
        embeds = out.create_dataset(
            "embeds", shape, "f2", maxshape=limits, chunks=step, compression="lzf"
        )
        embeds[:, :8] = embeds[:, 8:] = values.astype(np.float16)
    repack = bench.h5studio("repack", before, "-o", after, "--chunks", "auto", "--force", repeat=1)
    slow, quick = (
        bench.python(
            "embeds[5, 11]", setup=f"{IMPORTS}; embeds = h5py.File({str(file)!r})['embeds']"
        )
        for file in (before, after)
    )
    work = "Reading one (512, 768) slice with h5py after repack --chunks auto"
    bench.faster(work, quick.seconds, slow.seconds, 20, "before")
    bench.memory("Repacking 82 MB chunks", repack.peak_bytes, 400)


def mixing(bench):
    """How far the classes in a batch are from even, on data that is sorted by class."""
    rows, file = 2_000_000, bench.folder / "sorted.h5"
    for classes in (10, 100, 1000):
        label = np.arange(rows) * classes // rows
        with h5py.File(file, "w") as out:
            out.create_dataset("images", (rows, 28, 28), "u1", chunks=(CHUNK_ROWS, 28, 28))
            out["label"] = label
        loader = h5studio.Batches(file, ["images", "label"], batch_size=BATCH, shuffle=True)
        ours = np.array([y for _, y in loader])
        full = np.random.default_rng(0).permutation(label).reshape(-1, BATCH)
        stored = label.reshape(-1, BATCH)
        found = [np.mean([len(set(y)) for y in each.tolist()]) for each in (ours, full, stored)]
        figure = "{:.1f} classes in a batch; {:.1f} fully shuffled, {:.1f} in order".format(*found)
        bench.note(f"Mixing {classes:,} sorted classes", figure)


def from_csv(bench):
    csv, file = bench.folder / "rows.csv", bench.folder / "rows.h5"
    values = np.random.default_rng(0).normal(size=(max(5000, int(200_000 * bench.scale)), 32))

    def clear():
        with h5py.File(file, "w") as out:
            out.create_dataset("x", (1, 32), "f4", maxshape=(None, 32), chunks=(4096, 32))

    for style, least in (("%.6f", -np.inf), ("%.18e", -np.inf), ("%g", 0)):
        np.savetxt(csv, values.clip(least), style, ",")
        work = f"append.run(append.plan({str(file)!r}, {{'/x': [{str(csv)!r}]}}))"
        ours = bench.python(work, setup="from h5studio.ops import append", before=clear)
        theirs = bench.python(f"np.loadtxt({str(csv)!r}, delimiter=',')", setup=IMPORTS)
        title = f"Append {len(values):,} x 32 numbers from CSV, written as {style}"
        title += ", half of them 0" * (least == 0)
        bench.at_most(title, ours.seconds, theirs.seconds, 3, "np.loadtxt")


def run(bench: Bench):
    for part in (batches, first_batch, appending, from_csv, repacking, mixing):
        if bench.wants(part.__name__):
            part(bench)
            for file in bench.folder.iterdir():
                file.unlink()


if __name__ == "__main__":
    main(run)
