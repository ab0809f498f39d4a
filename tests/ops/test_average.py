import json
import shutil
import warnings
import zipfile
from fractions import Fraction

import h5py
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

import h5studio
from h5studio import ResultWarning
from h5studio.core.errors import OutputExistsError, ReadError, RefusedError, WriteError
from h5studio.ops import average
from h5studio.ops.averaging import blend
from h5studio.ops.averaging.options import Options, labels_of, parse_weights
from tests.hdf5.checker import losses
from tests.ops import folds
from tests.ops.folds import MLP, load_legacy, load_v3, save_legacy, save_plain, save_v3
from tests.samples import MODELS, needs_shared

START = folds.random_weights(MLP, 0)
SHARED = [folds.near(START, seed) for seed in (1, 2, 3)]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.h5"


@pytest.fixture
def drifting(tmp_path):
    """Their layers are named dense to dense_2, dense_6 to dense_8, and dense_9 to dense_11."""
    return [
        save_legacy(tmp_path / f"fold{n}.h5", MLP, weights, start=start)
        for n, (weights, start) in enumerate(zip(SHARED, (0, 6, 9), strict=True))
    ]


def plain(folder, *arrays):
    return [save_plain(folder / f"f{n}.h5", x=values) for n, values in enumerate(arrays)]


def stored(file, path="x"):
    with h5py.File(file) as f:
        return f[path][()]


def assert_means(found, every=SHARED, weights=None):
    for ours, *theirs in zip(found, *every, strict=True):
        assert ours.dtype == np.float32
        assert np.array_equal(ours, np.average(np.array(theirs, "f8"), 0, weights).astype("f4"))


def table(plan, title):
    return next(table.rows for table in plan.report.tables if table.title.startswith(title))


@pytest.mark.parametrize("weights", [None, [2, 1, 1], [0, 3, 1], np.array([0.5, 0.25, 0.125])])
def test_drifting_names_are_paired_by_order(drifting, out, weights):
    assert h5studio.average(drifting, out, weights=weights) == out
    assert_means(load_legacy(out, MLP), weights=weights)
    assert losses(drifting[0], out, values=False) == []


def test_the_plan_shows_the_pairing_and_writes_nothing(drifting, out):
    plan = average.plan(drifting, out)
    assert table(plan, "Pairing")[2][:3] == tuple(
        f"/dense_{n}/dense_{n}/kernel:0" for n in (1, 7, 10)
    )
    assert plan.report.warnings == () and not out.exists()
    assert plan.details.suggested_name == "mean.h5"


def test_whole_models_lose_only_their_optimizer(tmp_path, out):
    files = [save_legacy(tmp_path / f"{n}.h5", MLP, w, whole=True) for n, w in enumerate(SHARED)]
    plan = average.plan(files, out)
    average.run(plan)
    assert table(plan, "Dropped") == (("/optimizer_weights", "1"),)
    assert_means(load_legacy(out, MLP))
    assert losses(files[0], out, values=False, ignore=["/optimizer_weights"]) == []
    with h5py.File(out) as f:
        assert list(f) == ["model_weights"]


def test_keras_3_weights_and_the_name_that_loads_them(tmp_path):
    files = [save_v3(tmp_path / f"net_fold{n}.weights.h5", MLP, w) for n, w in enumerate(SHARED)]
    with pytest.warns(ResultWarning, match="Name it mean.weights.h5"):
        h5studio.average(files, tmp_path / "mean.h5")
    assert_means(load_v3(tmp_path / "mean.h5", MLP))
    assert average.plan(files, tmp_path / "x.h5").details.suggested_name == "net_mean.weights.h5"
    with pytest.raises(RefusedError, match="first fold must be one too"):
        h5studio.average(files, tmp_path / "mean.keras")


def test_keras_archives_give_an_archive(tmp_path):
    files = [folds.save_keras(tmp_path / f"{n}.keras", MLP, w) for n, w in enumerate(SHARED)]
    out = h5studio.average(files, tmp_path / "mean.keras")
    with zipfile.ZipFile(out) as ours, zipfile.ZipFile(files[0]) as first:
        assert ours.namelist() == first.namelist()
        assert ours.read("config.json") == first.read("config.json")
        assert_means(load_v3(ours.open("model.weights.h5"), MLP))
    assert {*tmp_path.iterdir()} == {*files, out}
    assert_means(load_v3(h5studio.average(files, tmp_path / "mean.weights.h5"), MLP))


