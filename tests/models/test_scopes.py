"""Layers from TensorFlow's graphs and object graphs."""

import json

import numpy as np
import pytest

import h5studio
from h5studio.models.summary import summary_of
from tests.models.model_files import model_of
from tests.models.test_graph import HERE, NETWORKS
from tests.samples import MODELS, needs_shared

FAULTS = NETWORKS / "faults" / "object_checkpoints"
KEYS = ("type", "output_shape", "parameters")


def rows(file, *keys):
    return [tuple(layer[key] for key in keys) for layer in summary_of(model_of(file).graph)]


@needs_shared
def test_operations_without_scopes_are_layers_by_themselves():
    assert rows(MODELS / "graphdef/frozen.pb", "name", "inputs", "output_shape", "parameters") == [
        ("x", [], [None, 13], 0),
        ("matmul", ["x"], [None, 6], 78),
        ("add", ["matmul"], [None, 6], 6),
        ("Relu", ["add"], [None, 6], 0),
        ("matmul_1", ["Relu"], [None, 2], 12),
        ("scores", ["matmul_1"], [None, 2], 0),
        ("repeated", [], None, 12),
    ]


@needs_shared
def test_training_and_saving_are_left_out():
    names = [name for (name,) in rows(MODELS / "graphdef/plain.pb", "name")]
    assert "scores" in names
    assert not [name for name in names if name.startswith(("gradients", "Adam", "save"))]


@needs_shared
def test_a_frozen_residual_network_has_the_layers_that_keras_lists():
    expected = json.loads((NETWORKS / "expected.json").read_text())["models"]["digits/fold0.keras"]
    found = {name: rest for name, *rest in rows(HERE / "residual.pb", "name", *KEYS)}
    for layer in expected["layers"][2:]:
        if layer["type"] != "Dropout":
            assert found[layer["name"]][1:] == [layer[key] for key in KEYS[1:]], layer["name"]
        if layer["parameters"]:
            assert found[layer["name"]][0] == layer["type"]


def test_a_layer_that_is_called_twice_in_an_export_is_listed_once():
    model = model_of(HERE / "twins_export")
    project = model.graph.layer("project")
    assert (len(project.calls), project.output_shape, project.parameters) == (2, (None, 5), 35)
    assert [port.layer for port in model.graph.layer("both").calls[0].inputs] == ["project"] * 2
    assert sum(layer.parameters for layer in model.graph.layers) == model.parameters == 181


@needs_shared
def test_weights_that_lie_under_the_optimizer_are_weights(tmp_path, cli):
    model = model_of(FAULTS / "a")
    layers = ("first", "second", "verdict")
    assert [(w.layer, w.role) for w in model.weights] == [
        (layer, role) for layer in layers for role in ("kernel", "bias")
    ]
    assert len(model.optimizer) == 14
    cli("convert", FAULTS / "a", "-o", tmp_path / "a.npz", "--drop-optimizer")
    h5studio.average([FAULTS / "a", FAULTS / "b"], tmp_path / "mean.npz")
    first, second = (list(np.load(FAULTS / f"{run}.npz").values()) for run in "ab")
    means = [(a + b) / 2 for a, b in zip(first, second, strict=True)]
    for name, expected in (("a.npz", first), ("mean.npz", means)):
        with np.load(tmp_path / name) as written:
            kept = [written[key] for key in written if "optimizer" in key]
        assert len(kept) == len(expected)
        for ours, theirs in zip(kept, expected, strict=True):
            assert ours == pytest.approx(theirs, abs=1e-6)
