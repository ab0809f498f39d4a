import os
import shutil

import h5py
import numpy as np
import pytest

import h5studio
from h5studio.core.changes import Delete, Move, NewGroup
from h5studio.edits import attributes, save
from h5studio.edits.history import History
from h5studio.edits.pending import overlay
from h5studio.edits.steps import Step, changed_paths, path_after
from h5studio.files.locks import ChangedError
from h5studio.files.stamps import Stamp
from h5studio.hdf5.transactions.transaction import Transaction
from h5studio.ops.compact import compact
from tests.edits.contents import seen, stored
from tests.hdf5.checker import losses

ignore_warnings = pytest.mark.filterwarnings("ignore::h5studio.ResultWarning")


@pytest.fixture
def path(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["g/x"] = np.arange(4.0)
        file["g/x"].attrs.update(count=np.uint8(3), code=np.bytes_("abc"), config='{"a": 1}')
        file["axis"] = np.arange(4)
    return tmp_path / "a.h5"


def checked(path, edit):
    """Make edits, and require that the saved file is the one that was shown."""
    with h5studio.edit(path) as file:
        edit(file)
        pending = seen(file)
    with h5studio.open(path) as source:
        assert seen(source) == pending
    return h5py.File(path)


def test_attributes_keep_their_type_unless_told(path):
    def edit(file):
        file.set_attr("/g/x", "count", [1, 2.0])
        file.rename_attr("/g/x", "code", "tag")
        file.set_attr("/g/x", "tag", "z")
        file.set_attr("/g/x", "config", '{"a": [2]}')
        file.set_attr("/g", "long", "é" * 200_000)
        file.set_attr("/g", "big", 2**64 - 1)
        file.set_attr("/g", "flag", True)
        file.set_attr("/g", "flag", 0.5, dtype="f2")
        file.set_attr("/g", "rows", np.array([(1, 2.5)], "i1, f4"))
        file.set_attr("/g", "none", [])

    with checked(path, edit) as file:
        attrs = {**file["g/x"].attrs, **file["g"].attrs}
        assert file["g/x"].attrs.get_id("tag").dtype == "S3"
    assert (attrs["count"].dtype, attrs["count"].tolist()) == ("u1", [1, 2])
    assert (attrs["tag"], attrs["config"], attrs["long"]) == (b"z", '{"a": [2]}', "é" * 200_000)
    assert (attrs["big"], attrs["flag"].dtype) == (2**64 - 1, "f2")
    assert (attrs["rows"].tolist(), attrs["none"].shape) == ([(1, 2.5)], (0,))


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (lambda f: f.set_attr("/g/x", "count", -1), "count, -1 does not fit uint8"),
        (lambda f: f.set_attr("/g/x", "count", "many"), "not a number.*another type"),
        (lambda f: f.set_attr("/g/x", "code", "abcd"), "too long"),
        (lambda f: f.set_attr("/g/x", "config", '{\n"a": }'), "line 2, column 6"),
        (lambda f: f.set_attr("/g", "a", np.zeros(9000)), "allows 64 kB"),
        (lambda f: f.set_attr("/g", "a", {"b": 1}), "cannot be stored"),
        (lambda f: f.set_attr("/g", "a", None), "cannot be stored"),
        (lambda f: f.set_attr("/g", "a", [1, "b"]), "differ in kind"),
        (lambda f: f.set_attr("/g", "a", [-1, 2**63]), "does not fit"),
        (lambda f: f.set_attr("/g", "", 1), "needs a name"),
        (lambda f: f.set_attr("/no", "a", 1), "no such object"),
        (lambda f: f.rename_attr("/g/x", "code", "count"), "already"),
        (lambda f: f.delete_attr("/g", "absent"), "no attribute absent"),
        (lambda f: f.move("/g", "/g/h/i"), "into itself"),
        (lambda f: f.copy("/g", "/g/h"), "into itself"),
        (lambda f: f.move("/g", "/axis"), "/axis is taken"),
        (lambda f: f.move("/g", "/axis/g"), "/axis is not a group"),
        (lambda f: f.move("/g", "/a\0b"), "needs a name"),
        (lambda f: f.delete("/"), "root cannot be deleted"),
        (lambda f: f.delete("/g/absent"), "no such object"),
        (lambda f: f.create_group("/g/."), "no name"),
        (lambda f: f.create_dataset("/n", shape=(-1,)), "cannot have the shape"),
        (lambda f: f.create_dataset("/n"), "cannot have the shape"),
        (lambda f: f.create_dataset("/n", shape=3, dtype="nope"), "not a type"),
        (lambda f: f.create_dataset("/n", [300], dtype="u1"), "/n: 300 does not fit"),
        (lambda f: f.set_values("/g", 0, 1), "no values"),
        (lambda f: f.set_values("/g/x", 4, 1), "outside axis 0"),
        (lambda f: f.undo(), "nothing to undo"),
    ],
)
def test_refusals_change_nothing(path, edit, reason):
    stamp = Stamp.of(path)
    with h5studio.edit(path) as file, pytest.raises(h5studio.Error, match=reason) as raised:
        edit(file)
    assert raised.value.file == str(path)
    assert stamp.is_current()


