import contextlib
import random
import shutil
import zipfile
from functools import partial

import numpy as np
import pytest

import h5studio
from h5studio import RefusedError, ResultWarning


def values_of(path):
    with h5studio.open(path) as file:
        return {node.path: file.read(node.path) for node in file.walk() if node.is_dataset}


@pytest.mark.parametrize("name", ["types.pt", "types_legacy.pth"])
def test_tied_weights_stay_tied_and_names_keep_their_places(samples, tmp_path, name):
    path = shutil.copyfile(samples / "pytorch" / name, tmp_path / name)
    old = values_of(path)
    with h5studio.edit(path) as file:
        with pytest.warns(ResultWarning, match="tied to /embed.weight"):
            file.set_values("/head.weight", 0, 5)
        file.set_values("/embed.weight", 1, 6)
        file.rename("embed", "words")
        shown = [node.path for node in file.walk()]
    new = values_of(path)
    assert list(new) == shown == [name.replace("embed", "words") for name in old]
    for name in ("/embed.weight", "/head.weight"):
        old[name][0], old[name][1] = 5, 6
    assert [a.tobytes() for a in new.values()] == [a.tobytes() for a in old.values()]
    with h5studio.open(path) as file:
        assert file.node("/head.weight").identity == file.node("/words.weight").identity


def test_a_prefix_is_removed_and_other_members_stay(samples, tmp_path):
    path = shutil.copyfile(samples / "pytorch/cnn_parallel.pt", tmp_path / "a.pt")
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(archive.namelist()[0].split("/")[0] + "/extra/notes", "kept")
    with h5studio.edit(path) as file:
        file.rename("module", "")
    np.testing.assert_equal(values_of(path), values_of(samples / "pytorch/cnn.pt"))
    with zipfile.ZipFile(path) as archive:
        assert archive.read("archive/extra/notes") == b"kept"


def test_a_checkpoint_keeps_its_other_values(samples, tmp_path):
    path = shutil.copyfile(samples / "pytorch/training.ckpt", tmp_path / "a.ckpt")
    with h5studio.edit(path) as file:
        attrs = file.attrs("/")
        with pytest.raises(RefusedError, match="taken by a value"):
            file.move("/optimizer", f"/{next(iter(attrs))}")
        file.delete("/optimizer")
        file.move("/scheduler", "/schedule")
        shown = [(node.path, file.attrs(node.path)) for node in file.walk()]
    with h5studio.open(path) as file:
        np.testing.assert_equal([(n.path, file.attrs(n.path)) for n in file.walk()], shown)
        np.testing.assert_equal(file.attrs("/"), attrs)


def test_a_pickled_module_keeps_its_names_and_a_script_is_read_only(kinds, tmp_path):
    path = shutil.copyfile(kinds / "module.pt", tmp_path / "a.pt")
    first = next(iter(values_of(path)))
    with h5studio.edit(path) as file, pytest.raises(RefusedError, match="of a module"):
        file.delete(first)
    with pytest.raises(RefusedError, match="read-only"), h5studio.edit(kinds / "script.pt"):
        pass


@pytest.mark.filterwarnings("ignore::h5studio.ResultWarning")
def test_any_edit_is_refused_at_once_or_saved_as_it_was_shown(kinds, samples, tmp_path):
    def contents(file):
        nodes = [node for node in file.walk() if node.is_dataset and not node.problem]
        return {node.path: (node.shape, np.array(file.read(node.path)).tobytes()) for node in nodes}

    rng, made = random.Random(0), 0
    files = [*sorted(kinds.glob("[!s]*.pt")), samples / "pytorch/training.ckpt"]
    for original in files * 2:
        with h5studio.edit(path := shutil.copyfile(original, tmp_path / "a.pt")) as file:
            for number in range(6):
                one, other = rng.choices([node.path for node in file.walk()] or ["/"], k=2)
                edits = [
                    partial(file.set_values, one, (), 1),
                    partial(file.move, one, f"{one}_{number}"),
                    partial(file.move, one, f"{other}/{number}"),
                    partial(file.move, one, f"/top{number}"),
                    partial(file.delete, one),
                ]
                with contextlib.suppress(RefusedError, h5studio.ReadError):
                    rng.choice(edits)()
                    made += 1
            shown = contents(file)
        with h5studio.open(path) as file:
            assert contents(file) == shown, original
    assert made > 3 * len(files)