@pytest.mark.parametrize("name", ["mean.safetensors", "mean.h5", "mean.npz"])
def test_safetensors(tmp_path, name):
    files = [tmp_path / f"{n}.safetensors" for n in (1, 2)]
    for n, file in enumerate(files, 1):
        tensors = {
            "a.weight": np.full((700, 900), n, "f2"),
            "a.empty": np.zeros((0, 2), "f4"),
            "a.num_batches_tracked": np.array(n),
            "b.scale": np.array(n, "f8"),
        }
        safetensors.numpy.save_file(tensors, file, {"format": "pt"})
    out = h5studio.average(files, tmp_path / name)
    with h5studio.open(out) as source:
        assert source.read("/a.weight").dtype == "f2" and (source.read("/a.weight") == 1.5).all()
        assert (source.read("/a.num_batches_tracked"), source.read("/b.scale")) == (1, 1.5)
        assert source.node("/a.empty").shape == (0, 2)
    if name.endswith("safetensors"):
        with safetensors.safe_open(out, "numpy") as opened:
            assert opened.metadata() == {"format": "pt"}


def test_what_is_never_averaged(tmp_path, out):
    files = [
        save_plain(
            tmp_path / f"{n}.h5",
            **{
                "a/bias": np.full(2, 40_000, "f2"),
                "a/codes": n,
                "a/on": n == 1,
                "a/words": [f"w{n}"],
            },
            **{"q/kernel": np.full((2, 2), n, "i1"), "q/kernel_scale": np.full(2, n, "f4")},
        )
        for n in (1, 3)
    ]
    plan = average.plan(files, out)
    average.run(plan)
    assert losses(files[0], out) == []
    reasons = {path: why.partition(",")[0] for path, why in table(plan, "Copied")}
    assert reasons == {
        "/a/codes": "integers",
        "/a/on": "booleans",
        "/a/words": "text",
        "/q/kernel": "part of a quantized layer",
        "/q/kernel_scale": "part of a quantized layer",
    }
    assert [text.split()[0] for text in plan.report.warnings] == ["Quantized", "Texts,"]


def test_sums_are_in_float64(tmp_path, out):
    h5studio.average(plain(tmp_path, *np.array([[1e8], [1], [-1e8]], "f4")), out)
    assert stored(out) == np.float32(1 / 3)
    h5studio.average(plain(tmp_path, [1.7e308], [1.5e308]), out, force=True)
    assert stored(out) == pytest.approx(1.6e308)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16])
def test_short_floats_are_rounded_once(tmp_path, out, dtype):
    """The mean lies so little past the middle of two neighbours that float32 takes it for a tie."""
    low = np.array([1, -1, 3], dtype)
    high = (low.view("u2") + 1).view(dtype)
    is_opaque = dtype is not np.float16
    files = plain(tmp_path, *(x.view("V2") if is_opaque else x for x in (low, high)))
    for file in files * is_opaque:
        with h5py.File(file, "r+") as f:
            f["x"].attrs["dtype"] = "bfloat16"
    for weights, nearest in (([1, 1 + 2**-30], high), ([1 + 2**-30, 1], low), ([1, 1], low)):
        h5studio.average(files, out, weights=weights, force=True)
        assert stored(out).tobytes() == nearest.tobytes()
        assert losses(files[0], out, values=False) == []


STORAGE = [{}, {"chunks": True}, {"compression": "gzip", "chunks": (1, 2)}, {"dtype": ">f4"}]


