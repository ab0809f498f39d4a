"""What is called identical is so on the disk, also where the system alters a file unasked."""

import os
import subprocess

import h5py
import numpy as np
import pytest

import h5studio
from h5studio.files.stamps import Stamp
from h5studio.ops.compact import compact
from tests.samples import PROJECT
from tests.systems import only_on_windows

END_OF_TEXT = 0x1A


def rewrite(file, how):
    """Gives a file that must hold the same values."""
    if how == "compact":
        return compact(file, Stamp.of(file)).outputs[0]
    files = [file.with_name("a.h5.001"), file.with_name("a.h5.002")]
    if how == "parts":
        files = sorted(file.with_name("parts").iterdir())
    return h5studio.merge(files, file.with_name("out.h5"))


@pytest.fixture
def file(tmp_path):
    file = tmp_path / "a.h5"
    with h5py.File(file, "w") as h5:
        h5["junk"] = np.ones(5000)
        h5["x"] = np.full(50_000, END_OF_TEXT, "u1")
        del h5["junk"]
    whole = file.read_bytes()
    assert whole[-1] == END_OF_TEXT
    file.with_name("a.h5.001").write_bytes(whole[:60_000])
    file.with_name("a.h5.002").write_bytes(whole[60_000:])
    h5studio.split(file, parts=2, out_dir=tmp_path / "parts")
    return file


def require_whole(file):
    with h5py.File(file) as h5:
        assert h5["x"][:].tolist() == [END_OF_TEXT] * 50_000


@only_on_windows("only Windows has a text mode")
@pytest.mark.parametrize("how", ["parts", "pieces", "compact"])
def test_no_file_is_opened_in_the_text_mode_of_windows(file, how):
    require_whole(rewrite(file, how))


@pytest.mark.parametrize(
    "how, harm",
    [
        ("parts", "cut"),
        ("parts", "zero"),
        ("pieces", "cut"),
        ("pieces", "zero"),
        ("compact", "cut"),
    ],
)
def test_harm_done_while_syncing_is_noticed(file, how, harm, monkeypatch):
    def harmful_sync(descriptor):
        last = os.fstat(descriptor).st_size - 1
        os.ftruncate(descriptor, last)
        os.ftruncate(descriptor, last + (harm == "zero"))

    before = sorted(file.parent.iterdir())
    monkeypatch.setattr(os, "fsync", harmful_sync)
    with pytest.raises(h5studio.WriteError, match="were written"):
        rewrite(file, how)
    assert sorted(file.parent.iterdir()) == before
    require_whole(file)


@pytest.mark.parametrize("how", ["parts", "compact"])
def test_a_byte_lost_in_renaming_is_noticed(file, how, monkeypatch):
    def harmful_rename(source, destination, replace=os.replace):
        replace(source, destination)
        os.truncate(destination, os.path.getsize(destination) - 1)

    monkeypatch.setattr(os, "replace", harmful_rename)
    with pytest.raises(h5studio.WriteError, match="were written"):
        rewrite(file, how)
    assert not file.with_name("out.h5").exists()


@pytest.mark.optin
@pytest.mark.parametrize("how", ["parts", "pieces", "compact"])
def test_on_windows(file, how):
    python = os.environ.get("H5STUDIO_WINDOWS_PYTHON")
    if not python:
        pytest.skip("H5STUDIO_WINDOWS_PYTHON is not set")
    code = (
        "import pathlib, sys; from tests.files.test_last_byte import *; assert os.name == 'nt'\n"
        "require_whole(rewrite(pathlib.Path(sys.argv[1]).absolute(), sys.argv[2]))"
    )
    # Pipes, since Python under Wine does not start with a file as a standard stream.
    command = [python, "-c", code, file, how]
    ended = subprocess.run(command, cwd=PROJECT, input=b"", capture_output=True, timeout=200)
    assert ended.returncode == 0, ended.stderr
