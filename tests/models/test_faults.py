"""Roles of tensors, vocabularies, contradictions and divergence."""

import json
import warnings
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

import h5studio
from h5studio.analysis.checking import check
from h5studio.analysis.diff.comparing import compare_series
from h5studio.analysis.diff.records import Tolerance
from h5studio.models.pairing import pair_strictly
from h5studio.ops import convert
from tests.models.model_files import dense, mlp, model_of, write_legacy, write_plain, write_v3
from tests.samples import SHARED, needs_shared

HERE = Path(__file__).parent
FAULTS = SHARED / "samples" / "networks" / "faults"
CHECKPOINTS = [
    x[:-4]
    for x in zipfile.ZipFile(HERE / "object_checkpoints.zip").namelist()
    if x.endswith(".npz")
]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked")
    for name in ("object_checkpoints.zip", "zoo.zip"):
        with zipfile.ZipFile(HERE / name) as archive:
            archive.extractall(folder)
    return folder


def floats(file):
    """The values of each float tensor, whatever it is called."""
    with h5studio.open(file) as source:
        nodes = [x for x in source.walk() if x.is_dataset and x.type.name == "float32"]
        return sorted(source.read(x.path).ravel().tolist() for x in nodes)


def without_optimizer(file, out):
    plan = convert.plan(file, out, drop_optimizer=True)
    convert.run(plan)
    return out


def faults(file):
    with h5studio.open(file) as source:
        return [x for x in check(source).findings if x.severity == "fault"]


def warnings_of(folds, out):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        h5studio.average(folds, out, force=True)
    return [str(item.message) for item in caught]


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_dropping_an_optimizer_leaves_the_weights_and_their_averages(unpacked, tmp_path, name):
    file, wanted = unpacked / f"{name}.index", floats(unpacked / f"{name}.npz")
    assert floats(without_optimizer(file, tmp_path / "out.npz")) == wanted
    assert model_of(file).parameters == 16 + 16 + 10
    convert.run(convert.plan(file, tmp_path / "all.h5"))
    assert floats(without_optimizer(tmp_path / "all.h5", tmp_path / "out.h5")) == wanted


@needs_shared
def test_weights_under_the_optimizer_are_kept_compared_and_averaged(tmp_path):
    a, b = (FAULTS / "object_checkpoints" / name for name in "ab")
    assert floats(without_optimizer(a, tmp_path / "a.npz")) == floats(f"{a}.npz")
    with h5studio.open(a) as first, h5studio.open(b) as second:
        (found,) = compare_series(first, second, tolerance=Tolerance(0, 0), weights_only=True)
    assert len(found.differences) == 6
    warnings_of([a, b], tmp_path / "mean.npz")
    with np.load(f"{a}.npz") as ours, np.load(f"{b}.npz") as theirs:
        means = sorted(((ours[key] + theirs[key]) / 2).ravel().tolist() for key in ours)
    assert floats(tmp_path / "mean.npz") == means


@needs_shared
@pytest.mark.parametrize("ending", [".npz", ".h5", ".safetensors"])
def test_shadows_survive_and_are_not_counted(tmp_path, ending):
    out = without_optimizer(FAULTS / "shadows", tmp_path / f"out{ending}")
    assert floats(out) == floats(FAULTS / "shadows/weights.npz")
    assert model_of(out).parameters == 5 * 7 + 7 + 7 * 2 + 2


def test_shadows_are_averaged(tmp_path):
    names = ("fc/kernel", "fc/kernel/ExponentialMovingAverage", "fc/kernel/Adam")
    for fold in (1, 3):
        np.savez(tmp_path / f"{fold}.npz", **dict.fromkeys(names, np.full((1, 2), fold, "f4")))
    warnings_of([tmp_path / "1.npz", tmp_path / "3.npz"], tmp_path / "mean.npz")
    assert floats(tmp_path / "mean.npz") == [[2, 2], [2, 2]]


def test_a_layer_named_like_an_optimizer_stays(tmp_path):
    file = write_v3(
        tmp_path / "a.weights.h5",
        {"layers/route_optimizer": [np.eye(2, dtype="f4")], "optimizer": [np.ones(2, "f4")]},
    )
    assert floats(without_optimizer(file, tmp_path / "b.weights.h5")) == [[1, 0, 0, 1]]


def test_a_file_is_never_left_without_weights(tmp_path):
    file = write_plain(tmp_path / "a.h5", {"optimizer/fc/kernel": np.eye(2)})
    with pytest.raises(h5studio.RefusedError, match="no weights would be left"):
        without_optimizer(file, tmp_path / "b.h5")
    assert not (tmp_path / "b.h5").exists()


def test_counters_and_buffers_are_not_parameters(tmp_path):
    buffers = {
        "embeddings.position_ids": np.arange(8)[None],
        "norm.num_batches_tracked": np.int64(9),
        "step": np.float32(9),
        "trainer.num_updates": np.array([9]),
        "dropout.seed": np.zeros(2, "u4"),
        "h.0.attn.bias": np.tri(4, dtype="f4")[None, None],
        "h.0.attn.masked_bias": np.float32(-1e4),
        "decoder.causal_mask": np.tri(4, dtype=bool),
        "padding": np.ones(3, bool),
        "decoder.mask": np.triu(np.full((4, 4), -np.inf, "f4"), 1),
        "rotary.inv_freq": np.ones(4, "f4"),
    }
    trained = {
        "h.0.attn.c_proj.weight": (4, 4),
        "h.1.attn.bias": (4,),
        "mask_token": (1, 1, 4),
        "ode.time_step": (),
    }
    np.savez(tmp_path / "a.npz", **buffers, **{k: np.ones(v, "f4") for k, v in trained.items()})
    model = model_of(tmp_path / "a.npz")
    assert {weight.path[1:] for weight in model.other} == set(buffers)
    assert model.parameters == 16 + 4 + 4 + 1


