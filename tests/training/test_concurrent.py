"""Threads, forks, signal handlers and other writers, beside `Appender` and `Batches`."""

import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest

from h5studio import Appender, Batches, ReadError, WriteError
from h5studio.hdf5.appending import row_writer
from h5studio.training import gather, schedule
from tests.systems import needs_replacing

NAMES = ["images", "label"]


def rows(first, count):
    label = np.arange(first, first + count)
    return np.broadcast_to(label[:, None, None], (count, 4, 4)).astype("i4"), label


def stored_labels(file):
    with h5py.File(file) as source:
        assert np.array_equal(source["images"][:, 3, 3], source["label"])
        return source["label"][()].tolist()


def test_threads_append_flush_and_close(tmp_path, monkeypatch):
    monkeypatch.setattr(row_writer, "_MOST_BUFFER_BYTES", 1000)
    out = Appender(tmp_path / "a.h5", NAMES)

    def work(thread):
        landed = []
        for call in range(150):
            first = (thread * 1000 + call) * 3
            try:
                out.append(*rows(first, 3))
                landed.append(first)
                assert out.rows % 3 == 0
                if call % 50 == 10:
                    out.flush()
            except WriteError as error:
                assert "closed" in str(error)
        out.close()
        return landed

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            landed = [first for each in pool.map(work, range(4)) for first in each]
    finally:
        sys.setswitchinterval(interval)
    calls = sorted(np.reshape(stored_labels(tmp_path / "a.h5"), (-1, 3)).tolist())
    assert calls == [[first, first + 1, first + 2] for first in landed]
    assert out.rows == 3 * len(landed) >= 450


def test_a_flush_in_the_middle_of_a_call_keeps_the_step(tmp_path, monkeypatch):
    file, add = tmp_path / "a.h5", row_writer.RowWriter.add

    def add_and_be_signalled(lane, block):
        add(lane, block)
        monkeypatch.undo()
        out.flush()
        shutil.copy(file, tmp_path / "flushed.h5")

    with Appender(file, NAMES) as out:
        out.append(*rows(0, 2))
        monkeypatch.setattr(row_writer.RowWriter, "add", add_and_be_signalled)
        out.append(*rows(2, 3))
    assert stored_labels(tmp_path / "flushed.h5") == [0, 1]
    assert stored_labels(file) == [0, 1, 2, 3, 4]


FORKING = """
import atexit, gc, os, sys, numpy as np, h5studio
from pathlib import Path
def folder():
    return {file: file.read_bytes() for file in Path(sys.argv[1]).parent.iterdir()}
out = h5studio.Appender(sys.argv[1], "x")
for ending in ("exit", "forget", "exit"):
    out.append(np.arange(out.rows, out.rows + 300_000))
    descriptor = out._transaction._guard.raw.descriptor
    before, position = folder(), os.lseek(descriptor, 0, os.SEEK_CUR)
    if not os.fork():
        for use in (out.flush, lambda: out.append(1)):
            try:
                use()
            except h5studio.WriteError as error:
                print("another process" in str(error), flush=True)
        out.close()
        if ending == "forget":  # as multiprocessing does
            atexit._clear()
            del out
            gc.collect()
            os._exit(0)
        sys.exit()
    assert os.wait()[1] == 0
    assert folder() == before and position == os.lseek(descriptor, 0, os.SEEK_CUR)
    out.flush()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
def test_a_forked_child_is_refused_and_touches_nothing(tmp_path):
    command = [sys.executable, "-W", "ignore", "-c", FORKING, tmp_path / "a.h5"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stderr, done.stdout) == ("", "True\n" * 6)
    with h5py.File(tmp_path / "a.h5") as source:
        assert np.array_equal(source["x"], np.arange(900_000))


def test_an_appender_is_not_sent_to_another_process(tmp_path):
    with Appender(tmp_path / "a.h5", "x") as out, pytest.raises(WriteError, match="its own"):
        pickle.dumps(out)


@pytest.fixture(params=["all rows compared", "sampled"])
def large(request, monkeypatch):
    monkeypatch.setattr(schedule, "_WINDOW_ROWS", 200)
    if request.param == "sampled":
        monkeypatch.setattr(gather, "_SAMPLE_BYTES", 3000)


def one_row_changed(file, other):
    with h5py.File(shutil.copyfile(file, other), "r+") as out:
        out["images"][277], out["label"][277] = 5000, 5000
    shutil.copyfile(other, file)


CHANGES = {
    "renamed over": lambda file, other: os.replace(other, file),
    "written over": lambda file, other: shutil.copyfile(other, file),
    "deleted": lambda file, other: file.unlink(),
    "edited": one_row_changed,
}


@pytest.mark.parametrize(
    "change", [pytest.param("renamed over", marks=needs_replacing), *list(CHANGES)[1:]]
)
@pytest.mark.parametrize(
    ("shuffle", "layout"),
    [(False, {}), (True, {"compression": "gzip", "chunk_rows": 64}), ("exact", {"chunk_rows": 0})],
)
def test_old_rows_never_mix_with_new(numbered, large, change, shuffle, layout):
    file, other = numbered(1000, **layout), numbered(1500, first=5000, name="b.h5", **layout)
    batches = Batches(file, NAMES, batch_size=10, shuffle=shuffle, memory="20kB")
    in_worker = pickle.loads(pickle.dumps(batches))
    loop = iter(batches)
    seen = next(loop)[1].tolist()
    CHANGES[change](file, other)
    with pytest.raises(ReadError, match=r"data\.h5"):
        for _, label in loop:
            seen += label.tolist()
    assert max(seen) < 1000
    for read in (lambda: list(batches), lambda: batches[3], lambda: list(in_worker)):
        with pytest.raises(ReadError):
            read()


@pytest.mark.parametrize("kind", ["link", "virtual", "npy"])
def test_the_file_that_holds_the_values_is_watched(numbered, tmp_path, kind):
    file, behind = tmp_path / "front.h5", numbered(100)
    with h5py.File(file, "w") as out:
        layout = h5py.VirtualLayout((100,), "i8")
        layout[:] = h5py.VirtualSource(behind, "label", (100,))
        out.create_virtual_dataset("virtual", layout)
        out["link"] = h5py.ExternalLink(str(behind), "label")
    np.save(tmp_path / "a.npy", np.arange(100))
    batches = Batches(tmp_path / "a.npy", "array") if kind == "npy" else Batches(file, kind)
    assert next(iter(batches)).tolist() == list(range(100))
    numbered(200, first=7)
    np.save(tmp_path / "a.npy", np.arange(7, 207))
    with pytest.raises(ReadError, match="written over"):
        list(batches)


@pytest.mark.parametrize("names", [NAMES, ["out/images", "out/label"]])
@pytest.mark.parametrize("spare", [0, 500])
def test_appends_by_another_writer_leave_the_epoch_as_it_was(tmp_path, large, names, spare):
    file = tmp_path / "a.h5"
    with h5py.File(file, "w") as out:
        for name, data in zip(NAMES, rows(0, 1000 + spare), strict=True):
            made = out.create_dataset(name, data=data, maxshape=(None, *data.shape[1:]))
            made.attrs["last_index"] = 1000
    batches, seen = Batches(file, NAMES, batch_size=100, memory="20kB"), []
    with Appender(file, names) as out:
        for _, label in batches:
            seen += label.tolist()
            out.append(*rows(out.rows, 5))
            out.flush()
    assert seen == np.concatenate([label for _, label in batches]).tolist() == list(range(1000))
    assert len(Batches(file, names, batch_size=1)) == out.rows
