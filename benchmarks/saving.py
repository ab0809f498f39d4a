"""Saving a small edit costs the same whatever the size of the file."""

import shutil

import h5py
import numpy as np

from benchmarks.harness import GB, MB, main

_ROW = 8 * MB
_ROWS_IN_A_DATASET = 5


def _make(path, size):
    row = np.random.default_rng(0).random(_ROW // 4, np.float32)
    with h5py.File(path, "w") as file:
        for number in range(max(1, round(size / _ROW / _ROWS_IN_A_DATASET))):
            dataset = file.create_dataset(f"layer{number}/w", (_ROWS_IN_A_DATASET, len(row)), "f4")
            for index in range(_ROWS_IN_A_DATASET):
                dataset[index] = row


def _edit(bench, path, work, repeat=None):
    setup = "import h5studio, time; h5studio.edit"
    work = f"with h5studio.edit({str(path)!r}) as file: {work}"
    return bench.python(work, setup=setup, repeat=repeat)


def _nested_groups(bench):
    path = bench.folder / "nested.h5"

    def empty():
        h5py.File(path, "w").close()

    def ours(count):
        work = f"with h5studio.edit({str(path)!r}) as file: file.create_group('/g' * {count})"
        return bench.python(work, setup="import h5studio; h5studio.edit", before=empty).seconds

    work = f"with h5py.File({str(path)!r}, 'r+') as file: {{}}"
    one_by_one = work.format("reduce(h5py.Group.create_group, 'g' * 1500, file)")
    setup = "import h5py; from functools import reduce"
    plain = bench.python(one_by_one, setup=setup, before=empty).seconds
    at_once = work.format("file.create_group('/g' * 1500)")
    name, some = "Saving 1,500 nested new groups", ours(1500)
    bench.at_most(name, some, plain, 5, "h5py making each")
    bench.at_most(
        name, some, bench.python(at_once, setup=setup, before=empty).seconds, 5, "one call"
    )
    bench.at_most("Saving 3,000 of them", ours(3000), some, 2.5, "1,500")


def _other_formats(bench):
    source = bench.folder / "source.h5"
    _make(source, GB * bench.scale)
    for ending in ("safetensors", "npz", "pt"):
        path = bench.folder / f"edited.{ending}"
        bench.h5studio("convert", source, "-o", path, repeat=1)
        every = "[file.scale(node.path, ..., -1) for node in file.walk() if node.is_dataset]"
        peak = _edit(bench, path, every, 1).peak_bytes
        bench.memory(f"Scaling and saving all of 1 GB as .{ending}", peak, 200)
        path.unlink()
    source.unlink()


def run(bench):
    if bench.wants("nested-groups"):
        _nested_groups(bench)
    if bench.wants("saving-formats"):
        _other_formats(bench)
    if not bench.wants("saving"):
        return
    small, large, copy = (bench.folder / name for name in ("1.h5", "10.h5", "copy.h5"))
    attribute = "file.set_attr('/layer0', 'saved', time.time())"
    _make(small, GB * bench.scale)
    ours = _edit(bench, small, attribute, 3 * bench.repeat)
    copying = bench.python(
        f"shutil.copyfile({str(small)!r}, {str(copy)!r}); os.fsync(os.open({str(copy)!r}, 0))",
        setup="import os, shutil",
        before=lambda: copy.unlink(missing_ok=True),
    )
    copy.unlink()
    name = "Saving one attribute in"
    bench.at_most(f"{name} 1 GB", ours.seconds, copying.seconds, 0.1, "a synced copy")
    every = "[file.scale(node.path, ..., -1) for node in file.walk() if node.is_dataset]"
    bench.memory("Scaling and saving all of 1 GB", _edit(bench, small, every, 1).peak_bytes, 200)
    small.unlink()
    if shutil.disk_usage(bench.folder).free < 11 * GB * bench.scale:
        raise SystemExit("The 10 GB file does not fit; give --dir or a smaller --scale.")
    _make(large, 10 * GB * bench.scale)
    in_large = _edit(bench, large, attribute, 3 * bench.repeat)
    bench.at_most(f"{name} 10 GB", in_large.seconds, ours.seconds, 2, "the same in 1 GB")


if __name__ == "__main__":
    main(run)
