import pickle
import zipfile

import numpy as np
import pytest

from h5studio.core.errors import ReadError
from h5studio.formats.detect import open_source
from tests.formats.model_samples import flip

ARRAYS = {
    "plain": np.arange(24.0).reshape(2, 3, 4),
    "group/fortran": np.asfortranarray(np.arange(24, dtype="i2").reshape(2, 3, 4)),
    "big": np.arange(5, dtype=">u8"),
    "scalar": np.array(1.5, "f2"),
    "empty": np.zeros((0, 3)),
    "words": np.array(["naïve", "b"]),
    "when": np.array(["2020-01-02"], "M8[s]"),
    "records": np.array([(1, (2.0, 3.0), b"x")], [("größe", "i1"), ("at", "f4", 2), ("tag", "S3")]),
    "padded": np.ones(2, np.dtype([("a", "i1"), ("b", "f8")], align=True)),
}


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_archive_reads_as_numpy_wrote_it(save, tmp_path):
    save(tmp_path / "a.npz", **ARRAYS)
    with open_source(tmp_path / "a.npz") as source:
        assert [node.path[1:] for node in source.walk() if node.is_dataset] == list(ARRAYS)
        for name, array in ARRAYS.items():
            np.testing.assert_array_equal(source.read(f"/{name}"), array, strict=True)
        fortran = ARRAYS["group/fortran"]
        assert source.read("/group/fortran", np.s_[1, ::-2]).tolist() == fortran[1, ::-2].tolist()
        for block in source.scan("/group/fortran", budget=8):
            assert np.array_equal(block.values, fortran[np.ix_(*block.region)])


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_version_of_npy(version, tmp_path):
    with open(tmp_path / "a.npy", "wb") as stream:
        np.lib.format.write_array(stream, ARRAYS["records"], version)
    with open_source(tmp_path / "a.npy") as source:
        np.testing.assert_array_equal(source.read("/array"), ARRAYS["records"], strict=True)


def test_a_header_from_python_2(tmp_path):
    header = b"{'descr': '<i2', 'fortran_order': False, 'shape': (2L,), }\n"
    (tmp_path / "a.npy").write_bytes(
        b"\x93NUMPY\1\0" + bytes([len(header), 0]) + header + b"\1\0\2\0"
    )
    assert open_source(tmp_path / "a.npy").read("/array").tolist() == [1, 2]


def test_pickles_are_refused_unread(tmp_path, monkeypatch):
    np.savez(tmp_path / "a.npz", objects=np.array([{}, None]), fine=np.arange(2))
    monkeypatch.delattr(pickle, "load")
    monkeypatch.delattr(pickle, "loads")
    with open_source(tmp_path / "a.npz") as source:
        with pytest.raises(ReadError, match=r"/objects: .*pickled"):
            source.read("/objects")
        assert source.read("/fine").tolist() == [0, 1]


def test_damage_is_named(tmp_path):
    file = tmp_path / "a.npz"
    np.savez(file, first=np.zeros(100), second=np.ones(2))
    flip(file, 600)
    with open_source(file) as source:
        with pytest.raises(ReadError, match=r"/first: .*checksum"):
            source.read("/first", 0)
        assert source.read("/second").tolist() == [1, 1]
    file.write_bytes(file.read_bytes()[:900])
    with pytest.raises(ReadError, match="cut short"):
        open_source(file)


def test_names_that_are_no_paths_get_distinct_ones(tmp_path):
    np.save(tmp_path / "one.npy", np.arange(2))
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        for name in ("/a", "a", "../b//c", ""):
            archive.writestr(f"{name}.npy", (tmp_path / "one.npy").read_bytes())
    with open_source(tmp_path / "a.npz") as source:
        stored = {node.path: source.attrs(node.path) for node in source.walk() if node.is_dataset}
    assert stored == {
        "/a": {},
        "/a~2": {"stored_name": b"/a"},
        "/../b/c": {"stored_name": b"../b//c"},
        "/~4": {"stored_name": b""},
    }
