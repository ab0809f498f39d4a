import json
import zipfile

import h5py
import numpy as np
import pytest

from h5studio.analysis.checking import check
from h5studio.formats.detect import open_source
from h5studio.formats.keras import archive as keras_archive
from tests.models.model_files import (
    as_v3,
    batch_norm,
    bury,
    dense,
    mlp,
    model_of,
    sequential,
    write_legacy,
    write_plain,
    write_v3,
)
from tests.samples import MODELS, PUBLIC, needs_shared, public_files

KERNEL = "/dense/dense/kernel:0"
VARIANCE = "/norm/norm/moving_variance:0"


def health(file):
    with open_source(file) as source:
        return check(source)


def found(file):
    findings = health(file).findings
    assert all(finding.meaning and finding.advice for finding in findings)
    return [(finding.path, finding.kind, finding.position) for finding in findings]


@pytest.fixture
def model(tmp_path):
    layers = {"dense": dense("dense", 40, 30), "norm": batch_norm("norm", 30)}
    return write_legacy(tmp_path / "model.h5", layers)


def plant(file, path, where, value):
    with h5py.File(file, "r+") as out:
        out[path][where] = value


def test_a_sound_model_has_no_findings(model):
    result = health(model)
    assert result.findings == ()
    assert result.headline == "No faults in 6 datasets (1,350 values)"


@pytest.mark.parametrize(
    ("path", "where", "value", "expected", "faults"),
    [
        (KERNEL, np.s_[7:9, 11], np.nan, [("nan", (7, 11))], 1),
        (KERNEL, np.s_[39, 29], -np.inf, [("inf", (39, 29))], 1),
        (KERNEL, ..., 0, [("all-zero", None)], 1),
        (KERNEL, ..., 0.5, [("constant", None)], 1),
        (KERNEL, np.s_[:, 4], 0, [("dead-units", (0, 4))], 0),
        (KERNEL, np.s_[:, 4], 1e-30, [("dead-units", (0, 4))], 0),
        (KERNEL, np.s_[:, 3:6:2], np.linspace(0, 1, 40)[:, None], [("duplicate-units", (0, 5))], 0),
        (KERNEL, np.s_[3, 2], -40, [("outlier", (3, 2))], 0),
        (KERNEL, np.s_[3, 2], 7e4, [("outlier", (3, 2)), ("float16-overflow", (3, 2))], 1),
        (VARIANCE, 17, -0.01, [("negative-variance", (17,))], 1),
        (VARIANCE, ..., 65519, [], 0),
        (VARIANCE, ..., 65520, [("float16-overflow", (0,))], 0),
        ("/dense/dense/bias:0", ..., 0, [], 0),
    ],
)
def test_a_planted_fault_is_found_where_it_is(model, path, where, value, expected, faults):
    plant(model, path, where, value)
    assert found(model) == [(path, kind, position) for kind, position in expected]
    assert health(model).faults == faults


@pytest.mark.parametrize("dtype", ["f2", ">f4", "f8"])
@pytest.mark.parametrize("chunks", [None, (3, 3, 100, 50)])
def test_units_and_positions_hold_across_blocks(tmp_path, dtype, chunks):
    kernel = np.random.default_rng(0).normal(size=(3, 3, 300, 250)).astype(dtype)
    kernel[..., 249] = kernel[..., 2]
    kernel[..., 100] = -kernel[..., 3]
    kernel[..., 77] = 0
    kernel[2, 0, 0, 0] = kernel[0, 1, 299, 200] = np.nan
    file = write_plain(tmp_path / "m.h5", {"conv/kernel": kernel}, chunks=chunks)
    assert [(kind, position) for _, kind, position in found(file)] == [
        ("nan", (0, 1, 299, 200)),
        ("dead-units", (0, 0, 0, 77)),
        ("duplicate-units", (0, 0, 0, 249)),
    ]
    assert [finding.count for finding in health(file).findings] == [2, 1, 1]


def test_pytorch_units_are_rows_and_padding_is_no_fault(tmp_path):
    weight = np.random.default_rng(0).normal(size=(9, 8))
    weight[5] = 0
    np.savez(tmp_path / "m.npz", **{"fc.weight": weight, "embed.weight": weight})
    assert found(tmp_path / "m.npz") == [("/fc.weight", "dead-units", (5, 0))]


