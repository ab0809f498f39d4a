"""Editing files that are written anew, judged by NumPy, zipfile, h5py and safetensors."""

import io
import json
import shutil
import zipfile

import h5py
import numpy as np
import pytest

import h5studio
from h5studio import RefusedError, ResultWarning
from h5studio.edits import save, structure
from h5studio.files.locks import ChangedError
from h5studio.files.stamps import Stamp
from h5studio.formats import npz
from tests.samples import PROJECT
from tests.systems import WINDOWS


@pytest.fixture
def arrays(tmp_path):
    records = np.array([(1, "ab"), (2, "cd")], [("n", ">i2"), ("s", "U3")])
    np.savez_compressed(
        tmp_path / "a.npz",
        f=np.asfortranarray(np.arange(6, dtype=">f4").reshape(2, 3)),
        objects=np.array([{"a": 1}], object),
        records=records,
        **{"g/x": np.arange(3), "g/y": np.float16(2), "gone": np.zeros(9)},
    )
    with zipfile.ZipFile(tmp_path / "a.npz", "a") as archive:
        archive.writestr("notes.txt", "kept", zipfile.ZIP_BZIP2)
        archive.comment = b"mine"
    return tmp_path / "a.npz"


def test_npz_keeps_all_that_was_not_edited(arrays):
    arrays.chmod(0o640)
    with h5studio.edit(arrays) as file:
        file.set_values("/f", np.s_[0, 1:], [7, 8])
        file.set_values("/records", 1, "ééé", field="s")
        file.scale("/g/y", (), 1.5)
        file.move("/g/x", "/x")
        file.move("/g", "/h/i")
        file.rename("objects", "größe")
        file.delete("/f")
        file.undo()
        file.delete("/gone")
    with np.load(arrays, allow_pickle=True) as saved:
        assert saved.files == ["f", "größe", "records", "x", "h/i/y", "notes.txt"]
        assert saved["f"].tolist() == [[0, 7, 8], [3, 4, 5]]
        assert (saved["f"].dtype.str, saved["f"].flags.f_contiguous) == (">f4", True)
        assert saved["records"].tolist() == [(1, "ab"), (2, "ééé")]
        assert (saved["größe"][0], saved["h/i/y"], saved["notes.txt"]) == ({"a": 1}, 3, b"kept")
        assert [entry.compress_type for entry in saved.zip.infolist()] == [8] * 5 + [12]
        assert (saved.zip.comment, saved.zip.testzip()) == (b"mine", None)
    assert arrays.stat().st_mode & 0o777 == (0o666 if WINDOWS else 0o640)


def test_names_can_be_swapped_and_used_again(arrays):
    with h5studio.edit(arrays) as file:
        file.move("/g/x", "/t")
        file.move("/g/y", "/g/x")
        file.move("/t", "/g/y")
        file.move("/g/y", "/out")
        file.move("/gone", "/g/gone")
        file.delete("/g")
        file.move("/f", "/g")
    with np.load(arrays) as saved:
        assert saved.files == ["g", "objects", "records", "out", "notes.txt"]
        assert (saved["g"].shape, saved["out"].tolist()) == ((2, 3), [0, 1, 2])


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (lambda file: file.create_group("/new"), "nothing can be added"),
        (lambda file: file.copy("/f", "/new"), "nothing can be added"),
        (lambda file: file.create_dataset("/new", [1]), "nothing can be added"),
        (lambda file: file.set_attr("/", "a", "b"), "no attributes"),
        (lambda file: file.move("/f", "/../f"), "cannot hold that name"),
        (lambda file: file.move("/g", "/.."), "cannot hold that name"),
        (lambda file: file.set_values("/records", 0, "four", field="s"), "too long"),
        (lambda file: file.set_values("/g/y", (), 1e6), "float16"),
    ],
)
def test_what_the_format_cannot_hold_is_refused_at_once(arrays, edit, reason):
    old = arrays.read_bytes()
    with h5studio.edit(arrays) as file, pytest.raises(RefusedError, match=reason):
        edit(file)
    assert arrays.read_bytes() == old


def test_a_failed_save_leaves_the_file_and_nothing_else(arrays, monkeypatch):
    def fail(*_):
        yield b"half"
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(npz, "_edited", fail)
    old = arrays.read_bytes()
    with pytest.raises(h5studio.Error, match="No space"), h5studio.edit(arrays) as file:
        file.set_values("/g/x", 0, 1)
    assert (arrays.read_bytes(), list(arrays.parent.iterdir())) == (old, [arrays])


