import json
import pickle

import h5py
import numpy as np
import pytest

from h5studio.formats.detect import open_source
from h5studio.models import (
    Layout,
    find_damage,
    is_model,
    keras_loader,
    loader_problem,
    name_for,
    optimizer_root,
)
from tests.models.model_files import (
    as_v3,
    batch_norm,
    bury,
    dense,
    mlp,
    model_of,
    sequential,
    write_legacy,
    write_plain,
    write_v3,
)
from tests.samples import MODELS, PUBLIC, needs_shared, public_files


def roles(model):
    return [(weight.layer, weight.role) for weight in model.weights]


def damage_of(file):
    with open_source(file) as source:
        return find_damage(source)


def looks_like_model(file):
    with open_source(file) as source:
        return is_model(source)


def test_legacy_layers_come_in_listed_order_with_optimizer_apart(tmp_path):
    layers = {"z": dense("z", 2, 3), "dropout": {}, "a": dense("a", 3, 1)}
    config = sequential(["z", {"class_name": "Dropout", "config": {"name": "dropout"}}, "a"])
    file = write_legacy(
        tmp_path / "m.h5", layers, config=config, optimizer={"Adam/iter:0": np.int64(7)}
    )
    model = pickle.loads(pickle.dumps(model_of(file)))
    assert [(layer.name, layer.class_name, layer.inputs) for layer in model.layers] == [
        ("z", "Dense", ()),
        ("dropout", "Dropout", ("z",)),
        ("a", "Dense", ("dropout",)),
    ]
    assert roles(model) == [("z", "kernel"), ("z", "bias"), ("a", "kernel"), ("a", "bias")]
    assert (model.parameters, model.order_known, model.graph_known) == (13, True, True)
    assert model.optimizer_roots == ("/optimizer_weights",)
    assert [weight.is_averageable for weight in model.optimizer] == [False]


def test_cut_name_lists_are_joined_by_number(tmp_path):
    layers = mlp(sizes=(2,) * 13)
    file = write_legacy(tmp_path / "m.h5", layers)
    with h5py.File(file, "r+") as out:
        del out.attrs["layer_names"]
        for number, name in enumerate(layers):
            out.attrs[f"layer_names{number}"] = [name]
    assert [layer.name for layer in model_of(file).layers] == list(layers)


def test_a_nested_model_is_opened_up(tmp_path):
    block = dense("dense_1", 2, 2) | batch_norm("batch_normalization", 2)
    model = model_of(write_legacy(tmp_path / "m.h5", {"block": block}))
    assert [(layer.name, layer.class_name) for layer in model.layers] == [
        ("block/dense_1", "Dense"),
        ("block/batch_normalization", "BatchNormalization"),
    ]


def test_keras_3_variables_get_roles_and_real_names(tmp_path):
    square, row = np.ones((4, 4), "f4"), np.ones(4, "f4")
    layers = {
        "layers/lstm/cell": [square, square, row],
        "layers/batch_normalization": [row] * 4,
        "layers/dense": [square.astype("i1"), row, row],
        "layers/my_gate": [row],
        "optimizer": [np.int64(3), np.float32(0.1), square],
    }
    model = model_of(write_v3(tmp_path / "m.weights.h5", layers, {"layers/dense": "head"}))
    assert roles(model) == [
        *(("lstm", role) for role in ("kernel", "recurrent_kernel", "bias")),
        *(("batch_normalization", r) for r in ("gamma", "beta", "moving_mean", "moving_variance")),
        *(("head", role) for role in ("kernel", "bias", "kernel_scale")),
        ("my_gate", "variable 0"),
    ]
    assert {weight.layer for weight in model.weights if weight.quantized} == {"head"}
    assert [weight.role for weight in model.optimizer] == ["step", "learning_rate", "slot"]
    assert not model.order_known
    assert "does not record the order" in model.notes[0]


