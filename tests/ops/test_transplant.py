"""A trained trunk under a new head."""

import subprocess
import zipfile

import h5py
import numpy as np
import pytest

import h5studio
from h5studio.ops import transplant
from tests.ops import folds
from tests.ops.folds import batch_norm, dense

TRUNK = [dense(5, 8), batch_norm(8), dense(8, 8)]
OLD, NEW = [*TRUNK, dense(8, 3)], [*TRUNK, dense(8, 2), dense(2, 2)]
TRAINED, FRESH = folds.random_weights(OLD, 1), folds.random_weights(NEW, 2)
SAVERS = {
    "a.h5": folds.save_legacy,
    "drifted.h5": lambda *given: folds.save_legacy(*given, start=1),
    "a.weights.h5": folds.save_v3,
    "a.keras": folds.save_keras,
}


def assert_same(found, wanted):
    for a, b in zip(found, wanted, strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


@pytest.mark.parametrize("source", SAVERS)
@pytest.mark.parametrize("ending", [".h5", ".weights.h5", ".keras"])
def test_the_trunk_is_copied_and_the_head_is_named(tmp_path, source, ending):
    old = SAVERS[source](tmp_path / source, OLD, TRAINED)
    new, out = SAVERS[f"a{ending}"](tmp_path / f"b{ending}", NEW, FRESH), tmp_path / f"c{ending}"
    plan = transplant.plan(old, new, out)
    transplant.run(plan)
    if ending == ".keras":
        with zipfile.ZipFile(out) as archive:
            assert archive.read("config.json").decode() == folds.config_text(NEW)
            out = archive.extract("model.weights.h5", tmp_path)
    load = folds.load_legacy if ending == ".h5" else folds.load_v3
    assert_same(load(out, NEW), [*TRAINED[:8], *FRESH[8:]])
    assert plan.report.tables[0].rows == (
        ("dense_2", "its kernel is 8 × 2, and the source's 8 × 3"),
        ("dense_3", f"{source} has no such layer"),
    )


@pytest.fixture
def graft(tmp_path):
    """Gives, for each tensor of the result, the name of the source's that it holds, if any."""

    def run(ours, theirs, **options):
        np.savez(tmp_path / "a.npz", **{n: np.full((2, 2), i + 1.0) for i, n in enumerate(ours)})
        np.savez(tmp_path / "b.npz", **{name: np.zeros((2, 2), "f4") for name in theirs})
        out = h5studio.transplant(*(tmp_path / f"{x}.npz" for x in "abc"), force=True, **options)
        with np.load(out) as result:
            assert {result[name].dtype.name for name in result} == {"float32"}
            return [[None, *ours][int(result[name][0, 0])] for name in theirs]

    return run


def within(prefix, layers="ab"):
    return [f"{prefix}{layer}.weight" for layer in layers]


@pytest.mark.parametrize(
    "old, new", [("", "bert."), ("bert.", ""), ("module.", ""), ("features.", "net.backbone.")]
)
def test_a_trunk_is_found_under_another_prefix(graft, old, new):
    assert graft(within(old), [*within(new), "head.weight"]) == [*within(old), None]


def test_of_two_trunks_neither_is_guessed_and_either_can_be_named(graft):
    both = within("student.") + within("teacher.")
    with pytest.raises(h5studio.RefusedError, match=r"no layer matches.*pairs="):
        graft(within("net."), both)
    assert graft(within("net."), both, pairs={"net": "teacher"}) == [None, None, *within("net.")]


def test_layers_are_paired_and_kept_by_hand(graft):
    names = within("", "abc")
    assert graft(names, names, pairs=["a=b", "b=a"], keep="c") == [names[1], names[0], None]
    for options, message in [
        ({"keep": "z"}, 'b.npz: it has no layer "z"'),
        ({"pairs": "a"}, "old=new"),
    ]:
        with pytest.raises(h5studio.RefusedError, match=message):
            graft(names, names, **options)


def test_a_layer_is_copied_whole_or_not_at_all(graft):
    theirs = ["a.weight", "b.weight", "b.bias"]
    assert graft(within(""), theirs) == ["a.weight", None, None]


def test_keras_and_pytorch_kernels_are_not_mixed_up(graft):
    with pytest.raises(h5studio.RefusedError, match="it has weight, and the source's has kernel"):
        graft(["a.kernel"], ["a.weight"])


@pytest.mark.parametrize("value, is_loss", [(1e-20, True), (1e9, False)])
def test_values_must_fit_the_target(tmp_path, value, is_loss):
    old = folds.save_plain(tmp_path / "a.h5", w=np.array([0.1, value], "f4"))
    new = folds.save_plain(tmp_path / "b.h5", w=np.ones(2, "f2"))
    with pytest.raises(
        h5studio.RefusedError, match="a.h5: /w: .*" + ("lossy=True" if is_loss else "wider")
    ):
        h5studio.transplant(old, new, tmp_path / "c.h5", lossy=not is_loss)
    assert sorted(tmp_path.iterdir()) == [old, new]
    if is_loss:
        with h5py.File(h5studio.transplant(old, new, tmp_path / "c.h5", lossy=True)) as result:
            assert_same([result["w"][()]], [np.array([0.1, 0], "f2")])


def test_tied_weights_take_one_value_and_chunks_are_kept(tmp_path):
    values = np.arange(3e6, dtype="f4").reshape(3000, -1)
    old = folds.save_plain(tmp_path / "a.h5", **{"a/w": values, "b/w": -values})
    with h5py.File(tmp_path / "b.h5", "w") as new:
        new["b/w"] = new.create_dataset(
            "a/w", values.shape, "f4", chunks=(700, 300), compression="lzf"
        )
    plan = transplant.plan(old, tmp_path / "b.h5", tmp_path / "c.h5")
    assert plan.report.tables[0].rows == (("b", "it shares its weights with a, and takes those"),)
    with h5py.File(transplant.run(plan).outputs[0]) as result:
        assert result["a/w"] == result["b/w"] and result["a/w"].chunks == (700, 300)
        assert_same([result["a/w"][()]], [values])


_KERAS = """import sys, keras, numpy as np
def trunk():
    layers = keras.layers
    x = start = keras.Input((8, 8, 3))
    x = layers.BatchNormalization()(layers.Conv2D(4, 3)(x))
    x = layers.Bidirectional(layers.LSTM(3))(layers.Reshape((6, 24))(x))
    return keras.Model(start, x, name="trunk")
if sys.argv[1] == "save":
    old = trunk()
    old.set_weights([np.random.rand(*w.shape) for w in old.get_weights()])
    keras.Model(old.input, keras.layers.Dense(10)(old.output)).save("old.keras")
    for name in ("new.keras", "new.h5"):
        keras.Sequential([keras.Input((8, 8, 3)), trunk(), keras.layers.Dense(2)]).save(name)
else:
    for ending in (".keras", ".h5"):
        old, new, out = map(keras.saving.load_model, ("old.keras", "new" + ending, "out" + ending))
        wanted = old.get_weights()[:-2] + new.get_weights()[-2:]
        assert all((a == b).all() for a, b in zip(out.get_weights(), wanted, strict=True))
"""


@pytest.mark.optin
def test_keras_loads_a_nested_trunk_that_it_numbered_anew(keras_python, tmp_path):
    subprocess.run([keras_python, "-c", _KERAS, "save"], cwd=tmp_path, check=True)
    for ending in (".keras", ".h5"):
        h5studio.transplant(
            tmp_path / "old.keras", tmp_path / f"new{ending}", tmp_path / f"out{ending}"
        )
    subprocess.run([keras_python, "-c", _KERAS, "judge"], cwd=tmp_path, check=True)
