"""Whatever goes wrong and whenever, the file is wholly old or wholly new."""

import errno
import functools
import itertools
import os
import random
import subprocess
import sys
import time
import warnings

import h5py
import numpy as np
import pytest

import h5studio
from h5studio.core.errors import ResultWarning, WriteError
from h5studio.files.journal import recover
from h5studio.hdf5.transactions.transaction import Transaction
from tests.systems import needs_limits, not_on_windows

STEPS = ("write", "fsync", "replace", "ftruncate", "unlink")
both_paths = pytest.mark.parametrize("in_place", [False, True], ids=["copy", "journal"])
both_formats = pytest.mark.parametrize("libver", ["earliest", "latest"])


def make(path, libver="earliest"):
    with h5py.File(path, "w", libver=libver) as file:
        file.attrs["state"] = "old"
        file["kept"] = np.arange(9000)
        file["changed"] = np.zeros(3000)
        file.create_dataset("grown", data=np.zeros(500), chunks=(400,), maxshape=(None,))
        file["doomed"] = np.ones(3000)
    return path.read_bytes()


def change(file):
    file.attrs["state"] = "new"
    file["changed"][:] = 7
    file["added"] = np.arange(4000)
    file["grown"].resize(1500, 0)
    file["grown"][500:] = 3
    del file["doomed"]


def is_new(path):
    with h5py.File(path) as file:
        return (
            file.attrs["state"] == "new"
            and set(file) == {"kept", "changed", "grown", "added"}
            and np.array_equal(file["kept"], np.arange(9000))
            and np.array_equal(file["changed"], np.full(3000, 7))
            and np.array_equal(file["added"], np.arange(4000))
            and np.array_equal(file["grown"], np.repeat([0, 3], [500, 1000]))
        )


def recover_quietly(path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ResultWarning)
        recover(path)


def intercept(patch, before):
    def step(name, real, *args, **options):
        before(name, real, args)
        return real(*args, **options)

    for name in STEPS:
        patch.setattr(os, name, functools.partial(step, name, getattr(os, name)))


