"""Files that another program has open, and how every sync reaches the disk."""

import errno
import os
import re
import subprocess
import sys
from contextlib import contextmanager

import h5py
import pytest

import h5studio
from h5studio.files import locks, rawfile
from h5studio.files.location import OpenSpan
from h5studio.files.output import Staging
from h5studio.files.rawfile import RawFile
from tests.samples import PROJECT
from tests.systems import not_on_windows, only_on_windows

pinning = only_on_windows("elsewhere an open file can be replaced")
OPENER = """
import h5py, sys
try:
    file = h5py.File(*sys.argv[1:])
except OSError as error:
    print(error, flush=True)
else:
    print("open", flush=True)
    sys.stdin.read()
    file.close()
"""


@pytest.fixture
def file(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as h5:
        h5["x"] = [1, 2]
    return tmp_path / "a.h5"


@contextmanager
def h5py_elsewhere(file, mode):
    command = [sys.executable, "-c", OPENER, file, mode]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        yield other.stdout.readline().decode().strip()


def note(file):
    with h5studio.edit(file) as edited:
        edited.set_attr("/", "note", 1)


def test_our_lock_keeps_hdf5_out_and_lets_the_file_be_viewed(file):
    with RawFile(file) as raw:
        lock = locks.Lock(raw, file)
        with h5py_elsewhere(file, "r+") as answer:
            assert "unable to lock" in answer
        assert file.read_bytes().startswith(b"\x89HDF")
        lock.release()
        assert not locks.has_writer(file)


def test_the_lock_of_hdf5_keeps_us_out(file):
    with h5py_elsewhere(file, "r+") as answer:
        assert answer == "open" and locks.has_writer(file)
        with RawFile(file) as raw, pytest.raises(locks.BusyError, match="writing elsewhere"):
            locks.Lock(raw, file)
    note(file)


@pinning
def test_a_file_in_use_is_not_blamed_on_permissions(file, monkeypatch):
    monkeypatch.setattr(rawfile, "PATIENCE_SECONDS", 0.2)
    before = file.read_bytes()
    with file.open("rb"):
        with pytest.raises(locks.BusyError, match=r"a\.h5: another program is using it\. Close it"):
            note(file)
        with (
            pytest.raises(h5studio.WriteError, match=r"a\.h5: .*is using it\. Close it"),
            Staging(force=True) as staging,
        ):
            staging.add(file).write_text("new")
    assert list(file.parent.iterdir()) == [file] and file.read_bytes() == before


@pinning
def test_a_file_that_is_shared_with_nobody_is_called_in_use(file):
    import _winapi

    handle = _winapi.CreateFile(str(file), _winapi.GENERIC_READ, 0, 0, _winapi.OPEN_EXISTING, 0, 0)
    try:
        with pytest.raises(h5studio.ReadError, match=r"is using it\. Close it there"):
            h5studio.open(file)
    finally:
        _winapi.CloseHandle(handle)


def test_a_read_that_a_lock_stops_is_told_from_a_lack_of_rights(file, monkeypatch):
    """Wine lets a locked file be read, so this imitates the C runtime's answer."""

    class Locked:
        def seek(self, offset):
            pass

        def readinto(self, buffer):
            raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.delattr(os, "preadv", raising=False)
    with OpenSpan(file) as span, monkeypatch.context() as patch:
        patch.setattr(span.raw, "_reader", Locked())
        with pytest.raises(h5studio.ReadError, match=r"is using it\. Close it there"):
            span.head(8)


@pinning
@pytest.mark.parametrize("written", [b"", b"theirs"])
def test_replacing_waits_for_a_reader_but_not_for_a_writer(tmp_path, monkeypatch, written):
    old, new = tmp_path / "old", tmp_path / "new"
    new.write_bytes(b"ours")
    other = old.open("wb")

    def finish(_):
        other.write(written)
        other.close()

    monkeypatch.setattr(rawfile.time, "sleep", finish)
    if written:
        with pytest.raises(PermissionError):
            rawfile.replace(new, old)
    else:
        rawfile.replace(new, old)
    assert other.closed and old.read_bytes() == (written or b"ours")


def test_a_file_can_be_renamed_while_its_bytes_are_read(file):
    with OpenSpan(file) as span:
        file.rename(file.with_name("b.h5"))
        assert span.head(4) == b"\x89HDF"


@not_on_windows("imitates macOS")
def test_files_and_folders_are_synced_past_the_cache_of_the_drive(file, monkeypatch):
    plain, full = [], []
    monkeypatch.setattr(os, "fsync", lambda descriptor: plain.append(os.fstat(descriptor).st_ino))
    monkeypatch.setattr("fcntl.F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr("fcntl.fcntl", lambda fd, order: full.append((os.fstat(fd).st_ino, order)))
    note(file)
    assert full == [(inode, 51) for inode in plain]
    assert {file.stat().st_ino, file.parent.stat().st_ino} <= set(plain)


@not_on_windows("imitates macOS")
def test_a_drive_that_fails_to_sync_stops_a_save_and_one_that_cannot_does_not(file, monkeypatch):
    def refuse(descriptor, order):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr("fcntl.F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr("fcntl.fcntl", refuse)
    before, code = file.read_bytes(), errno.EIO
    with pytest.raises(h5studio.WriteError, match=os.strerror(code)):
        note(file)
    assert file.read_bytes() == before
    code = errno.ENOTSUP
    note(file)
    with h5py.File(file) as saved:
        assert saved.attrs["note"] == 1


def test_only_one_module_calls_fsync():
    modules = (PROJECT / "h5studio").rglob("*.py")
    found = [each.name for each in modules if re.search(r"os\.fsync\b", each.read_text("utf-8"))]
    assert found == ["rawfile.py"]
