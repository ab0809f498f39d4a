import h5py
import hdf5storage
import mat73
import numpy as np
import pytest

import h5studio
from h5studio.conventions.decoded import decoded, decoding_of
from h5studio.edits import save as saving
from h5studio.edits import table
from h5studio.edits.forms import Cells
from h5studio.files.stamps import Stamp
from h5studio.hdf5.repacking.options import Compression, Options
from h5studio.ops import append, extract, repack
from tests.samples import PUBLIC, needs_shared


def save(path, **variables):
    hdf5storage.savemat(str(path), variables, store_python_metadata=False)
    return path


def load(path):
    assert path.read_bytes().startswith(b"MATLAB 7.3")
    return mat73.loadmat(str(path))


def read(path, name, selection=()):
    with h5studio.open(path) as source:
        return source.read(name, selection, decode=True)


def add_sparse(path, dense):
    columns, rows = np.nonzero(dense.T)
    with h5py.File(path, "r+") as file:
        group = file.create_group("sp")
        group.attrs.update(MATLAB_class=np.bytes_("double"), MATLAB_sparse=np.uint64(len(dense)))
        group["data"], group["ir"] = dense[rows, columns], rows.astype("u8")
        group["jc"] = columns.searchsorted(np.arange(dense.shape[1] + 1)).astype("u8")
    return path


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2", "u2", "u8", "?", "c8", "c16"])
def test_arrays_have_matlabs_type_and_order(tmp_path, dtype):
    random = np.random.default_rng(0)
    values = random.integers(0, 9, (4, 3, 5)).astype(dtype)
    values = values * (1 + 2j) if values.dtype.kind == "c" else values
    file = save(tmp_path / "a.mat", a=values)
    np.testing.assert_array_equal(read(file, "/a"), values, strict=True)
    np.testing.assert_array_equal(read(file, "/a", np.s_[1:, 2, ::2]), values[1:, 2, ::2])


def test_text_empties_cells_and_structs(tmp_path):
    people = np.array([[(1.0, "x"), (2.0, "yy")]], [("age", "O"), ("name", "O")])
    file = save(
        tmp_path / "a.mat",
        name="Probe µ7",
        wide="a😀b",
        rows=np.array([["ab"], ["cd"]]),
        blank="",
        nothing=np.zeros((0, 3)),
        cell=["a", 1.5, np.eye(2, 3), ["deep"]],
        struct={"z": "last", "a": {"b": True}},
        people=people,
    )
    assert [read(file, name) for name in ("name", "wide", "blank")] == ["Probe µ7", "a😀b", ""]
    assert read(file, "/rows").tolist() == ["ab", "cd"]
    assert read(file, "/nothing").shape == (0, 3)
    ((text, number, matrix, inner),) = read(file, "/cell")
    assert (text, number.item(), inner[0, 0]) == ("a", 1.5, "deep")
    np.testing.assert_array_equal(matrix, np.eye(2, 3))
    assert list(read(file, "/struct").items()) == [("z", "last"), ("a", {"b": True})]
    assert read(file, "/people").tolist() == [[{"age": 1, "name": "x"}, {"age": 2, "name": "yy"}]]
    with h5studio.open(file) as source:
        shown = decoded(source).read("/cell")[0].tolist()
    assert shown[:2] == [b"a", b"1.5"] and shown[2].decode().startswith("<2 × 3 double at /#refs#/")


@pytest.mark.parametrize("seed", range(3))
def test_any_region_of_a_sparse_matrix(tmp_path, seed):
    random = np.random.default_rng(seed)
    dense = random.random((9, 13)) * (random.random((9, 13)) < 0.3)
    file = add_sparse(save(tmp_path / "a.mat", n=1.0), dense)
    np.testing.assert_array_equal(load(file)["sp"].toarray(), dense)
    for part in (np.s_[:], np.s_[2:8:3, 1::4], np.s_[4], np.s_[:, -1], np.s_[3:3]):
        np.testing.assert_array_equal(read(file, "/sp", part), dense[part])


