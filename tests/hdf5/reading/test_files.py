"""Files that are truncated, or that another program has open."""

import contextlib
import os
import subprocess
import sys

import h5py
import numpy as np
import pytest

from h5studio.core.errors import ReadError
from h5studio.formats.detect import open_source
from h5studio.hdf5.reading.files import open_file

DATA = np.arange(1, 20_001)


def write(path, **options):
    with h5py.File(path, "w", **options) as file:
        file["first"] = DATA
        file.create_dataset("packed", data=DATA, chunks=(5000,), compression="gzip")
        file.create_dataset("chunked", data=DATA, chunks=(5000,))
        file["last"] = DATA
    return path


@pytest.mark.parametrize("options", [{}, {"libver": "latest"}, {"userblock_size": 1024}])
def test_a_truncated_file_gives_what_it_has_and_refuses_the_rest(tmp_path, options):
    path = write(tmp_path / "a.h5", **options)
    os.truncate(path, path.stat().st_size - 80_000)
    with open_source(path) as source:
        assert source.info().is_truncated and "truncated" in source.info().warnings[0]
        assert np.array_equal(source.read("/first"), DATA)
        assert np.array_equal(source.read("/last", np.s_[:9000]), DATA[:9000])
        for read in (lambda: source.read("/last", -1), lambda: list(source.scan("/last"))):
            with pytest.raises(ReadError, match=r"/last: .* because the file is truncated"):
                read()
    with pytest.raises(ReadError, match="truncated: it has"):
        open_file(path)


def test_no_cut_ever_gives_a_wrong_value(tmp_path):
    path = write(tmp_path / "a.h5")
    size, read = path.stat().st_size, 0
    for length in [*range(size - 1, 5000, -7919), 1000, 500, 100, 20, 8]:
        os.truncate(path, length)
        for name in ("/first", "/packed", "/chunked", "/last"):
            try:
                with open_source(path) as source:
                    assert np.array_equal(source.read(name), DATA)
                    read += 1
            except ReadError as error:
                assert "truncated" in str(error)
    assert read > 50


def test_a_file_cut_while_it_is_open_gives_no_zeros(tmp_path):
    path = write(tmp_path / "a.h5")
    with open_source(path) as source:
        source.read("/last", 0)
        os.truncate(path, path.stat().st_size - 80_000)
        with pytest.raises(ReadError, match="ends too soon"):
            source.read("/last")


WRITER = """
import sys, h5py
path, libver, swmr = sys.argv[1:]
with h5py.File(path, "w", libver=libver) as file:
    rows = file.create_dataset("rows", (0,), "i4", maxshape=(None,), chunks=(2,))
    if swmr:
        file.swmr_mode = True
    while True:
        rows.resize((len(rows) + 3,))
        rows[-3:] = len(rows)
        (rows if swmr else file).flush()
        print(flush=True)
        if not sys.stdin.readline():
            break
"""


@contextlib.contextmanager
def writing(path, libver, swmr=""):
    command = [sys.executable, "-c", WRITER, path, libver, swmr]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:

        def write_more():
            writer.stdin.write(b"\n")
            writer.stdin.flush()
            writer.stdout.readline()

        writer.stdout.readline()
        yield write_more
    assert writer.returncode == 0


@pytest.mark.parametrize(("libver", "swmr"), [("earliest", ""), ("latest", ""), ("latest", "yes")])
def test_a_file_being_written_is_read_without_disturbing_the_writer(tmp_path, libver, swmr):
    path = tmp_path / "a.h5"
    with writing(path, libver, swmr) as write_more:
        with open_source(path) as source:
            assert source.read("/rows").tolist() == [3, 3, 3]
            write_more()
        with open_source(path) as source:
            assert [block.values.tolist() for block in source.scan("/rows")] == [[3] * 3 + [6] * 3]
            assert not source.info().is_truncated
            remarks = source.info().notes + source.info().warnings
        assert ("is writing" in "".join(remarks)) == (libver == "latest")
        if libver == "latest" and not swmr:
            with pytest.raises(ReadError, match="another program is writing"):
                open_file(path)


def test_an_open_source_does_not_keep_a_writer_out(tmp_path):
    path = write(tmp_path / "a.h5")
    code = "import sys, h5py; h5py.File(sys.argv[1], 'r+').attrs['a'] = 1"
    with open_source(path):
        assert subprocess.run([sys.executable, "-c", code, path]).returncode == 0


@pytest.mark.parametrize("libver", ["earliest", "latest"])
def test_a_file_that_this_process_is_writing_with_h5py(tmp_path, libver):
    with h5py.File(tmp_path / "a.h5", "w", libver=libver) as file:
        file["d"] = [1, 2]
        file.flush()
        file["d"][0] = 5
        with open_source(tmp_path / "a.h5") as source:
            assert [block.values.tolist() for block in source.scan("/d")] == [[5, 2]]
        assert file["d"][1] == 2


def test_a_group_that_lost_part_of_its_index_still_names_every_member(tmp_path):
    names = [f"{number:03}" for number in range(80)]
    with h5py.File(tmp_path / "a.h5", "w", userblock_size=512) as file:
        for name in ["gone", *names]:
            file[name] = np.full(100, 7)
        del file["gone"]
    os.truncate(tmp_path / "a.h5", int((tmp_path / "a.h5").stat().st_size * 0.8))
    with open_source(tmp_path / "a.h5") as source:
        nodes = list(source.walk())
        assert [node.name for node in nodes] == names and source.node("/").children == 80
        assert source.read("/040").tolist() == [7] * 100
    assert nodes[-1].is_damaged and "truncated" in nodes[-1].problem


def test_a_file_that_grows_under_a_reader_is_not_called_damaged(tmp_path):
    file = tmp_path / "live.h5"
    with h5py.File(file, "w") as out:
        out.create_dataset("x", (0, 500), "f4", maxshape=(None, 500), chunks=(1, 500))
    before = file.read_bytes()
    with h5py.File(file, "r+") as out:
        out["x"].resize(9, 0)
        out["x"][:] = 1
    after = file.read_bytes()
    file.write_bytes(before)
    os.utime(file, (0, 0))
    with open_source(file) as source:
        assert not source.info().is_being_written
        file.write_bytes(after)
        with pytest.raises(ReadError, match="another program is writing"):
            source.read("/x")
        assert source.info().is_being_written


@pytest.mark.parametrize("locking", [None, False])
def test_h5py_reads_beside_a_source_in_either_order(tmp_path, locking):
    path = tmp_path / "a.h5"
    with h5py.File(path, "w") as file:
        file["d"] = [1, 2]
    with open_source(path) as source:
        with h5py.File(path, locking=locking) as file:
            assert file["d"][1] == 2
        assert source.read("/d", 0) == 1
    with h5py.File(path, locking=locking) as file:
        with open_source(path) as source:
            assert source.read("/d", 0) == 1
        assert file["d"][1] == 2


def test_a_forgotten_source_does_not_hide_what_h5py_wrote_since(tmp_path):
    path = tmp_path / "a.h5"
    with h5py.File(path, "w") as file:
        file["d"] = [1, 2]
    with open_source(path) as earlier:
        assert earlier.names("/") == ["d"]
        with h5py.File(path, "r+") as file:
            file["e"] = np.arange(500)
        with open_source(path) as later:
            assert later.read("/e", -1) == 499