@given(st.data())
def test_any_storage_and_method(tmp_path, monkeypatch, data):
    for name, value in (("_BLOCK_BYTES", 256), ("_PIECE_VALUES", 40), ("_WORTH_A_THREAD", 100)):
        monkeypatch.setattr(blend, name, value)
    shape = data.draw(st.tuples(st.integers(1, 30), st.integers(2, 90)))
    count, method = data.draw(st.sampled_from([2, 3, 4, 5, 18])), data.draw(st.sampled_from("mde"))
    values = np.random.default_rng(count).normal(9, 1, (count, *shape)).astype("f4")
    files = [tmp_path / f"{n:02}.h5" for n in range(count)]
    for file, own in zip(files, values, strict=True):
        with h5py.File(file, "w", userblock_size=data.draw(st.sampled_from([0, 512]))) as f:
            f.create_dataset("x", data=own, **data.draw(st.sampled_from(STORAGE)))
    wide = values.astype("f8")
    running = wide[0]
    for own in wide[1:]:
        running = 0.75 * running + 0.25 * own
    options, expected = {
        "m": ({}, wide.mean(axis=0)),
        "d": ({"method": "median"}, np.median(wide, axis=0)),
        "e": ({"method": "ema", "decay": 0.75}, running),
    }[method]
    out = h5studio.average(files, tmp_path / "out.h5", force=True, **options)
    np.testing.assert_allclose(stored(out), expected.astype("f4"), rtol=2e-7 * (method == "e"))
    assert losses(files[0], out, values=False) == []


def test_shared_links_stay_shared(tmp_path, out):
    files = plain(tmp_path, [1.0], [3.0])
    for file in files:
        with h5py.File(file, "r+") as f:
            f["tied"], f["soft"] = f["x"], h5py.SoftLink("/x")
            f.attrs["pointer"] = f["x"].ref
    h5studio.average(files, out)
    assert losses(files[0], out, values=False) == [] and stored(out, "tied") == 2
    save_plain(files[1], x=[3.0], tied=[5.0])
    with pytest.raises(RefusedError, match="holds two there"):
        h5studio.average(files, out, force=True)


def test_a_weight_behind_an_external_link_is_not_passed_off_as_averaged(drifting, tmp_path, out):
    save_plain(tmp_path / "outside.h5", x=SHARED[0][0])
    with h5py.File(drifting[0], "r+") as f:
        del f["dense/dense/kernel:0"]
        f["dense/dense/kernel:0"] = h5py.ExternalLink("outside.h5", "/x")
    with pytest.raises(RefusedError, match=r"kernel:0: .*behind an external link"):
        h5studio.average(drifting, out)
    h5studio.average(drifting[::-1], out)
    assert stored(out, "dense_9/dense_9/kernel:0") == pytest.approx(
        np.mean([weights[0] for weights in SHARED], axis=0), abs=1e-6
    )


def test_links_out_of_a_plain_file_are_reported(tmp_path, out):
    save_plain(tmp_path / "outside.h5", y=[1.0])
    link = h5py.ExternalLink("outside.h5", "/y")
    files = [save_plain(tmp_path / f"{n}.h5", x=[n * 1.0], y=link) for n in (1, 2)]
    with pytest.warns(ResultWarning, match="/y.*not averaged"):
        h5studio.average(files, out)


@pytest.mark.parametrize("method", ["mean", "median"])
@pytest.mark.parametrize("size", [10, 3_000_000])
def test_a_fold_with_nan_or_inf_is_named_once(tmp_path, out, size, method):
    values = np.ones((3, size), "f4")
    values[1, 0], values[2, -1] = np.nan, -np.inf
    with pytest.warns(ResultWarning) as caught:
        h5studio.average(plain(tmp_path, *values), out, method=method)
    assert [str(w.message).partition(",")[0] for w in caught] == [
        "f1.h5 holds NaN in /x",
        "f2.h5 holds Inf in /x",
    ]


def test_a_fold_without_weight_cannot_spoil_the_mean(tmp_path, out):
    h5studio.average(plain(tmp_path, [1.0], [np.nan], [2.0]), out, weights=[1, 0, 1])
    assert stored(out) == 1.5


def test_overflow_of_the_first_folds_type_is_refused(tmp_path, out):
    with pytest.raises(h5studio.RefusedError, match="/x: the average is too large for float16"):
        h5studio.average(plain(tmp_path, np.ones(1, "f2"), np.full(1, 1e6, "f4")), out)
    assert not out.exists()


