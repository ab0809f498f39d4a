"""Keras models under groups of a larger file."""

import json

import h5py
import numpy as np
import pytest

import h5studio
from h5studio.analysis.checking import check
from h5studio.models import is_model
from tests.models.model_files import as_v3, mlp, model_of, write_legacy, write_v3
from tests.models.test_faults import faults, warnings_of, without_optimizer
from tests.models.test_graph import NETWORKS, assert_agrees, assert_layers
from tests.samples import SHARED, needs_shared


def gathered(file, models, scale=1.0):
    with h5py.File(file, "w") as out:
        out["data/scale"] = np.full(3, scale, "f4")
        for group, model in models.items():
            with h5py.File(model) as original:
                original.copy(original, out, group)
    return file


@needs_shared
def test_the_sample_folds_are_paired_in_keras_order(tmp_path):
    folder = SHARED / "samples" / "conventions"
    warnings_of(sorted((folder / "model_in_group").glob("*.h5")), tmp_path / "mean.h5")
    (right,) = json.loads((folder / "expected.json").read_text())["model_in_group"].values()
    with h5py.File(tmp_path / "mean.h5") as mean:
        assert mean["model/dense_3/dense_3/kernel:0"][0, :4] == pytest.approx(right)
        assert "feature_scale" in mean
    assert faults(tmp_path / "mean.h5") == []


@needs_shared
def test_whole_models_agree_with_keras_alone_and_side_by_side(tmp_path):
    expected = json.loads((NETWORKS / "expected.json").read_text())["models"]
    names = {"runs/a": "layers/twins.h5", "runs/b": "layers/recurrent.h5"}
    for name in names.values():
        assert_agrees(gathered(tmp_path / "one.h5", {"x/y": NETWORKS / name}), expected[name])
    file = gathered(tmp_path / "two.h5", {k: NETWORKS / name for k, name in names.items()})
    found = h5studio.layers(file)
    assert [layer["name"] for layer in found["layers"]] == list(names)
    assert found["parameters"] == sum(expected[name]["parameters"] for name in names.values())
    with h5studio.open(file) as source:
        assert not check(source).faults
        for layer, name in zip(found["layers"], names.values(), strict=True):
            assert_layers(source, layer["layers"], expected[name]["layers"])


def test_several_models_are_averaged_each_with_its_own(tmp_path):
    folds = []
    for fold in (0, 1):
        models = {
            name: write_legacy(tmp_path / f"{name}.h5", mlp(8 * fold + at, seed=2 * fold + at))
            for at, name in enumerate(("actor", "critic"))
        }
        folds.append(gathered(tmp_path / f"{fold}.h5", models, scale=fold))
    assert any("/data/scale" in text for text in warnings_of(folds, tmp_path / "mean.h5"))
    a, b = (
        mlp(1, seed=1)["dense_2"]["dense_2/kernel:0"],
        mlp(9, seed=3)["dense_10"]["dense_10/kernel:0"],
    )
    with h5py.File(tmp_path / "mean.h5") as mean:
        assert mean["critic/dense_2/dense_2/kernel:0"][()] == pytest.approx((a + b) / 2)


def test_several_models_under_other_names_are_not_mixed_up(tmp_path):
    inner = write_legacy(tmp_path / "inner.h5", mlp())
    first = gathered(tmp_path / "a.h5", dict.fromkeys(("actor", "critic"), inner))
    second = gathered(tmp_path / "b.h5", dict.fromkeys(("critic", "policy"), inner))
    with pytest.raises(h5studio.RefusedError, match="no counterpart"):
        h5studio.average([first, second], tmp_path / "mean.h5")


def test_keras_3_weights_in_a_group_need_no_special_file_name(tmp_path):
    inner = write_v3(tmp_path / "a.weights.h5", as_v3(mlp()) | {"optimizer": [np.ones(2)]})
    file = gathered(tmp_path / "run.h5", {"net": inner})
    with h5studio.open(file) as source:
        assert is_model(source)
        assert check(source).findings == ()
    assert model_of(file).weight_at("/net/layers/dense/vars/0").role == "kernel"
    with h5py.File(without_optimizer(file, tmp_path / "lean.h5")) as lean:
        assert (set(lean), set(lean["net"])) == ({"data", "net"}, {"layers", "vars"})


def test_a_fault_is_reported_at_its_path_in_the_file(tmp_path):
    file = gathered(tmp_path / "run.h5", {"net": write_legacy(tmp_path / "a.h5", mlp())})
    with h5py.File(file, "a") as out:
        del out["net/dense/dense/bias:0"]
    assert [(x.kind, x.path) for x in faults(file)] == [
        ("missing-weight", "/net/dense/dense/bias:0")
    ]
    with pytest.warns(h5studio.ResultWarning, match="counts leave out"):
        h5studio.layers(file)