@both_paths
@both_formats
@pytest.mark.parametrize("lasting", [False, True], ids=["once", "from then on"])
def test_an_error_at_every_step(tmp_path, monkeypatch, in_place, libver, lasting):
    path = tmp_path / "a.h5"
    old = make(path, libver)
    failed = set()
    for target in itertools.count():
        path.write_bytes(old)
        steps = []

        def fail(name, real, args, steps=steps, target=target):
            steps.append(name)
            if len(steps) == target + 1 and name == "write":
                real(args[0], args[1][: len(args[1]) // 2 | 1])
            if len(steps) == target + 1 or (lasting and len(steps) > target):
                raise OSError(errno.ENOSPC, "injected")

        error = None
        with monkeypatch.context() as patch:
            intercept(patch, fail)
            try:
                with Transaction(path, in_place=in_place) as transaction:
                    change(transaction.file)
            except WriteError as raised:
                error = raised
                failed.add(steps[target])
        if lasting:
            recover_quietly(path)
            assert path.read_bytes() == old or is_new(path)
        elif error:
            assert "No space left" in str(error)
            assert path.read_bytes() == old
            assert list(tmp_path.iterdir()) == [path]
        assert error or is_new(path)
        recover_quietly(path)
        if len(steps) <= target:
            break
    assert failed >= {"write", "fsync"} | (set() if in_place else {"replace"})


@not_on_windows("Windows cannot sync a folder, which this counts on")
@both_paths
@both_formats
def test_a_power_cut_at_every_step(tmp_path, monkeypatch, in_place, libver):
    """Of what was written since a file's last sync, the disk may hold none, all or some."""
    live, after = tmp_path / "live", tmp_path / "after"
    live.mkdir()
    after.mkdir()
    old = make(live / "a.h5", libver)
    synced = {(live / "a.h5").stat().st_ino: old}
    listed = {"a.h5"}
    moments = []

    def look(name=None, real=None, args=()):
        files = {item.name: (item.stat().st_ino, item.read_bytes()) for item in live.iterdir()}
        pairs = {key: (synced.get(inode, b""), now) for key, (inode, now) in files.items()}
        moments.extend([pairs, {key: pairs[key] for key in pairs if key in listed}])
        if name == "fsync":
            inode = os.fstat(args[0]).st_ino
            synced.update(item for item in files.values() if item[0] == inode)
            listed.update(files if inode == live.stat().st_ino else ())

    with monkeypatch.context() as patch:
        intercept(patch, look)
        with Transaction(live / "a.h5", in_place=in_place) as transaction:
            change(transaction.file)
    look()

    chance = random.Random(0)

    def survivors(safe, now):
        padded = safe.ljust(len(now), b"\0")
        sectors = (chance.choice([padded, now])[at : at + 512] for at in range(0, len(now), 512))
        return {safe, now, b"".join(sectors)}

    outcomes = []
    for number, moment in enumerate(moments):
        moment.pop(next((name for name in moment if name.endswith(".partial")), None), None)
        if moment in moments[:number] and number < len(moments) - 1:
            continue
        for contents in itertools.product(*(survivors(*pair) for pair in moment.values())):
            for item in after.iterdir():
                item.unlink()
            for name, content in zip(moment, contents, strict=True):
                (after / name).write_bytes(content)
            recover_quietly(after / "a.h5")
            # If the journal's header was lost, bytes that HDF5 ignores may stay at the end.
            is_old = (after / "a.h5").read_bytes().startswith(old)
            assert is_old or is_new(after / "a.h5")
            outcomes.append(is_old)
    assert outcomes[0]
    assert not outcomes[-1]


SAVER = """
import itertools, sys
import numpy as np
import hdf5plugin
from h5studio.hdf5.transactions.transaction import Transaction

path, how = sys.argv[1:]
held = Transaction(path, in_place=True) if how == "held" else None
while True:
    transaction = held or Transaction(path, in_place=how == "journal")
    file = transaction.file
    number = int(file.attrs["number"]) + 1
    for name in "abc":
        file[name][:] = number
    file["log"].resize(number * 3000, 0)
    file["log"][-3000:] = number
    file.move(f"name{number - 1}", f"name{number}")
    file.attrs["number"] = number
    transaction.commit() if held else transaction.close()
    print(number, flush=True)
"""


@pytest.mark.parametrize("trials", [6, pytest.param(200, marks=pytest.mark.optin)])
@pytest.mark.timeout(1200)
def test_kill_at_random_moments(tmp_path, trials):
    chance = random.Random(trials)
    journals = 0
    for trial in range(trials):
        path = tmp_path / "a.h5"
        with h5py.File(path, "w", libver=("earliest", "latest")[trial % 2]) as file:
            file.attrs["number"] = 0
            file.create_group("name0")
            for name, options in zip(
                "abc", ({}, {"chunks": (9000,)}, {"compression": 1}), strict=True
            ):
                file.create_dataset(name, data=np.zeros(200_000), **options)
            file.create_dataset("log", (0,), "i8", maxshape=(None,), chunks=(2000,))
        command = [sys.executable, "-c", SAVER, path, ("copy", "journal", "held")[trial % 3]]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as saver:
            first = saver.stdout.readline()
            time.sleep(chance.uniform(0, 0.15))
            saver.kill()
            promised = int((first + saver.stdout.read()).split()[-1])
        journals += len(list(tmp_path.glob("*-journal")))
        recover_quietly(path)
        assert not list(tmp_path.glob("*journal*"))
        with h5py.File(path) as file:
            number = file.attrs["number"]
            assert number in (promised, promised + 1)
            assert set(file) == {"a", "b", "c", "log", f"name{number}"}
            assert all((file[name][:] == number).all() for name in "abc")
            assert np.array_equal(file["log"], np.repeat(np.arange(1, number + 1), 3000))
    assert journals >= trials // 10


@needs_limits
@both_paths
@pytest.mark.parametrize("limit", [1000, 100_001, 400_000])
def test_a_real_size_limit(tmp_path, in_place, limit):
    path = tmp_path / "a.h5"
    old = make(path)
    script = f"""
import resource, numpy, hdf5plugin, h5studio
from h5studio.hdf5.transactions.transaction import Transaction
resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))
try:
    with Transaction({str(path)!r}, in_place={in_place}) as transaction:
        transaction.file["changed"][:] = 1
        if {limit} > 200_000:
            transaction.file.create_dataset("big", data=numpy.ones(10**6), chunks=(100,))
except h5studio.Error as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "File too large" in done.stdout
    assert path.read_bytes() == old
    assert list(tmp_path.iterdir()) == [path]


def test_copying_from_a_file_that_must_be_rolled_back_first(tmp_path):
    make(tmp_path / "a.h5")
    make(tmp_path / "b.h5")
    code = (
        "import os, sys; from h5studio.hdf5.transactions.transaction import Transaction\n"
        "live = Transaction(sys.argv[1], in_place=True); live.file['y'] = range(9000); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "a.h5"], check=True)
    with pytest.warns(ResultWarning, match="rolled back"), h5studio.edit(tmp_path / "b.h5") as file:
        file.copy("/kept", "/again", file=tmp_path / "a.h5")
    with h5py.File(tmp_path / "b.h5") as saved:
        assert np.array_equal(saved["again"], np.arange(9000))
