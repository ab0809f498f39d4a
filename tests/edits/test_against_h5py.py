"""Random edits with undo and redo equal the same edits made with plain h5py."""

import contextlib
import shutil

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import h5studio
from h5studio.hdf5.transactions import transaction
from tests.edits.contents import seen, stored

NAMES = st.sampled_from(["a", "b", "ü", "d 1"])
ATTRIBUTES = st.sampled_from(["n0", "n3", "p", "q"])
VALUES = st.sampled_from([3, 2**62 + 1, 0.5, "text é", [1, 2, 3], [[0.5], [2.0]], ["x", "yz"]])
SLICES = st.builds(
    slice, st.none() | st.integers(0, 6), st.none() | st.integers(1, 9), st.integers(1, 3)
)


def make(path, libver, ordered):
    with h5py.File(path, "w", libver=libver, track_order=ordered) as file:
        group = file.create_group("g", track_order=ordered)
        group.attrs.update({f"n{number}": number for number in range(10)})
        group["plain"] = np.arange(42, dtype=">i4").reshape(6, 7)
        packed = np.where(np.eye(9), np.nan, 1.5).astype("f4")
        file.create_dataset("g/h/packed", data=packed, chunks=(4, 4), compression="gzip")
        file.create_dataset("sparse", (8, 8), "f8", chunks=(3, 3), fillvalue=2.0)
        file["twin"] = group["plain"]
        file["soft"] = h5py.SoftLink("/g/h")


def objects(file):
    """Every path made of hard links, and then the soft links."""
    hard, soft, waiting = [], [], [""]
    while waiting:
        path = waiting.pop()
        for name in sorted(file[path or "/"]):
            below = f"{path}/{name}"
            if isinstance(file.get(below, getlink=True), h5py.SoftLink):
                soft.append(below)
            else:
                hard.append(below)
                waiting += [below] * isinstance(file[below], h5py.Group)
    return hard, soft


def copy_tree(file, path, to):
    """h5py's copy, with links into the original led into the copy as the editor promises."""
    file.copy(path, to)
    for link in objects(file)[1]:
        target = file.get(link, getlink=True).path
        if link.startswith(to + "/") and (target + "/").startswith(path + "/"):
            del file[link]
            file[link] = h5py.SoftLink(to + target[len(path) :])


def draw_edit(draw, file):
    """One possible edit, as a function of the editor and one of an h5py file."""
    hard, soft = objects(file)
    groups = ["", *(path for path in hard if isinstance(file[path], h5py.Group))]
    datasets = [path for path in hard if path not in groups]
    new = f"{draw(st.sampled_from(groups))}/{draw(NAMES)}"
    while file.get(new, getlink=True) is not None:
        new += "_"
    kinds = ["group", "dataset", "attribute", "attribute"]
    kinds += ["move", "delete", "copy", "soft"] * bool(hard)
    kinds += ["set", "fill", "scale", "replace", "hard"] * bool(datasets)
    kind = draw(st.sampled_from(kinds))
    if kind == "group":
        return lambda e: e.create_group(new), lambda f: f.create_group(new)
    if kind == "dataset":
        data = np.arange(12, dtype=draw(st.sampled_from(["i8", "f4"]))).reshape(3, 4)
        return lambda e: e.create_dataset(new, data), lambda f: f.create_dataset(new, data=data)
    if kind == "attribute":
        return draw_attribute_edit(draw, file, draw(st.sampled_from(["/", *hard])))
    if kind in ("set", "fill", "scale", "replace"):
        return draw_value_edit(draw, file, draw(st.sampled_from(datasets)), kind)
    path = draw(st.sampled_from({"hard": datasets, "copy": hard}.get(kind, hard + soft)))
    if kind == "soft":
        return lambda e: e.create_link(new, path), lambda f: f.update({new: h5py.SoftLink(path)})
    if kind == "hard":
        return lambda e: e.create_link(new, path, hard=True), lambda f: f.update({new: f[path]})
    if kind == "delete" or new.startswith(path + "/"):
        return lambda e: e.delete(path), lambda f: f.__delitem__(path)
    if kind == "move":
        return lambda e: e.move(path, new), lambda f: f.move(path, new)
    return lambda e: e.copy(path, new), lambda f: copy_tree(f, path, new)


