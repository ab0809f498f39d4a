import math
import shutil

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from h5studio.analysis.diff.comparing import EXACT, compare_series
from h5studio.analysis.diff.records import Drift, Tolerance
from h5studio.core.errors import RefusedError
from h5studio.formats.detect import open_source
from tests.models.model_files import as_v3, mlp, sequential, write_legacy, write_plain, write_v3
from tests.samples import MODELS, needs_shared, public_files


def compared(a, b, tolerance=EXACT, **options):
    with open_source(a) as first, open_source(b) as second:
        return compare_series(first, second, tolerance=tolerance, **options)[0]


def kinds(a, b, *args, **options):
    return [(item.path, item.kind) for item in compared(a, b, *args, **options).differences]


def change_of(folder, a, b, *args):
    files = write_plain(folder / "a.h5", {"x": a}), write_plain(folder / "b.h5", {"x": b})
    return compared(*files, *args).changes[0]


@pytest.mark.parametrize("chunks", [(None, None), ((700, 9), None), ((50, 900), (700, 64))])
def test_the_figures_are_numpys(tmp_path, chunks):
    random = np.random.default_rng(0)
    a = random.normal(size=(700, 900)).astype("f4")
    b = a.copy()
    b[400:, 3::7] += random.normal(size=b[400:, 3::7].shape)
    b[399, 899] += 1
    files = [
        write_plain(tmp_path / f"{number}.h5", {"x": values}, chunks=chunks[number])
        for number, values in enumerate((a, b))
    ]
    (change,) = compared(*files).changes
    a, b = a.astype("f8"), b.astype("f8")
    norm = np.linalg.norm
    assert (change.differing, change.first) == (np.count_nonzero(a != b), (399, 899))
    assert change.relative == pytest.approx(norm(b - a) / norm(a), rel=1e-12)
    assert change.cosine == pytest.approx((a * b).sum() / norm(a) / norm(b), rel=1e-12)
    assert change.largest == np.abs(b - a).max() == abs(b - a)[change.largest_at]


def test_nan_equals_nan_and_nothing_else(tmp_path):
    a = np.array([np.nan, np.inf, 0.0, 1.0, np.inf, 2.0])
    same = np.array([-np.nan, np.inf, -0.0, 1.0, np.inf, 2.0])
    assert not change_of(tmp_path, a, same).differing
    other = np.array([np.nan, -np.inf, 0.0, np.nan, 5.0, 2.0])
    change = change_of(tmp_path, a, other, Tolerance(1e300, 1e300))
    assert (change.differing, change.nonfinite, change.first) == (3, 3, (1,))
    assert change.relative == change.largest == math.inf


@given(st.integers(-(2**63), 2**63 - 1), st.integers(-3, 3))
def test_wide_integers_are_exact(tmp_path, number, step):
    other = number + step
    if other >= -(2**63):
        b = np.array([other], "u8" if other >= 0 else "i8")
        assert change_of(tmp_path, np.array([number], "i8"), b).largest == abs(step)
    rounded = change_of(tmp_path, np.array([number], "i8"), np.array([float(number)]))
    assert rounded.differing == (int(float(number)) != number)


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_extreme_magnitudes_keep_their_figures(tmp_path, scale):
    change = change_of(tmp_path, np.array([3, 4]) * scale, np.array([4, 3]) * scale)
    assert (change.relative, change.cosine) == pytest.approx((2**0.5 / 5, 24 / 25))


def test_tolerances_are_absolute_plus_relative_to_the_first(tmp_path):
    a, b = np.array([0.0, 100.0]), np.array([0.5, 102.0])
    tolerances = [(0, 0), (0.5, 0), (0, 0.02), (0.5, 0.015), (2, 0)]
    counts = [change_of(tmp_path, a, b, Tolerance(*pair)).differing for pair in tolerances]
    assert counts == [2, 1, 1, 0, 0]
    with pytest.raises(RefusedError):
        Tolerance(math.nan)


