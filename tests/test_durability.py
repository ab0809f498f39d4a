"""What has reached the disk at each step of a write, seen from the calls made to the system."""

import errno
import os
import sys
import time
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
import pytest

import h5studio
from tests.samples import DEMO

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc/self/fd")

PAGE = 4096


class Call(NamedTuple):
    name: str
    path: Path  # of a rename, the destination
    synced: bytes | None  # what a power cut just after the call is sure to leave of that file


def watch(monkeypatch):
    calls, synced = [], {}

    def wrap(name):
        real = getattr(os, name)

        def call(target, *args, **options):
            path = Path(f"/proc/self/fd/{target}" if isinstance(target, int) else target).resolve()
            inode = path.stat().st_ino if path.exists() else None
            if name == "fsync" and path.is_file():
                synced[inode] = path.read_bytes()
            result = real(target, *args, **options)
            calls.append(
                Call(name, Path(args[0]) if name == "replace" else path, synced.get(inode))
            )
            return result

        monkeypatch.setattr(os, name, call)

    for name in "fsync", "replace", "ftruncate", "unlink":
        wrap(name)
    return calls


def synced_before(calls, name, path, file):
    """The bytes of `file` at its last sync before `name` was first called on `path`."""
    at = [call[:2] for call in calls].index((name, path))
    return [None, *(call.synced for call in calls[:at] if call[:2] == ("fsync", file))][-1]


@pytest.fixture
def file(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as out:
        out["x"] = np.zeros(9000, "i8")
    return tmp_path / "a.h5"


def change(file):
    with h5studio.edit(file) as edited:
        edited.set_values("/x", np.s_[:3000], 1)
        edited.create_dataset("/y", np.arange(2000))
    return [file]


def append_to_new(file):
    with h5studio.Appender(file.with_name("new.h5"), "x") as out:
        out.append(np.arange(5))
    return [file.with_name("new.h5")]


def split(file):
    return h5studio.split(file, parts=2, out_dir=file.parent)


def average(file):
    folds = [DEMO / "shared_fold0.h5", DEMO / "shared_fold1.h5"]
    return [h5studio.average(folds, file.with_name("mean.h5"))]


@pytest.mark.parametrize("write", [change, append_to_new, split, average])
def test_a_file_is_synced_before_it_gets_its_name_and_the_name_after(file, write, monkeypatch):
    calls = watch(monkeypatch)
    for output in write(file):
        at = [call[:2] for call in calls].index(("replace", output))
        assert calls[at].synced == output.read_bytes()
        assert ("fsync", output.parent) in [call[:2] for call in calls[at:]]


@pytest.fixture
def linked(file):
    """A second hard link makes every save go through the journal."""
    os.link(file, file.with_name("twin.h5"))
    return file


def journal_of(file):
    return file.with_name(f"{file.name}.h5studio-journal")


def test_added_bytes_are_synced_before_an_old_one_changes(linked, monkeypatch):
    old, calls = linked.read_bytes(), watch(monkeypatch)
    change(linked)
    added = linked.read_bytes()[len(old) :]
    assert added
    assert Call("fsync", linked, old + added) in calls


@pytest.fixture
def unfinished(linked, monkeypatch):
    """Save, but leave the journal, as a crash after the last write would. Gives the old bytes."""
    old, unlink = linked.read_bytes(), os.unlink

    def keep_the_journal(path, **options):
        if Path(path) == journal_of(linked) and os.path.exists(path):
            raise OSError(errno.EIO, "injected")
        unlink(path, **options)

    with monkeypatch.context() as patch:
        patch.setattr(os, "unlink", keep_the_journal)
        change(linked)
    return old


def overwrite(file, offset, data):
    with open(file, "r+b") as stream:
        stream.seek(offset)
        stream.write(data)


def test_a_complete_save_is_synced_before_its_journal_goes(file, unfinished, monkeypatch):
    new, calls = file.read_bytes(), watch(monkeypatch)
    with pytest.warns(h5studio.ResultWarning, match="it is complete"):
        h5studio.open(file).close()
    assert synced_before(calls, "unlink", journal_of(file), file) == new


def test_a_rollback_is_synced_before_each_step_that_cannot_be_redone(file, unfinished, monkeypatch):
    overwrite(file, 0, unfinished[:PAGE])
    added, calls = file.read_bytes()[len(unfinished) :], watch(monkeypatch)
    with pytest.warns(h5studio.ResultWarning, match="has been rolled back"):
        h5studio.open(file).close()
    assert synced_before(calls, "ftruncate", file, file) == unfinished + added
    assert synced_before(calls, "unlink", journal_of(file), file) == unfinished


def write_in_a_changed_page(file):
    overwrite(file, 3 * PAGE + 8, b"\x07")


def write_in_a_sampled_page(file):
    overwrite(file, 8 * PAGE + 8, b"\x07")


def write_elsewhere_a_minute_later(file):
    overwrite(file, 12 * PAGE + 8, b"\x07")
    os.utime(file, (time.time() + 60,) * 2)


def damage_the_seal(file):
    journal = journal_of(file).read_bytes()
    overwrite(journal_of(file), len(journal) - 1, bytes([journal[-1] ^ 1]))


@pytest.mark.parametrize(
    "meddle",
    [
        write_in_a_changed_page,
        write_in_a_sampled_page,
        write_elsewhere_a_minute_later,
        damage_the_seal,
    ],
)
def test_one_stray_byte_stops_a_rollback(file, unfinished, meddle):
    overwrite(file, 0, unfinished[:PAGE])
    meddle(file)
    theirs = file.read_bytes()
    with pytest.warns(h5studio.ResultWarning, match="not rolled back"):
        h5studio.open(file).close()
    assert file.read_bytes() == theirs


def test_rows_are_not_flushed_into_a_file_that_has_lost_its_name(file):
    [data] = append_to_new(file)
    os.link(data, data.with_name("twin.h5"))
    theirs = file.read_bytes()
    with h5studio.Appender(data, "x") as out:
        out.append(np.arange(5))
        os.replace(file, data)
        with pytest.raises(h5studio.WriteError, match="another program has changed"):
            out.flush()
    assert data.read_bytes() == theirs


def test_a_new_file_does_not_replace_one_that_appears_meanwhile(tmp_path):
    with h5studio.Appender(tmp_path / "new.h5", "x") as out:
        out.append(np.arange(5))
        (tmp_path / "new.h5").write_text("theirs")
        with pytest.raises(h5studio.WriteError, match="another program has changed"):
            out.flush()
    assert (tmp_path / "new.h5").read_text() == "theirs"


def test_a_save_through_a_copy_keeps_zeros_at_the_end_of_the_file(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as out:
        out["x"] = np.zeros(8 << 20, "u1")
    # Whole blocks of zeros are left as holes, and this makes the last block whole.
    os.truncate(tmp_path / "a.h5", 12 << 20)
    with h5studio.edit(tmp_path / "a.h5") as edited:
        edited.set_values("/x", 0, 1)
    with h5py.File(tmp_path / "a.h5") as saved:
        assert np.flatnonzero(saved["x"]).tolist() == [0]
        assert saved["x"].size == 8 << 20