def test_an_exception_saves_nothing(path):
    old = path.read_bytes()
    with pytest.raises(KeyboardInterrupt), h5studio.edit(path) as file:
        file.delete("/g")
        raise KeyboardInterrupt
    assert path.read_bytes() == old
    with pytest.raises(h5studio.RefusedError, match="not open for editing"):
        file.delete("/g")


def test_other_formats_say_what_to_do(tmp_path):
    np.save(tmp_path / "a.npy", [1])
    with pytest.raises(h5studio.RefusedError, match="Convert it"):
        h5studio.edit(tmp_path / "a.npy").__enter__()


def test_new_datasets_and_links(path):
    shutil.copy(path, path.with_name("b.h5"))

    def edit(file):
        file.create_dataset("/n/texts", ["a", "é"])
        file.create_dataset("/n/half", [1.5], dtype="bfloat16")
        file.create_dataset("/n/huge", shape=(10**6, 10**6), dtype="i1")
        file.set_values("/n/huge", np.s_[5, 5], 1)
        file.create_link("/n/near", "texts")
        file.create_link("/n/far", "/g", file="b.h5")
        assert file.read("/n/far/x", 3) == 3

    with checked(path, edit) as file:
        assert file["n/near"].asstr()[:].tolist() == ["a", "é"]
        assert (file["n/half"].attrs["dtype"], file["n/far/x"][3]) == ("bfloat16", 3)
        assert file["n/huge"][5, 4:7].tolist() == [0, 1, 0]


def test_a_duplicate_is_of_that_moment(path):
    def edit(file):
        file.set_values("/g/x", 0, 10)
        for number in range(40):
            file.copy(f"/c{number - 1}" if number else "/g", f"/c{number}")
        file.set_values("/g/x", 1, 11)
        file.set_values("/c0/x", 2, 12)
        file.delete("/g")

    with checked(path, edit) as file:
        assert file["c0/x"][:].tolist() == [10, 1, 12, 3]
        assert file["c39/x"][:].tolist() == [10, 1, 2, 3]


def test_what_would_dangle_is_warned_of(path):
    with h5py.File(path, "r+") as file:
        file["soft"] = h5py.SoftLink("/g/x")
        file["broken"] = h5py.SoftLink("/never")
        file["axis"].make_scale()
        file["g/x"].dims[0].attach_scale(file["axis"])
        file["refs"] = np.array([file["axis"].ref], h5py.ref_dtype)
        layout = h5py.VirtualLayout((4,), "f8")
        layout[:] = h5py.VirtualSource(".", "/g/x", (4,))
        file.create_virtual_dataset("virtual", layout)
    with pytest.warns(h5studio.ResultWarning) as caught, h5studio.edit(path) as file:
        file.move("/axis", "/moved")
        assert file.read("/refs", 0).path == "/moved"
        file.move("/g", "/h")
        file.delete("/moved")
    assert {str(item.message) for item in caught} == {
        "The link /soft will be broken: it leads to /g/x.",
        "References in /refs to /axis will lead nowhere.",
        "The attribute DIMENSION_LIST of /h/x refers to /axis, which will be gone.",
        "The virtual dataset /virtual will lose its source /g/x.",
    }


def test_imports(path):
    folder = path.parent
    np.save(folder / "one.npy", np.asfortranarray(np.arange(6, dtype=">i2").reshape(2, 3)))
    np.savez_compressed(folder / "many.npz", a=np.array(["x", "éé"]), b=np.float16(2))
    text = "Results\n\nid;Größe\n9007199254740993;1,5\n\n2;-2,25\n"
    (folder / "t.csv").write_text(text, "utf-16")
    (folder / "words.csv").write_text("name,score\nann,1\nbo,2\n")

    def edit(file):
        for name in "one.npy", "many.npz", "t.csv", "words.csv":
            file.import_file("/in/" + name[:-4], folder / name)
        file.import_file("/in/codes", folder / "words.csv", text_columns=["score"])
        file.scale("/in/one", 0, 2)
        file.set_values("/in/words", 1, "a longer name", field="name")

    with checked(path, edit) as file:
        assert file["in/one"][:].tolist() == [[0, 2, 4], [3, 4, 5]]
        assert file["in/many/a"].asstr()[:].tolist() == ["x", "éé"]
        assert (file["in/many/b"][()], file["in/many/b"].dtype) == (2, "f2")
        assert [tuple(row) for row in file["in/t"][:].tolist()] == [(2**53 + 1, 1.5), (2, -2.25)]
        assert file["in/codes"]["score"].tolist() == [b"1", b"2"]
        assert file["in/words"][:].tolist() == [(b"ann", 1), (b"a longer name", 2)]


def test_a_pending_paste_does_not_keep_its_source_stale(path):
    other = shutil.copy(path, path.with_name("b.h5"))
    with h5studio.edit(path) as file:
        file.copy("/g", "/copy", file=other)
        assert file.read("/copy/x", 3) == 3
        with Transaction(other, in_place=True) as transaction:
            transaction.file["g/x"].attrs["count"] = 4
        with h5studio.open(other) as source:
            assert source.attrs("/g/x")["count"] == 4
        file.undo()


