"""The graph of a Keras model, against what Keras says of it."""

import json
import pickle
import random
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest

import h5studio
from h5studio.models import read_model
from h5studio.models.graph import leaves, unrolled, with_stored
from h5studio.models.keras.architecture import read_graph
from h5studio.models.records import OUTSIDE, Port
from h5studio.models.shapes import with_shapes
from h5studio.models.summary import summary_of
from tests.models.model_files import model_of, sequential
from tests.samples import PUBLIC, SHARED, needs_shared

HERE = Path(__file__).parent
NETWORKS = SHARED / "samples" / "networks"
# zoo.zip holds what `keras_networks.py keras|tf_keras FOLDER zoo` writes.
ZOO = [name for name in zipfile.ZipFile(HERE / "zoo.zip").namelist() if name[-5:] != ".json"]
APPLICATIONS = ("ResNet50", "MobileNetV3Small", "EfficientNetB0", "DenseNet121", "InceptionV3")


@pytest.fixture(scope="module")
def zoo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("zoo")
    with zipfile.ZipFile(HERE / "zoo.zip") as archive:
        archive.extractall(folder)
    return folder


def told(file):
    return json.loads(Path(f"{file}.json").read_text())


def assert_layers(source, found, expected):
    keys = ("name", "type", "inputs", "output_shape", "parameters")
    assert [[x[key] for key in keys] for x in found] == [[x[key] for key in keys] for x in expected]
    for ours, theirs in zip(found, expected, strict=True):
        total = sum(np.abs(source.read(path)).sum(dtype="f8") for path in ours["weights"])
        assert total == pytest.approx(theirs["abs_sum"]), ours["name"]
        assert_layers(source, ours.get("layers", []), theirs.get("layers", []))


def assert_agrees(file, expected):
    with h5studio.open(file) as source:
        model = pickle.loads(pickle.dumps(read_model(source)))
        assert model.graph.is_wired
        assert model.parameters == expected["parameters"]
        assert_layers(source, summary_of(model.graph), expected["layers"])


@pytest.mark.parametrize("name", ZOO)
def test_every_kind_of_layer_agrees_with_keras(zoo, name):
    assert_agrees(zoo / name, told(zoo / name))


@needs_shared
def test_the_sample_networks_agree_with_keras():
    expected = json.loads((NETWORKS / "expected.json").read_text())
    for name, model in expected["models"].items():
        assert_agrees(NETWORKS / name, model)
    assert_agrees(NETWORKS / "faults/export", expected["faults"]["export"])


@pytest.mark.optin
@pytest.mark.parametrize("library", ["keras", "tf_keras"])
def test_the_applications_agree_with_keras(keras_python, tmp_path, library):
    script = HERE / "keras_networks.py"
    subprocess.run([keras_python, script, library, tmp_path, "zoo", *APPLICATIONS], check=True)
    files = [answer.with_suffix("") for answer in tmp_path.glob("*.json")]
    assert len(files) == 11
    for file in files:
        assert_agrees(file, told(file))


