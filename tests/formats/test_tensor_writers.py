import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file

from h5studio.core import paths
from h5studio.core.errors import Error
from h5studio.core.output_values import OutputTensor
from h5studio.formats.npz import write_npz
from h5studio.formats.safetensors import write_safetensors
from h5studio.hdf5.tensor_writer import tree_paths, write_hdf5

ARRAY = np.arange(120, dtype=">i4").reshape(2, 3, 4, 5)


@given(st.lists(st.integers(0, 120), max_size=6))
def test_blocks_may_be_cut_anywhere(tmp_path, cuts):
    tensors = [
        OutputTensor("/odd", (3,), np.dtype("u1"), lambda: [np.ones(3, "u1")]),
        OutputTensor(
            "/a/b", ARRAY.shape, ARRAY.dtype, lambda: np.split(ARRAY.ravel(), sorted(cuts))
        ),
    ]
    write_hdf5(tmp_path / "a.h5", tensors)
    write_npz(tmp_path / "a.npz", tensors)
    write_safetensors(tmp_path / "a.safetensors", tensors)
    with h5py.File(tmp_path / "a.h5") as h5, np.load(tmp_path / "a.npz") as npz:
        for written in (h5, npz, load_file(tmp_path / "a.safetensors")):
            assert np.array_equal(written["a/b"], ARRAY)
            assert np.array_equal(written["odd"], [1, 1, 1])


@pytest.mark.parametrize("count", [2, 4])
def test_a_wrong_number_of_values_fails(tmp_path, count):
    with pytest.raises(Error, match="do not fit"):
        write_npz(
            tmp_path / "a", [OutputTensor("/a", (3,), np.dtype(float), lambda: [np.ones(count)])]
        )


def test_a_weight_keeps_its_name_and_its_slots_move():
    assert tree_paths(["/h/kernel", "/h/kernel/Adam", "/h/bias"]) == {
        "/h/kernel/Adam": "/h/kernel_/Adam"
    }


@given(st.sets(st.lists(st.sampled_from(["a", "a_", ".", "_"]), min_size=1, max_size=3).map(tuple)))
def test_any_names_become_a_tree(names):
    old = sorted("/" + "/".join(name) for name in names)
    renamed = tree_paths(old)
    new = [renamed.get(path, path) for path in old]
    assert len(set(new)) == len(old)
    assert not any(a != b and paths.is_within(a, b) for a in new for b in new)
    assert not any("." in paths.parts(path) for path in new)
