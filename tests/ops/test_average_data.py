"""Average with rows of data: matching by activations, refitting, measuring and scoring."""

import json
import shutil
import subprocess

import h5py
import numpy as np
import pytest

import h5studio
from h5studio import ResultWarning
from h5studio.core.errors import RefusedError
from h5studio.models.alignment import sample
from h5studio.models.alignment.tracing import wiring_of
from h5studio.ops import average
from h5studio.ops.averaging import trial
from tests.models.test_wiring import assert_same, load, shuffled
from tests.ops import folds
from tests.ops.folds import Layer, batch_norm, dense
from tests.samples import MODELS, needs_shared

DIGITS = MODELS.parent / "networks/digits"
LAYERS = [dense(5, 9, "linear"), batch_norm(9), Layer("ReLU"), dense(9, 8), dense(8, 3, "linear")]
X = np.random.default_rng(0).normal(1, 2, (300, 5)).astype("f4")
EVERY = [folds.random_weights(LAYERS, seed) for seed in range(2)]
pytestmark = pytest.mark.filterwarnings("ignore:The folds seem")


def configuration():
    config = json.loads(folds.config_text(LAYERS))
    config["config"]["input_layers"] = [["input", 0, 0]]
    given, *rest = config["config"]["layers"]
    given["config"]["batch_input_shape"] = [None, 5]
    for entry, layer in zip(rest, LAYERS, strict=True):
        if layer.kind == "Dense":
            entry["config"]["units"] = layer.shapes["bias"][0]
    return json.dumps(config)


def saved(folder, every=EVERY):
    files = [
        folds.save_legacy(folder / f"{n}.h5", LAYERS, w, whole=True) for n, w in enumerate(every)
    ]
    for file in files:
        with h5py.File(file, "a") as f:
            f.attrs["model_config"] = configuration()
    return files


@pytest.fixture
def data(tmp_path):
    outputs = folds.forward(LAYERS, EVERY[0], X)
    broken = np.where(X > 6, np.nan, X)
    return folds.save_plain(tmp_path / "rows.h5", x=X, y=outputs.argmax(1), z=outputs, nan=broken)


def averaged(files, data, **options):
    out = data.with_name("out.h5")
    plan = average.plan_as_typed(files, out, force=True, **{"data": data, "inputs": "x", **options})
    return average.run(plan).report, folds.load_legacy(out, LAYERS)


def test_statistics_are_measured_again_and_nothing_else_changes(tmp_path, data):
    files = saved(tmp_path)
    assert "only averaged" in str(average.plan(files, tmp_path / "o.h5").report.notes)
    mean = [(a.astype("f8") + b) / 2 for a, b in zip(*EVERY, strict=True)]
    given = X @ mean[0] + mean[1]
    mean[4:6] = given.mean(0), given.var(0)
    for found, expected in zip(averaged(files, data)[1], mean, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


def test_a_permuted_copy_gives_the_fold_back(tmp_path, data):
    first, (a, b) = EVERY[0], (np.random.default_rng(1).permutation(n) for n in (9, 8))
    second = [
        *(w[..., a] for w in first[:6]),
        first[6][a][:, b],
        first[7][b],
        first[8][b],
        first[9],
    ]
    found = averaged(saved(tmp_path, [first, second]), data, align=True)[1]
    np.testing.assert_allclose(found[6], first[6], atol=1e-3)
    outputs = (folds.forward(LAYERS, weights, X + 1) for weights in (found, first))
    np.testing.assert_allclose(*outputs, atol=2e-3)


def test_layers_that_are_not_chosen_stay_the_first_folds(tmp_path, data):
    found = averaged(saved(tmp_path), data, align=True, layers="dense_1")[1]
    same = list(map(np.array_equal, found, EVERY[0]))
    assert same == [True] * 6 + [False] * 2 + [True] * 2


def test_weights_alone_are_run_by_a_configuration(tmp_path, data):
    expected = averaged(saved(tmp_path), data, align=True)[1]
    files = [folds.save_legacy(tmp_path / f"w{n}.h5", LAYERS, w) for n, w in enumerate(EVERY)]
    with pytest.raises(RefusedError, match="like="):
        averaged(files, data, align=True)
    (tmp_path / "config.json").write_text(configuration())
    for like in ("config.json", "0.h5"):
        found = averaged(files, data, align=True, like=tmp_path / like)[1]
        assert all(map(np.array_equal, found, expected))


@pytest.mark.parametrize("labels", ["y", "z"])
def test_scores_are_those_of_a_plain_forward_pass(tmp_path, data, labels, monkeypatch):
    monkeypatch.setattr(trial, "_ENSEMBLE_BYTES", 1)
    monkeypatch.setattr("h5studio.models.running.batches.BATCH_BYTES", 10_000)
    monkeypatch.setattr(sample, "MAX_ROWS", 250)
    report, found = averaged(saved(tmp_path), data, align=True, labels=labels, weights=[3, 1])
    mean = [0.75 * a + 0.25 * b for a, b in zip(*EVERY, strict=True)]
    outputs = [folds.forward(LAYERS, weights, X) for weights in (*EVERY, mean, found)]
    outputs.append(0.75 * outputs[0] + 0.25 * outputs[1])
    if labels == "y":
        expected = [np.mean(y.argmax(1) == outputs[0].argmax(1)) for y in outputs]
    else:
        expected = [np.abs(y - outputs[0]).mean() for y in outputs]
    assert [float(row[1]) for row in report.tables[0].rows] == pytest.approx(expected, abs=2e-4)
    assert report.warnings[0].startswith("The result is worse than the best fold, 0.h5")
    assert "250 of these rows were also used for the refit" in str(report.notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": None}, r"data=\.\.\. needs inputs="),
        ({"inputs": "z"}, "expects rows of 5, and got 3"),
        ({"inputs": ["x", "x"]}, "gets 2 datasets"),
        ({"inputs": "nan"}, "NaN or infinite"),
        ({"labels": "x"}, "expects labels like"),
    ],
)
def test_data_that_does_not_fit_is_refused_in_the_plan(tmp_path, data, options, message):
    with pytest.raises(RefusedError, match=message):
        average.plan_as_typed(
            saved(tmp_path), tmp_path / "o.h5", **{"data": data, "inputs": "x", **options}
        )