def test_every_kind_of_structural_change(tmp_path):
    table = np.array([(1, np.nan, b"a")], "i4, f4, S1")
    kept = {"table": table, "text": ["a", "b"], "reshaped": np.zeros(4), "retyped": np.ones(2)}
    kept |= {"removed": 1, "replaced": 1, "shared": [1], "twin": [1], "words": [1]}
    a = write_plain(tmp_path / "a.h5", kept)
    with h5py.File(a, "r+") as out:
        out["link"] = h5py.SoftLink("/text")
        out.attrs.update(gone=1, value=1, type=np.int32(1), same=np.nan)
    b = shutil.copy(a, tmp_path / "b.h5")
    with h5py.File(b, "r+") as out:
        for name in ("removed", "replaced", "reshaped", "retyped", "link", "twin", "words"):
            del out[name]
        out["text"][1] = "c"
        out.update(reshaped=np.zeros((2, 2)), retyped=np.ones(2, "f2"), words=["1"])
        out.update(link=h5py.SoftLink("/table"), twin=out["shared"])
        out.create_group("replaced")
        out.create_group("added")
        del out.attrs["gone"]
        out.attrs.update(new=1, value=2, type=np.int64(1))
    assert sorted(kinds(a, b)) == [
        ("/", "attribute-added"),
        ("/", "attribute-changed"),
        ("/", "attribute-changed"),
        ("/", "attribute-removed"),
        ("/added", "added"),
        ("/link", "link"),
        ("/removed", "removed"),
        ("/replaced", "replaced"),
        ("/reshaped", "reshaped"),
        ("/retyped", "retyped"),
        ("/text", "values"),
        ("/twin", "link"),
        ("/words", "not-compared"),
        ("/words", "retyped"),
    ]


