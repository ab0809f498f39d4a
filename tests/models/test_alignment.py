import json

import h5py
import numpy as np
import pytest

import h5studio
from h5studio import ResultWarning
from h5studio.core.errors import ReadError, RefusedError
from h5studio.ops import average
from h5studio.ops.averaging.options import Options
from tests.ops import folds
from tests.ops.folds import MLP, Layer, batch_norm, conv, dense, depthwise, nested
from tests.samples import DEMO, MODELS, needs_shared

RELU, FLATTEN, POOL = Layer("ReLU"), Layer("Flatten"), Layer("GlobalAveragePooling2D")
IMAGES = (6, 5, 2)
CHAINS = {
    "dense": ((5,), MLP),
    "normalized": (
        (5,),
        [batch_norm(5), dense(5, 9), batch_norm(9), Layer("Dropout"), dense(9, 4)],
    ),
    "flatten": (
        IMAGES,
        [conv(2, 6), batch_norm(6, [3]), RELU, FLATTEN, dense(120, 7), dense(7, 3)],
    ),
    "multipliers": (
        IMAGES,
        [conv(2, 5), depthwise(5, 2), batch_norm(10), depthwise(10, 3), FLATTEN, dense(180, 4)],
    ),
    "nested": (
        IMAGES,
        [conv(2, 6), nested(depthwise(6, 2), batch_norm(12), RELU, conv(12, 8)), POOL, dense(8, 3)],
    ),
}
pytestmark = pytest.mark.filterwarnings("ignore:The averaged statistics", "ignore:These files list")


def saved(folder, layers, every, layout="whole", **options):
    if layout == "v3":
        return [folds.save_v3(folder / f"{n}.weights.h5", layers, w) for n, w in enumerate(every)]
    return [
        folds.save_legacy(
            folder / f"{n}.h5", layers, w, start=9 * n, whole=layout == "whole", **options
        )
        for n, w in enumerate(every)
    ]


def independent(layers, count=2):
    return [folds.random_weights(layers, seed) for seed in range(count)]


@pytest.mark.parametrize("layout", ["whole", "weights", "v3"])
@pytest.mark.parametrize("chain", CHAINS)
def test_reordering_leaves_each_folds_outputs_unchanged(tmp_path, chain, layout):
    shape, layers = CHAINS[chain]
    every, x = independent(layers, 3), np.random.default_rng(0).normal(size=(8, *shape))
    files, like = saved(tmp_path, layers, every, layout), tmp_path / "config.json"
    like.write_text(folds.config_text(layers))
    name, load = ("o.weights.h5", folds.load_v3) if layout == "v3" else ("o.h5", folds.load_legacy)
    for fold, weights in enumerate(every):
        options = {"weights": np.eye(3)[fold], "like": like if layout == "v3" else None}
        out = h5studio.average(files, tmp_path / name, align=True, force=True, **options)
        found = load(out, layers)
        assert all(map(np.array_equal, found, weights)) == (fold == 0)
        outputs = [folds.forward(layers, w, x) for w in (found, weights)]
        assert outputs[0].any()
        np.testing.assert_allclose(*outputs, rtol=1e-9, atol=1e-9)


def test_a_shuffled_copy_is_put_back(tmp_path):
    layers = CHAINS["flatten"][1]
    first = folds.random_weights(layers, 0)
    channels, units = (np.random.default_rng(1).permutation(count) for count in (6, 7))
    second = [
        *(values[..., channels] for values in first[:6]),
        first[6].reshape(20, 6, 7)[:, channels].reshape(120, 7)[:, units],
        first[7][units],
        first[8][units],
        first[9],
    ]
    out = h5studio.average(saved(tmp_path, layers, [first, second]), tmp_path / "o.h5", align=True)
    assert all(map(np.array_equal, folds.load_legacy(out, layers), first))


def test_without_a_graph_a_chain_is_assumed_and_said(tmp_path):
    files, out = saved(tmp_path, MLP, independent(MLP), "weights"), tmp_path / "o.h5"
    with pytest.warns(ResultWarning, match="a plain chain is assumed"):
        h5studio.average(files, out, align=True)
    whole = folds.save_legacy(
        tmp_path / "w.h5", MLP, folds.random_weights(MLP, 5), start=3, whole=True
    )
    (tmp_path / "c.json").write_text(folds.config_text(MLP))
    for like in (whole, tmp_path / "c.json"):
        plan = average.plan(files[::-1], out, Options(align=True, like=like), force=True)
        assert plan.report.warnings == ()


RESIDUAL = [dense(5, 6), dense(6, 6), Layer("Add", takes=(0, 1)), dense(6, 2)]


def between(layer):
    return [dense(5, 6), layer, dense(6, 2)]