def test_folds_from_different_starts_warn_and_are_written(tmp_path, out):
    every = [folds.random_weights(MLP, seed) for seed in (1, 2)]
    files = [save_legacy(tmp_path / f"{n}.h5", MLP, w) for n, w in enumerate(every)]
    with pytest.warns(ResultWarning, match="different starts.*probably be useless.*align=True"):
        h5studio.average(files, out)
    assert_means(load_legacy(out, MLP), every)


def test_unlike_heads_on_one_backbone_warn(tmp_path, out):
    layers = [dense := folds.dense(200, 200), dense, folds.dense(200, 20), folds.dense(20, 20)]
    every = [folds.random_weights(layers, seed) for seed in (1, 2)]
    every[1][:4] = every[0][:4]
    files = [save_legacy(tmp_path / f"{n}.h5", layers, w) for n, w in enumerate(every)]
    assert "dense_2 and dense_3 seem" in average.plan(files, out).report.warnings[0]


def test_the_same_fold_twice(drifting, tmp_path, out):
    with pytest.warns(ResultWarning, match="fold0.h5 is given more than once"):
        h5studio.average([drifting[0], *drifting], out)
    assert_means(load_legacy(out, MLP), weights=[2, 1, 1])


def test_ema_warns_of_alphabetical_order(tmp_path, out):
    files = [save_plain(tmp_path / f"epoch{n}.h5", x=[1.0]) for n in (1, 10, 2)]
    with pytest.warns(ResultWarning, match="oldest first"):
        h5studio.average(files, out, method="ema")


@pytest.mark.parametrize(
    ("layers", "averaged"),
    [
        ("dense_1", [2, 3]),
        (["dense", "*_2"], [0, 1, 4, 5]),
        ("!dense_2", [0, 1, 2, 3]),
        ("Dense, !*bias*", [0, 2, 4]),
        ("/dense_2", [4, 5]),
    ],
)
def test_choosing_layers(drifting, out, layers, averaged):
    found = load_legacy(h5studio.average(drifting, out, layers=layers), MLP)
    assert [n for n, w in enumerate(found) if not np.array_equal(w, SHARED[0][n])] == averaged


@pytest.mark.parametrize(
    "text",
    [
        *("2,1,1", " 2, 1, 1,", "[2.0, 1, 1]", "2 1 1", "2:1:1", ".2,.1,.1", "2e300,1e300,1e300"),
        *("0,5; 0,25; 0,25", "0,5 0,25 0,25", "50%,25%,25%", "50 % 25 % 25 %", "1/2,1/4,1/4"),
        "½ ¼ ¼",
    ],
)
def test_weights_as_people_type_them(text):
    weights = [*map(Fraction, parse_weights(text, 3))]
    assert [weight / sum(weights) for weight in weights] == [0.5, 0.25, 0.25]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "1,1"}, "2 weights for 3 folds"),
        ({"weights": "0,5,0,25,0,25"}, "6 weights for 3 folds"),
        ({"weights": "1,,1"}, "not a finite number"),
        ({"weights": "1,x,1"}, '"x" is not'),
        ({"weights": "1,1/0,1"}, "not a finite number"),
        ({"weights": [1, float("nan"), 1]}, "not a finite number"),
        ({"weights": "1,1e999,1"}, "not a finite number"),
        ({"weights": [1, -1, 1]}, "negative"),
        ({"weights": [0, 0, 0]}, "all the weights are zero"),
        ({"weights": 2}, "not a list"),
        ({"weights": [1, 1, 1], "method": "median"}, "takes no weights"),
        ({"method": "mode"}, "no method"),
        ({"decay": 0.5}, "no decay"),
        ({"decay": 1, "method": "ema"}, "between 0 and 1"),
        ({"layers": "conv*"}, "Its layers are dense, dense_1 and dense_2"),
        ({"layers": "!*"}, "no weights that can be averaged"),
        ({"like": "model.keras"}, "only for aligning"),
    ],
)
def test_bad_options(drifting, out, options, message):
    with pytest.raises(RefusedError, match=message):
        h5studio.average(drifting, out, **options)
    assert not out.exists()