def without_shapes(value):
    if isinstance(value, dict):
        gone = ("shape",) if "keras_history" in value else ("build_config",)
        return {key: without_shapes(item) for key, item in value.items() if key not in gone}
    return [without_shapes(item) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("name", [name for name in ZOO if name.endswith(".keras")])
def test_shapes_that_keras_3_stores_can_also_be_inferred(zoo, name):
    graph = with_shapes(read_graph(without_shapes(model_of(zoo / name).config)))
    expected = [layer["output_shape"] for layer in told(zoo / name)["layers"]]
    assert [layer["output_shape"] for layer in summary_of(graph)] == expected


@pytest.mark.parametrize("ending", [".h5", ".keras"])
def test_calls_keep_their_ports_and_wrapped_layers_their_weights(zoo, ending):
    graph = model_of(zoo / f"translator{ending}").graph
    assert [item.name for item in graph.inputs] == ["source", "target"]
    encoder, decoder = (layer for layer in graph.layers if layer.kind == "LSTM")
    assert decoder.calls[0].inputs == (
        Port("words", 1),
        Port(encoder.name, 0, 1),
        Port(encoder.name, 0, 2),
    )
    attention = next(layer for layer in graph.layers if layer.kind == "MultiHeadAttention")
    assert attention.calls[0].argument(1, "value") == Port(encoder.name)
    assert [graph.shape(port) for port in graph.outputs[:2]] == [(None, 5, 16 + 4), (None, 2, 5, 7)]
    layers = model_of(zoo / f"sequences{ending}").graph.layers
    forward, backward = [layer for layer in layers if layer.kind == "Bidirectional"][-1].wrapped
    assert (forward.weight("kernel").shape, backward.weight("kernel").shape) == ((4, 6), (4, 9))
    assert (forward.options["go_backwards"], backward.options["go_backwards"]) == (False, True)


@pytest.mark.parametrize("ending", [".h5", ".keras"])
def test_operations_are_spelled_alike_by_both_versions(zoo, ending):
    layers = model_of(zoo / f"operations{ending}").graph.layers
    (taken,) = (layer.calls[0].args for layer in layers if layer.kind == "op.subtract")
    assert taken == (1.0, Port(layers[0].name))
    assert sum(layer.kind == "Add" for layer in layers) == 1


@pytest.mark.parametrize("ending", [".h5", ".keras"])
def test_unrolling_calls_inner_layers_once_for_each_use(zoo, ending):
    flat = unrolled(model_of(zoo / f"nested{ending}").graph)
    convolution = next(layer for layer in flat.layers if layer.kind == "Conv1D")
    assert sorted(call.inputs[0].layer for call in convolution.calls) == ["a", "b"]
    assert flat.layer("shared").weight("kernel").shape == (3, 3)
    done = {(OUTSIDE, 0)}
    for layer, number in flat.steps:
        assert all((port.layer, port.call) in done for port in layer.calls[number].inputs)
        done.add((layer.name, number))
    assert len(done) == 1 + 2 + 2 * 4 + 2

    def origin(port):
        (before,) = flat.layer(port.layer).calls[port.call].inputs
        return port.layer if before.layer == OUTSIDE else origin(before)

    assert [origin(port) for port in flat.outputs] == ["a", "b"]


def entry(class_name, name, *feeds, **config):
    nodes = {"inbound_nodes": [[[feed, 0, 0] for feed in feeds]]} if feeds else {}
    return {"class_name": class_name, "config": {"name": name, **config}, **nodes}


def test_keras_1_is_read_in_todays_words():
    square = {"nb_filter": 4, "nb_row": 3, "nb_col": 2, "dim_ordering": "th", "subsample": [1, 2]}
    layers = [
        entry("InputLayer", "x", batch_input_shape=[None, 1, 8, 8]),
        entry("Convolution2D", "a", "x", border_mode="valid", **square),
        entry("Merge", "b", "a", "a", mode="concat", concat_axis=1),
        entry("Flatten", "c", "b"),
        entry("Dense", "d", "c", output_dim=5, bias=False),
    ]
    graph = with_shapes(read_graph({"class_name": "Model", "config": {"layers": layers}}))
    assert [(layer.kind, layer.output_shape) for layer in graph.layers[1:]] == [
        ("Conv2D", (None, 4, 6, 4)),
        ("Concatenate", (None, 8, 6, 4)),
        ("Flatten", (None, 192)),
        ("Dense", (None, 5)),
    ]
    assert graph.layer("a").class_name == "Convolution2D"
    assert graph.layer("d").options["use_bias"] is False


@needs_shared
def test_the_public_models_are_wired_and_their_shapes_fit_their_kernels():
    models = [model for model in map(model_of, PUBLIC.glob("keras-*/*")) if model.config]
    fitted = 0
    for model in models:
        assert model.graph.is_wired, model.file
        for layer in model.graph.layers:
            assert layer.output_shape, (model.file, layer.name)
            if layer.kind in ("Dense", "Conv1D", "Conv2D"):
                given = model.graph.shape(layer.calls[0].inputs[0])
                assert layer.weight("kernel").shape[-2:] == (given[-1], layer.output_shape[-1])
                fitted += 1
    assert fitted > 30


def test_what_follows_an_unknown_layer_is_unknown():
    start = entry("Dense", "a", units=3, batch_input_shape=[None, 2])
    config = sequential([start, entry("Lambda", "b"), entry("Dense", "c", units=1)])
    graph = with_shapes(read_graph(config))
    assert [layer.output_shape for layer in graph.layers] == [(None, 3), None, None]


@pytest.mark.parametrize("feeds", [("b", "a"), ("x", "nowhere")], ids=["circle", "cut"])
def test_impossible_wiring_is_no_wiring(feeds):
    layers = [entry("InputLayer", "x"), entry("ReLU", "a", feeds[0]), entry("ReLU", "b", feeds[1])]
    graph = read_graph({"class_name": "Functional", "config": {"layers": layers}})
    assert not graph.is_wired
    assert [(x["name"], x["inputs"]) for x in summary_of(graph)] == [(name, []) for name in "xab"]


def test_models_that_double_at_each_level_are_not_followed():
    model = sequential([entry("ReLU", "relu")])
    for _ in range(40):
        twice = model | {"name": "m", "inbound_nodes": [[["x", 0, 0]], [["m", 0, 0]]]}
        layers = [entry("InputLayer", "x", batch_shape=[None, 2]), twice]
        model = {"class_name": "Model", "config": {"layers": layers, "output_layers": ["m", 1, 0]}}
    graph = with_shapes(read_graph(model))
    assert graph.steps
    assert not graph.is_wired


def test_wrappers_that_double_at_each_level_are_not_followed():
    layer = entry("GRU", "gru", units=2)
    for _ in range(60):
        layer = entry("Bidirectional", "both", layer=layer, batch_input_shape=[None, 3, 2])
    assert with_shapes(read_graph(sequential([layer]))).layers[0].output_shape is None


@pytest.mark.parametrize("name", ZOO)
def test_a_damaged_configuration_raises_nothing(zoo, name):
    model, rng = model_of(zoo / name), random.Random(name)
    junk = [None, -1, 0, 7, 1e30, "", "x", [], {}, [[]], ["x", 0, 0], {"class_name": []}, True]

    def places(value):
        for key in value if isinstance(value, dict) else range(len(value)):
            if not str(key).endswith(("initializer", "regularizer", "constraint")):
                yield value, key
                yield from places(value[key]) if isinstance(value[key], dict | list) else ()

    for holder, key in rng.sample(list(places(model.config)), 40):
        kept, holder[key] = holder[key], rng.choice(junk)
        graph = with_stored(with_shapes(read_graph(model.config)), model.layers)
        json.dumps(summary_of(graph))
        if graph.is_wired:
            assert len(unrolled(graph).layers) == len(leaves(graph))
        holder[key] = kept