@pytest.mark.parametrize(
    ("layers", "options", "message"),
    [
        (RESIDUAL, {"layout": "weights"}, "list of layers shows a branch at add"),
        (MLP, {"outputs": (0, 1, 2)}, "no hidden units"),
        (between(Layer("Lambda")), {}, r"lambda \(Lambda\) may depend on the order"),
        (between(Layer("Reshape")), {"layout": "weights"}, "may move units"),
        (between(Layer("Reshape", config={"target_shape": [6, 1]})), {}, "may move units"),
        (between(Layer("LSTM", {"kernel": (6, 24)})), {}, "cannot follow"),
        (between(batch_norm(6, axis=2)), {}, "along the channels alone"),
        ([dense(5, 6, "glu"), dense(3, 2)], {}, 'activation "glu"'),
        ([conv(2, 4), conv(2, 4, groups=2)], {}, "works in groups"),
        ([conv(2, 4, data_format="channels_first"), dense(4, 2)], {}, "along positions"),
        ([dense(5, 6), dense(12, 2)], {"layout": "weights"}, "takes 12 inputs where dense gives 6"),
        ([dense(5, 6)], {}, "nothing to align"),
        ([dense(1, 20_000), dense(20_000, 1)], {}, "20,000 units"),
        (MLP, {"layout": "v3"}, "like="),
    ],
)
def test_refusals_say_why(tmp_path, layers, options, message):
    files = saved(tmp_path, layers, independent(layers), **options)
    with pytest.raises(RefusedError, match=message):
        h5studio.average(files, tmp_path / "o.h5", align=True)
    assert sorted(tmp_path.iterdir()) == files
    assert not average.plan(files, tmp_path / "o.h5").details.offers_alignment


def test_what_cannot_be_aligned_is_named_and_the_rest_still_is(tmp_path):
    layers = [dense(5, 6), Layer("Lambda"), dense(6, 7), dense(7, 7), Layer("Add", takes=(2, 3))]
    layers.append(dense(7, 2))
    first, order = folds.random_weights(layers, 0), np.roll(np.arange(7), 2)
    second = [*first[:2], *(w[..., order] for w in first[2:6]), first[6][order], first[7]]
    second[4] = second[4][order]
    plan = average.plan(
        saved(tmp_path, layers, [first, second]), tmp_path / "o.h5", Options(align=True)
    )
    why = "the layer lambda (Lambda) may depend on the order of its inputs"
    assert {t.title: t.rows for t in plan.report.tables}["Not aligned"] == (("dense", why),)
    assert all(map(np.array_equal, folds.load_legacy(average.run(plan).outputs[0], layers), first))


def test_the_configuration_must_fit(tmp_path):
    files, like = saved(tmp_path, MLP, independent(MLP), "v3"), tmp_path / "config.json"
    options = {"out": tmp_path / "o.weights.h5", "align": True, "like": like, "force": True}
    for text, kind, message in (
        (
            folds.config_text(MLP[:2]),
            RefusedError,
            "does not fit 0.weights.h5 at the layer dense_2",
        ),
        (folds.config_text([*MLP, MLP[0]]), RefusedError, "at the layer dense_3"),
        (json.dumps({"a": 1}), RefusedError, "does not list a model's layers"),
        (folds.config_text(MLP)[:-5], ReadError, "not valid JSON"),
        ('{"a":' * 100_000, ReadError, "nested too deeply"),
    ):
        like.write_text(text)
        with pytest.raises(kind, match=message):
            h5studio.average(files, **options)
    results = set()
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        like.write_text("\r\n" + folds.config_text(MLP), encoding)
        results.add(h5studio.average(files, **options).read_bytes())
    options["like"] = folds.save_keras(tmp_path / "m.keras", MLP, folds.random_weights(MLP, 9))
    results.add(h5studio.average(files, **options).read_bytes())
    assert len(results) == 1


def test_the_demo_folds_can_be_aligned(tmp_path):
    files = sorted(DEMO.glob("independent_fold*.h5"))
    plain = average.plan(files, tmp_path / "o.h5").details
    aligned = average.plan(files, tmp_path / "o.h5", Options(align=True)).details
    assert plain.offers_alignment
    assert aligned.likeness.pairs[0][0] > plain.likeness.pairs[0][0] + 0.3


def sample_accuracies(model, folder, run):
    """Of the plain and the aligned mean, run by `run(weights in Keras's order, x)`."""
    files, found = sorted(MODELS.glob(f"{model}/independent_fold*.h5")), []
    for align in (False, True):
        with h5py.File(h5studio.average(files, folder / f"{align}.h5", align=align)) as f:
            groups = [f[name] for name in f.attrs["layer_names"]]
            weights = [group[name][()] for group in groups for name in group.attrs["weight_names"]]
        with h5py.File(MODELS / model / "eval.h5") as data:
            found.append(np.mean(run(weights, data["x"][()]).argmax(1) == data["y"][()]))
    print(model, found)
    return found


@needs_shared
@pytest.mark.filterwarnings("ignore:The folds seem")
def test_aligning_rescues_the_independent_mlps(tmp_path):
    plain, aligned = sample_accuracies("mlp", tmp_path, lambda w, x: folds.forward(MLP, w, x))
    assert plain == 0.636 and aligned >= 0.92


@needs_shared
@pytest.mark.filterwarnings("ignore:The folds seem")
def test_fresh_statistics_help_the_aligned_cnns(tmp_path):
    stem = [conv(1, 12), batch_norm(12), RELU, depthwise(12, 1), batch_norm(12), RELU]
    layers = [*stem, conv(12, 16), RELU, POOL, *MLP]

    def run(w, x):
        # The nested model lists its moving statistics last.
        return folds.forward(layers, [*w[:10], *w[12:14], *w[10:12], *w[14:]], x, training=True)

    plain, aligned = sample_accuracies("cnn", tmp_path, run)
    assert aligned > max(plain, 0.7)
