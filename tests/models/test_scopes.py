"""Layers from TensorFlow's graphs and object graphs."""

import json
import random
import shutil

import numpy as np
import pytest

import h5studio
from h5studio.core.computation import Computation, GraphNode
from h5studio.models.scopes import layers_of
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


def test_an_operation_between_layers_does_not_make_one_layer_of_the_model():
    model = model_of(HERE / "twins_export")
    first, second = (model.graph.layer(f"head/dense_{n}").weight("kernel") for n in (3, 4))
    nodes = (
        GraphNode("x", "Placeholder", shapes=((None, 10),), input_type="float32"),
        GraphNode("first", "VarHandleOp", shapes=(first.shape,), tensor=first.path),
        GraphNode("second", "VarHandleOp", shapes=(second.shape,), tensor=second.path),
        GraphNode("net/a/MatMul", "MatMul", (("x", 0), ("first", 0))),
        GraphNode("net/Exp", "Exp", (("net/a/MatMul", 0),)),
        GraphNode("net/b/MatMul", "MatMul", (("net/Exp", 0), ("second", 0))),
    )
    graph = layers_of(Computation(nodes), model)
    assert [(x.name, x.class_name, x.output_shape) for x in graph.layers if x.calls] == [
        ("x", "InputLayer", (None, 10)),
        ("a", "Dense", (None, 6)),
        ("Exp", "Exp", (None, 6)),
        ("b", "Dense", (None, 2)),
    ]
    assert sum(layer.parameters for layer in graph.layers) == model.parameters


def test_a_damaged_graph_does_not_hide_the_weights(tmp_path):
    folder = shutil.copytree(HERE / "twins_export", tmp_path / "export")
    sound, rng = (folder / "saved_model.pb").read_bytes(), random.Random(0)
    for _ in range(40):
        damaged = bytearray(sound)
        for place in rng.sample(range(len(sound)), 6):
            damaged[place] = rng.randrange(128)
        (folder / "saved_model.pb").write_bytes(damaged)
        assert sum(count for (count,) in rows(folder, "parameters")) >= 181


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
