import json
import shutil
import zipfile

import h5py
import numpy as np
import pytest
from safetensors import deserialize, safe_open

from h5studio.core.errors import Error, OutputExistsError, ReadError, RefusedError
from h5studio.formats.detect import open_source
from h5studio.ops import convert
from tests.formats.model_samples import EXPECTED, KEPT, copied, described, digest, expected, flip
from tests.hdf5.checker import losses
from tests.samples import MODELS

KERAS = KEPT / "mlp/shared_fold0.keras"


def converted(file, out, **options):
    plan = convert.plan(file, out, **options)
    assert not out.exists()
    assert convert.run(plan).outputs == (out,)
    return plan.report


def table(report, title):
    return next((dict(item.rows) for item in report.tables if item.title == title), {})


@pytest.mark.parametrize("name", EXPECTED)
def test_every_format_to_hdf5_as_h5py_reads_it(name, tmp_path):
    renamed = table(converted(KEPT / name, tmp_path / "a.h5"), "Renamed")
    with h5py.File(tmp_path / "a.h5") as file:
        for tensor, (shape, dtype, hashed) in expected(name).items():
            dataset = file[renamed.get(f"/{tensor}", tensor)]
            values = dataset[()]
            assert (list(dataset.shape), digest(values)) == (shape, hashed)
            assert dtype in ("string", dataset.attrs.get("dtype", dataset.dtype.name))
            assert dataset.attrs.get("stored_name", tensor) == tensor


@pytest.mark.parametrize("name", EXPECTED)
def test_every_format_to_safetensors_as_its_library_reads_it(name, tmp_path):
    report = converted(KEPT / name, tmp_path / "a.safetensors")
    found = {
        key: (entry["shape"], digest(bytes(entry["data"])))
        for key, entry in deserialize((tmp_path / "a.safetensors").read_bytes())
    }
    texts = {key for key, (_, dtype, _) in expected(name).items() if dtype == "string"}
    assert found == {key: (s, h) for key, (s, _, h) in expected(name).items() if key not in texts}
    assert {path[1:] for path in table(report, "Left out")} == texts


@pytest.mark.parametrize("name", EXPECTED)
def test_every_format_to_npz_as_numpy_reads_it(name, tmp_path):
    report = converted(KEPT / name, tmp_path / "a.npz")
    with np.load(tmp_path / "a.npz") as arrays:
        for tensor, (shape, dtype, hashed) in expected(name).items():
            if f"/{tensor}" in table(report, "Left out"):
                assert dtype == "string"
                continue
            values = arrays[tensor]
            if dtype == "bfloat16":
                assert "widened" in table(report, "Changed")[f"/{tensor}"]
                values = (values.view("u4") >> 16).astype("u2")
            values = values.astype(object) if dtype == "string" else values
            assert (list(values.shape), digest(values)) == (shape, hashed)


