"""`predict` and `score`, against what Keras gave and against NumPy."""

import json
import subprocess
import sys
import zipfile

import h5py
import numpy as np
import pytest

import h5studio
from h5studio.models.running import batches
from tests.models import classifier
from tests.samples import MODELS, PROJECT, SHARED, needs_shared

NETWORKS = SHARED / "samples" / "networks"
DIGITS = {"data": NETWORKS / "digits" / "eval.h5", "inputs": "x", "labels": "y"}
X = np.random.default_rng(0).normal(size=(50, 3)).astype("f4")


def dense_model(file, units, activation):
    """Also gives what goes into its activation for `X`."""
    kernel = np.random.default_rng(1).normal(size=(3, units)).astype("f4")
    settings = {"units": units, "activation": activation, "use_bias": False}
    layer = {"name": "d", "batch_input_shape": [None, 3], **settings}
    config = {"class_name": "Sequential", "config": [{"class_name": "Dense", "config": layer}]}
    with h5py.File(file, "w") as model:
        model.attrs.update(keras_version="2.2.0", model_config=json.dumps(config))
        model["model_weights/d/d/kernel:0"] = kernel
        model["model_weights"].attrs["layer_names"] = ["d"]
        model["model_weights/d"].attrs["weight_names"] = ["d/kernel:0"]
    return (X @ kernel).astype("f8")


def scored(folder, labels, x=X):
    np.savez(folder / "data.npz", x=x, y=labels)
    found = h5studio.score(folder / "m.h5", data=folder / "data.npz", inputs="x", labels="y")
    return found["scores"][0]


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(batches, "BATCH_BYTES", 200)


@needs_shared
def test_samples_give_what_keras_gave(tmp_path):
    references = sorted((NETWORKS / "layers").glob("*_outputs.npy"))
    assert len(references) == 11
    for reference in references:
        model = reference.with_name(".".join(reference.stem.rsplit("_", 2)[:2]))
        data = reference.with_name(reference.name.split("_")[0] + "_rows.h5")
        inputs = ["x", "x2"] if "twins" in model.name else "x"
        out = h5studio.predict(model, tmp_path / reference.name, data=data, inputs=inputs)
        np.testing.assert_allclose(np.load(out), np.load(reference), rtol=0, atol=1e-5)


@needs_shared
def test_the_command_gives_the_figures_of_the_folds():
    expected = json.loads((NETWORKS / "expected.json").read_text())["models"]
    names = [f"digits/fold{end}" for end in ("0.h5", "1.h5", "2.h5", "0.keras")]
    flags = [f"--{key}={value}" for key, value in DIGITS.items()]
    command = [sys.executable, "-m", "h5studio", "score", *(NETWORKS / x for x in names), *flags]
    scores = json.loads(subprocess.check_output([*command, "--json"]))["scores"]
    for name, found in zip(names, scores, strict=True):
        right = expected[name.replace(".keras", ".h5")]
        assert found["rows"] == 450
        for key in ("accuracy", "loss"):
            assert found[key] == pytest.approx(right[key], abs=1e-4)


@needs_shared
@pytest.mark.parametrize("like", ["shared_fold0.keras", "shared_fold0_full.h5", "config.json"])
def test_weights_alone_run_like_a_whole_model(tmp_path, like):
    folder = MODELS / "mlp"
    with zipfile.ZipFile(folder / "shared_fold0.keras") as archive:
        archive.extract("config.json", tmp_path)
    like = (tmp_path if like == "config.json" else folder) / like
    data = {"data": folder / "eval.h5", "inputs": "x"}
    right = h5studio.predict(folder / "shared_fold1.keras", tmp_path / "a.npy", **data)
    weights = folder / "shared_fold1.weights.h5"
    with pytest.raises(h5studio.RefusedError, match="like="):
        h5studio.predict(weights, tmp_path / "b.npy", **data)
    found = h5studio.predict(weights, tmp_path / "b.npy", like=like, **data)
    np.testing.assert_allclose(np.load(found), np.load(right), atol=1e-6)


@pytest.mark.parametrize("activation", ["softmax", "linear"])
@pytest.mark.parametrize("spell", [lambda y: y, lambda y: y[:, None], lambda y: np.eye(4)[y]])
def test_classes(tmp_path, activation, spell):
    z, y = dense_model(tmp_path / "m.h5", 4, activation), np.arange(50) % 4
    found = scored(tmp_path, spell(y))
    assert found["accuracy"] == pytest.approx((z.argmax(1) == y).mean())
    assert found["loss"] == pytest.approx((np.log(np.exp(z).sum(1)) - z[range(50), y]).mean(), 1e-5)


@pytest.mark.parametrize("activation", ["sigmoid", "linear"])
def test_binary_labels(tmp_path, activation):
    z, y = dense_model(tmp_path / "m.h5", 1, activation)[:, 0], np.arange(50) % 2
    found = scored(tmp_path, y)
    assert found["accuracy"] == pytest.approx(((z > 0) == y).mean())
    assert found["loss"] == pytest.approx(np.log1p(np.exp(np.where(y, -z, z))).mean(), 1e-5)


