"""Any order of the units that the wiring lists must leave a model's outputs as Keras gave them."""

import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

from h5studio.formats.detect import open_source
from h5studio.models import read_model
from h5studio.models.alignment.correlating import correlate
from h5studio.models.alignment.refitting import refit
from h5studio.models.alignment.sample import Sample
from h5studio.models.alignment.tracing import wiring_of
from h5studio.models.alignment.wiring import Ledger, moved
from h5studio.models.running.network import Network
from tests.samples import MODELS, needs_shared

RUNS = Path(__file__).parent / "running/runs.zip"
NETWORKS = MODELS.parent / "networks"
with zipfile.ZipFile(RUNS) as archive:
    NAMES = [name for name in archive.namelist() if name.endswith((".h5", ".keras"))]


def load(file):
    with open_source(file) as source:
        return Network.load(source, read_model(source))


def shuffled(network, wiring):
    rng = np.random.default_rng(0)
    orders = [
        np.roll(np.arange(units.count), rng.integers(1, units.count)) for units in wiring.units
    ]
    changes = {
        weight.path: moved(network.weights[weight.path], moves.items())
        for layer in network.graph.layers
        for weight in layer.weights
        if weight.path in network.weights and (moves := wiring.moves(weight, orders))
    }
    return network.with_weights(changes), changes


def stored_run(name, folder):
    with zipfile.ZipFile(RUNS) as archive:
        file = archive.extract(name, folder)
        with np.load(archive.extract(f"{name.partition('.')[0]}.npz", folder)) as arrays:
            return load(Path(file)), [arrays[key] for key in arrays if key[0] == "x"]


def assert_same(found, expected, slack=1e-4):
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=slack, atol=slack * max(1, np.nanmax(np.abs(b))))


@pytest.mark.parametrize("name", NAMES)
def test_no_kind_of_layer_is_changed_by_a_permutation(tmp_path, name):
    network, inputs = stored_run(name, tmp_path)
    # With one output at a time, the other outputs' layers no longer hold their units in place.
    graph = network.graph
    for at, (port, expected) in enumerate(zip(graph.outputs, network.run(inputs), strict=True)):
        wiring = wiring_of(type(graph)(graph.layers, graph.inputs, (port,)))
        assert_same([shuffled(network, wiring)[0].run(inputs)[at]], [expected])


@pytest.mark.parametrize("name", [name for name in NAMES if "translator" in name])
def test_activations_alone_put_heads_and_their_features_back(tmp_path, name):
    network, inputs = stored_run(name, tmp_path)
    wiring = wiring_of(network.graph)
    other, changes = shuffled(network, wiring)
    found = correlate([network, other], wiring, Sample((inputs,), len(inputs[0])))[1]
    orders = [found.get(at, np.arange(units.count)) for at, units in enumerate(wiring.units)]
    biases = [w for x in network.graph.layers for w in x.weights if w.role == "value/bias"]
    assert len(biases) >= 3 and any(wiring.units[at].circuits for at in found)
    for layer in network.graph.layers:
        for weight in (w for w in layer.weights if w.role.startswith(("query", "key", "value"))):
            if weight.base_role == "bias":
                restored = moved(changes[weight.path], wiring.moves(weight, orders).items())
                assert np.array_equal(restored, network.weights[weight.path]), weight.path


@pytest.mark.parametrize("name", [name for name in NAMES if name.endswith(".keras")])
def test_a_refit_to_the_network_itself_changes_nothing(tmp_path, name):
    network, inputs = stored_run(name, tmp_path)
    # Damage shows that each product is really solved for.
    kernels = {w.path for x in network.graph.layers for w in x.weights if w.role == "kernel"}
    dense = {w.path for x in network.graph.layers if x.kind[-1] in "eD" for w in x.weights}
    kinds = {w.path: x.kind for x in network.graph.layers for w in x.weights}
    damaged = {
        path: 0 * network.weights[path]
        for path in kernels & dense & network.weights.keys()
        if kinds[path] == "Dense" or (kinds[path].startswith("Conv") and "LSTM" not in kinds[path])
    }
    sample = Sample((inputs,), len(inputs[0]))
    found = refit(network.with_weights(damaged), [(1, network)], sample, network.weights.keys())
    assert_same(found.run(inputs), network.run(inputs), 1e-3)


@needs_shared
@pytest.mark.parametrize("ending", [".h5", ".keras"])
@pytest.mark.parametrize("name", ["recurrent", "masked", "attention", "signal", "twins", "fold0"])
def test_every_hidden_layer_of_the_samples_moves_and_no_output_does(name, ending):
    is_fold = name == "fold0"
    network = load(NETWORKS / ("digits" if is_fold else "layers") / f"{name}{ending}")
    with h5py.File(NETWORKS / ("digits/eval.h5" if is_fold else f"layers/{name}_rows.h5")) as rows:
        inputs = [rows[key][:16] for key in ("x", "x2") if key in rows]
    wiring = wiring_of(network.graph)
    other, changes = shuffled(network, wiring)
    assert_same(other.run(inputs), network.run(inputs))
    assert wiring.unaligned == ()
    kernels = [w.path for layer in network.graph.layers for w in layer.weights if w.is_kernel]
    assert all((changes[path] != network.weights[path]).any() for path in kernels)


def test_units_added_to_a_concatenation_split_as_it_does():
    ledger = Ledger()
    a, b, c = ledger.fresh("a", 2), ledger.fresh("b", 3), ledger.fresh("c", 5)
    ledger.tie(np.concatenate([a, b]), c)
    found = [(units.layers, units.count) for units in ledger.wiring().units]
    assert found == [(("a", "c"), 2), (("b", "c"), 3)]