def test_bad_inputs_and_outputs(drifting, tmp_path, out):
    wider = [folds.dense(5, 24), folds.dense(24, 25), folds.dense(25, 3)]
    other = save_legacy(tmp_path / "other.h5", wider, folds.random_weights(wider, 0), start=4)
    cut = tmp_path / "cut.h5"
    cut.write_bytes(drifting[1].read_bytes()[:-100])
    for files, kind, message in (
        (drifting[:1], RefusedError, "from two to"),
        (drifting[0], RefusedError, "from two to"),
        ([drifting[0], other], RefusedError, "other.h5: /dense_5/dense_5/kernel:0: .* 24 × 25"),
        ([drifting[0], save_plain(tmp_path / "empty.h5")], RefusedError, "holds no weights"),
        ([drifting[0], tmp_path / "absent.h5"], ReadError, "absent.h5"),
        ([drifting[0], cut], ReadError, "cut.h5.*truncated"),
        ([cut, drifting[0]], ReadError, "cut.h5.*truncated"),
    ):
        with pytest.raises(kind, match=message):
            h5studio.average(files, out)
    with pytest.raises(WriteError, match="would replace an input"):
        h5studio.average(drifting, drifting[1], force=True)
    with pytest.raises(OutputExistsError):
        h5studio.average(drifting, other)
    with pytest.raises(RefusedError, match=r"does not write \.csv"):
        h5studio.average(drifting, tmp_path / "mean.csv")
    assert not out.exists()


def test_a_fold_that_changes_after_planning(drifting, out):
    plan = average.plan(drifting, out, Options())
    save_legacy(drifting[1], MLP, START)
    with pytest.raises(ReadError, match=r"fold1\.h5: the file changed"):
        average.run(plan)
    assert not out.exists()


def test_folds_of_one_size_but_another_structure(tmp_path, out):
    files = [save_plain(tmp_path / "0.h5", a=[1.0], b=[10.0])]
    files.append(save_plain(tmp_path / "1.h5", b=[30.0], a=[3.0]))
    assert files[0].stat().st_size == files[1].stat().st_size
    h5studio.average(files, out)
    assert (stored(out, "a"), stored(out, "b")) == (2, 20)


def test_folds_of_one_name_are_told_apart(tmp_path):
    files = [tmp_path / "a" / "model.h5", tmp_path / "b" / "model.h5"]
    assert [label.replace("\\", "/") for label in labels_of(files)] == ["a/model.h5", "b/model.h5"]


@needs_shared
@pytest.mark.parametrize("ending", [".h5", ".safetensors"])
@pytest.mark.parametrize(
    "name",
    ["tf1/model.ckpt", "tf1_partitioned", "tf2", "tf2_sharded", "saved_model"]
    + [f"variants/{n}" for n in ("mlp_sharded.weights.json", "mixed.safetensors", "sequence.h5")],
)
def test_a_sample_with_its_copy_gives_itself(tmp_path, name, ending):
    first = MODELS / name
    folder = first if first.is_dir() else first.parent
    second = shutil.copytree(folder, tmp_path / "copy") / first.relative_to(folder)
    plan = average.plan([first, second], tmp_path / f"mean{ending}")
    (out,) = average.run(plan).outputs
    averaged = [row[0] for row in table(plan, "Pairing")]
    with h5studio.open(first) as theirs, h5studio.open(out) as ours:
        for path in averaged:
            assert ours.read(path).tobytes() == theirs.read(path).tobytes()
        assert averaged and not [n for n in ours.walk() if "Adam" in n.path or "optim" in n.path]


@needs_shared
def test_the_samples_agree_with_their_known_means(tmp_path):
    known = json.loads((MODELS / "expected.json").read_text())["files"]
    names = [f"cnn/shared_fold{n}.h5" for n in range(3)]
    out = h5studio.average([MODELS / name for name in names], tmp_path / "mean.h5")
    for path, *tensors in zip(
        known[names[0]]["tensors"],
        *(known[name]["tensors"].values() for name in names),
        strict=True,
    ):
        mean = np.mean([tensor["mean"] for tensor in tensors])
        assert stored(out, path).mean(dtype="f8") == pytest.approx(mean, abs=1e-6)