def test_an_input_that_changed_saves_nothing(path):
    np.save(data := path.with_name("one.npy"), [1])
    old = path.read_bytes()
    with pytest.raises(h5studio.Error, match=r"one\.npy has changed"), h5studio.edit(path) as file:
        file.import_file("/one", data)
        np.save(data, [1, 2])
    assert path.read_bytes() == old


def test_advice_on_a_csv_file_names_an_argument_that_settles_it(path):
    (table := path.with_name("t.csv")).write_text("a;b\n1,500;2\n2,250;3\n")
    with h5studio.edit(path) as file:
        with pytest.raises(h5studio.Error, match='decimal="point" or decimal="comma"'):
            file.import_file("/t", table)
        file.import_file("/t", table, decimal="comma")
    with h5py.File(path) as saved:
        assert np.array(saved["t"][0].tolist()).tolist() == [1.5, 2]


def test_a_file_changed_meanwhile_can_be_saved_as_another(path):
    with h5studio.open(path) as source:
        steps = [attributes.set_attribute(source, "/g/x", "count", 9)]
    stamp, copy = Stamp.of(path), path.with_name("b.h5")
    with h5py.File(path, "r+") as file:
        file["theirs"] = np.ones(999)
    with pytest.raises(ChangedError):
        save.save(path, steps, stamp)
    save.save_as(path, steps, copy)
    with h5py.File(copy) as file:
        assert (file["g/x"].attrs["count"], "theirs" in file) == (9, True)
    with pytest.raises(h5studio.OutputExistsError):
        save.save_as(path, steps, copy)
    with h5py.File(path, "r+") as file:
        file["g/x"].attrs["count"] = "text now"
    with h5studio.open(path) as source:
        assert "no longer applies" in overlay(source, steps).info().warnings[0]
    with pytest.raises(h5studio.RefusedError, match="another type now"):
        save.save_as(path, steps, copy, force=True)


def test_save_as_of_a_file_that_is_being_written(tmp_path):
    with h5py.File(tmp_path / "live.h5", "w", libver="latest") as live:
        live["x"] = 1
        live.flush()
        shutil.copy(live.filename, tmp_path / "a.h5")
    with pytest.warns(h5studio.ResultWarning, match="flushed"):
        save.save_as(tmp_path / "a.h5", [Step("", (NewGroup("/g"),))], tmp_path / "b.h5")
    assert set(stored(tmp_path / "b.h5")) == {"", "/x", "/g"}


def test_compacting_after_a_large_deletion(path):
    with h5py.File(path, "r+") as file:
        file["big"] = np.ones(200_000)
        file["after"] = np.ones(1000)
    saved = save.save(path, [Step("", (Delete("/big"),))], Stamp.of(path))
    assert saved.unused_bytes >= 1_600_000
    path.chmod(0o640)
    before = shutil.copy(path, path.with_name("before.h5"))
    assert "went from 1.6" in compact(path, Stamp.of(path)).report.headline
    assert path.stat().st_size < 30_000
    assert path.stat().st_mode == before.stat().st_mode
    assert losses(before, path) == []
    assert "already" in compact(path, Stamp.of(path)).report.headline
    os.link(path, path.with_name("twin.h5"))
    with pytest.raises(h5studio.RefusedError, match="hard links"):
        compact(path, Stamp.of(path))
    assert not list(path.parent.glob(".*"))


def test_history_and_marks():
    steps = [Step("new", (NewGroup("/a/b"),)), Step("move", (Move("/a", "/c"),))]
    steps.append(Step("delete", (Delete("/d/e"),)))
    assert changed_paths(steps) == {"/c", "/c/b", "/d"}
    assert path_after(steps) == "/c/b"
    history = History()
    for step in steps:
        history.add(step)
    history.discard(1)
    assert history.steps == (steps[0], steps[2])
    history.undo()
    history.undo()
    assert (history.steps, history.redo_label) == (tuple(steps[:2]), "delete")


@ignore_warnings
@pytest.mark.parametrize(
    "name",
    [
        *("attrs_every_type", "attrs_over_64k", "committed_types", "compounds", "creation_order"),
        *("dimension_scales", "filters", "hard_links_shared", "keras_fold", "link_cycles"),
        *("numbers", "odd_names", "odd_shapes", "references", "special_types", "user_block"),
    ],
)
def test_awkward_files_lose_nothing(awkward, path, name):
    original = awkward / f"{name}.h5"
    edited = shutil.copy(original, path.with_name("edited.h5"))
    with h5studio.edit(edited) as file:
        for node in list(file.walk()):
            if node.path.count("/") == 1:
                file.move(node.path, "/elsewhere")
                file.move("/elsewhere", node.path)
        file.set_attr("/", "note", 1)
        file.delete_attr("/", "note")
    assert [loss for loss in losses(original, edited) if "order" not in loss] == []
    checked(path, lambda file: file.copy("/", "/pasted", file=original)).close()
    checked(path, lambda file: file.copy("/pasted", "/again")).close()
