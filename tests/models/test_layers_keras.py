"""Layers, roles and totals, against what real Keras says of the files it has just written."""

import json
import subprocess

import numpy as np
import pytest

from h5studio.analysis.checking import check
from h5studio.core.errors import RefusedError
from h5studio.formats.detect import open_source
from h5studio.models import read_model
from h5studio.models.pairing import pair_strictly

pytestmark = pytest.mark.optin

WRITER = """
import importlib, json, sys
import numpy as np
keras = importlib.import_module(sys.argv[1])
L = keras.layers

class Block(L.Layer):
    def __init__(self, **options):
        super().__init__(**options)
        self.attention = L.MultiHeadAttention(2, 3)
        self.mix = keras.Sequential([L.Dense(9), L.Dense(6)])
        self.norm = L.LayerNormalization()
        self.up, self.down = L.Dense(6), L.Dense(6)

    def call(self, x):
        return self.down(self.up(self.norm(x + self.mix(self.attention(x, x)))))

def vision():
    inner = keras.Sequential([L.Conv2D(4, 1), L.BatchNormalization(scale=False), L.Conv2D(4, 1)])
    outer = keras.Sequential([L.SeparableConv2D(4, 3, use_bias=False), inner, L.PReLU()])
    x = keras.Input((12, 12, 3))
    y = outer(L.DepthwiseConv2D(3)(L.Normalization()(x)))
    y = L.Add()([y, L.Conv2DTranspose(4, 1)(y)])
    shared = L.Dense(4)
    return keras.Model(x, shared(shared(L.GlobalAveragePooling2D()(L.GroupNormalization(2)(y)))))

def text():
    return keras.Sequential([
        keras.Input((5,)), L.Embedding(20, 6), Block(), L.Dropout(0.1),
        L.Bidirectional(L.LSTM(3, return_sequences=True)), L.TimeDistributed(L.Dense(7)),
        L.SimpleRNN(5, return_sequences=True), L.GRU(4), L.Dense(2, name="head"),
    ])

facts = {}
for build in (vision, text):
    for fold in range(2):
        model = build()
        random = np.random.default_rng(0)
        model.set_weights([random.uniform(0.1, 1, np.shape(w)) for w in model.get_weights()])
        model.compile("adam", "mse", metrics=["mae"])
        model.optimizer.build(model.trainable_variables)
        stem = f"{sys.argv[2]}/{build.__name__}{fold}"
        model.save(stem + ".keras")
        model.save(stem + ".h5")
        model.save_weights(stem + ".weights.h5")
        if sys.argv[1] == "tf_keras":
            model.save_weights(stem + "_weights.h5")
        names = [w.name.split("/")[-1].split(":")[0] for w in model.weights]
        sums = [float(np.sum(w, dtype="f8")) for w in model.get_weights()]
        facts[f"{build.__name__}{fold}"] = int(model.count_params()), list(zip(sums, names))
print(json.dumps(facts))
"""


@pytest.mark.parametrize("keras", ["keras", "tf_keras"])
def test_totals_roles_and_pairing_agree_with_keras(keras_python, tmp_path, keras):
    done = subprocess.run(
        [keras_python, "-c", WRITER, keras, tmp_path], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]
    firsts = {}
    for stem, (total, weights) in json.loads(done.stdout.splitlines()[-1]).items():
        for file in sorted(tmp_path.glob(f"{stem}*")):
            with open_source(file) as source:
                model = read_model(source)
                sums = {
                    w.path: float(np.sum(source.read(w.path), dtype="f8")) for w in model.weights
                }
                assert not check(source).faults, file
            assert model.parameters == total, file
            for weight in model.weights:
                (name,) = (name for total, name in weights if total == sums[weight.path])
                # Keras 2 writes neither the class nor the name of a custom layer's sublayers.
                is_unrecorded = keras == "tf_keras" and weight.layer == "block/norm"
                if not (is_unrecorded or weight.role == "gamma or beta"):
                    assert name.removeprefix("depthwise_") in weight.role, (file, weight)
            first, first_sums = firsts.setdefault(stem[:-1], (model, sums))
            if "block/norm" in {layer.name for layer in model.layers}:
                with pytest.raises(RefusedError, match="ambiguous"):
                    pair_strictly([first, model])
                continue
            for a, b in pair_strictly([first, model]).rows:
                assert first_sums[a.path] == sums[b.path], (file, a, b)
