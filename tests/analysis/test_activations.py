"""Running a model for the window, against NumPy and against what Keras gave."""

import json

import h5py
import numpy as np
import pytest

from h5studio.analysis.activations.all_rows import MOST_MISTAKES, run_all
from h5studio.analysis.activations.feeding import offer_for
from h5studio.analysis.activations.one_row import run_row
from h5studio.analysis.activations.records import BROKEN, FULL, Feed
from h5studio.analysis.activations.tiles import activation_of
from h5studio.analysis.diagrams import marks
from h5studio.analysis.diagrams.parts import parts_of
from h5studio.core import progress
from h5studio.core.errors import RefusedError
from h5studio.formats.detect import open_source
from h5studio.models import read_model
from h5studio.models.running import batches
from tests.models.classifier import NAMES, X, Y, write_classifier, write_rows
from tests.samples import PROJECT, SHARED, needs_shared

NETWORKS = SHARED / "samples" / "networks"
FEED = Feed(("/x",), "/y")


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(batches, "BATCH_BYTES", 2000)


def ask(function, model, data, *rest):
    with open_source(model) as one, open_source(data) as other:
        return function(one, other, *rest)


@pytest.mark.parametrize("labels", [Y, Y.astype("f4")[:, None], np.eye(3, dtype=bool)[Y]])
def test_a_classifier_against_numpy(tmp_path, labels):
    hidden, shares = write_classifier(tmp_path / "m.h5")
    files = tmp_path / "m.h5", write_rows(tmp_path / "d.h5", y=labels)
    assert ask(offer_for, *files).feed == FEED
    run = ask(run_row, *files, FEED, 7)
    seen = run.layers["hidden", 0]
    assert seen.ranges[:, 0] == pytest.approx(hidden[7], abs=1e-5)
    assert seen.rms == pytest.approx(np.sqrt((hidden[7] ** 2).mean()))
    assert seen.zeros == (hidden[7] == 0).mean()
    assert [guess.name for guess in run.guesses] == [NAMES[at] for at in np.argsort(-shares[7])]
    assert [guess.name for guess in run.guesses if guess.is_label] == [run.label] == [NAMES[Y[7]]]

    census, answers = ask(run_all, *files, FEED), shares.argmax(1)
    losses = -np.log(shares[np.arange(len(Y)), Y])
    assert (census.score.accuracy, census.score.loss) == pytest.approx(
        ((answers == Y).mean(), losses.mean())
    )
    assert census.confusion.names == NAMES
    assert (census.confusion.counts == np.bincount(Y * 3 + answers).reshape(3, 3)).all()
    worst = [row for row in np.argsort(-losses) if answers[row] != Y[row]][:MOST_MISTAKES]
    assert [(x.row, x.label, x.answer) for x in census.mistakes] == [
        (row, NAMES[Y[row]], NAMES[answers[row]]) for row in worst
    ]
    assert list(census.silent) == [("hidden", 0)]
    assert (
        census.silent["hidden", 0].units.tolist() == np.flatnonzero(~hidden.any(0)).tolist() == [2]
    )


@pytest.mark.parametrize(("activation", "threshold"), [("sigmoid", 0.5), ("linear", 0)])
def test_one_output_with_two_classes(tmp_path, activation, threshold):
    y, labels = write_classifier(tmp_path / "m.h5", 1, activation)[1][:, 0], Y % 2
    census = ask(run_all, tmp_path / "m.h5", write_rows(tmp_path / "d.h5", y=labels), FEED)
    counts = np.bincount(labels * 2 + (y > threshold), minlength=4).reshape(2, 2)
    assert (census.confusion.counts == counts).all()
    assert census.mistakes[0].row == np.argmax(np.where(labels, -y, y - 2 * threshold))


def test_a_regression_has_worst_rows_and_no_matrix(tmp_path):
    y = write_classifier(tmp_path / "m.h5", 1, "linear")[1][:, 0]
    census = ask(run_all, tmp_path / "m.h5", write_rows(tmp_path / "d.h5", y=X[:, 0]), FEED)
    assert census.confusion is None
    assert [x.row for x in census.mistakes] == np.argsort(-abs(y - X[:, 0]))[:100].tolist()


def test_early_figures_say_how_far_they_go_and_nan_is_no_answer(tmp_path):
    shares, x, early = write_classifier(tmp_path / "m.h5")[1], X.copy(), []
    x[-1] = np.nan
    listener = progress.Listener()
    listener.partial = early.append
    with progress.listening(listener):
        census = ask(run_all, tmp_path / "m.h5", write_rows(tmp_path / "d.h5", x=x), FEED)
    seen = early[0].seen
    assert f"{(shares.argmax(1) == Y)[:seen].mean():.2%}" in early[0].verdict
    assert f"the first {seen} of 300 rows" in early[0].verdict
    assert census.verdict == "NaN or infinite outputs in 1 of all 300 rows."
    assert (census.mistakes[0].row, census.mistakes[0].answer, census.confusion) == (299, "", None)