def test_safetensors_keep_names_that_are_no_paths(tmp_path):
    names = {"/lead", "a//b", "tail/"}
    files = [tmp_path / f"{n}.safetensors" for n in (1, 2)]
    for n, file in enumerate(files, 1):
        safetensors.numpy.save_file({name: np.full(2, n, "f4") for name in names}, file)
    mean = safetensors.numpy.load_file(h5studio.average(files, tmp_path / "mean.safetensors"))
    assert {name: values[0] for name, values in mean.items()} == dict.fromkeys(names, 1.5)


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("npz", {"_/up", "bad_", "__metadata__"}),
        ("safetensors", {"../up", "bad_", "__metadata___"}),
    ],
)
def test_names_that_the_output_cannot_hold_are_changed(tmp_path, ending, expected):
    files = [tmp_path / f"{n}.h5" for n in (1, 2)]
    for n, file in enumerate(files, 1):
        with h5py.File(file, "w") as h5:
            h5.update({name: [float(n)] for name in ("../up", b"bad\xff", "__metadata__")})
    out = h5studio.average(files, tmp_path / f"mean.{ending}")
    if ending == "npz":
        with np.load(out) as archive:
            mean = dict(archive)
    else:
        mean = safetensors.numpy.load_file(out)
    assert {name: values[0] for name, values in mean.items()} == dict.fromkeys(expected, 1.5)


def test_an_archive_with_a_changed_byte_is_refused(tmp_path):
    files = [folds.save_keras(tmp_path / f"{n}.keras", MLP, w) for n, w in enumerate(SHARED)]
    with h5studio.open(files[1]) as source:
        stored = source.read("/layers/dense/vars/0").tobytes()
    files[1].write_bytes(files[1].read_bytes().replace(stored, bytes([stored[0] ^ 1]) + stored[1:]))
    with pytest.raises(ReadError, match=r"1\.keras.*checksum"):
        average.run(average.plan(files, tmp_path / "mean.keras"))
    assert not (tmp_path / "mean.keras").exists()


def test_systems_that_cannot_read_at_an_offset_give_the_same_mean(tmp_path, monkeypatch):
    monkeypatch.delattr("os.preadv", raising=False)
    values = 5 + np.random.default_rng(0).standard_normal((2, 3_000_000), "f4")
    files = [save_plain(tmp_path / f"{n}.h5", w=own) for n, own in enumerate(values)]
    h5studio.average(files, tmp_path / "mean.h5")
    with h5py.File(tmp_path / "mean.h5") as mean:
        assert np.array_equal(mean["w"], values.mean(axis=0, dtype="f8").astype("f4"))


def test_a_plain_fold_changes_in_no_byte_but_the_averaged_values(tmp_path, out):
    def save(name, value):
        with h5py.File(tmp_path / name, "w", userblock_size=512) as f:
            f["steps"], f.attrs["note"] = np.arange(5), "kept"
            for path, shape in (("z", (700, 2000)), ("a", (3,)), ("one", ()), ("none", (0, 2))):
                f[path] = np.full(shape, value, "f4")
            f["again"] = f["a"]
        return tmp_path / name

    h5studio.average([save("a.h5", 1), save("b.h5", 4)], out)
    assert out.read_bytes() == save("expected.h5", 2.5).read_bytes()


def test_a_file_that_a_dead_writer_left_marked_gives_a_mean_that_opens(tmp_path, out):
    with h5py.File(tmp_path / "live.h5", "w", libver="latest") as live:
        live["x"] = np.ones(3)
        live.swmr_mode = True
        marked = shutil.copy(tmp_path / "live.h5", tmp_path / "a.h5")
    with warnings.catch_warnings(action="ignore", category=ResultWarning):
        h5studio.average([marked, save_plain(tmp_path / "b.h5", x=np.full(3, 3.0))], out)
    with h5py.File(out) as mean:
        assert mean["x"][:].tolist() == [2, 2, 2]