@needs_shared
def test_files_that_matlab_wrote():
    cell = read(PUBLIC / "matlab/cell.mat", "/cell")[0]
    assert (cell[1].item(), cell[2], cell[3][0, 0]) == (2.01, "string", "string1")
    sparse = PUBLIC / "matlab/sparse.mat"
    expected = np.array([[0, 6, 0], [8, 0, 1], [0, 0, 9]])
    np.testing.assert_array_equal(read(sparse, "/sparse_complex"), expected * (1 + 1j))
    np.testing.assert_array_equal(read(sparse, "/sparse_logical"), np.eye(5) > 0, strict=True)
    np.testing.assert_array_equal(read(sparse, "/sparse_zeros"), np.zeros((20, 20)))
    assert read(sparse, "/sparse_empty").shape == (0, 0)
    with h5studio.open(PUBLIC / "matlab/struct_table_datetime.mat") as source:
        assert "MATLAB table" in decoding_of(decoded(source), "/s/testTable").no_figures


def test_malformed_variables_keep_their_stored_values(tmp_path):
    file = save(tmp_path / "a.mat", a=np.array([[1.5, 2]]), b=np.array([[1.5, 2]]), c=["x"])
    with h5py.File(file, "r+") as out:
        out["a"].attrs["MATLAB_class"], out["b"].attrs["MATLAB_empty"] = "char", 1
        out["c"][0, 0] = out["c"].ref
    with h5studio.open(file) as source:
        for path in ("/a", "/b"):
            assert source.read(path, decode=True).tolist() == [[1.5], [2]]
            assert "stored values" in decoding_of(decoded(source), path).note
        with pytest.raises(h5studio.ReadError, match="contain themselves"):
            source.read("/c", decode=True)


def test_joining_keeps_cells_text_and_empties(tmp_path):
    parts = np.random.default_rng(1).random((3, 2, 4))
    files = [
        save(
            tmp_path / f"{at}.mat",
            x=x,
            names=[f"a{at}", f"b{at}"],
            unit="volt",
            no=np.zeros((0, 3)),
        )
        for at, x in enumerate(parts)
    ]
    with files[1].open("r+b") as raw:  # its header has another date
        raw.seek(60)
        raw.write(b"x")
    found = load(h5studio.merge(files, tmp_path / "all.mat", concat=True))
    np.testing.assert_array_equal(found["x"], np.hstack(parts))
    assert found["names"] == ["a0", "b0", "a1", "b1", "a2", "b2"]
    assert (found["unit"], found["no"]) == ("volt", None)


@pytest.mark.parametrize("other", [np.zeros((0, 3)), np.ones((2, 2), "f4"), "ab", {"a": 1.0}])
def test_unlike_variables_are_not_joined(tmp_path, other):
    files = save(tmp_path / "a.mat", x=np.ones((2, 2))), save(tmp_path / "b.mat", x=other)
    with pytest.raises(h5studio.RefusedError, match="cannot be joined"):
        h5studio.merge(files, tmp_path / "all.mat", concat=True, on_conflict="first")


def test_merging_keeps_each_cell_its_own_contents(tmp_path):
    files = save(tmp_path / "a.mat", p=["one", "two"]), save(tmp_path / "b.mat", q=["3", "four"])
    expected = {"p": ["one", "two"], "q": ["3", "four"]}
    assert load(h5studio.merge(files, tmp_path / "all.mat")) == expected
    apart = h5studio.merge(files, tmp_path / "apart.mat", on_conflict="group")
    assert read(apart, "/b")["q"].tolist() == [["3", "four"]]
    assert load(apart)["a"] == {"p": ["one", "two"]}
    with pytest.raises(h5studio.RefusedError, match="variable of this name"):
        h5studio.merge([files[0], save(tmp_path / "c.mat", p=["x", "y"])], tmp_path / "no.mat")


def test_edits_leave_a_file_that_loads(tmp_path):
    file = save(tmp_path / "a.mat", s={"a": 1.0, "b": "text", "c": 2.0})
    with h5studio.edit(file) as editor:
        editor.move("/s/a", "/s/first")
        editor.delete("/s/c")
        editor.create_group("/g")
        editor.create_dataset("/g/m", shape=(3, 2), dtype="float32")
        editor.move("/g", "/s/inner")
    found = load(file)["s"]
    assert (found["first"], found["b"], found["inner"]["m"].shape) == (1, "text", (2, 3))
    assert set(hdf5storage.loadmat(str(file))["s"].dtype.names) == {"first", "b", "inner"}
    with h5py.File(file) as out:
        assert {b"".join(name) for name in out["s"].attrs["MATLAB_fields"]} == {
            b"first",
            b"b",
            b"inner",
        }


