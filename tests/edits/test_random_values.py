"""Random edits of the values of random files, beside the same edits of a NumPy model."""

import numpy as np
import pytest

import h5studio
from tests import random_files as files


def random_selection(rng, shape):
    def one(size):
        start, stop = sorted(rng.integers(0, size + 1, 2).tolist())
        spans = [slice(None), slice(start, stop), slice(start, None, 3), slice(None, None, -2)]
        return files.pick(rng, [*spans, int(rng.integers(-size, size))])

    return (*map(one, shape[: rng.integers(1, len(shape) + 1)]), ...)


def edit_once(editor, model, rng, new):
    path = files.pick(rng, sorted(set(model) - {"/soft"}))
    values = model[path]
    at = random_selection(rng, values.shape)
    kind = files.pick(rng, ["set", "set", "fill", "scale", "copy", "move", "delete", "create"])
    if kind in ("set", "fill"):
        given = files.random_values(rng, values.dtype, values[at].shape if kind == "set" else ())
        editor.set_values(path, at, given)
        values[at] = given
    elif kind == "scale" and values.dtype.kind in "ifc":
        editor.scale(path, at, -1)
        values[at] *= -1
    elif kind == "copy":
        editor.copy(path, new)
        model[new] = values.copy()
    elif kind == "create":
        editor.create_dataset(new, shape=values.shape, dtype=values.dtype)
        model[new] = files.blank(values.dtype, values.shape)
    elif kind in ("move", "delete") and values is not model["/soft"]:
        editor.move(path, new) if kind == "move" else editor.delete(path)
        model |= {new: values} if kind == "move" else {}
        del model[path]


@pytest.mark.parametrize("seed", files.seeds(12))
def test_edits_agree_with_numpy(tmp_path, seed):
    rng, path = np.random.default_rng(seed), tmp_path / "a.h5"
    model = files.write(path, files.random_columns(rng), rng, links=True)
    # Each save leaves freed space for the next to use.
    for save in range(3):
        with h5studio.edit(path) as editor:
            for step in range(8):
                edit_once(editor, model, rng, f"/new/{save}_{step}")
            for name, values in model.items():
                assert files.plain(editor.read(name)) == files.plain(values), name
        files.assert_holds(path, model)
