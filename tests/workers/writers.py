"""Every operation that writes, on small inputs, and ways to make one fail in a child process."""

import itertools
import os
import shutil
import signal
import time
import warnings
from pathlib import Path
from unittest import mock

import h5py
import numpy as np

import h5studio
from h5studio.core import progress
from h5studio.edits import attributes, incoming, save
from h5studio.files.stamps import Stamp
from h5studio.hdf5.repacking.options import Compression, Options
from h5studio.hdf5.transactions.transaction import Transaction
from h5studio.ops import append, compact, convert, export, extract, fuel, repack
from tests.ops.scripted import scripted_pieces

KERAS = Path(__file__).parents[1] / "formats/models/mlp/shared_fold0.keras"


def make_inputs(folder):
    folder.mkdir()
    values = np.random.default_rng(0).random((200, 50), "f4")
    for name, group in ("a", "one"), ("b", "one"), ("other", "two"), ("linked", "one"):
        with h5py.File(folder / f"{name}.h5", "w") as file:
            file["junk"] = values
            file.create_dataset(f"{group}/x", data=values, chunks=(20, 50), maxshape=(None, 50))
            file[f"{group}/y"] = values + ord(name[0])
            file[f"rows_{group}"] = np.arange(200)
            del file["junk"]
    with h5py.File(folder / "layers.h5", "w") as file:
        file["dense/kernel"], file["dense_1/kernel"] = values, values
    scripted_pieces(folder / "layers.h5", folder)
    os.link(folder / "linked.h5", folder / "link")  # which makes a save use the journal
    np.save(folder / "rows.npy", values)
    whole = (folder / "a.h5").read_bytes()
    (folder / "a.h5.001").write_bytes(whole[:70_000])
    (folder / "a.h5.002").write_bytes(whole[70_000:])
    h5studio.split(folder / "a.h5", parts=3, out_dir=folder / "parts")
    h5studio.split(folder / "b.h5", parts=3, out_dir=folder / "old")
    with h5py.File(folder / "b.h5", "r+") as file:
        file["one/y"][...] = -values
    for name in "ab":
        shutil.copy(KERAS, folder / f"{name}.keras")


def planned(module, *args, **options):
    module.run(module.plan(*args, **options))


def steps(file):
    with h5studio.open(file) as source:
        return [
            attributes.set_attribute(source, "/one", "note", "new"),
            incoming.bring(source, "/imported", Path("rows.npy").absolute()),
        ]


def saving(file):
    save.save(file, steps(file), Stamp.of(file))


A, OUT = Path("a.h5"), Path("new/deeper/out.h5")
WRITERS = {
    "split": lambda: h5studio.split(A, parts=2, out_dir="new/deeper"),
    "split over a set": lambda: h5studio.split("b.h5", parts=3, out_dir="old", force=True),
    "split over another": lambda: h5studio.split("b.h5", parts=2, out_dir="old", force=True),
    "parts": lambda: h5studio.merge("parts", "b.h5", force=True),
    "pieces": lambda: h5studio.merge(["a.h5.001", "a.h5.002"], OUT),
    "union": lambda: h5studio.merge([A, "other.h5"], OUT),
    "concat": lambda: h5studio.merge([A, "b.h5"], OUT, concat=True),
    "repair": lambda: h5studio.merge(["piece_0.h5", "piece_1.h5"], OUT, case="repair"),
    "average": lambda: h5studio.average([A, "b.h5"], OUT),
    "average keras": lambda: h5studio.average(["a.keras", "b.keras"], "new/out.keras"),
    "average npz": lambda: h5studio.average([A, "b.h5"], "new/out.npz"),
    "extract": lambda: planned(extract, A, ["/one"], OUT),
    "convert": lambda: planned(convert, A, "new/out.safetensors"),
    "convert keras": lambda: planned(convert, "a.keras", OUT),
    "convert npy": lambda: planned(convert, "rows.npy", OUT),
    "export csv": lambda: planned(export, A, "/one/x", "new/out.csv"),
    "export npy": lambda: planned(export, A, "/one/x", "new/out.npy"),
    "repack": lambda: planned(repack, A, OUT, Options("rows", Compression("gzip"))),
    "fuel": lambda: planned(fuel, [A], ["train=0:150"]),
    "fuel copy": lambda: planned(fuel, [A], ["train=0:150"], out=OUT),
    "append": lambda: planned(append, A, {"/one/x": ["rows.npy"]}),
    "append new": lambda: planned(append, OUT, {"/x": ["rows.npy"]}),
    "save": lambda: saving(A),
    "save journalled": lambda: saving(Path("linked.h5")),
    "save as": lambda: save.save_as(A, steps(A), OUT),
    "compact": lambda: compact.compact(A, Stamp.of(A)),
}


def write(name, folder):
    os.chdir(folder)
    with warnings.catch_warnings(action="ignore"):
        WRITERS[name]()


def write_within(limit, name, folder):
    """No file can grow past `limit` bytes, as if the disk were full."""
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, before[1]))
    try:
        write(name, folder)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def write_unwarned(name, folder):
    """As if another program filled the disk just after its free room was looked up."""
    with mock.patch("shutil.disk_usage", return_value=mock.Mock(free=1 << 40)):
        write(name, folder)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def invite_cancel():
    progress.partial("now")
    time.sleep(0.05)


def write_until(step, name, folder, calls, interrupt=die):
    """Interrupt just after that many of `calls`, which are functions of `os` or of `progress`."""
    counter = itertools.count(1)

    def fatal(function):
        def wrapped(*args, **options):
            result = function(*args, **options)
            if next(counter) == step:
                interrupt()
            return result

        return wrapped

    for call in calls:
        module = os if hasattr(os, call) else progress
        setattr(module, call, fatal(getattr(module, call)))
    write(name, folder)


def append_and_wait(file):
    with Transaction(file, in_place=True) as transaction:
        transaction.file["more"] = np.ones(50_000)
        assert file.with_name(f"{file.name}.h5studio-journal").exists()
        progress.partial("waiting")
        signal.pause()