def draw_attribute_edit(draw, file, path):
    name, value = draw(ATTRIBUTES), draw(VALUES)
    attrs = file[path].attrs
    if name not in attrs:
        return lambda e: e.set_attr(path, name, value), lambda f: f[path].attrs.create(name, value)
    how, to = draw(st.sampled_from(["change", "rename", "delete"])), name + "r"
    if how == "change":
        value = np.array(["z", "é"] if attrs.get_id(name).dtype.kind == "O" else [4, 5], object)
        dtype = attrs.get_id(name).dtype
        return (
            lambda e: e.set_attr(path, name, value),
            lambda f: f[path].attrs.create(name, value.astype(dtype), dtype=dtype),
        )
    if how == "rename" and to not in attrs:

        def rename(f):
            f[path].attrs.create(to, f[path].attrs[name], dtype=f[path].attrs.get_id(name).dtype)
            del f[path].attrs[name]

        return lambda e: e.rename_attr(path, name, to), rename
    return lambda e: e.delete_attr(path, name), lambda f: f[path].attrs.__delitem__(name)


def draw_value_edit(draw, file, path, kind):
    dataset = file[path]
    at = tuple(draw(SLICES | st.integers(-size, size - 1)) for size in dataset.shape)
    old = np.asarray(dataset[at])
    if kind == "scale":
        factor = draw(st.sampled_from([-1, 2, 0]))
        ours, new = (lambda e: e.scale(path, at, factor)), old * factor
    elif kind == "replace" and old.dtype.kind == "f":
        ours, new = (lambda e: e.replace_non_finite(path, at, nan=9)), np.nan_to_num(old, nan=9)
    else:
        new = np.arange(old.size).reshape(old.shape) if kind == "set" else 7
        ours = lambda e: e.set_values(path, at, new)  # noqa: E731
    return ours, lambda f: f[path].__setitem__(at, new) if old.size else None


@contextlib.contextmanager
def replayed(original, expected, edits):
    shutil.copyfile(original, expected)
    with h5py.File(expected, "r+") as file:
        for edit in edits:
            edit(file)
        yield file


def check(folder, data):
    original, edited, expected = (folder / name for name in ("old.h5", "ours.h5", "theirs.h5"))
    make(original, data.draw(st.sampled_from(["earliest", "latest"])), data.draw(st.booleans()))
    shutil.copyfile(original, edited)
    done, undone = [], []
    with pytest.MonkeyPatch.context() as patch, h5studio.edit(edited) as editor:
        patch.setattr(transaction, "COPY_BELOW_BYTES", data.draw(st.sampled_from([0, 1 << 30])))
        for _ in range(data.draw(st.integers(4, 14))):
            action = data.draw(st.sampled_from(["edit"] * 5 + ["undo", "undo", "redo"]))
            if action == "undo" and done:
                editor.undo()
                undone.append(done.pop())
            elif action == "redo" and undone:
                editor.redo()
                done.append(undone.pop())
            else:
                with replayed(original, expected, done) as file:
                    ours, theirs = draw_edit(data.draw, file)
                ours(editor)
                done, undone = [*done, theirs], []
        pending = seen(editor)
        assert edited.read_bytes() == original.read_bytes()
    with replayed(original, expected, done):
        pass
    assert stored(edited) == stored(expected)
    with h5studio.open(expected) as source:
        assert pending == seen(source)


@pytest.mark.filterwarnings("ignore::h5studio.ResultWarning")
@given(st.data())
def test_random_edits(tmp_path_factory, data):
    check(tmp_path_factory.mktemp("edits"), data)


@pytest.mark.optin
@pytest.mark.filterwarnings("ignore::h5studio.ResultWarning")
@settings(max_examples=600)
@given(st.data())
def test_many_random_edits(tmp_path_factory, data):
    check(tmp_path_factory.mktemp("edits"), data)
