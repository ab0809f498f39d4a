import h5py
import numpy as np
import pytest

import h5studio
from h5studio.ops import merge
from h5studio.ops.merging.records import Case, Choices, Undecided
from tests.hdf5.checker import losses
from tests.ops.scripted import copy_groups, scripted_pieces
from tests.samples import DEMO, MODELS, PUBLIC, needs_shared

MODEL = DEMO / "shared_fold1.h5"


def keras_file(file, layers):
    with h5py.File(file, "w") as h5:
        h5.attrs.update(layer_names=list(layers), backend="tensorflow", keras_version="2.4.0")
        for name, shape in layers.items():
            weights = {f"{name}/kernel:0": np.ones(shape, "f4")} if shape else {}
            group = h5.create_group(name)
            group.update(weights)
            group.attrs["weight_names"] = list(weights)
    return file


def weighted_order(file):
    with h5py.File(file) as h5:
        names = [n.decode() if isinstance(n, bytes) else n for n in h5.attrs["layer_names"]]
        return [name for name in names if len(h5[name].attrs["weight_names"])]


@pytest.mark.parametrize("passes", [1, 2, 3])
def test_any_number_of_passes_is_undone(tmp_path, passes):
    files = scripted_pieces(MODEL, tmp_path)
    for number in range(1, passes):
        files = [copy_groups(files, tmp_path / f"combined{number}.h5")]
    plan = merge.plan(files, tmp_path / "out.h5", Choices(like=MODEL))
    assert plan.details.case is Case.REPAIR and not plan.report.warnings
    assert losses(MODEL, merge.run(plan).outputs[0]) == []


def test_a_like_file_whose_numbers_drift_is_matched_by_rank(tmp_path):
    own = {"input_2": (), "dense_10": (4, 4), "dense_9": (4, 4), "dense_11": (4, 2)}
    like = {"input": (), "dense_9": (4, 4), "dense_8": (4, 4), "dense_10": (4, 2)}
    pieces = scripted_pieces(keras_file(tmp_path / "own.h5", own), tmp_path)
    out = h5studio.merge(pieces, tmp_path / "out.h5", like=keras_file(tmp_path / "like.h5", like))
    assert weighted_order(out) == ["dense_10", "dense_9", "dense_11"]
    with h5py.File(out) as h5:
        assert h5.attrs["keras_version"] == "2.4.0"


def test_a_like_file_of_another_architecture_or_a_missing_piece_is_refused(tmp_path):
    own = keras_file(tmp_path / "own.h5", {"first": (3, 4), "second": (4, 2)})
    pieces = scripted_pieces(own, tmp_path)
    other = keras_file(tmp_path / "other.h5", {"first": (3, 5), "second": (5, 2)})
    with pytest.raises(h5studio.RefusedError, match=r"3 × 5.* does not match .*3 × 4"):
        h5studio.merge(pieces, tmp_path / "out.h5", like=other)
    with pytest.raises(h5studio.RefusedError, match="nothing to match its second"):
        h5studio.merge(pieces[:1], tmp_path / "out.h5", like=own)
    with pytest.raises(h5studio.WriteError, match="replace an input"):
        h5studio.merge(pieces, own, like=own, force=True)


def test_the_order_is_never_guessed_silently(tmp_path, cli):
    layers = {"z": (3, 5), "pool": (), "a": (5, 7), "m": (7, 2)}
    pieces, out = (
        scripted_pieces(keras_file(tmp_path / "m.h5", layers), tmp_path),
        tmp_path / "o.h5",
    )
    done = cli("merge", *pieces, "-o", out)
    assert done.returncode == 2 and "--accept-order" in done.stderr and not out.exists()
    assert [line.split()[0] for line in done.stdout.splitlines() if "kernel" in line] == list("zam")
    done = cli("merge", *pieces, "-o", out, "--accept-order")
    assert done.returncode == 0 and done.stderr.startswith("warning:")
    assert weighted_order(out) == ["z", "a", "m"]
    h5studio.merge(pieces, out, layer_order=["m", "pool", "z", "a"], force=True)
    assert weighted_order(out) == ["m", "z", "a"]
    for order in (["z", "a"], ["z", "a", "m", "m"], ["z", "a", "m", "q"]):
        with pytest.raises(h5studio.RefusedError, match="in the layer order"):
            h5studio.merge(pieces, out, layer_order=order, force=True)


def test_layers_that_the_kept_list_leaves_out_draw_a_warning(tmp_path):
    base = keras_file(tmp_path / "base.h5", {"conv": (3, 3, 1, 4)})
    head = keras_file(tmp_path / "head.h5", {"dense": (4, 2)})
    for side, lost in (("first", "dense"), ("last", "conv")):
        with pytest.warns(h5studio.ResultWarning, match=f"leaves out {lost},"):
            h5studio.merge([base, head], tmp_path / f"{side}.h5", on_conflict=side)