@pytest.mark.parametrize(
    "change",
    [
        lambda editor: editor.delete("/#refs#/b"),
        lambda editor: editor.delete("/sp/jc"),
        lambda editor: editor.set_values("/sp/ir", 0, 99),
        lambda editor: editor.set_values("/nothing", 0, 5),
        lambda editor: editor.set_values("/yes", (0, 0), 7),
        lambda editor: editor.delete_attr("/yes", "MATLAB_class"),
        lambda editor: editor.move("/yes", "/not a name"),
        lambda editor: editor.create_dataset("/half", shape=(2, 2), dtype="float16"),
    ],
)
def test_edits_that_would_spoil_it_are_refused(tmp_path, change):
    file = save(tmp_path / "a.mat", cell=["a"], nothing=np.zeros((0, 3)), yes=True)
    before = add_sparse(file, np.eye(3)).read_bytes()
    with pytest.raises(h5studio.RefusedError, match="MATLAB"), h5studio.edit(file) as editor:
        change(editor)
    assert file.read_bytes() == before


def test_repack_append_and_extract(tmp_path):
    x = np.arange(6.0).reshape(2, 3)
    file = save(tmp_path / "a.mat", x=x, s={"a": ["in a cell"], "b": 2.0}, no=np.zeros((0, 3)))
    out = tmp_path / "b.mat"
    for options in (Options(floats="float16"), Options(compression=Compression("lzf"))):
        with pytest.raises(h5studio.RefusedError, match="MATLAB"):
            repack.plan(file, out, options)
    repack.run(repack.plan(file, out, Options(floats="float32", growable=True)))
    append.run(append.plan(out, {"/x": [f"{file}:/x"]}))
    for path, data in (("/no", "/no"), ("/new", "/x")):
        with pytest.raises(h5studio.RefusedError, match="MATLAB"):
            append.plan(out, {path: [f"{file}:{data}"]})
    found = hdf5storage.loadmat(str(out))["x"]
    np.testing.assert_array_equal(found, np.hstack([x, x]).astype("f4"), strict=True)
    extract.run(extract.plan(file, ["/s/b"], tmp_path / "c.mat"))
    assert load(tmp_path / "c.mat") == {"s": {"a": ["in a cell"], "b": 2}}


def test_a_matrix_is_edited_in_matlabs_order(tmp_path):
    x = np.arange(24.0).reshape(2, 3, 4)
    file = save(tmp_path / "a.mat", x=x)
    with h5studio.edit(file) as editor:
        for place, value in ((np.s_[1, 2, 0], -1), (np.s_[0, :2, ::-2], [[7, 8], [9, 10]])):
            editor.set_values("/x", place, value, decode=True)
            x[place] = value
    np.testing.assert_array_equal(load(file)["x"], x)


def test_a_block_is_pasted_where_the_table_shows_it(tmp_path):
    file = save(tmp_path / "a.mat", x=np.zeros((2, 4)))
    with h5studio.open(file) as source:
        chosen = Cells((range(1), range(1, 2)), 0, 1)
        step = table.paste(decoded(source), "/x", chosen, "1\t2\t3\n4\t5\t6")
    saving.save(file, [step], Stamp.of(file))
    assert load(file)["x"].tolist() == [[0, 1, 2, 3], [0, 4, 5, 6]]


def test_selecting_leaves_text_and_empties_whole(tmp_path):
    x = np.arange(6.0).reshape(3, 2)
    file = save(tmp_path / "a.mat", x=x, names=["p", "qq"], unit="mV", no=np.zeros((0, 3)))
    h5studio.select(save(tmp_path / "x.mat", x=x), tmp_path / "rows.mat", rows="1:3", axis=-1)
    assert load(tmp_path / "rows.mat")["x"].tolist() == x[1:3].tolist()
    with pytest.warns(h5studio.ResultWarning, match="columns"):
        h5studio.select(file, tmp_path / "b.mat", rows="1:2")
    found = load(tmp_path / "b.mat")
    assert found.pop("x").tolist() == [1, 3, 5]
    assert found == {"names": ["qq"], "unit": "mV", "no": None}
