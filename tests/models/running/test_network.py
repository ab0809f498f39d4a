"""Outputs against those of real Keras: kept in runs.zip, or made afresh by keras_runs.py."""

import json
import subprocess
import zipfile
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest

from h5studio.core.errors import RefusedError
from h5studio.formats.detect import open_source
from h5studio.models import read_model
from h5studio.models.running.network import Network
from h5studio.models.running.windows import patches

HERE = Path(__file__).parent
NETWORKS = [
    "images",
    "channels_first",
    "volumes",
    "activations",
    "sequences",
    "masks",
    "stacked",
    "translator",
    "operations",
    "nested",
]
APPLICATIONS = ("ResNet50", "MobileNetV3Small", "EfficientNetB0")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    with zipfile.ZipFile(HERE / "runs.zip") as archive:
        archive.extractall(folder)
    return folder


def load(file, **options):
    with open_source(file) as source:
        return Network.load(source, read_model(source), **options)


def kept(file):
    with np.load(file.with_suffix(".npz")) as arrays:
        return [[arrays[key] for key in arrays if key[0] == letter] for letter in "xy"]


def assert_agrees(folder, name):
    files = [file for file in folder.glob(f"{name}.*") if file.suffix != ".npz"]
    assert files
    for file in files:
        network, (inputs, expected) = load(file), kept(file)
        before = [x.copy() for x in inputs]
        for layer, y, right in zip(
            network.output_names, network.run(inputs), expected, strict=True
        ):
            assert y.shape == right.shape, layer
            np.testing.assert_allclose(y, right, rtol=1e-5, atol=2e-5, err_msg=layer)
        assert all(map(np.array_equal, inputs, before))


def assert_application_agrees(folder, name):
    file = folder / f"{name}.keras"
    inputs, expected = kept(file)
    names = file.with_suffix(".txt").read_text().split()
    network = load(file)
    values = network.start(inputs)
    results = [(step[0].name, network.advance(step, values)) for step in network.steps]
    found = {name: y[0].values for name, y in results if name in names}
    for layer, right in zip(names, expected, strict=True):
        assert np.abs(right[0] - right[1]).max() > 1e-5, f"no signal reaches {layer}"
        assert np.abs(found[layer] - right).max() < 1e-4 * max(1, np.abs(right).max()), layer
    np.testing.assert_allclose(load(file).run(inputs)[0], expected[-1], rtol=1e-3)


@pytest.mark.parametrize("keras", ["keras", "tf_keras"])
@pytest.mark.parametrize("name", NETWORKS)
def test_every_layer_gives_what_keras_gave(runs, keras, name):
    assert_agrees(runs / keras, name)


@pytest.mark.optin
@pytest.mark.timeout(1200)
@pytest.mark.parametrize(
    ("keras", "names"), [("keras", NETWORKS), ("tf_keras", NETWORKS), ("keras", APPLICATIONS)]
)
def test_real_keras_agrees(keras_python, tmp_path, monkeypatch, keras, names):
    # Off by default on some processors, where TensorFlow then cannot dilate a Conv2DTranspose.
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "1")
    subprocess.run([keras_python, HERE / "keras_runs.py", keras, tmp_path, *names], check=True)
    for name in names:
        (assert_agrees if name.islower() else assert_application_agrees)(tmp_path, name)


def edited(runs, tmp_path, network, kind, change):
    file = tmp_path / "edited.h5"
    file.write_bytes((runs / "tf_keras" / f"{network}.h5").read_bytes())
    with h5py.File(file, "r+") as model:
        config = json.loads(model.attrs["model_config"])
        entry = next(x for x in config["config"]["layers"] if x["class_name"] == kind)
        change(entry)
        model.attrs["model_config"] = json.dumps(config)
    return file, entry["config"]["name"]


