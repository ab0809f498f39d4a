import errno
import io
import os
import shutil
import stat
import subprocess
import sys
import tracemalloc

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from h5studio.core.errors import NotFoundError, RefusedError
from h5studio.files import locks
from h5studio.files.journal import recover
from h5studio.files.locks import BusyError, ChangedError, ReadOnlyError
from h5studio.files.rawfile import RawFile
from h5studio.files.stamps import Stamp
from h5studio.hdf5.transactions import pages
from h5studio.hdf5.transactions.file import GuardedFile
from h5studio.hdf5.transactions.transaction import Transaction

both_paths = pytest.mark.parametrize("in_place", [False, True], ids=["copy", "journal"])
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses what only Linux has")


@pytest.fixture
def path(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"] = np.arange(5000)
    return tmp_path / "a.h5"


def names(path):
    with h5py.File(path, locking=False) as file:
        return set(file)


@linux_only
@both_paths
def test_keeps_permissions_and_writes_through_a_symbolic_link(path, in_place):
    path.chmod(0o640)
    os.setxattr(path, "user.tag", b"mine")
    link = path.with_name("link.h5")
    link.symlink_to(path.name)
    with Transaction(link, in_place=in_place) as transaction:
        transaction.file["y"] = 1
    assert link.is_symlink()
    assert names(path) == {"x", "y"}
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert os.getxattr(path, "user.tag") == b"mine"
    assert set(path.parent.iterdir()) == {path, link}


def test_every_hard_link_sees_the_change(path):
    os.link(path, path.with_name("b.h5"))
    with Transaction(path, in_place=False) as transaction:
        transaction.file["y"] = 1
    assert names(path.with_name("b.h5")) == {"x", "y"}


@both_paths
def test_an_exception_leaves_the_bytes_and_the_date(path, in_place):
    old, stamp = path.read_bytes(), Stamp.of(path)
    with pytest.raises(ZeroDivisionError), Transaction(path, in_place=in_place) as transaction:
        transaction.file["y"] = np.ones(100_000)
        transaction.file["x"][0] = 1 // 0
    assert path.read_bytes() == old
    assert stamp.is_current()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"libver": "latest"},
        {"libver": "latest", "userblock_size": 8192},
        {"fs_strategy": "fsm", "fs_persist": True},
        {"fs_strategy": "page", "fs_persist": True},
    ],
    ids=str,
)
@both_paths
def test_each_commit_is_a_file_that_others_can_open_and_extend(tmp_path, options, in_place):
    path, seen = tmp_path / "a.h5", tmp_path / "seen.h5"
    h5py.File(path, "w", **options).close()
    with Transaction(path, in_place=in_place) as transaction:
        for number in range(4):
            transaction.file[f"d{number}"] = np.full(3000, number)
            transaction.file.pop(f"d{number - 2}", None)
            transaction.commit()
            shutil.copyfile(path, seen)
            with h5py.File(seen, "r+") as file:
                file["more"] = np.full(3000, -1)
                assert (file[f"d{number}"][:] == number).all()


def test_a_new_file_appears_at_its_first_commit(tmp_path):
    path = tmp_path / "new.h5"
    transaction = Transaction(path, create=True)
    transaction.file["a"] = 1
    assert not path.exists()
    transaction.commit()
    with pytest.raises(BusyError):
        Transaction(path)
    transaction.file["b"] = np.ones(9999)
    transaction.abort()
    assert names(path) == {"a"}
    assert list(tmp_path.iterdir()) == [path]


def test_added_bytes_are_written_once_and_changed_ones_spill(path, monkeypatch):
    monkeypatch.setattr(pages, "MEMORY_BYTES", 1 << 20)
    block, written, write = np.ones(1 << 17), [], os.write
    monkeypatch.setattr(os, "write", lambda *args: written.append(write(*args)) or written[-1])
    with Transaction(path, in_place=True) as transaction:
        dataset = transaction.file.create_dataset("big", (24, len(block)), "f8")
        for row in range(24):
            dataset[row] = block
        transaction.commit()
        assert sum(written) < dataset.nbytes * 1.01
        tracemalloc.start()
        for row in range(24):
            dataset[row] = block * row
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 8 << 20
    with h5py.File(path) as file:
        assert file["big"][:, -1].tolist() == list(range(24))


spans = st.tuples(st.integers(0, 40_000), st.integers(0, 9000))


@given(st.lists(st.tuples(st.sampled_from(["write", "write", "truncate", "commit"]), spans)))
def test_the_file_object_behaves_like_a_file(tmp_path_factory, steps):
    path = tmp_path_factory.mktemp("guard") / "a"
    committed = os.urandom(30_001)
    path.write_bytes(committed)
    plain, guard = io.BytesIO(committed), GuardedFile(RawFile(path), is_private=False)
    for action, (offset, size) in steps:
        if action == "write" and size:
            data = os.urandom(size)
            for file in plain, guard:
                file.seek(offset)
                file.write(data)
        elif action == "truncate":
            plain = io.BytesIO(plain.getvalue()[:offset].ljust(offset, b"\0"))
            guard.truncate(offset)
        elif action == "commit":
            guard.commit()
            committed = plain.getvalue()
        assert guard.peek(0, 99_999) == plain.getvalue()
        assert path.read_bytes().startswith(committed)
    guard.abandon()
    guard.raw.close()
    assert path.read_bytes() == committed