def test_nan_is_found_inside_any_type(tmp_path):
    table = np.zeros(4, [("id", "i4"), ("place", "f4", (2,))])
    table["place"][2, 1] = np.nan
    datasets = {"table": table, "complex": [0, complex(0, np.inf)], "zeros": np.zeros((3, 3))}
    file = write_plain(tmp_path / "d.h5", datasets | {"scalar": np.nan, "text": ["nan"]})
    with h5py.File(file, "r+") as out:
        out.create_dataset("ragged", (2,), h5py.vlen_dtype("f4"))[1] = [1, np.nan]
    assert found(file) == [
        ("/complex", "inf", (1,)),
        ("/ragged", "nan", (1,)),
        ("/scalar", "nan", ()),
        ("/table", "nan", (2,)),
    ]


def test_a_sparse_dataset_is_not_read_in_full(tmp_path):
    with h5py.File(tmp_path / "d.h5", "w") as out:
        shape = (10**7, 10**6)
        out.create_dataset("a", shape, "f4", chunks=(10, 10))[9_999_999, 5] = np.inf
        out.create_dataset("b", shape, "f4", chunks=(10, 10), fillvalue=np.nan)[0, :20] = 1
    assert found(tmp_path / "d.h5") == [("/a", "inf", (9_999_999, 5)), ("/b", "nan", (0, 20))]
    assert health(tmp_path / "d.h5").findings[1].count == 10**13 - 20


def test_damaged_data_is_a_fault_and_the_check_goes_on(tmp_path):
    datasets = {"a": np.arange(500), "b": np.array([np.nan])}
    file = write_plain(tmp_path / "d.h5", datasets, fletcher32=True)
    with h5py.File(file, "r+") as out:
        out["gone"] = h5py.SoftLink("/nowhere")
        offset = out["a"].id.get_chunk_info(0).byte_offset
    with file.open("r+b") as raw:
        raw.seek(offset + 9)
        raw.write(b"\xff")
    assert [kind for _, kind, _ in found(file)] == ["unreadable", "nan", "broken-link"]


def test_what_keeps_keras_from_loading(model, tmp_path):
    assert [(path, kind) for path, kind, _ in found(bury(model, tmp_path / "b.h5"))] == [
        ("/", "lost-attributes"),
        ("/dense", "doubled-group"),
    ]
    assert all(finding.is_repairable for finding in health(tmp_path / "b.h5").findings)
    with h5py.File(model, "r+") as out:
        del out[KERNEL]
        del out["norm"].attrs["weight_names"]
    assert found(model) == [(KERNEL, "missing-weight", None), ("/norm", "unlisted-weights", None)]


def test_a_copy_without_any_attribute(tmp_path):
    weights = {f"{layer}/{path}": x for layer, held in mlp().items() for path, x in held.items()}
    assert found(write_plain(tmp_path / "m.h5", weights)) == [("/", "lost-lists", None)]


def test_a_whole_model_without_its_configuration(tmp_path):
    file = write_legacy(tmp_path / "m.h5", mlp(), config=sequential(mlp()))
    assert found(file) == []
    with h5py.File(file, "r+") as out:
        del out.attrs["model_config"]
    assert found(file) == [("/", "lost-config", None)]


def test_a_gap_among_numbered_variables(tmp_path):
    file = write_v3(tmp_path / "m.weights.h5", as_v3(mlp()))
    with h5py.File(file, "r+") as out:
        del out["layers/dense_1/vars/0"]
    assert found(file) == [("/layers/dense_1/vars/0", "missing-weight", None)]


def test_a_linked_weight_is_named_and_still_checked(model):
    with h5py.File(model, "r+") as out:
        out.move(KERNEL, "/elsewhere")
        out[KERNEL] = h5py.SoftLink("/elsewhere")
    assert found(model) == [(KERNEL, "linked-weight", None)]
    with h5py.File(model, "r+") as out:
        del out[KERNEL]
        layout = h5py.VirtualLayout((40, 30), "f4")
        layout[...] = h5py.VirtualSource(".", "/elsewhere", (40, 30))
        out.create_virtual_dataset(KERNEL, layout)
        out["elsewhere"][:, 3] = 0
    assert found(model) == [(KERNEL, "linked-weight", None), (KERNEL, "dead-units", (0, 3))]