def test_numpy_types_reach_hdf5(tmp_path):
    records = np.array([("é", 1.5, ("ab", "c"))], [("word", "U1"), ("x", ">f4"), ("two", "U2", 2)])
    when = np.array(["2020-01-02"], "M8[D]")
    np.savez(tmp_path / "a.npz", records=records, when=when, word="naïve", objects=np.array([{}]))
    report = converted(tmp_path / "a.npz", tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5") as file:
        assert file["word"].asstr()[()] == "naïve"
        assert file["records"]["word"][0].decode() == "é"
        assert file["records"]["two"].tolist() == [[b"ab", b"c"]]
        assert file["when"][:] == when
    assert "/objects" in report.warnings[0]


def test_it_says_what_the_target_cannot_hold(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["g/x"] = [1.0]
        file["g"].attrs["units"] = "m"
        file.attrs["author"] = "Zoë"
        file["alias"], file["broken"] = h5py.SoftLink("/g/x"), h5py.SoftLink("/gone")
        file["words"], file["null"], file["__metadata__"] = ["a", "bc"], h5py.Empty("f4"), 1
        file["../../up"] = 2
    report = converted(tmp_path / "a.h5", tmp_path / "a.safetensors")
    assert set(table(report, "Left out")) == {"/broken", "/words", "/null"}
    assert "3 objects" in report.warnings[0]
    assert "1 attribute: units" in report.notes[-1]
    with safe_open(tmp_path / "a.safetensors", "np") as written:
        assert set(written.keys()) == {"g/x", "alias", "__metadata___", "../../up"}
        assert written.metadata() == {"author": "Zoë"}
    converted(tmp_path / "a.h5", tmp_path / "a.npz")
    with np.load(tmp_path / "a.npz") as arrays:
        assert arrays["words"].tolist() == [b"a", b"bc"]
        assert arrays["_/_/up"] == 2


def test_hdf5_to_hdf5_loses_only_the_optimizer_and_frees_its_space(tmp_path):
    source, out = tmp_path / "a.weights.h5", tmp_path / "b.weights.h5"
    with zipfile.ZipFile(KERAS) as archive:
        source.write_bytes(archive.read("model.weights.h5"))
    with h5py.File(source, "r+") as file:
        file["optimizer/vars/99"] = np.ones(1 << 17)
    report = converted(source, out, drop_optimizer=True)
    assert len(table(report, "Dropped")) == 15
    assert losses(source, out, ignore=("/optimizer",)) == []
    assert out.stat().st_size < source.stat().st_size - (1 << 20)


@pytest.mark.parametrize(
    ("name", "kept"),
    [
        ("tf1", {"global_step", "hidden/bias", "hidden/kernel", "out/kernel"}),
        (
            "mlp/shared_fold0.keras",
            {f"layers/dense{n}/vars/{i}" for n in ("", "_1", "_2") for i in "01"},
        ),
    ],
)
def test_dropping_the_optimizer_of_other_formats(name, kept, tmp_path):
    converted(KEPT / name, tmp_path / "a.npz", drop_optimizer=True)
    with np.load(tmp_path / "a.npz") as arrays:
        assert set(arrays) == kept


def test_a_keras_model_keeps_its_other_members(tmp_path):
    source = shutil.copy(KERAS, tmp_path / "a.keras")
    with zipfile.ZipFile(source, "a") as archive:
        archive.writestr("assets/words.txt", "cat")
    converted(source, tmp_path / "b.keras", drop_optimizer=True)
    with zipfile.ZipFile(source) as before, zipfile.ZipFile(tmp_path / "b.keras") as after:
        assert after.namelist() == before.namelist()
        assert after.read("config.json") == before.read("config.json")
    with open_source(tmp_path / "b.keras") as model:
        assert len(described(model)) == 6
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.keras", "b.keras"]
    assert "assets/words.txt" in "".join(converted(source, tmp_path / "c.weights.h5").notes)


def test_keras_weights_need_the_right_name_and_keep_their_configuration(tmp_path):
    assert "Name it a.weights.h5" in converted(KERAS, tmp_path / "a.h5").warnings[0]
    assert not converted(KERAS, tmp_path / "a.weights.h5").warnings
    with h5py.File(tmp_path / "a.weights.h5") as file:
        assert json.loads(file.attrs["model_config"])["class_name"] == "Sequential"


def test_a_plain_graph_is_not_passed_off_as_weights(tmp_path):
    report = convert.plan(KEPT / "graphdef/plain.pb", tmp_path / "a.h5").report
    assert "trained weights are not in this file" in report.warnings[0]


@pytest.mark.parametrize(
    ("out", "error", "words"),
    [
        ("a.txt", RefusedError, "which format"),
        ("a.keras", RefusedError, "configuration"),
        ("there.npz", OutputExistsError, "force=True"),
    ],
)
def test_bad_outputs_are_refused(out, error, words, tmp_path):
    (tmp_path / "there.npz").write_text("mine")
    with pytest.raises(error, match=words):
        convert.plan(KEPT / "tf1", tmp_path / out)


@pytest.mark.parametrize("out", ["a.h5", "a.safetensors", "a.npz"])
def test_damaged_or_missing_data_writes_nothing(out, tmp_path):
    folder, index = copied("tf1", tmp_path), copied("variants/mlp_sharded.weights.json", tmp_path)
    flip(folder / "model.ckpt.data-00000-of-00001", 1000)
    (index.parent / "mlp_sharded_00002.weights.h5").unlink()
    model = shutil.copy(KERAS, folder / "a.keras")
    flip(model, model.read_bytes().index(open_source(KERAS).read("/layers/dense/vars/0").tobytes()))
    for source, words in (
        (folder, "checksum"),
        (index, "00002.weights.h5 is missing"),
        (model, "checksum"),
    ):
        with pytest.raises(ReadError, match=words):
            convert.run(convert.plan(source, tmp_path / "out" / out))
        assert not (tmp_path / "out").exists()


def test_a_newer_checkpoint_is_not_converted_in_place_of_the_planned_one(tmp_path):
    folder = copied("tf1", tmp_path)
    plan = convert.plan(folder, tmp_path / "a.h5")
    (folder / "checkpoint").write_text(f'model_checkpoint_path: "{KEPT / "tf2/ckpt-1"}"')
    with pytest.raises(ReadError, match="changed"):
        convert.run(plan)


def test_awkward_files_convert_or_are_refused_clearly(awkward, tmp_path):
    done = 0
    for file in sorted(awkward.glob("*.h5")):
        if file.stem in ("deep_and_wide", "sparse_fill"):
            continue
        try:
            convert.run(plan := convert.plan(file, tmp_path / "a.npz", force=True))
        except Error as error:
            assert error.file and error.explanation
            continue
        with np.load(tmp_path / "a.npz") as arrays, h5py.File(file) as original:
            for name in arrays:
                if f"/{name}" not in {
                    *table(plan.report, "Changed"),
                    *table(plan.report, "Renamed").values(),
                }:
                    np.testing.assert_array_equal(arrays[name], original[name][()], name)
                    done += 1
    assert done > 80


@pytest.mark.optin
def test_real_keras_loads_the_results(keras_scores, tmp_path):
    outputs = [tmp_path / name for name in ("a.weights.h5", "b.weights.h5", "c.keras", "d.h5")]
    converted(KERAS, outputs[0], drop_optimizer=True)
    converted(KEPT / "variants/mlp_sharded.weights.json", outputs[1])
    converted(KERAS, outputs[2], drop_optimizer=True)
    converted(MODELS / "mlp/shared_fold0_full.h5", outputs[3], drop_optimizer=True)
    assert keras_scores("mlp", *outputs[:2]) == [0.936, 0.938]
    assert keras_scores("mlp", outputs[2], whole_model=True) == [0.936]
    assert keras_scores("mlp", outputs[3], keras=2, whole_model=True) == [0.938]