@pytest.mark.parametrize(
    ("kind", "change", "words"),
    [
        ("Dense", lambda x: x.update(class_name="Lambda"), "is a Lambda"),
        ("Dense", lambda x: x.update(class_name="Mine"), "is a Mine"),
        ("Dense", lambda x: x.update(class_name="Custom>Dense"), "custom class"),
        ("Dense", lambda x: x["config"].update(novel=1), "novel=1"),
        ("Dense", lambda x: x["config"].update(activation="mine"), "activation='mine'"),
        ("Dense", lambda x: x["config"].update(use_bias=False), "has not: bias"),
        ("LSTM", lambda x: x["config"].update(stateful=True), "stateful=True"),
        ("Dropout", lambda x: x["inbound_nodes"][0][0][3].update(training=True), "training=True"),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(runs, tmp_path, kind, change, words):
    file, name = edited(runs, tmp_path, "masks", kind, change)
    with pytest.raises(RefusedError, match=f"'{name}' [^;]*{words}"):
        load(file)


def test_a_step_can_be_taken_apart_and_given_other_weights(runs):
    file = runs / "tf_keras" / "images.h5"
    network, (inputs, expected) = load(file), kept(file)
    layer = network.graph.layer(network.output_names[0])
    network = replace(network, graph=replace(network.graph, outputs=network.graph.outputs[:1]))
    values = network.start(inputs)
    network.advance(network.steps[0], values)
    use = network.bind((layer, 0), values)
    direct = np.tensordot(patches(use), use.weights["kernel"], 3) + use.weights["bias"]
    np.testing.assert_allclose(direct.clip(0), expected[0], atol=1e-5)
    doubled = network.with_weights({w.path: 2 * network.weights[w.path] for w in layer.weights})
    np.testing.assert_allclose(doubled.run(inputs)[0], 2 * expected[0], atol=1e-5)


def test_keras_1_has_other_words_and_a_weight_for_each_gate(runs, tmp_path):
    old, new = runs / "tf_keras" / "stacked.h5", tmp_path / "old.h5"
    network, (inputs, _) = load(old), kept(old)
    loop = {"activation": "tanh", "inner_activation": "sigmoid", "consume_less": "cpu"}
    first = {"batch_input_shape": [None, 7], "input_dtype": "int32", "mask_zero": True}
    config = [
        {"class_name": "Embedding", "config": {"name": "e", "output_dim": 4, **first}},
        {"class_name": "LSTM", "config": {"name": "l", "output_dim": 3, **loop}},
    ]
    config[1]["config"]["return_sequences"] = True
    _, words, lstm, _ = network.graph.layers
    stored = {"e": {"e_W:0": network.weights[words.weights[0].path]}, "l": {}}
    for weight, letter in zip(lstm.weights, "WUb", strict=True):
        gates = dict(zip("ifco", np.split(network.weights[weight.path], 4, -1), strict=True))
        stored["l"] |= {f"l_{letter}_{gate}:0": gates[gate] for gate in "icfo"}
    with h5py.File(new, "w") as model:
        model.attrs["keras_version"] = "1.2.2"
        model.attrs["model_config"] = json.dumps({"class_name": "Sequential", "config": config})
        model.create_group("model_weights").attrs["layer_names"] = list(stored)
        for name, weights in stored.items():
            group = model["model_weights"].create_group(name)
            group.attrs["weight_names"] = list(weights)
            group.update(weights)
    np.testing.assert_allclose(load(new).run(inputs), load(old, layer=lstm.name).run(inputs))


def test_a_result_of_a_shared_or_nested_layer_is_chosen_by_number(runs):
    file = runs / "keras" / "nested.keras"
    inputs, expected = kept(file)
    with pytest.raises(RefusedError, match="pair/deep:0 and pair/deep:1"):
        load(file, layer="pair/deep")
    (first,) = load(file, layer="pair/deep:0").run(inputs)
    np.testing.assert_allclose(first.reshape(4, -1), expected[0], atol=1e-5)
