"""Models as Keras 1 wrote them, against SciPy's correlation."""

import json

import h5py
import numpy as np
import pytest
from scipy.signal import correlate

from h5studio.core.errors import RefusedError
from h5studio.models.health.configuration import contradictions
from tests.models.model_files import model_of
from tests.models.test_wiring import load
from tests.samples import SHARED, needs_shared

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(2, 7, 6, 3)).astype("f4")
KERNEL, BIAS = RANDOM.normal(size=(3, 2, 3, 4)).astype("f4"), np.arange(4, dtype="f4")
PLAIN = {"nb_filter": 4, "border_mode": "valid", "activation": "linear", "init": "uniform"}
SQUARE = {**PLAIN, "nb_row": 3, "nb_col": 2, "subsample": [2, 1], "dim_ordering": "tf"}


def written(folder, kind, settings, x, weights, ending=":0"):
    config = {"name": "c", "batch_input_shape": [None, *x.shape[1:]], "bias": True, **settings}
    layers = [{"class_name": kind, "config": config}]
    with h5py.File(file := folder / "old.h5", "w") as model:
        model.attrs["keras_version"] = "1.2.2"
        model.attrs["model_config"] = json.dumps({"class_name": "Sequential", "config": layers})
        model.create_group("model_weights").attrs["layer_names"] = ["c"]
        group = model["model_weights"].create_group("c")
        group.update(named := {f"c_{role}{ending}": values for role, values in weights.items()})
        group.attrs["weight_names"] = list(named)
    return file


def correlated(x, kernel):
    maps = [[correlate(row, kernel[..., at], "valid")[..., 0] for at in range(4)] for row in x]
    return np.moveaxis(maps, 1, -1) + BIAS


@pytest.mark.parametrize("order", ["tf", "th"])
def test_a_convolution_in_either_order_of_axes(tmp_path, order):
    x, kernel, right = X, KERNEL, correlated(X, KERNEL)[:, ::2]
    if order == "th":
        x, right = np.moveaxis(x, -1, 1), np.moveaxis(right, -1, 1)
        kernel = kernel.transpose(3, 2, 0, 1)
    settings, weights = SQUARE | {"dim_ordering": order}, {"W": kernel, "b": BIAS}
    file = written(tmp_path, "Convolution2D", settings, x, weights)
    np.testing.assert_allclose(load(file).run([x])[0], right, atol=1e-5)
    assert not contradictions(model_of(file))
    file = written(tmp_path, "Convolution2D", settings | {"nb_row": 5}, x, weights)
    (found,) = contradictions(model_of(file))
    assert "nb_row=5" in found.message


def test_a_1d_kernel_has_a_spare_axis(tmp_path):
    settings, x = PLAIN | {"filter_length": 3, "subsample_length": 1}, X[:, :, 0]
    file = written(tmp_path, "Convolution1D", settings, x, {"W": KERNEL[:, :1], "b": BIAS})
    np.testing.assert_allclose(load(file).run([x])[0], correlated(x, KERNEL[:, 0]), atol=1e-5)
    assert not contradictions(model_of(file))


@pytest.mark.parametrize(
    ("kind", "more", "ending", "said"),
    [
        ("Convolution2D", {}, "", "Theano"),
        ("Convolution2D", {"border_mode": "full"}, ":0", "full"),
        ("Deconvolution2D", {"output_shape": [None, 15, 7, 4]}, ":0", "output_shape"),
    ],
)
def test_what_is_unsure_is_refused(tmp_path, kind, more, ending, said):
    file = written(tmp_path, kind, SQUARE | more, X, {"W": KERNEL, "b": BIAS}, ending)
    with pytest.raises(RefusedError, match=said):
        load(file)


@pytest.mark.parametrize(("kind", "gate"), [("Dense", ""), ("LSTM", "_i")])
@pytest.mark.parametrize("units", [4, 5])
def test_the_units_must_be_those_of_the_weights(tmp_path, kind, gate, units):
    weights = {f"W{gate}": KERNEL[0, 0], f"b{gate}": BIAS}
    file = written(tmp_path, kind, {"output_dim": units, "init": "uniform"}, X[0], weights)
    assert len(contradictions(model_of(file))) == (units != 4)


@needs_shared
def test_the_public_models_have_no_contradictions():
    files = list((SHARED / "samples/public").glob("keras-*/*"))
    assert files and not [found for file in files for found in contradictions(model_of(file))]
