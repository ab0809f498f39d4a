import h5py
import numpy as np
import pytest

from h5studio.core.errors import RefusedError
from h5studio.formats.detect import open_source
from h5studio.models.pairing import pair_leniently, pair_strictly
from tests.models.model_files import (
    as_v3,
    batch_norm,
    dense,
    mlp,
    model_of,
    write_legacy,
    write_plain,
    write_v3,
)
from tests.samples import MODELS, needs_shared


def pair(*files):
    return pair_strictly([model_of(file) for file in files])


def assert_pairs_equal_values(*files):
    """The files hold the same numbers, all different, so only the right pairing passes."""
    pairing = pair(*files)
    assert len(pairing.rows) == len(model_of(files[0]).weights) > 0
    with open_source(files[0]) as first, open_source(files[1]) as second:
        for a, b in pairing.rows:
            np.testing.assert_array_equal(first.read(a.path), second.read(b.path))
    return pairing


@pytest.mark.parametrize(("first", "method"), [(0, "path"), (1, "order"), (8, "order")])
def test_drifting_names_pair_by_position_even_where_they_overlap(tmp_path, first, method):
    files = write_legacy(tmp_path / "a.h5", mlp()), write_legacy(tmp_path / "b.h5", mlp(first))
    assert assert_pairs_equal_values(*files).method == method


def test_a_partly_frozen_block_pairs_by_its_counters(tmp_path):
    a = {"block": dense("dense_8", 4, 4, 1) | dense("dense_9", 4, 4, 2)}
    b = {"block_1": dense("dense_10", 4, 4, 2) | dense("dense_9", 4, 4, 1)}
    assert_pairs_equal_values(
        write_legacy(tmp_path / "a.h5", a), write_legacy(tmp_path / "b.h5", b)
    )


def test_layouts_pair_with_each_other(tmp_path):
    layers = mlp(3, sizes=(4,) * 13)
    legacy = write_legacy(tmp_path / "a.h5", layers)
    assert_pairs_equal_values(legacy, write_v3(tmp_path / "b.weights.h5", as_v3(layers)))
    assert_pairs_equal_values(legacy, write_legacy(tmp_path / "c.h5", layers, config={}))


def test_an_unrecorded_order_is_not_guessed(tmp_path):
    layers = mlp(sizes=(4, 4, 4))
    first, second = as_v3(layers).values()
    subclassed = write_v3(tmp_path / "b.weights.h5", {"encoder": first, "decoder": second})
    with pytest.raises(RefusedError, match="ambiguous"):
        pair(write_legacy(tmp_path / "a.h5", layers), subclassed)


def test_sublayers_stored_by_attribute_pair_by_their_real_names(tmp_path):
    up, down = dense("block/dense_3", 4, 4, 1), dense("block/dense_4", 4, 4, 2)
    stored = {"layers/block/down": [*down.values()], "layers/block/up": [*up.values()]}
    names = {"layers/block/up": "dense_9", "layers/block/down": "dense_10"}
    assert_pairs_equal_values(
        write_legacy(tmp_path / "a.h5", {"block": up | down}),
        write_v3(tmp_path / "b.weights.h5", stored, names),
    )


def test_lost_order_with_other_names_is_refused(tmp_path):
    lost = write_legacy(tmp_path / "b.h5", mlp(4))
    with h5py.File(lost, "r+") as out:
        del out.attrs["layer_names"]
    with pytest.raises(RefusedError, match="lost the order"):
        pair(write_legacy(tmp_path / "a.h5", mlp()), lost)


def test_equal_names_in_another_order_give_a_warning(tmp_path):
    layers = mlp(sizes=(4, 4, 4))
    turned = write_legacy(tmp_path / "b.h5", dict(reversed(layers.items())))
    pairing = assert_pairs_equal_values(write_legacy(tmp_path / "a.h5", layers), turned)
    assert "another order" in pairing.warnings[0]


