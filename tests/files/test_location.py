import io
import os
import random

import pytest

from h5studio.core.errors import NotFoundError, ReadError
from h5studio.files.location import FileSpan, OpenSpan, files_in, is_file, read_head
from h5studio.files.spans import DamageError, Joined

DATA = random.Random(0).randbytes(10_000)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "a").write_bytes(DATA)
    return tmp_path / "a"


@pytest.fixture(params=["open", "without preadv", "file", "part", "joined"])
def span(request, file, monkeypatch):
    if request.param == "without preadv":
        monkeypatch.delattr(os, "preadv", raising=False)
    if request.param == "joined":
        pieces = {"x": DATA[:7], "empty": b"", "y": DATA[7:5000], "z": DATA[5000:]}
        for name, piece in pieces.items():
            file.with_name(name).write_bytes(piece)
        yield Joined([FileSpan(file.with_name(name)) for name in pieces])
    elif request.param == "part":
        file.write_bytes(b"before" + DATA + b"after")
        yield FileSpan(file).part(6, len(DATA))
    elif request.param == "file":
        yield FileSpan(file)
    else:
        with OpenSpan(file) as opened:
            yield opened


def test_every_span_gives_the_same_bytes_in_every_way(span):
    assert (span.size, span.read(), b"".join(span.blocks())) == (len(DATA), DATA, DATA)
    assert (span.head(20), span.head(20, 9990), span.head(1, 10_001)) == (
        DATA[:20],
        DATA[9990:],
        b"",
    )
    assert b"".join(map(bytes, span.views(3, 9000, memoryview(bytearray(777))))) == DATA[3:9003]
    out = bytearray(30)
    span.read_runs([4995, 0, 9990], 10, memoryview(out))
    assert out == DATA[4995:5005] + DATA[:10] + DATA[9990:]
    with span.stream() as stream:
        assert (stream.seek(-5, io.SEEK_END), stream.read()) == (9995, DATA[-5:])
    with pytest.raises(DamageError):
        span.read(9990, 11)


def test_a_changed_file_is_refused_unless_it_is_held_open(file):
    fixed = FileSpan(file)
    with OpenSpan(file) as held:
        with file.open("ab") as stream:
            stream.write(b"more")
        assert held.head(9, len(DATA)) == b"more"
        with pytest.raises(ReadError, match="changed since it was opened"):
            fixed.read(0, 1)
        os.truncate(file, 5)
        with pytest.raises(ReadError, match="ends too soon"):
            held.read(0, 6)


@pytest.mark.parametrize("kind", [FileSpan, OpenSpan])
def test_what_is_no_file_is_refused_unopened(kind, tmp_path):
    with pytest.raises(NotFoundError):
        kind(tmp_path / "absent")
    with pytest.raises(ReadError, match="folder"):
        kind(tmp_path)
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "pipe")
        with pytest.raises(ReadError, match="pipe or a device"):
            kind(tmp_path / "pipe")


def test_a_folder_lists_its_files_alone(file):
    file.with_name("folder").mkdir()
    assert files_in(file.parent) == [file]
    assert read_head(file, 4) == DATA[:4]
    assert not is_file(file.with_name("long" * 100))
