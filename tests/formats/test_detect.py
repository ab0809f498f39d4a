import gzip
import io
import os
import pickle
import subprocess
import sys
import tarfile
import zipfile

import h5py
import pytest

from h5studio.core.errors import NotFoundError, ReadError
from h5studio.formats.detect import format_of, open_source
from h5studio.hdf5.reading.files import open_file
from tests.systems import needs_fifos


def hdf5(**options):
    stream = io.BytesIO()
    with h5py.File(stream, "w", **options) as file:
        file["d"] = list(range(2000))
    return stream.getvalue()


def zipped(name):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(name, b"content")
    return stream.getvalue()


def tarred():
    stream, member = io.BytesIO(), tarfile.TarInfo("model.h5")
    member.size = len(hdf5())
    with tarfile.open(fileobj=stream, mode="w") as archive:
        archive.addfile(member, io.BytesIO(hdf5()))
    return stream.getvalue()


LFS = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 94000000\n"
IMPOSTORS = {
    "empty file": b"",
    "Git LFS pointer, not the 94 MB file": LFS.encode(),
    "Git LFS pointer, not the 94": LFS.replace("\n", "\r\n").encode("utf-16"),
    "web page": b"\xef\xbb\xbf\n\n<!DOCTYPE html><html>",
    "XML": b'<?xml version="1.0"?><Error>AccessDenied</Error>',
    "HDF4": b"\x0e\x03\x13\x01" + bytes(100),
    "classic netCDF": b"CDF\x01" + bytes(100),
    "pickle": pickle.dumps({"a": 1}),
    "gzip": gzip.compress(hdf5()),
    "a zip archive. Unpack": zipped("notes.txt"),
    "zip archive that is truncated": zipped("notes.txt")[:40],
    "copied as text": hdf5().replace(b"\r\n", b"\n"),
    "zero bytes": bytes(5000),
    "text file": b"epoch,loss\n1,0.5\n",
    "one piece of a file": hdf5()[5000:],
    "header is truncated": hdf5()[:20],
}


@pytest.mark.parametrize("words", IMPOSTORS)
@pytest.mark.parametrize("opener", [open_source, open_file])
def test_an_impostor_is_called_what_it_is(tmp_path, words, opener):
    (tmp_path / "model.h5").write_bytes(IMPOSTORS[words])
    with pytest.raises(ReadError, match=words) as caught:
        opener(tmp_path / "model.h5")
    assert caught.value.file == str(tmp_path / "model.h5") and caught.value.advice


def test_a_tar_archive_is_not_taken_for_a_user_block(tmp_path):
    (tmp_path / "a").write_bytes(tarred())
    with pytest.raises(ReadError, match="tar archive"):
        format_of(tmp_path / "a")


@pytest.mark.parametrize("name", ["model.h5.001", "model.h5.partab", "model.hdf5_ab", "xab"])
def test_a_byte_piece_is_told_by_its_name(tmp_path, name):
    (tmp_path / name).write_bytes(hdf5()[5000:])
    with pytest.raises(ReadError, match="byte piece"):
        format_of(tmp_path / name)


@pytest.mark.parametrize("header", [b"", b"MATLAB 7.3", b"<html>"])
def test_hdf5_is_found_behind_any_user_block_under_any_name(tmp_path, header):
    content = hdf5(userblock_size=8192)
    (tmp_path / "a.txt").write_bytes(header + content[len(header) :])
    assert format_of(tmp_path / "a.txt").key == "hdf5"
    with open_source(tmp_path / "a.txt") as source:
        assert source.read("/d", 1999) == 1999


@needs_fifos
@pytest.mark.parametrize("opener", [open_source, open_file])
def test_paths_that_are_no_file(tmp_path, opener):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to("gone")
    for name, words in {"pipe": "pipe or a device", ".": "folder", "link": "link to gone"}.items():
        with pytest.raises(ReadError, match=words):
            opener(tmp_path / name)
    with pytest.raises(NotFoundError, match="no such file"):
        opener(tmp_path / "absent.h5")


def test_recognising_a_file_loads_no_hdf5(tmp_path):
    (tmp_path / "a.h5").write_bytes(hdf5())
    code = (
        "import sys; from h5studio.formats.detect import format_of;"
        "print(format_of(sys.argv[1]).key, 'h5py' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path / "a.h5"])
    assert output.split() == [b"hdf5", b"False"]