def test_save_as_keeps_the_format_and_a_changed_file_is_not_replaced(arrays):
    old, stamp = arrays.read_bytes(), Stamp.of(arrays)
    with h5studio.open(arrays) as source:
        steps = [structure.delete(source, "/f")]
    with pytest.raises(RefusedError, match="another format"):
        save.save_as(arrays, steps, arrays.with_name("b.h5"))
    save.save_as(arrays, steps, arrays.with_name("b.npz"))
    with np.load(arrays.with_name("b.npz")) as saved:
        assert saved.files[:2] == ["objects", "records"]
    assert arrays.read_bytes() == old
    np.savez(arrays, f=[1])
    with pytest.raises(ChangedError):
        save.save(arrays, steps, stamp)


def test_safetensors_keeps_its_order_types_and_metadata(tmp_path):
    library = pytest.importorskip("safetensors.numpy")
    tensors = {"b.w": np.arange(3, dtype="f2"), "a": np.eye(2), "b.n": np.array(3), "z": np.ones(1)}
    library.save_file(tensors, path := tmp_path / "a.safetensors", {"format": "pt"})
    (tmp_path / "m.index.json").write_text('{"weight_map": {"a": "a.safetensors"}}')
    with h5studio.edit(path) as file:
        file.scale("/b.w", ..., 2)
        with pytest.warns(ResultWarning, match="m.index.json lists"):
            file.rename("b", "c")
        file.delete("/z")
        file.set_attr("/", "note", "größer")
        with pytest.raises(RefusedError, match="one text"):
            file.set_attr("/", "epoch", 3)
        with pytest.raises(RefusedError, match="cannot hold that name"):
            file.move("/a", "/__metadata__")
    left = {"c.n": np.array(3), "a": np.eye(2), "c.w": np.float16([0, 2, 4])}
    np.testing.assert_equal(library.load_file(path), left)
    raw = path.read_bytes()
    header = json.loads(raw[8 : 8 + int.from_bytes(raw[:8], "little")])
    assert header.pop("__metadata__") == {"format": "pt", "note": "größer"}
    assert list(header) == list(left)


def test_an_edit_and_its_opposite_give_the_same_bytes(tmp_path):
    mixed = PROJECT / "tests/formats/models/variants/mixed.safetensors"
    path = shutil.copyfile(mixed, tmp_path / mixed.name)
    for is_changed in (True, False):
        with h5studio.edit(path) as file:
            for node in list(file.walk()):
                if node.is_dataset and "float" in node.type.name:
                    file.scale(node.path, ..., -1)
        assert (path.read_bytes() != mixed.read_bytes()) == is_changed
    path.write_bytes(mixed.read_bytes() + b"more")
    with h5studio.edit(path) as file, pytest.raises(RefusedError, match="damaged"):
        file.delete(node.path)


def unpacked(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture
def model(tmp_path):
    path = shutil.copyfile(PROJECT / "tests/edits/chain.keras", tmp_path / "a.keras")
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("assets/words.txt", "a\nb")
    return path


def test_keras_layers_are_renamed_and_deleted_with_their_configuration(model):
    old = unpacked(model)
    with h5studio.edit(model) as file:
        file.rename("last", "head")
        file.set_values("/layers/dense_2/vars/1", (), 3)
        with pytest.warns(ResultWarning, match="fit without middle"):
            file.delete("/layers/dense_1", update_keras=True)
        with pytest.raises(RefusedError, match="already"):
            file.rename("head", "first")
        with pytest.raises(RefusedError, match="Keras needs"):
            file.delete_attr("/", "model_config")
    new = unpacked(model)
    assert list(new) == list(old)
    assert all(new[name] == old[name] for name in ("metadata.json", "assets/words.txt"))
    config = json.loads(new["config.json"])
    assert [layer["name"] for layer in config["config"]["layers"]] == ["x", "first", "head"]
    assert list(config["compile_config"]["loss"]) == ["head"]
    with h5py.File(io.BytesIO(new["model.weights.h5"])) as weights:
        assert list(weights["layers"]) == ["dense", "dense_1", "input_layer"]
        assert weights["layers/dense_1/vars"].attrs["name"] == "head"
        assert weights["layers/dense_1/vars/1"][()].tolist() == [3, 3]
        assert "model_config" not in weights.attrs


def test_keras_warns_of_a_move_that_it_cannot_follow(model):
    with pytest.warns(ResultWarning, match="by their paths"), h5studio.edit(model) as file:
        file.move("/layers/dense", "/layers/other", update_keras=True)