def test_a_name_that_picks_the_wrong_loader(model, tmp_path):
    (legacy,) = health(model.rename(tmp_path / "fold.weights.h5")).findings
    (v3,) = health(write_v3(tmp_path / "mean.h5", as_v3(mlp()))).findings
    assert legacy.message.endswith("Name it fold.h5")
    assert v3.message.endswith("Name it mean.weights.h5")
    assert legacy.severity == v3.severity == "fault"


@needs_shared
def test_the_sample_models_raise_no_alarm():
    listed = json.loads((MODELS / "expected.json").read_text())["files"]
    for file in [*(MODELS / name for name in listed), *PUBLIC.glob("keras-*/*")]:
        assert not health(file).faults, (file, health(file).findings)


@needs_shared
def test_counts_agree_with_numpy_on_the_public_files():
    compared = 0
    for file in public_files():
        for finding in () if file.parent.name.startswith("keras") else health(file).findings:
            with h5py.File(file) as original:
                if finding.kind == "nan" and original[finding.path].dtype.kind == "f":
                    places = np.argwhere(np.isnan(original[finding.path][()]))
                    assert (finding.count, finding.position) == (len(places), tuple(places[0]))
                    compared += 1
    assert compared >= 3


def write_keras(file, layers, config):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("config.json", json.dumps(config))
        archive.write(write_v3(file.with_suffix(".h5"), layers), "model.weights.h5")
    return file


@pytest.mark.parametrize("member", ["config", "weights"])
def test_a_changed_byte_in_a_keras_file_of_any_size_is_a_fault(tmp_path, monkeypatch, member):
    monkeypatch.setattr(keras_archive, "_VERIFIED_BYTES", 0)
    layers = as_v3(mlp(sizes=(6, 8)))
    file = write_keras(tmp_path / "model.keras", layers, sequential(["first"]))
    assert found(file) == []
    content = bytearray(file.read_bytes())
    content[content.index(b"first" if member == "config" else layers["layers/dense"][0].data)] ^= 1
    file.write_bytes(content)
    assert ("/", "damaged", None) in found(file)
    assert health(file).faults


def test_a_truncated_file_has_a_fault_even_if_every_value_is_there(tmp_path):
    with h5py.File(tmp_path / "cut.h5", "w") as out:
        out["kept"], out["gone"], out["last"] = np.ones(999), np.ones(999), np.ones(999)
        del out["gone"]
        out["last"].attrs["note"] = "x" * 9000
    (tmp_path / "cut.h5").write_bytes((tmp_path / "cut.h5").read_bytes()[:-100])
    assert found(tmp_path / "cut.h5") == [("/", "damaged", None)]
    assert health(tmp_path / "cut.h5").faults == 1


def test_a_shared_layer_is_stored_once_and_not_missing(tmp_path):
    stored = {"layers/sequential/layers/dense": list(dense("x", 4, 4).values())}

    def with_second(name):
        config = sequential([sequential(["shared"], "a"), sequential([name], "b")])
        return write_keras(tmp_path / f"{name}.keras", stored, config)

    assert found(with_second("shared")) == []
    assert {kind for _, kind, _ in found(with_second("own"))} == {"missing-weight"}


def test_the_older_layout_counts_a_shared_layer_once_and_twins_twice(tmp_path):
    def parameters(second):
        layers = {"a": dense("shared", 4, 4) | dense("head", 4, 4, seed=1), "b": second}
        return model_of(write_legacy(tmp_path / "model.h5", layers)).parameters

    assert parameters(dense("shared", 4, 4) | dense("other", 4, 4, seed=2)) == 60
    assert parameters(dense("shared", 4, 4, seed=3) | dense("other", 4, 4, seed=2)) == 80
    assert parameters(dense("shared", 4, 4) | dense("head", 4, 4, seed=1)) == 80


def test_a_shard_alone_lacks_nothing(tmp_path):
    file = write_v3(tmp_path / "model_00001.weights.h5", as_v3(mlp()))
    with h5py.File(file, "r+") as out:
        del out["layers/dense/vars/0"]
    assert (found(file), health(file).faults) == ([("/", "shard", None)], 0)


def test_a_configuration_that_is_cut_short_is_a_fault(tmp_path):
    file = write_legacy(tmp_path / "model.h5", mlp(sizes=(6, 8)), config=sequential(["dense"]))
    with h5py.File(file, "r+") as out:
        out.attrs["model_config"] = out.attrs["model_config"][:-9]
    assert found(file) == [("/", "bad-config", None)]