def test_regression(tmp_path):
    found = scored(tmp_path, dense_model(tmp_path / "m.h5", 2, "linear") + 3)
    assert found["accuracy"] is None
    assert (found["loss"], found["mean_absolute_error"]) == pytest.approx((9, 3))


@pytest.mark.parametrize(
    ("x", "y", "words"),
    [
        (X[:, :2], np.zeros(50), "/x: the input of m.h5 expects rows of 3, and got 2"),
        (X.astype("S4"), np.zeros(50), "/x: a model expects real numbers"),
        (X, np.zeros(49), "/y: it has 49 rows, and /x 50"),
        (X, np.arange(50), "/y: .* from 0 to 3, and got 4"),
        (X, np.zeros((50, 3)), "/y: the model gives rows of 4"),
    ],
)
def test_unfit_data_is_named(tmp_path, x, y, words):
    dense_model(tmp_path / "m.h5", 4, "softmax")
    with pytest.raises(h5studio.RefusedError, match=words):
        scored(tmp_path, y, x)


def test_spare_rows_are_left_out(tmp_path):
    z = dense_model(tmp_path / "m.h5", 4, "linear")
    with h5py.File(tmp_path / "data.h5", "w") as data:
        data.create_dataset("x", data=X, maxshape=(None, 3)).attrs["last_index"] = 20
    out = h5studio.predict(
        tmp_path / "m.h5", tmp_path / "y.npy", data=tmp_path / "data.h5", inputs="x"
    )
    np.testing.assert_allclose(np.load(out), z[:20], atol=1e-6)


@pytest.mark.parametrize("name", ["open", "fixed"])
def test_onnx_runs_whatever_batch_it_was_exported_for(tmp_path, name):
    """Each is `relu(x @ kernel)`, with the numbers -5 to 6 as its kernel."""
    np.savez(tmp_path / "data.npz", x=X)
    model = PROJECT / "tests" / "models" / "running" / f"{name}_batch.onnx"
    out = h5studio.predict(model, tmp_path / "y.npy", data=tmp_path / "data.npz", inputs="x")
    right = (X @ np.arange(-5, 7).reshape(3, 4)).clip(0)
    np.testing.assert_allclose(np.load(out), right, atol=1e-5)


@pytest.mark.parametrize("name", ["y.npz", "y.h5"])
def test_several_outputs_are_written_together(tmp_path, name):
    hidden, shares = classifier.write_classifier(model := tmp_path / "m.h5")
    with h5py.File(model, "a") as file:
        layers = json.loads(file.attrs["model_config"])["config"]
        entry = {
            "class_name": "InputLayer",
            "config": {"name": "x", "batch_input_shape": [None, 4]},
        }
        for layer, nodes in zip(
            [entry, *layers], ([], [[["x", 0, 0]]], [[["hidden", 0, 0]]]), strict=True
        ):
            layer.update(name=layer["config"]["name"], inbound_nodes=nodes)
        ends = [["out", 0, 0], ["hidden", 0, 0], ["out", 0, 0]]
        config = {"layers": [entry, *layers], "input_layers": [["x", 0, 0]], "output_layers": ends}
        file.attrs["model_config"] = json.dumps({"class_name": "Model", "config": config})
    data = {"data": classifier.write_rows(tmp_path / "d.h5"), "inputs": "x"}
    with pytest.raises(h5studio.Error, match=r"3 outputs.*\.npz or \.h5"):
        h5studio.predict(model, tmp_path / "y.npy", **data)
    out = h5studio.predict(model, tmp_path / name, **data)
    with (np.load if name == "y.npz" else h5py.File)(out) as found:
        assert sorted(found) == ["hidden", "out_0", "out_1"]
        for key, right in (("hidden", hidden), ("out_0", shares), ("out_1", shares)):
            np.testing.assert_allclose(found[key], right, atol=1e-5)
    assert sorted(x.name for x in tmp_path.iterdir()) == ["d.h5", "m.h5", name]


@pytest.mark.parametrize("inputs", [["a", "z"], ["z", "a"], ["z", "other"], ["other", "last"]])
def test_a_dataset_goes_to_the_input_of_its_name(tmp_path, inputs):
    def entry(kind, name, *nodes, **settings):
        config = {"name": name, **settings}
        return {"class_name": kind, "name": name, "config": config, "inbound_nodes": nodes}

    layers = [entry("InputLayer", name, batch_input_shape=[None, 3]) for name in "za"]
    layers.append(entry("Subtract", "less", [["a", 0, 0, {}], ["z", 0, 0, {}]]))
    given = {name: [name, 0, 0] for name in "za"}
    config = {"layers": layers, "input_layers": given, "output_layers": [["less", 0, 0]]}
    with h5py.File(model := tmp_path / "m.h5", "w") as file:
        file.attrs["model_config"] = json.dumps({"class_name": "Model", "config": config})
        file.create_group("model_weights/less").attrs["weight_names"] = []
        file["model_weights"].attrs["layer_names"] = ["less"]
    np.savez(data := tmp_path / "d.npz", a=3 * X, other=3 * X, z=X, last=X)
    out = h5studio.predict(model, tmp_path / "y.npy", data=data, inputs=inputs)
    np.testing.assert_allclose(np.load(out), 2 * X, rtol=1e-6)
