import contextlib
import os
import shutil
import sys
import time

import h5py
import numpy as np
import pytest

from h5studio.core.errors import ReadError, ResultWarning
from h5studio.files import journal
from h5studio.files.journal import recover
from h5studio.files.journal_format import journal_path
from h5studio.files.rawfile import RawFile
from h5studio.hdf5.transactions.transaction import Transaction
from tests.samples import PROJECT
from tests.systems import not_under_wine

FROZEN = PROJECT / "tests/frozen/journal-1"


def make(path, fill=0):
    with h5py.File(path, "w") as file:
        file["x"] = np.full(9000, fill)
    return path.read_bytes()


def save(path, at_the_worst_moment):
    """Call back when all but the first page of the file has been changed."""
    write = RawFile.write

    def watched(raw, offset, data):
        if offset == 0 and "journal" not in raw.path.name:
            at_the_worst_moment()
        write(raw, offset, data)

    with pytest.MonkeyPatch.context() as patch, Transaction(path, in_place=True) as transaction:
        patch.setattr(RawFile, "write", watched)
        transaction.file["x"][:3000] = 1
        transaction.file["y"] = np.ones(2000)


def crash(path):
    """Leave the file and its journal as a kill at the worst moment would."""
    left = {}
    save(path, lambda: left.update({item: item.read_bytes() for item in path.parent.iterdir()}))
    for item, content in left.items():
        if item.suffix != ".lock":  # it would name this process, which is alive
            item.write_bytes(content)


@pytest.fixture
def crashed(tmp_path):
    path = tmp_path / "a.h5"
    old = make(path)
    crash(path)
    assert not path.read_bytes().startswith(old)
    return path, old


@pytest.mark.parametrize(
    "name",
    [
        "a.h5",
        pytest.param("n" * 250, marks=not_under_wine("Wine cannot resolve so long a path")),
        "ü [1].h5",
    ],
)
def test_rolls_back_once_and_says_so(tmp_path, name):
    path = tmp_path / name
    old, date = make(path), path.stat().st_mtime_ns
    crash(path)
    with pytest.warns(ResultWarning, match="has been rolled back"):
        recover(path)
    recover(path)
    assert (path.read_bytes(), path.stat().st_mtime_ns) == (old, date)
    assert list(tmp_path.iterdir()) == [path]


def test_a_writer_rolls_back_first(crashed):
    path, old = crashed
    with pytest.warns(ResultWarning, match="rolled back"):
        Transaction(path).abort()
    assert path.read_bytes() == old


def test_any_command_rolls_back(crashed, cli):
    path, old = crashed
    assert "rolled back" in cli("ls", path).stderr
    assert path.read_bytes() == old


@pytest.mark.skipif(sys.platform != "linux", reason="needs extended attributes")
@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_is_found_through_another_name(tmp_path, link):
    (tmp_path / "real").mkdir()
    path, other = tmp_path / "real" / "a.h5", tmp_path / "other.h5"
    old = make(path)
    link(path, other)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "removexattr", lambda *_: None)
        crash(path)
    with pytest.warns(ResultWarning, match="rolled back"):
        recover(other)
    assert path.read_bytes() == old
    assert not os.listxattr(path)


def add_attribute(path):
    with h5py.File(path, "r+") as file:
        file["x"].attrs["theirs"] = 1


def change_a_value_later(path):
    with h5py.File(path, "r+") as file:
        file["x"][7000] = 5
    os.utime(path, (time.time() + 60,) * 2)


def damage_the_journal(path):
    content = bytearray(journal_path(path).read_bytes())
    content[-100] ^= 1
    journal_path(path).write_bytes(content)


@pytest.mark.parametrize(
    "meddle",
    [
        add_attribute,
        change_a_value_later,
        damage_the_journal,
        lambda path: make(path, fill=2),
        lambda path: path.write_bytes(b"short"),
    ],
)
def test_is_never_applied_to_what_it_does_not_belong_to(crashed, meddle):
    path, _ = crashed
    meddle(path)
    theirs = path.read_bytes()
    with pytest.warns(ResultWarning, match="not rolled back"):
        recover(path)
    recover(path)
    assert path.read_bytes() == theirs
    assert len(list(path.parent.glob("*-unused-*"))) == 1


def test_a_viewer_never_undoes_a_live_save(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "PATIENCE_SECONDS", 0.05)
    path = tmp_path / "a.h5"
    make(path)
    with Transaction(path, in_place=True) as transaction:
        transaction.file["early"] = np.arange(5000)
        assert journal_path(path).exists()
        recover(path)
    refusals = []

    def view():
        with pytest.raises(ReadError, match="middle of saving") as raised:
            recover(path)
        refusals.append(raised)

    save(path, view)
    assert refusals
    with h5py.File(path) as file:
        assert (file["early"][-1], file["x"][2999], file["y"][-1]) == (4999, 1, 1)


def test_a_mixed_file_that_cannot_be_rolled_back_is_not_read(crashed):
    path, _ = crashed
    with h5py.File(path), pytest.raises(ReadError, match="cannot be rolled back now"):
        recover(path)


def test_a_later_version_is_left_alone(crashed):
    path, _ = crashed
    with contextlib.closing(RawFile(journal_path(path))) as raw:
        raw.write(16, b"\2")
    with pytest.raises(ReadError, match="newest H5 Studio"):
        recover(path)
    assert journal_path(path).exists()


def test_what_is_no_file_is_no_concern(tmp_path):
    for path in tmp_path, tmp_path / "absent", "nul\0":
        assert journal.find(path) is None


def test_version_1_stays_readable(tmp_path):
    for name in "mixed.h5", "mixed.h5.h5studio-journal":
        shutil.copyfile(FROZEN / name, tmp_path / name)
    with pytest.warns(ResultWarning, match="has been rolled back"):
        recover(tmp_path / "mixed.h5")
    assert (tmp_path / "mixed.h5").read_bytes() == (FROZEN / "old.h5").read_bytes()