@pytest.mark.parametrize(
    ("other", "path", "words"),
    [
        (mlp(4, sizes=(6, 8, 8, 8, 5)), "/dense_7/dense_7/kernel:0", "8 × 5, not 8 × 3"),
        (mlp(4, sizes=(6, 8, 8, 8, 3, 2)), "/dense_8/dense_8/kernel:0", "no counterpart"),
        (mlp(4, sizes=(6, 8, 8, 8)), "/dense_3/dense_3/kernel:0", "no counterpart"),
    ],
)
def test_an_unequal_set_is_refused_by_tensor(tmp_path, other, path, words):
    with pytest.raises(RefusedError, match=words) as refusal:
        pair(write_legacy(tmp_path / "a.h5", mlp()), write_legacy(tmp_path / "b.h5", other))
    assert refusal.value.path == path


def test_equal_shapes_with_other_roles_are_refused(tmp_path):
    a = {"n": batch_norm("n", 4)}
    b = {"m": {f"m/{role}:0": np.ones(4, "f4") for role in ("bias", "beta", "u", "v")}}
    with pytest.raises(RefusedError, match="role"):
        pair(write_legacy(tmp_path / "a.h5", a), write_legacy(tmp_path / "b.h5", b))


def test_a_listed_weight_that_is_absent_is_refused(tmp_path):
    files = [write_legacy(tmp_path / name, mlp()) for name in ("a.h5", "b.h5")]
    with h5py.File(files[1], "r+") as out:
        del out["dense/dense/bias:0"]
    with pytest.raises(RefusedError, match="does not hold it"):
        pair(*files)


def test_plain_files_pair_only_by_path(tmp_path):
    a = write_plain(tmp_path / "a.h5", {"x": [1.0], "g/y": [2.0]})
    assert_pairs_equal_values(a, write_plain(tmp_path / "b.h5", {"g/y": [2.0], "x": [1.0]}))
    with pytest.raises(RefusedError, match="/g/y"):
        pair(a, write_plain(tmp_path / "c.h5", {"g/z": [2.0], "x": [1.0]}))


def test_lenient_pairing_goes_past_a_new_head(tmp_path):
    a = model_of(write_legacy(tmp_path / "a.h5", mlp(sizes=(6, 8, 9, 3))))
    b = model_of(write_legacy(tmp_path / "b.h5", mlp(1, sizes=(6, 8, 9, 5, 2))))
    layers = {(ours.layer, theirs.layer) for ours, theirs in pair_leniently(a, b).pairs}
    assert layers == {("dense", "dense_1"), ("dense_1", "dense_2"), ("dense_2", "dense_3")}


@needs_shared
@pytest.mark.parametrize(
    "names",
    [
        ("cnn/shared_fold0.h5", "variants/cnn_frozen_block.h5"),
        ("cnn/shared_fold0.h5", "cnn/shared_fold0_full.h5"),
        ("cnn/shared_fold0_full.h5", "variants/cnn_frozen_block.h5"),
        ("cnn/shared_fold0.h5", "variants/cnn_by_keras2.weights.h5"),
        ("cnn/shared_fold0.keras", "cnn/shared_fold0.weights.h5"),
        ("cnn/shared_fold0.keras", "variants/cnn_by_keras3_full.h5"),
        ("mlp/shared_fold0.h5", "variants/mlp_sharded.weights.json"),
        ("mlp/shared_fold0.h5", "saved_model"),
    ],
)
def test_one_model_pairs_across_the_files_that_keras_wrote(names):
    assert_pairs_equal_values(*(MODELS / name for name in names))
    assert_pairs_equal_values(*(MODELS / name for name in reversed(names)))


@needs_shared
def test_the_parts_of_attention_pair_by_role():
    pairing = pair(MODELS / "variants/sequence.h5", MODELS / "variants/sequence.weights.h5")
    partners = {a.path.partition("attention/multi_head_")[2]: b.path for a, b in pairing.rows}
    assert partners["attention/key/kernel:0"] == "/layers/multi_head_attention/key_dense/vars/0"