def test_names_with_slashes_and_long_lists(tmp_path):
    layers = {f"block{at // 2}/{'n' * 4000}{at}": (at + 1, at + 2) for at in range(20)}
    pieces = scripted_pieces(keras_file(tmp_path / "m.h5", layers), tmp_path)
    with h5py.File(h5studio.merge(pieces, tmp_path / "o.h5", layer_order=list(layers))) as h5:
        names = [*h5.attrs["layer_names0"], *h5.attrs["layer_names1"]]
        assert [name.decode() for name in names] == list(layers)
        assert all(f"{name}/{name}/kernel:0" in h5 for name in layers)


def test_what_keras_itself_nests_is_left_alone(tmp_path):
    files = [tmp_path / "a.h5", tmp_path / "b.h5"]
    for file, name in zip(files, ("dense", "dense_1"), strict=True):
        with h5py.File(file, "w") as h5:
            h5[f"{name}/{name}/kernel:0"] = np.ones((2, 2))
    assert merge.plan(files).details.case is Case.UNION
    for file, name in zip(files, ("dense", "dense_1"), strict=True):
        with h5py.File(file, "r+") as h5:
            h5[name].attrs["weight_names"] = [f"{name}/kernel:0"]
    with h5py.File(h5studio.merge(files, tmp_path / "o.h5", layer_order="dense_1,dense")) as h5:
        assert h5["dense/dense/kernel:0"].shape == (2, 2)


def test_plain_files_are_repaired_only_where_everything_is_nested(tmp_path):
    with h5py.File(tmp_path / "plain.h5", "w") as h5:
        h5.update({"images/images/x": [1], "labels": [2], "meta/y": [3]})
    pieces = scripted_pieces(tmp_path / "plain.h5", tmp_path)
    with pytest.warns(h5studio.ResultWarning, match="/images/images becomes /images"):
        assert losses(tmp_path / "plain.h5", h5studio.merge(pieces, tmp_path / "a.h5")) == []
    assert not merge.plan(pieces, tmp_path / "z.h5", Choices(case=Case.REPAIR)).report.warnings
    with h5py.File(h5studio.merge(pieces, tmp_path / "b.h5", case="union")) as h5:
        assert h5["labels/labels"][0] == 2
    with pytest.raises(h5studio.RefusedError, match="needs no repair"):
        merge.plan([tmp_path / "plain.h5"])


@needs_shared
@pytest.mark.parametrize(
    "name", ["shared_fold1.h5", "shared_fold1_full.h5", "shared_fold1.weights.h5"]
)
def test_real_layouts_are_repaired_without_loss(tmp_path, name):
    model = MODELS / "cnn" / name
    plan = merge.plan(scripted_pieces(model, tmp_path, 3), None, Choices(like=model))
    assert not plan.report.warnings
    assert losses(model, merge.run(plan).outputs[0]) == []


@needs_shared
def test_a_whole_model_keeps_its_order_but_loses_its_configuration(tmp_path):
    plan = merge.plan(scripted_pieces(MODELS / "cnn" / "shared_fold0_full.h5", tmp_path))
    assert "load_model will not" in plan.report.warnings[0]


@needs_shared
@pytest.mark.parametrize("architecture", ["mlp", "tiny"])
def test_the_proposal_is_right_for_chains(tmp_path, architecture):
    model = MODELS / architecture / "shared_fold2.h5"
    with pytest.raises(Undecided) as raised:
        merge.plan(scripted_pieces(model, tmp_path))
    assert [name for name, _ in raised.value.findings.layers] == weighted_order(model)


@needs_shared
def test_no_sound_model_is_taken_for_damaged():
    sound = [*MODELS.glob("*/shared_fold0*.h5"), *MODELS.glob("variants/*.h5")]
    for file in [*sound, *PUBLIC.glob("keras-*/*")]:
        with pytest.raises(h5studio.RefusedError, match="needs no repair"):
            merge.plan([file])


@needs_shared
@pytest.mark.optin
@pytest.mark.parametrize("keras", [2, 3])
def test_real_keras_loads_merged_and_repaired_files(tmp_path, keras_scores, keras):
    model, whole = MODELS / "cnn" / "shared_fold1.h5", MODELS / "cnn" / "shared_fold1_full.h5"
    pieces = scripted_pieces(model, tmp_path, 3)
    combined = copy_groups(pieces, tmp_path / "combined.h5")
    outputs = [
        h5studio.merge(h5studio.split(model, parts=3, out_dir=tmp_path), tmp_path / "parts.h5"),
        h5studio.merge(pieces, tmp_path / "like.h5", like=MODELS / "cnn" / "shared_fold2.h5"),
        h5studio.merge(combined, tmp_path / "one.h5", like=MODELS / "cnn" / "shared_fold0_full.h5"),
        h5studio.merge(pieces, tmp_path / "order.h5", layer_order=weighted_order(model)),
    ]
    pieces = scripted_pieces(whole, tmp_path)
    with pytest.warns(h5studio.ResultWarning):
        outputs.append(h5studio.merge(pieces, tmp_path / "bare.h5"))
    original, *scores = keras_scores("cnn", model, *outputs, keras=keras)
    assert original > 0.98 and scores == [original] * len(outputs)
    if keras == 2:
        out = h5studio.merge(
            pieces, tmp_path / "w.h5", like=whole.with_name("shared_fold0_full.h5")
        )
        assert keras_scores("cnn", out, keras=2, whole_model=True) == [original]