@pytest.mark.parametrize(("name", "status"), [("text.attn_mask", 0), ("text.weight", 1)])
def test_only_a_mask_may_hold_inf(cli, tmp_path, name, status):
    tensors = {"fc.weight": np.random.default_rng(0).normal(size=(4, 4))}
    np.savez(tmp_path / "a.npz", **tensors, **{name: np.triu(np.full((4, 4), -np.inf), 1)})
    assert cli("check", tmp_path / "a.npz").returncode == status


@pytest.mark.parametrize("key", ["optimizer_states/0", "optimizer_state_dict"])
def test_the_optimizer_of_a_converted_pytorch_checkpoint_is_known(tmp_path, key):
    tensors = {"state_dict/fc.weight": np.eye(2), f"{key}/state/0/exp_avg": np.eye(2)}
    model = model_of(write_plain(tmp_path / "a.h5", tensors))
    assert (model.parameters, len(model.optimizer)) == (4, 1)


@needs_shared
@pytest.mark.parametrize(
    ("kind", "place"), [("adapted", "vocabulary.txt"), ("given", "configuration")]
)
def test_vocabularies_that_differ_are_named(tmp_path, kind, place):
    def said(*folds):
        files = [FAULTS / f"vocabularies/{kind}{fold}.keras" for fold in folds]
        return [x for x in warnings_of(files, tmp_path / "mean.keras") if "vocabulary" in x]

    (warning,) = said(0, 2, 1)
    assert all(word in warning for word in ("text_vectorization", place, f"{kind}1.keras"))
    assert said(0, 2) == []


def test_a_lookup_table_is_compared_whatever_its_order(tmp_path):
    def said(words, numbers):
        for name, table in (("a", ([b"x", b"y"], [1, 2])), ("b", (words, numbers))):
            held = dict(zip(("words/table-keys", "words/table-values"), table, strict=True))
            write_plain(tmp_path / f"{name}.h5", {"fc/kernel": np.eye(2), **held})
        return warnings_of([tmp_path / "a.h5", tmp_path / "b.h5"], tmp_path / "mean.h5")

    assert said([b"y", b"x"], [2, 1]) == []
    assert "vocabulary (/words)" in said([b"y", b"x"], [1, 2])[0]


@needs_shared
def test_the_faulty_samples_fail_and_the_others_pass():
    (found,) = faults(FAULTS / "contradiction.h5")
    assert found.kind == "contradiction"
    assert "second units=10" in found.message
    assert {x.kind for x in faults(FAULTS / "blown_up.h5")} == {"diverged"}
    assert faults(SHARED / "samples/conventions/weights/tf_model-00001-of-00002.h5") == []
    for name in json.loads((FAULTS.parent / "expected.json").read_text())["models"]:
        assert faults(FAULTS.parent / name) == [], name


def test_every_kind_of_layer_passes_until_its_configuration_is_changed(unpacked, tmp_path):
    changed = set()
    for file in (x.with_suffix("") for x in sorted(unpacked.glob("*.json"))):
        assert [x for x in faults(file) if x.kind == "contradiction"] == [], file
        if file.suffix != ".h5":
            continue
        with h5py.File(file) as stored:
            text = stored.attrs["model_config"]
        for setting in ("units", "filters", "output_dim", "key_dim"):
            if f'"{setting}": ' in text:
                copy = tmp_path / "copy.h5"
                copy.write_bytes(file.read_bytes())
                with h5py.File(copy, "a") as out:
                    out.attrs["model_config"] = text.replace(f'"{setting}": ', f'"{setting}": 1')
                assert "contradiction" in {x.kind for x in faults(copy)}, (file, setting)
                changed.add(setting)
    assert len(changed) == 4


@pytest.mark.parametrize(
    ("settings", "text"),
    [({"batch_input_shape": [None, 5]}, "an input of shape"), ({"use_bias": False}, "use_bias")],
)
def test_other_contradictions(tmp_path, settings, text):
    layer = {"class_name": "Dense", "config": {"name": "fc", "units": 2, **settings}}
    config = {"class_name": "Sequential", "config": {"name": "net", "layers": [layer]}}
    (found,) = faults(write_legacy(tmp_path / "a.h5", {"fc": dense("fc", 3, 2)}, config=config))
    assert text in found.message


@pytest.mark.parametrize(
    ("scale", "units", "fails"), [(1e5, 3, True), (500, 3, False), (1e5, 1, False)]
)
def test_large_weights_fail_unless_they_may_be_honest(tmp_path, scale, units, fails):
    layers = mlp(sizes=(6, 8, units))
    layers["dense_1"]["dense_1/kernel:0"] *= scale
    assert bool(faults(write_legacy(tmp_path / "a.h5", layers))) == fails


@needs_shared
def test_an_export_pairs_with_a_checkpoint_by_the_authors_names():
    folder = SHARED / "samples/networks/faults"
    rows = pair_strictly([model_of(folder / x) for x in ("export", "object_checkpoints/a")]).rows
    assert len(rows) == 6
    for at, (exported, kept) in enumerate(rows):
        assert exported.path.startswith(f"/variables/{at}/") and f"_variables/{at}/" in kept.path