def test_what_does_not_fit(tmp_path):
    write_classifier(model := tmp_path / "m.h5")
    assert ask(offer_for, model, model) is None
    data = write_rows(tmp_path / "d.h5", x=X[:, :3])
    with pytest.raises(RefusedError, match="expects rows of 4, and got 3"):
        ask(run_row, model, data, ask(offer_for, model, data).feed, 0)
    with h5py.File(data, "a") as file:
        file["z"] = X
    assert [path for _, path in ask(offer_for, model, data).inputs[0][1]] == ["/z"]


def test_a_layer_that_cannot_run_is_named(tmp_path):
    write_classifier(model := tmp_path / "m.h5")
    with h5py.File(model, "a") as file:
        config = json.loads(file.attrs["model_config"])
        config["config"].append({"class_name": "Lambda", "config": {"name": "twist"}})
        file.attrs["model_config"] = json.dumps(config)
    with pytest.raises(RefusedError, match=r"cannot be run.*twist"):
        ask(run_row, model, write_rows(tmp_path / "d.h5"), FEED, 0)


def test_labels_from_1_are_not_given_the_wrong_names(tmp_path):
    write_classifier(tmp_path / "m.h5")
    with pytest.raises(RefusedError, match="start at 1"):
        ask(run_row, tmp_path / "m.h5", write_rows(tmp_path / "d.h5", y=Y + 1), FEED, 0)


def test_numpy_files_are_data(tmp_path):
    shares = write_classifier(model := tmp_path / "m.h5")[1]
    np.save(tmp_path / "d.npy", X)
    np.savez(tmp_path / "d.npz", x_train=X[:9], y_train=Y[:9], x_test=X, y_test=Y)
    offer = ask(offer_for, model, tmp_path / "d.npz", ("/x_test",))
    assert (offer.feed.labels, len(offer.inputs[0][1]), len(offer.labels)) == ("/y_test", 2, 1)
    feed = ask(offer_for, model, tmp_path / "d.npy").feed
    assert (
        ask(run_row, model, tmp_path / "d.npy", feed, 3).guesses[0].name == f"{shares[3].argmax()}"
    )


def test_tiles_are_channels_and_figures_count_every_value():
    y = np.random.default_rng(0).normal(size=(4, 6, 3))
    for found in (activation_of(y, False, 18), activation_of(y.transpose(2, 0, 1), True, 18)):
        means = y.reshape(2, 2, 3, 2, 3).mean((1, 3)).transpose(2, 0, 1)
        assert (found.tiles == np.rint(FULL * means / abs(means).max((1, 2), keepdims=True))).all()
        assert (found.ranges[:, 1] == y.max((0, 1))).all()
        assert "reduced" in found.remark
    assert activation_of(np.array([1, np.nan]), False, 9).tiles.ravel().tolist() == [FULL, BROKEN]


@pytest.mark.parametrize("name", ["fixed", "open"])
def test_onnx_gives_its_outputs(tmp_path, name):
    model = PROJECT / "tests" / "models" / "running" / f"{name}_batch.onnx"
    files = model, write_rows(tmp_path / "d.h5", x=X[:, :3])
    feed = Feed(ask(offer_for, *files).feed.inputs)
    run = ask(run_row, *files, feed, 5)
    assert (run.layers, ask(run_all, *files, feed).silent) == ({}, None)
    assert run.output.ranges[:, 0] == pytest.approx(
        (X[5, :3] @ np.arange(-5, 7).reshape(3, 4)).clip(0), abs=1e-5
    )


@needs_shared
def test_digits_score_as_in_keras(monkeypatch):
    monkeypatch.setattr(batches, "BATCH_BYTES", 1 << 21)
    expected = json.loads((NETWORKS / "expected.json").read_text())
    expected = expected["models"]["digits/fold0.h5"]
    census = ask(run_all, NETWORKS / "digits/fold0.h5", NETWORKS / "digits/eval.h5", FEED)
    assert census.score.loss == pytest.approx(expected["loss"], abs=1e-5)
    assert census.confusion.counts.trace() == round(450 * expected["accuracy"])
    assert len(census.mistakes) == 450 - census.confusion.counts.trace()


@needs_shared
def test_every_card_of_every_sample_has_its_activations():
    for reference in sorted((NETWORKS / "layers").glob("*_outputs.npy")):
        stem, ending, _ = reference.name.rsplit("_", 2)
        model = reference.with_name(f"{stem}.{ending}")
        files = model, reference.with_name(f"{stem.partition('_')[0]}_rows.h5")
        run = ask(run_row, *files, ask(offer_for, *files).feed, 1)
        assert run.output.most == pytest.approx(np.load(reference)[1].max(), abs=1e-4)
        with open_source(model) as source:
            parts = parts_of(read_model(source))
        found = marks.activations_of(parts, run)
        assert set(found) >= set(parts.leaves(0))
        assert len({id(found[n]) for n in parts.leaves(0)}) == len(parts.leaves(0))