def test_dotted_names_make_layers(tmp_path):
    arrays = {"fc.bias": np.ones(2), "fc.weight": np.ones((2, 3)), "bn.num_batches_tracked": 3}
    np.savez(tmp_path / "m.npz", **arrays)
    model = model_of(tmp_path / "m.npz")
    assert roles(model) == [("fc", "weight"), ("fc", "bias")]
    assert [tensor.path for tensor in model.other] == ["/bn.num_batches_tracked"]
    assert looks_like_model(tmp_path / "m.npz")


def test_layers_whose_names_only_end_alike_are_not_shared(tmp_path):
    layers = {name: batch_norm(name, 4) for name in ("first/norm", "second/norm")}
    assert model_of(write_legacy(tmp_path / "m.h5", layers)).parameters == 32


def test_a_shared_tensor_counts_once(tmp_path):
    file = write_legacy(tmp_path / "m.h5", mlp(sizes=(4, 4, 4)))
    with h5py.File(file, "r+") as out:
        del out["dense_1/dense_1/kernel:0"]
        out["dense_1/dense_1/kernel:0"] = out["dense/dense/kernel:0"]
    assert model_of(file).parameters == 16 + 4 + 4


@pytest.mark.parametrize(
    "config", ["{", '{"config": 5}', '{"config": {"layers": [1, {"class_name": 2}]}}', "{" * 9999]
)
def test_a_bad_configuration_does_not_hide_the_weights(tmp_path, config):
    file = write_legacy(tmp_path / "m.h5", mlp(), config={})
    with h5py.File(file, "r+") as out:
        out.attrs["model_config"] = config
    assert len(model_of(file).weights) == 8


def test_data_is_no_model_and_a_wide_group_is_not_listed(tmp_path):
    file = write_plain(tmp_path / "d.h5", {"images": np.ones((2, 2)), "vars/0x": np.ones(2)})
    with h5py.File(file, "r+") as out:
        for number in range(3000):
            out[f"link{number}"] = out["images"]
    with open_source(file) as source:
        asked = []
        node = source.node
        source.node = lambda path, **options: asked.append(path) or node(path, **options)
        assert not is_model(source)
    assert len(asked) < 200


def test_data_that_borrows_a_word_of_kerass_stays_plain(tmp_path):
    square = np.ones((2, 2))
    file = write_plain(tmp_path / "d.h5", {"conv": square, "embeddings": square, "vars/0": square})
    with h5py.File(file, "r+") as out:
        out.attrs["layer_names"] = ["conv"]
    assert not looks_like_model(file)
    assert (model_of(file).layout, model_of(file).parameters) == (Layout.PLAIN, 12)


def test_kerass_own_repeated_names_are_no_damage(tmp_path):
    assert not damage_of(write_legacy(tmp_path / "a.h5", mlp()))
    assert not damage_of(write_legacy(tmp_path / "b.h5", mlp(), config=sequential([])))
    assert not damage_of(write_v3(tmp_path / "c.weights.h5", as_v3(mlp())))
    assert not damage_of(
        write_plain(tmp_path / "d.h5", {"a/a/kernel": [1], "layers/layers/x": [1]})
    )


def test_added_levels_are_found_however_many(tmp_path):
    once = bury(write_legacy(tmp_path / "a.h5", mlp(sizes=(2, 2))), tmp_path / "b.h5")
    twice = bury(once, tmp_path / "c.h5")
    assert damage_of(once).contents == ("/dense/dense",)
    damage = damage_of(twice)
    assert (damage.doubled, damage.contents) == (("/dense",), ("/dense/dense/dense",))
    assert damage.lost_layer_names
    assert roles(model_of(twice)) == [("dense", "kernel"), ("dense", "bias")]
    whole = bury(write_legacy(tmp_path / "d.h5", mlp(), config={}), tmp_path / "e.h5")
    assert damage_of(whole).root == "/model_weights/model_weights"
    v3 = bury(write_v3(tmp_path / "f.h5", as_v3(mlp())), tmp_path / "g.h5")
    assert damage_of(v3).contents == ("/layers/layers", "/vars/vars")