def test_the_data_is_never_replaced(tmp_path, data):
    with pytest.raises(h5studio.Error, match="input"):
        h5studio.average(saved(tmp_path), data, data=data, inputs="x", force=True)


def aligned_digits(folder):
    options = {"data": DIGITS / "train.h5", "inputs": "x", "score_data": DIGITS / "eval.h5"}
    with pytest.warns(ResultWarning, match="worse than the best fold, fold2.h5") as caught:
        files = sorted(DIGITS.glob("fold?.h5"))
        out = h5studio.average(files, folder / "mean.h5", align=True, labels="y", **options)
    return out, str(caught[-1].message)


@needs_shared
def test_the_residual_folds_end_within_two_points_of_the_best(tmp_path):
    out, said = aligned_digits(tmp_path)
    (score,) = h5studio.score([out], data=DIGITS / "eval.h5", inputs="x", labels="y")["scores"]
    assert score["accuracy"] >= 0.9911 - 0.02
    assert f"is {score['accuracy']:.4f}, against 0.9911" in said


@needs_shared
@pytest.mark.optin
@pytest.mark.parametrize("library", ["keras", "tf_keras"])
def test_keras_loads_the_aligned_mean_and_agrees(tmp_path, keras_python, library):
    out, said = aligned_digits(tmp_path)
    program = (
        f"import sys, h5py, {library} as keras; rows = h5py.File(sys.argv[2]);"
        "model = keras.models.load_model(sys.argv[1], compile=False);"
        "print((model.predict(rows['x'][()], verbose=0).argmax(1) == rows['y'][()]).mean())"
    )
    command = [keras_python, "-c", program, out, DIGITS / "eval.h5"]
    accuracy = float(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
    assert accuracy >= 0.9911 - 0.02 and f"is {accuracy:.4f}," in said


@needs_shared
@pytest.mark.filterwarnings("ignore::h5studio.ResultWarning")
@pytest.mark.parametrize("name", ["recurrent", "masked", "attention", "signal", "twins"])
def test_a_permuted_sample_is_put_back_with_or_without_data(tmp_path, name):
    first, data = (DIGITS.with_name("layers") / f"{name}{end}" for end in (".h5", "_rows.h5"))
    network, second = load(first), shutil.copyfile(first, tmp_path / "second.h5")
    with h5py.File(second, "a") as file, h5py.File(data) as rows:
        for path, values in shuffled(network, wiring_of(network.graph))[1].items():
            file[path][...] = values
        inputs = {key: rows[key][()] for key in ("x", "x2") if key in rows}
    expected = network.run([*inputs.values()])
    for options in ({"data": data, "inputs": [*inputs]}, {"weights": [0, 1]}):
        out = h5studio.average(
            [first, second], tmp_path / "o.h5", align=True, force=True, **options
        )
        assert_same(load(out).run([*inputs.values()]), expected, 1e-3)