@pytest.mark.parametrize(
    ("opening", "message"),
    [
        ("f = h5py.File(p, 'r+')", "open for writing"),
        ("f = h5py.File(p, 'r')", "open for reading"),
        ("f = h5py.File(p, 'w', libver='latest'); f.swmr_mode = True", "h5clear"),
    ],
)
def test_a_file_open_elsewhere_is_refused(path, opening, message):
    script = f"import h5py; p = {str(path)!r}; {opening}; print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as other:
        other.stdout.readline()
        with pytest.raises(BusyError, match=message):
            Transaction(path, in_place=True)
        other.communicate(b"\n")


@linux_only
def test_a_reader_keeps_the_old_file(path, monkeypatch):
    monkeypatch.setattr("h5studio.hdf5.transactions.transaction.COPY_BELOW_BYTES", 0)
    with h5py.File(path) as reader:
        with Transaction(path) as transaction:
            transaction.file["x"][0] = 9
            with pytest.raises(BusyError):
                Transaction(path)
        assert reader["x"][0] == 0
    with h5py.File(path) as file:
        assert file["x"][0] == 9
    assert list(path.parent.iterdir()) == [path]


@both_paths
def test_hdf5_is_kept_out_meanwhile(path, in_place):
    with Transaction(path, in_place=in_place) as transaction:
        for _ in range(2):
            with pytest.raises(OSError, match="unable to lock"):
                h5py.File(path, "r+")
            transaction.commit()


def test_refusals(path):
    stamp = Stamp.of(path)
    os.utime(path, (1, 1))
    with pytest.raises(ChangedError):
        Transaction(path, expected=stamp)
    with pytest.raises(NotFoundError):
        Transaction(path.with_name("absent.h5"))
    path.write_text("a,b\n1,2\n")
    with pytest.raises(RefusedError, match="not an HDF5 file"):
        Transaction(path)
    path.chmod(0o444)
    with pytest.raises(ReadOnlyError, match="read-only"):
        Transaction(path)


@both_paths
@pytest.mark.parametrize("size", [1, 100_000])
def test_a_writer_that_takes_no_lock_keeps_its_work(path, in_place, size):
    transaction = Transaction(path, in_place=in_place)
    transaction.file["ours"] = np.ones(size)
    with h5py.File(path, "r+", locking=False) as file:
        file["theirs"] = np.arange(9000)
    with pytest.raises(ChangedError):
        transaction.close()
    with h5py.File(path) as file:
        assert set(file) == {"x", "theirs"}
        assert np.array_equal(file["theirs"], np.arange(9000))


def test_external_links_are_not_followed(path):
    with h5py.File(path, "r+") as file:
        file["outside"] = h5py.ExternalLink("other.h5", "/")
        file["g/soft"] = h5py.SoftLink("/outside/x")
        file["g/near"] = h5py.SoftLink("/x")
        file["loop"] = h5py.SoftLink("loop")
    with Transaction(path) as transaction:
        assert transaction.locate("/g/near").shape == (5000,)
        for through in "/outside/x", "/g/soft":
            with pytest.raises(RefusedError, match="external link"):
                transaction.locate(through)
        for absent in "/loop", "/x/y", "/nothing":
            with pytest.raises(NotFoundError):
                transaction.locate(absent)


@linux_only
@both_paths
def test_without_flock_or_positional_calls(path, monkeypatch, in_place):
    def unsupported(*_):
        raise OSError(errno.ENOLCK, "no locks")

    def replace_unless_open(source, destination, replace=os.replace):
        held = {os.path.realpath(f"/proc/self/fd/{name}") for name in os.listdir("/proc/self/fd")}
        assert not held & {str(source), str(destination)}
        replace(source, destination)

    monkeypatch.setattr(locks.fcntl, "flock", unsupported)
    monkeypatch.setattr(os, "replace", replace_unless_open)
    for name in "pread", "pwrite", "preadv", "chown", "geteuid":
        monkeypatch.delattr(os, name)
    with Transaction(path, in_place=in_place) as transaction:
        (claim,) = path.parent.glob("*.lock")
        transaction.file["y"] = 1
        transaction.commit()
        transaction.file["z"] = np.ones(9999)
        recover(path)
        with pytest.raises(BusyError, match=claim.name):
            Transaction(path)
    assert names(path) == {"x", "y", "z"}
    claim.with_name(claim.name.replace(f"-{os.getpid()}-", "-999999999-")).touch()
    Transaction(path).close()
    assert list(path.parent.iterdir()) == [path]