def test_the_name_picks_the_loader():
    assert keras_loader("a.weights.h5") is Layout.V3
    assert keras_loader("fold.weights_mean.h5") is Layout.LEGACY
    assert keras_loader("a.H5") is None
    assert name_for(Layout.LEGACY, "a.weights.h5") == "a.h5"
    assert name_for(Layout.V3, "a.hdf5") == "a.weights.h5"
    assert loader_problem("a.h5", Layout.V3)
    assert not loader_problem("a.weights.h5", Layout.PLAIN)


def test_optimizer_state_is_known_by_its_path():
    assert optimizer_root("/optimizer/vars/2") == "/optimizer"
    assert optimizer_root("/hidden/kernel/Adam_1") == "/hidden/kernel/Adam_1"
    assert optimizer_root("/model/kernel/.OPTIMIZER_SLOT/optimizer/m")
    assert optimizer_root("/w1/Momentum", {"/w1"})
    assert not optimizer_root("/particles/Momentum")
    assert not optimizer_root("/hidden/kernel")


@needs_shared
def test_the_public_keras_files_come_in_their_own_order():
    files = sorted(PUBLIC.glob("keras-*/*"))
    assert len(files) == 17
    for file in files:
        with h5py.File(file) as original:
            root = original.get("model_weights", original)
            names = np.array(root.attrs["layer_names"], str).tolist()
            weights = [root[name][w] for name in names for w in root[name].attrs["weight_names"]]
            expected = [weight.name for weight in weights], sum(w.size for w in weights)
        model = model_of(file)
        assert [layer.name for layer in model.layers] == names, file
        assert ([weight.path for weight in model.weights], model.parameters) == expected
        assert all(layer.class_name for layer in model.layers), file


@needs_shared
def test_only_the_keras_files_among_the_public_ones_are_models():
    for file in public_files():
        assert looks_like_model(file) == file.parent.name.startswith("keras"), file


@needs_shared
@pytest.mark.parametrize(
    "name",
    [
        "cnn/shared_fold0.h5",
        "cnn/shared_fold0_full.h5",
        "cnn/shared_fold0.keras",
        "cnn/shared_fold0.weights.h5",
        "variants/cnn_by_keras2.weights.h5",
        "variants/cnn_by_keras3_full.h5",
        "variants/cnn_frozen_block.h5",
    ],
)
def test_every_form_of_the_cnn_has_the_same_layers(name):
    model = model_of(MODELS / name)
    assert [layer.class_name for layer in model.layers if layer.weights] == [
        *("Conv2D", "BatchNormalization", "DepthwiseConv2D", "BatchNormalization", "Conv2D"),
        *("Dense", "Dense", "Dense"),
    ]
    listed = json.loads((MODELS / "expected.json").read_text())["files"]["cnn/shared_fold0.h5"]
    assert model.parameters == sum(np.prod(t["shape"]) for t in listed["tensors"].values())


@needs_shared
def test_tensorflow_state_is_kept_apart():
    weights = [("hidden", "kernel"), ("hidden", "bias"), ("out", "kernel")]
    first = model_of(MODELS / "tf1")
    assert (roles(first), len(first.optimizer)) == (weights, 8)
    assert [tensor.path for tensor in first.other] == ["/global_step"]
    assert roles(model_of(MODELS / "graphdef/frozen.pb"))[:3] == weights
    assert not model_of(MODELS / "graphdef/plain.pb").weights
    saved = model_of(MODELS / "saved_model")
    assert [(layer.name, layer.class_name) for layer in saved.layers] == [
        (f"dense_{number}", "Dense") for number in (3, 4, 5)
    ]
    assert saved.parameters == 13 * 32 + 32 + 32 * 32 + 32 + 32 * 2 + 2