def test_what_cannot_be_read_is_never_equal(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as out:
        options = {"compression": 31999, "allow_unknown_filter": True}
        out.create_dataset("packed", (4,), "f4", **options).id.write_direct_chunk((0,), b"1234")
        layout = h5py.VirtualLayout((4,), "f4")
        layout[:] = h5py.VirtualSource("absent.h5", "x", (4,))
        out.create_virtual_dataset("virtual", layout)
    result = kinds(tmp_path / "a.h5", shutil.copy(tmp_path / "a.h5", tmp_path / "b.h5"))
    assert result == [("/packed", "not-compared"), ("/virtual", "not-compared")]


@pytest.mark.parametrize("fill", [0, 2])
def test_sparse_datasets_are_compared_without_reading_the_gaps(tmp_path, fill):
    shape = (10**7, 10**6)
    with h5py.File(tmp_path / "a.h5", "w") as a, h5py.File(tmp_path / "b.h5", "w") as b:
        ours = a.create_dataset("x", shape, "f4", chunks=(10, 10))
        theirs = b.create_dataset("x", shape, "f4", chunks=(7, 7), fillvalue=fill)
        ours[5, 5] = theirs[5, 5] = 1
        ours[900, 0] = 3
        theirs[8_000_000, 77] = 4
    (change,) = compared(tmp_path / "a.h5", tmp_path / "b.h5").changes
    assert change.differing == (10**13 - 1 if fill else 2)
    assert (change.largest, change.largest_at) == (4, (8_000_000, 77))


def test_drifting_names_are_no_difference(tmp_path):
    def fold(name, first):
        layers = mlp(first)
        slots = {f"Adam/{layer}/m:0": np.full(2, n, "f4") for n, layer in enumerate(layers)}
        return write_legacy(tmp_path / name, layers, config=sequential(layers), optimizer=slots)

    a, b = fold("a.h5", 0), fold("b.h5", 1)
    assert kinds(a, b) == []
    with h5py.File(b, "r+") as out:
        out["model_weights/dense_2/dense_2/bias:0"][0] += 0.001
        out["model_weights/dense_3/dense_3/kernel:0"][...] *= -1
        out["model_weights/dense_1"].attrs["note"] = 1
        out["extra"] = 1
    assert kinds(a, b) == [
        ("/model_weights/dense_2/dense_2/kernel:0", "values"),
        ("/model_weights/dense_1/dense_1/bias:0", "values"),
        ("/model_weights/dense", "attribute-added"),
        ("/extra", "added"),
    ]


def test_across_layouts_only_tensors_count(tmp_path):
    a = write_legacy(tmp_path / "a.h5", mlp())
    result = compared(a, write_v3(tmp_path / "b.weights.h5", as_v3(mlp())))
    assert result.headline == "No differences in the tensors (8 tensors compared)"
    halved = {path: [x.astype("f2") for x in arrays] for path, arrays in as_v3(mlp()).items()}
    b = write_v3(tmp_path / "c.weights.h5", halved | {"optimizer": [1]})
    assert {kind for _, kind in kinds(a, b, Tolerance(1e-3))} == {"retyped", "added"}
    assert kinds(a, b, Tolerance(1e-3), weights_only=True) == []


def test_drift_is_each_layers_distance_from_the_first(tmp_path):
    def scaled(factor):
        layers = mlp(sizes=(3, 4, 2))
        layers["dense_1"] = {name: x * factor for name, x in layers["dense_1"].items()}
        return open_source(write_legacy(tmp_path / f"{factor}.h5", layers))

    with scaled(1) as first, scaled(1.5) as second, scaled(3) as third:
        drift = Drift.of(compare_series(first, second, third))
    assert drift.layers == ("dense", "dense_1")
    assert drift.amounts == ((0, 0), pytest.approx((0.5, 2)))


def test_awkward_files_equal_their_copies(awkward, tmp_path):
    copies = shutil.copytree(awkward, tmp_path / "copies")
    for file in sorted(awkward.glob("*.h5")):
        expected = {"not-compared"} if file.stem in ("unknown_filter", "virtual") else set()
        assert {kind for _, kind in kinds(file, copies / file.name)} == expected, file


@needs_shared
def test_public_files_equal_themselves_as_far_as_they_can_be_read():
    for file in (file for file in public_files() if file.stat().st_size < 30_000):
        assert {kind for _, kind in kinds(file, file)} <= {"not-compared"}, file


@needs_shared
@pytest.mark.parametrize("ending", ["h5", "safetensors"])
def test_a_converted_checkpoint_equals_its_original(cli, tmp_path, ending):
    assert cli("convert", MODELS / "tf1", "-o", tmp_path / f"m.{ending}").returncode == 0
    assert kinds(MODELS / "tf1", tmp_path / f"m.{ending}") == []


@needs_shared
def test_real_folds_differ_only_in_value():
    found = kinds(MODELS / "cnn/shared_fold0_full.h5", MODELS / "cnn/shared_fold2_full.h5")
    assert {kind for _, kind in found} == {"values"}
    assert kinds(MODELS / "cnn/shared_fold0.h5", MODELS / "variants/cnn_frozen_block.h5") == []


def test_user_blocks_are_compared(tmp_path):
    def with_block(name, size, text):
        h5py.File(tmp_path / name, "w", userblock_size=size).close()
        with open(tmp_path / name, "r+b") as stream:
            stream.write(text)
        return tmp_path / name

    first = with_block("a.h5", 512, b"one")
    assert kinds(first, with_block("b.h5", 512, b"one")) == []
    assert kinds(first, with_block("c.h5", 512, b"two")) == [("/", "user-block")]
    assert kinds(first, with_block("d.h5", 0, b"")) == [("/", "user-block")]


def test_scattered_regions_with_equal_bounds_differ(tmp_path):
    def with_region(name, moved):
        with h5py.File(tmp_path / name, "w") as out:
            mask = np.isin(np.arange(99), [*range(0, 40, 2), moved, 98])
            out["x"] = np.arange(99)
            out.create_dataset("r", data=[out["x"].regionref[mask]], dtype=h5py.regionref_dtype)
        return tmp_path / name

    first = with_region("a.h5", 50)
    assert kinds(first, with_region("b.h5", 50)) == []
    assert kinds(first, with_region("c.h5", 51)) == [("/r", "values")]


def test_copies_of_a_shared_layer_do_not_shift_the_pairing(tmp_path):
    shared, head, other = mlp(sizes=(4, 4, 4, 4)).values()
    older = write_legacy(tmp_path / "a.h5", {"a": shared | head, "b": shared | other})
    newer = write_v3(tmp_path / "b.weights.h5", as_v3({1: shared, 2: head, 3: other}))
    for comparison in (compared(older, newer), compared(newer, older)):
        assert [change.differing for change in comparison.changes] == [0] * 8
        assert not comparison.structure
